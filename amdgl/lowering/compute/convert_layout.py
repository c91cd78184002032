"""Changes a tensor's layout, in the way that its plan chose.

The scratch is the op's own from its first store to its last load, so the only barriers here are those
between its own stores and loads.
"""

from collections.abc import Sequence

from llvmlite import ir

from amdgl.analysis.plans.convert import (
    Conversion,
    RegisterTable,
    Rename,
    Shuffle,
    Swaps,
    ThroughLds,
    conversion_scratch,
    plan_convert_op,
)
from amdgl.dialects import amdg, ttg
from amdgl.layouts.algebra import Bases
from amdgl.lowering.builder.values import Value, bits_of, stored_type
from amdgl.lowering.compute import lanes
from amdgl.lowering.context import Context, lowers
from amdgl.lowering.memory.shared_memory import SharedView


@lowers(ttg.ConvertLayoutOp, amdg.InThreadTransposeOp)
def lower_convert_layout(ctx: Context, op: ttg.ConvertLayoutOp | amdg.InThreadTransposeOp) -> None:
    plan = plan_convert_op(op)
    ctx[op.result] = convert(ctx, plan, ctx[op.src], ctx.scratch(op) if conversion_scratch(plan) else None)


def convert(
    ctx: Context, plan: Conversion, values: Sequence[Value], scratch: Value | None = None
) -> list[Value]:
    """The registers in the new layout. `scratch` addresses `conversion_scratch(plan)` bytes of LDS."""
    build, element = ctx.build, values[0].type
    if isinstance(plan, Rename):
        return [values[source] for source in plan.sources]
    if isinstance(plan, ThroughLds):
        assert scratch is not None
        return _through_lds(ctx, plan, values, scratch)
    stored = [build.to_stored(value) for value in values]
    word_type = ir.IntType(bits_of(stored_type(element)) * len(plan.words.source[0]))
    words = [build.pack([stored[register] for register in word], word_type) for word in plan.words.source]
    words = _swap(ctx, plan, words) if isinstance(plan, Swaps) else _shuffle(ctx, plan, words)
    moved = _ungroup(plan.words.result, [build.unpack(word, stored_type(element)) for word in words])
    return [build.from_stored(value, element) for value in moved]


def _ungroup(table: RegisterTable, groups: Sequence[Sequence[Value]]) -> list[Value]:
    placed = {register: value for row, group in zip(table, groups) for register, value in zip(row, group)}
    return [placed[register] for register in range(len(placed))]


def _swap(ctx: Context, plan: Swaps, words: list[Value]) -> list[Value]:
    for word_bit, lane_bit in plan.swaps:
        for low in range(len(words)):
            if not low & word_bit:
                high = low | word_bit
                words[low], words[high] = lanes.exchange(ctx, words[low], words[high], lane_bit)
    return [words[source] for source in plan.sources]


def _shuffle(ctx: Context, plan: Shuffle, words: list[Value]) -> list[Value]:
    words = _reorder(ctx, words, plan.before)
    if plan.lane is None:
        received = [lanes.shuffle_xor(ctx, words[word], flip) for word, flip in plan.steps]
    else:
        first = ctx.apply_to_thread(plan.lane)
        received = [lanes.shuffle(ctx, words[word], ctx.build.xor(first, flip)) for word, flip in plan.steps]
    return _reorder(ctx, received, plan.after)


def _reorder(ctx: Context, words: list[Value], bases: Bases) -> list[Value]:
    """Word n becomes word `n ^ apply(bases, thread)`. Each distinct basis takes one select a word."""
    for flip in dict.fromkeys(filter(None, bases)):
        is_flipped = ctx.build.icmp("ne", ctx.apply_to_thread([int(basis == flip) for basis in bases]), 0)
        words = [
            ctx.build.select(is_flipped, words[number ^ flip], word) for number, word in enumerate(words)
        ]
    return words


def _through_lds(ctx: Context, plan: ThroughLds, values: Sequence[Value], scratch: Value) -> list[Value]:
    def synchronize() -> None:
        if plan.crosses_waves:
            ctx.barrier()
        else:  # A wave's LDS instructions run in order, so only the compiler needs telling.
            ctx.build.fence("acq_rel", "wavefront", only_lds=True)

    view = SharedView.of_scratch(ctx, plan.store, scratch)
    loaded: list[list[Value]] = []
    for registers in plan.rounds.source:
        if loaded:
            synchronize()
        view.store(plan.store, [values[register] for register in registers])
        synchronize()
        loaded.append(view.load(plan.load, values[0].type))
    return _ungroup(plan.rounds.result, loaded)
