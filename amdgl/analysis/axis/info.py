"""What is known about the values along each axis of a tensor.

Every figure is a power of two and speaks of *aligned* runs: those that start at a multiple of their length.
Divisibility holds only at the start of each contiguous run, so whoever shortens a run must ask for the
divisibility at the new length (`divisibility_at`). In 8, 9, 10, 11 the run of four starts at a multiple of 8,
but runs of two start at multiples of 2.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

MAX_DIVISIBILITY = 1 << 62
"""Stands for the divisibility of zero."""

INDEX = math.inf
"""The ceiling of an index: a program id, a loop counter or an assumed value, taken not to overflow."""


def power_of_two_in(number: int) -> int:
    """The largest power of two that divides `number`."""
    return min(number & -number, MAX_DIVISIBILITY) if number else MAX_DIVISIBILITY


@dataclass(frozen=True)
class AxisInfo:
    """One figure a dimension; a scalar has one dimension."""

    contiguity: tuple[int, ...]
    """Runs of this length count up by one (by one element, for pointers)."""
    divisibility: tuple[int, ...]
    """Divides the first value of each contiguous run (in bytes, for pointers)."""
    constancy: tuple[int, ...]
    """Runs of this length hold one value."""
    step: int = 1
    """What a contiguous run adds at each element: the pointee's bytes for pointers."""
    constant: int | None = None
    """The signed value of every element."""
    ceiling: float | None = None
    """If set, every element lies between zero and this."""

    @staticmethod
    def from_axes(
        axes: Iterable[tuple[int, int, int]], step: int = 1, ceiling: float | None = None
    ) -> "AxisInfo":
        """Build from one (contiguity, divisibility, constancy) triple a dimension."""
        contiguity, divisibility, constancy = zip(*axes)
        divisibility = tuple(min(divisor, MAX_DIVISIBILITY) for divisor in divisibility)
        return AxisInfo(contiguity, divisibility, constancy, step, None, ceiling)

    @staticmethod
    def uniform(shape: tuple[int, ...], value: int) -> "AxisInfo":
        rank = len(shape)
        constancy = tuple(map(power_of_two_in, shape))
        divisibility = (power_of_two_in(value),) * rank
        return AxisInfo((1,) * rank, divisibility, constancy, 1, value, value if value >= 0 else None)

    @property
    def dimensions(self) -> range:
        return range(len(self.contiguity))

    @property
    def common_divisor(self) -> int:
        """A power of two that divides every element."""
        divisor = max(self.divisibility)
        return divisor if max(self.contiguity) == 1 else min(divisor, self.step)

    def divisibility_at(self, dimension: int, run: int) -> int:
        """A power of two that divides the first value of each aligned run of the given length."""
        divisor = self.divisibility[dimension]
        if run < self.contiguity[dimension]:
            divisor = min(divisor, run * self.step)
        return max(divisor, self.common_divisor)

    def aligned_run(self, dimension: int) -> int:
        """The longest contiguous run that starts at a multiple of its own size."""
        contiguity = self.contiguity[dimension]
        return max(min(contiguity, self.divisibility_at(dimension, contiguity) // self.step), 1)

    def axis(self, dimension: int, contiguity: int | None = None) -> tuple[int, int, int]:
        """One dimension's triple, with its contiguity cut down to at most `contiguity`."""
        run = min(contiguity or MAX_DIVISIBILITY, self.contiguity[dimension])
        return run, self.divisibility_at(dimension, run), self.constancy[dimension]

    def join(self, other: "AxisInfo") -> "AxisInfo":
        """What holds for a tensor that is one of the two, as a whole."""
        if self == other:
            return self
        axes = []
        for dimension in self.dimensions:
            run = min(self.contiguity[dimension], other.contiguity[dimension])
            contiguity, divisibility, constancy = map(
                min, self.axis(dimension, run), other.axis(dimension, run)
            )
            axes.append((contiguity, divisibility, constancy))
        ceiling = None if self.ceiling is None or other.ceiling is None else max(self.ceiling, other.ceiling)
        constant = self.constant if self.constant == other.constant else None
        return replace(AxisInfo.from_axes(axes, self.step, ceiling), constant=constant)
