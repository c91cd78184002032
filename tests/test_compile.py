"""`amdgl.compile` and `amdgl compile`, as a user meets them."""

import gc
import io
import json
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cases import CASES, ROOT, Case, needs_objdump
from generators.trial import KernelText, tensor

import amdgl
from amdgl.dialects import parse, print_module
from amdgl.tools.cli import main

EXAMPLE = ROOT / "examples" / "roundtrip.ttgir"
TEXT = EXAMPLE.read_text()


def assert_copies(kernel):
    source, destination = np.arange(2048, dtype=np.float32), np.zeros(2048, np.float32)
    amdgl.simulate(kernel, (2,), source, destination)
    assert (destination == source).all()


def test_the_command_writes_a_code_object_and_its_metadata(tmp_path):
    assert main(["compile", str(EXAMPLE), "-o", str(tmp_path / "k.hsaco")]) == 0
    assert (tmp_path / "k.hsaco").read_bytes() == amdgl.compile(EXAMPLE).asm["hsaco"]
    metadata = json.loads((tmp_path / "k.json").read_text())
    wanted = {"name": "roundtrip", "arch": "gfx1250", "num_warps": 4, "warp_size": 32, "shared": 4096}
    assert wanted.items() <= metadata.items()


@pytest.mark.parametrize(
    ("emit", "text"),
    [
        ("ttgir", "amdg.async_copy_local_to_global"),
        ("llvm", "call void @llvm.amdgcn.global.store.async.from.lds.b128"),
        ("asm", "global_store_async_from_lds_b128"),
    ],
)
def test_text_stages_go_to_standard_output(emit, text, capsys):
    assert main(["compile", str(EXAMPLE), "--emit", emit]) == 0
    assert capsys.readouterr().out.count(text) == (1 if emit == "ttgir" else 2)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (TEXT.replace("arith.muli %program", "arith.muli %nothing"), [], "k.ttgir:12:"),
        (TEXT, ["--arch", "gfx942"], "waves of 32 lanes, but gfx942 has 64"),
        (TEXT, ["--arch", "sm_90"], "NVIDIA"),
        (TEXT, ["--num-warps", "8"], "for 4 warps, not 8"),
        (TEXT, ["--num-warps", "3"], "power of two"),
        (TEXT, ["--kernel", "other"], "it has roundtrip"),
        ("", [], "no kernel"),
        (TEXT.replace("32x32x", "32x24x"), [], "must be a power of two"),
        (TEXT.replace('warps" = 4', 'warps" = 2'), [], "is for 4 warps, but there are 2"),
        (TEXT, ["--arch", "gfx1030"], "amdgl compiles for gfx1250"),
        (TEXT, ["--arch", "gfx1250:turbo+"], "unknown feature"),
    ],
)
def test_bad_input_gets_one_error_and_no_file(source, options, message, tmp_path, capsys):
    (tmp_path / "k.ttgir").write_text(source)
    assert main(["compile", str(tmp_path / "k.ttgir"), "-o", str(tmp_path / "k.hsaco"), *options]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert os.listdir(tmp_path) == ["k.ttgir"]


@pytest.mark.parametrize("arch", ["GFX1250", "hip:gfx1250", "gfx1250:sramecc+:xnack-"])
@pytest.mark.parametrize("name", ["ядро.s", pytest.param("ядро.hsaco", marks=needs_objdump)])
def test_a_target_as_people_spell_it_and_standard_input(arch, name, tmp_path, monkeypatch):
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(TEXT.replace("\n", "\r\n").encode("utf-8-sig")))
    )
    assert main(["compile", "-", "--arch", arch, "-o", str(tmp_path / name)]) == 0
    assert_copies(amdgl.load_kernel(tmp_path / name))


@pytest.mark.parametrize(("fault", "status"), [(KeyboardInterrupt(), 130), (OSError(28, "disk full"), 1)])
def test_a_write_that_is_cut_short_leaves_the_old_files(fault, status, tmp_path, monkeypatch):
    def fail_in_the_metadata(path, content):
        with open(path, "wb") as file:
            file.write(content[:10])
        if content.startswith(b"{"):
            raise fault

    (output := tmp_path / "k.hsaco").write_text("old")
    monkeypatch.setattr(type(output), "write_bytes", fail_in_the_metadata)
    assert main(["compile", str(EXAMPLE), "-o", str(output)]) == status
    assert os.listdir(tmp_path) == ["k.hsaco"] and output.read_text() == "old"


def test_the_input_is_never_overwritten(tmp_path):
    (source := tmp_path / "k.ttgir").write_text(TEXT)
    assert main(["compile", str(source), "-o", str(source)]) == 1
    assert source.read_text() == TEXT


def test_a_module_is_left_unchanged():
    module = parse(TEXT)
    before = print_module(module)
    assert_copies(amdgl.compile(module))
    assert print_module(module) == before


def test_one_of_several_kernels_is_chosen_by_name():
    function = TEXT[TEXT.index("  tt.func") : TEXT.rindex("}")]
    both = TEXT.replace(function, function + function.replace("@roundtrip", "@second"))
    with pytest.raises(amdgl.CompileError, match="roundtrip, second"):
        amdgl.compile(both)
    kernel = amdgl.compile(both, name="second")
    assert "roundtrip" not in kernel.asm["amdgcn"]
    assert_copies(kernel)


def test_kernels_and_errors_pickle():
    assert_copies(pickle.loads(pickle.dumps(amdgl.compile(EXAMPLE))))
    with pytest.raises(amdgl.CompileError) as raised:
        amdgl.compile(EXAMPLE, num_warps=8)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


@pytest.mark.parametrize("is_enabled", [False, True])
def test_the_garbage_collector_is_left_as_it_was(is_enabled):
    (gc.enable if is_enabled else gc.disable)()
    amdgl.compile(EXAMPLE)
    with pytest.raises(amdgl.CompileError):
        amdgl.compile(EXAMPLE, num_warps=8)
    found = gc.isenabled()
    gc.enable()
    assert found == is_enabled


def test_the_garbage_collector_is_not_switched_under_other_threads():
    seen = set()
    pipeline = amdgl.Pipeline().observed_by(lambda *_: seen.add(gc.isenabled()))
    with ThreadPoolExecutor(1) as thread:
        thread.submit(amdgl.compile_to, "llir", EXAMPLE, pipeline=pipeline).result()
    assert seen == {True}


def test_output_is_the_same_from_threads_and_under_any_hash_seed(tmp_path):
    source = CASES["flash_attention_causal"].ttgir
    with ThreadPoolExecutor(2) as pool:
        outputs = [kernel.asm["hsaco"] for kernel in pool.map(amdgl.compile, [source] * 2)]
    for seed in "12":
        command = [sys.executable, "-m", "amdgl", "compile", source, "-o", "-"]
        outputs.append(subprocess.check_output(command, env={**os.environ, "PYTHONHASHSEED": seed}))
    assert len(set(outputs)) == 1


def test_help_imports_neither_xdsl_nor_llvm():
    command = [sys.executable, "-X", "importtime", "-m", "amdgl", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "compile" in result.stdout and "amdgl.tools.cli" in result.stderr
    assert "xdsl" not in result.stderr and "llvmlite" not in result.stderr


def kernel_that_loads_four():
    text = KernelText("gfx1250", 2)
    layout = "#ttg.blocked<{sizePerThread = [2], threadsPerWarp = [32], warpsPerCTA = [2], order = [0]}>"
    return text, text.load([4], "i32", layout), tensor([4], "i32", layout), tensor([4], "i1", layout)


def test_each_element_is_printed_once():
    text, values, type, _ = kernel_that_loads_four()
    text.line(f'tt.print "x: " {{hex = false, isSigned = array<i32: 1>}} : {values} : {type}')
    counts = amdgl.simulate(amdgl.compile(str(text)), (1,), np.int32([5, -6, 7, 8]))
    wanted = [f"pid (0, 0, 0) idx ({index}) x: {value}" for index, value in enumerate([5, -6, 7, 8])]
    assert list(counts.printed) == wanted


@pytest.mark.parametrize("order", ["forward", "reverse"])
def test_a_tensor_is_printed_in_index_order_and_as_an_array(order):
    text, tile = KernelText("gfx1250", 4), np.arange(256, dtype=np.float16).reshape(16, 16)
    threads = "threadsPerWarp = [8, 4], warpsPerCTA = [2, 2]"
    layout = f"#ttg.blocked<{{sizePerThread = [1, 2], {threads}, order = [0, 1]}}>"
    values, type = text.load([16, 16], "f16", layout), tensor([16, 16], "f16", layout)
    for prefix in "ab":
        text.line(f'tt.print "{prefix} " {{hex = false, isSigned = array<i32: 0>}} : {values} : {type}')
    counts = amdgl.simulate(amdgl.compile(str(text)), 1, tile, order=order, output=None)
    assert [float(line.split()[-1]) for line in counts.printed] == 2 * list(range(256))
    assert [each.prefix for each in counts.printouts] == ["a ", "b "]
    np.testing.assert_array_equal(counts.printouts[1].value, tile, strict=True)


def test_a_failed_assert_traps_with_its_message():
    text, values, type, mask_type = kernel_that_loads_four()
    positive = text.value(f"arith.cmpi sgt, {values}, {text.constant(0, type)} : {type}")
    text.line(f'tt.assert {positive}, "must be positive" : {mask_type}')
    kernel = amdgl.compile(str(text))
    amdgl.simulate(kernel, (1,), np.int32([5, 6, 7, 8]))
    with pytest.raises(amdgl.SimulationError, match="must be positive"):
        amdgl.simulate(kernel, (1,), np.int32([5, 6, -7, 8]))


def test_a_promised_width_does_not_widen_a_mask():
    """`contiguity` speaks of the addresses alone. Pitfall 15."""
    text, values, type, _ = kernel_that_loads_four()
    positive = text.value(f"arith.cmpi sgt, {values}, {text.constant(0, type)} : {type}")
    offsets = text.value(f"tt.make_range {{start = 0 : i32, end = 4 : i32}} : {type}")
    base = text.parameter("!tt.ptr<i32>", 16)
    text.line(f"amdg.buffer_store {values}, {base}[{offsets}], {positive} {{contiguity = 2 : i32}} : {type}")
    stored = np.zeros(4, np.int32)
    amdgl.simulate(amdgl.compile(str(text)), (1,), np.int32([5, -6, -7, 8]), stored)
    assert stored.tolist() == [5, 0, 0, 8]


def test_an_atomic_that_a_thread_would_do_twice_is_refused():
    text = KernelText("gfx1250", 1)
    bases = "register = [[1], [1]], lane = [[2], [4], [8], [16], [32]], warp = [], block = []"
    layout = f"#ttg.generic_linear<{{{bases}}}>"
    pointers = text.pointers(text.parameter("!tt.ptr<i32>"), [64], "i32", layout)
    type, pointer_type = tensor([64], "i32", layout), tensor([64], "!tt.ptr<i32>", layout)
    operands = f"{pointers}, {text.constant(1, type)} : ({pointer_type}, {type})"
    text.value(f"tt.atomic_rmw add, relaxed, gpu, {operands} -> {type}")
    with pytest.raises(amdgl.CompileError, match="overlap"):
        amdgl.compile(str(text))


def test_a_narrow_atomic_on_the_last_element_is_in_bounds():
    text = KernelText("gfx1250", 1)
    place, one = text.parameter("!tt.ptr<f16>"), text.constant("1.0", "f16")
    text.value(f"tt.atomic_rmw fadd, relaxed, gpu, {place}, {one} : (!tt.ptr<f16>, f16) -> f16")
    total = np.float16([2])
    amdgl.simulate(amdgl.compile(str(text)), (3,), total)
    assert total[0] == 5


def test_the_ttgir_of_a_kernel_outlasts_its_file(tmp_path):
    path = tmp_path / "kernel.ttgir"
    path.write_text(Case("tl_vector_add", "gfx942").ttgir.read_text())
    kernel, expected = amdgl.compile(path, arch="gfx950"), amdgl.compile_to("ttgir", path, arch="gfx950")
    path.unlink()
    assert pickle.loads(pickle.dumps(kernel)).asm["ttgir"] == expected
    assert "hip:gfx950" in expected
