"""Addresses as polynomials: in the coordinates of an element, the trip counts of loops, and unknown scalars.

Only sums and products of 32 bits or more are followed, so a polynomial equals its value modulo 2**32 however
the arithmetic wraps or widens.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TypeAlias

from xdsl.ir import BlockArgument, Operation, SSAValue

from amdgl.analysis.axis import AxisAnalysis
from amdgl.analysis.flow import Flow, reachable, solve
from amdgl.analysis.global_memory.effects import Access
from amdgl.dialects import arith, rocdl, scf, tt, ttg
from amdgl.dialects.queries import constant_of, ops_in
from amdgl.dialects.types import bit_width, is_integer, is_pointer, is_tensor, pointee_bytes, shape_of

EXACT_BITS = 32
_MOST_TERMS = 32

Symbol: TypeAlias = int | scf.ForOp | SSAValue
"""The coordinate along a dimension, the trips that a loop has made, or a scalar that all threads agree on."""
Monomial: TypeAlias = tuple[Symbol, ...]


@dataclass(frozen=True)
class Polynomial:
    terms: dict[Monomial, int]

    @staticmethod
    def sum(terms: Iterable[tuple[Monomial, int]]) -> "Polynomial":
        total = Counter[Monomial]()
        for monomial, coefficient in terms:
            total[tuple(sorted(monomial, key=id))] += coefficient
        return Polynomial({monomial: coefficient for monomial, coefficient in total.items() if coefficient})

    @staticmethod
    def constant(number: int) -> "Polynomial":
        return Polynomial.sum([((), number)])

    @staticmethod
    def of(symbol: Symbol) -> "Polynomial":
        return Polynomial({(symbol,): 1})

    def __add__(self, other: "Polynomial") -> "Polynomial":
        return Polynomial.sum([*self.terms.items(), *other.terms.items()])

    def __sub__(self, other: "Polynomial") -> "Polynomial":
        return self + other.times(-1)

    def __mul__(self, other: "Polynomial") -> "Polynomial":
        pairs = product(self.terms.items(), other.terms.items())
        return Polynomial.sum((left + right, a * b) for (left, a), (right, b) in pairs)

    def times(self, factor: int) -> "Polynomial":
        return self * Polynomial.constant(factor)

    def where(self, keeps: Callable[[Monomial], bool]) -> "Polynomial":
        return Polynomial({monomial: each for monomial, each in self.terms.items() if keeps(monomial)})

    def renumbered(self, new_dimension: Callable[[int], int]) -> "Polynomial":
        return Polynomial.sum(
            (tuple(new_dimension(each) if isinstance(each, int) else each for each in monomial), coefficient)
            for monomial, coefficient in self.terms.items()
        )

    def substituted(self, symbol: Symbol, number: int) -> "Polynomial":
        return Polynomial.sum(
            (
                tuple(each for each in monomial if each != symbol),
                coefficient * number ** monomial.count(symbol),
            )
            for monomial, coefficient in self.terms.items()
        )

    def changes_in(self, scope: Operation) -> bool:
        return any(changes_in(monomial, scope) for monomial in self.terms)


def changes_in(monomial: Monomial, scope: Operation) -> bool:
    """Whether the product may have another value each time that control goes through the op."""
    symbols = (each for each in monomial if not isinstance(each, int))
    return any(scope.is_ancestor(each.owner if isinstance(each, SSAValue) else each) for each in symbols)


_SAME_VALUES = (
    *(tt.SplatOp, tt.BroadcastOp, ttg.ConvertLayoutOp, tt.BitcastOp, tt.PtrToIntOp, tt.IntToPtrOp),
    *(arith.ExtSIOp, arith.ExtUIOp, arith.TruncIOp, arith.IndexCastOp, arith.IndexCastUIOp),
)
_SUMS = (arith.AddIOp, tt.AddPtrOp)
_FOLLOWED = (*_SAME_VALUES, *_SUMS, arith.SubIOp, arith.MulIOp, arith.ShLIOp, tt.ExpandDimsOp, tt.TransOp)


class Addresses:
    """`Addresses(flow)[value]` is the polynomial of an integer or a pointer, if it has one."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._known: dict[SSAValue, tuple[Polynomial | None]] = {}

    def __getitem__(self, value: SSAValue) -> Polynomial | None:
        return (self._known.get(value) or solve(value, self._known, self._inputs, self._transfer))[0]

    def of(self, access: Access) -> Polynomial | None:
        """The byte address of each element."""
        base = self[access.address] if access.is_elementwise else None
        if base is None or access.offsets is None:
            return base
        offsets = self[access.offsets]
        return None if offsets is None else base + offsets.times(pointee_bytes(access.address.type))

    def limits(self, mask: SSAValue | None, axis: AxisAnalysis) -> list[tuple[Polynomial, SSAValue]]:
        """Pairs of an index and a scalar, with `0 <= index < scalar` wherever the mask is true."""
        match op := mask and mask.owner:
            case arith.AndIOp() | tt.BroadcastOp() | ttg.ConvertLayoutOp():
                return [limit for each in op.operands for limit in self.limits(each, axis)]
            case tt.ExpandDimsOp():
                return [(_expanded(index, op.axis), size) for index, size in self.limits(op.src, axis)]
            case arith.CmpIOp(predicate="slt") if axis[op.lhs].is_non_negative:
                index, size = self[op.lhs], self[op.rhs]
                match list(size.terms.items()) if size else []:
                    case [((SSAValue() as scalar,), 1)] if index:
                        return [(index, scalar)]
        return []

    @cached_property
    def divergent(self) -> dict[SSAValue, None]:
        """The values that depend on the number of the wave or of the thread."""

        def dependents(value: SSAValue) -> list[SSAValue]:
            users = [use.operation for use in value.uses]
            holders = [user if user.next_op else user.parent_op() or user for user in users]
            blocks = [block for op in holders for region in op.regions for block in region.blocks]
            results = [result for op in holders for result in op.results]
            return [*results, *(argument for block in blocks for argument in block.args)]

        numbers = ops_in(self._flow.module, ttg.WarpIdOp, rocdl.ThreadIdXOp)
        return reachable((op.results[0] for op in numbers), dependents)

    def _inputs(self, value: SSAValue) -> Sequence[SSAValue]:
        if isinstance(value.owner, _FOLLOWED):
            return value.owner.operands
        if induction := _induction(value):
            return induction
        # A capture, or the argument of a function that is called in one place.
        sources = self._flow.sources(value) if isinstance(value, BlockArgument) else ()
        return sources if len(sources) == 1 else ()

    def _transfer(self, value: SSAValue) -> tuple[Polynomial | None]:
        if not (is_pointer(value.type) or (is_integer(value.type) and bit_width(value.type) >= EXACT_BITS)):
            return (None,)
        inputs = [self._known.get(each, (None,))[0] for each in self._inputs(value)]
        known = [each for each in inputs if each is not None]
        found = _evaluate(value, known) if len(known) == len(inputs) else None
        if found is not None and len(found.terms) <= _MOST_TERMS:
            return (found,)
        return (None if is_tensor(value.type) or value in self.divergent else Polynomial.of(value),)


def _induction(value: SSAValue) -> list[SSAValue]:
    """For a value that each trip of a loop adds to: its first value, then what is added."""
    loop = value.owner.parent_op()
    if not isinstance(value, BlockArgument) or not isinstance(loop, scf.ForOp):
        return []
    if value is loop.induction_var:
        return [loop.lower_bound, loop.step]
    found, last = [loop.init_args[value.index - 1]], loop.yield_op.operands[value.index - 1]
    while isinstance(last.owner, _SUMS):
        last, increment = last.owner.operands
        found.append(increment)
    return found if last is value else []


def _expanded(polynomial: Polynomial, axis: int) -> Polynomial:
    return polynomial.renumbered(lambda dimension: dimension + (dimension >= axis))


def _evaluate(value: SSAValue, inputs: list[Polynomial]) -> Polynomial | None:
    op, unit = value.owner, pointee_bytes(value.type) if is_pointer(value.type) else 1
    if isinstance(number := constant_of(value), int):
        return Polynomial.constant(number)
    match op:
        case tt.MakeRangeOp():
            first = Polynomial.constant(op.start)
            return first + Polynomial.of(0) if shape_of(value.type) != (1,) else first
        case arith.AddIOp() | tt.AddPtrOp():
            return inputs[0] + inputs[1].times(unit)
        case arith.SubIOp():
            return inputs[0] - inputs[1]
        case arith.MulIOp():
            return inputs[0] * inputs[1]
        case arith.ShLIOp():
            bits = constant_of(op.rhs)
            return inputs[0].times(1 << bits) if isinstance(bits, int) and 0 <= bits < EXACT_BITS else None
        case tt.ExpandDimsOp():
            return _expanded(inputs[0], op.axis)
        case tt.TransOp():
            return inputs[0].renumbered(list(op.order).index)
    if len(inputs) > 1 and isinstance(loop := op.parent_op(), scf.ForOp):
        increment = sum(inputs[2:], inputs[1]).times(unit)
        return None if increment.changes_in(loop) else inputs[0] + increment * Polynomial.of(loop)
    return inputs[0] if inputs else None
