"""Conversions and scale layouts for formats in which a run of narrow floats shares one scale."""

from collections.abc import Sequence
from typing import TypeVar

from xdsl.ir import SSAValue

from amdgl.diagnostics import CompileError
from amdgl.dialects import amdg
from amdgl.gluon.builder import require
from amdgl.gluon.language._dots import FORMATS
from amdgl.gluon.language._layouts import (
    AMDMFMALayout,
    AMDWMMALayout,
    Bases,
    DistributedLayout,
    DistributedLinearLayout,
    DotOperandLayout,
    spelled,
)
from amdgl.gluon.language._memory import one_of
from amdgl.gluon.language._shapes import axis_of, unpacked_fp4_type
from amdgl.gluon.language._shared import as_view, shared_memory_descriptor
from amdgl.gluon.language._tensor import as_block, result_of, tensor
from amdgl.gluon.language._types import FP8_TYPES, distributed_type, dtype, int8, uint8, whole_numbers
from amdgl.gluon.language._values import builtin
from amdgl.layouts import distributed_layout
from amdgl.layouts.algebra import flat_index, log2
from amdgl.layouts.encodings import extent_of, split_across_ctas, step

Parent = TypeVar("Parent", AMDMFMALayout, AMDWMMALayout)


def _scale_of(scale: tensor) -> SSAValue:
    require(
        as_block(scale, "the scale").dtype in (int8, uint8),
        "the scale must hold e8m0 exponents, as int8 or uint8",
    )
    return scale.handle


def _coarsened(type: distributed_type, dim: int, run: int) -> distributed_type:
    """The type with one element for each run along a dimension, held by the threads that hold the run."""
    require(run > 0 and type.shape[dim] % run == 0, f"{type.shape[dim]} elements do not make runs of {run}")
    fine = distributed_layout(type.layout.encoding, tuple(type.shape))

    def divided(point: Sequence[int]) -> tuple[int, ...]:
        return tuple(at // run if each == dim else at for each, at in enumerate(point))

    shape = divided(fine.shape)
    coarse = fine.mapped(shape, lambda index: flat_index(shape, divided(fine.coordinates(index))))
    return distributed_type(type.element_ty, shape, spelled(coarse.to_encoding()))


@builtin
def scaled_upcast(src: tensor, scale: tensor, elem_type: dtype, axis: int | None = None) -> tensor:
    """Widen fp8, or fp4 that is packed along `axis`, and multiply by e8m0 scales."""
    if as_block(src, "the source").dtype in FP8_TYPES:
        require(axis is None, "fp8 has one scale for each element, and takes no axis")
        type = src.type.with_element_ty(elem_type)
        return result_of(amdg.ScaledUpcastFp8Op(src.handle, _scale_of(scale), type.to_ir()), type)
    type, dim = unpacked_fp4_type(src, elem_type, axis)  # type: ignore[arg-type]
    if as_block(scale, "the scale").shape == type.shape:
        type = scale.type.with_element_ty(elem_type)
    return result_of(amdg.ScaledUpcastFp4Op(src.handle, _scale_of(scale), dim, type.to_ir()), type)


@builtin
def get_scaled_upcast_fp4_scale_layout(
    src: tensor, scale_factor: int, elem_type: dtype, axis: int
) -> DistributedLayout:
    """The layout that `scaled_upcast` needs for packed fp4 with a scale each `scale_factor` elements."""
    return _coarsened(*unpacked_fp4_type(src, elem_type, axis), scale_factor).layout


@builtin
def scaled_downcast(input: tensor, scale: tensor, format: str, axis: int = -1) -> tensor:
    """Divide runs along an axis by their e8m0 scales, and narrow to "e4m3", "e5m2" or packed "e2m1"."""
    type = as_block(input, "the input").type.with_element_ty(FORMATS[one_of(format, FORMATS, "the format")])
    dim = axis_of(axis, len(input.shape))
    if format != "e2m1":
        return result_of(amdg.ScaledDowncastFp8Op(input.handle, _scale_of(scale), dim, type.to_ir()), type)
    type = _coarsened(type, dim, 2)
    return result_of(amdg.ScaledDowncastFp4Op(input.handle, _scale_of(scale), dim, type.to_ir()), type)


@builtin
def load_shared_fp4_repacked(mem_desc: shared_memory_descriptor, layout: DotOperandLayout) -> tensor:
    """Load fp4 that is packed along M or N as an operand packed along K."""
    require(isinstance(layout, DotOperandLayout), "the layout must be a DotOperandLayout")
    shape = list(as_view(mem_desc, "the source").shape)
    shape[-1 - layout.operand_index] //= 2
    shape[layout.operand_index - 2] *= 2
    type = distributed_type(mem_desc.dtype, shape, layout)
    return result_of(amdg.LocalLoadPackedTransposedOp(mem_desc.handle, type.to_ir()), type)


def _steps(rank: int, dim: int, first: int, limit: int) -> Bases:
    """The bases that count from `first` up to `limit` along a dimension."""
    return [list(step(rank, dim % rank, 1 << bit)) for bit in range(log2(first), log2(max(first, limit)))]


def _fitted(shape: Sequence[int], register: Bases, lane: Bases, warp: Bases, cga: Bases) -> list[Bases]:
    """Bases cut to each workgroup's share of the shape, and repeated in registers to fill it."""
    share, block = split_across_ctas(tuple(shape), tuple(map(tuple, cga)))
    inputs = [
        [[at % size for at, size in zip(basis, share)] for basis in bases] for bases in (register, lane, warp)
    ]
    reached = extent_of(tuple(tuple(basis) for bases in inputs for basis in bases), len(shape))
    for dim, (first, limit) in enumerate(zip(reached, share)):
        inputs[0] += _steps(len(shape), dim, first, limit)
    return [*inputs, [list(basis) for basis in block]]


def _scale_layout(shape: Sequence[int], register: Bases, *threads: Bases) -> DistributedLinearLayout:
    return DistributedLinearLayout([basis for basis in register if any(basis)], *threads, shape)  # type: ignore[call-arg,arg-type]


def _parent_of(operand: DotOperandLayout, kind: type[Parent]) -> Parent:
    if not (isinstance(operand, DotOperandLayout) and isinstance(operand.parent, kind)):
        raise CompileError(
            f"expected a DotOperandLayout whose parent is a {kind.__name__}, but got {operand!r}"
        )
    return operand.parent


@builtin
def get_mfma_scale_layout(
    dot_operand_layout: DotOperandLayout, shape: Sequence[int], scale_factor: int = 32
) -> DistributedLinearLayout:
    """The layout of an operand's scales for `mfma_scaled`; their shape is [M or N, K / 32]."""
    one_of(scale_factor, (32,), "the scale factor")
    parent, own = _parent_of(dot_operand_layout, AMDMFMALayout), dot_operand_layout.operand_index
    shape = whole_numbers(shape, "the sizes of a shape")
    require(len(shape) == 2, "the scales of an MFMA operand have rank 2")
    rows = parent.instr_shape[0]
    groups, warp_rows = 64 // rows, rows * parent.tiles_per_warp[own]
    warps = [[[0, 0]] * log2(count) for count in parent.warps_per_cta]
    warps[own] = _steps(2, 0, warp_rows, warp_rows * parent.warps_per_cta[own])
    register = _steps(2, 1, groups, shape[1]) + _steps(2, 0, rows, warp_rows)
    lane = _steps(2, 0, 1, rows) + _steps(2, 1, 1, groups)
    return _scale_layout(shape, *_fitted(shape, register, lane, warps[1] + warps[0], []))


@builtin
def get_wmma_scale_layout(
    dot_operand_layout: DotOperandLayout, shape: Sequence[int], scale_factor: int = 32
) -> DistributedLinearLayout:
    """The layout of an operand's scales for `wmma_scaled`; their shape is [M or N, K / scale_factor]."""
    one_of(scale_factor, (16, 32), "the scale factor")
    parent, own = _parent_of(dot_operand_layout, AMDWMMALayout), dot_operand_layout.operand_index
    shape = whole_numbers(shape, "the sizes of a shape")
    rank, rows = len(shape), parent.instr_shape[own ^ bool(parent.transposed)]

    def own_rows(bases: Bases, unit: int) -> Bases:
        return [[*basis[:-2], basis[own - 2] * unit, 0] for basis in bases]

    along_k = _steps(rank, -1, 1, shape[-1])
    tiles = [basis for basis in own_rows(parent.reg_bases, rows) if any(basis)]
    lane = _steps(rank, -2, 1, rows) + [[0] * rank] * (rows < 32)
    tile = (along_k + tiles, lane, own_rows(parent.warp_bases, rows), own_rows(parent.cga_layout, 1))
    register, lane, *others = _fitted(shape, *tile)
    if parent.instr_shape[0] == 16 and len(register) > len(along_k):
        # An instruction reads its scales from either half of the wave: the upper holds another tile's.
        lane[-1] = register.pop(len(along_k))
    return _scale_layout(shape, register, lane, *others)
