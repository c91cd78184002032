"""Finds out whether LDS bytes that were never written matter.

Beside the main run there are *shadow runs*, which differ only in what unwritten LDS holds. A register or
byte is *tainted* while the runs disagree on it, and only instructions that touch taint execute in the shadow
runs too. So a select, a mask or a matrix product drops exactly the taint that it drops on hardware, with no
rule of its own, and each report has a witness: two contents of LDS that give different outcomes.
"""

from __future__ import annotations

from amdgl.diagnostics import HazardError
from amdgl.simulator.checks.registers import lowest_register
from amdgl.simulator.checks.reports import add_byte, name_bytes
from amdgl.simulator.memory.rows import ROW_SIZES, Rows
from amdgl.simulator.native.control import copy_bytes, differ
from amdgl.simulator.native.functions import native
from amdgl.simulator.native.hashing import mixed
from amdgl.simulator.native.heap import List, new, new_array, new_list
from amdgl.simulator.native.records import U8, Array, Record, size_of
from amdgl.simulator.state import EXEC, FIRST_VECTOR, RUNS, RegisterFile, Request, Storage, Wave

CLEAN, UNWRITTEN, TAINTED = range(3)
"""The marks of bytes."""
LANE_DATA_BYTES = 2048
"""The most that the lanes of one instruction move."""


class Origin(Record):
    """A load of unwritten bytes."""

    wave: Wave
    pc: int
    bytes: List


def report(user: Wave, origin: Origin, use: str) -> HazardError:
    deed = (
        f"reads LDS {name_bytes(origin.bytes)}, which nothing has written, "
        f"and that affects {use} at {user.dispatch.code.line(user.current)} (wave {user.number})"
    )
    return origin.wave.hazard("uninitialized", deed, origin.pc)


@native
def _register(wave: Wave, run: int, register: int) -> Array[U8]:
    if register < FIRST_VECTOR:
        return (wave.file(run).scalars + register).view("u8")
    return (wave.file(run).vectors + (register - FIRST_VECTOR) * wave.dispatch.lanes).view("u8")


def _register_bytes(wave: Wave, register: int) -> int:
    return 4 + 4 * (wave.dispatch.lanes - 1) * (register >= FIRST_VECTOR)


@native
def begin_shadow_runs(wave: Wave) -> None:
    """Bring the registers of the current instruction up to date in the shadow runs."""
    cluster, dispatch = wave.cluster, wave.dispatch
    if not wave.origins:
        wave.origins = new_array(cluster.arena, Origin | None, FIRST_VECTOR + dispatch.vector_registers)
    wave.runs, wave.cause = RUNS, None
    for run in range(1, RUNS):
        if not wave.files[run]:
            wave.files[run] = new(cluster.arena, RegisterFile, 4 * dispatch.vector_registers * dispatch.lanes)
        if not cluster.requests[run]:
            cluster.requests[run] = new(cluster.arena, Request, dispatch.capacity)
        copy_bytes(_register(wave, run, EXEC), _register(wave, 0, EXEC), 8)
    for index in range(wave.step.use_count):
        use = wave.step.uses[index]
        if not wave.cause and use.reads & wave.tainted[use.word]:
            wave.cause = wave.origins[lowest_register(use, use.reads & wave.tainted[use.word])]
        bits = (use.reads | use.writes) & ~wave.tainted[use.word]
        while bits:
            register = lowest_register(use, bits)
            for run in range(1, RUNS):
                copy_bytes(
                    _register(wave, run, register),
                    _register(wave, 0, register),
                    _register_bytes(wave, register),
                )
            bits &= bits - 1


@native
def end_shadow_runs(wave: Wave) -> None:
    """Note which of the written registers are now tainted."""
    wave.runs = 1
    for index in range(wave.step.use_count):
        use = wave.step.uses[index]
        bits = use.writes
        while bits:
            register, bit, differs = lowest_register(use, bits), bits & -bits, False
            for run in range(1, RUNS):
                differs |= differ(
                    _register(wave, run, register),
                    _register(wave, 0, register),
                    _register_bytes(wave, register),
                )
            if not differs or not (wave.cause or wave.tainted[use.word] & bit):
                wave.tainted[use.word] &= ~bit
            elif wave.cause:
                if register in (EXEC, EXEC + 1):
                    raise report(wave, wave.cause, "a branch")
                wave.tainted[use.word] |= bit
                wave.origins[register] = wave.cause
            bits &= bits - 1


@native
def forbid(wave: Wave, use: str) -> None:
    """For an instruction in shadow runs, none of whose inputs may be tainted."""
    if wave.cause:
        raise report(wave, wave.cause, use)
    for index in range(wave.step.use_count):
        wave.tainted[wave.step.uses[index].word] &= ~wave.step.uses[index].writes
    wave.runs = 1


@native
def check_addresses(wave: Wave) -> None:
    main, lanes = wave.request(0), wave.dispatch.lanes
    for run in range(1, wave.runs if wave.cause else 0):
        other = wave.request(run)
        if differ(main.addresses, other.addresses, 8 * lanes) or differ(main.lengths, other.lengths, lanes):
            raise report(wave, wave.cause, "an address")  # type: ignore[arg-type]


@native
def check_data(wave: Wave, rows: Rows, size: int, use: str) -> None:
    """For `size` bytes of each row's data that must not depend on unwritten bytes."""
    for run in range(1, wave.runs if wave.cause else 0):
        for row in range(rows.count):
            if differ(
                wave.request(0).data + rows.places[row], wave.request(run).data + rows.places[row], size
            ):
                raise report(wave, wave.cause, use)  # type: ignore[arg-type]


@native
def is_marked(storage: Storage, rows: Rows) -> bool:
    marks, starts = storage.marks, rows.starts
    for size in ROW_SIZES:
        if rows.size == size:
            for row in range(rows.count):
                if (marks.load(starts[row], size) != CLEAN).reduce("or"):
                    return True
    return False


@native
def clear_marks(storage: Storage, rows: Rows) -> None:
    marks, starts = storage.marks, rows.starts
    for size in ROW_SIZES:
        if rows.size == size:
            for row in range(rows.count):
                marks.store(starts[row], CLEAN, size)


@native
def prepare_shadows(wave: Wave, storage: Storage) -> None:
    if not storage.origins:
        storage.origins = new_array(wave.cluster.arena, Origin | None, storage.size)
        for run in range(1, RUNS):
            storage.contents[run] = new_array(wave.cluster.arena, U8, storage.size)


@native
def read_marked(wave: Wave, storage: Storage, rows: Rows) -> None:
    """Fill in what each shadow run finds. Unwritten bytes are zeros, large positive numbers, or noise."""
    if wave.runs == 1:
        begin_shadow_runs(wave)
        for run in range(1, RUNS):
            copy_bytes(wave.request(run), wave.request(0), size_of(Request) + LANE_DATA_BYTES)
    prepare_shadows(wave, storage)
    unwritten: List | None = None
    inherited: Origin | None = None
    main, first, second, third = (
        storage.contents[0],
        storage.contents[1],
        storage.contents[2],
        storage.contents[3],
    )
    for row in range(rows.count):
        for byte in range(rows.starts[row], rows.starts[row] + rows.size):
            if storage.marks[byte] == CLEAN:
                first[byte] = second[byte] = third[byte] = main[byte]
            elif storage.marks[byte] == TAINTED:
                inherited = storage.origins[byte]
            else:
                first[byte], second[byte], third[byte] = 0, 0x77, mixed(byte)
                if not unwritten:
                    unwritten = new_list(wave.cluster.program_arena)
                add_byte(unwritten, byte)
    if inherited:
        wave.cause = inherited
    elif unwritten:
        wave.cause = new(wave.cluster.program_arena, Origin)
        wave.cause.wave, wave.cause.pc, wave.cause.bytes = wave, wave.current, unwritten


@native
def mark_written(wave: Wave, storage: Storage, rows: Rows) -> None:
    """After all runs have written the rows."""
    for row in range(rows.count):
        for byte in range(rows.starts[row], rows.starts[row] + rows.size):
            storage.marks[byte] = CLEAN
            for run in range(1, RUNS if wave.cause else 0):
                if storage.contents[run][byte] != storage.contents[0][byte]:
                    storage.marks[byte], storage.origins[byte] = TAINTED, wave.cause
