"""The instructions that multiply matrices, as rows of data. Each family's file has its rows.

An instruction computes D[m, n] = C[m, n] + the sum over k of A[m, k] * B[k, n] for one wave. A row says
which bit of m, n or k each bit of a register number and of a lane number stands for in each operand, and
how LLVM 22 spells the call. Nothing else in the compiler knows one instruction from another.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

FP4 = "f4E2M1FN"
OCP_FP8 = {"f8E4M3FN": "fp8", "f8E5M2": "bf8"}
FNUZ_FP8 = {"f8E4M3FNUZ": "fp8", "f8E5M2FNUZ": "bf8"}
MIXED_FORMATS = {"f8E4M3FN": 0, "f8E5M2": 1, FP4: 4}
"""The types that scaled instructions take in any mix, with the codes that select them."""
SCALE_FORMATS = {"i8": 0, "f8E4M3FN": 2}
"""The types of scales, with the codes that select them. An `i8` is a power of two, biased by 127."""
MULTIPLY_ADD = "llvm.fmuladd"
"""Stands for a multiply and an add in the accumulator's type, which may be an integer."""


class Bit(NamedTuple):
    """One bit of a coordinate: `Bit("k", 8)` tells k = 8..15 from k = 0..7."""

    dimension: str
    weight: int


REPEATED = Bit("none", 0)
"""A lane bit on which an operand must not depend."""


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
    has_i64_inputs: bool = True
    """Whether eight bytes are passed as one integer, and not as two words."""

    @property
    def name(self) -> str:
        return self.intrinsic.removeprefix("llvm.amdgcn.")

    @property
    def assembly(self) -> str:
        """As much of its assembly text as its cost depends on."""
        mnemonic = re.sub(r"(x\d+)(?=[a-w])", r"\1_", self.name).replace(".", "_")
        return f"v_{mnemonic}" + " cbsz:4 blgp:4" * (self.types[:2] == (FP4, FP4))

    @property
    def k_widths(self) -> tuple[int, int]:
        """The consecutive tensor elements along K that a lane gives to A and to B: their natural `kWidth`."""
        return _k_width(self.a, self.types[0]), _k_width(self.b, self.types[1])


def _k_width(fragment: Fragment, element_type: str) -> int:
    width = 1
    while Bit("k", width) in fragment.register:
        width *= 2
    return width // 2 if element_type == FP4 else width


def bits_along(dimension: str, start: int, stop: int) -> tuple[Bit, ...]:
    return tuple(Bit(dimension, 1 << bit) for bit in range(start.bit_length() - 1, stop.bit_length() - 1))


def dealt(wave_size: int, across: str, lanes: int, along: str, length: int, run: int) -> Fragment:
    """Each of `lanes` lanes has one index `across`; such groups take turns `along`, `run` elements each."""
    turn = run * wave_size // lanes
    return Fragment(
        register=bits_along(along, 1, run) + bits_along(along, turn, length),
        lane=bits_along(across, 1, lanes) + bits_along(along, run, turn),
    )


def packed_dot(name: str, element: str, accumulator: str, depth: int) -> MatrixInstruction:
    """An instruction in which each lane works alone."""
    return _in_one_lane(f"llvm.amdgcn.{name}", "a b c i1:0", (element, element, accumulator), depth)


def multiply_add(types: tuple[str, str, str]) -> MatrixInstruction:
    return _in_one_lane(MULTIPLY_ADD, "a b c", types, 1)


def _in_one_lane(
    intrinsic: str, arguments: str, types: tuple[str, str, str], depth: int
) -> MatrixInstruction:
    inputs = Fragment(bits_along("k", 1, depth))
    return MatrixInstruction(intrinsic, arguments, (1, 1, depth), types, inputs, inputs, Fragment(()))
