"""Matrix products. The operands' layouts choose the instruction; these functions check that they suit it."""

from collections.abc import Callable

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import SSAValue

from amdgl.diagnostics import CompileError
from amdgl.dialects import tt
from amdgl.gluon.builder import current, require
from amdgl.gluon.language._casts import cast
from amdgl.gluon.language._layouts import (
    AMDMFMALayout,
    AMDWMMALayout,
    BlockedLayout,
    DistributedLayout,
    DotOperandLayout,
)
from amdgl.gluon.language._memory import one_of
from amdgl.gluon.language._shapes import full
from amdgl.gluon.language._tensor import TensorLike, as_block, maker_of, result_of, tensor
from amdgl.gluon.language._types import FP8_TYPES, bfloat16, float8e4nv, float8e5, float16, int8, uint8
from amdgl.gluon.language._values import builtin

FORMATS = {"e2m1": uint8, "e4m3": float8e4nv, "e5m2": float8e5}
"""The dtype that holds each microscaled format."""
_UNIT_SCALES = {uint8: 127, int8: 127, float8e4nv: 1.0}


def _check_layouts(a: tensor, b: tensor, acc: tensor, kind: type) -> None:
    layout = as_block(acc, "the accumulator").type.layout
    if not isinstance(layout, kind):
        raise CompileError(f"the accumulator's layout must be a {kind.__name__}, not {layout}")
    for index, (name, operand) in enumerate(zip("ab", (a, b))):
        given = as_block(operand, name).type.layout
        if not (
            isinstance(given, DotOperandLayout)
            and given.operand_index == index
            and isinstance(given.parent, kind)
        ):
            raise CompileError(
                f"{name} needs DotOperandLayout({index}, the accumulator's layout, k_width), not {given}"
            )


def _product(a: tensor, b: tensor, acc: tensor, kind: type) -> tensor:
    _check_layouts(a, b, acc, kind)
    are_fp8 = a.dtype in FP8_TYPES and b.dtype in FP8_TYPES
    require(are_fp8 or a.dtype == b.dtype, f"a and b must have one dtype, but have {a.dtype} and {b.dtype}")
    require(not a.dtype.is_int() or a.dtype == int8, f"a product of integers takes int8, not {a.dtype}")
    target = current().target
    has_fnuz = any(each.dtype.is_fp8e4b8() or each.dtype.is_fp8e5b16() for each in (a, b))
    if are_fp8 and (target.fp8_formats is None or (target.fp8_formats == "ocp" and has_fnuz)):
        wide = bfloat16 if target.dots_flush_denormals else float16
        a, b = cast(a, wide), cast(b, wide)
    return result_of(tt.DotOp(a.handle, b.handle, acc.handle), acc.type)


def _in_registers(result: tensor, register_class: str | None) -> tensor:
    if one_of(register_class, (None, "a", "v"), "cd_regclass"):
        maker_of(result).attributes["amdg.cd_regclass"] = StringAttr(str(register_class))
    return result


@builtin
def dot_fma(a: tensor, b: tensor, acc: tensor) -> tensor:
    """`a @ b + acc` by fused multiply-adds, for an accumulator in a `BlockedLayout`."""
    return _product(a, b, acc, BlockedLayout)


@builtin
def wmma(a: tensor, b: tensor, acc: tensor) -> tensor:
    """`a @ b + acc` on the matrix cores, for an accumulator in an `AMDWMMALayout`."""
    return _product(a, b, acc, AMDWMMALayout)


@builtin
def mfma(a: tensor, b: tensor, acc: tensor, cd_regclass: str | None = None) -> tensor:
    """`a @ b + acc` on the matrix cores, for an accumulator in an `AMDMFMALayout`."""
    is_blocked = isinstance(as_block(acc, "the accumulator").type.layout, BlockedLayout)
    return _in_registers(_product(a, b, acc, BlockedLayout if is_blocked else AMDMFMALayout), cd_regclass)


def scaled_product(
    operands: tuple[tensor, tensor],
    scales: tuple[TensorLike | None, TensorLike | None],
    formats: tuple[str, str],
    acc: tensor,
    kind: type,
    scale_layout: Callable[..., DistributedLayout],
    register_class: str | None = None,
) -> tensor:
    """A scale that is a number, a scalar or None is filled out to a tensor."""
    _check_layouts(*operands, acc, kind)
    a, b = (
        cast(each, FORMATS[one_of(name, FORMATS, "a format")], bitcast=True)
        for each, name in zip(operands, formats)
    )
    depth = a.shape[-1] * (2 if formats[0] == "e2m1" else 1)
    whole = [each for each in scales if isinstance(each, tensor) and each.numel > 1]
    groups = whole[0].shape[-1] if whole else depth // 32
    require(
        groups and depth // groups in (16, 32),
        f"K is {depth}, and needs one scale for each 16 or 32 elements",
    )

    def filled(index: int) -> SSAValue:
        scale, other = scales[index], scales[1 - index]
        if isinstance(scale, tensor) and scale.numel > 1:
            return scale.handle
        if scale is None:
            element = other.dtype if formats == ("e2m1", "e2m1") and isinstance(other, tensor) else uint8
            scale = _UNIT_SCALES[element]
        else:
            element = (
                scale.dtype if isinstance(scale, tensor) else uint8 if isinstance(scale, int) else float8e4nv
            )
        shape = [*acc.shape[:-2], acc.shape[index - 2], groups]
        return full(
            shape, scale, element, scale_layout(operands[index].type.layout, shape, depth // groups)
        ).handle

    op = tt.DotScaledOp(a.handle, b.handle, acc.handle, filled(0), filled(1), *formats, fast_math=False)
    return _in_registers(result_of(op, acc.type), register_class)
