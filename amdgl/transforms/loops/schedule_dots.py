"""Rewrites a pipelined loop of dots as the steps that `analysis/plans/dot_steps.py` has chosen.

Reads of LDS stay between the wait and the stores, and nothing else that moves touches what they do. Only dots
move further: the last piece may fall into the next trip. The first trip then multiplies zeros in its place,
while it would be waiting for its operands anyway, and so no trip has to be peeled.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from amdgl.analysis.dot_loop import Cut, DotLoop, Role
from amdgl.analysis.lds.allocation import allocate
from amdgl.analysis.loop_schedule import LoopBody
from amdgl.analysis.plans.dot_steps import PING_PONG, PREFETCH, Steps, plan_steps
from amdgl.diagnostics import remark
from amdgl.dialects import amdg, arith, scf, tt
from amdgl.dialects.queries import is_zero, location_of, may_write, ops_in, target_of
from amdgl.transforms.base import Pass, rewrite_each
from amdgl.transforms.editing import add_carried, place_before, retype
from amdgl.transforms.loops.chains import StaggerChain, can_stagger_chain
from amdgl.transforms.loops.ordering import Order
from amdgl.transforms.loops.slicing import Slicer


class _Pieces:
    """Replaces each dot by its pieces."""

    def __init__(self, loop: scf.ForOp, steps: Steps, rewriter: PatternRewriter) -> None:
        self.loop, self.steps, self.rewriter = loop, steps, rewriter
        self.slicer = Slicer(rewriter, loop.body.block)
        self.factors: list[list[SSAValue]] = [[] for _ in range(steps.count)]
        """What each piece multiplies."""
        self.dots: list[list[Operation]] = [[] for _ in range(steps.count)]
        """The dots of each step."""

    def replace(self, dot: tt.Dot) -> None:
        cut = self.steps.cut
        work = [(piece, self._factors(dot, piece)) for piece in cut.pieces()]
        for known, (_, factors) in zip(self.factors, work):
            known += factors
        if self.steps.delay:
            piece, factors = work.pop()
            work.insert(0, (piece, self._delayed(dot, piece, factors)))
        sums = self._sums(dot.c)
        for step, (piece, factors) in enumerate(work):
            twin = _with_operands(dot, factors, sums[piece.m, piece.n])
            sums[piece.m, piece.n] = place_before(self.rewriter, dot, twin)
            self.dots[step].append(twin)
        self.rewriter.replace(dot, amdg.ConcatOp(list(sums.values()), dot.d.type))

    def _factors(self, dot: tt.Dot, piece: Cut) -> list[SSAValue]:
        cut = self.steps.cut
        return [
            self.slicer.part(operand, cut.of_operand(dot, index), piece.of_operand(dot, index))
            for index, operand in enumerate(dot.operands)
            if index != 2
        ]

    def _sums(self, whole: SSAValue) -> dict[tuple[int, int], SSAValue]:
        rows, columns, _ = self.steps.cut
        places = [(row, column) for row in range(rows) for column in range(columns)]
        return {place: self.slicer.part(whole, (rows, columns), place) for place in places}

    def _delayed(self, dot: tt.Dot, piece: Cut, factors: list[SSAValue]) -> list[SSAValue]:
        """Carry a piece's factors into the next trip, and multiply the last ones after the loop."""
        loop, rewriter = self.loop, self.rewriter
        zeros = [place_before(rewriter, loop, arith.ConstantOp(0, each.type)) for each in factors]
        carried = [add_carried(loop, zero) for zero in zeros]
        loop.yield_op.operands = [*loop.yield_op.operands, *factors]

        place, following = loop.iter_args.index(dot.c), loop.next_op
        assert following is not None
        result = loop.results[place]
        uses, sums = set(result.uses), self._sums(result)
        before = sums[piece.m, piece.n]
        last = _with_operands(dot, loop.results[-len(factors) :], before)
        if not is_zero(loop.init_args[place]):  # Without a trip, even adding zeros would change a -0.
            ran = arith.CmpIOp("ult" if loop.unsigned_cmp else "slt", loop.lower_bound, loop.upper_bound)
            branches = Block([last, scf.YieldOp(last.results)]), Block([scf.YieldOp([before])])
            last = scf.IfOp(ran, [before.type], *branches)
        sums[piece.m, piece.n] = place_before(rewriter, following, last)
        total = place_before(rewriter, following, amdg.ConcatOp(list(sums.values()), result.type))
        rewriter.replace_uses_with_if(result, total, uses.__contains__)
        return carried


def _with_operands(dot: tt.Dot, factors: Sequence[SSAValue], total: SSAValue) -> Operation:
    twin = dot.clone()
    twin.location = dot.location
    twin.operands = [*factors[:2], total, *factors[2:]]
    retype(twin.results[0], total.type)
    return twin


def _put_in_steps(pieces: _Pieces, order: Order) -> None:
    steps, loop = pieces.steps, pieces.steps.loop
    is_ping_pong, waits = steps.schedule == PING_PONG, loop.ops(Role.WAIT)
    commits = {op.operands[0].owner: op for op in loop.ops(Role.COPY) if op not in steps.fetches}

    def fetch(step: int) -> None:
        for op in (op for op in steps.fetches if steps.fetches[op] == step):
            order.place([op, commits.get(op, op)])

    if steps.copies_before_wait:
        fetch(0)
    order.place([] if is_ping_pong else waits)
    for step, dots in enumerate(pieces.dots):
        is_last = step == steps.count - 1
        for piece, factors in enumerate(pieces.factors):
            order.place(order.body.makers(factors) if steps.read_at(piece) == step else ())
        fetch(step)
        order.place(loop.ops(Role.READ) if step == steps.last_read else ())
        if is_last:
            order.place_all_but(dots)
        if is_ping_pong:
            order.end_region("move", priority=1)
            order.place(waits)
        order.place(list(order.waiting) if is_last else dots)
        order.end_region("multiply" if is_ping_pong else None)


@dataclass
class CutIntoSteps(RewritePattern):
    plans: dict[scf.ForOp, Steps]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, loop: scf.ForOp, rewriter: PatternRewriter, /) -> None:
        steps = self.plans[loop]
        remark(f"this loop's dot_schedule is {steps}", location_of(loop), is_routine=True)
        pieces = _Pieces(loop, steps, rewriter)
        for dot in steps.loop.dots:
            pieces.replace(dot)
        for op in reversed(LoopBody(loop).ops):
            if not may_write(op) and not op.regions and not any(each.first_use for each in op.results):
                rewriter.erase(op)
        _put_in_steps(pieces, Order(loop, rewriter))


@dataclass(frozen=True)
class ScheduleDots(Pass):
    """Cuts the MFMA dots of a pipelined loop into pieces, so that the operands of one are read from LDS
    while another is multiplied: by the same wave, or in a ping-pong by the other wave of the SIMD. It chooses
    by estimates of registers and cycles, and leaves alone a loop that has barriers or scheduling hints.
    Of two chained dots it makes a ping-pong with the vector work between them."""

    name = "amdgl-schedule-dots"

    dot_schedule: str = "auto"
    """`prefetch` or `ping-pong` asks for that schedule, and `none` for neither."""

    def run(self, module: ModuleOp) -> None:
        wanted = self.dot_schedule
        loops = [] if wanted == "none" else ops_in(module, scf.ForOp)
        found = {loop: each for loop in loops if (each := DotLoop.of(loop))}
        chains = {
            loop: each for loop, each in found.items() if wanted != PREFETCH and can_stagger_chain(each)
        }
        plain = {loop: each for loop, each in found.items() if each.only_accumulates}
        lds_bytes = allocate(module, target_of(module)).size if plain else 0
        plans = {loop: plan for loop in plain if (plan := plan_steps(plain[loop], wanted, lds_bytes))}
        for loop in loops if wanted != "auto" else ():
            has_dot = any(isinstance(op, tt.Dot) for op in loop.body.ops)
            if has_dot and loop not in chains and loop not in plans:
                remark(f"dot_schedule has no effect: this loop does not suit a {wanted}", location_of(loop))
        rewrite_each(chains, StaggerChain(chains))
        rewrite_each(plans, CutIntoSteps(plans))
