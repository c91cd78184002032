"""Multicast masks. Workgroups that want the same bytes each issue a request, and the mask merges them."""

from xdsl.ir import Operation

from amdgl.diagnostics import remark
from amdgl.dialects.queries import location_of
from amdgl.layouts.algebra import Bases, images, log2, union
from amdgl.lowering.builder.values import Value
from amdgl.lowering.context import Context


def multicast_mask(ctx: Context, op: Operation, block: Bases) -> Value | None:
    """A bit for each workgroup that loads what this one does, by the block bases; None if it is alone."""
    sharing = [1 << bit for bit, basis in enumerate(block) if not basis]
    merged = sharing[: log2(ctx.target.max_multicast)]
    if not merged:
        return None
    if merged != sharing:
        remark(
            f"{1 << len(sharing)} workgroups load the same data, but a multicast reaches at most "
            f"{ctx.target.max_multicast}; they load it in groups of {1 << len(merged)}",
            location_of(op),
        )
    first_group = union(1 << workgroup for workgroup in images(merged))
    return ctx.build.shl(first_group, ctx.build.and_(ctx.cta, ~union(merged)))
