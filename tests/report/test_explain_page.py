"""The HTML report in a real browser, and what notebooks show."""

import json
import random
import re
import subprocess
from dataclasses import replace
from html import unescape
from xml.etree import ElementTree

import pytest
from cases import CASES, needs_objdump, needs_program
from random_layouts import random_distributed, random_shape, random_shared

import amdgl
from amdgl.gluon import language as gl
from amdgl.layouts import distributed_layout, shared_layout
from amdgl.layouts.encodings import BlockedEncoding, PartitionedSharedEncoding, SwizzledSharedEncoding

PLAIN = SwizzledSharedEncoding(1, 1, 1, (1, 0))
MARKUP = "</code><b id='stray'>&amp;</b>"

# Runs in a page of its own, which frames the report: the report allows no script.
PROBE = """<iframe id="frame" width="1200" height="800" src="report.html"></iframe><pre id="found"></pre>
<script>
frame.onload = () => {
  const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  const style = frame.contentWindow.getComputedStyle(page.querySelector(".amdgl"));
  found.textContent = JSON.stringify({
    title: page.title,
    text: page.body.innerText,
    strays: all("#stray, script, [src], [href]").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    pictures: all("svg").filter(svg => svg.getBoundingClientRect().height > 20).length,
    costly: all(".costly > b").map(label => label.textContent),
    colours: [style.backgroundColor, style.color].map(colour => +colour.match(/\\d+/)[0]),
  });
};
</script>"""


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """A kernel with markup in its name, its file's name and its source."""
    folder, case = tmp_path_factory.mktemp("page"), CASES["async_transpose"]
    source = (case.folder / "kernel.py").read_text().replace("* 2)\n", f"* 2)  # {MARKUP}\x1b[2J\n")
    (folder / "<i id='stray'>.py").write_text(source)
    text = case.ttgir.read_text().replace("kernel.py", "<i id='stray'>.py")
    (folder / "k.ttgir").write_text(text)
    report = amdgl.explain(folder / "k.ttgir")
    return replace(report, metadata=replace(report.metadata, name=f"</title>{MARKUP}"))


@needs_program("chromium")
@pytest.mark.parametrize("is_dark", [False, True], ids=["light", "dark"])
def test_the_page_in_a_browser(report, is_dark, tmp_path):
    (tmp_path / "report.html").write_text(report.to_html())
    (tmp_path / "probe.html").write_text(PROBE)
    command = [
        "chromium",
        "--headless",
        "--no-sandbox",  # which a container's root user cannot have
        "--disable-gpu",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--allow-file-access-from-files",
        f"--user-data-dir={tmp_path / 'profile'}",
        f"--blink-settings=preferredColorScheme={0 if is_dark else 1}",
        "--dump-dom",
        (tmp_path / "probe.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    found = json.loads(unescape(re.search(r'<pre id="found">(.*?)</pre>', dom, re.DOTALL)[1]))
    assert found["title"].startswith(f"</title>{MARKUP}")
    assert f"* 2)  # {MARKUP}" in found["text"]
    assert "<i id='stray'>.py" in found["text"]
    assert (found["strays"], found["overflow"]) == (0, 0)
    assert found["pictures"] >= len(report.layouts) + 3
    assert found["costly"] == ["copy", "lds"]
    background, ink = found["colours"]
    assert (ink - background if is_dark else background - ink) > 150


def test_control_characters_do_not_reach_the_terminal(report):
    assert "\x1b" not in str(report)
    assert "\\x1b[2J" in str(report)


def cells_of(html):
    """For each picture, the label and the tip of each cell, row by row."""
    pictures = map(ElementTree.fromstring, re.findall("<svg.*?</svg>", html))
    return [[(cell.findtext("text"), cell.findtext("title")) for cell in svg.iter("g")] for svg in pictures]


def test_a_bank_picture_shows_the_cycles_that_the_note_counts(report):
    (note,) = (note for note in report.notes if note.kind == "lds" and note.is_costly)
    assert note.facts["cycles"] == 2 * note.facts["conflict_cycles"]
    captions = re.findall(r"<figcaption>([\w ]+): 32 lanes [a-z ]+ (\d+) cycle", report.to_html())
    assert captions == [("Write", "2"), ("With the suggested layout", "1")]


def test_a_blocked_encoding_draws_its_lanes_and_waves():
    (cells,) = cells_of(BlockedEncoding((1, 4), (4, 8), (2, 1), (1, 0))._repr_html_())
    assert [label for label, _ in cells] == [str(lane) for lane in range(32)] * 2
    assert cells[41][1] == "wave 1, lane 9, register 0"


def test_gluons_layouts_draw_as_their_encodings():
    layout = gl.BlockedLayout([1, 4], [4, 8], [2, 1], [1, 0])
    assert cells_of(layout._repr_html_()) == cells_of(layout.encoding._repr_html_()) != []
    assert "chooses" in gl.AutoLayout()._repr_html_()


def test_a_shared_layout_draws_its_offsets():
    (cells,) = cells_of(shared_layout(SwizzledSharedEncoding(1, 1, 4, (1, 0)), (4, 4))._repr_html_())
    assert [int(label) for label, _ in cells] == [0, 1, 2, 3, 5, 4, 7, 6, 10, 11, 8, 9, 15, 14, 13, 12]


def test_any_layout_draws_itself_within_bounds():
    rng = random.Random(0)
    for _ in range(25):
        shape = random_shape(rng, rng.randint(1, 4), rng.randrange(14))
        spread = random_distributed(rng, len(shape), rng.choice([32, 64]), 4)
        shared = random_shared(rng, shape)
        layouts = distributed_layout(spread, shape), shared_layout(shared, shape)
        for value in (spread, shared, PartitionedSharedEncoding(2, 1, 0, PLAIN), *layouts):
            (cells,) = cells_of(value._repr_html_())
            assert 0 < len(cells) <= 32 * 32


@pytest.mark.parametrize("stage", ["amdgcn", pytest.param("hsaco", marks=needs_objdump)])
def test_a_kernel_draws_its_report_and_a_loaded_one_its_resources(stage):
    kernel = amdgl.compile(CASES["async_transpose"].ttgir)
    assert "bank conflicts take" in kernel._repr_html_()
    assert (
        f"{amdgl.explain(kernel).registers.vgprs} VGPRs" in amdgl.load_kernel(kernel.asm[stage])._repr_html_()
    )
