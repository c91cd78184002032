"""Splits a dual instruction of RDNA 3 into two single ones."""

from amdgl.codegen.job import Code, Patch
from amdgl.machine import Instruction
from amdgl.machine.flow import Flow
from amdgl.machine.operands import Constant, Operand, Register, Special
from amdgl.machine.rules import Violation
from amdgl.machine.usage import use_of

_MOV = 0x7E000200
_VOP2_OPCODES = {
    "v_cndmask_b32": 1,
    "v_dot2acc_f32_f16": 2,
    "v_add_f32": 3,
    "v_sub_f32": 4,
    "v_subrev_f32": 5,
    "v_mul_dx9_zero_f32": 7,
    "v_mul_f32": 8,
    "v_min_f32": 15,
    "v_max_f32": 16,
    "v_lshlrev_b32": 24,
    "v_and_b32": 27,
    "v_add_nc_u32": 37,
    "v_fmac_f32": 43,
    "v_fmamk_f32": 44,
    "v_fmaak_f32": 45,
}
_CONSTANT_OPERAND = {"v_fmamk_f32": 2, "v_fmaak_f32": 3}
"""The place of the operand that is always a literal."""
_NAMED_SOURCES = {"vcc_lo": 106, "vcc_hi": 107, "null": 124, "m0": 125, "exec_lo": 126, "exec_hi": 127}
_INLINE_FLOATS = (0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, 0.15915494)
_LITERAL = 255
_MOST_INSTRUCTIONS = 8192
"""In longer code, a split might put a label out of a branch's reach."""


def split_dual(flow: Flow, violation: Violation) -> Patch:
    """An empty patch if the instruction cannot be split."""
    dual = flow.instructions[violation.index]
    assert dual.pair
    x, y = Instruction(dual.text.partition(" :: ")[0]), dual.pair
    first, second = (y, x) if _feeds(x, y) else (x, y)
    before, replacement = _single(first), _single(second)
    if before and replacement and not _feeds(first, second) and len(flow.instructions) <= _MOST_INSTRUCTIONS:
        return Patch(violation.index, (before,), replacement)
    return Patch(violation.index)


def _feeds(first: Instruction, second: Instruction) -> bool:
    return bool(use_of(first).written & use_of(second).read)


def _single(half: Instruction) -> Code | None:
    opcode, operands = half.opcode, list(half.operands)
    constants = [operands.pop(_CONSTANT_OPERAND[opcode])] if opcode in _CONSTANT_OPERAND else []
    result, source, *others = operands
    field = _source_field(source)
    if field is None or not (opcode in _VOP2_OPCODES or opcode == "v_mov_b32"):
        return None
    word = _VOP2_OPCODES[opcode] << 25 | _index(others[0]) << 9 if others else _MOV
    literals = (constants or [source] * (field == _LITERAL))[:1]
    suffix = "" if constants or "dot2acc" in opcode else "_e32"
    text = f"{opcode}{suffix} {half.text.partition(' ')[2]}" + ", vcc_lo" * (opcode == "v_cndmask_b32")
    return Code(text, (word | _index(result) << 17 | field, *map(_bits, literals)))


def _source_field(source: Operand) -> int | None:
    match source:
        case Register(file, index):
            return {"s": 0, "ttmp": 108, "v": 256}[file] + index
        case Special(name):
            return _NAMED_SOURCES.get(name)
        case Constant(float(value)):
            return 240 + _INLINE_FLOATS.index(value)
        case Constant(int(value)):
            return 128 + value if 0 <= value <= 64 else 192 - value if -16 <= value < 0 else _LITERAL
    return None


def _index(register: Operand) -> int:
    assert isinstance(register, Register)
    return register.index


def _bits(literal: Operand) -> int:
    assert isinstance(literal, Constant)
    return int(literal.value) & 0xFFFFFFFF
