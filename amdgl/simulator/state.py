"""The state of the simulated machine, as records that Python and host code share. Nothing here acts."""

from __future__ import annotations

from enum import IntEnum
from typing import TYPE_CHECKING, Annotated

from amdgl.diagnostics import HazardError, HazardKind, SimulationError
from amdgl.simulator.native.functions import Routine
from amdgl.simulator.native.heap import Arena, List
from amdgl.simulator.native.records import PYTHON, U8, U32, Array, Record

if TYPE_CHECKING:
    from amdgl.simulator.barriers import Barrier
    from amdgl.simulator.checks.clocks import Clock, Program, Release, Search
    from amdgl.simulator.checks.global_races import GlobalHistory, GlobalRace, Shadow
    from amdgl.simulator.checks.lds_races import LdsHistory
    from amdgl.simulator.checks.lifetimes import Discard
    from amdgl.simulator.checks.progress import Snapshot
    from amdgl.simulator.checks.taint import Origin
    from amdgl.simulator.code import Code
    from amdgl.simulator.memory.mbarriers import Mbarrier
    from amdgl.simulator.memory.rows import Rows

# Registers share one numbering. `ZERO` starts a run that is never written, and `SINK` one that is never read.
VCC, TTMP, M0, EXEC, SCC, ZERO, SINK, FIRST_VECTOR = 106, 108, 125, 126, 128, 144, 160, 192
FLAT_SCRATCH = 102
REGISTER_WORDS = (FIRST_VECTOR + 1024) // 64
MOST_LANES = 64
MOST_PARAMETERS = 20
RUNS = 4
"""The main run and the shadow runs of `checks.taint`."""
UNWRITTEN_BYTE = 0xFF
"""What the main run finds in memory that nothing has written: NaN in most float formats, and -1."""
BARRIERS = 20
MODE_BITS = 32
"""A *mode* is the MODE register, and above it a byte of register offset for each field of an instruction."""


class Queue(IntEnum):
    """A wave's operations in flight. Each queue but `SCALAR` retires in order; queues are unordered."""

    LDS = 0
    MEMORY = 1
    SCALAR = 2
    ASYNC_LOAD = 3
    ASYNC_STORE = 4
    TENSOR = 5
    STORE = 6
    """Takes what returns nothing, where that does not share the counter of loads."""
    ORDINARY = 7
    """Holds nothing. Its entry in a clock covers the global accesses that need no wait to be ordered."""


QUEUES = 8


class Use(Record):
    """The registers that an instruction touches among the 64 of one word of a register set."""

    word: int
    reads: int
    writes: int


class Step(Record):
    """An instruction, decoded for one mode."""

    mode: int
    alternative: Step | None
    """The same instruction in another mode."""
    handler: Routine
    load_queue: int
    """The queue that delivers the registers that it writes, or -1."""
    half: int
    """Twice the number of a register, plus its half, if that half is all that it loads or stores. Else -1."""
    use_count: int
    parameters: Annotated[Array[int], MOST_PARAMETERS]
    uses: Annotated[Array[Use], 0]


class Request(Record):
    """What the lanes of a memory instruction ask for."""

    addresses: Annotated[Array[int], MOST_LANES]
    lengths: Annotated[Array[U8], MOST_LANES]
    """In bytes. A lane that takes no part has the length 0 and the address 0."""
    data: Annotated[Array[U8], 0]


class RegisterFile(Record):
    scalars: Annotated[Array[U32], FIRST_VECTOR]
    vectors: Annotated[Array[U32], 0]
    """Register after register, each with all its lanes."""


class Storage(Record):
    """LDS or scratch."""

    size: int
    contents: Annotated[Array[Array[U8]], RUNS]
    """For each run. Those of the shadow runs count only where a byte is marked as tainted."""
    marks: Array[U8]
    origins: Array[Origin | None]


class Region(Record):
    """An array in global memory."""

    name: Annotated[str, PYTHON]
    start: int
    size: int
    contents: Array[U8]
    is_writable: bool
    is_argument: bool
    is_read: bool
    is_written: bool
    has_atomic_stores: bool
    """Whether its plain stores count as atomic ones."""
    shadow: Shadow


class Operation(Record):
    """A memory instruction that a wave has issued. Its *time* is its number, which clocks hold."""

    issued: int
    """An event, as `Wave.now` gives it."""
    retired: int
    step: Step | None
    """If it loads registers."""
    agent: U32
    """The entry of a clock that covers it."""
    next: U32


class QueueState(Record):
    count: int
    oldest: int
    youngest: int
    last_wait: int


class Dispatch(Record):
    """What all programs of a launch share."""

    code: Annotated[Code, PYTHON]
    steps: Array[Step | None]
    instructions: int
    entry: int
    initial_mode: int
    lanes: int
    vector_registers: int
    scratch_bytes: int
    lds_bytes: int
    capacity: int
    """The most rows, and the most bytes of data, of an instruction."""
    num_warps: int
    num_ctas: int
    named_barriers: int
    queue_depths: Array[int]
    first_scalars: Array[U32]
    """For each wave of a cluster, its scalar registers at the start, less the program's ids."""
    id_places: Array[int]
    """For each id, its first bit among the scalar registers."""
    regions: Array[Region]
    region_count: int
    has_swap: bool
    writes_through: bool
    has_plain_atomic_stores: bool
    spans_caches: bool
    """Whether the waves of a workgroup may read through different caches."""
    has_messages: bool

    grid_x: int
    grid_y: int
    programs: int
    numbers: Array[int]
    """The programs to run in their order, or none for the whole grid."""
    is_reversed: bool
    is_random: bool
    seed: int
    limit: int

    checks_races: bool
    checks_taint: bool
    checks_bounds: bool
    keeps_trace: bool
    history: GlobalHistory | None
    search: Search

    is_parallel: bool
    is_stopped: int
    next_position: int
    positions: Array[int]
    """For each worker, the place of its program in the order."""
    workers: int

    @property
    def waves(self) -> int:
        return self.num_ctas * self.num_warps

    @property
    def agents(self) -> int:
        return self.waves * QUEUES


class Cluster(Record):
    """Runs one program of the grid after another: the workgroups that run together. Usually there is one."""

    dispatch: Dispatch
    worker: int
    arena: Arena
    """Lasts as long as the launch."""
    program_arena: Arena
    groups: Array[Workgroup]
    waves: Array[Wave]
    requests: Annotated[Array[Request | None], RUNS]
    near: Rows
    """The current instruction's rows in LDS."""
    far: Rows
    """And in global memory or scratch."""
    previous: Array[U8]
    """What the current store overwrites, if a check wants to know."""

    ids: Annotated[Array[int], 3]
    position: int
    program: Program | None
    live_waves: int
    turns: Array[Wave | None]
    turn: int
    random_state: int
    program_start: int
    round_start: int
    """Like `program_start`, a value of `executed`."""
    snapshot: Snapshot
    has_idled: bool
    """Whether it has waited for an earlier program after doing little of its own."""

    operations: List
    start_time: int
    time: int
    next_access: int

    executed: int
    finished: int
    changes: int
    """Grows with every change to global memory."""
    bytes_read: int
    bytes_written: int
    visits: Array[int]
    conflict_cycles: Array[int]
    bank_patterns: Array[int]
    trace: List

    def operation(self, time: int) -> Operation:
        """Valid until the next one is issued."""
        return Operation((self.operations.items + OPERATION_WORDS * (time - self.start_time - 1)).address)

    def program_ids(self) -> tuple[int, int, int]:
        return self.ids[0], self.ids[1], self.ids[2]


OPERATION_WORDS = 4


class Workgroup(Record):
    rank: int
    live_waves: int
    lds: Storage
    history: LdsHistory
    barriers: Annotated[Array[Barrier | None], BARRIERS]
    mbarriers: Mbarrier | None
    discards: Discard | None


_PC_BITS = 24


def pc_of(event: int) -> int:
    return event & (1 << _PC_BITS) - 1


class Wave(Record):
    dispatch: Dispatch
    cluster: Cluster
    group: Workgroup
    number: int
    """Within its workgroup."""
    first_agent: int
    files: Annotated[Array[RegisterFile | None], RUNS]
    scratch: Storage
    clock: Clock
    loads: Array[U32]
    """For each busy register, the time of its load."""
    origins: Array[Origin | None]
    """For each tainted register."""

    # A new program finds zeros from here on.
    pc: int
    current: int
    step: Step
    mode: int
    loop_trips: int
    gives_way: bool
    has_ended: bool
    runs: int
    """In how many runs the current instruction executes."""
    cause: Origin | None
    """Of the taint that the current instruction reads."""
    time: int
    queue: int
    """Like `time`, of the current operation."""
    last_signal: int
    awaited: Barrier | None
    awaited_round: int
    joined_barrier: int
    last_polled: int
    """One more than the LDS address of the latest load that could be a poll."""
    has_stores_in_flight: bool
    """Whether an ordinary global store has come since its last wait for all stores."""
    invalidated: int
    """The time at which it last emptied its nearest cache."""
    release: Release | None
    held_race: GlobalRace | None
    busy: Annotated[Array[int], REGISTER_WORDS]
    """The registers that a load in flight will write."""
    tainted: Annotated[Array[int], REGISTER_WORDS]
    queues: Annotated[Array[QueueState], QUEUES]
    barrier_waits: Annotated[Array[int], BARRIERS]

    def now(self) -> int:
        """An *event*: a number that grows from instruction to instruction, and has the pc in its low bits."""
        return self.cluster.executed << _PC_BITS | self.current

    def file(self, run: int) -> RegisterFile:
        return self.files[run]  # type: ignore[return-value]

    def request(self, run: int) -> Request:
        return self.cluster.requests[run]  # type: ignore[return-value]

    def describe(self, deed: str, pc: int) -> str:
        dispatch = self.dispatch
        rank = f", workgroup {self.group.rank}" if dispatch.num_ctas > 1 else ""
        place = f"program {self.cluster.program_ids()}{rank}"
        return f"wave {self.number} {deed}\n  in {place}, at `{dispatch.code.instructions[pc].text}`"

    def hazard(self, kind: HazardKind, deed: str, pc: int | None = None) -> HazardError:
        """A report that goes on from "wave N"."""
        pc = self.current if pc is None else pc
        return HazardError(kind, self.describe(deed, pc), self.dispatch.code.location(pc))

    def error(self, deed: str) -> SimulationError:
        return SimulationError(self.describe(deed, self.current), self.dispatch.code.location(self.current))
