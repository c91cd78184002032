"""Rewrites the token form of the LDS barrier into the phase form.

A token becomes two values: itself, as the `i32` parity, and its barrier. Wherever a list of operands, results
or arguments holds tokens, their barriers are appended in the same order, so lists that matched still match.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, ModuleOp, i32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import Rewriter

from amdgl.analysis.flow import Flow, worker_region_of
from amdgl.analysis.lds.aliasing import Aliases
from amdgl.analysis.lds.barrier_protocol import check_barrier_protocol
from amdgl.dialects import amdg, arith, tt, ttg, ub
from amdgl.dialects.op import Op
from amdgl.dialects.queries import ancestors, error, num_ctas_of, num_warps_of, target_of, warp_size_of
from amdgl.dialects.types import BARRIER_TOKEN, BarrierTokenType, barrier_type
from amdgl.transforms.base import Pass, rewrite_each
from amdgl.transforms.editing import add_sibling, place_before

_OWN_OPS = (amdg.AllocBarrierOp, amdg.ExpectBarrierOp, amdg.InvalBarrierOp)


class AllocateBarrier(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if isinstance(op, amdg.AllocBarrierOp):
            rewriter.replace(op, ttg.LocalAllocOp(result=op.result.type))


@dataclass
class ResolveInitAndInval(RewritePattern):
    arrivals: list[amdg.ArriveBarrierOp]
    aliases: Aliases

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if isinstance(op, amdg.InitBarrierOp):
            op.count = _arriving_warps(op, self.arrivals, self.aliases) * warp_size_of(op)
            rewriter.notify_op_modified(op)
        elif isinstance(op, amdg.InvalBarrierOp):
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
        ops = [op for op in module.walk() if _is_token_form(op)]
        if not ops:
            return
        if not (target := target_of(ops[0])).has_mbarriers:
            raise error(ops[0], f"{target.name} has no barriers in LDS; use ttg.barrier")
        rewrite_each(ops, AllocateBarrier())
        flow = Flow(module)
        aliases = Aliases(flow)
        check_barrier_protocol(flow, aliases)
        arrivals = [op for op in module.walk() if isinstance(op, amdg.ArriveBarrierOp)]
        rewrite_each((op for op in ops if op.parent), ResolveInitAndInval(arrivals, aliases))
        carried_type = arrivals[0].alloc.type if arrivals else barrier_type(num_ctas_of(module))
        _TokenSplitter(carried_type).split(module)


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


class _TokenSplitter:
    def __init__(self, carried_type: Attribute) -> None:
        self._type = carried_type
        """Tokens of any barriers can meet, so all travel as one type."""
        self._barriers: dict[SSAValue, SSAValue] = {}

    def split(self, module: ModuleOp) -> None:
        for op in list(module.walk()):
            self._define_barriers(op)
        for op in list(module.walk()):
            if isinstance(op, Op) and _tokens(op.operands):
                self._pass_barriers(op)
        for token in self._barriers:
            Rewriter.replace_value_with_new_type(token, i32)

    def _define_barriers(self, op: Operation) -> None:
        for block in (block for region in op.regions for block in region.blocks):
            for token in _tokens(block.args):
                self._barriers[token] = block.insert_arg(self._type, len(block.args))
        if isinstance(op, tt.FuncOp):
            self._extend_signature(op)
        for token in _tokens(op.results):
            self._barriers[token] = self._barrier_of(op, token)

    def _barrier_of(self, op: Operation, token: SSAValue) -> SSAValue:
        match op:
            case amdg.ArriveBarrierOp() if op.alloc.type == self._type:
                return op.alloc
            case amdg.ArriveBarrierOp():
                twin: Op = ttg.MemDescReinterpretOp(op.alloc, self._type)
            case arith.SelectOp():
                # Its operands are tokens for now: their barriers may be in blocks that are yet to come.
                twin = arith.SelectOp(op.condition, op.true_value, op.false_value, self._type)
            case ub.PoisonOp():
                twin = ub.PoisonOp(self._type)
            case _:
                return add_sibling(token, self._type)
        return place_before(op, twin)

    def _pass_barriers(self, op: Op) -> None:
        barriers = self._barriers
        if isinstance(op, amdg.WaitBarrierOp):
            op.operands = [barriers[op.alloc], op.alloc]
        elif not isinstance(op, arith.SelectOp):
            groups = [field.values(op) for field in op.operand_fields]
            op.set_operand_groups([[*each, *(barriers[token] for token in _tokens(each))] for each in groups])
        elif op.result.type == self._type:
            op.operands = [barriers.get(value, value) for value in op.operands]

    def _extend_signature(self, function: Any) -> None:
        signature, sides = function.function_type, []
        for key, types in (("arg_attrs", signature.inputs.data), ("res_attrs", signature.outputs.data)):
            added = types.count(BARRIER_TOKEN)
            sides.append([i32 if each == BARRIER_TOKEN else each for each in types] + [self._type] * added)
            if (attributes := getattr(function, key)) is not None:
                setattr(function, key, ArrayAttr([*attributes, *[DictionaryAttr({})] * added]))
        function.function_type = FunctionType.from_lists(*sides)
