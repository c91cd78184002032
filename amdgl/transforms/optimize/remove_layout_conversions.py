"""Takes out every layout conversion, chooses layouts afresh, and puts back the conversions still needed."""

from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from amdgl.analysis.carried import Use
from amdgl.analysis.flow import is_region_branch
from amdgl.analysis.layout.choice import LayoutChoice, Wish
from amdgl.analysis.layout.inference import spelled_for_triton
from amdgl.dialects import ttg
from amdgl.dialects.queries import functions_of
from amdgl.dialects.types import encoding_of, is_tensor, tensor_encoding, with_encoding
from amdgl.layouts.encodings import DistributedEncoding
from amdgl.transforms.base import Pass
from amdgl.transforms.canonicalize.dead_code import remove_dead_code
from amdgl.transforms.editing import conversion, duplicate, place_after, retype


@dataclass(frozen=True)
class RemoveLayoutConversions(Pass):
    """Keeps the layouts of dots and of large loads and stores, and spreads them through arithmetic, loops and
    branches. Addresses, masks and small loads are computed again in each layout that needs them."""

    name = "tritongpu-remove-layout-conversions"

    def run(self, module: ModuleOp) -> None:
        for function in functions_of(module):
            if any(isinstance(op, ttg.ConvertLayoutOp) for op in function.walk()):
                _Rebuilder(LayoutChoice(function, _strip_conversions(function))).rebuild()
                remove_dead_code(function)
                _sink_conversions(function)


def _strip_conversions(function: Operation) -> dict[Use, DistributedEncoding]:
    """Gives the encoding that each remaining tensor operand had."""
    ops = list(function.walk())
    encodings = {
        (op, index): tensor_encoding(operand.type)
        for op in ops
        if not isinstance(op, ttg.ConvertLayoutOp)
        for index, operand in enumerate(op.operands)
        if is_tensor(operand.type)
    }
    for op in ops:
        if isinstance(op, ttg.ConvertLayoutOp):
            op.result.replace_all_uses_with(op.src)
            op.detach()
            op.erase()
    return encodings


class _Rebuilder:
    """The originals of remade values stay as patterns to copy, and are dead afterwards."""

    def __init__(self, choice: LayoutChoice) -> None:
        self.choice = choice
        self.made: dict[Wish, SSAValue] = {}
        self.pending = list(choice.operands.items())

    def rebuild(self) -> None:
        for value, encoding in self.choice.chosen.items():
            retype(value, with_encoding(value.type, encoding))
        for (op, index), encoding in self.pending:
            op.operands[index] = self.in_layout(op.operands[index], encoding)

    def in_layout(self, value: SSAValue, encoding: DistributedEncoding) -> SSAValue:
        if (value, encoding) not in self.made:
            held = self._remake(value, encoding) if value in self.choice.remade else value
            is_ready = encoding_of(held.type) == encoding
            self.made[value, encoding] = held if is_ready else place_after(held, conversion(held, encoding))
        return self.made[value, encoding]

    def _remake(self, value: SSAValue, wanted: DistributedEncoding) -> SSAValue:
        """The value in the wanted layout, or in its own if its op cannot give that one."""
        tie = self.choice.remade[value]
        is_possible = self.choice.source_layout(value, wanted) is not None
        encoding = spelled_for_triton(tie.op, wanted if is_possible else self.choice.layout_of(value))
        if (value, encoding) not in self.made:
            twin = duplicate(tie, [with_encoding(each.type, encoding) for each in tie.values])
            self.made.update({(old, encoding): new for old, new in zip(tie.values, twin.values)})
            source: Any = self.choice.source_layout(value, encoding)
            self.pending += [(use, source) for use in twin.uses]
        return self.made[value, encoding]


def _sink_conversions(function: Operation) -> None:
    """Move each conversion to just before its first use, unless that is in a loop or a branch.

    Just before a pipelined loop, its scratch could not share LDS with the buffers that the prologue fills.
    """
    ops = list(function.walk())
    positions = {op: position for position, op in enumerate(ops)}
    for op in ops:
        if isinstance(op, ttg.ConvertLayoutOp) and isinstance(block := op.parent, Block):
            users: list[Any] = [block.find_ancestor_op_in_block(use.operation) for use in op.result.uses]
            if all(users) and not is_region_branch(first := min(users, key=positions.__getitem__)):
                op.detach()
                block.insert_op_before(op, first)
