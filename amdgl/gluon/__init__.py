"""Gluon, Triton's language with explicit layouts: in imports, `amdgl` replaces `triton.experimental`."""

from amdgl.gluon import amd, language
from amdgl.gluon._runtime import GluonJITFunction, jit
from amdgl.gluon.language._aggregate import aggregate
from amdgl.gluon.language._values import constexpr_function, must_use_result

__all__ = ["GluonJITFunction", "aggregate", "amd", "constexpr_function", "jit", "language", "must_use_result"]
