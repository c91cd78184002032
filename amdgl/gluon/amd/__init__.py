"""What host code needs to launch kernels for AMD GPUs."""

from amdgl.gluon.amd import cdna5, gfx1250

__all__ = ["cdna5", "gfx1250"]
