"""Lets amdgl's syntax and xDSL's meet in one file: each hands over to the other where it stands.

amdgl reads an embedder's ops and attributes with xDSL's parser, and xDSL's tools read and print amdgl's.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from xdsl.ir import Attribute, Block, Data, Dialect, Operation, Region, TypeAttribute
from xdsl.parser import Parser as StockParser
from xdsl.printer import Printer as StockPrinter
from xdsl.utils.exceptions import ParseError, VerifyException

from amdgl.diagnostics import CompileError
from amdgl.dialects import amdg, tt, ttg
from amdgl.dialects.op import Op
from amdgl.dialects.syntax import encodings
from amdgl.dialects.syntax.parser import Parser
from amdgl.dialects.syntax.printer import Printer
from amdgl.dialects.syntax.special import PARSERS, Argument

Parsed = TypeVar("Parsed")


class _Guest(StockParser):
    """xDSL's parser, reading one foreign op or attribute. Aliases, values and regions are the host's."""

    def __init__(self, host: Any) -> None:
        super().__init__(host.context, host.text, host.filename)
        self.host = host
        self.ssa_values = host.values
        self._resume_from(host.position)

    def _from_host(self, read: Callable[[], Parsed]) -> Parsed:
        self.host.position = self.pos
        parsed = read()
        self._resume_from(self.host.position)
        return parsed

    def _is_at(self, *starts: str) -> bool:
        return self._current_token.text.startswith(starts)

    def parse_optional_type(self) -> Any:
        return self._from_host(self.host.type) if self._is_at("!") else super().parse_optional_type()

    def parse_optional_attribute(self) -> Any:
        return (
            self._from_host(self.host.attribute) if self._is_at("#") else super().parse_optional_attribute()
        )

    def parse_optional_location(self) -> Any:
        return self._from_host(self.host.optional_location)

    def parse_optional_successor(self) -> Block | None:
        return self._from_host(self.host.successor) if self._is_at("^") else None

    def parse_optional_region(self, arguments: Sequence[StockParser.Argument] | None = None) -> Region | None:
        declared = None
        if arguments is not None:
            declared = [Argument(each.name.text[1:], each.name.start, each.type) for each in arguments]
        return self._from_host(lambda: self.host.region(declared)) if self._is_at("{") else None


def _with_guest(host: Any, read: Callable[[Any], Parsed]) -> Parsed:
    start = host.position
    try:
        guest = _Guest(host)
        parsed = read(guest)
    except ParseError as fault:
        raise host.error(fault.msg, fault.span.start) from None
    except VerifyException as fault:
        raise host.error(str(fault), start) from None
    for name in guest.forward_ssa_references:
        raise host.error(f"%{name} is not defined here", start)
    host.position = guest.pos
    return parsed


def parse_foreign_op(host: Parser, cls: type[Operation], is_generic: bool) -> Operation:
    """Read what follows the op's name."""
    return _with_guest(
        host, lambda guest: guest._parse_generic_operation(cls) if is_generic else cls.parse(guest)
    )


def parse_foreign_attribute(host: Any, name: str, is_type: bool) -> Attribute:
    """Read what follows the attribute's or type's name."""
    return _with_guest(host, lambda guest: guest._parse_extended_type_or_attribute(name, is_type))


def _with_host(stock: Any, read: Callable[[Parser], Parsed]) -> Parsed:
    source = stock.lexer.input
    host = Parser(source.content, source.name, stock.ctx)
    host.position, host.values = stock.pos, getattr(stock, "ssa_values", {})
    host.aliases = stock.attribute_aliases
    try:
        parsed = read(host)
        host.refuse_undefined_values()
    except CompileError as fault:
        stock.raise_error(fault.message, host.position)
    stock._resume_from(host.position)
    return parsed


def parse_op(cls: type[Op], stock: StockParser) -> Op:
    """For xDSL's parser: read what follows the name of one of amdgl's ops."""

    def read(host: Parser) -> Op:
        op = host.op_after_name(cls, is_generic=not (cls.syntax or cls in PARSERS), position=stock.pos)
        op.location = host.optional_location() or op.location
        return op

    return _with_host(stock, read)


class _NamingLike(Printer):
    """Keeps the names that xDSL's printer has given to values."""

    def __init__(self, stock: StockPrinter) -> None:
        super().__init__(use_aliases=False)
        self.indent = " " * (stock._indent * stock.indent_num_spaces)
        self._names = {value: f"%{name}" for value, name in stock._ssa_values.items()}
        self._taken = set(stock._ssa_values.values())


def print_op(op: Op, stock: StockPrinter) -> None:
    """For xDSL's printer: write what follows the name of one of amdgl's ops."""
    text = _NamingLike(stock).after_results(op)
    stock.print_string(text.removeprefix(f'"{op.name}"').removeprefix(op.name), indent=0)


def _reader(name: str, is_type: bool) -> type[Attribute]:
    """A class for xDSL's context whose only job is to read the attribute or type of this name."""

    class Reader(Data[Attribute]):
        def __new__(cls, parsed: Any) -> Any:
            return parsed

        @classmethod
        def parse_parameter(cls, parser: Any) -> Attribute:
            return _with_host(
                parser,
                lambda host: (host.dialect_type if is_type else host.dialect_attribute)(name, parser.pos),
            )

    return type(name, (Reader, TypeAttribute) if is_type else (Reader,), {"name": name})


def stock_dialect(name: str) -> Dialect:
    """`tt`, `ttg` or `amdg`, for an xDSL context. Inside a `tt.func`, `arith` and the rest are amdgl's."""
    ops = {"tt": tt, "ttg": ttg, "amdg": amdg}[name].DIALECT.operations
    types = ("tt.ptr", "tt.tensordesc", "ttg.memdesc", "ttg.async.token", "amdg.barrier_token")
    readers = [_reader(each, True) for each in types]
    readers += [_reader(each, False) for each in (*encodings.BY_NAME, "ttg.shared_memory", "tt.cache_policy")]
    return Dialect(name, list(ops), [each for each in readers if each.name.startswith(f"{name}.")])
