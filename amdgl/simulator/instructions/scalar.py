"""The scalar ALU. Integers have 64 bits, with a sign unless they are `u64`, and wrap when written."""

import operator
import re
from enum import Enum, auto
from functools import partial, reduce
from typing import NamedTuple

from amdgl.simulator.decoder import Decoder
from amdgl.simulator.formats import bit_field, signed, width
from amdgl.simulator.forms import SOURCE0, Slot, unknown
from amdgl.simulator.instructions.formulas import Function, same
from amdgl.simulator.instructions.integers import first_set_bit, low_bits
from amdgl.simulator.instructions.vector import find_formula
from amdgl.simulator.native.control import when
from amdgl.simulator.native.faults import Text, stop
from amdgl.simulator.native.values import (
    Value,
    bit_count,
    leading_zeros,
    maximum,
    minimum,
    reverse_bits,
    trailing_zeros,
    where,
)
from amdgl.simulator.state import M0

_SCC = Slot("scc")


class Flag(Enum):
    """What an instruction leaves in SCC."""

    UNCHANGED = auto()
    NONZERO = auto()
    CARRY = auto()
    OVERFLOW = auto()
    RETURNED = auto()
    """The function returns the result and the flag."""


class ScalarFormula(NamedTuple):
    result: str
    """A kind, or `scc` for a comparison."""
    sources: list[str]
    """Kinds. The source `scc` and a leading `old`, the result's old value, are not among the operands."""
    compute: Function
    flag: Flag


_FORMULAS: dict[str, ScalarFormula] = {}
_LOGIC: dict[str, Function] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "nand": lambda left, right: ~(left & right),
    "nor": lambda left, right: ~(left | right),
    "xnor": lambda left, right: ~(left ^ right),
    "and_not0": lambda left, right: ~left & right,
    "and_not1": lambda left, right: left & ~right,
    "or_not0": lambda left, right: ~left | right,
    "or_not1": lambda left, right: left | ~right,
}


def _define(names: str, signature: str, compute: Function, flag: Flag = Flag.UNCHANGED) -> None:
    sources, result = signature.split("->")
    formula = ScalarFormula(result.strip(), sources.split(), compute, flag)
    _FORMULAS.update((f"s_{name}", formula) for name in names.split())


def _nonzero_quads(ones: int, value: Value) -> Value:
    """Replace each four bits that are not all zero by so many ones, and the others by as many zeros."""
    quads = [where(value >> 4 * quad & 15, (1 << ones) - 1, 0) << ones * quad for quad in range(16)]
    return reduce(operator.or_, quads)


def _replicate_bits(value: Value) -> Value:
    return reduce(operator.or_, [(value >> bit & 1) * 3 << 2 * bit for bit in range(32)])


def _define_bits(bits: int) -> None:
    plain, with_sign = f"u{bits}", f"i{bits}"

    def extract(value: Value, control: Value) -> Value:
        count, shifted = bit_field(control, 16, 7), value >> control % bits
        return where(count >= bits, shifted, low_bits(shifted, count, value.is_signed))

    def first_bit(count: Function, flip: Function = same) -> Function:
        return lambda value: first_set_bit(count)(flip(value).astype(plain))

    for name, function in _LOGIC.items():
        _define(f"{name}_b{bits}", f"{plain} {plain} -> {plain}", function, Flag.NONZERO)
    shifts: dict[str, Function] = {
        f"lshl_b{bits}": lambda value, count: value << count % bits,
        f"lshr_b{bits}": lambda value, count: value >> count % bits,
        f"ashr_i{bits}": lambda value, count: value.astype(with_sign) >> count,
        f"bfe_u{bits}": lambda value, control: extract(value.astype("u64"), control),
        f"bfe_i{bits}": lambda value, control: extract(value.astype(with_sign).astype("i64"), control),
    }
    for name, function in shifts.items():
        _define(name, f"{plain} u32 -> {plain}", function, Flag.NONZERO)
    _define(f"mov_b{bits}", f"{plain} -> {plain}", same)
    _define(f"cmov_b{bits}", f"old {plain} scc -> {plain}", lambda old, new, flag: where(flag, new, old))
    _define(f"cselect_b{bits}", f"{plain} {plain} scc -> {plain}", lambda yes, no, flag: where(flag, yes, no))
    _define(f"not_b{bits}", f"{plain} -> {plain}", operator.invert, Flag.NONZERO)
    _define(
        f"bfm_b{bits}", f"u32 u32 -> {plain}", lambda count, first: (1 << count % bits) - 1 << first % bits
    )
    _define(f"brev_b{bits}", f"{plain} -> {plain}", lambda value: reverse_bits(value.astype(plain)))
    _define(f"bcnt1_i32_b{bits}", f"{plain} -> u32", bit_count, Flag.NONZERO)
    _define(f"bcnt0_i32_b{bits}", f"{plain} -> u32", lambda value: bits - bit_count(value), Flag.NONZERO)
    _define(f"ctz_i32_b{bits}", f"{plain} -> u32", first_bit(trailing_zeros))
    _define(f"ff0_i32_b{bits}", f"{plain} -> u32", first_bit(trailing_zeros, operator.invert))
    _define(f"quadmask_b{bits}", f"{plain} -> {plain}", partial(_nonzero_quads, 1), Flag.NONZERO)
    _define(f"wqm_b{bits}", f"{plain} -> {plain}", partial(_nonzero_quads, 4), Flag.NONZERO)
    _define(f"clz_i32_u{bits}", f"{plain} -> u32", first_bit(leading_zeros))
    count_sign_bits = "cls_i32" if bits == 32 else "cls_i32_i64"
    _define(
        count_sign_bits, f"{with_sign} -> u32", first_bit(leading_zeros, lambda value: maximum(value, ~value))
    )
    _define(f"bitset0_b{bits}", f"old u32 -> {plain}", lambda old, position: old & ~(1 << position % bits))
    _define(f"bitset1_b{bits}", f"old u32 -> {plain}", lambda old, position: old | 1 << position % bits)
    _define(f"bitcmp0_b{bits}", f"{plain} u32 -> scc", lambda value, position: ~value >> position % bits & 1)
    _define(f"bitcmp1_b{bits}", f"{plain} u32 -> scc", lambda value, position: value >> position % bits & 1)


def _define_ordered(kind: str) -> None:
    both = f"{kind} {kind}"
    _define(f"mul_hi_{kind}", f"{both} -> u32", lambda left, right: left * right >> 32)
    _define(
        f"min_{kind}",
        f"{both} -> u32",
        lambda left, right: (minimum(left, right), left < right),
        Flag.RETURNED,
    )
    _define(
        f"max_{kind}",
        f"{both} -> u32",
        lambda left, right: (maximum(left, right), left >= right),
        Flag.RETURNED,
    )
    for name in ("eq", "lg", "lt", "le", "gt", "ge"):
        test = operator.ne if name == "lg" else getattr(operator, name)
        _define(f"cmp_{name}_{kind}", f"{both} -> scc", test)
        _define(f"cmpk_{name}_{kind}", f"{kind} {kind[0]}16 -> scc", test)


def _define_arithmetic() -> None:
    def shift_and_add(count: int) -> Function:
        return lambda value, addend: (value << count) + addend

    def pack_halves(low_half: int, high_half: int) -> Function:
        return lambda low, high: bit_field(low, 16 * low_half, 16) | high >> 16 * high_half << 16

    _define("add_co_u32", "u32 u32 -> u32", operator.add, Flag.CARRY)
    _define("sub_co_u32", "u32 u32 -> u32", operator.sub, Flag.CARRY)
    _define(
        "add_co_ci_u32", "u32 u32 scc -> u32", lambda left, right, carry: left + right + carry, Flag.CARRY
    )
    _define(
        "sub_co_ci_u32", "u32 u32 scc -> u32", lambda left, right, carry: left - right - carry, Flag.CARRY
    )
    _define("add_co_i32", "i32 i32 -> i32", operator.add, Flag.OVERFLOW)
    _define("sub_co_i32", "i32 i32 -> i32", operator.sub, Flag.OVERFLOW)
    _define("addk_co_i32", "old i16 -> i32", operator.add, Flag.OVERFLOW)
    _define("add_u64", "u64 u64 -> u64", operator.add)
    _define("sub_u64", "u64 u64 -> u64", operator.sub)
    _define("mul_u64", "u64 u64 -> u64", operator.mul)
    _define("mul_i32", "u32 u32 -> u32", operator.mul)
    _define("mulk_i32", "old i16 -> i32", operator.mul)
    _define("movk_i32 sext_i32_i16", "i16 -> i32", same)
    _define("cmovk_i32", "old i16 scc -> i32", lambda old, new, flag: where(flag, new, old))
    _define("sext_i32_i8", "i8 -> i32", same)
    _define("abs_i32", "i32 -> i32", abs, Flag.NONZERO)
    _define("absdiff_i32", "i32 i32 -> i32", lambda left, right: abs(signed(left - right)), Flag.NONZERO)
    _define("bitreplicate_b64_b32", "u32 -> u64", _replicate_bits)
    for count in range(1, 5):
        _define(f"lshl{count}_add_u32", "u32 u32 -> u32", shift_and_add(count), Flag.CARRY)
    for halves in ("ll", "lh", "hl", "hh"):
        _define(f"pack_{halves}_b32_b16", "u32 u32 -> u32", pack_halves(*map("lh".index, halves)))


_define_bits(32)
_define_bits(64)
_define_arithmetic()
for _kind in ("u32", "i32", "u64"):
    _define_ordered(_kind)


def integer(decoder: Decoder) -> None:
    if decoder.name not in _FORMULAS:
        raise unknown()
    result, sources, function, flag = _FORMULAS[decoder.name]
    output, *inputs = (_SCC, *decoder.operands) if result == "scc" else decoder.operands
    implicit = {"old": (output, result), "scc": (_SCC, "u32")}
    value = function(*[decoder.scalar(*implicit.get(kind) or (inputs.pop(0), kind)) for kind in sources])
    bits = 32 if result == "scc" else width(result)
    match flag:
        case Flag.NONZERO:
            decoder.write_scalar(_SCC, value.astype(f"u{bits}") != 0)
        case Flag.CARRY:
            decoder.write_scalar(_SCC, value >> 32 != 0)
        case Flag.OVERFLOW:
            decoder.write_scalar(_SCC, value != signed(value))
        case Flag.RETURNED:
            value, is_set = value
            decoder.write_scalar(_SCC, is_set)
    decoder.write_scalar(output, value, bits)


def floating(decoder: Decoder) -> None:
    """Compute as the vector instruction of the same name does. A 16-bit result is zero-extended."""
    name = decoder.name.removeprefix("v_").removeprefix("s_")
    half = int(name.startswith("cvt_hi_"))
    (kind,), sources, function = find_formula(decoder, name.replace("cvt_hi_", "cvt_"))
    output, *inputs = (_SCC, *decoder.operands) if kind == "mask" else decoder.operands
    value = function(
        *[
            decoder.prepare(decoder.stored(operand, each, SOURCE0, half)[0], operand, each)
            for operand, each in zip([*inputs, output], sources)
        ]
    )
    decoder.write_scalar(output, value if kind == "mask" else decoder.rounded(value, kind))


def update_exec(decoder: Decoder) -> None:
    """Combine a mask with EXEC, and keep the old EXEC (`saveexec`) or the new one (`wrexec`)."""
    name, keeps, digits = re.findall(r"s_(\w+)_(save|wr)exec_b(32|64)", decoder.name)[0]
    kind, bits = f"u{digits}", int(digits)
    old = decoder.scalar(Slot("exec"), kind)
    new = _LOGIC[name](decoder.scalar(decoder.operands[1], kind), old).astype(kind)
    decoder.write_scalar(decoder.operands[0], old if keeps == "save" else new, bits)
    decoder.write_scalar(Slot("exec"), new, bits)
    decoder.write_scalar(_SCC, new != 0)


def relative_move(decoder: Decoder) -> None:
    """Move from or to a register whose number M0 offsets."""
    count, offsets_source = int(decoder.name[-2:]) // 32, "movrels" in decoder.name
    offset, scalars = decoder.scalar(Slot("m0")), decoder.file.scalars
    target = decoder.scalar_number(decoder.operands[0], count, writes=True) + offset * (not offsets_source)
    source = decoder.scalar_number(decoder.operands[1], count) + offset * offsets_source
    with when(maximum(source, target) + count > M0):
        stop(decoder.wave.hazard, "out-of-bounds", Text("offsets a scalar register by {}", (offset,)))
    scalars.store(target, scalars.load(source, count))
