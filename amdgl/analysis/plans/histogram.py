"""A histogram counts in LDS, with one 32-bit counter for each bin."""

from amdgl.dialects import tt
from amdgl.dialects.queries import error, layout_of
from amdgl.dialects.traits import Scratch, attach

COUNTER_BYTES = 4


def count_bins(op: tt.HistogramOp) -> int:
    if any(layout_of(op.src.type).block):
        raise error(op, "the input of a histogram is split between CTAs; give each CTA all of it")
    return layout_of(op.result.type).shape[0]


def _scratch(op: tt.HistogramOp) -> int:
    return count_bins(op) * COUNTER_BYTES


attach(Scratch(_scratch, has_barrier=lambda op: True), tt.HistogramOp)
