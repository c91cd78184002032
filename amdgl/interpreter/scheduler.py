"""Turns for programs and partitions that wait on each other.

xDSL's interpreter keeps its place on Python's stack, so each task has a thread. Only one runs at a time, and
it runs until it ends or waits, so the outcome does not depend on timing.
"""

from collections import deque
from collections.abc import Callable, Iterable
from contextvars import copy_context
from threading import Semaphore, Thread

from amdgl.diagnostics import AmdglError, SimulationError

MAX_WAITING_TASKS = 1024
MAX_FRUITLESS_POLLS = 10_000


class Cancelled(BaseException):
    """Unwinds a task once the launch has failed."""


class _Task:
    def __init__(self, body: Callable[[], object], on_pause: Semaphore) -> None:
        self.is_ready: Callable[[], bool] = lambda: True
        self.is_polling = self.has_ended = False
        self.failure: BaseException | None = None
        self.deadlock: Callable[[], AmdglError] | None = None
        self.turn, self._body, self._on_pause = Semaphore(0), body, on_pause
        self.thread = Thread(target=copy_context().run, args=[self._run], daemon=True)

    def _run(self) -> None:
        self.turn.acquire()
        try:
            self._body()
        except BaseException as failure:
            self.failure = failure
        self.has_ended = True
        self._on_pause.release()


class Scheduler:
    def __init__(self) -> None:
        self.changes = 0
        """How often global memory has changed."""
        self.is_cancelled = False
        self._paused = Semaphore(0)
        self._tasks: deque[_Task] = deque()
        """Those that have started and not ended. The one whose turn was longest ago comes first."""
        self._running: _Task
        self._fruitless_polls = self._changes_seen = 0

    def run(self, programs: Iterable[Callable[[], object]]) -> None:
        """A program starts only when no earlier one can go on."""
        unstarted = iter(programs)
        try:
            while True:
                task = next((task for task in self._tasks if task.is_ready()), None)
                if not task and len(self._tasks) < MAX_WAITING_TASKS and (body := next(unstarted, None)):
                    task = self._start(body)
                if not self._tasks:
                    return
                self._resume(task or self._poller())
        finally:
            self.is_cancelled = True
            while self._tasks:
                task = self._tasks.pop()
                task.turn.release()
                task.thread.join()

    def note_change(self) -> None:
        self.changes += 1

    def spawn(self, body: Callable[[], object]) -> Callable[[], bool]:
        """Start a task beside the one that runs, and give a test of whether it has ended."""
        task = self._start(body)
        return lambda: task.has_ended

    def wait_until(
        self,
        is_ready: Callable[[], bool],
        deadlock: Callable[[], AmdglError] | None = None,
        may_give_up: bool = False,
    ) -> None:
        """With `may_give_up`, the wait also ends when nothing else can run.

        A wait for other tasks has no `deadlock`, as they can say better why they are stuck.
        """
        if is_ready():
            return
        task = self._running
        task.is_ready, task.deadlock, task.is_polling = is_ready, deadlock, may_give_up
        self._paused.release()
        task.turn.acquire()
        if self.is_cancelled:
            raise Cancelled

    def _start(self, body: Callable[[], object]) -> _Task:
        task = _Task(body, self._paused)
        try:
            task.thread.start()
        except RuntimeError:
            raise SimulationError("the system has too few threads for the programs that wait") from None
        self._tasks.appendleft(task)
        return task

    def _resume(self, task: _Task) -> None:
        self._tasks.remove(task)
        self._tasks.append(task)
        self._running = task
        task.turn.release()
        self._paused.acquire()
        if task.has_ended:
            self._tasks.pop()
            self._fruitless_polls = 0
        if task.failure:
            raise task.failure

    def _poller(self) -> _Task:
        """Nothing that a task waits for has happened, but a poll may give up by itself."""
        self._fruitless_polls = self._fruitless_polls + 1 if self.changes == self._changes_seen else 0
        self._changes_seen = self.changes
        poller = next((task for task in self._tasks if task.is_polling), None)
        if poller and self._fruitless_polls < MAX_FRUITLESS_POLLS:
            return poller
        raise next(task.deadlock() for task in self._tasks if task.deadlock)
