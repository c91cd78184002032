"""Memdescs, their views, and the LDS address of an element.

A memdesc is the byte address of each partition of the view, then its origin. An element lies at
`base + padded(origin ^ offset)`, where `offset` is what the layout gives for its coordinates in the view.
A subslice adds all that it can to the bases, so the origin is zero unless the slice cuts through a swizzle.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from operator import itemgetter

from llvmlite import ir
from xdsl.ir import SSAValue

from amdgl.analysis.lds.aliasing import stages_of
from amdgl.analysis.lds.scratch import offsets_of
from amdgl.analysis.plans.lds_access import LdsAccess
from amdgl.dialects import arith, ttg
from amdgl.dialects.queries import error, shared_layout_of
from amdgl.dialects.types import MemDescType, byte_width
from amdgl.layouts import DistributedLayout, SharedLayout
from amdgl.layouts.algebra import apply
from amdgl.lowering.builder.integers import Operand, possible_bits
from amdgl.lowering.builder.values import I8, I16, I32, LDS_POINTER, Value, stored_type, vector_type
from amdgl.lowering.context import Context, lowers
from amdgl.lowering.types import represents

_IMMEDIATE_REACH = 1 << 16


@represents(ttg.MemDescType)
def _memdesc(memdesc: ttg.MemDescType) -> list[ir.Type]:
    return [I32] * (shared_layout_of(memdesc).num_partitions + 1)


@dataclass(frozen=True)
class SharedView:
    """A lowered memdesc, or an op's scratch."""

    ctx: Context
    layout: SharedLayout
    element_bytes: int
    bases: Sequence[Value]
    origin: Operand = 0
    """In elements. It has no bits outside `layout.origin_bits`."""

    @staticmethod
    def of(ctx: Context, memdesc: SSAValue) -> "SharedView":
        *bases, origin = ctx[memdesc]
        layout = shared_layout_of(memdesc.type)
        # The mask restores what is known about an origin that has passed through a loop or a call.
        return SharedView(
            ctx, layout, byte_width(memdesc.type), bases, ctx.build.and_(origin, layout.origin_bits)
        )

    @staticmethod
    def of_scratch(ctx: Context, access: LdsAccess, address: Value) -> "SharedView":
        """The buffer that an access was planned for, at `address`."""
        return SharedView(ctx, access.shared, access.element_bits // 8, [address])

    @property
    def values(self) -> list[Value]:
        return [*self.bases, self.ctx.build.i32(self.origin)]

    def moved(self, distance: Operand) -> "SharedView":
        """The view `distance` bytes on, in every partition."""
        return replace(self, bases=[self.ctx.build.add(base, distance) for base in self.bases])

    def padded(self, offset: Value) -> Value:
        """Insert the padding into an offset in bytes."""
        build, size = self.ctx.build, self.element_bytes
        total = offset
        for interval, amount in self.layout.padding:
            total = build.add(total, build.mul(build.udiv(offset, interval * size), amount * size))
        return total

    def addresses(self, layout: DistributedLayout, registers: Iterable[int]) -> list[Value]:
        """The byte address of the element that each of these registers holds."""
        positions = self.layout.positions(layout)
        steps = [apply(positions.register, register) for register in registers]
        return self.locate(self.thread_position(positions), steps)

    def thread_position(self, positions: DistributedLayout) -> Value:
        """The thread's own part of every position, in bytes."""
        return self.ctx.apply_to_thread([basis * self.element_bytes for basis in positions.thread])

    def locate(self, position: Value, steps: Iterable[int]) -> list[Value]:
        """The address of `position` (in bytes) XOR each step (in elements), as bases plus immediates."""
        build, size = self.ctx.build, self.element_bytes
        position = build.xor(position, build.mul(self.origin, size))
        immediate_bits = (1 << len(self.layout.offset)) - 1 & ~(possible_bits(position) // size)
        starts: dict[int, Value] = {}
        addresses = []
        for step in steps:
            flips = step & ~immediate_bits
            if flips not in starts:
                starts[flips] = self._address(build.xor(position, flips * size))
            addresses.append(build.add(starts[flips], self.layout.padded(step & immediate_bits) * size))
        return addresses

    def _address(self, position: Value) -> Value:
        build, bases = self.ctx.build, self.bases
        tile_bytes = self.element_bytes << len(self.layout.offset)
        for bit in range(len(self.layout.partition)):
            is_odd = build.icmp("ne", build.and_(position, tile_bytes << bit), 0)
            bases = [build.select(is_odd, odd, even) for even, odd in zip(bases[::2], bases[1::2])]
        return build.add(bases[0], self.padded(build.and_(position, tile_bytes - 1)))

    def _pointers(self, access: LdsAccess) -> list[Value]:
        """The address operand of each instruction of a planned access."""
        addresses = self.locate(self.thread_position(access.starts), access.starts.register_indices)
        build, parts = self.ctx.build, [self.ctx.build.split(address) for address in addresses]
        # Beyond the reach of an immediate, LLVM would make each address with an addition of its own.
        anchors: dict[Value, int] = {}
        pointers = {}
        for base, offset in sorted(parts, key=itemgetter(1)):
            if not 0 <= offset - anchors.setdefault(base, 0) < _IMMEDIATE_REACH:
                anchors[base] = offset
            anchor = build.cast("inttoptr", build.add(base, anchors[base]), LDS_POINTER)
            pointers[base, offset] = build.advance(anchor, offset - anchors[base])
        return [pointers[part] for part in parts]

    def load(self, access: LdsAccess, element: ir.Type) -> list[Value]:
        """The registers that a planned load gives."""
        build = self.ctx.build
        stored = stored_type(element)
        loaded: dict[int, Value] = {}
        for registers, pointer in zip(access.registers(), self._pointers(access), strict=True):
            piece = self._load_piece(access, pointer, stored)
            loaded.update(zip(registers, build.unpack(piece, stored), strict=True))
        return [build.from_stored(loaded[register], element) for register in range(len(loaded))]

    def _load_piece(self, access: LdsAccess, pointer: Value, element: ir.Type) -> Value:
        build = self.ctx.build
        if access.transposed is None:
            return build.load(_piece_type(access, element), pointer, access.alignment)
        unit = I16 if access.element_bits == 16 else I32
        piece_type = vector_type(unit, access.width_bits // unit.width)
        return build.intrinsic(access.transposed.intrinsic, piece_type, pointer)

    def store(self, access: LdsAccess, values: Sequence[Value]) -> None:
        """Emit a planned store of these registers."""
        build = self.ctx.build
        values = [build.to_stored(value) for value in values]
        piece_type = _piece_type(access, values[0].type)
        # LLVM pairs two stores from one base only if no store that may alias them lies between.
        by_base = defaultdict(list)
        for registers, pointer in zip(access.registers(), self._pointers(access), strict=True):
            by_base[pointer.sum_of[0] if pointer.sum_of else pointer].append((registers, pointer))
        for registers, pointer in chain.from_iterable(by_base.values()):
            piece = build.pack([values[register] for register in registers], piece_type)
            build.store(piece, pointer, access.alignment)


def _piece_type(access: LdsAccess, element: ir.Type) -> ir.Type:
    """Bytes travel as whole words, or LLVM would take them apart and pack them again."""
    if element == I8 and access.width_bits >= 32:
        return vector_type(I32, access.width_bits // 32)
    return vector_type(
        ir.IntType(access.element_bits) if element.is_pointer else element, 1 << len(access.within)
    )


def allocation(ctx: Context, op: ttg.LocalAllocOp) -> SharedView:
    """The buffer that the allocator gave to the op."""
    bases = [ctx.build.i32(offset) for offset in offsets_of(op)]
    return SharedView(ctx, shared_layout_of(op.result.type), byte_width(op.result.type), bases)


@lowers(ttg.LocalDeallocOp)
def lower_dealloc(ctx: Context, op: ttg.LocalDeallocOp) -> None:
    """Only the allocator cares."""


@lowers(ttg.MemDescTransOp, ttg.MemDescReshapeOp)
def lower_renaming_view(ctx: Context, op: ttg.MemDescTransOp | ttg.MemDescReshapeOp) -> None:
    """The elements stay where they are; the result's layout gives them their new coordinates."""
    ctx[op.result] = ctx[op.src]


@lowers(ttg.MemDescIndexOp)
def lower_index(ctx: Context, op: ttg.MemDescIndexOp) -> None:
    view = SharedView.of(ctx, op.src)
    stage_bytes = shared_layout_of(op.result.type).stage_stride * view.element_bytes
    index = ctx.scalar(op.index)
    if (
        isinstance(op.index.owner, arith.RemSIOp | arith.RemUIOp)
        and index.type == I32
        and index.constant is None
    ):
        index = ctx.build.opaque_scalar(index)
    ctx[op.result] = view.moved(ctx.build.mul(index, stage_bytes)).values


@lowers(ttg.MemDescSubsliceOp)
def lower_subslice(ctx: Context, op: ttg.MemDescSubsliceOp) -> None:
    build, view = ctx.build, SharedView.of(ctx, op.src)
    layout, size = shared_layout_of(op.result.type), view.element_bytes
    stages, corner = op.offsets[: -len(layout.shape)], op.offsets[-len(layout.shape) :]
    start = layout.place_of(corner)
    if start.block:
        raise error(
            op, "this slice starts in another workgroup's LDS; slice along a dimension that is not split"
        )
    origin = build.xor(view.origin, start.offset)
    skipped = view.padded(build.mul(build.and_(origin, ~layout.view_bits), size))
    view = view.moved(build.add(skipped, sum(stages) * layout.stage_stride * size))
    bases = [view.bases[partition ^ start.partition] for partition in range(layout.num_partitions)]
    ctx[op.result] = [*bases, build.and_(origin, layout.view_bits)]


@lowers(ttg.MemDescReinterpretOp)
def lower_reinterpret(ctx: Context, op: ttg.MemDescReinterpretOp) -> None:
    if _moves_padding(op.src.type, op.result.type):
        raise error(
            op,
            "the two views would have their padding in different places, since each stage is padded by "
            "itself; use a padding interval no longer than a stage",
        )
    ctx[op.result] = [SharedView.of(ctx, op.src).bases[0], ctx.build.i32(0)]


def _moves_padding(*views: MemDescType) -> bool:
    """Whether a view's stages are too short for a padding that lies within both, and the other's differ."""
    stages = [byte_width(view) << len(shared_layout_of(view).offset) for view in views]
    common = min(stage * stages_of(view) for stage, view in zip(stages, views))
    intervals = [interval * byte_width(views[0]) for interval, _ in shared_layout_of(views[0]).padding]
    return len(set(stages)) > 1 and any(min(stages) < interval < common for interval in intervals)
