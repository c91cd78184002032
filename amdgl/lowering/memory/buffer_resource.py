"""The operands that buffer instructions and async copies share: resources, masks and cache bits."""

from amdgl.lowering.builder.values import BUFFER_RESOURCE, I16, I64, Value
from amdgl.lowering.context import Context
from amdgl.targets import Target

_RESOURCE_BYTES = 0x7FFFFFFE
_OUT_OF_RANGE = 0x80000000

# gfx9: bit 0 is sc0, 1 is nt, 4 is sc1. gfx12: bits 2:0 are the temporal hint, 4:3 the scope.
_LOAD_BITS = {"gfx9": {"cg": 3, "cs": 3, "cv": 17}, "gfx12": {"cg": 16, "cs": 1, "cv": 27}}
_STORE_BITS = {"gfx9": {"cs": 3, "wt": 17}, "gfx12": {"cg": 16, "cs": 1, "wt": 27}}


def cache_bits(target: Target, cache_modifier: str, is_load: bool) -> int:
    """The cache policy operand for one of Triton's cache modifiers."""
    return (_LOAD_BITS if is_load else _STORE_BITS)[target.family].get(cache_modifier, 0)


def buffer_resource(ctx: Context, base: Value) -> Value:
    """A raw buffer of just under 2 GiB that starts at `base`."""
    fields = (ctx.build.const(I16, 0), ctx.build.const(I64, _RESOURCE_BYTES), ctx.target.buffer_flags)
    return ctx.build.intrinsic("llvm.amdgcn.make.buffer.rsrc", BUFFER_RESOURCE, base, *fields, pure=True)


def buffer_offset(ctx: Context, element: Value, element_bytes: int, mask: Value) -> Value:
    """The byte offset of an element; beyond the buffer in the lanes that `mask` switches off."""
    build = ctx.build
    # Offsets that differ in a small constant share the select: out of range plus it is still out of range.
    base, step = build.split_disjoint(build.mul(element, element_bytes))
    return build.add(build.select(mask, base, _OUT_OF_RANGE), step)
