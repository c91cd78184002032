"""What reductions and scans share: their combiner, and the exchange of partial results between warps."""

import math
from collections.abc import Iterable, Sequence
from typing import TypeAlias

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

_FLOAT_IDENTITIES: dict[type[Operation], float] = {
    arith.AddFOp: -0.0,
    arith.MulFOp: 1.0,
    arith.MaximumFOp: -math.inf,
    arith.MinimumFOp: math.inf,
}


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
        """A power of two of elements, combined as a balanced tree."""
        while len(elements) > 1:
            elements = [self(first, second) for first, second in zip(elements[::2], elements[1::2])]
        return elements[0]

    def identity(self) -> Element | None:
        """What leaves any element as it is, if the combiner is one op that is known to have such a value."""
        block = self.op.combine_op.block
        *body, terminator = block.ops
        if len(body) != 1 or (identity := _identity_of(body[0])) is None:
            return None
        if set(body[0].operands) != set(block.args) or tuple(terminator.operands) != tuple(body[0].results):
            return None
        return [self.ctx.build.const(self.types[0], identity)]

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
