"""Converts between amdgl's classes for `arith`, `math`, `scf` and `cf`, and xDSL's stock ones.

amdgl has its own because xDSL's are slow to import, and its comparisons, selects and casts refuse tensors.
Both sets follow MLIR, so operands and regions carry over by position, and properties by name.
"""

from functools import cache

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Attribute, Operation, Region
from xdsl.irdl import IRDLOperation
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import VerifyException

from amdgl.diagnostics import CompileError
from amdgl.dialects.attributes import DenseAttr, OpaqueAttr, to_python
from amdgl.dialects.op import ElementwiseOp, Op
from amdgl.dialects.queries import error
from amdgl.dialects.registry import OPS
from amdgl.dialects.syntax.parser import Parser

SHARED_DIALECTS = ("arith", "math", "scf", "cf")
_RENAMED = {"func.func": "tt.func", "func.call": "tt.call", "func.return": "tt.return"}


def adopt_stock_ops(root: Operation) -> None:
    """Turn the stock ops inside `root`, those of `func` and `ub` too, into amdgl's."""
    for op in list(root.walk()):
        if not isinstance(op, Op) and (cls := OPS.get(_RENAMED.get(op.name, op.name))):
            try:
                adopted = _adopted(op, cls)
            except (CompileError, VerifyException) as fault:
                raise error(op, f"{op.name}: {getattr(fault, 'message', fault)}") from None
            _replace(op, adopted)


def _adopted(op: Operation, cls: type[Op]) -> Op:
    properties = {key: Parser(str(each), "").attribute() for key, each in op.properties.items()}
    attributes = op.attributes | properties
    adopted = cls.assemble(op.operands, op.result_types, attributes, op.successors, _take_regions(op))
    if isinstance(adopted, ElementwiseOp):
        # xDSL gives a comparison of tensors the type i1, so what follows from the operands is derived again.
        for field, result in zip(cls.result_fields, adopted.results):
            if field.like and isinstance(derived := field.like(adopted), Attribute):
                result._type = derived
    return adopted


def to_stock_ops(root: Operation) -> None:
    """Turn the ops inside `root` into stock ones, wherever xDSL has a class that can say the same."""
    for block in root.walk_blocks():
        for value in (*block.args, *(result for op in block.ops for result in op.results)):
            value.name_hint = value.name_hint  # This drops a suffix such as `_3`, which xDSL's printer adds.
    for op in list(root.walk())[1:]:
        if cls := _stock_class(op):
            converted = cls.create(
                operands=op.operands,
                result_types=op.result_types,
                properties={key: _stock_attribute(each) for key, each in op.properties.items()},
                attributes=op.attributes,
                successors=op.successors,
                regions=_take_regions(op),
            )
            _replace(op, converted)


def _stock_class(op: Operation) -> type[Operation] | None:
    if not isinstance(op, Op) or op.dialect_name() not in SHARED_DIALECTS:
        return None
    if op.dialect_name() == "scf" and op.is_terminator and isinstance(op.parent_op(), Op):
        return None  # It goes with the op around it, which was not converted.
    if isinstance(value := op.properties.get("value"), DenseAttr) and not value.is_finite:
        return None  # xDSL could not read its own text for it.
    cls = _stock_context().get_optional_op(op.name)
    if cls is None or not issubclass(cls, IRDLOperation):
        return None
    return cls if op.properties.keys() <= cls.get_irdl_definition().properties.keys() else None


def _stock_attribute(attribute: Attribute) -> Attribute:
    from xdsl.parser import Parser as StockParser

    if isinstance(attribute, DenseAttr):
        return DenseIntOrFPElementsAttr.from_list(
            attribute.data.type, [to_python(each) for each in attribute.data.elements]
        )
    if isinstance(attribute, OpaqueAttr):
        return StockParser(_stock_context(), str(attribute)).parse_attribute()
    return attribute


@cache
def _stock_context() -> Context:
    context = Context()
    for name in ("builtin", *SHARED_DIALECTS):
        context.register_dialect(name, get_all_dialects()[name])
    return context


def _take_regions(op: Operation) -> list[Region]:
    return [op.detach_region(region) for region in op.regions]


def _replace(old: Operation, new: Operation) -> None:
    new.location = old.location
    Rewriter.replace_op(old, new)
