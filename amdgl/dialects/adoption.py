"""Turns ops of xDSL's own `arith`, `math`, `scf`, `cf`, `ub` and `func` into amdgl's.

Passes and lowerings know an op by its class. Both sets of classes follow MLIR, so an op's operands and
properties carry over by position and by name.
"""

from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Operation
from xdsl.rewriter import Rewriter

from amdgl.diagnostics import CompileError
from amdgl.dialects.op import ElementwiseOp, Op
from amdgl.dialects.queries import error
from amdgl.dialects.registry import OPS
from amdgl.dialects.syntax.parser import Parser

_RENAMED = {"func.func": "tt.func", "func.call": "tt.call", "func.return": "tt.return"}


def adopt_stock_ops(module: ModuleOp) -> None:
    """In place. Ops of other dialects stay as they are."""
    for op in list(module.walk()):
        if not isinstance(op, Op) and (cls := OPS.get(_RENAMED.get(op.name, op.name))):
            try:
                adopted = _adopted(op, cls)
            except CompileError as fault:
                raise error(op, f"{op.name}: {fault.message}") from None
            Rewriter.replace_op(op, adopted)


def _respelled(attribute: Attribute) -> Attribute:
    """amdgl has classes of its own for some attributes, such as `dense<...>`, with the same text."""
    return Parser(str(attribute), "").attribute()


def _adopted(op: Operation, cls: Any) -> Op:
    attributes = op.attributes | {key: _respelled(each) for key, each in op.properties.items()}
    regions = [op.detach_region(region) for region in op.regions]
    adopted = Parser("", "").assemble(
        cls, list(op.operands), op.result_types, attributes, op.successors, regions
    )
    adopted.location = op.location
    # xDSL gives a comparison of tensors the type i1, so what follows from the operands is worked out again.
    for field, result in zip(
        cls.result_fields if isinstance(adopted, ElementwiseOp) else (), adopted.results
    ):
        result._type = field.like(adopted) if field.like else result.type
    return adopted
