"""Programs that are divided among a cluster, and clusters that must become one workgroup."""

import numpy as np
import pytest
from cases import Case, assert_right, needs_triton

import amdgl
from amdgl import gluon
from amdgl.gluon import language as gl
from amdgl.gluon.language.amd.gfx1250 import mbarrier

THOROUGH = pytest.mark.thorough


@pytest.mark.parametrize(
    ("name", "asked", "given"),
    [
        ("tl_vector_add", 8, 8),
        ("tl_transpose", 4, 4),
        ("tl_matmul_f16", 4, 4),
        ("tl_linear_bf16", 2, 2),
        ("tl_desc_gemm_tall", 2, 2),
        ("tl_rope", 4, 2),
        ("tl_softmax", 2, 1),
        pytest.param("tl_flash_attention", 4, 4, marks=THOROUGH),
        pytest.param("tl_matmul_mx", 2, 2, marks=THOROUGH),
        pytest.param("tl_desc_gather_scatter", 2, 1, marks=THOROUGH),
        pytest.param("tl_matmul_split_k", 2, 2, marks=THOROUGH),
    ],
)
def test_ttir_is_divided_as_far_as_its_parts_are_independent(name, asked, given):
    case = Case(name)
    kernel = amdgl.compile(case.ttir, **case.ttir_options | {"arch": "gfx1250", "num_ctas": asked})
    assert kernel.metadata.num_ctas == given
    assert any(f"not {asked}, and the metadata" in each.message for each in kernel.remarks) == (given < asked)
    assert_right(case, kernel)


def blocked(*cga_layout):
    return gl.BlockedLayout([1, 2], [4, 8], [4, 1], [1, 0], list(cga_layout))


ROWS, COLUMNS, COPIES = blocked([1, 0]), blocked([0, 1]), blocked([0, 0])
LINEAR = gl.DistributedLinearLayout(
    [[1, 0], [2, 0]], [[0, 1], [0, 2], [0, 4], [0, 8], [4, 0]], [[8, 0], [16, 0]], [[0, 16]], [32, 32]
)
TILES = np.arange(3 * 1024, dtype=np.int32).reshape(3, 32, 32)


@gluon.jit
def places(layout: gl.constexpr):
    rows, columns = gl.arange(0, 32, gl.SliceLayout(1, layout)), gl.arange(0, 32, gl.SliceLayout(0, layout))
    return gl.program_id(0) * 1024 + rows[:, None] * 32 + columns[None, :]


def run(change, layout=ROWS):
    """Three programs each pass a tile through `change`."""

    @gluon.jit
    def kernel(src, dst):
        result = change(gl.load(src + places(layout)), src)
        gl.store(dst + places(result.type.layout), result)

    out = np.zeros_like(TILES)
    return kernel[(3,)](TILES.copy(), out, num_ctas=1 << len(layout.cga_layout)), out


@pytest.mark.parametrize(
    ("source", "result", "num_ctas"),
    [
        (ROWS, COLUMNS, 1),
        (ROWS, COPIES, 1),
        (ROWS, LINEAR, 1),
        (blocked([1, 0], [0, 1]), blocked([0, 1], [1, 0]), 1),
        (COLUMNS, LINEAR, 2),
        (COPIES, ROWS, 2),
    ],
)
def test_only_a_conversion_across_workgroups_merges_them(source, result, num_ctas):
    @gluon.jit
    def change(x, src):
        return gl.convert_layout(x, result)

    kernel, out = run(change, source)
    assert (out == TILES).all() and kernel.metadata.num_ctas == num_ctas
    assert any("moves elements between workgroups" in each.message for each in kernel.remarks) == (
        num_ctas == 1
    )


@gluon.jit
def less_column_sums(x, src):
    return x - gl.sum(x, 0)[None, :]


@gluon.jit
def through_padded_lds(x, src):
    padded: gl.constexpr = gl.PaddedSharedLayout.with_identity_for([[32, 4]], [32, 32], [1, 0], [[1, 0]])
    return gl.allocate_shared_memory(gl.int32, [32, 32], padded, x).load(COLUMNS)


@gluon.jit
def plus_a_ticket(x, src):
    return x + gl.atomic_add(src + gl.program_id(0) * 1024 + 5, 1)


@pytest.mark.parametrize(
    ("change", "wanted"),
    [
        (less_column_sums, TILES - TILES.sum(1, keepdims=True)),
        (through_padded_lds, TILES),
        (plus_a_ticket, TILES + TILES[:, :1, 5:6]),
    ],
    ids=["reduction", "lds", "atomic"],
)
def test_other_ops_across_workgroups_merge_them_too(change, wanted):
    kernel, out = run(change)
    assert (out == wanted).all() and kernel.metadata.num_ctas == 1


def test_a_kernel_that_counts_arrivals_in_each_workgroup_is_not_merged():
    @gluon.jit
    def change(x, src):
        barrier = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout([[0]]))
        mbarrier.init(barrier, 128)
        mbarrier.arrive(barrier)
        return gl.convert_layout(x, COLUMNS)

    with pytest.raises(amdgl.CompileError, match="moves elements between workgroups"):
        run(change)


@needs_triton
@pytest.mark.parametrize(("compiler", "num_ctas"), [("ttir", 4), ("ttgir", 1)])
def test_tritons_launch_follows_the_size_of_the_cluster(compiler, num_ctas):
    torch = pytest.importorskip("torch", reason="Triton's launches take its tensors")
    import triton
    import triton.language as tl
    from triton.tools.tensor_descriptor import TensorDescriptor

    @triton.jit
    def product(a, b, c):
        first, side = tl.program_id(0) * 64, tl.arange(0, 64)
        square = side[:, None] * 64 + side[None, :]
        tl.store(c + first * 64 + square, tl.dot(a.load([first, 0]), tl.load(b + square)))

    with amdgl.simulate_triton("gfx1250", compiler):
        a, b = (torch.arange(rows * 64, device="cuda").reshape(rows, 64).half() % 7 for rows in (128, 64))
        c = torch.zeros(128, 64, device="cuda")
        kernel = product[(2,)](TensorDescriptor.from_tensor(a, [64, 64]), b, c, num_ctas=4)
        assert (c == a.float() @ b.float()).all() and kernel.metadata.num_ctas == num_ctas
