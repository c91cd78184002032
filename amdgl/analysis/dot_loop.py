"""Recognizes a pipelined loop of dots, and says how their operands can be cut.

Such a loop does three things in this order: it awaits copies and starts new ones, reads LDS, and stores to
LDS what it has loaded. All else in it is arithmetic, which may go anywhere after its inputs.
"""

from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property
from typing import NamedTuple

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, BlockArgument, Operation

from amdgl.analysis.flow import reachable
from amdgl.analysis.lds.scratch import scratch_has_barrier
from amdgl.analysis.loop_schedule import LoopBody, factors_of
from amdgl.analysis.plans.dot import input_types, plan_dot
from amdgl.dialects import amdg, llvm, scf, tt, ttg
from amdgl.dialects.queries import is_pure, layout_of, num_warps_of, target_of
from amdgl.dialects.types import element_type, encoding_of, shape_of, tensor_type
from amdgl.layouts.algebra import Shape, dim_mask, stride, union
from amdgl.layouts.encodings import MfmaEncoding
from amdgl.targets.matrix import FP4


class Role(IntEnum):
    """What an op does with memory. Those that touch LDS come in this order."""

    LOAD = auto()
    WAIT = auto()
    COPY = auto()
    READ = auto()
    STORE = auto()


_WITH_COPIES, _WITH_STORES = {Role.WAIT, Role.COPY, Role.READ}, {Role.READ, Role.STORE}
_PIPELINES = (_WITH_COPIES, _WITH_STORES, _WITH_COPIES | _WITH_STORES)


def _role_of(op: Operation) -> Role | None:
    match op:
        case tt.LoadOp(is_volatile=False) | amdg.BufferLoadOp():
            return Role.LOAD
        case ttg.AsyncWaitOp() if op.operands:
            return Role.WAIT
        case ttg.AsyncCopyGlobalToLocalOp() | amdg.BufferLoadToLocalOp():
            return Role.COPY
        case ttg.AsyncCommitGroupOp() if op.operands:
            return Role.COPY
        case ttg.LocalLoadOp():
            return Role.READ
        case ttg.LocalStoreOp():
            return Role.STORE
    return None


class Cut(NamedTuple):
    """Into how many parts each dimension of a dot is cut; or which of those parts a piece has."""

    m: int
    n: int
    k: int

    def pieces(self) -> list["Cut"]:
        """Each shares an operand with the one before, until the next part of K begins."""
        return [Cut(m, n, k) for k in range(self.k) for n in range(self.n) for m in range(self.m)]

    def of_operand(self, dot: tt.Dot, index: int) -> tuple[int, int]:
        """The two of the three numbers that apply to an operand's rows and columns."""
        if index > 2:
            has_a_scale = isinstance(dot, tt.DotScaledOp) and dot.a_scale is not None
            return self.m if index == 3 and has_a_scale else self.n, self.k
        return [(self.m, self.k), (self.k, self.n), (self.m, self.n)][index]


def part_type(whole: Attribute, counts: Shape) -> TensorType:
    shape = tuple(size // count for size, count in zip(shape_of(whole), counts))
    return tensor_type(shape, element_type(whole), encoding_of(whole))


def cuts_between_registers(whole: Attribute, counts: Shape) -> bool:
    """Whether every thread has its share of each part."""
    layout = layout_of(whole)
    if any(count > size for size, count in zip(layout.shape, counts)):
        return False
    dims = list(enumerate(zip(layout.shape, counts)))
    between = union(
        dim_mask(layout.shape, dim) & -stride(layout.shape, dim) * (size // count)
        for dim, (size, count) in dims
    )
    mixed = (basis for basis in layout.register if basis.bit_count() > 1)
    return not between & union((*layout.thread, *mixed))


def _can_cut(dot: tt.Dot, cut: Cut) -> bool:
    depth = shape_of(dot.a.type)[-1] * (2 if input_types(dot)[0] == FP4 else 1)
    return (cut.k == 1 or depth // cut.k >= plan_dot(dot).instruction.shape[2]) and all(
        cuts_between_registers(operand.type, cut.of_operand(dot, index))
        for index, operand in enumerate(dot.operands)
    )


@dataclass
class DotLoop:
    body: LoopBody
    roles: dict[Operation, Role]
    dots: list[tt.Dot]

    @staticmethod
    def of(loop: scf.ForOp) -> "DotLoop | None":
        """None for any other loop, and so for one with a barrier or a scheduling hint of its author's."""
        body = LoopBody(loop)
        roles = {op: role for op in body.ops if (role := _role_of(op))}
        dots = [op for op in body.ops if isinstance(op, tt.Dot)]
        in_lds = [role for role in roles.values() if role is not Role.LOAD]
        if not dots or in_lds != sorted(in_lds) or set(in_lds) not in _PIPELINES:
            return None
        others = (inner for op in body.ops if op not in roles for inner in op.walk())
        if not all(is_pure(op) or isinstance(op, llvm.AssumeOp) for op in others):
            return None
        if not all(_is_on_matrix_cores(dot) for dot in dots):
            return None
        found = DotLoop(body, roles, dots)
        accesses = [op for op in roles if roles[op] is not Role.READ]
        is_early = all(op not in dots and roles.get(op) is not Role.READ for op in found.needed_by(accesses))
        return found if is_early else None

    def ops(self, role: Role) -> list[Operation]:
        return [op for op in self.roles if self.roles[op] is role]

    @cached_property
    def has_copies(self) -> bool:
        return bool(self.ops(Role.COPY))

    @cached_property
    def fetches(self) -> list[Operation]:
        """The ops that read global memory."""
        ops = (op for op, role in self.roles.items() if role in (Role.LOAD, Role.COPY))
        return [op for op in ops if not isinstance(op, ttg.AsyncCommitGroupOp)]

    @cached_property
    def awaits_newest_copies(self) -> bool:
        """Whether a trip waits for what the one before it started, as with two buffers."""
        loop = self.body.loop
        tokens = (token for wait in self.ops(Role.WAIT) for token in wait.operands)
        return not all(each in loop.iter_args and loop.yielded_for(each) in loop.iter_args for each in tokens)

    def needed_by(self, ops: list[Operation]) -> dict[Operation, None]:
        """The ops and all that they depend on within a trip."""
        return reachable(ops, lambda op: self.body.makers(self.body.inputs(op)))

    @cached_property
    def fed_dots(self) -> list[tt.Dot]:
        """Those that multiply what comes from another."""
        sources = {dot: self.needed_by(self.body.makers(factors_of(dot))) for dot in self.dots}
        return [dot for dot in self.dots if any(other in sources[dot] for other in self.dots)]

    @cached_property
    def can_stagger(self) -> bool:
        """Whether each SIMD has two waves, of which one can run a stage behind."""
        loop = self.body.loop
        has_two = num_warps_of(loop) == 2 * target_of(loop).simds_per_cu
        return has_two and not any(map(scratch_has_barrier, loop.walk()))

    @cached_property
    def only_accumulates(self) -> bool:
        """Whether each dot adds to a sum that nothing else reads before the loop is over."""
        loop = self.body.loop
        return all(
            isinstance(dot.c, BlockArgument)
            and dot.c in loop.iter_args
            and dot.c.has_one_use()
            and dot.d.has_one_use()
            and loop.yielded_for(dot.c) is dot.d
            for dot in self.dots
        )

    def can_cut(self, cut: Cut) -> bool:
        return all(_can_cut(dot, cut) for dot in self.dots)


def _is_on_matrix_cores(dot: tt.Dot) -> bool:
    is_flat = all(len(shape_of(operand.type)) == 2 for operand in dot.operands)
    return is_flat and isinstance(encoding_of(dot.d.type), MfmaEncoding)
