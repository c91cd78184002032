"""Finds the dialects and passes of other packages. They load only when an input or a name calls for them.

A package registers with xDSL, under the entry point `xdsl.universe`. Importing its dialect runs its
`@lowers` decorators, so lowerings need no registry of their own.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING

from xdsl.context import Context
from xdsl.ir import Dialect, Operation
from xdsl.passes import ModulePass

from amdgl import transforms
from amdgl.diagnostics import CompileError
from amdgl.lowering import context as lowerings
from amdgl.lowering.module import import_lowerings

if TYPE_CHECKING:
    from xdsl.universe import Universe


def lowers(*op_types: type[Operation]) -> Callable[[lowerings.Lowering], lowerings.Lowering]:
    """Register `function(ctx, op)` as the lowering of these ops, in place of any that amdgl has."""
    import_lowerings()
    return lowerings.lowers(*op_types)


@cache
def installed() -> "tuple[Universe, ...]":
    """What packages other than xDSL and amdgl have registered."""
    from importlib.metadata import entry_points

    universes = []
    for entry in sorted(entry_points(group="xdsl.universe"), key=lambda entry: entry.name):
        if entry.module.partition(".")[0] not in ("xdsl", "amdgl"):
            try:
                universes.append(entry.load())
            except Exception as fault:
                raise CompileError(f"the plugin '{entry.name}' does not load: {fault!r}") from fault
    return tuple(universes)


def context_with(dialects: Iterable[Dialect], universes: "Iterable[Universe]" = ()) -> Context:
    """Of two dialects with one name, the first counts."""
    context = Context()
    for dialect in {each.name: each for each in reversed(list(dialects))}.values():
        context.load_dialect(dialect)
    for universe in universes:
        for name, load in universe.all_dialects.items():
            if name not in context.registered_dialect_names:
                context.register_dialect(name, load)
    return context


def find_pass(name: str) -> type[ModulePass]:
    """One of amdgl's passes, or else one of an installed package."""
    try:
        return transforms.find_pass(name)
    except CompileError:
        for universe in installed():
            if name in universe.all_passes:
                return universe.all_passes[name]()
        raise
