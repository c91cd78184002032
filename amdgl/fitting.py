"""Optimizes TTIR, and does so again with fewer stages while the result does not fit in LDS."""

from xdsl.dialects.builtin import ModuleOp

from amdgl.analysis.lds.allocation import allocate
from amdgl.diagnostics import collect_remarks, counted, remark, repeat_remarks
from amdgl.dialects import scf, ttg
from amdgl.dialects.loop_hints import DEFAULT_STAGES, NUM_STAGES
from amdgl.dialects.queries import attribute_of, location_of, ops_in, target_of
from amdgl.options import Options
from amdgl.pipeline import Pipeline


def optimize_to_fit(ttir: ModuleOp, pipeline: Pipeline, options: Options) -> ModuleOp:
    """The TTGIR. If even one stage is too much, allocating its LDS will fail and say why."""
    default, target = options.get("num_stages", DEFAULT_STAGES), target_of(ttir)
    asks = {op: attribute_of(op, NUM_STAGES, default) for op in ops_in(ttir, scf.ForOp)}
    deepest = max((op for op in asks if isinstance(asks[op], int)), key=asks.__getitem__, default=None)
    asked = stages = min(asks[deepest], options.get("max_stages") or asks[deepest]) if deepest else 1
    while True:
        module = ttir.clone() if stages > 1 else ttir
        with collect_remarks() as remarks:
            pipeline.run("optimize", module, options)
        has_buffers = stages > 1 and ops_in(module, ttg.LocalAllocOp)
        if not has_buffers or (size := allocate(module, target).size) <= target.lds_bytes:
            break
        stages = min(stages - 1, stages * target.lds_bytes // size + 1)
        options = options | Options(max_stages=stages)
    repeat_remarks(remarks)
    if deepest and stages < asked:
        cause = f"{asked} do not fit in the {target.lds_bytes} bytes of LDS that {target.name} has"
        remark(f"loops get at most {counted(stages, 'stage')}, since {cause}", location_of(deepest))
    return module
