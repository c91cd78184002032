"""The passes. Each is the one `ModulePass` of its file, and loads when it is first asked for.

The file's name is the pass's name less its prefix: `tritonamdgpu-pipeline` is in `pipeline.py`.
"""

import pkgutil
import re
from functools import cache
from importlib import import_module

from xdsl.passes import ModulePass

from amdgl.diagnostics import CompileError


@cache
def _pass_files() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__)]


def _passes_in(file: str) -> list[type[ModulePass]]:
    module = import_module(f"{__name__}.{file}")
    return [
        member
        for member in vars(module).values()
        if isinstance(member, type)
        and issubclass(member, ModulePass)
        and member.__module__.startswith(module.__name__)
        and hasattr(member, "name")
    ]


@cache
def all_passes() -> dict[str, type[ModulePass]]:
    """Every pass by name. This imports them all."""
    found = {each.name: each for file in _pass_files() for each in _passes_in(file)}
    return dict(sorted(found.items()))


def pass_names() -> list[str]:
    return list(all_passes())


def find_pass(name: str) -> type[ModulePass]:
    file = re.sub(r"^(amdgl|triton|tritongpu|tritonamdgpu)-", "", name).replace("-", "_")
    if file in _pass_files():
        for candidate in _passes_in(file):
            if candidate.name == name:
                return candidate
    if name not in all_passes():
        raise CompileError(f"there is no pass '{name}'; the passes are {', '.join(all_passes())}")
    return all_passes()[name]
