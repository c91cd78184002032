"""A note for each op that moves data or waits.

Every figure comes from the plan that the op was lowered by, or from what a pass recorded on it.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, replace

from xdsl.ir import Operation

from amdgl.analysis.axis import AxisAnalysis
from amdgl.analysis.global_memory.conflicts import Scope
from amdgl.analysis.global_memory.effects import Access as GlobalAccess
from amdgl.analysis.global_memory.order import Ordering
from amdgl.analysis.lds.bank_conflicts import conflict_cycles, group_count
from amdgl.analysis.lds.barriers import Barrier
from amdgl.analysis.lds.effects import Access
from amdgl.analysis.lds.scratch import scratch_size
from amdgl.analysis.lds.synchronization import wait_of
from amdgl.analysis.plans.convert import ThroughLds, plan_convert_op
from amdgl.analysis.plans.global_access import plan_global_access
from amdgl.analysis.plans.lds_access import WIDEST_ACCESS_BITS, LdsAccess
from amdgl.analysis.plans.local import plan_local_access
from amdgl.analysis.plans.tdm import TDM_TRANSFERS, plan_tdm
from amdgl.analysis.transfer_plan import AsyncCopy, plan_copy
from amdgl.diagnostics import Location, counted
from amdgl.dialects import amdg, tt, ttg
from amdgl.dialects.attributes import EncodingAttr
from amdgl.dialects.effects import AccessKind, Queue, declared_effects, is_memdesc, queue_of
from amdgl.dialects.queries import attribute_of, target_of
from amdgl.report.model import Note, lines_of
from amdgl.report.sources import place_of
from amdgl.report.suggest import Advisor, Suggestion, in_gluon
from amdgl.transforms.prepare.insert_barriers import REASON, WAVE_ONLY
from amdgl.transforms.prepare.update_async_wait_count import IN_FLIGHT


class Annotator:
    """For a module that is ready to lower. `barriers` maps each barrier's reason to its plan."""

    def __init__(self, module: Operation, barriers: Mapping[str, Barrier | Ordering]) -> None:
        self._module, self._barriers = module, barriers
        self._target, self._axis = target_of(module), AxisAnalysis(module)
        self._advisor = Advisor(module, self._axis)

    def notes(self) -> Iterator[Note]:
        for op in self._module.walk():
            if note := self._note(op):
                yield replace(note, location=place_of(op), facts={"op": op.name, **note.facts})

    def _note(self, op: Operation) -> Note | None:
        if isinstance(op, tt.LoadOp | tt.StoreOp | amdg.BufferLoadOp | amdg.BufferStoreOp):
            return self._global_access(op)
        if isinstance(op, AsyncCopy):
            return self._copy(op)
        if isinstance(op, TDM_TRANSFERS):
            return _tdm(op)
        if (wait := wait_of(op)) and not wait.counts_groups:
            return self._wait(op, wait.allowed, "copy" if wait.queue is Queue.COPY else "TDM")
        if REASON in op.attributes:
            return self._barrier(op)
        if isinstance(op, ttg.ConvertLayoutOp | amdg.InThreadTransposeOp):
            return self._conversion(op)
        if access := plan_local_access(op):
            return self._lds_access(op, access)
        if isinstance(op, ttg.LocalGatherOp | ttg.LocalScatterOp | ttg.LocalAtomicScatterRMWOp):
            return Note("lds", f"{_short_name(op)}, an element at a time; conflicts depend on the indices")
        if size := scratch_size(op):
            return Note("scratch", f"{_short_name(op)} borrows {size} bytes of LDS", facts={"bytes": size})
        return _declared(op)

    def _global_access(self, op: Operation) -> Note:
        plan = plan_global_access(self._axis, op)
        width, instructions = plan.width, len(plan.vectors)
        limit = width.limit if width.bits < WIDEST_ACCESS_BITS else "instruction"
        is_narrow = limit != "instruction" and instructions > 1
        return Note(
            "load" if op.results else "store",
            f"{_width(width.bits, instructions)}{_at_its_limit(limit, is_narrow)}",
            why=width.reason if is_narrow else "",
            fix=width.cure if is_narrow else "",
            is_costly=is_narrow,
            facts={"bits": width.bits, "instructions": instructions, "limit": limit},
        )

    def _copy(self, op: AsyncCopy) -> Note:
        plan = plan_copy(op, self._axis)
        is_store = plan.transfer.kind == "store"
        widest = max(self._target.async_store_bits if is_store else self._target.async_load_bits)
        is_narrow = plan.bits < widest and plan.instructions > 1
        direction = "LDS to global" if is_store else "global to LDS"
        reasons = [plan.reason] if is_narrow else []
        if plan.may_be_skipped:
            reasons.append("a wave with no live lane skips this copy, so no wait can count on it")
        limit = plan.limit if plan.bits < widest else "instruction"
        return Note(
            "copy",
            f"{direction}, {_width(plan.bits, plan.instructions)}{_at_its_limit(limit, is_narrow)}",
            why="; ".join(reasons),
            fix=plan.cure if is_narrow else "",
            is_costly=is_narrow,
            facts={
                "bits": plan.bits,
                "instructions": plan.instructions,
                "limit": limit,
                "counted": plan.counted,
            },
        )

    def _wait(self, op: Operation, count: int, what: str) -> Note:
        count = min(max(count, 0), self._target.max_wait_count)
        places = (text.rsplit(":", 2) for text in attribute_of(op, IN_FLIGHT, ()))
        in_flight = [Location(file, int(line), int(column)) for file, line, column in places]
        summary = f"count {count}: leaves {counted(count, f'{what} instruction')} in flight"
        if count == 0:
            summary = f"count 0: waits for every {what} instruction"
        elif in_flight:
            summary += f", from {lines_of(in_flight, place_of(op))}"
        groups = attribute_of(op, "ttg.num_commit_groups", 0)
        is_stricter = count == 0 and groups > 0 and not op.operands
        why = (
            f"the last {counted(groups, 'group')} may stay, but on some path no instruction of theirs counts"
        )
        facts = {"instructions": count, "in_flight": [asdict(place) for place in in_flight]}
        return Note("wait", summary, why=why if is_stricter else "", is_costly=is_stricter, facts=facts)

    def _barrier(self, op: Operation) -> Note:
        reason, is_wave_only = attribute_of(op, REASON), WAVE_ONLY in op.attributes
        facts: dict[str, object] = {"wave_only": is_wave_only}
        if barrier := self._barriers.get(reason):
            accesses = {"earlier": barrier.earlier, "later": barrier.later}
            reason = "between " + " and ".join(_describe(each, place_of(op)) for each in accesses.values())
            for role, access in accesses.items():
                place = place_of(access.op)
                location = asdict(place) if place else None
                facts[role] = {"op": access.op.name, "access": access.kind.value, "location": location}
        if isinstance(barrier, Ordering):
            return Note("barrier", reason, why=_why_ordered(barrier), facts=facts | {"memory": "global"})
        why = "each wave keeps to its own bytes, so it only waits for its own LDS instructions"
        return Note("barrier", reason, why=why if is_wave_only else "", facts=facts)

    def _conversion(self, op: ttg.ConvertLayoutOp | amdg.InThreadTransposeOp) -> Note:
        plan = plan_convert_op(op)
        if not isinstance(plan, ThroughLds):
            return Note("convert", f"without LDS: {plan.reason}")
        rounds, accesses = len(plan.rounds.source), (("store", plan.store), ("load", plan.load))
        barriers = 2 * rounds - 1 if plan.crosses_waves else 0
        lost = rounds * sum(conflict_cycles(access, self._target) for _, access in accesses)
        needed = rounds * sum(group_count(access, self._target) for _, access in accesses)
        route = f"through LDS in {counted(rounds, 'round')}, {counted(barriers, 'barrier')}"
        return Note(
            "convert",
            f"{route}; {_loss(lost, needed)}",
            why=plan.reason,
            fix="no scratch layout was found that suits both; change either layout" if lost else "",
            is_costly=lost > 0,
            facts={"rounds": rounds, "barriers": barriers, "cycles": needed + lost, "conflict_cycles": lost},
            accesses=accesses,
        )

    def _lds_access(self, op: Operation, access: LdsAccess) -> Note:
        lost, needed = conflict_cycles(access, self._target), group_count(access, self._target)
        verb = "transposed read" if access.transposed else "read" if access.is_load else "write"
        bits, instructions = access.width_bits, access.instruction_count
        is_narrow = bits < WIDEST_ACCESS_BITS and instructions > 1 and not access.transposed
        reasons = [access.reason] if is_narrow else []
        if not access.is_aligned:
            reasons.append(
                f"padding aligns it to only {counted(access.alignment, 'byte')}, so LLVM may split it"
            )
        note = Note(
            "lds",
            f"{verb}, {_width(bits, instructions)}; {_loss(lost, needed)}",
            why="; ".join(reasons),
            is_costly=lost > 0,
            facts={
                "bits": bits,
                "instructions": instructions,
                "cycles": needed + lost,
                "conflict_cycles": lost,
            },
            accesses=((verb, access),),
        )
        if not lost:
            return note
        suggestion = self._advisor.suggest(op)
        if suggestion is None or conflict_cycles(suggestion.accesses[op], self._target) >= lost:
            return replace(note, fix="no better layout was found that suits every use of this buffer")
        return self._with_suggestion(note, op, suggestion)

    def _with_suggestion(self, note: Note, op: Operation, suggestion: Suggestion) -> Note:
        access, home = suggestion.accesses[op], place_of(suggestion.allocation)
        left = conflict_cycles(access, self._target)
        effects = [f"loses only {counted(left, 'cycle')}" if left else "has no conflicts"]
        if access.width_bits != note.facts["bits"]:
            effects.append(f"moves {access.width_bits} bits a lane")
        price = f" ({suggestion.extra_bytes} bytes more)" if suggestion.extra_bytes > 0 else ""
        ttgir, gluon = str(EncodingAttr(suggestion.encoding)), in_gluon(suggestion.encoding)
        proposal = {
            "buffer": asdict(home) if home else None,
            "ttgir": ttgir,
            "gluon": gluon,
            "conflict_cycles": left,
            "extra_bytes": suggestion.extra_bytes,
        }
        owners = f"the buffer of {_line(home, place_of(op))}"
        owners += " and its descriptor" if suggestion.has_descriptor else ""
        return replace(
            note,
            fix=f"give {owners} this layout{price}; then it {' and '.join(effects)}:",
            code=gluon if home and home.file.endswith(".py") else ttgir,
            facts={**note.facts, "suggestion": proposal},
            accesses=(*note.accesses, ("with the suggested layout", access)),
        )


def _declared(op: Operation) -> Note | None:
    """For an op with no plan to take figures from: the data that it says it touches."""
    accesses = (
        f"{'LDS' if is_memdesc(value) else 'global'} {effect.kind.value}"
        for effect in declared_effects(type(op))
        for value in effect.values(op)
        if effect.kind is not AccessKind.SIGNAL
    )
    what, queue = " and ".join(dict.fromkeys(accesses)), queue_of(op)
    return Note("memory", f"{op.name}: {what}" + (f", {queue.value}" if queue else "")) if what else None


def _tdm(op: Operation) -> Note:
    plan = plan_tdm(op)
    direction = "global to LDS" if plan.is_load else "LDS to global"
    summary = f"{direction}, {counted(plan.instructions, 'instruction')}: {plan.reason}"
    return Note("tdm", summary, facts={"instructions": plan.instructions})


def _short_name(op: Operation) -> str:
    return op.name.partition(".")[2]


def _width(bits: int, instructions: int) -> str:
    return f"{bits} bits a lane, {counted(instructions, 'instruction')}"


def _at_its_limit(limit: str, is_narrow: bool) -> str:
    return "" if is_narrow else " (the widest)" if limit == "instruction" else " (all that a lane holds)"


def _loss(lost: int, needed: int) -> str:
    return f"bank conflicts take {lost} of {lost + needed} cycles" if lost else "no bank conflicts"


def _line(place: Location | None, seen_from: Location | None) -> str:
    return lines_of([place] if place else [], seen_from)


def _why_ordered(ordering: Ordering) -> str:
    why = "different threads may touch the same global memory"
    if ordering.scope is Scope.WAVE:
        why += "; no further barrier is needed, so each wave only finishes its own accesses"
    if ordering.crosses_arguments:
        why += "; if the arguments never overlap, promise that with noalias"
    return why


def _describe(access: Access | GlobalAccess, seen_from: Location | None) -> str:
    if isinstance(access, GlobalAccess):
        return f"the global {access.kind.value} at {_line(place_of(access.op), seen_from)}"
    owner = _short_name(access.op) if access.is_scratch else access.queue.value if access.queue else ""
    action = "scratch" if access.is_scratch else access.kind.value
    return f"the {owner + ' ' if owner else ''}{action} at {_line(place_of(access.op), seen_from)}"


def merged(notes: Iterable[Note]) -> list[Note]:
    """Notes by file and line, with those that read alike on one line as one."""
    groups: dict[tuple[str, int, *tuple[object, ...]], list[Note]] = {}
    for note in notes:
        line = (note.location.file, note.location.line) if note.location else ("", 0)
        groups.setdefault((*line, note.kind, note.summary, note.why, note.fix, note.code), []).append(note)
    files = list(dict.fromkeys(file for file, *_ in groups))
    order = sorted(groups, key=lambda key: (files.index(key[0]), key[1]))
    return [replace(groups[key][0], count=len(groups[key])) for key in order]
