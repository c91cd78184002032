"""Reads AMDGPU assembly, as LLVM prints it, into a `Program`. It knows syntax, not what instructions do."""

from amdgl.assembly.operands import Call, Constant, Expression, Modifier, Operand, Register, Special, Symbol
from amdgl.assembly.program import Argument, DataSection, Instruction, KernelInfo, Program
from amdgl.assembly.reader import evaluate, read_assembly

__all__ = [
    "Argument",
    "Call",
    "Constant",
    "DataSection",
    "Expression",
    "Instruction",
    "KernelInfo",
    "Modifier",
    "Operand",
    "Program",
    "Register",
    "Special",
    "Symbol",
    "evaluate",
    "read_assembly",
]
