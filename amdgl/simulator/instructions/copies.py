"""Copies between global memory and LDS by the lanes of a wave: async copies and direct-to-LDS loads."""

from amdgl.simulator import queues
from amdgl.simulator.checks.global_races import COPY
from amdgl.simulator.decoder import Decoder
from amdgl.simulator.forms import RESULT, SOURCE1, Refusal, Slot
from amdgl.simulator.instructions import transfers
from amdgl.simulator.instructions.addressing import access_memory, access_size, ask, rows_in_lds
from amdgl.simulator.memory.local import access_lds, is_masking, locate_in_lds
from amdgl.simulator.memory.rows import LOAD, STORE, gather, scatter
from amdgl.simulator.native.control import when
from amdgl.simulator.native.faults import Text, stop
from amdgl.simulator.native.values import Value
from amdgl.simulator.state import Queue


def _kept_lanes(decoder: Decoder) -> Value:
    """Those that the latest request in LDS did not drop."""
    return decoder.request.lengths.load(0, decoder.lanes) != 0


def async_copy(decoder: Decoder) -> None:
    """The instruction's offset moves both addresses. A masking LDS address skips a lane of a load only."""
    size, loads, wave = access_size(decoder.name), "_load_" in decoder.name, decoder.wave
    operands = list(decoder.operands)
    local = operands.pop(0 if loads else 1)
    queues.issue(wave, Queue.ASYNC_LOAD if loads else Queue.ASYNC_STORE, False)
    near = rows_in_lds(decoder, local, decoder.offset(), size, not loads, RESULT if loads else SOURCE1)
    lanes = _kept_lanes(decoder)
    if loads:
        transfers.clear_data(decoder, size)
        access_memory(decoder, operands, size, LOAD, gather.routine(), lanes=lanes, manner=COPY)
        access_lds(wave, near, STORE, scatter.routine())
    else:
        access_lds(wave, near, LOAD, gather.routine())
        access_memory(decoder, operands, size, STORE, scatter.routine(), lanes=lanes, manner=COPY)


def buffer_load(decoder: Decoder) -> None:
    (direct_load if "lds" in decoder.modifiers else transfers.load)(decoder)


def direct_load(decoder: Decoder) -> None:
    """The lanes write one run of LDS, from M0 on. Short values fill a dword, and 12 bytes leave a gap."""
    name, target, wave = decoder.name, decoder.target, decoder.wave
    size = access_size(name)
    written, stride = max(size, 4), 4 if size <= 4 else 16
    if size == 8 or 8 * stride not in target.async_load_bits:
        raise Refusal(f"{target.name} has no direct-to-LDS load of {size} bytes a lane")
    queues.issue(wave, Queue.MEMORY, False)
    with decoder.each_run():
        base = decoder.scalar(Slot("m0"))
        start = (base & (1 << (target.lds_bytes - 1).bit_length()) - 1) + decoder.offset()
        addresses = (start.astype("u32") + decoder.lane * stride).astype("i64")
        # Only the low bits of M0 count, so they too must be out of range for a lane to be masked.
        is_masked = is_masking(base) & (addresses + written > wave.dispatch.lds_bytes)
        ask(decoder, addresses, written, decoder.active & ~is_masked)
    near = locate_in_lds(wave, written, written, 0, True)
    with when(near.count):
        with when(near.starts[0] & 3):
            stop(wave.error, Text("loads to LDS byte {}, which is not a multiple of 4", (near.starts[0],)))
        lanes = _kept_lanes(decoder)
        transfers.clear_data(decoder, size)
        access_memory(decoder, decoder.operands, size, LOAD, gather.routine(), lanes=lanes, manner=COPY)
        if size < 4:
            with decoder.each_run():
                data = decoder.request.data
                data.view("u32").store(0, data.view(transfers.short_kind(name, size)).load(0, decoder.lanes))
        access_lds(wave, near, STORE, scatter.routine())
