"""Collects the LLVM IR of one function."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple


class Source(NamedTuple):
    """A module that defines one function, whose name is written `@NAME`."""

    text: str
    callees: dict[str, Callable[[], "Source"]]
    """By symbol, how to make each function that it calls."""
    notes: Any = None
    """JSON that is cached with the code."""


class Emitter:
    def __init__(self, result: str) -> None:
        self.result = result
        self.callees: dict[str, Callable[[], Source]] = {}
        self._lines: list[str] = []
        self._stack: list[str] = []
        self._globals: dict[str, None] = {}
        self._count = 0

    def name(self) -> str:
        self._count += 1
        return f"n{self._count}"

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def compute(self, instruction: str) -> str:
        name = f"%{self.name()}"
        self.do(f"{name} = {instruction}")
        return name

    def reserve(self, llvm_type: str) -> str:
        """Room on the stack."""
        name = f"%{self.name()}"
        self._stack.append(f"{name} = alloca {llvm_type}, align 64")
        return name

    def constant(self, contents: bytes) -> str:
        name, text = f"@{self.name()}", "".join(f"\\{byte:02x}" for byte in contents)
        self._globals[f'{name} = private constant [{len(contents)} x i8] c"{text}", align 8'] = None
        return name

    def declare(self, symbol: str, result: str, parameters: list[str]) -> str:
        self._globals[f'declare {result} @"{symbol}"({", ".join(parameters)}) nounwind'] = None
        return f'@"{symbol}"'

    def call(self, callee: str, result: str, arguments: list[str]) -> str:
        call = f"call {result} {callee}({', '.join(arguments)})"
        if result != "void":
            return self.compute(call)
        self.do(call)
        return ""

    def jump(self, label: str) -> None:
        """What follows is unreachable until the next label."""
        self.do(f"br label %{label}\n{self.name()}:")

    def place(self, label: str) -> None:
        self.do(f"br label %{label}\n{label}:")

    def jump_unless(self, flag: str, label: str) -> None:
        following = self.name()
        self.do(f"br i1 {flag}, label %{following}, label %{label}\n{following}:")

    def source(self, parameters: list[str], notes: Any = None) -> Source:
        """The label `leave` returns without a result."""
        self.place("leave")
        self.do("ret void" if self.result == "void" else f"ret {self.result} zeroinitializer")
        head = f"define {self.result} @NAME({', '.join(parameters)}) nounwind {{"
        return Source("\n".join([*self._globals, head, *self._stack, *self._lines, "}"]), self.callees, notes)


_current: ContextVar[Emitter] = ContextVar("emitter")
emitter = _current.get


def is_tracing() -> bool:
    return _current.get(None) is not None


@contextmanager
def emitting(result: str) -> Iterator[Emitter]:
    token = _current.set(Emitter(result))
    try:
        yield emitter()
    finally:
        _current.reset(token)
