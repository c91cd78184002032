"""The chips that tests go through. Those left out differ from one of these only in their sizes."""

import pytest

from amdgl.targets import TARGETS

DEFAULT_ARCHS = ("gfx1250", "gfx950", "gfx942")
THOROUGH_ARCHS = ("gfx1201", "gfx1100", "gfx90a")

TESTED = {arch: TARGETS[arch] for arch in DEFAULT_ARCHS + THOROUGH_ARCHS}
"""What random kernels draw from."""


def on(arch, *values):
    """A test's parameters, which the default suite has only for its own chips."""
    return pytest.param(arch, *values, marks=[] if arch in DEFAULT_ARCHS else pytest.mark.thorough)


EACH_ARCH = [on(arch) for arch in TESTED]
