"""The encodings of vector arithmetic: plain, dual, packed, with DPP, SDWA or `op_sel`.

They differ in where a formula's inputs come from and where its result goes. Everything that one instruction
computes is computed before anything is written.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from amdgl.simulator.decoder import Decoder
from amdgl.simulator.formats import FLOATS, flush_denormals, flush_short_denormals, short_fma, width
from amdgl.simulator.forms import ABSENT, RESULT, SOURCE0, SOURCE1, SOURCE2, Slot, unknown, unsupported
from amdgl.simulator.instructions import floats, integers  # noqa: F401  (they fill FORMULAS)
from amdgl.simulator.instructions.formulas import FORMULAS, Formula
from amdgl.simulator.instructions.lanes import Dpp
from amdgl.simulator.native.values import Value, fma, minimum, where

_SOURCE_FIELDS = (SOURCE0, SOURCE1, SOURCE2, SOURCE2)
_ACCUMULATES = re.compile(r"f?mac_|dot\dacc_")
_FLOAT_DOT = re.compile(r"v_dot2(acc)?_\w+_b?f16")
_EXACT_UNDER_ANY_ROUNDING = re.compile(r"cvt_|m(in|ax|ed)|trunc|ceil|floor|rndne|frexp")
SDWA_PARTS = {
    **{f"BYTE_{part}": (8, part) for part in range(4)},
    **{f"WORD_{part}": (16, part) for part in range(2)},
}


def find_formula(decoder: Decoder, name: str) -> Formula:
    """Look a formula up, or make one that the instruction's modifiers spell out."""
    if match := re.fullmatch(r"bitop([23])_b(16|32)", name):
        kind, table = f"u{match[2]}", decoder.number("bitop3") & 0xFF
        if match[1] == "2":  # The third input is zero.
            table = sum((table >> 2 * row & 1) << row for row in range(4))
        return Formula((kind,), (kind,) * int(match[1]), partial(integers.truth_table, table))
    if match := re.fullmatch(r"dot[48]_i32_iu([48])", name):
        left_is_signed, right_is_signed = map(bool, decoder.flags("neg_lo")[:2])
        formula = Formula(
            ("i32",), ("i32",) * 3, integers.integer_dot(int(match[1]), left_is_signed, right_is_signed)
        )
    elif name in FORMULAS:
        formula = FORMULAS[name]
    else:
        raise unknown()
    result = formula.results[0]
    if result in FLOATS and decoder.rounding(result) and not _EXACT_UNDER_ANY_ROUNDING.match(name):
        raise unsupported("directed rounding")
    return _with_output_modifiers(decoder, formula)


def _with_output_modifiers(decoder: Decoder, formula: Formula) -> Formula:
    compute, kind = formula.compute, formula.results[0]
    factor = decoder.number("mul", 1) / decoder.number("div", 1)
    clamps = "clamp" in decoder.modifiers and kind != "mask"

    def scale_and_clamp(*sources: Value) -> Value:
        result = compute(*sources) * factor
        return where(result > 0, minimum(result, 1), 0) if clamps else result

    def saturate(*sources: Value) -> Any:
        exact = "i128" if width(kind) == 64 else "i64"
        result = compute(*[each.astype(exact) if each.kind[0] in "iu" else each for each in sources])
        value, *carry = result if isinstance(result, tuple) else [result]
        return (integers.saturate(value, kind), *carry) if carry else integers.saturate(value, kind)

    if not clamps and factor == 1:
        return formula
    if kind in FLOATS and len(formula.results) > 1:
        raise unsupported("output modifiers")
    return formula._replace(compute=scale_and_clamp if kind in FLOATS else saturate)


def arithmetic(decoder: Decoder) -> None:
    writers = []
    for half in decoder.form.halves:
        decoder.turn_to(half)
        writers.append((_float_dot if _FLOAT_DOT.fullmatch(decoder.name) else _compute)(decoder))
    for half, write in zip(decoder.form.halves, writers):
        decoder.turn_to(half)
        write()


def _compute(decoder: Decoder) -> Callable[[], None]:
    """Give the function that writes the results."""
    name, operands = decoder.name.removeprefix("v_"), list(decoder.operands)
    writes_exec = name.startswith("cmpx_")
    formula = find_formula(decoder, name.replace("cmpx_", "cmp_"))
    if writes_exec and len(operands) == 2:
        operands.insert(0, ABSENT)
    outputs, inputs = operands[: len(formula.results)], operands[len(formula.results) :]
    fields, parts = list(_SOURCE_FIELDS), list(decoder.flags("op_sel"))
    result_part = int(any(parts[len(inputs) - (formula.sources[-1] == "mask") :]))
    if _ACCUMULATES.match(name):
        inputs, fields[2], parts[2] = inputs + outputs, RESULT, result_part
    elif len(inputs) < len(formula.sources) and formula.sources[-1] == "mask":
        inputs.append(Slot("vcc"))
    if len(inputs) != len(formula.sources):
        raise unsupported()

    dpp = Dpp(decoder)
    sources = []
    for position, (operand, kind) in enumerate(zip(inputs, formula.sources)):
        if kind == "mask":
            sources.append(decoder.source(operand, kind, fields[position]))
            continue
        codes = _selected(decoder, operand, kind, position, fields[position], parts[position])
        sources.append(decoder.prepare(codes if position else dpp.shuffled(codes), operand, kind))
    results = formula.compute(*sources)
    result, flags = results if len(outputs) == 2 else (results, results)

    def write() -> None:
        _write_result(decoder, outputs[0], formula.results[0], result, result_part, dpp.lanes)
        if writes_exec or len(outputs) == 2:
            decoder.write(Slot("exec") if writes_exec else outputs[1], "mask", flags, lanes=dpp.lanes)

    return write


def _selected(decoder: Decoder, operand: Slot, kind: str, position: int, field: int, half: int) -> Value:
    """Read the part of a source that SDWA or `op_sel` names."""
    selection = SDWA_PARTS.get(str(decoder.modifiers.get(f"src{position}_sel")))
    if selection is None:
        return decoder.stored(operand, kind, field, half if width(kind) == 16 else 0)
    bits, part = selection
    if bits == width(kind):
        return decoder.stored(operand, kind, field, part)
    piece = f"{'i' if operand.sign_extend else 'u'}{bits}"
    return decoder.stored(operand, piece, field, part).astype(piece).astype(f"u{width(kind)}")


def _write_result(decoder: Decoder, operand: Slot, kind: str, values: Value, half: int, lanes: Value) -> None:
    write = partial(decoder.write, operand, lanes=lanes)
    selection = SDWA_PARTS.get(str(decoder.modifiers.get("dst_sel")))
    if kind == "mask" or (selection is None and width(kind) != 16):
        write(kind, values)
    elif selection is None and (half or not decoder.clears_high_half):
        write(kind, values, half)
    else:
        bits, part = selection or (16, 0)
        unused = decoder.modifiers.get("dst_unused") if selection else None
        piece = decoder.rounded(values, kind).astype(f"{'i' if unused == 'UNUSED_SEXT' else 'u'}{bits}")
        if unused == "UNUSED_PRESERVE":
            write(piece.kind, piece, part)
        else:
            write("u32", piece.astype("u32") << bits * part)


def _packed_sources(
    decoder: Decoder, inputs: Sequence[Slot], kinds: Sequence[str], half: int, constant_kind: str = ""
) -> list[Value]:
    """What the sources give to the low or high half of a packed result."""
    parts = decoder.flags("op_sel_hi", 1) if half else decoder.flags("op_sel")
    negations = decoder.flags("neg_hi" if half else "neg_lo")
    sources = []
    for operand, kind, field, part, negates in zip(inputs, kinds, _SOURCE_FIELDS, parts, negations):
        is_splat = width(kind) == 32 and decoder.family.splats_packed_scalars and not operand.is_vector
        codes = decoder.stored(operand, kind, field, 0 if is_splat else part, constant_kind)
        if "_dot" in decoder.name and decoder.flushes_in_dots(kind):
            codes = flush_short_denormals(codes, kind)
        sources.append(decoder.prepare(codes, operand, kind, bool(negates)))
    return sources


def packed(decoder: Decoder) -> None:
    name, (output, *inputs) = decoder.name.removeprefix("v_pk_"), decoder.operands
    formula = find_formula(decoder, name)
    (kind,) = formula.results
    if decoder.half.has_dpp:
        raise unsupported("DPP")
    halves = []
    for half in range(2):
        if name == "mov_b32":
            sources = [decoder.source(inputs[half], kind, half, decoder.flags("op_sel")[half])]
        else:
            sources = _packed_sources(decoder, inputs, formula.sources, half)
        if _ACCUMULATES.match(name):
            sources.append(decoder.source(output, kind, RESULT, half))
        halves.append(formula.compute(*sources))
    if width(kind) == 16:
        low, high = (decoder.rounded(each, kind).astype("u32") for each in halves)
        decoder.write(output, "u32", low | high << 16)
        return
    for half, values in enumerate(halves):
        decoder.write(output, kind, values, half)


def mixed_fma(decoder: Decoder) -> None:
    """Each source is an f32, or a half that `op_sel` picks."""
    short = "bf16" if decoder.name.endswith("bf16") else "f16"
    output, *inputs = decoder.operands
    first, *rest = [
        decoder.source(operand, short, field, half) if is_short else decoder.source(operand, "f32", field)
        for operand, field, is_short, half in zip(
            inputs, _SOURCE_FIELDS, decoder.flags("op_sel_hi"), decoder.flags("op_sel")
        )
    ]
    dpp, kind = Dpp(decoder), "f32" if "_mix_" in decoder.name else short
    is_single = kind == "f32" and not decoder.rounding(kind)
    compute = _with_output_modifiers(decoder, Formula((kind,), (), fma if is_single else short_fma)).compute
    result = compute(dpp.shuffled(first), *rest)
    decoder.write(output, kind, result, int("mixhi" in decoder.name), lanes=dpp.lanes)


def _float_dot(decoder: Decoder) -> Callable[[], None]:
    """Two products of 16-bit floats, and an addend."""
    (kind, short), dpp = decoder.name.split("_")[-2:], Dpp(decoder)
    output, *inputs = decoder.operands
    constant_kind = "low_bf16" if short == "bf16" else short
    low, high = (
        dpp.shuffled(left).astype("f64") * right
        for left, right in (
            _packed_sources(decoder, inputs[:2], [short] * 2, half, constant_kind) for half in range(2)
        )
    )
    _, _, addend_half, result_half = decoder.flags("op_sel") if kind == short else (0, 0, 0, 0)
    operand, field = (inputs[2], SOURCE2) if len(inputs) == 3 else (output, RESULT)
    negates, is_absolute = (bool(decoder.flags(name)[2]) for name in ("neg_lo", "neg_hi"))
    addend = decoder.source(operand, kind, field, addend_half)
    addend = abs(addend) if is_absolute else addend
    addend = -addend if negates else addend
    if decoder.flushes_in_dots(short):
        total = flush_denormals((low + high + flush_denormals(addend)).astype("f32"))
    else:
        total = low + high + addend
    return partial(decoder.write, output, kind, total, result_half, lanes=dpp.lanes)
