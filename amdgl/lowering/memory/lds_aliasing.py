"""Tells LLVM that no LDS access depends on a direct-to-LDS load.

Otherwise it awaits every such load, with `vmcnt(0)`, before each LDS access. The claim holds because a
wait or a barrier, which LLVM moves nothing across, stands between a copy and any access to its bytes.
"""

from llvmlite import ir

from amdgl.lowering.builder.values import LDS_POINTER, Instruction

_DIRECT_LOADS = ("llvm.amdgcn.global.load.lds", "llvm.amdgcn.raw.ptr.buffer.load.lds")


def separate_direct_loads(function: ir.Function) -> None:
    """Add alias scopes to a finished function, if it has direct-to-LDS loads."""
    instructions: list[Instruction] = [each for block in function.blocks for each in block.instructions]
    if not any(each.intrinsic in _DIRECT_LOADS for each in instructions):
        return
    module = function.module
    scope = module.add_metadata(["LDS accesses", module.add_metadata(["direct-to-LDS loads"])])
    accesses = module.add_metadata([scope])
    # The loads get no scope of their own: LLVM 22 makes LDS stores await buffer loads that have one.
    for each in instructions:
        if each.intrinsic in _DIRECT_LOADS:
            each.metadata = {**each.metadata, "noalias": accesses}
        elif not each.pure and any(operand.type == LDS_POINTER for operand in each.operands):
            each.metadata = {**each.metadata, "alias.scope": accesses}
