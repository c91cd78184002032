"""Kernels that extend the language import these names from a module of this name in Triton."""
# ruff: noqa: F401, F403

from amdgl.gluon.language import *
from amdgl.gluon.language import _unwrap_if_constexpr
from amdgl.gluon.language._values import builtin
