"""What atomics compute. The lanes of one instruction take effect in order."""

import operator
import re

from amdgl.simulator.formats import decode, encode, width
from amdgl.simulator.instructions.floats import greater_number, lesser_number
from amdgl.simulator.instructions.formulas import Function
from amdgl.simulator.memory.rows import Rows
from amdgl.simulator.native.functions import Static, native
from amdgl.simulator.native.records import U8, Array
from amdgl.simulator.native.values import Value, maximum, minimum, where

_NAME = re.compile(r"(?:\w+_atomic|ds)_(?:pk_)?(\w+?)(?:_rtn)?_((?:[biuf]|bf)\d\d)")


def _compare_and_swap(old: Value, new: Value, expected: Value) -> Value:
    return where(old == expected, new, old)


_UPDATES: dict[str, Function] = {
    "add": operator.add,
    "sub": operator.sub,
    "rsub": lambda old, value: value - old,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "min": lambda old, value: (lesser_number if old.is_float else minimum)(old, value),
    "max": lambda old, value: (greater_number if old.is_float else maximum)(old, value),
    "swap": lambda old, new: new,
    "storexchg": lambda old, new: new,
    "cmpswap": _compare_and_swap,
    "cmpstore": _compare_and_swap,
    "cmpst": lambda old, expected, new: _compare_and_swap(old, new, expected),
    "mskor": lambda old, mask, value: old & ~mask | value,
    "inc": lambda old, limit: where(old < limit, old + 1, 0),
    "dec": lambda old, limit: where((old == 0) | (old > limit), limit, old - 1),
    "cond_sub": lambda old, value: where(old >= value, old - value, old),
    "sub_clamp": lambda old, value: where(old >= value, old - value, 0),
}


def find_atomic(name: str) -> tuple[str, str] | None:
    """The update and the kind of its values."""
    match = _NAME.fullmatch(name)
    if not match or match[1] not in _UPDATES:
        return None
    return match[1], re.sub(r"^b(?=\d)", "u", match[2])


def _update_row(cell: Array[U8], row: Array[U8], update: str, kind: str, size: int, operands: int) -> Value:
    """The row gets what the cell held. Give whether that has changed."""
    codes, count = f"u{width(kind)}", 8 * size // width(kind)
    old = cell.view(codes).load(0, count)
    inputs = [decode(row.view(codes).load(index * count, count), kind) for index in range(operands)]
    new = encode(_UPDATES[update](decode(old, kind), *inputs), kind).astype(codes)
    cell.view(codes).store(0, new)
    row.view(codes).store(0, old)
    return (new != old).reduce("or")


@native
def apply_atomic(
    contents: Array[U8],
    rows: Rows,
    data: Array[U8],
    update: str,
    kind: str,
    size: Static[int],
    operands: Static[int],
) -> bool:
    """A mover."""
    has_changed = False
    for row in range(rows.count):
        if _update_row(contents + rows.starts[row], data + rows.places[row], update, kind, size, operands):
            has_changed = True
    return has_changed
