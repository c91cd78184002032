"""Walks the syntax of a `@native` function and writes its IR.

Whatever involves no run-time value is computed by Python on the spot: an `if` on a constant keeps one
branch, a `for` over a tuple is unrolled, and a call of a plain function is traced in place. A `for` over a
`range` is always a loop, and counts upwards. `//` and `%` are for numbers that are not negative.
"""

import ast
import builtins
import operator
from collections import ChainMap, Counter
from collections.abc import Callable
from functools import reduce
from typing import Any

from amdgl.simulator.native.control import counting, truth
from amdgl.simulator.native.emitter import emitter
from amdgl.simulator.native.faults import Text, stop
from amdgl.simulator.native.records import Array, Pointer, Type, as_operand, number_type, type_of
from amdgl.simulator.native.values import Value, as_value, maximum, minimum


def _negation(thing: Any) -> Value | bool:
    return ~flag if isinstance(flag := truth(thing), Value) else not flag


def _is_same(left: Any, right: Any) -> Value | bool:
    if not isinstance(left, Pointer):
        return left is right
    return Value(emitter().compute(f"icmp eq {as_operand(right, left.type)}, {left.address}"), "mask")


def _is_among(thing: Any, choices: Any) -> Value | bool:
    return reduce(operator.or_, [thing == choice for choice in choices])


_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
    ast.Not: _negation,
    ast.In: _is_among,
    ast.Is: _is_same,
    ast.IsNot: lambda left, right: _negation(_is_same(left, right)),
}
_BUILTINS_ON_VALUES: dict[Any, Callable[..., Any]] = {
    min: minimum,
    max: maximum,
    bool: truth,
    int: lambda value: value.astype("i64"),
}


class _Variable:
    """A place on the stack, which LLVM turns into registers."""

    def __init__(self, first: Any, declared: Type | None = None) -> None:
        self.lanes = getattr(first, "lanes", 0) if isinstance(first, Value) else 0
        if isinstance(first, Pointer) or declared:
            held = declared or first.type
            self.cell: Array[Any] = Array(emitter().reserve(held.llvm), held)
        else:
            self.cell = Array(emitter().reserve(as_value(first).type), number_type(as_value(first).kind))

    def get(self) -> Any:
        return self.cell[0] if self.cell.element.target else self.cell.load(0, self.lanes)

    def set(self, thing: Any) -> None:
        if self.lanes:
            self.cell.store(0, thing, self.lanes)
        else:
            self.cell[0] = thing


class Translator:
    def __init__(self, definition: ast.FunctionDef, module: dict[str, Any], result: Type | None) -> None:
        self.result = result
        self.names: ChainMap[str, Any] = ChainMap({}, module, vars(builtins))
        self.loops: list[tuple[str, str]] = []
        self.assignments = Counter(
            node.id if isinstance(node, ast.Name) else node.arg
            for node in ast.walk(definition)
            if isinstance(node, ast.arg) or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
        )

    def bind(self, name: str, thing: Any, declared: Type | None = None) -> None:
        """A name that is assigned once stands for its value, so a constant stays one."""
        if self.assignments[name] == 1:
            self.names[name] = thing
            return
        if not isinstance(self.names.maps[0].get(name), _Variable):
            self.names[name] = _Variable(thing, declared)
        self.names[name].set(thing)

    def block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            try:
                self.statement(statement)
            except Exception as error:
                error.add_note(f"while compiling `{ast.unparse(statement).splitlines()[0]}`")
                raise

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(value):
                self.evaluate(value)
            case ast.Assign(targets, value):
                thing = self.evaluate(value)
                for target in targets:
                    self.assign(target, thing)
            case ast.AnnAssign(ast.Name(name), annotation, ast.expr() as value):
                self.bind(name, self.evaluate(value), type_of(self.evaluate(annotation)))
            case ast.AugAssign(target, op, value):
                self.assign(target, _OPERATORS[type(op)](self.evaluate(target), self.evaluate(value)))
            case ast.If(test, body, otherwise):
                self.branch(self.evaluate(test), lambda: self.block(body), lambda: self.block(otherwise))
            case ast.While(test, body):
                head, end = emitter().name(), emitter().name()
                emitter().place(head)
                emitter().jump_unless(as_value(truth(self.evaluate(test))).text, end)
                self.loop_body(body, head, end)
                emitter().jump(head)
                emitter().place(end)
            case ast.For(ast.Name(name), ast.Call(ast.Name("range"), bounds), body):
                limits = [0] * (len(bounds) == 1) + [self.evaluate(each) for each in bounds]
                with counting(*limits) as (index, following, end):
                    self.names[name] = index
                    self.loop_body(body, following, end)
            case ast.For(ast.Name(name), items, body):
                for item in self.evaluate(items):
                    self.names[name] = item
                    self.block(body)
            case ast.Continue() | ast.Break():
                emitter().jump(self.loops[-1][isinstance(node, ast.Break)])
            case ast.Return(None):
                emitter().jump("leave")
            case ast.Return(ast.expr() as value) if self.result:
                emitter().do(f"ret {as_operand(self.evaluate(value), self.result)}\n{emitter().name()}:")
            case ast.Assert():  # These are for type checkers.
                pass
            case ast.Raise(ast.Call(function, arguments)):
                stop(self.evaluate(function), *map(self.evaluate, arguments))
            case _:
                raise SyntaxError("host code cannot have this statement")

    def loop_body(self, body: list[ast.stmt], following: str, end: str) -> None:
        self.loops.append((following, end))
        self.block(body)
        self.loops.pop()

    def branch(self, condition: Any, if_true: Callable[[], None], if_false: Callable[[], None]) -> None:
        if isinstance(flag := truth(condition), bool):
            (if_true if flag else if_false)()
            return
        otherwise, end = emitter().name(), emitter().name()
        emitter().jump_unless(flag.text, otherwise)
        if_true()
        emitter().jump(end)
        emitter().place(otherwise)
        if_false()
        emitter().place(end)

    def assign(self, target: ast.expr, thing: Any) -> None:
        match target:
            case ast.Name(name):
                self.bind(name, thing)
            case ast.Attribute(owner, name):
                setattr(self.evaluate(owner), name, thing)
            case ast.Subscript(owner, index):
                self.evaluate(owner)[self.evaluate(index)] = thing
            case ast.Tuple(targets):
                for each, part in zip(targets, thing, strict=True):
                    self.assign(each, part)

    def evaluate(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(constant):
                return constant
            case ast.Name(name):
                return thing.get() if isinstance(thing := self.names[name], _Variable) else thing
            case ast.Attribute(owner, name):
                return getattr(self.evaluate(owner), name)
            case ast.Subscript(owner, index):
                return self.evaluate(owner)[self.evaluate(index)]
            case ast.Tuple(items):
                return tuple(map(self.evaluate, items))
            case ast.UnaryOp(op, operand):
                return _OPERATORS[type(op)](self.evaluate(operand))
            case ast.BinOp(left, op, right):
                return _OPERATORS[type(op)](self.evaluate(left), self.evaluate(right))
            case ast.Compare(left, ops, rights):
                sides = [self.evaluate(each) for each in (left, *rights)]
                tests = [_OPERATORS[type(op)](*pair) for op, *pair in zip(ops, sides, sides[1:])]
                return reduce(operator.and_, tests)
            case ast.BoolOp(op, operands):
                return self.short_circuit(isinstance(op, ast.Or), operands)
            case ast.IfExp(test, yes, no):
                return self.choice(self.evaluate(test), lambda: self.evaluate(yes), lambda: self.evaluate(no))
            case ast.Call(function, arguments, keywords):
                return self.call(self.evaluate(function), arguments, keywords)
            case ast.JoinedStr(parts):
                return self.text(parts)
        raise SyntaxError(f"host code cannot have `{ast.unparse(node)}`")

    def call(self, function: Any, nodes: list[ast.expr], keywords: list[ast.keyword]) -> Any:
        arguments = [self.evaluate(each) for each in nodes]
        if any(isinstance(each, Value | Pointer) for each in arguments):
            function = _BUILTINS_ON_VALUES.get(function, function)
        return function(*arguments, **{str(each.arg): self.evaluate(each.value) for each in keywords})

    def short_circuit(self, decisive: bool, operands: list[ast.expr]) -> Any:
        """Unlike Python's, `and` and `or` give a flag."""
        first = truth(self.evaluate(operands[0]))
        if len(operands) == 1:
            return first
        outcomes = [lambda: self.short_circuit(decisive, operands[1:]), lambda: decisive]
        return self.choice(first, outcomes[decisive], outcomes[not decisive])

    def choice(self, condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
        if isinstance(flag := truth(condition), bool):
            return if_true() if flag else if_false()
        result: list[_Variable] = []

        def give(thing: Any) -> None:
            result.append(result[0] if result else _Variable(thing))
            result[0].set(thing)

        self.branch(flag, lambda: give(if_true()), lambda: give(if_false()))
        return result[0].get()

    def text(self, parts: list[ast.expr]) -> Text:
        template, fields = "", []
        for part in parts:
            if isinstance(part, ast.FormattedValue):
                style = self.evaluate(part.format_spec).template if part.format_spec else ""
                template += f"{{:{style}}}"
                fields.append(self.evaluate(part.value))
            else:
                template += self.evaluate(part)
        return Text(template, tuple(fields))
