"""amdgl's text inside xDSL's tools: their parser and printer hand over to amdgl's for one op or attribute.

What is inside such an op is stock `arith`, `scf` and so on, as xDSL's passes expect.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from xdsl.ir import Attribute, Dialect, TypeAttribute

from amdgl.diagnostics import CompileError
from amdgl.dialects import amdg, stock, tt, ttg
from amdgl.dialects.op import Op
from amdgl.dialects.syntax.parser import Made, Parser
from amdgl.dialects.syntax.printer import Printer
from amdgl.dialects.syntax.special import PARSERS

if TYPE_CHECKING:
    from xdsl.parser import AttrParser
    from xdsl.parser import Parser as StockParser
    from xdsl.printer import Printer as StockPrinter


@contextmanager
def _taking_over(theirs: "AttrParser") -> Iterator[Parser]:
    """amdgl's parser, at the same place and with the same names. xDSL's goes on from where it stops."""
    ours = Parser(theirs.lexer.input.content, theirs.lexer.input.name, theirs.ctx)
    ours.position, ours.aliases = theirs.pos, theirs.attribute_aliases
    ours.values = getattr(theirs, "ssa_values", {})
    try:
        yield ours
        ours.refuse_undefined_values()
    except CompileError as fault:
        theirs.raise_error(fault.message, ours.position)
    theirs._resume_from(ours.position)


def parse_attribute(cls: type[Attribute], theirs: "AttrParser") -> Attribute:
    """Read what follows the name of an attribute or a type."""
    with _taking_over(theirs) as ours:
        read = ours.dialect_type if issubclass(cls, TypeAttribute) else ours.dialect_attribute
        return read(cls.name, theirs.pos)


def parse_op(cls: type[Made], theirs: "StockParser") -> Made:
    """Read what follows the name of an op."""
    with _taking_over(theirs) as ours:
        op = ours.op_after_name(cls, is_generic=not (cls.syntax or cls in PARSERS), position=theirs.pos)
        op.location = ours.optional_location() or op.location
    stock.to_stock_ops(op)
    return op


def print_op(op: Op, theirs: "StockPrinter") -> None:
    """Write what follows the name of an op."""
    if isinstance(op, tt.FuncOp):
        stock.adopt_stock_ops(op := op.clone())
    ours = Printer(use_aliases=False)
    ours.indent = " " * (theirs._indent * theirs.indent_num_spaces)
    ours.adopt_names(theirs._ssa_values)
    text = ours.after_results(op)
    theirs.print_string(text.removeprefix(f'"{op.name}"').removeprefix(op.name), indent=0)


def stock_dialect(name: str) -> Dialect:
    """`tt`, `ttg` or `amdg`, for an xDSL context. Inside a `tt.func`, it reads `arith` and the rest too."""
    return {"tt": tt, "ttg": ttg, "amdg": amdg}[name].DIALECT
