"""Turns a scheduled loop into a prologue, a shorter loop and an epilogue.

With last stage L, step t runs stage s of iteration t - s. The prologue has steps 0 to L - 1, the new loop
runs while every stage has work, and the epilogue has the L steps after it. Each of the three numbers
iterations from the oldest that it has not finished. If the old loop had L trips or more, the prologue and the
epilogue are all real; if fewer, the new loop has none, and their numbers agree. Either way their iteration k
is real exactly if the old loop had more than k trips.
"""

from collections.abc import Callable
from typing import NamedTuple

from xdsl.dialects.builtin import i32, i64
from xdsl.ir import Attribute, Block, BlockArgument, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from amdgl.analysis.loop_schedule import LoopBody
from amdgl.dialects import amdg, arith, kinds, scf, tt, ttg, ub
from amdgl.dialects.types import PointerType, TensorDescType, is_float, is_tensor, mask_like, with_element
from amdgl.transforms.editing import add_carried, defining_op, place_before
from amdgl.transforms.loops.licm import may_run_early
from amdgl.transforms.loops.schedule import Schedule

_HARMLESS = (
    *(ttg.LocalAllocOp, ttg.LocalLoadOp, ttg.LocalStoreOp, tt.ReduceOp, tt.ScanOp),
    *(ttg.AsyncCommitGroupOp, ttg.AsyncWaitOp, amdg.AsyncTDMWait),
    *(amdg.AsyncTDMCopyGlobalToLocalOp, amdg.AsyncTDMGatherOp),  # Their descriptor has the predicate.
)
"""What may run in an iteration that is not real, though it is not pure."""
_INDEXED_BY_DATA = (tt.GatherOp, tt.HistogramOp)
"""Pure, but they would make LDS addresses of whatever such an iteration reads."""
_LONGEST_RECOMPUTATION = 24


class _Part:
    """The prologue, the new loop's body or the epilogue: where its ops go, and the values that it has."""

    def __init__(
        self, expander: "_Expander", point: InsertPoint, inherited: Callable[[SSAValue, int], SSAValue]
    ) -> None:
        """`inherited` gives a value that was made before this part."""
        self.expander, self.point, self.inherited = expander, point, inherited
        self.values: dict[tuple[SSAValue, int], SSAValue] = {}

    def insert(self, op: Operation) -> SSAValue:
        return self.expander.rewriter.insert(op, self.point).results[0]

    def value(self, value: SSAValue, iteration: int) -> SSAValue:
        """What a value of the old loop is in an iteration."""
        old, owner = self.expander.old, value.owner
        if old.body.block not in (owner, owner.parent):
            return value
        if (value, iteration) not in self.values:
            if value is old.induction_var and iteration:
                found = self.insert(arith.AddIOp(self.value(value, iteration - 1), old.step))
            elif isinstance(value, BlockArgument) and iteration:
                found = self.value(old.yielded_for(value), iteration - 1)
            elif isinstance(owner, Operation) and owner in self.expander.recomputed:
                found = self.insert(self.clone(owner, iteration))
            else:
                found = self.inherited(value, iteration)
            self.values[value, iteration] = found
        return self.values[value, iteration]

    def clone(self, op: Operation, iteration: int) -> Operation:
        twin = op.clone({each: self.value(each, iteration) for each in self.expander.body.inputs(op)})
        for original, copy in zip(op.walk(), twin.walk()):
            copy.location = original.location
        return twin

    def run(self, op: Operation, iteration: int, is_real: SSAValue | None = None) -> None:
        twin = self.clone(op, iteration)
        if is_real is not None:
            twin = self._predicated(op, twin, iteration, is_real)
        self.expander.rewriter.insert(twin, self.point)
        self.values.update({(old, iteration): new for old, new in zip(op.results, twin.results)})

    def _predicated(self, op: Operation, twin: Operation, iteration: int, is_real: SSAValue) -> Operation:
        if isinstance(twin, tt.LoadOp | ttg.AsyncCopyGlobalToLocalOp):
            type = mask_like(twin.operands[0].type)
            mask = self.insert(tt.SplatOp(is_real, type)) if is_tensor(type) else is_real
            twin.mask = mask if twin.mask is None else self.insert(arith.AndIOp(twin.mask, mask))
            return twin
        if isinstance(twin, amdg.UpdateTensorDescriptorOp) and twin.pred is not None:
            twin.pred = self.insert(arith.SelectOp(is_real, twin.pred, self.insert(arith.ConstantOp(0, i32))))
            return twin
        # A branch keeps an accumulator for less than a select on each of its registers.
        accumulators = self.expander.accumulators
        is_harmless = isinstance(op, _HARMLESS) or (
            may_run_early(op) and not isinstance(op, _INDEXED_BY_DATA)
        )
        if accumulators.keys().isdisjoint(op.results):
            if is_harmless:
                return twin
            if isinstance(twin, scf.IfOp) and twin.results and len(twin.else_region.ops) == 1:
                # What it passes on keeps its contiguity, which a filler would lose.
                twin.condition = self.insert(arith.AndIOp(twin.condition, is_real))
                return twin
        otherwise = [
            self.value(accumulators[result], iteration)
            if result in accumulators
            else self._filler(result.type)
            for result in op.results
        ]
        branches = Block([twin, scf.YieldOp(twin.results)]), Block([scf.YieldOp(otherwise)])
        return scf.IfOp(is_real, op.result_types, *branches, location=op.location)

    def _filler(self, type: Attribute) -> SSAValue:
        """A zero: poison could reach a mask or a predicate. It stands first, so that branches can merge."""
        filler: Operation
        if kinds.NUMBERS.accepts(type):
            filler = arith.ConstantOp(0, type)
        elif kinds.POINTERS.accepts(type):
            filler = tt.IntToPtrOp(self._filler(with_element(type, i64)), type)
        elif isinstance(type, TensorDescType):
            base, rank = self._filler(PointerType(type.element_type)), len(type.shape)
            stride = place_before(self.expander.rewriter, self.expander.start, arith.ConstantOp(1, i64))
            filler = tt.MakeTensorDescOp(base, [self._filler(i32)] * rank, [stride] * rank, result=type)
        else:
            filler = ub.PoisonOp(result=type)
        return place_before(self.expander.rewriter, self.expander.start, filler)


class Expansion(NamedTuple):
    start: Operation
    """An op before the prologue's loads."""
    loop: scf.ForOp


class _Expander:
    def __init__(self, schedule: Schedule) -> None:
        self.schedule, self.old, self.body = schedule, schedule.loop, LoopBody(schedule.loop)
        self.rewriter = schedule.rewriter
        self.recomputed = self._find_recomputed()
        self.ops = [op for op in schedule.in_order() if op not in self.recomputed]
        self.accumulators = {
            value: argument
            for argument, value in zip(self.old.iter_args, self.old.yield_op.operands)
            if is_tensor(value.type)
            and isinstance(value.owner, Operation)
            and schedule.stages.get(value.owner) == schedule.last
            and not isinstance(value.owner, tt.LoadOp)
        }
        """For each tensor that the last stage computes and yields, the argument that it replaces."""
        self.prologue = _Part(self, InsertPoint.before(self.old), self._initial)
        self.is_real = self._test_trips()
        self.start = defining_op(self.is_real[0])
        self.places: dict[tuple[SSAValue, int], int] = {}
        """Where the new loop carries each value of each iteration."""

    def _find_recomputed(self) -> dict[Operation, int]:
        """Tensors of indices and masks, which each stage computes anew rather than carry in registers."""
        lengths: dict[Operation, int] = {}
        for op in self.body.ops:
            if len(op.results) == 1 and is_tensor(op.results[0].type) and not is_float(op.results[0].type):
                tensors = [defining_op(each) for each in self.body.inputs(op) if is_tensor(each.type)]
                length = 1 + max((lengths.get(each, _LONGEST_RECOMPUTATION) for each in tensors), default=0)
                is_yielded = any(use.operation is self.old.yield_op for use in op.results[0].uses)
                if may_run_early(op) and not is_yielded and length <= _LONGEST_RECOMPUTATION:
                    lengths[op] = length
        return lengths

    def _initial(self, argument: SSAValue, _iteration: int) -> SSAValue:
        return [self.old.lower_bound, *self.old.init_args][self.old.body.block.args.index(argument)]

    def _test_trips(self) -> list[SSAValue]:
        """For k up to the last stage, whether there are more than k trips. No test depends on an overflow."""
        old, emit = self.old, self.prologue.insert
        tests = [emit(arith.CmpIOp("ult" if old.unsigned_cmp else "slt", old.lower_bound, old.upper_bound))]
        for iteration in range(self.schedule.last):
            left = emit(arith.SubIOp(old.upper_bound, self.prologue.value(old.induction_var, iteration)))
            tests.append(emit(arith.AndIOp(tests[-1], emit(arith.CmpIOp("ugt", left, old.step)))))
        return tests

    def expand(self) -> Expansion:
        old, stages, last = self.old, self.schedule.stages, self.schedule.last
        for step in range(last):
            for op in self.ops:
                if (iteration := step - stages[op]) >= 0:
                    self.prologue.run(op, iteration, self.is_real[iteration])

        self.loop = loop = self._shorter_loop()
        # What the prologue is asked for from now on goes before the new loop too.
        self.prologue.point = InsertPoint.before(loop)
        steady = _Part(self, InsertPoint.before(loop.yield_op), lambda *key: self._carry(*key)[0])
        steady.values[old.induction_var, 0] = loop.induction_var
        for argument in old.iter_args:
            self._carry(argument, 0)
        for op in self.ops:
            steady.run(op, last - stages[op])

        epilogue = _Part(self, InsertPoint.before(old), lambda *key: self._carry(*key)[1])
        for step in range(last, 2 * last):
            for op in self.ops:
                if (iteration := step - stages[op]) < last:
                    epilogue.run(op, iteration, self.is_real[iteration])
        for argument, result in zip(old.iter_args, old.results):
            if result.first_use is not None:
                self.rewriter.replace_all_uses_with(result, self._final(argument, epilogue))

        # Yielding a value may call for carrying another.
        while (place := len(loop.yield_op.operands)) < len(self.places):
            value, iteration = list(self.places)[place]
            loop.yield_op.operands = [*loop.yield_op.operands, steady.value(value, iteration + 1)]
        self.rewriter.erase(old)
        return Expansion(self.start, loop)

    def _shorter_loop(self) -> scf.ForOp:
        old, emit = self.old, self.prologue.insert
        ahead = emit(arith.MulIOp(old.step, emit(arith.ConstantOp(self.schedule.last, old.step.type))))
        upper = emit(arith.SubIOp(old.upper_bound, ahead))
        upper = emit(arith.SelectOp(self.is_real[-1], upper, old.lower_bound))
        body = Block([scf.YieldOp()], arg_types=[old.step.type])
        loop = scf.ForOp(old.lower_bound, upper, old.step, [], body, unsigned_cmp=old.unsigned_cmp)
        loop.attributes = dict(old.attributes)
        loop.induction_var.name_hint = old.induction_var.name_hint
        return self.rewriter.insert(loop, self.prologue.point)

    def _carry(self, value: SSAValue, iteration: int) -> tuple[SSAValue, SSAValue]:
        """The new loop's argument and result for a value that an earlier step made."""
        if (value, iteration) not in self.places:
            self.places[value, iteration] = len(self.places)
            add_carried(self.loop, self.prologue.value(value, iteration)).name_hint = value.name_hint
        place = self.places[value, iteration]
        return self.loop.iter_args[place], self.loop.results[place]

    def _final(self, argument: BlockArgument, epilogue: _Part) -> SSAValue:
        """What the last real iteration yields."""
        if self.accumulators.get(self.old.yielded_for(argument)) is argument:
            return epilogue.value(argument, self.schedule.last)
        final = epilogue.value(argument, 0)
        for iteration in range(self.schedule.last):
            following = epilogue.value(argument, iteration + 1)
            final = epilogue.insert(arith.SelectOp(self.is_real[iteration], following, final))
        return final


def expand(schedule: Schedule) -> Expansion:
    """Replace the scheduled loop."""
    return _Expander(schedule).expand()
