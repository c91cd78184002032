"""The 8-bit float formats, and conversions between them and wider floats. A value of one is an `i8`.

Narrowing saturates: a finite value that is too large becomes the largest one. The hardware does that only in
a mode that also stops f16 results from overflowing, so a clamp does it instead. Infinity goes as in Triton:
it stays infinite, or becomes NaN in a format without infinity, except where the target has
`fp8_saturates_infinity`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from llvmlite import ir

from amdgl.lowering.builder import Builder
from amdgl.lowering.builder.values import BF16, F16, F32, I8, I32, Value, float_bits, vector_type
from amdgl.targets import Target

UNIT_SCALE = 127
"""The E8M0 code of 1."""
TYPE_SUFFIXES = {F32: "f32", F16: "f16", BF16: "bf16"}
_F32_MANTISSA_BITS, _F32_BIAS = 23, 127


@dataclass(frozen=True)
class Fp8Format:
    standard: str
    """`ocp`, or `fnuz`, which has a NaN in place of -0."""
    suffix: str
    """Its name in instructions, on a target of that standard."""
    mantissa_bits: int
    bias: int
    largest: float

    @property
    def smallest_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    @property
    def smallest(self) -> float:
        return self.smallest_normal / 2**self.mantissa_bits

    @property
    def dropped_bits(self) -> int:
        return _F32_MANTISSA_BITS - self.mantissa_bits


E4M3 = Fp8Format("ocp", "fp8", 3, 7, 448)
E5M2 = Fp8Format("ocp", "bf8", 2, 15, 57344)
FP8_FORMATS = {
    "f8E4M3FN": E4M3,
    "f8E5M2": E5M2,
    "f8E4M3FNUZ": Fp8Format("fnuz", "fp8", 3, 8, 240),
    "f8E5M2FNUZ": Fp8Format("fnuz", "bf8", 2, 16, 57344),
}


def in_groups(
    build: Builder, values: Sequence[Value], size: int, convert: Callable[[list[Value]], Sequence[Value]]
) -> list[Value]:
    """Apply a conversion of `size` values at a time. A short last group is filled with zeros."""
    results: list[Value] = []
    for start in range(0, len(values), size):
        group = list(values[start : start + size])
        converted = convert(group + [build.const(group[0].type, 0)] * (size - len(group)))
        results += converted[: len(converted) * len(group) // size]
    return results


def widen_scaled(
    build: Builder, target: Target, group: Sequence[Value], suffix: str, type: ir.Type, scale: Value
) -> list[Value]:
    """One group of bytes, times an E8M0 scale in an `i32`, by the target's scaled conversions."""
    formats = f"{TYPE_SUFFIXES[type]}.{suffix}"
    words = build.pack(group, vector_type(I32, len(group) // 4))
    if target.scaled_conversion_group == 8:
        scale_bytes = build.mul(scale, 0x0101) if suffix == "fp4" else scale
        name = f"llvm.amdgcn.cvt.scale.pk8.{formats}"
        return build.elements(build.intrinsic(name, vector_type(type, 8), words, scale_bytes, 0, pure=True))
    factor = build.bitcast(build.shl(scale, _F32_MANTISSA_BITS), F32)
    name, parts = f"llvm.amdgcn.cvt.scalef32.pk.{formats}", range(4) if suffix == "fp4" else (False, True)
    pairs = [build.intrinsic(name, vector_type(type, 2), words, factor, part, pure=True) for part in parts]
    return [element for pair in pairs for element in build.elements(pair)]


def decode(
    build: Builder, target: Target, codes: Sequence[Value], format: Fp8Format, wanted: ir.Type
) -> list[Value]:
    """The exact values, as `wanted` where that is as cheap as any other type."""
    native = format.standard == target.fp8_formats

    def scaled(group: list[Value]) -> list[Value]:
        type = wanted if wanted in TYPE_SUFFIXES else F32
        return widen_scaled(build, target, group, format.suffix, type, build.i32(UNIT_SCALE))

    def pairs(group: list[Value]) -> list[Value]:
        name, word = f"llvm.amdgcn.cvt.pk.f32.{format.suffix}", build.pack(group, I32)
        halves = [
            build.intrinsic(name, vector_type(F32, 2), word, upper, pure=True) for upper in (False, True)
        ]
        return [element for half in halves for element in build.elements(half)]

    if native and 0 < target.scaled_conversion_group <= len(codes):
        return in_groups(build, codes, target.scaled_conversion_group, scaled)
    if native:
        return in_groups(build, codes, 4, pairs)
    if format is E5M2:
        return in_groups(build, codes, 4, lambda group: as_upper_bytes(build, build.pack(group, I32)))
    if format is E4M3:
        return in_groups(build, codes, 4, lambda group: _decode_e4m3(build, build.pack(group, I32)))
    return [_decode_fnuz(build, code, format) for code in codes]


def permute_bytes(build: Builder, high: Value | int, low: Value | int, selectors: Value | int) -> Value:
    """Each selector byte picks byte 0 to 3 of `low`, 4 to 7 of `high`, or zero if it is 12."""
    return build.intrinsic("llvm.amdgcn.perm", I32, high, low, selectors, pure=True)


def as_upper_bytes(build: Builder, word: Value) -> list[Value]:
    """Four f16s whose upper bytes are those of `word`. That is what e5m2 means."""
    pairs = [permute_bytes(build, 0, word, selectors) for selectors in (0x010C000C, 0x030C020C)]
    return [element for pair in pairs for element in build.unpack(pair, F16)]


def _decode_e4m3(build: Builder, word: Value) -> list[Value]:
    """Shifted into an f16's fields, a code means 1/256 of its value."""
    results = []
    for selectors in (0x010C000C, 0x030C020C):
        pair = permute_bytes(build, 0, word, selectors)
        magnitudes = build.and_(build.lshr(pair, 1), 0x3F803F80)
        # Only a NaN's magnitude carries into the top bit of the exponent, which makes it an f16 NaN.
        top_bits = build.and_(
            build.add(build.add(magnitudes, 0x00800080), build.and_(pair, 0x80008000)), 0xC000C000
        )
        halves = build.bitcast(build.or_(magnitudes, top_bits), vector_type(F16, 2))
        results += build.elements(build.fmul(halves, 256.0, contract=False))
    return results


def _decode_fnuz(build: Builder, code: Value, format: Fp8Format) -> Value:
    """No step makes a subnormal f32, which `allow_flush_denorm` would lose."""
    fields = build.shl(build.sext(code, I32), format.dropped_bits)
    rebias = _F32_BIAS - format.bias << _F32_MANTISSA_BITS
    normal = build.bitcast(build.add(build.and_(fields, 0x7F << format.dropped_bits), rebias), F32)
    # Without the leading one, which is the smaller of the two exactly if the code is subnormal.
    subnormal = build.fsub(build.fmul(normal, 2.0), format.smallest_normal)
    magnitude = build.intrinsic("llvm.minnum", F32, normal, subnormal, pure=True)
    value = build.bitcast(build.or_(build.bitcast(magnitude, I32), build.and_(fields, 0x80000000)), F32)
    return build.select(build.icmp("eq", code, 0x80), build.const(F32, float("nan")), value)


def encode(build: Builder, target: Target, values: Sequence[Value], format: Fp8Format) -> list[Value]:
    """Round f32s to nearest even, saturating."""

    def eights(group: list[Value]) -> list[Value]:
        name = f"llvm.amdgcn.cvt.scalef32.pk8.{format.suffix}.f32"
        words = build.intrinsic(
            name, vector_type(I32, 2), build.vector(group), build.const(F32, 1), pure=True
        )
        return build.unpack(words, I8)

    def fours(group: list[Value]) -> list[Value]:
        name = f"llvm.amdgcn.cvt.pk.{format.suffix}.f32"
        word = build.intrinsic(name, I32, *group[:2], build.poison(I32), False, pure=True)
        if len(values) > 2:
            word = build.intrinsic(name, I32, *group[2:], word, True, pure=True)
        return build.unpack(word, I8)

    if format.standard != target.fp8_formats:
        return [_encode_by_bits(build, value, format) for value in values]
    clamp = _clamp if format.standard == "ocp" and target.fp8_saturates_infinity else _clamp_finite
    clamped = [clamp(build, value, format.largest) for value in values]
    if target.scaled_conversion_group == 8 <= len(values):
        return in_groups(build, clamped, 8, eights)
    return in_groups(build, clamped, 4, fours)


def _clamp(build: Builder, value: Value, limit: float) -> Value:
    """These two functions keep a NaN."""
    raised = build.intrinsic("llvm.maximum", F32, value, build.const(F32, -limit), pure=True)
    return build.intrinsic("llvm.minimum", F32, raised, build.const(F32, limit), pure=True)


def _clamp_finite(build: Builder, value: Value, limit: float) -> Value:
    """So small a share of a finite value is lost in rounding, but one of infinity or NaN brings it back."""
    low, high, share = (build.const(F32, each) for each in (-limit, limit, 2.0 ** (1 - _F32_BIAS)))
    median = build.intrinsic("llvm.amdgcn.fmed3", F32, value, low, high, pure=True)
    return build.intrinsic("llvm.fma", F32, value, share, median, pure=True)


def _encode_by_bits(build: Builder, value: Value, format: Fp8Format) -> Value:
    unsigned = build.intrinsic("llvm.fabs", F32, value, pure=True)
    magnitude = build.intrinsic("llvm.minnum", F32, unsigned, build.const(F32, format.largest), pure=True)
    # Adding a power of two whose last place is the format's step leaves the rounded count of steps in the
    # low bits. The step is that of the value's binade, or of the lowest one for a subnormal.
    lowest = float_bits(F32, format.smallest_normal)
    exponent = build.and_(build.bitcast(magnitude, I32), 0xFF << _F32_MANTISSA_BITS)
    binade = build.intrinsic("llvm.umax", I32, exponent, lowest, pure=True)
    rounder = build.bitcast(build.add(binade, format.dropped_bits << _F32_MANTISSA_BITS), F32)
    steps = build.bitcast(build.fadd(magnitude, rounder, contract=False), I32)
    code = build.trunc(build.add(steps, build.lshr(build.sub(binade, lowest), format.dropped_bits)), I8)
    sign = build.and_(build.trunc(build.lshr(build.bitcast(value, I32), 24), I8), 0x80)
    if format.standard == "ocp":
        return build.or_(build.select(build.fcmp("uno", value, value), build.const(I8, 0x7F), code), sign)
    is_nan = build.fcmp("ueq", unsigned, build.const(F32, float("inf")))
    return build.select(is_nan, 0x80, build.select(build.icmp("eq", code, 0), code, build.or_(code, sign)))


def encode_toward_zero(
    build: Builder, target: Target, values: Sequence[Value], format: Fp8Format
) -> list[Value]:
    codes = encode(build, target, [_chop(build, value, format) for value in values], format)
    if format is not E5M2 or not target.fp8_saturates_infinity:
        return codes
    # Triton keeps the upper byte of an f16 here, and so infinity, whose code follows the largest finite one.
    magnitudes = [build.intrinsic("llvm.fabs", F32, value, pure=True) for value in values]
    infinite = [build.fcmp("oeq", each, build.const(F32, float("inf"))) for each in magnitudes]
    return [build.add(code, build.zext(step, I8)) for code, step in zip(codes, infinite)]


def _chop(build: Builder, value: Value, format: Fp8Format) -> Value:
    """The f32 rounded toward zero to the format's precision."""
    unsigned = build.intrinsic("llvm.fabs", F32, value, pure=True)
    normal = build.bitcast(build.and_(build.bitcast(value, I32), -1 << format.dropped_bits), F32)
    steps = build.intrinsic("llvm.trunc", F32, build.fmul(value, 1 / format.smallest), pure=True)
    is_normal = build.fcmp("oge", unsigned, format.smallest_normal)
    return build.select(is_normal, normal, build.fmul(steps, format.smallest))


def absolute(build: Builder, code: Value, format: Fp8Format) -> Value:
    magnitude = build.and_(code, 0x7F)
    return (
        magnitude if format.standard == "ocp" else build.select(build.icmp("eq", code, 0x80), code, magnitude)
    )
