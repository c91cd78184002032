"""Triton's IR as xDSL dialects, with its text form: `parse`, `print_module` and `verify`."""

from amdgl.dialects.syntax.parser import parse
from amdgl.dialects.syntax.printer import print_module

__all__ = ["parse", "print_module"]
