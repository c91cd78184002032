"""Where ops go while a kernel is built.

The language's functions are plain Python that emits ops. They find the builder in a context variable, so
each thread that compiles has its own.
"""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TextIO, TypeVar

from xdsl.dialects.builtin import FileLineColLoc, IntAttr, ModuleOp, StringAttr
from xdsl.ir import Block, Operation

from amdgl.diagnostics import CompileError, Location
from amdgl.files import printable
from amdgl.targets import Target

SomeOp = TypeVar("SomeOp", bound=Operation)
Place = tuple[str, int, int]
"""A file, a line and a column."""


@dataclass
class Builder:
    module: ModuleOp
    target: Target
    num_warps: int
    num_ctas: int
    debug: bool
    checks_overflow: bool
    block: Block
    place: Place
    in_partition: bool = False
    has_open_layouts: bool = False
    """Whether some tensor has `AutoLayout` or `CoalescedLayout`, and so no encoding yet."""
    pins: list[Operation] = field(default_factory=list)
    """The conversions that stand for `set_auto_layout`."""
    outlined: dict[Hashable, tuple[str, object]] = field(default_factory=dict)
    """The symbol and the result of each `noinline` function, by what it was built for."""
    printed: list[tuple[str, TextIO | None]] = field(default_factory=list)
    """The text of each `static_print`, and its file. A launch that compiles nothing does not show it."""

    def show_printed(self) -> None:
        for text, file in self.printed:
            print(text, end="", file=file, flush=True)

    @property
    def location(self) -> Location:
        return Location(*self.place)


_current: ContextVar[Builder | None] = ContextVar("builder", default=None)


def is_building() -> bool:
    return _current.get() is not None


def current() -> Builder:
    if (builder := _current.get()) is None:
        raise CompileError(
            "this can be called only inside a @gluon.jit function; launch one as kernel[grid](...)"
        )
    return builder


@contextmanager
def building(builder: Builder) -> Iterator[None]:
    token = _current.set(builder)
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def inside(block: Block, **changes: object) -> Iterator[Block]:
    """Emit at the end of another block for a while, with other fields of the builder changed too."""
    fields = vars(current())
    place, before = fields["place"], {name: fields[name] for name in ("block", *changes)}
    fields.update(changes, block=block)
    try:
        yield block
        fields["place"] = place  # An error keeps the place where it arose.
    finally:
        fields.update(before)


@lru_cache(maxsize=4096)
def location_attr(file: str, line: int, column: int) -> FileLineColLoc:
    return FileLineColLoc(StringAttr(printable(file)), IntAttr(line), IntAttr(column))


def emit(op: SomeOp) -> SomeOp:
    builder = current()
    op.location = location_attr(*builder.place)
    builder.block.add_op(op)
    return op


def require(condition: object, message: str) -> None:
    """The interpreter adds the place in the kernel."""
    if not condition:
        raise CompileError(message)
