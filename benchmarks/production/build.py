from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

CDNA = ("gfx942", "gfx950")
ALL = (*CDNA, "gfx1250")


class Launch(NamedTuple):
    grid: tuple[int, int]
    arguments: list
    """Without the constants."""
    expected: dict[int, np.ndarray]
    """By the argument's place."""
    tolerance: float = 0


@dataclass(frozen=True)
class Build:
    name: str
    arch: str
    function: Callable
    launcher: Callable[..., Launch]
    constants: dict
    options: dict

    def __str__(self):
        return f"{self.name} {self.arch}"

    def launch(self, steps):
        """One in which the source's loop makes that many trips."""
        return self.launcher(np.random.default_rng(0), steps, self.arch, **self.constants)


def builds(name, archs, function, launcher, constants, **options):
    return [Build(name, arch, function, launcher, constants, options) for arch in archs]


def small_integers(rng, shape, dtype):
    """Sums of their products are exact in f32, in any order."""
    return rng.integers(-2, 3, shape, np.int8).astype(dtype)


def normal(rng, shape, dtype):
    return rng.standard_normal(shape, np.float32).astype(dtype)


def unwritten(shape, dtype):
    return np.full(shape, 77, dtype)


def product(a, b):
    """Of two operands that have K last."""
    return a.astype(np.float32) @ b.astype(np.float32).T
