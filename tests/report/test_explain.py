"""`amdgl explain`: its figures against the simulator and the code, and its advice put into practice."""

import json
import math
import pickle
import random
import re
from dataclasses import replace

import numpy as np
import pytest
from archs import EACH_ARCH, TESTED
from cases import ALL_CASES, CASES, ROOT, SHARED, Case, assert_right, needs_shared
from generators.tile_copy import TileCopy
from generators.trial import KernelText, pick, random_array, tensor
from random_layouts import random_blocked

import amdgl
from amdgl.diagnostics import Location
from amdgl.dialects.attributes import EncodingAttr
from amdgl.gluon import language as gl
from amdgl.layouts import distributed_layout, encodings
from amdgl.report.model import Registers
from amdgl.report.resources import occupancy_of
from amdgl.report.suggest import in_gluon
from amdgl.targets import TARGETS
from amdgl.tools.cli import main

EXAMPLE = ROOT / "examples" / "roundtrip.ttgir"
PLAIN = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>"


def notes_of(report, kind):
    return [note for note in report.to_dict()["notes"] if note["kind"] == kind]


def blocked(per_thread, lanes, warps, order):
    sizes = f"sizePerThread = {per_thread}, threadsPerWarp = {lanes}, warpsPerCTA = {warps}"
    return f"#ttg.blocked<{{{sizes}, order = {order}}}>"


def through_lds(arch, shape, element, stored, loaded, shared, transposed=None):
    """A kernel that passes a tile through a buffer; `transposed` is the layout of a transposed view of it."""

    def memdesc(sides, encoding):
        return f"!ttg.memdesc<{sides[0]}x{sides[1]}x{element}, {encoding}, #ttg.shared_memory, mutable>"

    kernel, type = KernelText(arch, 4), memdesc(shape, shared)
    value = kernel.load(shape, element, stored)
    view = kernel.value(f"ttg.local_alloc {value} : ({tensor(shape, element, stored)}) -> {type}")
    if transposed:
        shape = shape[::-1]
        source, type = type, memdesc(shape, transposed)
        view = kernel.value(f"ttg.memdesc_trans {view} {{order = array<i32: 1, 0>}} : {source} -> {type}")
    value = kernel.value(f"ttg.local_load {view} : {type} -> {tensor(shape, element, loaded)}")
    kernel.store(value, shape, element, loaded)
    return str(kernel)


def layout_without_repeated_waves(seed, shape, arch):
    """Of waves that repeat each other only one stores its result, so LLVM drops the others' loads."""
    rng = random.Random(seed)
    while True:
        encoding = random_blocked(rng, 2, TARGETS[arch].wave_size, 4)
        if not distributed_layout(encoding, shape).repeats[1]:
            return str(EncodingAttr(encoding))


def simulated_conflicts(source, shape, element, is_transposed=False):
    values = random_array(np.random.default_rng(0), shape, element)
    wanted = values.T if is_transposed else values
    result = np.zeros(wanted.shape, values.dtype)
    counts = amdgl.simulate(amdgl.compile(source), (1,), values, result)
    assert (result == wanted).all()
    return counts.conflicts_by_line


@pytest.mark.parametrize(
    "seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.thorough) for seed in range(3, 90))]
)
def test_conflicts_are_the_simulators_before_and_after_the_suggestion(seed):
    rng, arch = np.random.default_rng(seed), list(TESTED)[seed % len(TESTED)]
    shape, element = pick(rng, (32, 64), (64, 32), (16, 128)), pick(rng, "i8", "f16", "f32", "i64")
    layouts = [layout_without_repeated_waves(seed + offset, shape, arch) for offset in (0, 1000)]
    padded = f"#ttg.padded_shared<[64:+16] {{order = [1, 0], shape = {list(shape)}}}>"
    source = through_lds(arch, shape, element, *layouts, pick(rng, PLAIN, padded))
    report = amdgl.explain(source)
    assert report.conflicts_by_line == simulated_conflicts(source, shape, element)

    advised = [note for note in notes_of(report, "lds") if "suggestion" in note]
    if advised:
        source = through_lds(arch, shape, element, *layouts, advised[0]["suggestion"]["ttgir"])
        after = simulated_conflicts(source, shape, element)
        assert after.total() < report.conflicts_by_line.total()
        for note in advised:
            line = Location("<input>", note["location"]["line"])
            assert after[line] == note["suggestion"]["conflict_cycles"]


@pytest.mark.parametrize("arch", EACH_ARCH)
def test_a_suggestion_holds_through_a_transposed_view(arch):
    lanes = TARGETS[arch].wave_size
    rows, shape = blocked([1, 4], [lanes // 16, 16], [4, 1], [1, 0]), (32, 64)
    columns = blocked([1, 1], [lanes // 32, 32], [4, 1], [1, 0])

    def source(shared):
        swapped = re.sub(r"\[(\d+), (\d+)\]", r"[\2, \1]", shared)
        return through_lds(arch, shape, "f32", rows, columns, shared, swapped)

    report = amdgl.explain(source(PLAIN))
    assert report.conflicts_by_line == simulated_conflicts(source(PLAIN), shape, "f32", True)
    suggestion = notes_of(report, "lds")[1]["suggestion"]
    assert suggestion["conflict_cycles"] == 0
    assert not simulated_conflicts(source(suggestion["ttgir"]), shape, "f32", True)


@pytest.mark.parametrize(
    "case",
    [
        CASES["async_transpose"],
        CASES["tdm_gemm"],
        CASES["tdm_host_descriptors"],
        Case("cdna_gemm_bf16_padded", "gfx950"),
    ],
    ids=str,
)
def test_a_suggestion_keeps_the_buffers_copies_and_removes_its_conflicts(case):
    source, report = case.ttgir.read_text(), amdgl.explain(case.ttgir)
    for note in notes_of(report, "lds"):
        if suggestion := note.get("suggestion"):
            (buffer,) = (
                use for use in report.layouts if use.locations == [Location(**suggestion["buffer"])]
                and "shared" in use.encoding
            )  # fmt: skip
            assert buffer.encoding in source
            source = source.replace(buffer.encoding, suggestion["ttgir"])
    kernel = amdgl.compile(source)
    assert report.conflicts_by_line
    assert assert_right(case, kernel).conflict_cycles == 0
    assert not kernel.remarks
    widths = [[note["bits"] for note in notes_of(each, "copy")] for each in (report, amdgl.explain(kernel))]
    assert widths[0] == widths[1]


@pytest.mark.parametrize("name", ["async_store_swizzle_widths", "convert_layout_tour"])
def test_corpus_conflicts_are_the_simulators(name):
    kernel, workgroups = amdgl.compile(CASES[name].ttgir), math.prod(CASES[name].spec.GRID)
    predicted = {
        line: cycles * workgroups for line, cycles in amdgl.explain(kernel).conflicts_by_line.items()
    }
    assert predicted == assert_right(CASES[name], kernel).conflicts_by_line


def test_a_gluon_suggestion_pasted_into_the_kernel_removes_the_conflicts(tmp_path, capsys):
    case, path = CASES["async_transpose"], tmp_path / "transpose.py"
    signature = "*fp32:16, *fp32:16, *fp32:16, i32:16, i32:16, 32, 16"

    def costly_lds_notes(source):
        path.write_text(source)
        options = ["--kernel", "async_transpose", "--arch", "gfx1250", "--signature", signature]
        assert main(["explain", str(path), "--json", *options]) == 0
        notes = json.loads(capsys.readouterr().out)["notes"]
        assert main(["compile", str(path), "-o", str(tmp_path / "k.s"), *options]) == 0
        return [note for note in notes if note["kind"] == "lds" and note["is_costly"]]

    source = (case.folder / "kernel.py").read_text().replace("triton.experimental", "amdgl")
    (note,) = costly_lds_notes(source)
    assert assert_right(case, amdgl.load_kernel(tmp_path / "k.s")).conflict_cycles > 0
    assert not costly_lds_notes(source.replace("gl.SwizzledSharedLayout(4, 1, 8, [0, 1])", note["code"]))
    assert assert_right(case, amdgl.load_kernel(tmp_path / "k.s")).conflict_cycles == 0


@pytest.mark.parametrize(
    "encoding",
    [
        encodings.SwizzledSharedEncoding(8, 2, 4, (0, 1), ((1, 0),)),
        encodings.PaddedSharedEncoding.identity((64,), (4,), (1, 0), (32, 64), ((1, 0),)),
        encodings.PaddedSharedEncoding((4,), (1,), ((0, 1), (2, 0), (1, 0)), (), 2),
        encodings.PaddedSharedEncoding((4,), (1,), ((0, 1), (2, 0), (1, 0)), ((4, 0),), 2),
        encodings.SharedLinearEncoding(((0, 1), (1, 1)), (), 2),
        encodings.PartitionedSharedEncoding(2, 4, 1, encodings.SwizzledSharedEncoding(1, 1, 1, (1, 0))),
    ],
)
def test_every_kind_of_suggestion_is_valid_gluon(encoding):
    assert eval(in_gluon(encoding), {"gl": gl}).encoding == encoding


def test_a_narrow_copy_says_what_limits_it_and_the_fix_lifts_that():
    narrow = TileCopy(blocked=((1, 1), (1, 32), (4, 1), (1, 0)))
    kernel = amdgl.compile(narrow.source)
    (note,) = notes_of(amdgl.explain(kernel), "copy")
    assert (note["bits"], note["limit"], note["is_costly"]) == (32, "layout", True)
    assert note["instructions"] == kernel.asm["amdgcn"].count("global_load_async_to_lds_b32") == 8
    assert "size per thread along dimension 1" in note["fix"]
    (note,) = notes_of(amdgl.explain(TileCopy().source), "copy")
    assert (note["bits"], note["is_costly"], note["fix"]) == (128, False, "")


def test_a_load_blames_its_addresses_before_a_layout_that_only_follows_them():
    layout = blocked([1, 1], [1, 32], [4, 1], [1, 0])
    source = through_lds("gfx1250", (8, 64), "f32", layout, layout, PLAIN)
    assert notes_of(amdgl.explain(source), "load")[0]["limit"] == "layout"
    unaligned = source.replace(" {tt.divisibility = 16 : i32}", "")
    assert notes_of(amdgl.explain(unaligned), "load")[0]["limit"] == "alignment"


def test_a_copy_that_goes_through_registers_is_reported():
    report = amdgl.explain(TileCopy(bits=8, blocked=((1, 1), (1, 32), (4, 1), (1, 0))).source)
    assert "goes through registers" in notes_of(report, "remark")[0]["summary"]
    assert not notes_of(report, "copy")


@pytest.fixture(scope="module")
def gemm():
    kernel = amdgl.compile(CASES["gemm_f16_pipelined"].ttgir)
    return kernel, amdgl.explain(CASES["gemm_f16_pipelined"].ttgir)


def test_waits_give_the_codes_counts_and_the_copies_left_in_flight(gemm):
    kernel, report = gemm
    waits = notes_of(report, "wait")
    in_code = {int(count, 0) for count in re.findall(r"s_wait_asynccnt (\w+)", kernel.asm["amdgcn"])}
    assert {note["instructions"] for note in waits} == in_code == {8, 4, 0}
    in_flight = [sorted(place["line"] for place in note["in_flight"]) for note in waits]
    assert in_flight == [[17, 18], [17, 18], [], []]


def test_a_barrier_names_its_two_accesses(gemm):
    pairs = [
        [(note[role]["access"], note[role]["location"]["line"]) for role in ("earlier", "later")]
        for note in notes_of(gemm[1], "barrier")
    ]
    assert [("read", 25), ("write", 17)] in pairs
    assert [("write", 59), ("read", 60)] in pairs


def test_the_lds_map_is_the_allocators(gemm):
    kernel, report = gemm
    first_ring, result, second_ring = report.lds.buffers
    assert report.lds.size == kernel.metadata.shared == second_ring.offsets[0] + second_ring.size
    assert (result.contents, result.size, result.offsets) == ("64x64 f16", 8192, first_ring.offsets)
    assert [report.lds.moments[moment].line for moment in result.lives[0]] == [59, 62]


def test_the_text_shows_the_source_and_merges_repeats(gemm):
    assert (
        "   18 | async_copy.global_to_shared(b_ring.index(slot), b_tile + k * N)\n"
        "        copy     global to LDS, 128 bits a lane, 2 instructions (the widest) (x3)\n"
    ) in str(gemm[1])
    assert str(pickle.loads(pickle.dumps(gemm[1]))) == str(gemm[1])


def test_ttir_is_explained_at_the_authors_lines_not_the_librarys():
    report = amdgl.explain(CASES["tl_softmax"].ttir, "gfx942")
    assert list(report.sources) == ["kernel.py"]
    assert "tl.max" in report.sources["kernel.py"][notes_of(report, "scratch")[0]["location"]["line"] - 1]


@pytest.mark.parametrize(
    ("arch", "warps", "lds", "vgprs", "sgprs", "waves", "limit", "fix"),
    [
        ("gfx1250", 4, 0, 64, 106, 16, "wave slots", ""),
        ("gfx1250", 4, 0, 65, 20, 12, "VGPRs", "64 VGPRs"),
        ("gfx942", 4, 40000, 32, 20, 1, "LDS", "32768 bytes of LDS"),
        ("gfx942", 1, 40000, 32, 20, 0.25, "LDS", "32768 bytes of LDS"),
        ("gfx950", 8, 0, 160, 20, 2, "VGPRs", "128 VGPRs"),
        ("gfx1100", 4, 0, 97, 20, 12, "VGPRs", "96 VGPRs"),
        ("gfx1102", 4, 0, 97, 20, 9, "VGPRs", "96 VGPRs"),
        ("gfx1201", 4, 65536, 32, 20, 2, "LDS", "43690 bytes of LDS"),
        ("gfx950", 4, 0, 32, 102, 7, "SGPRs", "100 SGPRs"),
    ],
)
def test_occupancy_counts_whole_workgroups(arch, warps, lds, vgprs, sgprs, waves, limit, fix):
    occupancy = occupancy_of(TARGETS[arch], warps, lds, Registers(vgprs, 0, sgprs, 0, 0, 0))
    assert (occupancy.waves_per_simd, occupancy.limited_by) == (waves, limit)
    assert occupancy.fix.partition("at most ")[2] == fix


@needs_shared
def test_occupancy_by_registers_is_llvms():
    for case in ALL_CASES:
        listing = (SHARED / "corpus" / case.name / f"{case.arch}.triton.s").read_text()
        keys = ("NumVGPRsForWavesPerEU", "NumSGPRsForWavesPerEU", "Occupancy")
        vgprs, sgprs, waves = (re.search(rf"; {key}: (.*)", listing)[1] for key in keys)
        if (vgprs + sgprs + waves).isdigit():
            registers = Registers(int(vgprs), 0, int(sgprs), 0, 0, 0)
            assert occupancy_of(TARGETS[case.arch], 4, 0, registers).waves_per_simd == int(waves), case


def test_registers_and_spills_are_the_codes(gemm):
    kernel, report = gemm
    assert f".vgpr_count:     {report.registers.vgprs}\n" in kernel.asm["amdgcn"]
    spilling = kernel.asm["amdgcn"].replace(".vgpr_spill_count: 0", ".vgpr_spill_count: 7")
    assert "7 VGPRs spilled" in str(amdgl.explain(replace(kernel, asm={**kernel.asm, "amdgcn": spilling})))


def test_the_command_prints_text_or_json_and_writes_a_page(tmp_path, capsys):
    assert main(["explain", str(EXAMPLE)]) == 0
    assert "| %loaded = ttg.async_wait" in capsys.readouterr().out
    assert main(["explain", str(EXAMPLE), "--json", "--html", str(tmp_path / "k.html")]) == 0
    data = json.loads(capsys.readouterr().out)
    assert [note["kind"] for note in data["notes"]] == ["copy", "wait", "copy", "wait"]
    assert [path.name for path in tmp_path.iterdir()] == ["k.html"]


def test_a_failure_leaves_files_as_they_were(tmp_path, capsys):
    source, page = tmp_path / "k.ttgir", tmp_path / "k.html"
    source.write_text(EXAMPLE.read_text())
    page.write_text("earlier")
    for words in (
        ["--html", source],
        ["--html", tmp_path / "no" / "k.html"],
        ["--html", page, "--arch", "x"],
    ):
        assert main(["explain", str(source), *map(str, words)]) == 1
        assert "error: " in capsys.readouterr().err
    assert (source.read_text(), page.read_text()) == (EXAMPLE.read_text(), "earlier")


def test_only_kernel_sources_are_shown(tmp_path):
    (tmp_path / "notes.txt").write_text("private\n")
    wait = "%loaded = ttg.async_wait {num = 0 : i32}"
    text = EXAMPLE.read_text().replace(wait, f'{wait} loc("notes.txt":1:1)')
    (tmp_path / "k.ttgir").write_text(text)
    report = amdgl.explain(tmp_path / "k.ttgir")
    assert "notes.txt" in str(report)
    assert "private" not in str(report) + report.to_html()
