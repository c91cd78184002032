"""RDNA 4: WMMA of version 2."""

from amdgl.gluon.language._dots import wmma

__all__ = ["wmma"]
