"""Lowers a module: its kernels in Triton's launch ABI, and the device functions that they call."""

import re
from collections.abc import Container
from dataclasses import dataclass
from functools import cache
from importlib import import_module

from llvmlite import ir
from xdsl.dialects.builtin import ModuleOp

from amdgl.analysis.axis import AxisAnalysis
from amdgl.diagnostics import Location, remark, reporting_faults
from amdgl.dialects import tt
from amdgl.dialects.queries import (
    error,
    function_of,
    functions_of,
    inherited_attribute,
    location_of,
    num_ctas_of,
    num_warps_of,
    target_of,
    warp_size_of,
)
from amdgl.dialects.types import BarrierTokenType, MemDescType, TensorDescType, is_tensor
from amdgl.lowering.builder import Builder
from amdgl.lowering.builder.line_table import FunctionLines, add_compile_unit
from amdgl.lowering.builder.values import GLOBAL_POINTER, I32, VOID, Value, quoted
from amdgl.lowering.context import Context, lowers
from amdgl.lowering.control_flow import bind, flat_types, lower_blocks, returned_type
from amdgl.lowering.memory.descriptors import parameter_type, read_parameter
from amdgl.lowering.memory.lds_aliasing import separate_direct_loads
from amdgl.lowering.scheduling import interleave
from amdgl.lowering.sync.warp_specialize import dismiss_workers, worker_warps
from amdgl.lowering.types import scalar_type
from amdgl.runtime.kernel import Message
from amdgl.targets import Target
from amdgl.toolchain import find_generator

_CODE_OBJECT_VERSION = 500
_SCRATCH_POINTERS = [GLOBAL_POINTER, GLOBAL_POINTER]  # Triton's launcher passes them after the arguments.


@dataclass(frozen=True)
class LoweredModule:
    text: str
    messages: tuple[Message, ...]


@dataclass(frozen=True)
class LoweringOptions:
    """The compile options that lowering reads."""

    enable_fp_fusion: bool = True
    allow_flush_denorm: bool = False
    waves_per_eu: int = 0
    interleave: bool = True
    wgp_cu_mode: str = "wgp"
    llvm_fn_attrs: tuple[tuple[str, str], ...] = ()
    code_generator: str | None = None


class _FunctionAttributes(ir.FunctionAttributes):
    """llvmlite knows no string attributes."""

    def add(self, name: str) -> None:
        set.add(self, name)


class _Function(ir.Function):
    def _stringify_metadata(self, leading_comma: bool = False) -> str:
        """llvmlite puts commas between a function's attachments, which LLVM refuses."""
        return super()._stringify_metadata().replace(",", "")


def is_kernel(function: tt.FuncOp) -> bool:
    """A public function that a host can launch. Any other is a device function."""
    signature = function.function_type
    on_device = any(
        is_tensor(each) or isinstance(each, MemDescType | BarrierTokenType) for each in signature.inputs
    )
    return function.is_public and not on_device and not signature.outputs


def total_warps(function: tt.FuncOp) -> int:
    return max(inherited_attribute(function, "ttg.total-num-warps", 0), num_warps_of(function))


def lower_module(
    module: ModuleOp, keep_unused: bool = False, options: LoweringOptions | None = None
) -> LoweredModule:
    options = options or LoweringOptions()
    import_lowerings()
    output = ir.Module("amdgl")
    output.triple = "amdgcn-amd-amdhsa"
    output.add_named_metadata("llvm.module.flags", [I32(2), "Debug Info Version", I32(3)])
    output.add_named_metadata(
        "llvm.module.flags", [I32(1), "amdhsa_code_object_version", I32(_CODE_OBJECT_VERSION)]
    )
    nowhere = Location("<unknown>", 0)
    unit = add_compile_unit(output, location_of(module) or nowhere)
    declared = {function: _declare(output, function, options) for function in functions_of(module)}
    axis, messages = AxisAnalysis(module), list[Message]()
    for function, definition in declared.items():
        if not function.body.blocks:
            continue
        lines = FunctionLines(definition, unit, location_of(function) or nowhere)
        ctx = Context(function, Builder(definition), target_of(function), axis, lines)
        ctx.messages, ctx.total_warps = messages, total_warps(function)
        ctx.build.may_contract = options.enable_fp_fusion
        ctx.build.quiets_nans = "amdgpu-ieee" not in dict(options.llvm_fn_attrs)
        generator = find_generator(options.code_generator, ctx.target)
        ctx.has_assembler, ctx.llvm_version = bool(generator.assembler), generator.llvm_version
        ctx.interleaves = options.interleave
        with reporting_faults(f"lowering @{function.sym_name}"):
            _bind_arguments(ctx, function)
            with worker_warps(ctx, function):
                lower_blocks(ctx, function.body)
            ctx.build.finish(keep_unused)
            if options.interleave:
                interleave(ctx, inherited_attribute(function, "ttg.shared", 0), options.waves_per_eu)
            if not ctx.target.has_split_counters:
                separate_direct_loads(definition)
    return LoweredModule(str(output), tuple(messages))


LOWERING_MODULES = (
    "compute.arithmetic",
    "compute.casts",
    "compute.constants",
    "compute.convert_layout",
    "compute.division",
    "compute.dot",
    "compute.gather",
    "compute.histogram",
    "compute.inline_assembly",
    "compute.reduce",
    "compute.scaled_casts",
    "compute.scan",
    "compute.shapes",
    "control_flow",
    "math.ops",
    "memory.async_copy",
    "memory.atomic_access",
    "memory.atomics",
    "memory.descriptors",
    "memory.global_memory",
    "memory.local_access",
    "memory.local_gather",
    "memory.shared_memory",
    "memory.tdm",
    "messages",
    "refusals",
    "sync.cluster_barriers",
    "sync.mbarrier",
    "sync.synchronization",
    "sync.warp_specialize",
)
"""The modules of this package that hold `@lowers` functions."""


@cache
def import_lowerings() -> None:
    for module in LOWERING_MODULES:
        import_module(f"{__package__}.{module}")


def _declare(output: ir.Module, function: tt.FuncOp, options: LoweringOptions) -> ir.Function:
    name, target, signature = function.sym_name, target_of(function), function.function_type
    if name in output.globals or name.startswith("llvm.") or not name.isprintable() or not name:
        raise error(function, f"the name '{name}' is taken, or cannot be a symbol; rename the function")
    if (size := warp_size_of(function)) != target.wave_size:
        raise error(
            function, f"the module has waves of {size} lanes, but {target.name} has {target.wave_size}"
        )
    if is_kernel(function):
        inputs = [
            parameter_type(each) if type(each) is TensorDescType else scalar_type(each)
            for each in signature.inputs
        ]
        definition = _Function(output, ir.FunctionType(VOID, inputs + _SCRATCH_POINTERS), name)
    else:
        type_ = ir.FunctionType(returned_type(signature.outputs.data), flat_types(signature.inputs.data))
        definition = _Function(output, type_, name)
        definition.linkage = "internal" if function.body.blocks and not function.is_public else ""
    definition.attributes = _FunctionAttributes(_attributes(function, target, options))
    if is_kernel(function):
        _make_kernel(definition, total_warps(function) * target.wave_size, target)
    return definition


def _attributes(function: tt.FuncOp, target: Target, options: LoweringOptions) -> list[str]:
    threads, ctas = total_warps(function) * target.wave_size, num_ctas_of(function)
    if threads > target.max_threads:
        raise error(
            function, f"a workgroup has at most {target.max_threads} threads, not {threads}; use fewer warps"
        )
    if ctas > target.max_cluster_size:
        raise error(
            function, f"a cluster on {target.name} has at most {target.max_cluster_size} CTAs, not {ctas}"
        )
    launch = {"amdgpu-flat-work-group-size": f"{threads},{threads}", "uniform-work-group-size": "true"}
    if target.max_cluster_size > 1:
        launch["amdgpu-cluster-dims"] = f"{ctas},1,1"
    settings = launch | _tuning(function, target, options)
    keywords = ["nounwind"]
    if is_kernel(function):
        settings |= _users_attributes(function, options, launch)
    else:
        keywords += [
            "convergent",
            "noinline" if inherited_attribute(function, "noinline") else "alwaysinline",
        ]
    return keywords + [f"{quoted(name)}={quoted(value)}" for name, value in settings.items()]


def _tuning(function: tt.FuncOp, target: Target, options: LoweringOptions) -> dict[str, str]:
    """Device functions get these too, since they share the kernel's registers and its float mode."""
    settings = {"denormal-fp-math-f32": "preserve-sign"} if options.allow_flush_denorm else {}
    if options.wgp_cu_mode == "cu" and target.has_workgroup_processors:
        settings["target-features"] = "+cumode"
    if waves := min(options.waves_per_eu, target.max_waves_per_simd):
        settings["amdgpu-waves-per-eu"] = f"{waves},{waves}"
    if waves < options.waves_per_eu and is_kernel(function):
        remark(f"waves_per_eu is {waves}, the most that {target.name} runs", location_of(function))
    return settings


def _users_attributes(kernel: tt.FuncOp, options: LoweringOptions, launch: Container[str]) -> dict[str, str]:
    for name, _ in options.llvm_fn_attrs:
        if not re.fullmatch(r"[\w.-]+", name, re.ASCII):  # LLVM would print it without escapes.
            raise error(kernel, f"{name!r} in llvm_fn_attrs is not the name of an attribute")
        if name in launch or name in ("target-cpu", "target-features"):
            raise error(
                kernel, f"llvm_fn_attrs cannot set '{name}', which follows from the target and the launch"
            )
    return dict(options.llvm_fn_attrs)


def _make_kernel(definition: ir.Function, threads: int, target: Target) -> None:
    definition.calling_convention = "amdgpu_kernel"
    size = definition.module.add_metadata([I32(threads), I32(1), I32(1)])
    definition.set_metadata("reqd_work_group_size", size)
    if target.preloads_arguments:
        for argument in definition.args:
            argument.add_attribute("inreg")


def _bind_arguments(ctx: Context, function: tt.FuncOp) -> None:
    values = [Value(argument.type, argument.get_reference()) for argument in ctx.build.function.args]
    if not is_kernel(function):
        bind(ctx, function.args, values)
        return
    for index, (argument, value) in enumerate(zip(function.args, values)):
        if type(argument.type) is TensorDescType:
            ctx[argument] = read_parameter(ctx.build, argument.type, value)
            continue
        divisor = function.argument_attribute(index, "tt.divisibility") or 1
        if isinstance(value.type, ir.IntType) and divisor & -divisor < 1 << value.type.width:
            value.possible_bits = -(divisor & -divisor)
        ctx[argument] = [value]


@lowers(tt.ReturnOp)
def lower_return(ctx: Context, op: tt.ReturnOp) -> None:
    dismiss_workers(ctx, function_of(op) or op)
    ctx.build.return_(ctx.flatten(op.srcs))
