"""Triton's own tests of async copies, descriptors and wait counts, chunk by chunk."""

import re

import pytest
from cases import SHARED, needs_shared
from runlines import amdgl_opt, chunk_numbers, chunks_of, run_chunk

pytestmark = needs_shared

UPSTREAM = SHARED / "upstream"
LOWERING = UPSTREAM / "Conversion/amd/async_ops_to_llvm_gfx1250.mlir"
# With the chunks to leave out: gfx1250 ops on gfx950, an older TDM syntax, an impossible padding.
PASS_TESTS = {
    "TritonGPU/amd/amd-update-async-wait-count.mlir": (),
    "TritonGPU/amd/amd-update-async-wait-count-without-token.mlir": (),
    "TritonGPU/amd/amd-tdm-fused-wait-count.mlir": (),
    "TritonGPU/amd/amd-coalesce-async-copy.mlir": (),
    "TritonGPU/amd/amd-optimize-descriptor-encoding.mlir": (),
    "TritonGPU/amd/amd-convert-tensor-ops.mlir": (),
    "TritonGPU/amd/amd-rank-reduced-descriptor-load.mlir": (),
    "before-asyncmark/amd-update-async-wait-count.mlir": (0, 11, 12, 13, 14, 16, 19),
    "before-asyncmark/amd-update-async-wait-count-without-token.mlir": (1, 2),
}


@pytest.mark.parametrize(
    ("file", "number"),
    [
        (file, number)
        for file, others in PASS_TESTS.items()
        for number in chunk_numbers(UPSTREAM / file, others)
    ],
)
def test_run_line(file, number):
    chunk = chunks_of(UPSTREAM / file)[number]
    is_mixed = "ttg.async_copy_global_to_local" in chunk and "amdg.async_copy_local_to_global" in chunk
    options = {"tritonamdgpu-update-async-wait-count": "single-queue=true"} if is_mixed else {}
    run_chunk(UPSTREAM / file, number, options=options)


def lowered(number):
    return amdgl_opt(chunks_of(LOWERING)[number], "--arch", "gfx1250", "-t", "llvm")


def copies_in(llvm):
    return re.findall(r"call void @llvm\.amdgcn\.(\w+\.\w+\.async\.\w+\.lds\.b\d+)", llvm)


@pytest.mark.parametrize("number", [0, 1, 2, 8, 9, 10, 11, 12, 13, 15])
def test_widths_and_counts(number):
    count, name = re.search(
        r"CHECK-COUNT-(\d+): (?:rocdl|llvm\.amdgcn)\.(\S+)", chunks_of(LOWERING)[number]
    ).groups()
    assert copies_in(lowered(number)) == [name] * int(count)


def test_masked_lanes_of_a_load_and_of_its_fill_are_out_of_range():
    llvm = lowered(14)
    assert len(re.findall(r"select i1 .*, i32 2147418112", llvm)) == 2
    assert copies_in(llvm) == ["global.load.async.to.lds.b32"] and "br i1" not in llvm


@pytest.mark.parametrize(
    ("number", "bits", "group", "selector"),
    [(3, 128, 15, 0), (4, 128, 85, 1), (5, 128, 257, 7), (7, 128, 257, 7)],
)
def test_multicast_masks(number, bits, group, selector):
    """The mask is that of the first group, shifted by the `selector` bits of the workgroup's number."""
    llvm = lowered(number)
    assert set(copies_in(llvm)) == {f"cluster.load.async.to.lds.b{bits}"}
    (mask,) = set(re.findall(r"cluster\.load\.async.*, i32 (\S+)\)", llvm))
    if selector:
        shift = re.search(rf"{mask} = shl i32 {group}, (%\w+)", llvm)[1]
        workgroup, kept = re.search(rf"{shift} = and i32 (%\w+), (-?\d+)", llvm).groups()
        assert f"{workgroup} = call i32 @llvm.amdgcn.cluster.workgroup.id.x" in llvm
        assert int(kept) % (8 if number == 4 else 16) == selector
    else:
        assert mask == str(group)


def test_workgroups_that_share_nothing_do_not_multicast():
    assert set(copies_in(lowered(6))) == {"global.load.async.to.lds.b64"}
