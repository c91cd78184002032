"""Runs a Python file to find a Gluon kernel in it, and reads a signature from one line of text."""

import ast
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from amdgl.diagnostics import AmdglError, CompileError, Location
from amdgl.gluon import GluonJITFunction
from amdgl.gluon.errors import showing_source
from amdgl.gluon.signature import read_constant
from amdgl.options import Options


def gluon_source(path: Path, name: str | None, signature: str | None) -> tuple[GluonJITFunction, Options]:
    """The kernel, and its `signature` and `constexprs`."""
    with showing_source():
        kernel = _choose_kernel(vars(_run_file(path)), path, name)
    entries = _split(signature or "")
    if len(entries) > len(kernel.arg_names) or (signature is None and kernel.arg_names):
        names = ", ".join(kernel.arg_names)
        raise CompileError(
            f"--signature needs a type or a value for each of: {names}; write it as '*fp32:16, i32, 64'",
            kernel.location,
        )
    types, constexprs = {}, {}
    for parameter, entry in zip(kernel.arg_names, entries):
        if parameter in kernel.constants:
            constexprs[parameter] = read_constant(entry)
            continue
        types[parameter] = entry
        with suppress(ValueError, SyntaxError):
            constexprs[parameter] = ast.literal_eval(entry)
    return kernel, Options(signature=types, constexprs=constexprs)


def _split(text: str) -> list[str]:
    """The parts between the commas that stand outside all brackets."""
    entries, depth = [""], 0
    for character in text:
        depth += (character in "([<") - (character in ")]>")
        if character == "," and depth == 0:
            entries.append("")
        else:
            entries[-1] += character
    return [each.strip() for each in entries] if text.strip() else []


def _run_file(path: Path) -> ModuleType:
    """Its name is not `__main__`, so a launch under that test does not happen."""
    try:
        text = path.read_bytes()
    except OSError as error:
        raise AmdglError(f"cannot read {path}: {error.strerror}") from None
    module = sys.modules["__kernel__"] = ModuleType("__kernel__")
    module.__file__ = str(path)
    sys.path.insert(0, str(path.resolve().parent))
    try:
        exec(compile(text, path, "exec"), vars(module))
    except SyntaxError as error:
        raise CompileError(
            error.msg, Location(error.filename or str(path), error.lineno or 1, error.offset or 1)
        ) from None
    except Exception as fault:
        error_in_file = (
            fault if isinstance(fault, AmdglError) else CompileError(f"{type(fault).__name__}: {fault}")
        )
        for frame in reversed(traceback.extract_tb(fault.__traceback__)):
            if error_in_file.location is None and frame.filename == str(path):
                error_in_file.location = Location(frame.filename, frame.lineno or 1, (frame.colno or 0) + 1)
        raise error_in_file from None
    return module


def _choose_kernel(namespace: dict[str, object], path: Path, name: str | None) -> GluonJITFunction:
    """Without a name, the one function that no other calls."""
    functions = {key: each for key, each in namespace.items() if isinstance(each, GluonJITFunction)}
    if not functions:
        raise CompileError(
            f"{path} has no @gluon.jit function of amdgl's; import from amdgl, not triton.experimental"
        )
    if name in functions:
        return functions[name]
    called = {callee for each in functions.values() for callee in each.fn.__code__.co_names}
    kernels = [key for key in functions if key not in called]
    if name is None and len(kernels) == 1:
        return functions[kernels[0]]
    problem = "several kernels" if name is None else f"no kernel '{name}'"
    raise CompileError(
        f"{path} has {problem}; choose one of {', '.join(kernels or functions)} with --kernel-name"
    )
