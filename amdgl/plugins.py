"""Finds the dialects and passes of other packages. They load only when an input or a name calls for them.

A package registers with xDSL, under the entry point `xdsl.universe`. Importing its dialect runs its
`@lowers` decorators, so lowerings need no registry of their own.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cache, partial
from typing import TYPE_CHECKING

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect, Operation
from xdsl.passes import ModulePass

from amdgl import transforms
from amdgl.diagnostics import AmdglError, CompileError
from amdgl.dialects.stock import to_stock_ops
from amdgl.dialects.stock_users import expects_stock_ops
from amdgl.dialects.syntax.interop import stock_dialect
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
    return _with_loaders(context, [each.all_dialects for each in universes])


def full_context(context: Context) -> Context:
    """A copy that also has amdgl's dialects, those of installed packages and xDSL's, to load when used."""
    from xdsl.dialects import get_all_dialects

    ours = {name: partial(stock_dialect, name) for name in ("tt", "ttg", "amdg")}
    return _with_loaders(
        context.clone(), [ours, *(each.all_dialects for each in installed()), get_all_dialects()]
    )


def _with_loaders(context: Context, tables: Iterable[Mapping[str, Callable[[], Dialect]]]) -> Context:
    for table in tables:
        for name, load in table.items():
            if name not in context.registered_dialect_names:
                context.register_dialect(name, load)
    return context


def find_pass(name: str) -> type[ModulePass]:
    """One of amdgl's passes, an installed package's or xDSL's. As amdgl has a `cse`, xDSL's is `xdsl-cse`."""
    if name in transforms.PASSES:
        return transforms.find_pass(name)
    for universe in installed():
        if name in universe.all_passes:
            return universe.all_passes[name]()
    from xdsl.transforms import get_all_passes

    stock = get_all_passes()
    if load := stock.get(name) or stock.get(name.removeprefix("xdsl-")):
        kind = load()
        return type(kind.__name__, (kind,), {"name": name, "__module__": kind.__module__})
    ours = ", ".join(transforms.pass_names())
    raise CompileError(f"there is no pass '{name}'; besides xDSL's, the passes are {ours}")


def apply_foreign_pass(step: ModulePass, context: Context, module: ModuleOp) -> None:
    """Run a pass that is not amdgl's, on the op classes that it was written for."""
    if expects_stock_ops(step):
        to_stock_ops(module)
    try:
        step.apply(full_context(context), module)
    except AmdglError:
        raise
    except Exception as fault:
        raise CompileError(f"the pass '{step.name}' failed ({type(fault).__name__}: {fault})") from fault
