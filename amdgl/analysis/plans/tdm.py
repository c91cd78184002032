"""How a transfer by the tensor data mover (TDM) is cut into instructions.

One instruction moves a *tile*: a box of the descriptor's block, which lies in LDS row-major and dense, but
for one gap that repeats at a fixed interval. So each bit of an element's flat index is either a bit within
the tile, or is supplied by the workgroup, the wave or the instruction's number. The plan hands out those
bits, and reads the gap off the buffer's real addresses, so a slice's row pitch is just another padding.

Every wave issues every instruction; a wave with nothing to move switches its descriptor off.
"""

from dataclasses import dataclass
from math import prod

from xdsl.ir import Operation, SSAValue

from amdgl.diagnostics import CompileError
from amdgl.dialects import amdg
from amdgl.dialects.queries import (
    bit_width,
    error,
    layout_of,
    num_warps_of,
    shape_of,
    shared_layout_of,
    target_of,
)
from amdgl.layouts import SharedLayout
from amdgl.layouts.algebra import Bases, Shape, coordinates, dim_mask, identity, log2, lowest_bit, union
from amdgl.layouts.shared import Place

TDM_TRANSFERS = (
    amdg.AsyncTDMCopyGlobalToLocalOp,
    amdg.AsyncTDMFusedCopyGlobalToLocalOp,
    amdg.AsyncTDMCopyLocalToGlobalOp,
    amdg.AsyncTDMGatherOp,
    amdg.AsyncTDMScatterOp,
)

MAX_TILE_SIDE = 65535
ROW_INDEX_BITS = 256
"""The room that one gather or scatter instruction has for its row indices."""
PAD_INTERVALS = tuple(4 << power for power in range(1, 9))
PAD_AMOUNTS = range(4, 4 * 128 + 1, 4)


@dataclass(frozen=True)
class Gap:
    """`amount` unused bytes of LDS after every `interval` bytes of a tile."""

    interval: int
    amount: int

    @property
    def fits_descriptor(self) -> bool:
        return self.interval in PAD_INTERVALS and self.amount in PAD_AMOUNTS


@dataclass(frozen=True)
class Waves:
    """The waves whose number has the bits `value` at the positions `mask`."""

    mask: int = 0
    value: int = 0


@dataclass(frozen=True)
class Transfer:
    """The movement of one block. Bases are flat indices into `shape`, and so into the buffer."""

    descriptor: SSAValue
    buffer: SSAValue
    rows: SSAValue | None
    """The row indices of a gather or scatter."""
    shape: Shape
    tile: Shape
    instruction: Bases
    warp: Bases
    block: Bases
    waves: Waves
    element_bytes: int
    gap: Gap | None


@dataclass(frozen=True)
class TdmPlan:
    is_load: bool
    transfers: tuple[Transfer, ...]
    """Several for a fused load, whose members share one instruction and have separate waves."""
    barrier: SSAValue | None
    """The mbarrier at which each wave that moves data arrives."""

    def arrives_with(self, instruction: int) -> bool:
        """As in Triton: a gather or scatter arrives with each instruction, a block with its last."""
        by_rows = self.transfers[0].rows is not None
        return self.barrier is not None and (by_rows or instruction == self.instructions - 1)

    @property
    def instructions(self) -> int:
        return 1 << len(self.transfers[0].instruction)

    @property
    def reason(self) -> str:
        return "; ".join(map(_describe, self.transfers))


def plan_tdm(op: Operation) -> TdmPlan:
    """Plan one of `TDM_TRANSFERS`, or raise the error that says why TDM cannot do it."""
    require_tdm(op)
    match op:
        case amdg.AsyncTDMCopyGlobalToLocalOp():
            plan = TdmPlan(True, (_plan_block(op, op.desc, op.result, op.warp_used_hint),), op.barrier)
        case amdg.AsyncTDMFusedCopyGlobalToLocalOp():
            members = zip(op.descs, op.dests, op.warp_used_hints)
            plan = TdmPlan(True, tuple(_plan_block(op, *member) for member in members), None)
        case amdg.AsyncTDMCopyLocalToGlobalOp():
            plan = TdmPlan(False, (_plan_block(op, op.desc, op.src, None),), op.barrier)
        case amdg.AsyncTDMGatherOp():
            plan = TdmPlan(True, (_plan_rows(op, op.desc, op.dst, op.src_row_indices),), op.barrier)
        case amdg.AsyncTDMScatterOp():
            plan = TdmPlan(False, (_plan_rows(op, op.desc, op.src, op.dst_row_indices),), op.barrier)
        case _:
            raise error(op, f"{op.name} is not a TDM transfer")
    for transfer in plan.transfers:
        _check_fields(op, plan, transfer)
    return plan


def require_tdm(op: Operation) -> None:
    target = target_of(op)
    if not target.has_tdm:
        raise error(op, f"{op.name} needs a tensor data mover, and {target.name} has none; use pointers")


def _plan_block(op: Operation, descriptor: SSAValue, buffer: SSAValue, hint: int | None) -> Transfer:
    shape = shape_of(descriptor.type)
    layout = shared_layout_of(buffer.type)
    if [side for side in shape if side > 1] != [side for side in layout.view_shape if side > 1]:
        raise _shape_mismatch(op, shape, buffer)
    places = _places(op, layout)
    block = _block_bases(op, layout, places)

    # A tile is a box within one LDS buffer: it ends below any bit that leads to another.
    elsewhere = union(bit for bit, place in places.items() if not place.offset)
    outside = union(_from_lowest_bit(elsewhere, dim_mask(shape, dim)) for dim in range(len(shape)))
    inside = [bit for bit in places if not bit & outside]
    shared_out = [bit for bit in places if bit & outside & ~union(block)]

    # Waves take the remaining bits from the top, which keeps rows whole for as long as possible.
    waves = _hinted_waves(hint, num_warps_of(op))
    wave_bits = identity(log2(num_warps_of(op)))
    free_bits = [bit for bit in wave_bits if not bit & waves.mask]
    while inside and len(shared_out) < len(free_bits):
        shared_out.append(inside.pop())
    shared_out.sort()
    warp = dict(zip(free_bits, shared_out))
    idle = union(free_bits[len(shared_out) :])

    element_bytes = bit_width(buffer.type) // 8
    return Transfer(
        descriptor,
        buffer,
        rows=None,
        shape=shape,
        tile=tuple(last + 1 for last in coordinates(shape, union(inside))),
        instruction=tuple(shared_out[len(free_bits) :]),
        warp=tuple(warp.get(bit, 0) for bit in wave_bits),
        block=block,
        waves=Waves(waves.mask | idle, waves.value),
        element_bytes=element_bytes,
        gap=_find_gap(op, layout, inside, element_bytes),
    )


def _plan_rows(op: Operation, descriptor: SSAValue, buffer: SSAValue, rows: SSAValue) -> Transfer:
    """A wave moves the rows whose indices it holds, as many at once as are neighbours in LDS."""
    (count,), width = shape_of(rows.type), shape_of(descriptor.type)[-1]
    shape = (count, width)
    layout, held = shared_layout_of(buffer.type), layout_of(rows.type)
    if layout.view_shape[1:] != (width,) or layout.view_shape[0] < count:
        raise _shape_mismatch(op, shape, buffer)
    places = _places(op, layout)
    block = _block_bases(op, layout, places)
    if any(held.lane):
        raise error(op, "TDM reads row indices from scalar registers; give all lanes of a wave the same ones")
    if held.block != tuple(basis // width for basis in block):
        raise error(op, "the row indices and the buffer must split their rows across workgroups alike")

    columns = width >> (union(block) % width).bit_count()
    rows_at_once = 1
    for basis in held.register[: log2(ROW_INDEX_BITS // bit_width(rows.type))]:
        if basis != rows_at_once:
            break
        rows_at_once *= 2
    inside = [*identity(log2(columns)), *(bit * width for bit in identity(log2(rows_at_once)))]

    element_bytes = bit_width(buffer.type) // 8
    repeating = union(1 << bit for bit, basis in enumerate(held.warp) if not basis)
    return Transfer(
        descriptor,
        buffer,
        rows=rows,
        shape=shape,
        tile=(rows_at_once, columns),
        instruction=tuple(basis * width for basis in held.register[log2(rows_at_once) :]),
        warp=tuple(basis * width for basis in held.warp),
        block=block,
        waves=Waves(repeating | (num_warps_of(op) - 1) & -(1 << len(held.warp))),
        element_bytes=element_bytes,
        gap=_find_gap(op, layout, inside, element_bytes),
    )


def _places(op: Operation, layout: SharedLayout) -> dict[int, Place]:
    """Where each bit of the flat index leads. It must be to one bit, so that addresses add up."""
    places = {bit: layout.place(bit) for bit in identity(log2(prod(layout.view_shape)))}
    if layout.origin_bits or any(sum(map(int.bit_count, place)) != 1 for place in places.values()):
        raise error(op, "TDM does not support swizzling; use a padded layout, or maxPhase = 1")
    return places


def _block_bases(op: Operation, layout: SharedLayout, places: dict[int, Place]) -> Bases:
    """The part of the view that each bit of the workgroup's number selects; zero where they share it."""
    leading_to = {place.block: bit for bit, place in places.items()}
    block = tuple(leading_to.get(bit, 0) for bit in identity(len(layout.block)))
    if list(map(bool, block)) != list(map(bool, layout.block)):
        raise error(op, "TDM cannot use a slice that leaves out a workgroup; slice along another dimension")
    return block


def _hinted_waves(hint: int | None, num_warps: int) -> Waves:
    """A hint has one bit a wave. The op's verifier has shown that it pins some bits of the wave's number."""
    if hint is None:
        return Waves()
    numbers = [number for number in range(num_warps) if hint >> number & 1]
    varying = union(number ^ numbers[0] for number in numbers)
    return Waves((num_warps - 1) & ~varying, numbers[0])


def _from_lowest_bit(bits: int, field: int) -> int:
    """The part of `field` from the lowest of `bits` in it upward."""
    return field & -lowest_bit(bits & field)


def _find_gap(op: Operation, layout: SharedLayout, inside: list[int], element_bytes: int) -> Gap | None:
    """In a dense tile each bit doubles the LDS address. One bit may add a gap as well."""
    gap = None
    expected = element_bytes
    for bit in inside:
        distance = layout.padded(layout.place(bit).offset) * element_bytes
        if distance > expected and gap is None:
            gap = Gap(expected, distance - expected)
        elif distance != expected:
            raise error(
                op,
                "TDM cannot address this buffer: a tile must lie row-major, with at most one kind of gap, "
                "be it one interval-padding pair or the row pitch of a slice",
            )
        expected = 2 * distance
    return gap


def _check_fields(op: Operation, plan: TdmPlan, transfer: Transfer) -> None:
    """Refuse whatever the descriptor's fields would truncate."""
    gap, sides = transfer.gap, list(transfer.tile)
    if gap and plan.is_load and not gap.fits_descriptor:
        raise error(
            op,
            f"the buffer has a gap of {gap.amount} bytes after every {gap.interval}, but a TDM load can skip "
            "only 1 to 128 whole dwords, at an interval of 2 to 256 dwords; change the padding or the slice",
        )
    if gap and not plan.is_load:
        row_bytes = sides[-1] * transfer.element_bytes
        if gap.interval != row_bytes:
            raise error(
                op,
                f"a TDM store can skip padding only at the end of each row, but the interval is "
                f"{gap.interval} bytes and a row {row_bytes}; make the padding interval the row length",
            )
        sides[-1] += gap.amount // transfer.element_bytes
    if max(sides) > MAX_TILE_SIDE:
        raise error(
            op, f"a side of a TDM tile is at most {MAX_TILE_SIDE}, not {max(sides)}; use a smaller block"
        )


def _shape_mismatch(op: Operation, shape: Shape, buffer: SSAValue) -> CompileError:
    return error(
        op,
        f"TDM moves a block of {_by(shape)}, but the buffer is {_by(shape_of(buffer.type))}; "
        "they may differ only in dimensions of size 1",
    )


def _by(shape: Shape) -> str:
    return "x".join(map(str, shape))


def _describe(transfer: Transfer) -> str:
    waves = 1 << sum(map(bool, transfer.warp))
    text = f"{waves} of {1 << len(transfer.warp)} waves move tiles of {_by(transfer.tile)}"
    if transfer.instruction:
        cause = (
            "an instruction holds the indices of few rows"
            if transfer.rows
            else "a tile lies in one partition"
        )
        text += f", {1 << len(transfer.instruction)} each since {cause}"
    if transfer.gap:
        text += f", skipping {transfer.gap.amount} bytes of LDS after every {transfer.gap.interval}"
    return text
