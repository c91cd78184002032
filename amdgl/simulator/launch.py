"""One launch: what the runtime sets up for a kernel, and the order in which its programs run."""

import itertools
import math
import operator
import random
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import numpy as np

from amdgl.diagnostics import SimulationError
from amdgl.runtime.arguments import Slot, bind_arguments, pack_argument
from amdgl.runtime.kernel import Kernel
from amdgl.simulator.arrays import DeviceArrays
from amdgl.simulator.code import load_code
from amdgl.simulator.counts import Counts, tally
from amdgl.simulator.formats import MASK32
from amdgl.simulator.image import Image
from amdgl.simulator.memory import PRIVATE_APERTURE, SHARED_APERTURE, GlobalMemory
from amdgl.simulator.wave import RegisterFile
from amdgl.simulator.workgroup import Cluster

Order = Literal["forward", "reverse", "random"]
ORDERS: tuple[Order, ...] = ("forward", "reverse", "random")
Ids = tuple[int, int, int]

DEFAULT_LIMIT = 20_000_000
MAX_WAITING_PROGRAMS = 1024
_MAX_GRID = (2**31 - 1, 65535, 65535)


def simulate(
    kernel: Kernel,
    grid: int | Sequence[int],
    *arguments: Any,
    check: bool = True,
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
    launch = Launch(kernel, _read_grid(grid), arguments, check, limit, output)
    with np.errstate(all="ignore"):
        for finished in launch.run(order, random.Random(seed)):
            if progress:
                progress(finished, math.prod(launch.grid))
    launch.arrays.copy_back()
    return tally(launch.code, launch.visits, launch.conflict_cycles, launch.memory, launch.printed)


def _read_grid(grid: Any) -> Ids:
    try:
        counts = [operator.index(count) for count in (grid if np.iterable(grid) else [grid])]
    except TypeError:
        counts = []
    if not 1 <= len(counts) <= 3 or min(counts) < 0:
        raise SimulationError(f"the grid must be one to three counts of programs; got {grid!r}")
    if any(map(operator.gt, counts, _MAX_GRID)):
        raise SimulationError(f"the grid {tuple(counts)} exceeds the largest, {_MAX_GRID}")
    count_x, count_y, count_z = [*counts, 1, 1][:3]
    return count_x, count_y, count_z


class Launch:
    def __init__(
        self,
        kernel: Kernel,
        grid: Ids,
        arguments: Sequence[Any],
        checks: bool,
        limit: int,
        output: Callable[[str], object] | None,
    ) -> None:
        self.metadata, self.grid, self.checks, self.limit, self.output = (
            kernel.metadata,
            grid,
            checks,
            limit,
            output,
        )
        self.code = load_code(kernel.asm["amdgcn"], self.metadata.name)
        self.num_warps, self.num_ctas = self.metadata.num_warps, self.metadata.num_ctas
        self.threads = self.num_warps * self.code.target.wave_size
        self.lds_bytes = self.code.setting("group_segment_fixed_size") + self.metadata.shared
        self._check_resources()

        self.times = itertools.count(1)
        self.visits = [0] * len(self.code.instructions)
        self.conflict_cycles = [0] * len(self.code.instructions)
        self.spare_registers: list[RegisterFile] = []
        self.printed: list[str] = []

        self.memory = GlobalMemory(self.code.has_swap)
        self.image = Image(self.code.program, self.memory)
        declared = [slot for slot in self.code.kernel.arguments if not slot.kind.startswith("hidden_")]
        slots = [Slot(slot.size, slot.kind == "global_buffer") for slot in declared]
        bound = bind_arguments(self.metadata, slots, arguments)
        self.arrays = DeviceArrays(bound, self.memory)
        packed = [pack_argument(argument, self.num_warps, self.arrays.address_of) for argument in bound]
        self.user_scalars = self._user_scalars(self._argument_segment(packed))

    def _check_resources(self) -> None:
        """Refuse what a device would refuse."""
        target, notes = self.code.target, self.code.kernel.metadata
        most_threads = int(str(notes.get("max_flat_workgroup_size", target.max_threads)))
        registers = -(-self.num_warps // 4) * self.code.vector_registers
        cluster = notes.get("cluster_dims", (self.num_ctas, 1, 1))
        if not 0 <= self.lds_bytes <= target.lds_bytes:
            problem = f"{self.lds_bytes} bytes of LDS: {target.name} has {target.lds_bytes}"
        elif not 0 < self.threads <= most_threads:
            problem = f"{self.num_warps} warps: it was compiled for at most {most_threads} threads"
        elif registers > target.vgprs_per_simd:
            problem = f"{self.num_warps} warps of {self.code.vector_registers} registers: they do not fit"
        elif not 1 <= self.num_ctas <= target.max_cluster_size or cluster != (self.num_ctas, 1, 1):
            problem = f"clusters of {self.num_ctas}: it was not compiled for them"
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
        segment = bytearray(size + 64)  # Scalar loads are widened past the last argument.
        for slot, value in itertools.zip_longest(layout, packed):
            value = value or hidden.get(slot.kind, 0).to_bytes(slot.size, "little")
            segment[slot.offset : slot.offset + slot.size] = value
        return bytes(segment)

    def _user_scalars(self, segment: bytes) -> list[int]:
        """The scalar registers that every wave starts with."""
        code = self.code
        segment_address = self.memory.add("the kernel's arguments", np.frombuffer(segment, np.uint8)).address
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
        packet_address = self.memory.add("the dispatch packet", np.frombuffer(packet, np.uint8)).address
        offered = {
            "private_segment_buffer": bytes(16),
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
        return np.frombuffer(chosen.ljust(4 * code.setting("user_sgpr_count"), b"\0"), np.uint32).tolist()

    def run(self, order: Order, generator: random.Random) -> Iterator[int]:
        """Run programs one after another, and yield how many have finished.

        A program that waits for another steps aside, and goes on when global memory has changed.
        """

        def arrange(items: Any) -> Any:
            if order == "random":
                return generator.sample(items, len(items))
            return items if order == "forward" else items[::-1]

        count_x, count_y, _ = self.grid
        unstarted = iter(arrange(range(math.prod(self.grid))))
        waiting: dict[Cluster, int] = {}
        finished = 0
        while True:
            cluster = next(
                (each for each, version in waiting.items() if version != self.memory.version), None
            )
            if cluster:
                del waiting[cluster]
            elif len(waiting) < MAX_WAITING_PROGRAMS and (number := next(unstarted, None)) is not None:
                cluster = Cluster(
                    self, (number % count_x, number // count_x % count_y, number // count_x // count_y)
                )
            elif waiting:
                raise next(iter(waiting)).deadlock()
            else:
                return
            if cluster.run(arrange):
                finished += 1
                yield finished
            else:
                waiting[cluster] = self.memory.version
