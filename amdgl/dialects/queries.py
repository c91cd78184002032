"""Questions that every pass asks of types, values and ops."""

from collections.abc import Iterator
from functools import lru_cache
from math import copysign
from typing import Any, TypeVar, cast

from xdsl.dialects.builtin import ArrayAttr, CallSiteLoc, FileLineColLoc, FusedLoc, ModuleOp, NameLoc
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue
from xdsl.traits import MemoryEffectKind, RecursiveMemoryEffect, get_effects

from amdgl.diagnostics import CompileError, Location
from amdgl.dialects import tt, ttg
from amdgl.dialects.attributes import Number, to_python
from amdgl.dialects.folding import number_of
from amdgl.dialects.traits import trait_of
from amdgl.dialects.types import bit_width as bit_width
from amdgl.dialects.types import element_type as element_type
from amdgl.dialects.types import encoding_of as encoding_of
from amdgl.dialects.types import shape_of as shape_of
from amdgl.dialects.types import tensor_encoding
from amdgl.layouts import DistributedLayout, SharedLayout, distributed_layout, shared_layout
from amdgl.targets import DEFAULT_TARGET, Target, find_target

SomeOp = TypeVar("SomeOp", bound=Operation)
DEFAULT_NUM_WARPS = 4


@lru_cache(maxsize=4096)
def layout_of(tensor_type: Attribute) -> DistributedLayout:
    """Which register of which thread holds each element."""
    return distributed_layout(tensor_encoding(tensor_type), shape_of(tensor_type))


@lru_cache(maxsize=1024)
def shared_layout_of(memdesc_type: ttg.MemDescType) -> SharedLayout:
    """Where each element lies in LDS. A multi-buffer gives the layout of one of its buffers."""
    return shared_layout(memdesc_type.layout, memdesc_type.shape, memdesc_type.alloc_shape)


def constant_of(value: SSAValue | None) -> Number | None:
    """The number that a value is, or that every element of it is. Integers are signed; `i1` is a bool."""
    if value is not None and type(splat := value.owner) is tt.SplatOp:
        return number_of(splat.src)
    return number_of(value)


def is_zero(value: SSAValue | None) -> bool:
    """Whether every bit is known to be zero, which is not so for -0.0."""
    constant = constant_of(value)
    return constant == 0 and copysign(1, constant) > 0


def is_pure(op: Operation) -> bool:
    """Whether the op, its regions aside, is a function of its operands and no more."""
    return getattr(op, "is_pure", False)


def may_write(op: Operation) -> bool:
    """Whether the op itself, apart from those in its regions, may do more than read and allocate."""
    if is_pure(op) or trait_of(op, RecursiveMemoryEffect):
        return False
    effects = get_effects(op)
    harmless = (MemoryEffectKind.READ, MemoryEffectKind.ALLOC)
    return effects is None or any(effect.kind not in harmless for effect in effects)


def attribute_of(op: Operation, key: str, default: object = None) -> Any:
    """The plain value of a discardable attribute, such as `tt.num_stages`."""
    return to_python(op.attributes[key]) if key in op.attributes else default


def ancestors(op: Operation | None) -> Iterator[Operation]:
    """The op itself, then each op around it."""
    while op is not None:
        yield op
        op = op.parent_op()


def walk(root: Operation) -> list[Operation]:
    """The ops of `root.walk()`, found several times faster, as a list that edits leave alone."""
    found = [root]
    for region in root.regions:
        for block in region.blocks:
            op = block.first_op
            while op is not None:
                found += walk(op) if op.regions else (op,)
                op = op.next_op
    return found


def ops_in(root: Operation, *kinds: type[SomeOp]) -> list[SomeOp]:
    return [op for op in walk(root) if isinstance(op, kinds)]


def is_argument(value: SSAValue) -> bool:
    """Whether the value is an argument of a function."""
    function = value.owner.parent_op()
    return isinstance(function, tt.FuncOp) and value.owner is function.body.first_block


def argument_attribute(value: SSAValue, key: str) -> Any:
    """The plain value of an attribute of a function's argument. Other values have none."""
    if not isinstance(value, BlockArgument) or not is_argument(value):
        return None
    return cast(tt.FuncOp, value.block.parent_op()).argument_attribute(value.index, key)


def function_of(op: Operation) -> tt.FuncOp | None:
    return next((each for each in ancestors(op) if type(each) is tt.FuncOp), None)


def functions_of(module: Operation) -> list[tt.FuncOp]:
    """The functions of a module, and of the modules nested in it."""
    found: list[tt.FuncOp] = []
    for op in module.regions[0].ops:
        found += functions_of(op) if isinstance(op, ModuleOp) else [op] if type(op) is tt.FuncOp else []
    return found


def callee_of(call: tt.CallOp) -> tt.FuncOp | None:
    module = next(each for each in ancestors(call) if isinstance(each, ModuleOp))
    return next(
        (each for each in module.ops if type(each) is tt.FuncOp and each.sym_name == call.callee), None
    )


def source_location(location: Attribute) -> Location | None:
    """The innermost file position in an MLIR location."""
    match location:
        case FileLineColLoc():
            return Location(location.filename.data, location.line.data, location.column.data)
        case NameLoc():
            return source_location(location.location)
        case CallSiteLoc():
            return source_location(location.callee) or source_location(location.caller)
        case FusedLoc():
            return next(filter(None, map(source_location, cast(ArrayAttr, location.locations))), None)
    return None


def location_of(op: Operation) -> Location | None:
    """The op's place in the kernel's source or, failing that, the place of the nearest op around it."""
    return next(filter(None, (source_location(each.location) for each in ancestors(op))), None)


def error(op: Operation, message: str) -> CompileError:
    return CompileError(message, location_of(op))


def inherited_attribute(op: Operation, key: str, default: object = None) -> Any:
    """An attribute of the nearest op, from `op` outward, that has it."""
    return next(
        (to_python(each.attributes[key]) for each in ancestors(op) if key in each.attributes), default
    )


def target_of(op: Operation) -> Target:
    arch = inherited_attribute(op, "ttg.target")
    if arch is None:
        raise error(op, f"the module names no target; give one, as with --arch {DEFAULT_TARGET.name}")
    return find_target(arch, location_of(op))


def num_warps_of(op: Operation) -> int:
    """How many warps run the op: those of its partition, of its function, or of the module."""
    for each in ancestors(op):
        if "ttg.num-warps" in each.attributes:
            return attribute_of(each, "ttg.num-warps")
        region = each.parent_region()
        if region is not None and type(holder := region.parent) is ttg.WarpSpecializePartitionsOp:
            specialize = cast(ttg.WarpSpecializeOp, holder.parent_op())
            return specialize.partition_num_warps[holder.get_region_index(region)]
    return DEFAULT_NUM_WARPS


def warp_size_of(op: Operation) -> int:
    """The module's `ttg.threads-per-warp`. Where it has none, its layouts are 32 lanes wide, as in Triton."""
    return inherited_attribute(op, "ttg.threads-per-warp", 32)


def num_ctas_of(op: Operation) -> int:
    return inherited_attribute(op, "ttg.num-ctas", 1)
