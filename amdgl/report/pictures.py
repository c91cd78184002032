"""Layouts, bank patterns, the LDS map and timelines as SVG figures.

Fills are light and carry dark labels, and the axes take the colour of the text around them, so one picture
serves on a light page and a dark one. A picture is cropped to a fixed number of cells, whatever the tensor.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from html import escape
from math import prod
from typing import NamedTuple

from amdgl.analysis.lds.bank_conflicts import group_patterns, service_of
from amdgl.analysis.plans.lds_access import LdsAccess
from amdgl.analysis.transfer_plan import shared_run
from amdgl.diagnostics import counted
from amdgl.layouts import DistributedLayout, SharedLayout
from amdgl.layouts.algebra import Shape, Span, coordinates, flat_index, images, union
from amdgl.report.model import LdsMap, lines_of
from amdgl.report.text import printable
from amdgl.simulator.timing import Span as TimeSpan
from amdgl.simulator.timing.text import describe_place
from amdgl.targets import Target

MOST_CELLS = 32
"""Along either side of a layout's picture."""
_INK, _SERVED, _DELAYED = "#16202c", "#a9e2bd", "#f9aaa3"
_TIMELINE_WIDTH, _TIMELINE_LEFT, _MOST_SPANS = 960, 100, 4000
_SHADES = {
    "matrix": "#5fc98a",
    "valu": "#7db4f0",
    "move": "#c9a0f0",
    "lds": "#f3c04e",
    "vmem": "#f08a4b",
    "tdm": "#f08a4b",
    "spill": "#f0605d",
    "other": "#98a4b3",
    "LDS stall": "#f8e8bd",
    "memory stall": "#fad3bb",
    "barrier stall": "#e3e7ec",
    "other stall": "#d3dff0",
}
"""For what a wave does. A stall is a pale shade of what it waits for."""
_CELL_HEIGHT, _LETTER_WIDTH, _LEFT, _TOP = 16, 6, 44, 16


class Cell(NamedTuple):
    column: float
    row: int
    label: str
    fill: str
    tip: str = ""
    width: float = 1


def html_text(text: object) -> str:
    return escape(printable(str(text)))


def _hue(number: int, lightness: int = 80) -> str:
    """Neighbouring numbers get hues far apart."""
    return f"hsl({(210 + number * 137) % 360},70%,{lightness}%)"


def _figure(width: float, height: float, shapes: Sequence[str], caption: str) -> str:
    return (
        f'<figure><svg role="img" aria-label="{html_text(caption)}" viewBox="0 0 {width:g} {height:g}" '
        f'width="{width:g}" style="max-width:100%;height:auto" font-family="monospace" font-size="10" '
        f'text-anchor="middle" fill="currentColor">{"".join(shapes)}</svg>'
        f"<figcaption>{html_text(caption)}</figcaption></figure>"
    )


def _box(left: float, top: float, width: float, height: float, fill: str, label: str, tip: str) -> str:
    title = f"<title>{html_text(tip)}</title>" if tip else ""
    box = f'<rect x="{left:g}" y="{top:g}" width="{width:g}" height="{height:g}" rx="2" fill="{fill}"/>'
    if height >= 12 and len(label) * _LETTER_WIDTH <= width:
        box += _label(left + width / 2, top + height / 2, label, f' fill="{_INK}"')
    return f"<g>{title}{box}</g>"


def _label(left: float, middle: float, text: object, style: str = ' opacity=".65"') -> str:
    return f'<text x="{left:g}" y="{middle + 3.5:g}"{style}>{html_text(text)}</text>'


def _row_label(middle: float, text: object) -> str:
    return _label(_LEFT - 5, middle, text, ' opacity=".65" text-anchor="end"')


def _grid(cells: Sequence[Cell], columns: Sequence[object], rows: Sequence[object], caption: str) -> str:
    letters = max(len(str(text)) for text in (*columns, *(cell.label for cell in cells), "00"))
    pitch = letters * _LETTER_WIDTH + 7
    shapes = [_label(_LEFT + (at + 0.5) * pitch, _TOP / 2, text) for at, text in enumerate(columns)]
    shapes += [_row_label(_TOP + (at + 0.5) * _CELL_HEIGHT, text) for at, text in enumerate(rows)]
    for column, row, label, fill, tip, width in cells:
        left, top = _LEFT + column * pitch, _TOP + row * _CELL_HEIGHT
        shapes.append(_box(left, top, width * pitch - 1, _CELL_HEIGHT - 1, fill, label, tip))
    return _figure(_LEFT + len(columns) * pitch, _TOP + len(rows) * _CELL_HEIGHT, shapes, caption)


def _tile(
    shape: Shape, window: Shape, box: Shape, paint: Callable[[int], tuple[str, str, str]], legend: str
) -> str:
    """A cell for each `box` of the first `window` elements. `paint` gives its label, fill and tip."""
    counts = tuple(size // side for size, side in zip(window, box))

    def corner(cell: int) -> Shape:
        return tuple(at * side for at, side in zip(coordinates(counts, cell), box))

    pitch = counts[-1]
    columns, rows = min(pitch, MOST_CELLS), min(prod(counts[:-1]), MOST_CELLS)
    if len(shape) == 1:
        pitch, rows = columns, min(counts[0] // columns, MOST_CELLS)
    cells = [
        Cell(column, row, *paint(flat_index(shape, corner(row * pitch + column))))
        for row in range(rows)
        for column in range(columns)
    ]
    row_names = [",".join(map(str, corner(row * pitch)[: max(len(shape) - 1, 1)])) for row in range(rows)]
    size = "one element" if prod(box) == 1 else f"{'x'.join(map(str, box))} elements"
    cropped = " The picture shows one corner." if len(cells) * prod(box) < prod(shape) else ""
    column_names = [column * box[-1] for column in range(columns)]
    return _grid(cells, column_names, row_names, f"A cell is {size}. {legend}{cropped}")


def distributed_picture(layout: DistributedLayout) -> str:
    dims = range(len(layout.shape))
    box = tuple(layout.with_run_first(dim).contiguity(dim) for dim in dims)
    reach = (1 << union(layout.along(layout.lane + layout.warp, dim)).bit_length() for dim in dims)
    held = Span(layout.register + layout.thread)

    def paint(index: int) -> tuple[str, str, str]:
        if index not in held:
            return "", "none", ""
        thread, register = divmod(held.preimage(index), layout.num_registers)
        warp, lane = divmod(thread, 1 << len(layout.lane))
        return (
            str(lane),
            _hue(warp, 78 if register < prod(box) else 89),
            f"wave {warp}, lane {lane}, register {register}",
        )

    repeats = " Some threads hold copies; the lowest is shown." if any(layout.repeats) else ""
    legend = f"Its number is the lane and its colour the wave; later registers are paler.{repeats}"
    return _tile(layout.shape, tuple(map(max, box, reach)), box, paint, legend)


def shared_picture(layout: SharedLayout, element_bits: int = 0, target: Target | None = None) -> str:
    """By bank if the target is known, and otherwise by offset."""
    shape, fastest = layout.view_shape, layout.order[0]
    longest = max(128 // element_bits, 1) if target else max(shape[fastest] // 8, 1)
    run = min(shared_run(layout), longest)
    box = tuple(run if dim == fastest else 1 for dim in range(len(shape)))

    def paint(index: int) -> tuple[str, str, str]:
        offset = layout.padded(layout.place(index).offset)
        if target is None:
            return str(offset), _hue(offset % shape[fastest] // run), ""
        bank = offset * element_bits // 8 // target.lds_bank_bytes % target.lds_banks
        fill = f"hsl({bank * 360 // target.lds_banks},70%,80%)"
        return str(bank), fill, f"byte {offset * element_bits // 8}"

    legend = "Its number and colour are its first bank." if target else "Its number is its offset in LDS."
    return _tile(shape, shape, box, paint, legend)


def bank_picture(access: LdsAccess, target: Target, title: str) -> str:
    """The group of lanes that fares worst: banks across, and the cycles in which they serve it downward."""
    banks, group = service_of(access, target)
    width = max(access.width_bits // (8 * target.lds_bank_bytes), 1)
    step = max(width, banks // MOST_CELLS)

    def cells_of(firsts: list[int]) -> list[Cell]:
        lanes: dict[int, list[int]] = {}
        for lane, first in sorted(zip(images(group), firsts)):
            lanes.setdefault(first, []).append(lane)
        cells, depths = [], Counter[int]()
        for first, own in lanes.items():
            own_banks = [(first + word) % banks for word in range(width)]
            cycle = max(depths[bank] for bank in own_banks)
            depths.update(own_banks)
            tip = f"lane {', '.join(map(str, own))}: byte {first * target.lds_bank_bytes}"
            fill = _DELAYED if cycle else _SERVED
            cells.append(Cell(own_banks[0] / width, cycle, str(own[0]), fill, tip))
        return cells

    cells = max(
        map(cells_of, group_patterns(access, target)), key=lambda each: max(cell.row for cell in each)
    )
    cycles = max(cell.row for cell in cells) + 1
    caption = (
        f"{title.capitalize()}: {1 << len(group)} lanes that are served together take "
        f"{counted(cycles, 'cycle')}. Banks run across, cycles down; a cell's number is its lane."
    )
    names = [bank if bank % step == 0 else "" for bank in range(0, banks, width)]
    return _grid(cells, names, range(1, cycles + 1), caption)


def lds_picture(lds: LdsMap) -> str:
    """Addresses downward, program order across."""
    width, height, top = 1040, 200, 2 * _TOP
    start = min(first for buffer in lds.buffers for first, _ in buffer.lives)
    end = max(last for buffer in lds.buffers for _, last in buffer.lives) + 1
    pitch, scale = width / (end - start), height / lds.size

    def span(first: int, last: int) -> tuple[float, float]:
        first, last = max(first, start), min(last + 1, end)
        return _LEFT + (first - start) * pitch, (last - first) * pitch

    shapes = [f'<rect x="{_LEFT}" y="{top}" width="{width}" height="{height}" opacity=".06"/>']
    for left, length in (span(*loop) for loop in lds.loops):
        if length > 0:
            shapes.append(_box(left, 0, length - 1, _TOP - 3, "#c9d1db", "loop", ""))
    labelled, previous = -float(width), None
    for moment in range(start, end):
        place, middle = lds.moments[moment], span(moment, moment)[0] + pitch / 2
        if place and place.line != previous and middle - labelled >= 4 * _LETTER_WIDTH:
            shapes.append(_label(middle, 1.5 * _TOP, place.line))
            labelled, previous = middle, place.line
    labelled = -float(height)
    for offset in sorted({lds.size, *(offset for buffer in lds.buffers for offset in buffer.offsets)}):
        if offset * scale - labelled >= 12:
            shapes.append(_row_label(top + offset * scale, offset))
            labelled = offset * scale
    for number, buffer in enumerate(lds.buffers):
        name = f"{buffer.contents}, {lines_of([buffer.location] if buffer.location else [])}"
        for left, length in (span(*life) for life in buffer.lives):
            for offset in buffer.offsets:
                tip, depth = f"{name}: {buffer.size} bytes at {offset}", max(buffer.size * scale - 1, 2)
                shapes.append(
                    _box(left, top + offset * scale, max(length - 1, 1), depth, _hue(number), name, tip)
                )
    caption = "Byte addresses run down. The kernel's life runs across, marked with source lines."
    return _figure(_LEFT + width, top + height + 8, shapes, caption)


def _shade(span: TimeSpan) -> str:
    name = f"{span.activity.split()[0]} stall" if span.is_stall else span.activity
    return name if name in _SHADES else "other stall" if span.is_stall else "other"


def timeline_picture(timeline: Sequence[TimeSpan], target: Target, subject: str) -> str:
    """A row for each wave, with those of one SIMD together. A crowded timeline loses its end."""
    spans = sorted(timeline, key=lambda span: span.start)[:_MOST_SPANS]
    is_whole, cycles = len(spans) == len(timeline), max((span.end for span in spans), default=1)
    waves = sorted({span.wave for span in spans}, key=lambda wave: (wave % target.simds_per_cu, wave))
    tops = {wave: _TOP + row * (_CELL_HEIGHT + 2) for row, wave in enumerate(waves)}
    scale, bottom = _TIMELINE_WIDTH / cycles, _TOP + len(waves) * (_CELL_HEIGHT + 2) + 8
    shapes = [
        _label(_TIMELINE_LEFT + tick * _TIMELINE_WIDTH / 8, 6, str(tick * cycles // 8)) for tick in range(9)
    ]
    for wave, top in tops.items():
        name = f"SIMD {wave % target.simds_per_cu} wave {wave}"
        shapes.append(_label(_TIMELINE_LEFT / 2, top + _CELL_HEIGHT / 2, name))
    for span in spans:
        left, width = _TIMELINE_LEFT + span.start * scale, (span.end - span.start) * scale
        tip = f"{span.activity}, {span.end - span.start} cycles, {describe_place(span.location)}"
        shapes.append(
            _box(left, tops[span.wave], width, _CELL_HEIGHT, _SHADES[_shade(span)], span.activity, tip)
        )
    for index, name in enumerate(filter(set(map(_shade, spans)).__contains__, _SHADES)):
        shapes.append(_box(_TIMELINE_LEFT + 81 * index, bottom, 79, _CELL_HEIGHT, _SHADES[name], name, ""))
    stretch = subject if is_whole else f"the start of {subject}"
    caption = f"The waves of a compute unit over {stretch}, in modelled cycles"
    return _figure(_TIMELINE_LEFT + _TIMELINE_WIDTH + 20, bottom + _CELL_HEIGHT, shapes, caption)
