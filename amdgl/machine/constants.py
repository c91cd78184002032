"""Constant propagation for a workgroup's first thread, whose ids are zero.

That is enough to learn where in LDS it reads and copies. The thread is taken to be active throughout. An
instruction that is not listed here, or that has an unknown source, makes its result unknown.
"""

import operator
import re
from collections.abc import Callable

from amdgl.machine import kinds
from amdgl.machine.flow import Flow
from amdgl.machine.kinds import Kind
from amdgl.machine.operands import Constant, Operand
from amdgl.machine.program import Instruction
from amdgl.machine.usage import EXEC, SCALARS, VCC, numbers, use_of

Known = dict[int, int]
"""The values of registers, by their `usage.numbers`."""

_SCC = -1
_WORD = 0xFFFF_FFFF
_MASKING_ADDRESSES = range(1 << 24, 1 << 31)


def _truth_table(table: int, *sources: int) -> int:
    a, b, c = (*sources, 0)[:3]
    rows = (row for row in range(8) if table >> row & 1)
    return sum((a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c) for row in rows)


_OPERATIONS: dict[str, Callable[..., int]] = {
    # By the opcode, less its unit, its carry and its type.
    **dict.fromkeys(("mov", "movk", "readfirstlane", "accvgpr_read", "accvgpr_write"), lambda a: a),
    **dict.fromkeys(("add", "addk"), operator.add),
    **dict.fromkeys(("mul", "mulk", "mul_lo"), operator.mul),
    **dict.fromkeys(("lshr", "ashr"), lambda a, b: a >> (b & 31)),
    **dict.fromkeys(("lshrrev", "ashrrev"), lambda a, b: b >> (a & 31)),
    **dict.fromkeys(("andn2", "and_not1"), lambda a, b: a & ~b),
    **dict.fromkeys(("mbcnt_lo", "mbcnt_hi"), lambda _, b: b),
    **{f"lshl{n}_add": lambda a, b, n=n: (a << n) + b for n in range(1, 5)},
    "sub": operator.sub,
    "subrev": lambda a, b: b - a,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "min": min,
    "max": max,
    "lshl": lambda a, b: a << (b & 31),
    "lshlrev": lambda a, b: b << (a & 31),
    "bfrev": lambda a: int(f"{a:032b}"[::-1], 2),
    "mul_hi": lambda a, b: a * b >> 32,
    "mad": lambda a, b, c: a * b + c,
    "add3": lambda a, b, c: a + b + c,
    "or3": lambda a, b, c: a | b | c,
    "xor3": lambda a, b, c: a ^ b ^ c,
    "bitset0": lambda bit, old: old & ~(1 << (bit & 31)),
    "bitset1": lambda bit, old: old | 1 << (bit & 31),
    "xad": lambda a, b, c: (a ^ b) + c,
    "and_or": lambda a, b, c: a & b | c,
    "lshl_or": lambda a, b, c: a << (b & 31) | c,
    "lshl_add": lambda a, b, c: (a << (b & 31)) + c,
    "add_lshl": lambda a, b, c: a + b << (c & 31),
    "bfe": lambda a, b, width=None: _field(a, b & 31, b >> 16 & 127 if width is None else width & 31),
}
_COMPARISONS = {name: getattr(operator, name) for name in ("eq", "lt", "le", "gt", "ge")} | {
    "lg": operator.ne
}
_OPCODE = re.compile(r"[sv]_(\w+?)(?:_co|_nc)?_([biu])(32|64)(_[biu](?:24|32))?")
_VCC = numbers(VCC)[0]
_CONDITIONS = {"scc0": (_SCC, False), "scc1": (_SCC, True), "vccz": (_VCC, False), "vccnz": (_VCC, True)}
_OF_ANY_WIDTH = ("mov", "and", "andn2", "or", "xor", "add", "sub", "mul", "mad")
_COMPARES = Kind("s_cmp")
_TESTS_RESULT = Kind("s_(?:and|andn2|and_not1|or|xor)_b(?:32|64)")
_IN_PLACE = Kind("s_(?:addk|mulk|bitset)")
_SHORT_IMMEDIATE = Kind(r"s_(?:(?:mov|add|mul)k|cmpk_\w+_i32)")
_SETS_SCC = Kind("s_") - kinds.WAIT - kinds.BRANCH - Kind("s_(?:mov|mul|cselect|load|delay|nop|set_|clause)")


def _field(value: int, start: int, width: int) -> int:
    bits = value >> start & (1 << width) - 1
    return -bits if value < 0 and bits >> width - 1 else bits


def _signed(value: int, bits: int) -> int:
    return (value & (1 << bits) - 1) - ((value >> bits - 1 & 1) << bits)


def at_entry() -> Known:
    """The thread's ids are in the first VGPR, and the wave's in `ttmp8`."""
    ids = [Instruction(f"s_mov_b32 {name}, 0") for name in ("v0", "ttmp8")]
    return {number: 0 for each in ids for number in numbers(use_of(each).written)} | dict.fromkeys(
        numbers(EXEC), _WORD
    )


def value_of(registers: int, known: Known) -> int | None:
    words = [known.get(number) for number in numbers(registers)]
    if not words or None in words:
        return None
    return sum(word << 32 * place for place, word in enumerate(words) if word)


def _source(operand: Operand, registers: int, known: Known) -> int | None:
    if isinstance(operand, Constant):
        return operand.value if isinstance(operand.value, int) else None
    return value_of(registers, known)


def _select(condition: int | None, chosen: int | None, other: int | None) -> int | None:
    """Where either may be taken, an address that masks a copy gives way to the one that is used."""
    if condition is not None:
        return chosen if condition & 1 else other
    used = {each for each in (chosen, other) if each is None or each not in _MASKING_ADDRESSES}
    return used.pop() if len(used) == 1 else None


def _compute(instruction: Instruction, sources: list[int | None], known: Known) -> int | None:
    match = _OPCODE.fullmatch(instruction.opcode)
    if not match or instruction.modifiers.keys() - {"bitop3"}:
        return None
    name, is_signed, bits = match[1], match[2] == "i", int(match[3])
    if name in ("cselect", "cndmask"):
        return _select(known.get(_SCC) if name == "cselect" else None, *sources[:2])
    values = [_signed(each, bits) if is_signed else each % 2**bits for each in sources if each is not None]
    if len(values) < len(sources) or (bits == 64 and name not in _OF_ANY_WIDTH):
        return None
    if isinstance(table := instruction.modifiers.get("bitop3"), int):
        return _truth_table(table, *values)
    operation = _COMPARISONS.get(name[-2:]) if instruction in _COMPARES else _OPERATIONS.get(name)
    return operation(*values) if operation else None


def _results(instruction: Instruction, banks: int, known: Known) -> Known:
    use = use_of(instruction, banks)
    if not use.sources:
        return {}
    operands = instruction.operands[-len(use.sources) :]
    sources = [_source(operand, registers, known) for operand, registers in zip(operands, use.sources)]
    if instruction in _SHORT_IMMEDIATE and sources[-1] is not None:
        sources[-1] = _signed(sources[-1], 16)
    if instruction in _IN_PLACE:
        sources.append(value_of(use.written, known))
    try:
        result = _compute(instruction, sources, known)
    except TypeError:  # It has too few operands, or too many.
        return {}
    if result is None:
        return {}
    if instruction in _COMPARES:
        return {_SCC: result}
    without_carry = use.written & ~SCALARS or use.written
    words = {number: result >> 32 * place & _WORD for place, number in enumerate(numbers(without_carry))}
    return words | {_SCC: any(words.values())} if instruction in _TESTS_RESULT else words


def propagate(flow: Flow, index: int, known: Known) -> None:
    """Bring `known` from before an instruction to after it."""
    instruction = flow.instructions[index]
    halves = (
        [Instruction(text) for text in instruction.text.split(" :: ")] if instruction.pair else [instruction]
    )
    results = [each for half in halves for each in _results(half, flow.banks[index], known).items()]
    for number in [*numbers(flow.use(index).written), *[_SCC] * (instruction in _SETS_SCC)]:
        known.pop(number, None)
    known.update(results)


def successors(flow: Flow, index: int, known: Known) -> list[int]:
    """Those that the known conditions leave possible."""
    targets = flow.successors(index)
    condition = flow.instructions[index].mnemonic.removeprefix("s_cbranch_")
    if len(targets) < 2 or condition not in _CONDITIONS:
        return targets
    register, is_set = _CONDITIONS[condition]
    return [targets[bool(known[register]) != is_set]] if register in known else targets
