"""What a rule is made of."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from amdgl.machine.flow import Flow
from amdgl.machine.kinds import Kind
from amdgl.machine.program import Instruction
from amdgl.machine.usage import Role, Use
from amdgl.targets import Target

HAZARD_RECOGNIZER = "llvm-project GCNHazardRecognizer.cpp"
WAIT_COUNT_PASS = "llvm-project SIInsertWaitcnts.cpp"
MEMORY_MODEL = "llvm-project SIMemoryLegalizer.cpp"


@dataclass(frozen=True)
class Violation:
    index: int
    """The instruction that comes too soon, or is wrong in itself."""
    origin: int | None = None
    """The earlier instruction that it conflicts with."""
    missing: tuple[str, ...] = ()
    """The instructions that would mend it, if any would."""
    after: int | None = None
    """They belong after this instruction; by default, before `index`."""


Scan = Callable[[Flow], Iterable[Violation]]
Distance = Callable[[Instruction], int]


class Rule:
    """`targets` names families and chips, and None stands for all. Numbers in `source` are pull requests.

    A rule that `only_suspects` can also match right code.
    """

    def __init__(
        self,
        name: str,
        targets: tuple[str, ...] | None,
        source: str,
        fault: str,
        *scans: Scan,
        only_suspects: bool = False,
    ) -> None:
        self.name = name
        self.targets = targets
        self.source = source
        self.fault = fault
        self.scans = scans
        self.only_suspects = only_suspects

    def violations(self, flow: Flow) -> list[Violation]:
        return [violation for scan in self.scans for violation in scan(flow)]


def is_among(target: Target, names: tuple[str, ...] | None) -> bool:
    return names is None or target.family in names or target.chip in names


@dataclass(frozen=True)
class Conflict:
    """An instruction of the kind `later`, whose `used` registers overlap those `held` by an earlier one.

    Without those two, any instruction of the kind conflicts.
    """

    later: Kind
    held: Role | None = None
    used: Role | None = None
    distance: int | Distance = 0
    """For `Spacing`: what must lie between the two, which may depend on the earlier one."""
    when: Callable[[Use, Use], bool] | None = None

    def after(self, flow: Flow, origin: int) -> Callable[[int], bool] | None:
        """Tells whether an instruction conflicts with `origin`. None if none can."""
        later, used, when, instructions = self.later, self.used, self.when, flow.instructions
        held = self.held(flow.use(origin)) if self.held else None

        def conflicts(index: int) -> bool:
            if instructions[index] not in later or (held and used and not held & used(flow.use(index))):
                return False
            return when is None or when(flow.use(origin), flow.use(index))

        return None if held == 0 else conflicts


@dataclass(frozen=True)
class Forbidden:
    """No instruction of a kind may occur."""

    kind: Kind

    def __call__(self, flow: Flow) -> Iterator[Violation]:
        return map(Violation, flow.find(self.kind))


@dataclass(frozen=True)
class Guarded:
    """Every path from an instruction of the kind `first` to one of the kind `later` must pass a guard."""

    first: Kind
    later: Kind
    guard: Kind
    missing: str

    def __call__(self, flow: Flow) -> Iterator[Violation]:
        origins = {
            index: origin
            for origin in flow.find(self.first)
            for index in flow.first(origin, self.later, self.guard)
        }
        return (Violation(index, origin, (self.missing,)) for index, origin in origins.items())
