"""Tensor descriptors: the accesses of `tt`, and the transfers of the tensor data mover."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np
from xdsl.dialects.builtin import Signedness
from xdsl.ir import SSAValue

from amdgl.dialects import amdg, tt
from amdgl.dialects.effects import Queue
from amdgl.dialects.op import Op
from amdgl.dialects.queries import layout_of
from amdgl.dialects.types import TensorDescType, bit_width, element_type, shape_of
from amdgl.interpreter.copies import Token
from amdgl.interpreter.formats import Array, DType, dtype_of, uniform, unsigned
from amdgl.interpreter.lds import View
from amdgl.interpreter.memory import Elements
from amdgl.interpreter.ops.global_memory import read_modify_write
from amdgl.interpreter.warps import Warps, interprets

Scalars = tuple[Array, ...]
_ROW_INDEX_BITS = 256
"""What one gather or scatter instruction has room for."""
_PREFETCH_BYTES = 256


@dataclass(frozen=True)
class Descriptor:
    """A place in a tensor. Along each dimension, the tensor has the coordinates from a low up to a high."""

    dtype: DType
    block: tuple[int, ...]
    address: int
    strides: Sequence[int]
    lows: Sequence[int]
    highs: Sequence[int]
    padding: str
    is_enabled: bool = True

    @staticmethod
    def of_tensor(
        type: TensorDescType, address: int, shape: Sequence[int], strides: Sequence[int], padding: str
    ) -> "Descriptor":
        return Descriptor(dtype_of(type), type.shape, address, strides, [0] * len(shape), shape, padding)

    def moved(self, offsets: Sequence[int]) -> "Descriptor":
        """Its bounds move with it."""
        distance = sum(offset * stride for offset, stride in zip(offsets, self.strides))
        return replace(self, address=self.address + distance * self.dtype.itemsize)

    def at(self, offsets: Sequence[int]) -> "Descriptor":
        """Another place in the same tensor."""
        lows, highs = (np.subtract(bounds, offsets).tolist() for bounds in (self.lows, self.highs))
        return replace(self.moved(offsets), lows=lows, highs=highs)

    def reach(self, lines: Sequence[Array]) -> tuple[Array, Array]:
        """For coordinates along each dimension: how many elements away each point is, and if it is inside."""
        distances, is_inside = np.zeros((), np.int64), np.array(True)
        for line, stride, low, high in zip(np.ix_(*lines), self.strides, self.lows, self.highs):
            distances, is_inside = distances + line * stride, is_inside & (low <= line) & (line < high)
        return distances, is_inside

    def elements(self, warps: Warps, rows: Array | None = None, writes: bool = False) -> Elements:
        """Those of the block, or of some rows with the block's width."""
        lines = list(map(np.arange, self.block))
        if rows is not None:
            lines[0] = rows.astype(np.int64)
        distances, is_inside = self.reach(lines)
        pointers = np.uint64(self.address % 2**64) + (distances * self.dtype.itemsize).astype(np.uint64)
        return warps.memory.at(pointers, self.dtype, is_inside & self.is_enabled, writes)

    def read(self, elements: Elements) -> Array:
        pads_with_nan = self.padding == "nan" and self.dtype.kind not in "iub"
        return elements.read(np.array(np.nan) if pads_with_nan else None)


def _numbers(scalars: Scalars) -> list[int]:
    return list(map(uniform, scalars))


@interprets(tt.MakeTensorDescOp)
def make(warps: Warps, op: tt.MakeTensorDescOp, base: Array, shape: Scalars, strides: Scalars) -> Descriptor:
    return Descriptor.of_tensor(op.result.type, uniform(base), _numbers(shape), _numbers(strides), op.padding)


@interprets(amdg.UpdateTensorDescriptorOp)
def update(
    warps: Warps,
    op: amdg.UpdateTensorDescriptorOp,
    descriptor: Descriptor,
    offsets: Scalars,
    bounds: Scalars,
    predicate: Array | None,
) -> Descriptor:
    if steps := _numbers(offsets):
        descriptor = descriptor.at(steps) if op.clamp_bounds else descriptor.moved(steps)
        if op.clamp_bounds and min(steps) < 0 and amdg.SIGNED_OFFSETS not in op.attributes:
            highs = [0 if step < 0 else high for step, high in zip(steps, descriptor.highs)]
            descriptor = replace(descriptor, lows=[0] * len(highs), highs=highs)
    if bounds:
        descriptor = replace(descriptor, lows=[0] * len(bounds), highs=_numbers(bounds))
    return descriptor if predicate is None else replace(descriptor, is_enabled=uniform(predicate) != 0)


@interprets(tt.DescriptorLoadOp)
def load(warps: Warps, op: tt.DescriptorLoadOp, descriptor: Descriptor, indices: Scalars) -> Array:
    return descriptor.read(descriptor.at(_numbers(indices)).elements(warps)).reshape(shape_of(op.result.type))


@interprets(tt.DescriptorStoreOp)
def store(warps: Warps, op: Op, descriptor: Descriptor, values: Array, indices: Scalars) -> None:
    descriptor.at(_numbers(indices)).elements(warps, writes=True).write(values.reshape(descriptor.block))


@interprets(tt.DescriptorReduceOp)
def reduce(
    warps: Warps, op: tt.DescriptorReduceOp, descriptor: Descriptor, values: Array, indices: Scalars
) -> None:
    signedness = getattr(element_type(op.desc.type), "signedness", None)
    is_unsigned = signedness is not None and signedness.data == Signedness.UNSIGNED
    operation = f"u{op.kind}" if is_unsigned and op.kind in ("min", "max") else op.kind
    elements = descriptor.at(_numbers(indices)).elements(warps, writes=True)
    read_modify_write(elements, operation, values.reshape(descriptor.block))


@interprets(tt.DescriptorGatherOp)
def gather(warps: Warps, op: Op, descriptor: Descriptor, rows: Array, column: Array) -> Array:
    return descriptor.read(descriptor.at([0, uniform(column)]).elements(warps, rows))


@interprets(tt.DescriptorScatterOp)
def scatter(warps: Warps, op: Op, descriptor: Descriptor, rows: Array, column: Array, values: Array) -> None:
    descriptor.at([0, uniform(column)]).elements(warps, rows, writes=True).write(values)


@dataclass(frozen=True)
class _Transfer:
    descriptor: Descriptor
    in_tensor: Elements
    in_lds: Elements
    is_load: bool

    @staticmethod
    def of(
        warps: Warps, descriptor: Descriptor, view: View, is_load: bool, rows: Array | None = None
    ) -> "_Transfer":
        in_tensor = descriptor.elements(warps, None if rows is None else unsigned(rows), writes=not is_load)
        addresses = view.addresses if rows is None else view.addresses[: len(rows)]
        in_lds = view.showing(addresses.reshape(in_tensor.active.shape)).elements(
            np.array(descriptor.is_enabled)
        )
        if is_load:
            in_lds.spoil()
        return _Transfer(descriptor, in_tensor, in_lds, is_load)

    def move(self) -> None:
        if self.is_load:
            self.in_lds.write(self.descriptor.read(self.in_tensor))
        else:
            self.in_tensor.write(self.in_lds.read())


def _start(
    warps: Warps, transfers: Sequence[_Transfer], barrier: View | None = None, arrivals: int = 0
) -> Token:
    """Each op is a group of its own."""
    queue, first = warps.queues[Queue.TDM], transfers[0]
    arrives_at = barrier.barrier if barrier and first.descriptor.is_enabled else None

    def move() -> None:
        for transfer in transfers:
            transfer.move()

    queue.start(first.is_load, move, arrives_at, arrivals)
    return queue.commit()


def _moving_warps(warps: Warps, view: View, hint: int | None = None) -> int:
    """Each arrives once. Together they move the part of the block that is their workgroup's."""
    elements = int(np.count_nonzero(view.addresses < view.lds.size))
    return min(warps.count if hint is None else hint.bit_count(), elements)


def _row_instructions(rows: SSAValue) -> int:
    """Each arrives once. It takes as many of a wave's rows as are neighbours and fit."""
    layout, at_once = layout_of(rows.type), 1
    for basis in layout.register:
        if basis != at_once or at_once * bit_width(rows.type) == _ROW_INDEX_BITS:
            break
        at_once *= 2
    return layout.num_registers // at_once * prod(2 for basis in layout.warp if basis)


@interprets(amdg.AsyncTDMCopyGlobalToLocalOp)
def start_load(
    warps: Warps,
    op: amdg.AsyncTDMCopyGlobalToLocalOp,
    descriptor: Descriptor,
    view: View,
    barrier: View | None,
) -> Token:
    transfer = _Transfer.of(warps, descriptor, view, is_load=True)
    return _start(warps, [transfer], barrier, _moving_warps(warps, view, op.warp_used_hint))


@interprets(amdg.AsyncTDMFusedCopyGlobalToLocalOp)
def start_loads(warps: Warps, op: Op, descriptors: tuple[Descriptor, ...], views: tuple[View, ...]) -> Token:
    return _start(warps, [_Transfer.of(warps, *pair, is_load=True) for pair in zip(descriptors, views)])


@interprets(amdg.AsyncTDMCopyLocalToGlobalOp)
def start_store(warps: Warps, op: Op, descriptor: Descriptor, view: View, barrier: View | None) -> Token:
    transfer = _Transfer.of(warps, descriptor, view, is_load=False)
    return _start(warps, [transfer], barrier, _moving_warps(warps, view))


@interprets(amdg.AsyncTDMGatherOp, amdg.AsyncTDMScatterOp)
def start_rows(
    warps: Warps, op: Op, descriptor: Descriptor, rows: Array, view: View, barrier: View | None
) -> Token:
    transfer = _Transfer.of(warps, descriptor, view, isinstance(op, amdg.AsyncTDMGatherOp), rows)
    return _start(warps, [transfer], barrier, _row_instructions(op.operands[1]))


@interprets(amdg.TDMPrefetchOp)
def prefetch(
    warps: Warps, op: amdg.TDMPrefetchOp, descriptor: Descriptor, indices: Scalars, predicate: Array
) -> Array | None:
    """It changes nothing, but may say how many elements away each line that it asks for is."""
    if not op.results:
        return None
    lines = list(map(np.arange, shape_of(op.results[0].type)))
    lines[-1] *= _PREFETCH_BYTES // descriptor.dtype.itemsize
    distances, is_inside = descriptor.reach([line + start for line, start in zip(lines, _numbers(indices))])
    return np.where((is_inside | op.speculative) & bool(uniform(predicate)), distances, 0)
