"""The Gluon language's semantics, launches and errors, on kernels that run in the simulator."""

from collections import namedtuple

import ml_dtypes
import numpy as np
import pytest
from cases import import_file, needs_triton
from peer import read_by_triton

import amdgl
from amdgl import gluon
from amdgl.gluon import language as gl
from amdgl.gluon.amd.gfx1250 import TensorDescriptor
from amdgl.gluon.language.amd.gfx1250 import tdm
from amdgl.gluon.language.extra import libdevice

ROW = gl.constexpr(gl.BlockedLayout([1], [32], [4], [0]))
TILE = gl.constexpr(gl.BlockedLayout([1, 2], [8, 4], [4, 1], [1, 0]))
DENSE = gl.constexpr(gl.SwizzledSharedLayout(1, 1, 1, [1, 0]))
FACTOR = gl.constexpr(2)
Pair = namedtuple("Pair", "low high")
INTEGERS = np.random.default_rng(0).integers(-50, 50, (32, 8), np.int32)


@gluon.jit
def offsets_like(shape, layout):
    if len(shape) == 1:
        return gl.arange(0, shape[0], layout)
    rows = gl.arange(0, shape[0], gl.SliceLayout(1, layout))
    return rows[:, None] * shape[1] + gl.arange(0, shape[1], gl.SliceLayout(0, layout))[None, :]


@gluon.jit
def on_tile(src, out, function: gl.constexpr):
    result = function(gl.load(src + offsets_like([32, 8], TILE)))
    gl.static_assert(result.dtype == out.dtype.element_ty, f"the result is {result.dtype}")
    if len(result.shape) == 0:
        gl.store(out, result)
    else:
        flat = gl.convert_layout(result.ravel(), ROW)
        gl.store(out + gl.arange(0, flat.numel, ROW), flat)


def shared(x):
    return gl.allocate_shared_memory(x.dtype, x.shape, gl.SwizzledSharedLayout(2, 1, 4, [1, 0]), x)


def counted_in_lds(x):
    counts = shared(gl.zeros_like(x))
    counts.atomic_scatter_add(gl.full_like(x, 1), x & 7, 1)
    return counts.load(TILE)


@gluon.jit
def collatz(number):
    if number % 2 == 0:
        return number // 2
    return 3 * number + 1


TILE_FUNCTIONS = {
    "literals are weak": (lambda x: x.to(gl.int8) + 1, lambda x: (x + 1).astype(np.int8)),
    "a float literal wins": (lambda x: x * 0.5, lambda x: (x * 0.5).astype(np.float32)),
    "halves divide in float32": (lambda x: x.to(gl.float16) / 4, lambda x: (x / 4).astype(np.float32)),
    "division truncates": (
        lambda x: x // 7 * 100 + x % 7,
        lambda x: np.trunc(x / 7).astype(np.int32) * 100 + np.fmod(x, 7),
    ),
    "unsigned shift": (lambda x: x.to(gl.uint32) >> 28, lambda x: x.astype(np.uint32) >> 28),
    "bools": (lambda x: ~(x > 3) & x.to(gl.int1), lambda x: (x <= 3) & (x != 0)),
    "bf16 from fp16": (lambda x: x.to(gl.float16).to(gl.bfloat16), lambda x: x.astype(ml_dtypes.bfloat16)),
    "clamp": (lambda x: gl.clamp(-x, -3, 9), lambda x: np.clip(-x, -3, 9)),
    "sum widens": (lambda x: gl.sum(x.to(gl.int8)), lambda x: x.sum(dtype=np.int32)),
    "keep_dims": (lambda x: x - x.max(1, keep_dims=True), lambda x: x - x.max(1, keepdims=True)),
    "argmin": (lambda x: x.argmin(0), lambda x: x.argmin(0).astype(np.int32)),
    "cumsum": (lambda x: gl.cumsum(x, 1, reverse=True), lambda x: x[:, ::-1].cumsum(1, np.int32)[:, ::-1]),
    "flip": (lambda x: x.flip(0), lambda x: x[::-1]),
    "transpose twice": (lambda x: x.T.T + x, lambda x: 2 * x),
    "swap pairs": (
        lambda x: gl.join(*x.reshape(32, 4, 2).split()[::-1]).reshape(32, 8) - x,
        lambda x: x[:, np.arange(8) ^ 1] - x,
    ),
    "map": (lambda x: gl.map_elementwise(collatz, x), lambda x: np.where(x % 2 == 0, x // 2, 3 * x + 1)),
    "libdevice": (
        lambda x: libdevice.popc(x),
        lambda x: np.bitwise_count(x.view(np.uint32)).astype(np.int32),
    ),
    "permuted view": (lambda x: shared(x).permute([1, 0]).load(TILE), lambda x: x.T),
    "reshaped view": (lambda x: shared(x).reshape([256]).load(ROW), lambda x: x),
    "sliced view": (lambda x: shared(x).slice(16, 16).load(TILE), lambda x: x[16:]),
    "atomic scatter": (counted_in_lds, lambda x: (x[..., None] & 7 == np.arange(8)).sum(1, np.int32)),
}


@pytest.mark.parametrize("name", TILE_FUNCTIONS)
def test_tile_function(name):
    function, reference = TILE_FUNCTIONS[name]
    wanted = np.asarray(reference(INTEGERS)).ravel()
    out = np.zeros_like(wanted)
    on_tile[(1,)](INTEGERS, out, function)
    np.testing.assert_array_equal(out, wanted)


@needs_triton
@pytest.mark.parametrize("name", TILE_FUNCTIONS)
def test_triton_accepts_the_inferred_layouts(name, tmp_path):
    function, reference = TILE_FUNCTIONS[name]
    kernel = on_tile.warmup(INTEGERS, np.zeros_like(np.asarray(reference(INTEGERS)).ravel()), function)
    assert "tt.store" in read_by_triton(kernel.asm["ttgir"], tmp_path)


def test_rearranging_keeps_a_blocked_layout_blocked():
    @gluon.jit
    def kernel():
        x = gl.zeros([32, 8], gl.int32, TILE)
        pairs = gl.join(x, x)
        gl.static_assert(pairs.type.layout == gl.BlockedLayout([1, 2, 2], [8, 4, 1], [4, 1, 1], [2, 1, 0]))
        gl.static_assert(gl.join(*pairs.split()).type.layout == pairs.type.layout)
        gl.static_assert(x.ravel().type.layout == gl.BlockedLayout([2], [32], [4], [0]))
        gl.static_assert(x.T.type.layout == gl.BlockedLayout([2, 1], [4, 8], [1, 4], [0, 1]))

    kernel.to_module()


def nested_returns(x):
    result = 1
    if x > 2:
        if x % 2 == 0:
            return 100
        result = x * 3
    elif x == 1:
        return -1
    for step in (5, 7):
        if x == step:
            return result + step
        result += 1
    return result


def loops(x):
    total, last = 0, 0
    for index in range(x + 3, 0, -2):
        for inner in range(index):
            total += inner
        last = index
    while total > 20:
        total, last = total - 7, last + 1
    return total * 100 + last


def tuples(x):
    pair = Pair(x, x + 1)
    for _ in range(x):
        pair = Pair(pair.high, pair.low + pair.high)
    first, (second, third) = [each * 2 for each in pair][-2], (pair.high, 3 if 1 < x <= 4 else 5)
    return max(first, second, 6) + third * (not x or x == 7)


@pytest.mark.parametrize("noinline", [False, True])
@pytest.mark.parametrize("function", [nested_returns, loops, tuples])
def test_control_flow_agrees_with_python(function, noinline):
    helper = gluon.jit(function, noinline=noinline)

    @gluon.jit
    def kernel(out):
        if gl.program_id(0) == 9:
            return
        gl.store(out + gl.program_id(0), helper(gl.program_id(0)))

    out = np.zeros(10, np.int32)
    compiled = kernel[(10,)](out, num_warps=1)
    assert out.tolist() == [*map(function, range(9)), 0]
    assert ("tt.call" in compiled.asm["ttgir"]) == noinline


@gluon.aggregate
class Counter:
    count: gl.tensor
    step: gl.constexpr = 2

    @gluon.jit
    def advanced(self):
        return gl.aggregate_replace(self, count=self.count + self.step)

    @gluon.jit
    def __add__(self, other):
        return self.count + other


@gluon.aggregate
class ScaledCounter(Counter):
    scale: gl.constexpr

    @gluon.constexpr_function
    def __init__(self, count, scale):
        self.count, self.step, self.scale = count, gl.constexpr(3), gl.constexpr(scale)

    @gluon.constexpr_function
    def doubled_scale(self):
        return self.scale.value * 2


def test_a_lent_method_sees_the_borrower():
    @gluon.aggregate
    class Borrower:
        lender: Counter
        count: gl.tensor

        def __getattr__(self, name):
            return getattr(self.lender, name)

    @gluon.jit
    def kernel(out):
        gl.store(out, Borrower(Counter(1), 40).advanced().count)

    out = np.zeros(1, np.int32)
    kernel[(1,)](out)
    assert out[0] == 42


def test_aggregates():
    @gluon.jit
    def kernel(out, steps):
        plain, scaled = Counter(gl.to_tensor(1)), ScaledCounter(steps, 5)
        for step in range(steps):
            plain = plain.advanced()
            if step > 0:
                scaled = scaled.advanced()
        gl.store(out, (plain + 1000) + scaled.count * scaled.doubled_scale())

    out = np.zeros(1, np.int32)
    kernel[(1,)](out, 4)
    assert out[0] == 1009 + 13 * 10


@pytest.mark.parametrize("coalesced", [False, True])
def test_open_layouts(coalesced):
    @gluon.jit
    def kernel(src, out, steps, layout: gl.constexpr):
        offsets = offsets_like([32, 32], layout)
        total = gl.zeros([32, 32], gl.int32, layout)
        for _ in range(steps):
            total += gl.load(src + offsets)
        if layout == gl.AutoLayout():
            total = gl.set_auto_layout(total, TILE)
        gl.store(out + offsets, total - gl.max(total, 1)[:, None])

    src = np.tile(INTEGERS, 4)
    out = np.zeros_like(src)
    compiled = kernel[(1,)](src, out, 3, gl.CoalescedLayout() if coalesced else gl.AutoLayout())
    np.testing.assert_array_equal(out, 3 * (src - src.max(1, keepdims=True)))
    assert f"sizePerThread = [1, {4 if coalesced else 2}]" in compiled.asm["ttgir"]
    assert "convert_layout" not in compiled.asm["ttgir"]


def test_batches_may_share_a_scale():
    @gluon.jit
    def kernel(scales, out):
        mma: gl.constexpr = gl.amd.AMDWMMALayout(3, True, [[1, 0, 0], [2, 0, 0]], [], [16, 16, 128], rank=3)
        lhs, rhs = gl.DotOperandLayout(0, mma, 16), gl.DotOperandLayout(1, mma, 16)
        scale = gl.load(scales + offsets_like([32, 4], TILE)).reshape(1, 32, 4)
        scale = gl.convert_layout(scale, gl.amd.gfx1250.get_wmma_scale_layout(lhs, [1, 32, 4]))
        a, b = gl.full([4, 32, 128], 1, gl.float8e4nv, lhs), gl.full([4, 128, 16], 1, gl.float8e4nv, rhs)
        zeros = gl.zeros([4, 32, 16], gl.float32, mma)
        product = gl.amd.gfx1250.wmma_scaled(a, scale.broadcast_to(4, 32, 4), "e4m3", b, None, "e4m3", zeros)
        gl.store(out + gl.arange(0, 2048, ROW), gl.convert_layout(product.ravel(), ROW))

    exponents, out = INTEGERS[:, :4] % 5, np.zeros((4, 32, 16), np.float32)
    kernel[(1,)]((127 + exponents).astype(np.uint8), out)
    np.testing.assert_array_equal(out, np.broadcast_to(32 * (2.0**exponents).sum(1)[:, None], out.shape))


def test_atomics_on_floats():
    @gluon.jit
    def kernel(src, extremes):
        values = gl.load(src + gl.arange(0, 256, ROW))
        same = gl.zeros([256], gl.int32, ROW)
        gl.atomic_max(extremes + same, values, mask=values < 0)
        gl.atomic_min(extremes + 1 + same, values)

    extremes = np.array([-99, 99], np.float32)
    kernel[(1,)](INTEGERS.astype(np.float32), extremes)
    assert extremes.tolist() == [INTEGERS[INTEGERS < 0].max(), INTEGERS.min()]


def test_launches_specialize_and_cache(monkeypatch):
    @gluon.jit(do_not_specialize=["last"])
    def kernel(out, count, nothing, pair, last, SCALE: gl.constexpr = 1):
        gl.static_assert(nothing is None)
        gl.store(out + gl.program_id(0), (count + pair[0] + pair[1] + last) * SCALE * FACTOR)

    def launch(count, last=1, **options):
        return kernel[lambda given: (len(given["out"]),)](out, count, None, (3, 0.5), last, **options)

    out = np.zeros(2, np.float32)
    assert launch(5) is launch(7, last=16)
    assert out.tolist() == [53, 53]
    assert "num_stages" in launch(7, num_stages=2).remarks[0].message
    assert [each.name for each in launch(1).metadata.parameters] == ["out", "pair.0", "pair.1", "last"]
    assert launch(32).metadata.parameters[1].divisibility == 16
    assert launch(1 << 40).metadata.parameters[1].type == "i64"
    assert launch(5, SCALE=1.0) is not launch(5)
    assert launch(5, arch="gfx942").metadata.warp_size == 64
    monkeypatch.setitem(globals(), "FACTOR", gl.constexpr(4))
    launch(5)
    assert out.tolist() == [38, 38]


def test_a_host_descriptor_may_cover_part_of_an_array():
    @gluon.jit
    def kernel(source, out):
        tile = gl.allocate_shared_memory(source.dtype, source.block_shape, source.layout)
        tdm.async_load(source, [0, 0], tile)
        tdm.async_wait(0)
        gl.store(out + offsets_like([32, 8], TILE), tile.load(TILE))

    out, wanted = np.ones_like(INTEGERS), np.zeros_like(INTEGERS)
    kernel[(1,)](TensorDescriptor(INTEGERS, [16, 4], [16, 1], [32, 8], DENSE), out)
    wanted[:16, :4] = INTEGERS[::2, :4]
    np.testing.assert_array_equal(out, wanted)
    with pytest.raises(amdgl.SimulationError, match="past the array's end"):
        TensorDescriptor(INTEGERS, [33, 8], [8, 1], [32, 8], DENSE)


@gluon.jit
def take_turns(src, out, turns, how: gl.constexpr):
    first = tdm.make_tensor_descriptor(src, [32, 8], [8, 1], [32, 8], DENSE)
    second = tdm.make_tensor_descriptor(src, [turns, 4], [16, 1], [32, 8], DENSE)
    if how == "if":
        first = second if turns % 2 else first
    elif how == "for":
        for _ in range(turns):
            first, second = second, first
    else:
        while turns > 0:
            first, second, turns = second, first, turns - 1
    tile = gl.allocate_shared_memory(gl.int32, [32, 8], DENSE)
    tdm.async_load(first, [0, 0], tile)
    tdm.async_wait(0)
    gl.store(out + offsets_like([32, 8], TILE), tile.load(TILE) + first.shape[1])


@pytest.mark.parametrize("how", ["if", "for", "while"])
def test_descriptors_of_other_constant_sizes_may_meet(how):
    out = np.zeros_like(INTEGERS)
    take_turns[(1,)](INTEGERS, out, 2, how)
    assert (out == INTEGERS + 8).all()
    take_turns[(1,)](INTEGERS, out, 3, how)
    assert (out == np.pad(INTEGERS[:6:2, :4], ((0, 29), (0, 4))) + 4).all()


def test_a_malformed_layout_that_is_not_used_is_no_error():
    @gluon.jit
    def kernel(out, EXTRA: gl.constexpr):
        tiles: gl.constexpr = gl.BlockedLayout([1, EXTRA // 128], [1, 32], [1, 4], [1, 0])
        row: gl.constexpr = gl.SliceLayout(0, tiles)
        gl.store(out, gl.sum(gl.arange(0, EXTRA, row)) if EXTRA else 7)

    out = np.zeros(1, np.int32)
    kernel[(1,)](out, 0)
    assert out[0] == 7


def test_print_and_assert(capsys):
    @gluon.jit
    def kernel(number):
        print("number", number)
        assert number > 5, "too small"
        gl.device_print("square", number * number)

    kernel[(1,)](3, num_warps=1)
    assert "square: 9" in capsys.readouterr().out
    with pytest.raises(amdgl.SimulationError, match="too small"):
        kernel[(1,)](3, debug=True)
    with pytest.raises(amdgl.SimulationError, match="overflow"):
        kernel[(1,)](1 << 20, debug=True)


PRELUDE = """from amdgl import gluon
from amdgl.gluon import language as gl
from amdgl.gluon.language.amd.gfx1250 import async_copy
PLAIN = 3
@gluon.jit
def helper(x):
    return x.missing
@gluon.jit
def endless(x):
    return endless(x)
@gluon.jit
def kernel(p, n):
    row: gl.constexpr = gl.BlockedLayout([1], [32], [4], [0])
    wide: gl.constexpr = gl.BlockedLayout([2], [32], [4], [0])
    x = gl.arange(0, 256, row)
    tile = gl.allocate_shared_memory(gl.int32, [256], gl.SwizzledSharedLayout(1, 1, 1, [0]))
"""
FAULTS = {
    "unknown  # here": "'unknown' is not defined",
    "x + PLAIN  # here": "PLAIN = gl.constexpr",
    "gl.arange(0, n, row)  # here": "known at compile time",
    "gl.arange(0, 24, row)  # here": "power of two",
    "x[:, None]  # here": "needs SliceLayout(1, parent)",
    "x + gl.arange(0, 256, wide)  # here": "the layouts differ",
    "x + gl.arange(0, 128, row)  # here": "cannot broadcast",
    "x.to(gl.int8) + 300  # here": "out of the range of int8",
    "gl.arange(0, 256, gl.BlockedLayout([1], [32], [2], [0]))  # here": "warps",
    "gl.BlockedLayout([3], [32], [4], [0])  # here": "power of two",
    "a = gl.BlockedLayout([0], [32], [4], [0])  # here\ngl.arange(0, 256, a)": "power of two",
    "gl.static_assert(1 > 2, 'no')  # here": "static assertion failed: no",
    "async_copy.shared_to_global(p, tile)  # here": "must be a tensor with a shape and a layout",
    "async_copy.shared_to_global(p + gl.arange(0, 128, row), tile)  # here": "the pointer has [128]",
    "if x > 0:  # here\n    pass": "must be one value",
    "if n:\n    y = 1\nx + y  # here": "only one arm",
    "for i in range(n):  # here\n    x = x * 0.5": "keeps each variable's type",
    "for i in range(n):\n    return  # here": "cannot contain a return",
    "for i in range(n):\n    break  # here": "(Break)",
    "helper(x)  # here": "no attribute 'missing'",
    "a = gl.arange(0, 256)\nx + a\ngl.set_auto_layout(a, wide)  # here": "second layout",
}


def compile_body(body, folder):
    path = folder / "kernel.py"
    path.write_text(PRELUDE + "".join(f"    {line}\n" for line in body.splitlines()))
    with pytest.raises(amdgl.CompileError) as raised:
        amdgl.compile(import_file(path).kernel, signature={"p": "*i32:16", "n": "i32"})
    return path, str(raised.value)


@pytest.mark.parametrize("body", FAULTS)
def test_an_error_names_and_shows_its_line(body, tmp_path):
    path, report = compile_body(body, tmp_path)
    number, line = next(each for each in enumerate(path.read_text().splitlines(), 1) if "# here" in each[1])
    assert FAULTS[body] in report
    assert f"{path}:{number}:" in report
    assert report.count(line.strip()) == 1


def test_endless_recursion_gets_a_short_report(tmp_path):
    _, report = compile_body("endless(n)", tmp_path)
    assert "the calls never end" in report
    assert len(report.splitlines()) < 40
