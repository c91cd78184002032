"""Finds programs that get nowhere: deadlocks, endless loops, and waits for another program.

If the state of a program comes again, its waves go round in circles. Snapshots are taken at doubling
intervals, and compared after every round: by the scalar registers first, since those are cheap.
"""

from amdgl.diagnostics import HazardError, SimulationError
from amdgl.simulator.memory.mbarriers import describe_mbarrier
from amdgl.simulator.native.functions import native
from amdgl.simulator.native.hashing import digest_words
from amdgl.simulator.native.records import Record
from amdgl.simulator.state import SCC, Cluster, Wave

_FIRST_INTERVAL, _LONGEST_INTERVAL = 16, 1024


class Snapshot(Record):
    rounds: int
    next_round: int
    scalars: int
    everything: int
    bytes_read: int


@native
def _scalar_digest(cluster: Cluster) -> int:
    digest = cluster.changes
    for index in range(cluster.dispatch.waves):
        wave = cluster.waves[index]
        digest = digest_words(digest + wave.pc, wave.file(0).scalars.view("i64"), 4 * SCC + 8)
    return digest


@native
def _full_digest(cluster: Cluster) -> int:
    dispatch, digest = cluster.dispatch, 0
    for rank in range(dispatch.num_ctas):
        digest = digest_words(
            digest, cluster.groups[rank].lds.contents[0].view("i64"), dispatch.lds_bytes + 7
        )
    for index in range(dispatch.waves):
        wave = cluster.waves[index]
        digest = digest_words(
            digest, wave.file(0).vectors.view("i64"), 4 * dispatch.vector_registers * dispatch.lanes
        )
        digest = digest_words(digest, wave.scratch.contents[0].view("i64"), wave.scratch.size)
    return digest


@native
def waits_for_others(cluster: Cluster) -> bool:
    """Call this after each round."""
    snapshot = cluster.snapshot
    if cluster.executed == cluster.round_start:
        raise deadlock(cluster)
    if cluster.executed - cluster.program_start > cluster.dispatch.limit:
        raise _endless(cluster)
    cluster.round_start = cluster.executed
    snapshot.rounds += 1
    if snapshot.rounds < _FIRST_INTERVAL:
        return False
    scalars = _scalar_digest(cluster)
    if scalars == snapshot.scalars and _full_digest(cluster) == snapshot.everything:
        if cluster.bytes_read == snapshot.bytes_read:
            raise deadlock(cluster)
        snapshot.bytes_read = cluster.bytes_read
        for index in range(cluster.dispatch.waves):
            cluster.waves[index].last_polled = 0
        return True
    if snapshot.rounds >= snapshot.next_round:
        snapshot.next_round = snapshot.rounds + min(snapshot.rounds, _LONGEST_INTERVAL)
        snapshot.scalars, snapshot.everything = scalars, _full_digest(cluster)
        snapshot.bytes_read = cluster.bytes_read
    return False


def _live_waves(cluster: Cluster) -> list[Wave]:
    waves = (cluster.waves[index] for index in range(cluster.dispatch.waves))
    return [wave for wave in waves if not wave.has_ended]


def _endless(cluster: Cluster) -> SimulationError:
    limit = cluster.dispatch.limit
    return _live_waves(cluster)[0].error(f"is still running after {limit} instructions of its program")


def deadlock(cluster: Cluster) -> HazardError:
    """Name a wave that spins, since those at a barrier only wait for it, and then the others."""
    first, *waves = sorted(_live_waves(cluster), key=lambda wave: wave.awaited is not None)
    numbers_by_line: dict[str, list[str]] = {}
    for wave in waves:
        numbers_by_line.setdefault(cluster.dispatch.code.line(wave.current), []).append(str(wave.number))
    others = "".join(
        f"; wave {numbers[0]} waits at {line}"
        if len(numbers) == 1
        else f"; waves {', '.join(numbers)} wait at {line}"
        for line, numbers in numbers_by_line.items()
    )
    return first.hazard("deadlock", _describe_wait(first) + others)


def _describe_wait(wave: Wave) -> str:
    if (barrier := wave.awaited) and barrier.rounds <= wave.awaited_round:
        return f"waits forever at a barrier that has {barrier.signals} of its {barrier.members} signals"
    if wave.last_polled:
        return f"waits forever for {describe_mbarrier(wave.group, wave.last_polled - 1 & ~7)}"
    return "spins forever: nothing changes what it reads"
