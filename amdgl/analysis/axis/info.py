"""What is known about the values along each axis of a tensor.

Every figure is a power of two and speaks of *aligned* runs: those that start at a multiple of their length.
Divisibility holds only at the start of each contiguous run, so whoever shortens a run must ask for the
divisibility at the new length (`divisibility_at`). In 8, 9, 10, 11 the run of four starts at a multiple of 8,
but runs of two start at multiples of 2.

A run may straddle the point at which its integers wrap, and then jumps there once they are widened or added
to a pointer. One that starts at a multiple of its length cannot, so addresses rely on `aligned_run` alone.
"""

from collections.abc import Iterable
from typing import NamedTuple

from amdgl.analysis.axis.intervals import ANY, Interval

MAX_DIVISIBILITY = 1 << 62
"""Stands for the divisibility of zero."""

USUAL_PROGRAMS = 1 << 18
"""The side of a grid, and the counter of a loop, for which `AxisInfo.usual_bounds` hold."""
USUAL_TILES = 1 << 15
"""The same for the row or column of a tile that a program finds by dividing its id."""


def power_of_two_in(number: int) -> int:
    """The largest power of two that divides `number`."""
    return min(number & -number, MAX_DIVISIBILITY) if number else MAX_DIVISIBILITY


class AxisInfo(NamedTuple):
    """One figure a dimension; a scalar has one dimension."""

    contiguity: tuple[int, ...]
    """Runs of this length count up by one (by one element, for pointers)."""
    divisibility: tuple[int, ...]
    """Divides the first value of each contiguous run (in bytes, for pointers)."""
    constancy: tuple[int, ...]
    """Runs of this length hold one value."""
    step: int = 1
    """What a contiguous run adds at each element: the pointee's bytes for pointers."""
    bounds: Interval = ANY
    """Of every element of an integer."""
    usual_bounds: Interval = ANY
    """The same, in a launch of usual size. Whoever relies on these has the kernel check the value."""
    longest_run: int = MAX_DIVISIBILITY
    """The longest run that the value was made from. Its author may see that where no proof does."""

    @staticmethod
    def from_axes(axes: Iterable[tuple[int, int, int]], step: int = 1) -> "AxisInfo":
        """Build from one (contiguity, divisibility, constancy) triple a dimension."""
        return AxisInfo((), (), (), step).with_axes(axes)

    def with_axes(self, axes: Iterable[tuple[int, int, int]]) -> "AxisInfo":
        """The same elements, arranged in another way."""
        contiguity, divisibility, constancy = zip(*axes)
        divisibility = tuple(min(divisor, MAX_DIVISIBILITY) for divisor in divisibility)
        return self._replace(contiguity=contiguity, divisibility=divisibility, constancy=constancy)

    @staticmethod
    def uniform(shape: tuple[int, ...], value: int) -> "AxisInfo":
        rank, only = len(shape), Interval(value, value)
        constancy = tuple(map(power_of_two_in, shape))
        return AxisInfo((1,) * rank, (power_of_two_in(value),) * rank, constancy, 1, only, only, 1)

    @property
    def constant(self) -> int | None:
        """The signed value of every element."""
        return self.bounds.low if self.bounds.low == self.bounds.high else None

    @property
    def is_non_negative(self) -> bool:
        return self.bounds.low >= 0

    def within(self, bounds: Interval, usual_bounds: Interval = ANY) -> "AxisInfo":
        """With what these bounds add to its own."""
        divisor = self.common_divisor
        bounds = self.bounds.meet(bounds).multiples_of(divisor)
        usual_bounds = bounds.meet(self.usual_bounds).meet(usual_bounds).multiples_of(divisor)
        if bounds == self.bounds and usual_bounds == self.usual_bounds:
            return self
        return self._replace(bounds=bounds, usual_bounds=usual_bounds)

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
            own, others = self.axis(dimension, run), other.axis(dimension, run)
            contiguity, divisibility, constancy = map(min, own, others)
            axes.append((contiguity, divisibility, constancy))
        return self.with_axes(axes)._replace(
            bounds=self.bounds.join(other.bounds),
            usual_bounds=self.usual_bounds.join(other.usual_bounds),
            longest_run=max(self.longest_run, other.longest_run),
        )
