"""The table of passes. Each loads when it is first asked for, since a compile from TTGIR needs few."""

from functools import cache
from importlib import import_module

from xdsl.passes import ModulePass

from amdgl.diagnostics import CompileError

PASSES = {
    "canonicalize": "canonicalize",
    "cse": "canonicalize.cse",
    "inline": "canonicalize.inline",
    "tritongpu-fuse-nested-loops": "loops.flatten",
    "triton-licm": "loops.licm",
    "tritonamdgpu-pipeline": "loops.pipeline",
    "amdgl-schedule-dots": "loops.schedule_dots",
    "tritonamdgpu-schedule-loops": "loops.schedule_loops",
    "triton-loop-unroll": "loops.unroll",
    "tritonamdgpu-warp-pipeline": "loops.warp_pipeline",
    "tritonamdgpu-accelerate-matmul": "optimize.accelerate_matmul",
    "tritongpu-coalesce": "optimize.coalesce",
    "tritonamdgpu-coalesce-async-copy": "optimize.coalesce_async_copy",
    "tritonamdgpu-convert-buffer-ops": "optimize.convert_buffer_ops",
    "tritonamdgpu-convert-tensor-ops": "optimize.convert_tensor_ops",
    "convert-triton-to-tritongpu": "optimize.convert_triton_to_tritongpu",
    "amdgl-divide-among-cluster": "optimize.divide_among_cluster",
    "tritonamdgpu-in-thread-transpose": "optimize.in_thread_transpose",
    "amdgl-legalize-dots": "optimize.legalize_dots",
    "tritonamdgpu-optimize-descriptor-encoding": "optimize.optimize_descriptor_encoding",
    "tritonamdgpu-optimize-epilogue": "optimize.optimize_epilogue",
    "tritongpu-reduce-data-duplication": "optimize.reduce_data_duplication",
    "tritongpu-remove-layout-conversions": "optimize.remove_layout_conversions",
    "triton-rewrite-tensor-descriptor-to-pointer": "optimize.rewrite_tensor_descriptor_to_pointer",
    "allocate-shared-memory": "prepare.allocate_shared_memory",
    "tritongpu-allocate-warp-groups": "prepare.allocate_warp_groups",
    "amdgl-commit-before-wait": "prepare.commit_before_wait",
    "convert-warp-pipeline": "prepare.convert_warp_pipeline",
    "amdgl-copy-through-registers": "prepare.copy_through_registers",
    "amdgl-inline-for-warp-groups": "prepare.inline_for_warp_groups",
    "insert-barriers": "prepare.insert_barriers",
    "amdgl-merge-cluster": "prepare.merge_cluster",
    "amdgl-order-global-memory": "prepare.order_global_memory",
    "amdgl-promise-noalias": "prepare.promise_noalias",
    "amdgl-resolve-barrier-tokens": "prepare.resolve_barrier_tokens",
    "amdgl-split-scheduling-regions": "prepare.split_scheduling_regions",
    "tritonamdgpu-update-async-wait-count": "prepare.update_async_wait_count",
}
"""Each pass's name, with the module of this package that defines it."""


def pass_names() -> list[str]:
    return sorted(PASSES)


def all_passes() -> dict[str, type[ModulePass]]:
    """Every pass by name. This imports them all."""
    return {name: find_pass(name) for name in pass_names()}


@cache
def find_pass(name: str) -> type[ModulePass]:
    if name not in PASSES:
        raise CompileError(f"there is no pass '{name}'; the passes are {', '.join(pass_names())}")
    members = vars(import_module(f"{__name__}.{PASSES[name]}")).values()
    return next(each for each in members if isinstance(each, type) and vars(each).get("name") == name)
