"""Moves values of any type between the lanes of a wave, by the cheapest instruction that the target has.

All lanes must be active. A move that is known when compiling is a `Route`. From the cheapest, the ways are:
DPP, which LLVM folds into the instruction that uses the value; a lane read or a permlane, one VALU
instruction; and `ds_swizzle` or `ds_bpermute`, which go through the LDS crossbar and need a wait.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypeAlias

from llvmlite import ir

from amdgl.layouts.algebra import images, set_bits
from amdgl.lowering.builder.values import I1, I32, Value, bits_of
from amdgl.lowering.context import Context
from amdgl.targets import Target

ROW = 16
"""DPP moves values within rows of this many lanes."""


@dataclass(frozen=True)
class Route:
    """Lane l takes the value of lane `((l & keep) ^ flip) + step`.

    Only the lanes whose bits are set in `receivers` need it; the others get an unspecified value.
    """

    keep: int = -1
    flip: int = 0
    step: int = 0
    receivers: int = -1

    def source(self, lane: int) -> int:
        return ((lane & self.keep) ^ self.flip) + self.step


def move(ctx: Context, value: Value, route: Route) -> Value:
    way = _cheapest_way(ctx.target, route)
    return _by_words(ctx, value, lambda word: way.emit(ctx, word))


def cost(target: Target, route: Route) -> int:
    """A rough price of moving 32 bits: 0 for no move, 1 for DPP, up to 8 for `ds_bpermute`."""
    return _cheapest_way(target, route).cost


def shuffle_xor(ctx: Context, value: Value, mask: int) -> Value:
    """The value of lane `lane ^ mask`."""
    return move(ctx, value, Route(flip=mask))


def shuffle(ctx: Context, value: Value, source: Value | int) -> Value:
    """The value of lane `source`, an `i32` that may differ from lane to lane."""
    source = ctx.build.i32(source)
    if source is ctx.lane:
        return value
    if source.constant is not None:
        return read_lane(ctx, value, source)
    address = ctx.build.shl(source, 2)
    return _by_words(ctx, value, lambda word: _call(ctx, "ds.bpermute", address, word))


def read_lane(ctx: Context, value: Value, lane: Value | int) -> Value:
    """The value of one lane, in scalar registers. `lane` must be the same in all lanes."""
    return _by_words(ctx, value, lambda word: _call(ctx, "readlane", word, lane))


def uniform(ctx: Context, value: Value) -> Value:
    """Tell LLVM that all lanes hold the same value, so that it keeps it in scalar registers."""
    return _by_words(ctx, value, lambda word: _call(ctx, "readfirstlane", word))


def ballot(ctx: Context, condition: Value) -> Value:
    """An integer as wide as the wave, with the bits of the lanes where `condition` holds."""
    return ctx.build.intrinsic("llvm.amdgcn.ballot", ir.IntType(ctx.target.wave_size), condition)


def exchange(ctx: Context, first: Value, second: Value, distance: int) -> tuple[Value, Value]:
    """Transpose a register bit with the lane bit `distance`.

    Lanes with that bit clear get (their `first`, their partner's `first`); the others get (their partner's
    `second`, their `second`).
    """
    build = ctx.build
    if distance in ctx.target.permlane_swap_sizes:
        pairs = [_swap(ctx, *words, distance) for words in zip(to_words(ctx, first), to_words(ctx, second))]
        low, high = (from_words(ctx, list(words), first.type) for words in zip(*pairs))
        return low, high
    is_low = build.icmp("eq", build.and_(ctx.lane, distance), 0)
    if cost(ctx.target, Route(flip=distance)) == _DPP:  # each move folds into its select
        from_first, from_second = (shuffle_xor(ctx, value, distance) for value in (first, second))
    else:
        from_first = from_second = shuffle_xor(ctx, build.select(is_low, second, first), distance)
    return build.select(is_low, first, from_second), build.select(is_low, from_first, second)


def pair_up(ctx: Context, value: Value, mask: int, alike: int = 0) -> tuple[Value, Value]:
    """The lane's own value and that of lane `lane ^ mask`, in either order.

    Lanes that differ only in the bits of `alike` hold the same value, so any of them can be the partner.
    """
    mask = _cheapest_mask(ctx.target, mask, alike)
    if mask in ctx.target.permlane_swap_sizes and not ctx.target.has_permlanex16:
        return exchange(ctx, value, value, mask)
    return value, shuffle_xor(ctx, value, mask)


@cache
def _cheapest_mask(target: Target, mask: int, alike: int) -> int:
    detours = images(set_bits(alike))
    return min((mask ^ detour for detour in detours), key=lambda flip: cost(target, Route(flip=flip)))


# Values as 32-bit words


def _by_words(ctx: Context, value: Value, move_word: Callable[[Value], Value]) -> Value:
    if value.is_constant:
        return value
    return from_words(ctx, [move_word(word) for word in to_words(ctx, value)], value.type)


def to_words(ctx: Context, value: Value) -> list[Value]:
    build, bits = ctx.build, bits_of(value.type)
    if bits >= 32:
        return build.unpack(value, I32)
    integer = build.bitcast(value, ir.IntType(bits))
    if bits < 8:
        return [build.zext(integer, I32)]
    # Unlike an extension, leaving the upper bits undefined costs no instruction.
    undefined = build.literal(integer.type, "undef")
    return [build.pack([integer] + [undefined] * (32 // bits - 1), I32)]


def from_words(ctx: Context, words: list[Value], type: ir.Type) -> Value:
    build, bits = ctx.build, bits_of(type)
    if bits >= 32:
        return build.pack(words, type)
    if type == I1:
        return build.icmp("ne", words[0], 0)
    return build.bitcast(build.zext(words[0], ir.IntType(bits)), type)


def _call(ctx: Context, name: str, *arguments: Value | int) -> Value:
    return ctx.build.intrinsic(f"llvm.amdgcn.{name}", I32, *arguments, pure=True)


def _swap(ctx: Context, first: Value, second: Value, distance: int) -> tuple[Value, Value]:
    name, type = f"llvm.amdgcn.permlane{distance}.swap", ir.LiteralStructType([I32, I32])
    both = ctx.build.intrinsic(name, type, first, second, False, False, pure=True)
    return ctx.build.extract(both, 0), ctx.build.extract(both, 1)


# Choosing an instruction

_DPP, _VALU, _SWAP_AND_SELECT, _SWIZZLE, _BPERMUTE = 1, 3, 4, 6, 8
_Sources: TypeAlias = dict[int, int]
"""The source of each lane that needs a value."""


class _Way(NamedTuple):
    cost: int
    emit: Callable[[Context, Value], Value]


@cache
def _cheapest_way(target: Target, route: Route) -> _Way:
    lanes = range(target.wave_size)
    sources = {lane: route.source(lane) for lane in lanes if route.receivers >> lane & 1}
    return next(_ways(target, route, {lane: source for lane, source in sources.items() if source in lanes}))


def _ways(target: Target, route: Route, sources: _Sources) -> Iterator[_Way]:
    """The ways that serve every receiver, cheapest first."""
    distances = {lane ^ source for lane, source in sources.items()}
    if distances <= {0}:
        yield _Way(0, lambda ctx, word: word)
    for control in _dpp_controls(target, sources):
        yield _Way(_DPP, _dpp(control))
    if len(set(sources.values())) == 1:
        yield _Way(_VALU, lambda ctx, word: _call(ctx, "readlane", word, min(sources.values())))
    distance = min(distances) if len(distances) == 1 else None
    if distance is not None and distance < ROW:
        mirror = 7 if distance < 8 else 8 if distance < 12 else 15
        yield _Way(2 * _DPP, lambda ctx, word: _xor_twice(ctx, word, mirror, distance ^ mirror))
    rows = {each // ROW for each in distances}
    if target.has_permlanex16 and len(rows) == 1 and (columns := _pattern(sources, ROW)):
        yield _Way(_VALU, _permlane("permlanex16" if rows == {1} else "permlane16", columns))
    if distance in target.permlane_swap_sizes:
        yield _Way(_SWAP_AND_SELECT, lambda ctx, word: _swap_with_self(ctx, word, min(distances)))
    if route.step == 0 and max(distances) < 32:
        pattern = route.keep & 31 | (route.flip & 31) << 10
        yield _Way(_SWIZZLE, lambda ctx, word: _call(ctx, "ds.swizzle", word, pattern))
    yield _Way(_BPERMUTE, lambda ctx, word: shuffle(ctx, word, _source_lane(ctx, route)))


def _source_lane(ctx: Context, route: Route) -> Value:
    """`ds_bpermute` wraps around, so a source outside the wave is harmless."""
    build = ctx.build
    return build.add(build.xor(build.and_(ctx.lane, route.keep), route.flip), route.step)


def _pattern(sources: _Sources, period: int) -> list[int] | None:
    """Where each lane of a group of `period` reads in its source's group, if all groups agree."""
    pattern = {lane % period: source % period for lane, source in sources.items()}
    if any(pattern[lane % period] != source % period for lane, source in sources.items()):
        return None
    return [pattern.get(lane, lane) for lane in range(period)]


def _in_row(column: Callable[[int, int], int]) -> Callable[[int, int], int | None]:
    def source(lane: int, amount: int) -> int | None:
        found = column(lane % ROW, amount)
        return lane - lane % ROW + found if found in range(ROW) else None

    return source


# The first code of each DPP control, its amounts, and the lane that a lane reads.
_DPP_CONTROLS: dict[str, tuple[int, range, Callable[[int, int], int | None]]] = {
    "row_shl": (0x100, range(1, ROW), _in_row(lambda column, amount: column + amount)),
    "row_shr": (0x110, range(1, ROW), _in_row(lambda column, amount: column - amount)),
    "row_ror": (0x120, range(1, ROW), _in_row(lambda column, amount: (column - amount) % ROW)),
    "row_mirror": (0x140, range(1), lambda lane, _: lane ^ 15),
    "row_half_mirror": (0x141, range(1), lambda lane, _: lane ^ 7),
    "row_share": (0x150, range(ROW), _in_row(lambda _, amount: amount)),  # also called row_newbcast
    "row_xmask": (0x160, range(1, ROW), lambda lane, amount: lane ^ amount),
    "wave_shl": (0x130, range(1), lambda lane, _: lane + 1),
    "wave_shr": (0x138, range(1), lambda lane, _: lane - 1),
    "row_bcast15": (0x142, range(1), lambda lane, _: lane - lane % ROW - 1),
    "row_bcast31": (0x143, range(1), lambda lane, _: 31 if lane >= 32 else None),
}


def _dpp_controls(target: Target, sources: _Sources) -> Iterator[int]:
    if all(lane ^ source < 4 for lane, source in sources.items()) and (quad := _pattern(sources, 4)):
        yield sum(source << 2 * lane for lane, source in enumerate(quad))
    for first, amounts, reads in (_DPP_CONTROLS[name] for name in target.dpp_controls):
        for amount in amounts:
            if all(reads(lane, amount) == source for lane, source in sources.items()):
                yield first + amount


def _dpp(control: int) -> Callable[[Context, Value], Value]:
    every_row = every_bank = 0xF
    return lambda ctx, word: _call(
        ctx, "update.dpp", ctx.build.poison(I32), word, control, every_row, every_bank, True
    )


def _xor_twice(ctx: Context, word: Value, first: int, second: int) -> Value:
    return shuffle_xor(ctx, shuffle_xor(ctx, word, first), second)


def _permlane(name: str, columns: list[int]) -> Callable[[Context, Value], Value]:
    selects = sum(column << 4 * lane for lane, column in enumerate(columns))
    return lambda ctx, word: _call(
        ctx, name, ctx.build.poison(I32), word, selects, selects >> 32, True, False
    )


def _swap_with_self(ctx: Context, word: Value, distance: int) -> Value:
    low, high = _swap(ctx, word, word, distance)
    return ctx.build.select(ctx.build.icmp("eq", ctx.build.and_(ctx.lane, distance), 0), high, low)
