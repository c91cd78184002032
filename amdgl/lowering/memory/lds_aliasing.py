"""Tells LLVM that no LDS access depends on a direct-to-LDS load.

Otherwise it awaits every such load, with `vmcnt(0)`, before each LDS access. The claim holds because a
wait or a barrier, which LLVM moves nothing across, stands between a copy and any access to its bytes.
"""

from llvmlite import ir

from amdgl.lowering.builder.values import LDS_POINTER, Instruction

_DIRECT_LOADS = ("call void @llvm.amdgcn.global.load.lds", "call void @llvm.amdgcn.raw.ptr.buffer.load.lds")
_ACCESSES = ("load ", "store ", "atomicrmw ", "cmpxchg ", "call ")


def separate_direct_loads(function: ir.Function) -> None:
    """Add alias scopes to a finished function, if it has direct-to-LDS loads."""
    instructions: list[Instruction] = [each for block in function.blocks for each in block.instructions]
    if not any(each.text.startswith(_DIRECT_LOADS) for each in instructions):
        return
    module = function.module
    scope = module.add_metadata(["LDS accesses", module.add_metadata(["direct-to-LDS loads"])])
    accesses = module.add_metadata([scope]).get_reference()
    # The loads get no scope of their own: LLVM 22 makes LDS stores await buffer loads that have one.
    for each in instructions:
        if each.text.startswith(_DIRECT_LOADS):
            each.text += f", !noalias {accesses}"
        elif each.text.startswith(_ACCESSES) and any(
            operand.type == LDS_POINTER for operand in each.operands
        ):
            each.text += f", !alias.scope {accesses}"
