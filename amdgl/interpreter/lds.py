"""Views of LDS, and the barriers that live in it."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from math import prod

import numpy as np

from amdgl.diagnostics import HazardError
from amdgl.dialects.queries import shared_layout_of
from amdgl.dialects.types import MemDescType, byte_width
from amdgl.interpreter.formats import Array, DType, dtype_of
from amdgl.interpreter.memory import Bytes, Elements, elements_at


@dataclass(eq=False)
class Barrier:
    count: int | None
    """The arrivals that end a phase; None for one from each of `threads`."""
    threads: int
    phase: int = 0
    arrived: int = 0

    @property
    def missing(self) -> int:
        return (self.count or self.threads) - self.arrived

    def arrive(self, arrivals: int) -> None:
        self.arrived += arrivals
        while self.missing <= 0:
            self.phase, self.arrived = self.phase + 1, -self.missing


@dataclass(eq=False)
class Lds:
    """The same number of bytes in each workgroup of a cluster: all of its LDS, or one buffer."""

    size: int
    workgroups: int
    barriers: dict[int, Barrier] = field(default_factory=dict)
    bytes: Bytes = field(init=False)

    def __post_init__(self) -> None:
        self.bytes = Bytes(self.size * self.workgroups)


@lru_cache(maxsize=256)
def _places(type: MemDescType) -> tuple[Array, Array, Array]:
    """For each element of a whole buffer: its byte within its partition, the partition and the workgroup."""
    layout = shared_layout_of(type)
    places = np.zeros((1, 3), np.int64)
    for bit in range(prod(layout.view_shape).bit_length() - 1):
        places = np.concatenate([places, places ^ layout.place(1 << bit)])
    offset, partition, workgroup = places.T
    stages = np.arange(prod(type.shape) // len(places))[:, None]
    byte = (stages * layout.stage_stride + layout.padded(offset)) * byte_width(type)  # type: ignore[arg-type]
    byte, partition, workgroup = np.broadcast_arrays(byte, partition, workgroup)
    return byte.reshape(type.shape), partition.reshape(type.shape), workgroup.reshape(type.shape)


@dataclass(frozen=True, eq=False)
class View:
    """The value of a memdesc."""

    lds: Lds
    dtype: DType
    addresses: Array
    """Of each element, in bytes. One workgroup's LDS follows another's."""

    @staticmethod
    def at(lds: Lds, starts: list[int], type: MemDescType) -> "View":
        """A buffer whose partitions start at these addresses."""
        byte, partition, workgroup = _places(type)
        within = np.array(starts)[partition] + byte
        if within.min() < 0 or within.max() + byte_width(type) > lds.size:
            raise HazardError(
                "out-of-bounds", f"has a buffer that does not lie within {lds.size} bytes of LDS"
            )
        return View(lds, dtype_of(type), workgroup * lds.size + within)

    @staticmethod
    def of_new_buffer(type: MemDescType, workgroups: int) -> "View":
        size = int(_places(type)[0].max()) + byte_width(type)
        starts = [size * partition for partition in range(shared_layout_of(type).num_partitions)]
        return View.at(Lds(size * len(starts), workgroups), starts, type)

    def showing(self, addresses: Array) -> "View":
        return replace(self, addresses=addresses)

    def elements(self, mask: Array | None = None) -> Elements:
        return elements_at(self.lds.bytes, self.dtype, self.addresses, mask)

    @property
    def start(self) -> int:
        return int(self.addresses.min())

    @property
    def barrier(self) -> Barrier:
        if self.start not in self.lds.barriers:
            raise HazardError("uninitialized", "uses an LDS barrier that is not initialized")
        return self.lds.barriers[self.start]
