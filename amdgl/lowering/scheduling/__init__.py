"""Interleaves memory and vector work with the matrix instructions of loops. See `docs/scheduling.md`.

A wave issues in order, so work hides under a matrix instruction only if it stands right behind one. LLVM's
scheduler groups instructions by kind instead. So the order is chosen here, and then pinned.
"""

from amdgl.lowering.builder.values import Instruction
from amdgl.lowering.context import Context
from amdgl.lowering.scheduling.budget import choose_budget
from amdgl.lowering.scheduling.copy_waits import hoist_copy_waits
from amdgl.lowering.scheduling.graph import build_graph
from amdgl.lowering.scheduling.ordering import FrugalOrder, ListScheduler
from amdgl.lowering.scheduling.pinning import emit_pinned
from amdgl.lowering.scheduling.registers import SCHEDULING_BARRIER, Region, Registers

_AUTHORS_PATTERNS = ("llvm.amdgcn.sched.group.barrier", "llvm.amdgcn.iglp.opt")
_MOST_WORK = 64
"""Instructions for each matrix instruction. Of more, little can hide, and pins only cost registers."""


def interleave(ctx: Context, lds_bytes: int, waves_per_eu: int) -> None:
    """Reorder the instructions of a finished function."""
    blocks = ctx.build.function.blocks
    if not any(each.matrix for block in blocks for each in block.instructions):
        return
    registers = Registers(blocks, ctx.build.labels)
    kept = {block for block in blocks if any(map(_is_authors_pattern, block.instructions))}
    plans = {}
    for region in registers.regions:
        if region.loop and region.block not in kept and _is_led_by_matrices(region, registers):
            hoist_copy_waits(ctx, region)
            plans[region] = FrugalOrder(build_graph(region, registers, ctx.lds_barriers, ctx.target), region)
    if not plans:
        return
    budget = choose_budget(ctx, list(plans.values()), registers, lds_bytes, waves_per_eu)
    for block in blocks:
        block.instructions = []
    for region in registers.regions:
        if region in plans:
            order = ListScheduler(plans[region], budget).run()
            emit_pinned(ctx, region, order)
        else:
            region.block.instructions += region.instructions
        region.block.instructions.append(region.end)


def _is_led_by_matrices(region: Region, registers: Registers) -> bool:
    matrices = sum(each.matrix is not None for each in region.instructions)
    work = sum(each not in registers.free for each in region.instructions)
    return matrices > 1 and work <= _MOST_WORK * matrices


def _is_authors_pattern(instruction: Instruction) -> bool:
    """Whether it asks LLVM's scheduler for more than to move nothing across."""
    if instruction.intrinsic == SCHEDULING_BARRIER:
        return instruction.operands[0].constant != 0
    return instruction.intrinsic in _AUTHORS_PATTERNS
