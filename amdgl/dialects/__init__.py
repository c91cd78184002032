"""Triton's IR as xDSL dialects, with its text form and its verifiers."""

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from amdgl.dialects.syntax.parser import Parser
from amdgl.dialects.syntax.printer import print_module
from amdgl.dialects.syntax.source import check_length, read_source
from amdgl.dialects.verifier import verify
from amdgl.dialects.verifiers.size import check_size
from amdgl.files import printable

__all__ = ["check_size", "parse", "print_module", "read_source", "verify"]


def parse(
    text: str, filename: str = "<input>", context: Context | None = None, verified: bool = True
) -> ModuleOp:
    """Read and verify Triton IR, or raise `CompileError`. `context` supplies further xDSL dialects."""
    check_length(len(text), filename)
    module = Parser(text, printable(filename), context).module()
    if verified:
        verify(module)
    return module
