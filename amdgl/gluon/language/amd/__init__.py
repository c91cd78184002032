"""What only AMD GPUs have, in a module for each family. `gfx1250` is also `cdna5`."""

import sys

from amdgl.gluon.language._layouts import AMDMFMALayout, AMDWMMALayout
from amdgl.gluon.language._shapes import extract_slice as slice
from amdgl.gluon.language.amd import cdna3, cdna4, gfx1250, hint, rdna3, rdna4
from amdgl.gluon.language.amd.warp_pipeline import warp_pipeline_stage

cdna5 = gfx1250
for _name, _module in list(sys.modules.items()):
    if _name.startswith(gfx1250.__name__):
        sys.modules[_name.replace("gfx1250", "cdna5")] = _module

__all__ = [
    "AMDMFMALayout",
    "AMDWMMALayout",
    "cdna3",
    "cdna4",
    "cdna5",
    "gfx1250",
    "hint",
    "rdna3",
    "rdna4",
    "slice",
    "warp_pipeline_stage",
]
