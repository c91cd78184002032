"""Rewrites the dots of TTIR into types that the target can multiply."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, bf16, f16, f32, i8, i16
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from amdgl.dialects import arith, tt, ttg
from amdgl.dialects.queries import constant_of, error, target_of
from amdgl.dialects.types import (
    bit_width,
    element_type,
    is_float,
    shape_of,
    tensor_type,
    with_element,
    with_shape,
)
from amdgl.targets import Target
from amdgl.transforms.base import PatternPass
from amdgl.transforms.editing import defining_op, insert_before

_NATIVE_FORMATS = {"e4m3", "e5m2", "e2m1"}
_BF16_MANTISSA_BITS = 7
_SMALLEST_SCALE, _BF16_NAN = 0x0040, 0x7FC0


def _cast(value: SSAValue, element: Attribute) -> SSAValue:
    source, result = element_type(value.type), with_element(value.type, element)
    if source == element:
        return value
    if not is_float(source):
        return (arith.SIToFPOp if is_float(element) else arith.ExtSIOp)(value, result).result
    if bit_width(source) == 8:
        return tt.FpToFpOp(value, result).result
    return (arith.ExtFOp if bit_width(element) > bit_width(source) else arith.TruncFOp)(value, result).result


def _replace(op: Operation, rewriter: PatternRewriter, value: SSAValue) -> None:
    insert_before(rewriter, op, defining_op(value))
    rewriter.replace(op, [], [value])


class FoldSumIntoDot(RewritePattern):
    """`acc + dot(a, b, 0)` is `dot(a, b, acc)`."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: arith.AddFOp | arith.AddIOp, rewriter: PatternRewriter, /) -> None:
        for product, addend in ((op.lhs, op.rhs), (op.rhs, op.lhs)):
            dot = product.owner
            if not isinstance(dot, tt.DotOp) or dot.parent is not op.parent or not product.has_one_use():
                continue
            if constant_of(dot.c) == 0 and not dot.max_num_imprecise_acc:
                rewriter.replace(op, tt.DotOp(dot.a, dot.b, addend, input_precision=dot.input_precision))
                rewriter.erase(dot)
                return


def _widened_inputs(elements: list[Attribute], target: Target) -> list[Attribute]:
    """fp8 becomes f16, unless the target would lose the smallest values of e5m2, which are denormal there."""
    are_fp8 = [bit_width(element) == 8 for element in elements]
    is_lossy = target.dots_flush_denormals and any("E5M2" in str(element) for element in elements)
    wide = bf16 if is_lossy and all(are_fp8) else f16
    return [wide if is_fp8 else element for element, is_fp8 in zip(elements, are_fp8)]


class WidenDot(RewritePattern):
    """Matrix instructions accumulate in 32 bits, and a target has at most its own two fp8 formats."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tt.DotOp, rewriter: PatternRewriter, /) -> None:
        elements = [element_type(operand.type) for operand in op.operands]
        native = {row.types for row in target_of(op).matrix_instructions}
        if tuple(map(str, elements)) in native or not all(map(is_float, elements)):
            return
        inputs = _widened_inputs(elements[:2], target_of(op))
        accumulator = f32 if bit_width(elements[2]) < 32 else elements[2]
        if (*map(str, elements[:2]), str(accumulator)) in native:
            inputs = elements[:2]
        elif (*map(str, inputs), str(accumulator)) not in native:
            inputs = [accumulator] * 2
        if [*inputs, accumulator] != elements:
            a, b, c = map(_cast, op.operands, [*inputs, accumulator])
            _replace(
                op, rewriter, _cast(tt.DotOp(a, b, c, input_precision=op.input_precision).d, elements[2])
            )


class DecomposeScaledDot(RewritePattern):
    """Without a scaled matrix instruction, each operand is widened and scaled before a plain dot."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tt.DotScaledOp, rewriter: PatternRewriter, /) -> None:
        formats = {op.a_elem_type, op.b_elem_type}
        if formats & {"e2m3", "e3m2"}:
            raise error(op, "fp6 operands are not supported; use fp8 or fp4")
        if _is_native(op):
            return
        element, last = f16 if "fp16" in formats else bf16, len(shape_of(op.d.type)) - 1
        a = _unpacked(op, op.a, op.a_elem_type, last if op.lhs_k_pack else last - 1, element)
        b = _unpacked(op, op.b, op.b_elem_type, last - 1 if op.rhs_k_pack else last, element)
        if op.a_scale:
            factors = _spread(_factors(op.a_scale, op.fast_math), shape_of(a.type)[last])
            a = _scaled(a, factors, element, is_power_of_two=not is_float(op.a_scale.type))
        if op.b_scale:
            factors = _spread(_factors(op.b_scale, op.fast_math), shape_of(b.type)[last - 1])
            order = (*range(last - 1), last, last - 1)
            factors = tt.TransOp(factors, order, with_shape(factors.type, shape_of(b.type))).result
            b = _scaled(b, factors, element, is_power_of_two=not is_float(op.b_scale.type))
        _replace(op, rewriter, tt.DotOp(_cast(a, element), _cast(b, element), op.c).d)


def _is_native(op: tt.DotScaledOp) -> bool:
    depth = shape_of(op.a.type)[-1] * (2 if op.a_elem_type == "e2m1" else 1)
    scales = [scale.type for scale in (op.a_scale, op.b_scale) if scale]
    blocks = {row.scale_block for row in target_of(op).matrix_instructions} - {None}
    return (
        bool(blocks)
        and {op.a_elem_type, op.b_elem_type} <= _NATIVE_FORMATS
        and op.lhs_k_pack
        and op.rhs_k_pack
        and element_type(op.d.type) == f32
        and all(element_type(scale) == i8 and depth // shape_of(scale)[-1] in blocks for scale in scales)
    )


def _unpacked(
    op: Operation, operand: SSAValue, format: str, packed_axis: int, element: Attribute
) -> SSAValue:
    if format != "e2m1":
        if not is_float(operand.type):
            raise error(
                op, f"an operand in {format} must have that element type, not {element_type(operand.type)}"
            )
        return operand
    shape = [size * 2 if dim == packed_axis else size for dim, size in enumerate(shape_of(operand.type))]
    return ttg.Fp4ToFpOp(operand, packed_axis, tensor_type(shape, element)).result


def _factors(scale: SSAValue, fast_math: bool) -> SSAValue:
    """The scales in bf16. An E8M0 byte is the exponent field, but 0 stands for 2^-127 and 255 for NaN."""
    if is_float(scale.type):
        return _cast(scale, bf16)
    words = with_element(scale.type, i16)
    exponent = arith.ExtUIOp(scale, words)
    bits: Operation = arith.ShLIOp(exponent, arith.ConstantOp(_BF16_MANTISSA_BITS, words))
    bits = arith.MaxUIOp(bits, arith.ConstantOp(_SMALLEST_SCALE, words))
    if not fast_math:
        is_nan = arith.CmpIOp("eq", exponent, arith.ConstantOp(0xFF, words))
        bits = arith.SelectOp(is_nan, arith.ConstantOp(_BF16_NAN, words), bits)
    return tt.BitcastOp(bits, with_element(scale.type, bf16)).result


def _spread(factors: SSAValue, depth: int) -> SSAValue:
    """Repeat each factor over its block of the last dimension."""
    *outer, blocks = shape_of(factors.type)
    column = tt.ExpandDimsOp(factors, len(outer) + 1)
    repeated = tt.BroadcastOp(column, with_shape(factors.type, (*outer, blocks, depth // blocks)))
    return tt.ReshapeOp(repeated, with_shape(factors.type, (*outer, depth))).result


def _scaled(operand: SSAValue, factors: SSAValue, element: Attribute, is_power_of_two: bool) -> SSAValue:
    """In f32, as an f16 cannot hold every factor. A power of two leaves no bits to round in a bf16."""
    product = arith.MulFOp(_cast(operand, f32), _cast(factors, f32)).result
    if element == bf16 and is_power_of_two:
        return tt.FpToFpOp(product, with_element(operand.type, bf16), "rtz").result
    return _cast(product, element)


@dataclass(frozen=True)
class LegalizeDots(PatternPass):
    """On TTIR: folds a sum into the dot before it, widens the types that the matrix cores lack, and turns a
    scaled dot that they cannot do into multiplications and a plain dot."""

    name = "amdgl-legalize-dots"

    def patterns(self, module: ModuleOp) -> list[RewritePattern]:
        return [FoldSumIntoDot(), WidenDot(), DecomposeScaledDot()]
