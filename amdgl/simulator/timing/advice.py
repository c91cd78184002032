"""What is costly in a loop, and what would help."""

from collections.abc import Callable, Iterator

from amdgl.simulator.timing.compute_unit import LDS_FULL, LDS_WAIT, MEMORY_FULL, MEMORY_WAIT
from amdgl.simulator.timing.results import Line

NOTABLE = 0.05
"""The part of a wave's time, or of its instructions, from which something is worth a remark."""
_WELL_USED = 0.9

_FOR_STALLS = {
    MEMORY_WAIT: "load further ahead, with more stages or buffers",
    LDS_WAIT: "read from LDS a step ahead of the use",
    MEMORY_FULL: "spread the global accesses among the arithmetic, and give each row 128 contiguous bytes",
    LDS_FULL: "spread the LDS accesses among the arithmetic, or use wider ones",
}


def advise(lines: list[Line], shares: dict[str, float]) -> Iterator[str]:
    """`lines` are those of one trip."""

    def total(figure: Callable[[Line], float]) -> float:
        return sum(map(figure, lines))

    def remark(figure: Callable[[Line], float], least: float, what: str, help_: str) -> Iterator[str]:
        if total(figure) > least:
            line = max(lines, key=figure).location.line
            yield f"{total(figure):.0f} {what} a trip, most at line {line}: {help_}"

    cycles, instructions = (
        total(lambda line: line.cycles),
        total(lambda line: sum(line.instructions.values())),
    )
    yield from remark(
        lambda line: line.instructions.get("spill", 0),
        0,
        "spills and reloads",
        "use smaller tiles, more warps or fewer stages, so that the live values fit the registers",
    )
    if shares["matrix unit"] >= _WELL_USED:
        return
    yield from remark(
        lambda line: line.instructions.get("move", 0),
        max(2 * NOTABLE * instructions, 8),
        "register moves",
        "keep a value in one layout and type across trips, or unroll by the number of buffers",
    )
    yield from remark(
        lambda line: line.conflict_cycles,
        NOTABLE * cycles / 4,  # The waves of four SIMDs lose them at one LDS.
        "cycles of bank conflicts or misalignment",
        "swizzle or pad the buffer; `explain` suggests a layout",
    )
    for cause, help_ in _FOR_STALLS.items():
        yield from remark(_stalled_by(cause), NOTABLE * cycles, f"cycles of {cause}", help_)


def _stalled_by(cause: str) -> Callable[[Line], float]:
    return lambda line: line.stalls.get(cause, 0)
