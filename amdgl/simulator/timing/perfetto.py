"""A profile's timelines in the Trace Event format, which Perfetto opens. A cycle shows as a microsecond."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

from amdgl.simulator.timing.text import describe_place, name_loop

if TYPE_CHECKING:
    from amdgl.simulator.timing.results import Profile, Span


def trace_of(profile: "Profile") -> str:
    """The kernel and each of its loops is a process, and each wave a thread."""
    timelines = {"the kernel, with long loops cut short": profile.timeline}.items()
    named = [*timelines, *((f"a trip of the {name_loop(loop)}", loop.timeline) for loop in profile.loops)]
    events = [event for process, each in enumerate(named, 1) for event in _events(process, *each)]
    return json.dumps({"traceEvents": events}) + "\n"


def _events(process: int, title: str, timeline: list["Span"]) -> Iterator[dict[str, object]]:
    yield {"ph": "M", "name": "process_name", "pid": process, "args": {"name": f"{title} (modelled cycles)"}}
    # Perfetto takes a thread's number to be unique among all processes, and 0 to be the idle thread.
    threads = {span.wave: 100 * process + span.wave for span in timeline}
    for wave, thread in threads.items():
        yield {
            "ph": "M",
            "name": "thread_name",
            "pid": process,
            "tid": thread,
            "args": {"name": f"wave {wave}"},
        }
    for span in timeline:
        yield {
            "ph": "X",
            "name": span.activity,
            "cat": "stall" if span.is_stall else "issue",
            "pid": process,
            "tid": threads[span.wave],
            "ts": span.start,
            "dur": span.end - span.start,
            "args": {"line": describe_place(span.location)},
        }
