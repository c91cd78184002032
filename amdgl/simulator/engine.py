"""The loops that run waves, rounds of turns and programs, all in host code.

They come back to Python by raising. After `Undecoded` or a message they can simply be called again.
"""

from amdgl.simulator import barriers
from amdgl.simulator.checks import progress, taint
from amdgl.simulator.checks.global_races import report_held_race
from amdgl.simulator.checks.lds_races import report_suspects
from amdgl.simulator.checks.registers import check_registers
from amdgl.simulator.clusters import arrange_turns, start_next_program
from amdgl.simulator.native.functions import native
from amdgl.simulator.queues import retire
from amdgl.simulator.state import QUEUES, Cluster, Wave
from amdgl.simulator.trace import note_instruction

PAUSED, IDLE, WAITING = range(3)
"""Why `run_programs` returns: its time is up, no program is left, or its program waits for another."""


class Undecoded(Exception):
    def __init__(self, pc: int, mode: int) -> None:
        self.pc, self.mode = pc, mode


@native
def _run_wave(wave: Wave) -> None:
    """Run until the wave gives way."""
    cluster = wave.cluster
    steps, visits, keeps_trace = wave.dispatch.steps, cluster.visits, wave.dispatch.keeps_trace
    wave.gives_way, wave.runs = False, 1
    while not wave.gives_way:
        pc = wave.pc
        step = steps[pc]
        while step and step.mode != wave.mode:
            step = step.alternative
        if not step:
            raise Undecoded(pc, wave.mode)
        wave.step, wave.current, wave.pc = step, pc, pc + 1
        visits[pc] += 1
        cluster.executed += 1
        if keeps_trace:
            note_instruction(wave)
        index, busy, tainted = 0, 0, 0
        while index != step.use_count:
            use = step.uses[index]
            busy |= (use.reads | use.writes) & wave.busy[use.word]
            tainted |= (use.reads | use.writes) & wave.tainted[use.word]
            index += 1
        if busy:
            check_registers(wave)
        if tainted:
            taint.begin_shadow_runs(wave)
        step.handler(wave, step)
        if wave.runs > 1:
            taint.end_shadow_runs(wave)


@native
def end_wave(wave: Wave) -> None:
    """A wave's operations finish when it ends, and barriers no longer count it."""
    report_held_race(wave)
    for queue in range(QUEUES):
        retire(wave, queue, 0)
    wave.has_ended = wave.gives_way = True
    wave.cluster.live_waves -= 1
    wave.group.live_waves -= 1
    barriers.leave(wave, barriers.find_barrier(wave, barriers.WORKGROUP_BARRIER))
    if not wave.group.live_waves:
        barriers.leave(wave, barriers.find_barrier(wave, barriers.CLUSTER_BARRIER))
        report_suspects(wave.group)


@native
def run_round(cluster: Cluster) -> None:
    """Give each wave a turn."""
    while cluster.turn < cluster.dispatch.waves:
        if barriers.resume(cluster.turns[cluster.turn]):
            _run_wave(cluster.turns[cluster.turn])
        cluster.turn += 1
    arrange_turns(cluster)


@native
def run_programs(cluster: Cluster, instructions: int, stops_after_program: bool) -> int:
    """Run for about so many instructions."""
    end = cluster.executed + instructions
    while cluster.executed < end:
        if not cluster.live_waves and not start_next_program(cluster):
            return IDLE
        run_round(cluster)
        if not cluster.live_waves:
            cluster.finished += 1
            if stops_after_program or cluster.has_idled:
                return PAUSED
        elif progress.waits_for_others(cluster):
            return WAITING
    return PAUSED
