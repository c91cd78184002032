"""Evaluates a kernel's expressions. Python computes with constants; operators on tensors emit ops."""

import ast
import operator
from collections.abc import Callable, Iterable, Iterator
from inspect import getattr_static, isfunction, ismethod
from types import MethodType
from typing import Any, NoReturn

from amdgl.diagnostics import CompileError
from amdgl.gluon import control_flow
from amdgl.gluon.builder import current, require
from amdgl.gluon.control_flow import Scope, Unusable
from amdgl.gluon.from_triton import is_jit_function, is_unavailable
from amdgl.gluon.language._aggregate import Aggregate
from amdgl.gluon.language._tensor import is_number, tensor, to_tensor
from amdgl.gluon.language._values import Tuple, base_value, like, name_after, unwrap
from amdgl.gluon.namespace import adopted, global_value
from amdgl.gluon.source import Source


def _not(value: object) -> object:
    return value.__not__() if hasattr(value, "__not__") else not value


OPERATORS: dict[type, Callable[..., object]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.MatMult: operator.matmul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda value, values: value in values,
    ast.NotIn: lambda value, values: value not in values,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Not: _not,
}
_CONVERSIONS: dict[int, Callable[[object], object]] = {ord("r"): repr, ord("s"): str, ord("a"): ascii}
_CHOSEN = "the value of the conditional"


def at_run_time(value: object) -> object:
    """What a variable holds once it is assigned: each number has become a scalar."""
    if isinstance(value, tuple):
        return like(value, map(at_run_time, value))
    return to_tensor(value) if is_number(value) else value


class Evaluator(ast.NodeVisitor):
    """One call of a function. Each `visit_` method of an expression gives its value."""

    def __init__(self, source: Source, scope: Scope, constants: Iterable[str]) -> None:
        self.source, self.scope, self.builder = source, scope, current()
        self.constants = set(constants)
        """The names that are declared `constexpr`."""
        self.awaiting_value: set[str] = set()
        """Those among them that are not yet assigned."""

    def at(self, node: ast.expr | ast.stmt) -> None:
        """Ops and errors belong to this node from now on."""
        self.builder.place = self.source.place_of(node)

    def generic_visit(self, node: Any) -> NoReturn:
        self.at(node)
        raise CompileError(f"a kernel cannot use this part of Python ({type(node).__name__})")

    def apply(
        self,
        node: ast.expr | ast.stmt,
        function: Callable[..., object],
        /,
        *values: object,
        **keywords: object,
    ) -> Any:
        self.at(node)
        return adopted(function(*values, **keywords))

    def within(self, scope: Scope, action: Callable[[], object]) -> Scope:
        """Act on a copy of the variables, changed by `scope`, and give that copy."""
        outer, self.scope = self.scope, self.scope | scope
        try:
            action()
            return self.scope
        finally:
            self.scope = outer

    def bind(
        self, target: ast.expr, value: object, convert: Callable[[object], object] = at_run_time
    ) -> None:
        self.at(target)
        if isinstance(target, ast.Name):
            self.scope[target.id] = value = value if target.id in self.awaiting_value else convert(value)
            self.awaiting_value.discard(target.id)
            name_after(value, target.id)
        elif isinstance(target, ast.Tuple | ast.List):
            if not isinstance(value, tuple | list):
                raise CompileError(f"cannot unpack {value!r}")
            require(
                len(value) == len(target.elts),
                f"cannot unpack {len(value)} values into {len(target.elts)} names",
            )
            for element, each in zip(target.elts, value):
                self.bind(element, each, convert)
        else:
            raise CompileError(
                "only names can be assigned; tuples and aggregates are immutable, so build a new one"
            )

    def visit_Constant(self, node: ast.Constant) -> object:
        return node.value

    def visit_Name(self, node: ast.Name) -> object:
        if node.id not in self.scope:
            return self.apply(node, global_value, self.source, node.id)
        if isinstance(value := self.scope[node.id], Unusable):
            self.at(node)
            raise CompileError(value.reason)
        return value

    def visit_NamedExpr(self, node: ast.NamedExpr) -> object:
        self.bind(node.target, self.visit(node.value))
        return self.scope[node.target.id]

    def visit_Attribute(self, node: ast.Attribute) -> object:
        owner = self.visit(node.value)
        if node.attr == "value" and not isinstance(owner, base_value) and not hasattr(owner, "value"):
            return owner  # A `constexpr` has lost its mark by now.
        found = self.apply(node, getattr, owner, node.attr)
        if isinstance(owner, base_value) and ismethod(found) and not isfunction(found.__func__):
            return MethodType(found.__func__, owner)  # A `__getattr__` may lend a field's jit method.
        if isinstance(owner, Aggregate) and is_jit_function(getattr_static(type(owner), node.attr, None)):
            return MethodType(found, owner)  # Triton's jit functions do not bind themselves.
        return found

    def visit_Subscript(self, node: ast.Subscript) -> object:
        owner, index = self.visit(node.value), self.visit(node.slice)
        if isinstance(index, tensor) and isinstance(owner, tuple | list):
            self.at(node)
            raise CompileError("a tuple's index must be known at compile time; loop with gl.static_range")
        return self.apply(node, operator.getitem, owner, index)

    def visit_Slice(self, node: ast.Slice) -> slice:
        return slice(*(each and self.visit(each) for each in (node.lower, node.upper, node.step)))

    def each_of(self, nodes: list[ast.expr]) -> Iterator[object]:
        for node in nodes:
            if isinstance(node, ast.Starred):
                yield from self.apply(node, Tuple, self.visit(node.value))
            else:
                yield self.visit(node)

    def visit_Tuple(self, node: ast.Tuple | ast.List) -> Tuple:
        return Tuple(self.each_of(node.elts))

    visit_List = visit_Tuple

    def visit_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> Tuple:
        results = []

        def generate(clauses: list[ast.comprehension]) -> None:
            if not clauses:
                results.append(self.visit(node.elt))
                return
            for each in self.apply(clauses[0].iter, Tuple, self.visit(clauses[0].iter)):
                self.bind(clauses[0].target, each, unwrap)
                if all(self.visit(condition) for condition in clauses[0].ifs):
                    generate(clauses[1:])

        self.within({}, lambda: generate(node.generators))
        return Tuple(results)

    visit_GeneratorExp = visit_ListComp

    def visit_JoinedStr(self, node: ast.JoinedStr) -> str:
        return "".join(map(self.visit, node.values))

    def visit_FormattedValue(self, node: ast.FormattedValue) -> str:
        value = _CONVERSIONS.get(node.conversion, unwrap)(self.visit(node.value))
        return format(value, self.visit(node.format_spec) if node.format_spec else "")

    def visit_Call(self, node: ast.Call, is_dropped: bool = False) -> object:
        function = self.visit(node.func)
        if is_dropped and (advice := getattr(function, "_must_use_result", None)):
            self.at(node)
            hint = "" if advice is True else f"; {advice}"
            raise CompileError(f"the result of {ast.unparse(node.func)} is not used{hint}")
        arguments, keywords = list(self.each_of(node.args)), dict[str, object]()
        for keyword in node.keywords:
            value = self.visit(keyword.value)
            keywords.update({keyword.arg: value} if keyword.arg else value)
        if is_unavailable(function):
            self.at(node)
            raise CompileError(
                f"only Triton can compile {ast.unparse(node.func)}; write it with amdgl's Gluon"
            )
        return self.apply(node, function, *arguments, **keywords)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> object:
        return self.apply(node, OPERATORS[type(node.op)], self.visit(node.operand))

    def visit_BinOp(self, node: ast.BinOp) -> object:
        return self.apply(node, OPERATORS[type(node.op)], self.visit(node.left), self.visit(node.right))

    def visit_Compare(self, node: ast.Compare) -> object:
        def links() -> Iterator[object]:
            right = self.visit(node.left)
            for relation, operand in zip(node.ops, node.comparators):
                left, right = right, self.visit(operand)
                yield self.apply(node, OPERATORS[type(relation)], left, right)

        return self.connect(node, links(), is_or=False)

    def visit_BoolOp(self, node: ast.BoolOp) -> object:
        return self.connect(node, map(self.visit, node.values), isinstance(node.op, ast.Or))

    def connect(self, node: ast.expr, values: Iterator[object], is_or: bool) -> object:
        """`and` or `or`. Only a constant cuts the evaluation short."""
        combined = value = None
        for value in values:
            if not isinstance(value, base_value):
                if bool(value) == is_or:
                    return value
            elif combined is None:
                combined = value
            else:
                combined = self.apply(
                    node, getattr(combined, "logical_or" if is_or else "logical_and"), value
                )
        return value if combined is None else combined

    def visit_IfExp(self, node: ast.IfExp) -> object:
        test = self.visit(node.test)
        if not isinstance(test, tensor):
            return self.visit(node.body if test else node.orelse)
        self.at(node)
        chosen = control_flow.branch(
            control_flow.as_condition(test),
            lambda: {_CHOSEN: at_run_time(self.visit(node.body))},
            lambda: {_CHOSEN: at_run_time(self.visit(node.orelse))},
        )[_CHOSEN]
        if isinstance(chosen, Unusable):
            raise CompileError(chosen.reason)
        return chosen
