"""Layouts with which concurrent warps read a product's operands from different LDS partitions."""

from collections.abc import Sequence

from amdgl.gluon.builder import require
from amdgl.gluon.language._layouts import AMDWMMALayout, PaddedSharedLayout, PartitionedSharedLayout
from amdgl.gluon.language._values import builtin
from amdgl.layouts.algebra import log2
from amdgl.layouts.encodings import is_power_of_two

_PARTITIONS = 2


def _partitioned(padded: PaddedSharedLayout, dim: int, groups: int) -> PartitionedSharedLayout:
    piece = list(padded.shape)
    piece[dim] //= _PARTITIONS * groups
    inner = PaddedSharedLayout.with_identity_for(
        padded.interval_padding_pairs, piece, [1, 0], padded.cga_layout
    )
    return PartitionedSharedLayout(_PARTITIONS, groups, dim, inner)


@builtin
def make_partitioned_dot_layouts(
    block_m: int,
    block_n: int,
    original_layout_a: PaddedSharedLayout,
    original_layout_b: PaddedSharedLayout,
    num_warps: int,
    instr_shape: Sequence[int],
    a_transposed: bool = False,
    b_transposed: bool = False,
    slice_m: int | None = None,
    slice_n: int | None = None,
    transposed: bool = True,
) -> tuple[PartitionedSharedLayout, PartitionedSharedLayout, AMDWMMALayout]:
    """The shared layouts of A and B, and the accumulator's layout, for products of `slice_m` by `slice_n`."""
    require(num_warps in (4, 8), "partitioned layouts are for 4 or 8 warps")
    slice_m, slice_n = slice_m or block_m, slice_n or block_n
    tile_m, tile_n = instr_shape[1::-1] if transposed else instr_shape[:2]
    # A warp owns boxes of a quarter of the slice's rows and half of its columns, in instruction tiles.
    rows, columns = slice_m // tile_m // 4, slice_n // tile_n // 2
    require(
        is_power_of_two(rows) and is_power_of_two(columns) and block_m % slice_m == block_n % slice_n == 0,
        f"a slice must divide the block, with power-of-two sides from {4 * tile_m} by {2 * tile_n} up",
    )
    warps = [[2 * rows, columns], [rows, 0]]
    registers = [[0, 1 << bit] for bit in range(log2(columns))] + [[1 << bit, 0] for bit in range(log2(rows))]
    (warps if num_warps == 8 else registers).append([2 * rows, 0])
    return (
        _partitioned(original_layout_a, int(a_transposed), block_m // slice_m),
        _partitioned(original_layout_b, int(not b_transposed), block_n // slice_n),
        AMDWMMALayout(3, transposed, warps, registers, instr_shape),
    )
