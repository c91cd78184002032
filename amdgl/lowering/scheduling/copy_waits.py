"""Moves a wait above the copies that it leaves in flight, so that they can spread among the work after it.

A wait for all but the last N copies awaits the same ones as a wait for all but N - M that stands M copies
earlier. Those copies then start later, so this suits only a region that computes for longer than they take.
"""

from collections.abc import Sequence

from amdgl.lowering.builder.values import Instruction
from amdgl.lowering.context import Context
from amdgl.lowering.scheduling.costs import Effect, cost_of, effect_of
from amdgl.lowering.scheduling.registers import Region

_LATENCIES = 2
"""How many times the usual latency of memory the work must outlast the copies by."""


def hoist_copy_waits(ctx: Context, region: Region) -> None:
    instructions = region.instructions
    for place, wait in enumerate(instructions):
        if not (count := ctx.copy_waits.get(wait)):
            continue
        copies = _copies_before(instructions[:place])[-count:]
        products = [each for each in instructions[place:] if each.matrix]
        slack = _busy_cycles(ctx, products) - _busy_cycles(ctx, copies)
        if copies and slack >= _LATENCIES * ctx.target.timing.memory_latency:
            ctx.build.block, ctx.build.debug_location = region.block, wait.debug_location
            ctx.await_copies(count - len(copies))
            ctx.build.debug_location = ""
            del instructions[place]
            instructions.insert(instructions.index(copies[0]), region.block.instructions.pop())


def _copies_before(instructions: Sequence[Instruction]) -> list[Instruction]:
    """The last run of copies, if no other effect follows it."""
    copies: list[Instruction] = []
    for instruction in reversed(instructions):
        if (effect := effect_of(instruction)) is Effect.COPY:
            copies.insert(0, instruction)
        elif effect is not Effect.NONE:
            break
    return copies


def _busy_cycles(ctx: Context, instructions: Sequence[Instruction]) -> int:
    return sum(cost_of(each, effect_of(each), True, ctx.target).busy for each in instructions)
