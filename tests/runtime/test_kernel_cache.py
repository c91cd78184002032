"""A Gluon launch finds on disk what an earlier process compiled, and nothing else."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from xdsl.dialects.builtin import f32
from xdsl.passes import ModulePass

import amdgl
from amdgl import gluon
from amdgl.dialects import arith
from amdgl.dialects.fields import Result
from amdgl.dialects.op import Op
from amdgl.gluon import _runtime
from amdgl.gluon import language as gl
from amdgl.gluon.language._tensor import result_of
from amdgl.lowering import context, module
from amdgl.lowering.builder.values import F32
from amdgl.runtime import kernel_cache


def add(x, AMOUNT: gl.constexpr):
    gl.store(x, gl.load(x) + AMOUNT)
    gl.device_print("added")


def launch(amount=2.0, expected=None, **options):
    """With a new function, as in a new process."""
    x = np.ones(1, np.float32)
    kernel = gluon.jit(add)[(1,)](x, amount, **options)
    assert x[0] == (expected or 1 + amount)
    return kernel


@pytest.fixture
def folder(tmp_path, monkeypatch):
    # An absolute folder leaves the simulator's own cache as it is.
    monkeypatch.setattr(kernel_cache, "_DISK", kernel_cache.DiskCache(str(tmp_path / "kernels")))
    return tmp_path / "kernels"


@pytest.fixture
def compiles(folder, monkeypatch):
    calls = []
    monkeypatch.setattr(_runtime, "compile", lambda *a, **k: calls.append(k) or amdgl.compile(*a, **k))
    return calls


def test_a_stored_kernel_is_the_same_kernel(compiles, monkeypatch):
    first = launch(num_stages=2)
    stages = dict(first.asm)  # The assembly is stored once it is read.
    monkeypatch.setattr(kernel_cache, "generate", None)
    second = pickle.loads(pickle.dumps(launch(num_stages=2)))
    assert len(compiles) == 1 and first.remarks and first.metadata.messages
    assert (second.metadata, dict(second.asm), second.remarks) == (first.metadata, stages, first.remarks)


def test_a_warmup_serves_a_later_launch(compiles):
    gluon.jit(add).warmup(np.ones(1, np.float32), 2.0)
    launch()
    assert len(compiles) == 1


def test_whatever_shapes_the_code_is_in_the_key(compiles, monkeypatch):
    for _ in range(2):
        launch()
        launch(3.0)
        launch(waves_per_eu=2)
        launch(pipeline=amdgl.Pipeline().without("cse"))
    assert len(compiles) == 4
    monkeypatch.setattr(kernel_cache, "source_digest", lambda: b"another amdgl")
    launch()
    monkeypatch.setattr(kernel_cache, "_library_versions", list)
    launch()
    assert len(compiles) == 6


def test_users_code_always_runs(compiles, monkeypatch):
    runs = []

    @dataclass(frozen=True)
    class Count(ModulePass):
        name = "count"

        def apply(self, ctx, op):
            runs.append(op)

    for _ in range(2):
        launch(pipeline=amdgl.Pipeline().prepend("prepare", Count()))
    assert len(runs) == 2

    def subtract(ctx, op):
        ctx[op.result] = [ctx.build.fsub(ctx.scalar(op.lhs), ctx.scalar(op.rhs))]

    launch()
    module.import_lowerings()
    monkeypatch.setitem(context.lowerings(), arith.AddFOp, subtract)
    launch(expected=-1)


def test_a_users_op_is_lowered_afresh(folder, monkeypatch):
    class Level(Op):
        name = "user.level"
        result: Result = Result()

    @gluon.constexpr_function
    def level():
        return result_of(Level(result=f32), gl.float32)

    def kernel(x):
        gl.store(x, level())

    x = np.zeros(1, np.float32)
    for value in (1, 2):

        def lower(ctx, op, value=value):
            ctx[op.result] = [ctx.build.const(F32, value)]

        monkeypatch.setitem(context.lowerings(), Level, lower)
        gluon.jit(kernel)[(1,)](x)
        assert x[0] == value


@pytest.mark.parametrize(
    "damage", [lambda old: b"", lambda old: old[: len(old) // 2], lambda old: old.replace(b"add", b"sub")]
)
def test_a_damaged_entry_is_made_again(compiles, folder, damage):
    launch()
    for entry in folder.iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    (folder / ".amdgl-draft-of-a-killed-writer").write_bytes(b"{")
    launch()
    launch()
    assert len(compiles) == 2


def test_a_cache_that_cannot_be_written_is_no_error(compiles, folder):
    folder.write_text("a file, where the folder should be")
    launch()
    launch()
    assert len(compiles) == 2


def test_writers_may_race(compiles, folder):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: gluon.jit(add).warmup(np.ones(1, np.float32), 2.0), range(4)))
    assert len(list(folder.iterdir())) == 1
    compiles.clear()
    launch()
    assert not compiles
