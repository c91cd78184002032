"""A report as HTML. All text passes through `html_text`, and all styles are scoped, for a notebook's sake."""

from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from typing import TYPE_CHECKING

from amdgl.diagnostics import counted
from amdgl.layouts import SharedLayout
from amdgl.report import text
from amdgl.report.model import LayoutUse, LdsMap, Note, Occupancy, Registers, Timed, lines_of
from amdgl.report.pictures import (
    bank_picture,
    distributed_picture,
    html_text,
    lds_picture,
    shared_picture,
    timeline_picture,
)
from amdgl.runtime.kernel import Metadata
from amdgl.simulator.timing import Line, Loop
from amdgl.simulator.timing import text as timing_text
from amdgl.targets import Target, find_target

if TYPE_CHECKING:
    from amdgl.report.report import Report

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_CONTEXT_LINES = 12
"""Source lines further than this from any note are left out."""


def document(report: "Report") -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        f"<title>{html_text(report.metadata.name)}: amdgl explain</title>\n"
        f'</head><body style="margin:0">\n{fragment(report, "amdgl page")}\n</body></html>\n'
    )


def fragment(report: "Report", classes: str = "amdgl") -> str:
    target = find_target(report.metadata.arch)
    parts = [summary(report.metadata, report.registers, report.occupancy, report.notes)]
    for file, notes in report.notes_by_line.items():
        rows = "\n".join(_source(report.sources.get(file, []), notes, target))
        parts += [_tag("h2", file or "No source location"), f'<div class="source">{rows}</div>']
    parts += ["<h2>Modelled cycles</h2>", *_timing(report.timed, target)]
    if report.lds.buffers:
        parts += ["<h2>LDS</h2>", f'<div class="panel">{lds_picture(report.lds)}{_buffers(report.lds)}</div>']
    if report.layouts:
        panels = "\n".join(_layout(use, target) for use in report.layouts)
        parts += ["<h2>Layouts</h2>", f'<div class="gallery">{panels}</div>']
    return styled("\n".join(parts), classes)


def styled(html: str, classes: str = "amdgl") -> str:
    style = files(__package__).joinpath("page.css").read_text()
    return f'<style>{style}</style>\n<div class="{classes}">\n{html}\n</div>'


def _tag(name: str, content: object, kind: str = "") -> str:
    attribute = f' class="{kind}"' if kind else ""
    return f"<{name}{attribute}>{html_text(content)}</{name}>"


def summary(metadata: Metadata, registers: Registers, occupancy: Occupancy, notes: list[Note] | None) -> str:
    waves = f"{occupancy.waves_per_simd:g} of {occupancy.max_waves_per_simd} waves"
    limit = f"a SIMD, limited by {occupancy.limited_by}" + (f"; {occupancy.fix}" if occupancy.fix else "")
    cards = [
        ("LDS", f"{metadata.shared} bytes", f"of {find_target(metadata.arch).lds_bytes}"),
        ("Registers", text.describe_registers(registers), text.describe_spills(registers)),
        ("Occupancy", waves, limit),
    ]
    if notes is not None:
        costly = [note.location for note in notes if note.is_costly]
        where = lines_of([place for place in costly if place]) if costly else "no narrow access, no conflict"
        cards.append(("To look at", counted(len(costly), "note"), where))
    html = "".join(
        f'<div class="panel">{_tag("small", title)}{_tag("b", figure)}{_tag("small", detail)}</div>'
        for title, figure, detail in cards
    )
    heading = _tag("h1", metadata.name) + _tag("p", text.describe_launch(metadata))
    return f'{heading}<div class="cards">{html}</div>'


def _source(source: list[str], notes: dict[int, list[Note]], target: Target) -> Iterator[str]:
    near = {number + step for number in notes for step in range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)}
    previous = 0
    for number in sorted({*notes, *(number for number in near if 0 < number <= len(source))}):
        if source and number > previous + 1:
            yield '<div class="line"><span>&#8942;</span></div>'
        code = source[number - 1] if 0 < number <= len(source) else ""
        kind = "line noted" if number in notes else "line"
        yield f'<div class="{kind}">{_tag("span", number)}{_tag("code", code)}</div>'
        yield from (_note(note, target) for note in notes.get(number, ()))
        previous = number


def _note(note: Note, target: Target) -> str:
    body = html_text(note.summary) + (_tag("i", f"x{note.count}") if note.count > 1 else "")
    for label, detail in (("why", note.why), ("fix", note.fix)):
        body += f"<div>{_tag('small', label)} {html_text(detail)}</div>" if detail else ""
    body += _tag("pre", note.code) if note.code else ""
    if note.accesses:
        pictures = "".join(bank_picture(access, target, title) for title, access in note.accesses)
        body += (
            f"<details{' open' if note.is_costly else ''}><summary>bank pattern</summary>{pictures}</details>"
        )
    kind = "note costly" if note.is_costly else "note"
    return f'<div class="{kind}">{_tag("b", note.kind)}<div>{body}</div></div>'


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    html = ["".join(_tag("th", name) for name in columns)]
    html += ["".join(_tag("td", cell) for cell in row) for row in rows]
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in html)}</table>"


def _buffers(lds: LdsMap) -> str:
    return _table(text.BUFFER_COLUMNS, (text.buffer_row(buffer, lds) for buffer in lds.buffers))


def _timing(timed: Timed, target: Target) -> Iterator[str]:
    profile, facts = timed.profile, [text.describe_timed(timed)]
    if profile:
        facts.append(timing_text.describe_workgroup(profile))
        facts += [] if profile.is_validated else [timing_text.describe_doubt(profile)]
    yield _tag("p", "; ".join(facts))
    if profile:
        yield from (_loop(loop, target) for loop in profile.loops)
        picture = "" if profile.loops else timeline_picture(profile.timeline, target, "the whole kernel")
        heading = _tag("b", "The whole kernel, for one wave")
        yield f'<div class="panel timed">{heading}{picture}{_lines(profile.lines)}</div>'


def _loop(loop: Loop, target: Target) -> str:
    parts = [
        _tag("b", f"The {timing_text.name_loop(loop)}: {timing_text.describe_loop(loop)}"),
        _tag("small", f"busy: {timing_text.describe_shares(loop)}"),
        *(f'<div class="note costly">{_tag("b", "costly")}{_tag("div", each)}</div>' for each in loop.advice),
        timeline_picture(loop.timeline, target, "one trip"),
        _lines(loop.lines),
    ]
    return f'<div class="panel timed">{"".join(parts)}</div>'


def _lines(lines: list[Line]) -> str:
    return _table(timing_text.LINE_COLUMNS, timing_text.line_rows(lines))


def _layout(use: LayoutUse, target: Target) -> str:
    if isinstance(use.layout, SharedLayout):
        home, picture = "LDS", shared_picture(use.layout, use.element_bits, target)
    else:
        home, picture = "registers", distributed_picture(use.layout)
    heading = _tag("b", f"{use.tile} in {home}") + _tag("small", lines_of(use.locations))
    return f'<div class="panel">{heading}{_tag("pre", use.encoding)}{picture}</div>'
