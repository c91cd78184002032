"""Integer division and remainder. A run that reaches no multiple of the divisor is divided only once."""

from collections.abc import Callable

from xdsl.ir import Operation

from amdgl.analysis.axis.transfer import whole_runs
from amdgl.dialects import arith
from amdgl.dialects.types import is_tensor
from amdgl.lowering.builder import Builder
from amdgl.lowering.builder.values import Value
from amdgl.lowering.compute.arithmetic import map_registers
from amdgl.lowering.context import Context, lowers
from amdgl.lowering.messages import trap_unless

Division = arith.DivSIOp | arith.DivUIOp | arith.RemSIOp | arith.RemUIOp

_DIVISIONS: dict[type[Operation], Callable[[Builder, Value, Value], Value]] = {
    arith.DivSIOp: Builder.sdiv,
    arith.DivUIOp: Builder.udiv,
    arith.RemSIOp: Builder.srem,
    arith.RemUIOp: Builder.urem,
}
_BROKEN_RUN = "an index made from a program id or a counter is negative; if it overflowed, use 64 bits"


@lowers(*_DIVISIONS)
def lower_division(ctx: Context, op: Division) -> None:
    build, run = ctx.build, 1
    if is_tensor(op.lhs.type):
        run = max(whole_runs(op, ctx.axis[op.lhs], ctx.axis[op.rhs]))
    if run > 1 and op.algebra.signed and not ctx.axis[op.lhs].is_non_negative:
        _check_runs(ctx, op, run)

    def divide(dividend: Value, divisor: Value) -> Value:
        first, place = build.split_at(dividend, run)
        result = _DIVISIONS[type(op)](build, first, divisor)
        if isinstance(op, arith.DivSIOp | arith.DivUIOp):
            return result
        result.possible_bits &= -run
        return build.add(result, place)

    ctx[op.result] = map_registers(divide, [ctx[op.lhs], ctx[op.rhs]])


def _check_runs(ctx: Context, op: Division, run: int) -> None:
    """Rounding toward zero sets a negative multiple of the divisor apart from the numbers after it."""
    build = ctx.build

    def is_whole(dividend: Value, divisor: Value) -> Value:
        first, _ = build.split_at(dividend, run)
        return build.or_(build.icmp("sge", first, 0), build.icmp("ne", build.srem(first, divisor), 0))

    holds = build.all_of(*dict.fromkeys(map_registers(is_whole, [ctx[op.lhs], ctx[op.rhs]])))
    if not holds.constant and build.is_first_mention(f"checked {holds.reference}"):
        trap_unless(ctx, [holds], _BROKEN_RUN)
