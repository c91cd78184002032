"""Blocks that start before their tensor, such as a halo at row -1.

TDM knows only how much of a tensor lies beyond a place, so it takes such a block to be wholly out of bounds.
That is right if the offset is a multiple of the block's side, as in a GEMM. Otherwise the kernel tests the
offset's sign, and each wave moves its own tile of such a block element by element, in the place of TDM.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from llvmlite import ir

from amdgl.analysis.plans.tdm import Transfer
from amdgl.dialects import amdg
from amdgl.layouts.algebra import stride
from amdgl.lowering.builder.values import GLOBAL_POINTER, I32, Value
from amdgl.lowering.context import Context
from amdgl.lowering.memory.descriptors import Descriptor


@dataclass(frozen=True)
class Overhang:
    """A block that may start before its tensor and end inside it."""

    ctx: Context
    transfer: Transfer
    tensor: Descriptor
    offsets: Sequence[Value]
    occurs: Value
    """Whether an offset is negative."""

    @staticmethod
    def of(ctx: Context, transfer: Transfer) -> "Overhang | None":
        build, placing = ctx.build, transfer.descriptor.owner
        if not isinstance(placing, amdg.UpdateTensorDescriptorOp):
            return None
        unproved = [
            build.icmp("sge", ctx.scalar(offset), 0)
            for offset, side in zip(placing.add_offsets, transfer.shape)
            if not ctx.axis[offset].is_non_negative and ctx.axis[offset].common_divisor < side
        ]
        if not unproved:
            return None
        tensor, offsets = Descriptor.of(ctx, placing.desc), ctx.flatten(placing.add_offsets)
        return Overhang(ctx, transfer, tensor, offsets, build.not_(build.all_of(*unproved)))

    def move_tile(self, corner: Sequence[Value], rows: Sequence[Value], start: Value, is_load: bool) -> None:
        """Move the tile at `corner` of the block, or its `rows` of the tensor; it lies at `start` in LDS."""
        build, count = self.ctx.build, prod(self.transfer.tile)
        body, after = build.label("element", [I32]), build.label("after")
        build.branch(build.icmp("ult", self.ctx.lane, count), body, after, [self.ctx.lane])
        with build.scope():
            (index,) = build.enter(body)
            self._move_element(self._point(index, corner, rows), self._in_lds(index, start), is_load)
            following = build.add(index, self.ctx.target.wave_size)
            build.branch(build.icmp("ult", following, count), body, after, [following])
        build.enter(after)

    def _point(self, index: Value, corner: Sequence[Value], rows: Sequence[Value]) -> list[Value]:
        """Where in the tensor an element of the tile is."""
        build, tile = self.ctx.build, self.transfer.tile
        within = [build.urem(build.udiv(index, stride(tile, dim)), side) for dim, side in enumerate(tile)]
        point = [build.add(build.add(*pair), step) for *pair, step in zip(self.offsets, corner, within)]
        for number, row in enumerate(rows):
            point[0] = build.select(build.icmp("eq", within[0], number), build.zext(row, I32), point[0])
        return point

    def _in_lds(self, index: Value, start: Value) -> Value:
        build, gap = self.ctx.build, self.transfer.gap
        dense = build.mul(index, self.transfer.element_bytes)
        skipped = build.mul(build.udiv(dense, gap.interval), gap.amount) if gap else 0
        return self.ctx.lds_pointer(build.add(start, build.add(dense, skipped)))

    def _move_element(self, point: Sequence[Value], in_lds: Value, is_load: bool) -> None:
        build, size = self.ctx.build, self.transfer.element_bytes
        type = ir.IntType(8 * size)
        is_inside = build.all_of(*(build.icmp("ult", *pair) for pair in zip(point, self.tensor.sizes)))
        in_tensor = build.bitcast(self.tensor.moved(build, point, size).address, GLOBAL_POINTER)
        if is_load:
            (value,) = build.guarded(is_inside, lambda: [build.load(type, in_tensor)], [build.const(type, 0)])
            build.store(value, in_lds)
        else:
            with build.when(is_inside):
                build.store(build.load(type, in_lds), in_tensor)
