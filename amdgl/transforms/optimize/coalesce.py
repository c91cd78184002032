"""Gives loads, stores and atomics layouts in which neighbouring lanes touch neighbouring wide vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from amdgl.analysis.axis import AxisAnalysis
from amdgl.analysis.layout.inference import blocked_encoding
from amdgl.dialects import tt
from amdgl.dialects.queries import num_warps_of, walk, warp_size_of
from amdgl.dialects.types import bit_width, is_tensor, shape_of
from amdgl.layouts.algebra import Shape
from amdgl.layouts.encodings import BlockedEncoding
from amdgl.transforms.base import Pass, rewrite_each
from amdgl.transforms.editing import convert_results, relayout

Atomic = tt.AtomicRMWOp | tt.AtomicCASOp | tt.AtomicLoadOp | tt.AtomicStoreOp | tt.AtomicPollOp
Access = tt.LoadOp | tt.StoreOp | Atomic
_VECTOR_BYTES, _ATOMIC_BYTES = 16, 4


@dataclass
class LayOutAccess(RewritePattern):
    encodings: dict[Operation, BlockedEncoding]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if op in self.encodings:
            relayout(rewriter, op, self.encodings[op])


class ReadBlockByRows(RewritePattern):
    """The tensor comes from LDS."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tt.DescriptorLoad, rewriter: PatternRewriter, /) -> None:
        shape = shape_of(op.result.type)
        run = min(shape[-1], _VECTOR_BYTES * 8 // bit_width(op.result.type))
        convert_results(rewriter, op, _encoding(op, shape, None, run))


@dataclass(frozen=True)
class Coalesce(Pass):
    """Lays out each access to global memory along the dimension that is contiguous there. Loads and stores
    of one shape and order get one layout, so that no conversion stands between them."""

    name = "tritongpu-coalesce"

    def run(self, module: ModuleOp) -> None:
        ops = walk(module)
        accesses = [op for op in ops if isinstance(op, Access) and is_tensor(op.ptr.type)]
        rewrite_each(
            ops, LayOutAccess(coalesced_encodings(AxisAnalysis(module), accesses)), ReadBlockByRows()
        )


def coalesced_encodings(axis: AxisAnalysis, accesses: Sequence[Access]) -> dict[Operation, BlockedEncoding]:
    kinds: dict[Operation, tuple[Shape, Shape, bool]] = {}
    runs: dict[tuple[Shape, Shape, bool], int] = {}
    for op in accesses:
        shape, addresses, is_atomic = shape_of(op.ptr.type), axis[op.ptr], isinstance(op, Atomic)
        order = tuple(
            sorted(addresses.dimensions, key=lambda dim: (addresses.contiguity[dim], dim), reverse=True)
        )
        widest = (_ATOMIC_BYTES if is_atomic else _VECTOR_BYTES) // addresses.step
        run = min(addresses.aligned_run(order[0]), widest)
        if mask := getattr(op, "mask", None):
            run = min(run, axis[mask].constancy[order[0]])
        kinds[op] = kind = (shape, order, is_atomic)
        runs[kind] = max(runs.get(kind, 1), run)
    return {op: _encoding(op, kind[0], kind[1], runs[kind]) for op, kind in kinds.items()}


def _encoding(op: Operation, shape: Shape, order: Shape | None, run: int) -> BlockedEncoding:
    """The run is cut down so that no thread is left idle."""
    lanes, warps = warp_size_of(op), num_warps_of(op)
    return blocked_encoding(shape, lanes, warps, order, min(run, max(prod(shape) // (lanes * warps), 1)))
