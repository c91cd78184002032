"""Which padding a descriptor's blocks get in LDS.

TDM cannot swizzle, so padding is the only defence against bank conflicts. Every choice made here is one
that the descriptor's uses can express: the pad fields hold it, and its interval is the row length for a
store, and at most that for a gather.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from xdsl.ir import Attribute, Operation, SSAValue

from amdgl.analysis.lds.bank_conflicts import Use, conflict_cycles, plan_uses
from amdgl.analysis.plans.lds_access import WIDEST_ACCESS_BITS
from amdgl.analysis.plans.tdm import PAD_AMOUNTS, PAD_INTERVALS, Gap
from amdgl.dialects import tt, ttg
from amdgl.dialects.queries import layout_of, shared_layout_of, target_of
from amdgl.dialects.types import MemDescType, bit_width, encoding_of, shape_of
from amdgl.layouts import SharedLayout, shared_layout
from amdgl.layouts.algebra import Shape, union
from amdgl.layouts.encodings import (
    DotOperandEncoding,
    LinearEncoding,
    PaddedSharedEncoding,
    Points,
    SharedEncoding,
    SwizzledSharedEncoding,
    WmmaEncoding,
    is_power_of_two,
)

Padding: TypeAlias = tuple[tuple[int, int], ...]
"""Pairs of interval and amount, in elements; TDM takes at most one."""


def moved_tensor(access: Operation) -> SSAValue:
    """The tensor that a load through a descriptor gives, or a store takes."""
    return access.src if isinstance(access, tt.DescriptorStore) else access.results[0]


def shape_per_workgroup(tensor: Attribute) -> Shape:
    layout = layout_of(tensor)
    split = layout.coordinates(union(layout.block))
    return tuple(side >> bits.bit_count() for side, bits in zip(layout.shape, split))


def cga_layout_of(tensor: Attribute) -> Points:
    layout, tile = layout_of(tensor), shape_per_workgroup(tensor)
    points = map(layout.coordinates, layout.block)
    return tuple(tuple(at // side for at, side in zip(point, tile)) for point in points)


def row_major_encoding(shape: Shape, padding: Padding, cga_layout: Points) -> SharedEncoding:
    """A layout for TDM. The CGA layout gains or loses leading dimensions to suit the shape."""
    rank = len(shape)
    order = tuple(reversed(range(rank)))
    cga_layout = tuple(((0,) * rank + point)[-rank:] for point in cga_layout)
    if not padding:
        return SwizzledSharedEncoding(1, 1, 1, order, cga_layout)
    intervals, amounts = zip(*padding)
    return PaddedSharedEncoding.identity(intervals, amounts, order, shape, cga_layout)


def usual_padding(accesses: Sequence[Operation], block: Attribute) -> Padding:
    """Triton's choice: what the loads' users ask for if they agree, or else 16 bytes after each row."""
    wishes = {_wish(access) for access in accesses if isinstance(access, tt.DescriptorLoad)} - {None}
    row = min(map(_row_length, accesses), default=shape_of(block)[-1])
    by_row = ((row, WIDEST_ACCESS_BITS // bit_width(block)),)
    choices = [*(wishes if len(wishes) == 1 else ()), by_row]
    suitable = (choice for choice in choices if choice is not None and _suits(choice, accesses, block))
    return next(suitable, ())


def searched_padding(accesses: Sequence[Operation], block: Attribute) -> Padding:
    """The padding with the fewest conflict cycles, then the least LDS; never one that narrows an access."""
    usual = usual_padding(accesses, block)
    if not accesses:
        return usual
    size = max(bit_width(block) // 8, 1)
    pairs = [
        ((interval // size, amount // size),)
        for amount in filter(is_power_of_two, PAD_AMOUNTS)
        for interval in PAD_INTERVALS
        if size <= amount <= interval
    ]
    suitable = [choice for choice in (usual, (), *pairs) if _suits(choice, accesses, block)]
    costs = {choice: _cost(choice, accesses) for choice in suitable}
    as_wide = [choice for choice, cost in costs.items() if cost.instructions <= costs[usual].instructions]
    return min(as_wide, key=costs.__getitem__)


class _Cost(NamedTuple):
    conflicts: int
    elements: int
    instructions: int


def _cost(padding: Padding, accesses: Sequence[Operation]) -> _Cost:
    conflicts = elements = instructions = 0
    for access in accesses:
        tensor, target = moved_tensor(access).type, target_of(access)
        shape = shape_of(tensor)
        shared = shared_layout(row_major_encoding(shape, padding, cga_layout_of(tensor)), shape)
        elements += shared.footprint()
        for use, view in _buffer_uses(access, shared):
            (plan,) = plan_uses([use], view, bit_width(tensor), target)
            conflicts += conflict_cycles(plan, target)
            instructions += plan.aligned_instruction_count
    return _Cost(conflicts, elements, instructions)


def _buffer_uses(access: Operation, shared: SharedLayout) -> Iterator[tuple[Use, SharedLayout]]:
    """The layouts in which the access's buffer is read or written, once conversions fold into its loads."""
    tensor = moved_tensor(access)
    if isinstance(access, tt.DescriptorStore):
        yield Use(layout_of(tensor.type), is_load=False), shared
    else:
        yield from dict.fromkeys(_readers(tensor, shared))


def _readers(value: SSAValue, shared: SharedLayout) -> Iterator[tuple[Use, SharedLayout]]:
    for user in _users(value):
        if isinstance(user, ttg.ConvertLayoutOp | ttg.LocalLoadOp):
            yield Use(layout_of(user.result.type), is_load=True), shared
        elif isinstance(user, ttg.MemDescTransOp):
            yield from _readers(user.result, shared.trans(user.order))
        elif isinstance(user, ttg.LocalAllocOp):
            yield from _readers(user.result, shared)
        elif not isinstance(value.type, MemDescType):
            yield Use(layout_of(value.type), is_load=True), shared


def _users(value: SSAValue) -> list[Operation]:
    return [use.operation for use in value.uses]


def _row_length(access: Operation) -> int:
    return shape_per_workgroup(moved_tensor(access).type)[-1]


def _suits(padding: Padding, accesses: Sequence[Operation], block: Attribute) -> bool:
    if len(padding) != 1:
        return not padding
    ((interval, amount),), size = padding, bit_width(block) // 8
    stored = (_row_length(access) for access in accesses if isinstance(access, tt.DescriptorStore))
    gathered = (_row_length(access) for access in accesses if isinstance(access, tt.DescriptorGatherOp))
    return (
        Gap(interval * size, amount * size).fits_descriptor
        and all(interval == row for row in stored)
        and all(interval <= row for row in gathered)
    )


def _wish(load: Operation) -> Padding | None:
    """The padding that suits the dots which read a load, or else that of a buffer which it is put in."""
    loaded = load.results[0]
    if isinstance(load, tt.DescriptorLoadOp):
        operand = _as_operand(loaded)
        wishes = {_operand_padding(load, *operand)} if operand else set(_dot_paddings(loaded))
        if len(wishes) == 1 and None not in wishes:
            return wishes.pop()
    for user in _users(loaded):
        if isinstance(user, ttg.LocalAllocOp | ttg.LocalStoreOp):
            buffer = user.result if isinstance(user, ttg.LocalAllocOp) else user.dst
            encoding = encoding_of(buffer.type)
            if isinstance(encoding, PaddedSharedEncoding) or getattr(encoding, "max_phase", None) == 1:
                return shared_layout_of(buffer.type).padding
    return None


def _dot_paddings(value: SSAValue) -> Iterator[Padding | None]:
    """For each reader of the value, the padding that suits it as a WMMA operand; None if it is not one."""
    for user in _users(value):
        if len(user.results) == 1 and isinstance(user.results[0].type, MemDescType):
            yield from _dot_paddings(user.results[0])
        elif isinstance(user, ttg.ConvertLayoutOp | ttg.LocalLoadOp) and (
            operand := _as_operand(user.result)
        ):
            yield _operand_padding(user, *operand)
        else:
            yield None


def _as_operand(value: SSAValue) -> tuple[int, int] | None:
    """Which operand of a dot the value is or becomes, and how many elements along K a lane holds in a row."""
    encoding = encoding_of(value.type)
    if isinstance(encoding, DotOperandEncoding):
        return encoding.op_idx, encoding.k_width
    while isinstance(encoding, LinearEncoding) and value.has_one_use():
        (use,) = value.uses
        user = use.operation
        if len(user.results) != 1 or user.parent is not value.owner.parent:
            break
        if isinstance(user, tt.Dot):
            layout = layout_of(value.type)
            is_wmma = isinstance(encoding_of(user.results[0].type), WmmaEncoding)
            return (use.index, layout.contiguity(layout.order[0])) if is_wmma else None
        value = user.results[0]
    return None


def _operand_padding(reader: Operation, operand_index: int, k_width: int) -> Padding | None:
    """Shift each row of banks by what one lane reads, or by twice that for a transposed load."""
    source, read, target = reader.operands[0].type, reader.results[0].type, target_of(reader)
    bits = bit_width(source)
    along_k = 1 - operand_index
    if isinstance(reader, tt.DescriptorLoadOp):
        fastest, along_k = len(shape_of(read)) - 1, layout_of(read).order[0]
    elif isinstance(source, MemDescType):
        fastest = shared_layout_of(source).order[0]
    else:
        fastest, read = layout_of(source).order[0], source
    row = shape_per_workgroup(read)[fastest]
    amount = WIDEST_ACCESS_BITS // bits
    if fastest != along_k:
        amount = 2 * instruction.elements if (instruction := target.transposed_load(bits)) else amount
    elif bits >= 32:
        amount = min(amount, k_width)
    if not 0 < amount < row:
        return None
    row_of_banks = target.lds_banks * target.lds_bank_bytes * 8 // bits
    return ((min(max(row, row_of_banks), PAD_INTERVALS[-1] * 8 // bits), amount),)
