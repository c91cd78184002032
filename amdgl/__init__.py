"""Triton's AMD GPU pipeline in Python. Each name loads when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING

from amdgl.notebook import Drawable

if TYPE_CHECKING:
    from amdgl.compiler import compile as compile
    from amdgl.compiler import compile_to as compile_to
    from amdgl.debugging.bisection import bisect as bisect
    from amdgl.debugging.interpreting import interpret as interpret
    from amdgl.debugging.reduction import reduce as reduce
    from amdgl.diagnostics import AmdglError as AmdglError
    from amdgl.diagnostics import CompileError as CompileError
    from amdgl.diagnostics import HazardError as HazardError
    from amdgl.diagnostics import SimulationError as SimulationError
    from amdgl.diagnostics import TooMuchLds as TooMuchLds
    from amdgl.dialects import parse as parse
    from amdgl.dialects import print_module as print_module
    from amdgl.machine.check import check as check
    from amdgl.options import Options as Options
    from amdgl.pipeline import Pipeline as Pipeline
    from amdgl.plugins import lowers as lowers
    from amdgl.progress import progress_bar as progress_bar
    from amdgl.report import explain as explain
    from amdgl.runtime.kernel import Kernel as Kernel
    from amdgl.runtime.kernel import TensorDescriptor as TensorDescriptor
    from amdgl.runtime.sweeps import sweep as sweep
    from amdgl.runtime.triton_backend import use_in_triton as use_in_triton
    from amdgl.runtime.triton_simulation import simulate_triton as simulate_triton
    from amdgl.simulator import load_kernel as load_kernel
    from amdgl.simulator import simulate as simulate
    from amdgl.transforms.base import Pass as Pass
    from amdgl.transforms.base import PatternPass as PatternPass

__version__ = "0.1.0"

_HOMES = {
    "compile": "compiler",
    "explain": "report",
    "Pipeline": "pipeline",
    "Options": "options",
    "compile_to": "compiler",
    "parse": "dialects",
    "print_module": "dialects",
    "Pass": "transforms.base",
    "PatternPass": "transforms.base",
    "lowers": "plugins",
    "sweep": "runtime.sweeps",
    "use_in_triton": "runtime.triton_backend",
    "simulate_triton": "runtime.triton_simulation",
    "progress_bar": "progress",
    "simulate": "simulator",
    "interpret": "debugging.interpreting",
    "bisect": "debugging.bisection",
    "reduce": "debugging.reduction",
    "load_kernel": "simulator",
    "check": "machine.check",
    "Kernel": "runtime.kernel",
    "TensorDescriptor": "runtime.kernel",
    "AmdglError": "diagnostics",
    "CompileError": "diagnostics",
    "TooMuchLds": "diagnostics",
    "HazardError": "diagnostics",
    "SimulationError": "diagnostics",
}
__all__ = list(_HOMES)

Drawable.view_of = lambda value: import_module("amdgl.report.views").view_of(value)


def _load(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'amdgl' has no attribute '{name}'")
    return getattr(import_module(f"amdgl.{_HOMES[name]}"), name)


if not TYPE_CHECKING:  # A checker that saw this would accept any name.
    __getattr__ = _load


def __dir__() -> list[str]:
    return __all__
