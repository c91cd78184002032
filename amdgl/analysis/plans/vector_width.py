"""How many elements one instruction can move between a thread's registers and global memory.

A vector is a run of consecutive registers. It moves whole, so its elements must be neighbours in memory,
start at an address that is a multiple of its size, and share one mask value.
"""

from dataclasses import dataclass
from typing import Literal

from xdsl.ir import SSAValue

from amdgl.analysis.axis import AxisAnalysis
from amdgl.analysis.axis.transfer import offset_pointers
from amdgl.diagnostics import counted
from amdgl.layouts import DistributedLayout

Limit = Literal["instruction", "layout", "contiguity", "alignment", "mask"]

EXPLANATIONS: dict[str, tuple[str, str]] = {
    "instruction": ("no instruction moves more than {bits} bits", ""),
    "layout": (
        "the layout gives a thread runs of only {elements}",
        "raise the layout's size per thread along dimension {dimension}",
    ),
    "contiguity": (
        "the addresses are proved contiguous over only {elements}",
        "make dimension {dimension} the one with stride 1, or promise that with max_contiguous",
    ),
    "alignment": (
        "the addresses are proved aligned to only {bytes}",
        "align the pointer and its strides to 16 bytes, or promise that with multiple_of",
    ),
    "mask": (
        "the mask is proved constant over only {elements}",
        "make the mask's bound a known multiple of the vector, or promise that with max_constancy",
    ),
}
"""Each limit's reason and cure."""


@dataclass(frozen=True)
class VectorWidth:
    elements: int
    """Registers `n * elements` and the following `elements - 1` move together."""
    element_bytes: int
    dimension: int
    """The tensor dimension that a vector runs along."""
    limit: Limit
    """What keeps the vector from being wider."""

    @property
    def bits(self) -> int:
        return self.elements * self.element_bytes * 8

    @property
    def reason(self) -> str:
        return EXPLANATIONS[self.limit][0].format(
            elements=counted(self.elements, "element"), bits=self.bits, bytes=counted(self.bits // 8, "byte")
        )

    @property
    def cure(self) -> str:
        return EXPLANATIONS[self.limit][1].format(dimension=self.dimension)


def vector_width(
    axis: AxisAnalysis,
    layout: DistributedLayout,
    pointer: SSAValue,
    offsets: SSAValue | None = None,
    mask: SSAValue | None = None,
    max_bits: int = 128,
) -> VectorWidth:
    """The widest vector for a tensor of pointers, or for a scalar pointer and a tensor of element offsets."""
    addresses = axis[pointer]
    if offsets is not None:
        addresses = offset_pointers(addresses, axis[offsets], layout.shape or (1,))
    dimension = layout.order[0] if layout.shape else 0
    limits: dict[Limit, int] = {
        "instruction": max(max_bits // (8 * addresses.step), 1),
        "contiguity": addresses.contiguity[dimension],
        "alignment": addresses.aligned_run(dimension),
    }
    if mask is not None:
        limits["mask"] = axis[mask].constancy[dimension]
    # Last, so that it loses a tie: a wider layout is of no use until the addresses allow it.
    limits["layout"] = layout.contiguity(dimension) if layout.shape else 1
    limit = min(limits, key=limits.__getitem__)
    return VectorWidth(limits[limit], addresses.step, dimension, limit)
