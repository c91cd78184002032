"""`amdgl.use_in_triton`: `triton.compile` gives amdgl's code, with metadata that Triton can launch."""

import numpy as np
import pytest
from cases import ALL_CASES, CASES, ROOT, assert_right, needs_torch, needs_triton
from peer import compile_with_triton
from triton_launch import gpu_for, launch_through_triton

import amdgl

pytestmark = [needs_triton, pytest.mark.filterwarnings("ignore:amdgl, compiling")]

SAMPLE = """
tl_vector_add-gfx942 tl_softmax-gfx950 tl_transpose-gfx1250 tl_desc_chain-gfx1250 tl_desc_chain-gfx942
tl_matmul_int8-gfx950 cdna_buffer_ring-gfx950 adv_ws_copy-gfx1250 adv_cluster_gemm-gfx1250
tdm_host_descriptors-gfx1250
trap_negative_division-gfx1250 trap_tdm_into_slice-gfx1250
"""
SOUND = [
    pytest.param(case, id=str(case), marks=() if str(case) in SAMPLE.split() else pytest.mark.thorough)
    for case in ALL_CASES
    if case.spec.GROUP != "hazard" and case.name != "trap_tdm_wide_padding"  # It is refused.
]


@needs_torch
@pytest.mark.parametrize("case", SOUND)
def test_a_launch_through_triton_is_right(case):
    """On a real GPU, if the machine has the case's."""
    with gpu_for(case.arch):
        for start in ("ttgir", "ttir") if case.ttir.exists() else ("ttgir",):
            with amdgl.use_in_triton(start_from=start):
                compiled = compile_with_triton(case)
            assert "amdgl" in compiled.asm["llir"]
            metadata = compiled.metadata
            assert compiled.packed_metadata == (metadata.num_warps, metadata.num_ctas, metadata.shared)
            assert_right(case, compiled, launch=launch_through_triton)


@pytest.mark.parametrize("start", ["ttir", "ttgir"])
def test_too_many_warps_is_what_the_autotuner_skips(start, triton_compile):
    from triton.runtime.errors import OutOfResources

    with (
        amdgl.use_in_triton(start_from=start),
        pytest.raises(OutOfResources, match="threads, Required: 2048"),
    ):
        triton_compile(CASES["tl_vector_add"].ttir.read_text(), "ttir", num_warps=64)


def test_the_cache_keeps_the_text_of_messages(triton_compile, tmp_path):
    text = (ROOT / "examples" / "thirds.ttir").read_text()
    failing = '%no = arith.constant false\ntt.assert %no, "never true" : i1\ntt.return'
    with amdgl.use_in_triton(start_from="ttir"):
        triton_compile(text.replace("tt.return", failing), "ttir")
    kernel = amdgl.load_kernel(next(tmp_path.rglob("*.amdgcn")))
    with pytest.raises(amdgl.SimulationError, match="never true"):
        amdgl.simulate(kernel, 1, np.ones(1024, np.float32))


@pytest.fixture
def triton_compile(tmp_path):
    """Compiles IR text, with one cache for the whole test."""
    import triton
    from triton.backends.compiler import GPUTarget

    def compile(text=None, stage="ttgir", **options):
        (path := tmp_path / f"k.{stage}").write_text(text or CASES["tl_vector_add"].ttgir.read_text())
        return triton.compile(str(path), GPUTarget("hip", "gfx1250", 32), options)

    with triton.knobs.cache.scope():
        triton.knobs.cache.dir = str(tmp_path)
        yield compile


def test_each_setting_has_its_own_place_in_the_cache(triton_compile):
    theirs = triton_compile()
    builds = [theirs]
    for settings in (
        {},
        {"code_generator": "llvmlite"},
        {"start_from": "ttir"},
        {"pipeline": amdgl.Pipeline().prepend("prepare", "cse")},
    ):
        with amdgl.use_in_triton(**settings):
            builds.append(triton_compile())
    assert len({each.hash for each in builds}) == 5
    assert len({each.kernel for each in builds[:3]}) == 3
    assert set(theirs.metadata._fields) <= set(builds[1].metadata._fields)
    assert triton_compile().kernel == theirs.kernel
    with amdgl.use_in_triton():
        assert triton_compile().hash == builds[1].hash


def test_descriptors_are_described_as_triton_describes_them():
    case = CASES["tdm_host_descriptors"]
    with amdgl.use_in_triton():
        ours = compile_with_triton(case).metadata.tensordesc_meta
    assert ours == case.triton_figures["tensordesc_meta"] != []


def test_options_are_honoured_or_named(triton_compile):
    with amdgl.use_in_triton():
        assert "contract" in triton_compile(enable_fp_fusion=True).asm["llir"]
        assert "contract" not in triton_compile(enable_fp_fusion=False).asm["llir"]
        tuned = triton_compile(waves_per_eu=2, llvm_fn_attrs="a=b", allow_flush_denorm=True).asm["llir"]
        assert all(each in tuned for each in ('waves-per-eu"="2,2"', '"a"="b"', "preserve-sign"))
        with pytest.warns(UserWarning, match="schedule_hint has no effect"):
            triton_compile(schedule_hint="attention")
        with pytest.raises(amdgl.CompileError, match="does not instrument"):
            triton_compile(instrumentation_mode="consan")


def test_too_much_lds_is_what_the_autotuner_skips(triton_compile):
    from triton.runtime.errors import OutOfResources

    text = (ROOT / "examples" / "roundtrip.ttgir").read_text()
    tile, buffers = (
        f"!ttg.memdesc<{shape}xf32, #shared, #smem, mutable>" for shape in ("32x32", "128x32x32")
    )
    view = (
        f"%all = ttg.local_alloc : () -> {buffers}\n%tile = ttg.memdesc_index %all[%program] : {buffers} ->"
    )
    with amdgl.use_in_triton(), pytest.raises(OutOfResources, match=f"Required: {128 * 4096}"):
        triton_compile(text.replace(f"%tile = ttg.local_alloc : () -> {tile}", f"{view} {tile}"))
