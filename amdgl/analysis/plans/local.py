"""The plans of the ops that move a tensor between registers and a memdesc."""

from dataclasses import replace
from functools import lru_cache
from itertools import zip_longest

from xdsl.ir import Operation, SSAValue

from amdgl.analysis.plans.lds_access import LdsAccess, plan_access, plan_transposed
from amdgl.dialects import amdg, ttg
from amdgl.dialects.queries import bit_width, error, layout_of, shared_layout_of, target_of
from amdgl.layouts import DistributedLayout, LayoutError, SharedLayout
from amdgl.layouts.algebra import Bases, Shape, flat_index, stride
from amdgl.layouts.encodings import require
from amdgl.targets import Target


def accessed_values(op: Operation) -> tuple[SSAValue, SSAValue] | None:
    """The tensor and the memdesc of an op that moves one to the other; None for any other op."""
    if isinstance(op, ttg.LocalLoadOp | amdg.LocalLoadPackedTransposedOp):
        return op.result, op.src
    if isinstance(op, ttg.LocalStoreOp):
        return op.src, op.dst
    if isinstance(op, ttg.LocalAllocOp) and op.src is not None:
        return op.src, op.result
    return None


def plan_local_access(op: Operation) -> LdsAccess | None:
    """The instructions of a `local_load`, a `local_store` or a `local_alloc` with a value; else None."""
    values = accessed_values(op)
    if values is None:
        return None
    tensor, memdesc = values
    try:
        layout, shared = layout_of(tensor.type), shared_layout_of(memdesc.type)
        if isinstance(op, amdg.LocalLoadPackedTransposedOp):
            return _plan_packed(layout, shared, target_of(op))
        require(
            layout.shape == shared.view_shape, "this buffer has several stages; pick one with memdesc_index"
        )
        return plan_access(layout, shared, bit_width(tensor.type), target_of(op), tensor.owner is op)
    except LayoutError as problem:
        raise error(op, problem.message) from None


@lru_cache(maxsize=256)
def _plan_packed(layout: DistributedLayout, shared: SharedLayout, target: Target) -> LdsAccess:
    """Plan in 4-bit elements. LDS pairs them along one dimension, and the registers along another."""
    nibbles = tuple(map(max, layout.shape, shared.view_shape))
    in_lds, in_registers = (_doubled_dim(shape, nibbles) for shape in (shared.view_shape, layout.shape))

    def to_nibbles(index: int) -> int:
        point = layout.coordinates(index)
        return flat_index(nibbles, [at << (dim == in_registers) for dim, at in enumerate(point)])

    def to_bytes(index: int) -> int:
        point = unpacked.coordinates(index)
        return flat_index(shared.view_shape, [at >> (dim == in_lds) for dim, at in enumerate(point)])

    def to_positions(bases: Bases, workgroups: Bases = ()) -> Bases:
        positions = shared.local_positions(map(to_bytes, bases), workgroups)
        halves = zip_longest(positions, unpacked.along(bases, in_lds), fillvalue=0)
        return tuple(2 * position + along % 2 for position, along in halves)

    unpacked = layout.mapped(nibbles, to_nibbles)
    register = to_positions((stride(nibbles, in_registers), *unpacked.register))
    thread = (
        to_positions(unpacked.lane),
        to_positions(unpacked.warp),
        to_positions(unpacked.block, shared.block),
    )
    size = shared.num_partitions << len(shared.offset)
    positions = DistributedLayout((2 * size,), register, *thread)
    padding = tuple((2 * interval, 2 * amount) for interval, amount in shared.padding)
    access = plan_transposed(
        positions, replace(shared, offset=(0, *shared.offset), padding=padding), 4, target
    )
    if access is None:
        raise LayoutError(
            f"no 4-bit transposed load of {target.name} fits these layouts: 16 neighbouring lanes must hold "
            "16 elements that are neighbours in LDS"
        )
    # Back to bytes, in which both the addresses and the registers count.
    starts = access.starts.mapped((size,), lambda position: position // 2)
    within, across = (tuple(basis // 2 for basis in bases) for bases in (access.within[1:], access.across))
    return replace(access, shared=shared, element_bits=8, starts=starts, within=within, across=across)


def _doubled_dim(shape: Shape, doubled: Shape) -> int:
    dims = [dim for dim, size in enumerate(shape) if size != doubled[dim]]
    require(len(dims) == 1, "a packed transposed load must double one dimension and halve another")
    return dims[0]
