"""Marks the points at which LDS stops holding anything of use, so that the simulator can report a later read.

A mark costs two scalar instructions, which hardware ignores. LDS that nothing can have used yet needs none.
"""

from amdgl.lowering.builder.values import I32, VOID
from amdgl.lowering.memory.shared_memory import SharedView
from amdgl.runtime.kernel import DISCARD_FIELD_BITS, DISCARD_GRANULE, DISCARD_TAG


def mark_discarded(view: SharedView, size: int) -> None:
    """For the first `size` bytes of each partition, whose bases are whole granules if the size is one."""
    build, granules = view.ctx.build, size // DISCARD_GRANULE
    for base in view.bases if granules else ():
        fixed = (DISCARD_TAG << DISCARD_FIELD_BITS | granules) << DISCARD_FIELD_BITS
        word = build.add(build.udiv(base, DISCARD_GRANULE), fixed - (1 << 32))
        if not word.is_constant:
            word = build.intrinsic("llvm.amdgcn.readfirstlane", I32, word, pure=True)
        build.intrinsic("llvm.amdgcn.s.ttracedata", VOID, word)


def mark_skipped_bytes(view: SharedView) -> None:
    """Before a copy that may leave some of the view as it is. A slice of a tile has no one range."""
    layout = view.layout
    if layout.view_shape == layout.shape and layout.stage_stride * view.element_bytes % DISCARD_GRANULE == 0:
        mark_discarded(view, layout.footprint() * view.element_bytes)
