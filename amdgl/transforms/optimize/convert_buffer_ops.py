"""Turns accesses through tensors of pointers into buffer ops: a scalar base and 32-bit offsets.

That is right only if every unmasked byte offset lies within 2 GiB of the base. There are two proofs. An
argument marked `tt.pointer_range = 32` points into an allocation below that size, so all terms, scalar ones
too, go into the offset; wrapping in between does no harm, but the sum may be negative. For any other base,
the axis analysis must bound each term.
"""

from dataclasses import dataclass
from math import inf
from typing import NamedTuple, TypedDict

from xdsl.dialects.builtin import ModuleOp, UnitAttr, i32
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.traits import IsolatedFromAbove

from amdgl.analysis.axis import AxisAnalysis
from amdgl.analysis.carried import Use, uses_where
from amdgl.analysis.flow import solve
from amdgl.analysis.layout.constraints import Constraint, carried_constraints
from amdgl.analysis.plans.vector_width import vector_width
from amdgl.dialects import amdg, arith, tt, ttg
from amdgl.dialects.op import RearrangingOp
from amdgl.dialects.queries import argument_attribute, is_zero, layout_of, target_of, walk
from amdgl.dialects.types import bit_width, element_type, is_pointer, is_tensor, with_element
from amdgl.transforms.base import Pass, rewrite
from amdgl.transforms.canonicalize.dead_code import remove_dead_code
from amdgl.transforms.editing import duplicate, place_after, place_before

Access = tt.LoadOp | tt.StoreOp | tt.AtomicRMWOp | ttg.AsyncCopyGlobalToLocalOp

_BUFFER_BYTES = 2**31 - 2
_PASS_POINTERS_ON = (tt.AddPtrOp, tt.SplatOp, arith.SelectOp, ttg.ConvertLayoutOp, RearrangingOp)


class _Origin(NamedTuple):
    base: SSAValue | None
    """The scalar pointer that all elements are offsets from, if there is one."""
    ceiling: float = inf
    """If finite, every offset lies between zero and this many elements."""
    may_go_back: bool = False
    """Whether an offset may be negative."""


def _is_promised(base: SSAValue | None) -> bool:
    return base is not None and argument_attribute(base, "tt.pointer_range") == 32


class _Offsets:
    """Finds the base of a tensor of pointers, and builds its offsets beside it."""

    def __init__(self, module: ModuleOp) -> None:
        self.axis = AxisAnalysis(module)
        self._origins: dict[SSAValue, _Origin] = {}
        self._made: dict[SSAValue, SSAValue] = {}
        self._pending: list[Use] = []
        self._makers: dict[SSAValue, Constraint] = {}
        for op in walk(module):
            constraints = carried_constraints(op)
            if isinstance(op, _PASS_POINTERS_ON):
                constraints = [Constraint(op, uses_where(op, is_pointer), list(op.results))]
            for constraint in constraints:
                self._makers |= {value: constraint for value in constraint.values if is_pointer(value.type)}

    def safe_origin(self, pointers: SSAValue) -> _Origin:
        """It has a base only if a buffer op can reach all the pointers from there."""
        if not is_tensor(pointers.type):
            return _Origin(None)
        origin = self._origins.get(pointers) or solve(pointers, self._origins, self._inputs, self._origin)
        is_bounded = (origin.ceiling + 1) * self.axis[pointers].step <= _BUFFER_BYTES
        return origin if is_bounded or _is_promised(origin.base) else _Origin(None)

    def _inputs(self, value: SSAValue) -> list[SSAValue]:
        return self._makers[value].operands if value in self._makers else []

    def _origin(self, value: SSAValue) -> _Origin | None:
        if value not in self._makers:
            return _Origin(None if is_tensor(value.type) else value, 0)
        op, inputs = self._makers[value].op, self._inputs(value)
        origins = [self._origins[each] for each in inputs if each in self._origins]
        if not origins:
            return None
        base, ceiling = origins[0].base, max(origin.ceiling for origin in origins)
        if isinstance(op, tt.SplatOp) and not _is_promised(base):
            return _Origin(op.src, 0)
        is_out_of_reach = base is not None and (op.is_ancestor(base.owner) or op.has_trait(IsolatedFromAbove))
        if any(origin.base is not base for origin in origins) or (op.regions and is_out_of_reach):
            return _Origin(None)
        may_go_back = any(origin.may_go_back for origin in origins)
        if not isinstance(op, tt.AddPtrOp):
            return _Origin(base, inf if op.regions else ceiling, may_go_back)
        least, most = self.axis[op.offset].bounds
        return _Origin(base, ceiling + most, may_go_back) if least >= 0 else _Origin(base, inf, True)

    def of(self, rewriter: PatternRewriter, pointers: SSAValue) -> SSAValue:
        offsets = self._mirror(rewriter, pointers)
        while self._pending:
            op, index = self._pending.pop()
            op.operands[index] = self._mirror(rewriter, op.operands[index])
        return offsets

    def _mirror(self, rewriter: PatternRewriter, pointers: SSAValue) -> SSAValue:
        """The offsets' op, whose own operands are still pointers and wait in `_pending`."""
        if pointers in self._made:
            return self._made[pointers]
        maker, type = self._makers.get(pointers), with_element(pointers.type, i32)
        if maker is None or (
            isinstance(maker.op, tt.SplatOp) and self._origins[pointers].base is maker.op.src
        ):
            self._made[pointers] = place_after(rewriter, pointers, arith.ConstantOp(0, type))
        elif isinstance(maker.op, tt.AddPtrOp):
            total = arith.AddIOp(maker.op.ptr, _as_i32(maker.op.offset), type)
            self._made[pointers] = place_before(rewriter, maker.op, total)
            self._pending.append((total, 0))
        else:
            twin = duplicate(rewriter, maker, [with_element(value.type, i32) for value in maker.values])
            self._made.update(zip(maker.values, twin.values))
            self._pending += twin.uses
        return self._made[pointers]


def _as_i32(offset: SSAValue) -> SSAValue:
    if bit_width(offset.type) == 32:
        return offset
    resize = arith.TruncIOp if bit_width(offset.type) > 32 else arith.ExtSIOp
    return resize(offset, with_element(offset.type, i32)).result


@dataclass
class UseBuffer(RewritePattern):
    offsets: _Offsets

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: Access, rewriter: PatternRewriter, /) -> None:
        pointers = _pointers_of(op)
        if pointers is None:
            return
        base, _, may_go_back = self.offsets.safe_origin(pointers)
        if base is None:
            return
        offsets = self.offsets.of(rewriter, pointers)
        # Hints on the pointers do not reach the offsets, so the width that they prove is recorded.
        width = vector_width(self.offsets.axis, layout_of(pointers.type), pointers, mask=op.mask).elements
        contiguity = max(width, getattr(op, "contiguity", 1))
        if isinstance(op, ttg.AsyncCopyGlobalToLocalOp) and not target_of(op).has_buffer_load_to_lds:
            # It can still take 32-bit offsets.
            op.src = place_before(rewriter, op, tt.AddPtrOp(tt.SplatOp(base, pointers.type), offsets))
            op.contiguity = contiguity
            rewriter.notify_op_modified(op)
            return
        buffer_op = _buffer_form(op, _Address(ptr=base, offsets=offsets, mask=op.mask), contiguity)
        if may_go_back:
            buffer_op.attributes[amdg.SIGNED_OFFSETS] = UnitAttr()
        rewriter.replace(op, buffer_op)


class _Address(TypedDict):
    ptr: SSAValue
    offsets: SSAValue
    mask: SSAValue | None


def _buffer_form(op: Access, address: _Address, run: int) -> Operation:
    if isinstance(op, tt.AtomicRMWOp):
        return amdg.BufferAtomicRMWOp(op.atomic_rmw_op, value=op.val, sem=op.sem, scope=op.scope, **address)
    if isinstance(op, tt.LoadOp):
        return amdg.BufferLoadOp(other=op.other, cache_policy=op.cache_policy, contiguity=run, **address)
    if isinstance(op, tt.StoreOp):
        return amdg.BufferStoreOp(value=op.value, cache_policy=op.cache_policy, contiguity=run, **address)
    other = None if is_zero(op.other) else op.other  # A masked lane of a buffer load writes zero by itself.
    return amdg.BufferLoadToLocalOp(
        op.result, other=other, cache_policy=op.cache_policy, contiguity=run, **address
    )


def _pointers_of(op: Access) -> SSAValue | None:
    """The addresses of an access that has a buffer form."""
    if getattr(op, "is_volatile", False) or getattr(op, "ignore_cta", False):
        return None
    if isinstance(op, ttg.AsyncCopyGlobalToLocalOp):
        return op.src
    narrowest = 32 if isinstance(op, tt.AtomicRMWOp) else 8
    return op.ptr if bit_width(element_type(op.ptr.type).pointee_type) >= narrowest else None


@dataclass(frozen=True)
class ConvertBufferOps(Pass):
    """Turns loads, stores, atomics and direct-to-LDS loads into buffer ops where every offset is known to fit
    in 32 bits. Those need no branch for a mask, and half the registers for an address."""

    name = "tritonamdgpu-convert-buffer-ops"

    def run(self, module: ModuleOp) -> None:
        if rewrite(module, UseBuffer(_Offsets(module)), repeat=False):
            remove_dead_code(module)
