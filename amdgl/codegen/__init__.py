"""LLVM IR to a linked code object. LLVM runs in a child process, since it ends the process on errors."""

from amdgl.codegen.client import start
from amdgl.codegen.machine_code import MachineCode, generate

__all__ = ["MachineCode", "generate", "start"]
