"""Gives each dot the layouts of a matrix instruction, or of a tile of multiply-adds where none fits."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf, prod

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from amdgl.analysis.flow import reachable
from amdgl.analysis.layout.inference import blocked_encoding
from amdgl.analysis.plans.dot import input_types, scale_block, scales_of
from amdgl.diagnostics import remark
from amdgl.dialects import tt, ttg
from amdgl.dialects.op import ElementwiseOp
from amdgl.dialects.queries import bit_width, location_of, num_warps_of, target_of, walk, warp_size_of
from amdgl.dialects.types import element_type, shape_of
from amdgl.layouts import DistributedLayout, distributed_layout
from amdgl.layouts.algebra import Shape, Span, coordinates, flat_index, log2
from amdgl.layouts.encodings import (
    BlockedEncoding,
    DistributedEncoding,
    DotOperandEncoding,
    MfmaEncoding,
    WmmaEncoding,
    step,
)
from amdgl.targets.matrix import FP4, Bit, Fragment, MatrixInstruction
from amdgl.transforms.base import Pass, rewrite_each
from amdgl.transforms.editing import convert_operand, convert_results

_FMA_TILE = 4
_LDS_READ_BITS = 128
_WORD_BYTES = 4
_MOST_REPEATED_BYTES = 16 * 1024


@dataclass
class LayOutDot(RewritePattern):
    feeders: dict[tt.Dot, list[tt.Dot]]
    """For each dot whose A comes from other dots, those."""
    size: int
    kpack: int

    @op_type_rewrite_pattern
    def match_and_rewrite(self, dot: tt.Dot, rewriter: PatternRewriter, /) -> None:
        is_fed = dot in self.feeders
        peers = {each for behind in self.feeders.values() if dot in behind for each in behind}
        instruction = _choose_instruction(dot, is_fed or bool(peers), self.size)
        if self.size and (not instruction or instruction.shape[0] != self.size):
            lack = f"{target_of(dot).name} has no {self.size}x{self.size} instruction for this dot"
            remark(f"matrix_instr_nonkdim has no effect: {lack}", location_of(dot))
        if instruction:
            size = instruction.shape[0]
            if peers and _is_worth_repeating(peers, size):
                warps = _deal_warps(dot, size, rows_down_to=0)
            else:
                warps = _deal_warps(dot, size, rows_down_to=size if is_fed or peers else inf)
            _use_instruction(
                rewriter, dot, instruction, warps, _k_widths(dot, instruction, is_fed, self.kpack)
            )
        else:
            _assign(rewriter, dot, _multiply_add_encoding(dot), (0, 0))


@dataclass(frozen=True)
class AccelerateMatmul(Pass):
    """Picks each dot's WMMA or MFMA instruction and deals its tiles to the warps. Dots of which one feeds the
    next, as in attention, keep whole rows in a warp, so that the first result is the second's operand."""

    name = "tritonamdgpu-accelerate-matmul"

    matrix_instr_nonkdim: int = 0
    """The instruction's rows and columns; 0 leaves the choice to the pass."""
    kpack: int = 0
    """A lane holds its share of this many MFMAs side by side in K, so that one LDS read gets them all. With
    0, as many as fill the widest read."""

    def run(self, module: ModuleOp) -> None:
        dots = [op for op in walk(module) if isinstance(op, tt.Dot)]
        feeders = {dot: behind for dot in dots if (behind := list(_dots_behind(dot.a)))}
        rewrite_each(dots, LayOutDot(feeders, self.matrix_instr_nonkdim, self.kpack))


def _dots_behind(value: SSAValue) -> Iterator[tt.Dot]:
    """The dots whose results reach `value` through elementwise ops, or as the accumulators of others."""

    def sources(each: SSAValue) -> Sequence[SSAValue]:
        if isinstance(each.owner, tt.Dot):
            return [each.owner.c]
        return each.owner.operands if isinstance(each.owner, ElementwiseOp | ttg.ConvertLayoutOp) else ()

    return (each.owner for each in reachable([value], sources) if isinstance(each.owner, tt.Dot))


def _choose_instruction(dot: tt.Dot, in_chain: bool, wanted: int) -> MatrixInstruction | None:
    """The square tile of the wanted size, or else the largest that leaves no warp idle; of those, the deepest
    that K fills."""
    a, b = input_types(dot)
    depth = shape_of(dot.a.type)[-1] * (2 if a == FP4 else 1)
    block = scale_block(dot, (a, b), depth)
    available = [
        row
        for row in target_of(dot).matrix_instructions
        if row.shape[0] == row.shape[1] and block in (None, row.scale_block)
    ]
    # The accumulator is transposed, so that a lane holds a run of a row. That swaps A with B.
    rows = [row for row in available if row.types == (b, a, str(element_type(dot.d.type)))]
    if isinstance(dot, tt.DotOp) and dot.input_precision == "tf32" and a == "f32":
        rows = [row for row in available if row.types[0] == "tf32"] or rows
    *batch, height, width = shape_of(dot.d.type)

    def merit(row: MatrixInstruction) -> tuple[float, ...]:
        size, _, reach = row.shape
        tiles = prod(batch) * (height // size) * (min(width // size, 1) if in_chain else width // size)
        return size == wanted, min(depth / reach, 1), size if tiles >= num_warps_of(dot) else -size, reach

    return max(rows, key=merit, default=None)


def _is_worth_repeating(dots: Collection[tt.Dot], size: int) -> bool:
    """Whether every warp should do the whole of these dots of one tile of rows. That spares the next dot a
    trip through LDS and a softmax its barriers, but each warp must read all of B, and hold it."""
    bits = sum(prod(shape_of(dot.b.type)) * bit_width(dot.b.type) for dot in dots)
    return bits <= 8 * _MOST_REPEATED_BYTES and all(shape_of(dot.d.type)[-2] <= size for dot in dots)


def _deal_warps(dot: tt.Dot, size: int, rows_down_to: float) -> Shape:
    """Warps take whole matrices of a batch first, then rows while each has more than `rows_down_to`, and then
    square pieces, which need the fewest operands."""
    shape = shape_of(dot.d.type)
    dealt = [1] * len(shape)
    for _ in range(log2(num_warps_of(dot))):
        left = [extent / count for extent, count in zip(shape, dealt)]
        batches = [dim for dim in range(len(shape) - 2) if left[dim] > 1]
        by_columns = left[-2] <= rows_down_to and left[-1] > max(left[-2], size)
        dealt[batches[0] if batches else -1 if by_columns else -2] *= 2
    return tuple(dealt)


def _use_instruction(
    rewriter: PatternRewriter,
    dot: tt.Dot,
    instruction: MatrixInstruction,
    warps: Shape,
    k_widths: tuple[int, int],
) -> None:
    target, rank = target_of(dot), len(warps)
    encoding: DistributedEncoding
    if target.matrix_cores == "wmma":
        bases = tuple(
            step(rank, dim, 1 << bit) for dim in reversed(range(rank)) for bit in range(log2(warps[dim]))
        )
        encoding = WmmaEncoding(target.matrix_version, bases, (), True, instruction.shape, rank)
    else:
        bits = 64 if instruction.types[2] == "f64" else 32
        tiles = _tiles_per_warp(dot, instruction.shape[0], warps)
        encoding = MfmaEncoding(target.matrix_version, warps, instruction.shape, True, (), tiles, bits)
    _assign(rewriter, dot, encoding, k_widths)
    fragments = (instruction.b_scale, instruction.a_scale)
    for operand, (scale, fragment) in enumerate(zip(scales_of(dot), fragments)):
        if scale is not None and fragment is not None and instruction.scale_block:
            layout = _scale_layout(dot, operand, shape_of(scale.type), fragment, instruction.scale_block)
            convert_operand(rewriter, dot, len(dot.operands) - 1 if operand else 3, layout.to_encoding())


def _tiles_per_warp(dot: tt.Dot, size: int, warps: Shape) -> Shape:
    """Shuffled scales have those of two neighbouring tiles in one word. A warp takes both, or it would have
    to read them byte by byte."""
    tiles = [1] * len(warps)
    for dim, scale in zip((-2, -1), scales_of(dot)):
        has_two = scale is not None and shape_of(dot.d.type)[dim] >= 2 * size * warps[dim]
        if scale and has_two and _index_before_views(scale, size * shape_of(scale.type)[-1]) < _WORD_BYTES:
            tiles[dim] = 2
    return tuple(tiles)


def _index_before_views(value: SSAValue, index: int) -> int:
    """The flat index that an element had in the tensor that was reshaped and transposed into `value`."""
    while isinstance(op := value.owner, tt.TransOp | tt.ReshapeOp | ttg.ConvertLayoutOp):
        if isinstance(op, tt.TransOp):
            point = dict(zip(op.order, coordinates(shape_of(value.type), index)))
            index = flat_index(shape_of(op.src.type), [point[dim] for dim in sorted(point)])
        value = op.src
    return index


def _k_widths(dot: tt.Dot, instruction: MatrixInstruction, is_fed: bool, kpack: int) -> tuple[int, int]:
    """The runs of K that a lane holds of A and of B."""
    b_width, a_width = instruction.k_widths
    is_free = target_of(dot).matrix_cores == "mfma" and isinstance(dot, tt.DotOp)
    if is_free and is_fed and instruction.types[2] != "f64":
        return _accumulator_run(instruction), _accumulator_run(instruction)
    in_k = shape_of(dot.a.type)[-1] // instruction.shape[2]
    in_a_read = _LDS_READ_BITS // (a_width * bit_width(element_type(dot.a.type)))
    packed = max(min(kpack or in_k, in_k, in_a_read), 1) if is_free else 1
    if packed < kpack:
        remark(f"kpack is {packed} for this dot, since its LDS reads cannot be wider", location_of(dot))
    return a_width * packed, b_width * packed


def _accumulator_run(instruction: MatrixInstruction) -> int:
    run = 1
    while Bit("m", run) in instruction.accumulator.register:
        run *= 2
    return run


def _assign(
    rewriter: PatternRewriter, dot: tt.Dot, encoding: DistributedEncoding, k_widths: tuple[int, int]
) -> None:
    for index, k_width in enumerate(k_widths):
        convert_operand(rewriter, dot, index, DotOperandEncoding(index, encoding, k_width))
    convert_operand(rewriter, dot, 2, encoding)
    convert_results(rewriter, dot, encoding)


def _scale_layout(
    dot: tt.Dot, operand: int, shape: Shape, fragment: Fragment, block: int
) -> DistributedLayout:
    """Scales have a row for each row of A, or column of B. Lanes hold what the instruction reads."""
    height, width = shape[-2:]

    def basis(bit: Bit | None) -> int:
        if bit is None:
            return 0
        return bit.weight // block % width if bit.dimension == "k" else bit.weight % height * width

    result = distributed_layout(dot.d.type.encoding.data, shape_of(dot.d.type))
    warp = []
    for *batch, row, column in map(result.coordinates, result.warp):
        warp.append((sum(batch) * height + (column if operand else row)) * width)
    lane = tuple(map(basis, fragment.lane))
    register = Span((*lane, *warp)).extend(1 << bit for bit in range(log2(prod(shape))))
    return DistributedLayout(shape, register, lane, tuple(warp))


def _multiply_add_encoding(dot: tt.Dot) -> BlockedEncoding:
    """Each thread takes a small square, so that it uses each operand that it loads several times."""
    shape, lanes, warps = shape_of(dot.d.type), warp_size_of(dot), num_warps_of(dot)
    side = _FMA_TILE
    while side > 1 and (side * side * lanes * warps > prod(shape) or side > min(shape[-2:])):
        side //= 2
    per_thread = (*[1] * (len(shape) - 2), side, side)
    tiles = tuple(size // share for size, share in zip(shape, per_thread))
    return replace(blocked_encoding(tiles, lanes, warps), size_per_thread=per_thread)
