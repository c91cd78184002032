"""Replaces tensor descriptors by pointers and masks, for targets that have no tensor data mover.

A descriptor becomes a few scalars wherever it goes: through loops, branches, calls and kernel parameters.
Their order is that in which Triton's launcher passes a host-made descriptor to such a target.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from math import nan
from typing import NamedTuple

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    IntegerType,
    ModuleOp,
    Signedness,
    f32,
    i1,
    i32,
    i64,
)
from xdsl.ir import Attribute, BlockArgument, Operation, OpResult, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from amdgl.analysis.flow import values_in
from amdgl.diagnostics import remark
from amdgl.dialects import arith, tt
from amdgl.dialects.op import Op
from amdgl.dialects.queries import (
    constant_of,
    error,
    functions_of,
    inherited_attribute,
    location_of,
    ops_in,
    target_of,
    walk,
)
from amdgl.dialects.types import (
    PointerType,
    Shape,
    TensorDescType,
    element_type,
    encoding_of,
    is_float,
    shape_of,
    tensor_type,
    with_element,
    with_shape,
)
from amdgl.transforms.base import Pass, rewrite_each
from amdgl.transforms.editing import EraseDeadOp, defining_op, place_before, set_results

Access = tt.DescriptorAccess | tt.DescriptorReduceOp
Maker = tt.MakeTensorDescOp | arith.SelectOp

# The atomic for each kind of reduction, on floats, on signed and on unsigned integers.
ATOMICS = {
    "add": ("fadd", "add", "add"),
    "min": (None, "min", "umin"),
    "max": (None, "max", "umax"),
    "and": (None, "and", "and"),
    "or": (None, "or", "or"),
    "xor": (None, "xor", "xor"),
}
BITS_BELOW_TF32 = 13


@dataclass(frozen=True)
class RewriteTensorDescriptorToPointer(Pass):
    """Turns each access through a tensor descriptor into a masked load, store or atomic. It runs on TTIR.
    Where the target has TDM, it changes only a kernel that makes its own descriptors and asks more of them
    than TDM can do."""

    name = "triton-rewrite-tensor-descriptor-to-pointer"

    def run(self, module: ModuleOp) -> None:
        for function in functions_of(module):
            has_tdm = inherited_attribute(function, "ttg.target") and target_of(function).has_tdm
            if not has_tdm or _must_do_without_tdm(function):
                _expand(function)


def _beyond_tdm(op: Operation) -> str | None:
    if isinstance(op, tt.MakeTensorDescOp) and op.padding != "zero":
        return "fill with NaN"
    return "reduce into memory" if isinstance(op, tt.DescriptorReduceOp) else None


def _must_do_without_tdm(function: tt.FuncOp) -> bool:
    """A descriptor that comes from the host or crosses a call has to stay one."""
    obstacle = next((op for op in walk(function) if _beyond_tdm(op)), None)
    if obstacle is None:
        return False
    calls = ops_in(function, tt.CallOp, tt.ReturnOp)
    if any(map(_is_descriptor, chain(function.args, *((*op.operands, *op.results) for op in calls)))):
        return False
    remark(f"TDM cannot {_beyond_tdm(obstacle)}, so descriptors become pointers", location_of(obstacle))
    return True


class _Parts(NamedTuple):
    base: SSAValue
    sizes: Sequence[SSAValue]
    strides: Sequence[SSAValue]
    fills_with_nan: SSAValue
    rounds_to_tf32: SSAValue


def _is_descriptor(value: SSAValue) -> bool:
    return isinstance(value.type, TensorDescType)


def _part_types(type: Attribute) -> dict[str, Attribute]:
    """The scalars that stand for a value of this type, by the suffix of their names."""
    if not isinstance(type, TensorDescType):
        return {"": type}
    element = type.element_type
    pointer = PointerType(IntegerType(element.bitwidth) if isinstance(element, IntegerType) else element)
    extents = {f".{field}.{dim}": i64 for field in ("shape", "stride") for dim in range(len(type.shape))}
    return {"": pointer, **extents, ".padding": i1, ".roundF32ToTF32": i1}


def _expanded(types: Sequence[Attribute]) -> list[Attribute]:
    return [part for type in types for part in _part_types(type).values()]


def _expand(function: tt.FuncOp) -> None:
    """First every descriptor gets its parts, then every use takes those, and then the descriptors go."""
    ops, descriptors = walk(function), _Descriptors()
    rewrite_each([function], ExpandSignature())
    found = [value for value in values_in(function) if _is_descriptor(value)]
    owners = dict.fromkeys(map(defining_op, found))
    rewrite_each(owners, DefineParts(descriptors))
    rewrite_each(ops if found else (), AccessThroughPointers(descriptors), PassParts(descriptors))
    rewrite_each([op for op in reversed(owners) if isinstance(op, Maker)], EraseDeadOp())
    rewrite_each(owners, DropDescriptorArguments())


def _descriptor_arguments(op: Operation) -> list[BlockArgument]:
    blocks = (block for region in op.regions for block in region.blocks)
    return [each for block in blocks for each in block.args if _is_descriptor(each)]


class _Descriptors(dict[SSAValue, Sequence[SSAValue]]):
    """The parts of each descriptor. Those of a `Maker` are built when they are first asked for."""

    def flat(self, rewriter: PatternRewriter, value: SSAValue) -> Sequence[SSAValue]:
        if not _is_descriptor(value):
            return [value]
        if value not in self:
            assert isinstance(value.owner, Maker)
            self[value] = self._make(rewriter, value.owner)
        return self[value]

    def _make(self, rewriter: PatternRewriter, op: Maker) -> Sequence[SSAValue]:
        if isinstance(op, arith.SelectOp):
            pairs = zip(self.flat(rewriter, op.true_value), self.flat(rewriter, op.false_value))
            return [place_before(rewriter, op, arith.SelectOp(op.condition, *pair)) for pair in pairs]
        sizes = [place_before(rewriter, op, arith.ExtSIOp(size, i64)) for size in op.shape]
        flags = [
            place_before(rewriter, op, arith.ConstantOp(flag, i1)) for flag in (op.padding == "nan", False)
        ]
        return [op.base, *sizes, *op.strides, *flags]


class ExpandSignature(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tt.FuncOp, rewriter: PatternRewriter, /) -> None:
        inputs, outputs = op.function_type.inputs.data, op.function_type.outputs.data
        op.arg_attrs, op.res_attrs = _spread(op.arg_attrs, inputs), _spread(op.res_attrs, outputs)
        op.function_type = FunctionType.from_lists(_expanded(inputs), _expanded(outputs))
        rewriter.notify_op_modified(op)


def _spread(
    attributes: ArrayAttr[DictionaryAttr] | None, types: Sequence[Attribute]
) -> ArrayAttr[DictionaryAttr] | None:
    """A descriptor's attributes say nothing about its parts."""
    if attributes is None:
        return None
    return ArrayAttr(
        DictionaryAttr({}) if isinstance(type, TensorDescType) else own
        for own, type in zip(attributes, types)
        for _ in _part_types(type)
    )


@dataclass
class DefineParts(RewritePattern):
    """Gives an op arguments and results for the parts of the descriptors that it receives."""

    descriptors: _Descriptors

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if isinstance(op, Maker):
            return
        for argument in _descriptor_arguments(op):
            parts = self.descriptors[argument] = []
            for suffix, type in _part_types(argument.type).items():
                parts.append(argument.block.insert_arg(type, argument.index, argument.location))
                parts[-1].name_hint = argument.name_hint and argument.name_hint + suffix
        results: list[OpResult] = []
        for old in op.results:
            if _is_descriptor(old):
                new = [OpResult(type, op, 0) for type in _part_types(old.type).values()]
                self.descriptors[old] = new
            results += new if _is_descriptor(old) else [old]
        set_results(op, results)
        rewriter.notify_op_modified(op)


@dataclass
class PassParts(RewritePattern):
    descriptors: _Descriptors

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: Op, rewriter: PatternRewriter, /) -> None:
        if isinstance(op, Maker) or not any(map(_is_descriptor, op.operands)):
            return
        if op.dialect_name() not in ("scf", "cf", "tt"):
            raise error(op, f"{op.name} needs a real descriptor, so it cannot be rewritten to pointers")
        groups = [field.values(op) for field in op.operand_fields]
        op.set_operand_groups(
            [[part for value in group for part in self.descriptors.flat(rewriter, value)] for group in groups]
        )
        rewriter.notify_op_modified(op)


class DropDescriptorArguments(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        for argument in _descriptor_arguments(op):
            rewriter.erase_block_argument(argument)


@dataclass
class AccessThroughPointers(RewritePattern):
    descriptors: _Descriptors

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: Access, rewriter: PatternRewriter, /) -> None:
        base, *extents, fills_with_nan, rounds_to_tf32 = self.descriptors.flat(rewriter, op.desc)
        rank = len(extents) // 2
        block = _Block(
            op, _Parts(base, extents[:rank], extents[rank:], fills_with_nan, rounds_to_tf32), rewriter
        )
        pointers, mask = block.pointers_and_mask()
        if isinstance(op, tt.DescriptorLoad):
            load = tt.LoadOp(pointers, mask, block.fill(), cache_policy=getattr(op, "cache_policy", None))
            rewriter.replace_all_uses_with(op.result, block.rounded(rewriter.insert(load).result))
        elif isinstance(op, tt.DescriptorReduceOp):
            rewriter.insert(tt.AtomicRMWOp(_atomic(op), pointers, op.src, mask, "release", "gpu"))
        else:
            rewriter.insert(tt.StoreOp(pointers, op.src, mask))
        rewriter.erase(op)


class _Block:
    """Builds what one access needs. Coordinates are 64-bit, and stay unbroadcast for as long as they can."""

    def __init__(self, op: Access, parts: _Parts, rewriter: PatternRewriter) -> None:
        self.op, self.parts, self.rewriter = op, parts, rewriter
        self.type = (op.result if isinstance(op, tt.DescriptorLoad) else op.src).type
        if encoding_of(self.type) is not None:
            raise error(op, "descriptors are rewritten to pointers in TTIR, before tensors have layouts")

    def _emit(self, new: Operation) -> SSAValue:
        return self.rewriter.insert(new).results[0]

    def _splat(self, scalar: SSAValue, shape: Shape) -> SSAValue:
        return self._emit(tt.SplatOp(scalar, tensor_type(shape, scalar.type)))

    def _constant(self, number: float, like: SSAValue) -> SSAValue:
        return self._emit(arith.ConstantOp(number, like.type))

    def _widen(self, value: SSAValue) -> SSAValue:
        return self._emit(arith.ExtSIOp(value, with_element(value.type, i64)))

    def pointers_and_mask(self) -> tuple[SSAValue, SSAValue]:
        shape = shape_of(self.type)
        pointers = self._splat(self.parts.base, shape)
        mask = None
        for coordinates, size, stride in zip(self._coordinates(), self.parts.sizes, self.parts.strides):
            line = shape_of(coordinates.type)
            from_start = self._emit(arith.CmpIOp("sge", coordinates, self._constant(0, coordinates)))
            before_end = self._emit(arith.CmpIOp("slt", coordinates, self._splat(size, line)))
            inside = self._broadcast(self._emit(arith.AndIOp(from_start, before_end)))
            mask = inside if mask is None else self._emit(arith.AndIOp(mask, inside))
            steps = self._emit(arith.MulIOp(coordinates, self._splat(stride, line)))
            pointers = self._emit(tt.AddPtrOp(pointers, self._broadcast(steps)))
        assert mask is not None
        return pointers, mask

    def _broadcast(self, line: SSAValue) -> SSAValue:
        return self._emit(tt.BroadcastOp(line, with_shape(line.type, shape_of(self.type))))

    def _coordinates(self) -> list[SSAValue]:
        """For each of the descriptor's dimensions, the coordinates along it, in the tensor's rank."""
        op, shape = self.op, shape_of(self.type)
        if isinstance(op, tt.RowAccess):
            return [self._along(self._widen(op.x_offsets), 0), self._range(op.y_offset, 1)]
        dropped = len(op.indices) - len(shape)
        if shape_of(op.desc.type)[dropped:] != shape:
            raise error(op, "the tensor must have the block's shape, less leading dimensions of size 1")
        fixed = [self._splat(self._widen(start), (1,) * len(shape)) for start in op.indices[:dropped]]
        return fixed + [self._range(start, dim) for dim, start in enumerate(op.indices[dropped:])]

    def _range(self, start: SSAValue, dim: int) -> SSAValue:
        side = shape_of(self.type)[dim]
        steps = self._widen(self._emit(tt.MakeRangeOp(0, side, tensor_type((side,), i32))))
        return self._along(self._emit(arith.AddIOp(self._splat(self._widen(start), (side,)), steps)), dim)

    def _along(self, vector: SSAValue, dim: int) -> SSAValue:
        for axis in range(len(shape_of(self.type))):
            if axis != dim:
                vector = self._emit(tt.ExpandDimsOp(vector, axis))
        return vector

    def fill(self) -> SSAValue:
        zeros = self._emit(arith.ConstantOp(0, self.type))
        if not is_float(self.type) or constant_of(self.parts.fills_with_nan) is False:
            return zeros
        return self._emit(arith.SelectOp(self.parts.fills_with_nan, self._constant(nan, zeros), zeros))

    def rounded(self, loaded: SSAValue) -> SSAValue:
        """A host-made descriptor may ask for TF32: round to nearest even, but leave a NaN as it is."""
        if element_type(self.type) != f32 or constant_of(self.parts.rounds_to_tf32) is False:
            return loaded
        bits = self._emit(tt.BitcastOp(loaded, with_element(self.type, i32)))
        kept = self._emit(arith.ShRUIOp(bits, self._constant(BITS_BELOW_TF32, bits)))
        is_odd = self._emit(arith.AndIOp(kept, self._constant(1, bits)))
        half = self._emit(arith.AddIOp(is_odd, self._constant((1 << BITS_BELOW_TF32 - 1) - 1, bits)))
        raised = self._emit(arith.AddIOp(bits, half))
        cut = self._emit(arith.AndIOp(raised, self._constant(-1 << BITS_BELOW_TF32, bits)))
        is_number = self._emit(arith.CmpFOp("ord", loaded, loaded))
        rounded = self._emit(arith.SelectOp(is_number, self._emit(tt.BitcastOp(cut, self.type)), loaded))
        return self._emit(arith.SelectOp(self.parts.rounds_to_tf32, rounded, loaded))


def _atomic(op: tt.DescriptorReduceOp) -> str:
    element = element_type(op.desc.type)
    on_floats, on_signed, on_unsigned = ATOMICS.get(op.kind, (None, None, None))
    if is_float(element):
        atomic = on_floats
    else:
        atomic = on_unsigned if element.signedness.data == Signedness.UNSIGNED else on_signed
    if atomic is None:
        raise error(op, f"no atomic does the reduction '{op.kind}' on {element}; use tl.atomic_*")
    return atomic
