"""Gives each partition of a `ttg.warp_specialize` its warps."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from amdgl.analysis.plans.warp_specialize import specializations
from amdgl.dialects import ttg
from amdgl.dialects.attributes import to_attribute
from amdgl.dialects.queries import error, num_warps_of, target_of, warp_size_of
from amdgl.transforms.base import Pass, rewrite_each

WORKER_MULTIPLE = 4
"""Triton launches workers in fours, and the launch must not depend on which compiler built the kernel."""


@dataclass
class NumberWorkers(RewritePattern):
    first_worker: int

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ttg.WarpSpecializeOp, rewriter: PatternRewriter, /) -> None:
        sizes = op.partition_num_warps
        starts, end = [0] * len(sizes), self.first_worker
        for partition in sorted(range(len(sizes)), key=lambda partition: -sizes[partition]):
            starts[partition], end = end, end + sizes[partition]
        op.warp_group_start_ids = tuple(starts)
        rewriter.notify_op_modified(op)


@dataclass(frozen=True)
class AllocateWarpGroups(Pass):
    """Numbers the worker warps after the kernel's own, largest partition first, in `warpGroupStartIds`.

    `ttg.total-num-warps` on the module becomes the number of warps to launch.
    """

    name = "tritongpu-allocate-warp-groups"

    def run(self, module: ModuleOp) -> None:
        default_warps = total = num_warps_of(module)
        ops = specializations(module)
        for op in ops:
            workers = sum(op.partition_num_warps)
            total = max(total, default_warps + workers + -workers % WORKER_MULTIPLE)
            target = target_of(op)
            if total * warp_size_of(op) > target.max_threads:
                limit = target.max_threads // warp_size_of(op)
                raise error(
                    op, f"the partitions bring the kernel to {total} warps, but {target.name} allows {limit}"
                )
        rewrite_each(ops, NumberWorkers(default_warps))
        module.attributes["ttg.total-num-warps"] = to_attribute(total)
