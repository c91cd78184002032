"""What the corpus does not show: edge values, late copies, programs that wait, errors, and watching."""

import threading

import ml_dtypes
import numpy as np
import pytest
from xdsl.interpreter import InterpreterFunctions, impl, impl_external, register_impls

import amdgl
from amdgl import gluon
from amdgl.dialects import arith, tt
from amdgl.gluon import language as gl
from amdgl.gluon.language.amd.gfx1250 import async_copy, lds_barrier
from amdgl.interpreter.warps import MEANINGS
from amdgl.lowering import context, module, refusals

LAYOUT = gl.constexpr(gl.BlockedLayout([1], [32], [4], [0]))
SHARED = gl.constexpr(gl.SwizzledSharedLayout(1, 1, 1, [0]))


def kernel(body, parameters="%p: !tt.ptr<i32>"):
    """The body starts at line 5."""
    return f"""tt.func public @k({parameters}) {{
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %id = tt.get_program_id x : i32
      {body}
      tt.return
    }}"""


def test_every_op_that_is_compiled_is_interpreted():
    amdgl.interpret(kernel(""), 1, None)
    module.import_lowerings()
    compiled = {op for op, lower in context._LOWERINGS.items() if lower is not refusals.refuse}
    assert len(compiled) > 150
    assert not [op.name for op in compiled - MEANINGS.keys() if op.__module__.startswith("amdgl.")]


TYPES = {"i1": bool, "i8": np.int8, "i32": np.int32, "i64": np.int64, "f16": np.float16, "f32": np.float32}
TYPES |= {"f64": np.float64, "bf16": ml_dtypes.bfloat16, "f8E4M3FN": ml_dtypes.float8_e4m3fn}
TYPES |= {"f8E5M2": ml_dtypes.float8_e5m2}


@pytest.mark.parametrize(
    "op, given, operands, result, wanted",
    [
        ("arith.divsi %0, %1 : i32", "i32", [-7, 2], "i32", -3),
        ("arith.remsi %0, %1 : i32", "i32", [-7, 2], "i32", -1),
        ("arith.ceildivsi %0, %1 : i32", "i32", [-7, -2], "i32", 4),
        ("arith.divui %0, %1 : i8", "i8", [-2, 2], "i8", 127),
        ("arith.shrui %0, %1 : i8", "i8", [-128, 7], "i8", 1),
        ("arith.addi %0, %1 : i1", "i1", [1, 1], "i1", 0),
        ("arith.cmpi slt, %0, %1 : i1", "i1", [1, 0], "i1", 1),
        ("arith.extsi %0 : i1 to i32", "i1", [1], "i32", -1),
        ("tt.mulhiui %0, %1 : i64", "i64", [-1, -1], "i64", -2),
        ("math.ctlz %0 : i8", "i8", [0], "i8", 8),
        ("arith.minnumf %0, %1 : f32", "f32", [0.0, -0.0], "f32", -0.0),
        ("arith.maxnumf %0, %1 : f32", "f32", [np.nan, 1], "f32", 1),
        ("arith.maximumf %0, %1 : f32", "f32", [1, np.nan], "f32", np.nan),
        ("arith.cmpf one, %0, %1 : f32", "f32", [np.nan, 1], "i1", 0),
        ("math.round %0 : f32", "f32", [-2.5], "f32", -3),
        ("math.fma %0, %1, %2 : f32", "f32", [1 + 2**-12, 1 + 2**-12, 2**-80], "f32", 1 + 2**-11 + 2**-23),
        ("math.fma %0, %1, %2 : f64", "f64", [1 + 2**-30, 1 - 2**-30, -1], "f64", -(2.0**-60)),
        ("math.fma %0, %1, %2 : f64", "f64", [1.5, -5e-324, 5e-324], "f64", -0.0),
        ("arith.truncf %0 : f64 to bf16", "f64", [1 + 2**-8 + 2**-40], "bf16", 1 + 2**-7),
        ("arith.truncf %0 : f32 to f16", "f32", [65520], "f16", np.inf),
        ("arith.sitofp %0 : i64 to bf16", "i64", [2**62 + 2**54 + 1], "bf16", 2.0**62 + 2.0**55),
        ("tt.fp_to_fp %0, rounding = rtz : f32 -> f16", "f32", [1e9], "f16", 65504),
        ("tt.fp_to_fp %0, rounding = rtne : f32 -> f8E4M3FN", "f32", [-1e9], "f8E4M3FN", -448),
        ("tt.fp_to_fp %0, rounding = rtne : f32 -> f8E5M2", "f32", [np.inf], "f8E5M2", np.inf),
    ],
)
def test_edge_values(op, given, operands, result, wanted):
    parameters = "".join(f", %{number}: {given}" for number in range(len(operands)))
    text = kernel(f"%r = {op}\n tt.store %p, %r : !tt.ptr<{result}>", f"%p: !tt.ptr<{result}>{parameters}")
    out = np.zeros(1, TYPES[result])
    amdgl.interpret(text, 1, out, *operands)
    assert out.tobytes() == np.array([wanted]).astype(out.dtype).tobytes()


@pytest.mark.parametrize("attributes, wanted", [("", 0), ("{amdgl.signed_offsets}", 5)])
def test_a_negative_buffer_offset_reaches_only_if_it_is_meant(attributes, wanted):
    text = kernel(f"""%offsets = arith.constant dense<-1> : tensor<1xi32>
      %second = tt.addptr %p, %one : !tt.ptr<i32>, i32
      %v = amdg.buffer_load %second[%offsets] {attributes} : !tt.ptr<i32> -> tensor<1xi32>""")
    assert amdgl.interpret(text, 1, np.int32([5, 6]), watch="v").value("v") == [wanted]


@gluon.jit
def two_copies(x, out, IN_FLIGHT: gl.constexpr):
    offsets = gl.arange(0, 128, LAYOUT)
    ring = gl.allocate_shared_memory(gl.float32, [2, 128], SHARED)
    for stage in gl.static_range(2):
        async_copy.global_to_shared(ring.index(stage), x + 128 * stage + offsets)
        async_copy.commit_group()
    async_copy.wait_group(IN_FLIGHT)
    for stage in gl.static_range(2):
        gl.store(out + 128 * stage + offsets, ring.index(stage).load(LAYOUT))


@pytest.mark.parametrize("after", [None, "tritonamdgpu-update-async-wait-count"])
@pytest.mark.parametrize("in_flight", [0, 1, 2])
def test_a_copy_lands_only_when_it_is_awaited(in_flight, after):
    x, out = np.ones((2, 128), np.float32), np.zeros((2, 128), np.float32)
    amdgl.interpret(two_copies, 1, x, out, in_flight, after=after)
    assert np.isnan(out).all(1).tolist() == [in_flight > 1, in_flight > 0]


@gluon.jit
def hand_over(buffer, barrier, x, out):
    buffer.store(gl.load(x + gl.arange(0, 128, LAYOUT)))
    lds_barrier.wait(lds_barrier.arrive(barrier))


@gluon.jit
def take_over(buffer, barrier, x, out):
    lds_barrier.wait(lds_barrier.arrive(barrier))
    gl.store(out + gl.arange(0, 128, LAYOUT), buffer.load(LAYOUT))


@gluon.jit
def partitions(x, out):
    barrier = gl.allocate_lds_barrier()
    lds_barrier.init(barrier)
    shared = gl.allocate_shared_memory(gl.float32, [128], SHARED), barrier, x, out
    gl.warp_specialize([(take_over, shared), (hand_over, shared)], [4])


def test_a_barrier_without_a_count_waits_for_every_partition_that_arrives():
    x, out = np.arange(128, dtype=np.float32), np.zeros(128, np.float32)
    amdgl.interpret(partitions, 1, x, out)
    np.testing.assert_array_equal(out, x)


WAITS_FOR_THE_NEXT = kernel("""%own = tt.addptr %p, %id : !tt.ptr<i32>, i32
      %next = tt.addptr %own, %one : !tt.ptr<i32>, i32
      %seen = scf.while () : () -> i32 {
        %v = tt.atomic_rmw add, acquire, gpu, %next, %zero : (!tt.ptr<i32>, i32) -> i32
        %again = arith.cmpi eq, %v, %zero : i32
        scf.condition(%again) %v : i32
      } do {
      ^bb0(%unused: i32):
        scf.yield
      }
      %more = arith.addi %seen, %one : i32
      tt.store %own, %more : !tt.ptr<i32>""")


def test_programs_wait_for_later_ones():
    flags = np.int32([0, 0, 0, 0, 1])
    amdgl.interpret(WAITS_FOR_THE_NEXT, 4, flags)
    assert flags.tolist() == [5, 4, 3, 2, 1]


def test_a_deadlock_is_located_and_leaves_no_thread(monkeypatch):
    monkeypatch.setattr("amdgl.interpreter.scheduler.MAX_FRUITLESS_POLLS", 20)
    threads = threading.active_count()
    with pytest.raises(amdgl.HazardError, match=r":8:\d+: deadlock: program .* polls memory"):
        amdgl.interpret(WAITS_FOR_THE_NEXT, 4, np.zeros(5, np.int32))
    assert threading.active_count() == threads


ASSEMBLY = '"v_nop" {constraints = "=v", packed_element = 1 : i32, pure = true} -> i32'
RANGE, PAIR = "%r = tt.make_range {start = 0 : i32, end = 2 : i32} : tensor<2xi32>", "tensor<2x!tt.ptr<i32>>"
LIBRARY_CALL = '%r = tt.extern_elementwise %id {libname = "", libpath = "", pure = true, symbol = "mine"}'


@pytest.mark.parametrize(
    "body, message",
    [
        (
            "%q = tt.addptr %p, %one : !tt.ptr<i32>, i32 %r = tt.load %q : !tt.ptr<i32>",
            "reads byte 4 of .*'p'",
        ),
        ("%r = arith.remui %one, %id : i32", "divides by zero, which is undefined"),
        ("%n = arith.constant 32 : i32 %r = arith.shrsi %one, %n : i32", "shifts by 32 bits or more"),
        ("%f = arith.constant 128.0 : f32 %r = arith.fptosi %f : f32 to i8", "the integer cannot hold"),
        (f"{RANGE} %q = tt.splat %p : !tt.ptr<i32> -> {PAIR} tt.store %q, %r : {PAIR}", "two values to one"),
        ("cf.br ^again ^again: cf.br ^again ^end:", "has not ended after 100 ops"),
        ("scf.for %i = %zero to %one step %id : i32 {}", "the step 0"),
        ('%no = arith.constant false tt.assert %no, "boom" : i1', "fails an assertion: boom"),
        ("%no = arith.constant false llvm.intr.assume %no : i1", "assumes something that is false"),
        (f"%r = tt.elementwise_inline_asm {ASSEMBLY}", "'tt.elementwise_inline_asm': inline assembly"),
        (f"{LIBRARY_CALL} : (i32) -> i32", "calls 'mine', which has no function"),
    ],
)
def test_an_error_is_located_and_changes_no_array(body, message):
    data = np.zeros(1, np.int32)
    with pytest.raises(amdgl.AmdglError, match=rf":5:\d+: .*program \(0, 0, 0\) .*{message}"):
        amdgl.interpret(kernel(f"tt.store %p, %one : !tt.ptr<i32> {body}"), 1, data, limit=100, strict=True)
    assert not data.any()


@pytest.mark.parametrize(
    "grid, arguments, keywords, message",
    [
        (1, [], {}, "takes 1 arguments; got 0"),
        (1, [np.zeros(1)], {}, "'p' must be an array of 32-bit integers"),
        (-1, [None], {}, "the grid must be"),
        (1, [None], {"watch": ["zer"]}, "no variable 'zer'; did you mean 'zero'"),
        (1, [None], {"watch": [99]}, "computes nothing at line 99"),
        (1, [None], {"num_warp": 4}, "did you mean 'num_warps'"),
        (1, [None], {"functions": [print]}, "instances of InterpreterFunctions"),
        (1, [None], {"limit": "many"}, "limit must be"),
    ],
)
def test_a_bad_launch_is_refused(grid, arguments, keywords, message):
    with pytest.raises(amdgl.AmdglError, match=message):
        amdgl.interpret(kernel(""), grid, *arguments, **keywords)


@register_impls
class Mine(InterpreterFunctions):
    @impl(arith.MulIOp)
    def multiply(self, interpreter, op, operands):
        return (operands[0] + operands[1],)

    @impl_external("mine")
    def mine(self, interpreter, op, operands):
        return (operands[0] + 20,)


def test_a_user_gives_functions_of_xdsls():
    data = np.zeros(1, np.int32)
    body = f"{LIBRARY_CALL} : (i32) -> i32 %s = arith.muli %r, %r : i32 tt.store %p, %s : !tt.ptr<i32>"
    amdgl.interpret(kernel(body), 1, data, functions=[Mine()])
    assert data == [40]


@gluon.jit
def running_sum(x, out, steps):
    offsets = gl.program_id(0) * 128 + gl.arange(0, 128, LAYOUT)
    total = gl.zeros([128], gl.int32, LAYOUT)
    for step in range(steps):
        total += gl.load(x + offsets) * step
    gl.device_print("total ", total)
    gl.store(out + offsets, total)


def test_values_are_seen_by_variable_line_program_and_trip():
    x, line = np.arange(256, dtype=np.int32), running_sum.location.line + 4
    run = amdgl.interpret(running_sum, 2, x, 0 * x, 4, watch=["total", "step", line], output=None)
    np.testing.assert_array_equal(run.value("total"), 6 * x[:128])
    np.testing.assert_array_equal(run.value("total", program=1, trip=2), 3 * x[128:])
    np.testing.assert_array_equal(run.value(line, program=1, trip=1), x[128:])
    assert run.value("step", trip=3) == 3
    assert tt.LoadOp.name in [each.op for each in run.sightings[line]]
    with pytest.raises(amdgl.SimulationError, match="no value for 'total' in trip 4"):
        run.value("total", trip=4)


def test_prints_are_those_of_the_simulator():
    x, interpreted, simulated = np.arange(256, dtype=np.int32), [], []
    run = amdgl.interpret(running_sum, 2, x, 0 * x, 4, output=interpreted.append)
    running_sum[(2,)](x, 0 * x, 4, output=simulated.append)
    assert interpreted == simulated
    np.testing.assert_array_equal(run.printouts[1].value, 6 * x[128:])


SPREAD = "#ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [2], order = [0]}>"
HALF, WHOLE = f"tensor<64xi32, {SPREAD}>", f"tensor<128xi32, {SPREAD}>"


def test_ops_that_the_corpus_lacks_agree_with_the_simulator():
    body = f"""%range = tt.make_range {{start = 0 : i32, end = 128 : i32}} : {WHOLE}
      %warp = ttg.warp_id
      %warps = tt.splat %warp : i32 -> {HALF}
      %upper = amdg.extract_slice %range [64] : {WHOLE} to {HALF}
      %both = amdg.concat %upper, %warps : {HALF}, {HALF} -> {WHOLE}
      %even = arith.addi %range, %range : {WHOLE}
      %old = amdg.buffer_atomic_cas relaxed, gpu, %even, %both, %p[%range] : !tt.ptr<i32> -> {WHOLE}
      %first = tt.atomic_load acquire, gpu, %p : (!tt.ptr<i32>) -> i32
      tt.atomic_store release, gpu, %q, %first : !tt.ptr<i32>"""
    function = kernel(body, "%p: !tt.ptr<i32>, %q: !tt.ptr<i32>")
    text = f'module attributes {{"ttg.num-warps" = 2 : i32, ttg.target = "hip:gfx1250"}} {{ {function} }}'
    start = np.arange(128, dtype=np.int32) * np.tile([2, 5], 64).astype(np.int32)
    wanted = np.where(np.arange(128) % 2, start, [*range(64, 128), *[0] * 32, *[1] * 32])
    for launch, source in ((amdgl.interpret, text), (amdgl.simulate, amdgl.compile(text))):
        data, first = start.copy(), np.zeros(1, np.int32)
        launch(source, 1, data, first)
        assert data.tolist() == wanted.tolist() and first == 64


@pytest.mark.parametrize("after", [None, "triton-rewrite-tensor-descriptor-to-pointer"])
def test_a_descriptor_from_the_host_pads_and_reduces(after):
    body = """%tile = tt.descriptor_load %d[%one] : !tt.tensordesc<4xf32> -> tensor<4xf32>
      tt.descriptor_reduce add, %d[%zero], %tile : !tt.tensordesc<4xf32>, tensor<4xf32>"""
    data, text = np.float32([1, 2, 4]), kernel(body, "%d: !tt.tensordesc<4xf32>, %size: i32, %stride: i64")
    amdgl.interpret(text, 1, amdgl.TensorDescriptor(data, [4], padding="nan"), arch="gfx942", after=after)
    np.testing.assert_array_equal(data, [3, 6, np.nan])
