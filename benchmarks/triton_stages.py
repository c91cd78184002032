"""Runs Triton's stages from a TTIR or TTGIR file to a code object, with no cache to read or write.

    python benchmarks/triton_stages.py FILE ARCH [--public]

With `--public` it calls `triton.compile` on an empty cache, as a user's first compile does.
"""

import sys
import tempfile

import triton
from triton._C.libtriton import ir
from triton.backends.compiler import GPUTarget
from triton.compiler.compiler import IRSource, make_backend


def _target(arch):
    return GPUTarget("hip", arch, 64 if arch.startswith("gfx9") else 32)


def compile_file(path, arch, options=None, knobs=None):
    target = _target(arch)
    with triton.knobs.amd.scope():
        for knob, setting in (knobs or {}).items():
            setattr(triton.knobs.amd, knob, setting)
        backend, context = make_backend(target), ir.context()
        source = IRSource(str(path), context, backend)
        parsed = backend.parse_options({**(options or {}), **source.parse_options()})
        stages, metadata, module = {}, {"target": target, **vars(parsed)}, source.module
        module.context = context
        backend.add_stages(stages, parsed, source.language)
        for stage in list(stages.values())[list(stages).index(source.ext) + 1 :]:
            module = stage(module, metadata)
    return module


if __name__ == "__main__":
    path, arch, *is_public = sys.argv[1:]
    if is_public:
        with tempfile.TemporaryDirectory() as triton.knobs.cache.dir:
            triton.compile(path, target=_target(arch))
    else:
        compile_file(path, arch)
