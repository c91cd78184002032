"""Kernels import the matrix cores' layouts from a module of this name in Triton."""

from amdgl.gluon.language._layouts import AMDMFMALayout, AMDWMMALayout

__all__ = ["AMDMFMALayout", "AMDWMMALayout"]
