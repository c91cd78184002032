"""Loop unrolling, where `tl.range` asks for it."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from amdgl.dialects import arith, scf
from amdgl.dialects.attributes import to_attribute
from amdgl.dialects.loop_hints import NUM_STAGES, UNROLL_FACTOR
from amdgl.dialects.queries import attribute_of, bit_width, error, walk
from amdgl.transforms.base import Pass, rewrite_each
from amdgl.transforms.loops.copying import Copier

_MOST_OPS = 2**16
"""In an unrolled body."""


class UnrollLoop(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, loop: scf.ForOp, rewriter: PatternRewriter, /) -> None:
        if UNROLL_FACTOR not in loop.attributes:
            return
        factor = _checked_factor(loop)
        del loop.attributes[UNROLL_FACTOR]
        if factor > 1:
            before = Copier()
            unrolled = _unrolled(loop, factor, before)
            rewriter.insert([*before.take_ops(), unrolled])
            # The old loop does the trips that are left over, which are too few to pipeline.
            loop.operands = [unrolled.upper_bound, loop.upper_bound, loop.step, *unrolled.results]
            loop.attributes[NUM_STAGES] = to_attribute(1)
        rewriter.notify_op_modified(loop)


@dataclass(frozen=True)
class UnrollLoops(Pass):
    """Repeats the body of a loop as many times as its `tt.loop_unroll_factor` says. A second loop, which is
    not pipelined, does the trips that are left over."""

    name = "triton-loop-unroll"

    def run(self, module: ModuleOp) -> None:
        rewrite_each(reversed(walk(module)), UnrollLoop())


def _checked_factor(loop: scf.ForOp) -> int:
    factor = attribute_of(loop, UNROLL_FACTOR)
    most = min(_MOST_OPS // len(list(loop.body.walk())), 2 ** (bit_width(loop.step.type) - 1) - 1)
    if not isinstance(factor, int) or factor > max(most, 1):
        raise error(loop, f"this loop cannot be unrolled {factor} times; give a factor of at most {most}")
    return factor


def _unrolled(loop: scf.ForOp, factor: int, before: Copier) -> scf.ForOp:
    step = before.add(arith.MulIOp(loop.step, times := before.add(arith.ConstantOp(factor, loop.step.type))))
    trips = before.add(arith.DivUIOp(before.count_trips(loop), times))
    upper = before.add(arith.AddIOp(loop.lower_bound, before.add(arith.MulIOp(trips, step))))

    body = Copier(loop.body.block.arg_types)
    counter, *carried = list[SSAValue](body.block.args)
    *ops, _ = loop.body.block.ops
    for copy in range(factor):
        counter = body.add(arith.AddIOp(counter, loop.step)) if copy else counter
        body.bind(loop.body.block.args, [counter, *carried])
        body.copy(ops)
        carried = body.find(loop.yield_op.operands)
    unrolled = scf.ForOp(
        loop.lower_bound, upper, step, loop.init_args, body.yielding(carried), unsigned_cmp=loop.unsigned_cmp
    )
    unrolled.attributes = dict(loop.attributes)
    return unrolled
