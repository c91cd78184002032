"""Kernels at the tiles that libraries use, with their arguments and references, for `loop_cycles.py`."""

from production import attention, gemm, gluon, norm

BUILDS = [*gemm.BUILDS, *attention.BUILDS, *norm.BUILDS, *gluon.BUILDS]
