"""The corpus's Gluon kernels with only their imports changed, and the examples."""

import runpy

import numpy as np
import pytest
from cases import ALL_CASES, ROOT, assert_right, import_file, launch_arguments, needs_triton
from peer import read_by_triton

import amdgl
from amdgl.tools.cli import main

EXAMPLES = ROOT / "examples"
GLUON = [case for case in ALL_CASES if not case.ttir.exists()]


def launcher(case, folder):
    path = folder / "kernel.py"
    path.write_text((case.folder / "kernel.py").read_text().replace("triton.experimental", "amdgl"))
    function = getattr(import_file(path), case.name)
    arguments = dict(zip(case.arguments(), launch_arguments(case.arguments())))
    return function, arguments | case.get("CONSTEXPRS", {}) | case.spec.OPTIONS | {"arch": case.arch}


@pytest.fixture(scope="module", params=GLUON, ids=str)
def built(request, tmp_path_factory):
    case = request.param
    function, arguments = launcher(case, tmp_path_factory.mktemp("kernel"))
    try:
        return case, function.warmup(**arguments)
    except amdgl.CompileError as refusal:
        if not case.get("MAY_REFUSE") or refusal.__cause__:
            raise
        return case, refusal


def test_gives_its_reference_or_its_hazard(built):
    case, kernel = built
    if isinstance(kernel, amdgl.CompileError):
        assert kernel.location.file.endswith("kernel.py")
    elif case.spec.GROUP != "hazard":
        assert_right(case, kernel)
    else:
        with pytest.raises(amdgl.HazardError) as raised:
            assert_right(case, kernel)
        assert raised.value.kind == case.spec.HAZARD
        assert f"kernel.py:{case.faulty_line}:" in str(raised.value)


@needs_triton
def test_triton_reads_our_ttgir(built, tmp_path):
    case, kernel = built
    if not isinstance(kernel, amdgl.CompileError):
        assert f"@{case.name}(" in read_by_triton(kernel.asm["ttgir"], tmp_path)


@pytest.mark.parametrize("name", ["roundtrip", "barrier_ring", "tdm_gemm", "gfx950_gemm"])
def test_example_is_right(name, capsys):
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert capsys.readouterr().out == "equal: True\n"


def test_the_buggy_example_gets_its_report(capsys):
    runpy.run_path(str(EXAMPLES / "missing_wait.py"), run_name="__main__")
    report = capsys.readouterr().out
    assert "missing_wait.py:19:33: race:" in report
    assert "gl.store(dst + offsets, 2 * tile.load(layout))" in report


def test_the_commands_take_a_python_file(tmp_path):
    source = [str(EXAMPLES / "roundtrip.py"), "--signature", "*fp32:16, *fp32:16, 512"]
    assert main(["compile", *source, "--kernel-name", "roundtrip", "-o", str(tmp_path / "out.hsaco")]) == 0
    assert (tmp_path / "out.hsaco").read_bytes().startswith(b"\x7fELF")
    np.save(tmp_path / "src.npy", values := np.arange(1024, dtype=np.float32))
    assert (
        main(
            ["run", *source, "--grid", "2", "-o", str(tmp_path), str(tmp_path / "src.npy"), "zeros:fp32:1024"]
        )
        == 0
    )
    np.testing.assert_array_equal(np.load(tmp_path / "argument2.out.npy"), values)


@pytest.mark.parametrize(
    ("text", "options", "complaint"),
    [
        (None, [], "--signature needs a type or a value for each of: src, dst, BLOCK"),
        (None, ["-s", "*fp32, *float, 512"], "'*float' is no type"),
        (None, ["-s", "*fp32, *fp32"], "'BLOCK' needs a value"),
        (None, ["-n", "other", "-s", ""], "no kernel 'other'; choose one of roundtrip"),
        ("def f(:\n", [], "kernel.py:1:7: error"),
        ("x = 1\nx.y\n", [], "kernel.py:2:1: error: AttributeError"),
        ("x = 1\n", [], "has no @gluon.jit function"),
    ],
)
def test_the_commands_explain_bad_input(text, options, complaint, tmp_path, capsys):
    (tmp_path / "kernel.py").write_text(text or (EXAMPLES / "roundtrip.py").read_text())
    assert main(["compile", str(tmp_path / "kernel.py"), *options]) == 1
    assert complaint in capsys.readouterr().err
