"""Each tuning option shows in the code, and leaves the values right."""

import re
from importlib.util import find_spec

import ml_dtypes
import numpy as np
import pytest

import amdgl
from amdgl import gluon
from amdgl.gluon import language as gl
from amdgl.options import CODE_OPTIONS
from amdgl.tools.cli import main

TILE = """tt.func public @tile(%a: !tt.ptr<f16> {tt.divisibility = 16 : i32},
    %b: !tt.ptr<f16> {tt.divisibility = 16 : i32}, %c: !tt.ptr<f32> {tt.divisibility = 16 : i32}, %n: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %none = arith.constant dense<0.0> : tensor<64x64xf32>
  %rows = tt.make_range {start = 0 : i32, end = 64 : i32} : tensor<64xi32>
  %width = arith.constant dense<64> : tensor<64xi32>
  %starts = arith.muli %rows, %width : tensor<64xi32>
  %column = tt.expand_dims %starts {axis = 1 : i32} : tensor<64xi32> -> tensor<64x1xi32>
  %row = tt.expand_dims %rows {axis = 0 : i32} : tensor<64xi32> -> tensor<1x64xi32>
  %down = tt.broadcast %column : tensor<64x1xi32> -> tensor<64x64xi32>
  %across = tt.broadcast %row : tensor<1x64xi32> -> tensor<64x64xi32>
  %at = arith.addi %down, %across : tensor<64x64xi32>
  %size = arith.constant 4096 : i32
  %cs = tt.splat %c : !tt.ptr<f32> -> tensor<64x64x!tt.ptr<f32>>
  %cp = tt.addptr %cs, %at : tensor<64x64x!tt.ptr<f32>>, tensor<64x64xi32>
  %sum = scf.for %k = %zero to %n step %one iter_args(%acc = %none) -> (tensor<64x64xf32>) : i32 {
    %offset = arith.muli %k, %size : i32
    %ak = tt.addptr %a, %offset : !tt.ptr<f16>, i32
    %bk = tt.addptr %b, %offset : !tt.ptr<f16>, i32
    %as = tt.splat %ak : !tt.ptr<f16> -> tensor<64x64x!tt.ptr<f16>>
    %bs = tt.splat %bk : !tt.ptr<f16> -> tensor<64x64x!tt.ptr<f16>>
    %ap = tt.addptr %as, %at : tensor<64x64x!tt.ptr<f16>>, tensor<64x64xi32>
    %bp = tt.addptr %bs, %at : tensor<64x64x!tt.ptr<f16>>, tensor<64x64xi32>
    %x = tt.load %ap : tensor<64x64x!tt.ptr<f16>>
    %y = tt.load %bp : tensor<64x64x!tt.ptr<f16>>
    %next = tt.dot %x, %y, %acc : tensor<64x64xf16> * tensor<64x64xf16> -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  } {}
  tt.store %cp, %sum : tensor<64x64x!tt.ptr<f32>>
  tt.return
}"""


def multiplied(source=TILE, **options):
    kernel = amdgl.compile(source, **options)
    a, b = np.random.default_rng(0).integers(-3, 4, (2, 5, 64, 64)).astype(np.float16)
    c = np.zeros((64, 64), np.float32)
    amdgl.simulate(kernel, (1,), a, b, c, 5)
    np.testing.assert_array_equal(c, (a.astype(np.float32) @ b).sum(0))
    return kernel


def remarks_of(kernel):
    assert all(each.location for each in kernel.remarks)
    return "\n".join(each.message for each in kernel.remarks)


def registers_of(kernel, file="v"):
    return int(re.search(rf"\.{file}gpr_count:\s+(\d+)", kernel.asm["amdgcn"])[1])


@pytest.mark.parametrize(("size", "kpack"), [(16, 1), (16, 2), (32, 2)])
def test_the_instruction_and_its_packing_are_chosen(size, kpack):
    kernel = multiplied(arch="gfx942", matrix_instr_nonkdim=size, kpack=kpack)
    assert set(re.findall(r"v_mfma_f32_(\d+)x", kernel.asm["amdgcn"])) == {str(size)}
    assert set(re.findall(r"kWidth = (\d+)", kernel.asm["ttgir"])) == {str(4 * kpack)}
    assert all(each.is_routine for each in kernel.remarks)


def test_a_choice_that_the_target_lacks_gets_a_remark():
    remarks = remarks_of(multiplied(arch="gfx1250", matrix_instr_nonkdim=32, kpack=2))
    assert "gfx1250 has no 32x32 instruction" in remarks and "kpack is 1" in remarks


def test_the_command_takes_the_options(tmp_path):
    (source := tmp_path / "tile.ttir").write_text(TILE)
    flags = ["--matrix-instr-nonkdim", "16", "--waves-per-eu", "2", "--llvm-fn-attrs", "a=b, c"]
    assert main(["compile", str(source), "--arch", "gfx942", *flags, "-o", str(tmp_path / "tile.llir")]) == 0
    text = (tmp_path / "tile.llir").read_text()
    assert all(each in text for each in ("mfma.f32.16x16", 'per-eu"="2,2"', '"a"="b"', '"c"=""'))


@pytest.mark.parametrize("hint", ["", "tt.num_stages = 9 : i32"])
def test_stages_that_do_not_fit_are_given_up(hint):
    source, options = (
        TILE.replace("} {}", f"}} {{{hint}}}"),
        {"arch": "gfx942", "num_stages": 2 if hint else 9},
    )
    kernel = multiplied(source, **options)
    (stages,) = re.findall(r"at most (\d) stages, since 9 do not fit", remarks_of(kernel))
    assert kernel.metadata.shared + 2 * 64 * 64 * 2 > 65536, "another stage would have fitted"
    assert amdgl.compile_to("ttgir", source, **options, max_stages=int(stages)) == kernel.asm["ttgir"]


@gluon.jit
def centre(x, SIZE: gl.constexpr):
    at = gl.arange(0, SIZE, gl.BlockedLayout([4], [64], [4], [0]))
    values = gl.load(x + at)
    gl.store(x + at, values - gl.max(values, 0))


def test_waves_per_eu_bounds_the_registers():
    x = np.arange(16384, dtype=np.float32)
    assert registers_of(centre.warmup(x, x.size, arch="gfx950")) > 64
    kernel = centre[(1,)](x, x.size, arch="gfx950", waves_per_eu=9)
    assert registers_of(kernel) <= 64 and "waves_per_eu is 8" in remarks_of(kernel)
    np.testing.assert_array_equal(x, np.arange(-16383, 1))


def test_function_attributes_reach_llvm_as_text():
    x = np.arange(16384, dtype=np.float32)
    pairs = [("amdgpu-waves-per-eu", "8,8"), ("note", '") {\n ret void }\\ é')]
    kernel = centre[(1,)](x, x.size, arch="gfx950", waves_per_eu=1, llvm_fn_attrs=pairs)
    assert registers_of(kernel) <= 64
    np.testing.assert_array_equal(x, np.arange(-16383, 1))
    for wrong, message in (
        ("target-cpu=gfx90a", "cannot set"),
        (["a"], "and a value"),
        ('a"b', "not the name"),
    ):
        with pytest.raises(amdgl.CompileError, match=message):
            centre.warmup(x, 256, arch="gfx950", llvm_fn_attrs=wrong)


@gluon.jit
def halve_and_widen(x, narrow, wide, LANES: gl.constexpr):
    at = gl.arange(0, 256, gl.BlockedLayout([1], [LANES], [4], [0]))
    gl.store(x + at, gl.load(x + at) * 0.5)
    gl.store(wide + at, gl.load(narrow + at).to(gl.float32))


@pytest.mark.parametrize(
    ("arch", "format"), [("gfx942", "e4m3fn"), ("gfx950", "e4m3fnuz"), ("gfx1250", "e5m2fnuz")]
)
@pytest.mark.parametrize("flushes", [False, True])
def test_subnormals_are_flushed_on_request_but_not_those_of_fp8(arch, format, flushes):
    x, wide = np.full(256, 2.0**-126, np.float32), np.zeros(256, np.float32)
    narrow = np.arange(256, dtype=np.uint8).view(getattr(ml_dtypes, f"float8_{format}"))
    lanes = 32 if arch == "gfx1250" else 64
    halve_and_widen[(1,)](x, narrow, wide, lanes, arch=arch, allow_flush_denorm=flushes)
    assert set(x) == {0 if flushes else 2.0**-127}
    np.testing.assert_array_equal(wide, narrow.astype(np.float32))


@pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")
def test_tritons_llvm_flushes_too():
    x, narrow = np.full(256, 2.0**-126, np.float32), np.zeros(256, np.float16)
    halve_and_widen[(1,)](x, narrow, x.copy(), 32, allow_flush_denorm=True, code_generator="triton")
    assert not x.any()


@gluon.jit
def square(x, y, FILE: gl.constexpr):
    layout: gl.constexpr = gl.amd.AMDMFMALayout(4, [16, 16, 32], True, [4, 2])
    rows, columns = gl.arange(0, 64, gl.SliceLayout(1, layout)), gl.arange(0, 64, gl.SliceLayout(0, layout))
    at = rows[:, None] * 64 + columns[None, :]
    a = gl.convert_layout(gl.load(x + at), gl.DotOperandLayout(0, layout, 8))
    b = gl.convert_layout(gl.load(x + at), gl.DotOperandLayout(1, layout, 8))
    gl.store(y + at, gl.amd.cdna4.mfma(a, b, gl.load(y + at), cd_regclass=FILE))


@pytest.mark.parametrize("file", "av")
def test_the_accumulator_is_in_the_registers_asked_for(file):
    x, y = (
        np.random.default_rng(0).integers(-3, 4, (64, 64)).astype(np.float16),
        np.ones((64, 64), np.float32),
    )
    kernel = square[(1,)](x, y, file, arch="gfx950", num_warps=8)
    assert set(re.findall(r"v_mfma\w+ (\w)\[.*, (\w)\[", kernel.asm["amdgcn"])) == {(file, file)}
    np.testing.assert_array_equal(y, x.astype(np.float32) @ x + 1)


def test_overflow_checks_can_be_left_out_of_a_debug_build():
    @gluon.jit
    def double(x):
        gl.store(x, gl.load(x) * 2)

    x = np.full(1, 2**30, np.int32)
    with pytest.raises(amdgl.SimulationError, match="overflow"):
        double[(1,)](x.copy(), debug=True)
    double[(1,)](x, debug=True, sanitize_overflow=False)
    assert x[0] == -(2**31)


def test_a_launch_names_what_it_cannot_use():
    x = np.zeros(256, np.float32)
    remarks = remarks_of(
        centre.warmup(x, 256, arch="gfx950", num_stages=3, kpack=2, schedule_hint="attention")
    )
    assert all(f"{name} has no effect" in remarks for name in ("num_stages", "kpack", "schedule_hint"))
    with pytest.raises(amdgl.SimulationError, match="'waves_per_cu'; did you mean 'waves_per_eu'"):
        centre.warmup(x, 256, waves_per_cu=2)


@pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")
def test_every_option_of_triton_is_ours_or_documented(request):
    from triton.backends.amd.compiler import HIPOptions

    page = (request.config.rootpath / "docs" / "tuning.md").read_text()
    assert not [name for name in {*HIPOptions.__dataclass_fields__, *CODE_OPTIONS} if f"`{name}`" not in page]
