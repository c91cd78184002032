"""Torch tensors as arguments of `simulate` and of Gluon launches."""

import pytest
from cases import ROOT

import amdgl
from amdgl import gluon
from amdgl.gluon import language as gl
from amdgl.gluon.amd.gfx1250 import TensorDescriptor

torch = pytest.importorskip("torch")

SHARED = gl.SwizzledSharedLayout(1, 1, 1, [1, 0])


@gluon.jit
def double(pointers, offset):
    src, dst = pointers
    offsets = offset + gl.arange(0, 32, gl.BlockedLayout([1], [32], [4], [0]))
    gl.store(dst + offsets, (gl.load(src + offsets).to(gl.float32) * 2).to(dst.dtype.element_ty))


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "int16"])
def test_a_tensor_keeps_its_type(name):
    x = (torch.arange(32) % 4).to(getattr(torch, name))
    y = torch.empty_like(x)
    double[(1,)]((x, y), 0)
    assert torch.equal(y.float(), 2 * x.float())
    y.resize_(1000)  # Torch refuses this once NumPy has borrowed the storage through it.


def test_views_give_their_whole_storage():
    whole = torch.arange(100.0, requires_grad=True)
    expected = whole.detach().clone()
    expected[60:92] = 2 * expected[3:35]
    double[(1,)]((whole[8:9], whole[65::7]), -5)
    assert torch.equal(whole, expected)
    with pytest.raises(amdgl.HazardError, match="out-of-bounds"):
        double[(1,)]((whole, whole[69:]), 0)


def test_simulate_takes_a_tensor():
    x = torch.full((1040,), 6.0)
    amdgl.simulate(amdgl.compile(ROOT / "examples" / "thirds.ttir", arch="gfx942"), 1, x[16:])
    assert (x[:16] == 6).all() and (x[16:] == 2).all()


@gluon.jit
def copy_tile(src, dst):
    tile = gl.allocate_shared_memory(src.dtype, src.block_shape, src.layout)
    gl.amd.gfx1250.tdm.async_load(src, [0, 0], tile)
    gl.amd.gfx1250.tdm.async_wait(0)
    gl.amd.gfx1250.tdm.async_store(dst, [0, 0], tile)
    gl.amd.gfx1250.tdm.async_wait(0)


@pytest.mark.parametrize("describe", [amdgl.TensorDescriptor, TensorDescriptor.from_tensor])
def test_a_descriptor_has_a_tensor_as_its_base(describe):
    x, y = torch.randn(16, 64).bfloat16(), torch.ones(8, 32).bfloat16()
    copy_tile[(1,)](describe(x[4:10, 32:], [8, 32], SHARED), describe(y, [8, 32], SHARED))
    assert torch.equal(y[:6], x[4:10, 32:]) and not y[6:].any()


@pytest.mark.parametrize(
    "tensor, message",
    [
        (lambda: torch.ones(32, device="meta"), "on the CPU, not on meta"),
        (lambda: torch.ones(32).to_sparse(), "layout torch.sparse_coo"),
        (lambda: torch.ones(32, dtype=torch.complex64), "elements of complex64"),
    ],
)
def test_a_tensor_that_no_kernel_takes_is_refused(tensor, message):
    with pytest.raises(amdgl.SimulationError, match=f"argument 'pointers'.*{message}"):
        double[(1,)]((tensor(), tensor()), 0)
