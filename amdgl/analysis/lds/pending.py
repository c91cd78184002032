"""Which LDS accesses are still *pending* at each point: not yet known to be over for every wave.

An async access is in flight until a wait retires it. It is then over for its own wave only, as an ordinary
access is, until a barrier or an mbarrier tells the others. The state is a set with an entry for each access
along each path that reaches the point, so what holds for every entry holds for every run of the program.

An mbarrier is trusted: a wait on it is taken to await the arrivals before it. Whether counts and phases make
that so is for the author, and the simulator, to check.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from typing import NamedTuple

from xdsl.ir import Block, Operation, Region, SSAValue

from amdgl.analysis.flow import LOOP_BOUNDS, branch_operands, yielded
from amdgl.analysis.lds.effects import Access, Kind, LdsEffects, Queue
from amdgl.analysis.lds.slots import Slot, Symbol, is_defined_in
from amdgl.analysis.lds.wait_counts import MOST_GROUPS
from amdgl.dialects import ttg
from amdgl.dialects.attributes import to_python
from amdgl.dialects.queries import error, shape_of
from amdgl.dialects.types import TOKEN

UNCOMMITTED = -1
_TRIPS_TOLD_APART = 32
"""An access from longer ago may be to any stage of its ring. Without this, time would grow with the ring."""

_GROUP_WAITS = {"ttg.async_wait": Queue.COPY, "amdg.async_tdm_wait": Queue.TDM}
_INSTRUCTION_WAITS = {"amdg.async_wait": Queue.COPY, "amdg.async_tdm_intrinsic_wait": Queue.TDM}
"""Waits that count instructions. Only a count of zero says which copies they retire."""
BARRIERS = ("ttg.barrier", "gpu.barrier", "rocdl.barrier", "rocdl.s.barrier", "amdg.cond_barrier")
WAITS = (*_GROUP_WAITS, *_INSTRUCTION_WAITS)
_ORDERING_OPS = frozenset((*WAITS, *BARRIERS, "ttg.async_commit_group", "tt.call"))


class Progress(Enum):
    IN_FLIGHT = "an async access that no wait has retired"
    ISSUED = "LDS instructions that the wave has not waited for"
    FINISHED = "over for the wave that made it"
    HALF_SEEN = "past one barrier, where half of the waves run a barrier behind"


class Where(NamedTuple):
    """An access at some earlier time, with what is still known of its stage."""

    access: Access
    slots: frozenset[Slot]
    """Forms that are all equal to the stage."""

    @staticmethod
    def now(access: Access) -> "Where":
        return Where(access, frozenset([access.slot] if access.slot else ()))

    def stages_before(self, later: Access) -> int | None:
        """How far a later access is ahead in the same ring, if that is known."""
        if later.slot is None:
            return None
        distances = (slot.distance_to(later.slot) for slot in self.slots)
        return min((distance for distance in distances if distance is not None), default=None)

    def shares_buffer_with(self, other: Access) -> bool:
        return any(buffer in other.buffers for buffer in self.access.buffers)


class Pending(NamedTuple):
    where: Where
    progress: Progress
    age: int = 0
    """In flight: the commit groups, or the TDM ops, that are younger."""
    tokens: frozenset[SSAValue] = frozenset()
    """In flight: a wait for any of these retires it."""
    signals: frozenset[Where] = frozenset()
    """Arrivals at mbarriers that follow the access: the first of each op."""

    @property
    def access(self) -> Access:
        return self.where.access

    def flies_in(self, queue: Queue | None) -> bool:
        return self.progress is Progress.IN_FLIGHT and self.access.queue is queue

    def followed_by(self, arrival: Access) -> "Pending":
        if any(signal.access is arrival for signal in self.signals):
            return self
        return self._replace(signals=self.signals | {Where.now(arrival)})


State = frozenset[Pending]
NOTHING: State = frozenset()


def in_flight(state: State) -> State:
    return frozenset(entry for entry in state if entry.progress is Progress.IN_FLIGHT)


def _count(wait: Operation) -> int:
    """Each kind of wait has one property, under a name of its own: what may stay in flight."""
    (count,) = wait.properties.values()
    return min(to_python(count), MOST_GROUPS)


def _with_slots(state: State, change: Callable[[frozenset[Slot]], Iterable[Slot]]) -> State:
    def changed(where: Where) -> Where:
        return Where(where.access, frozenset(change(where.slots))) if where.slots else where

    return frozenset(
        entry._replace(where=changed(entry.where), signals=frozenset(map(changed, entry.signals)))
        for entry in state
    )


def _forget(state: State, is_stale: Callable[[Symbol], bool]) -> State:
    return _with_slots(state, lambda slots: (slot for slot in slots if not slot.mentions(is_stale)))


def _pass_tokens(
    state: State, sources: Sequence[SSAValue], targets: Sequence[SSAValue], leaving: Block | None
) -> State:
    """Follow tokens along an edge. Those of the block that is left, and the targets' old values, lapse."""
    moves = [(source, target) for source, target in zip(sources, targets) if target.type == TOKEN]

    def moved(tokens: frozenset[SSAValue]) -> frozenset[SSAValue]:
        kept = [
            each
            for each in tokens
            if each not in targets and not (leaving and leaving.is_ancestor(each.owner))
        ]
        return frozenset(kept + [target for source, target in moves if source in tokens])

    return frozenset(entry._replace(tokens=moved(entry.tokens)) if entry.tokens else entry for entry in state)


class PendingWalk:
    """Runs the state through a module. A subclass watches, or changes, what happens at each step."""

    def __init__(self, module: Operation, effects: LdsEffects) -> None:
        self.effects = effects
        self.flow = effects.flow
        self._steps: dict[Block, list[Operation]] = {}
        self.calls: list[Operation] = []
        """The calls that lead to the op in hand."""
        counts = [_count(op) for op in module.walk() if op.name in _GROUP_WAITS]
        self._oldest = max(counts, default=0)
        """No wait tells ages above this apart."""

    def run(self) -> None:
        for kernel in self.flow.entry_points:
            self.abandoned(self.region(kernel.body, NOTHING, ()))

    # What a subclass may override.

    def abandoned(self, state: State) -> None:
        """Some waves reach the end of their program in this state."""

    def awaited(self, entry: Pending, wait: Operation) -> None:
        """The wait may retire the entry."""

    def repeats(self, loop: Operation, state: State) -> None:
        """The loop goes round again in this state."""

    def step(self, op: Operation, state: State) -> State:
        match op.name:
            case "scf.for" | "scf.while":
                return self.loop(op, state)
            case "scf.if" | "scf.execute_region":
                return NOTHING.union(*(self.region(region, state, op.results) for region in op.regions))
            case _ if isinstance(op, ttg.WarpSpecializeOp):
                return self._specialize(op, state)
            case "tt.call":
                return self.call(op, state)
            case "ttg.async_commit_group":
                return self._commit(op, state)
            case "arith.select":
                passed = (_pass_tokens(state, [each], op.results, None) for each in op.operands[1:])
                return NOTHING.union(*passed)
            case "amdg.wait_barrier":
                state = self._acquire(op, state)
            case name if name in WAITS:
                return self._wait(op, state)
        return self._issue(op, state)

    # Control flow.

    def steps(self, block: Block) -> list[Operation]:
        """The ops of a block that matter to LDS."""
        if block not in self._steps:
            self._steps[block] = [op for op in block.ops if self._matters(op)]
        return self._steps[block]

    def _matters(self, op: Operation) -> bool:
        if (
            op.name in _ORDERING_OPS
            or op.name.startswith(("ttg.warp_specialize", "ttg.local_alloc"))
            or self.effects[op]
        ):
            return True
        if op.name != "arith.select" and not (op.name.startswith("scf.") and op.regions):
            return False
        passes_tokens = any(result.type == TOKEN for result in op.results)
        return passes_tokens or any(self.steps(block) for region in op.regions for block in region.blocks)

    def block(self, block: Block, state: State) -> State:
        for op in self.steps(block):
            state = self.step(op, state)
        return state

    def region(self, region: Region, state: State, results: Sequence[SSAValue]) -> State:
        """The state on leaving a region, whose blocks may branch to each other."""
        if region.first_block is None:
            return state
        order = {block: number for number, block in enumerate(region.blocks)}
        entries, leaving = {region.first_block: state}, NOTHING
        waiting = [region.first_block]
        while waiting:
            block = min(waiting, key=order.__getitem__)
            waiting.remove(block)
            state, end = self.block(block, entries[block]), block.last_op
            if end is None or not end.successors:
                leaving |= _pass_tokens(state, end.operands if end else (), results, block)
                continue
            for edge, successor in enumerate(end.successors):
                arriving = _pass_tokens(state, branch_operands(end, edge), successor.args, None)
                if order[successor] <= order[block]:
                    self.repeats(end, arriving)
                    arriving = _forget(arriving, lambda symbol: True)
                if successor not in entries or not arriving <= entries[successor]:
                    entries[successor] = entries.get(successor, NOTHING) | arriving
                    waiting += [successor] if successor not in waiting else []
        return leaving

    def loop(self, op: Operation, state: State) -> State:
        def is_inner(symbol: Symbol) -> bool:
            return is_defined_in(symbol, op)

        def counts(symbol: Symbol) -> bool:
            return symbol is op

        head = op.regions[0].block
        state = _forget(state, lambda symbol: counts(symbol) or is_inner(symbol))
        if op.name == "scf.for":
            # The count is zero now, so a stage also equals itself plus the count: the form that rings use.
            state = _with_slots(
                state, lambda slots: slots | {slot.plus(Slot.of(op, slot.modulus)) for slot in slots}
            )
            carried = head.args[1:]
            state = _pass_tokens(state, op.operands[LOOP_BOUNDS:], carried, None)
        else:
            carried = head.args
            state = _pass_tokens(state, op.operands, carried, None)

        leaving, arriving = NOTHING, state
        for trip in itertools.count():
            last, after = head, self.block(head, arriving)
            if op.name == "scf.while":
                last, forwarded = op.regions[1].block, yielded(op.regions[0])[1:]
                leaving |= _pass_tokens(after, forwarded, op.results, head)
                after = self.block(last, _pass_tokens(after, forwarded, last.args, None))
            self.repeats(op, after)
            after = _pass_tokens(after, yielded(op.regions[-1]), carried, last)
            after = _with_slots(
                _forget(after, is_inner), lambda slots: (slot.an_iteration_ago(op) for slot in slots)
            )
            if trip >= _TRIPS_TOLD_APART:
                after = _forget(after, counts)
            arriving = after - state
            if not arriving:
                break
            state |= arriving
        if op.name == "scf.for":
            leaving = _pass_tokens(state, carried, op.results, head)
        return _with_slots(
            leaving, lambda slots: [slot for slot in slots if not slot.mentions(counts)] or slots
        )

    def call(self, op: Operation, state: State) -> State:
        callee = self.flow.callee(op)
        if callee is None:
            return state
        if op in self.calls:
            raise error(op, "this call is recursive, so LDS cannot be allocated for it; write a loop instead")
        body = callee.regions[0]
        state = _forget(state, lambda symbol: is_defined_in(symbol, callee))
        self.calls.append(op)
        state = self.region(body, _pass_tokens(state, op.operands, body.blocks[0].args, None), op.results)
        self.calls.pop()
        return state

    def _specialize(self, op: ttg.WarpSpecializeOp, state: State) -> State:
        """All waves meet before the regions and after them. The default waves await only their own copies."""
        state = in_flight(self.region(op.regions[0], in_flight(state), op.results))
        for partition in op.partition_regions:
            self.abandoned(self.region(partition, NOTHING, ()))
        return state

    # Async accesses.

    def _issue(self, op: Operation, state: State) -> State:
        accesses = self.effects[op]
        if not accesses:
            return state
        last, queue = accesses[-1], accesses[-1].queue
        arrives = last.kind is Kind.SIGNAL and op.name not in ("amdg.wait_barrier", "amdg.expect_barrier")
        tokens = frozenset(result for result in op.results if _is_awaited_token(result))

        def after(entry: Pending) -> Pending:
            if queue is None:
                return entry if entry.progress is Progress.IN_FLIGHT else entry.followed_by(last)
            if not entry.flies_in(queue):
                return entry
            if queue is Queue.TDM:
                return entry._replace(age=min(entry.age + 1, self._oldest), tokens=entry.tokens | tokens)
            if arrives:
                return entry.followed_by(last) if entry.access.kind is Kind.WRITE else entry
            return (
                entry._replace(tokens=entry.tokens | tokens)
                if entry.access.kind is accesses[0].kind
                else entry
            )

        if arrives or tokens or queue is Queue.TDM:
            state = frozenset(map(after, state))
        if queue is None:
            return state | {Pending(Where.now(access), Progress.ISSUED) for access in accesses}
        age = UNCOMMITTED if queue is Queue.COPY else 0
        signals = frozenset([Where.now(last)] if arrives else ())
        return state | {
            Pending(Where.now(access), Progress.IN_FLIGHT, age, tokens, signals) for access in accesses
        }

    def _commit(self, op: Operation, state: State) -> State:
        tokens = frozenset(filter(_is_awaited_token, op.results))
        copies = [
            entry for entry in state if (tokens or entry.age < self._oldest) and entry.flies_in(Queue.COPY)
        ]
        directions = {entry.access.kind for entry in copies if entry.age == UNCOMMITTED}
        aged = [entry._replace(age=min(entry.age + 1, self._oldest)) for entry in copies]
        # The token of an empty group may retire the older copies, so each is kept both with it and without.
        covered = [entry for entry in aged if not directions or entry.access.kind in directions]
        return state.difference(copies).union(
            (entry for entry in aged if entry.access.kind not in directions),
            (entry._replace(tokens=entry.tokens | tokens) for entry in covered),
        )

    def _wait(self, op: Operation, state: State) -> State:
        is_counted = op.name in _INSTRUCTION_WAITS
        queue = _INSTRUCTION_WAITS[op.name] if is_counted else _GROUP_WAITS[op.name]
        count = _count(op)
        after = set(state)
        for entry in state:
            if not entry.flies_in(queue):
                continue
            if op.operands and not is_counted:
                retires = not entry.tokens.isdisjoint(op.operands)
            else:
                retires = count <= 0 or (not is_counted and entry.age >= count)
            if retires:
                after.remove(entry)
            if retires or is_counted:
                self.awaited(entry, op)
                # A copy fills in `other` with ordinary stores, which this wait does not cover.
                fills = getattr(entry.access.op, "other", None) is not None
                after.add(
                    Pending(
                        entry.where, Progress.ISSUED if fills else Progress.FINISHED, signals=entry.signals
                    )
                )
        return frozenset(after)

    def _acquire(self, op: Operation, state: State) -> State:
        """Drop what the awaited mbarrier hands over. A copy goes only if the mbarrier is surely its own."""
        (poll,) = self.effects[op]
        after = set(state)
        for entry in state:
            distances = [
                signal.stages_before(poll) for signal in entry.signals if signal.shares_buffer_with(poll)
            ]
            if distances and entry.progress is Progress.IN_FLIGHT:
                self.awaited(entry, op)
                if 0 in distances or _names_a_lone_mbarrier(poll):
                    after.remove(entry)
            elif not all(distances):
                after.remove(entry)
        return frozenset(after)


def _names_a_lone_mbarrier(poll: Access) -> bool:
    return [shape_of(buffer.results[0].type) for buffer in poll.buffers] == [(1,)]


def _is_awaited_token(value: SSAValue) -> bool:
    return value.type == TOKEN and any(use.operation.name != "ttg.async_commit_group" for use in value.uses)
