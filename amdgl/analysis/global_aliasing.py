"""Which accesses may touch the same global memory. Different kernel arguments are taken to point apart."""

from collections import defaultdict

from xdsl.ir import BlockArgument, Operation, SSAValue

from amdgl.analysis.flow import Flow, reachable
from amdgl.dialects import amdg, tt, ttg
from amdgl.dialects.queries import is_pure
from amdgl.dialects.types import TensorDescType, is_pointer

_READS = (
    *(tt.LoadOp, tt.AtomicLoadOp, tt.AtomicPollOp, tt.DescriptorLoadOp, tt.DescriptorGatherOp),
    *(amdg.BufferLoadOp, amdg.BufferLoadToLocalOp, ttg.AsyncCopyGlobalToLocalOp),
    *(amdg.AsyncTDMCopyGlobalToLocalOp, amdg.AsyncTDMFusedCopyGlobalToLocalOp, amdg.AsyncTDMGatherOp),
)
_WRITES = (
    *(tt.StoreOp, tt.AtomicStoreOp, tt.AtomicRMWOp, tt.AtomicCASOp),
    *(tt.DescriptorStoreOp, tt.DescriptorScatterOp, tt.DescriptorReduceOp),
    *(amdg.BufferStoreOp, amdg.BufferAtomicRMWOp, amdg.BufferAtomicCASOp, amdg.AsyncCopyLocalToGlobalOp),
    *(amdg.AsyncTDMCopyLocalToGlobalOp, amdg.AsyncTDMScatterOp),
)


def _is_address(value: SSAValue) -> bool:
    return is_pointer(value.type) or isinstance(value.type, TensorDescType)


def bases_of(access: Operation, flow: Flow) -> set[SSAValue | None]:
    """The arguments that an access's addresses are offsets from. None stands for a computed address."""

    def origins(value: SSAValue) -> list[SSAValue]:
        op = value.owner
        inputs = op.operands if isinstance(op, Operation) and is_pure(op) else flow.sources(value)
        return list(filter(_is_address, inputs))

    values = reachable(filter(_is_address, access.operands), origins)
    return {value if isinstance(value, BlockArgument) else None for value in values if not origins(value)}


def updating_in_place(root: Operation, flow: Flow) -> set[Operation]:
    """The accesses to memory that one kind of op writes, and another kind reads or writes too."""
    by_base: dict[SSAValue | None, list[Operation]] = defaultdict(list)
    for op in root.walk():
        for base in bases_of(op, flow) if isinstance(op, _READS + _WRITES) else ():
            by_base[base].append(op)
    mixed = (ops for ops in by_base.values() if len(set(map(type, ops))) > 1)
    return {op for ops in mixed if any(isinstance(each, _WRITES) for each in ops) for op in ops}
