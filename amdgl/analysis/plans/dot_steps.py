"""Chooses how a pipelined loop's dots overlap with its memory accesses. See `docs/pipelining.md`.

The dots are cut into pieces, and a trip into as many *steps*. A step reads some operands from LDS and
multiplies one piece, so only a few pieces' operands hold registers at once. Every cut gets an estimate of its
registers and cycles. The one that allows the most waves wins, and then the fastest.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, product
from math import inf, prod
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from amdgl.analysis.dot_loop import Cut, DotLoop, Role
from amdgl.analysis.plans.dot import plan_dot
from amdgl.dialects import tt, ttg
from amdgl.dialects.queries import layout_of, num_warps_of, target_of
from amdgl.dialects.types import MemDescType, bit_width, is_tensor
from amdgl.targets import Target

PREFETCH, PING_PONG = "prefetch", "ping-pong"

_CUTS = [Cut(*counts) for counts in product((1, 2, 4), (1, 2, 4), (1, 2, 4, 8)) if 2 <= prod(counts) <= 8]
_SPREADS = (1, 2)
_FETCH_INSTRUCTIONS = 3
"""An access, with the arithmetic for its addresses."""
_TAKE_DATA = tt.Dot | ttg.LocalStoreOp
_REGISTER_BYTES = 4
_SPARE_REGISTERS = 24
"""For LDS addresses, temporaries, and what is kept for after the loop."""


@dataclass
class Workload:
    """What a trip of one workgroup asks for, however it is ordered."""

    loop: DotLoop
    lds_bytes: int

    def __post_init__(self) -> None:
        op = self.loop.body.loop
        self.target, self.warps = target_of(op), num_warps_of(op)
        self.matrix_cycles = sum(map(_matrix_cycles, self.loop.dots))
        """Of one wave."""
        self.cache_cycles = {each: _cache_cycles(each, self.target) for each in self.loop.fetches}
        loads = sum(_registers(load.results[0]) for load in self.loop.ops(Role.LOAD))
        self.held_registers = loads + sum(self._carried_registers(each) for each in op.iter_args)

    def _carried_registers(self, value: SSAValue) -> float:
        """Of addresses, only the first of each vector is kept."""
        if not is_tensor(value.type) or any(isinstance(use.operation, _TAKE_DATA) for use in value.uses):
            return _registers(value)
        layout = layout_of(value.type)
        return _registers(value) / layout.contiguity(layout.order[0])


class _Part(NamedTuple):
    """Of a dot's operand."""

    read: int
    """The step."""
    last_use: int
    registers: float


@dataclass(frozen=True)
class Steps:
    work: Workload
    schedule: str
    cut: Cut
    spread: int
    """How many steps share the global loads and copies. They are the first, so that the data has time."""

    def __str__(self) -> str:
        parts = " and ".join(f"{count} along {name}" for name, count in zip("MNK", self.cut) if count > 1)
        return f"{self.schedule}, with dots cut in {parts}"

    @property
    def loop(self) -> DotLoop:
        return self.work.loop

    @property
    def count(self) -> int:
        return prod(self.cut)

    @property
    def delay(self) -> int:
        """By how many steps each piece is multiplied late. The last then falls into the next trip."""
        return int(self.schedule == PREFETCH or self.loop.has_copies)

    @property
    def last_read(self) -> int:
        """Stores may refill the buffer that is being read, and so get the last step to themselves."""
        return self.count - (1 if self.loop.has_copies else 2)

    def read_at(self, piece: int) -> int:
        """In a ping-pong the other wave hides a read. A prefetch hides it behind the piece before."""
        return min(piece + (self.delay if self.schedule == PING_PONG else 0), self.last_read)

    @cached_property
    def fetches(self) -> dict[Operation, int]:
        """The step of each global load and copy, by where its middle lies in the time of all."""
        times = self.work.cache_cycles
        middles = (end - time / 2 for end, time in zip(accumulate(times.values()), times.values()))
        return {op: int(at / sum(times.values()) * self.spread) for op, at in zip(times, middles)}

    @property
    def copies_before_wait(self) -> bool:
        """Whether memory would idle between one trip's copies and the next's. It costs a barrier."""
        work, timing = self.work, self.work.target.timing
        serving = sum(work.cache_cycles.values())
        busy = max(serving, work.matrix_cycles * work.warps / work.target.simds_per_cu) * self.workgroups
        return self.loop.awaits_newest_copies and busy < serving + timing.memory_latency

    @cached_property
    def _parts(self) -> list[_Part]:
        users: dict[tuple[SSAValue, tuple[int, int]], list[int]] = {}
        sizes: dict[SSAValue, float] = {}
        for dot in self.loop.dots:
            for index, operand in enumerate(dot.operands):
                if operand is not dot.c:
                    sizes[operand] = _registers(operand) / prod(self.cut.of_operand(dot, index))
                    for number, piece in enumerate(self.cut.pieces()):
                        users.setdefault((operand, piece.of_operand(dot, index)), []).append(number)
        return [
            _Part(self.read_at(min(pieces)), max(pieces) + self.delay, sizes[operand])
            for (operand, _), pieces in users.items()
        ]

    @cached_property
    def registers(self) -> int:
        live = [0.0] * self.count
        for part in self._parts:
            for step in range(part.read, part.last_use + 1):
                live[step % self.count] += part.registers
        return round(max(live) + self.work.held_registers) + _SPARE_REGISTERS

    @cached_property
    def workgroups(self) -> int:
        """How many a compute unit has room for."""
        work = self.work
        return min(work.target.workgroups_allowed(work.warps, self.registers, 0, work.lds_bytes).values())

    @cached_property
    def moving_cycles(self) -> list[float]:
        """How long the accesses of each step hold up a wave, beside one on each other SIMD."""
        target, timing = self.work.target, self.work.target.timing
        register_bytes = target.simds_per_cu * target.wave_size * _REGISTER_BYTES
        moving, serving = [float(timing.lds_latency)] * self.count, [0.0] * self.count
        for part in self._parts:
            moving[part.read] += part.registers * register_bytes / (target.lds_banks * target.lds_bank_bytes)
        for store in self.loop.ops(Role.STORE):
            moving[-1] += _registers(store.operands[0]) * register_bytes / timing.lds_bus_bytes
        for op, step in self.fetches.items():
            serving[step] += self.work.cache_cycles[op] * target.simds_per_cu / self.work.warps
        for step, cycles in enumerate(serving):  # A wave is free once its accesses are queued.
            accesses = cycles / timing.wide_access_cycles / target.simds_per_cu
            queued = timing.memory_queue * timing.wide_access_cycles
            moving[step] += max(accesses * _FETCH_INSTRUCTIONS * timing.issue_cycles, cycles - queued)
        return moving

    @property
    def piece_cycles(self) -> float:
        return self.work.matrix_cycles / self.count

    @property
    def cycles(self) -> float:
        timing = self.work.target.timing
        border = timing.barrier_latency + timing.issue_cycles
        return sum(max(self.piece_cycles, each) + border for each in self.moving_cycles)


def _registers(value: SSAValue) -> float:
    if not is_tensor(value.type):
        return 0
    return layout_of(value.type).num_registers * bit_width(value.type) / 8 / _REGISTER_BYTES


def _cache_cycles(fetch: Operation, target: Target) -> float:
    """The L1 cache takes a line at a time. Rows are taken to be contiguous if a lane has a run of one."""
    addresses = next((each.type for each in fetch.operands if is_tensor(each.type)), None)
    if addresses is None:
        return target.timing.line_cycles
    tile = next((each.type for each in fetch.operands if isinstance(each.type, MemDescType)), None)
    layout, size = layout_of(addresses), bit_width(tile or fetch.results[0].type) / 8
    row = layout.shape[layout.order[0]] if layout.contiguity(layout.order[0]) > 1 else 1
    return prod(layout.shape) / min(row, target.timing.line_bytes / size) * target.timing.line_cycles


def _matrix_cycles(dot: tt.Dot) -> int:
    plan = plan_dot(dot)
    calls = len(plan.feeds["a"].tiles) * len(plan.feeds["a"].steps) * plan.instruction.parts
    return calls * target_of(dot).timing.cost_of(plan.instruction.assembly).matrix


def _best(work: Workload, schedule: str, cuts: list[Cut]) -> Steps | None:
    def cost(steps: Steps) -> tuple[float, ...]:
        return -steps.workgroups, steps.cycles if steps.workgroups else 0, steps.registers

    candidates = (Steps(work, schedule, cut, spread) for cut, spread in product(cuts, _SPREADS))
    return min((each for each in candidates if each.spread <= each.last_read + 1), key=cost, default=None)


def _suits_ping_pong(steps: Steps) -> bool:
    """Each stage waits for the other half's, so no access may take longer than a piece. Where workgroups
    share a SIMD, they hide each other's accesses with fewer barriers."""
    work = steps.work
    is_light = sum(work.cache_cycles.values()) <= work.matrix_cycles
    return is_light and steps.workgroups == 1 and max(steps.moving_cycles) <= steps.piece_cycles


def plan_steps(loop: DotLoop, wanted: str, lds_bytes: int) -> Steps | None:
    """None if the dots are too small to cut or, unless a schedule is asked for, to hide a read of LDS."""
    work = Workload(loop, lds_bytes)
    # A step must outlast the latency of its first read, and then serve the others.
    most_steps = work.matrix_cycles / (2 * work.target.timing.lds_latency) if wanted == "auto" else inf
    cuts = [cut for cut in _CUTS if prod(cut) <= most_steps and loop.can_cut(cut)]
    staggered = _best(work, PING_PONG, cuts) if wanted != PREFETCH and loop.can_stagger else None
    if staggered and (wanted == PING_PONG or _suits_ping_pong(staggered)):
        return staggered
    return _best(work, PREFETCH, cuts)
