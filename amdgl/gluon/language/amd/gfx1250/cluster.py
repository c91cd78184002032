"""The barrier of all workgroups in a cluster, in two halves."""

from amdgl.dialects import amdg
from amdgl.gluon.builder import emit
from amdgl.gluon.language._values import builtin


@builtin
def arrive() -> None:
    """Tell the cluster that this workgroup has come this far."""
    emit(amdg.ClusterBarrierArriveOp())


@builtin
def wait() -> None:
    """Wait until every workgroup of the cluster has arrived."""
    emit(amdg.ClusterBarrierWaitOp())
