"""RDNA 3: WMMA of version 1."""

from amdgl.gluon.language._dots import wmma

__all__ = ["wmma"]
