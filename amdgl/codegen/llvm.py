"""LLVM's optimizer and the three code generators. A call may end the process, so only children call."""

import ctypes
import re
import subprocess
import sys
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Literal

import llvmlite.binding as llvm

from amdgl.codegen.client import summarize
from amdgl.codegen.job import Job, Source
from amdgl.diagnostics import CompileError
from amdgl.targets import Target

TRIPLE = "amdgcn-amd-amdhsa"
_TARGET_LINES = re.compile(r"^target (?:triple|datalayout) = .*", re.MULTILINE)

_ZERO4, _ZERO8 = "<4 x i32> zeroinitializer, ", "<8 x i32> zeroinitializer, "
_TDM = r"(call void @llvm\.amdgcn\.tensor\.(?:load\.to|store\.from)\.lds)"
_NAMED_BARRIER = r"(@llvm\.amdgcn\.s\.(?:barrier\.(?:init|join|signal\.var)|wakeup\.barrier)\(ptr )"
SIGNATURE_CHANGES = (
    # The LLVM version, a pattern of LLVM 22's text, and its replacement. LLVM upgrades the rest itself.
    (23, r"(?m)^declare void @llvm\.amdgcn\.tensor\..*", ""),
    (23, _TDM + r"\((.*, )(i32 \d+\))", rf"\1(\2{_ZERO8}\3"),
    (23, _TDM + r"\.d2\((.*, )(i32 \d+\))", rf"\1(\2{_ZERO4}{_ZERO4}{_ZERO8}\3"),
    (23, r'"denormal-fp-math-f32"="preserve-sign"', "denormal_fpenv(float: preservesign)"),
    (24, r'addrspace\(3\)( global target\("amdgcn\.named\.barrier")', r"addrspace(15)\1"),
    (24, _NAMED_BARRIER + r"addrspace\(3\)", r"\1addrspace(15)"),
)

PASSES = (
    "always_inliner",
    "global_dead_code_eliminate",
    "sroa",
    "loop_rotate",
    "instruction_combine",
    "simplify_cfg",
)
"""Lowering has folded and shared expressions, and code generation hoists them, so -O2 would add only time."""

_SIGNATURE = re.compile(r"^define .*\)", re.MULTILINE)
_ASKS_FOR_AGPRS = re.compile(r' asm (?:sideeffect )?"[^"]*", "[^"]*a')
"""Inline assembly with an accumulator register among its constraints."""
_HIDDEN_ARGUMENTS = "completion-action default-queue heap-ptr hostcall-ptr implicitarg-ptr multigrid-sync-arg"
_LAUNCH_INPUTS = {
    # Each input, and text without which a module cannot read it.
    **dict.fromkeys(_HIDDEN_ARGUMENTS.split(), "implicitarg.ptr"),
    "dispatch-id": "dispatch.id",
    "dispatch-ptr": "dispatch.ptr",
    "queue-ptr": "queue.ptr",
    "flat-scratch-init": "addrspacecast",
    "lds-kernel-id": "addrspace(3) global",
    "workitem-id-y": "workitem.id.y",
    "workitem-id-z": "workitem.id.z",
}

_DWARF_VERSION = "-dwarf-version=4"
"""The version that `dwarf.py` can adjust after a repair."""

_MEMORY_CLOBBER, _QUICK_MEMORY_CLOBBER = '"~{memory}"', '"~{any}m"'
"""They give the same machine instruction, but for the first LLVM compares the name of every register."""

_options_in_force: dict[str, set[str]] = defaultdict(set)
"""By the kind of generator."""


def initialize() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.set_option("", "-disable-auto-upgrade-debug-info")  # or else invalid IR aborts the parser
    llvm.set_option("", _DWARF_VERSION)


@cache
def _machine(arch: str, features: tuple[str, ...] = ()) -> llvm.TargetMachine:
    return llvm.Target.from_triple(TRIPLE).create_target_machine(
        arch, ",".join(features), 2, "pic", "default"
    )


def parse(llvm_ir: str, job: Job, context: llvm.ContextRef) -> llvm.ModuleRef:
    target = f'target triple = "{TRIPLE}" target datalayout = "{_machine(job.target.chip).target_data}" '
    try:
        module = llvm.parse_assembly(target + _TARGET_LINES.sub("", llvm_ir), context)
        module.verify()
    except RuntimeError as error:
        raise CompileError(f"the LLVM IR is not valid: {summarize(str(error).encode())}") from None
    return module


def optimize(llvm_ir: str, job: Job, features: tuple[str, ...]) -> str:
    context = llvm.create_context()  # In a shared one, names would depend on earlier jobs.
    module = parse(_declare_unused_inputs(llvm_ir, job), job, context)
    if job.ocml:
        _link_ocml(module, job, job.ocml, context)
    passes = llvm.create_new_module_pass_manager()
    for name in PASSES:
        getattr(passes, f"add_{name}_pass")()
    passes.run(
        module,
        llvm.create_pass_builder(_machine(job.target.chip, features), llvm.create_pipeline_tuning_options()),
    )
    return str(module)


def _declare_unused_inputs(llvm_ir: str, job: Job) -> str:
    """Tell every function which launch inputs the module never reads, so that they take no registers."""
    inputs = dict(_LAUNCH_INPUTS)
    # Told that z is unused, LLVM would not mask it off a register that it shares with y.
    if not job.target.packs_workgroup_ids:
        inputs |= {f"workgroup-id-{axis}": f"workgroup.id.{axis}" for axis in "yz"}
    attributes = [f'"amdgpu-no-{name}"' for name, reader in inputs.items() if reader not in llvm_ir]
    if not _ASKS_FOR_AGPRS.search(llvm_ir):
        attributes.append('"amdgpu-agpr-alloc"="0"')
    return _SIGNATURE.sub(rf"\g<0> {' '.join(attributes)}", llvm_ir)


def _link_ocml(module: llvm.ModuleRef, job: Job, path: str, context: llvm.ContextRef) -> None:
    try:
        library = llvm.parse_bitcode(Path(path).read_bytes(), context)
    except (OSError, RuntimeError) as error:
        raise CompileError(
            f"cannot read '{path}' as ocml.bc: {error}; set AMDGL_OCML to another copy"
        ) from None
    major, minor, stepping = job.target.version
    settings = {
        "finite_only_opt": "i8 0",
        "unsafe_math_opt": "i8 0",
        "daz_opt": "i8 0",
        "correctly_rounded_sqrt32": "i8 1",
        "wavefrontsize64": f"i8 {int(job.target.wave_size == 64)}",
        "ISA_version": f"i32 {major * 1000 + minor * 100 + stepping}",
    }
    definitions = [f"@__oclc_{name} = addrspace(4) constant {value}" for name, value in settings.items()]
    library.data_layout = module.data_layout
    module.link_in(library)
    module.link_in(parse("\n".join(definitions), job, context))
    for value in (*module.functions, *module.global_variables):
        if value.name.startswith(("__ocml", "__oclc")) and not value.is_declaration:
            value.linkage = "internal"
            if value.is_function:
                value.add_function_attribute("alwaysinline")


def emit(source: Source, job: Job, form: Literal["obj", "asm"]) -> bytes:
    """Generate code with llvmlite or llc."""
    if job.generator.kind == "llvmlite":
        for option in _new_options(source, job):
            llvm.set_option("", f"-{option}")
        llvm_ir = source.llvm_ir.replace(_MEMORY_CLOBBER, _QUICK_MEMORY_CLOBBER)
        machine = _machine(job.target.name, source.features)
        module = llvm.parse_assembly(llvm_ir, llvm.create_context())
        return bytes(machine.emit_object(module) if form == "obj" else machine.emit_assembly(module).encode())
    options = [f"-{option}" for option in source.options]
    options += [f"-mcpu={job.target.name}", f"-mattr={','.join(source.features)}", f"-filetype={form}"]
    command = [job.generator.path, *options, "-relocation-model=pic", _DWARF_VERSION]
    return _run_tool(command, _upgraded_text(source, job))


def _new_options(source: Source, job: Job) -> list[str]:
    """No option can be taken back. A process that has a wrong one ends, and a new one gets the job."""
    in_force = _options_in_force[job.generator.kind]
    if not in_force.issubset(source.options):
        sys.exit()
    new = [option for option in source.options if option not in in_force]
    in_force.update(new)
    return new


def assemble(assembly: str, job: Job, features: tuple[str, ...]) -> bytes:
    """Only a feature that changes the syntax is passed on, so that inline assembly has every instruction."""
    syntax = ",".join(each for each in features if each.endswith("real-true16"))
    if job.generator.kind == "triton":
        return TritonBackend(job).assemble(assembly, syntax)
    options = [f"-triple={TRIPLE}", f"-mcpu={job.target.name}", "-filetype=obj", _DWARF_VERSION]
    return _run_tool([job.generator.assembler, *options, f"-mattr={syntax}"], assembly.encode())


def _run_tool(command: list[str], source: bytes) -> bytes:
    result = subprocess.run(command, input=source, capture_output=True)
    if result.returncode:
        raise CompileError(f"{command[0]} failed: {summarize(result.stderr)}")
    return result.stdout


def _upgraded_text(source: Source, job: Job) -> bytes:
    text = source.llvm_ir
    for version, pattern, replacement in SIGNATURE_CHANGES:
        if version <= job.generator.llvm_version:
            text = re.sub(pattern, replacement, text)
    return text.encode()


def _versioned_triple(target: Target) -> str:
    """LLVM 24 names the chip in the triple, and a revision by its first letter."""
    major, minor, stepping = target.version
    return f"amdgpu{major}.{minor:x}{stepping:x}{target.name.partition('-')[2][:1]}-amd-amdhsa"


class _TritonOptions(ctypes.Structure):
    _fields_ = [
        ("abi_version", ctypes.c_uint32),
        *(
            (name, ctypes.c_char_p)
            for name in ("triple", "arch", "features", "abi", "flags", "disabled_passes")
        ),
        ("switches", ctypes.c_uint8 * 5),
    ]


class TritonBackend:
    """The LLVM in Triton's code generation library, which makes assembly and assembles it."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.library = ctypes.CDLL(job.generator.path)
        self.arch = job.target.name.encode()
        self.triple = _versioned_triple(job.target).encode()

    def compile(self, source: Source) -> str:
        _new_options(source, self.job)
        features, flags = (",".join(names).encode() for names in (source.features, source.options))
        options = _TritonOptions(1, self.triple, self.arch, features, b"", flags, b"")
        return self._run("compile", _upgraded_text(source, self.job), ctypes.byref(options)).decode()

    def assemble(self, assembly: str, features: str) -> bytes:
        return self._run("assemble", assembly.encode(), self.triple, self.arch, features.encode())

    def _run(self, step: str, source: bytes, *settings: object) -> bytes:
        output, size, error = ctypes.c_void_p(), ctypes.c_size_t(), ctypes.c_char_p()
        function = getattr(self.library, f"triton_amdgpu_{step}")
        if function(
            source, ctypes.c_size_t(len(source)), *settings, *map(ctypes.byref, (output, size, error))
        ):
            raise CompileError(f"Triton's LLVM failed: {summarize(error.value or b'')}")
        return ctypes.string_at(output, size.value)
