"""An ordinary Triton test, written for a GPU. Run it with `pytest --amdgl-arch gfx950`."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax(src, dst, columns, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * columns + tl.arange(0, BLOCK)
    inside = tl.arange(0, BLOCK) < columns
    row = tl.load(src + offsets, inside, other=-float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(dst + offsets, powers / tl.sum(powers), inside)


def test_softmax():
    x = torch.randn(8, 200, device="cuda")
    y = torch.empty_like(x)
    softmax[(8,)](x, y, 200, BLOCK=256)
    torch.testing.assert_close(y, x.softmax(1))
