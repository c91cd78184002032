"""LDS and scratch."""

from typing import Any

from amdgl.simulator import trace
from amdgl.simulator.checks import lds_races, taint
from amdgl.simulator.memory.rows import LOAD, STORE, UPDATE, Rows, measure, overlaps
from amdgl.simulator.native.functions import Routine, native
from amdgl.simulator.state import Storage, Wave

MASK32 = (1 << 32) - 1
MASKING_DISTANCE = 1 << 20


def is_masking(address: Any) -> Any:
    """Whether an address is so far from any allocation that it can only mean "skip this lane"."""
    return (address >= MASKING_DISTANCE) & (address <= MASK32 - MASKING_DISTANCE) | (address == MASK32)


@native
def is_in_lds(wave: Wave, address: int, size: int, can_mask: bool) -> bool:
    """False if the access is to be dropped."""
    if address + size <= wave.dispatch.lds_bytes:
        return True
    if (can_mask and is_masking(address)) or not wave.dispatch.checks_bounds:
        return False
    first = address << 32 >> 32
    raise wave.hazard(
        "out-of-bounds",
        f"touches LDS bytes {first}..{first + size - 1}, but the workgroup has {wave.dispatch.lds_bytes}",
    )


@native
def locate_in_lds(wave: Wave, size: int, stride: int, first_place: int, can_mask: bool) -> Rows:
    """Lanes that drop out get the length 0."""
    if wave.runs > 1:
        taint.check_addresses(wave)
    request, rows, last = wave.request(0), wave.cluster.near, wave.dispatch.lds_bytes - size
    starts, places, count = rows.starts, rows.places, 0
    for lane in range(wave.dispatch.lanes):
        address = request.addresses[lane] & MASK32
        if request.lengths[lane] and (address <= last or is_in_lds(wave, address, size, can_mask)):
            starts[count], places[count] = address, first_place + lane * stride
            count += 1
        else:
            request.lengths[lane] = 0
    rows.count, rows.size, rows.stride = count, size, stride
    measure(rows)
    return rows


@native
def check_alignment(wave: Wave, rows: Rows) -> None:
    for row in range(rows.count):
        if rows.starts[row] % rows.size:
            raise wave.error(f"runs an atomic on an address that is not a multiple of {rows.size}")


@native
def _move(wave: Wave, storage: Storage, rows: Rows, kind: int, mover: Routine) -> None:
    if kind == UPDATE:
        check_alignment(wave, rows)
    if kind != STORE and (wave.runs > 1 or taint.is_marked(storage, rows)):
        taint.read_marked(wave, storage, rows)
    elif wave.runs > 1:
        taint.prepare_shadows(wave, storage)
    for run in range(wave.runs):
        mover(storage.contents[run], rows, wave.request(run).data)
    if kind != LOAD and wave.runs > 1:
        taint.mark_written(wave, storage, rows)
    elif kind == STORE:
        taint.clear_marks(storage, rows)


@native
def _forget_mbarriers(wave: Wave, rows: Rows) -> None:
    mbarrier = wave.group.mbarriers
    while mbarrier:
        if overlaps(rows, mbarrier.address_in_lds, 8):
            mbarrier.is_live = False
        mbarrier = mbarrier.next


@native
def access_lds(wave: Wave, rows: Rows, kind: int, mover: Routine) -> None:
    if not rows.count:
        return
    if wave.dispatch.keeps_trace:
        trace.note_access(wave, trace.LDS, kind != LOAD, rows, 0)
    if wave.dispatch.checks_races:
        lds_races.check_access(wave, kind, rows)
    if kind == STORE and wave.group.mbarriers:
        _forget_mbarriers(wave, rows)
    _move(wave, wave.group.lds, rows, kind, mover)


@native
def access_scratch(wave: Wave, lanes: int, size: int, stride: int, kind: int, mover: Routine) -> None:
    """`lanes` has a bit for each lane whose address is one in scratch."""
    request, rows, lane_bytes = wave.request(0), wave.cluster.far, wave.dispatch.scratch_bytes
    if wave.runs > 1:
        taint.check_addresses(wave)
    rows.clear(size, stride)
    for lane in range(wave.dispatch.lanes):
        address = request.addresses[lane] << 32 >> 32
        if not request.lengths[lane] or not lanes >> lane & 1:
            continue
        if 0 <= address <= lane_bytes - size:
            rows.append(lane * lane_bytes + address, lane * stride)
        elif wave.dispatch.checks_bounds:
            raise wave.hazard(
                "out-of-bounds", f"touches {size} bytes of scratch at {address}; a lane has {lane_bytes}"
            )
    if wave.dispatch.keeps_trace:
        trace.note_access(wave, trace.SCRATCH, kind != LOAD, rows, 0)
    _move(wave, wave.scratch, rows, kind, mover)
