"""Splits a dual instruction into two single ones. RDNA 3 and gfx1250 agree on the opcodes that both have."""

from collections.abc import Sequence
from dataclasses import replace

from amdgl.codegen.job import Code, Patch
from amdgl.codegen.patches import S_NOP
from amdgl.machine import Instruction
from amdgl.machine.flow import Flow
from amdgl.machine.operands import Constant, Operand, Register, Special
from amdgl.machine.rules import Violation
from amdgl.machine.usage import use_of

_MOV = 0x7E000200
_VOP2_OPCODES = {
    "v_cndmask_b32": 1,
    "v_dot2acc_f32_f16": 2,
    "v_add_f64": 2,
    "v_add_f32": 3,
    "v_sub_f32": 4,
    "v_subrev_f32": 5,
    "v_mul_f64": 6,
    "v_mul_dx9_zero_f32": 7,
    "v_mul_f32": 8,
    "v_min_num_f64": 13,
    "v_max_num_f64": 14,
    "v_min_f32": 15,
    "v_max_f32": 16,
    "v_min_i32": 17,
    "v_max_i32": 18,
    "v_min_num_f32": 21,
    "v_max_num_f32": 22,
    "v_lshlrev_b32": 24,
    "v_lshrrev_b32": 25,
    "v_ashrrev_i32": 26,
    "v_and_b32": 27,
    "v_add_nc_u32": 37,
    "v_sub_nc_u32": 38,
    "v_fmac_f32": 43,
    "v_fmamk_f32": 44,
    "v_fmaak_f32": 45,
}
_VOP3 = 0xD4000000
_VOP3_OPCODES = {"v_fma_f32": 0x213, "v_fma_f64": 0x214, "v_bitop3_b32": 0x234}
_CONSTANT_OPERAND = {"v_fmamk_f32": 2, "v_fmaak_f32": 3}
"""The place of the operand that is always a literal."""

_FIRST_FIELD = {"s": 0, "ttmp": 108, "v": 256}
_NAMED_FIELDS = {"vcc_lo": 106, "vcc_hi": 107, "null": 124, "m0": 125, "exec_lo": 126, "exec_hi": 127}
_INLINE_FLOATS = (0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, 0.15915494)
_LITERAL = 255
_MOST_INSTRUCTIONS = 8192
"""In longer code, a split might put a label out of a branch's reach."""


def split_dual(flow: Flow, violation: Violation) -> Patch:
    """An empty patch if the instruction cannot be split."""

    def feeds(first: Instruction, second: Instruction) -> int:
        banks = flow.banks[violation.index]
        return use_of(first, banks).written & use_of(second, banks).read

    x, y = map(Instruction, flow.instructions[violation.index].text.split(" :: "))
    first, second = (y, x) if feeds(x, y) else (x, y)
    before, replacement = _single(first), _single(second)
    if before and replacement and not feeds(first, second) and len(flow.instructions) <= _MOST_INSTRUCTIONS:
        return Patch(violation.index, (before,), replacement)
    return Patch(violation.index)


def split_long_dual(flow: Flow, violation: Violation) -> Patch:
    """Where a dual instruction may have three words. Code must not shrink, as a line table only advances."""
    patch = split_dual(flow, violation)
    is_short = patch.replacement and len(patch.before[0].words + patch.replacement.words) < 3
    return replace(patch, after=(S_NOP,)) if is_short else patch


def _single(half: Instruction) -> Code | None:
    opcode, operands = half.opcode, half.text.partition(" ")[2]
    if not all(isinstance(each, Register | Constant) or _is_named(each) for each in half.operands):
        return None
    if opcode == "v_bitop2_b32":
        sources, _, table = operands.partition(" bitop3")
        return _long(Instruction(f"v_bitop3_b32 {sources}, 0" + f" bitop3{table}" * bool(table)))
    if opcode in _VOP3_OPCODES:
        return _long(Instruction(f"{opcode} {operands}"))
    if opcode not in _VOP2_OPCODES and opcode != "v_mov_b32":
        return None
    if opcode in _CONSTANT_OPERAND or "dot2acc" in opcode:
        return _short(Instruction(f"{opcode} {operands}"))
    later = half.operands[2:]
    if len(later) > 1 or any(each.negate for each in half.operands) or not all(map(_is_vgpr, later)):
        return _long(Instruction(f"{opcode}_e64 {operands}"))
    return _short(Instruction(f"{opcode}_e32 {operands}" + ", vcc_lo" * (opcode == "v_cndmask_b32")))


def _short(single: Instruction) -> Code:
    """In the encoding VOP1 or VOP2."""
    opcode, operands = single.opcode, list(single.operands)
    constants = [operands.pop(_CONSTANT_OPERAND[opcode])] if opcode in _CONSTANT_OPERAND else []
    result, source, second = [*map(_field, operands), 0][:3]
    word = _MOV if opcode == "v_mov_b32" else _VOP2_OPCODES[opcode] << 25 | second % 256 << 9
    literals = constants or operands[1:2] * (source == _LITERAL)
    return Code(single.text, (word | result % 256 << 17 | source, *_bits(literals)))


def _long(single: Instruction) -> Code:
    """In the encoding VOP3. The dual instructions that need it have no literal."""
    result, *sources = single.operands
    opcode = _VOP3_OPCODES.get(single.opcode) or 0x100 + _VOP2_OPCODES[single.opcode]
    first = _VOP3 | opcode << 16 | _field(result) % 256
    second = sum(_field(each) << 9 * place | each.negate << 29 + place for place, each in enumerate(sources))
    if isinstance(table := single.modifiers.get("bitop3"), int):  # It takes the place of the modifiers.
        first |= (table >> 3 & 7) << 8
        second |= (table & 7) << 29 | table >> 6 << 27
    return Code(single.text, (first, second))


def _is_named(operand: Operand) -> bool:
    return isinstance(operand, Special) and operand.name in _NAMED_FIELDS


def _is_vgpr(operand: Operand) -> bool:
    return isinstance(operand, Register) and operand.file == "v"


def _field(operand: Operand) -> int:
    match operand:
        case Register(file, index):
            return _FIRST_FIELD[file] + index
        case Special(name):
            return _NAMED_FIELDS[name]
        case Constant(float(value)):
            return 240 + _INLINE_FLOATS.index(round(value, 8))
        case Constant(int(value)) if -16 <= value <= 64:
            return 128 + value if value >= 0 else 192 - value
    return _LITERAL


def _bits(literals: Sequence[Operand]) -> list[int]:
    return [int(each.value) & 0xFFFFFFFF for each in literals if isinstance(each, Constant)]
