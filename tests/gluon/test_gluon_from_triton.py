"""Gluon kernels that share helpers, constants and classes with Triton's kernels."""

import pickle

import numpy as np
import pytest

from amdgl import CompileError, gluon
from amdgl.gluon import language as gl

triton = pytest.importorskip("triton", reason="these helpers are written with Triton")
tl = triton.language
aggregate = tl.core._aggregate

ROW = gl.BlockedLayout([2], [32], [4], [0])
SCALE = tl.constexpr(3)
WIDER = {tl.float16: tl.float32, tl.int8: tl.int32}


def applied(helper, values, count=None, dtype=None, **options):
    """What a kernel stores that passes the values through the helper."""

    @gluon.jit
    def kernel(src, dst, SIZE: gl.constexpr):
        result = helper(gl.load(src + gl.arange(0, SIZE, ROW)))
        gl.store(dst + gl.arange(0, result.shape[0], result.type.layout), result)

    out = np.zeros(count or len(values), dtype or values.dtype)
    kernel[(1,)](values, out, len(values), **options)
    return out


def test_names_from_triton_language_mean_ours():
    @gluon.jit
    def kernel(out, COUNT: tl.constexpr):
        total: tl.constexpr = tl.cdiv(COUNT, 2)
        for index in tl.range(total, num_stages=1):
            tl.store(out + index, tl.maximum(index.to(tl.float32), 1, tl.PropagateNan.ALL))

    out = np.zeros(4, np.float32)
    kernel[(1,)](out, 5)
    assert out.tolist() == [1, 1, 2, 0]


@triton.jit
def scaled(x, OFFSET: tl.constexpr = 1):
    return x * SCALE + OFFSET


@triton.jit(noinline=True)
def row_and_column(index, columns):
    return index // columns, index % columns


def test_helpers_call_helpers():
    @triton.jit
    def helper(x):
        row, column = row_and_column(tl.program_id(0) + 7, 2)
        return tl.where(x < row, scaled(x), scaled(x, OFFSET=2) + column)

    assert applied(helper, np.arange(8, dtype=np.int32)).tolist() == [1, 4, 7, 12, 15, 18, 21, 24]


def test_tritons_library_runs_from_its_source():
    @triton.jit
    def helper(x):
        return tl.cat(tl.flip(x, 0), tl.softmax(x, 0) + tl.math.exp2(x))

    x = np.linspace(-1, 1, 16, dtype=np.float32)
    wanted = np.concatenate([x[::-1], np.exp(x) / np.exp(x).sum() + np.exp2(x)])

    @gluon.jit
    def sort(x):
        return tl.sort(x, descending=True)

    np.testing.assert_allclose(applied(helper, x, 32), wanted, rtol=1e-5)
    assert applied(sort, x).tolist() == x[::-1].tolist()


def test_a_helper_combines_in_a_scan():
    @triton.jit
    def larger(a, b, NAN: tl.constexpr = tl.PropagateNan.ALL):
        return tl.maximum(a, b, NAN)

    @gluon.jit
    def helper(x):
        return gl.associative_scan(x, 0, larger)

    found = applied(helper, np.array([1, 0, np.nan, 5], np.float32))
    np.testing.assert_equal(found, [1, 1, np.nan, np.nan])


@pytest.mark.parametrize("decorator", [triton.constexpr_function, gluon.constexpr_function])
def test_python_code_takes_either_spelling_of_a_type(decorator):
    @decorator
    def wider(dtype):
        assert tl.float16 == dtype == tl.float16 != gl.float32 and dtype == gl.float16
        assert dtype in (tl.bfloat16, tl.float16) and SCALE.value == 3
        return WIDER[dtype]

    @triton.jit
    def helper(x):
        return x.to(wider(x.dtype)) * triton.next_power_of_2(1000)

    assert applied(helper, np.array([100, 200], np.float16), dtype=np.float32).tolist() == [102400, 204800]


def test_types_still_pickle():
    types = [gl.float16, gl.pointer_type(gl.int8)]
    copies = pickle.loads(pickle.dumps(types))
    assert copies == types and list(map(type, copies)) == [gl.dtype, gl.pointer_type]


@pytest.mark.parametrize(("arch", "wanted"), [("gfx1250", 1), ("gfx950", 2)])
def test_target_info_describes_the_kernels_target(arch, wanted):
    @triton.constexpr_function
    def waves():
        return tl.target_info.current_target().warp_size // 32 if tl.target_info.is_hip() else 0

    @gluon.jit
    def kernel(out):
        gl.store(out, waves())

    out = np.zeros(1, np.int32)
    kernel[(1,)](out, arch=arch)
    assert out[0] == wanted


def marked_by_hand(function):
    function.__triton_builtin__ = True
    return function


@pytest.mark.parametrize("decorator", [tl.core.builtin, marked_by_hand])
def test_a_users_builtin_runs_as_python(decorator):
    @decorator
    def extended(values, extra, _semantic=None):
        return tl.tuple([*values.values, tl.maximum(extra, 2, _semantic=_semantic)])

    @gluon.jit
    def helper(x):
        first, second = extended((x,), x)
        return first + second

    assert applied(helper, np.arange(4, dtype=np.int32)).tolist() == [2, 3, 4, 6]


@aggregate
class Step:
    size: tl.constexpr

    @triton.constexpr_function
    def __init__(self, half):
        self.size = tl.constexpr(2 * half)

    @triton.constexpr_function
    def twice(self):
        return 2 * self.size


@aggregate
class Total:
    value: tl.tensor
    step: Step

    @triton.jit
    def advanced(self):
        return Total(self.value + self.step.twice(), self.step)


@aggregate
class Result(Total):
    sign: tl.constexpr = -1

    @gluon.jit
    def signed(self):
        return self.advanced().value * self.sign


def test_aggregates_are_built_carried_and_inherited():
    @gluon.jit
    def helper(x):
        total = Total(x, Step(1))
        for _ in range(3):
            total = total.advanced()
        return Result(total.value, total.step).signed()

    assert applied(helper, np.arange(2, dtype=np.int32)).tolist() == [-16, -17]


def test_an_aggregate_from_the_host_is_an_argument():
    @gluon.jit
    def kernel(out, step: gl.constexpr):
        gl.store(out, step.twice())

    out = np.zeros(1, np.int32)
    for half in (5, 6):
        kernel[(1,)](out, Step(half))
        assert out[0] == 4 * half


def test_heuristics_wrap_a_kernel():
    @triton.heuristics({"EVEN": lambda arguments: arguments["count"] % 2 == 0})
    @gluon.jit
    def kernel(out, count, EVEN: tl.constexpr):
        gl.store(out, 1 if EVEN else 2)

    out = np.zeros(1, np.int32)
    kernel[(1,)](out, 7)
    assert out[0] == 2


def test_what_needs_tritons_choice_of_layouts_is_refused():
    @triton.jit
    def helper(x):
        return tl.dot(x, x)

    with pytest.raises(CompileError, match=r"(?s)only Triton can compile tl\.dot.*called from here"):
        applied(helper, np.zeros(4, np.float16))


def test_a_helper_whose_text_was_replaced_is_refused():
    @triton.jit
    def helper(x):
        return x + 1

    helper._unsafe_update_src(helper.src.replace("1", "2"))
    with pytest.raises(CompileError, match="the text that Triton holds for helper"):
        applied(helper, np.zeros(4, np.int32))
