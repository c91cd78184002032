"""gfx950: all that gfx942 has, with asynchronous loads into LDS and scaled MFMA."""
# ruff: noqa: F401, F403

from typing import Any

from amdgl.gluon.language._dots import scaled_product
from amdgl.gluon.language._layouts import AMDMFMALayout
from amdgl.gluon.language._tensor import TensorLike, tensor
from amdgl.gluon.language._values import builtin
from amdgl.gluon.language.amd._scaling import get_mfma_scale_layout, load_shared_fp4_repacked, scaled_downcast
from amdgl.gluon.language.amd.cdna3 import *
from amdgl.gluon.language.amd.cdna4 import async_copy
from amdgl.gluon.language.amd.cdna4._padding import compute_efficient_padded_shared_layout


@builtin
def mfma_scaled(
    a: tensor,
    a_scale: TensorLike | None,
    a_format: str,
    b: tensor,
    b_scale: TensorLike | None,
    b_format: str,
    acc: tensor,
    cd_regclass: str | None = None,
) -> tensor:
    """`(a * a_scale) @ (b * b_scale) + acc`, for the formats "e2m1", "e4m3" and "e5m2" with e8m0 scales."""
    operands = (a, b), (a_scale, b_scale), (a_format, b_format)
    return scaled_product(*operands, acc, AMDMFMALayout, get_mfma_scale_layout, cd_regclass)
