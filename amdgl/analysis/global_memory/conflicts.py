"""Whether two global accesses can touch the same byte, and how far apart the threads that do so can be.

Each address is a constant stride along each dimension, plus the rest. What does not cancel between two rests
is still a multiple of some power of two, so the two accesses are compared modulo that: if each residue
belongs to one thread in both, so does each byte.
"""

from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property, lru_cache, partial
from math import gcd, prod

from xdsl.ir import Operation, SSAValue

from amdgl.analysis.axis import AxisAnalysis
from amdgl.analysis.flow import Flow
from amdgl.analysis.global_memory.addresses import EXACT_BITS, Addresses, Monomial, Polynomial, changes_in
from amdgl.analysis.global_memory.aliasing import OVERLAPS, Aliasing
from amdgl.analysis.global_memory.effects import Access
from amdgl.dialects import scf
from amdgl.dialects.queries import (
    argument_attribute,
    is_argument,
    layout_of,
    num_ctas_of,
    num_warps_of,
    warp_size_of,
)
from amdgl.dialects.types import element_type, is_pointer, is_tensor, pointee_bytes, shape_of
from amdgl.layouts import DistributedLayout
from amdgl.layouts.algebra import Shape, images, log2

_EXACT = 1 << EXACT_BITS
_LONG_ROW = 1 << 16


class Scope(IntEnum):
    """A set of threads. Two accesses of one thread are in order by themselves."""

    THREAD = 0
    WAVE = 1
    WORKGROUP = 2
    CLUSTER = 3


def widest_scope(op: Operation) -> Scope:
    """All the threads that run the op."""
    if num_ctas_of(op) > 1:
        return Scope.CLUSTER
    return Scope.WORKGROUP if num_warps_of(op) > 1 else Scope.WAVE


@dataclass(frozen=True)
class Footprint:
    """The element at `point` takes `size` bytes from the address `rest + dot(strides, point)`."""

    shape: Shape
    size: int
    strides: tuple[int, ...]
    rest: Polynomial

    @cached_property
    def bounds(self) -> tuple[int, int]:
        """The first byte and the one after the last, from `rest`."""
        reaches = [stride * (length - 1) for stride, length in zip(self.strides, self.shape)]
        return sum(min(each, 0) for each in reaches), sum(max(each, 0) for each in reaches) + self.size

    def folds(self, modulus: int) -> bool:
        """Whether a whole dimension falls on the same residues, as with a stride that is not known."""
        return any(length > 1 and stride % modulus == 0 for stride, length in zip(self.strides, self.shape))

    def meeting_distances(self, later: "Footprint") -> range:
        """The values of `later.rest - self.rest` at which the bounds of the two overlap."""
        return range(self.bounds[0] - later.bounds[1] + 1, self.bounds[1] - later.bounds[0])


class Conflicts:
    def __init__(self, flow: Flow, axis: AxisAnalysis) -> None:
        self.addresses = Addresses(flow)
        self.aliasing, self._axis = Aliasing(flow), axis
        self._footprint, self._row_starts = cache(self._find_footprint), cache(self._find_row_starts)

    def may_depend(self, first: Access, second: Access) -> bool:
        """Whether the order of the two can matter, wherever in their arrays they fall."""
        return (
            (first.writes or second.writes)
            and not _commute(first.op, second.op)
            and self.aliasing.may_alias(first.address, second.address)
        )

    def between(self, earlier: Access, later: Access, repeated: Operation | None) -> Scope:
        """The threads that must order the two. `repeated` is the op that started again between them."""
        if not self.may_depend(earlier, later):
            return Scope.THREAD
        first, second = self._footprints(earlier, later, repeated)
        if first is None or second is None:
            return widest_scope(later.op)
        distance, modulus = self._distance(first, second, repeated)
        meeting = first.meeting_distances(second)
        if (distance - meeting.start) % modulus >= len(meeting):
            return Scope.THREAD
        grain = gcd(distance, modulus, *first.strides, *second.strides)
        if first.size != second.size or grain % first.size or first.folds(modulus) or second.folds(modulus):
            return widest_scope(later.op)
        layouts = _layout(earlier), _layout(later)
        owners = _owners(layouts[0], first.strides, modulus, _has_one_writer(earlier))
        others = _owners(layouts[1], second.strides, modulus, _has_one_writer(later))
        scope = _scope_of(_differing_bits(owners, others, distance, modulus), layouts[1])
        # A copy does not keep its place among the wave's other accesses.
        return max(scope, Scope.WAVE) if later.queue else scope

    def may_meet(self, earlier: Access, later: Access, loop: scf.ForOp, trips: int) -> bool:
        """Whether `later`, that many trips of the loop after `earlier`, may depend on it."""
        if not self.may_depend(earlier, later):
            return False
        (first, second), step = self._footprints(earlier, later, loop), self.addresses[loop.step]
        if first is None or second is None or step is None:
            return True
        speed = second.rest.where(lambda monomial: loop in monomial).substituted(loop, 1)
        origin = second.rest.substituted(loop, 0)
        is_linear = origin + speed * Polynomial.of(loop) == second.rest
        varies = trips and (not is_linear or speed.changes_in(loop) or origin.changes_in(loop))
        apart = second.rest - first.rest
        if varies or any(map(_has_coordinate, second.rest.terms)) or any(apart.terms.keys() - {()}):
            return True
        start, meeting = apart.terms.get((), 0), first.meeting_distances(second)
        if not trips or speed.terms.keys() <= {()}:
            return start + trips * speed.terms.get((), 0) in meeting
        # A step is positive, so a multiple of it moves the later access at least so far.
        common = gcd(*step.terms.values())
        least = gcd(*speed.terms.values())
        return speed.times(common) != step.times(least) or start + trips * least < meeting.stop

    def _footprints(
        self, first: Access, second: Access, repeated: Operation | None
    ) -> list[Footprint | None]:
        """Two accesses that keep within rows of one length meet only in the same row and column.

        They would meet there with rows of any other length too, so a known length can stand for theirs.
        """
        own, others = self._row_starts(first), self._row_starts(second)
        for length in filter(others.__contains__, own):
            starts = [own[length], others[length], Polynomial.of(length)]
            varies = any(_differs(monomial, repeated) for each in starts for monomial in each.terms)
            if not varies and all(map(_is_whole_array, (starts[0] - starts[1]).terms)):
                return [self._footprint(first, length), self._footprint(second, length)]
        return [self._footprint(first, None), self._footprint(second, None)]

    def _find_row_starts(self, access: Access) -> dict[SSAValue, Polynomial]:
        """For each row length that the mask keeps the access within, the address of the first row."""
        address = self.addresses.of(access)
        if address is None:
            return {}
        size, limits = pointee_bytes(access.address.type), self.addresses.limits(access.mask, self._axis)
        starts = {}
        for column, length in limits:
            row = address - column.times(size)
            start = row.substituted(length, 0)
            if gcd(*(row - start).terms.values()) % size == 0:  # The rest is a whole number of rows.
                starts[length] = start
        return starts

    def _find_footprint(self, access: Access, row_length: SSAValue | None) -> Footprint | None:
        address = self.addresses.of(access)
        if address is None:
            return None
        if row_length is not None:
            address = address.substituted(row_length, _LONG_ROW)
        shape = shape_of((access.offsets or access.address).type)
        coordinates = [(dimension,) for dimension in range(len(shape))]
        strides = tuple(address.terms.get(each, 0) for each in coordinates)
        rest = address.where(lambda monomial: monomial not in coordinates)
        return Footprint(shape, pointee_bytes(access.address.type), strides, rest)

    def _distance(self, first: Footprint, second: Footprint, repeated: Operation | None) -> tuple[int, int]:
        """`second.rest - first.rest` as a residue and a modulus."""
        differs = partial(_differs, repeated=repeated)
        unknown = [term for each in (first, second) for term in each.rest.terms.items() if differs(term[0])]
        common = (second.rest - first.rest).where(lambda monomial: not differs(monomial))
        modulus, arrays = _EXACT, common.where(_is_array)
        if sorted(arrays.terms.values()) == [-1, 1] and all(map(_is_whole_array, arrays.terms)):
            # Arguments that overlap start together. Of that, use only that they are whole tiles apart.
            extent = max(each.bounds[1] - each.bounds[0] for each in (first, second))
            modulus, common = 1 << (extent - 1).bit_length(), common - arrays
        for monomial, coefficient in (*unknown, *common.terms.items()):
            if monomial:
                modulus = gcd(modulus, coefficient * self._divisor(monomial))
        return common.terms.get((), 0) % modulus, modulus

    def _divisor(self, monomial: Monomial) -> int:
        values = (each for each in monomial if isinstance(each, SSAValue))
        return prod(max(self._axis[each].common_divisor, _alignment(each)) for each in values)


def _alignment(value: SSAValue) -> int:
    return pointee_bytes(value.type) if is_pointer(value.type) else 1


def _has_coordinate(monomial: Monomial) -> bool:
    return any(isinstance(each, int) for each in monomial)


def _differs(monomial: Monomial, repeated: Operation | None) -> bool:
    """Whether a product may have different values at two elements, or at the two accesses."""
    is_stale = repeated is not None and changes_in(monomial, repeated) and not _is_array(monomial)
    return is_stale or _has_coordinate(monomial)


def _is_array(monomial: Monomial) -> bool:
    """Whether this is just a pointer argument of a kernel."""
    match monomial:
        case (SSAValue() as value,) if is_pointer(value.type) and is_argument(value):
            return getattr(value.owner.parent_op(), "is_public", False)
    return False


def _is_whole_array(monomial: Monomial) -> bool:
    """Whether this is such an argument, and starts where any other that it overlaps does."""
    values = (each for each in monomial if isinstance(each, SSAValue))
    return _is_array(monomial) and not any(argument_attribute(each, OVERLAPS) for each in values)


def _commute(first: Operation, second: Operation) -> bool:
    """Atomics that combine values in one way, and whose results no one reads."""
    operations = {getattr(op, "atomic_rmw_op", "exch") for op in (first, second)}
    if len(operations) > 1 or "exch" in operations:
        return False
    results = first.results[0], second.results[0]
    is_read = any(each.first_use for each in results)
    return not is_read and len({element_type(each.type) for each in results}) == 1


def _has_one_writer(access: Access) -> bool:
    """Of the threads that hold the same element, the first stores it."""
    return access.writes and access.queue is None


def _layout(access: Access) -> DistributedLayout:
    op, type = access.op, (access.offsets or access.address).type
    if is_tensor(type):
        return layout_of(type)
    everyone = ((0,) * log2(count) for count in (warp_size_of(op), num_warps_of(op), num_ctas_of(op)))
    return DistributedLayout((), (), *everyone)


Owners = dict[int, tuple[int, int]]
"""For each residue, a thread that touches it, and the bits in which others that do so differ from it."""


@lru_cache(maxsize=64)
def _owners(layout: DistributedLayout, strides: Shape, modulus: int, first_only: bool) -> Owners:
    offsets = [0]
    for length, stride in zip(layout.shape, strides):
        offsets = [offset + index * stride for offset in offsets for index in range(length)]
    lanes, warps, ctas = layout.repeats
    repeats = lanes | (warps | ctas << len(layout.warp)) << len(layout.lane)
    owners: Owners = {}
    for thread, first in enumerate(images(layout.thread)):
        for index in () if thread & repeats else layout.register_indices:
            residue = offsets[first ^ index] % modulus
            owner, others = owners.get(residue, (thread, 0 if first_only else repeats))
            owners[residue] = owner, others | owner ^ thread
    return owners


def _differing_bits(earlier: Owners, later: Owners, distance: int, modulus: int) -> int:
    bits = 0
    for residue, (thread, others) in later.items():
        if found := earlier.get((residue + distance) % modulus):
            bits |= thread ^ found[0] | others | found[1]
    return bits


def _scope_of(bits: int, layout: DistributedLayout) -> Scope:
    """The least scope that holds two threads whose numbers differ in these bits."""
    lanes, warps = len(layout.lane), len(layout.warp)
    return Scope(sum(bits.bit_length() > count for count in (0, lanes, lanes + warps)))
