"""The `tt` dialect: Triton's operations on tensors and pointers, whatever their layout."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import DictionaryAttr, FunctionType, i32
from xdsl.ir import Attribute, Block, BlockArgument, Region
from xdsl.traits import IsolatedFromAbove, SymbolOpInterface

from amdgl.dialects import inference, kinds
from amdgl.dialects.attributes import to_attribute, to_python
from amdgl.dialects.fields import (
    Body,
    Boolean,
    CacheHints,
    Choice,
    Flag,
    Integer,
    Integers,
    Operand,
    Operands,
    OptionalOperand,
    Property,
    Result,
    Results,
    Symbol,
    Text,
    numbered,
)
from amdgl.dialects.op import (
    EFFECTS_OF_BODY,
    PURE,
    READS,
    READS_AND_WRITES,
    TERMINATOR,
    WRITES,
    ElementwiseOp,
    Op,
    WritesIf,
    dialect,
    traits_of,
)
from amdgl.dialects.types import PointerType as PointerType
from amdgl.dialects.types import TensorDescType as TensorDescType
from amdgl.dialects.types import element_type, mask_like, pointee_like, with_element

SEMANTICS = numbered("relaxed acquire release acq_rel", 1)
SCOPES = numbered("gpu cta sys", 1)
RMW_OPERATIONS = numbered("and or xor add fadd max min umax umin exch", 1)
SCALED_TYPES = numbered("e4m3 e5m2 e2m3 e3m2 e2m1 bf16 fp16")
CONVERSION = "$src attrs : type(src) -> type(result)"

# Functions


class FuncOp(Op):
    """A function. A public one is a kernel; a private one is called by others."""

    name = "tt.func"
    traits = traits_of(IsolatedFromAbove(), SymbolOpInterface())
    parents = ("builtin.module",)
    sym_name = Text()
    function_type = Property[FunctionType]()
    body = Body()
    sym_visibility = Text("")
    """Empty where the text names none, which means public."""
    arg_attrs = Property[Any](None)
    res_attrs = Property[Any](None)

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
    def args(self) -> tuple[BlockArgument[Any], ...]:
        return self.body.blocks[0].args

    def argument_attribute(self, index: int, key: str) -> Any:
        """The plain value of an argument's attribute, such as `tt.divisibility`, or None."""
        return to_python(self.arg_attrs.data[index].data.get(key)) if self.arg_attrs else None

    def set_argument_attribute(self, index: int, key: str, value: Any) -> None:
        each = list(self.arg_attrs or [DictionaryAttr({})] * len(self.function_type.inputs))
        each[index] = {**each[index].data, key: value}
        self.arg_attrs = to_attribute(each)


class ReturnOp(Op):
    """Leaves the function."""

    name = "tt.return"
    traits = TERMINATOR
    parents = ("tt.func",)
    syntax = "attrs {$srcs : type(srcs)}"
    srcs = Operands()


class CallOp(Op):
    """Calls a function of the module."""

    name = "tt.call"
    syntax = "$callee ( $args ) attrs : signature"
    callee = Symbol()
    args = Operands()
    result = Results()


class _GridOp(Op):
    traits = PURE
    syntax = "$axis attrs : type(result)"
    axis = Choice(numbered("x y z"))
    result = Result(like=lambda op: i32)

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
    traits = WRITES
    syntax = "$prefix attrs {: $args : type(args)}"
    prefix = Text()
    hex = Boolean()
    args = Operands(kinds.VALUES)
    is_signed = Integers(key="isSigned")


class AssertOp(Op):
    """Traps, with a message, if any element of the condition is false."""

    name = "tt.assert"
    traits = WRITES
    syntax = "$condition , $message attrs : type(condition)"
    condition = Operand(kinds.BOOLS)
    message = Text()


# Elementwise


class IntToPtrOp(ElementwiseOp):
    """Reads 64-bit integers as addresses."""

    name = "tt.int_to_ptr"
    syntax = CONVERSION
    src = Operand(kinds.I64S)
    result = Result(kinds.POINTERS)


class PtrToIntOp(ElementwiseOp):
    """Reads addresses as 64-bit integers."""

    name = "tt.ptr_to_int"
    syntax = CONVERSION
    src = Operand(kinds.POINTERS)
    result = Result(kinds.I64S)


class BitcastOp(ElementwiseOp):
    """Reads the same bits as another type of the same width."""

    name = "tt.bitcast"
    syntax = CONVERSION
    src = Operand(kinds.VALUES)
    result = Result(kinds.VALUES)


class FpToFpOp(ElementwiseOp):
    """Converts between float types, 8-bit ones included. Narrowing needs a rounding mode."""

    name = "tt.fp_to_fp"
    syntax = "$src attrs {, rounding = $rounding} : type(src) -> type(result)"
    src = Operand(kinds.FLOATS)
    result = Result(kinds.FLOATS)
    rounding = Choice(numbered("rtz rtne"), None)


class ClampFOp(ElementwiseOp):
    """Clamps to [min, max]. A NaN stays one if `propagateNan` is `all`."""

    name = "tt.clampf"
    syntax = "$x , $min , $max , propagateNan = $propagate_nan attrs : type(result)"
    x = Operand(kinds.FLOATS)
    min = Operand(like=lambda op: op.x.type)
    max = Operand(like=lambda op: op.x.type)
    propagate_nan = Choice({"none": 0, "all": 0xFFFF}, key="propagateNan")
    result = Result(like=lambda op: op.x.type)


class PreciseSqrtOp(ElementwiseOp):
    """The correctly rounded square root."""

    name = "tt.precise_sqrt"
    syntax = "$x attrs : type(x)"
    x = Operand(kinds.FLOATS)
    result = Result(like=lambda op: op.x.type)


class PreciseDivFOp(ElementwiseOp):
    """The correctly rounded quotient."""

    name = "tt.precise_divf"
    syntax = "$x , $y attrs : type(x)"
    x = Operand(kinds.FLOATS)
    y = Operand(like=lambda op: op.x.type)
    result = Result(like=lambda op: op.x.type)


class ApproxDivFOp(ElementwiseOp):
    """A quick f32 quotient, good to about 2 ULP."""

    name = "tt.approx_divf"
    syntax = "$x , $y attrs : type(x)"
    x = Operand(kinds.FLOATS)
    y = Operand(like=lambda op: op.x.type)
    result = Result(like=lambda op: op.x.type)


class MulhiUIOp(ElementwiseOp):
    """The high half of an unsigned product."""

    name = "tt.mulhiui"
    syntax = "$x , $y attrs : type(x)"
    x = Operand(kinds.INTEGERS)
    y = Operand(like=lambda op: op.x.type)
    result = Result(like=lambda op: op.x.type)


class AddPtrOp(ElementwiseOp):
    """Advances pointers by a signed number of elements."""

    name = "tt.addptr"
    syntax = "$ptr , $offset attrs : type(result) , type(offset)"
    ptr = Operand(kinds.POINTERS)
    offset = Operand(kinds.INTEGERS)
    result = Result(like=lambda op: op.ptr.type)


class ExternElementwiseOp(ElementwiseOp):
    """Calls a function of the device library, such as `__ocml_pow_f32`, on each element."""

    name = "tt.extern_elementwise"
    traits = traits_of(WritesIf(lambda op: not op.pure))
    syntax = "$srcs attrs : signature"
    srcs = Operands(kinds.VALUES)
    result = Result(kinds.VALUES)
    libname = Text()
    libpath = Text()
    symbol = Text()
    pure = Boolean()


class ElementwiseInlineAsmOp(ElementwiseOp):
    """Runs inline assembly on `packed_element` elements at a time."""

    name = "tt.elementwise_inline_asm"
    traits = traits_of(WritesIf(lambda op: not op.pure))
    syntax = "$asm_string attrs {$args : type(args)} -> type(result)"
    args = Operands(kinds.VALUES)
    result = Results(kinds.VALUES)
    asm_string = Text()
    constraints = Text()
    pure = Boolean()
    packed_element = Integer()


class MapElementwiseOp(Op):
    """Runs a scalar region, which may branch, on `pack` elements at a time."""

    name = "tt.map_elementwise"
    traits = EFFECTS_OF_BODY
    srcs = Operands(kinds.TENSOR)
    pack = Integer()
    result = Results(kinds.TENSOR)
    scalar_op = Body()


class MapElementwiseReturnOp(Op):
    """Gives the elements that `tt.map_elementwise` computed."""

    name = "tt.map_elementwise.return"
    traits = TERMINATOR
    parents = ("tt.map_elementwise",)
    syntax = "attrs {$values : type(values)}"
    values = Operands()


# Shapes


class MakeRangeOp(Op):
    """The integers from `start` up to, but not including, `end`."""

    name = "tt.make_range"
    traits = PURE
    syntax = "attrs : type(result)"
    start = Integer()
    end = Integer()
    result = Result(kinds.tensor_of("i32"))


class SplatOp(Op):
    """A tensor with one value in every element."""

    name = "tt.splat"
    traits = PURE
    syntax = CONVERSION
    src = Operand(like=lambda op: element_type(op.result.type))
    result = Result(kinds.TENSOR)


class UnsplatOp(Op):
    """The only element of a tensor."""

    name = "tt.unsplat"
    traits = PURE
    syntax = "$src attrs : type(src)"
    src = Operand(kinds.TENSOR)
    result = Result(like=lambda op: element_type(op.src.type))


class ExpandDimsOp(Op):
    """Inserts a dimension of size 1. The source's encoding is a slice of the result's."""

    name = "tt.expand_dims"
    traits = PURE
    syntax = CONVERSION
    src = Operand(kinds.TENSOR)
    axis = Integer()
    result = Result(kinds.TENSOR, like=lambda op: inference.expanded(op.src.type, op.axis))


class BroadcastOp(Op):
    """Repeats a tensor along its dimensions of size 1."""

    name = "tt.broadcast"
    traits = PURE
    syntax = CONVERSION
    src = Operand(kinds.TENSOR)
    result = Result(kinds.TENSOR)


class ReshapeOp(Op):
    """The same elements in another shape, in row-major order unless `allow_reorder`."""

    name = "tt.reshape"
    traits = PURE
    syntax = """$src {allow_reorder $allow_reorder} {efficient_layout $efficient_layout} attrs
        : type(src) -> type(result)"""
    src = Operand(kinds.TENSOR)
    result = Result(kinds.TENSOR)
    allow_reorder = Flag()
    efficient_layout = Flag()


class TransOp(Op):
    """Permutes dimensions. No element moves: the result's encoding is the source's, permuted."""

    name = "tt.trans"
    traits = PURE
    syntax = CONVERSION
    src = Operand(kinds.TENSOR)
    order = Integers()
    result = Result(kinds.TENSOR)


class JoinOp(Op):
    """Pairs two tensors along a new last dimension of size 2."""

    name = "tt.join"
    traits = PURE
    syntax = "$lhs , $rhs attrs : type(lhs) -> type(result)"
    lhs = Operand(kinds.TENSOR)
    rhs = Operand(like=lambda op: op.lhs.type)
    result = Result(kinds.TENSOR)


class CatOp(Op):
    """The elements of two tensors in one, in no particular order."""

    name = "tt.cat"
    traits = PURE
    syntax = "$lhs , $rhs attrs : type(lhs) -> type(result)"
    lhs = Operand(kinds.TENSOR)
    rhs = Operand(like=lambda op: op.lhs.type)
    result = Result(kinds.TENSOR)


class SplitOp(Op):
    """Separates a last dimension of size 2, whose pairs each lie in one thread."""

    name = "tt.split"
    traits = PURE
    syntax = "$src attrs : type(src) -> type(out_lhs)"
    src = Operand(kinds.TENSOR)
    out_lhs = Result(kinds.TENSOR)
    out_rhs = Result(like=lambda op: op.out_lhs.type)


# Global memory


class LoadOp(Op):
    """Loads through pointers. Where the mask is false, the result is `other`, or undefined without one."""

    name = "tt.load"
    traits = traits_of(WritesIf(lambda op: op.is_volatile, reads=True))
    syntax = "$ptr {, $mask} {, $other} cache attrs : type(ptr)"
    ptr = Operand(kinds.POINTERS)
    mask = OptionalOperand(like=lambda op: mask_like(op.ptr.type))
    other = OptionalOperand(like=lambda op: pointee_like(op.ptr.type))
    result = Result(like=lambda op: pointee_like(op.ptr.type))
    cache_policy = CacheHints()
    is_volatile = Boolean(False, "isVolatile")


class StoreOp(Op):
    """Stores through pointers, where the mask is true."""

    name = "tt.store"
    traits = WRITES
    syntax = "$ptr , $value {, $mask} cache attrs : type(ptr)"
    ptr = Operand(kinds.POINTERS)
    value = Operand(like=lambda op: pointee_like(op.ptr.type))
    mask = OptionalOperand(like=lambda op: mask_like(op.ptr.type))
    cache_policy = CacheHints()
    ignore_cta = Flag()


class AtomicRMWOp(Op):
    """Combines values into memory atomically, and gives what was there."""

    name = "tt.atomic_rmw"
    traits = READS_AND_WRITES
    syntax = "$atomic_rmw_op , $sem , $scope , $ptr , $val {, $mask} attrs : signature"
    atomic_rmw_op = Choice(RMW_OPERATIONS)
    ptr = Operand(kinds.POINTERS)
    val = Operand(like=lambda op: pointee_like(op.ptr.type))
    mask = OptionalOperand(like=lambda op: mask_like(op.ptr.type))
    sem = Choice(SEMANTICS)
    scope = Choice(SCOPES)
    result = Result(like=lambda op: op.val.type)


class AtomicCASOp(Op):
    """Stores `val` where memory equals `cmp`, atomically, and gives what was there."""

    name = "tt.atomic_cas"
    traits = READS_AND_WRITES
    syntax = "$sem , $scope , $ptr , $cmp , $val attrs : signature"
    ptr = Operand(kinds.POINTERS)
    cmp = Operand(like=lambda op: pointee_like(op.ptr.type))
    val = Operand(like=lambda op: pointee_like(op.ptr.type))
    sem = Choice(SEMANTICS)
    scope = Choice(SCOPES)
    result = Result(like=lambda op: op.val.type)


class AtomicLoadOp(Op):
    """Loads atomically, where the mask is true."""

    name = "tt.atomic_load"
    traits = READS_AND_WRITES
    syntax = "$sem , $scope , $ptr {, $mask} attrs : signature"
    ptr = Operand(kinds.POINTERS)
    mask = OptionalOperand(like=lambda op: mask_like(op.ptr.type))
    sem = Choice(SEMANTICS)
    scope = Choice(SCOPES)
    result = Result(like=lambda op: pointee_like(op.ptr.type))


class AtomicStoreOp(Op):
    """Stores atomically, where the mask is true."""

    name = "tt.atomic_store"
    traits = READS_AND_WRITES
    syntax = "$sem , $scope , $ptr , $value {, $mask} attrs : type(ptr)"
    ptr = Operand(kinds.POINTERS)
    value = Operand(like=lambda op: pointee_like(op.ptr.type))
    mask = OptionalOperand(like=lambda op: mask_like(op.ptr.type))
    sem = Choice(SEMANTICS)
    scope = Choice(SCOPES)


class AtomicPollOp(Op):
    """Loads until memory equals `expected`, or `timeout` nanoseconds pass. The result says whether it did."""

    name = "tt.atomic_poll"
    traits = READS_AND_WRITES
    syntax = """$sem , $scope , $ptr , $expected {timeout $timeout} attrs
        : type(ptr) , type(expected) -> type(result)"""
    ptr = Operand(kinds.POINTERS)
    expected = Operand(kinds.INTEGERS, like=lambda op: pointee_like(op.ptr.type))
    timeout = OptionalOperand(kinds.I64)
    sem = Choice(SEMANTICS)
    scope = Choice(SCOPES)
    result = Result(like=lambda op: mask_like(op.ptr.type))


# Descriptors


class MakeTensorDescOp(Op):
    """Describes a strided tensor in global memory. Reads past its shape give the padding."""

    name = "tt.make_tensor_descriptor"
    traits = PURE
    syntax = "$base , [ $shape ] , [ $strides ] attrs : short(base) , short(result)"
    equal_operand_groups = True
    base = Operand(kinds.POINTER)
    shape = Operands(kinds.I32)
    strides = Operands(kinds.I64)
    result = Result(kinds.DESCRIPTOR)
    padding = Choice(numbered("zero nan", 1), "zero")


class DescriptorLoadOp(Op):
    """Loads the block that starts at the indices."""

    name = "tt.descriptor_load"
    traits = READS
    syntax = "$desc [ $indices ] cache attrs : type(desc) -> type(result)"
    desc = Operand(kinds.DESCRIPTOR)
    indices = Operands(kinds.I32)
    result = Result(kinds.TENSOR)
    cache_policy = CacheHints()


class DescriptorStoreOp(Op):
    """Stores the block that starts at the indices, as far as it lies inside the tensor."""

    name = "tt.descriptor_store"
    traits = READS_AND_WRITES
    syntax = "$desc [ $indices ] , $src attrs : type(desc) , type(src)"
    desc = Operand(kinds.DESCRIPTOR)
    src = Operand(kinds.TENSOR)
    indices = Operands(kinds.I32)


class DescriptorReduceOp(Op):
    """Combines a block into memory atomically."""

    name = "tt.descriptor_reduce"
    traits = READS_AND_WRITES
    syntax = "$kind , $desc [ $indices ] , $src attrs : type(desc) , type(src)"
    kind = Choice(numbered("add min max inc dec and or xor", 1))
    desc = Operand(kinds.DESCRIPTOR)
    src = Operand(kinds.TENSOR)
    indices = Operands(kinds.I32)


class DescriptorGatherOp(Op):
    """Loads the rows `x_offsets`, each from column `y_offset` on."""

    name = "tt.descriptor_gather"
    traits = READS
    syntax = "$desc [ $x_offsets , $y_offset ] attrs : signature"
    desc = Operand(kinds.DESCRIPTOR)
    x_offsets = Operand(kinds.tensor_of("i16", "i32"))
    y_offset = Operand(kinds.I32)
    result = Result(kinds.TENSOR)


class DescriptorScatterOp(Op):
    """Stores to the rows `x_offsets`, each from column `y_offset` on."""

    name = "tt.descriptor_scatter"
    traits = READS_AND_WRITES
    syntax = """$desc [ $x_offsets , $y_offset ] , $src attrs
        : type(desc) , type(x_offsets) , type(y_offset) , type(src)"""
    desc = Operand(kinds.DESCRIPTOR)
    x_offsets = Operand(kinds.tensor_of("i16", "i32"))
    y_offset = Operand(kinds.I32)
    src = Operand(kinds.TENSOR)


# Across elements


class DotOp(Op):
    """The matrix product `a @ b + c`, batched at rank 3."""

    name = "tt.dot"
    traits = PURE
    syntax = "$a , $b , $c {, inputPrecision = $input_precision} attrs : type(a) * type(b) -> type(d)"
    a = Operand(kinds.NUMBER_TENSOR)
    b = Operand(kinds.NUMBER_TENSOR)
    c = Operand(kinds.NUMBER_TENSOR)
    d = Result(like=lambda op: op.c.type)
    input_precision = Choice(numbered("tf32 tf32x3 ieee bf16x3 bf16x6"), "ieee", "inputPrecision")
    max_num_imprecise_acc = Integer(0, "maxNumImpreciseAcc")


class DotScaledOp(Op):
    """A matrix product of microscaled operands: each group of elements along K shares a scale."""

    name = "tt.dot_scaled"
    traits = PURE
    syntax = """$a {scale $a_scale} , $b {scale $b_scale} , $c lhs = $a_elem_type rhs = $b_elem_type attrs
        : type(a) {, type(a_scale)} * type(b) {, type(b_scale)} -> type(d)"""
    a = Operand(kinds.FLOAT_OR_BYTE_TENSOR)
    b = Operand(kinds.FLOAT_OR_BYTE_TENSOR)
    c = Operand(kinds.FLOAT_TENSOR)
    a_scale = OptionalOperand(kinds.FLOAT_OR_BYTE_TENSOR)
    b_scale = OptionalOperand(kinds.FLOAT_OR_BYTE_TENSOR)
    a_elem_type = Choice(SCALED_TYPES)
    b_elem_type = Choice(SCALED_TYPES)
    fast_math = Boolean(key="fastMath")
    d = Result(like=lambda op: op.c.type)
    lhs_k_pack = Boolean(True)
    rhs_k_pack = Boolean(True)


class ReduceOp(Op):
    """Combines along an axis. The region takes one element of each source, then another of each."""

    name = "tt.reduce"
    traits = PURE
    srcs = Operands(kinds.TENSOR)
    axis = Integer()
    combine_op = Body()
    result = Results(like=lambda op: [inference.reduced(src.type, op.axis) for src in op.srcs])


class ReduceReturnOp(Op):
    """Gives the combined elements of a reduction."""

    name = "tt.reduce.return"
    traits = TERMINATOR
    parents = ("tt.reduce",)
    syntax = "$values attrs : type(values)"
    values = Operands()


class ScanOp(Op):
    """The inclusive prefixes along an axis, under the region's associative operation."""

    name = "tt.scan"
    traits = PURE
    srcs = Operands(kinds.TENSOR)
    axis = Integer()
    reverse = Boolean()
    combine_op = Body()
    result = Results(like=lambda op: [src.type for src in op.srcs])


class ScanReturnOp(Op):
    """Gives the combined elements of a scan."""

    name = "tt.scan.return"
    traits = TERMINATOR
    parents = ("tt.scan",)
    syntax = "$values attrs : type(values)"
    values = Operands()


class HistogramOp(Op):
    """Counts how often each of 0, 1, 2... occurs."""

    name = "tt.histogram"
    traits = PURE
    syntax = "$src {, $mask} attrs : type(src) -> type(result)"
    src = Operand(kinds.INTEGER_TENSOR)
    result = Result(kinds.INTEGER_TENSOR)
    mask = OptionalOperand(like=lambda op: mask_like(op.src.type))


class GatherOp(Op):
    """Picks elements along an axis, as NumPy's `take_along_axis` does."""

    name = "tt.gather"
    traits = PURE
    syntax = "$src [ $indices ] attrs : signature"
    src = Operand(kinds.TENSOR)
    indices = Operand(kinds.INTEGER_TENSOR)
    axis = Integer()
    result = Result(like=lambda op: with_element(op.indices.type, element_type(op.src.type)))
    efficient_layout = Flag()


DIALECT = dialect("tt", globals())
