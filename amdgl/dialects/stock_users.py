"""Tells whether a pass was written for xDSL's stock `arith` and `scf`, or for amdgl's classes of those names.

A pattern matches by class, so on the other set it would do nothing, and not say so. The pass's own code shows
which set it means, by the names that it uses.
"""

import sys
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType, UnionType
from typing import get_args

from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import RewritePattern

from amdgl.dialects.stock import SHARED_DIALECTS

_OURS = {f"amdgl.dialects.{name}" for name in SHARED_DIALECTS}
_STOCK = {f"xdsl.dialects.{name}" for name in SHARED_DIALECTS}
_LIBRARIES = {"amdgl", "xdsl", "numpy", *sys.stdlib_module_names}


def expects_stock_ops(step: ModulePass) -> bool:
    """A pass may also say so itself, with the attribute `stock_ops`."""
    if hasattr(step, "stock_ops"):
        return step.stock_ops
    modules = _modules_used_by(step)
    uses_transforms = any(name.startswith("xdsl.transforms") for name in modules)
    return not modules & _OURS and bool(modules & _STOCK or uses_transforms)


def _modules_used_by(step: ModulePass) -> set[str]:
    modules: set[str] = set()
    seen: dict[int, object] = {}
    pending: list[object] = [step]
    while pending:
        each = pending.pop()
        if id(each) not in seen:
            seen[id(each)] = each
            modules.add(_module_of(each))
            pending += _used_by(each)
    return modules


def _module_of(each: object) -> str:
    return each.__name__ if isinstance(each, ModuleType) else str(getattr(each, "__module__", ""))


def _is_library(each: object) -> bool:
    return _module_of(each).partition(".")[0] in _LIBRARIES


def _used_by(each: object) -> Iterator[object]:
    match each:
        case ModulePass() | RewritePattern():
            yield from (type(each), *getattr(each, "__dict__", {}).values())
        case type() if not _is_library(each):
            yield from (*each.__bases__, *vars(each).values())
        case FunctionType():
            for cell in each.__closure__ or ():  # This is where xDSL's decorators keep a pattern's op class.
                with suppress(ValueError):
                    yield cell.cell_contents
            if not _is_library(each):
                yield from _globals_used_by(each)
        case staticmethod() | classmethod():
            yield each.__func__
        case list() | tuple() | set() | frozenset():
            yield from each
        case dict():
            yield from (*each, *each.values())
        case UnionType():
            yield from get_args(each)


def _globals_used_by(function: FunctionType) -> Iterator[object]:
    """With the members of a module that it names, as in `patterns.Fold` or `amdgl.dialects.arith`."""
    names = set(_names_in(function.__code__))
    spaces = [function.__globals__]
    spaces += [vars(sys.modules[name]) for name in names if name in sys.modules]  # Its own imports.
    for space in spaces:
        for name in names & space.keys():
            yield space[name]
            if isinstance(space[name], ModuleType) and not any(vars(space[name]) is old for old in spaces):
                spaces.append(vars(space[name]))


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
