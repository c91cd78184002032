"""What only RDNA has: its chips, its two modes, its counters and the older WMMA."""

import re

import numpy as np
import pytest
from cases import SHARED, Case, assert_right, needs_objdump, needs_program, needs_shared, needs_triton
from generators.trial import KernelText, assert_launch_gives, tensor

import amdgl
from amdgl import gluon
from amdgl.dialects import parse
from amdgl.dialects.queries import functions_of
from amdgl.dialects.syntax.source import split_chunks
from amdgl.gluon import language as gl
from amdgl.gluon.language.amd import gfx1250, rdna3, rdna4
from amdgl.pipeline import to_assembly
from amdgl.transforms.base import set_target

ARCHS = ("gfx1201", "gfx1100")
ROW = gl.BlockedLayout([1], [32], [4], [0])
INVALIDATION = re.compile(r"buffer_gl0_inv|global_inv scope:SCOPE_SE")


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["tl_flash_attention", "tl_quantize_fp8", "user_stream_k"])
@pytest.mark.parametrize("arch", ["gfx1200", "gfx1101", "gfx1102", "gfx1150", "gfx1151"])
def test_the_other_chips(arch, name):
    case = Case(name, arch)
    kernel = amdgl.compile(case.ttir, **case.ttir_options)
    assert_right(case, kernel)
    assert amdgl.check(kernel) == []


@pytest.mark.thorough
@needs_objdump
@pytest.mark.parametrize("linker", ["builtin", pytest.param("ld.lld-22", marks=needs_program("ld.lld-22"))])
@pytest.mark.parametrize("generator", ["llvmlite", pytest.param("triton", marks=needs_triton)])
@pytest.mark.parametrize("arch", ARCHS)
def test_a_saved_code_object_runs_in_its_mode(arch, generator, linker, tmp_path, monkeypatch):
    """Without the flag of CU mode, the simulator would miss the invalidation."""
    monkeypatch.setenv("AMDGL_LLD", linker)
    x = np.arange(128, dtype=np.int32)
    kernel = reverse_in_place.warmup(x, arch=arch, wgp_cu_mode="cu", code_generator=generator)
    kernel.save(tmp_path / "kernel.hsaco")
    assert_launch_gives(amdgl.load_kernel(tmp_path / "kernel.hsaco"), 1, [x], {0: x[::-1] + 127})


@gluon.jit
def reverse_in_place(x):
    """The reduction's barrier lies between the store and the load, but leaves the caches as they are."""
    at = gl.arange(0, 128, ROW)
    gl.store(x + at, at)
    largest = gl.max(at, 0)
    gl.store(x + at, gl.load(x + 127 - at) + largest)


@pytest.mark.parametrize("mode", ["wgp", "cu"])
@pytest.mark.parametrize("arch", ARCHS)
def test_only_a_workgroup_on_two_compute_units_invalidates_their_caches(arch, mode):
    x = np.zeros(128, np.int32)
    kernel = reverse_in_place[(1,)](x, arch=arch, wgp_cu_mode=mode)
    assert (x == np.arange(128)[::-1] + 127).all()
    assert f".amdhsa_workgroup_processor_mode {int(mode == 'wgp')}" in kernel.asm["amdgcn"]
    assert bool(INVALIDATION.search(kernel.asm["amdgcn"])) == (mode == "wgp")
    assert amdgl.explain(kernel).occupancy.workgroups_per_cu == (16 if mode == "wgp" else 8)


def test_the_mode_is_checked_and_other_targets_pass_over_it():
    x = np.zeros(128, np.int32)
    with pytest.raises(amdgl.CompileError, match="wgp_cu_mode must be 'wgp' or 'cu', not 'CU'"):
        reverse_in_place.warmup(x, arch="gfx1100", wgp_cu_mode="CU")
    assert "cumode" not in reverse_in_place.warmup(x, arch="gfx1250", wgp_cu_mode="cu").asm["llir"]


@gluon.jit
def product(a, b, c, WMMA: gl.constexpr, VERSION: gl.constexpr, K_WIDTH: gl.constexpr):
    layout: gl.constexpr = gl.amd.AMDWMMALayout(VERSION, True, [[0, 1], [1, 0]])
    x = gl.load(a + square(gl.DotOperandLayout(0, layout, K_WIDTH)))
    y = gl.load(b + square(gl.DotOperandLayout(1, layout, K_WIDTH)))
    gl.store(c + square(layout), WMMA(x, y, gl.load(c + square(layout))))


@gluon.jit
def square(layout: gl.constexpr):
    rows, columns = gl.arange(0, 32, gl.SliceLayout(1, layout)), gl.arange(0, 32, gl.SliceLayout(0, layout))
    return rows[:, None] * 32 + columns[None, :]


@pytest.mark.parametrize(
    ("arch", "choice", "other"),
    [("gfx1100", (rdna3.wmma, 1, 16), "gfx1201"), ("gfx1201", (rdna4.wmma, 2, 8), "gfx1100")],
)
def test_gluons_wmma_with_an_f16_accumulator(arch, choice, other):
    a, b, c = np.random.default_rng(0).integers(-7, 8, (3, 32, 32)).astype(np.float16)
    wanted = a @ b + c
    product[(1,)](a, b, c, *choice, arch=arch)
    assert (c == wanted).all()
    with pytest.raises(amdgl.CompileError, match=f"{other} has no WMMA of version {choice[1]}"):
        product[(1,)](a, b, c, *choice, arch=other)


@pytest.mark.parametrize(
    ("counts", "wait"),
    [("load(3) ds(20)", "s_waitcnt vmcnt(3) lgkmcnt(20)"), ("store(0)", "s_waitcnt_vscnt null, 0x0")],
)
def test_rdna3_has_its_own_wait_fields(counts, wait):
    kernel, layout = (
        KernelText("gfx1100", 1),
        "#ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [1], order = [0]}>",
    )
    kernel.store(kernel.constant(1, tensor([32], "i32", layout)), [32], "i32", layout)
    kernel.line(f"amdg.memory_counter_wait {counts}")
    assert wait in amdgl.compile(str(kernel)).asm["amdgcn"]


@gluon.jit
def through_lds(x, WAY: gl.constexpr):
    pointers, layout = x + gl.arange(0, 128, ROW), gl.SwizzledSharedLayout(1, 1, 1, [0])
    tile = gl.allocate_shared_memory(gl.int32, [128], layout)
    gfx1250.async_copy.global_to_shared(tile, pointers)
    gfx1250.async_copy.commit_group()
    gfx1250.async_copy.wait_group(0)
    if WAY == "registers":
        gl.store(pointers, tile.load(ROW) + 1)
    elif WAY == "async store":
        gfx1250.async_copy.shared_to_global(pointers, tile)
    elif WAY == "tdm":
        gfx1250.tdm.async_store(gfx1250.tdm.make_tensor_descriptor(x, [128], [1], [128], layout), [0], tile)
    else:
        gfx1250.mbarrier.init(gl.allocate_shared_memory(gl.int64, [1], gfx1250.mbarrier.MBarrierLayout()), 1)


@pytest.mark.parametrize("arch", ARCHS)
def test_an_async_load_goes_through_registers(arch):
    kernel = through_lds[(1,)](x := np.arange(128, dtype=np.int32), "registers", arch=arch)
    assert (x == np.arange(1, 129)).all() and "through registers" in str(kernel.remarks[0])


@pytest.mark.parametrize("way", ["async store", "tdm", "mbarrier"])
@pytest.mark.parametrize("arch", ARCHS)
def test_other_hardware_is_refused_at_its_line(arch, way):
    with pytest.raises(amdgl.CompileError, match=arch) as refusal:
        through_lds.warmup(np.zeros(128, np.int32), way, arch=arch)
    assert refusal.value.location.file == __file__


@needs_shared
@pytest.mark.thorough
@pytest.mark.parametrize(("arch", "names"), [("gfx1100", "wmma1|3d"), ("gfx1200", "wmma2")])
def test_tritons_wmma_tests_lower(arch, names):
    """Their chunks mix the versions, so each target keeps its own functions."""
    text = (SHARED / "upstream/Conversion/amd/tritongpu_wmma_dot_to_llvm.mlir").read_text()
    assembly = ""
    for module in (parse(chunk, "wmma.mlir") for chunk in split_chunks(text)):
        for function in list(functions_of(module)):
            if not re.search(names, function.sym_name):
                function.detach()
        set_target(module, arch)
        assembly += to_assembly(module) if list(functions_of(module)) else ""
    assert re.search(r"v_wmma_i32_16x16x\d+_iu4", assembly)


def test_rdna3_dequantizes_before_the_halves_of_a_wave_repeat_an_operand():
    case = Case("user_int4_gemm", "gfx1100")
    ttgir = amdgl.compile_to("ttgir", case.ttir, **case.ttir_options)
    casts = re.findall(r"arith.sitofp .*", ttgir)
    assert casts and not any("dot_op" in cast for cast in casts)
