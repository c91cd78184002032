"""`tt.print` and `tt.assert`. A lane stores its message to an LDS address that hardware drops.

The simulator listens there. So a print shows only in the simulator; a failed assert also traps on a GPU.
"""

from llvmlite import ir
from xdsl.dialects import builtin
from xdsl.ir import Attribute

from amdgl.diagnostics import remark
from amdgl.dialects import tt
from amdgl.dialects.queries import element_type, location_of, shape_of
from amdgl.dialects.signature import signature_name
from amdgl.lowering.builder.values import I32, I64, VOID, Value, bits_of
from amdgl.lowering.context import Context, lowers
from amdgl.runtime.kernel import MESSAGE_PORT, Message


def _number_of(ctx: Context, message: Message) -> int:
    ctx.messages.append(message)
    return len(ctx.messages) - 1


def _send(ctx: Context, number: int, element: Value | int = 0, value: Value | int = 0) -> None:
    build, value = ctx.build, ctx.build.i32(value)
    bits = build.zext(build.bitcast(value, ir.IntType(bits_of(value.type))), I64)
    record = build.vector([build.i32(number), build.i32(element), *build.unpack(bits, I32)])
    build.store(record, ctx.lds_pointer(MESSAGE_PORT), volatile=True)


@lowers(tt.PrintOp)
def lower_print(ctx: Context, op: tt.PrintOp) -> None:
    remark("this prints in the simulator only; a GPU shows nothing", location_of(op))
    if not op.args:
        with ctx.build.when(ctx.is_first(*ctx.repeats(builtin.i32))):
            _send(ctx, _number_of(ctx, Message("print", op.prefix)))
    for operand, signed in zip(op.args, op.is_signed):
        name = signature_name(element_type(operand.type), bool(signed))
        number = _number_of(ctx, Message("print", op.prefix, name, shape_of(operand.type), op.hex))
        with ctx.build.when(ctx.is_first(*ctx.repeats(operand.type))):
            for index, value in zip(ctx.element_indices(operand.type), ctx[operand]):
                _send(ctx, number, index, value)


@lowers(tt.AssertOp)
def lower_assert(ctx: Context, op: tt.AssertOp) -> None:
    trap_unless(ctx, ctx[op.condition], op.message, op.condition.type)


def trap_unless(ctx: Context, holds: list[Value], message: str, type: Attribute = builtin.i1) -> None:
    """`holds` has a condition for each register of `type`."""
    build = ctx.build
    number = _number_of(ctx, Message("assert", message, shape=shape_of(type)))
    with build.when(build.not_(build.all_of(*holds))):
        *others, (culprit, _) = zip(ctx.element_indices(type), holds)
        for index, condition in reversed(others):
            culprit = build.select(condition, culprit, index)
        _send(ctx, number, culprit)
        build.intrinsic("llvm.trap", VOID)
