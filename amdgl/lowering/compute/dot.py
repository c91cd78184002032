"""Lowers `tt.dot` and `tt.dot_scaled` to the calls that their plan lists.

Each tile of the accumulator is one vector from its first call to its last, and stays one across a loop.
"""

from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import Any

from llvmlite import ir
from xdsl.dialects.builtin import f32
from xdsl.ir import SSAValue

from amdgl.analysis.plans.dot import DotPlan, fed_scales, plan_dot, scales_of
from amdgl.dialects import scf, tt, ttg
from amdgl.dialects.queries import ancestors, attribute_of, element_type, error
from amdgl.dialects.types import encoding_of
from amdgl.lowering.builder.values import I8, I16, I32, I64, VOID, Value, bits_of, is_float, vector_type
from amdgl.lowering.compute.casts import convert_floats
from amdgl.lowering.compute.fp8 import UNIT_SCALE
from amdgl.lowering.context import Context, lowers
from amdgl.lowering.sync.synchronization import is_raised_by_dot, set_priority
from amdgl.targets.matrix import MIXED_FORMATS, MULTIPLY_ADD, SCALE_FORMATS

_SCALES_IN_A_WORD = 4

Arguments = dict[str, Value | int]
"""Arguments of a call, by their names in `MatrixInstruction.arguments`."""


@lowers(tt.DotOp, tt.DotScaledOp)
def lower_dot(ctx: Context, op: tt.Dot) -> None:
    plan, build = plan_dot(op), ctx.build
    first, second = (_Input(ctx, op, plan, place) for place in "ab")
    feed, accumulator, element = plan.feeds["c"], list(ctx[op.c]), element_type(op.d.type)
    is_widened = str(element) != plan.instruction.types[2]
    if is_widened:
        accumulator = convert_floats(ctx, accumulator, element, f32)
    tiles = [
        [origin ^ register for register in feed.registers if register is not None] for origin in feed.tiles
    ]
    totals = [build.vector([accumulator[register] for register in registers]) for registers in tiles]
    totals = _in_register_class(ctx, op, totals)
    calls = list(product(range(len(tiles)), range(len(feed.steps))))
    # Triton's ping-pong schedule counts on a barrier between the two halves of K.
    halfway = len(calls) // 2 if "pingpong_2step" in op.attributes else None
    if halfway is not None:
        calls.sort(key=lambda call: call[1])
    elif (
        ctx.interleaves
        and plan.instruction.accumulator.lane
        and _operands_come_as_needed(op)
        and _only_accumulates(op)
    ):
        together = _steps_of_one_read(op, plan)
        calls.sort(key=lambda call: call[1] // together)
    for number, (tile, step) in enumerate(calls):
        if number == halfway:
            _meet_in_place(ctx)
        for part in range(plan.instruction.parts):
            arguments = first.arguments(tile, step) | second.arguments(tile, step, part)
            totals[tile] = _call(ctx, plan, arguments | {"c": totals[tile], "part": part})
        if number == 0 and is_raised_by_dot(op.prev_op):
            set_priority(ctx, op.prev_op)
    for registers, total in zip(tiles, _in_register_class(ctx, op, totals)):
        for register, value in zip(registers, build.elements(total)):
            accumulator[register] = value
    ctx[op.d] = convert_floats(ctx, accumulator, f32, element) if is_widened else accumulator


def _operands_come_as_needed(op: tt.Dot) -> bool:
    """The scheduler sees to that in a loop. Elsewhere LLVM does, but only for reads of LDS."""
    is_in_loop = any(isinstance(each, scf.ForOp | scf.WhileOp) for each in ancestors(op))
    return is_in_loop or any(isinstance(each.owner, ttg.LocalLoadOp) for each in (op.a, op.b))


def _only_accumulates(op: tt.Dot) -> bool:
    """Then no tile is needed early, and going through K once keeps the fewest operands in registers."""
    return all(isinstance(use.operation, scf.YieldOp | tt.DotOp | tt.DotScaledOp) for use in op.d.uses)


def _steps_of_one_read(op: tt.Dot, plan: DotPlan) -> int:
    width = getattr(encoding_of(op.a.type), "k_width", 0)
    return max(width // plan.instruction.k_widths[plan.transposed], 1)


def _in_register_class(ctx: Context, op: tt.Dot, tiles: list[Value]) -> list[Value]:
    """`cd_regclass` puts the accumulator in AGPRs or in VGPRs."""
    file = attribute_of(op, "amdg.cd_regclass")
    if file is None:
        return tiles
    if file not in ("a", "v") or ctx.target.matrix_cores != "mfma":
        raise error(op, f"cd_regclass must be 'a' or 'v', on a target with MFMA; it is {file!r}")
    return [ctx.build.opaque(tile, file) for tile in tiles]


def _meet_in_place(ctx: Context) -> None:
    ctx.build.intrinsic("llvm.amdgcn.sched.barrier", VOID, 0)
    ctx.meet()
    ctx.build.intrinsic("llvm.amdgcn.sched.barrier", VOID, 0)


def _call(ctx: Context, plan: DotPlan, named: dict[str, Any]) -> Value:
    build, instruction = ctx.build, plan.instruction
    if instruction.intrinsic == MULTIPLY_ADD and not is_float(named["c"].type):
        return build.add(build.mul(named["a"], named["b"]), named["c"])
    arguments = [
        named[each] if isinstance(each, str) else build.const(*each)
        for each in _signature(instruction.arguments)
    ]
    call = build.intrinsic(instruction.intrinsic, named["c"].type, *arguments)
    if instruction.accumulator.lane:
        call.matrix = instruction
    return call


@cache
def _signature(arguments: str) -> tuple[str | tuple[ir.Type, int], ...]:
    words = (word.partition(":") for word in arguments.split())
    return tuple((ir.IntType(int(name[1:])), int(number)) if number else name for name, _, number in words)


class _Input:
    """The instruction's A or B, with its scale."""

    def __init__(self, ctx: Context, op: tt.Dot, plan: DotPlan, place: str) -> None:
        self.ctx = ctx
        self.place = place
        self.instruction = plan.instruction
        self.feed, self.scale_feed = plan.feeds[place], plan.feeds.get(f"{place}_scale")
        side = "ab".index(place) ^ plan.transposed
        self.scale = fed_scales(op)[side]
        self.is_scaled = any(scale is not None for scale in scales_of(op))
        tensor = (op.a, op.b)[side]
        self.values = _widened(ctx, op, tensor) if self.instruction.intrinsic == MULTIPLY_ADD else ctx[tensor]
        self._made: dict[tuple[int, int, int], Arguments] = {}

    def arguments(self, tile: int, step: int, part: int = 0) -> Arguments:
        origin = self.feed.tiles[tile] ^ self.feed.steps[step]
        scale_origin = self.scale_feed.tiles[tile] ^ self.scale_feed.steps[step] if self.scale_feed else 0
        key = (origin, scale_origin, part)
        if key not in self._made:
            self._made[key] = {self.place: self._fragment(origin, part)}
            if self.instruction.scale_block:
                self._made[key] |= self._scale_arguments(scale_origin)
        return self._made[key]

    def _fragment(self, origin: int, part: int) -> Value:
        build, registers = self.ctx.build, self.feed.registers
        if self.place == "b":
            share = len(registers) // self.instruction.parts
            registers = registers[part * share : (part + 1) * share]
        zero = build.const(self.values[0].type, 0)
        elements = [zero if register is None else self.values[origin ^ register] for register in registers]
        if self.instruction.bf16_as_integers:
            fragment = build.pack(elements, vector_type(I16, len(elements)))
        else:
            fragment = self._pack(elements)
        is_live = self.ctx.is_first(lane_bits=self.feed.zeroed_lanes)
        return build.select(is_live, fragment, build.const(fragment.type, 0))

    def _pack(self, elements: Sequence[Value]) -> Value:
        """Bytes and nibbles are passed as words; all else as a vector of its own type."""
        bits = bits_of(elements[0].type)
        if bits > 8 or len(elements) == 1:
            return self.ctx.build.vector(elements)
        words = bits * len(elements) // 32
        is_i64 = words == 2 and self.instruction.has_i64_inputs
        return self.ctx.build.pack(elements, I64 if is_i64 else vector_type(I32, words))

    def _scale_arguments(self, origin: int) -> Arguments:
        scale, select = self._scale(origin)
        scale_type = "i8" if self.scale is None else str(element_type(self.scale.type))
        return {
            f"{self.place}_format": MIXED_FORMATS[self.instruction.types["ab".index(self.place)]],
            f"{self.place}_scale": scale,
            f"{self.place}_select": select,
            f"{self.place}_scale_format": SCALE_FORMATS[scale_type],
        }

    def _scale(self, origin: int) -> tuple[Value, int]:
        """The scales of one call, and which half of the wave or which byte has them."""
        build = self.ctx.build
        if not self.is_scaled:
            return build.i32(self.instruction.neutral_scale), 0
        scales = [build.const(I8, UNIT_SCALE)] if self.scale is None else self.ctx[self.scale]
        count = 1 << len(getattr(self.instruction, f"{self.place}_scale").register)
        if self.scale_feed is None:
            word = self._pack(scales[:1] * max(count, _SCALES_IN_A_WORD))
            return self._in_vector_register(word) if scales[0].constant == 0 else word, 0
        if count == 1:
            # The call picks a byte, so a scale stays in the word that it came in, or joins its neighbours.
            if found := build.word_with(scales[origin]):
                return found
            byte = origin % _SCALES_IN_A_WORD
            neighbours = scales[origin - byte : origin - byte + _SCALES_IN_A_WORD]
            return build.zext(build.pack(neighbours, ir.IntType(8 * len(neighbours))), I32), byte
        half, origin = divmod(origin, len(scales))
        word = self._pack([scales[origin ^ (register or 0)] for register in self.scale_feed.registers])
        return self._in_vector_register(word), half

    def _in_vector_register(self, word: Value) -> Value:
        """As a scale, a constant zero means 1, and a scalar register gives its first byte to every block."""
        return self.ctx.build.opaque(word, "v")


def _widened(ctx: Context, op: tt.Dot, tensor: SSAValue[Any]) -> list[Value]:
    """The tensor's registers in the accumulator's type."""
    source, result = element_type(tensor.type), element_type(op.d.type)
    accumulator = ctx[op.c][0].type
    if str(source).startswith("i") == is_float(accumulator) or bits_of(ctx[tensor][0].type) > bits_of(
        accumulator
    ):
        raise error(op, f"cannot accumulate products of {source} in {result}; convert the operands first")
    if not is_float(accumulator):
        return [ctx.build.sext(value, accumulator) for value in ctx[tensor]]
    return convert_floats(ctx, ctx[tensor], source, result)
