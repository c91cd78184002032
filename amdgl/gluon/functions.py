"""Builds the `tt.func`s of a module: the kernel, and the helpers that are not inlined."""

from collections.abc import Callable, Iterable

from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Block, Region, SSAValue

from amdgl.dialects import tt, verify
from amdgl.dialects.attributes import UNIT, to_attribute
from amdgl.dialects.queries import DEFAULT_NUM_WARPS
from amdgl.dialects.types import shape_of
from amdgl.gluon.builder import Builder, building, current, emit, inside, location_attr
from amdgl.gluon.control_flow import Scope
from amdgl.gluon.language._tensor import tensor
from amdgl.gluon.language._types import dtype
from amdgl.gluon.language._values import flatten, leaves, like, name_after, rebuild, type_of
from amdgl.gluon.language.amd.gfx1250.tdm import tensor_descriptor, tensor_descriptor_type
from amdgl.gluon.signature import Slot
from amdgl.gluon.source import Source
from amdgl.gluon.statements import run_function
from amdgl.options import Options
from amdgl.targets import DEFAULT_TARGET, find_target


def new_builder(source: Source, options: Options) -> Builder:
    target, debug = find_target(options.get("arch") or DEFAULT_TARGET.name), bool(options.get("debug"))
    num_warps, num_ctas = options.get("num_warps") or DEFAULT_NUM_WARPS, options.get("num_ctas") or 1
    settings = {
        "ttg.num-ctas": num_ctas,
        "ttg.num-warps": num_warps,
        "ttg.target": f"hip:{target.name}",
        "ttg.threads-per-warp": target.wave_size,
    }
    module = ModuleOp([], {key: to_attribute(value) for key, value in settings.items()})
    place = source.place_of(source.tree)
    module.location = location_attr(*place)
    checks_overflow = debug and options.get("sanitize_overflow") is not False
    return Builder(module, target, num_warps, num_ctas, debug, checks_overflow, module.body.block, place)


def build_kernel(
    builder: Builder, source: Source, name: str, parameters: Scope, constants: Iterable[str]
) -> ModuleOp:
    """The verified TTGIR of a kernel, for parameters as `signature.py` describes them."""
    with building(builder):
        entry, hints = Block(), dict[tuple[int, str], object]()
        arguments = {key: _declare(each, entry, hints) for key, each in parameters.items()}
        function = emit(tt.FuncOp(name, FunctionType.from_lists(entry.arg_types, ()), Region(entry)))
        for (index, key), value in hints.items():
            function.set_argument_attribute(index, key, value)
        for key, argument in arguments.items():
            name_after(argument, key)
        with inside(entry):
            run_function(source, arguments, constants, is_kernel=True)
            emit(tt.ReturnOp())
    module = builder.module
    if builder.has_open_layouts:
        from amdgl.gluon.open_layouts import resolve_layouts

        resolve_layouts(module, builder.pins)
    verify(module)
    return module


def _declare(parameter: object, entry: Block, hints: dict[tuple[int, str], object]) -> object:
    """What the kernel sees of a parameter. Its run-time parts become arguments of the entry block."""

    def argument(type: dtype | tensor_descriptor_type) -> SSAValue:
        return entry.insert_arg(type.to_ir(), len(entry.args))

    if isinstance(parameter, tuple):
        return like(parameter, [_declare(each, entry, hints) for each in parameter])
    if not isinstance(parameter, Slot):
        return parameter
    type = parameter.type
    if parameter.aliasing:
        hints[len(entry.args), parameter.aliasing] = UNIT
    if isinstance(type, tensor_descriptor_type):
        handle = argument(type)
        shape, strides = (
            [tensor(argument(each), each) for each in part] for part in (type.shape_type, type.strides_type)
        )
        return tensor_descriptor(handle, shape, strides, type)
    if parameter.divisibility > 1:
        hints[len(entry.args), "tt.divisibility"] = parameter.divisibility
    if parameter.is_small:
        hints[len(entry.args), "tt.pointer_range"] = 32
    return tensor(argument(type), type)


def _is_scalar(value: object) -> bool:
    return not any(shape_of(handle.type) for _, handle in leaves(value))


def call_outlined(name: str, identity: object, arguments: Scope, body: Callable[[Scope], object]) -> object:
    """Call a function of its own. It is inlined in a partition, or if more than scalars pass."""
    builder, values = current(), list(arguments.values())
    if builder.in_partition or not _is_scalar(values):
        return body(arguments)
    key = (identity, type_of(values))
    if key not in builder.outlined:
        with inside(Block(arg_types=[each.type for each in flatten(values)])) as entry:
            result = body(dict(zip(arguments, rebuild(values, iter(entry.args)))))
            emit(tt.ReturnOp(flatten(result)))
        if not _is_scalar(result):
            return body(arguments)
        symbol = f"{name}__{len(builder.outlined)}"
        type = FunctionType.from_lists(entry.arg_types, [each.type for each in flatten(result)])
        with inside(builder.module.body.block):
            emit(tt.FuncOp(symbol, type, Region(entry), "private", attributes={"noinline": True}))
        builder.outlined[key] = symbol, result
    symbol, result = builder.outlined[key]
    call = emit(tt.CallOp(symbol, flatten(values), [each.type for each in flatten(result)]))
    return rebuild(result, iter(call.results))
