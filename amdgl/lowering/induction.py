"""A tensor that a loop advances by one step in all its elements is its first value plus one scalar.

Only the scalar is carried, so a trip pays one scalar addition and not one for each register.
"""

from dataclasses import dataclass

from xdsl.dialects.builtin import i32
from xdsl.ir import SSAValue

from amdgl.dialects import arith, scf, tt
from amdgl.dialects.queries import constant_of
from amdgl.dialects.types import element_type, is_tensor
from amdgl.lowering.builder.values import Value
from amdgl.lowering.context import Context, Motion


@dataclass(frozen=True)
class Induction:
    ctx: Context
    loop: scf.ForOp
    index: int
    """Among the loop's carried values."""
    steps: list[SSAValue]
    """What a trip adds, in order."""

    def moved_by(self, distance: Value) -> list[Value]:
        return [self.ctx.build.add(each, distance) for each in self.ctx[self.loop.init_args[self.index]]]

    def begin_trip(self, distance: Value) -> None:
        """Bind the loop's argument, and record how it has moved if that is at a constant pace."""
        ctx, build = self.ctx, self.ctx.build
        distance.possible_bits = -min(ctx.axis[step].common_divisor for step in self.steps)
        values = ctx[self.loop.iter_args[self.index]] = self.moved_by(build.opaque_scalar(distance))
        numbers = [ctx.axis[step].constant for step in self.steps]
        if None not in numbers:
            pace = sum(filter(None, numbers))
            for first, value in zip(ctx[self.loop.init_args[self.index]], values):
                ctx.motions[build.split(value)[0]] = Motion(build.split(first)[0], distance, self.loop, pace)

    def end_trip(self, distance: Value) -> Value:
        for step in self.steps:
            distance = self.ctx.build.add(distance, self.ctx[step][0])
        return distance


def inductions_of(ctx: Context, loop: scf.ForOp) -> list[Induction]:
    found = (Induction(ctx, loop, index, _steps(loop, each)) for index, each in enumerate(loop.iter_args))
    return [each for each in found if each.steps]


def _steps(loop: scf.ForOp, carried: SSAValue) -> list[SSAValue]:
    if not is_tensor(carried.type) or element_type(carried.type) != i32:
        return []
    value, steps = loop.yielded_for(carried), list[SSAValue]()
    while isinstance(value.owner, arith.AddIOp):
        value, step = value.owner.operands
        if not _is_splat(step):
            value, step = step, value
        if not _is_splat(step):
            return []
        steps.insert(0, step)
    return steps if value is carried else []


def _is_splat(value: SSAValue) -> bool:
    return isinstance(value.owner, tt.SplatOp) or constant_of(value) is not None
