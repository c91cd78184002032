"""Compiles corpus cases with Triton, the peer. Its output is cached on disk, outside the project."""

import hashlib
import json
import os
import tempfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np
from cases import assembly_figure, import_file, instruction_names

import amdgl
from amdgl.files import write_files
from amdgl.runtime.tensors import FLOAT_TYPES
from amdgl.targets import TARGETS

CACHE = Path(os.environ.get("AMDGL_PEER_CACHE") or Path.home() / ".cache" / "amdgl-peer")
STAGES = ("ttir", "ttgir", "llir", "amdgcn", "hsaco")
NOTES = {
    "kernarg_bytes": "kernarg_segment_size",
    "vgprs": "vgpr_count",
    "sgprs": "sgpr_count",
    "vgpr_spills": "vgpr_spill_count",
}


@dataclass(frozen=True)
class TritonBuild:
    """The files `kernel.STAGE` of one compilation, and Triton's metadata as `kernel.json`."""

    folder: Path

    def path(self, stage):
        return self.folder / f"kernel.{stage}"

    def text(self, stage):
        return self.path(stage).read_text()

    @property
    def metadata(self):
        return json.loads(self.text("json"))

    @property
    def figures(self):
        assembly, metadata = self.text("amdgcn"), self.metadata
        names = instruction_names(assembly)
        return {
            **{key: metadata[key] for key in ("shared", "num_warps", "num_ctas")},
            **{key: assembly_figure(assembly, note) for key, note in NOTES.items()},
            "instructions": len(names),
            "barriers": names.count("s_barrier") + names.count("s_barrier_wait"),
            "tensordesc_meta": metadata.get("tensordesc_meta"),
        }

    def kernel(self, stage="amdgcn"):
        """Ready for `amdgl.simulate`, from the assembly or from the `hsaco`."""
        return amdgl.load_kernel(self.path(stage))

    def keep(self, compiled):
        """Write the files of a `CompiledKernel`. The metadata comes last, as it marks the rest done."""
        stages = {stage: compiled.asm[stage] for stage in STAGES if stage in compiled.asm}
        stages["json"] = json.dumps(compiled.metadata._asdict(), default=vars)
        self.folder.mkdir(parents=True, exist_ok=True)
        write_files(
            {
                self.path(stage): each if isinstance(each, bytes) else each.encode()
                for stage, each in stages.items()
            }
        )


def triton_type(dtype):
    names = {each: name for name, each in FLOAT_TYPES.items()} | {np.dtype(bool): "u1"}
    return names.get(dtype) or f"{dtype.kind}{8 * dtype.itemsize}"


def _specialization(value, is_aligned):
    """The type and the attributes that Triton's launcher derives from an argument."""
    divisible = [["tt.divisibility", 16]] * is_aligned
    if isinstance(value, dict):
        layout = f",{value['layout']}" if "layout" in value else ""
        return f"tensordesc<{triton_type(value['base'].dtype)}{list(value['block_shape'])}{layout}>", []
    if isinstance(value, np.ndarray):
        return f"*{triton_type(value.dtype)}", [*divisible, ["tt.pointer_range", 32]]
    return triton_type(value.dtype), divisible if value.dtype.kind in "iu" and value % 16 == 0 else []


def triton_target(arch):
    from triton.backends.compiler import GPUTarget

    return GPUTarget("hip", arch, TARGETS[arch].wave_size)


def _specialized(function, arguments, constexprs, unaligned=()):
    from triton.compiler import ASTSource
    from triton.experimental.gluon._runtime import GluonASTSource

    signature, attributes = dict.fromkeys(function.arg_names, "constexpr"), {}
    for name, value in arguments.items():
        place = (function.arg_names.index(name),)
        signature[name], attributes[place] = _specialization(value, name not in unaligned)
    source_class = GluonASTSource if function.is_gluon() else ASTSource
    return source_class(function, signature, constexprs, attributes)


def _source(case):
    function = getattr(import_file(case.folder / "kernel.py"), case.name)
    return _specialized(function, case.arguments(), case.constexprs, case.get("UNALIGNED", ()))


def triton_frontend(case):
    """The IR of a case before any of Triton's passes."""
    from triton._C.libtriton import ir
    from triton.compiler import make_backend

    backend, context = make_backend(triton_target(case.arch)), ir.context()
    options = backend.parse_options(dict(case.spec.OPTIONS))
    ir.load_dialects(context)
    backend.load_dialects(context)
    functions = backend.get_codegen_implementation(options)
    return str(_source(case).make_ir(backend.target, options, functions, backend.get_module_map(), context))


def _compile_afresh(source, arch, options, knobs):
    import triton

    with tempfile.TemporaryDirectory() as folder, triton.knobs.cache.scope(), triton.knobs.amd.scope():
        triton.knobs.cache.dir = folder
        for knob, setting in knobs.items():
            setattr(triton.knobs.amd, knob, setting)
        return triton.compile(source, target=triton_target(arch), options=dict(options))


def compile_with_triton(case):
    """Triton's `CompiledKernel` for a case."""
    knobs = case.get("KNOBS", {}) if case.arch in case.spec.ARCHS else {}  # Other targets lack async copies.
    return _compile_afresh(_source(case), case.arch, case.spec.OPTIONS, knobs)


def compile_function(function, arguments, constexprs, arch, options):
    """The same for any function, as a launch with these arguments, given by name, would compile it."""
    return _compile_afresh(_specialized(function, arguments, constexprs), arch, options, {})


def triton_build(case):
    """Triton's output for a case. Only the first call for its sources pays for the compilation."""
    sources = b"".join((case.folder / name).read_bytes() for name in ("kernel.py", "case.py"))
    key = hashlib.sha256(sources + version("triton").encode()).hexdigest()[:16]
    build = TritonBuild(CACHE / f"{case}-{key}")
    if not build.path("json").exists():
        build.keep(compile_with_triton(case))
    return build


def read_by_triton(text, folder):
    """IR as Triton prints it once it has parsed and verified it."""
    from triton._C.libtriton import amd, ir

    (folder / "printed.mlir").write_text(text)
    context = ir.context()
    ir.load_dialects(context)
    amd.load_dialects(context)
    return ir.parse_mlir_module(str(folder / "printed.mlir"), context).str_nodebug()
