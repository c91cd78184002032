"""A Python function's syntax tree, and the names that it sees."""

import ast
import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any

from amdgl.diagnostics import CompileError, Location
from amdgl.gluon.builder import Place

ABSENT = object()


class Source:
    """The text is read at once, since the file may change before the first launch."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.function = function = inspect.unwrap(function)
        code = function.__code__
        self.file = code.co_filename
        try:
            self.lines, self.first_line = inspect.getsourcelines(function)
        except OSError:
            message = f"cannot read the source of {function.__name__}; define it in a file or a notebook cell"
            raise CompileError(message, Location(self.file, code.co_firstlineno)) from None
        self.cells = dict(zip(code.co_freevars, function.__closure__ or ()))

    @cached_property
    def tree(self) -> ast.FunctionDef:
        """The definition, with the lines and columns that it has in the file."""
        text = "".join(self.lines)
        is_indented = text[0].isspace()
        first: Any = ast.parse(f"if True:\n{text}" if is_indented else text).body[0]
        definition = first.body[0] if is_indented else first
        if not isinstance(definition, ast.FunctionDef):
            raise CompileError(
                "@gluon.jit takes a function made with def", Location(self.file, self.first_line)
            )
        return ast.increment_lineno(definition, self.first_line - 1 - is_indented)

    def place_of(self, node: ast.expr | ast.stmt) -> Place:
        return self.file, node.lineno, node.col_offset + 1

    def lookup(self, name: str) -> object:
        """A variable of an enclosing function or of the module, or `ABSENT`."""
        if name in self.cells:
            return self.cells[name].cell_contents
        return self.function.__globals__.get(name, ABSENT)


def assigned_names(loop: ast.For | ast.While) -> list[str]:
    """The names that a loop's body assigns, but for the counters of loops and comprehensions."""
    targets: list[ast.expr] = []
    for node in (each for statement in loop.body for each in ast.walk(statement)):
        if isinstance(node, ast.Assign):
            targets += node.targets
        elif isinstance(node, ast.AugAssign | ast.AnnAssign | ast.NamedExpr):
            targets.append(node.target)
    names = (each.id for target in targets for each in ast.walk(target) if isinstance(each, ast.Name))
    return list(dict.fromkeys(names))
