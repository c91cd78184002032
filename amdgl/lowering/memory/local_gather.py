"""LDS accesses in which one coordinate of each element is a run-time index.

The layout is linear in the index too, so the index's part of the position is XORed in like the thread's.
Only the bits that the axis has are read: an index out of range wraps around, and stays in the view.
"""

from functools import partial

from xdsl.ir import SSAValue

from amdgl.dialects import ttg
from amdgl.dialects.queries import bit_width, element_type, error, layout_of
from amdgl.layouts.algebra import dim_mask, flat_index, images, set_bits
from amdgl.lowering.builder.values import I32, Value, stored_type
from amdgl.lowering.context import Context, lowers
from amdgl.lowering.memory.atomics import atomic_operation, checked_repeats, share_result
from amdgl.lowering.memory.shared_memory import SharedView
from amdgl.lowering.types import scalar_type


def _pointers(ctx: Context, memdesc: SSAValue, indices: SSAValue, axis: int) -> list[Value]:
    build, view, layout = ctx.build, SharedView.of(ctx, memdesc), layout_of(indices.type)
    shape = view.layout.view_shape

    def off_axis(index: int) -> int:
        return flat_index(
            shape, [0 if dim == axis else at for dim, at in enumerate(layout.coordinates(index))]
        )

    thread = view.thread_position(view.layout.positions(layout.mapped(shape, off_axis)))
    along_axis = view.layout.local_positions(set_bits(dim_mask(shape, axis)))
    by_index = [basis * view.element_bytes for basis in along_axis]
    by_register = images(view.layout.local_positions(map(off_axis, layout.register)))
    pointers = []
    for index, step in zip(ctx[indices], by_register, strict=True):
        (address,) = view.locate(build.xor(thread, ctx.apply(by_index, build.zext(index, I32))), [step])
        pointers.append(ctx.lds_pointer(address))
    return pointers


@lowers(ttg.LocalGatherOp)
def lower_gather(ctx: Context, op: ttg.LocalGatherOp) -> None:
    element = scalar_type(op.result.type)
    loaded = (
        ctx.build.load(stored_type(element), each) for each in _pointers(ctx, op.src, op.indices, op.axis)
    )
    ctx[op.result] = [ctx.build.from_stored(value, element) for value in loaded]


@lowers(ttg.LocalScatterOp)
def lower_scatter(ctx: Context, op: ttg.LocalScatterOp) -> None:
    for value, pointer in zip(ctx[op.values], _pointers(ctx, op.dst, op.indices, op.axis), strict=True):
        ctx.build.store(ctx.build.to_stored(value), pointer)


@lowers(ttg.LocalAtomicScatterRMWOp)
def lower_atomic_scatter(ctx: Context, op: ttg.LocalAtomicScatterRMWOp) -> None:
    """Of the threads of a workgroup that hold the same element, the first performs the atomic."""
    build, element, operation = ctx.build, scalar_type(op.result.type), atomic_operation(op)
    if bit_width(op.result.type) < 8:
        raise error(op, f"there are no atomics on {element_type(op.result.type)}")
    is_first = ctx.is_first(*checked_repeats(ctx, op, op.result.type)[:2])
    values, pointers = ctx[op.values], _pointers(ctx, op.dst, op.indices, op.axis)
    by_mask: dict[Value, list[int]] = {}
    for register in range(len(values)):
        mask = build.all_of(is_first, ctx[op.mask][register] if op.mask else None)
        by_mask.setdefault(mask, []).append(register)

    def perform(registers: list[int]) -> list[Value]:
        return [
            build.atomic_rmw(operation, pointers[each], values[each], "monotonic", "workgroup")
            for each in registers
        ]

    results = [build.const(element, 0)] * len(values)
    for mask, registers in by_mask.items():
        found = build.guarded(mask, partial(perform, registers), [results[each] for each in registers])
        for register, value in zip(registers, found):
            results[register] = value
    ctx[op.result] = share_result(ctx, op, results)
