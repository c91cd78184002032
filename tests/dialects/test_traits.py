"""An op gets barriers, liveness, wait counts, global ordering, layouts and notes from what it declares."""

import re

import numpy as np
import pytest
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, irdl_op_definition, operand_def, traits_def
from xdsl.traits import MemoryEffectKind, Pure, get_effects

import amdgl
from amdgl.analysis.axis import AxisAnalysis
from amdgl.dialects import kinds
from amdgl.dialects.effects import Async, NoAccess, Queue, Reads, ViewOf, Writes, declared_effects
from amdgl.dialects.fields import Operand, Result
from amdgl.dialects.op import Op, dialect
from amdgl.dialects.queries import layout_of
from amdgl.dialects.registry import OPS
from amdgl.dialects.traits import AxisTransfer, SameLayout, Scratch
from amdgl.dialects.types import TOKEN
from amdgl.lowering.builder.values import F32, VOID
from amdgl.plugins import context_with

SIZE = 512


def slots(ctx, start, tensor, flip=0):
    """A pointer for each of the thread's elements into an array of f32 in LDS."""
    build, indices = ctx.build, ctx.element_indices(tensor.type)
    return [ctx.lds_pointer(build.add(start, build.mul(build.xor(each, flip), 4))) for each in indices]


class PutBackwardOp(Op):
    name = "my.put_backward"
    traits = traits_def(Writes("dst"))
    syntax = "$src , $dst attrs : type(src) , type(dst)"
    src = Operand()
    dst = Operand()


@amdgl.lowers(PutBackwardOp)
def lower_put_backward(ctx, op):
    for value, slot in zip(ctx[op.src], slots(ctx, ctx[op.dst][0], op.src, SIZE - 1)):
        ctx.build.store(value, slot)


class GetOp(Op):
    name = "my.get"
    traits = traits_def(Reads("src", elementwise=True))
    syntax = "$src attrs : type(src) -> type(result)"
    src = Operand()
    result = Result()


class SilentGetOp(Op):
    name = "my.silent_get"
    syntax = GetOp.syntax
    src = Operand()
    result = Result()


@amdgl.lowers(GetOp, SilentGetOp)
def lower_get(ctx, op):
    ctx[op.result] = [ctx.build.load(F32, slot) for slot in slots(ctx, ctx[op.src][0], op.result)]


class BackHalfOp(Op):
    name = "my.back_half"
    traits = traits_def(ViewOf("src"))
    syntax = GetOp.syntax
    src = Operand()
    result = Result()


@amdgl.lowers(BackHalfOp)
def lower_back_half(ctx, op):
    start, origin = ctx[op.src]
    ctx[op.result] = [ctx.build.add(start, 4 * SIZE), origin]


class StoreBackwardOp(Op):
    name = "my.store_backward"
    traits = traits_def(Writes("base"), SameLayout())
    syntax = "$src , $base attrs : type(src) , type(base)"
    src = Operand()
    base = Operand()


@amdgl.lowers(StoreBackwardOp)
def lower_store_backward(ctx, op):
    for value, index in zip(ctx[op.src], ctx.element_indices(op.src.type)):
        ctx.build.store(value, ctx.build.advance(ctx.scalar(op.base), ctx.build.xor(index, SIZE - 1), 4))


class FetchOp(Op):
    name = "my.fetch"
    traits = traits_def(
        Reads("src", elementwise=True),
        Writes("dst", elementwise=True),
        Async(Queue.COPY, instructions=lambda op: layout_of(op.src.type).num_registers),
    )
    syntax = "$src , $dst attrs : type(src) , type(dst)"
    src = Operand()
    dst = Operand()
    token = Result(like=lambda op: TOKEN)


@amdgl.lowers(FetchOp)
def lower_fetch(ctx, op):
    for pointer, slot in zip(ctx[op.src], slots(ctx, ctx[op.dst][0], op.src)):
        ctx.build.intrinsic("llvm.amdgcn.global.load.async.to.lds.b32", VOID, pointer, slot, 0, 0)
    ctx[op.token] = []


class ReverseOp(Op):
    name = "my.reverse"
    traits = traits_def(
        Pure(),
        SameLayout(),
        Scratch(lambda op: 4 * SIZE),
        AxisTransfer(lambda op, src: src.with_axes([(1, src.common_divisor, src.constancy[0])])),
    )
    syntax = "$src attrs : type(src)"
    src = Operand()
    result = Result(like=lambda op: op.src.type)


@amdgl.lowers(ReverseOp)
def lower_reverse(ctx, op):
    for value, slot in zip(ctx[op.src], slots(ctx, ctx.scratch(op), op.src, SIZE - 1)):
        ctx.build.store(value, slot)
    ctx.barrier()
    ctx[op.result] = [ctx.build.load(F32, slot) for slot in slots(ctx, ctx.scratch(op), op.src)]


MY = dialect("my", globals())
OPTIONS = {"arch": "gfx1250", "pipeline": amdgl.Pipeline().with_dialects(MY)}
LAYOUTS = """
#b = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#s = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250"}"""
TYPES = {
    "BUFFER": f"!ttg.memdesc<{SIZE}xf32, #s, #ttg.shared_memory, mutable>",
    "DOUBLE": f"!ttg.memdesc<{2 * SIZE}xf32, #s, #ttg.shared_memory, mutable>",
    "VALUES": f"tensor<{SIZE}xf32, #b>",
    "POINTERS": f"tensor<{SIZE}x!tt.ptr<f32>, #b>",
    "INDICES": f"tensor<{SIZE}xi32, #b>",
}
X = np.arange(SIZE, dtype="f4")


def kernel(body, has_layouts=True):
    """The body makes `%y` from the array `%x`, which is at `%p` and `%pointers`."""
    text = f"""{LAYOUTS if has_layouts else "module"} {{
      tt.func @k(%p: !tt.ptr<f32> {{tt.divisibility = 16 : i32}}) {{
        %range = tt.make_range {{start = 0 : i32, end = {SIZE} : i32}} : INDICES
        %base = tt.splat %p : !tt.ptr<f32> -> POINTERS
        %pointers = tt.addptr %base, %range : POINTERS, INDICES
        %x = tt.load %pointers : POINTERS
        {body}
        tt.store %pointers, %y : POINTERS
        tt.return
      }}
    }}"""
    text = re.sub("|".join(TYPES), lambda name: TYPES[name[0]], text)
    return text if has_layouts else text.replace(", #b>", ">")


def run(text):
    """The simulator raises on any race."""
    array = X.copy()
    amdgl.simulate(amdgl.compile(text, **OPTIONS), 1, array)
    return array


def notes(text, kind):
    return [note for note in amdgl.explain(text, **OPTIONS).notes if note.kind == kind]


def test_a_store_through_a_view_is_published_and_keeps_its_buffer_alive():
    text = kernel("""
        %whole = ttg.local_alloc : () -> DOUBLE
        %half = my.back_half %whole : DOUBLE -> BUFFER
        my.put_backward %x, %half : VALUES, BUFFER
        %first = ttg.local_alloc %x : (VALUES) -> BUFFER
        %second = ttg.local_alloc %x : (VALUES) -> BUFFER
        %a = ttg.local_load %first : BUFFER -> VALUES
        %b = ttg.local_load %second : BUFFER -> VALUES
        %slice = ttg.memdesc_subslice %whole[512] : DOUBLE -> SLICE
        %c = ttg.local_load %slice : SLICE -> VALUES
        %product = arith.mulf %a, %b : VALUES
        %y = arith.addf %product, %c : VALUES""").replace("SLICE", TYPES["BUFFER"][:-1] + ", 1024>")
    assert (run(text) == X * X + X[::-1]).all()
    assert [note.summary for note in notes(text, "memory")] == ["my.put_backward: LDS write"]
    assert "my.put_backward" in [note.facts["earlier"]["op"] for note in notes(text, "barrier")]


@pytest.mark.parametrize(("op", "barriers"), [("my.get", 0), ("my.silent_get", 2)])
def test_an_op_that_says_nothing_counts_as_a_write_by_any_wave(op, barriers):
    text = kernel(f"""
        %buffer = ttg.local_alloc %x : (VALUES) -> BUFFER
        %a = {op} %buffer : BUFFER -> VALUES
        %b = ttg.local_load %buffer : BUFFER -> VALUES
        %y = arith.addf %a, %b : VALUES""")
    assert sum(not note.facts["wave_only"] for note in notes(text, "barrier")) == barriers
    assert (run(text) == 2 * X).all()


def test_a_global_store_is_ordered_with_the_accesses_of_other_waves():
    text = kernel("""
        my.store_backward %x, %p : VALUES, !tt.ptr<f32>
        %again = tt.load %pointers : POINTERS
        %y = arith.subf %again, %x : VALUES""")
    ordered = [(note.facts["earlier"]["op"], note.facts["later"]["op"]) for note in notes(text, "barrier")]
    assert ordered == [("tt.load", "my.store_backward"), ("my.store_backward", "tt.load")]
    assert (run(text) == X[::-1] - X).all()


def test_a_wait_counts_the_instructions_of_a_copy():
    text = kernel("""
        %first = ttg.local_alloc : () -> BUFFER
        %second = ttg.local_alloc : () -> BUFFER
        %t0 = my.fetch %pointers, %first : POINTERS, BUFFER
        %g0 = ttg.async_commit_group
        %t1 = my.fetch %pointers, %second : POINTERS, BUFFER
        %g1 = ttg.async_commit_group
        %w0 = ttg.async_wait {num = 1 : i32}
        %a = ttg.local_load %first : BUFFER -> VALUES
        %w1 = ttg.async_wait {num = 0 : i32}
        %b = ttg.local_load %second : BUFFER -> VALUES
        %y = arith.mulf %a, %b : VALUES""")
    assert [note.facts["instructions"] for note in notes(text, "wait")] == [4, 0]
    assert (run(text) == X * X).all()


def test_an_op_gets_scratch_and_the_layout_of_its_neighbours():
    text = kernel(
        """
        %once = my.reverse %x : VALUES
        %square = arith.mulf %once, %once : VALUES
        %twice = my.reverse %square : VALUES
        %y = arith.addf %twice, %once : VALUES""",
        has_layouts=False,
    )
    ttgir = amdgl.compile_to("ttgir", text, **OPTIONS)
    assert "sizePerThread = [4]" in ttgir and "convert_layout" not in ttgir
    assert (run(text) == X * X + X[::-1]).all()


def find(body, kind):
    module = amdgl.parse(kernel(body), context=context_with([MY]))
    return module, next(op for op in module.walk() if isinstance(op, kind))


def test_axis_analysis_uses_the_declared_transfer_function():
    body = """
        %eight = arith.constant dense<8> : INDICES
        %scaled = arith.muli %range, %eight : INDICES
        %backward = my.reverse %scaled : INDICES
        %y = arith.sitofp %backward : INDICES to VALUES"""
    module, op = find(body, ReverseOp)
    assert AxisAnalysis(module)[op.result].divisibility == (8,)


def test_xdsls_effects_follow():
    body = """
        %buffer = ttg.local_alloc : () -> BUFFER
        %token = my.fetch %pointers, %buffer : POINTERS, BUFFER
        %y = my.get %buffer : BUFFER -> VALUES"""
    found = [{each.kind for each in get_effects(find(body, op)[1])} for op in (GetOp, FetchOp)]
    assert found == [{MemoryEffectKind.READ}, {MemoryEffectKind.READ, MemoryEffectKind.WRITE}]


@pytest.mark.parametrize(("field", "message"), [("dest", "no such field"), ("src", "must be a memdesc")])
@pytest.mark.parametrize("is_stock", [False, True])
def test_an_effect_on_the_wrong_field_is_refused(field, message, is_stock):
    class OwnOp(Op):
        name = "bad.put"
        traits = traits_def(Writes(field))
        src = Operand()

    @irdl_op_definition
    class StockOp(IRDLOperation):
        name = "bad.put"
        traits = traits_def(Writes(field))
        src = operand_def()

    pipeline = amdgl.Pipeline().with_dialects(Dialect("bad", [StockOp if is_stock else OwnOp]))
    with pytest.raises(amdgl.CompileError, match=message):
        amdgl.compile(
            kernel('"bad.put"(%x) : (VALUES) -> ()\n%y = arith.negf %x : VALUES'), pipeline=pipeline
        )


def memory_fields(op):
    names = ("a pointer", "a memdesc", "a tensor descriptor", "a tensor of pointers")
    return {each.name for each in op.operand_fields if each.kind.description.startswith(names)}


@pytest.mark.parametrize("op", list(filter(memory_fields, OPS.values())), ids=lambda op: op.name)
def test_an_op_that_takes_memory_says_what_it_does_there(op):
    if op.has_trait(Pure):
        assert op.has_trait(ViewOf) == any(each.kind is kinds.MEMDESC for each in op.operand_fields)
    else:
        assert op.has_trait(NoAccess) or memory_fields(op) <= {each.field for each in declared_effects(op)}
