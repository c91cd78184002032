"""Makes one loop of a nest of two, so that the loads of one tile overlap the end of the tile before.

Each trip of the flat loop is one of the inner loop. The outer loop's ops before the inner one are its
prologue, and those after it its epilogue. The first tile's prologue stands before the flat loop. The last
trip of each tile runs its epilogue in one branch, and the next tile's prologue in another, so that addresses
do not come to depend on results.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, i1, i64
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from amdgl.analysis.axis import AxisAnalysis
from amdgl.analysis.flow import Flow
from amdgl.analysis.global_memory.conflicts import Conflicts
from amdgl.analysis.loop_schedule import Load, LoopBody, assign_stages, check_stages
from amdgl.diagnostics import remark
from amdgl.dialects import arith, scf
from amdgl.dialects.attributes import to_attribute
from amdgl.dialects.loop_hints import DEFAULT_STAGES, FLATTEN, NUM_STAGES
from amdgl.dialects.queries import attribute_of, location_of, walk
from amdgl.transforms.base import Pass, rewrite_each
from amdgl.transforms.loops.copying import Copier


class _Nest:
    def __init__(self, outer: scf.ForOp, inner: scf.ForOp) -> None:
        self.outer, self.inner = outer, inner
        ops = LoopBody(outer).ops
        self.prologue, self.epilogue = ops[: ops.index(inner)], ops[ops.index(inner) + 1 :]
        later = [*inner.body.walk(), *(op for each in self.epilogue for op in each.walk()), outer.yield_op]
        used = {value for op in later for value in op.operands}
        self.totals = [argument for argument, result in zip(inner.iter_args, inner.results) if result in used]
        """The inner loop's arguments that the epilogue reads."""
        self.cursors = [argument for argument in inner.iter_args if argument not in self.totals]
        used.update(self._initial(self.totals))
        self.kept = [value for op in self.prologue for value in op.results if value in used]
        """What the prologue makes for later."""

    def _initial(self, arguments: Sequence[SSAValue]) -> list[SSAValue]:
        return [self.inner.init_args[self.inner.iter_args.index(each)] for each in arguments]

    def flatten(self, entry: Copier, trips: SSAValue) -> scf.ForOp:
        """Add the flat loop, which must have a trip, to `entry`. Its first results are the outer loop's."""
        outer, inner = self.outer, self.inner
        entry.bind(outer.body.block.args, [outer.lower_bound, *outer.init_args])
        entry.copy(self.prologue)
        entry.bind(inner.body.block.args, entry.find([inner.lower_bound, *inner.init_args]))
        carried = [*outer.iter_args, outer.induction_var, *inner.body.block.args, *self.kept]

        body = Copier([i64, *(each.type for each in carried)])
        body.bind(carried, body.block.args[1:])
        body.copy(LoopBody(inner).ops)
        stepped = body.find(inner.yield_op.operands)
        body.bind([*inner.iter_args, *inner.results], [*stepped, *stepped])
        self._turn_tile(body)

        zero, one = (entry.add(arith.ConstantOp(number, i64)) for number in (0, 1))
        flat = scf.ForOp(zero, trips, one, entry.find(carried), body.yielding(body.find(carried)))
        flat.attributes = outer.attributes | inner.attributes
        entry.block.add_op(flat)
        return flat

    def _turn_tile(self, body: Copier) -> None:
        outer, inner = self.outer, self.inner
        is_last = _advance(body, inner, body.add(arith.ConstantOp(1, i1)))

        # Totals that always start alike start here, so that an accumulator passes through one branch only.
        resets = [each for each in self.totals if not outer.is_ancestor(self._initial([each])[0].owner)]
        epilogue = Copier(outer=body)
        epilogue.copy(self.epilogue)
        ended = [*epilogue.find(outer.yield_op.operands), *self._initial(resets)]
        _update(body, is_last, epilogue, [*outer.iter_args, *resets], ended)

        is_over = _advance(body, outer, is_last)
        goes_on = body.add(arith.XOrIOp(is_last, is_over))
        late = [each for each in self.totals if each not in resets]
        prologue = Copier(outer=body)
        prologue.copy(self.prologue)
        started = prologue.find([*self.kept, *self._initial(self.cursors)])
        _update(body, goes_on, prologue, [*self.kept, *self.cursors], started)
        _update(body, goes_on, Copier(), late, body.find(self._initial(late)))


def _advance(body: Copier, loop: scf.ForOp, condition: SSAValue) -> SSAValue:
    """Step the loop's counter if the condition holds, from its last value to its first; say if it wraps."""
    (counter,) = body.find([loop.induction_var])
    is_last = body.add(arith.CmpIOp("ule", body.add(arith.SubIOp(loop.upper_bound, counter)), loop.step))
    following = body.add(
        arith.SelectOp(is_last, loop.lower_bound, body.add(arith.AddIOp(counter, loop.step)))
    )
    body.bind([loop.induction_var], [body.add(arith.SelectOp(condition, following, counter))])
    return body.add(arith.AndIOp(condition, is_last))


def _update(
    body: Copier, condition: SSAValue, taken: Copier, old: Sequence[SSAValue], new: Sequence[SSAValue]
) -> None:
    """If the condition holds, run `taken`, and let its new values stand for the old ones."""
    arms = taken.yielding(new), Copier().yielding(body.find(old))
    body.block.add_op(branch := scf.IfOp(condition, [value.type for value in old], *arms))
    body.bind(old, branch.results)


def _count_all_trips(before: Copier, *loops: scf.ForOp) -> SSAValue:
    counts = [before.count_trips(loop) for loop in loops]
    outer, inner = (each if each.type == i64 else before.add(arith.ExtUIOp(each, i64)) for each in counts)
    return before.add(arith.MulIOp(outer, inner))


@dataclass
class FlattenNest(RewritePattern):
    module: ModuleOp
    num_stages: int

    @op_type_rewrite_pattern
    def match_and_rewrite(self, outer: scf.ForOp, rewriter: PatternRewriter, /) -> None:
        if outer.attributes.pop(FLATTEN, None) is None:
            return
        rewriter.notify_op_modified(outer)
        if obstacle := self._flatten(outer, rewriter):
            remark(f"the loop is not flattened: {obstacle}", location_of(outer))

    def _flatten(self, outer: scf.ForOp, rewriter: PatternRewriter) -> str | None:
        loops = [op for op in outer.body.walk() if isinstance(op, scf.LOOPS)]
        if len(loops) != 1 or not isinstance(inner := loops[0], scf.ForOp) or inner.parent_op() is not outer:
            return "it must hold just one loop, a 'for' outside any branch"
        if any(outer.is_ancestor(bound.owner) for bound in inner.operands[:3]):
            return "the bounds of the inner loop change from trip to trip"

        before, entry, idle = Copier(), Copier(), Copier()
        trips = _count_all_trips(before, outer, inner)
        flat = _Nest(outer, inner).flatten(entry, trips)
        # If the inner loop has no trips, the outer one still has its own work to do.
        idle.block.add_op(hollow := outer.clone())
        hollow.attributes[NUM_STAGES] = to_attribute(1)
        is_idle = before.add(arith.CmpIOp("eq", trips, before.add(arith.ConstantOp(0, i64))))
        arms = idle.yielding(hollow.results), entry.yielding(flat.results[: len(outer.results)])
        added = [*before.take_ops(), choice := scf.IfOp(is_idle, outer.result_types, *arms)]
        rewriter.insert(added)
        if self._loses_pipelining(inner, flat):
            for op in reversed(added):
                rewriter.erase(op)
            return (
                "fewer of its loads could be pipelined, since they may depend on the ops around the inner "
                "loop; noalias=True promises that arguments do not overlap"
            )
        skipped = next(op for op in hollow.body.ops if isinstance(op, scf.ForOp))
        rewriter.replace(skipped, [], skipped.init_args)
        rewriter.replace(outer, [], choice.results)
        return None

    def _loses_pipelining(self, inner: scf.ForOp, flat: scf.ForOp) -> bool:
        axis = AxisAnalysis(self.module)
        conflicts = Conflicts(Flow(self.module), axis)

        def early_loads(loop: scf.ForOp) -> int:
            last = check_stages(loop, attribute_of(loop, NUM_STAGES, self.num_stages)) - 1
            body = LoopBody(loop)
            stages = assign_stages(body, last, axis, conflicts) if last > 0 and body.is_pipelinable else {}
            return sum(isinstance(op, Load) for op in stages)

        return early_loads(flat) < early_loads(inner)


@dataclass(frozen=True)
class FlattenLoops(Pass):
    """Fuses a loop that has `tt.flatten` with the loop inside it, so that the pipeliner overlaps tiles. A
    nest of another shape, or one that would then be pipelined less, stays as it is and gets a remark."""

    name = "tritongpu-fuse-nested-loops"

    num_stages: int = DEFAULT_STAGES

    def run(self, module: ModuleOp) -> None:
        rewrite_each(reversed(walk(module)), FlattenNest(module, self.num_stages))
