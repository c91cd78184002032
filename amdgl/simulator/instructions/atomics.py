"""What atomics compute. The lanes of one instruction take effect in order."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from amdgl.simulator.formats import DTYPES, Array
from amdgl.simulator.instructions.floats import greater_number, lesser_number

_NAME = re.compile(r"(?:\w+_atomic|ds)_(?:pk_)?(\w+?)(?:_rtn)?_((?:[biuf]|bf)\d\d)")


def _compare_and_swap(old: Array, new: Array, expected: Array) -> Array:
    return np.where(old == expected, new, old)


_UPDATES: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "rsub": lambda old, value: value - old,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "min": lesser_number,
    "max": greater_number,
    "swap": lambda old, new: new,
    "storexchg": lambda old, new: new,
    "cmpswap": _compare_and_swap,
    "cmpstore": _compare_and_swap,
    "cmpst": lambda old, expected, new: _compare_and_swap(old, new, expected),
    "mskor": lambda old, mask, value: old & ~mask | value,
    "inc": lambda old, limit: (old + 1) * (old < limit),
    "dec": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
    "cond_sub": lambda old, value: np.where(old >= value, old - value, old),
    "sub_clamp": lambda old, value: (old - value) * (old >= value),
}


class Atomic(NamedTuple):
    update: Callable[..., Array]
    kind: str

    def apply(self, addresses: Array, found: Array, operands: Array) -> Array:
        """Give `[what each lane sees, what its address holds in the end]`, from rows of bytes."""
        dtype = DTYPES[self.kind]
        inputs = operands.view(dtype).reshape(len(found), -1, found.shape[1] // dtype.itemsize).swapaxes(0, 1)
        if len(set(addresses.tolist())) == len(addresses):
            new = self.update(found.view(dtype).ravel(), *[each.ravel() for each in inputs])
            return np.array([found, new.astype(dtype).view(np.uint8).reshape(found.shape)])
        _, first_lanes, cells = np.unique(addresses, return_index=True, return_inverse=True)
        contents, seen = found[first_lanes].view(dtype), np.empty_like(found).view(dtype)
        turns = np.tril(cells[:, None] == cells, -1).sum(axis=1)
        for turn in range(turns.max() + 1):
            lanes = (turns == turn).nonzero()[0]
            seen[lanes] = old = contents[cells[lanes]]
            contents[cells[lanes]] = self.update(
                old.ravel(), *[each[lanes].ravel() for each in inputs]
            ).reshape(old.shape)
        return np.stack([seen, contents[cells]]).view(np.uint8)


def find_atomic(name: str) -> Atomic | None:
    match = _NAME.fullmatch(name)
    if not match or match[1] not in _UPDATES:
        return None
    return Atomic(_UPDATES[match[1]], re.sub(r"^b(?=\d)", "u", match[2]))
