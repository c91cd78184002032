"""Async copies and mbarriers, compiled and run."""

import re
from dataclasses import replace

import numpy as np
import pytest
from cases import CASES, SHARED, Case, group, needs_shared
from generators.tile_copy import TileCopy
from generators.trial import KernelText, assert_launch_gives, tensor

import amdgl

SWIZZLED = "swizzled_shared<{vec = 4, perPhase = 1, maxPhase = 8, order = [1, 0]}>"
ON_GFX950 = TileCopy("gfx950", blocked=((1, 4), (4, 16), (4, 1), (1, 0)))
COPIES = r"(?:global|cluster)_(?:load|store)_async\w+|global_load_lds\w+|buffer_load\w+(?=.* lds)"
TRAPS = ["trap_negative_division", "trap_skipped_store", "trap_uncommitted_copy", "trap_reuse_under_store"]


def run(copy):
    """Check the copy's result, and give its copy instructions."""
    kernel = amdgl.compile(copy.source)
    assert_launch_gives(kernel, (1, 1, 1), copy.arguments(), {1: copy.expected()})
    return re.findall(COPIES, kernel.asm["amdgcn"])


def test_a_narrow_load_goes_through_registers_with_a_remark():
    """Pitfall 20."""
    copy = TileCopy(bits=16, blocked=((1, 1), (1, 32), (4, 1), (1, 0)), is_masked=True, other=-3)
    assert run(copy) == []
    (remark,) = amdgl.compile(copy.source).remarks
    assert "128 bits a lane" in remark.message and "size per thread" in remark.message


def test_a_store_of_16_bits_moves_both_bytes():
    """Pitfall 1. Pitfall 20."""
    copy = TileCopy(kind="store", shape=(4, 32), bits=16, blocked=((1, 1), (1, 32), (4, 1), (1, 0)))
    assert run(copy) == ["global_store_async_from_lds_b8"] * 2


def test_a_wait_for_no_groups_covers_a_copy_that_is_in_none():
    """Pitfall 6."""
    copy = TileCopy()
    kernel = amdgl.compile(copy.source.replace("ttg.async_commit_group", ""))
    assert_launch_gives(kernel, (1, 1, 1), copy.arguments(), {1: copy.expected()})


def test_a_masked_buffer_load_has_no_branch():
    """Waits count it, so no wave may skip it. Pitfall 3."""
    copy = replace(ON_GFX950, kind="buffer load", is_masked=True)
    assert "s_cbranch" not in amdgl.compile(copy.source).asm["amdgcn"]


@pytest.mark.parametrize("promise", ["", "{contiguity = 4 : i32}"])
@pytest.mark.parametrize("kind", ["load", "store"])
def test_a_mask_that_ends_within_a_thread_s_elements(kind, promise):
    """`contiguity` speaks of the addresses alone. Pitfall 15."""
    copy = TileCopy(kind=kind, is_masked=True, columns=46, other=-3)
    source = copy.source.replace("%limit1: i32 {tt.divisibility = 16", "%limit1: i32 {tt.divisibility = 2")
    source = re.sub(r"async_copy[^:]*", rf"\g<0>{promise} ", source)
    assert_launch_gives(amdgl.compile(source), (1, 1, 1), copy.arguments(), {1: copy.expected()})


@pytest.mark.parametrize("kind", ["load", "buffer load"])
def test_a_mask_that_is_always_false_is_kept(kind):
    """Pitfall 35."""
    copy = replace(ON_GFX950, kind=kind, is_masked=True, rows=0, other=-3)
    source = copy.source.replace("arith.andi %inside0, %inside1", "arith.constant dense<false>")
    assert_launch_gives(amdgl.compile(source), (1, 1, 1), copy.arguments(), {1: copy.expected()})


def test_a_masked_buffer_load_writes_zeros():
    """Pitfall 16."""
    assert run(replace(ON_GFX950, kind="buffer load", is_masked=True)) == ["buffer_load_dwordx4"]


def test_a_masked_pointer_load_leaves_bytes_undefined():
    """Pitfall 16."""
    copy = TileCopy(is_masked=True)
    kernel = amdgl.compile(copy.source.replace("%result , %inside", "%result"))
    with pytest.raises(amdgl.HazardError) as hazard:
        amdgl.simulate(kernel, (1, 1, 1), *copy.arguments())
    assert hazard.value.kind == "uninitialized"


@pytest.mark.parametrize("kind", ["load", "buffer load"])
def test_other_is_written_under_a_swizzle_and_where_a_wave_skips_the_load(kind):
    """Pitfall 17."""
    assert len(run(replace(ON_GFX950, kind=kind, shared=SWIZZLED, is_masked=True, other=-3))) == 1


@pytest.mark.parametrize("other", [None, -3])
def test_a_repeated_wave_does_not_fill_over_live_data(other):
    """Pitfall 18."""
    copy = replace(ON_GFX950, kind="buffer load", shape=(4, 64), is_masked=True, rows=3, other=other)
    assert len(run(copy)) == 1


@pytest.mark.parametrize("kind", ["load", "buffer load"])
def test_a_slice_has_its_parent_s_pitch_and_its_own_start(kind):
    """The swizzle carries some rows of the right half into the left. Pitfall 21."""
    shared = "swizzled_shared<{vec = 16, perPhase = 1, maxPhase = 8, order = [1, 0]}>"
    copy = TileCopy("gfx950", kind, (8, 64), shared=shared, whole=(8, 128), corner=(0, 64))
    assert len(run(replace(copy, blocked=((1, 1), (1, 64), (4, 1), (1, 0))))) == 2
    assert run(replace(copy, blocked=ON_GFX950.blocked)) == []


def test_a_copy_into_a_slice_lands_where_the_parent_has_it():
    """Read back through the slice, a wrong start would cancel itself. Pitfall 21."""
    text = KernelText("gfx950", 4)
    sizes = "sizePerThread = [1, 1], threadsPerWarp = [1, 64], warpsPerCTA = [4, 1]"
    layout = f"#ttg.blocked<{{{sizes}, order = [1, 0]}}>"
    shared = "#ttg.swizzled_shared<{vec = 16, perPhase = 1, maxPhase = 8, order = [1, 0]}>"
    parent = f"!ttg.memdesc<8x128xi32, {shared}, #ttg.shared_memory, mutable>"
    half = f"!ttg.memdesc<8x64xi32, {shared}, #ttg.shared_memory, mutable, 8x128>"
    whole = ((8, 128), "i32", layout)
    buffer = text.value(
        f"ttg.local_alloc {text.constant(-1, tensor(*whole))} : ({tensor(*whole)}) -> {parent}"
    )
    right = text.value(f"ttg.memdesc_subslice {buffer}[0, 64] : {parent} -> {half}")
    pointers = text.pointers(text.parameter("!tt.ptr<i32>", 16), (8, 64), "i32", layout)
    types = f"{tensor((8, 64), '!tt.ptr<i32>', layout)} -> {half}"
    text.line(f"ttg.async_copy_global_to_local {pointers}, {right} : {types}")
    text.line("ttg.async_wait {num = 0 : i32}")
    text.store(text.value(f"ttg.local_load {buffer} : {parent} -> {tensor(*whole)}"), *whole)
    kernel, tile = amdgl.compile(str(text)), np.arange(512, dtype=np.int32).reshape(8, 64)
    expected = np.hstack([np.full_like(tile, -1), tile])
    assert_launch_gives(kernel, (1, 1, 1), [tile, np.zeros_like(expected)], {1: expected})
    assert re.findall(COPIES, kernel.asm["amdgcn"]) == ["global_load_lds_dword"] * 2


def test_a_swizzle_wider_than_a_wave_s_run():
    """It moves whole runs. Pitfall 22."""
    shared = "swizzled_shared<{vec = 16, perPhase = 1, maxPhase = 8, order = [1, 0]}>"
    copy = TileCopy("gfx942", shape=(8, 128), blocked=((1, 1), (1, 64), (4, 1), (1, 0)), shared=shared)
    assert run(copy) == ["global_load_lds_dword"] * 4


@pytest.mark.parametrize(("interval", "copies"), [(256, 1), (64, 0)])
def test_padding_reaches_the_load_the_fill_and_the_read(interval, copies):
    """Pitfall 23."""
    shared = f"padded_shared<[{interval}:+4] {{order = [1, 0], shape = [16, 64]}}>"
    assert len(run(replace(ON_GFX950, shared=shared, is_masked=True, other=-3))) == copies


@pytest.mark.parametrize("copy", [replace(ON_GFX950, kind="store"), TileCopy(kind="buffer load")])
def test_a_copy_that_the_target_lacks_is_refused(copy):
    """Pitfall 36."""
    with pytest.raises(amdgl.CompileError, match=copy.arch) as refusal:
        amdgl.compile(copy.source)
    assert "amdg." in copy.source.splitlines()[refusal.value.location.line - 1]


@pytest.mark.parametrize(
    "op",
    ["amdg.async_tdm_wait {num = 0 : i32}", "amdg.async_tdm_intrinsic_wait {count = 0 : i32}"],
)
def test_a_wait_that_gfx9_lacks_is_refused(op):
    """Pitfall 36."""
    text = KernelText("gfx950", 1)
    text.line(op)
    with pytest.raises(amdgl.CompileError, match=r"needs .*gfx950") as refusal:
        amdgl.compile(str(text))
    assert op in str(text).splitlines()[refusal.value.location.line - 1]


def test_a_buffer_stays_allocated_under_its_store():
    """Pitfall 7b."""
    assert amdgl.compile(CASES["trap_reuse_under_store"].ttgir).metadata.shared == 2 * 512 * 4


def mbarrier_kernel(count, phases, arch="gfx1250"):
    """Two waves meet once for each of `phases`, and the last arrival's parity is stored."""
    cell = "!ttg.memdesc<1xi64, #s, #ttg.shared_memory, mutable>"
    meetings = "\n".join(
        f"%parity{step} = amdg.arrive_barrier %bar, 1 : {cell} -> i32\n"
        f"%phase{step} = arith.constant {phase} : i32\n"
        f"amdg.wait_barrier %bar, %phase{step} : {cell}"
        for step, phase in enumerate(phases)
    )
    return f"""#s = #ttg.swizzled_shared<{{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}}>
    module attributes {{"ttg.num-warps" = 2 : i32, ttg.target = "hip:{arch}",
                        "ttg.threads-per-warp" = {32 if arch == "gfx1250" else 64} : i32}} {{
    tt.func public @meet(%out: !tt.ptr<i32>) {{
      %bar = ttg.local_alloc : () -> {cell}
      amdg.init_barrier %bar, {count} : {cell}
      {meetings}
      tt.store %out, %parity{len(phases) - 1} : !tt.ptr<i32>
      tt.return
    }} }}"""


def run_mbarrier(count, phases):
    out = np.full(1, -1, np.int32)
    amdgl.simulate(amdgl.compile(mbarrier_kernel(count, phases)), (1, 1, 1), out)
    return out[0]


@pytest.mark.parametrize("count", [0, -1, 65537])
def test_an_mbarrier_count_must_fit(count):
    """Pitfall 12."""
    with pytest.raises(amdgl.CompileError, match=r"count"):
        amdgl.compile(mbarrier_kernel(count, [0]))


def test_each_thread_arrives():
    """Pitfall 13."""
    assert run_mbarrier(64, [0, 1]) == 1
    with pytest.raises(amdgl.HazardError) as hazard:
        run_mbarrier(65, [0])
    assert hazard.value.kind == "deadlock"


def test_a_wait_reduces_its_phase_to_a_parity():
    """Pitfall 14."""
    assert [run_mbarrier(64, range(flips)) for flips in (4, 5)] == [1, 0]
    with pytest.raises(amdgl.HazardError) as hazard:
        run_mbarrier(65, [2])
    assert hazard.value.kind == "deadlock"


def test_mbarriers_are_refused_on_gfx9():
    """Pitfall 36."""
    with pytest.raises(amdgl.CompileError, match=r"init_barrier.*gfx950"):
        amdgl.compile(mbarrier_kernel(128, [0], "gfx950"))


def triton_assembly(case):
    return (SHARED / "corpus" / case.name / f"{case.arch}.triton.s").read_text()


@needs_shared
@pytest.mark.parametrize("case", group("async") + [CASES[name] for name in TRAPS], ids=str)
def test_no_more_copy_instructions_or_lds_than_triton(case):
    kernel = amdgl.compile(case.ttgir)
    assert len(re.findall(COPIES, kernel.asm["amdgcn"])) <= len(re.findall(COPIES, triton_assembly(case)))
    # Triton gives the second tile the bytes that a store is still reading.
    if case.name != "trap_reuse_under_store":
        assert kernel.metadata.shared <= case.triton_figures["shared"]


def vmcnt_waits(assembly):
    return [int(count) for count in re.findall(r"vmcnt\((\d+)\)", assembly)]


@pytest.mark.parametrize("arch", ["gfx950", "gfx942"])
def test_llvm_adds_no_wait_to_a_ring_of_buffer_loads(arch):
    """The loop leaves two groups of two loads in flight, and the drain one group, then none."""
    waits = vmcnt_waits(amdgl.compile(Case("cdna_buffer_ring", arch).ttgir).asm["amdgcn"])
    assert set(waits[:-2]) == {4} and waits[-2:] == [2, 0]


def test_both_kinds_of_direct_load_are_counted():
    """Pitfall 7."""
    assert vmcnt_waits(amdgl.compile(Case("cdna_mixed_groups", "gfx950").ttgir).asm["amdgcn"]) == [10, 8, 0]


@pytest.mark.parametrize("kind", ["load", "store"])
@pytest.mark.parametrize("cga_layout", ["[[0, 0], [0, 0]]", "[[0, 0], [1, 0]]"])
def test_repeated_workgroups_each_get_their_own_copy(kind, cga_layout):
    """Each stores what it loaded, so that none goes unseen. Pitfall 18."""
    copy = TileCopy(kind=kind, is_masked=True, other=-3)
    source = copy.source.replace("order = [1, 0]", f"order = [1, 0], CGALayout = {cga_layout}")
    source = source.replace("tt.store %to, %result", "tt.store %to, %result {ignore_cta}")
    kernel = amdgl.compile(
        source.replace("module attributes {", 'module attributes {"ttg.num-ctas" = 4 : i32, ')
    )
    assert_launch_gives(kernel, (1, 1, 1), copy.arguments(), {1: copy.expected()})
    assert ("cluster_load_async" in kernel.asm["amdgcn"]) == (kind == "load")


@pytest.mark.parametrize("per_thread", [1, 8], ids=["through registers", "async"])
def test_an_async_arrival_hands_over_all_that_a_load_wrote(per_thread):
    """`other`, and a load that went through registers, are ordinary LDS stores."""
    copy = TileCopy(bits=16, blocked=((1, per_thread), (4, 8), (4, 1), (1, 0)), is_masked=True, other=-3)
    cell = "!ttg.memdesc<1xi64, #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>"
    cell += ", #ttg.shared_memory, mutable>"
    start = f"%bar = ttg.local_alloc : () -> {cell}\namdg.init_barrier %bar, 128 : {cell}"
    edits = {
        "%buffer =": f"{start}\n%even = arith.constant 0 : i32\n%buffer =",
        "ttg.async_commit_group": f"amdg.async_copy_mbarrier_arrive %bar : {cell}",
        "ttg.async_wait {num = 0 : i32}": f"amdg.wait_barrier %bar, %even : {cell}",
    }
    source = re.sub("|".join(map(re.escape, edits)), lambda match: edits[match[0]], copy.source)
    assert_launch_gives(amdgl.compile(source), (1, 1, 1), copy.arguments(), {1: copy.expected()})
