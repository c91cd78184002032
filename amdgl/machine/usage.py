"""The registers that an instruction reads and writes.

A set of registers is an integer. It has a bit for each scalar register, and then one for each half of a
vector register, since a 16-bit instruction may use one half while a load is filling the other.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import chain, repeat
from typing import NamedTuple

from amdgl.machine import kinds
from amdgl.machine.kinds import Kind
from amdgl.machine.operands import Operand, Register, Special
from amdgl.machine.program import Instruction

_SCALAR_COUNT = 128
_FIRST_TRAP_REGISTER = 108
_FIRST_ACCUMULATOR = 1024
_BANK_SIZE = 256

SCALARS = (1 << _SCALAR_COUNT) - 1
VCC, M0, EXEC = 3 << 106, 1 << 124, 3 << 126
_SPECIALS = {"m0": M0, "vcc": VCC, "vcc_lo": 1 << 106, "vcc_hi": 1 << 107}
_SPECIALS |= {"exec": EXEC, "exec_lo": 1 << 126, "exec_hi": 1 << 127}
_EVEN_BITS = (1 << _SCALAR_COUNT + 4 * _FIRST_ACCUMULATOR) // 3
_HALVES = {"l": 0b01, "h": 0b10}

_DESTINATION = 3
"""The fields of `s_set_vgpr_msb` are the three sources, then the destination, with two bits each."""

_TWO_RESULTS = Kind(r"v_(?:\w+_co_|div_scale|mad_[iu]64|\w*swap)")
_SCALAR_WITHOUT_RESULT = Kind(
    r"s_(?:cmp|bitcmp|set|c?branch|barrier|sleep|add_pc|sendmsg(?!_rtn)|\w*(?:store|prefetch)|wait)"
)
_SCALAR_ATOMIC_WITHOUT_RESULT = Kind(r"s_\w*atomic", lambda atomic: "glc" not in atomic.modifiers)
_ONE_RESULT = (
    (kinds.VALU - Kind("v_cmpx", lambda compare: len(compare.operands) == 2))
    | (Kind("s_") - _SCALAR_WITHOUT_RESULT - _SCALAR_ATOMIC_WITHOUT_RESULT)
    | kinds.DS_WITH_RESULT
    | kinds.LOAD
    | kinds.RETURNING_ATOMIC
)
_READS_RESULT = Kind(
    r"v_(?:(?:dual_|pk_)?f?mac|dot\d(?:ac)?c|s[mw][fm]mac|\w*swap)|buffer_atomic|s_(?:addk|mulk|fmac|bitset)"
)
_IMPLICIT_READS = (
    (kinds.VMEM, EXEC),
    (Kind("v_div_fmas|s_cbranch_vcc"), VCC),
    (Kind("v_dual_cndmask", lambda select: len(select.operands) == 3), VCC),
)
_WRITES_EXEC = Kind(r"v_cmpx|s_\w+_(?:save|wr)exec")
_MOVES_HALF = Kind(r"[a-z]+_(?:load\w*_d16|store_(?:d16|b8|b16))")


class Use(NamedTuple):
    instruction: Instruction
    written: int
    read: int
    sources: tuple[int, ...]
    """The registers of each operand after the results."""


def _registers(operand: Operand, bank: int, half: str) -> int:
    if isinstance(operand, Special):
        return _SPECIALS.get(operand.name, 0)
    if not isinstance(operand, Register):
        return 0
    if operand.file in ("s", "ttmp"):
        return (1 << operand.count) - 1 << operand.index + _FIRST_TRAP_REGISTER * (operand.file == "ttmp")
    first = operand.index + (_FIRST_ACCUMULATOR if operand.file == "a" else _BANK_SIZE * bank)
    halves = _HALVES.get(operand.half or half) or (1 << 2 * operand.count) - 1
    return halves << _SCALAR_COUNT + 2 * first


def use_of(instruction: Instruction, banks: int = 0) -> Use:
    """`banks` is the value of `s_set_vgpr_msb` that is in force."""
    results = 2 if instruction in _TWO_RESULTS else int(instruction in _ONE_RESULT)
    # A buffer access has its data, and a copy its LDS address, where others have their result.
    leading = results or instruction.mnemonic.startswith("buffer_") or "async_to_lds" in instruction.mnemonic
    fields = [_DESTINATION] * leading + [0, 1, 2]
    # Further operands, such as a WMMA's scales, are always in the first bank.
    operand_banks = chain((banks >> 2 * field & 3 for field in fields), repeat(0))
    halves = [""] * len(instruction.operands)
    if instruction in _MOVES_HALF and len(halves) > 1:
        halves[0 if leading else 1] = "h" if "_hi" in instruction.mnemonic else "l"
    sets = list(map(_registers, instruction.operands, operand_banks, halves))
    written = read = 0
    for registers in sets[:results]:
        written |= registers
    for registers in sets[0 if instruction in _READS_RESULT else results :]:
        read |= registers
    for kind, registers in _IMPLICIT_READS:
        if instruction in kind:
            read |= registers
    if instruction in _WRITES_EXEC:
        written |= EXEC
    if instruction.pair:
        second = use_of(instruction.pair, banks)
        written, read = written | second.written, read | second.read
    return Use(instruction, written, read, tuple(sets[results:]))


@lru_cache(maxsize=4096)
def numbers(registers: int) -> tuple[int, ...]:
    """A number for each whole register of a set, in order."""
    bits = (bit for bit, digit in enumerate(reversed(f"{registers:b}")) if digit == "1")
    return tuple(dict.fromkeys(bit if bit < _SCALAR_COUNT else bit & ~1 for bit in bits))


def vgprs_up_to(registers: int) -> int:
    """The number of VGPRs up to the highest of a set, accumulators aside."""
    halves = registers >> _SCALAR_COUNT & (1 << 2 * _FIRST_ACCUMULATOR) - 1
    return (halves.bit_length() + 1) // 2


Role = Callable[[Use], int]
"""Picks some of an instruction's registers."""


def written(use: Use) -> int:
    return use.written


def read(use: Use) -> int:
    return use.read


def touched(use: Use) -> int:
    return use.written | use.read


def source(position: int) -> Role:
    return lambda use: sum(use.sources[position : position + 1])


def factors(use: Use) -> int:
    """A and B of a matrix instruction, with their scales or indices."""
    others = 0
    for position, registers in enumerate(use.sources):
        if position != 2 or use.instruction in _READS_RESULT:
            others |= registers
    return others


def accumulator(use: Use) -> int:
    """C of a matrix instruction."""
    return use.written if use.instruction in _READS_RESULT else source(2)(use)


def _neighbours(registers: int) -> int:
    return (registers & _EVEN_BITS) << 1 | registers >> 1 & _EVEN_BITS


def other_half(use: Use) -> int:
    """What an instruction leaves of a vector register, when it writes one half."""
    return _neighbours(use.written) & ~use.written & ~SCALARS


def scalar_pairs(role: Role) -> Role:
    """The aligned pairs in which a role has a scalar register."""
    return lambda use: (role(use) | _neighbours(role(use))) & SCALARS


def only(registers: int, role: Role) -> Role:
    return lambda use: role(use) & registers


def vectors(role: Role) -> Role:
    return only(~SCALARS, role)
