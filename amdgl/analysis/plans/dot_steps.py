"""Chooses how a pipelined loop's dots overlap with its memory accesses. See `docs/pipelining.md`.

The dots are cut into pieces, and a trip into as many *steps*. A step reads some operands from LDS and
multiplies one piece, so only a few pieces' operands hold registers at once. Every cut of both schedules gets
an estimate of its registers and cycles. The one that allows the most waves wins, and then the fastest.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, product
from math import inf, prod

from xdsl.ir import Operation, SSAValue

from amdgl.analysis.dot_loop import Cut, DotLoop, Role
from amdgl.analysis.lds.scratch import scratch_has_barrier
from amdgl.analysis.plans.dot import plan_dot
from amdgl.dialects import tt, ttg
from amdgl.dialects.queries import layout_of, num_warps_of, target_of
from amdgl.dialects.types import bit_width, encoding_of, is_float, is_tensor, shape_of
from amdgl.layouts.encodings import MfmaEncoding

PREFETCH, PING_PONG = "prefetch", "ping-pong"

_CUTS = [Cut(*counts) for counts in product((1, 2, 4), (1, 2, 4), (1, 2, 4, 8)) if 2 <= prod(counts) <= 8]
_SPREADS = (1, 2)
_FETCH_INSTRUCTIONS = 3
"""An access, with the arithmetic for its addresses."""
_REGISTER_BITS = 32
_SPARE_REGISTERS = 24
"""For LDS addresses, temporaries, and what is kept for after the loop."""


@dataclass(frozen=True)
class Steps:
    loop: DotLoop
    schedule: str
    cut: Cut
    spread: int
    """How many steps share the global loads and copies. They are the first, so that the data has time."""

    def __str__(self) -> str:
        parts = " and ".join(f"{count} along {name}" for name, count in zip("MNK", self.cut) if count > 1)
        return f"{self.schedule}, with dots cut in {parts}"

    @property
    def count(self) -> int:
        return prod(self.cut)

    @cached_property
    def delay(self) -> int:
        """By how many steps each piece is multiplied late. The last then falls into the next trip."""
        return int(self.loop.has_copies if self.schedule == PING_PONG else self.loop.only_accumulates)

    @property
    def last_read(self) -> int:
        """Stores may refill the buffer that is being read, and so get the last step to themselves."""
        return self.count - (1 if self.loop.has_copies else 2)

    def read_at(self, piece: int) -> int:
        """In a ping-pong the other wave hides a read. A prefetch hides it behind the piece before."""
        return min(max(piece + self.delay - (self.schedule == PREFETCH), 0), self.last_read)

    @cached_property
    def fetches(self) -> dict[Operation, int]:
        """The step of each global load and copy, by where its middle lies among all their bytes."""
        sizes = [_fetched_bytes(op) for op in self.loop.fetches]
        middles = (end - size / 2 for end, size in zip(accumulate(sizes), sizes))
        return {op: int(at / sum(sizes) * self.spread) for op, at in zip(self.loop.fetches, middles)}

    @cached_property
    def _operands(self) -> list[tuple[int, int, float]]:
        """For each part of an operand: the step that reads it, the last that needs it, and its registers."""
        pieces: dict[tuple[SSAValue, tuple[int, int]], list[int]] = {}
        sizes: dict[SSAValue, float] = {}
        for dot in self.loop.dots:
            for index, operand in enumerate(dot.operands):
                if index != 2:
                    sizes[operand] = _registers(operand) / prod(self.cut.of_operand(dot, index))
                    for number, piece in enumerate(self.cut.pieces()):
                        pieces.setdefault((operand, piece.of_operand(dot, index)), []).append(number)
        return [
            (self.read_at(min(numbers)), max(numbers) + self.delay, sizes[operand])
            for (operand, _), numbers in pieces.items()
        ]

    @cached_property
    def registers(self) -> int:
        live = [0.0] * self.count
        for first, last, size in self._operands:
            for step in range(first, last + 1):
                live[step % self.count] += size
        loop = self.loop
        carried = loop.body.loop.iter_args
        held = sum(map(_carried_registers, carried))
        held += sum(_registers(load.results[0]) for load in loop.ops(Role.LOAD))
        # A product that is not the running sum is finished a piece at a time, beside the next piece.
        share = min(2 / (self.cut.m * self.cut.n), 1) if self.cut.k == 1 else 1
        products = sum(_registers(dot.d) * share for dot in loop.dots if dot.c not in carried)
        return round(max(live) + products + held) + _SPARE_REGISTERS

    @cached_property
    def cycles(self) -> float:
        """Of a trip, for one wave of each SIMD. A step takes as long as its dots or its accesses."""
        loop = self.loop.body.loop
        target = target_of(loop)
        timing, waves = target.timing, target.simds_per_cu
        register_bytes = waves * target.wave_size * _REGISTER_BITS // 8
        moving, fetched = [float(timing.lds_latency)] * self.count, [0.0] * self.count
        for step, _, size in self._operands:
            moving[step] += size * register_bytes / (target.lds_banks * target.lds_bank_bytes)
        for store in self.loop.ops(Role.STORE):
            moving[-1] += _registers(store.operands[0]) * register_bytes / timing.lds_bus_bytes
        for op, step in self.fetches.items():
            fetched[step] += _fetched_bytes(op) * waves / num_warps_of(loop)
        for step, size in enumerate(fetched):
            # A wave is free once its accesses are queued.
            serving = size / timing.line_bytes * timing.line_cycles
            issuing = serving / timing.wide_access_cycles / waves * _FETCH_INSTRUCTIONS * timing.issue_cycles
            moving[step] += max(issuing, serving - timing.memory_queue * timing.wide_access_cycles)
        piece = sum(map(matrix_cycles, self.loop.dots)) / self.count
        return sum(max(piece, each) + timing.barrier_latency + timing.issue_cycles for each in moving)


def _registers(value: SSAValue) -> float:
    if not is_tensor(value.type):
        return 0
    return layout_of(value.type).num_registers * bit_width(value.type) / _REGISTER_BITS


def _carried_registers(value: SSAValue) -> float:
    """Of addresses, only the first of each vector is kept."""
    if not is_tensor(value.type) or is_float(value.type) or isinstance(encoding_of(value.type), MfmaEncoding):
        return _registers(value)
    layout = layout_of(value.type)
    return _registers(value) / layout.contiguity(layout.order[0])


def _fetched_bytes(op: Operation) -> int:
    tile = next(
        (each.type for each in op.operands if isinstance(each.type, ttg.MemDescType)), op.results[0].type
    )
    return prod(shape_of(tile)) * bit_width(tile) // 8


def matrix_cycles(dot: tt.Dot) -> int:
    """What one wave's share takes of its matrix unit."""
    plan = plan_dot(dot)
    calls = len(plan.feeds["a"].tiles) * len(plan.feeds["a"].steps) * plan.instruction.parts
    return calls * target_of(dot).timing.cost_of(plan.instruction.assembly).matrix


def can_ping_pong(loop: DotLoop) -> bool:
    """It takes two waves on each SIMD, of which one can run a stage behind."""
    op = loop.body.loop
    return (
        num_warps_of(op) == 2 * target_of(op).simds_per_cu
        and (loop.only_accumulates or not loop.has_copies)
        and not any(map(scratch_has_barrier, op.walk()))
    )


def candidates(loop: DotLoop, wanted: str) -> Iterator[Steps]:
    schedules = [PING_PONG] * (wanted != PREFETCH and can_ping_pong(loop)) or [PREFETCH]
    for cut in filter(loop.can_cut, _CUTS):
        for schedule, spread in product(schedules, _SPREADS):
            steps = Steps(loop, schedule, cut, spread)
            if spread <= steps.last_read + 1:
                yield steps


def plan_steps(loop: DotLoop, wanted: str, lds_bytes: int) -> Steps | None:
    """None if the dots are too small to cut, or to hide a read of LDS."""
    op = loop.body.loop
    target, warps = target_of(op), num_warps_of(op)
    work = sum(map(matrix_cycles, loop.dots))

    def cost(steps: Steps) -> tuple[float, ...]:
        workgroups = min(target.workgroups_allowed(warps, steps.registers, 0, lds_bytes).values())
        return -workgroups, steps.cycles if workgroups else 0, steps.registers

    most_steps = work / target.timing.lds_latency if wanted == "auto" else inf
    worthwhile = (each for each in candidates(loop, wanted) if each.count <= most_steps)
    return min(worthwhile, key=cost, default=None)
