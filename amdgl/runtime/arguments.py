"""Checks a launch's arguments and packs them as Triton's launcher does.

A `TensorDescriptor` stands for several of the kernel's parameters; every other argument for one. Two
scratch pointers, which stay null, follow the last.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np

from amdgl.diagnostics import SimulationError
from amdgl.runtime.kernel import Metadata, Parameter, TdmTile, TensorDescriptor
from amdgl.runtime.tensors import FLOAT_TYPES, array_of, from_torch, reach

SCRATCH_POINTERS = 2
MAX_DESCRIPTOR_RANK = 5

# Where each dimension's field starts in the 640 bits of a TDM descriptor, innermost first.
_SIZE_BITS = (176, 208, 384, 416, 560)
_TILE_BITS = (240, 256, 272, 496, 592)
_STRIDE_BITS = (None, 288, 336, 448, 512)


class HostAddress(int):
    """A pointer into one of the arrays that are `mapped` for a launch."""


@dataclass(frozen=True)
class Slot:
    """The room that the code object gives one parameter."""

    size: int
    is_pointer: bool


@dataclass(frozen=True)
class Argument:
    """The value of one parameter."""

    name: str
    value: Any
    parameter: Parameter | None
    slot: Slot
    tile: TdmTile | None = None
    """For a TDM descriptor, its entry in `Metadata.tensordesc_meta`."""

    @property
    def array(self) -> np.ndarray | None:
        """What the kernel may access through this argument: for a torch tensor, its whole storage."""
        array = array_of(self.value)
        return None if array is None else reach(array)

    def error(self, complaint: str) -> SimulationError:
        return SimulationError(f"{self.name} {complaint}")


def bind_arguments(metadata: Metadata, slots: Sequence[Slot], given: Sequence[object]) -> list[Argument]:
    """Pair the caller's arguments with the kernel's parameters."""
    values = list(_expand_descriptors(given, metadata.tensordesc_meta))
    parameters = metadata.parameters
    has_scratch = len(slots) >= SCRATCH_POINTERS and all(
        slot.is_pointer for slot in slots[-SCRATCH_POINTERS:]
    )
    if parameters is not None:
        wanted = len(parameters)
    else:
        wanted = len(slots) - SCRATCH_POINTERS if has_scratch and len(values) != len(slots) else len(slots)
    if len(values) != wanted:
        listing = ", ".join(f"{each.name}: {each.type}" for each in parameters or ())
        expanded = f", which stand for {len(values)}" if len(values) != len(given) else ""
        raise SimulationError(
            f"{metadata.name}({listing or '...'}) takes {wanted} arguments; got {len(given)}{expanded}"
        )
    if wanted > len(slots):
        raise SimulationError(f"the metadata names {wanted} parameters, but the code has {len(slots)}")
    arguments = []
    for index, ((position, value, tile), slot) in enumerate(zip(values, slots)):
        parameter = parameters[index] if parameters else None
        name = f"argument '{parameter.name}'" if parameter else f"argument {position + 1}"
        arguments.append(Argument(name, value, parameter, slot, tile))
    _check_noalias(arguments)
    return arguments


def _check_noalias(arguments: Sequence[Argument]) -> None:
    arrays = [(each, array) for each in arguments if (array := array_of(each.value)) is not None]
    for (argument, array), (other, other_array) in permutations(arrays, 2):
        if argument.parameter and argument.parameter.noalias and np.shares_memory(array, other_array):
            raise argument.error(f"was compiled as noalias, but overlaps {other.name}")


def _expand_descriptors(
    given: Sequence[object], tiles: Sequence[TdmTile]
) -> Iterator[tuple[int, object, TdmTile | None]]:
    """Give each parameter's value, with the position of the argument that it comes from."""
    remaining_tiles = iter(tiles)
    for position, value in enumerate(map(from_torch, given)):
        if not isinstance(value, TensorDescriptor):
            yield position, value, None
            continue
        if not isinstance(value.base, np.ndarray):
            raise SimulationError(
                f"the base of the descriptor in argument {position + 1} must be an array or a tensor"
            )
        geometry = [*value.shape, *value.strides]
        if tile := next(remaining_tiles, None):
            yield position, value, tile
        else:  # Without TDM the kernel takes the descriptor's fields one by one.
            for part in (value.base, *geometry, value.padding == "nan", False):
                yield position, part, None
        for part in geometry:
            yield position, part, None


def pack_argument(argument: Argument, num_warps: int, address_of: Callable[[np.ndarray], int]) -> bytes:
    """The bytes that the kernel gets. `address_of` says where an `Argument.array` lies on the device."""

    def pointer_to(array: np.ndarray) -> int:
        whole = reach(array)
        return address_of(whole) + array.ctypes.data - whole.ctypes.data

    if argument.tile is not None:
        return _pack_descriptor(argument, argument.tile, num_warps, pointer_to(argument.value.base))
    declared = argument.parameter.type if argument.parameter else ""
    if declared.startswith("tensordesc") or argument.slot.size > 8:
        raise argument.error(f"must be a TensorDescriptor; got {_describe(argument.value)}")
    if declared.startswith("*") or (not declared and argument.slot.is_pointer):
        return _pack_pointer(argument, declared[1:], pointer_to)
    return _pack_scalar(argument, declared)


def _describe(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype}"
    return f"the {type(value).__name__} {value!s}" if np.isscalar(value) else f"a {type(value).__name__}"


def _check_elements(argument: Argument, array: np.ndarray, element: str) -> None:
    dtype = array.dtype
    if dtype.hasobject or not dtype.isnative:
        raise argument.error(f"must be an array of numbers in native byte order; got {_describe(array)}")
    if element in FLOAT_TYPES:
        wanted = FLOAT_TYPES[element]
        # NumPy has no bf16 or fp8 of its own, so their bits may come as unsigned integers.
        as_bits = wanted.isbuiltin != 1 and dtype == np.dtype(f"u{wanted.itemsize}")
        if dtype != wanted and not as_bits:
            raise argument.error(f"must be an array of {wanted}; got {_describe(array)}")
    elif element[1:].isdigit() and (dtype.kind not in "iub" or dtype.itemsize != -(-int(element[1:]) // 8)):
        raise argument.error(f"must be an array of {element[1:]}-bit integers; got {_describe(array)}")


def _check_divisibility(argument: Argument, number: int, what: str) -> None:
    divisibility = argument.parameter.divisibility if argument.parameter else 1
    if number % divisibility:
        raise argument.error(f"was compiled as a multiple of {divisibility}, which {what} is not")


def _pack_pointer(argument: Argument, element: str, address_of: Callable[[np.ndarray], int]) -> bytes:
    if argument.value is None:
        return bytes(8)
    if isinstance(argument.value, HostAddress):
        _check_divisibility(argument, argument.value, "the address")
        return argument.value.to_bytes(8, "little")
    if not isinstance(argument.value, np.ndarray):
        raise argument.error(
            f"is a pointer and must be a NumPy array or a tensor; got {_describe(argument.value)}"
        )
    _check_elements(argument, argument.value, element)
    address = address_of(argument.value)
    _check_divisibility(argument, address, "its offset in the array that it overlaps")
    return address.to_bytes(8, "little")


def _pack_scalar(argument: Argument, declared: str) -> bytes:
    value, size = argument.value, argument.slot.size
    is_integer = isinstance(value, int | np.integer | np.bool_)
    is_float = isinstance(value, float) or (
        isinstance(value, np.generic) and value.dtype in FLOAT_TYPES.values()
    )
    if not is_integer and not is_float:
        raise argument.error(f"must be a number; got {_describe(value)}")
    if is_float and not declared:  # Another compiler's code gives only the size.
        if isinstance(value, np.generic) and value.itemsize == size:
            return value.tobytes()
        declared = f"fp{8 * size}"
    if declared in FLOAT_TYPES:
        with np.errstate(over="ignore"):
            return np.array(float(value)).astype(FLOAT_TYPES[declared]).tobytes().ljust(size, b"\0")
    if not is_integer:
        raise argument.error(f"must be an integer; got {_describe(value)}")
    number, bits = int(value), int(declared[1:]) if declared[1:].isdigit() else 8 * size
    if not -(1 << bits - 1) <= number < 1 << bits:
        raise argument.error(f"has {bits} bits, which cannot hold {number}")
    _check_divisibility(argument, number, str(number))
    return (number % (1 << bits)).to_bytes(size, "little")


def _share_of_one_warp(block_shape: Sequence[int], num_warps: int) -> list[int]:
    """Warps halve the outermost dimensions first; any that are left over go to the innermost."""
    share = []
    for axis, extent in enumerate(block_shape):
        is_innermost = axis == len(block_shape) - 1
        warps = num_warps if is_innermost else min(num_warps, 1 << extent.bit_length() - 1)
        share.append(-(-extent // warps))
        num_warps //= warps
    return share


def _check_descriptor(argument: Argument, tile: TdmTile) -> None:
    descriptor: TensorDescriptor = argument.value
    base, block_shape = descriptor.base, list(tile["block_size"])
    declared = argument.parameter.type if argument.parameter else "tensordesc<"
    if not declared.startswith("tensordesc<") or argument.slot.size <= 8:
        raise argument.error("is not a descriptor parameter, but got a TensorDescriptor")
    _check_elements(argument, base, declared.removeprefix("tensordesc<").partition("[")[0])
    if base.itemsize * 8 != tile["elem_bits"]:
        raise argument.error(f"must have elements of {tile['elem_bits']} bits; got {_describe(base)}")
    # A cluster splits the block, so the metadata may hold a part of it.
    whole = list(descriptor.block_shape)
    if len(whole) != len(block_shape) or any(extent % part for extent, part in zip(whole, block_shape)):
        raise argument.error(f"was compiled for the block shape {block_shape}; got {whole}")
    if base.ndim != len(block_shape) or not 1 <= base.ndim <= MAX_DESCRIPTOR_RANK:
        raise argument.error(f"must have a base of rank {len(block_shape)}; got the shape {base.shape}")
    if base.shape[-1] > 1 and base.strides[-1] != base.itemsize:
        raise argument.error("must be contiguous in its last dimension")
    if any(stride % base.itemsize or not 0 <= stride // base.itemsize < 1 << 48 for stride in base.strides):
        raise argument.error(f"has the byte strides {base.strides}; TDM takes 0 to 2**48 - 1 whole elements")
    if descriptor.padding != "zero":
        raise argument.error(f"asks for '{descriptor.padding}' padding, but TDM fills with zeros only")


def _pack_descriptor(argument: Argument, tile: TdmTile, num_warps: int, address: int) -> bytes:
    _check_descriptor(argument, tile)
    descriptor: TensorDescriptor = argument.value
    element_bytes = descriptor.base.itemsize
    fields = [  # name, first bit, width, value
        ("switch", 0, 2, 1),
        ("address", 64, 57, address),
        ("type", 126, 2, 2),
        ("element size", 144, 2, element_bytes.bit_length() - 1),
    ]
    for interval, amount in tile.get("interval_padding_pairs") or ():
        fields += [
            ("padding switch", 148, 1, 1),
            ("padding interval", 150, 3, (interval * element_bytes // 4).bit_length() - 2),
            ("padding amount", 153, 7, amount * element_bytes // 4 - 1),
        ]
    share = _share_of_one_warp(tile["block_size"], num_warps)
    for axis, (size, side, stride) in enumerate(
        zip(descriptor.shape[::-1], share[::-1], descriptor.strides[::-1])
    ):
        fields += [("size", _SIZE_BITS[axis], 32, size), ("block shape", _TILE_BITS[axis], 16, side)]
        if first := _STRIDE_BITS[axis]:
            fields.append(("stride", first, 48, stride))
    packed = 0
    for name, first, width, value in fields:
        if not 0 <= value < 1 << width:
            raise argument.error(f"has a {name} that does not fit the {width} bits of a TDM descriptor")
        packed |= value << first
    if packed >> 8 * argument.slot.size:
        raise argument.error(f"needs more than the {argument.slot.size} bytes that the kernel takes for it")
    return packed.to_bytes(argument.slot.size, "little")
