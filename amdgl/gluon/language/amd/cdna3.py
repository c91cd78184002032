"""gfx942 and gfx90a: buffer accesses and MFMA."""
# ruff: noqa: F401

from amdgl.gluon.language._dots import mfma
from amdgl.gluon.language.amd._buffers import (
    buffer_atomic_add,
    buffer_atomic_and,
    buffer_atomic_max,
    buffer_atomic_min,
    buffer_atomic_or,
    buffer_atomic_xchg,
    buffer_atomic_xor,
    buffer_load,
    buffer_store,
)
from amdgl.gluon.language.amd._scaling import get_scaled_upcast_fp4_scale_layout, scaled_upcast
