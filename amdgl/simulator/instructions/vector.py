"""The encodings of vector arithmetic: plain, dual, packed, with DPP, SDWA or `op_sel`.

They differ in where a formula's inputs come from and where its result goes. Everything that one instruction
computes is computed before anything is written.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from amdgl.machine import Constant, Operand, Special
from amdgl.simulator.decoder import (
    RESULT,
    SOURCE0,
    SOURCE1,
    SOURCE2,
    Decoder,
    Reader,
    Writer,
    is_vector,
    then,
)
from amdgl.simulator.formats import DTYPES, FLOATS, Array, short_fma, width
from amdgl.simulator.instructions import floats, integers  # noqa: F401  (they fill FORMULAS)
from amdgl.simulator.instructions.formulas import FORMULAS, Formula, Function
from amdgl.simulator.instructions.lanes import Dpp
from amdgl.simulator.wave import Run, Wave

_SOURCE_FIELDS = (SOURCE0, SOURCE1, SOURCE2, SOURCE2)
_ACCUMULATES = re.compile(r"fmac_|dot\dacc_")
_EXACT_UNDER_ANY_ROUNDING = re.compile(r"cvt_|m(in|ax|ed)|trunc|ceil|floor|rndne|frexp")
SDWA_PARTS = {
    **{f"BYTE_{part}": (8, part) for part in range(4)},
    **{f"WORD_{part}": (16, part) for part in range(2)},
}


class Computation(NamedTuple):
    function: Function
    readers: Sequence[Reader]
    write: Writer


def find_formula(decoder: Decoder, name: str) -> Formula:
    """Look a formula up, or make one that the instruction's modifiers spell out."""
    if match := re.fullmatch(r"bitop([23])_b(16|32)", name):
        kind, table = f"u{match[2]}", decoder.number("bitop3")
        if match[1] == "2":  # The third input is zero.
            table = sum((table >> 2 * row & 1) << row for row in range(4))
        return Formula((kind,), (kind,) * int(match[1]), integers.truth_table(table, int(match[1])))
    if match := re.fullmatch(r"dot[48]_i32_iu([48])", name):
        left_is_signed, right_is_signed = map(bool, decoder.flags("neg_lo")[:2])
        formula = Formula(
            ("i32",), ("i32",) * 3, integers.integer_dot(int(match[1]), left_is_signed, right_is_signed)
        )
    elif name in FORMULAS:
        formula = FORMULAS[name]
    else:
        raise decoder.unknown()
    result = formula.results[0]
    if result in FLOATS and decoder.rounding(result) and not _EXACT_UNDER_ANY_ROUNDING.match(name):
        raise decoder.unsupported("directed rounding")
    return _with_output_modifiers(decoder, formula)


def _with_output_modifiers(decoder: Decoder, formula: Formula) -> Formula:
    compute, kind = formula.compute, formula.results[0]
    factor = decoder.number("mul", 1) / decoder.number("div", 1)
    clamps = "clamp" in decoder.modifiers and kind != "mask"

    def scale_and_clamp(*sources: Array) -> Array:
        result = compute(*sources) * factor
        return np.where(result > 0, np.minimum(result, 1), 0) if clamps else result

    def saturate(*sources: Array) -> Any:
        exact = object if width(kind) == 64 else np.int64
        result = compute(*[each.astype(exact) if each.dtype.kind in "iu" else each for each in sources])
        value, *carry = result if isinstance(result, tuple) else [result]
        limits = np.iinfo(DTYPES[kind])
        value = np.clip(value, limits.min, limits.max).astype(DTYPES[kind])
        return (value, *carry) if carry else value

    if not clamps and factor == 1:
        return formula
    if kind in FLOATS and len(formula.results) > 1:
        raise decoder.unsupported("output modifiers")
    return formula._replace(compute=scale_and_clamp if kind in FLOATS else saturate)


def apply(function: Function, readers: Sequence[Callable[[Wave], Any]]) -> Callable[[Wave], Any]:
    """Call a function on what the readers give. The usual arities avoid a list, since they run so often."""
    match readers:
        case [first]:
            return lambda wave: function(first(wave))
        case [first, second]:
            return lambda wave: function(first(wave), second(wave))
        case [first, second, third]:
            return lambda wave: function(first(wave), second(wave), third(wave))
    return lambda wave: function(*[read(wave) for read in readers])


def _run_alone(computation: Computation) -> Run:
    """Like `apply`, and a call shorter."""
    function, readers, write = computation
    match readers:
        case [first]:
            return lambda wave: write(wave, function(first(wave)), wave.where)
        case [first, second]:
            return lambda wave: write(wave, function(first(wave), second(wave)), wave.where)
        case [first, second, third]:
            return lambda wave: write(wave, function(first(wave), second(wave), third(wave)), wave.where)
    return lambda wave: write(wave, function(*[read(wave) for read in readers]), wave.where)


def _run_together(first: Computation, second: Computation) -> Run:
    run_first, compute_second, write_second = (
        _run_alone(first),
        apply(second.function, second.readers),
        second.write,
    )

    def run(wave: Wave) -> None:
        second_result = compute_second(wave)
        run_first(wave)
        write_second(wave, second_result, wave.where)

    return run


def arithmetic(decoder: Decoder) -> Run:
    first = _computation(decoder)
    if second := decoder.instruction.pair:
        decoder.turn_to(second)
        return _run_together(first, _computation(decoder))
    return _run_alone(first)


def _computation(decoder: Decoder) -> Computation:
    name, operands = decoder.name.removeprefix("v_"), list(decoder.operands)
    writes_exec = name.startswith("cmpx_")
    formula = find_formula(decoder, name.replace("cmpx_", "cmp_"))
    if writes_exec and len(operands) == 2:
        operands.insert(0, Special("null"))
    outputs, inputs = operands[: len(formula.results)], operands[len(formula.results) :]
    fields, parts = list(_SOURCE_FIELDS), list(decoder.flags("op_sel"))
    result_part = int(any(parts[len(inputs) - (formula.sources[-1] == "mask") :]))
    if _ACCUMULATES.match(name):
        inputs, fields[2], parts[2] = inputs + outputs, RESULT, result_part
    elif len(inputs) < len(formula.sources) and formula.sources[-1] == "mask":
        inputs.append(Special("vcc"))
    if len(inputs) != len(formula.sources):
        raise decoder.unsupported("these operands")

    dpp = Dpp(decoder)
    readers = []
    for position, (operand, kind) in enumerate(zip(inputs, formula.sources)):
        if kind == "mask":
            readers.append(decoder.source(operand, kind, fields[position]))
            continue
        read = _selected(decoder, operand, kind, position, fields[position], parts[position])
        readers.append(decoder.prepare(read if position else dpp.shuffled(read), operand, kind))

    write = _result_writer(decoder, outputs[0], formula.results[0], result_part)
    if writes_exec:
        write = _writing_twice(write, decoder.writer(Special("exec"), "mask"))
    elif len(outputs) == 2:
        write = _writing_pair(write, decoder.writer(outputs[1], "mask"))
    return Computation(formula.compute, readers, dpp.limited(write))


def _selected(decoder: Decoder, operand: Operand, kind: str, position: int, field: int, half: int) -> Reader:
    """Read the part of a source that SDWA or `op_sel` names."""
    selection = SDWA_PARTS.get(str(decoder.modifiers.get(f"src{position}_sel")))
    if selection is None:
        return decoder.stored(operand, kind, field, half if width(kind) == 16 else 0)
    bits, part = selection
    if bits == width(kind):
        return decoder.stored(operand, kind, field, part)
    read = decoder.stored(operand, f"{'i' if operand.sign_extend else 'u'}{bits}", field, part)
    unsigned, dtype = DTYPES[f"u{width(kind)}"], DTYPES[kind]
    return then(read, lambda values: values.astype(unsigned).view(dtype))


def _result_writer(decoder: Decoder, operand: Operand, kind: str, half: int) -> Writer:
    if kind == "mask":
        return decoder.writer(operand, kind)
    selection = SDWA_PARTS.get(str(decoder.modifiers.get("dst_sel")))
    if selection is None and width(kind) != 16:
        return decoder.writer(operand, kind)
    if selection is None and (half or not decoder.clears_high_half):
        return decoder.writer(operand, kind, half)
    if selection is None:
        return _clearing_high_half(decoder.writer(operand, kind), decoder.writer(operand, "u16", 1))

    bits, part = selection
    unused = decoder.modifiers.get("dst_unused")
    dtype, unsigned, rounder = DTYPES[kind], DTYPES[f"u{width(kind)}"], decoder.rounder(kind) or np.asarray
    piece = f"{'i' if unused == 'UNUSED_SEXT' else 'u'}{bits}"
    preserves = unused == "UNUSED_PRESERVE"
    write_bits = decoder.writer(operand, piece, part) if preserves else decoder.writer(operand, "u32")

    def write(wave: Wave, values: Array, where: Array | None) -> None:
        result = rounder(values).astype(dtype).view(unsigned).astype(DTYPES[piece])
        write_bits(wave, result if preserves else result.astype(np.uint32) << bits * part, where)

    return write


def _clearing_high_half(write_low: Writer, write_high: Writer) -> Writer:
    zero = np.zeros((), np.uint16)

    def write(wave: Wave, values: Array, where: Array | None) -> None:
        write_low(wave, values, where)
        write_high(wave, zero, where)

    return write


def _writing_twice(first: Writer, second: Writer) -> Writer:
    def write(wave: Wave, values: Array, where: Array | None) -> None:
        first(wave, values, where)
        second(wave, values, where)

    return write


def _writing_pair(first: Writer, second: Writer) -> Writer:
    def write(wave: Wave, pair: Any, where: Array | None) -> None:
        first(wave, pair[0], where)
        second(wave, pair[1], where)

    return write


def _packed_sources(
    decoder: Decoder, inputs: Sequence[Operand], kinds: Sequence[str], half: int
) -> list[Reader]:
    """What the sources give to the low or high half of a packed result."""
    parts = decoder.flags("op_sel_hi", 1) if half else decoder.flags("op_sel")
    negations = decoder.flags("neg_hi" if half else "neg_lo")
    readers = []
    for operand, kind, field, part, negates in zip(inputs, kinds, _SOURCE_FIELDS, parts, negations):
        is_splat = width(kind) == 32 and decoder.family.splats_packed_scalars and not is_vector(operand)
        readers.append(decoder.source(operand, kind, field, 0 if is_splat else part, bool(negates)))
    return readers


def packed(decoder: Decoder) -> Run:
    name, (output, *inputs) = decoder.name.removeprefix("v_pk_"), decoder.operands
    formula = find_formula(decoder, name)
    (kind,) = formula.results
    if Dpp(decoder).applies:
        raise decoder.unsupported("DPP")
    halves = []
    for half in range(2):
        if name == "mov_b32":
            readers = [decoder.source(inputs[half], kind, half, decoder.flags("op_sel")[half])]
        else:
            readers = _packed_sources(decoder, inputs, formula.sources, half)
        if _ACCUMULATES.match(name):
            readers.append(decoder.source(output, kind, RESULT, half))
        halves.append(Computation(formula.compute, readers, decoder.writer(output, kind, half)))
    return _run_together(*halves)


def mixed_fma(decoder: Decoder) -> Run:
    """Each source is an f32, or a half that `op_sel` picks."""
    short = "bf16" if decoder.name.endswith("bf16") else "f16"
    output, *inputs = decoder.operands
    readers = [
        decoder.source(operand, short, field, half) if is_short else decoder.source(operand, "f32", field)
        for operand, field, is_short, half in zip(
            inputs, _SOURCE_FIELDS, decoder.flags("op_sel_hi"), decoder.flags("op_sel")
        )
    ]
    dpp = Dpp(decoder)
    readers[0] = dpp.shuffled(readers[0])
    kind = "f32" if "_mix_" in decoder.name else short
    compute = _with_output_modifiers(decoder, Formula((kind,), (), short_fma)).compute
    write = dpp.limited(decoder.writer(output, kind, int("mixhi" in decoder.name)))
    return _run_alone(Computation(compute, readers, write))


def float_dot(decoder: Decoder) -> Run:
    """Two products of 16-bit floats, and an addend."""
    if Dpp(decoder).applies:
        raise decoder.unsupported("DPP")
    kind, short = decoder.name.split("_")[-2:]
    output, *inputs = decoder.operands
    factors = [  # Here even a bf16 inline constant is in the lower half.
        Constant(int(np.array(each.value, DTYPES[short]).view(np.uint16)))
        if isinstance(each, Constant) and isinstance(each.value, float)
        else each
        for each in inputs[:2]
    ]
    low, high = (
        apply(np.multiply, _packed_sources(decoder, factors, [short] * 2, half)) for half in range(2)
    )
    _, _, addend_half, result_half = decoder.flags("op_sel") if kind == short else (0, 0, 0, 0)
    operand, field = (inputs[2], SOURCE2) if len(inputs) == 3 else (output, RESULT)
    addend = decoder.source(operand, kind, field, addend_half, bool(decoder.flags("neg_lo")[2]))
    write = decoder.writer(output, kind, result_half)
    return lambda wave: write(wave, low(wave) + high(wave) + addend(wave), wave.where)
