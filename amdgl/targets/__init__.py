"""The GPUs, one file a family. Other code asks a `Target` what it can do, and never compares names."""

import copyreg

from amdgl.diagnostics import CompileError, Location
from amdgl.targets.gfx9 import GFX90A, GFX942, GFX950
from amdgl.targets.gfx12 import GFX1250, GFX1250_STRICT
from amdgl.targets.rdna import GFX1100, GFX1101, GFX1102, GFX1150, GFX1151, GFX1200, GFX1201
from amdgl.targets.target import Target

__all__ = ["DEFAULT_TARGET", "GFX90A", "GFX942", "GFX950", "GFX1250", "TARGETS", "Target", "find_target"]

_RDNA = (GFX1201, GFX1200, GFX1151, GFX1150, GFX1102, GFX1101, GFX1100)
TARGETS = {target.name: target for target in (GFX1250, GFX1250_STRICT, GFX950, GFX942, GFX90A, *_RDNA)}
DEFAULT_TARGET = GFX1250


def find_target(arch: str, location: Location | None = None) -> Target:
    """Look up `gfx942` in any case, also spelled `hip:gfx942` or `gfx942:sramecc+:xnack-`."""
    name, *features = arch.strip().lower().removeprefix("hip:").split(":")
    if name not in TARGETS:
        nvidia = name == "cuda" or name.startswith("sm_")
        problem = "is an NVIDIA GPU" if nvidia else "is not supported"
        raise CompileError(
            f"the target '{arch}' {problem}; amdgl compiles for {', '.join(TARGETS)}", location
        )
    for feature in features:
        # The code is built for either setting of both.
        if feature not in ("sramecc+", "sramecc-", "xnack+", "xnack-"):
            raise CompileError(f"the target '{arch}' has the unknown feature '{feature}'", location)
    return TARGETS[name]


# A target goes to another process by its name, since its tables are large.
copyreg.pickle(Target, lambda target: (find_target, (target.name,)))
