"""Linear algebra over GF(2), with an int as a vector.

Addition is XOR. A linear map is the tuple of its bases: the image of bit 0, of bit 1, and so on. Every
dimension of a tensor is a power of two, so an element's row-major index is its coordinates' bits side
by side, and XOR on indices is XOR on each coordinate.
"""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

Shape: TypeAlias = tuple[int, ...]
Bases: TypeAlias = tuple[int, ...]


def log2(power_of_two: int) -> int:
    return power_of_two.bit_length() - 1


def lowest_bit(vector: int) -> int:
    return vector & -vector


def set_bits(mask: int) -> Bases:
    """The powers of two that make up a mask, lowest first."""
    return tuple(1 << bit for bit in range(mask.bit_length()) if mask >> bit & 1)


def identity(bits: int) -> Bases:
    return tuple(1 << bit for bit in range(bits))


def apply(bases: Sequence[int], vector: int) -> int:
    """The XOR of the bases whose bits are set in `vector`."""
    image = 0
    for basis in bases:
        if vector & 1:
            image ^= basis
        vector >>= 1
    return image


def images(bases: Iterable[int]) -> list[int]:
    """`apply(bases, n)` for every n, in order."""
    found = [0]
    for basis in bases:
        found += [image ^ basis for image in found]
    return found


def union(vectors: Iterable[int]) -> int:
    """The bits that are set in any of the vectors."""
    bits = 0
    for vector in vectors:
        bits |= vector
    return bits


def flat_index(shape: Shape, point: Sequence[int]) -> int:
    index = 0
    for size, coordinate in zip(shape, point):
        index = index * size + coordinate
    return index


def coordinates(shape: Shape, index: int) -> tuple[int, ...]:
    point = []
    for size in reversed(shape):
        index, coordinate = divmod(index, size)
        point.append(coordinate)
    return tuple(reversed(point))


def stride(shape: Shape, dim: int) -> int:
    """The flat index of one step along `dim`."""
    return 1 << sum(map(log2, shape[dim + 1 :]))


def dim_mask(shape: Shape, dim: int) -> int:
    """The bits of a flat index that hold coordinate `dim`."""
    return (shape[dim] - 1) * stride(shape, dim)


class Span:
    """All XORs of some vectors, kept in echelon form so that membership and inverses are quick."""

    def __init__(self, vectors: Iterable[int] = ()) -> None:
        # By bit length: a member of the span, and which of the given vectors XOR to it.
        self._rows: dict[int, tuple[int, int]] = {}
        self._given = 0
        self.kernel: list[int] = []
        """A basis of the selections of given vectors that XOR to zero."""
        for vector in vectors:
            self.add(vector)

    @property
    def dimension(self) -> int:
        return len(self._rows)

    def add(self, vector: int) -> bool:
        """Add a vector, and say whether that made the span larger."""
        rest, selection = self._reduce(vector)
        selection |= 1 << self._given
        self._given += 1
        if rest:
            self._rows[rest.bit_length()] = rest, selection
        else:
            self.kernel.append(selection)
        return rest != 0

    def extend(self, vectors: Iterable[int]) -> Bases:
        """Add the vectors in turn, and return those that made the span larger."""
        return tuple(vector for vector in vectors if self.add(vector))

    def __contains__(self, vector: int) -> bool:
        return self._reduce(vector)[0] == 0

    def preimage(self, vector: int) -> int:
        """Which given vectors XOR to `vector`, as a bit mask. Of dependent ones, the earliest are used."""
        rest, selection = self._reduce(vector)
        if rest:
            raise ValueError(f"{vector} is not in the span")
        return selection

    def _reduce(self, vector: int) -> tuple[int, int]:
        selection = 0
        while row := self._rows.get(vector.bit_length()):
            vector ^= row[0]
            selection ^= row[1]
        return vector, selection


def intersection(first: Sequence[int], second: Sequence[int]) -> Bases:
    """A basis of the vectors that lie in both spans."""
    common = (apply(first, selection) for selection in Span([*first, *second]).kernel)
    return Span().extend(common)
