"""A launch reuses a kernel exactly when nothing that it is made from has changed."""

from types import SimpleNamespace

import numpy as np
import pytest

from amdgl import gluon
from amdgl.gluon import language as gl

SETTINGS = SimpleNamespace(value=0)


def in_python():
    return SETTINGS.value


@gluon.constexpr_function
def at_compile_time():
    return SETTINGS.value


@gluon.jit
def by_default(settings=SETTINGS):
    return settings.value


def stored(kernel, *arguments):
    out = np.zeros(8, np.float32)
    kernel[(1,)](out, *arguments)
    return out.tolist()


def test_a_changed_constant_is_seen_however_it_is_reached():
    table, rebound, given, items = gl.constexpr({"value": 0}), 0, type("Given", (), {"value": 0})(), [0]

    def enclosed():
        return rebound

    def rebind():
        nonlocal rebound
        rebound = 1

    @gluon.jit
    def kernel(out, given: gl.constexpr, items: gl.constexpr, read: gl.constexpr):
        values: gl.constexpr = (
            SETTINGS.value,
            in_python(),
            at_compile_time(),
            by_default(),
            table["value"],
            given.value,
            items[0],
            read(),
        )
        for index in gl.static_range(8):
            gl.store(out + index, values[index])

    changes = [
        lambda: setattr(SETTINGS, "value", 1),
        lambda: table.value.update(value=1),
        lambda: setattr(given, "value", 1),
        lambda: items.insert(0, 1),
        rebind,
    ]
    assert stored(kernel, given, items, enclosed) == [0] * 8
    for ones, change in enumerate(changes, 4):
        change()
        assert stored(kernel, given, items, enclosed) == [1] * ones + [0] * (8 - ones)


@gluon.jit
def describe(out, holder: gl.constexpr):
    gl.store(out, holder.value)
    gl.store(out + 1, gl.to_tensor(holder.value).dtype.primitive_bitwidth)
    gl.store(out + 2, gl.to_tensor(holder.value).dtype.is_floating())


def test_constants_that_compare_equal_are_told_apart():
    holder = SimpleNamespace()
    for holder.value, bits in ((1, 32), (1.0, 32), (True, 1), (0.0, 32), (-0.0, 32)):
        wanted = [float(holder.value), float(bits), float(isinstance(holder.value, float))]
        assert repr(stored(describe, holder)[:3]) == repr(wanted)


@gluon.jit(noinline=True)
def put(pointer, value: gl.constexpr):
    gl.store(pointer, value)


@gluon.jit
def zero(is_negative):
    if is_negative:
        return -0.0
    return 0.0


def test_the_two_zeros_differ_within_a_kernel():
    @gluon.jit
    def kernel(out, no, yes):
        put(out, 0.0)
        put(out + 1, -0.0)
        gl.store(out + 2, zero(no))
        gl.store(out + 3, zero(yes))

    assert repr(stored(kernel, False, True)[:4]) == "[0.0, -0.0, 0.0, -0.0]"


def test_an_unchanged_kernel_is_compiled_and_prints_once(capsys):
    @gluon.jit
    def kernel(out, is_wrong: gl.constexpr = False):
        gl.static_print("compiling")
        gl.static_assert(not is_wrong)

    out = np.zeros(8, np.float32)
    assert kernel.warmup(out) is kernel.warmup(out) is not kernel.warmup(out, num_warps=2)
    assert capsys.readouterr().out == "compiling\n" * 2
    with pytest.raises(Exception, match="static"):
        kernel.warmup(out, True)
    assert capsys.readouterr().out == "compiling\n"
