"""Loads and stores of global memory, through pointers or through a buffer resource.

A pointer access is masked by a branch, a buffer access by an offset beyond the buffer.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any

from llvmlite import ir

from amdgl.analysis.plans.global_access import plan_global_access
from amdgl.dialects import amdg, tt
from amdgl.lowering.builder.values import I32, VOID, Value, bits_of, stored_type, vector_type
from amdgl.lowering.context import Context, lowers
from amdgl.lowering.memory.buffer_resource import BufferOp, BufferWindow
from amdgl.lowering.types import llvm_types, scalar_type

Registers = tuple[int, ...]

_VOLATILE_MODIFIERS = ("cv", "wt")


def vectors_by_mask(
    ctx: Context, op: Any, allowed: Value | None = None, max_bits: int = 128
) -> dict[Value, list[Registers]]:
    """The op's vectors, under the condition on which a thread moves them."""
    masks = ctx[op.mask] if getattr(op, "mask", None) else None
    groups: dict[Value, list[Registers]] = defaultdict(list)
    for registers in plan_global_access(ctx.axis, op, max_bits).vectors:
        groups[ctx.build.all_of(allowed, masks[registers[0]] if masks else None)].append(registers)
    return groups


def raw_type(element: ir.Type, count: int) -> ir.Type:
    """The integers that carry a vector through a buffer instruction."""
    bits = bits_of(stored_type(element)) * count
    return vector_type(I32, bits // 32) if bits >= 32 else ir.IntType(bits)


def _to_memory(ctx: Context, values: Sequence[Value], registers: Registers) -> Value:
    parts = [ctx.build.to_stored(values[each]) for each in registers]
    return ctx.build.pack(parts, raw_type(values[0].type, len(registers)))


def _from_memory(ctx: Context, raw: Value, element: ir.Type) -> list[Value]:
    return [ctx.build.from_stored(each, element) for each in ctx.build.unpack(raw, stored_type(element))]


def _others(ctx: Context, op: tt.LoadOp | amdg.BufferLoadOp) -> list[Value]:
    return ctx[op.other] if op.other else [ctx.build.const(type, 0) for type in llvm_types(op.result.type)]


def _only_writer(ctx: Context, op: tt.StoreOp | amdg.BufferStoreOp) -> Value:
    """Lanes that repeat each other store the same bytes at the same moment, so only waves are chosen."""
    _, warps, ctas = ctx.repeats(op.value.type)
    return ctx.is_first(0, warps, 0 if getattr(op, "ignore_cta", False) else ctas)


def _hints(ctx: Context, op: tt.LoadOp | tt.StoreOp) -> dict[str, Any]:
    modifier, is_load = op.cache_policy.modifier, isinstance(op, tt.LoadOp)
    streams = modifier in ("cs", *_VOLATILE_MODIFIERS) or (is_load and modifier == "cg")
    return {
        "volatile": modifier in _VOLATILE_MODIFIERS or getattr(op, "is_volatile", False),
        "metadata": {"nontemporal": ctx.build.function.module.add_metadata([I32(1)])} if streams else None,
    }


@lowers(tt.LoadOp)
def lower_load(ctx: Context, op: tt.LoadOp) -> None:
    build, pointers, element, hints = ctx.build, ctx[op.ptr], scalar_type(op.result.type), _hints(ctx, op)

    def load(vectors: list[Registers]) -> list[Value]:
        once = partial(build.load, raw_type(element, len(vectors[0])), **hints)
        return list(map(once if hints["volatile"] else cache(once), (pointers[each[0]] for each in vectors)))

    others, loaded = _others(ctx, op), dict[int, Value]()
    for mask, vectors in vectors_by_mask(ctx, op).items():
        otherwise = [_to_memory(ctx, others, registers) for registers in vectors]
        for registers, raw in zip(vectors, build.guarded(mask, partial(load, vectors), otherwise)):
            loaded.update(zip(registers, _from_memory(ctx, raw, element)))
    ctx[op.result] = [loaded[register] for register in range(len(pointers))]


@lowers(tt.StoreOp)
def lower_store(ctx: Context, op: tt.StoreOp) -> None:
    pointers, values, hints = ctx[op.ptr], ctx[op.value], _hints(ctx, op)
    for mask, vectors in vectors_by_mask(ctx, op, _only_writer(ctx, op)).items():
        with ctx.build.when(mask):
            for registers in vectors:
                ctx.build.store(_to_memory(ctx, values, registers), pointers[registers[0]], **hints)


def buffer_operands(
    ctx: Context, op: BufferOp, groups: Mapping[Value, Sequence[Registers]], policy: int
) -> Iterator[tuple[Registers, Value, list[Value | int]]]:
    """Each vector with its mask, and the operands that end every raw buffer intrinsic: resource, offset,
    scalar offset and cache policy."""
    vectors, masks = zip(*((registers, mask) for mask in groups for registers in groups[mask]))
    window = BufferWindow.of(ctx, op, len(vectors[0]), is_masked=not all(mask.constant for mask in groups))
    offsets, scalar = window.offsets([ctx[op.offsets][registers[0]] for registers in vectors], masks)
    for registers, mask, offset in zip(vectors, masks, offsets):
        yield registers, mask, [window.resource, offset, scalar, policy]


@lowers(amdg.BufferLoadOp)
def lower_buffer_load(ctx: Context, op: amdg.BufferLoadOp) -> None:
    build, element = ctx.build, scalar_type(op.result.type)
    policy = ctx.target.cache_bits.of(op.cache_policy.modifier, is_load=True)
    others, zero, loaded = _others(ctx, op), build.const(element, 0), dict[int, Value]()
    load = cache(
        partial(build.intrinsic, "llvm.amdgcn.raw.ptr.buffer.load")
    )  # Registers may share an address.
    for registers, mask, operands in buffer_operands(ctx, op, vectors_by_mask(ctx, op), policy):
        raw = load(raw_type(element, len(registers)), *operands)
        if any(others[register] is not zero for register in registers):  # A masked lane reads zero.
            raw = build.select(mask, raw, _to_memory(ctx, others, registers))
        loaded.update(zip(registers, _from_memory(ctx, raw, element)))
    ctx[op.result] = [loaded[register] for register in range(len(others))]


@lowers(amdg.BufferStoreOp)
def lower_buffer_store(ctx: Context, op: amdg.BufferStoreOp) -> None:
    policy = ctx.target.cache_bits.of(op.cache_policy.modifier, is_load=False)
    groups = vectors_by_mask(ctx, op, _only_writer(ctx, op))
    for registers, _, operands in buffer_operands(ctx, op, groups, policy):
        raw = _to_memory(ctx, ctx[op.value], registers)
        ctx.build.intrinsic("llvm.amdgcn.raw.ptr.buffer.store", VOID, raw, *operands)
