"""Checks a module for all that every later stage relies on, in one walk in program order.

An op is checked before its regions and after the ops that define its operands, so each check may rely on
those before it.
"""

from collections.abc import Callable
from functools import cache, reduce
from operator import and_
from types import NoneType

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, Block, BlockArgument, Operation, OpResult, Region, SSAValue
from xdsl.traits import HasParent, IsolatedFromAbove, IsTerminator, NoTerminator, OpTrait
from xdsl.utils.exceptions import VerifyException

from amdgl.diagnostics import CompileError
from amdgl.dialects import amdg
from amdgl.dialects.op import Op
from amdgl.dialects.queries import error, num_ctas_of, num_warps_of, warp_size_of
from amdgl.dialects.verifiers import VERIFIERS
from amdgl.dialects.verifiers.base import require, require_equal
from amdgl.dialects.verifiers.control import check_attributes
from amdgl.dialects.verifiers.types import Launch, check_type

# These only regroup each thread's registers, so Triton lets them use layouts for any number of warps.
_REGISTER_ONLY = (amdg.ExtractSliceOp, amdg.ConcatOp)


def verify(module: Operation) -> None:
    """Raise a located `CompileError` for the first op that is not valid."""
    _Scope(Launch(32, 4, 1)).visit(module)


def verify_op(op: Operation) -> None:
    """Check one op's fields and run its verifiers, but not its own `verify_`, which calls this."""
    _Scope(Launch(warp_size_of(op), num_warps_of(op), num_ctas_of(op))).check(op, with_method=False)


@cache
def _verifiers_of(cls: type) -> list[Callable[..., None]]:
    return [check for base in reversed(cls.__mro__) for check in VERIFIERS.get(base, ())]


def _dominators(region: Region) -> dict[Block, set[Block]]:
    """For each block, those that every path to it goes through."""
    blocks = list(region.blocks)
    bits = {block: 1 << index for index, block in enumerate(blocks)}
    everything = (1 << len(blocks)) - 1
    masks = dict.fromkeys(blocks, everything) | {blocks[0]: 1}
    changed = True
    while changed:
        changed = False
        for block in blocks[1:]:
            mask = bits[block] | reduce(
                and_, (masks.get(each, everything) for each in block.predecessors()), everything
            )
            changed |= mask != masks[block]
            masks[block] = mask
    return {block: {each for each in blocks if masks[block] & bits[each]} - {block} for block in blocks}


class _Scope:
    """The part of a module that is isolated from what is around it: a module, a function or a partition."""

    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.defined: set[SSAValue] = set()
        """In the blocks that the walk is inside, before the op that it is at."""
        self.dominating: list[set[Block]] = []
        self.valid_types: set[int] = set()

    def visit(self, op: Operation) -> None:
        for operand in op._operands:
            if operand not in self.defined and not self._is_from_dominating_block(operand):
                name = f"%{operand.name_hint}" if operand.name_hint else "an operand"
                raise error(op, f"{op.name}: {name} is not defined on every path that leads here")
        self.check(op)
        is_isolated = op.regions and op.has_trait(IsolatedFromAbove, value_if_unregistered=False)
        for region in op.regions:
            (_Scope(_launch_in(region, op)) if is_isolated else self).visit_region(region, op)

    def _is_from_dominating_block(self, value: SSAValue) -> bool:
        if not isinstance(value, OpResult | BlockArgument):  # An op's own region defined what the op reads.
            return False
        owner = value.owner
        block = owner if isinstance(owner, Block) else owner.parent
        return any(block in blocks for blocks in self.dominating)

    def visit_region(self, region: Region, parent: Operation) -> None:
        dominators = _dominators(region) if region.blocks.first is not region.blocks.last else {}
        for block in region.blocks:
            self.dominating.append(dominators.get(block, set()))
            own: list[SSAValue] = list(block.args)
            self.defined.update(own)
            for op in block.ops:
                self.visit(op)
                own += op.results
                self.defined.update(op.results)
            self.defined.difference_update(own)
            self.dominating.pop()
            _check_ending(block, parent)

    def check(self, op: Operation, with_method: bool = True) -> None:
        try:
            for value in (*op._operands, *op.results):
                if id(value.type) not in self.valid_types:
                    self._check_type(value.type, op)
            if op.attributes:
                check_attributes(op.attributes, op.results[0].type if op.results else None)
            if isinstance(op, Op):
                _check_traits(op)
                _check_fields(op)
            if with_method and type(op).verify_ is not Op.verify_ and not isinstance(op, ModuleOp):
                op.verify_()
            for check in _verifiers_of(type(op)):
                check(op)
        except (CompileError, VerifyException) as fault:
            raise error(op, f"{op.name}: {getattr(fault, 'message', fault)}") from None

    def _check_type(self, of: Attribute, op: Operation) -> None:
        launch = None if isinstance(op, _REGISTER_ONLY) else self.launch
        try:
            check_type(of, launch)
        except CompileError as fault:
            raise CompileError(f"{brief(of)} is not valid: {fault.message}") from None
        if launch:
            self.valid_types.add(id(of))


def brief(of: Attribute) -> str:
    """A type without its encoding, which would bury the rest of a message."""
    text, encoding, _ = str(of).partition(", #")
    return f"{text}, ...>" if encoding else text


def _launch_in(region: Region, parent: Operation) -> Launch:
    first = region.blocks.first and region.blocks.first.first_op
    inside = first if first and not first.attributes else parent
    return Launch(warp_size_of(inside), num_warps_of(inside), num_ctas_of(inside))


def _check_ending(block: Block, parent: Operation) -> None:
    last = block.last_op
    if not (parent.has_trait(NoTerminator) or (last and last.has_trait(IsTerminator))):
        raise error(
            last or parent, f"a block of {parent.name} ends without a terminator, such as a return or a yield"
        )


@cache
def _traits_of(cls: type[Op]) -> list[OpTrait]:
    """Those with something to check. The walk itself keeps isolated regions apart."""
    checking = [each for each in cls.traits if type(each).verify is not OpTrait.verify]
    return [each for each in checking if not isinstance(each, IsolatedFromAbove)]


def _check_traits(op: Op) -> None:
    if op.is_terminator:
        require(op.next_op is None, "it must be the last op of its block")
    for trait in _traits_of(type(op)):
        if isinstance(trait, HasParent) and not isinstance(op.parent_op(), (*trait.op_types, NoneType)):
            names = " or ".join(each.name for each in trait.op_types)
            raise CompileError(f"it must stand directly inside {names}")
        trait.verify(op)


def _check_fields(op: Op) -> None:
    typed = [(field, field.values(op)) for field in (*op.operand_fields, *op.result_fields)]
    for field, values in typed:
        for value in values:
            if not field.kind.accepts(value.type):
                raise CompileError(
                    f"'{field.name}' must be {field.kind.description}, not {brief(value.type)}"
                )
    for field, values in typed:
        if field.like and field.is_variadic:
            require_equal(f"the types of '{field.name}'", [value.type for value in values], field.like(op))
        elif field.like and values and (wanted := field.like(op)) is not values[0].type:
            require_equal(f"the type of '{field.name}'", values[0].type, wanted)
