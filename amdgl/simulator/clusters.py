"""Sets a cluster up, and resets it for each program."""

from amdgl.simulator import barriers
from amdgl.simulator.checks import taint
from amdgl.simulator.checks.banks import PATTERN_WORDS
from amdgl.simulator.checks.clocks import new_clocks, reset_clock
from amdgl.simulator.checks.lds_races import new_history
from amdgl.simulator.checks.progress import Snapshot
from amdgl.simulator.memory.rows import new_rows
from amdgl.simulator.native.control import atomically, copy_bytes, fill_bytes
from amdgl.simulator.native.functions import native
from amdgl.simulator.native.hashing import mixed
from amdgl.simulator.native.heap import Arena, free, new, new_array, new_list
from amdgl.simulator.native.records import U8, U32, size_of
from amdgl.simulator.state import (
    BARRIERS,
    FIRST_VECTOR,
    QUEUES,
    UNWRITTEN_BYTE,
    Cluster,
    Dispatch,
    RegisterFile,
    Request,
    Storage,
    Wave,
    Workgroup,
)

UNSET_BYTE = 0xCD
"""Of registers that nothing has written."""
_LATE = 1 << 31
"""A time after which the next program starts at 0 again."""
_WORKGROUP, _CLUSTER = map(barriers.slot_of, (barriers.WORKGROUP_BARRIER, barriers.CLUSTER_BARRIER))


@native
def _new_storage(arena: Arena, size: int) -> Storage:
    storage = new(arena, Storage)
    storage.size, storage.marks = size, new_array(arena, U8, size)
    storage.contents[0] = new_array(arena, U8, size)
    return storage


@native
def new_cluster(dispatch: Dispatch, arena: Arena, program_arena: Arena, worker: int) -> Cluster:
    cluster = new(arena, Cluster)
    cluster.dispatch, cluster.worker = dispatch, worker
    cluster.arena, cluster.program_arena = arena, program_arena
    cluster.requests[0] = new(arena, Request, dispatch.capacity)
    cluster.previous = new_array(arena, U8, dispatch.capacity)
    cluster.near, cluster.far = new_rows(arena, dispatch.capacity), new_rows(arena, dispatch.capacity)
    cluster.snapshot, cluster.operations, cluster.trace = (
        new(arena, Snapshot),
        new_list(arena),
        new_list(arena),
    )
    cluster.visits = new_array(arena, int, dispatch.instructions)
    cluster.conflict_cycles = new_array(arena, int, dispatch.instructions)
    cluster.bank_patterns = new_array(arena, int, PATTERN_WORDS)
    cluster.turns = new_array(arena, Wave | None, dispatch.waves)
    cluster.groups = new_array(arena, Workgroup, dispatch.num_ctas)
    cluster.waves = new_array(arena, Wave, dispatch.waves)
    cluster_barrier = barriers.new_barrier(cluster)
    for rank in range(dispatch.num_ctas):
        group = cluster.groups[rank]
        group.rank, group.lds, group.history = (
            rank,
            _new_storage(arena, dispatch.lds_bytes),
            new_history(cluster),
        )
        group.barriers[_CLUSTER], group.barriers[_WORKGROUP] = cluster_barrier, barriers.new_barrier(cluster)
        for number in range(1, min(barriers.NAMED_BARRIERS, dispatch.named_barriers) + 1):
            group.barriers[barriers.slot_of(number)] = barriers.new_barrier(cluster)
    for index in range(dispatch.waves):
        wave = cluster.waves[index]
        wave.dispatch, wave.cluster = dispatch, cluster
        wave.group, wave.number = cluster.groups[index // dispatch.num_warps], index % dispatch.num_warps
        wave.first_agent, wave.clock = index * QUEUES, new_clocks(cluster, arena, 1)
        wave.files[0] = new(arena, RegisterFile, 4 * dispatch.vector_registers * dispatch.lanes)
        wave.scratch = _new_storage(arena, dispatch.scratch_bytes * dispatch.lanes)
        wave.loads = new_array(arena, U32, FIRST_VECTOR + dispatch.vector_registers)
    return cluster


@native
def _reset_storage(storage: Storage, mark: int) -> None:
    fill_bytes(storage.contents[0], UNWRITTEN_BYTE, storage.size)
    fill_bytes(storage.marks, mark, storage.size)


@native
def _reset_group(cluster: Cluster, group: Workgroup) -> None:
    dispatch = cluster.dispatch
    group.live_waves, group.mbarriers, group.discards = dispatch.num_warps, None, None
    group.history.suspects = None
    _reset_storage(group.lds, taint.UNWRITTEN if dispatch.checks_taint else taint.CLEAN)
    for slot in range(BARRIERS):
        if group.barriers[slot]:
            members = (
                dispatch.num_warps if slot == _WORKGROUP else dispatch.num_ctas if slot == _CLUSTER else 0
            )
            barriers.reset_barrier(cluster, group.barriers[slot], members)


@native
def _reset_wave(wave: Wave, index: int) -> None:
    dispatch, registers, rest = wave.dispatch, wave.file(0), wave.field("pc")
    fill_bytes(rest, 0, wave.as_integer() + size_of(Wave) - rest.as_integer())
    wave.pc = wave.current = dispatch.entry
    wave.mode = dispatch.initial_mode
    reset_clock(wave.cluster, wave.clock)
    _reset_storage(wave.scratch, taint.CLEAN)
    copy_bytes(registers.scalars, dispatch.first_scalars + index * FIRST_VECTOR, 4 * FIRST_VECTOR)
    for axis in range(3):
        place = dispatch.id_places[axis]
        registers.scalars[place // 32] |= wave.cluster.ids[axis] << place % 32
    lanes = dispatch.lanes
    fill_bytes(registers.vectors, UNSET_BYTE, 4 * dispatch.vector_registers * lanes)
    first_thread = wave.number * lanes
    for lane in range(lanes):
        registers.vectors[lane] = first_thread + lane


@native
def arrange_turns(cluster: Cluster) -> None:
    """Decide the order of the waves in the next round."""
    dispatch, turns = cluster.dispatch, cluster.turns
    for index in range(dispatch.waves):
        turns[index] = cluster.waves[dispatch.waves - 1 - index if dispatch.is_reversed else index]
        if dispatch.is_random:
            cluster.random_state = mixed(cluster.random_state + 1)
            other = cluster.random_state % (index + 1)
            turns[index], turns[other] = turns[other], turns[index]
    cluster.turn = 0


@native
def start_next_program(cluster: Cluster) -> bool:
    """Return whether there is one."""
    dispatch = cluster.dispatch
    position = atomically("add", dispatch.field("next_position"), 1)
    atomically("xchg", dispatch.positions + cluster.worker, position)
    if position >= dispatch.programs:
        return False
    cluster.position, cluster.program = position, None
    number = dispatch.programs - 1 - position if dispatch.is_reversed else position
    if dispatch.numbers:
        number = dispatch.numbers[number]
    cluster.ids[0], cluster.ids[1] = number % dispatch.grid_x, number // dispatch.grid_x % dispatch.grid_y
    cluster.ids[2] = number // dispatch.grid_x // dispatch.grid_y

    free(cluster.program_arena)
    if cluster.time > _LATE:
        cluster.time = 0
        for rank in range(dispatch.num_ctas):
            cluster.groups[rank].history = new_history(cluster)
    cluster.start_time, cluster.operations.count = cluster.time, 0
    cluster.program_start = cluster.round_start = cluster.executed
    cluster.live_waves, cluster.random_state = dispatch.waves, mixed(dispatch.seed) + mixed(number)
    fill_bytes(cluster.snapshot, 0, size_of(Snapshot))
    for rank in range(dispatch.num_ctas):
        _reset_group(cluster, cluster.groups[rank])
    for index in range(dispatch.waves):
        _reset_wave(cluster.waves[index], index)
    arrange_turns(cluster)
    return True
