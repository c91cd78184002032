"""The control-flow graph of machine code, with an instruction for a node.

A call leads into its callee, and a return to the instruction after every call. LLVM restores the VGPR banks
to zero at the end of each block, so reading the code in order finds those in force at each instruction.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from heapq import heappop, heappush
from itertools import chain
from operator import or_

from amdgl.machine import kinds
from amdgl.machine.kinds import Kind, immediate
from amdgl.machine.operands import NAME, unquote
from amdgl.machine.program import Program
from amdgl.machine.usage import Use, touched, use_of, vgprs_up_to

Counts = tuple[int, ...]
Sets = tuple[int, ...]
"""Each has a bit for a member."""

_TRANSFERS = kinds.BRANCH | kinds.CALL | kinds.JUMP | kinds.END
_READS_PC = Kind("s_get_?pc")
_SETS_BANKS = Kind("s_set_vgpr_msb") | kinds.MODE_WRITE
_LAST_OPERAND_NAME = re.compile(rf"[ (]({NAME})(?![\w\[])[^,]*$")
_ADDRESS_LENGTH = 8
"""The most instructions that make an address of the program counter, with the waits between them."""


class Flow:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.instructions = program.instructions
        self._by_mnemonic: dict[str, list[int]] = defaultdict(list)
        for index, instruction in enumerate(program.instructions):
            self._by_mnemonic[instruction.mnemonic].append(index)
        self._uses: dict[int, Use] = {}

    def find(self, kind: Kind) -> list[int]:
        """The indices of the instructions of a kind, in order."""
        named = sorted(chain(*(self._by_mnemonic[name] for name in filter(kind.names, self._by_mnemonic))))
        return [index for index in named if self.instructions[index] in kind] if kind.test else named

    def kind_of(self, indices: Iterable[int]) -> Kind:
        """The kind that has just these instructions."""
        members = {self.instructions[index] for index in indices}
        return Kind({each.mnemonic for each in members}.__contains__, members.__contains__)

    def use(self, index: int) -> Use:
        if index not in self._uses:
            self._uses[index] = use_of(self.instructions[index], self.banks[index])
        return self._uses[index]

    def successors(self, index: int) -> list[int]:
        return self._transfers.get(index, [index + 1])

    @cached_property
    def predecessors(self) -> list[list[int]]:
        found: list[list[int]] = [[] for _ in self.instructions]
        for index in range(len(found)):
            for successor in self.successors(index):
                found[successor].append(index)
        return found

    @cached_property
    def _transfers(self) -> dict[int, list[int]]:
        """The successors of each instruction that may not go on to the next."""
        end = len(self.instructions)
        targets = {end - 1: [end]} | {index: self._targets(index) for index in self.find(_TRANSFERS)}
        return {index: [each for each in found if each < end] for index, found in targets.items()}

    def _targets(self, index: int) -> list[int]:
        instruction = self.instructions[index]
        if instruction in kinds.END:
            return []
        named = self.label_of(index)
        if instruction in kinds.BRANCH:
            return named + [index + 1] * (instruction.mnemonic != "s_branch")
        known = named or self._address_made_for(index)
        if instruction in kinds.CALL:
            return known or self._functions or [index + 1]
        return known or [call + 1 for call in self.find(kinds.CALL)]

    def label_of(self, index: int) -> list[int]:
        """The place that the last operand names, if it names one."""
        match = _LAST_OPERAND_NAME.search(self.instructions[index].text)
        place = self.program.labels.get(unquote(match[1])) if match else None
        return [] if place is None else [place]

    def _address_after(self, start: int) -> list[int]:
        """The label whose distance is added to the program counter that `start` reads."""
        following = range(start + 1, min(start + _ADDRESS_LENGTH, len(self.instructions)))
        additions = (index for index in following if self.instructions[index].mnemonic.startswith("s_add"))
        return next(map(self.label_of, additions), [])

    def _address_made_for(self, index: int) -> list[int]:
        """The target of a call or a jump, if its address is made just before it."""
        for start in reversed(range(max(index - _ADDRESS_LENGTH, 0), index)):
            if self.instructions[start] in _READS_PC and self.use(start).written == self.use(index).read:
                return self._address_after(start)
        return []

    @cached_property
    def _functions(self) -> list[int]:
        """The places whose addresses are taken."""
        return sorted({place for start in self.find(_READS_PC) for place in self._address_after(start)})

    def walk(self, origin: int, start: Counts, step: Callable[[int, Counts], Counts | None]) -> None:
        """Visit every path from `origin`, carrying counts along it.

        `step(index, counts)` gives the counts after an instruction, or None to end the path. A lower count
        must be the worse case: where paths meet, the lowest of each goes on.
        """
        self._solve(self.successors(origin), start, step, min)

    def accumulate(self, start: Sets, step: Callable[[int, Sets], Sets]) -> dict[int, Sets]:
        """The sets before each instruction, with all that any path from an entry has put into them."""
        entries = [self.program.labels[name] for name in self.program.kernels] or [0]
        return self._solve(entries, start, step, or_)

    def _solve(
        self,
        entries: list[int],
        start: Counts,
        step: Callable[[int, Counts], Counts | None],
        merge: Callable[[int, int], int],
    ) -> dict[int, Counts]:
        """The earliest instruction goes first, so that both arms of a branch reach its end before that."""
        before = dict.fromkeys(entries, start)
        pending = sorted(before)
        while pending:
            index = heappop(pending)
            if (after := step(index, before[index])) is None:
                continue
            for successor in self.successors(index):
                old = before.get(successor)
                new = after if old is None else tuple(map(merge, after, old))
                if new != old:
                    before[successor] = new
                    if successor not in pending:
                        heappush(pending, successor)
        return before

    def leading_to(self, index: int, since: Kind) -> Iterator[int]:
        """What precedes an instruction on any path, back to the last of a kind and without it."""
        seen: set[int] = set()
        pending = [index]
        while pending:
            for earlier in self.predecessors[pending.pop()]:
                if earlier not in seen and self.instructions[earlier] not in since:
                    seen.add(earlier)
                    pending.append(earlier)
                    yield earlier

    def reached(self, origins: Iterable[int], *until: Kind) -> set[int]:
        """What follows the origins on any path, up to and with the first instruction of those kinds."""
        seen: set[int] = set()
        pending = list(origins)
        while pending:
            for index in self.successors(pending.pop()):
                if index not in seen:
                    seen.add(index)
                    if not (until and any(self.instructions[index] in kind for kind in until)):
                        pending.append(index)
        return seen

    def first(self, origin: int, kind: Kind, guard: Kind) -> list[int]:
        """The first instruction of a kind on each path from `origin` that comes to one before a guard."""
        ends = self.reached([origin], kind, guard)
        return sorted(index for index in ends if self.instructions[index] in kind)

    @cached_property
    def banks(self) -> list[int]:
        """The value of `s_set_vgpr_msb` that is in force at each instruction."""
        values = [0] * len(self.instructions)
        changes = self.find(_SETS_BANKS)
        for index, end in zip(changes, [*changes[1:], len(values) - 1]):
            value = immediate(self.instructions[index])
            if self.instructions[index] in kinds.MODE_WRITE:  # from bits 12 to 19, destination first
                value = value >> 14 & 0x3F | (value >> 12 & 3) << 6
            values[index + 1 : end + 1] = [value & 0xFF] * (end - index)
        return values

    @cached_property
    def vgprs_used(self) -> int:
        """The number of VGPRs up to the highest that a vector ALU instruction touches."""
        return max((vgprs_up_to(touched(self.use(index))) for index in self.find(kinds.VALU)), default=0)

    def is_last_vgpr(self, registers: int, granule: int) -> bool:
        """Whether the highest of the registers ends a granule, and the code computes in none above it."""
        count = vgprs_up_to(registers)
        return count > 0 and count % granule == 0 and count == self.vgprs_used
