"""Stores the result of a dot from the registers that hold it, without a trip through LDS."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from amdgl.dialects import tt, ttg
from amdgl.dialects.types import encoding_of
from amdgl.layouts.encodings import MfmaEncoding, WmmaEncoding
from amdgl.transforms.base import PatternPass
from amdgl.transforms.editing import relayout


class StoreInAccumulatorLayout(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tt.StoreOp, rewriter: PatternRewriter, /) -> None:
        conversion = op.value.owner
        if not isinstance(conversion, ttg.ConvertLayoutOp):
            return
        encoding = encoding_of(conversion.src.type)
        if isinstance(encoding, MfmaEncoding | WmmaEncoding):
            op.value = conversion.src
            relayout(rewriter, op, encoding)
            rewriter.notify_op_modified(op)


@dataclass(frozen=True)
class OptimizeEpilogue(PatternPass):
    """Makes a store of a converted accumulator take the accumulator's layout. The conversions that this puts
    on addresses and masks are left to `tritongpu-remove-layout-conversions`."""

    name = "tritonamdgpu-optimize-epilogue"

    def patterns(self, module: ModuleOp) -> list[RewritePattern]:
        return [StoreInAccumulatorLayout()]
