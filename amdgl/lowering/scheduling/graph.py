"""A region's instructions as a graph, whose edges are all that a new order has to keep."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import islice, pairwise

from amdgl.lowering.builder.values import Instruction, Value, bits_of
from amdgl.lowering.scheduling.costs import Cost, Effect, Unit, cost_of, distance, effect_of
from amdgl.lowering.scheduling.registers import Region, Registers
from amdgl.targets import Target

_FUSED = {"fmul": ("fadd", "fsub"), "fneg": ("fadd", "fsub", "fmul"), "fptrunc": ("insertelement",)}
"""Opcodes that become part of their only user's machine instruction, if it is one of these."""
_GLOBAL_LOADS = (Effect.GLOBAL_READ, Effect.COPY)
_THREE_WAY = ("llvm.maxnum", "llvm.minnum")


@dataclass(eq=False, repr=False, slots=True)
class Node:
    """What will be one machine instruction, or a barrier with its wait."""

    instructions: Sequence[Instruction]
    index: int
    effect: Effect
    cost: Cost
    reads: set[int]
    """The registers that it reads and that die in the region."""
    writes: Sequence[int]
    before: dict["Node", int] = field(default_factory=dict)
    """The nodes that it follows, each with the cycles that it should keep from them."""
    after: list["Node"] = field(default_factory=list)
    start: int = 0
    """When it issues. Until then, the earliest that the nodes before it allow."""
    awaits_memory: bool = False
    """Whether it may stall on global memory, whose latency nothing here knows."""

    def follow(self, earlier: "Node", cycles: int = 0) -> None:
        if earlier not in self.before:
            earlier.after.append(self)
        self.before[earlier] = max(cycles, self.before.get(earlier, 0))

    def absorb(self, earlier: "Node") -> None:
        """Take over its instructions, and what they need."""
        for source, cycles in earlier.before.items():
            source.after.remove(earlier)
            self.follow(source, cycles)
        self.instructions = [*earlier.instructions, *self.instructions]
        self.reads |= earlier.reads
        self.awaits_memory |= earlier.awaits_memory


def build_graph(
    region: Region, registers: Registers, barriers: Mapping[Instruction, int], target: Target
) -> list[Node]:
    """`barriers` has the first instruction of each barrier that orders only LDS, with its length."""
    nodes: list[Node] = []
    makers: dict[Value, Iterable[Node]] = {}
    loaded = {old for new, old in registers.replaces.items() if _is_loaded(new, registers)}
    instructions = iter(region.instructions)
    for instruction in instructions:
        sources = {node: None for operand in instruction.operands for node in makers.get(operand, ())}
        if instruction.opcode == "phi":
            continue
        if instruction in registers.free:
            makers[instruction] = sources
            continue
        effect = Effect.LDS_BARRIER if instruction in barriers else effect_of(instruction)
        parts = [instruction, *islice(instructions, barriers.get(instruction, 1) - 1)]
        reads, writes = registers.read_by(instruction), registers.of.get(instruction, ())
        cost = cost_of(instruction, effect, bool(reads or writes), target)
        node = Node(parts, len(nodes), effect, cost, reads - region.live_out, writes)
        for source in sources:
            node.follow(source, distance(source.cost, cost, target))
        node.awaits_memory = (effect is Effect.ANY and cost.unit is Unit.SYNC) or any(
            each in loaded or _is_loaded(each, registers) for each in reads
        )
        makers[instruction] = (node,)
        nodes.append(node)
    nodes = _fuse(_pair_accesses(nodes), region)
    _order_effects(nodes)
    _order_reuse(nodes, registers)
    return nodes


def _is_loaded(register: int, registers: Registers) -> bool:
    writer = registers.writers[register]
    return not writer.pure and effect_of(writer) is Effect.GLOBAL_READ


def _pair_accesses(nodes: Sequence[Node]) -> list[Node]:
    """Keep two narrow LDS accesses from one base together, for LLVM to make one instruction of."""
    absorbed = set()
    for first, second in pairwise(node for node in nodes if node.effect is not Effect.NONE):
        base = _narrow_base(first)
        is_used_between = any(user.index < second.index for user in first.after)
        if first.effect is second.effect and not is_used_between and base and base is _narrow_base(second):
            for user in first.after:
                user.follow(second, user.before.pop(first))
            second.absorb(first)
            second.writes = [*first.writes, *second.writes]
            second.cost = second.cost._replace(busy=2 * second.cost.busy)
            absorbed.add(first)
    return [node for node in nodes if node not in absorbed]


def _narrow_base(node: Node) -> Value | None:
    access, *others = node.instructions
    if others or node.cost.unit is not Unit.LDS or access.opcode not in ("load", "store"):
        return None
    data, pointer = access if access.opcode == "load" else access.operands[0], access.operands[-1]
    return (pointer.sum_of[0] if pointer.sum_of else pointer) if bits_of(data.type) in (32, 64) else None


def _fuse(nodes: Sequence[Node], region: Region) -> list[Node]:
    """Merge each node that becomes part of its only user's machine instruction into that user."""
    kept: list[Node] = []
    for node in nodes:
        if (
            len(node.after) == 1
            and region.live_out.isdisjoint(node.writes)
            and _is_fused(node, node.after[0])
        ):
            user = node.after[0]
            del user.before[node]
            user.reads.difference_update(node.writes)
            user.absorb(node)
        else:
            node.index = len(kept)
            kept.append(node)
    return kept


def _is_fused(node: Node, user: Node) -> bool:
    instruction, using = node.instructions[-1], user.instructions[-1]
    if instruction.intrinsic in _THREE_WAY:
        return (
            using.intrinsic == instruction.intrinsic and len(node.instructions) == len(user.instructions) == 1
        )
    return using.opcode in _FUSED.get(instruction.opcode, ())


def _order_effects(nodes: Sequence[Node]) -> None:
    effects = [node for node in nodes if node.effect is not Effect.NONE]
    _order_lds_accesses(effects)
    _order_global_accesses(effects)


def _order_lds_accesses(nodes: Sequence[Node]) -> None:
    """Only reads pass each other. So do copies, since a wait or a barrier guards their bytes."""
    last: list[Node] = []
    reads: list[Node] = []
    for node in nodes:
        if node.effect is Effect.LDS_READ:
            for earlier in last:
                node.follow(earlier)
            reads.append(node)
        elif node.effect not in _GLOBAL_LOADS:
            for earlier in last + reads:
                node.follow(earlier, earlier.cost.latency if node.effect is Effect.LDS_BARRIER else 0)
            last, reads = [node], []


def _order_global_accesses(nodes: Sequence[Node]) -> None:
    """They keep their order, which wait counts rely on, and may only fall behind barriers of LDS.

    A load stays before the last such barrier that precedes another effect, since a store may rely on it.
    """
    last = barrier = load = None
    guarded: tuple[Node, Node] | None = None
    for node in nodes:
        if node.effect is Effect.LDS_BARRIER:
            barrier, guarded = node, (load, node) if load else None
        elif node.effect in (*_GLOBAL_LOADS, Effect.ANY):
            for earlier in filter(None, (last, barrier)):
                node.follow(earlier)
            last = node
            if node.effect is Effect.GLOBAL_READ:
                load = node
            elif node.effect is Effect.ANY and guarded:
                guarded[1].follow(guarded[0])
    if guarded:
        guarded[1].follow(guarded[0])


def _order_reuse(nodes: Sequence[Node], registers: Registers) -> None:
    """What a loop hands on is written after the last read of what it replaces, or it would be copied."""
    readers: dict[int, list[Node]] = {}
    for node in nodes:
        for register in node.reads:
            readers.setdefault(register, []).append(node)
    descendants = {node: 1 << node.index for node in nodes}
    for node in sorted_topologically(nodes)[::-1]:
        for later in node.after:
            descendants[node] |= descendants[later]
    matrices = sum(1 << node.index for node in nodes if node.cost.unit is Unit.MATRIX)
    for node in nodes:
        replaced = [registers.replaces[each] for each in node.writes if each in registers.replaces]
        if not replaced or descendants[node] & matrices:
            continue
        for reader in {each: None for old in replaced for each in readers.get(old, ())}:
            if not descendants[node] >> reader.index & 1:
                node.follow(reader)
                _inherit(reader, descendants[node], descendants)


def _inherit(node: Node, gained: int, descendants: dict[Node, int]) -> None:
    pending = [node]
    while pending:
        node = pending.pop()
        if gained & ~descendants[node]:
            descendants[node] |= gained
            pending += node.before


def sorted_topologically(nodes: Sequence[Node]) -> list[Node]:
    """In the source's order, as far as the edges allow."""
    missing = {node: len(node.before) for node in nodes}
    ready, order = [node.index for node in nodes if not node.before], []
    while ready:
        order.append(node := nodes[heappop(ready)])
        for later in node.after:
            missing[later] -= 1
            if not missing[later]:
                heappush(ready, later.index)
    return order
