"""Which stage of a multi-buffer an access uses, as a linear form modulo the number of stages.

A slot is a constant plus multiples of *symbols*: values that the analysis cannot see through, and, for each
`scf.for`, the number of iterations finished so far. Two slots that differ by a constant are the same stage or
provably different ones. An index is taken to be in range, so only its residue matters.
"""

from collections import ChainMap
from collections.abc import MutableMapping
from dataclasses import dataclass

from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from amdgl.analysis.axis import AxisAnalysis
from amdgl.analysis.flow import Flow
from amdgl.analysis.lds.aliasing import stages_of
from amdgl.dialects import arith, scf, ttg
from amdgl.dialects.effects import StageOf, ViewOf, WindowOf, view_source
from amdgl.dialects.queries import constant_of
from amdgl.dialects.traits import trait_of
from amdgl.layouts.encodings import is_power_of_two

Symbol = SSAValue | Operation

_MAX_DEPTH = 40
"""Longer chains of arithmetic end in a symbol, which keeps the recursion shallow."""


@dataclass(frozen=True)
class Slot:
    modulus: int
    constant: int = 0
    terms: frozenset[tuple[Symbol, int]] = frozenset()

    @staticmethod
    def of(symbol: Symbol, modulus: int) -> "Slot":
        return Slot(modulus, 0, frozenset({(symbol, 1)}))

    def plus(self, other: "Slot", times: int = 1) -> "Slot":
        factors = dict(self.terms)
        for symbol, factor in other.terms:
            factors[symbol] = (factors.get(symbol, 0) + factor * times) % self.modulus
        terms = frozenset(term for term in factors.items() if term[1])
        return Slot(self.modulus, (self.constant + other.constant * times) % self.modulus, terms)

    def factor_of(self, symbol: Symbol) -> int:
        return dict(self.terms).get(symbol, 0)

    def an_iteration_ago(self, loop: Operation) -> "Slot":
        """The same stage, in terms of the loop's count once that has gone up by one."""
        return self.plus(Slot(self.modulus, self.factor_of(loop)), -1)

    def distance_to(self, other: "Slot") -> int | None:
        if self.modulus != other.modulus or self.terms != other.terms:
            return None
        return (other.constant - self.constant) % self.modulus


def is_defined_in(symbol: Symbol, op: Operation) -> bool:
    """Whether the symbol gets a new value each time that the op's regions run. Its own count does not."""
    owner = symbol if isinstance(symbol, Operation) else symbol.owner
    return owner is not op and op.is_ancestor(owner)


Forms = MutableMapping[tuple[SSAValue, int], Slot]


class Slots:
    """`Slots(flow)[memdesc]` is the stage of its allocation that the memdesc lies in, if it lies in one."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._axis = AxisAnalysis(flow.module)
        self._forms: Forms = {}

    def __getitem__(self, memdesc: SSAValue) -> Slot | None:
        stages = self._ring_size(memdesc, {})
        return self._form(memdesc, stages, self._forms, _MAX_DEPTH) if stages and stages > 1 else None

    def _ring_size(self, memdesc: SSAValue, seen: dict[SSAValue, None]) -> int | None:
        """The stages of the whole allocation that every source of the memdesc is one stage of; else 0."""
        if memdesc in seen:
            return None
        seen[memdesc] = None
        if ring := view_source(memdesc, StageOf):
            return stages_of(ring.type) if self._is_allocation(ring) else 0
        sources = [tile] if (tile := view_source(memdesc, WindowOf)) else self._flow.sources(memdesc)
        sizes = {self._ring_size(source, seen) for source in sources} - {None}
        return 0 if len(sizes) > 1 or not sources else next(iter(sizes), None)

    def _is_allocation(self, memdesc: SSAValue) -> bool:
        while len(sources := self._flow.sources(memdesc)) == 1:
            memdesc = sources[0]
        return isinstance(memdesc.owner, ttg.LocalAllocOp)

    def _form(self, value: SSAValue, modulus: int, forms: Forms, depth: int) -> Slot:
        if (value, modulus) not in forms:
            found = self._derive(value, modulus, forms, depth - 1) if depth else None
            forms[value, modulus] = found or Slot.of(value, modulus)
        return forms[value, modulus]

    def _derive(self, value: SSAValue, modulus: int, forms: Forms, depth: int) -> Slot | None:
        if isinstance(value, BlockArgument):
            loop = value.block.parent_op()
            return self._carried(value, loop, modulus, forms, depth) if isinstance(loop, scf.ForOp) else None
        assert isinstance(value, OpResult)
        op = value.op

        def operand(index: int) -> Slot:
            return self._form(op.operands[index], modulus, forms, depth)

        if isinstance(number := constant_of(value), int):
            return Slot(modulus, number % modulus)
        right = constant_of(op.operands[1]) if len(op.operands) == 2 else None
        if isinstance(view := trait_of(op, ViewOf), StageOf | WindowOf):
            field = view.index if isinstance(view, StageOf) else view.field
            return self._form(getattr(op, field), modulus, forms, depth)
        match op:
            case arith.ExtSIOp() | arith.IndexCastOp():
                return operand(0)
            case arith.AddIOp() | arith.SubIOp():
                return operand(0).plus(operand(1), 1 if isinstance(op, arith.AddIOp) else -1)
            case arith.MulIOp() if isinstance(right, int):
                return Slot(modulus).plus(operand(0), right)
            case arith.RemUIOp() if not is_power_of_two(modulus) and self._may_have_wrapped(op.operands[0]):
                return None
            case arith.RemSIOp() | arith.RemUIOp() if isinstance(right, int) and right % modulus == 0:
                return operand(0)
            case arith.AndIOp() if (
                isinstance(right, int) and right & (right + 1) == 0 == (right + 1) % modulus
            ):
                return operand(0)
            case arith.XOrIOp() if modulus == 2:
                return operand(0).plus(operand(1))
            case arith.SelectOp() if (counter := self._wrapped_counter(op, modulus)) is not None:
                return self._form(counter, modulus, forms, depth)
            case scf.ForOp():
                return self._form(op.regions[0].block.args[value.index + 1], modulus, forms, depth)
        return None

    def _may_have_wrapped(self, dividend: SSAValue) -> bool:
        """That changes the residue. A signed remainder would be out of range, but an unsigned one is not."""
        return not self._axis[dividend].is_non_negative

    def _carried(
        self, argument: BlockArgument, loop: Operation, modulus: int, forms: Forms, depth: int
    ) -> Slot | None:
        count, itself = Slot.of(loop, modulus), Slot.of(argument, modulus)
        if argument.index == 0:
            step = self._form(loop.operands[2], modulus, forms, depth)
            if step.terms:
                return None
            return self._form(loop.operands[0], modulus, forms, depth).plus(count, step.constant)

        initial, yielded = self._flow.sources(argument)
        first = self._form(initial, modulus, forms, depth)
        following = self._form(yielded, modulus, ChainMap({(argument, modulus): itself}, forms), depth)
        if (increment := itself.distance_to(following)) is not None:
            return first.plus(count, increment)
        # A value handed on from the iteration before, which the initial value must continue backward.
        handed_on = following.an_iteration_ago(loop)
        return handed_on if handed_on.plus(count, -handed_on.factor_of(loop)) == first else None

    def _wrapped_counter(self, select: Operation, modulus: int) -> SSAValue | None:
        """The `next` of `next < modulus ? next : 0`, where `next` cannot exceed the modulus."""
        compare = select.operands[0].owner
        if not isinstance(compare, arith.CmpIOp):
            return None
        counter, limit = compare.operands
        kept, reset = select.operands[1:] if compare.predicate in ("slt", "ne") else select.operands[:0:-1]
        if kept is not counter or constant_of(reset) != 0 or constant_of(limit) != modulus:
            return None
        if compare.predicate in ("eq", "ne"):
            return counter
        increment = counter.owner
        if compare.predicate not in ("slt", "sge") or not isinstance(increment, arith.AddIOp):
            return None
        if constant_of(increment.operands[1]) != 1:
            return None
        previous = self._flow.sources(increment.operands[0])
        in_range = all(
            each is select.results[0] or (isinstance(start := constant_of(each), int) and start < modulus)
            for each in previous
        )
        return counter if previous and in_range else None
