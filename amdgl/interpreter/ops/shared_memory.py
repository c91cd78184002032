"""Buffers in LDS, their views, and accesses to them."""

import numpy as np

from amdgl.diagnostics import HazardError
from amdgl.dialects import amdg, ttg
from amdgl.dialects.op import Op
from amdgl.dialects.queries import attribute_of, num_ctas_of
from amdgl.dialects.types import shape_of
from amdgl.interpreter.formats import Array, join_nibbles, split_nibbles, uniform
from amdgl.interpreter.lds import View
from amdgl.interpreter.ops.global_memory import read_modify_write, write
from amdgl.interpreter.ops.tensors import box, take_along
from amdgl.interpreter.warps import Warps, interprets


@interprets(ttg.LocalAllocOp, amdg.AllocBarrierOp)
def allocate(warps: Warps, op: ttg.LocalAllocOp | amdg.AllocBarrierOp, values: Array | None = None) -> View:
    """A buffer that has its address shares bytes with others, so that a faulty allocation shows."""
    starts = attribute_of(op, "allocation.offset")
    if starts is not None and warps.program.lds.size:
        view = View.at(warps.program.lds, np.atleast_1d(starts).tolist(), op.result.type)
    else:
        view = View.of_new_buffer(op.result.type, num_ctas_of(op))
    if values is not None:
        view.elements().write(values)
    return view


@interprets(ttg.MemDescIndexOp)
def index(warps: Warps, op: Op, view: View, stage: Array) -> View:
    if not 0 <= (number := uniform(stage)) < len(view.addresses):
        raise HazardError("out-of-bounds", f"takes buffer {number} of {len(view.addresses)} in LDS")
    return view.showing(view.addresses[number])


@interprets(ttg.MemDescSubsliceOp)
def subslice(warps: Warps, op: ttg.MemDescSubsliceOp, view: View) -> View:
    return view.showing(view.addresses[box(op.offsets, shape_of(op.result.type))])


@interprets(ttg.MemDescTransOp)
def transpose(warps: Warps, op: ttg.MemDescTransOp, view: View) -> View:
    return view.showing(view.addresses.transpose(op.order))


@interprets(ttg.MemDescReshapeOp)
def reshape(warps: Warps, op: ttg.MemDescReshapeOp, view: View) -> View:
    return view.showing(view.addresses.reshape(shape_of(op.result.type)))


@interprets(ttg.MemDescReinterpretOp)
def reinterpret(warps: Warps, op: ttg.MemDescReinterpretOp, view: View) -> View:
    return View.at(view.lds, [view.start], op.result.type)


@interprets(ttg.LocalLoadOp)
def load(warps: Warps, op: Op, view: View, token: object) -> Array:
    return view.elements().read()


@interprets(amdg.LocalLoadPackedTransposedOp)
def load_packed_transposed(warps: Warps, op: Op, view: View, token: object) -> Array:
    packed, shape = view.elements().read(), shape_of(op.results[0].type)
    k_axis, other_axis = (-1, -2) if shape[-1] < packed.shape[-1] else (-2, -1)
    return join_nibbles(split_nibbles(packed, other_axis), k_axis)


@interprets(ttg.LocalStoreOp)
def store(warps: Warps, op: Op, values: Array, view: View) -> None:
    view.elements().write(values)


def _picked(view: View, indices: Array, axis: int) -> View:
    return view.showing(take_along(view.addresses, indices, axis))


@interprets(ttg.LocalGatherOp)
def gather(warps: Warps, op: ttg.LocalGatherOp, view: View, indices: Array, token: object) -> Array:
    return _picked(view, indices, op.axis).elements().read()


@interprets(ttg.LocalScatterOp)
def scatter(
    warps: Warps, op: ttg.LocalScatterOp, view: View, values: Array, indices: Array, token: object
) -> None:
    write(warps, _picked(view, indices, op.axis).elements(), values)


@interprets(ttg.LocalAtomicScatterRMWOp)
def atomic(
    warps: Warps,
    op: ttg.LocalAtomicScatterRMWOp,
    view: View,
    values: Array,
    indices: Array,
    mask: Array | None,
) -> Array:
    return read_modify_write(_picked(view, indices, op.axis).elements(mask), op.atomic_rmw_op, values)
