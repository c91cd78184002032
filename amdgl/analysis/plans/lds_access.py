"""The instructions that move a tensor between registers and LDS.

An instruction moves a piece of consecutive offsets a lane. That is right when registers of one thread
fill the piece and no thread's own part of the offset reaches into it. In a transposed load, neighbouring
lanes fill the piece instead, and the hardware deals its elements out to them.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import zip_longest

from amdgl.layouts import DistributedLayout, SharedLayout
from amdgl.layouts.algebra import Bases, Span, apply, identity, images, log2, lowest_bit, union
from amdgl.layouts.encodings import require
from amdgl.targets.target import Target, TransposedLoad

WIDEST_ACCESS_BITS = 128


@dataclass(frozen=True)
class LdsAccess:
    """The plan of one load or store."""

    shared: SharedLayout
    element_bits: int
    is_load: bool
    starts: DistributedLayout
    """The position of each piece (see `SharedLayout.positions`); its registers are the instructions."""
    within: Bases
    """From the number of an element in an instruction's data to the number of its register."""
    across: Bases
    """From the number of an instruction to the number of its first register."""
    reason: str
    """Why the instructions are no wider."""
    transposed: TransposedLoad | None = None

    @property
    def width_bits(self) -> int:
        return self.element_bits << len(self.within)

    @property
    def instruction_count(self) -> int:
        return 1 << len(self.across)

    @property
    def aligned_instruction_count(self) -> int:
        """An access that padding leaves misaligned counts as the aligned ones that it takes to cover it."""
        return self.instruction_count * self.width_bits // (8 * self.alignment)

    @property
    def repacking_count(self) -> int:
        """About the byte permutes that it takes if an instruction's words are not those of the tensor, or the
        moves, if a store's are not neighbours there."""
        in_word = identity(min(log2(max(32 // self.element_bits, 1)), len(self.within) + len(self.across)))
        words = self.instruction_count * self.width_bits // 32
        if self.within[: len(in_word)] != in_word:
            return len(in_word) * words
        return words // 2 if in_word and not self.is_load and self.within != identity(len(self.within)) else 0

    @property
    def alignment(self) -> int:
        """The bytes that every address is a multiple of. Padding can make them fewer than the width."""
        amounts = (amount * self.element_bits for _, amount in self.shared.padding)
        return min((self.width_bits, *amounts)) // 8

    @property
    def is_aligned(self) -> bool:
        return 8 * self.alignment == self.width_bits

    @property
    def buffer_bytes(self) -> int:
        return self.shared.footprint() * self.element_bits // 8

    def registers(self) -> list[list[int]]:
        """For each instruction, the registers that it moves, lowest bits first."""
        within = images(self.within)
        return [[first ^ other for other in within] for first in images(self.across)]


@lru_cache(maxsize=4096)
def plan_access(
    layout: DistributedLayout, shared: SharedLayout, element_bits: int, target: Target, is_load: bool
) -> LdsAccess:
    """The load or store that takes the fewest instructions. An `i1` takes a byte."""
    if not is_load:
        _check_fills_every_copy(layout, shared)
    positions = shared.positions(layout)
    plain = _plan_plain(positions, shared, max(element_bits, 8), is_load)
    transposed = plan_transposed(positions, shared, plain.element_bits, target) if is_load else None
    return transposed if transposed and transposed.instruction_count < plain.instruction_count else plain


def _check_fills_every_copy(layout: DistributedLayout, shared: SharedLayout) -> None:
    held = Span(layout.register + layout.lane + layout.warp)
    require(
        all(kept or basis in held for basis, kept in zip_longest(layout.block, shared.block, fillvalue=0)),
        "each workgroup has its own copy of this buffer but holds only a part of the tensor; "
        "give the two the same CGALayout",
    )


def _plan_plain(
    positions: DistributedLayout, shared: SharedLayout, element_bits: int, is_load: bool
) -> LdsAccess:
    held = Span(positions.register)
    run = 1
    while not (reason := _obstacle(run, held, positions, shared, element_bits)):
        run *= 2
    within = tuple(map(held.preimage, identity(log2(run))))
    # Renumber the other registers so that each instruction starts at the start of a piece.
    others = Span(within).extend(identity(len(positions.register)))
    across = tuple(bit ^ apply(within, apply(positions.register, bit) % run) for bit in others)
    starts = replace(positions, register=tuple(apply(positions.register, each) for each in across))
    return LdsAccess(shared, element_bits, is_load, starts, within, across, reason)


def _obstacle(
    run: int, held: Span, positions: DistributedLayout, shared: SharedLayout, element_bits: int
) -> str:
    """What keeps a piece of `run` elements from doubling, if anything does."""
    if run * element_bits >= WIDEST_ACCESS_BITS:
        return "no LDS instruction is wider"
    if run not in held or run >> len(shared.offset):
        return f"a thread's elements lie in LDS in runs of only {run}"
    if (union(positions.thread) | shared.origin_bits) & run:
        return f"the swizzle moves elements in groups of {run}"
    if any(interval <= run for interval, _ in shared.padding):
        return f"padding falls after every {run} elements"
    return ""


def plan_transposed(
    positions: DistributedLayout, shared: SharedLayout, element_bits: int, target: Target
) -> LdsAccess | None:
    instruction = target.transposed_load(element_bits)
    if instruction is None or 1 << len(positions.lane) != target.wave_size:
        return None
    bits = log2(instruction.elements)
    others = positions.register + positions.thread[bits:] + (shared.origin_bits,)
    cuts = (union(others), 1 << len(shared.offset), *(size for pair in shared.padding for size in pair))
    if positions.lane[:bits] != identity(bits) or lowest_bit(union(cuts)) < instruction.elements:
        return None
    # A thread with too few registers receives each several times.
    numbers = identity(len(positions.register))
    within, elements = ((*bases, *(0,) * bits)[:bits] for bases in (numbers, positions.register))
    lane = instruction.sender_bases(elements, positions.lane)
    starts = replace(positions, register=positions.register[bits:], lane=lane)
    reason = "it is a transposed load, which has one width"
    return LdsAccess(shared, element_bits, True, starts, within, numbers[bits:], reason, instruction)
