"""The instructions that multiply matrices, as rows of data.

An instruction computes D[m, n] = C[m, n] + the sum over k of A[m, k] * B[k, n] for one wave. A row says
which bit of m, n or k each bit of a register number and of a lane number stands for in each operand, and
how LLVM 22 spells the call. Nothing else in the compiler knows one instruction from another.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import NamedTuple

from amdgl.targets import Target

FP4 = "f4E2M1FN"
_FP8 = {
    "ocp": {"f8E4M3FN": "fp8", "f8E5M2": "bf8"},
    "fnuz": {"f8E4M3FNUZ": "fp8", "f8E5M2FNUZ": "bf8"},
}
MIXED_FORMATS = {"f8E4M3FN": 0, "f8E5M2": 1, FP4: 4}
"""The types that scaled instructions take in any mix, with the codes that select them."""
SCALE_FORMATS = {"i8": 0, "f8E4M3FN": 2}
"""The types of scales, with the codes that select them. An `i8` is a power of two, biased by 127."""


class Bit(NamedTuple):
    """One bit of a coordinate: `Bit("k", 8)` tells k = 8..15 from k = 0..7."""

    dimension: str
    weight: int


@dataclass(frozen=True)
class Fragment:
    """Where a wave holds one operand, lowest bits first. Two fp4 values are two registers here.

    A lane bit that is None is not read: the instruction's `select` argument says which half of the wave is.
    """

    register: tuple[Bit, ...]
    lane: tuple[Bit | None, ...] = ()


@dataclass(frozen=True)
class MatrixInstruction:
    intrinsic: str
    arguments: str
    """The call's arguments: a name such as `a`, `c` or `b_scale`, or `type:immediate`."""
    shape: tuple[int, int, int]
    """M, N and K. An accumulator encoding that is transposed swaps A with B, and so M with N."""
    types: tuple[str, str, str]
    """The element types of A, B and the accumulator, as MLIR spells them."""
    a: Fragment
    b: Fragment
    accumulator: Fragment
    scale_block: int | None = None
    """How many consecutive k share a scale, if the instruction takes scales."""
    a_scale: Fragment | None = None
    b_scale: Fragment | None = None
    neutral_scale: int = 0x7F7F7F7F
    """What to pass as both scales when neither operand has any."""
    parts: int = 1
    """The number of calls. Each takes the next share of B's registers, and its own number as `part`."""
    bf16_as_integers: bool = False

    @property
    def name(self) -> str:
        return self.intrinsic.removeprefix("llvm.amdgcn.")

    @property
    def k_widths(self) -> tuple[int, int]:
        """The consecutive tensor elements along K that a lane gives to A and to B: their natural `kWidth`."""
        return _k_width(self.a, self.types[0]), _k_width(self.b, self.types[1])


def _k_width(fragment: Fragment, element_type: str) -> int:
    width = 1
    while Bit("k", width) in fragment.register:
        width *= 2
    return width // 2 if element_type == FP4 else width


def _bits(dimension: str, start: int, stop: int) -> tuple[Bit, ...]:
    return tuple(Bit(dimension, 1 << bit) for bit in range(start.bit_length() - 1, stop.bit_length() - 1))


def _dealt(wave_size: int, across: str, lanes: int, along: str, length: int, run: int) -> Fragment:
    """Each of `lanes` lanes has one index `across`; such groups take turns `along`, `run` elements each."""
    turn = run * wave_size // lanes
    return Fragment(
        register=_bits(along, 1, run) + _bits(along, turn, length),
        lane=_bits(across, 1, lanes) + _bits(along, run, turn),
    )


# WMMA (gfx1250)

_WMMA_NEGATABLE = "i1:0 a i1:0 b i16:0 c i1:0 i1:0"
_WMMA_FP8 = "a b i16:0 c i1:0 i1:0"
_WMMA_SIGNED = "i1:1 a i1:1 b c i1:0 i1:0 i1:0"
_WMMA_SCALES = "i16:0 c a_select a_scale_format a_scale b_select b_scale_format b_scale i1:0 i1:0"


def _wmma(
    name: str, arguments: str, depth: int, types: tuple[str, str, str], runs: tuple[int, int], rows: int = 16
) -> MatrixInstruction:
    a = _dealt(32, "m", 16, "k", depth, runs[0])
    return MatrixInstruction(
        intrinsic=f"llvm.amdgcn.wmma.{name}",
        arguments=arguments,
        shape=(rows, 16, depth),
        types=types,
        a=replace(a, register=a.register + _bits("m", 16, rows)),
        b=_dealt(32, "n", 16, "k", depth, runs[1]),
        accumulator=_dealt(32, "n", 16, "m", rows, 8),
    )


def _with_wmma_scales(instruction: MatrixInstruction, block: int) -> MatrixInstruction:
    blocks = _bits("k", block, 128)
    return replace(
        instruction,
        scale_block=block,
        a_scale=Fragment(blocks, (*_bits("m", 1, instruction.shape[0]), None)[:5]),
        b_scale=Fragment(blocks, (*_bits("n", 1, 16), None)),
    )


def _wmma_instructions(target: Target) -> Iterator[MatrixInstruction]:
    yield _wmma("f32.16x16x4.f32", _WMMA_NEGATABLE, 4, ("f32", "f32", "f32"), (2, 2))
    yield _wmma("f32.16x16x32.f16", _WMMA_NEGATABLE, 32, ("f16", "f16", "f32"), (8, 8))
    yield _wmma("f32.16x16x32.bf16", _WMMA_NEGATABLE, 32, ("bf16", "bf16", "f32"), (8, 8))
    yield _wmma("i32.16x16x64.iu8", _WMMA_SIGNED, 64, ("i8", "i8", "i32"), (8, 8))
    fp8 = _FP8[target.fp8_formats]
    for (depth, run), a, b in product(((128, 16), (64, 8)), fp8, fp8):
        yield _wmma(f"f32.16x16x{depth}.{fp8[a]}.{fp8[b]}", _WMMA_FP8, depth, (a, b, "f32"), (run, run))
    for scale, block in (("scale", 32), ("scale16", 16)):
        for a, b in product(MIXED_FORMATS, repeat=2):
            runs = (32 if a == FP4 else 16, 32 if b == FP4 else 16)
            arguments = f"a_format a b_format b {_WMMA_SCALES}"
            mixed = _wmma(f"{scale}.f32.16x16x128.f8f6f4", arguments, 128, (a, b, "f32"), runs)
            yield _with_wmma_scales(mixed, block)
        tall = _wmma(f"{scale}.f32.32x16x128.f4", f"a b {_WMMA_SCALES}", 128, (FP4, FP4, "f32"), (32, 32), 32)
        yield _with_wmma_scales(tall, block)


# MFMA (gfx942 is version 3, gfx950 version 4)

# Versions, input type, accumulator type, inputs a lane, and the names of the 32x32, 16x16 and 4x4 forms.
_MFMA = (
    ((3, 4), "f64", "f64", 1, None, "16x16x4f64", None),
    ((3, 4), "f32", "f32", 1, "32x32x2f32", "16x16x4f32", "4x4x1f32"),
    ((3,), "tf32", "f32", 2, "32x32x4.xf32", "16x16x8.xf32", None),
    ((4,), "f16", "f32", 8, "32x32x16.f16", "16x16x32.f16", None),
    ((3, 4), "f16", "f32", 4, "32x32x8f16", "16x16x16f16", "4x4x4f16"),
    ((4,), "bf16", "f32", 8, "32x32x16.bf16", "16x16x32.bf16", None),
    ((3, 4), "bf16", "f32", 4, "32x32x8bf16.1k", "16x16x16bf16.1k", "4x4x4bf16.1k"),
    ((4,), "i8", "i32", 16, "32x32x32.i8", "16x16x64.i8", None),
    ((3, 4), "i8", "i32", 8, "32x32x16.i8", "16x16x32.i8", None),
    ((3, 4), "i8", "i32", 4, None, None, "4x4x4i8"),
)


def _mfma(name: str, size: int, types: tuple[str, str, str], inputs: int) -> MatrixInstruction:
    # The 4x4 forms compute 16 blocks. Giving each block's A to all in turn makes them one 4x64 product.
    in_blocks = size == 4
    columns = 64 if in_blocks else size
    depth = inputs * 64 // size
    return MatrixInstruction(
        intrinsic=f"llvm.amdgcn.mfma.{name}",
        arguments="a b c i32:4 part i32:0" if in_blocks else "a b c i32:0 i32:0 i32:0",
        shape=(size, columns, depth),
        types=types,
        a=_dealt(64, "m", size, "k", depth, inputs),
        b=_dealt(64, "n", columns, "k", depth, inputs),
        accumulator=_dealt(64, "n", columns, "m", size, 1 if types[2] == "f64" else 4),
        parts=16 if in_blocks else 1,
        bf16_as_integers=name.endswith(".1k"),
    )


def _scaled_mfma(size: int, a: str, b: str) -> MatrixInstruction:
    depth = 32 * 64 // size
    return replace(
        _mfma(f"scale.f32.{size}x{size}x{depth}.f8f6f4", size, (a, b, "f32"), 32),
        arguments="a b c a_format b_format a_select a_scale b_select b_scale",
        a=_dealt(64, "m", size, "k", depth, 32 if a == FP4 else 16),
        b=_dealt(64, "n", size, "k", depth, 32 if b == FP4 else 16),
        scale_block=32,
        a_scale=Fragment((), _bits("m", 1, size) + _bits("k", 32, depth)),
        b_scale=Fragment((), _bits("n", 1, size) + _bits("k", 32, depth)),
        neutral_scale=0,  # LLVM then takes the form without scales
    )


def _mfma_instructions(target: Target) -> Iterator[MatrixInstruction]:
    for versions, element, accumulator, inputs, *names in _MFMA:
        for size, name in zip((32, 16, 4), names):
            if name and target.matrix_version in versions:
                yield _mfma(f"{accumulator}.{name}", size, (element, element, accumulator), inputs)
    fp8 = _FP8[target.fp8_formats]
    for (size, shape), a, b in product(((32, "32x32x16"), (16, "16x16x32")), fp8, fp8):
        yield _mfma(f"f32.{shape}.{fp8[a]}.{fp8[b]}", size, (a, b, "f32"), 8)
    if target.has_scaled_matrix:
        for size, a, b in product((32, 16), MIXED_FORMATS, MIXED_FORMATS):
            yield _scaled_mfma(size, a, b)


@cache
def matrix_instructions(target: Target) -> tuple[MatrixInstruction, ...]:
    """The target's matrix instructions. Among those of one shape and type, the deepest comes first."""
    rows = _wmma_instructions if target.matrix_cores == "wmma" else _mfma_instructions
    return tuple(rows(target))


# Instructions in which each lane works alone

# The matrix cores and versions that come with it, intrinsic, input type, accumulator type, and depth.
_PACKED_DOTS = (
    ((("mfma", 3), ("mfma", 4)), "fdot2", "f16", "f32", 2),
    ((("mfma", 4),), "fdot2.f32.bf16", "bf16", "f32", 2),
    ((("mfma", 3), ("mfma", 4), ("wmma", 3)), "sdot4", "i8", "i32", 4),
)
MULTIPLY_ADD = "llvm.fmuladd"
"""Stands for a multiply and an add in the accumulator's type, which may be an integer."""


def lane_instruction(target: Target, types: tuple[str, str, str]) -> MatrixInstruction:
    """The best way to multiply without the matrix cores."""
    for cores, name, element, accumulator, depth in _PACKED_DOTS:
        if (target.matrix_cores, target.matrix_version) in cores and types == (element, element, accumulator):
            return _in_one_lane(f"llvm.amdgcn.{name}", "a b c i1:0", types, depth)
    return _in_one_lane(MULTIPLY_ADD, "a b c", types, 1)


def _in_one_lane(
    intrinsic: str, arguments: str, types: tuple[str, str, str], depth: int
) -> MatrixInstruction:
    inputs = Fragment(_bits("k", 1, depth))
    return MatrixInstruction(intrinsic, arguments, (1, 1, depth), types, inputs, inputs, Fragment(()))
