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
_LIBRARIES = {"amdgl", "xdsl", *sys.stdlib_module_names}


def expects_stock_ops(step: ModulePass) -> bool:
    """A pass may also say so itself, with the attribute `stock_ops`."""
    if hasattr(step, "stock_ops"):
        return step.stock_ops
    modules = _modules_used_by(step)
    uses_transforms = any(name.startswith("xdsl.transforms") for name in modules)
    return not modules & _OURS and bool(modules & _STOCK or uses_transforms)


def _modules_used_by(step: ModulePass) -> set[str]:
    """Follows the code of the pass and its patterns, but not into libraries."""
    packages: set[str] = set()
    reached: dict[int, object] = {}
    pending: list[object] = [step]
    while pending:
        each = pending.pop()
        if id(each) not in reached:
            reached[id(each)] = each
            if isinstance(each, type) and issubclass(each, ModulePass | RewritePattern):
                packages.add(_package_of(each))
            pending += _held_by(each)
            if _package_of(each) not in _LIBRARIES and (_package_of(each) in packages or _is_script(each)):
                pending += _named_by(each)
    return set(map(_module_of, reached.values()))


def _module_of(each: object) -> str:
    return each.__name__ if isinstance(each, ModuleType) else str(getattr(each, "__module__", ""))


def _package_of(each: object) -> str:
    return _module_of(each).partition(".")[0]


def _is_script(each: object) -> bool:
    return "-packages" not in str(getattr(sys.modules.get(_module_of(each)), "__file__", ""))


def _held_by(each: object) -> Iterator[object]:
    match each:
        case ModulePass() | RewritePattern():
            yield from (type(each), *vars(each).values())
        case FunctionType():
            for cell in each.__closure__ or ():  # This is where xDSL's decorators keep a pattern's op class.
                with suppress(ValueError):
                    yield cell.cell_contents
        case staticmethod() | classmethod():
            yield each.__func__
        case list() | tuple() | set() | frozenset():
            yield from each
        case dict() if each is not sys.modules:
            yield from (*each, *each.values())
        case UnionType():
            yield from get_args(each)


def _named_by(each: object) -> Iterator[object]:
    """A class's members, or a function's globals, with what it takes from them, as in `patterns.Fold`."""
    if isinstance(each, type):
        yield from (*each.__bases__, *vars(each).values())
    elif isinstance(each, FunctionType):
        names = set(_names_in(each.__code__))
        imported = [sys.modules[name] for name in names if name in sys.modules]
        yield from imported
        spaces = [each.__globals__, *map(vars, imported)]
        for space in spaces:
            for value in (space[name] for name in names & space.keys()):
                yield value
                if isinstance(value, ModuleType) and not any(vars(value) is old for old in spaces):
                    spaces.append(vars(value))


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
