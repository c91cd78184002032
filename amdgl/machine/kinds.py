"""Sets of instructions, told by their names, so that one that amdgl never emits still has its kind."""

import re
from collections.abc import Callable
from functools import cache

from amdgl.machine.operands import Constant
from amdgl.machine.program import Instruction


class Kind:
    """The instructions whose mnemonic starts with a match of a pattern, and that pass `test`."""

    def __init__(
        self, names: str | Callable[[str], object], test: Callable[[Instruction], object] | None = None
    ) -> None:
        self.names = re.compile(names).match if isinstance(names, str) else cache(names)
        self.test = test

    def __contains__(self, instruction: Instruction) -> bool:
        return bool(self.names(instruction.mnemonic) and (self.test is None or self.test(instruction)))

    def __or__(self, other: "Kind") -> "Kind":
        either = Kind(lambda mnemonic: self.names(mnemonic) or other.names(mnemonic))
        if self.test or other.test:
            return either.where(lambda instruction: instruction in self or instruction in other)
        return either

    def __sub__(self, other: "Kind") -> "Kind":
        if other.test:
            return self.where(lambda instruction: instruction not in other)
        return Kind(lambda mnemonic: self.names(mnemonic) and not other.names(mnemonic), self.test)

    def where(self, test: Callable[[Instruction], object]) -> "Kind":
        return Kind(self.names, lambda instruction: instruction in self and test(instruction))

    def spelled(self, pattern: str) -> "Kind":
        """Those whose whole text has a match of `pattern` somewhere."""
        search = re.compile(pattern).search
        return self.where(lambda instruction: search(instruction.text))


def immediate(instruction: Instruction) -> int:
    last = instruction.operands[-1] if instruction.operands else None
    return int(last.value) if isinstance(last, Constant) else 0


_SPACES = "(?:global|buffer|tbuffer|flat|scratch|cluster)"

ANY = Kind("")
NOTHING = Kind("(?!)")

VALU = Kind("v_")
MATRIX = Kind("v_(?:mfma|smfmac|wmma|swmmac)")
TRANSCENDENTAL = Kind("v_(?:s_)?(?:exp|log|rcp|rsq|sqrt|sin|cos|tanh)_")

VMEM = Kind(f"{_SPACES}_")
FLAT = Kind("flat_")
ATOMIC = Kind(f"{_SPACES}_atomic")
RETURNING_ATOMIC = ATOMIC.spelled(r" sc0| glc|TH_ATOMIC\w*_RETURN")
COPY_TO_LDS = Kind(r"\w+_load\w*_lds") | Kind("buffer_load").spelled(r" lds\b")
COPY_FROM_LDS = Kind(r"\w+_store\w*_lds")
LOAD = Kind(f"{_SPACES}_load") - COPY_TO_LDS
STORE = Kind(f"{_SPACES}_store") - COPY_FROM_LDS
TDM = Kind("tensor_")

DS = Kind("ds_")
"""All that the LDS unit runs. That includes moves between lanes, which touch no memory."""
DS_WITH_RESULT = Kind(r"ds_(?:read|load|b?permute|swizzle|append|consume|\w+_rtn)")
LDS_READ = Kind("ds_(?:read|load)")
LDS_WRITE = DS - LDS_READ - Kind(r"ds_(?:b?permute|swizzle|nop|\w+_barrier_arrive)")

SMEM = Kind("s_(?:(?:buffer_|scratch_)?(?:load|store|atomic)|mem(?:real)?time|sendmsg_rtn|get_barrier_state)")
SALU = Kind("s_") - SMEM
WAIT = Kind("s_wait")
BARRIER = Kind("s_barrier(?:$|_signal)")
"""Where a wave tells the others that it has arrived."""

BRANCH = Kind("s_c?branch")
CALL = Kind("s_swap_?pc|s_call")
JUMP = Kind("s_set_?pc|s_add_pc")
END = Kind("s_endpgm|s_code_end")
MODE_WRITE = Kind("s_setreg_imm32").spelled(r"HW_REG_(?:WAVE_)?MODE\b")
