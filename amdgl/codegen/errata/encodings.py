"""Encodes the few instructions that patches add, since llvmlite has no assembler."""

import re

from amdgl.codegen.job import Code
from amdgl.machine.reader import ENTRY_SEQUENCE

_FIXED = {text: words for words, text in ENTRY_SEQUENCE.items()}
_WITH_COUNT = {  # The word for a count of zero, and the count's first bit. A vmcnt must be below 16.
    "s_nop ": (0xBF800000, 0),
    "s_wait_loadcnt ": (0xBFC00000, 0),
    "s_wait_storecnt ": (0xBFC10000, 0),
    "s_wait_xcnt ": (0xBFC50000, 0),
    "s_wait_kmcnt ": (0xBFC70000, 0),
    "s_wait_tensorcnt ": (0xBFCB0000, 0),
    "s_waitcnt_vscnt null, ": (0xBC7C0000, 0),
    "s_waitcnt vmcnt(": (0xBF8C0F70, 0),
    "s_waitcnt lgkmcnt(": (0xBF8CC07F, 8),
}


def encode(text: str) -> Code:
    if text in _FIXED:
        return Code(text, _FIXED[text])
    opening, count, _ = re.split(r"\b(0x\w+|\d+)", text)
    word, shift = _WITH_COUNT[opening]
    return Code(text, (word | int(count, 0) << shift,))
