"""How many registers a kernel's loops may take, and which file holds their accumulators."""

from collections.abc import Sequence

from llvmlite import ir

from amdgl.lowering.builder.values import Instruction, Value
from amdgl.lowering.context import Context
from amdgl.lowering.scheduling.costs import Unit
from amdgl.lowering.scheduling.ordering import FrugalOrder
from amdgl.lowering.scheduling.registers import Registers

_SPARE_REGISTERS = 16
"""For what the estimate misses: temporaries, and the gaps between aligned tuples."""
_LAST_AGPR_LLVM = 22
"""Later ones select every MFMA on VGPRs and move it to AGPRs themselves, which a pin only disturbs."""
_AGPRS = '"amdgpu-agpr-alloc"='


def choose_budget(
    ctx: Context, plans: Sequence[FrugalOrder], registers: Registers, lds_bytes: int, waves_per_eu: int
) -> int:
    """As many as leave room for the waves that the frugal orders and the kernel's LDS would allow."""
    target, frugal = ctx.target, max(max(plan.live) for plan in plans)
    needed = frugal + _SPARE_REGISTERS
    workgroups = max(min(target.workgroups_allowed(ctx.total_warps, needed, 0, lds_bytes).values()), 1)
    waves = max(-(-workgroups * ctx.total_warps // target.simds_per_cu), waves_per_eu)
    limit = target.vgprs_per_simd // waves // target.vgpr_granule * target.vgpr_granule
    if target.matrix_cores == "mfma" and min(needed, limit) > target.addressable_vgprs:
        agprs = _accumulate_in_agprs(ctx, plans, registers) if ctx.llvm_version <= _LAST_AGPR_LLVM else 0
        # Else LLVM parks values in AGPRs, at the price of moves, so there should be few more.
        limit = min(limit, target.addressable_vgprs + agprs if agprs else needed + _SPARE_REGISTERS)
    else:
        limit = min(limit, target.addressable_vgprs)
    return max(limit - _SPARE_REGISTERS, frugal)


def _accumulate_in_agprs(ctx: Context, plans: Sequence[FrugalOrder], registers: Registers) -> int:
    """Return how many AGPRs that takes. Vector instructions cannot read them, so it suits plain GEMMs."""
    attributes = ctx.build.function.attributes
    matrices = [node for plan in plans for node in plan.matrices]
    carried = [node for node in matrices if node.writes[0] in registers.replaces]
    count = sum(len(node.writes) for node in carried)
    is_read = any(
        each.cost.unit is Unit.VECTOR and each.before[node] for node in matrices for each in node.after
    )
    if is_read or not 0 < count <= ctx.target.addressable_vgprs or f'{_AGPRS}"0"' in attributes:
        return 0
    if not any(each.startswith(_AGPRS) for each in attributes):
        attributes.add(f'{_AGPRS}"{count}"')
    _start_in_agprs(ctx, {node.instructions[0] for node in carried}, registers)
    return count


def _start_in_agprs(ctx: Context, results: set[Instruction], registers: Registers) -> None:
    """LLVM keeps a phi in VGPRs, and copies it on every trip, unless all that reaches it is in AGPRs."""
    starts: dict[tuple[ir.Block, Value, Value], Value] = {}
    for label in ctx.build.labels:
        for phi in label.block.instructions:
            if phi.opcode != "phi" or len(phi.operands) != 2 or phi.operands[1] not in results:
                continue
            (source, _), (start, result) = label.edges[0], phi.operands
            if (source, start, result) not in starts:
                ctx.build.block, region = source, registers.last_regions[source]
                starts[source, start, result] = ctx.build.opaque(start, "a", is_shared=False)
                region.instructions.append(source.instructions.pop())
            label.connect(phi, [starts[source, start, result], result])
