"""Turns accesses through tensor descriptors into TDM transfers, each with a buffer of its own.

A buffer takes its padding from the descriptor, and its shape and its split across workgroups from the
tensor, since a workgroup can reach only its own LDS.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, UnitAttr, i32
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from amdgl.analysis.layout.descriptor_padding import (
    cga_layout_of,
    moved_tensor,
    row_major_encoding,
)
from amdgl.analysis.plans.tdm import ROW_INDEX_BITS, require_tdm
from amdgl.dialects import amdg, arith, tt, ttg
from amdgl.dialects.queries import error, num_warps_of, warp_size_of
from amdgl.dialects.types import MemDescType, bit_width, element_type, encoding_of, shape_of, with_encoding
from amdgl.layouts import shared_layout
from amdgl.layouts.encodings import BlockedEncoding, SharedEncoding, SliceEncoding
from amdgl.transforms.base import PatternPass


def buffer_type(access: tt.DescriptorAccess) -> MemDescType:
    """The buffer that the access goes through."""
    require_tdm(access)
    tensor, encoding = moved_tensor(access).type, encoding_of(access.desc.type)
    if not isinstance(encoding, SharedEncoding):
        raise error(
            access, "the descriptor has no encoding; run tritonamdgpu-optimize-descriptor-encoding first"
        )
    shape, block_shape = shape_of(tensor), shape_of(access.desc.type)
    if (shape, cga_layout_of(tensor)) != (block_shape, encoding.cga_layout):
        encoding = row_major_encoding(
            shape, shared_layout(encoding, block_shape).padding, cga_layout_of(tensor)
        )
    return MemDescType(shape, element_type(tensor), encoding)


def start_transfer(
    access: tt.DescriptorAccess, buffer: SSAValue, predicate: SSAValue | None = None
) -> list[Operation]:
    """New ops that start the access's transfer if the `i32` predicate is set. The last gives its token."""
    ops = _transfer_ops(access, buffer, predicate)
    ops[-1].attributes[amdg.SIGNED_OFFSETS] = UnitAttr()
    return ops


def _transfer_ops(
    access: tt.DescriptorAccess, buffer: SSAValue, predicate: SSAValue | None
) -> list[Operation]:
    if isinstance(access, tt.DescriptorLoadOp | tt.DescriptorStoreOp):
        placed = _placed(access, access.indices, predicate)
        if isinstance(access, tt.DescriptorStoreOp):
            return [placed, amdg.AsyncTDMCopyLocalToGlobalOp(placed, buffer)]
        return [placed, amdg.AsyncTDMCopyGlobalToLocalOp(placed, buffer, cache_policy=access.cache_policy)]

    first_row = arith.ConstantOp(0, i32)
    placed = _placed(access, [first_row.result, access.y_offset], predicate)
    conversion = _convert_row_indices(access)
    rows = conversion[0].result if conversion else access.x_offsets
    transfer = amdg.AsyncTDMGatherOp if isinstance(access, tt.DescriptorGatherOp) else amdg.AsyncTDMScatterOp
    return [first_row, *conversion, placed, transfer(placed, rows, buffer)]


def _placed(
    access: tt.DescriptorAccess, offsets: Sequence[SSAValue], predicate: SSAValue | None
) -> Operation:
    return amdg.UpdateTensorDescriptorOp(access.desc, offsets, pred=predicate, clamp_bounds=True)


def _convert_row_indices(access: tt.RowAccess) -> list[ttg.ConvertLayoutOp]:
    """What it takes to give all lanes of a wave the same indices, in runs that fill an instruction."""
    run = ROW_INDEX_BITS // bit_width(access.x_offsets.type)
    rows_across_ctas = tuple((0, row) for row, _ in cga_layout_of(moved_tensor(access).type))
    lanes, warps = (warp_size_of(access), 1), (1, num_warps_of(access))
    encoding = SliceEncoding(0, BlockedEncoding((1, run), lanes, warps, (0, 1), rows_across_ctas))
    wanted = with_encoding(access.x_offsets.type, encoding)
    return [] if wanted == access.x_offsets.type else [ttg.ConvertLayoutOp(access.x_offsets, wanted)]


class ConvertRowIndicesFirst(RewritePattern):
    """The conversion's scratch can then share LDS with the access's buffer."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tt.RowAccess, rewriter: PatternRewriter, /) -> None:
        for conversion in _convert_row_indices(op):
            op.x_offsets = rewriter.insert(conversion).result
            rewriter.notify_op_modified(op)


class LoadThroughBuffer(RewritePattern):
    """A conversion of the loaded tensor reads the buffer itself, which the padding was chosen for."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tt.DescriptorLoad, rewriter: PatternRewriter, /) -> None:
        buffer, always = ttg.LocalAllocOp(result=buffer_type(op)), arith.ConstantOp(1, i32)
        transfer = start_transfer(op, buffer.result, always.result)
        rewriter.insert([buffer, always, *transfer, amdg.AsyncTDMWait(num=0)])
        for user in [use.operation for use in op.result.uses]:
            if isinstance(user, ttg.ConvertLayoutOp):
                rewriter.replace(
                    user, [], [rewriter.insert(ttg.LocalLoadOp(buffer, user.result.type)).result]
                )
        if op.result.first_use is None:
            rewriter.erase(op)
        else:
            rewriter.replace(op, ttg.LocalLoadOp(buffer, op.result.type))


class StoreThroughBuffer(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: tt.DescriptorStore | tt.DescriptorReduceOp, rewriter: PatternRewriter, /
    ) -> None:
        if isinstance(op, tt.DescriptorReduceOp):
            raise error(op, "TDM cannot reduce into memory; use an atomic on pointers, such as tl.atomic_add")
        buffer = ttg.LocalAllocOp(op.src, result=buffer_type(op))
        rewriter.replace(op, [buffer, *start_transfer(op, buffer.result), amdg.AsyncTDMWait(num=0)], [])


@dataclass(frozen=True)
class ConvertTensorOps(PatternPass):
    """Replaces each load, store, gather and scatter through a descriptor by a TDM transfer and a wait."""

    name = "tritonamdgpu-convert-tensor-ops"

    def patterns(self, module: ModuleOp) -> list[RewritePattern]:
        return [ConvertRowIndicesFirst(), LoadThroughBuffer(), StoreThroughBuffer()]
