"""What keeps several threads to the results of one.

Programs that share no global byte can run in any order. `checks.global_races` sees when they do share one,
and the launch then starts again on one thread. Atomics are meant to be shared, so a program waits at its
first until all earlier programs have finished.
"""

from amdgl.simulator.native.control import atomically, call_c
from amdgl.simulator.native.functions import native
from amdgl.simulator.native.records import Array
from amdgl.simulator.state import Cluster, Dispatch

_LITTLE_WORK = 4000
"""Instructions before a program's first atomic, below which more threads would only wait for each other."""
_NAP_MICROSECONDS = 20


class NeedsOneThread(Exception):
    """The outcome may depend on how the threads ran."""


def _is_stopped(dispatch: Dispatch) -> int:
    return atomically("or", dispatch.field("is_stopped"), 0)


@native
def wait_for_earlier_programs(cluster: Cluster) -> None:
    dispatch = cluster.dispatch
    for worker in range(dispatch.workers if dispatch.is_parallel else 0):
        while atomically("or", dispatch.positions + worker, 0) < cluster.position:
            if _is_stopped(dispatch):
                raise NeedsOneThread()
            cluster.has_idled = cluster.worker > 0 and cluster.executed - cluster.program_start < _LITTLE_WORK
            call_c("usleep", "i32", _NAP_MICROSECONDS)


@native
def acquire(dispatch: Dispatch, lock: Array[int]) -> None:
    """A thread that raises leaves its locks taken, and stops the others."""
    while atomically("xchg", lock, 1):
        if _is_stopped(dispatch):
            raise NeedsOneThread()
        call_c("sched_yield", "i32")
