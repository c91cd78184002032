"""Launches: arguments, metadata files, code objects and `amdgl run`."""

import json
import pickle
import subprocess

import ml_dtypes
import numpy as np
import pytest
from cases import Case, assert_right, needs_objdump, needs_program
from machine_code import assembly, run

import amdgl
from amdgl.machine import read_assembly
from amdgl.runtime.kernel import MESSAGE_PORT, Message, Metadata
from amdgl.tools.cli import main

VECTOR_ADD = Case("tl_vector_add")
ONES = np.ones(1024, np.float32)


@pytest.fixture(scope="module")
def vector_add():
    return amdgl.compile(VECTOR_ADD.ttgir)


@pytest.mark.parametrize(
    ("grid", "arguments", "message"),
    [
        (1, [ONES, ONES, ONES], r"takes 4 arguments; got 3"),
        (
            1,
            [ONES, ONES, ONES.astype(np.float64), 8],
            "'out' must be an array of float32; got an array of float64",
        ),
        (1, [ONES, [1.0], ONES, 8], "'y' is a pointer and must be a NumPy array or a tensor; got a list"),
        (1, [ONES, ONES, ONES, 8.5], "'count' must be an integer"),
        (1, [ONES, ONES, ONES, ONES], "'count' must be a number"),
        (1, [ONES, ONES, ONES, 2**32], "'count' has 32 bits"),
        (1, [ONES, ONES[1:], ONES, 8], "'y' was compiled as a multiple of 16"),
        (1, [ONES, ONES, np.broadcast_to(np.float32(0), 8), 1], "'out', which is read-only"),
        ((1, 1, 1, 1), [ONES, ONES, ONES, 8], "the grid must be"),
        (1.5, [ONES, ONES, ONES, 8], "the grid must be"),
    ],
)
def test_wrong_launches(vector_add, grid, arguments, message):
    with pytest.raises(amdgl.SimulationError, match=message):
        amdgl.simulate(vector_add, grid, *arguments)


def test_an_empty_grid_runs_nothing(vector_add):
    assert amdgl.simulate(vector_add, (0, 4), ONES, ONES, ONES, 8).instructions == 0


def test_views_of_one_array_alias():
    data = np.zeros(8, np.uint32)
    body = """v_mov_b32 v1, 0 ; v_mov_b32 v2, 7 ; global_store_b32 v1, v2, s[4:5]
    global_load_b32 v3, v1, s[2:3] offset:16 ; s_wait_loadcnt 0 ; global_store_b32 v1, v3, s[2:3]"""
    run(body, data, data[4:])
    assert data.tolist() == [7, 0, 0, 0, 7, 0, 0, 0]


def test_the_order_decides_who_writes_last():
    def last_writer(**options):
        data = np.zeros(1, np.uint32)
        body = "v_mov_b32 v1, 0 ; v_mov_b32 v2, ttmp9 ; global_store_b32 v1, v2, s[2:3]"
        run(body, data, grid=9, ignore=["global-race"], **options)
        return int(data[0])

    assert (last_writer(), last_writer(order="reverse")) == (8, 0)
    assert len({last_writer(order="random", seed=seed) for seed in range(6)}) > 1
    assert last_writer(order="random", seed=3) == last_writer(order="random", seed=3)


def test_messages(capsys):
    def send(number):
        body = f"""s_mov_b32 exec_lo, 4 ; v_mov_b32 v1, {MESSAGE_PORT} ; v_mov_b32 v4, {number}
        v_mov_b32 v5, v0 ; v_mov_b64 v[6:7], 0xbc00 ; ds_store_b128 v1, v[4:7]"""
        messages = Message("print", "x: ", "fp16", (2, 2)), Message("assert", "too large", shape=(4,))
        metadata = Metadata("k", "gfx1250", 1, 1, 32, 0, messages=messages)
        return amdgl.simulate(amdgl.load_kernel(assembly(body, pointers=0), metadata=metadata), 1)

    assert send(0).printed == ("pid (0, 0, 0) idx (1, 0) x: -1.000000",)
    assert capsys.readouterr().out == "pid (0, 0, 0) idx (1, 0) x: -1.000000\n"
    with pytest.raises(amdgl.SimulationError, match=r"k\.py:2.*fails an assertion at idx \(2\): too large"):
        send(1)


def test_metadata_round_trip(vector_add, tmp_path):
    vector_add.save(tmp_path / "k.hsaco")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["k.hsaco", "k.json"]
    text = (tmp_path / "k.json").read_text()
    assert Metadata.from_json(text) == vector_add.metadata
    assert pickle.loads(pickle.dumps(vector_add)).asm["hsaco"] == (tmp_path / "k.hsaco").read_bytes()
    with pytest.raises(amdgl.AmdglError, match="format version 99"):
        Metadata.from_json(json.dumps(json.loads(text) | {"format_version": 99}))
    with pytest.raises(amdgl.AmdglError, match="lacks the field 'name'"):
        Metadata.from_json("{}")
    for number in (float("inf"), 1.5, None, "4"):
        with pytest.raises(amdgl.AmdglError, match="'shared' must be a whole number"):
            Metadata.from_json(json.dumps(json.loads(text) | {"shared": number}))


def test_a_failed_save_writes_nothing(vector_add, tmp_path):
    (tmp_path / "k.json").mkdir()
    with pytest.raises(amdgl.AmdglError, match="cannot write"):
        vector_add.save(tmp_path / "k.hsaco")
    assert [path.name for path in tmp_path.iterdir()] == ["k.json"]


CODE_OBJECT_CASES = [
    Case("async_mbarrier_ring"),
    Case("noinline_row_checksums"),
    Case("casts_16bit_floats"),
    Case("tl_vector_add", "gfx942"),
]


@needs_objdump
@pytest.mark.parametrize("case", CODE_OBJECT_CASES, ids=str)
def test_the_code_object_runs_as_its_assembly_does(case, tmp_path):
    kernel = amdgl.compile(case.ttgir)
    kernel.save(tmp_path / "k.hsaco")
    loaded = amdgl.load_kernel(tmp_path / "k.hsaco")
    assert assert_right(case, loaded).by_mnemonic == assert_right(case, kernel).by_mnemonic


@needs_objdump
@needs_program("llvm-mc-22")
@needs_program("ld.lld-22")
@pytest.mark.parametrize("case", CODE_OBJECT_CASES, ids=str)
def test_the_assembly_holds_the_code_objects_instructions(case, tmp_path):
    """Assembled and linked, the text that is simulated disassembles to what the code object does."""

    def instructions(image):
        program = read_assembly(amdgl.load_kernel(image).asm["amdgcn"])
        texts = [each.text for each in program.instructions if each.mnemonic not in ("s_code_end", "s_nop")]
        return [text.partition(".L")[0] for text in texts]

    kernel, built = amdgl.compile(case.ttgir), tmp_path / "k.o"
    command = ["llvm-mc-22", "-triple=amdgcn-amd-amdhsa", f"-mcpu={case.arch}", "-filetype=obj", "-o", built]
    subprocess.run(command, input=kernel.asm["amdgcn"], text=True, check=True)
    subprocess.run(["ld.lld-22", "-shared", built, "-o", tmp_path / "k.hsaco"], check=True)
    assert instructions((tmp_path / "k.hsaco").read_bytes()) == instructions(kernel.asm["hsaco"])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("missing.s", "cannot read missing.s"),
        ("just\nwords", "has no kernel"),
        (b"\x7fELF and nothing more", "not a linked AMDGPU code object"),
        (assembly("s_nop 0", "gfx908"), "the code is for 'gfx908'"),
    ],
)
def test_what_cannot_be_loaded(source, message):
    with pytest.raises(amdgl.SimulationError, match=message):
        amdgl.load_kernel(source)


def test_run_saves_what_changes(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("amdgl.progress.SECONDS_BETWEEN_LINES", 0)
    np.save("x.npy", np.arange(2000, dtype=np.float32))
    assert (
        main(["run", str(VECTOR_ADD.ttgir), "--grid", "2", "x.npy", "x.npy", "zeros:fp32:2000", "2000"]) == 0
    )
    assert np.load("argument3.out.npy").tolist() == list(range(0, 4000, 2))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["argument3.out.npy", "x.npy"]
    printed = capsys.readouterr()
    assert "16000 read, 8000 written" in printed.out
    assert "1 of 2 programs" in printed.err


def test_run_takes_assembly_and_bf16(tmp_path):
    (tmp_path / "k.s").write_text(
        assembly("v_mov_b32 v1, 0x4000 ; global_store_b16 v0, v1, s[2:3] scale_offset")
    )
    np.save(tmp_path / "x.npy", np.zeros(32, ml_dtypes.bfloat16))
    assert (
        main(["run", str(tmp_path / "k.s"), str(tmp_path / "x.npy"), "--grid=1", "-o", str(tmp_path / "out")])
        == 0
    )
    assert np.load(tmp_path / "out" / "x.out.npy").view(ml_dtypes.bfloat16).astype(float).tolist() == [2] * 32


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["zeros:fp32:8", "zeros:fp32:8", "zeros:fp32:4", "8"], "out-of-bounds: wave 0 writes bytes 16.."),
        (["none.npy"], "cannot read none.npy"),
        (["seven"], "argument 1, 'seven', is not a number"),
        ([], "takes 4 arguments; got 0"),
    ],
)
def test_run_reports_and_saves_nothing(values, message, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["run", str(VECTOR_ADD.ttgir), "--grid", "1", *values]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
