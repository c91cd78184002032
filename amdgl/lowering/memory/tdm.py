"""TDM transfers, waits and prefetches.

A transfer's plan has shown that every constant fits its field. What is left to do here is to find each
wave's tile: its global address, how much of the tensor lies beyond that, and its LDS address.
"""

from collections.abc import Sequence

from xdsl.ir import Operation

from amdgl.analysis.plans.tdm import TDM_TRANSFERS, TdmPlan, Transfer, Waves, plan_tdm, require_tdm
from amdgl.dialects import amdg
from amdgl.dialects.attributes import CachePolicy
from amdgl.dialects.queries import layout_of
from amdgl.dialects.types import bit_width, shape_of
from amdgl.layouts import DistributedLayout
from amdgl.layouts.algebra import Shape, identity, log2
from amdgl.lowering.builder.integers import Operand
from amdgl.lowering.builder.values import GLOBAL_POINTER, I16, I32, I64, VOID, Value, bits_of
from amdgl.lowering.context import Context, lowers
from amdgl.lowering.memory import descriptors as hardware
from amdgl.lowering.memory.descriptors import Descriptor, Field, at_most, group_count, pack_fields
from amdgl.lowering.memory.multicast import multicast_mask
from amdgl.lowering.memory.shared_memory import SharedView
from amdgl.lowering.memory.tdm_edges import Overhang

TENSOR_KIND = 2
PREFETCH_BYTES = 256
PREFETCH_TO_L2 = 8
PREFETCH_NOT_SPECULATIVE = 1

Groups = list[list[Value]]


@lowers(*TDM_TRANSFERS)
def lower_transfer(ctx: Context, op: Operation) -> None:
    plan, build = plan_tdm(op), ctx.build
    name = "llvm.amdgcn.tensor.load.to.lds" if plan.is_load else "llvm.amdgcn.tensor.store.from.lds"
    hints = getattr(op, "cache_policy", CachePolicy())  # Gathers and scatters take none.
    policy = ctx.target.cache_bits.of(hints.modifier, plan.is_load)
    transfer = plan.transfers[-1]
    enabled = build.all_of(_is_among(ctx, transfer.waves), Descriptor.of(ctx, transfer.descriptor).enabled)
    if amdg.SIGNED_OFFSETS in op.attributes and (overhang := Overhang.of(ctx, transfer)):
        with build.when(build.and_(enabled, overhang.occurs)):
            _move_without_tdm(ctx, plan, overhang)
        enabled = build.and_(enabled, build.not_(overhang.occurs))
    for instruction in range(plan.instructions):
        groups = _words(ctx, op, plan, instruction, enabled)
        suffix = ".d2" if len(groups) == 2 else ""
        build.intrinsic(name + suffix, VOID, *map(build.vector, groups), policy)


def _move_without_tdm(ctx: Context, plan: TdmPlan, overhang: Overhang) -> None:
    """It starts after the wave's earlier transfers and is over at once, so the op's wait covers it too."""
    transfer = overhang.transfer
    _wait(ctx, 0)
    for instruction in range(plan.instructions):
        corner, rows = _tile_corner(ctx, transfer, instruction), _rows(ctx, transfer, instruction)
        overhang.move_tile(corner, rows, _lds_address(ctx, transfer, instruction), plan.is_load)
    ctx.drain_lds()
    ctx.build.fence("release", "workgroup")


def _words(ctx: Context, op: Operation, plan: TdmPlan, instruction: int, enabled: Value) -> Groups:
    """The descriptor that this wave issues. In a fused load, that of the member which the wave serves."""
    build = ctx.build
    *others, last = plan.transfers
    fields = _fields(ctx, op, plan, last, instruction)
    fields[hardware.ENABLED] = _scalar_flag(ctx, enabled)
    count = 4 if last.rows is not None else group_count(len(last.shape))
    groups = pack_fields(build, fields, count)
    for member in others:
        serves = _is_among(ctx, member.waves)
        own = pack_fields(build, _fields(ctx, op, plan, member, instruction), count)
        groups = [[build.select(serves, *pair) for pair in zip(*both)] for both in zip(own, groups)]
    return groups


def _scalar_flag(ctx: Context, condition: Value) -> Value:
    """0 or 1. LLVM would extend an `i1` in a vector register, and take the rest of the group there too."""
    if condition.constant is not None:
        return ctx.build.zext(condition, I32)
    one = ctx.build.opaque(ctx.build.i32(1), "s")
    one.possible_bits = 1
    return ctx.build.select(condition, one, 0)


def _is_among(ctx: Context, waves: Waves) -> Value:
    return ctx.build.icmp("eq", ctx.build.and_(ctx.warp, waves.mask), waves.value)


def _fields(
    ctx: Context, op: Operation, plan: TdmPlan, transfer: Transfer, instruction: int
) -> dict[Field, Operand]:
    build = ctx.build
    block, corner = Descriptor.of(ctx, transfer.descriptor), _tile_corner(ctx, transfer, instruction)
    descriptor = block.moved(build, corner, transfer.element_bytes).shrunk(build, corner)
    sizes, tile = list(descriptor.sizes), list(transfer.tile)

    fields: dict[Field, Operand] = {
        hardware.KIND: TENSOR_KIND,
        hardware.ENABLED: _scalar_flag(ctx, descriptor.enabled),
        hardware.LOG2_ELEMENT_BYTES: log2(transfer.element_bytes),
        hardware.GLOBAL_ADDRESS: descriptor.address,
        hardware.LDS_ADDRESS: _lds_address(ctx, transfer, instruction),
    }
    if transfer.gap and plan.is_load:
        fields[hardware.PADS] = 1
        fields[hardware.PAD_INTERVAL] = log2(transfer.gap.interval // 4) - 1
        fields[hardware.PAD_AMOUNT] = transfer.gap.amount // 4 - 1
    elif transfer.gap:
        # A store ignores the pad fields, so its rows take in the gap, and the bound keeps the gap unwritten.
        sizes[-1] = at_most(build, sizes[-1], tile[-1])
        tile[-1] += transfer.gap.amount // transfer.element_bytes
    if plan.is_load and (mask := multicast_mask(ctx, op, transfer.block)) is not None:
        fields[hardware.MULTICAST] = mask
    if plan.barrier is not None and plan.arrives_with(instruction):
        fields[hardware.ARRIVES] = 1
        fields[hardware.BARRIER_ADDRESS] = build.lshr(SharedView.of(ctx, plan.barrier).bases[0], 3)
    if rows := _rows(ctx, transfer, instruction):
        fields |= _row_fields(rows)
    fields.update(zip(hardware.SIZES, reversed(sizes)))
    fields.update(zip(hardware.TILE_SIDES, reversed(tile)))
    fields.update(zip(hardware.STRIDES, reversed(descriptor.strides)))
    return fields


def _rows(ctx: Context, transfer: Transfer, instruction: int) -> Sequence[Value]:
    """The row indices of one instruction of a gather or scatter."""
    count = transfer.tile[0]
    return () if transfer.rows is None else ctx[transfer.rows][instruction * count :][:count]


def _row_fields(rows: Sequence[Value]) -> dict[Field, Operand]:
    """The row indices of a gather or scatter fill the two groups that higher ranks use."""
    width = bits_of(rows[0].type)
    fields: dict[Field, Operand] = {hardware.BY_ROWS: 1, hardware.WIDE_INDICES: int(width == 32)}
    for number, row in enumerate(rows):
        group, first = divmod(number * width, 128)
        fields[Field(2 + group, first, width)] = row
    return fields


def _tile_corner(ctx: Context, transfer: Transfer, instruction: int) -> list[Value]:
    """Where this wave's tile starts in the block. Row indices say that by themselves."""
    build = ctx.build
    corners = _corners(transfer, transfer.shape)
    offsets = []
    for dim, own in enumerate(corners.coordinates(corners.index(register=instruction))):
        of_warp = ctx.apply(corners.along(corners.warp, dim), ctx.warp)
        of_block = ctx.apply(corners.along(corners.block, dim), ctx.cta)
        offsets.append(build.xor(build.xor(of_warp, of_block), own))
    if transfer.rows is not None:
        offsets[0] = build.i32(0)
    return offsets


def _lds_address(ctx: Context, transfer: Transfer, instruction: int) -> Value:
    view = SharedView.of(ctx, transfer.buffer)
    positions = view.layout.positions(_corners(transfer, view.layout.view_shape))
    of_warp = ctx.apply([basis * view.element_bytes for basis in positions.warp], ctx.warp)
    return view.locate(of_warp, [positions.register_indices[instruction]])[0]


def _corners(transfer: Transfer, shape: Shape) -> DistributedLayout:
    """The first elements of the tiles, as a layout in which each register stands for an instruction."""
    return DistributedLayout(shape, transfer.instruction, (), transfer.warp, transfer.block)


def _wait(ctx: Context, count: int) -> None:
    ctx.build.intrinsic("llvm.amdgcn.s.wait.tensorcnt", VOID, ctx.build.const(I16, count))


@lowers(amdg.AsyncTDMIntrinsicWait)
def lower_counted_wait(ctx: Context, op: amdg.AsyncTDMIntrinsicWait) -> None:
    require_tdm(op)
    _wait(ctx, min(op.count, ctx.target.max_wait_count))


@lowers(amdg.AsyncTDMWait)
def lower_uncounted_wait(ctx: Context, op: amdg.AsyncTDMWait) -> None:
    """No pass has counted instructions for this wait, so it waits for all."""
    require_tdm(op)
    _wait(ctx, 0)


@lowers(amdg.TDMPrefetchOp)
def lower_prefetch(ctx: Context, op: amdg.TDMPrefetchOp) -> None:
    """Each thread asks for one line of the block. Only a speculative request may leave the tensor."""
    require_tdm(op)
    build, descriptor = ctx.build, Descriptor.of(ctx, op.desc)
    element_bytes = bit_width(op.desc.type) // 8
    line = PREFETCH_BYTES // element_bytes
    lines = layout_of(op.results[0].type) if op.results else _spread_lines(ctx, op, line)
    policy = PREFETCH_TO_L2 | (0 if op.speculative else PREFETCH_NOT_SPECULATIVE)
    reported = []
    for *outer, line_number in zip(*(ctx.coordinates(lines, dim) for dim in range(len(lines.shape)))):
        within = [*outer, build.mul(line_number, line)]
        point = list(map(build.add, ctx.flatten(op.indices), within))
        bounds = [] if op.speculative else [build.icmp("ult", *pair) for pair in zip(point, descriptor.sizes)]
        wanted = build.all_of(ctx.scalar(op.pred), *bounds)
        with build.when(wanted):
            pointer = build.bitcast(descriptor.moved(build, point, element_bytes).address, GLOBAL_POINTER)
            build.intrinsic("llvm.amdgcn.global.prefetch", VOID, pointer, policy)
        reported.append(build.select(wanted, descriptor.elements_to(build, point), build.const(I64, 0)))
    if op.results:
        ctx[op.results[0]] = reported


def _spread_lines(ctx: Context, op: amdg.TDMPrefetchOp, line: int) -> DistributedLayout:
    """Deal the block's lines out to lanes, then waves, then workgroups, and what remains to registers."""
    *outer, width = shape_of(op.desc.type)
    shape = (*outer, max(1, width // line))
    bits = iter(identity(sum(map(log2, shape))))
    lane, warp, block = (
        tuple(next(bits, 0) for _ in range(log2(count)))
        for count in (ctx.target.wave_size, ctx.group.num_warps, ctx.num_ctas)
    )
    return DistributedLayout(shape, tuple(bits), lane, warp, block)
