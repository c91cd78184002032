"""The cheapest way to change a tensor's layout: rename registers, permute lanes, or go through LDS.

Registers that both layouts share travel together: packed into one word between lanes, and as a vector or
in separate rounds through LDS. What is left is a linear map from each result register to its source.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TypeAlias

from amdgl.analysis.lds.bank_conflicts import Use, choose_shared_layout
from amdgl.analysis.plans.lds_access import WIDEST_ACCESS_BITS, LdsAccess, plan_access
from amdgl.dialects import amdg, ttg
from amdgl.dialects.queries import bit_width, error, layout_of, target_of
from amdgl.dialects.traits import Scratch, attach
from amdgl.layouts import DistributedLayout, LayoutError, register_mapping
from amdgl.layouts.algebra import Bases, Span, apply, identity, images, log2
from amdgl.layouts.encodings import require
from amdgl.targets import Target

RegisterTable: TypeAlias = tuple[tuple[int, ...], ...]

WORD_BITS = 32
LDS_OVERHEAD = 16
"""About the instructions that a trip through LDS takes besides its stores and loads: addresses and waits."""


@dataclass(frozen=True)
class Rename:
    """Each thread already holds what it needs."""

    sources: tuple[int, ...]
    reason = "the layouts differ only in how they number registers"


@dataclass(frozen=True)
class Grouping:
    """The registers of each layout, in groups that hold the same elements in the same order."""

    source: RegisterTable
    result: RegisterTable


@dataclass(frozen=True)
class Swaps:
    """Transpose some bits of a word's number with bits of the lane's, then renumber the words."""

    words: Grouping
    swaps: tuple[tuple[int, int], ...]
    """Each a bit of the word's number and a bit of the lane's, as masks."""
    sources: tuple[int, ...]
    cost: int
    reason = "registers and lanes of one wave trade places"


@dataclass(frozen=True)
class Shuffle:
    """Each thread reorders its words, takes one from another lane in each step, and reorders those.

    A reordering XORs the words' numbers with a linear function of the thread's number.
    """

    words: Grouping
    before: Bases
    lane: Bases | None
    """From the thread's number to the lane that it reads in the first step; None if that is its own."""
    steps: tuple[tuple[int, int], ...]
    """The word that is sent in each step, and what is XORed into the lane."""
    after: Bases
    reason = "every element stays in its wave"

    @property
    def cost(self) -> int:
        moves = sum(bool(flip) or self.lane is not None for _, flip in self.steps)
        return moves + sum(len(set(bases) - {0}) for bases in (self.before, self.after)) * len(self.steps)


@dataclass(frozen=True)
class ThroughLds:
    """Store, wait for the other threads, and load; in rounds that reuse the scratch."""

    rounds: Grouping
    store: LdsAccess
    load: LdsAccess
    crosses_waves: bool
    """If not, each wave has a part of the scratch to itself, and needs no barrier."""
    reason: str

    @property
    def cost(self) -> int:
        each_round = self.store.instruction_count + self.load.instruction_count
        return len(self.rounds.source) * each_round + LDS_OVERHEAD


Conversion: TypeAlias = Rename | Swaps | Shuffle | ThroughLds


@lru_cache(maxsize=1024)
def plan_conversion(
    source: DistributedLayout,
    result: DistributedLayout,
    element_bits: int,
    target: Target,
    avoid_lds: bool = False,
) -> Conversion:
    if (sources := register_mapping(source, result)) is not None:
        return Rename(sources)
    element_bits = max(element_bits, 8)
    require(
        _is_within(source, result, len(source.lane) + len(source.warp)),
        "this conversion moves elements between workgroups, which cannot reach each other's LDS; "
        "give both layouts the same CGALayout",
    )
    if not _is_within(source, result, len(source.lane)):
        return _through_lds(source, result, element_bits, target, "elements move between waves")
    packed = _common_registers(source, result)[: max(0, log2(WORD_BITS // element_bits))]
    words = Grouping(_split_registers(source, packed), _split_registers(result, packed))
    source_words, result_words = _without(source, packed), _without(result, packed)
    shuffle = _shuffle(words, source_words, result_words)
    ways: list[Swaps | Shuffle | None] = [_swaps(words, source_words, result_words, target), shuffle]
    best = min(filter(None, ways), key=lambda way: way.cost, default=None)
    # With up to one transposition and no fan-out, lanes win by needing no LDS, whatever they cost.
    is_simple = shuffle is not None and Span(shuffle.before[: len(source.lane)]).dimension <= 1
    if best and (avoid_lds or (is_simple and result.num_registers <= source.num_registers)):
        return best
    through_lds = _through_lds(source, result, element_bits, target, "lane permutes would cost more")
    return best if best and best.cost * max(1, element_bits // WORD_BITS) <= through_lds.cost else through_lds


def _is_within(source: DistributedLayout, result: DistributedLayout, bits: int) -> bool:
    """Whether threads that differ only in the lowest `bits` of their number hold all that they need."""
    held = Span(source.register + source.thread[:bits])
    shifts = (old ^ new for old, new in zip(source.thread, result.thread, strict=True))
    return all(basis in held for basis in (*result.register, *shifts))


def _common_registers(source: DistributedLayout, result: DistributedLayout) -> Bases:
    """The register bases of both layouts that the other bases have no part in."""
    common = [
        basis
        for basis in result.register
        if source.register.count(basis) == result.register.count(basis) == 1
    ]
    others = [basis for basis in source.register + result.register if basis not in common]
    return Span((*others, *source.thread, *result.thread)).extend(common)


def _without(layout: DistributedLayout, bases: Bases) -> DistributedLayout:
    return replace(layout, register=tuple(basis for basis in layout.register if basis not in bases))


def _split_registers(layout: DistributedLayout, bases: Bases) -> RegisterTable:
    """The registers in rows, within each of which they differ by these bases."""
    chosen = [1 << layout.register.index(basis) for basis in bases]
    others = (1 << bit for bit, basis in enumerate(layout.register) if basis not in bases)
    columns = images(chosen)
    return tuple(tuple(row ^ column for column in columns) for row in images(others))


def _swaps(
    words: Grouping, source: DistributedLayout, result: DistributedLayout, target: Target
) -> Swaps | None:
    register, lane = list(source.register), list(source.lane)
    swaps = []
    while ready := [bit for bit, basis in enumerate(result.lane) if basis != lane[bit] and basis in register]:
        lane_bit = ready[0]
        register_bit = register.index(result.lane[lane_bit])
        register[register_bit], lane[lane_bit] = lane[lane_bit], register[register_bit]
        swaps.append((1 << register_bit, 1 << lane_bit))
    held = Span(register)
    threads_match = (*lane, *source.warp, *source.block) == result.thread
    if not threads_match or not all(each in held for each in result.register):
        return None
    # A pair of words takes one instruction where the target has it, else a move and two or three selects.
    each_pair = sum(1 if distance in target.permlane_swap_sizes else 3 for _, distance in swaps)
    cost = each_pair * len(words.source) // 2
    return Swaps(words, tuple(swaps), tuple(images(map(held.preimage, result.register))), cost)


def _shuffle(words: Grouping, source: DistributedLayout, result: DistributedLayout) -> Shuffle | None:
    """None if some lane would have to send two words in one step."""
    held, lane_bits = Span(source.register + source.lane), len(source.lane)

    def find(index: int) -> tuple[int, int]:
        lane, word = divmod(held.preimage(index), source.num_registers)
        return word, lane

    by_register = [find(basis) for basis in result.register]
    # Relative to its own elements, so that a lane with a copy of what it needs takes that copy.
    wanted, senders = (
        list(each) for each in zip(*(find(old ^ new) for old, new in zip(source.thread, result.thread)))
    )
    for bit in range(lane_bits):
        senders[bit] ^= 1 << bit
    # Where two lanes want different words of one sender, one of them asks a lane that has a copy,
    # or takes its words in another order.
    detours = [(0, 0, lane) for lane in Span(source.lane).kernel]
    detours += [(1 << number, word, lane) for number, (word, lane) in enumerate(by_register)]
    after = [0] * len(senders)
    reached, seen = Span(senders[:lane_bits]), Span()
    for bit in range(lane_bits):
        if senders[bit] in seen and apply(wanted, seen.preimage(senders[bit])) != wanted[bit]:
            detour = next((each for each in detours if reached.add(each[-1])), None)
            if detour is None:
                return None
            after[bit], word, lane = detour
            wanted[bit] ^= word
            senders[bit] ^= lane
        seen.add(senders[bit])
    # Now the word that a lane sends is a linear function of its number. Lanes that nobody reads send any.
    seen.extend(identity(lane_bits))
    sent = tuple(apply(wanted[:lane_bits], seen.preimage(lane)) for lane in identity(lane_bits))
    by_wave = (word ^ apply(sent, lane) for word, lane in zip(wanted[lane_bits:], senders[lane_bits:]))
    step_words = images(word ^ apply(sent, lane) for word, lane in by_register)
    steps = tuple(zip(step_words, images(lane for _, lane in by_register)))
    keeps_lanes = senders == [*identity(lane_bits), *(0,) * (len(senders) - lane_bits)]
    return Shuffle(words, (*sent, *by_wave), None if keeps_lanes else tuple(senders), steps, tuple(after))


def _through_lds(
    source: DistributedLayout, result: DistributedLayout, element_bits: int, target: Target, reason: str
) -> ThroughLds:
    """Shared registers beyond the widest vector make rounds, until the scratch is one row of banks."""
    spare = _common_registers(source, result)[log2(WIDEST_ACCESS_BITS // element_bits) :]
    total_bits = element_bits << Span(source.register + source.lane + source.warp).dimension
    most = max(0, log2(total_bits // (8 * target.lds_banks * target.lds_bank_bytes)))
    by_round = spare[max(0, len(spare) - most) :]
    stored, loaded = _without(source, by_round), _without(result, by_round)
    rounds = Grouping(*(tuple(zip(*_split_registers(layout, by_round))) for layout in (source, result)))
    shared = choose_shared_layout(
        (Use(stored, is_load=False), Use(loaded, is_load=True)), element_bits, target
    )
    store = plan_access(stored, shared, element_bits, target, is_load=False)
    load = plan_access(loaded, shared, element_bits, target, is_load=True)
    own = Span(source.register + source.lane)
    is_private = _is_within(source, result, len(source.lane)) and own.extend(source.warp) == source.warp
    return ThroughLds(rounds, store, load, not is_private, reason)


def plan_convert_op(op: ttg.ConvertLayoutOp | amdg.InThreadTransposeOp) -> Conversion:
    try:
        source, result = layout_of(op.src.type), layout_of(op.result.type)
        avoid_lds = isinstance(op, ttg.ConvertLayoutOp) and op.force_warp_shuffle
        return plan_conversion(source, result, bit_width(op.src.type), target_of(op), avoid_lds)
    except LayoutError as problem:
        raise error(op, problem.message) from None


def conversion_scratch(plan: Conversion) -> int:
    return plan.store.buffer_bytes if isinstance(plan, ThroughLds) else 0


def _scratch(op: ttg.ConvertLayoutOp | amdg.InThreadTransposeOp) -> int:
    return conversion_scratch(plan_convert_op(op))


def _has_barrier(op: ttg.ConvertLayoutOp | amdg.InThreadTransposeOp) -> bool:
    plan = plan_convert_op(op)
    return isinstance(plan, ThroughLds) and plan.crosses_waves


attach(Scratch(_scratch, _has_barrier), ttg.ConvertLayoutOp, amdg.InThreadTransposeOp)
