"""Where waves must wait or meet, so that a program's global accesses take effect in source order.

An access is *pending* until it is ordered for all threads: its own wave finishes it, and then the waves meet.
Where a later access conflicts with it, a meeting that is there anyway is reused, by having each wave finish
its accesses first. Failing that, a barrier goes as late as it can, but outside the loops that do not need it.
A copy that is still in flight gets none: no barrier can order it, and the wait is the author's to add.
"""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from amdgl.analysis.axis import AxisAnalysis
from amdgl.analysis.dataflow import Arc, FlowGraph, ForwardAnalysis, Node
from amdgl.analysis.flow import Edge, Flow, is_region_branch, worker_region_of
from amdgl.analysis.global_memory.conflicts import Conflicts, Scope
from amdgl.analysis.global_memory.effects import Access, accesses_in, accesses_of, acquires, releases
from amdgl.analysis.lds.scratch import scratch_has_barrier
from amdgl.analysis.lds.synchronization import Wait, finished_at, is_barrier, is_wait, wait_of
from amdgl.dialects import amdg, scf, tt, ttg
from amdgl.dialects.effects import Arrives, queue_of
from amdgl.dialects.queries import ancestors, num_ctas_of, target_of, walk
from amdgl.dialects.traits import trait_of

WAVE_ONLY = "amdgl.wave_only"
"""On a `ttg.barrier`: each wave finishes its own accesses, and waits for no other."""
CLUSTER_WIDE = "amdgl.cluster_wide"
"""On a `ttg.barrier`: the waves of all the cluster's workgroups meet."""

_GLOBAL_SPACES = frozenset(("global_read", "global_write"))
_CLUSTER_BARRIER = (amdg.ClusterBarrierArriveOp, amdg.ClusterBarrierWaitOp)


class Ordering(NamedTuple):
    """What must stand before an op, and two accesses that need it."""

    scope: Scope
    earlier: Access
    later: Access
    crosses_arguments: bool
    """Whether the two conflict only if one array is passed for several arguments."""
    meetings: int = 1
    """Two where half of the waves run a barrier behind."""


class Pending(NamedTuple):
    access: Access
    ordered: Scope | None
    """The threads whose later accesses come after it. None for a copy in flight."""
    repeated: Operation | None = None
    """An op around all the loops and functions that have started again since."""
    meeting: Node | None = None
    """The last place since then where the waves met, without first finishing their global accesses."""


State = frozenset[Pending]


def plan_global_order(module: ModuleOp) -> dict[Operation, Ordering]:
    planner = _Planner(module)
    planner.solve(planner.graph.starts, frozenset())
    return planner.planned


def _meets(op: Operation) -> bool:
    """Whether all waves pass a barrier in the op, after any global access of its own.

    Where they have separate caches, a barrier for LDS does not count, since it leaves stale lines there.
    """
    if is_barrier(op):
        is_whole = WAVE_ONLY not in op.attributes and not isinstance(op, amdg.CondBarrierOp)
        return is_whole and (bool(finished_at(op) & _GLOBAL_SPACES) or _waves_share_cache(op))
    if isinstance(op, tt.AtomicPollOp) or acquires(op):
        return True
    return scratch_has_barrier(op) and _waves_share_cache(op)


def _waves_share_cache(op: Operation) -> bool:
    return not target_of(op).has_workgroup_processors


def _arrives(op: Operation) -> bool:
    """Whether the waves themselves, and not a copy of theirs, arrive at an mbarrier."""
    return trait_of(op, Arrives) is not None and queue_of(op) is None


def _finishes_accesses(op: Operation) -> bool:
    """Whether each wave finishes its global accesses on entering the op."""
    spaces = finished_at(op)
    if spaces & _GLOBAL_SPACES:
        return True
    is_fenced = bool(spaces) or not is_barrier(op)
    return is_fenced and _meets(op) and not target_of(op).has_store_counter


def _common_ancestor(first: Operation | None, second: Operation) -> Operation:
    return next((op for op in ancestors(first) if op.is_ancestor(second)), second)


class _Planner(ForwardAnalysis[State]):
    def __init__(self, module: ModuleOp) -> None:
        self.planned: dict[Operation, Ordering] = {}
        self._flow = Flow(module)
        self._conflicts = Conflicts(self._flow, AxisAnalysis(module))
        self._between = cache(self._conflicts.between)
        self._accesses = cache(self._find_accesses)
        self._widest = Scope.CLUSTER if num_ctas_of(module) > 1 else Scope.WORKGROUP
        self.graph = FlowGraph(self._flow, self._matters)
        self._staggered = self.graph.between_pairs(amdg.CondBarrierOp)
        """Where half of the waves run a barrier behind."""
        self._in_cluster_barrier = self.graph.between_pairs(*_CLUSTER_BARRIER)
        self._is_specialized = any(isinstance(node.op, ttg.WarpSpecializeOp) for node in self.graph.nodes)

    def _diverges_in(self, op: Operation) -> bool:
        """Whether threads may take different paths through the op's regions, which then hold no barrier."""
        if not op.regions or isinstance(op, tt.FuncOp | ModuleOp):
            return False
        if isinstance(op, scf.IfOp | scf.ForOp):
            return any(each in self._conflicts.addresses.divergent for each in op.operands[:3])
        return not is_region_branch(op)

    def _find_accesses(self, op: Operation) -> list[Access]:
        if self._diverges_in(op):
            return [Access(each.op, each.address, each.writes, each.queue) for each in accesses_in(op)]
        return [] if self._flow.callee(op) else accesses_of(op)

    def _matters(self, op: Operation) -> bool:
        synchronizes = is_wait(op) or is_barrier(op) or _arrives(op) or _meets(op)
        synchronizes |= isinstance(op, (ttg.WarpSpecializeOp, *_CLUSTER_BARRIER))
        counts = synchronizes or self._accesses(op)
        return bool(counts) and not any(map(self._diverges_in, ancestors(op.parent_op())))

    def join(self, first: State, second: State) -> State:
        return first | second

    def follow(self, arc: Arc, edge: Edge, state: State) -> State:
        if isinstance(edge.target, ttg.WarpSpecializeOp):
            return self._order(state, Scope.WORKGROUP)
        repeated = edge.target.parent_op()
        if repeated is None or not (arc.is_backward or isinstance(edge.source, tt.CallOp)):
            return state
        return frozenset(each._replace(repeated=_common_ancestor(each.repeated, repeated)) for each in state)

    def transfer(self, node: Node, op: Operation, state: State) -> State:
        if releases(op) or isinstance(op, ttg.WarpSpecializeOp):
            state = self._order(state, Scope.WORKGROUP if node not in self._staggered else Scope.WAVE)
        state = self._protect(node, op, state)
        if wait := wait_of(op):
            return _await(wait, state)
        if _finishes_accesses(op):
            state = self._order(state, Scope.CLUSTER if CLUSTER_WIDE in op.attributes else Scope.WAVE)
        issued = (Pending(each, None if each.queue else Scope.THREAD) for each in self._accesses(op))
        if not _meets(op) or node in self._staggered:
            return state.union(issued)
        # An atomic whose waves meet has its result by then.
        return self._meet(state.union(each._replace(ordered=Scope.WAVE) for each in issued), node)

    def _order(self, state: State, scope: Scope) -> State:
        """Each wave finishes its accesses, and then the threads of the scope meet."""
        ordered = (each if each.ordered is None else _ordered_in(each, scope) for each in state)
        return frozenset(each for each in ordered if (each.ordered or 0) < self._widest)

    def _meet(self, state: State, node: Node) -> State:
        unfinished = {each for each in state if each.ordered is Scope.THREAD}
        finished = self._order(state - unfinished, Scope.WORKGROUP)
        return finished.union(each._replace(meeting=node) for each in unfinished)

    def _protect(self, node: Node, op: Operation, state: State) -> State:
        """Plan what must stand before the op, and give the state after that."""
        while True:
            reused = {each for each in state if each.meeting and each.meeting.op in self.planned}
            state = state - reused | self._order(frozenset(reused), Scope.WORKGROUP)
            if op in self.planned:
                state = self._order(state, self.planned[op].scope)
            needs = dict(sorted(self._needs(node, state), key=lambda pair: self._rank(pair[1])))
            if not needs:
                return state
            worst = list(needs.values())[-1]
            meetings = [_reusable_meeting(each, node) for each in needs]
            if worst.scope is Scope.WORKGROUP and all(meetings):
                for meeting, need in zip(filter(None, meetings), needs.values()):
                    self.planned[meeting] = need._replace(scope=Scope.WAVE)
            else:
                is_doubled = node in self._staggered and worst.scope > Scope.WAVE
                self.planned[op] = worst._replace(meetings=1 + is_doubled)

    @cached_property
    def _positions(self) -> dict[Operation, int]:
        return {op: position for position, op in enumerate(walk(self._flow.module))}

    def _rank(self, need: Ordering) -> tuple[int, int, int]:
        """The reason that is given is the widest need, and among those the one that stands last."""
        return need.scope, self._positions[need.earlier.op], self._positions[need.later.op]

    def _needs(self, node: Node, state: State) -> Iterator[tuple[Pending, Ordering]]:
        """Each pending access that is not ordered before those of the op. A loop answers for its body."""
        inside = self.graph.nodes[node.index : node.end.index] if isinstance(node.op, scf.LOOPS) else [node]
        ops = [each.op for each in inside if each.op]
        accesses = [access for op in ops for access in self._accesses(op)]
        handed_over = self._others_accesses(ops)
        widest, aliasing = self._widest_at(node), self._conflicts.aliasing
        for entry in state if accesses or handed_over else ():
            if entry.ordered is None:
                continue
            earlier = entry.access
            scopes = [(min(self._between(earlier, each, entry.repeated), widest), each) for each in accesses]
            scopes += [
                (Scope.WAVE, each) for each in handed_over if self._conflicts.may_depend(earlier, each)
            ]
            scope, later = max(scopes, key=lambda pair: pair[0], default=(Scope.THREAD, earlier))
            if scope > entry.ordered:
                crosses_arguments = aliasing.rests_on_arguments(earlier.address, later.address)
                yield entry, Ordering(scope, earlier, later, crosses_arguments)

    def _others_accesses(self, ops: Sequence[Operation]) -> list[Access]:
        """Those of other partitions, if one of the ops arrives at an mbarrier, which they may wait on."""
        arrival = next((op for op in ops if _arrives(op)), None)
        specialize = next((op for op in ancestors(arrival) if isinstance(op, ttg.WarpSpecializeOp)), None)
        if arrival is None or specialize is None:
            return []
        own = worker_region_of(arrival)
        return [each for each in accesses_in(specialize) if worker_region_of(each.op) is not own]

    def _widest_at(self, node: Node) -> Scope:
        """The cluster has one barrier, which all the waves of each workgroup must be free to use."""
        is_taken = self._is_specialized or node in self._staggered or node in self._in_cluster_barrier
        return Scope.WORKGROUP if is_taken else self._widest


def _ordered_in(entry: Pending, scope: Scope) -> Pending:
    return entry._replace(ordered=max(entry.ordered or Scope.THREAD, scope), meeting=None)


def _reusable_meeting(entry: Pending, node: Node) -> Operation | None:
    """Not one in a loop that has been left: each of its trips would wait, for the sake of the last."""
    if entry.meeting is None:
        return None
    loops = (each for each in entry.meeting.ancestors() if isinstance(each.op, scf.LOOPS))
    return entry.meeting.op if all(loop is not node and loop.contains(node) for loop in loops) else None


def _await(wait: Wait, state: State) -> State:
    """Any copy of the queue may be over now. Only a wait for all of them is sure to leave none in flight."""
    copies = {each for each in state if each.ordered is None and each.access.queue is wait.queue}
    left = state - copies if wait.allowed == 0 and not wait.tokens else state
    return left.union(each._replace(ordered=Scope.WAVE) for each in copies)
