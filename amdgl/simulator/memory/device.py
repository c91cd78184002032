"""Global memory, and the flat addresses that also reach LDS and scratch.

Accesses are sequentially consistent: what hardware might reorder is the race check's business.
"""

import numpy as np

from amdgl.diagnostics import HazardError
from amdgl.simulator import trace
from amdgl.simulator.checks import global_races, taint
from amdgl.simulator.checks.global_races import ATOMIC, ORDINARY
from amdgl.simulator.checks.reports import byte_range
from amdgl.simulator.memory.local import MASK32, access_lds, access_scratch, check_alignment, is_in_lds
from amdgl.simulator.memory.rows import LOAD, STORE, UPDATE, Rows, gather, measure
from amdgl.simulator.native.control import copy_bytes
from amdgl.simulator.native.functions import Routine, native
from amdgl.simulator.native.values import constant, narrowed
from amdgl.simulator.state import Region, Wave
from amdgl.simulator.turns import wait_for_earlier_programs

SHARED_APERTURE, PRIVATE_APERTURE = 1 << 60, 1 << 61
"""Where LDS and scratch lie among flat addresses."""
_SCRATCH_APERTURE_BITS = 57
SPACING_BITS, _FIRST_SLOT = 37, 0x300
_LANES_AT_ONCE = 16
_STEPS = np.arange(_LANES_AT_ONCE)
PADDING = 64
"""Bytes after a region's contents, for reads that LLVM has widened."""


def region_address(index: int, size: int) -> int:
    """Regions lie far apart, so an address names its region even when it is out of bounds.

    Each lies across a multiple of 4 GiB, where a lost carry between address halves shows.
    """
    return (2 * (_FIRST_SLOT + index) + 1 << SPACING_BITS - 1) - (size // 2 & -256)


@native
def _find_region(wave: Wave, start: int, end: int, granule: int) -> Region | None:
    """The one that holds these addresses, which may run on to a multiple of `granule` bytes."""
    for index in range(wave.dispatch.region_count):
        region = wave.dispatch.regions[index]
        if region.start <= start < end <= region.start + region.size + granule - 1 & -granule:
            return region
    return None


def _out_of_bounds(wave: Wave, rows: Rows, address: int, kind: int) -> HazardError:
    verb, dispatch = "reads" if kind == LOAD else "writes", wave.dispatch
    regions = [dispatch.regions[index] for index in range(dispatch.region_count)]
    region = min(
        regions, key=lambda region: max(region.start - address, address - region.start - region.size)
    )
    if abs(address - region.start) >> SPACING_BITS - 1:
        return wave.hazard(
            "out-of-bounds", f"{verb} the address {address % (1 << 64):#x}, which is near no array"
        )
    starts = rows.starts.numpy(rows.count) - region.start
    touched = starts[abs(starts) >> SPACING_BITS - 1 == 0][:, None] + np.arange(rows.size)
    outside = byte_range(touched[(touched < 0) | (touched >= region.size)])
    return wave.hazard("out-of-bounds", f"{verb} {outside} of {region.name}, which has {region.size} bytes")


@native
def _access_region(wave: Wave, region: Region, rows: Rows, kind: int, manner: int, mover: Routine) -> None:
    """The rows start as addresses, all of which are in the region."""
    cluster, history, starts, base = wave.cluster, wave.dispatch.history, rows.starts, region.start
    if kind == UPDATE:
        check_alignment(wave, rows)
    if kind == STORE and manner == ORDINARY and region.has_atomic_stores:
        manner = ATOMIC
    for row in range(rows.count):
        starts[row] -= base
    rows.lowest, rows.end = rows.lowest - base, rows.end - base
    if kind != LOAD:
        if not region.is_writable:
            raise _read_only(wave, region)
        if not region.is_written:
            region.is_written = True
        cluster.bytes_written += rows.count * rows.size
        taint.check_data(wave, rows, rows.stride if kind == UPDATE else rows.size, "a stored result")
    if kind == UPDATE or (kind == LOAD and region.is_argument):
        cluster.bytes_read += rows.count * rows.size
    if wave.dispatch.keeps_trace:
        trace.note_access(wave, trace.GLOBAL, kind != LOAD, rows, base)

    if not history or not global_races.needs_shadow(region, rows, kind, manner):
        cluster.changes += mover(region.contents, rows, wave.request(0).data)
    else:
        if manner == ATOMIC:
            wait_for_earlier_programs(cluster)
        if wave.dispatch.is_parallel:
            global_races.lock_rows(wave, history, rows, True)
        is_first = kind == STORE and global_races.is_first_store(region, rows)
        if kind == STORE and not is_first:
            gather(region.contents, rows, cluster.previous)
        has_changed = mover(region.contents, rows, wave.request(0).data)
        cluster.changes += has_changed
        if manner == ATOMIC:
            global_races.synchronize(wave, region, rows, kind, has_changed)
        global_races.check_access(wave, region, rows, kind, manner, is_first)
        if wave.dispatch.is_parallel:
            global_races.lock_rows(wave, history, rows, False)
    for run in range(1, wave.runs if kind != STORE else 0):
        for row in range(rows.count):
            copy_bytes(
                wave.request(run).data + rows.places[row], wave.request(0).data + rows.places[row], rows.size
            )


def _read_only(wave: Wave, region: Region) -> Exception:
    return wave.error(f"writes to {region.name}, which is read-only")


@native
def access_rows(wave: Wave, rows: Rows, granule: int, kind: int, manner: int, mover: Routine) -> None:
    """Rows that are not all in one region go one by one."""
    if not rows.count:
        return
    measure(rows)
    region = _find_region(wave, rows.lowest, rows.end, granule)
    if region:
        _access_region(wave, region, rows, kind, manner, mover)
        return
    count = rows.count
    for row in range(count if wave.dispatch.checks_bounds else 0):
        if not _find_region(wave, rows.starts[row], rows.starts[row] + rows.size, granule):
            raise _out_of_bounds(wave, rows, rows.starts[row], kind)
    for row in range(count):
        rows.count, rows.starts[0], rows.places[0] = 1, rows.starts[row], rows.places[row]
        measure(rows)
        region = _find_region(wave, rows.lowest, rows.end, granule)
        if region:
            _access_region(wave, region, rows, kind, manner, mover)


@native
def access_global(wave: Wave, size: int, stride: int, kind: int, manner: int, mover: Routine) -> None:
    """For the request of a vector instruction. Lanes that are shorter than `size` have whole dwords."""
    if wave.runs > 1:
        taint.check_addresses(wave)
    request, rows, lanes = wave.request(0), wave.cluster.far, wave.dispatch.lanes
    addresses, lengths, first = request.addresses, request.lengths, request.addresses[0]
    has_gaps, is_whole, has_cuts, steps = False, True, False, constant(_STEPS, "i64") * size
    for lane in range(0, lanes, _LANES_AT_ONCE):
        some_lengths = lengths.load(lane, _LANES_AT_ONCE)
        is_short = some_lengths != narrowed(size, "u8")
        has_gaps |= bool((addresses.load(lane, _LANES_AT_ONCE) ^ steps + (first + lane * size)).reduce("or"))
        is_whole &= not is_short.reduce("or")
        has_cuts |= bool((is_short & (some_lengths != 0)).reduce("or"))
    # One long row is fastest, but cannot be cut at an array's end, updated atomically or traced by lane.
    can_merge = (
        size == stride and kind != UPDATE and wave.dispatch.checks_bounds and not wave.dispatch.keeps_trace
    )
    piece, starts, places, count = 4 if has_cuts else size, rows.starts, rows.places, 0
    if is_whole and not has_gaps and can_merge:
        starts[0], places[0], piece, count = first, 0, lanes * size, 1
    elif is_whole:
        for lane in range(0, lanes, _LANES_AT_ONCE):
            starts.store(lane, addresses.load(lane, _LANES_AT_ONCE))
            places.store(lane, (narrowed(lane, "u32") + _STEPS) * narrowed(stride, "u32"))
        count = lanes
    else:
        for lane in range(lanes):
            for offset in range(0, lengths[lane], piece):
                starts[count], places[count] = addresses[lane] + offset, lane * stride + offset
                count += 1
    rows.count, rows.size, rows.stride = count, piece, stride
    # LLVM does an atomic on 8 or 16 bits as a load and a swap of the word that holds them.
    access_rows(wave, rows, 4 if size == 4 and wave.dispatch.has_swap else 1, kind, manner, mover)


@native
def access_flat(wave: Wave, size: int, stride: int, kind: int, manner: int, mover: Routine) -> None:
    if wave.runs > 1:
        taint.check_addresses(wave)
    request, near, far, private = wave.request(0), wave.cluster.near, wave.cluster.far, 0
    near.clear(size, stride)
    far.clear(size, stride)
    for lane in range(wave.dispatch.lanes):
        address = request.addresses[lane]
        if address >> 32 == SHARED_APERTURE >> 32:
            if is_in_lds(wave, address & MASK32, size, True):
                near.append(address & MASK32, lane * stride)
        elif address >> _SCRATCH_APERTURE_BITS == PRIVATE_APERTURE >> _SCRATCH_APERTURE_BITS:
            private |= 1 << lane
        elif request.lengths[lane]:
            far.append(address, lane * stride)
    access_rows(wave, far, 4 if size == 4 and wave.dispatch.has_swap else 1, kind, manner, mover)
    measure(near)
    access_lds(wave, near, kind, mover)
    if private:
        access_scratch(wave, private, size, stride, kind, mover)
