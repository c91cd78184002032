"""The operands that buffer instructions and async copies share: resources and masks."""

from dataclasses import dataclass

from xdsl.ir import Operation

from amdgl.dialects import amdg
from amdgl.dialects.types import pointee_bytes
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
        is_steady = op.mask is None and isinstance(op, amdg.BufferLoadOp | amdg.BufferLoadToLocalOp)
        return BufferWindow(
            ctx, base, element_bytes, 2**31 - spare, size, size, op.parent_op() if is_steady else None
        )

    @property
    def resource(self) -> Value:
        build = self.ctx.build
        start = build.advance(self.base, build.const(I64, -self.behind))
        fields = (build.const(I16, 0), build.const(I64, self.size), self.ctx.target.buffer_flags)
        return build.intrinsic("llvm.amdgcn.make.buffer.rsrc", BUFFER_RESOURCE, start, *fields, pure=True)

    def offsets(self, element: Value, mask: Value) -> tuple[Value, Value]:
        """The byte offset of an element, as a lane's part and a scalar part. The lane's is `outside` where
        `mask` switches it off."""
        build, size = self.ctx.build, self.element_bytes
        base, constant = build.split(element)
        scalar = distance = build.i32(0)
        if motion := self.ctx.motions.get(base):
            element, distance = build.add(motion.start, constant), build.mul(motion.distance, size)
            if motion.loop is self.steady_in and motion.pace and 0 < motion.pace * size < 2**31:
                scalar, distance = distance, scalar
        start = build.mul(element, size)
        if not self.behind:
            # Offsets that differ in a small constant share the select: outside plus it is still outside.
            base, step = build.split_disjoint(build.add(start, distance))
            return build.add(build.select(mask, base, self.outside), step), scalar
        # Opaque, or LLVM would put part of it in the immediate and leave a register that wraps.
        behind = build.opaque(build.i32(self.behind), "s")
        return build.select(mask, build.add(build.add(start, behind), distance), self.outside), scalar

    def contains(self, offset: Value) -> Value:
        return self.ctx.build.icmp("ult", offset, self.outside)
