"""List scheduling around the matrix instructions, within a budget of registers.

The *frugal order* does each thing just before the matrix instruction that needs it, and so takes few
registers. A pass backwards over it says when each node is *due* if the matrix unit is never to wait. The
schedule then issues what can start first, and takes a node out of turn only if the registers allow it.
"""

import math
from bisect import insort
from collections import Counter, deque
from collections.abc import Sequence
from itertools import chain

from amdgl.lowering.scheduling.costs import Effect, Unit
from amdgl.lowering.scheduling.graph import Node, sorted_topologically
from amdgl.lowering.scheduling.registers import Region

_READ_AHEAD = 1.5
"""By how many of its latencies an LDS read may come before it is due."""
_CANDIDATES = 6
"""How many of a unit's ready nodes are tried at each step."""


class Pressure:
    """Counts the live registers as nodes are issued."""

    def __init__(self, nodes: Sequence[Node], region: Region) -> None:
        self.live = len(region.live_in)
        self._readers = Counter(chain.from_iterable(node.reads for node in nodes))

    def growth(self, node: Node) -> int:
        readers = self._readers
        return len(node.writes) - [readers[each] for each in node.reads].count(1)

    def issue(self, node: Node) -> int:
        readers, growth = self._readers, len(node.writes)
        for each in node.reads:
            readers[each] -= 1
            growth -= not readers[each]
        self.live += growth
        return self.live


class FrugalOrder:
    def __init__(self, nodes: Sequence[Node], region: Region) -> None:
        self.region = region
        self.matrices = [node for node in nodes if node.cost.unit is Unit.MATRIX]
        in_order = sorted_topologically(nodes)
        self.levels = self._levels(nodes, in_order)
        awaited = {node: level for level, node in enumerate(self.matrices)}
        for node in in_order:
            awaited.setdefault(node, max(map(awaited.__getitem__, node.before), default=-1))
        self.nodes = sorted(in_order, key=lambda node: (self.levels[node], awaited[node]))
        pressure = Pressure(nodes, region)
        self.live = [pressure.live, *map(pressure.issue, self.nodes)]
        """Before each node of the frugal order, and after the last."""

    def _levels(self, nodes: Sequence[Node], in_order: Sequence[Node]) -> dict[Node, int]:
        """The number of the matrix instruction that each node goes with.

        What no matrix instruction needs follows its operands, and an effect keeps its place in the source.
        """
        end = len(self.matrices)
        levels = {node: level for level, node in enumerate(self.matrices)}
        places = self._places(nodes)

        def go_with_first_user(node: Node) -> None:
            if users := [levels[each] for each in node.after if each in levels]:
                levels[node] = min(*users, places[node] if node.cost.unit is Unit.MEMORY else end)

        for node in reversed(in_order):
            if node not in levels:
                go_with_first_user(node)
        for node in in_order:
            earlier = [levels[each] for each in node.before if each in levels]
            if node not in levels and (earlier or node.effect is not Effect.NONE):
                levels[node] = max([*earlier, places[node] * (node.effect is not Effect.NONE)])
        for node in reversed(in_order):
            if node not in levels:
                levels[node] = end
                go_with_first_user(node)
        return levels

    def _places(self, nodes: Sequence[Node]) -> dict[Node, int]:
        """How many matrix instructions precede each node, once global accesses keep the cache's pace."""
        places, passed, cache_free = {}, 0, 0.0
        for node in nodes:
            passed += node.cost.unit is Unit.MATRIX
            places[node] = passed
            if node.cost.unit is Unit.MEMORY:
                cache_free = max(cache_free, passed + 1)
                places[node] = min(int(cache_free), len(self.matrices))
                cache_free += node.cost.busy / self.matrices[0].cost.busy
        return places

    def deadlines(self) -> dict[Node, float]:
        """Counted back from the end of the region."""
        due: dict[Node, float] = {}
        taken = dict.fromkeys(Unit, 0.0)
        for node in reversed(self.nodes):
            cost = node.cost
            time = taken[cost.unit] - cost.busy
            if cost.unit is Unit.LDS:
                time = min(time, -cost.latency)
            if cost.unit is Unit.MEMORY and self.levels[node] < len(self.matrices):
                time = min(time, due.get(self.matrices[self.levels[node]], time))
            for later in node.after:
                time = min(time, due[later] - max(later.before[node], cost.issue))
            due[node] = taken[cost.unit] = time
        return due


class ListScheduler:
    """Plays one wave's way through the region, and gives each node its `start`."""

    def __init__(self, plan: FrugalOrder, budget: int) -> None:
        self.plan, self.budget, self.due = plan, budget, plan.deadlines()
        self.pressure = Pressure(plan.nodes, plan.region)
        self.places = {node: place for place, node in enumerate(plan.nodes)}
        self.missing = {node: len(node.before) for node in plan.nodes}
        self.ready: dict[Unit, list[Node]] = {unit: [] for unit in Unit}
        self.unit_free = dict.fromkeys(Unit, 0)
        self.issued: dict[Node, None] = {}
        self.now = 0
        self.turn = 0
        """The first node of the frugal order that is not issued."""

    def run(self) -> list[Node]:
        nodes, matrices = self.plan.nodes, deque(self.plan.matrices)
        for node in nodes:
            if not node.before:
                self._make_ready(node)
        while self.turn < len(nodes):
            self._issue(self._choose(self.due[matrices[0]] if matrices else math.inf))
            while self.turn < len(nodes) and nodes[self.turn] in self.issued:
                self.turn += 1
            while matrices and matrices[0] in self.issued:
                matrices.popleft()
        return list(self.issued)

    def _make_ready(self, node: Node) -> None:
        insort(self.ready[node.cost.unit], node, key=self.due.__getitem__)

    def _choose(self, progress: float) -> Node:
        """What can start first: a matrix instruction if one can, and else what is due first."""
        best, best_rank = self.plan.nodes[self.turn], (math.inf, 0.0)
        for unit, nodes in self.ready.items():
            soonest = max(self.now, self.unit_free[unit])
            if not nodes or soonest > best_rank[0]:
                continue
            for node in nodes[:_CANDIDATES]:
                rank = (max(soonest, node.start), -math.inf if unit is Unit.MATRIX else self.due[node])
                if rank < best_rank and self.due[node] <= progress + _lead(node) and self._fits(node):
                    best, best_rank = node, rank
                if node.start <= soonest and rank >= best_rank:
                    break
        return best

    def _fits(self, node: Node) -> bool:
        """Whether the nodes that it overtakes would still have their registers."""
        if self.places[node] == self.turn or (growth := self.pressure.growth(node)) <= 0:
            return True
        live = self.plan.live[self.turn : self.places[node] + 1]
        return self.pressure.live + growth + max(live) - live[0] <= self.budget

    def _issue(self, node: Node) -> None:
        cost = node.cost
        node.start = start = max(self.now, self.unit_free[cost.unit], node.start)
        self.now, self.unit_free[cost.unit] = start + cost.issue, start + cost.busy
        self.issued[node] = None
        self.pressure.issue(node)
        self.ready[cost.unit].remove(node)
        for later in node.after:
            later.start = max(later.start, start + later.before[node])
            self.missing[later] -= 1
            if not self.missing[later]:
                self._make_ready(later)


def _lead(node: Node) -> float:
    """How long before it is due a node may issue."""
    if node.awaits_memory:
        return 0
    return node.cost.latency * _READ_AHEAD if node.effect is Effect.LDS_READ and node.after else math.inf
