"""One launch: its options, and what the runtime sets up for a kernel."""

import itertools
import random
import struct
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from amdgl.diagnostics import SimulationError
from amdgl.runtime.arguments import Slot, bind_arguments, pack_argument
from amdgl.runtime.grid import Ids, number_programs, read_grid
from amdgl.runtime.kernel import Kernel
from amdgl.simulator.arrays import GlobalMemory
from amdgl.simulator.checks.taint import LANE_DATA_BYTES
from amdgl.simulator.clusters import UNSET_BYTE
from amdgl.simulator.code import load_code
from amdgl.simulator.counts import Counts
from amdgl.simulator.formats import MASK32
from amdgl.simulator.memory.device import PRIVATE_APERTURE, SHARED_APERTURE
from amdgl.simulator.native.records import array_of
from amdgl.simulator.scheduler import available_cores, run_launch
from amdgl.simulator.state import EXEC, FIRST_VECTOR, SCC, SINK, TTMP, Dispatch, Queue

Order = Literal["forward", "reverse", "random"]
ORDERS: tuple[Order, ...] = ("forward", "reverse", "random")

DEFAULT_LIMIT = 20_000_000
IGNORABLE = ("race", "global-race", "uninitialized", "out-of-bounds")
_MOST_SCRATCH_BYTES = 1 << 19
_MOST_ARGUMENT_BYTES = 1 << 20
_MOST_USER_SCALARS = 32
_SCRATCH_RESOURCE = struct.pack("<4I", 0, 1 << 31, MASK32, 0xEA4FAC)
"""Each wave's scratch is at address 0, with the dwords of its 64 lanes interleaved."""


def simulate(
    kernel: Kernel,
    grid: int | Sequence[int],
    *arguments: Any,
    check: bool = True,
    ignore: Collection[str] = (),
    programs: Iterable[int | Sequence[int]] | None = None,
    workers: int | None = None,
    mapped: Sequence[np.ndarray] = (),
    trace: bool = False,
    timing: bool = False,
    compute_units: int | None = None,
    order: Order = "forward",
    seed: int = 0,
    limit: int = DEFAULT_LIMIT,
    progress: Callable[[int, int], object] | None = None,
    output: Callable[[str], object] | None = print,
) -> Counts:
    """Run a kernel's machine code on NumPy arrays, which change in place, and return counts of what ran.

    A hazard raises `HazardError` and anything else that stops the launch `SimulationError`; the arrays then
    stay as they were.

    Args:
        grid: One to three counts of programs.
        arguments: Arrays, numbers and `TensorDescriptor`s, without the constexpr parameters.
        check: Whether to look for races and uninitialized bytes.
        ignore: Hazards not to look for: "race", "global-race" (only those in global memory), "uninitialized",
            or "out-of-bounds", whose loads then give zeros and whose stores are dropped.
        programs: The ids of the only programs to run, each a number or up to three.
        workers: The most threads to use; by default one for each core. The outcome does not depend on it.
        mapped: Further arrays, which the kernel finds at their addresses on the host.
        trace: Whether to keep each wave's instructions and addresses in the result's `traces`.
        timing: Whether to model the `cycles` and the `profile` of the whole grid, from the programs that run.
        compute_units: Those of the modelled GPU, if not the target's own.
        order: The order in which programs start and waves take turns. `seed` picks the random one.
        limit: The instructions after which a program counts as endless.
        progress: Called with the programs that have finished and their total.
        output: Called with each line of a `tt.print`.
    """
    if not isinstance(kernel, Kernel):
        raise SimulationError(
            f"cannot simulate a {type(kernel).__name__}; use amdgl.compile or amdgl.load_kernel"
        )
    if order not in ORDERS:
        raise SimulationError(f"the order {order!r} is none of {', '.join(ORDERS)}")
    ignored = {ignore} if isinstance(ignore, str) else set(ignore)
    if strangers := ignored - set(IGNORABLE):
        raise SimulationError(
            f"cannot ignore {min(map(repr, strangers))}; choose from {', '.join(IGNORABLE)}"
        )
    if not check:
        ignored |= {"race", "uninitialized"}
    if "race" in ignored:
        ignored.add("global-race")
    if workers is not None and not (isinstance(workers, int) and workers >= 1):
        raise SimulationError(f"workers must be a number of threads, at least 1; got {workers!r}")
    if compute_units is not None and not (isinstance(compute_units, int) and compute_units >= 1):
        raise SimulationError(f"compute_units must be a whole number, at least 1; got {compute_units!r}")
    workers = workers or available_cores()
    options = Options(ignored, workers, trace, timing, compute_units, order, seed, limit, progress, output)
    return run_launch(Launch(kernel, read_grid(grid), programs, arguments, mapped, options))


@dataclass(frozen=True)
class Options:
    ignore: set[str]
    workers: int
    trace: bool
    timing: bool
    compute_units: int | None
    order: Order
    seed: int
    limit: int
    progress: Callable[[int, int], object] | None
    output: Callable[[str], object] | None

    @property
    def records(self) -> bool:
        return bool(self.trace or self.timing)


class Launch:
    def __init__(
        self,
        kernel: Kernel,
        grid: Ids,
        programs: Iterable[int | Sequence[int]] | None,
        arguments: Sequence[Any],
        mapped: Sequence[np.ndarray],
        options: Options,
    ) -> None:
        self.metadata, self.grid, self.options = kernel.metadata, grid, options
        self.code = load_code(kernel)
        self.num_warps, self.num_ctas = self.metadata.num_warps, self.metadata.num_ctas
        self.threads = self.num_warps * self.code.target.wave_size
        self.lds_bytes = self.code.setting("group_segment_fixed_size") + self.metadata.shared
        self._check_resources()

        numbers = number_programs(programs, grid)
        self.programs = len(numbers)
        if options.order == "random":
            numbers = random.Random(options.seed).sample(numbers, len(numbers))
        self._numbers = None if isinstance(numbers, range) else np.array(numbers, np.int64)

        declared = [slot for slot in self.code.kernel.arguments if not slot.kind.startswith("hidden_")]
        slots = [Slot(slot.size, slot.kind == "global_buffer") for slot in declared]
        bound = bind_arguments(self.metadata, slots, arguments)
        self.memory = GlobalMemory(self.code.image, bound, mapped)
        packed = [pack_argument(argument, self.num_warps, self.memory.address_of) for argument in bound]
        self._first_scalars, self._id_places = self._scalars(
            self._user_scalars(self._argument_segment(packed))
        )
        self._queue_depths = np.array([self.code.family.queue_depths[queue] for queue in Queue])

    def describe(self, dispatch: Dispatch) -> None:
        """Fill in what does not depend on the attempt."""
        code, options = self.code, self.options
        dispatch.code, dispatch.steps, dispatch.instructions = code, array_of(code.steps), len(code.steps)
        dispatch.entry, dispatch.initial_mode = code.entry, code.initial_mode
        dispatch.lanes, dispatch.vector_registers = code.target.wave_size, code.vector_registers
        dispatch.scratch_bytes, dispatch.lds_bytes = code.scratch_bytes, self.lds_bytes
        dispatch.capacity = 2 * LANE_DATA_BYTES + self.lds_bytes * code.has_tensor_copy
        dispatch.num_warps, dispatch.num_ctas = self.num_warps, self.num_ctas
        dispatch.named_barriers, dispatch.queue_depths = code.named_barriers, array_of(self._queue_depths)
        dispatch.first_scalars, dispatch.id_places = array_of(self._first_scalars), array_of(self._id_places)
        dispatch.has_swap, dispatch.has_messages = code.has_swap, bool(self.metadata.messages)
        dispatch.writes_through = code.family.writes_through
        dispatch.spans_caches = code.target.has_workgroup_processors
        dispatch.has_plain_atomic_stores = code.family.has_plain_atomic_stores
        dispatch.grid_x, dispatch.grid_y, dispatch.programs = *self.grid[:2], self.programs
        if self._numbers is not None:
            dispatch.numbers = array_of(self._numbers)
        dispatch.is_reversed, dispatch.is_random = options.order == "reverse", options.order == "random"
        dispatch.seed = random.Random(options.seed).getrandbits(62) if dispatch.is_random else 0
        dispatch.limit, dispatch.keeps_trace = int(min(options.limit, 1 << 62)), options.records
        dispatch.checks_races = "race" not in options.ignore
        dispatch.checks_taint = "uninitialized" not in options.ignore
        dispatch.checks_bounds = "out-of-bounds" not in options.ignore

    def _check_resources(self) -> None:
        """Refuse what a device would refuse."""
        target, notes = self.code.target, self.code.kernel.metadata
        most_threads = int(str(notes.get("max_flat_workgroup_size", target.max_threads)))
        registers = -(-self.num_warps // target.simds_per_cu) * self.code.vector_registers
        cluster = notes.get("cluster_dims", (self.num_ctas, 1, 1))
        if not 0 <= self.lds_bytes <= target.lds_bytes:
            problem = f"{self.lds_bytes} bytes of LDS: {target.name} has {target.lds_bytes}"
        elif not 0 < self.threads <= most_threads:
            problem = f"{self.num_warps} warps: it was compiled for at most {most_threads} threads"
        elif registers > target.vgprs_per_simd:
            problem = f"{self.num_warps} warps of {self.code.vector_registers} registers: they do not fit"
        elif not 1 <= self.num_ctas <= target.max_cluster_size or cluster != (self.num_ctas, 1, 1):
            problem = f"clusters of {self.num_ctas}: it was not compiled for them"
        elif not 0 <= self.code.scratch_bytes <= _MOST_SCRATCH_BYTES:
            problem = f"{self.code.scratch_bytes} bytes of scratch a lane"
        else:
            return
        raise SimulationError(f"cannot launch {self.metadata.name} with {problem}")

    def _argument_segment(self, packed: list[bytes]) -> bytes:
        hidden = {
            "hidden_block_count_x": self.grid[0] * self.num_ctas,
            "hidden_block_count_y": self.grid[1],
            "hidden_block_count_z": self.grid[2],
            "hidden_group_size_x": self.threads,
            "hidden_group_size_y": 1,
            "hidden_group_size_z": 1,
            "hidden_grid_dims": 3,
            "hidden_dynamic_lds_size": self.metadata.shared,
            "hidden_shared_base": SHARED_APERTURE >> 32,
            "hidden_private_base": PRIVATE_APERTURE >> 32,
        }
        layout = self.code.kernel.arguments
        size = max([self.code.setting("kernarg_size"), *(slot.offset + slot.size for slot in layout)])
        if size > _MOST_ARGUMENT_BYTES:
            raise SimulationError(f"cannot launch {self.metadata.name} with {size} bytes of arguments")
        segment = bytearray(size + 64)  # Scalar loads are widened past the last argument.
        for slot, value in itertools.zip_longest(layout, packed):
            value = value or hidden.get(slot.kind, 0).to_bytes(slot.size, "little")
            segment[slot.offset : slot.offset + slot.size] = value
        return bytes(segment)

    def _user_scalars(self, segment: bytes) -> list[int]:
        """The scalar registers that every wave starts with."""
        code = self.code
        segment_address = self.memory.add_data("the kernel's arguments", segment)
        extents = self.grid[0] * self.num_ctas * self.threads & MASK32, *self.grid[1:]
        packet = struct.pack(
            "<2xH3H2x5I8xQ16x",
            3,
            self.threads,
            1,
            1,
            *extents,
            code.scratch_bytes,
            self.lds_bytes,
            segment_address,
        )
        packet_address = self.memory.add_data("the dispatch packet", packet)
        offered = {
            "private_segment_buffer": _SCRATCH_RESOURCE,
            "dispatch_ptr": packet_address.to_bytes(8, "little"),
            "queue_ptr": bytes(8),
            "kernarg_segment_ptr": segment_address.to_bytes(8, "little"),
            "dispatch_id": bytes(8),
            "flat_scratch_init": bytes(8),
            "private_segment_size": code.scratch_bytes.to_bytes(4, "little"),
        }
        chosen = b"".join(value for name, value in offered.items() if code.setting(f"user_sgpr_{name}"))
        preloaded = segment[4 * code.setting("user_sgpr_kernarg_preload_offset") :]
        chosen += preloaded[: 4 * code.setting("user_sgpr_kernarg_preload_length")]
        count = max(len(chosen) // 4, min(code.setting("user_sgpr_count"), _MOST_USER_SCALARS))
        if count > _MOST_USER_SCALARS:
            raise SimulationError(f"cannot launch {self.metadata.name} with {count} preloaded registers")
        return np.frombuffer(chosen.ljust(4 * count, b"\0"), np.uint32, count).tolist()

    def _scalars(self, user: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """The scalar registers of each wave of a program, and the bits at which the program's ids go."""
        code, (rank, number) = self.code, np.indices((self.num_ctas, self.num_warps))
        scalars = np.zeros((self.num_ctas, self.num_warps, FIRST_VECTOR), np.uint32)
        scalars[..., :SCC] = UNSET_BYTE * 0x01010101
        scalars[..., : len(user)] = user
        scalars[..., EXEC : EXEC + 2] = MASK32, MASK32 * (code.target.wave_size > 32)
        if code.family.has_ids_in_trap_registers:
            last = self.num_ctas - 1
            scalars[..., TTMP + 6], scalars[..., TTMP + 7] = rank | last << 12 | last << 24, 0
            scalars[..., TTMP + 8], scalars[..., TTMP + 9] = number << 25 | 1 << 30, 0
            return scalars, np.array([32 * (TTMP + 9), 32 * (TTMP + 7), 32 * (TTMP + 7) + 16])
        free = itertools.count(len(user))
        *ids, info = (
            next(free) if code.setting(f"system_sgpr_workgroup_{name}") else SINK
            for name in ("id_x", "id_y", "id_z", "info")
        )
        scalars[..., ids], scalars[..., info] = 0, number << 6 | self.num_warps | (number == 0) << 31
        if code.setting("system_sgpr_private_segment_wavefront_offset"):
            scalars[..., next(free)] = 0
        return scalars, 32 * np.array(ids)
