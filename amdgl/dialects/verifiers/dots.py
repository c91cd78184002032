"""Verifiers for matrix products: the shapes agree, and the operands are laid out for the accumulator."""

from dataclasses import replace

from xdsl.ir import Attribute

from amdgl.diagnostics import CompileError
from amdgl.dialects import tt
from amdgl.dialects.types import bit_width, encoding_of, is_float, shape_of
from amdgl.dialects.verifiers.base import have_layouts, require, require_equal, verifier
from amdgl.layouts.encodings import DotOperandEncoding, Encoding, WmmaEncoding


def _require_shapes(a: tuple[int, ...], b: tuple[int, ...], c: tuple[int, ...]) -> None:
    require_equal("the shape of A", a, (*c[:-1], a[-1]))
    require_equal("the shape of B", b, (*c[:-2], a[-1], c[-1]))


@verifier
def _check_ranks(op: tt.Dot) -> None:
    ranks = {len(shape_of(value.type)) for value in op.operands}
    require(ranks in ({2}, {3}), "its operands must all have rank 2, or all rank 3")


@verifier
def _check_dot(op: tt.DotOp) -> None:
    a, b, c = op.operand_types
    _require_shapes(shape_of(a), shape_of(b), shape_of(c))
    require_equal("the width of B's elements", bit_width(b), bit_width(a))
    require(is_float(a) == is_float(b), "A and B must both hold floats, or both integers")
    if have_layouts(a, b, c):
        first, second = (_operand_encoding(each, index, encoding_of(c)) for index, each in enumerate((a, b)))
        require_equal("the kWidth of B", second.k_width, first.k_width)


def _operand_encoding(operand: Attribute, index: int, accumulator: Encoding | None) -> DotOperandEncoding:
    name, encoding = "AB"[index], encoding_of(operand)
    if not isinstance(encoding, DotOperandEncoding) or encoding.op_idx != index:
        raise CompileError(f"{name} needs a #ttg.dot_op encoding with opIdx = {index}")
    parent = encoding.parent
    if isinstance(parent, WmmaEncoding) and isinstance(accumulator, WmmaEncoding):
        # In a cluster, workgroups share A along N and B along M, and none splits K.
        k_dim = accumulator.rank - 1 - index
        given, wanted = (
            [
                tuple(0 if dim == k_dim else step for dim, step in enumerate(basis))
                for basis in each.cga_layout
            ]
            for each in (parent, accumulator)
        )
        require(
            all(map(any, accumulator.cga_layout)),
            "no two workgroups may hold the same part of the accumulator",
        )
        require(given == wanted, f"the CGALayout of {name} must divide it as the accumulator's does")
        parent = replace(parent, cga_layout=accumulator.cga_layout)
    require(parent == accumulator, f"the parent of {name}'s encoding must be the accumulator's encoding")
    return encoding


def _unpacked(shape: tuple[int, ...], element: str, dim: int) -> tuple[int, ...]:
    sizes = list(shape)
    sizes[dim] *= 2 if element == "e2m1" else 1
    return tuple(sizes)


@verifier
def _check_scaled_dot(op: tt.DotScaledOp) -> None:
    a = _unpacked(shape_of(op.a.type), op.a_elem_type, -1 if op.lhs_k_pack else -2)
    b = _unpacked(shape_of(op.b.type), op.b_elem_type, -2 if op.rhs_k_pack else -1)
    c = shape_of(op.c.type)
    _require_shapes(a, b, c)
    for name, scale, rows in (("A", op.a_scale, c[-2]), ("B", op.b_scale, c[-1])):
        if scale is not None:
            *leading, groups = shape_of(scale.type)
            require_equal(f"the rows of {name}'s scale", leading[-1], rows)
            require(a[-1] // groups in (16, 32), f"{name} needs one scale for each 16 or 32 elements along K")
