"""Loops, branches and calls; prints and checks; and the ops that cannot be interpreted."""

from itertools import count

import numpy as np
from xdsl.interpreter import PythonValues, ReturnedValues, Successor

from amdgl.diagnostics import SimulationError
from amdgl.dialects import cf, llvm, scf, tt, ttg
from amdgl.dialects.op import Op
from amdgl.dialects.queries import callee_of
from amdgl.dialects.signature import signature_name
from amdgl.dialects.types import element_type, shape_of
from amdgl.interpreter.formats import Array, signed, uniform, unsigned, wrapped
from amdgl.interpreter.warps import Warps, interprets
from amdgl.runtime.kernel import Message
from amdgl.runtime.printing import Printout, failed_assertion


@interprets(
    scf.YieldOp,
    tt.ReturnOp,
    tt.ReduceReturnOp,
    tt.ScanReturnOp,
    tt.MapElementwiseReturnOp,
    ttg.WarpYieldOp,
    ttg.WarpReturnOp,
)
def leave_region(warps: Warps, op: Op, values: PythonValues = ()) -> ReturnedValues:
    return ReturnedValues(values)


@interprets(scf.ConditionOp)
def condition(warps: Warps, op: Op, holds: Array, values: PythonValues) -> ReturnedValues:
    return ReturnedValues((uniform(holds), *values))


@interprets(cf.BranchOp)
def branch(warps: Warps, op: cf.BranchOp, values: PythonValues) -> Successor:
    return Successor(op.dest, values)


@interprets(cf.CondBranchOp)
def branch_if(
    warps: Warps, op: cf.CondBranchOp, holds: Array, if_true: PythonValues, if_false: PythonValues
) -> Successor:
    return Successor(op.true_dest, if_true) if uniform(holds) else Successor(op.false_dest, if_false)


@interprets(scf.IfOp)
def run_if(warps: Warps, op: scf.IfOp, holds: Array) -> PythonValues:
    return warps.run_ssacfg_region(op.then_region if uniform(holds) else op.else_region, ())


@interprets(scf.ExecuteRegionOp)
def run_region(warps: Warps, op: scf.ExecuteRegionOp) -> PythonValues:
    return warps.run_ssacfg_region(op.region, ())


@interprets(scf.ForOp)
def run_for(
    warps: Warps, op: scf.ForOp, lower: Array, upper: Array, step: Array, carried: PythonValues
) -> PythonValues:
    start, stop, stride = (
        uniform((unsigned if op.unsigned_cmp else signed)(each)) for each in (lower, upper, step)
    )
    if stride <= 0 and start < stop:
        raise SimulationError(f"starts a loop with the step {stride}, which never ends")
    warps.trips.append(0)
    for warps.trips[-1], counter in enumerate(range(start, stop, max(stride, 1))):
        carried = warps.run_ssacfg_region(op.body, (wrapped(np.array(counter), lower.dtype), *carried))
    warps.trips.pop()
    return carried


@interprets(scf.WhileOp)
def run_while(warps: Warps, op: scf.WhileOp, carried: PythonValues) -> PythonValues:
    warps.trips.append(0)
    for warps.trips[-1] in count():
        holds, *handed_on = warps.run_ssacfg_region(op.before, carried)
        if not holds:
            break
        carried = warps.run_ssacfg_region(op.after, tuple(handed_on))
    warps.trips.pop()
    return tuple(handed_on)


@interprets(tt.CallOp)
def call(warps: Warps, op: tt.CallOp, arguments: PythonValues) -> PythonValues:
    callee = callee_of(op)
    if not callee or not callee.body.blocks:
        raise SimulationError(f"calls @{op.callee}, which has no body")
    if callee in warps.callees:
        raise SimulationError(f"calls @{op.callee} from within itself; a kernel cannot recurse")
    warps.callees.append(callee)
    results = warps.run_ssacfg_region(callee.body, arguments)
    warps.callees.pop()
    return results


@interprets(tt.PrintOp)
def print_values(warps: Warps, op: tt.PrintOp, operands: tuple[Array, ...]) -> None:
    messages = [
        Message("print", op.prefix, signature_name(element_type(type), bool(sign)), shape_of(type), op.hex)
        for type, sign in zip(op.operand_types, op.is_signed)
    ]
    for message, value in zip(messages or [Message("print", op.prefix)], operands or [np.zeros((), bool)]):
        bits = unsigned(value if message.shape else value.reshape(-1)[0, ...])
        warps.launch.show(Printout(message, warps.program.ids, bits, np.ones(message.shape, bool)))


@interprets(tt.AssertOp)
def check_assertion(warps: Warps, op: tt.AssertOp, holds: Array) -> None:
    if not holds.all():
        message = Message("assert", op.message, shape=shape_of(op.condition.type))
        raise SimulationError(failed_assertion(message, int(holds.argmin())))


@interprets(llvm.AssumeOp)
def check_assumption(warps: Warps, op: Op, holds: Array) -> None:
    if not holds.all():
        raise SimulationError("assumes something that is false, which leaves its result undefined")


@interprets(tt.ElementwiseInlineAsmOp, ttg.InlineAsmOp)
def refuse_assembly(warps: Warps, op: Op, operands: PythonValues) -> None:
    raise SimulationError(f"meets '{op.name}': inline assembly cannot be interpreted; use the simulator")
