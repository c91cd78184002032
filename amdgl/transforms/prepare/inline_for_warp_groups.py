"""Inlines all calls beside warp specialization.

A function is lowered once, for warps that start at 0 and meet at the workgroup's barrier. Neither holds for a
warp group, so each needs a copy of its own.
"""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from amdgl.analysis.flow import values_in
from amdgl.analysis.plans.warp_specialize import specializations
from amdgl.dialects import tt
from amdgl.dialects.queries import error, functions_of, num_warps_of
from amdgl.dialects.types import is_tensor
from amdgl.transforms.base import Pass
from amdgl.transforms.canonicalize.inline import InlineCall, inline_calls


class InlineEveryCall(InlineCall):
    def is_wanted(self, call: tt.CallOp, callee: tt.FuncOp) -> bool:
        here, there = num_warps_of(call), num_warps_of(callee)
        if here != there and any(is_tensor(value.type) for value in values_in(callee)):
            raise error(call, f"the layouts of @{call.callee} are for {there} warps, but {here} call it")
        return True


@dataclass(frozen=True)
class InlineForWarpGroups(Pass):
    """In a module with `ttg.warp_specialize`, inlines every call, even of a `noinline` function."""

    name = "amdgl-inline-for-warp-groups"

    def run(self, module: ModuleOp) -> None:
        if len(functions_of(module)) > 1 and specializations(module):
            inline_calls(module, InlineEveryCall())
