"""`--plugin`: a Python module whose dialects, passes and lowerings a command uses for one run."""

import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from amdgl.diagnostics import AmdglError

if TYPE_CHECKING:
    from amdgl.pipeline import Pipeline


def add_plugin_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--plugin",
        action="append",
        default=[],
        metavar="MODULE",
        help="a Python module, or a .py file, that defines dialects, passes, lowerings or a pipeline",
    )


def plugin_members(plugins: Sequence[str]) -> list[object]:
    """The values of the plugins' public names, in order."""
    modules = map(_import, plugins)
    return [value for module in modules for name, value in vars(module).items() if not name.startswith("_")]


def plugin_pipeline(plugins: Sequence[str]) -> "Pipeline":
    """The last pipeline that the plugins define, or else the default, with their dialects."""
    from xdsl.ir import Dialect

    from amdgl.pipeline import Pipeline

    members = plugin_members(plugins)
    *_, pipeline = Pipeline(), *(each for each in members if isinstance(each, Pipeline))
    return pipeline.with_dialects(*(each for each in members if isinstance(each, Dialect)))


def _import(plugin: str) -> ModuleType:
    path = Path(plugin).resolve()
    try:
        if path.suffix != ".py":
            return import_module(plugin)
        path.stat()
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # As for a script, it may import its neighbours.
        module = import_module(path.stem)
    except Exception as fault:
        raise AmdglError(f"the plugin '{plugin}' does not load: {type(fault).__name__}: {fault}") from fault
    if Path(getattr(module, "__file__", None) or "").resolve() != path:
        raise AmdglError(f"the plugin '{plugin}' has the name of another module; rename the file")
    return module
