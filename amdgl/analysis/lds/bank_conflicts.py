"""How many cycles an LDS access loses to bank conflicts, and a layout in which it loses none.

LDS serves a wave in groups of lanes, one group a cycle. Each further distinct word that a group wants
from its busiest bank costs one more cycle. AMD does not document all the groups, so this is a model.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

from amdgl.analysis.plans.lds_access import WIDEST_ACCESS_BITS, LdsAccess, plan_access
from amdgl.layouts import DistributedLayout, SharedLayout
from amdgl.layouts.algebra import Bases, Span, apply, identity, images, log2, union
from amdgl.targets.target import Service, Target


def service_of(access: LdsAccess, target: Target) -> Service:
    by_width = target.lds_loads if access.is_load else target.lds_stores
    return by_width[max(0, log2(access.width_bits // 32))]


def group_patterns(access: LdsAccess, target: Target) -> list[list[int]]:
    """The first word that each lane of a group wants, in each pattern. All patterns occur equally often."""
    starts, shared = access.starts, access.shared
    word_bits = 8 * target.lds_bank_bytes
    lanes = [apply(starts.lane, lane) for lane in service_of(access, target).group]
    # What sets one group apart from another only rotates the banks, but for the bits kept here.
    matters = union(lanes) | max(word_bits // access.element_bits, 1) - 1 if shared.padding else 0
    shifts = images(Span().extend(basis & matters for basis in starts.register + starts.lane + starts.warp))
    return [
        [shared.padded(start ^ shift) * access.element_bits // word_bits for start in images(lanes)]
        for shift in shifts
    ]


def group_count(access: LdsAccess, target: Target) -> int:
    """The groups in a workgroup's access: the cycles that it takes without conflicts."""
    threads = len(access.starts.lane) + len(access.starts.warp)
    return access.instruction_count << threads >> len(service_of(access, target).group)


@lru_cache(maxsize=4096)
def conflict_cycles(access: LdsAccess, target: Target) -> int:
    """The extra cycles, summed over the waves of a workgroup, when each runs the access once."""
    banks, patterns = service_of(access, target).banks, group_patterns(access, target)
    width = max(access.width_bits // (8 * target.lds_bank_bytes), 1)
    lost = 0
    for firsts in patterns:
        words = {first + word for first in firsts for word in range(width)}
        lost += max(Counter(word % banks for word in words).values()) - 1
    return lost * group_count(access, target) // len(patterns)


class Use(NamedTuple):
    """A tensor that is stored to a buffer, or loaded from it."""

    layout: DistributedLayout
    is_load: bool


def plan_uses(
    uses: Sequence[Use], shared: SharedLayout, element_bits: int, target: Target
) -> list[LdsAccess]:
    return [plan_access(use.layout, shared, element_bits, target, use.is_load) for use in uses]


def choose_shared_layout(uses: Sequence[Use], element_bits: int, target: Target) -> SharedLayout:
    """An unpadded layout for these uses: the fewest conflicts, then the fewest instructions, with
    those that repack words.

    It holds the elements that a workgroup has in the first use.
    """
    element_bits = max(element_bits, 8)
    first = uses[0].layout
    held = Span(first.register + first.lane + first.warp)
    # Lanes come first, so that a lane's offset is a few runs of the bits of its number.
    bases = [basis for use in uses for basis in use.layout.lane + use.layout.warp]
    bases += [basis for use in uses for basis in use.layout.register]
    bases = [basis for basis in bases if basis in held]
    candidates = []
    for run in dict.fromkeys(_runs(uses, element_bits, target)):
        dense = SharedLayout(first.shape, Span().extend((*run, *bases)), first.block)
        candidates.append((len(run), plan_uses(uses, dense, element_bits, target)))
    candidates.sort(
        key=lambda candidate: sum(each.instruction_count + each.repacking_count for each in candidate[1])
    )
    tried: dict[SharedLayout, int] = {}
    for kept, accesses in candidates:
        shared = _swizzle(accesses[0].shared, kept, accesses, target)
        tried[shared] = sum(
            conflict_cycles(each, target) for each in plan_uses(uses, shared, element_bits, target)
        )
        if tried[shared] == 0:
            break
    return min(tried, key=tried.__getitem__)


def _runs(uses: Sequence[Use], element_bits: int, target: Target) -> Iterator[Bases]:
    """Choices for the lowest offset bases: registers that all the uses share, then those of one use."""
    most = log2(WIDEST_ACCESS_BITS // element_bits)
    shared = tuple(
        basis for basis in uses[-1].layout.register if all(basis in use.layout.register for use in uses)
    )
    for layout, is_load in uses:
        run = Span().extend(shared + layout.register)[:most]
        yield from (run[:length] for length in range(len(run), min(len(shared), most) - 1, -1))
        if is_load and element_bits < 32:  # The shared registers need not be neighbours in either use.
            yield Span().extend(layout.register)[:most]
        if is_load and (instruction := target.transposed_load(element_bits)):
            yield Span().extend(layout.lane[: log2(instruction.elements)])
    # Elements that share a word are free of conflicts in one group, or if no group has both.
    word = log2(max(8 * target.lds_bank_bytes // element_bits, 1))
    if len(shared) < word:
        apart = [basis for use in uses for basis in use.layout.warp + use.layout.register]
        lanes = [basis for use in uses for basis in use.layout.lane]
        yield Span().extend((*shared, *(basis for basis in apart if basis not in lanes), *lanes))[:word]


def _swizzle(dense: SharedLayout, kept: int, accesses: Sequence[LdsAccess], target: Target) -> SharedLayout:
    """Keep the lowest bases, and choose the highest so that no two words of one group differ only in those.

    The highest offset bits number the rows of banks. Two words are in one bank when they differ by a
    XOR of row bases, so these must be independent of all that a group touches.
    """
    size = len(dense.offset)
    rivals = []
    for access in accesses:
        banks, group = service_of(access, target)
        word = max(8 * target.lds_bank_bytes // access.element_bits, 1)
        touched = identity(max(len(access.within), log2(word)))
        touched += tuple(apply(access.starts.lane, lane) for lane in group)
        rivals.append((log2(banks * 8 * target.lds_bank_bytes // access.element_bits), Span(touched)))
    free = identity(size)[kept:]
    choices = [*reversed(free), *(high ^ low for high, low in combinations(reversed(free), 2))]
    rows: list[int] = []
    taken = Span()
    for bit in reversed(range(max(kept, min(row_bits for row_bits, _ in rivals)), size)):
        spans = [span for row_bits, span in rivals if bit >= row_bits]
        rows.insert(0, _least_shared((choice for choice in choices if choice not in taken), spans))
        for span in (taken, *(span for _, span in rivals)):
            span.add(rows[0])
    order = (*taken.extend(identity(size)), *rows)
    return replace(dense, offset=tuple(apply(dense.offset, position) for position in order))


def _least_shared(choices: Iterator[int], spans: Sequence[Span]) -> int:
    """The first choice among those that lie in the fewest spans."""
    best, fewest = 0, len(spans) + 1
    for choice in choices:
        count = sum(choice in span for span in spans)
        if count == 0:
            return choice
        if count < fewest:
            best, fewest = choice, count
    return best
