"""Kernels of Liger, fla and Inductor run unchanged, forward and backward, and match torch."""

import pytest
from archs import EACH_ARCH

import amdgl

torch = pytest.importorskip("torch")
pytest.importorskip("triton")

F = torch.nn.functional
pytestmark = pytest.mark.usefixtures("triton_cache")
EVERY_TARGET = pytest.mark.parametrize("gpu", EACH_ARCH, indirect=True)


@pytest.fixture
def gpu(request):
    with amdgl.simulate_triton(request.param, autotune=False) as gpu:
        torch.manual_seed(0)
        yield gpu


def assert_matches(gpu, function, reference, *inputs, tolerance=1e-4):
    """Compare results and gradients with those of the reference, which runs in f64 on the CPU."""

    def run(function, inputs):
        leaves = [each.requires_grad_() for each in inputs if each.is_floating_point()]
        result = function(*inputs)
        values, forward = result.detach().clone(), gpu.launches.total()
        weights = torch.arange(1, result.numel() + 1, device=result.device).view(result.shape).cos()
        gradients = torch.autograd.grad(result, leaves, weights.to(result.dtype))
        return [each.cpu().double() for each in (values, *gradients)], forward

    expected, _ = run(reference, [each.double() if each.is_floating_point() else each for each in inputs])
    assert not gpu.launches
    got, forward = run(function, [each.cuda() for each in inputs])
    assert 0 < forward < gpu.launches.total()
    for ours, theirs in zip(got, expected, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance * theirs.abs().max())


@pytest.fixture
def liger(gpu):
    return pytest.importorskip("liger_kernel.ops")


@EVERY_TARGET
def test_ligers_rms_norm(gpu, liger):
    assert_matches(
        gpu,
        lambda x, weight: liger.LigerRMSNormFunction.apply(x, weight, 1e-6),
        lambda x, weight: F.rms_norm(x, (200,), weight, 1e-6),
        torch.randn(10, 200),
        torch.randn(200),
    )


@pytest.mark.thorough
@EVERY_TARGET
def test_ligers_swiglu_in_bf16(gpu, liger):
    inputs = torch.randn(2, 6, 300).bfloat16().unbind()
    assert_matches(gpu, liger.LigerSiLUMulFunction.apply, lambda a, b: F.silu(a) * b, *inputs, tolerance=1e-2)


@pytest.mark.thorough
@EVERY_TARGET
def test_ligers_cross_entropy(gpu, liger):
    def loss(logits, labels):
        return liger.LigerCrossEntropyFunction.apply(logits, labels, None)[0]

    assert_matches(gpu, loss, F.cross_entropy, torch.randn(5, 700), torch.tensor([3, 699, -100, 0, 41]))


@pytest.mark.thorough
@EVERY_TARGET
def test_flas_l2_norm(gpu):
    l2norm = pytest.importorskip("fla.modules.l2norm").l2norm
    assert_matches(gpu, l2norm, lambda x: F.normalize(x, dim=-1), torch.randn(20, 48))


@pytest.mark.thorough
@EVERY_TARGET
def test_flas_chunked_attention_with_decay(gpu):
    chunk_simple_gla = pytest.importorskip("fla.ops.simple_gla").chunk_simple_gla

    def reference(q, k, v, gates):
        total = gates.cumsum(1).transpose(1, 2)
        decay = (total[..., :, None] - total[..., None, :]).exp().tril()
        scores = torch.einsum("bihd,bjhd->bhij", q, k) * decay * q.shape[-1] ** -0.5
        return torch.einsum("bhij,bjhd->bihd", scores, v)

    inputs = *torch.randn(3, 1, 100, 1, 32).half().unbind(), -torch.rand(1, 100, 1) / 8
    assert_matches(gpu, lambda *inputs: chunk_simple_gla(*inputs)[0], reference, *inputs, tolerance=5e-3)


def normalized_gelu(x, weight):
    return F.gelu(F.layer_norm(x, weight.shape, weight)) + torch.ones(1, device=x.device)


def embedding_scan(table, indices):
    return table[indices].cumsum(1).log_softmax(1)


@pytest.mark.thorough
@EVERY_TARGET
@pytest.mark.parametrize("function", [normalized_gelu, embedding_scan])
def test_inductors_kernels(gpu, function):
    second = torch.randn(96) if function is normalized_gelu else torch.tensor([2, 0, 2, 11])
    assert_matches(gpu, torch.compile(function, fullgraph=True), function, torch.randn(12, 96), second)
    assert all(name.startswith("triton_") for name in gpu.launches)
