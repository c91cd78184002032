"""Takes out every layout conversion, chooses layouts afresh, and puts back the conversions still needed."""

from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from amdgl.analysis.carried import Use, uses_where
from amdgl.analysis.flow import is_region_branch
from amdgl.analysis.layout.choice import LayoutChoice, Wish
from amdgl.analysis.layout.inference import spelled_for_triton
from amdgl.dialects import ttg
from amdgl.dialects.queries import functions_of, walk
from amdgl.dialects.types import encoding_of, is_tensor, tensor_encoding, with_encoding
from amdgl.layouts.encodings import DistributedEncoding
from amdgl.transforms.base import Pass, rewrite_each
from amdgl.transforms.canonicalize.dead_code import remove_dead_code
from amdgl.transforms.editing import conversion, duplicate, move, place_after, set_types


@dataclass(frozen=True)
class RemoveLayoutConversions(Pass):
    """Keeps the layouts of dots and of large loads and stores, and spreads them through arithmetic, loops and
    branches. Addresses, masks and small loads are computed again in each layout that needs them."""

    name = "tritongpu-remove-layout-conversions"

    def run(self, module: ModuleOp) -> None:
        for function in functions_of(module):
            ops = walk(function)
            if not any(isinstance(op, ttg.ConvertLayoutOp) for op in ops):
                continue
            encodings = _operand_encodings(ops)
            rewrite_each(ops, BypassConversion())
            choice = LayoutChoice(function, encodings)
            set_types({value: with_encoding(value.type, chosen) for value, chosen in choice.chosen.items()})
            supply = SupplyOperands(choice)
            rewrite_each(supply.users, supply)
            remove_dead_code(function)
            positions = {op: position for position, op in enumerate(walk(function))}
            rewrite_each(positions, SinkConversion(positions))


def _operand_encodings(ops: list[Operation]) -> dict[Use, DistributedEncoding]:
    uses = (use for op in ops if not isinstance(op, ttg.ConvertLayoutOp) for use in uses_where(op, is_tensor))
    return {(op, index): tensor_encoding(op.operands[index].type) for op, index in uses}


class BypassConversion(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ttg.ConvertLayoutOp, rewriter: PatternRewriter, /) -> None:
        rewriter.replace_all_uses_with(op.result, op.src)
        rewriter.erase(op)


class SupplyOperands(RewritePattern):
    """Gives an op each operand in the chosen layout: as it is, converted, or computed again.

    The originals of remade values stay as models to copy, and are dead afterwards.
    """

    def __init__(self, choice: LayoutChoice) -> None:
        self.choice = choice
        self.made: dict[Wish, SSAValue] = {}
        self.wanted: dict[Operation, dict[int, DistributedEncoding]] = {}
        self.users: list[Operation] = []
        """The ops to match. A copy that is made on the way joins them."""
        for use, encoding in choice.operands.items():
            self._want(use, encoding)

    def _want(self, use: Use, encoding: DistributedEncoding) -> None:
        op, index = use
        if op not in self.wanted:
            self.users.append(op)
        self.wanted.setdefault(op, {})[index] = encoding

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        for index, encoding in self.wanted.pop(op).items():
            supplied = self._in_layout(rewriter, op.operands[index], encoding)
            if supplied is not op.operands[index]:
                op.operands[index] = supplied
                rewriter.notify_op_modified(op)

    def _in_layout(
        self, rewriter: PatternRewriter, value: SSAValue, encoding: DistributedEncoding
    ) -> SSAValue:
        if (value, encoding) not in self.made:
            held = self._remake(rewriter, value, encoding) if value in self.choice.remade else value
            if encoding_of(held.type) != encoding:
                held = place_after(rewriter, held, conversion(held, encoding))
            self.made[value, encoding] = held
        return self.made[value, encoding]

    def _remake(self, rewriter: PatternRewriter, value: SSAValue, wanted: DistributedEncoding) -> SSAValue:
        """The value in the wanted layout, or in its own if its op cannot give that one."""
        maker = self.choice.remade[value]
        is_possible = self.choice.source_layout(value, wanted) is not None
        encoding = spelled_for_triton(maker.op, wanted if is_possible else self.choice.layout_of(value))
        if (value, encoding) not in self.made:
            twin = duplicate(rewriter, maker, [with_encoding(each.type, encoding) for each in maker.values])
            self.made.update({(old, encoding): new for old, new in zip(maker.values, twin.values)})
            if source := self.choice.source_layout(value, encoding):
                for use in twin.uses:
                    self._want(use, source)
        return self.made[value, encoding]


@dataclass
class SinkConversion(RewritePattern):
    """Moves a conversion to just before its first use, unless that is in a loop or a branch.

    Just before a pipelined loop, its scratch could not share LDS with the buffers that the prologue fills.
    """

    positions: dict[Operation, int]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ttg.ConvertLayoutOp, rewriter: PatternRewriter, /) -> None:
        block = rewriter.insertion_point.block
        users = [block.find_ancestor_op_in_block(use.operation) for use in op.result.uses]
        first = min(filter(None, users), key=self.positions.__getitem__) if all(users) else None
        if first and not is_region_branch(first):
            move(rewriter, op, InsertPoint.before(first))
