"""Gives each partition of a `ttg.warp_specialize` its warps."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp

from amdgl.analysis.plans.warp_specialize import specializations
from amdgl.dialects.attributes import to_attribute
from amdgl.dialects.queries import error, num_warps_of, target_of, warp_size_of
from amdgl.transforms.base import Pass

WORKER_MULTIPLE = 4
"""Triton launches workers in fours, and the launch must not depend on which compiler built the kernel."""


@dataclass(frozen=True)
class AllocateWarpGroups(Pass):
    """Numbers the worker warps after the kernel's own, largest partition first, in `warpGroupStartIds`.

    `ttg.total-num-warps` on the module becomes the number of warps to launch.
    """

    name = "tritongpu-allocate-warp-groups"

    def run(self, module: ModuleOp) -> None:
        default_warps = total = num_warps_of(module)
        for op in specializations(module):
            sizes = op.partition_num_warps
            starts, end = [0] * len(sizes), default_warps
            for partition in sorted(range(len(sizes)), key=lambda partition: -sizes[partition]):
                starts[partition], end = end, end + sizes[partition]
            op.warp_group_start_ids = tuple(starts)
            total = max(total, end + -sum(sizes) % WORKER_MULTIPLE)
            target = target_of(op)
            if total * warp_size_of(op) > target.max_threads:
                limit = target.max_threads // warp_size_of(op)
                raise error(
                    op, f"the partitions bring the kernel to {total} warps, but {target.name} allows {limit}"
                )
        module.attributes["ttg.total-num-warps"] = to_attribute(total)
