"""The scalar ALU. Integers are Python's, and wrap when they are written."""

import operator
import re
from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

import numpy as np

from amdgl.machine import Special
from amdgl.simulator.decoder import SOURCE0, Decoder
from amdgl.simulator.formats import DTYPES, bit_field, signed, width
from amdgl.simulator.instructions.formulas import Function
from amdgl.simulator.instructions.vector import apply, find_formula
from amdgl.simulator.wave import M0, SCC, Run, Wave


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
_LOGIC: dict[str, Callable[[int, int], int]] = {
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


def _nonzero_quads(ones: str, value: int) -> int:
    """Replace each four bits that are not all zero by `ones`, and the others by as many zeros."""
    return int("".join("0" * len(ones) if digit == "0" else ones for digit in f"{value:x}"), 2)


def _define_bits(bits: int) -> None:
    plain, with_sign = f"u{bits}", f"i{bits}"

    def extract(value: int, control: int, is_signed: bool = False) -> int:
        count = min(bit_field(control, 16, 7), bits)
        field = bit_field(value, control % bits, count)
        return signed(field, count) if is_signed and count else field

    def leading_zeros(value: int) -> int:
        return bits - value.bit_length() if value else -1

    for name, function in _LOGIC.items():
        _define(f"{name}_b{bits}", f"{plain} {plain} -> {plain}", function, Flag.NONZERO)
    shifts: dict[str, Function] = {
        f"lshl_b{bits}": lambda value, count: value << count % bits,
        f"lshr_b{bits}": lambda value, count: value >> count % bits,
        f"ashr_i{bits}": lambda value, count: signed(value, bits) >> count % bits,
        f"bfe_u{bits}": extract,
        f"bfe_i{bits}": lambda value, control: extract(signed(value, bits), control, is_signed=True),
    }
    for name, function in shifts.items():
        _define(name, f"{plain} u32 -> {plain}", function, Flag.NONZERO)
    _define(f"mov_b{bits}", f"{plain} -> {plain}", int)
    _define(f"cmov_b{bits}", f"old {plain} scc -> {plain}", lambda old, new, flag: new if flag else old)
    _define(f"cselect_b{bits}", f"{plain} {plain} scc -> {plain}", lambda yes, no, flag: yes if flag else no)
    _define(f"not_b{bits}", f"{plain} -> {plain}", operator.invert, Flag.NONZERO)
    _define(
        f"bfm_b{bits}", f"u32 u32 -> {plain}", lambda count, first: (1 << count % bits) - 1 << first % bits
    )
    _define(f"brev_b{bits}", f"{plain} -> {plain}", lambda value: int(f"{value:0{bits}b}"[::-1], 2))
    _define(f"bcnt1_i32_b{bits}", f"{plain} -> u32", int.bit_count, Flag.NONZERO)
    _define(f"bcnt0_i32_b{bits}", f"{plain} -> u32", lambda value: bits - value.bit_count(), Flag.NONZERO)
    _define(f"ctz_i32_b{bits}", f"{plain} -> u32", lambda value: (value & -value).bit_length() - 1)
    _define(
        f"ff0_i32_b{bits}",
        f"{plain} -> u32",
        lambda value: (~value & value + 1 & (1 << bits) - 1).bit_length() - 1,
    )
    _define(f"quadmask_b{bits}", f"{plain} -> {plain}", partial(_nonzero_quads, "1"), Flag.NONZERO)
    _define(f"wqm_b{bits}", f"{plain} -> {plain}", partial(_nonzero_quads, "1111"), Flag.NONZERO)
    _define(f"clz_i32_u{bits}", f"{plain} -> u32", leading_zeros)
    count_sign_bits = "cls_i32" if bits == 32 else "cls_i32_i64"
    _define(count_sign_bits, f"{with_sign} -> u32", lambda value: leading_zeros(max(value, ~value)))
    _define(f"bitset0_b{bits}", f"old u32 -> {plain}", lambda old, position: old & ~(1 << position % bits))
    _define(f"bitset1_b{bits}", f"old u32 -> {plain}", lambda old, position: old | 1 << position % bits)
    _define(f"bitcmp0_b{bits}", f"{plain} u32 -> scc", lambda value, position: ~value >> position % bits & 1)
    _define(f"bitcmp1_b{bits}", f"{plain} u32 -> scc", lambda value, position: value >> position % bits & 1)


def _define_ordered(kind: str) -> None:
    both = f"{kind} {kind}"
    _define(f"mul_hi_{kind}", f"{both} -> u32", lambda left, right: left * right >> 32)
    _define(
        f"min_{kind}", f"{both} -> u32", lambda left, right: (min(left, right), left < right), Flag.RETURNED
    )
    _define(
        f"max_{kind}", f"{both} -> u32", lambda left, right: (max(left, right), left >= right), Flag.RETURNED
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
    _define("movk_i32 sext_i32_i16", "i16 -> i32", int)
    _define("cmovk_i32", "old i16 scc -> i32", lambda old, new, flag: new if flag else old)
    _define("sext_i32_i8", "i8 -> i32", int)
    _define("abs_i32", "i32 -> i32", abs, Flag.NONZERO)
    _define("absdiff_i32", "i32 i32 -> i32", lambda left, right: abs(signed(left - right)), Flag.NONZERO)
    _define("bitreplicate_b64_b32", "u32 -> u64", lambda value: 3 * int(f"{value:b}", 4))
    for count in range(1, 5):
        _define(f"lshl{count}_add_u32", "u32 u32 -> u32", shift_and_add(count), Flag.CARRY)
    for halves in ("ll", "lh", "hl", "hh"):
        _define(f"pack_{halves}_b32_b16", "u32 u32 -> u32", pack_halves(*map("lh".index, halves)))


_define_bits(32)
_define_bits(64)
_define_arithmetic()
for _kind in ("u32", "i32", "u64"):
    _define_ordered(_kind)


def integer(decoder: Decoder) -> Run:
    if decoder.name not in _FORMULAS:
        raise decoder.unknown()
    result, sources, function, flag = _FORMULAS[decoder.name]
    output, *inputs = (Special("scc"), *decoder.operands) if result == "scc" else decoder.operands
    implicit = {"old": (output, result), "scc": (Special("scc"), "u32")}
    readers = [decoder.scalar(*implicit.get(kind) or (inputs.pop(0), kind)) for kind in sources]
    bits = 32 if result == "scc" else width(result)
    compute, write = apply(function, readers), decoder.scalar_writer(output, bits)
    if flag is Flag.UNCHANGED:
        return lambda wave: write(wave, compute(wave))

    decoder.scalar_register(Special("scc"), 1, writes=True)
    everything, least = (1 << bits) - 1, -(1 << 31) if flag is Flag.OVERFLOW else 0

    def run_noting_nonzero(wave: Wave) -> None:
        value = compute(wave)
        wave.scalars[SCC] = 1 if value & everything else 0
        write(wave, value)

    def run_noting_excess(wave: Wave) -> None:
        value = compute(wave)
        wave.scalars[SCC] = 1 if value - least >> bits else 0
        write(wave, value)

    def run_with_own_flag(wave: Wave) -> None:
        value, is_set = compute(wave)
        wave.scalars[SCC] = int(is_set)
        write(wave, value)

    return {Flag.NONZERO: run_noting_nonzero, Flag.RETURNED: run_with_own_flag}.get(flag, run_noting_excess)


def floating(decoder: Decoder) -> Run:
    """Compute as the vector instruction of the same name does. A 16-bit result is zero-extended."""
    name = decoder.name.removeprefix("v_").removeprefix("s_")
    half = int(name.startswith("cvt_hi_"))
    (kind,), sources, function = find_formula(decoder, name.replace("cvt_hi_", "cvt_"))
    output, *inputs = (Special("scc"), *decoder.operands) if kind == "mask" else decoder.operands
    readers = [
        decoder.source(operand, each, SOURCE0, half) for operand, each in zip([*inputs, output], sources)
    ]
    compute, write = apply(function, readers), decoder.scalar_writer(output)
    if kind == "mask":
        return lambda wave: write(wave, int(compute(wave)[0]))
    rounder, dtype, unsigned = decoder.rounder(kind) or np.asarray, DTYPES[kind], DTYPES[f"u{width(kind)}"]
    return lambda wave: write(wave, int(rounder(compute(wave)).astype(dtype).view(unsigned)[0]))


def update_exec(decoder: Decoder) -> Run:
    """Combine a mask with EXEC, and keep the old EXEC (`saveexec`) or the new one (`wrexec`)."""
    name, keeps, bits = re.findall(r"s_(\w+)_(save|wr)exec_b(\d+)", decoder.name)[0]
    logic, kind, everyone = _LOGIC[name], f"u{bits}", (1 << int(bits)) - 1
    read_mask, read_exec = decoder.scalar(decoder.operands[1], kind), decoder.scalar(Special("exec"), kind)
    write, write_exec = (
        decoder.scalar_writer(each, int(bits)) for each in (decoder.operands[0], Special("exec"))
    )
    decoder.scalar_register(Special("scc"), 1, writes=True)

    def run(wave: Wave) -> None:
        old = read_exec(wave)
        new = logic(read_mask(wave), old) & everyone
        write(wave, old if keeps == "save" else new)
        write_exec(wave, new)
        wave.scalars[SCC] = int(new != 0)

    return run


def relative_move(decoder: Decoder) -> Run:
    """Move from or to a register whose number M0 offsets."""
    count, offsets_source = int(decoder.name[-2:]) // 32, "movrels" in decoder.name
    target = decoder.scalar_register(decoder.operands[0], count, writes=True)
    source = decoder.scalar_register(decoder.operands[1], count)
    decoder.scalar_register(Special("m0"), 1)

    def run(wave: Wave) -> None:
        offset = wave.scalars[M0]
        start, end = (source + offset, target) if offsets_source else (source, target + offset)
        if max(start, end) + count > M0:
            raise wave.hazard("out-of-bounds", f"offsets a scalar register by {offset}")
        wave.scalars[end : end + count] = wave.scalars[start : start + count]

    return run
