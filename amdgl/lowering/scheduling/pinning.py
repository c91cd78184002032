"""Writes a region back in its new order, with scheduling barriers that make LLVM keep it."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from amdgl.lowering.builder.values import VOID, Instruction, Value
from amdgl.lowering.context import Context
from amdgl.lowering.scheduling.costs import Effect, Unit
from amdgl.lowering.scheduling.graph import Node
from amdgl.lowering.scheduling.registers import SCHEDULING_BARRIER, Region


def emit_pinned(ctx: Context, region: Region, order: Sequence[Node]) -> None:
    ctx.build.block, emitted = region.block, region.block.instructions
    phis = list(takewhile(lambda each: each.opcode == "phi", region.instructions))
    emitted += phis
    waiting: dict[Value, Instruction] = {each: each for each in region.instructions[len(phis) :]}
    waits, previous = dict(_shared_waits(order)), None
    for node in order:
        if node in waits:
            ctx.drain_lds(leaving=waits[node])
        if node in waits or (previous and _are_parted(previous, node)):
            ctx.build.intrinsic(SCHEDULING_BARRIER, VOID, 0)
        previous = node
        for instruction in node.instructions:
            emitted += _after_operands(instruction, waiting)
    emitted += waiting.values()


def _after_operands(instruction: Instruction, waiting: dict[Value, Instruction]) -> Iterator[Instruction]:
    """Take it out of `waiting`, with the free instructions that it reads."""
    pending = [instruction]
    while pending:
        if operand := next((each for each in pending[-1].operands if each in waiting), None):
            pending.append(waiting[operand])
        else:
            yield waiting.pop(pending.pop())


def _are_parted(first: Node, second: Node) -> bool:
    """Among arithmetic LLVM knows best, and it joins narrow LDS accesses that no barrier parts."""
    if second.effect is Effect.COPY and first.cost.unit in (Unit.MATRIX, Unit.LDS):
        return False  # LLVM can then put `first` after the copy's write of M0, in place of a no-op.
    units = {first.cost.unit, second.cost.unit}
    return not (units <= {Unit.VECTOR, Unit.SCALAR} or units in ({Unit.SYNC}, {Unit.LDS}))


def _shared_waits(order: Sequence[Node]) -> Iterator[tuple[Node, int]]:
    """Waits that cover all LDS reads that should have arrived, each with the accesses that it leaves.

    LLVM would spend an instruction on every read. It still adds whatever these waits do not cover.
    """
    in_flight: list[Node] = []
    for node in order:
        needed = [place + 1 for place, each in enumerate(in_flight) if each in node.before]
        if needed and node.effect is Effect.NONE:
            arrived = sum(each.start + each.cost.latency <= node.start for each in in_flight)
            if arrived > needed[-1]:
                yield node, len(in_flight) - arrived
            del in_flight[: max(arrived, needed[-1])]
        if node.effect is Effect.LDS_BARRIER:
            in_flight.clear()
        elif node.cost.unit is Unit.LDS:
            in_flight.append(node)
