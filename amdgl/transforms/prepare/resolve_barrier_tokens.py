"""Rewrites the token form of the LDS barrier into the phase form.

A token becomes two values: itself, as the `i32` parity, and its barrier. Wherever a list of operands, results
or arguments holds tokens, their barriers are appended in the same order, so lists that matched still match.
"""

from abc import ABC
from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, ModuleOp, i32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from amdgl.analysis.flow import Flow, worker_region_of
from amdgl.analysis.lds.aliasing import Aliases
from amdgl.analysis.lds.barrier_protocol import check_barrier_protocol
from amdgl.dialects import amdg, arith, tt, ttg, ub
from amdgl.dialects.op import Op
from amdgl.dialects.queries import (
    ancestors,
    error,
    functions_of,
    num_ctas_of,
    num_warps_of,
    ops_in,
    target_of,
    walk,
    warp_size_of,
)
from amdgl.dialects.types import BARRIER_TOKEN, BarrierTokenType, barrier_type
from amdgl.transforms.base import Pass, rewrite, rewrite_each
from amdgl.transforms.editing import add_sibling, set_types

_OWN_OPS = (amdg.AllocBarrierOp, amdg.ExpectBarrierOp, amdg.InvalBarrierOp)


class AllocateBarrier(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: amdg.AllocBarrierOp, rewriter: PatternRewriter, /) -> None:
        rewriter.replace(op, ttg.LocalAllocOp(result=op.result.type))


@dataclass
class ResolveInitAndInval(RewritePattern):
    arrivals: list[amdg.ArriveBarrierOp]
    aliases: Aliases

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: amdg.InitBarrierOp | amdg.InvalBarrierOp, rewriter: PatternRewriter, /
    ) -> None:
        if isinstance(op, amdg.InitBarrierOp):
            op.count = _arriving_warps(op, self.arrivals, self.aliases) * warp_size_of(op)
            rewriter.notify_op_modified(op)
        else:
            reason = {"amdgl.reason": "inval_barrier waits for all waves"}
            rewriter.replace(op, ttg.BarrierOp("local", attributes=reason))


@dataclass(frozen=True)
class ResolveBarrierTokens(Pass):
    """Rewrites barrier tokens into Triton's phase-based ops, and refuses misuse that is certain.

    | token form | becomes |
    | --- | --- |
    | `alloc_barrier` | `ttg.local_alloc` |
    | `init_barrier` without a count | one with the number of threads |
    | `arrive_barrier` giving a token | one that gives the parity |
    | `wait_barrier %token` | one on that barrier and parity |
    | `inval_barrier` | `ttg.barrier local` |

    `expect_barrier` stays, as Triton has nothing like it.
    """

    name = "amdgl-resolve-barrier-tokens"

    def run(self, module: ModuleOp) -> None:
        ops = [op for op in walk(module) if _is_token_form(op)]
        if not ops:
            return
        if not (target := target_of(ops[0])).has_mbarriers:
            raise error(ops[0], f"{target.name} has no barriers in LDS; use ttg.barrier")
        rewrite_each(ops, AllocateBarrier())
        flow = Flow(module)
        aliases = Aliases(flow)
        check_barrier_protocol(flow, aliases)
        arrivals = ops_in(module, amdg.ArriveBarrierOp)
        rewrite_each(ops, ResolveInitAndInval(arrivals, aliases))
        carried_type = arrivals[0].alloc.type if arrivals else barrier_type(num_ctas_of(module))
        barriers: dict[SSAValue, SSAValue] = {}
        rewrite(module, DefineBarriers(barriers, carried_type), repeat=False)
        rewrite(module, PassBarriers(barriers, carried_type), repeat=False)
        set_types(dict.fromkeys(barriers, i32))
        rewrite_each(functions_of(module), ExtendSignature(carried_type))


def _tokens(values: Iterable[SSAValue]) -> list[SSAValue]:
    return [value for value in values if type(value.type) is BarrierTokenType]


def _is_token_form(op: Operation) -> bool:
    if isinstance(op, amdg.InitBarrierOp):
        return op.count is None
    if isinstance(op, amdg.WaitBarrierOp):
        return op.phase is None
    return isinstance(op, _OWN_OPS) or bool(_tokens(op.results))


def _arriving_warps(init: amdg.InitBarrierOp, arrivals: list[amdg.ArriveBarrierOp], aliases: Aliases) -> int:
    """The warps that run the op. Outside `ttg.warp_specialize`, those of each partition that arrives."""

    def shares_barrier(arrival: amdg.ArriveBarrierOp) -> bool:
        return any(
            own.allocation is other.allocation
            and max(own.extent[0], other.extent[0]) < min(own.extent[1], other.extent[1])
            for own in aliases[init.alloc]
            for other in aliases[arrival.alloc]
        )

    if any(isinstance(each, ttg.WarpSpecializeOp) for each in ancestors(init)):
        return num_warps_of(init)
    warps = {worker_region_of(each): num_warps_of(each) for each in arrivals if shares_barrier(each)}
    if len({region.parent for region in warps if region is not None}) > 1:
        raise error(init, "the workers of two warp_specialize ops arrive at this barrier; give it a count")
    return sum(warps.values()) or num_warps_of(init)


@dataclass
class _BarrierPattern(RewritePattern, ABC):
    barriers: dict[SSAValue, SSAValue]
    """The barrier of each token."""
    type: Attribute
    """Tokens of any barriers can meet, so all travel as one type."""


class DefineBarriers(_BarrierPattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        for block in (block for region in op.regions for block in region.blocks):
            for token in _tokens(block.args):
                self.barriers[token] = rewriter.insert_block_argument(block, len(block.args), self.type)
        for token in _tokens(op.results):
            self.barriers[token] = self._barrier_of(op, token, rewriter)
            rewriter.notify_op_modified(op)

    def _barrier_of(self, op: Operation, token: SSAValue, rewriter: PatternRewriter) -> SSAValue:
        match op:
            case amdg.ArriveBarrierOp() if op.alloc.type == self.type:
                return op.alloc
            case amdg.ArriveBarrierOp():
                twin: Op = ttg.MemDescReinterpretOp(op.alloc, self.type)
            case arith.SelectOp():
                # Its operands are tokens for now: their barriers may be in blocks that are yet to come.
                twin = arith.SelectOp(op.condition, op.true_value, op.false_value, self.type)
            case ub.PoisonOp():
                twin = ub.PoisonOp(self.type)
            case _:
                return add_sibling(token, self.type)
        return rewriter.insert(twin).results[0]


class PassBarriers(_BarrierPattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: Op, rewriter: PatternRewriter, /) -> None:
        if not _tokens(op.operands):
            return
        barriers = self.barriers
        if isinstance(op, amdg.WaitBarrierOp):
            op.operands = [barriers[op.alloc], op.alloc]
        elif not isinstance(op, arith.SelectOp):
            groups = [field.values(op) for field in op.operand_fields]
            op.set_operand_groups([[*each, *(barriers[token] for token in _tokens(each))] for each in groups])
        elif op.result.type == self.type:
            op.operands = [barriers.get(value, value) for value in op.operands]
        rewriter.notify_op_modified(op)


@dataclass
class ExtendSignature(RewritePattern):
    barrier_type: Attribute

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tt.FuncOp, rewriter: PatternRewriter, /) -> None:
        signature, sides = op.function_type, []
        for key, types in (("arg_attrs", signature.inputs.data), ("res_attrs", signature.outputs.data)):
            added = types.count(BARRIER_TOKEN)
            sides.append(
                [i32 if each == BARRIER_TOKEN else each for each in types] + [self.barrier_type] * added
            )
            if (attributes := getattr(op, key)) is not None:
                setattr(op, key, ArrayAttr([*attributes, *[DictionaryAttr({})] * added]))
        op.function_type = FunctionType.from_lists(*sides)
        rewriter.notify_op_modified(op)
