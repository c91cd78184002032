"""Branches and loops at run time. Each takes the variables before it, and gives those after it.

A variable keeps one type across a branch or a loop; only its SSA values differ, and only those are carried.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import copysign
from typing import Any

from xdsl.ir import Attribute, Block, SSAValue

from amdgl.diagnostics import CompileError
from amdgl.dialects import scf, ub
from amdgl.dialects.loop_hints import ANNOTATION, NO_LICM
from amdgl.gluon.builder import emit, inside, require
from amdgl.gluon.language._arithmetic import binary
from amdgl.gluon.language._casts import cast, common_type
from amdgl.gluon.language._program import Condition, Range
from amdgl.gluon.language._shapes import item
from amdgl.gluon.language._tensor import TensorLike, constant, holds, in_layout, is_number, tensor, to_tensor
from amdgl.gluon.language._types import dtype, int1
from amdgl.gluon.language._values import (
    base_value,
    flatten,
    like,
    name_after,
    rebuild,
    type_of,
    with_parts,
)

Scope = dict[str, Any]
RETURNED = "whether it returned"
"""In a scope, absent or False until the function returns, then True; a tensor if that depends on the path."""
RESULT = "the returned value"


@dataclass(frozen=True)
class Unusable:
    """Stands for a variable that has no one value. It is an error only to read it."""

    reason: str


def as_condition(value: tensor) -> SSAValue:
    require(value.numel == 1, f"a condition must be one value, not {value}; use gl.where, or reduce it")
    return cast(item(value), int1).handle


def _can_stand_for(number: int | float, element: dtype) -> bool:
    return element.is_floating() or (element.is_int() and isinstance(number, int) and holds(element, number))


def _conformed(value: object, model: object) -> object:
    """The value with the model's type, as far as that takes no more than a constant or a free conversion."""
    if isinstance(model, tensor):
        if is_number(value) and not model.shape and _can_stand_for(value, model.dtype):
            return constant(value, model.type)
        if isinstance(value, tensor) and value.shape and value.shape == model.shape:
            return value if (moved := in_layout(value, model.type.layout)) is None else moved
        return value
    if is_number(value) and is_number(model):
        is_same = value == model and copysign(1, value) == copysign(1, model)
        return value if is_same else to_tensor(value)
    if isinstance(value, tuple | list) and isinstance(model, tuple | list) and len(value) == len(model):
        return like(value, map(_conformed, value, model))
    if isinstance(value, base_value) and type(value) is type(model):
        return with_parts(
            value, [_conformed(getattr(value, part), getattr(model, part)) for part in value._parts]
        )
    return value


def _undefined_like(value: object) -> object:
    return rebuild(value, (emit(ub.PoisonOp(each.type)).result for each in flatten(value)))


def branch(condition: SSAValue, *arms: Callable[[], Scope]) -> Scope:
    """Run the first arm if the condition holds, else the second. Each gives its variables at its end."""
    blocks, scopes = (Block(), Block()), []
    for block, arm in zip(blocks, arms):
        with inside(block):
            scopes.append({RETURNED: False} | arm())
    merged: Scope = {}
    varying: dict[str, list[object]] = {}
    for name in scopes[0] | scopes[1]:
        values = _ends_of(name, scopes, blocks)
        if isinstance(values, Unusable):
            require(name != RESULT, values.reason)
            merged[name] = values
        elif values[0] is values[1]:
            merged[name] = values[0]
        else:
            varying[name] = values

    pairs = [pair for values in varying.values() for pair in zip(*map(flatten, values))]
    differing = [pair for pair in pairs if pair[0] is not pair[1]]
    for side, block in enumerate(blocks):
        with inside(block):
            emit(scf.YieldOp([pair[side] for pair in differing]))
    results = iter(emit(scf.IfOp(condition, [first.type for first, _ in differing], *blocks)).results)
    handles = (first if first is second else next(results) for first, second in pairs)
    return merged | {name: rebuild(values[0], handles) for name, values in varying.items()}


def _ends_of(name: str, scopes: list[Scope], blocks: tuple[Block, Block]) -> list[object] | Unusable:
    """A variable's value at the end of each arm, in one type."""
    if all(name in scope for scope in scopes) and scopes[0][name] is scopes[1][name]:
        return [scopes[0][name]] * 2
    # After a return only the result matters, and before one all but the result.
    is_moot = [name != RETURNED and scope[RETURNED] is (name != RESULT) for scope in scopes]
    if any(name not in scope for scope, moot in zip(scopes, is_moot) if not moot) or all(is_moot):
        return Unusable(f"'{name}' is set in only one arm of an if; set it before the if as well")
    values = [scopes[1 - side if moot else side][name] for side, moot in enumerate(is_moot)]
    if unusable := [each for each in values if isinstance(each, Unusable)]:
        return unusable[0]
    for side in (1, 0):
        with inside(blocks[side]):
            if is_moot[side]:
                values[side] = _undefined_like(values[side])
            elif not any(is_moot):
                values[side] = _conformed(values[side], values[1 - side])
    first, second = map(type_of, values)
    if first != second:
        return Unusable(f"{name} is {first!r} on one path and {second!r} on another; give it one type")
    return values


def _loop_block(start: Scope, *leading: Attribute) -> tuple[Block, Scope]:
    """A block that takes the carried variables, after arguments of the leading types."""
    block = Block(arg_types=[*leading, *(each.type for each in flatten(list(start.values())))])
    return block, _rebuilt(start, block.args[len(leading) :])


def _rebuilt(scope: Scope, handles: Iterable[SSAValue]) -> Scope:
    remaining = iter(handles)
    rebuilt = {name: rebuild(value, remaining) for name, value in scope.items()}
    for name, value in rebuilt.items():
        name_after(value, name)
    return rebuilt


def _handed_on(start: Scope, end: Scope) -> list[SSAValue]:
    handles = []
    for name, model in start.items():
        value = _conformed(end[name], model)
        if isinstance(value, Unusable):
            raise CompileError(value.reason)
        if type_of(value) != type_of(model):
            raise CompileError(
                f"'{name}' is {type_of(model)!r} before the loop, but {type_of(value)!r} at the end of its "
                "body; a loop keeps each variable's type"
            )
        handles += flatten(value)
    return handles


def _loosened(start: Scope, end: Scope) -> Scope | None:
    """The start again, if the body changes constant parts of a value, such as a descriptor's sizes."""
    changed = {
        name: _conformed(value, end[name])
        for name, value in start.items()
        if not isinstance(value, tensor) and type_of(value) != type_of(end[name])
    }
    has_grown = any(len(flatten(value)) > len(flatten(start[name])) for name, value in changed.items())
    return start | changed if has_grown else None


def counted_loop(bounds: Range, start: Scope, body: Callable[[tensor, Scope], Scope]) -> Scope:
    """Run `body` on each counter and the carried variables, which begin as `start`."""
    ends, counts_down = (bounds.start, bounds.stop, bounds.step), False
    if is_number(bounds.step) and bounds.step < 0:
        ends, counts_down = (bounds.stop, bounds.start, -bounds.step), True
    require(not is_number(bounds.step) or bounds.step, "the step of a range cannot be zero")
    limits = [to_tensor(each) for each in ends]
    require(
        all(each.type.is_int() for each in limits),
        "the bounds and the step of a range must be scalar integers",
    )
    counter_type = common_type(common_type(limits[0].dtype, limits[1].dtype), limits[2].dtype)
    lower, upper, step = (cast(each, counter_type) for each in limits)

    block, carried = _loop_block(start, counter_type.to_ir())
    with inside(block):
        counter = tensor(block.args[0], counter_type)
        if counts_down:
            counter = binary("+", binary("-", upper, counter), lower)
        with inside(block):
            end = body(counter, carried)
    if looser := _loosened(start, end):
        block.drop_all_references()
        return counted_loop(bounds, looser, body)
    with inside(block):
        emit(scf.YieldOp(_handed_on(start, end)))
    initial = flatten(list(start.values()))
    is_unsigned = counter_type.is_int_unsigned() and not counts_down
    loop = emit(scf.ForOp(lower.handle, upper.handle, step.handle, initial, block, unsigned_cmp=is_unsigned))
    loop.attributes.update(bounds.attributes)
    return _rebuilt(start, loop.results)


def conditional_loop(
    start: Scope, test: Callable[[Scope], TensorLike | Condition], body: Callable[[Scope], Scope]
) -> Scope:
    """Run `body` on the carried variables while `test` holds for them."""
    before, carried = _loop_block(start)
    with inside(before):
        condition = found if isinstance(found := test(carried), Condition) else Condition(found)
        emit(scf.ConditionOp(as_condition(to_tensor(condition.arg1)), before.args))
    after, carried = _loop_block(start)
    with inside(after):
        end = body(carried)
    if looser := _loosened(start, end):
        before.drop_all_references()
        after.drop_all_references()
        return conditional_loop(looser, test, body)
    with inside(after):
        emit(scf.YieldOp(_handed_on(start, end)))
    initial = flatten(list(start.values()))
    loop = emit(scf.WhileOp(initial, [each.type for each in initial], before, after))
    if condition.disable_licm:
        loop.attributes[ANNOTATION] = NO_LICM
    return _rebuilt(start, loop.results)
