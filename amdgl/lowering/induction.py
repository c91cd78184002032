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
        """Bind the loop's argument, and record how it and the sums that follow from it have moved."""
        ctx, build = self.ctx, self.ctx.build
        distance.possible_bits = -min(ctx.axis[step].common_divisor for step in self.steps)
        numbers = [ctx.axis[step].constant for step in self.steps]
        pace = None if None in numbers else sum(filter(None, numbers))
        values = ctx[self.loop.iter_args[self.index]] = self.moved_by(distance)
        for first, value in zip(ctx[self.loop.init_args[self.index]], values):
            start, base = build.split(first)[0], build.split(value)[0]
            ctx.motions[base] = Motion(start, distance, self.loop, pace)
            if pace is None and not self.loop.is_ancestor(self.steps[0].owner):
                step = build.split(ctx[self.steps[0]][0])[0]
                ctx.motions[build.add(base, step)] = Motion(start, build.add(distance, step), self.loop, None)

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
