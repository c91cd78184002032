"""Errors and remarks, each tied to a place in the user's source."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Literal

HazardKind = Literal["race", "deadlock", "out-of-bounds", "uninitialized"]


@dataclass(frozen=True)
class Location:
    file: str
    line: int
    column: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


def counted(number: float, noun: str) -> str:
    return f"{number:.10g} {noun}{'' if number == 1 else 's'}"


class AmdglError(Exception):
    """A fault in the user's input. The commands print it as one message and exit with status 1."""

    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.location = location

    @property
    def label(self) -> str:
        return "error"

    def __str__(self) -> str:
        prefix = f"{self.location}: " if self.location else ""
        return f"{prefix}{self.label}: {self.message}"


class CompileError(AmdglError):
    """The kernel is invalid, or amdgl cannot compile it. The message names the cause and the cure."""


class TooMuchLds(CompileError):
    """The kernel does not fit the target's LDS. A search over tile sizes can expect this."""

    needed: int
    available: int


class InternalError(CompileError):
    """A fault of amdgl's own, met while compiling. Its `__cause__` has the traceback."""


@contextmanager
def reporting_faults(activity: str) -> Iterator[None]:
    """Turn an unexpected exception into an `InternalError`, so that a caller has one kind to handle."""
    try:
        yield
    except (AmdglError, MemoryError):
        raise
    except Exception as fault:
        cause = f"{type(fault).__name__}: {fault}"
        raise InternalError(f"amdgl failed while {activity} ({cause}); please report this") from fault


class SimulationError(AmdglError):
    """The simulator cannot run a launch: wrong arguments, an unknown instruction, or a trap."""


class HazardError(AmdglError):
    """The kernel did something whose outcome on hardware is undefined."""

    def __init__(self, kind: HazardKind, message: str, location: Location | None = None) -> None:
        super().__init__(message, location)
        self.kind = kind

    @property
    def label(self) -> str:
        return self.kind

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.kind, self.message, self.location)


@dataclass(frozen=True)
class Remark:
    """Something that the author may want to know about a kernel that did compile."""

    message: str
    location: Location | None = None
    is_routine: bool = False
    """It tells of a choice that the compiler made, and so is no cause for a warning."""

    def __str__(self) -> str:
        prefix = f"{self.location}: " if self.location else ""
        return f"{prefix}remark: {self.message}"


_remarks: ContextVar[list[Remark] | None] = ContextVar("remarks", default=None)


def remark(message: str, location: Location | None, is_routine: bool = False) -> None:
    """Hand a remark to the innermost `collect_remarks`, if there is one."""
    collected = _remarks.get()
    if collected is not None and (new := Remark(message, location, is_routine)) not in collected:
        collected.append(new)


def repeat_remarks(collected: Iterable[Remark]) -> None:
    for each in collected:
        remark(each.message, each.location, each.is_routine)


@contextmanager
def collect_remarks() -> Iterator[list[Remark]]:
    collected: list[Remark] = []
    token = _remarks.set(collected)
    try:
        yield collected
    finally:
        _remarks.reset(token)
