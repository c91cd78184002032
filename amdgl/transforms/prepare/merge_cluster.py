"""Runs a kernel in one workgroup if its cluster would have to share LDS."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from amdgl.analysis.flow import Flow
from amdgl.analysis.plans.cluster import obstacle_in
from amdgl.diagnostics import remark
from amdgl.dialects.effects import BytesOf, Signals, effects_on, is_memdesc
from amdgl.dialects.queries import num_ctas_of, walk
from amdgl.dialects.traits import trait_of
from amdgl.layouts.clusters import merged
from amdgl.transforms.base import Pass
from amdgl.transforms.resize_cluster import try_resizing


@dataclass(frozen=True)
class MergeCluster(Pass):
    """Gives one workgroup the work of its whole cluster, if a conversion, a reduction, an LDS access or the
    result of an atomic would otherwise cross workgroups. No AMD GPU lets one reach another's LDS."""

    name = "amdgl-merge-cluster"

    def run(self, module: ModuleOp) -> None:
        count = num_ctas_of(module)
        if count == 1 or any(map(_depends_on_the_division, walk(module))):
            return
        if any(
            is_memdesc(each) for kernel in Flow(module).entry_points for each in kernel.body.blocks[0].args
        ):
            return  # Whoever passes that buffer has laid it out for the cluster.
        obstacle = obstacle_in(module)
        if obstacle and try_resizing(module, 1, lambda _, encoding: merged(encoding)):
            message = f"each program runs in one workgroup, not {count}, and the metadata says so"
            remark(f"{message}: {obstacle.message}", obstacle.location)


def _depends_on_the_division(op: Operation) -> bool:
    """An mbarrier counts what its own workgroup does, and a reinterpreted buffer shows that one's bytes."""
    signals = any(isinstance(effect, Signals) for _, effect in effects_on(op, is_memdesc))
    return signals or trait_of(op, BytesOf) is not None
