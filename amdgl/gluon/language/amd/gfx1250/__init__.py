"""gfx1250: asynchronous copies both ways, LDS barriers, the tensor data mover, clusters and WMMA."""
# ruff: noqa: F401

from typing import Any

from amdgl.gluon.language._dots import scaled_product, wmma
from amdgl.gluon.language._layouts import AMDWMMALayout, PartitionedSharedLayout
from amdgl.gluon.language._tensor import TensorLike, tensor
from amdgl.gluon.language._values import builtin
from amdgl.gluon.language.amd._buffers import buffer_load, buffer_store
from amdgl.gluon.language.amd._scaling import (
    get_scaled_upcast_fp4_scale_layout,
    get_wmma_scale_layout,
    load_shared_fp4_repacked,
    scaled_downcast,
    scaled_upcast,
)
from amdgl.gluon.language.amd.gfx1250 import async_copy, cluster, lds_barrier, mbarrier, tdm
from amdgl.gluon.language.amd.gfx1250._layouts import make_partitioned_dot_layouts


@builtin
def wmma_scaled(
    a: tensor,
    a_scale: TensorLike | None,
    a_format: str,
    b: tensor,
    b_scale: TensorLike | None,
    b_format: str,
    acc: tensor,
) -> tensor:
    """`(a * a_scale) @ (b * b_scale) + acc`, for the formats "e2m1", "e4m3" and "e5m2"."""
    return scaled_product(
        (a, b), (a_scale, b_scale), (a_format, b_format), acc, AMDWMMALayout, get_wmma_scale_layout
    )
