"""Gives every tensor of TTIR a first, plain layout."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Attribute
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from amdgl.analysis.flow import values_in
from amdgl.analysis.layout.inference import blocked_encoding, operand_encoding, result_encoding
from amdgl.dialects import tt
from amdgl.dialects.attributes import integer_attr
from amdgl.dialects.op import InfersLayouts
from amdgl.dialects.queries import DEFAULT_NUM_WARPS, error, functions_of, target_of, walk
from amdgl.dialects.types import is_tensor, shape_of, tensor_encoding, with_encoding
from amdgl.layouts import distributed_layout
from amdgl.layouts.encodings import DotOperandEncoding
from amdgl.transforms.base import Pass, rewrite_each, set_target
from amdgl.transforms.editing import convert_operand, convert_results, set_types


@dataclass
class EncodeSignature(RewritePattern):
    encoded: Callable[[Attribute], Attribute]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tt.FuncOp, rewriter: PatternRewriter, /) -> None:
        sides = op.function_type.inputs, op.function_type.outputs
        op.function_type = FunctionType.from_lists(*(list(map(self.encoded, side)) for side in sides))
        rewriter.notify_op_modified(op)


class FitDot(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tt.Dot, rewriter: PatternRewriter, /) -> None:
        for index in (0, 1):
            convert_operand(rewriter, op, index, DotOperandEncoding(index, tensor_encoding(op.d.type)))


class FitCat(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tt.CatOp, rewriter: PatternRewriter, /) -> None:
        half = distributed_layout(tensor_encoding(op.lhs.type), shape_of(op.lhs.type))
        whole = replace(half, shape=shape_of(op.result.type), register=(*half.register, half.shape[0]))
        convert_results(rewriter, op, whole.to_encoding())


class FitShapeChange(RewritePattern):
    """The result's layout follows from the operand's or, failing that, the other way round."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: InfersLayouts, rewriter: PatternRewriter, /) -> None:
        if not is_tensor(op.results[0].type):
            return
        source = tensor_encoding(op.operands[0].type)
        if not isinstance(op, tt.BroadcastOp) and (result := result_encoding(op, source)):
            convert_results(rewriter, op, result)
        elif operand := operand_encoding(op, tensor_encoding(op.results[0].type)):
            convert_operand(rewriter, op, 0, operand)


@dataclass(frozen=True)
class ConvertTritonToTritonGpu(Pass):
    """Gives each tensor a blocked layout of one element a thread, with conversions round the ops that need
    another, and records the numbers of warps and lanes on the module."""

    name = "convert-triton-to-tritongpu"

    target: str | None = None
    num_warps: int = DEFAULT_NUM_WARPS
    threads_per_warp: int | None = None
    num_ctas: int = 1

    def run(self, module: ModuleOp) -> None:
        if self.target:
            set_target(module, self.target)
        for function in functions_of(module):
            target = target_of(function)
            lanes = self.threads_per_warp or target.wave_size
            if self.num_ctas > target.max_cluster_size:
                most = target.max_cluster_size
                raise error(function, f"num_ctas is at most {most} on {target.name}, not {self.num_ctas}")
            if self.num_warps * lanes > target.max_threads:
                most = target.max_threads // lanes
                raise error(
                    function, f"a workgroup of {target.name} has at most {most} warps, not {self.num_warps}"
                )
            holder = function.parent_op() or module
            sizes = {"num-ctas": 1, "num-warps": self.num_warps, "threads-per-warp": lanes}
            holder.attributes.update({f"ttg.{key}": integer_attr(size) for key, size in sizes.items()})
            self._encode(function, lanes)

    def _encode(self, function: tt.FuncOp, lanes: int) -> None:
        def encoded(type: Attribute) -> Attribute:
            if not is_tensor(type):
                return type
            if not shape_of(type):
                raise error(function, f"{type} has no dimension to lay out; use a scalar")
            return with_encoding(type, blocked_encoding(shape_of(type), lanes, self.num_warps))

        set_types({value: encoded(value.type) for value in values_in(function) if is_tensor(value.type)})
        rewrite_each(walk(function), EncodeSignature(encoded), FitDot(), FitCat(), FitShapeChange())
