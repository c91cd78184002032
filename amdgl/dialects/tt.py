"""The `tt` dialect: Triton's operations on tensors and pointers, whatever their layout."""

from collections.abc import Sequence
from typing import Any, cast

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, ModuleOp, i32
from xdsl.interfaces import HasFolderInterface
from xdsl.ir import Attribute, Block, Operation, Region
from xdsl.irdl import SameVariadicOperandSize, traits_def
from xdsl.traits import (
    CallableOpInterface,
    HasParent,
    IsolatedFromAbove,
    MemoryWriteEffect,
    Pure,
    RecursiveMemoryEffect,
    SymbolOpInterface,
)

from amdgl.dialects import folding, inference, kinds
from amdgl.dialects.attributes import CachePolicyAttr, to_attribute, to_python
from amdgl.dialects.effects import NoAccess, Reads, Updates, Writes
from amdgl.dialects.fields import Argument, Body, Operand, Operands, OptionalOperand, Result, Results
from amdgl.dialects.folding import Folded
from amdgl.dialects.op import ElementwiseOp, InfersLayouts, Op, RearrangingOp, dialect
from amdgl.dialects.properties import (
    Boolean,
    CacheHints,
    Choice,
    Flag,
    Integer,
    Integers,
    Raw,
    Symbol,
    Text,
    numbered,
)
from amdgl.dialects.traits import (
    PURE,
    REPEATABLE,
    OwnLayouts,
    SameLayout,
    SameLayoutIfSmall,
    WritesIf,
    returns_to,
)
from amdgl.dialects.types import PointerType as PointerType
from amdgl.dialects.types import TensorDescType as TensorDescType
from amdgl.dialects.types import element_type, is_tensor, mask_like, pointee_like, shape_of, with_element
from amdgl.layouts.algebra import Shape
from amdgl.layouts.encodings import DistributedEncoding, SliceEncoding

SEMANTICS = numbered("relaxed acquire release acq_rel", 1)
SCOPES = numbered("gpu cta sys", 1)
RMW_OPERATIONS = numbered("and or xor add fadd max min umax umin exch", 1)
SCALED_TYPES = numbered("e4m3 e5m2 e2m3 e3m2 e2m1 bf16 fp16")
CONVERSION = "$src attrs : type(src) -> type(result)"

# Functions


class _Callable(CallableOpInterface):
    @classmethod
    def get_callable_region(cls, op: Operation) -> Region:
        return op.regions[0]

    @classmethod
    def get_argument_types(cls, op: Operation) -> tuple[Attribute, ...]:
        return cast(FuncOp, op).function_type.inputs.data

    @classmethod
    def get_result_types(cls, op: Operation) -> tuple[Attribute, ...]:
        return cast(FuncOp, op).function_type.outputs.data


class FuncOp(Op):
    """A function. A public one is a kernel; a private one is called by others."""

    name = "tt.func"
    traits = traits_def(IsolatedFromAbove(), SymbolOpInterface(), HasParent(ModuleOp), _Callable())
    sym_name: Text = Text()
    function_type: Raw[FunctionType] = Raw(FunctionType)
    body: Body = Body()
    sym_visibility: Text = Text(default="")
    """Empty where the text names none, which means public."""
    arg_attrs: Raw[ArrayAttr[DictionaryAttr] | None] = Raw(ArrayAttr, default=None)
    res_attrs: Raw[ArrayAttr[DictionaryAttr] | None] = Raw(ArrayAttr, default=None)

    @staticmethod
    def declare(
        name: str, inputs: Sequence[Attribute], outputs: Sequence[Attribute] = (), **others: Any
    ) -> "FuncOp":
        """A function with an empty entry block."""
        return FuncOp(
            name, FunctionType.from_lists(inputs, outputs), Region(Block(arg_types=inputs)), **others
        )

    @property
    def is_public(self) -> bool:
        return self.sym_visibility in ("", "public")

    @property
    def args(self) -> tuple[Argument, ...]:
        return self.body.blocks[0].args

    def argument_attribute(self, index: int, key: str) -> Any:
        """The plain value of an argument's attribute, such as `tt.divisibility`, or None."""
        return to_python(self.arg_attrs.data[index].data.get(key)) if self.arg_attrs else None

    def set_argument_attribute(self, index: int, key: str, value: object) -> None:
        each = list(self.arg_attrs or [DictionaryAttr({})] * len(self.function_type.inputs))
        each[index] = DictionaryAttr({**each[index].data, key: to_attribute(value)})
        self.arg_attrs = ArrayAttr(each)

    def verify(self, verify_nested_ops: bool = True) -> None:
        """xDSL's `arith` refuses tensors that MLIR's takes, so those are left to amdgl's verifier."""
        for op in self.walk() if verify_nested_ops else [self]:
            is_stock_arith = not isinstance(op, Op) and op.dialect_name() == "arith"
            if not (is_stock_arith and any(map(is_tensor, op.operand_types))):
                Operation.verify(op, verify_nested_ops=False)


class ReturnOp(Op):
    """Leaves the function."""

    name = "tt.return"
    traits = returns_to(lambda: [FuncOp])
    syntax = "attrs {$srcs : type(srcs)}"
    srcs: Operands = Operands()


class CallOp(Op):
    """Calls a function of the module."""

    name = "tt.call"
    syntax = "$callee ( $args ) attrs : signature"
    callee: Symbol = Symbol()
    args: Operands = Operands()
    result: Results = Results()


class _GridOp(Op):
    traits = PURE
    syntax = "$axis attrs : type(result)"
    axis: Choice = Choice(numbered("x y z"))
    result: Result = Result(like=lambda op: i32)

    @property
    def dimension(self) -> int:
        return "xyz".index(self.axis)


class GetProgramIdOp(_GridOp):
    """This program's index along an axis of the grid."""

    name = "tt.get_program_id"


class GetNumProgramsOp(_GridOp):
    """The size of the grid along an axis."""

    name = "tt.get_num_programs"


class PrintOp(Op):
    """Prints a prefix and each element of the arguments."""

    name = "tt.print"
    traits = traits_def(MemoryWriteEffect(), NoAccess(), OwnLayouts())
    syntax = "$prefix attrs {: $args : type(args)}"
    prefix: Text = Text()
    hex: Boolean = Boolean()
    args: Operands = Operands(kinds.VALUES)
    is_signed: Integers = Integers(key="isSigned")


class AssertOp(Op):
    """Traps, with a message, if any element of the condition is false."""

    name = "tt.assert"
    traits = traits_def(MemoryWriteEffect(), SameLayout())
    syntax = "$condition , $message attrs : type(condition)"
    condition: Operand = Operand(kinds.BOOLS)
    message: Text = Text()


# Elementwise


class IntToPtrOp(ElementwiseOp):
    """Reads 64-bit integers as addresses."""

    name = "tt.int_to_ptr"
    syntax = CONVERSION
    src: Operand = Operand(kinds.I64S)
    result: Result = Result(kinds.POINTERS)


class PtrToIntOp(ElementwiseOp):
    """Reads addresses as 64-bit integers."""

    name = "tt.ptr_to_int"
    syntax = CONVERSION
    src: Operand = Operand(kinds.POINTERS)
    result: Result = Result(kinds.I64S)


class BitcastOp(ElementwiseOp, HasFolderInterface):
    """Reads the same bits as another type of the same width."""

    name = "tt.bitcast"
    syntax = CONVERSION
    src: Operand = Operand(kinds.VALUES)
    result: Result = Result(kinds.VALUES)
    fold = folding.same_type


class FpToFpOp(ElementwiseOp, HasFolderInterface):
    """Converts between float types, 8-bit ones included. Narrowing needs a rounding mode."""

    name = "tt.fp_to_fp"
    syntax = "$src attrs {, rounding = $rounding} : type(src) -> type(result)"
    src: Operand = Operand(kinds.FLOATS)
    result: Result = Result(kinds.FLOATS)
    rounding: Choice = Choice(numbered("rtz rtne"), default=None)

    def fold(self) -> Folded:
        return folding.exact_float(self, folding.number_of(self.src)) or folding.same_type(self)


class ClampFOp(ElementwiseOp):
    """Clamps to [min, max]. A NaN stays one if `propagateNan` is `all`."""

    name = "tt.clampf"
    syntax = "$x , $min , $max , propagateNan = $propagate_nan attrs : type(result)"
    x: Operand = Operand(kinds.FLOATS)
    min: Operand = Operand(like=lambda op: op.x.type)
    max: Operand = Operand(like=lambda op: op.x.type)
    propagate_nan: Choice = Choice({"none": 0, "all": 0xFFFF}, key="propagateNan")
    result: Result = Result(like=lambda op: op.x.type)


class PreciseSqrtOp(ElementwiseOp):
    """The correctly rounded square root."""

    name = "tt.precise_sqrt"
    syntax = "$x attrs : type(x)"
    x: Operand = Operand(kinds.FLOATS)
    result: Result = Result(like=lambda op: op.x.type)


class PreciseDivFOp(ElementwiseOp):
    """The correctly rounded quotient."""

    name = "tt.precise_divf"
    syntax = "$x , $y attrs : type(x)"
    x: Operand = Operand(kinds.FLOATS)
    y: Operand = Operand(like=lambda op: op.x.type)
    result: Result = Result(like=lambda op: op.x.type)


class ApproxDivFOp(ElementwiseOp):
    """A quick f32 quotient, good to about 2 ULP."""

    name = "tt.approx_divf"
    syntax = "$x , $y attrs : type(x)"
    x: Operand = Operand(kinds.FLOATS)
    y: Operand = Operand(like=lambda op: op.x.type)
    result: Result = Result(like=lambda op: op.x.type)


class MulhiUIOp(ElementwiseOp):
    """The high half of an unsigned product."""

    name = "tt.mulhiui"
    syntax = "$x , $y attrs : type(x)"
    x: Operand = Operand(kinds.INTEGERS)
    y: Operand = Operand(like=lambda op: op.x.type)
    result: Result = Result(like=lambda op: op.x.type)


class AddPtrOp(ElementwiseOp, HasFolderInterface):
    """Advances pointers by a signed number of elements."""

    name = "tt.addptr"
    syntax = "$ptr , $offset attrs : type(result) , type(offset)"
    ptr: Operand = Operand(kinds.POINTERS)
    offset: Operand = Operand(kinds.INTEGERS)
    result: Result = Result(like=lambda op: op.ptr.type)

    def fold(self) -> Folded:
        return [self.ptr] if folding.equals(self.offset, 0) else None


class ExternElementwiseOp(ElementwiseOp):
    """Calls a function of the device library, such as `__ocml_pow_f32`, on each element."""

    name = "tt.extern_elementwise"
    traits = traits_def(WritesIf(lambda op: not op.pure))
    syntax = "$srcs attrs : signature"
    srcs: Operands = Operands(kinds.VALUES)
    result: Result = Result(kinds.VALUES)
    libname: Text = Text()
    libpath: Text = Text()
    symbol: Text = Text()
    pure: Boolean = Boolean()


class ElementwiseInlineAsmOp(ElementwiseOp):
    """Runs inline assembly on `packed_element` elements at a time."""

    name = "tt.elementwise_inline_asm"
    traits = traits_def(WritesIf(lambda op: not op.pure))
    syntax = "$asm_string attrs {$args : type(args)} -> type(result)"
    args: Operands = Operands(kinds.VALUES)
    result: Results = Results(kinds.VALUES)
    asm_string: Text = Text()
    constraints: Text = Text()
    pure: Boolean = Boolean()
    packed_element: Integer = Integer()


class MapElementwiseOp(Op):
    """Runs a scalar region, which may branch, on `pack` elements at a time."""

    name = "tt.map_elementwise"
    traits = traits_def(RecursiveMemoryEffect(), SameLayout())
    srcs: Operands = Operands(kinds.TENSOR)
    pack: Integer = Integer()
    result: Results = Results(kinds.TENSOR)
    scalar_op: Body = Body()


class MapElementwiseReturnOp(Op):
    """Gives the elements that `tt.map_elementwise` computed."""

    name = "tt.map_elementwise.return"
    traits = returns_to(lambda: [MapElementwiseOp])
    syntax = "attrs {$values : type(values)}"
    values: Operands = Operands()


# Shapes


class MakeRangeOp(Op, HasFolderInterface):
    """The integers from `start` up to, but not including, `end`."""

    name = "tt.make_range"
    traits = REPEATABLE
    syntax = "attrs : type(result)"
    start: Integer = Integer()
    end: Integer = Integer()
    result: Result = Result(kinds.tensor_of("i32"))

    def fold(self) -> Folded:
        return folding.to_constant(self, self.start) if self.end == self.start + 1 else None


class SplatOp(Op, HasFolderInterface):
    """A tensor with one value in every element."""

    name = "tt.splat"
    traits = REPEATABLE
    syntax = CONVERSION
    src: Operand = Operand(like=lambda op: element_type(op.result.type))
    result: Result = Result(kinds.TENSOR)
    fold = folding.uniform


class UnsplatOp(Op, HasFolderInterface):
    """The only element of a tensor."""

    name = "tt.unsplat"
    traits = traits_def(Pure(), SameLayout())
    syntax = "$src attrs : type(src)"
    src: Operand = Operand(kinds.TENSOR)
    result: Result = Result(like=lambda op: element_type(op.src.type))
    fold = folding.uniform


class ExpandDimsOp(RearrangingOp, HasFolderInterface):
    """Inserts a dimension of size 1. The source's encoding is a slice of the result's."""

    name = "tt.expand_dims"
    widens = True
    syntax = CONVERSION
    src: Operand = Operand(kinds.TENSOR)
    axis: Integer = Integer()
    result: Result = Result(kinds.TENSOR, like=lambda op: inference.expanded(op.src.type, op.axis))
    fold = folding.uniform

    def result_encoding(self, operand: DistributedEncoding, shape: Shape) -> DistributedEncoding | None:
        return inference.unsliced(operand, self.axis)

    def operand_encoding(self, result: DistributedEncoding, shape: Shape) -> DistributedEncoding | None:
        return SliceEncoding(self.axis, result)


class BroadcastOp(RearrangingOp, HasFolderInterface):
    """Repeats a tensor along its dimensions of size 1."""

    name = "tt.broadcast"
    widens = True
    syntax = CONVERSION
    src: Operand = Operand(kinds.TENSOR)
    result: Result = Result(kinds.TENSOR)
    fold = folding.uniform_or_same_type


class ReshapeOp(RearrangingOp, HasFolderInterface):
    """The same elements in another shape, in row-major order unless `allow_reorder`."""

    name = "tt.reshape"
    syntax = """$src {allow_reorder $allow_reorder} {efficient_layout $efficient_layout} attrs
        : type(src) -> type(result)"""
    src: Operand = Operand(kinds.TENSOR)
    result: Result = Result(kinds.TENSOR)
    allow_reorder: Flag = Flag()
    efficient_layout: Flag = Flag()
    fold = folding.uniform_or_same_type

    def result_encoding(self, operand: DistributedEncoding, shape: Shape) -> DistributedEncoding | None:
        return inference.reshaped(operand, shape, shape_of(self.result.type))

    def operand_encoding(self, result: DistributedEncoding, shape: Shape) -> DistributedEncoding | None:
        return inference.reshaped(result, shape, shape_of(self.src.type))


class TransOp(RearrangingOp, HasFolderInterface):
    """Permutes dimensions. No element moves: the result's encoding is the source's, permuted."""

    name = "tt.trans"
    syntax = CONVERSION
    src: Operand = Operand(kinds.TENSOR)
    order: Integers = Integers()
    result: Result = Result(kinds.TENSOR)
    fold = folding.uniform

    def result_encoding(self, operand: DistributedEncoding, shape: Shape) -> DistributedEncoding | None:
        return inference.transposed(operand, shape, self.order)

    def operand_encoding(self, result: DistributedEncoding, shape: Shape) -> DistributedEncoding | None:
        return inference.transposed(result, shape, [self.order.index(dim) for dim in range(len(shape))])


class JoinOp(RearrangingOp):
    """Pairs two tensors along a new last dimension of size 2."""

    name = "tt.join"
    syntax = "$lhs , $rhs attrs : type(lhs) -> type(result)"
    lhs: Operand = Operand(kinds.TENSOR)
    rhs: Operand = Operand(like=lambda op: op.lhs.type)
    result: Result = Result(kinds.TENSOR)

    def result_encoding(self, operand: DistributedEncoding, shape: Shape) -> DistributedEncoding | None:
        return inference.joined(operand, shape)

    def operand_encoding(self, result: DistributedEncoding, shape: Shape) -> DistributedEncoding | None:
        return inference.split(result, shape)


class CatOp(Op):
    """The elements of two tensors in one, in no particular order."""

    name = "tt.cat"
    traits = PURE
    syntax = "$lhs , $rhs attrs : type(lhs) -> type(result)"
    lhs: Operand = Operand(kinds.TENSOR)
    rhs: Operand = Operand(like=lambda op: op.lhs.type)
    result: Result = Result(kinds.TENSOR)


class SplitOp(RearrangingOp):
    """Separates a last dimension of size 2, whose pairs each lie in one thread."""

    name = "tt.split"
    syntax = "$src attrs : type(src) -> type(out_lhs)"
    src: Operand = Operand(kinds.TENSOR)
    out_lhs: Result = Result(kinds.TENSOR)
    out_rhs: Result = Result(like=lambda op: op.out_lhs.type)

    def result_encoding(self, operand: DistributedEncoding, shape: Shape) -> DistributedEncoding | None:
        return inference.split(operand, shape)

    def operand_encoding(self, result: DistributedEncoding, shape: Shape) -> DistributedEncoding | None:
        return inference.joined(result, shape)


# Global memory

_READS_ATOMICALLY = traits_def(Reads("ptr", elementwise=True), MemoryWriteEffect())
"""It orders other accesses, so it may be merged or dropped no more than a write."""


class LoadOp(Op):
    """Loads through pointers. Where the mask is false, the result is `other`, or zero without one."""

    name = "tt.load"
    traits = traits_def(
        Reads("ptr", elementwise=True),
        WritesIf(lambda op: op.is_volatile),
        SameLayoutIfSmall(repeatable=True),
    )
    syntax = "$ptr {, $mask} {, $other} cache attrs : type(ptr)"
    ptr: Operand = Operand(kinds.POINTERS)
    mask: OptionalOperand = OptionalOperand(like=lambda op: mask_like(op.ptr.type))
    other: OptionalOperand = OptionalOperand(like=lambda op: pointee_like(op.ptr.type))
    result: Result = Result(like=lambda op: pointee_like(op.ptr.type))
    cache_policy: CacheHints = CacheHints()
    is_volatile: Boolean = Boolean(default=False, key="isVolatile")


class StoreOp(Op):
    """Stores through pointers, where the mask is true."""

    name = "tt.store"
    traits = traits_def(Writes("ptr", elementwise=True), SameLayoutIfSmall())
    syntax = "$ptr , $value {, $mask} cache attrs : type(ptr)"
    ptr: Operand = Operand(kinds.POINTERS)
    value: Operand = Operand(like=lambda op: pointee_like(op.ptr.type))
    mask: OptionalOperand = OptionalOperand(like=lambda op: mask_like(op.ptr.type))
    cache_policy: CacheHints = CacheHints()
    ignore_cta: Flag = Flag()


class AtomicRMWOp(Op):
    """Combines values into memory atomically, and gives what was there."""

    name = "tt.atomic_rmw"
    traits = traits_def(Updates("ptr", elementwise=True))
    syntax = "$atomic_rmw_op , $sem , $scope , $ptr , $val {, $mask} attrs : signature"
    atomic_rmw_op: Choice = Choice(RMW_OPERATIONS)
    ptr: Operand = Operand(kinds.POINTERS)
    val: Operand = Operand(like=lambda op: pointee_like(op.ptr.type))
    mask: OptionalOperand = OptionalOperand(like=lambda op: mask_like(op.ptr.type))
    sem: Choice = Choice(SEMANTICS)
    scope: Choice = Choice(SCOPES)
    result: Result = Result(like=lambda op: op.val.type)


class AtomicCASOp(Op):
    """Stores `val` where memory equals `cmp`, atomically, and gives what was there."""

    name = "tt.atomic_cas"
    traits = traits_def(Updates("ptr", elementwise=True))
    syntax = "$sem , $scope , $ptr , $cmp , $val attrs : signature"
    ptr: Operand = Operand(kinds.POINTERS)
    cmp: Operand = Operand(like=lambda op: pointee_like(op.ptr.type))
    val: Operand = Operand(like=lambda op: pointee_like(op.ptr.type))
    sem: Choice = Choice(SEMANTICS)
    scope: Choice = Choice(SCOPES)
    result: Result = Result(like=lambda op: op.val.type)


class AtomicLoadOp(Op):
    """Loads atomically, where the mask is true."""

    name = "tt.atomic_load"
    traits = _READS_ATOMICALLY
    syntax = "$sem , $scope , $ptr {, $mask} attrs : signature"
    ptr: Operand = Operand(kinds.POINTERS)
    mask: OptionalOperand = OptionalOperand(like=lambda op: mask_like(op.ptr.type))
    sem: Choice = Choice(SEMANTICS)
    scope: Choice = Choice(SCOPES)
    result: Result = Result(like=lambda op: pointee_like(op.ptr.type))


class AtomicStoreOp(Op):
    """Stores atomically, where the mask is true."""

    name = "tt.atomic_store"
    traits = traits_def(Writes("ptr", elementwise=True))
    syntax = "$sem , $scope , $ptr , $value {, $mask} attrs : type(ptr)"
    ptr: Operand = Operand(kinds.POINTERS)
    value: Operand = Operand(like=lambda op: pointee_like(op.ptr.type))
    mask: OptionalOperand = OptionalOperand(like=lambda op: mask_like(op.ptr.type))
    sem: Choice = Choice(SEMANTICS)
    scope: Choice = Choice(SCOPES)


class AtomicPollOp(Op):
    """Loads until memory equals `expected`, or `timeout` nanoseconds pass. The result says whether it did."""

    name = "tt.atomic_poll"
    traits = _READS_ATOMICALLY
    syntax = """$sem , $scope , $ptr , $expected {timeout $timeout} attrs
        : type(ptr) , type(expected) -> type(result)"""
    ptr: Operand = Operand(kinds.POINTERS)
    expected: Operand = Operand(kinds.INTEGERS, like=lambda op: pointee_like(op.ptr.type))
    timeout: OptionalOperand = OptionalOperand(kinds.I64)
    sem: Choice = Choice(SEMANTICS)
    scope: Choice = Choice(SCOPES)
    result: Result = Result(like=lambda op: mask_like(op.ptr.type))


# Descriptors


class MakeTensorDescOp(Op):
    """Describes a strided tensor in global memory. Reads past its shape give the padding."""

    name = "tt.make_tensor_descriptor"
    traits = PURE
    syntax = "$base , [ $shape ] , [ $strides ] attrs : short(base) , short(result)"
    irdl_options = (SameVariadicOperandSize(),)
    base: Operand = Operand(kinds.POINTER)
    shape: Operands = Operands(kinds.I32)
    strides: Operands = Operands(kinds.I64)
    result: Result = Result(kinds.DESCRIPTOR)
    padding: Choice = Choice(numbered("zero nan", 1), default="zero")


class DescriptorLoadOp(Op):
    """Loads the block that starts at the indices."""

    name = "tt.descriptor_load"
    traits = traits_def(Reads("desc"), SameLayout())
    syntax = "$desc [ $indices ] cache attrs : type(desc) -> type(result)"
    desc: Operand = Operand(kinds.DESCRIPTOR)
    indices: Operands = Operands(kinds.I32)
    result: Result = Result(kinds.TENSOR)
    cache_policy: CacheHints = CacheHints()


class DescriptorStoreOp(Op):
    """Stores the block that starts at the indices, as far as it lies inside the tensor."""

    name = "tt.descriptor_store"
    traits = traits_def(Writes("desc"), SameLayout())
    syntax = "$desc [ $indices ] , $src attrs : type(desc) , type(src)"
    desc: Operand = Operand(kinds.DESCRIPTOR)
    src: Operand = Operand(kinds.TENSOR)
    indices: Operands = Operands(kinds.I32)


class DescriptorReduceOp(Op):
    """Combines a block into memory atomically."""

    name = "tt.descriptor_reduce"
    traits = traits_def(Updates("desc"), SameLayout())
    syntax = "$kind , $desc [ $indices ] , $src attrs : type(desc) , type(src)"
    kind: Choice = Choice(numbered("add min max inc dec and or xor", 1))
    desc: Operand = Operand(kinds.DESCRIPTOR)
    src: Operand = Operand(kinds.TENSOR)
    indices: Operands = Operands(kinds.I32)


class DescriptorGatherOp(Op):
    """Loads the rows `x_offsets`, each from column `y_offset` on."""

    name = "tt.descriptor_gather"
    traits = traits_def(Reads("desc"), OwnLayouts())
    syntax = "$desc [ $x_offsets , $y_offset ] attrs : signature"
    desc: Operand = Operand(kinds.DESCRIPTOR)
    x_offsets: Operand = Operand(kinds.tensor_of("i16", "i32"))
    y_offset: Operand = Operand(kinds.I32)
    result: Result = Result(kinds.TENSOR)


class DescriptorScatterOp(Op):
    """Stores to the rows `x_offsets`, each from column `y_offset` on."""

    name = "tt.descriptor_scatter"
    traits = traits_def(Writes("desc"), OwnLayouts())
    syntax = """$desc [ $x_offsets , $y_offset ] , $src attrs
        : type(desc) , type(x_offsets) , type(y_offset) , type(src)"""
    desc: Operand = Operand(kinds.DESCRIPTOR)
    x_offsets: Operand = Operand(kinds.tensor_of("i16", "i32"))
    y_offset: Operand = Operand(kinds.I32)
    src: Operand = Operand(kinds.TENSOR)


DescriptorLoad = DescriptorLoadOp | DescriptorGatherOp
DescriptorStore = DescriptorStoreOp | DescriptorScatterOp
DescriptorAccess = DescriptorLoad | DescriptorStore
RowAccess = DescriptorGatherOp | DescriptorScatterOp


# Across elements


class DotOp(Op):
    """The matrix product `a @ b + c`, batched at rank 3."""

    name = "tt.dot"
    traits = PURE
    syntax = "$a , $b , $c {, inputPrecision = $input_precision} attrs : type(a) * type(b) -> type(d)"
    a: Operand = Operand(kinds.NUMBER_TENSOR)
    b: Operand = Operand(kinds.NUMBER_TENSOR)
    c: Operand = Operand(kinds.NUMBER_TENSOR)
    d: Result = Result(like=lambda op: op.c.type)
    input_precision: Choice = Choice(
        numbered("tf32 tf32x3 ieee bf16x3 bf16x6"), default="ieee", key="inputPrecision"
    )
    max_num_imprecise_acc: Integer = Integer(default=0, key="maxNumImpreciseAcc")


class DotScaledOp(Op):
    """A matrix product of microscaled operands: each group of elements along K shares a scale."""

    name = "tt.dot_scaled"
    traits = PURE
    syntax = """$a {scale $a_scale} , $b {scale $b_scale} , $c lhs = $a_elem_type rhs = $b_elem_type attrs
        : type(a) {, type(a_scale)} * type(b) {, type(b_scale)} -> type(d)"""
    a: Operand = Operand(kinds.FLOAT_OR_BYTE_TENSOR)
    b: Operand = Operand(kinds.FLOAT_OR_BYTE_TENSOR)
    c: Operand = Operand(kinds.FLOAT_TENSOR)
    a_scale: OptionalOperand = OptionalOperand(kinds.FLOAT_OR_BYTE_TENSOR)
    b_scale: OptionalOperand = OptionalOperand(kinds.FLOAT_OR_BYTE_TENSOR)
    a_elem_type: Choice = Choice(SCALED_TYPES)
    b_elem_type: Choice = Choice(SCALED_TYPES)
    fast_math: Boolean = Boolean(key="fastMath")
    d: Result = Result(like=lambda op: op.c.type)
    lhs_k_pack: Boolean = Boolean(default=True)
    rhs_k_pack: Boolean = Boolean(default=True)


Dot = DotOp | DotScaledOp


class ReduceOp(InfersLayouts):
    """Combines along an axis. The region takes one element of each source, then another of each."""

    name = "tt.reduce"
    traits = traits_def(Pure(), SameLayout(("srcs",)))
    srcs: Operands = Operands(kinds.TENSOR)
    axis: Integer = Integer()
    combine_op: Body = Body()
    result: Results = Results(like=lambda op: [inference.reduced(src.type, op.axis) for src in op.srcs])

    def result_encoding(self, operand: DistributedEncoding, shape: Shape) -> DistributedEncoding | None:
        return SliceEncoding(self.axis, operand) if len(shape) > 1 else None

    def operand_encoding(self, result: DistributedEncoding, shape: Shape) -> DistributedEncoding | None:
        return inference.unsliced(result, self.axis)


class ReduceReturnOp(Op):
    """Gives the combined elements of a reduction."""

    name = "tt.reduce.return"
    traits = returns_to(lambda: [ReduceOp])
    syntax = "$values attrs : type(values)"
    values: Operands = Operands()


class ScanOp(Op):
    """The inclusive prefixes along an axis, under the region's associative operation."""

    name = "tt.scan"
    traits = traits_def(Pure(), SameLayout())
    srcs: Operands = Operands(kinds.TENSOR)
    axis: Integer = Integer()
    reverse: Boolean = Boolean()
    combine_op: Body = Body()
    result: Results = Results(like=lambda op: [src.type for src in op.srcs])


class ScanReturnOp(Op):
    """Gives the combined elements of a scan."""

    name = "tt.scan.return"
    traits = returns_to(lambda: [ScanOp])
    syntax = "$values attrs : type(values)"
    values: Operands = Operands()


class HistogramOp(Op):
    """Counts how often each of 0, 1, 2... occurs."""

    name = "tt.histogram"
    traits = traits_def(Pure(), SameLayout(("src mask", "result")))
    syntax = "$src {, $mask} attrs : type(src) -> type(result)"
    src: Operand = Operand(kinds.INTEGER_TENSOR)
    result: Result = Result(kinds.INTEGER_TENSOR)
    mask: OptionalOperand = OptionalOperand(like=lambda op: mask_like(op.src.type))


class GatherOp(Op):
    """Picks elements along an axis, as NumPy's `take_along_axis` does."""

    name = "tt.gather"
    traits = traits_def(Pure(), SameLayout(("src", "indices result"), unless=lambda op: op.efficient_layout))
    syntax = "$src [ $indices ] attrs : signature"
    src: Operand = Operand(kinds.TENSOR)
    indices: Operand = Operand(kinds.INTEGER_TENSOR)
    axis: Integer = Integer()
    result: Result = Result(like=lambda op: with_element(op.indices.type, element_type(op.src.type)))
    efficient_layout: Flag = Flag()


DIALECT = dialect("tt", globals(), PointerType, TensorDescType, CachePolicyAttr)
