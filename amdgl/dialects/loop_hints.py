"""The attributes that the options of `tl.range`, and schedules, leave on a loop."""

import re

from xdsl.ir import Operation

from amdgl.dialects.attributes import OpaqueAttr

NUM_STAGES = "tt.num_stages"
DEFAULT_STAGES = 2
UNROLL_FACTOR = "tt.loop_unroll_factor"
FLATTEN = "tt.flatten"
WARP_SPECIALIZE = "tt.warp_specialize"
ANNOTATION = "llvm.loop_annotation"
UNPACKED_F32 = "amdgl.unpacked_f32"
"""Its vector work runs beside another wave's MFMAs, which packed f32 instructions would have to wait for."""

NO_LICM = OpaqueAttr("#llvm.loop_annotation<licm = <disable = true>>")
_DISABLES_LICM = re.compile(r"\blicm\s*=\s*(#llvm\.loop_licm)?<[^>]*\bdisable\s*=\s*true")


def disables_licm(loop: Operation) -> bool:
    annotation = loop.attributes.get(ANNOTATION)
    return isinstance(annotation, OpaqueAttr) and bool(_DISABLES_LICM.search(annotation.data))
