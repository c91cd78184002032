"""Runs a function's statements, which emits its ops where it is called.

The IR has no jumps. A `return` under a run-time `if` sets a flag, and what follows runs only while that
flag is clear.
"""

import ast
from collections.abc import Iterable
from contextlib import ExitStack

from amdgl.diagnostics import AmdglError, CompileError
from amdgl.gluon import control_flow
from amdgl.gluon.builder import require
from amdgl.gluon.control_flow import RESULT, RETURNED, Scope, Unusable
from amdgl.gluon.errors import excerpt
from amdgl.gluon.expressions import OPERATORS, Evaluator, at_run_time
from amdgl.gluon.language._layouts import Layout
from amdgl.gluon.language._program import Range, device_assert
from amdgl.gluon.language._tensor import TensorLike, is_number, tensor
from amdgl.gluon.language._values import constexpr, flatten, unwrap
from amdgl.gluon.source import Source, assigned_names

_MAX_CALLERS_SHOWN = 8


def run_function(
    source: Source, arguments: Scope, constants: Iterable[str], is_kernel: bool = False
) -> object:
    """Emit the function's body and give its result. Whatever goes wrong becomes a located `CompileError`."""
    frame = _Frame(source, arguments, constants)
    builder = frame.builder
    caller = builder.place
    try:
        frame.run(source.tree.body)
    except Exception as fault:
        error = fault if isinstance(fault, AmdglError) else CompileError(_describe(fault))
        if error.location is None:
            error.location = builder.location
            error.message += excerpt(error.location)
        builder.place = caller
        if not is_kernel and error.message.count("called from here") < _MAX_CALLERS_SHOWN:
            error.message += f"\n{builder.location}: called from here{excerpt(builder.location)}"
        if error is fault:
            raise
        raise error from fault
    builder.place = caller
    return frame.scope.get(RESULT)


def _describe(fault: Exception) -> str:
    if isinstance(fault, RecursionError):
        return "the calls never end; each is inlined, so recursion must stop on a compile-time condition"
    return f"{type(fault).__name__}: {fault}"


class _Frame(Evaluator):
    loop_depth = 0

    def run(self, statements: list[ast.stmt]) -> None:
        for index, statement in enumerate(statements):
            returned = self.scope.get(RETURNED, False)
            if returned is True:
                return
            self.at(statement)
            if isinstance(returned, tensor) and not self.loop_depth:
                self.branch(returned, [], statements[index:], ({RETURNED: True}, {RETURNED: False}))
                return
            if isinstance(statement, ast.If):
                if self.run_if(statement, statements[index + 1 :]):
                    return
            else:
                self.visit(statement)

    def run_if(self, node: ast.If, rest: list[ast.stmt]) -> bool:
        """Where one arm ends in a return, the rest joins the other and needs no flag. Says whether it did."""
        test = self.visit(node.test)
        self.at(node)
        if not isinstance(test, tensor):
            self.run(node.body if test else node.orelse)
            return False
        if any(arm and isinstance(arm[-1], ast.Return) for arm in (node.body, node.orelse)):
            self.branch(test, node.body + rest, node.orelse + rest)
            return True
        self.branch(test, node.body, node.orelse)
        return False

    def branch(
        self,
        test: tensor,
        then: list[ast.stmt],
        otherwise: list[ast.stmt],
        known: tuple[Scope, Scope] = ({}, {}),
    ) -> None:
        self.scope = control_flow.branch(
            control_flow.as_condition(test),
            lambda: self.within(known[0], lambda: self.run(then)),
            lambda: self.within(known[1], lambda: self.run(otherwise)),
        )

    def visit_Return(self, node: ast.Return) -> None:
        require(not self.loop_depth, "a run-time loop cannot contain a return; end it through its condition")
        self.scope[RESULT] = node.value and self.visit(node.value)
        self.scope[RETURNED] = True

    def visit_Pass(self, node: ast.Pass) -> None:
        pass

    def visit_Expr(self, node: ast.Expr) -> None:
        if isinstance(node.value, ast.Call):
            if isinstance(result := self.visit_Call(node.value, is_dropped=True), Layout):
                hash(result)  # No later use would report its faults.
        else:
            self.visit(node.value)

    def visit_Assert(self, node: ast.Assert) -> None:
        self.apply(node, device_assert, self.visit(node.test), self.visit(node.msg) if node.msg else "")

    def visit_Assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        for target in node.targets:
            self.bind(target, value)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        operands = self.visit(node.target), self.visit(node.value)
        self.bind(node.target, self.apply(node, OPERATORS[type(node.op)], *operands))

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        if self.visit(node.annotation) is constexpr and isinstance(node.target, ast.Name):
            self.constants.add(node.target.id)
            self.awaiting_value.add(node.target.id)
        if node.value is not None:
            self.bind(node.target, self.visit(node.value))

    def visit_With(self, node: ast.With) -> None:
        with ExitStack() as stack:
            for each in node.items:
                entered = self.apply(each.context_expr, stack.enter_context, self.visit(each.context_expr))
                if each.optional_vars:
                    self.bind(each.optional_vars, entered)
            self.run(node.body)
            self.at(node)

    def carried(self, loop: ast.For | ast.While) -> Scope:
        """The variables from before the loop that its body may change."""
        require(not loop.orelse, "a run-time loop cannot have an else")
        values = {name: self.scope[name] for name in assigned_names(loop) if name in self.scope}
        return {
            name: at_run_time(value) if is_number(value) else value
            for name, value in values.items()
            if not isinstance(value, Unusable) and (name not in self.constants or flatten(value))
        }

    def run_body(self, loop: ast.For | ast.While, carried: Scope, counter: tensor | None = None) -> Scope:
        def body() -> None:
            if isinstance(loop, ast.For):
                self.bind(loop.target, counter)
            self.run(loop.body)

        self.loop_depth += 1
        end = self.within(carried, body)
        self.loop_depth -= 1
        for name in self.constants & self.scope.keys() - carried.keys():
            if flatten(end[name]) and name in assigned_names(loop):
                self.at(loop)
                raise CompileError(
                    f"'{name}' is a constexpr, so a loop cannot change it; copy it to a variable"
                )
        return end

    def visit_For(self, node: ast.For) -> None:
        values = self.visit(node.iter)
        self.at(node)
        if not isinstance(values, Range):
            for each in values:
                self.bind(node.target, unwrap(each), unwrap)
                self.run(node.body)
            self.run(node.orelse)
            return
        name = ast.unparse(node.target)
        self.scope.pop(name, None)
        self.scope |= control_flow.counted_loop(
            values, self.carried(node), lambda counter, carried: self.run_body(node, carried, counter)
        )
        self.scope[name] = Unusable(f"'{name}' counted a loop that has ended, and has no value after it")

    def visit_While(self, node: ast.While) -> None:
        def test(carried: Scope) -> TensorLike:
            found = []
            self.within(carried, lambda: found.append(self.visit(node.test)))
            return found[0]

        self.scope |= control_flow.conditional_loop(
            self.carried(node), test, lambda each: self.run_body(node, each)
        )
