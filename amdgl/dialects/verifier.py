"""Checks a module against the rules that every later stage relies on."""

from xdsl.ir import Operation

from amdgl.dialects.op import Op
from amdgl.dialects.queries import error


def verify(module: Operation) -> None:
    """Raise a located `CompileError` for the first op that breaks a rule."""
    for op in module.walk():
        if isinstance(op, Op):
            _check_fields(op)


def _check_fields(op: Op) -> None:
    typed = [(field, field.values(op)) for field in (*op.operand_fields, *op.result_fields)]
    for field, values in typed:
        for value in values:
            if not field.kind.accepts(value.type):
                raise error(
                    op, f"{op.name}: '{field.name}' must be {field.kind.description}, not {value.type}"
                )
    for field, values in typed:
        if field.like and values and not field.is_variadic and (wanted := field.like(op)) != values[0].type:
            raise error(op, f"{op.name}: '{field.name}' must be {wanted}, not {values[0].type}")
