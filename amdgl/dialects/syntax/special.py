"""A parser and a printer for each op whose syntax a format cannot express, mostly for its regions."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    IndexType,
    LocationAttr,
    ModuleOp,
    StringAttr,
    i1,
    i32,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from amdgl.dialects import arith, scf, tt, ttg
from amdgl.dialects.syntax.attribute_printer import bare_or_quoted
from amdgl.dialects.syntax.formats import Draft
from amdgl.dialects.types import is_tensor

if TYPE_CHECKING:
    from amdgl.dialects.syntax.parser import Parser
    from amdgl.dialects.syntax.printer import Printer


class Argument(NamedTuple):
    """A block argument that is declared before its block."""

    name: str
    position: int
    type: Attribute
    location: LocationAttr | None = None


def _keyword_attributes(parser: "Parser") -> dict[str, Attribute]:
    return parser.dictionary() if parser.accept("attributes") else {}


def _prefixed(prefix: str, text: str) -> str:
    return f"{prefix}{text}" if text else ""


def _module(parser: "Parser", body: Region, attributes: dict[str, Attribute], start: int) -> ModuleOp:
    if len(body.blocks) > 1 or any(block.args for block in body.blocks):
        raise parser.error("a module has one block, without arguments", start)
    if not body.blocks:
        body.add_block(Block())
    name = attributes.pop("sym_name", None)
    return ModuleOp(body, attributes, name if isinstance(name, StringAttr) else None)


def parse_module(parser: "Parser") -> ModuleOp:
    start = parser.position
    name: dict[str, Attribute] = {"sym_name": StringAttr(parser.symbol())} if parser.at("@") else {}
    attributes = name | _keyword_attributes(parser)
    return _module(parser, parser.region(is_isolated=True), attributes, start)


def parse_generic_module(parser: "Parser") -> ModuleOp:
    start = parser.position
    parser.expect("(", ")")
    properties = parser.delimited("<>", parser.dictionary) if parser.at("<") else []
    parser.expect("(")
    body = parser.region(is_isolated=True)
    parser.expect(")")
    attributes = (properties[0] if properties else {}) | parser.dictionary()
    parser.expect(":", "(", ")", "->", "(", ")")
    return _module(parser, body, attributes, start)


def _spell_module(printer: "Printer", op: ModuleOp) -> str:
    name = f" @{bare_or_quoted(op.sym_name.data)}" if op.sym_name is not None else ""
    attributes = _prefixed(" attributes ", printer.dictionary(op.attributes))
    return f"module{name}{attributes} {printer.region(op.body)}"


def _parse_function(parser: "Parser") -> Draft:
    def parameter() -> tuple[Argument, dict[str, Attribute]]:
        name = ("", parser.position)
        if parser.at("%"):
            name = parser.argument_name()
            parser.expect(":")
        of, attributes = parser.type(), parser.dictionary()
        return Argument(*name, of, parser.optional_location()), attributes

    def dictionaries(pairs: Sequence[tuple[object, dict[str, Attribute]]]) -> Attribute | None:
        entries = [each for _, each in pairs]
        return ArrayAttr(map(DictionaryAttr, entries)) if any(entries) else None

    visibility = "" if parser.at("@") else parser.keyword(("public", "private", "nested"))
    name, parameters, results = parser.symbol(), parser.delimited("()", parameter), []
    if parser.accept("->"):
        if parser.at("("):
            results = parser.delimited("()", lambda: (parser.type(), parser.dictionary()))
        else:
            results = [(parser.type(), {})]
    attributes = _keyword_attributes(parser)
    arguments = [argument for argument, _ in parameters]
    if parser.at("{") and not all(argument.name for argument in arguments):
        raise parser.error("a function with a body must name its arguments")
    given = {
        "sym_name": name,
        "sym_visibility": visibility,
        "function_type": FunctionType.from_lists(
            [each.type for each in arguments], [of for of, _ in results]
        ),
        "arg_attrs": dictionaries(parameters),
        "res_attrs": dictionaries(results),
        "body": parser.region(arguments, is_isolated=True) if parser.at("{") else None,
    }
    return Draft(given, attributes)


def _spell_function(printer: "Printer", op: tt.FuncOp) -> str:
    def with_attributes(
        types: Sequence[Attribute], dictionaries: ArrayAttr[DictionaryAttr] | None
    ) -> list[str]:
        texts = [printer.dictionary(each.data) for each in dictionaries or ()] or [""] * len(types)
        return [printer.attribute(of) + _prefixed(" ", text) for of, text in zip(types, texts)]

    parameters = with_attributes(op.function_type.inputs.data, op.arg_attrs)
    body = ""
    if op.body.blocks:
        with printer.function_scope():
            parameters = [printer.argument(value, text) for value, text in zip(op.args, parameters)]
            body = printer.region(op.body)
    results = ", ".join(with_attributes(op.function_type.outputs.data, op.res_attrs))
    if len(op.function_type.outputs) > 1 or op.res_attrs:
        results = f"({results})"
    head = (
        f"tt.func{_prefixed(' ', op.sym_visibility)} @{bare_or_quoted(op.sym_name)}({', '.join(parameters)})"
    )
    attributes = _prefixed(" attributes ", printer.dictionary(op.attributes))
    return head + _prefixed(" -> ", results) + attributes + _prefixed(" ", body)


def _parse_select(parser: "Parser") -> Draft:
    start = parser.position
    operands, attributes = parser.separated(parser.operand), parser.dictionary()
    parser.expect(":")
    types = parser.separated(parser.type)
    if len(operands) != 3 or len(types) > 2:
        raise parser.error("arith.select takes a condition and two values", start)
    parser.check_types(operands, [types[0] if len(types) == 2 else i1, types[-1], types[-1]], start)
    return Draft(dict(zip(("condition", "true_value", "false_value"), operands)), attributes)


def _spell_select(printer: "Printer", op: arith.SelectOp) -> str:
    types = [op.condition.type, op.result.type] if is_tensor(op.condition.type) else [op.result.type]
    return f"arith.select {printer.values(op.operands)}{_attributes(printer, op)} : {printer.listed(types)}"


def _attributes(printer: "Printer", op: Operation, *mentioned: str) -> str:
    return _prefixed(" ", printer.other_attributes(op, mentioned))


def _yielding_region(parser: "Parser", arguments: Sequence[Argument] = ()) -> Region:
    """A region whose `scf.yield` may be left out if it has no operands."""
    region = parser.region(arguments)
    last = region.blocks[-1].last_op
    if not getattr(last, "is_terminator", False):
        region.blocks[-1].add_op(scf.YieldOp())
    return region


def _assignments(parser: "Parser") -> tuple[list[tuple[str, int]], list[SSAValue]]:
    """`(%inner = %outer, ...)`"""

    def assignment() -> tuple[tuple[str, int], SSAValue]:
        name = parser.argument_name()
        parser.expect("=")
        return name, parser.operand()

    pairs = parser.delimited("()", assignment)
    return [name for name, _ in pairs], [value for _, value in pairs]


def _spell_assignments(printer: "Printer", inner: Sequence[SSAValue], outer: Sequence[SSAValue]) -> str:
    pairs = (f"{printer.value(new)} = {printer.value(old)}" for new, old in zip(inner, outer))
    return f"({', '.join(pairs)})"


def _parse_for(parser: "Parser") -> Draft:
    given: dict[str, Any] = {"unsigned_cmp": parser.accept("unsigned")}
    counter = parser.argument_name()
    for word, field in (("=", "lower_bound"), ("to", "upper_bound"), ("step", "step")):
        parser.expect(word)
        given[field] = parser.operand()
    start, carried = parser.position, []
    if parser.accept("iter_args"):
        names, given["init_args"] = _assignments(parser)
        parser.expect("->")
        types = parser.result_types()
        parser.check_types(given["init_args"], types, start)
        carried = [Argument(*name, of) for name, of in zip(names, types)]
    counter_type = parser.type() if parser.accept(":") else IndexType()
    parser.check_type(given["lower_bound"], counter_type, start)
    given["body"] = _yielding_region(parser, [Argument(*counter, counter_type), *carried])
    return Draft(given, parser.dictionary())


def _spell_for(printer: "Printer", op: scf.ForOp) -> str:
    counter, lower, upper, step = map(
        printer.value, (op.induction_var, op.lower_bound, op.upper_bound, op.step)
    )
    text = f"scf.for {'unsigned ' * op.unsigned_cmp}{counter} = {lower} to {upper} step {step}"
    if op.init_args:
        text += f" iter_args{_spell_assignments(printer, op.iter_args, op.init_args)}"
        text += f" -> ({printer.listed(op.result_types)})"
    if not isinstance(op.induction_var.type, IndexType):
        text += f"  : {printer.attribute(op.induction_var.type)}"
    return f"{text} {printer.region(op.body, implies_yield=True)}{_attributes(printer, op, 'unsignedCmp')}"


def _parse_if(parser: "Parser") -> Draft:
    given = {
        "condition": parser.operand(),
        "result": parser.result_types() if parser.accept("->") else [],
        "then_region": _yielding_region(parser),
        "else_region": _yielding_region(parser) if parser.accept("else") else None,
    }
    return Draft(given, parser.dictionary())


def _spell_if(printer: "Printer", op: scf.IfOp) -> str:
    results = f" -> ({printer.listed(op.result_types)})" if op.results else ""
    branches = " else ".join(
        printer.region(region, implies_yield=True) for region in op.regions if region.blocks
    )
    return f"scf.if {printer.value(op.condition)}{results} {branches}{_attributes(printer, op)}"


def _parse_while(parser: "Parser") -> Draft:
    names, inits = _assignments(parser) if parser.at("(") else ([], [])
    parser.expect(":")
    results = parser.checked_signature(inits)
    before = parser.region([Argument(*name, value.type) for name, value in zip(names, inits)])
    parser.expect("do")
    given = {"inits": inits, "result": results, "before": before, "after": parser.region()}
    return Draft(given, _keyword_attributes(parser))


def _spell_while(printer: "Printer", op: scf.WhileOp) -> str:
    inits = f" {_spell_assignments(printer, op.before.block.args, op.inits)}" if op.inits else ""
    head = f"scf.while{inits} : {printer.signature(op.operand_types, op.result_types)}"
    regions = f"{printer.region(op.before)} do {printer.region(op.after, declares_arguments=True)}"
    return f"{head} {regions}{_prefixed(' attributes', _attributes(printer, op))}"


def _parse_execute_region(parser: "Parser") -> Draft:
    results = parser.result_types() if parser.accept("->") else []
    given = {"result": results, "no_inline": parser.accept("no_inline"), "region": parser.region()}
    return Draft(given, parser.dictionary())


def _spell_execute_region(printer: "Printer", op: scf.ExecuteRegionOp) -> str:
    results = f" -> {printer.result_types(op.result_types)}" if op.results else ""
    head = f"scf.execute_region{results}{' no_inline' * op.no_inline}"
    return f"{head} {printer.region(op.region)}{_attributes(printer, op, 'no_inline')}"


def _parse_warp_specialize(parser: "Parser") -> Draft:
    captures, attributes = parser.delimited("()", parser.operand), _keyword_attributes(parser)
    parser.expect("default")
    default, num_warps = parser.region(), []
    partitions: list[Region] = []
    location = parser.location_at(parser.position)
    while parser.accept(f"partition{len(partitions)}"):
        arguments = parser.delimited("()", parser.argument)
        parser.expect("num_warps", "(")
        num_warps.append(parser.sized_integer(i32))
        parser.expect(")")
        partitions.append(parser.region(arguments, is_isolated=True))
    parser.expect(":")
    given = {
        "default_passthrough": parser.checked_signature(captures),
        "partition_num_warps": tuple(num_warps),
        "default_region": default,
        "partition_op_holder": Block(
            [ttg.WarpSpecializePartitionsOp(captures, partitions, location=location)]
        ),
    }
    return Draft(given, attributes)


def _spell_warp_specialize(printer: "Printer", op: ttg.WarpSpecializeOp) -> str:
    attributes = _prefixed(" attributes", _attributes(printer, op, "partitionNumWarps"))
    lines = [f"ttg.warp_specialize({printer.values(op.explicit_captures)}){attributes}"]
    lines.append(f"default {printer.region(op.default_region)}")
    for index, (region, num_warps) in enumerate(zip(op.partition_regions, op.partition_num_warps)):
        arguments = ", ".join(map(printer.argument, region.blocks[0].args))
        lines.append(f"partition{index}({arguments}) num_warps({num_warps}) {printer.region(region)}")
    signature = printer.signature(op.partition_op.operand_types, op.result_types)
    return f"\n{printer.indent}".join(lines) + f" : {signature}"


PARSERS: dict[type, Callable[["Parser"], Draft]] = {
    tt.FuncOp: _parse_function,
    arith.SelectOp: _parse_select,
    scf.ForOp: _parse_for,
    scf.IfOp: _parse_if,
    scf.WhileOp: _parse_while,
    scf.ExecuteRegionOp: _parse_execute_region,
    ttg.WarpSpecializeOp: _parse_warp_specialize,
}
PRINTERS: dict[type, Callable[..., str]] = {
    ModuleOp: _spell_module,
    tt.FuncOp: _spell_function,
    arith.SelectOp: _spell_select,
    scf.ForOp: _spell_for,
    scf.IfOp: _spell_if,
    scf.WhileOp: _spell_while,
    scf.ExecuteRegionOp: _spell_execute_region,
    ttg.WarpSpecializeOp: _spell_warp_specialize,
}
