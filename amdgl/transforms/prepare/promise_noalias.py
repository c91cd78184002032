"""Writes the option `noalias` into the IR, where the passes read it."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from amdgl.analysis.global_memory.aliasing import NOALIAS
from amdgl.dialects.attributes import UNIT
from amdgl.dialects.effects import is_address
from amdgl.dialects.queries import functions_of
from amdgl.transforms.base import Pass


@dataclass(frozen=True)
class PromiseNoAlias(Pass):
    """With `noalias`, marks each pointer and descriptor argument of each kernel `amdgl.noalias`."""

    name = "amdgl-promise-noalias"

    noalias: bool = False

    def run(self, module: ModuleOp) -> None:
        for function in functions_of(module):
            if self.noalias and function.is_public and function.body.blocks:
                for argument in function.args:
                    if is_address(argument):
                        function.set_argument_attribute(argument.index, NOALIAS, UNIT)
