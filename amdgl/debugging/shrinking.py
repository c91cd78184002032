"""Makes a module smaller, one edit at a time, for as long as a test holds for it."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import IsTerminator

from amdgl.diagnostics import AmdglError
from amdgl.dialects import arith, print_module, scf, tt, verify
from amdgl.dialects.op import Op
from amdgl.dialects.queries import callee_of, function_of, functions_of
from amdgl.dialects.types import element_type, is_float, is_integer, is_pointer, is_tensor
from amdgl.progress import Progress
from amdgl.transforms.canonicalize.dead_code import remove_dead_code

Edit = Callable[[], object]
_HINTS = ("tt.divisibility", "tt.contiguity", "tt.constancy")


def ops_of(module: ModuleOp) -> list[Operation]:
    """Those inside functions."""
    return [op for function in functions_of(module) for op in function.body.walk()]


def _size(module: ModuleOp) -> int:
    """Every edit that is kept lowers this, so the search ends."""
    return sum(1 if isinstance(op, arith.ConstantOp) else 2 + len(op.operands) for op in ops_of(module))


def _replace(value: SSAValue, other: SSAValue | Operation, place: Operation) -> None:
    if isinstance(other, Operation):
        other.location = place.location
        Rewriter.insert_op(other, InsertPoint.before(place))
    value.replace_all_uses_with(SSAValue.get(other))


def _substitutes(value: SSAValue, place: Operation) -> Iterator[Callable[[], SSAValue | Operation]]:
    """Simpler values of the same type."""
    type, function = value.type, function_of(place)
    if is_integer(type) or is_float(type):
        if not isinstance(place, arith.ConstantOp) and (is_tensor(type) or type == element_type(type)):
            yield from (partial(arith.ConstantOp, number, type) for number in (3, 0))
    elif is_pointer(type) and is_tensor(type) and function:
        yield from (
            partial(tt.SplatOp, each, type) for each in function.args if each.type == element_type(type)
        )
    yield from (partial(SSAValue.get, each) for each in dict.fromkeys(place.operands) if each.type == type)


def _run_once(op: Operation, index: int, arguments: list[SSAValue]) -> None:
    """Put a region in its op's place."""
    block = op.regions[index].block
    assert block.last_op is not None
    end = block.last_op
    Rewriter.inline_block(block, InsertPoint.before(op), arguments)
    results = list(end.operands)
    Rewriter.erase_op(end)
    Rewriter.replace_op(op, [], results)


def _drop_optional_operands(op: Op) -> None:
    op.set_operand_groups([None if each.is_optional else each.values(op) for each in op.operand_fields])


def _edits(op: Operation) -> Iterator[Edit]:
    """The boldest come first."""
    if op.has_trait(IsTerminator, value_if_unregistered=False):
        return
    if not any(result.first_use for result in op.results):
        yield partial(Rewriter.erase_op, op)
    for result in op.results:
        for make in _substitutes(result, op) if result.first_use else ():
            yield partial(lambda value, make: _replace(value, make(), op), result, make)
    if isinstance(op, scf.ForOp):
        yield partial(_run_once, op, 0, [op.lower_bound, *op.init_args])
        for argument, initial in zip(op.iter_args, op.init_args):
            yield partial(argument.replace_all_uses_with, initial)
    if isinstance(op, scf.IfOp | scf.ExecuteRegionOp):
        straight = [index for index, region in enumerate(op.regions) if len(region.blocks) == 1]
        yield from (partial(_run_once, op, index, []) for index in straight)
    if isinstance(op, Op) and any(each.is_optional and each.values(op) for each in op.operand_fields):
        yield partial(_drop_optional_operands, op)


def _tidy(module: ModuleOp) -> None:
    remove_dead_code(module)
    called = {callee_of(op) for op in ops_of(module) if isinstance(op, tt.CallOp)}
    for function in functions_of(module):
        if not function.is_public and function not in called:
            Rewriter.erase_op(function)


class _Shrinker:
    def __init__(self, module: ModuleOp, test: Callable[[ModuleOp], bool]) -> None:
        self.module, self.test, self.tried = module, test, set[str]()

    def accept(self, candidate: ModuleOp) -> bool:
        if (text := print_module(candidate, locations=False)) in self.tried:
            return False
        self.tried.add(text)
        try:
            verify(candidate)
            if not self.test(candidate):
                return False
        except AmdglError:
            return False
        self.module = candidate
        return True

    def drop_hints(self) -> None:
        """An edit could make them false."""
        for op in ops_of(candidate := self.module.clone()):
            op.attributes = {key: value for key, value in op.attributes.items() if key not in _HINTS}
        _tidy(candidate)
        self.accept(candidate)

    def edit_at(self, index: int) -> None:
        for number in count():
            edits = list(_edits(ops_of(candidate := self.module.clone())[index]))
            if number < len(edits):
                edits[number]()
                _tidy(candidate)
            if number >= len(edits) or (_size(candidate) < _size(self.module) and self.accept(candidate)):
                return


def shrink(module: ModuleOp, test: Callable[[ModuleOp], bool], progress: Progress | None = None) -> ModuleOp:
    """A valid module with the same signatures, for which the test holds. It must hold for the one given.

    Ops are tried from the last, as each takes with it those that only it needs.
    """
    shrinker, size = _Shrinker(module, test), None
    shrinker.drop_hints()
    while size != (size := _size(shrinker.module)):
        done = 0
        while done < (total := len(ops_of(shrinker.module))):
            before = shrinker.module
            shrinker.edit_at(total - 1 - done)
            done += shrinker.module is before
            if progress and done < total:
                progress(done, total)
    if progress:
        progress(done, done)
    return shrinker.module
