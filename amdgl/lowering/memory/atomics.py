"""Atomics on global memory.

An ordering belongs to the whole program, not to the thread that performs the atomic. So a release first
gathers every wave's stores at a barrier, and after an acquire all waves meet again.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from llvmlite import ir
from xdsl.ir import Attribute

from amdgl.analysis.global_memory.effects import acquires, releases
from amdgl.analysis.plans.atomic import READ_MODIFY_WRITES, is_result_needed, shared_result_bytes
from amdgl.dialects import amdg, tt
from amdgl.dialects.queries import bit_width, element_type, error, layout_of
from amdgl.dialects.types import byte_width, is_tensor
from amdgl.layouts.algebra import Span
from amdgl.lowering.builder.values import BF16, F16, Value, bits_of, is_float
from amdgl.lowering.compute.lanes import Route, move
from amdgl.lowering.context import Context, lowers
from amdgl.lowering.memory.global_memory import Registers, buffer_operands, vectors_by_mask
from amdgl.lowering.types import scalar_type

SCOPES = {"cta": "workgroup", "gpu": "agent", "sys": ""}
_BUFFER_NAMES = {"xchg": "swap", "max": "smax", "min": "smin"}
_PCIE_ATOMICS = ("add", "xchg", "cmpswap")


def atomic_operation(op: Any) -> str:
    """LLVM's name for what the atomic does."""
    if isinstance(op, tt.AtomicCASOp | amdg.BufferAtomicCASOp):
        return "cmpswap"
    name = "xchg" if op.atomic_rmw_op == "exch" else op.atomic_rmw_op
    on_floats = is_float(scalar_type(op.result.type))
    if on_floats and name in ("add", "max", "min"):
        return f"f{name}"
    if name != "xchg" and on_floats != (name == "fadd"):
        raise error(op, f"an atomic '{name}' does not apply to {element_type(op.result.type)}")
    return name


def _operands(ctx: Context, op: Any, registers: Registers) -> list[Value]:
    """The new value and, for a swap, the expected one. Only arithmetic needs them as floats."""
    sources = [op.value if isinstance(op, amdg.BufferAtomicRMWOp) else op.val]
    sources += [op.cmp] if atomic_operation(op) == "cmpswap" else []
    vectors = [ctx.build.vector([ctx[source][register] for register in registers]) for source in sources]
    if atomic_operation(op) in ("cmpswap", "xchg"):
        return [ctx.build.bitcast(vector, ir.IntType(bits_of(vector.type))) for vector in vectors]
    return vectors


def _through_pointer(ctx: Context, op: Any, registers: Registers) -> Value:
    build, scope = ctx.build, SCOPES[op.scope]
    value, *expected = _operands(ctx, op, registers)
    if hasattr(op, "offsets"):
        pointer = build.advance(ctx.scalar(op.ptr), ctx[op.offsets][registers[0]], byte_width(op.result.type))
    else:
        pointer = ctx[op.ptr][registers[0]]
    if not expected:
        return build.atomic_rmw(atomic_operation(op), pointer, value, "monotonic", scope)
    return build.compare_exchange(pointer, expected[0], value, scope)


def _through_buffer(ctx: Context, op: Any, registers: Registers, mask: Value) -> Value:
    operands, operation = _operands(ctx, op, registers), atomic_operation(op)
    intrinsic = f"llvm.amdgcn.raw.ptr.buffer.atomic.{_BUFFER_NAMES.get(operation, operation)}"
    policy = ctx.target.cache_bits.atomic.get(op.scope, 0)
    ((_, _, place),) = buffer_operands(ctx, op, {mask: [registers]}, policy)
    return ctx.build.intrinsic(intrinsic, operands[0].type, *operands, *place)


def _has_buffer_instruction(ctx: Context, op: Any, count: int) -> bool:
    """If not, the atomic goes through a pointer, where LLVM makes a loop of whatever the target lacks."""
    if not hasattr(op, "offsets") or bit_width(op.result.type) * count < 32:
        return False
    operation = atomic_operation(op)
    if op.scope == "sys" or not ctx.target.has_host_atomics:
        return operation in _PCIE_ATOMICS
    if operation == "fadd":
        return str(element_type(op.result.type)) in ctx.target.buffer_float_adds
    return operation not in ("fmin", "fmax")


def _perform(ctx: Context, op: Any, performs: Value) -> list[Value]:
    build, element = ctx.build, scalar_type(op.result.type)
    in_pairs = element in (F16, BF16) and atomic_operation(op) == "fadd"
    results: dict[int, Value] = {}

    def each(atomic: Callable[..., Value], vectors: Sequence[Registers]) -> list[Value]:
        return [value for registers in vectors for value in build.unpack(atomic(ctx, op, registers), element)]

    for mask, vectors in vectors_by_mask(ctx, op, performs, 32 if in_pairs else bits_of(element)).items():
        registers = [register for vector in vectors for register in vector]
        if _has_buffer_instruction(ctx, op, len(vectors[0])):
            values = each(partial(_through_buffer, mask=mask), vectors)
        else:
            zeros = [build.const(element, 0)] * len(registers)
            values = build.guarded(mask, partial(each, _through_pointer, vectors), zeros)
        results.update(zip(registers, values))
    return [results[register] for register in range(len(results))]


def checked_repeats(ctx: Context, op: Any, type: Attribute) -> tuple[int, int, int]:
    """`ctx.repeats`, once it is sure that the first of the repeating threads holds each element once."""
    if is_tensor(type) and Span(filter(None, layout_of(type).register + layout_of(type).lane)).kernel:
        raise error(op, "the registers and lanes of an atomic overlap; convert it to a blocked layout")
    return ctx.repeats(type)


def share_result(ctx: Context, op: Any, values: list[Value]) -> list[Value]:
    """Hand what the threads that performed an atomic found to those that repeat them."""
    build, type = ctx.build, op.result.type
    lanes, warps, _ = ctx.repeats(type)
    if not shared_result_bytes(op):
        return [move(ctx, value, Route(keep=~lanes)) for value in values] if is_result_needed(op) else values
    offsets = [build.mul(index, byte_width(type)) for index in ctx.element_indices(type)]
    places = [ctx.lds_pointer(build.add(ctx.scratch(op), offset)) for offset in offsets]
    with build.when(ctx.is_first(lanes, warps)):
        for value, place in zip(values, places):
            build.store(value, place)
    ctx.barrier()
    return [build.load(value.type, place) for value, place in zip(values, places)]


def lower_in_order(ctx: Context, op: Any, perform: Callable[[Value], list[Value]]) -> None:
    """Surround an atomic with its ordering. `perform` takes the condition on which a thread does it."""
    lanes, warps, ctas = checked_repeats(ctx, op, getattr(op, "offsets", op.ptr).type)
    if releases(op):
        ctx.barrier(orders_global=True)
        ctx.build.fence("release", SCOPES[op.scope])
    values = perform(ctx.is_first(lanes, warps, ctas))
    if acquires(op):
        ctx.build.fence("acquire", SCOPES[op.scope])
    meets_to_share = warps and is_result_needed(op)
    must_meet = acquires(op) or isinstance(op, tt.AtomicPollOp)
    if must_meet and not meets_to_share:
        ctx.barrier()
    for result in op.results:
        ctx[result] = share_result(ctx, op, values)
    if must_meet:
        ctx.see_other_waves()


@lowers(*READ_MODIFY_WRITES)
def lower_atomic(ctx: Context, op: Any) -> None:
    if bit_width(op.result.type) < 8 or (bit_width(op.result.type) == 8 and atomic_operation(op) == "fadd"):
        raise error(op, f"there are no such atomics on {element_type(op.result.type)}")
    lower_in_order(ctx, op, partial(_perform, ctx, op))
