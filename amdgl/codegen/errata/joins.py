"""Finds the wait states that LLVM leaves out where two short paths meet.

Its search for a hazard goes backwards and visits no block twice. So it may measure the distance along the
longer path. Only what comes just before such a fork is scanned, since a scan of all code takes too long.
"""

from collections.abc import Iterator

from amdgl.machine import kinds
from amdgl.machine.flow import Flow
from amdgl.machine.rules import Rule, Violation, rules_for
from amdgl.machine.rules.spacing import WAIT_STATES, Spacing
from amdgl.targets import Target

_LONGEST_WAIT = 20


def _steps_from(flow: Flow, start: int) -> dict[int, int]:
    """The fewest instructions that come before each of those nearby."""
    steps: dict[int, int] = {}
    front = {start}
    for step in range(_LONGEST_WAIT):
        steps |= dict.fromkeys(front, step)
        front = {after for index in front for after in flow.successors(index)} - steps.keys()
    return steps


def _longer_path(flow: Flow, branch: int) -> int:
    """From a branch to where its paths meet. A jump may lead straight to a fork."""
    if len(sides := flow.successors(branch)) < 2:
        return 0
    first, second = (_steps_from(flow, side) for side in sides)
    return min((max(first[index], second[index]) for index in first.keys() & second), default=_LONGEST_WAIT)


def _distances_to_joins(flow: Flow) -> dict[int, int]:
    """For each instruction that is near enough, the least that lies on the longer of two paths."""
    distances: dict[int, int] = {}
    for branch in flow.find(kinds.BRANCH):
        beyond = _longer_path(flow, branch)
        for before in range(1, min(_LONGEST_WAIT - beyond, branch + 1)):
            distances[branch - before] = min(before + beyond, distances.get(branch - before, _LONGEST_WAIT))
    return distances


def _reach(spacing: Spacing) -> int:
    distances = (each.distance for each in spacing.conflicts)
    return max(distance if isinstance(distance, int) else _LONGEST_WAIT for distance in distances)


def spacing_rule(target: Target) -> Rule:
    """All the target's rules about wait states, as far as joins can break them."""
    scans = [scan for rule in rules_for(target).values() for scan in rule.scans]
    reaches = {
        scan: _reach(scan) for scan in scans if isinstance(scan, Spacing) and scan.clock is WAIT_STATES
    }

    def scan_joins(flow: Flow) -> Iterator[Violation]:
        distances = sorted(_distances_to_joins(flow).items())
        for spacing, reach in reaches.items():
            near = [index for index, distance in distances if distance < reach]
            yield from spacing.after(
                flow, [index for index in near if flow.instructions[index] in spacing.first]
            )

    fault = "where two paths meet, wait states are counted along the longer one"
    return Rule("spacing-at-join", (target.name,), "llvm-project 108347", fault, scan_joins)
