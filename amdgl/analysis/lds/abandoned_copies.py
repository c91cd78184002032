"""Copies that may still be in flight to or from a buffer that the kernel is done with.

A pipelined loop leaves such copies when it switches its last ones off by a predicate and never awaits them.
"""

from xdsl.ir import Operation

from amdgl.analysis.lds.in_flight import UNCOMMITTED, CopiesInFlight
from amdgl.dialects.effects import Queue


def places_to_await(module: Operation) -> list[tuple[Operation, Queue]]:
    """Where a wait for a whole queue would free such a buffer before another is first used, in order."""
    copies = CopiesInFlight(module)
    touched = [
        (node, buffer)
        for node in copies.graph.nodes
        if node.op
        for access in copies.effects[node.op]
        for buffer in access.buffers
    ]
    last_use = {buffer: node.index for node, buffer in touched}
    first_uses = {buffer: node for node, buffer in reversed(touched)}
    places = []
    for node in sorted(first_uses.values(), key=lambda each: each.index):
        for copy in sorted(copies.before.get(node, ()), key=lambda each: each.access.number):
            done = max((last_use[each] for each in copy.access.buffers), default=node.index)
            if copy.age != UNCOMMITTED and done < node.index:
                # Within a later loop, the wait would also hold up that loop's own copies.
                later = [each for each in (node, *node.ancestors()) if each.index > done]
                places.append((later[-1].op, copy.access.queue))
    return [(op, queue) for op, queue in dict.fromkeys(places) if op and queue]
