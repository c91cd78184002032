"""Reads AMDGPU assembly and code objects into a `Program`, and checks one without running it."""

from amdgl.machine.operands import Call, Constant, Expression, Modifier, Operand, Register, Special, Symbol
from amdgl.machine.program import Argument, DataSection, Instruction, KernelInfo, Program
from amdgl.machine.reader import evaluate, read_assembly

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
