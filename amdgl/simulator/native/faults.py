"""`raise` in host code.

`raise function(arguments)` stores the arguments, and every caller returns at once. Python then makes the
call and raises its result, so messages are worded by ordinary Python. Each compiled function takes the place
for this as its first parameter, `%fault`: the address of a description, then the numbers that it refers to.
"""

import ctypes
import json
import pkgutil
from collections.abc import Callable
from typing import Any, NamedTuple

from amdgl.simulator.native.emitter import emitter
from amdgl.simulator.native.records import RECORDS, Array, Record, number_type
from amdgl.simulator.native.values import Value

Fault = ctypes.c_int64 * 16


class Text(NamedTuple):
    """An f-string whose numbers are not known yet."""

    template: str
    fields: tuple[Any, ...]


def stop(function: Callable[..., BaseException], *arguments: Any) -> None:
    """Write the code for `raise function(*arguments)`."""
    slots: Array[int] = Array("%fault", number_type("i64"))
    used = 0

    def describe(thing: Any) -> Any:
        nonlocal used
        if isinstance(thing, Text):
            return {"template": thing.template, "fields": list(map(describe, thing.fields))}
        if not isinstance(thing, Value | Record):
            return thing
        used += 1
        assert used < len(Fault())
        if isinstance(thing, Value):
            slots[used] = thing
            return {"slot": used}
        emitter().do(f"store ptr {thing.address}, ptr {(slots + used).address}")
        return {"slot": used, "record": type(thing).__name__}

    if (owner := getattr(function, "__self__", None)) is not None:
        arguments = (owner, *arguments)
    description = json.dumps([f"{function.__module__}:{function.__qualname__}", *map(describe, arguments)])
    emitter().do(f"store ptr {emitter().constant(description.encode() + bytes(1))}, ptr %fault")
    emitter().jump("leave")


def leave_if_stopped() -> None:
    slots: Array[Value] = Array("%fault", number_type("i64"))
    emitter().jump_unless((slots[0] == 0).text, "leave")


def exception_of(fault: ctypes.Array[ctypes.c_int64]) -> BaseException:
    def rebuild(part: dict[str, Any]) -> Any:
        if "template" in part:
            return part["template"].format(*part["fields"])
        number = fault[part["slot"]]
        return RECORDS[part["record"]](number) if "record" in part else number

    name, *arguments = json.loads(ctypes.string_at(fault[0]), object_hook=rebuild)
    return pkgutil.resolve_name(name)(*arguments)
