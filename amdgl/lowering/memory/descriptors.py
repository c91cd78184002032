"""Tensor descriptors as values.

A descriptor stays unpacked, a scalar for each field, until a TDM instruction needs its words. So an update
touches only what it changes, and LLVM hoists the rest out of loops. No size is negative, which keeps
`size - offset` from wrapping.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from llvmlite import ir
from xdsl.ir import SSAValue

from amdgl.analysis.plans.tdm import require_tdm
from amdgl.diagnostics import CompileError
from amdgl.dialects import amdg, tt
from amdgl.dialects.queries import constant_of, error
from amdgl.dialects.types import TensorDescType, bit_width, encoding_of
from amdgl.layouts.encodings import PaddedSharedEncoding
from amdgl.lowering.builder import Builder
from amdgl.lowering.builder.integers import Operand
from amdgl.lowering.builder.values import I1, I32, I64, Value
from amdgl.lowering.context import Context, lowers
from amdgl.lowering.messages import trap_unless
from amdgl.lowering.types import represents
from amdgl.runtime.kernel import TdmTile

LARGEST_SIZE = 2**31 - 1


class Field(NamedTuple):
    """Some bits of the hardware descriptor."""

    group: int
    first: int
    width: int


GROUP_WORDS = (4, 8, 4, 4)
ENABLED, WIDE_INDICES, BY_ROWS = Field(0, 0, 2), Field(0, 30, 1), Field(0, 31, 1)
LDS_ADDRESS, GLOBAL_ADDRESS, KIND = Field(0, 32, 32), Field(0, 64, 57), Field(0, 126, 2)
MULTICAST, LOG2_ELEMENT_BYTES = Field(1, 0, 16), Field(1, 16, 2)
ARRIVES, BARRIER_ADDRESS = Field(1, 18, 1), Field(1, 32, 16)
PADS, PAD_INTERVAL, PAD_AMOUNT = Field(1, 20, 1), Field(1, 22, 3), Field(1, 25, 7)
# Innermost dimension first. That one has no stride field: its stride is 1.
SIZES = (Field(1, 48, 32), Field(1, 80, 32), Field(2, 0, 32), Field(2, 32, 32), Field(3, 48, 32))
TILE_SIDES = (Field(1, 112, 16), Field(1, 128, 16), Field(1, 144, 16), Field(2, 112, 16), Field(3, 80, 16))
STRIDES = (Field(1, 160, 48), Field(1, 208, 48), Field(2, 64, 48), Field(3, 0, 48))


@dataclass(frozen=True)
class Descriptor:
    """A place in a tensor, and how much of the tensor lies beyond it. Dimensions are outermost first."""

    address: Value
    enabled: Value
    sizes: Sequence[Value]
    strides: Sequence[Value]
    """In elements, for all dimensions but the innermost."""

    @staticmethod
    def of(ctx: Context, value: SSAValue) -> "Descriptor":
        address, enabled, *rest = ctx[value]
        rank = (len(rest) + 1) // 2
        return Descriptor(address, enabled, rest[:rank], rest[rank:])

    @property
    def values(self) -> list[Value]:
        return [self.address, self.enabled, *self.sizes, *self.strides]

    def elements_to(self, build: Builder, offsets: Sequence[Value]) -> Value:
        """How many elements lie between this place and the one at the signed offsets."""
        distance = build.sext(offsets[-1], I64)
        for offset, stride in zip(offsets, self.strides):
            distance = build.add(distance, build.mul(build.sext(offset, I64), stride))
        return distance

    def moved(self, build: Builder, offsets: Sequence[Value], element_bytes: int) -> "Descriptor":
        distance = build.mul(self.elements_to(build, offsets), element_bytes)
        return replace(self, address=build.add(self.address, distance))

    def shrunk(self, build: Builder, offsets: Sequence[Value]) -> "Descriptor":
        """Take the offsets off the sizes. A negative offset counts as a huge one, and leaves nothing."""
        sizes = [
            at_least_zero(build, build.sub(size, at_most(build, offset, LARGEST_SIZE)))
            for size, offset in zip(self.sizes, offsets)
        ]
        return replace(self, sizes=sizes)


def at_least_zero(build: Builder, number: Value) -> Value:
    return build.select(build.icmp("slt", number, 0), 0, number)


def at_most(build: Builder, unsigned: Value, limit: int) -> Value:
    return build.select(build.icmp("ugt", unsigned, limit), limit, unsigned)


def group_count(rank: int) -> int:
    return 2 if rank <= 2 else 4


def pack_fields(build: Builder, fields: dict[Field, Operand], groups: int) -> list[list[Value]]:
    """The words of the first `groups` groups. No value reaches beyond its field."""
    words = [[build.i32(0)] * count for count in GROUP_WORDS[:groups]]
    for field, operand in fields.items():
        value = build.i32(operand) if isinstance(operand, int) else operand
        for index, position, taken, width in _pieces(field):
            piece = build.and_(build.zext(build.lshr(value, taken), I32), (1 << width) - 1)
            words[field.group][index] = build.or_(words[field.group][index], build.shl(piece, position))
    return words


def _read_field(build: Builder, argument: Value, field: Field) -> Value:
    type = I32 if field.width <= 32 else I64
    value = build.const(type, 0)
    for index, position, taken, width in _pieces(field):
        word = build.extract(argument, sum(GROUP_WORDS[: field.group]) + index)
        if position:  # LLVM would read the field with a misaligned load, which only the vector unit can do.
            word = build.opaque(word, "s")
        piece = build.and_(build.lshr(word, position), (1 << width) - 1)
        value = build.or_(value, build.shl(build.zext(piece, type), taken))
    return value


def _pieces(field: Field) -> list[tuple[int, int, int, int]]:
    """For each word of a field: its index, the position in it, the field's bits before it and in it."""
    pieces, taken = [], 0
    while taken < field.width:
        index, position = divmod(field.first + taken, 32)
        width = min(32 - position, field.width - taken)
        pieces.append((index, position, taken, width))
        taken += width
    return pieces


def _checked_rank(type: TensorDescType) -> int:
    """The rank of a descriptor that the hardware has fields for."""
    if not 1 <= len(type.shape) <= len(SIZES):
        raise CompileError(f"a TDM descriptor has 1 to {len(SIZES)} dimensions, not {len(type.shape)}")
    if bit_width(type) not in (8, 16, 32, 64):
        raise CompileError(f"TDM moves elements of 1, 2, 4 or 8 bytes, not {type.element_type}; pack them")
    return len(type.shape)


@represents(TensorDescType)
def descriptor_types(type: TensorDescType) -> list[ir.Type]:
    rank = _checked_rank(type)
    return [I64, I1, *[I32] * rank, *[I64] * (rank - 1)]


def parameter_type(type: TensorDescType) -> ir.Type:
    """A kernel takes a host-made descriptor by value, as the hardware's words."""
    return ir.LiteralStructType([I32] * sum(GROUP_WORDS[: group_count(len(type.shape))]))


def read_parameter(build: Builder, type: TensorDescType, argument: Value) -> list[Value]:
    """Only the tensor's fields are read: tile and padding follow from each transfer's own plan."""
    rank = _checked_rank(type)
    sizes = [_read_field(build, argument, field) for field in SIZES[:rank]]
    strides = [_read_field(build, argument, field) for field in STRIDES[: rank - 1]]
    address = _read_field(build, argument, GLOBAL_ADDRESS)
    return Descriptor(address, build.const(I1, 1), sizes[::-1], strides[::-1]).values


def descriptor_metadata(type: TensorDescType) -> TdmTile:
    """The entry of `tensordesc_meta` from which a launcher packs this descriptor."""
    metadata = TdmTile(block_size=list(type.shape), elem_bits=bit_width(type))
    encoding = encoding_of(type)
    if isinstance(encoding, PaddedSharedEncoding):
        metadata["interval_padding_pairs"] = list(map(list, zip(encoding.intervals, encoding.paddings)))
    return metadata


@lowers(tt.MakeTensorDescOp)
def lower_make_descriptor(ctx: Context, op: tt.MakeTensorDescOp) -> None:
    require_tdm(op)
    _check_description(op)
    build = ctx.build
    address = build.bitcast(ctx.scalar(op.base), I64)
    sizes = [at_least_zero(build, size) for size in ctx.flatten(op.shape)]
    _check_strides(ctx, op.strides[:-1], sizes)
    ctx[op.result] = Descriptor(address, build.const(I1, 1), sizes, ctx.flatten(op.strides[:-1])).values


def _check_strides(ctx: Context, strides: Sequence[SSAValue], sizes: Sequence[Value]) -> None:
    """At run time, where the bounds do not show that a stride fits. One along a size of 1 is never used."""
    build, limit, fits = ctx.build, 1 << STRIDES[0].width, []
    for stride, size in zip(strides, sizes):
        least, most = ctx.axis[stride].bounds
        if least < 0 or most >= limit:
            fits.append(build.or_(build.icmp("ult", ctx.scalar(stride), limit), build.icmp("ule", size, 1)))
    if not (all_fit := build.all_of(*fits)).constant:
        trap_unless(ctx, [all_fit], f"a TDM stride must lie in 0..2^{STRIDES[0].width} - 1")


def _check_description(op: tt.MakeTensorDescOp) -> None:
    _checked_rank(op.result.type)
    if op.padding != "zero":
        raise error(op, "TDM fills what is out of bounds with zeros only; use the padding option 'zero'")
    *outer, innermost = map(constant_of, op.strides)
    if innermost != 1:
        raise error(op, "the last dimension of a TDM descriptor must have the constant stride 1")
    for stride in outer:
        if stride is not None and not 0 <= stride < 1 << STRIDES[0].width:
            raise error(op, f"a TDM stride must lie in 0..2^{STRIDES[0].width} - 1, and {stride} does not")


@lowers(amdg.UpdateTensorDescriptorOp)
def lower_update_descriptor(ctx: Context, op: amdg.UpdateTensorDescriptorOp) -> None:
    require_tdm(op)
    build, descriptor = ctx.build, Descriptor.of(ctx, op.desc)
    if offsets := ctx.flatten(op.add_offsets):
        descriptor = descriptor.moved(build, offsets, bit_width(op.desc.type) // 8)
    if op.clamp_bounds:
        descriptor = descriptor.shrunk(build, offsets)
    if bounds := ctx.flatten(op.set_bounds):
        descriptor = replace(descriptor, sizes=[at_least_zero(build, bound) for bound in bounds])
    if op.pred is not None:
        descriptor = replace(descriptor, enabled=build.icmp("ne", ctx.scalar(op.pred), 0))
    ctx[op.result] = descriptor.values
