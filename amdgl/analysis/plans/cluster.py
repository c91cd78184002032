"""Whether a cluster's workgroups can each do their part, given that none can reach another's LDS."""

from xdsl.ir import Operation

from amdgl.analysis.lds.scratch import scratch_size
from amdgl.analysis.plans.dot import plan_dot
from amdgl.analysis.plans.local import plan_local_access
from amdgl.analysis.plans.tdm import TDM_TRANSFERS, plan_tdm
from amdgl.diagnostics import CompileError
from amdgl.dialects import tt, verify
from amdgl.dialects.queries import walk


def obstacle_in(module: Operation) -> CompileError | None:
    """The error of the first op that does not verify, or that has no plan, with the layouts as they are."""
    try:
        verify(module)
        for op in walk(module):
            scratch_size(op)
            plan_local_access(op)
            if isinstance(op, tt.Dot):
                plan_dot(op)
            elif isinstance(op, TDM_TRANSFERS):
                plan_tdm(op)
    except CompileError as obstacle:
        return obstacle
    return None
