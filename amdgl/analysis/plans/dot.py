"""Which instruction computes a dot, and which registers each call takes.

A sum does not care about the order of k, nor a product about which rows share a tile. So an instruction fits
if each of its own bits of m, n and k can be given a *meaning*, a step through the dot's coordinates, that all
operands agree on: an operand that wants the bit on a lane has that step on that lane, one that wants it in a
register has it in some register, and the others do not see the step. Where a tensor is smaller than the
instruction, a bit means no step: such rows and columns are computed twice, and such k are fed zeros.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from math import prod

from xdsl.ir import SSAValue

from amdgl.dialects import tt
from amdgl.dialects.queries import constant_of, element_type, error, layout_of, shape_of, target_of
from amdgl.layouts import DistributedLayout
from amdgl.layouts.algebra import Bases, Span, images, log2
from amdgl.layouts.encodings import MfmaEncoding, WmmaEncoding
from amdgl.targets.matrix import FP4, REPEATED, SCALE_FORMATS, Bit, Fragment, MatrixInstruction

# A step through the dot is one int, with 32 bits each for k, n, m and the batch.
_SHIFTS = {"k": 0, "n": 32, "m": 64, "batch": 96}
_K = (1 << 32) - 1
_SCALED_TYPES = {"e4m3": "f8E4M3FN", "e5m2": "f8E5M2", "e2m1": FP4}


@dataclass(frozen=True)
class Feed:
    """The registers that one operand gives to each call.

    Call (tile, step) takes the registers `tiles[tile] ^ steps[step] ^ each of registers`; None is a zero. For
    a scale, a number past the last register means the same register in the other half of the wave.
    """

    registers: tuple[int | None, ...]
    tiles: tuple[int, ...]
    steps: tuple[int, ...]
    zeroed_lanes: int
    """Lanes that have any of these bits repeat a k, and must give zeros."""


@dataclass(frozen=True)
class DotPlan:
    instruction: MatrixInstruction
    transposed: bool
    """Whether the dot's B is the instruction's A, and the other way round."""
    feeds: dict[str, Feed]
    """By the instruction's operand: `a`, `b`, `c`, and each scale that varies."""


@dataclass(frozen=True)
class _Operand:
    """A tensor's layout, with steps through the dot for bases."""

    register: Bases
    lane: Bases
    beyond_lane: Bases
    visible: int
    """The bits of a step that matter to this operand."""
    is_packed: bool = False
    """Whether each register holds two fp4 values, next to each other along k."""


@dataclass(frozen=True)
class _Seat:
    """An operand in one of an instruction's places."""

    held: _Operand
    wanted: Fragment

    @cached_property
    def pinned(self) -> dict[Bit, int]:
        """The instruction's bits whose step the layout dictates."""
        pinned = {bit: step for bit, step in zip(self.wanted.lane, self.held.lane) if bit}
        return pinned | {Bit("k", 1): 1} if self.held.is_packed else pinned

    @cached_property
    def in_registers(self) -> Span:
        return Span(self.held.register)

    @property
    def outer_bases(self) -> Bases:
        """Those of the lanes, warps and CTAs that work apart from each other."""
        return self.held.lane[len(self.wanted.lane) :] + self.held.beyond_lane

    def allows(self, bit: Bit, step: int) -> bool:
        seen = step & self.held.visible
        if bit in self.pinned:
            return seen == self.pinned[bit]
        return seen in self.in_registers if bit in self.wanted.register else seen == 0

    def feed(self, meanings: dict[Bit, int], tiles: Bases, steps: Bases) -> Feed | None:
        selectable = (step for bit, step in zip(self.wanted.lane, self.held.lane) if bit is None)
        reach = Span((*self.held.register, *selectable))
        if any(step & self.held.visible not in reach for step in tiles + steps):
            return None

        def find(path: Sequence[int]) -> tuple[int, ...]:
            return tuple(images(reach.preimage(step & self.held.visible) for step in path))

        def padding(bits: Sequence[Bit | None]) -> int:
            unused = (bit is not None and bit.dimension == "k" and not meanings[bit] for bit in bits)
            return sum(is_unused << position for position, is_unused in enumerate(unused))

        bits = [bit for bit in self.wanted.register if bit not in self.pinned]
        zeroed = padding(bits)
        found = enumerate(find([meanings[bit] for bit in bits]))
        registers = tuple(None if position & zeroed else register for position, register in found)
        return Feed(registers, find(tiles), find(steps), padding(self.wanted.lane))


def _give_meanings(seats: dict[str, _Seat]) -> dict[Bit, int] | None:
    meanings = {REPEATED: 0}
    for seat in seats.values():
        meanings = seat.pinned | meanings
    taken = Span()
    for bit, step in meanings.items():
        repeats_k = not taken.add(step) and step & _K
        if repeats_k or not all(seat.allows(bit, step) for seat in seats.values()):
            return None
    # The earliest registers that will do are the ones most likely to have been loaded together.
    for seat in seats.values():
        for bit in seat.wanted.register:
            if bit not in meanings:
                unused = (step for step in seat.held.register if step not in taken)
                allowed = (step for step in unused if all(each.allows(bit, step) for each in seats.values()))
                meanings[bit] = next(allowed, 0)
                taken.add(meanings[bit])
    return meanings


@lru_cache(maxsize=256)
def _fit(
    instruction: MatrixInstruction, operands: tuple[tuple[str, _Operand], ...], depth: int
) -> dict[str, Feed] | None:
    """The feeds of the operands, by their places in the instruction; None if their layouts do not fit it."""
    seats = {
        place: _Seat(operand, instruction.accumulator if place == "c" else getattr(instruction, place))
        for place, operand in operands
    }
    meanings = _give_meanings(seats)
    if meanings is None:
        return None
    outer = seats["c"].outer_bases
    if any(seat.outer_bases != tuple(step & seat.held.visible for step in outer) for seat in seats.values()):
        return None
    along_k = Span(step for bit, step in meanings.items() if bit.dimension == "k")
    steps = along_k.extend(step for step in seats["a"].held.register if step <= _K)
    if along_k.dimension != log2(depth):
        return None
    within_tile = Span(meanings[bit] for bit in instruction.accumulator.register)
    tiles = within_tile.extend(seats["c"].held.register)
    feeds = {place: feed for place, seat in seats.items() if (feed := seat.feed(meanings, tiles, steps))}
    return feeds if len(feeds) == len(seats) else None


def _operand(layout: DistributedLayout, dimensions: str, k_per_element: int = 1) -> _Operand:
    """`dimensions` names the last two; any before them are the batch."""
    rows, columns = layout.shape[-2:]
    shifts = [_SHIFTS[name] + (log2(k_per_element) if name == "k" else 0) for name in dimensions]

    def step(index: int) -> int:
        batch, within = divmod(index, rows * columns)
        return batch << _SHIFTS["batch"] | within // columns << shifts[0] | within % columns << shifts[1]

    register, lane, warp, block = (
        tuple(map(step, bases)) for bases in (layout.register, layout.lane, layout.warp, layout.block)
    )
    is_one_batch = prod(layout.shape[:-2]) == 1
    return _Operand(register, lane, warp + block, visible=step(rows * columns - 1 if is_one_batch else -1))


def _input(value: SSAValue, dimensions: str, type: str) -> _Operand:
    if type != FP4:
        return _operand(layout_of(value.type), dimensions)
    operand = _operand(layout_of(value.type), dimensions, k_per_element=2)
    return replace(operand, visible=operand.visible | 1, is_packed=True)


def scales_of(op: tt.Dot) -> tuple[SSAValue | None, SSAValue | None]:
    return (op.a_scale, op.b_scale) if isinstance(op, tt.DotScaledOp) else (None, None)


def fed_scales(op: tt.Dot) -> list[SSAValue | None]:
    """The scales as instructions read them. One that all batches share is read from before its broadcast."""

    def source(scale: SSAValue | None) -> SSAValue | None:
        if scale is None or not isinstance(broadcast := scale.owner, tt.BroadcastOp):
            return scale
        return broadcast.src if shape_of(broadcast.src.type)[-2:] == shape_of(scale.type)[-2:] else scale

    return [source(scale) for scale in scales_of(op)]


def _is_splat(value: SSAValue) -> bool:
    return isinstance(value.owner, tt.SplatOp) or isinstance(constant_of(value), int | float)


def input_types(op: tt.Dot) -> tuple[str, str]:
    if isinstance(op, tt.DotOp):
        return str(element_type(op.a.type)), str(element_type(op.b.type))
    for name, along_k in ((op.a_elem_type, op.lhs_k_pack), (op.b_elem_type, op.rhs_k_pack)):
        if name not in _SCALED_TYPES:
            raise error(op, f"no scaled matrix instruction takes {name}; upcast the operands and use tt.dot")
        if name == "e2m1" and not along_k:
            raise error(op, "fp4 operands must be packed along K; use amdg.local_load_packed_transposed")
    return _SCALED_TYPES[op.a_elem_type], _SCALED_TYPES[op.b_elem_type]


def scale_block(op: tt.Dot, types: tuple[str, str], depth: int) -> int | None:
    """How many consecutive k share a scale."""
    given = [(scale.type, type) for scale, type in zip(scales_of(op), types) if scale is not None]
    formats = {str(element_type(scale)) for scale, _ in given}
    if formats - {"i8"}:
        is_valid = (
            target_of(op).matrix_cores == "wmma"
            and formats <= SCALE_FORMATS.keys()
            and all(type == FP4 for scale, type in given if str(element_type(scale)) != "i8")
            and (types != (FP4, FP4) or (len(formats) == 1 and len(given) == 2))
        )
        if not is_valid:
            raise error(op, "scales must be E8M0 in i8; WMMA also takes f8E4M3FN for all its fp4 operands")
    blocks = {depth // shape_of(scale)[-1] for scale, _ in given}
    if len(blocks) > 1:
        raise error(op, "both scales must cover the same number of elements along K")
    return blocks.pop() if blocks else None


def _candidates(
    op: tt.Dot, types: tuple[str, str], block: int | None
) -> Iterator[tuple[MatrixInstruction, bool]]:
    """The instructions that the accumulator's encoding allows, the best first, and whether A and B swap."""
    target, encoding = target_of(op), op.d.type.encoding.data
    accumulator = str(element_type(op.d.type))
    if not isinstance(encoding, WmmaEncoding | MfmaEncoding):
        if isinstance(op, tt.DotScaledOp):
            raise error(
                op, "tt.dot_scaled needs a WMMA or MFMA layout; or upcast the operands and use tt.dot"
            )
        yield target.lane_instruction((*types, accumulator)), False
        return
    cores = "wmma" if isinstance(encoding, WmmaEncoding) else "mfma"
    # Every version of MFMA has the same layouts; those of WMMA differ.
    if cores != target.matrix_cores or (cores == "wmma" and encoding.version != target.matrix_version):
        raise error(
            op,
            f"{target.name} has no {cores.upper()} of version {encoding.version}; "
            f"use #ttg.amd_{target.matrix_cores} with version = {target.matrix_version}",
        )
    if accumulator in ("f16", "bf16"):
        accumulator = "f32"  # The lowering widens it, and rounds once at the end.
    wanted = [(*(types[::-1] if encoding.is_transposed else types), accumulator)]
    if isinstance(op, tt.DotOp) and op.input_precision == "tf32" and types == ("f32", "f32"):
        wanted.append(("tf32", "tf32", accumulator))
    rows = [row for row in target.matrix_instructions if row.types in wanted]
    rows = [row for row in rows if block in (None, row.scale_block)]
    tiled = [row for row in rows if sorted(row.shape[:2]) == sorted(encoding.instr_shape[:2])]
    if not tiled:
        scaled = f" with a scale for each {block} elements" if block else ""
        shapes = " or ".join(dict.fromkeys(str(list(row.shape)) for row in rows))
        raise error(
            op,
            f"{target.name} has no matrix instruction of shape {list(encoding.instr_shape)} for "
            f"{types[0]} x {types[1]} -> {accumulator}{scaled}; "
            + (f"use instrShape {shapes}" if rows else "convert the operands or the accumulator"),
        )
    for row in sorted(tiled, key=lambda row: row.shape[2] != encoding.instr_shape[2]):
        yield row, encoding.is_transposed


def plan_dot(op: tt.Dot) -> DotPlan:
    types = input_types(op)
    depth = shape_of(op.a.type)[-1] * (2 if types[0] == FP4 else 1)
    block = scale_block(op, types, depth)
    inputs = (_input(op.a, "mk", types[0]), _input(op.b, "kn", types[1]))
    for instruction, transposed in _candidates(op, types, block):
        places = "ba" if transposed else "ab"
        operands = [("c", _operand(layout_of(op.d.type), "mn")), *zip(places, inputs)]
        for place, scale, dimensions in zip(places, fed_scales(op), ("mk", "nk")):
            if block and scale is not None and not _is_splat(scale):
                operands.append((f"{place}_scale", _operand(layout_of(scale.type), dimensions, block)))
        if feeds := _fit(instruction, tuple(operands), depth):
            return DotPlan(instruction, transposed, feeds)
    cure = "give A and B #ttg.dot_op layouts whose parent is the accumulator's"
    if instruction.accumulator.lane:
        a_width, b_width = instruction.k_widths[:: -1 if transposed else 1]
        cure += f", with kWidth {a_width} and {b_width}" + (", and the scales theirs" if block else "")
    raise error(op, f"the layouts of the operands do not fit {instruction.name}; {cure}")
