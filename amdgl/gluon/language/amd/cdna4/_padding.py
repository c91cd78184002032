"""A padded layout that asynchronous loads can fill and MFMA operands can be read from with few conflicts.

A wave's load writes one unbroken run of LDS, so padding can follow only whole runs. Rows that are read
together therefore go to different runs, and each run is filled with rows that lie far apart.
"""

from amdgl.gluon.builder import require
from amdgl.gluon.language._layouts import AMDMFMALayout, DotOperandLayout, PaddedSharedLayout
from amdgl.gluon.language._types import dtype
from amdgl.gluon.language._values import builtin
from amdgl.layouts.algebra import log2

_RUN_BYTES = 1024
_MOST_RUNS = 16


@builtin
def compute_efficient_padded_shared_layout(
    dot_operand_layout: DotOperandLayout, shape: list[int], dtype: dtype, is_k_contig: bool = True
) -> PaddedSharedLayout | None:
    """The layout for an operand of that shape, or None if padding does not help it."""
    parent, index, k_width = (
        dot_operand_layout.parent,
        dot_operand_layout.operand_index,
        dot_operand_layout.k_width,
    )
    require(
        isinstance(parent, AMDMFMALayout) and parent.version == 4,
        "the parent must be an AMDMFMALayout of version 4",
    )
    side, element_bytes = parent.instr_shape[index], dtype.itemsize
    if len(shape) != 2 or element_bytes not in (1, 2) or side not in (16, 32) or k_width not in (4, 8, 16):
        return None
    fast_dim = 1 - index if is_k_contig else index
    columns, rows, run = shape[fast_dim], shape[1 - fast_dim], _RUN_BYTES // element_bytes
    lane_bytes = k_width * element_bytes
    is_wide, is_transposing = is_k_contig and lane_bytes == 16, not is_k_contig and lane_bytes >= 8
    padding = k_width * 32 // side if is_wide else side if is_transposing else 8 // element_bytes

    # The number of runs whose paddings, added up, step once through a row or through all banks.
    runs = min(columns, (256 if is_wide or is_transposing else 128) // element_bytes) // padding
    rows_per_run = run // columns
    if not is_wide and 2 * rows == rows_per_run * runs:
        runs //= 2  # Narrow reads bear two-way conflicts.
    if rows < rows_per_run * runs or not runs:
        return None
    has_most_runs = rows >= rows_per_run * _MOST_RUNS and runs < _MOST_RUNS
    spread = log2(_MOST_RUNS if has_most_runs else runs)
    filling = log2(max(rows_per_run, 1))
    row_bits = [*range(spread, spread + filling), *range(spread), *range(spread + filling, log2(rows))]
    bases = [(1 << bit, 0) for bit in range(log2(columns))] + [(0, 1 << bit) for bit in row_bits]

    def swap(first: int, second: int) -> None:
        bases[first], bases[second] = bases[second], bases[first]

    if is_transposing and side == 16 and lane_bytes == 16:
        swap(bases.index((0, k_width // 2)), bases.index((0, k_width)))
    if is_wide and side == 32 and has_most_runs and columns * element_bytes < 256:
        swap(log2(256), log2(columns))
    offsets = [list(basis[:: -1 if fast_dim else 1]) for basis in bases]
    return PaddedSharedLayout([[run, padding]], offsets, [], shape)
