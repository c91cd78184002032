"""Lets a thread load a few neighbouring rows of a dot's operand whose memory does not run along K.

A lane feeds the matrix unit a run of K, packed into words. Without a transposed LDS load, someone must
repack the elements. A tile is stored to LDS once but read by several warps, so the store is the cheap side.
"""

from dataclasses import dataclass, replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from amdgl.analysis.layout.readers import wanted_encodings
from amdgl.dialects import tt
from amdgl.dialects.queries import layout_of, target_of
from amdgl.dialects.types import bit_width, encoding_of, is_tensor, with_encoding
from amdgl.layouts.encodings import BlockedEncoding
from amdgl.transforms.base import Pass, rewrite
from amdgl.transforms.editing import relayout
from amdgl.transforms.optimize.remove_layout_conversions import RemoveLayoutConversions


class LoadRunsOfK(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tt.LoadOp, rewriter: PatternRewriter, /) -> None:
        type = op.result.type
        if not is_tensor(type) or not isinstance(encoding := encoding_of(type), BlockedEncoding):
            return
        if bit_width(type) >= 32 or target_of(op).transposed_load(bit_width(type)):
            return
        layout, along = layout_of(type), encoding.order[0]
        for wanted in wanted_encodings(op.result):
            reader = layout_of(with_encoding(type, wanted))
            across = reader.order[0]
            in_thread = layout.shape[across] // (
                encoding.threads_per_warp[across] * encoding.warps_per_cta[across]
            )
            rows = min(reader.contiguity(across), in_thread)
            if across != along and rows > encoding.size_per_thread[across]:
                sizes = tuple(
                    rows if dim == across else size for dim, size in enumerate(encoding.size_per_thread)
                )
                relayout(rewriter, op, replace(encoding, size_per_thread=sizes))
                return


@dataclass(frozen=True)
class InThreadTranspose(Pass):
    """Where LDS has no transposed load, gives each thread neighbouring rows of an 8- or 16-bit tile that is
    read by columns. It then stores runs of a column, and the readers need not repack them."""

    name = "tritonamdgpu-in-thread-transpose"

    def run(self, module: ModuleOp) -> None:
        if rewrite(module, LoadRunsOfK(), repeat=False):
            RemoveLayoutConversions().run(module)
