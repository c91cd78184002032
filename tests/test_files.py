"""The files that the commands and `Kernel.save` read and write."""

import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import amdgl
from amdgl.files import decode_text
from amdgl.tools import opt
from amdgl.tools.cli import main

EXAMPLE = str(Path(__file__).parents[1] / "examples" / "roundtrip.ttgir")
WRITERS = {
    "save": lambda path: amdgl.compile(EXAMPLE).save(path) or 0,
    "compile": lambda path: main(["compile", EXAMPLE, "--emit", "ttgir", "-o", path]),
    "explain": lambda path: main(["explain", EXAMPLE, "--html", path]),
    "opt": lambda path: opt.main([EXAMPLE, "-o", path]),
}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_links_modes_and_pipes_survive(write):
    Path("store").mkdir()
    Path("link").symlink_to("store/real")
    assert write("link") == 0
    content = Path("store/real").read_bytes()
    Path("store/real").write_text("old")
    Path("store/real").chmod(0o640)
    assert write("link") == 0
    assert Path("link").is_symlink() and Path("link").read_bytes() == content
    assert Path("link").stat().st_mode & 0o777 == 0o640 and os.listdir("store") == ["real"]

    os.mkfifo("pipe")
    with subprocess.Popen(["sh", "-c", "cat pipe > piped"]):
        assert write("pipe") == 0
    assert Path("pipe").is_fifo() and Path("piped").read_bytes() == content and not Path("pipe.json").exists()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("x" * 300, "too long"),
        ("folder", "Is a directory"),
        ("missing/k.hsaco", "No such file"),
        ("loop", "symbolic links"),
        ("full", "No space left"),
    ],
)
def test_an_output_that_cannot_be_written(name, cause, capsys):
    Path("folder").mkdir()
    Path("loop").symlink_to("loop")
    Path("full").symlink_to("/dev/full")
    assert main(["compile", EXAMPLE, "-o", name]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and sorted(os.listdir()) == ["folder", "full", "loop"]


def test_a_read_only_file_is_kept(monkeypatch):
    def refuse(path, flags):  # The superuser may write to any file, so the refusal is made here.
        raise PermissionError(13, "Permission denied")

    kernel = amdgl.compile(EXAMPLE)
    Path("k.hsaco").write_text("old")
    monkeypatch.setattr(os, "open", refuse)
    with pytest.raises(amdgl.AmdglError, match="Permission denied"):
        kernel.save("k.hsaco")
    assert Path("k.hsaco").read_text() == "old"


@pytest.mark.parametrize("text", ['{"my": "tuning results"}', "[1, 2]", "not JSON"])
def test_only_metadata_is_replaced_beside_a_code_object(text, capsys):
    assert main(["compile", EXAMPLE]) == main(["compile", EXAMPLE]) == 0
    Path("k.json").write_text(text)
    assert main(["compile", EXAMPLE, "-o", "k.hsaco"]) == 1
    assert "k.json" in capsys.readouterr().err
    assert Path("k.json").read_text() == text and not Path("k.hsaco").exists()


@pytest.mark.parametrize("module", [["amdgl", "compile", "--emit", "ttgir"], ["amdgl.tools.opt"]])
def test_a_full_standard_output_is_one_line(module):
    with open("/dev/full", "w") as full:
        done = subprocess.run([sys.executable, "-m", *module, EXAMPLE], stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (1, b"error: input or output: No space left on device\n")


def test_too_little_memory_is_one_line(capsys):
    assert main(["run", EXAMPLE, "--grid", "1", f"zeros:fp32:{1 << 60}", "zeros:fp32:1024"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "out of memory" in line


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_arrays_in_any_order_are_read_and_saved_element_for_element(order, dtype):
    values = np.arange(2048).reshape(8, 16, 16)
    np.save("x.npy", values.astype(dtype, order=order))
    np.save("y.npy", np.zeros(values.shape, dtype, order="F"))
    assert main(["run", EXAMPLE, "--grid", "2", "x.npy", "y.npy"]) == 0
    saved = np.load("y.out.npy")
    assert (saved == values).all() and saved.dtype == dtype and saved.flags.f_contiguous
    assert not Path("x.out.npy").exists()


def test_a_bf16_array_in_fortran_order():
    Path("k.ttgir").write_text(Path(EXAMPLE).read_text().replace("f32", "bf16"))
    np.save("x.npy", values := np.arange(2048).astype(ml_dtypes.bfloat16).reshape(32, 64).T)
    assert main(["run", "k.ttgir", "--grid", "2", "x.npy", "zeros:bf16:64x32"]) == 0
    assert (np.load("argument2.out.npy").view(ml_dtypes.bfloat16) == values).all()


@pytest.mark.parametrize("content", [b"", b"PK\3\4", b"\x93NUMPY\1\0\x08\0{'descr'", b"1,2,3\n4,5,6\n"])
def test_a_damaged_array_is_named(content, capsys):
    Path("x.npy").write_bytes(content)
    assert main(["run", EXAMPLE, "--grid", "2", "x.npy", "zeros:fp32:2048"]) == 1
    assert capsys.readouterr().err.startswith("error: cannot read x.npy")


@pytest.mark.parametrize(
    ("encoding", "named"),
    [
        ("utf-16", "is UTF-16"),
        ("utf-16-le", "UTF-16"),
        ("utf-32", "is UTF-32"),
        ("cp1252", ":2:1: .*Latin-1"),
    ],
)
def test_another_encoding_is_named(encoding, named):
    with pytest.raises(amdgl.CompileError, match=named):
        decode_text("module {}\n// naïve\n".encode(encoding), "k.ttir")


def test_suffixes_in_capitals():
    np.save("x.npy", np.ones(1024, np.float32))
    os.rename("x.npy", "X.NPY")
    assert main(["compile", EXAMPLE, "-o", "K.S"]) == 0
    assert main(["run", "K.S", "--grid", "1", "X.NPY", "zeros:fp32:1024"]) == 0
    assert np.load("argument2.out.npy").all()


@pytest.mark.parametrize(("suffix", "flags"), [(".ttgir", []), (".py", ["-s", "*fp32, *fp32, 512"])])
def test_a_file_name_that_is_not_utf8(suffix, flags):
    name = os.fsdecode(b"na\xefve") + suffix
    Path(name).write_bytes(Path(EXAMPLE).with_suffix(suffix).read_bytes())
    assert main(["compile", name, *flags]) == main(["explain", name, "--html", "page.html", *flags]) == 0
