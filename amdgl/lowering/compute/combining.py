"""What reductions and scans share: their combiner, and the exchange of partial results between warps."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, reduce
from typing import TypeAlias, TypeVar

from xdsl.ir import Operation
from xdsl.traits import Commutative, is_side_effect_free

from amdgl.analysis.plans.warp_exchange import WarpExchange
from amdgl.dialects import arith, tt
from amdgl.layouts.algebra import Bases
from amdgl.lowering.builder.values import Value
from amdgl.lowering.compute import lanes
from amdgl.lowering.compute.scratch_arrays import scratch_arrays
from amdgl.lowering.context import Context

Element: TypeAlias = Sequence[Value]
"""One scalar from each operand of the op."""
Term = TypeVar("Term")

_FLOAT_IDENTITIES: dict[type[Operation], float] = {
    arith.AddFOp: -0.0,
    arith.MulFOp: 1.0,
    arith.MaximumFOp: -math.inf,
    arith.MinimumFOp: math.inf,
}
_EXTREMES = (
    *(arith.MinNumFOp, arith.MaxNumFOp, arith.MinimumFOp, arith.MaximumFOp),
    *(arith.MinSIOp, arith.MaxSIOp, arith.MinUIOp, arith.MaxUIOp),
)


def combine_as_tree(combine: Callable[[Term, Term], Term], terms: Sequence[Term]) -> Term:
    """For a power of two of terms."""
    while len(terms) > 1:
        terms = [combine(first, second) for first, second in zip(terms[::2], terms[1::2])]
    return terms[0]


def _identity_of(op: Operation) -> float | None:
    if isinstance(op, arith.IntegerBinaryOp) and op.has_trait(Commutative):
        return op.algebra.identity
    return _FLOAT_IDENTITIES.get(type(op))


class Combiner:
    def __init__(self, ctx: Context, op: tt.ReduceOp | tt.ScanOp) -> None:
        self.ctx = ctx
        self.op = op
        self.types = [ctx[source][0].type for source in op.srcs]
        self.is_pure = all(is_side_effect_free(each) for each in op.combine_op.ops)
        """Whether it may run on values that mean nothing, when its result is dropped."""

    def __call__(self, first: Element, second: Element) -> Element:
        return self.ctx.inline(self.op.combine_op, [*first, *second])

    def where(self, condition: Value, first: Element, second: Element) -> Element:
        """The combination where `condition` holds, and `second` elsewhere."""
        if self.is_pure and condition.constant is None:
            return self.select(condition, self(first, second), second)
        return self.ctx.build.guarded(condition, lambda: self(first, second), second)

    def all(self, elements: Sequence[Element]) -> Element:
        """The elements in order, combined as a balanced tree, or as a chain where one instruction takes
        three operands. LLVM would quieten both operands of each float extreme that it cannot merge so."""
        if isinstance(self.only_op, _EXTREMES):
            return reduce(self, elements)
        return combine_as_tree(self, elements)

    @cached_property
    def only_op(self) -> Operation | None:
        """The op, if the combiner is nothing but one op of its two arguments."""
        block = self.op.combine_op.block
        *body, terminator = block.ops
        if len(body) != 1 or set(body[0].operands) != set(block.args):
            return None
        return body[0] if tuple(terminator.operands) == tuple(body[0].results) else None

    def identity(self) -> Element | None:
        """What leaves any element as it is, if the combiner is one op that is known to have such a value."""
        identity = _identity_of(self.only_op) if self.only_op else None
        return None if identity is None else [self.ctx.build.const(self.types[0], identity)]

    def select(self, condition: Value, chosen: Element, otherwise: Element) -> Element:
        return [self.ctx.build.select(condition, *pair) for pair in zip(chosen, otherwise)]

    def move(self, element: Element, route: lanes.Route) -> Element:
        return [lanes.move(self.ctx, value, route) for value in element]

    def exchange(
        self, plan: WarpExchange, partials: Iterable[Element], is_writer: Value, peers: Bases, reader: Bases
    ) -> list[Element]:
        """Write the thread's partial results, then read those of each of `peers` in turn.

        `reader` has the slots that lanes and warps read from.
        """
        ctx = self.ctx
        arrays = scratch_arrays(ctx, self.op, plan.slots, self.types)
        with ctx.build.when(ctx.build.and_(is_writer, ctx.is_first(warp_bits=plan.repeated_warps))):
            for array, values in zip(arrays, zip(*partials)):
                array.store(values, plan.register_slots, ctx.apply(plan.thread_slots, ctx.thread))
        ctx.barrier()
        slot = ctx.apply(reader, ctx.thread)
        return list(zip(*(array.load(plan.register_slots + peers, slot) for array in arrays)))
