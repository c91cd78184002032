"""Which types are valid, and which layouts suit the threads that run an op."""

from math import prod
from typing import NamedTuple

from xdsl.dialects.builtin import IntegerType, Signedness, TensorType
from xdsl.ir import Attribute

from amdgl.diagnostics import CompileError
from amdgl.dialects import limits
from amdgl.dialects.queries import layout_of, shared_layout_of
from amdgl.dialects.types import (
    NO_ENCODING,
    MemDescType,
    TensorDescType,
    bit_width,
    element_type,
    encoding_of,
)
from amdgl.dialects.verifiers.base import require
from amdgl.layouts.encodings import SharedEncoding, is_power_of_two


class Launch(NamedTuple):
    """The threads that run an op."""

    warp_size: int
    num_warps: int
    num_ctas: int


def check_type(of: Attribute, launch: Launch | None) -> None:
    """Without a launch, a layout may be for any number of threads."""
    element = element_type(of)
    if isinstance(element, IntegerType):
        require(element.bitwidth in (1, 4, 8, 16, 32, 64), "an integer has 1, 4, 8, 16, 32 or 64 bits")
        is_signless = element.signedness.data == Signedness.SIGNLESS
        require(
            is_signless or isinstance(of, TensorDescType), "only a descriptor's elements have a signedness"
        )
    if isinstance(of, TensorType):
        _check_tensor(of, launch)
    elif isinstance(of, MemDescType):
        check_memdesc(of)
        if launch:
            _require_count("workgroups in a cluster", len(shared_layout_of(of).block), launch.num_ctas)
    elif isinstance(of, TensorDescType):
        require(of.shape, "a descriptor's block has at least one dimension")
        _check_shape(of.shape)
        is_shared = of.encoding == NO_ENCODING or isinstance(encoding_of(of), SharedEncoding)
        require(is_shared, "a descriptor's layout must be a shared one")


def _check_shape(shape: tuple[int, ...]) -> None:
    require(
        all(map(is_power_of_two, shape)), "every dimension must be a power of two; pad it, and mask the rest"
    )
    require(
        prod(shape) <= limits.MAX_TYPE_ELEMENTS, f"a type has at most {limits.MAX_TYPE_ELEMENTS} elements"
    )


def _check_tensor(of: TensorType, launch: Launch | None) -> None:
    _check_shape(of.get_shape())
    if of.encoding == NO_ENCODING:
        return
    require(encoding_of(of), "a tensor's encoding must be a distributed layout")
    layout = layout_of(of)
    if launch:
        _require_count("threads in a warp", len(layout.lane), launch.warp_size)
        _require_count("warps", len(layout.warp), launch.num_warps)
        _require_count("workgroups in a cluster", len(layout.block), launch.num_ctas)


_COUNTED_BY = {
    "threads in a warp": "ttg.threads-per-warp",
    "warps": "ttg.num-warps",
    "workgroups in a cluster": "ttg.num-ctas",
}


def _require_count(what: str, bits: int, actual: int) -> None:
    if 1 << bits != actual:
        raise CompileError(
            f"its layout is for {1 << bits} {what}, but there are {actual} here ({_COUNTED_BY[what]})"
        )


def check_memdesc(of: MemDescType) -> None:
    require(isinstance(encoding_of(of), SharedEncoding), "a memdesc's encoding must be a shared layout")
    require(bit_width(of) == 1 or bit_width(of) >= 8, "a memdesc's elements have 1 bit, or at least 8")
    require(of.shape and all(size > 0 for size in of.shape + of.alloc_shape), "a memdesc cannot be empty")
    fits = all(size <= whole for size, whole in zip(reversed(of.shape), reversed(of.alloc_shape)))
    require(
        fits and len(of.shape) <= len(of.alloc_shape), "a memdesc's shape must fit inside its alloc shape"
    )
    require(prod(of.alloc_shape) <= limits.MAX_TYPE_ELEMENTS, "the buffer is far larger than LDS")
    shared_layout_of(of)
