"""The operands that buffer instructions and async copies share: resources and masks."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Operation

from amdgl.dialects import amdg
from amdgl.dialects.types import pointee_bytes
from amdgl.lowering.builder.common_terms import split_common
from amdgl.lowering.builder.values import BUFFER_RESOURCE, I16, I64, Value
from amdgl.lowering.context import Context

BufferOp = (
    amdg.BufferLoadOp
    | amdg.BufferStoreOp
    | amdg.BufferAtomicRMWOp
    | amdg.BufferAtomicCASOp
    | amdg.BufferLoadToLocalOp
)

_RESOURCE_BYTES = 0x7FFFFFFE
_OUT_OF_RANGE = 0x80000000


@dataclass(frozen=True)
class BufferWindow:
    """The bytes that a buffer op can reach. The hardware's offsets are unsigned, and count from its start."""

    ctx: Context
    base: Value
    element_bytes: int
    behind: int = 0
    """How far before the op's base it starts."""
    size: int = _RESOURCE_BYTES
    outside: int = _OUT_OF_RANGE
    """The offset of a masked lane."""
    steady_in: Operation | None = None
    """The loop on each of whose trips all lanes load from one small allocation. The first trip's offsets are
    then in range, and the way forward from there can be the scalar offset: their sum cannot wrap."""

    @staticmethod
    def of(ctx: Context, op: BufferOp, elements: int, is_masked: bool) -> "BufferWindow":
        """For instructions that move so many elements.

        Signed offsets need the 2 GiB on either side of the base. An aligned vector of a smaller allocation
        is never the first of those, which leaves room for one masked vector at the end.
        """
        base, element_bytes = ctx.scalar(op.ptr), pointee_bytes(op.ptr.type)
        if amdg.SIGNED_OFFSETS not in op.attributes:
            return BufferWindow(ctx, base, element_bytes)
        spare = elements * element_bytes if is_masked else 0
        size = 2**32 - max(spare, 1)
        is_steady = isinstance(op, amdg.BufferLoadOp | amdg.BufferLoadToLocalOp) and op.mask is None
        return BufferWindow(
            ctx, base, element_bytes, 2**31 - spare, size, size, op.parent_op() if is_steady else None
        )

    @property
    def resource(self) -> Value:
        build = self.ctx.build
        start = build.advance(self.base, build.const(I64, -self.behind))
        fields = (build.const(I16, 0), build.const(I64, self.size), self.ctx.target.buffer_flags)
        return build.intrinsic("llvm.amdgcn.make.buffer.rsrc", BUFFER_RESOURCE, start, *fields, pure=True)

    def offsets(self, elements: Sequence[Value], masks: Sequence[Value]) -> tuple[list[Value], Value]:
        """The byte offset of each element, which is `outside` in the lanes that its mask switches off, and
        the scalar offset that the hardware adds to them all."""
        build = self.ctx.build
        elements, distance = self._on_first_trip(elements)
        # Offsets that differ in a small constant share the select: outside plus it is still outside.
        split = (lambda offset: (offset, 0)) if self.behind else build.split_disjoint
        bases, steps = zip(*(split(build.mul(each, self.element_bytes)) for each in elements))
        common, rests = split_common(build, bases)
        if self.behind:
            # Opaque, or LLVM would put part of it in the immediate and leave a register that wraps.
            common = build.add(common, build.opaque(build.i32(self.behind), "s"))
        offsets = []
        for base, rest, step, mask in zip(bases, rests, steps, masks):
            total = build.add(common, rest)
            if not self.behind:
                total.possible_bits &= base.possible_bits
            offsets.append(build.add(build.select(mask, total, self.outside), step))
        return offsets, build.mul(distance, self.element_bytes)

    def _on_first_trip(self, elements: Sequence[Value]) -> tuple[Sequence[Value], Value]:
        """The elements less a scalar, and that scalar."""
        build = self.ctx.build
        bases, constants = zip(*map(build.split, elements))
        motions = [self.ctx.motions[base] for base in bases if base in self.ctx.motions]
        if len(motions) == len(elements) and len({motion.distance for motion in motions}) == 1:
            _, distance, loop, pace = motions[0]
            if loop is self.steady_in and 0 < pace * self.element_bytes < 2**31:
                return [build.add(motion.start, each) for motion, each in zip(motions, constants)], distance
        return elements, build.i32(0)

    def contains(self, offset: Value) -> Value:
        return self.ctx.build.icmp("ult", offset, self.outside)
