"""A report for the terminal."""

import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING

from amdgl.diagnostics import Location, counted
from amdgl.report.model import Buffer, LdsMap, Note, Occupancy, Registers, Timed, lines_of
from amdgl.simulator.timing import text as timing_text

if TYPE_CHECKING:
    from amdgl.report.report import Report
    from amdgl.runtime.kernel import Metadata

WIDTH = 110
_MARGIN = " " * 17


def render(report: "Report") -> str:
    lines = [f"{report.metadata.name}: {describe_launch(report.metadata)}"]
    for file, notes in report.notes_by_line.items():
        source = report.sources.get(file, [])
        lines += ["", file or "(no source location)"]
        for number in notes:
            code = source[number - 1].strip() if 0 < number <= len(source) else ""
            lines.append(_clipped(f"{number:5} | {code}".rstrip()))
            lines += [line for note in notes[number] for line in _note(note)]
    lines += ["", f"LDS        {describe_lds(report.lds)}", *_buffers(report.lds)]
    lines += [f"Registers  {describe_registers(report.registers)}; {describe_spills(report.registers)}"]
    lines += [f"Occupancy  {describe_occupancy(report.occupancy)}"]
    lines += [f"           {report.occupancy.fix}"] if report.occupancy.fix else []
    lines += ["", *_timing(report.timed)]
    return "\n".join(map(printable, lines))


def _timing(timed: Timed) -> Iterator[str]:
    yield from _wrapped("Timing     ", describe_timed(timed))
    if timed.profile:
        yield from timing_text.render_details(timed.profile)


def describe_timed(timed: Timed) -> str:
    """The cycles of a launch that was only assumed would mean nothing."""
    profile, assumption = timed
    return timing_text.describe_launch(profile) if profile and not assumption else assumption


def printable(text: str) -> str:
    """The text with escapes for control characters, which a name or a source line may hold."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def _clipped(line: str) -> str:
    return line if len(line) <= WIDTH else f"{line[: WIDTH - 3]}..."


def _note(note: Note) -> Iterator[str]:
    heading = f"      {'!' if note.is_costly else ' '} {note.kind}".ljust(len(_MARGIN))
    yield from _wrapped(heading, note.summary + (f" (x{note.count})" if note.count > 1 else ""))
    yield from _wrapped(f"{_MARGIN}why: ", note.why)
    yield from _wrapped(f"{_MARGIN}fix: ", note.fix)
    if note.code:
        yield f"{_MARGIN}     {note.code}"


def _wrapped(heading: str, text: str) -> list[str]:
    return textwrap.wrap(text, WIDTH, initial_indent=heading, subsequent_indent=" " * len(heading))


def _buffers(lds: LdsMap) -> Iterator[str]:
    rows = [BUFFER_COLUMNS, *(buffer_row(buffer, lds) for buffer in lds.buffers)]
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in rows if lds.buffers else ():
        cells = (f"{cell:{align}{width}}" for cell, align, width in zip(row, ">><<<", widths))
        yield f"           {'  '.join(cells)}".rstrip()


BUFFER_COLUMNS = ("offset", "bytes", "contents", "made at", "alive over")


def buffer_row(buffer: Buffer, lds: LdsMap) -> tuple[str, ...]:
    lives = ([place for place in lds.moments[first : last + 1] if place] for first, last in buffer.lives)
    return (
        ", ".join(map(str, buffer.offsets)),
        str(buffer.size) if len(buffer.offsets) == 1 else f"{len(buffer.offsets)} x {buffer.size}",
        buffer.contents,
        lines_of([buffer.location] if buffer.location else []),
        ", ".join(dict.fromkeys(_extent(life, buffer.location) for life in lives)),
    )


def _extent(places: list[Location], seen_from: Location | None) -> str:
    """The lowest and highest of the lines, since inlining and loops do not visit them in order."""
    nearby = [place for place in places if seen_from and place.file == seen_from.file]
    places = sorted(nearby or places, key=lambda place: (place.file, place.line))
    return lines_of(places[:1] + places[-1:], seen_from).replace(", ", " to ")


def describe_launch(metadata: "Metadata") -> str:
    cluster = f", {metadata.num_ctas} workgroups a cluster" if metadata.num_ctas > 1 else ""
    return f"{metadata.arch}, {counted(metadata.num_warps, 'wave')} of {metadata.warp_size} lanes{cluster}"


def describe_lds(lds: LdsMap) -> str:
    return f"{lds.size} of {lds.capacity} bytes"


def describe_registers(registers: Registers) -> str:
    accumulators = f" ({registers.agprs} of them AGPRs)" if registers.agprs else ""
    return f"{counted(registers.vgprs, 'VGPR')}{accumulators}, {counted(registers.sgprs, 'SGPR')}"


def describe_spills(registers: Registers) -> str:
    spills = {"VGPR": registers.vgpr_spills, "SGPR": registers.sgpr_spills}
    spilled = " and ".join(counted(count, name) for name, count in spills.items() if count)
    scratch = f", {registers.scratch_bytes} bytes of scratch memory a lane" if registers.scratch_bytes else ""
    return (f"{spilled} spilled" if spilled else "no spills") + scratch


def describe_occupancy(occupancy: Occupancy) -> str:
    return (
        f"{occupancy.waves_per_simd:g} of {occupancy.max_waves_per_simd} waves a SIMD "
        f"({counted(occupancy.workgroups_per_cu, 'workgroup')} a CU), limited by {occupancy.limited_by}"
    )
