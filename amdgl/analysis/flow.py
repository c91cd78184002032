"""Where control goes, and which values it hands on. This is the one place that reads that off the IR.

An op with regions says it through xDSL's `RegionBranchOpInterface`, and a branch through its successors. The
interface does not say which operands are handed on, so they are taken to be the last, as in `scf`.

A block argument, the result of a region op and the result of a call each stand for one of a few other values,
their *sources*. An analysis that holds for every source holds for the value, so `solve` can find any fact
about a value on demand, from the values that lead to it alone.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from xdsl.ir import Block, BlockArgument, Operation, OpResult, Region, SSAValue
from xdsl.traits import RegionBranchOpTrait, RegionBranchTerminatorOpTrait

from amdgl.dialects import arith, scf, tt, ttg
from amdgl.dialects.queries import ancestors, callee_of, constant_of, functions_of, ops_in, walk
from amdgl.dialects.traits import trait_of

Fact = TypeVar("Fact")
Node = TypeVar("Node")


def reachable(start: Iterable[Node], following: Callable[[Node], Iterable[Node]]) -> dict[Node, None]:
    """The start and all that follows from it, nearest first, as an ordered set."""
    found = dict.fromkeys(start)
    pending = list(found)
    for node in pending:
        for each in following(node):
            if each not in found:
                found[each] = None
                pending.append(each)
    return found


def exits(region: Region) -> Iterator[Operation]:
    """The terminators that leave a region."""
    for block in region.blocks:
        if block.last_op is not None and not block.last_op.successors:
            yield block.last_op


def values_in(root: Operation) -> Iterator[SSAValue]:
    for op in walk(root):
        yield from op.results
        yield from (argument for region in op.regions for block in region.blocks for argument in block.args)


def constant_trips(loop: Operation | None) -> int | None:
    """How often the body of an `scf.for` runs, if its bounds and step say."""
    if not isinstance(loop, scf.ForOp):
        return None
    match constant_of(loop.lower_bound), constant_of(loop.upper_bound), constant_of(loop.step):
        case int(lower), int(upper), int(step) if step > 0:
            return None if loop.unsigned_cmp and min(lower, upper) < 0 else max(-((lower - upper) // step), 0)
    return None


def worker_region_of(op: Operation) -> Region | None:
    """The partition that the op is in, if worker warps run it."""
    inside = (each for each in ancestors(op) if type(each.parent_op()) is ttg.WarpSpecializePartitionsOp)
    return next((each.parent_region() for each in inside), None)


@dataclass(eq=False, slots=True)
class Edge:
    """One way for control to pass, with the values that it hands on."""

    source: Operation
    """A terminator, or an op that enters its own regions or its callee."""
    target: Block | Operation
    """A block, or the op after which control goes on."""
    inputs: Sequence[SSAValue]
    """The block arguments, or the results, that receive the values."""
    first_operand: int

    @staticmethod
    def to(target: Block | Operation, inputs: Sequence[SSAValue], source: Operation) -> "Edge":
        """The edge that hands on the last operands of its source."""
        return Edge(source, target, inputs, len(source.operands) - len(inputs))

    @property
    def operands(self) -> Sequence[SSAValue]:
        return self.source.operands[self.first_operand : self.first_operand + len(self.inputs)]

    def source_of(self, value: SSAValue) -> SSAValue | None:
        """What the edge hands on to a value, if that is one of its inputs."""
        if value.owner is not self.target or not self.inputs:
            return None
        place = _index_of(value) - _index_of(self.inputs[0])
        return self.source.operands[self.first_operand + place] if 0 <= place < len(self.inputs) else None


def _index_of(value: SSAValue) -> int:
    assert isinstance(value, BlockArgument | OpResult)
    return value.index


def is_region_branch(op: Operation) -> bool:
    """Whether the op, and each terminator that leaves a region of it, says where control goes."""
    if not op.regions or op.get_trait(RegionBranchOpTrait) is None:
        return False
    ends = (end for region in op.regions for end in exits(region))
    return all(trait_of(end, RegionBranchTerminatorOpTrait) or is_region_branch(end) for end in ends)


def region_edges(op: Operation) -> list[Edge]:
    """The edges into, between and out of an op's regions; none if it does not say."""
    trait = op.get_trait(RegionBranchOpTrait)
    if trait is None or not is_region_branch(op):
        return []
    edges = []
    for point in trait.all_region_branch_points(op):
        for successor in trait.successor_regions(op, point):
            target = op if successor.region is None else successor.region.blocks[0]
            edges.append(Edge.to(target, trait.successor_inputs(op, successor), point.terminator or op))
    return edges


def block_edges(branch: Operation) -> list[Edge]:
    """The edges of a branch between blocks. It hands on its last operands, in the successors' order."""
    edges, first = [], len(branch.operands) - sum(len(block.args) for block in branch.successors)
    for block in branch.successors:
        edges.append(Edge(branch, block, block.args, first))
        first += len(block.args)
    return edges


class Flow:
    """The control flow and call graph of one module."""

    def __init__(self, module: Operation) -> None:
        self.module = module

    @cached_property
    def functions(self) -> list[tt.FuncOp]:
        return functions_of(self.module)

    @property
    def entry_points(self) -> list[tt.FuncOp]:
        """The functions that no other function calls."""
        return [
            function
            for function in self.functions
            if function.body.blocks and all(function.is_ancestor(call) for call in self.calls_to(function))
        ]

    @cached_property
    def _calls(self) -> dict[Operation, list[Operation]]:
        calls: dict[Operation, list[Operation]] = {}
        if len(self.functions) > 1:
            for op in ops_in(self.module, tt.CallOp):
                if (callee := self.callee(op)) is not None:
                    calls.setdefault(callee, []).append(op)
        return calls

    def callee(self, call: Operation) -> tt.FuncOp | None:
        """The function that a call names, if the module has its body."""
        function = callee_of(call) if isinstance(call, tt.CallOp) else None
        return function if function is not None and function.regions[0].blocks else None

    def calls_to(self, function: Operation) -> list[Operation]:
        return self._calls.get(function, [])

    def call_edges(self, call: Operation) -> list[Edge]:
        """The edges into a callee and back."""
        if (callee := self.callee(call)) is None:
            return []
        entry = callee.body.blocks[0]
        returns = (Edge.to(call, call.results, end) for end in exits(callee.body))
        return [Edge.to(entry, entry.args, call), *returns]

    def sources(self, value: SSAValue) -> Sequence[SSAValue]:
        """The values that `value` may stand for; none if an op computes it or it comes from outside."""
        return [source for edge in self._edges_near(value.owner) if (source := edge.source_of(value))]

    def _edges_near(self, owner: Block | Operation) -> list[Edge]:
        if isinstance(owner, Operation):
            return region_edges(owner) if owner.regions else self.call_edges(owner)
        if owner.prev_block is not None:
            return [block_edges(use.operation)[use.index] for use in owner.uses]
        if isinstance(op := owner.parent_op(), tt.FuncOp):
            return [Edge.to(owner, owner.args, call) for call in self.calls_to(op)]
        return region_edges(op) if op else []

    def choices(self, value: SSAValue) -> Sequence[SSAValue]:
        """Its sources, or the two values that an `arith.select` picks it from."""
        return value.owner.operands[1:] if isinstance(value.owner, arith.SelectOp) else self.sources(value)


def solve(
    wanted: SSAValue,
    known: dict[SSAValue, Fact],
    inputs_of: Callable[[SSAValue], Sequence[SSAValue]],
    transfer: Callable[[SSAValue], Fact | None],
) -> Fact:
    """Add `wanted`, and all that it depends on, to `known`.

    `transfer` reads its inputs from `known`, and returns None while it has too few of them. Cycles start
    optimistic and are revisited until nothing changes, so it must be monotonic over facts of finite height.
    """
    order: list[SSAValue] = []
    finished = {wanted: False}
    stack = [(wanted, iter(inputs_of(wanted)))]
    cyclic = False
    while stack:
        value, inputs = stack[-1]
        for needed in inputs:
            if needed in finished:
                cyclic |= not finished[needed]
            elif needed not in known:
                finished[needed] = False
                stack.append((needed, iter(inputs_of(needed))))
                break
        else:
            stack.pop()
            finished[value] = True
            order.append(value)

    changed = True
    while changed:
        changed = False
        for value in order:
            fact = transfer(value)
            if fact is not None and fact != known.get(value):
                known[value] = fact
                changed = cyclic
    return known[wanted]
