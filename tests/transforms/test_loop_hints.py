"""The options of `tl.range`, as TTIR and Gluon carry them."""

import re

import numpy as np
import pytest

import amdgl
from amdgl import gluon
from amdgl.gluon import language as gl

NEST = """#licm = #llvm.loop_licm<disable = true>
#no_licm = #llvm.loop_annotation<licm = #licm>
tt.func public @nest(%x: !tt.ptr<i32> {tt.divisibility = 16 : i32},
    %y: !tt.ptr<i32> {tt.divisibility = 16 : i32}, %tiles: i32, %first: i32, %end: i32) {
  %zero = arith.constant 0 : i32
  %two = arith.constant 2 : i32
  %three = arith.constant 3 : i32
  %width = arith.constant 256 : i32
  %zeros = arith.constant dense<0> : tensor<256xi32>
  %widths = arith.constant dense<256> : tensor<256xi32>
  %at = tt.make_range {start = 0 : i32, end = 256 : i32} : tensor<256xi32>
  %count = scf.for %tile = %zero to %tiles step %two iter_args(%seen = %zero) -> (i32) : i32 {
    %offset = arith.muli %tile, %width : i32
    %row = tt.addptr %x, %offset : !tt.ptr<i32>, i32
    %rows = tt.splat %row : !tt.ptr<i32> -> tensor<256x!tt.ptr<i32>>
    %start = tt.addptr %rows, %at : tensor<256x!tt.ptr<i32>>, tensor<256xi32>
    %r:3 = scf.for %k = %first to %end step %three iter_args(%sum = %zeros, %p = %start, %hash = %tile)
        -> (tensor<256xi32>, tensor<256x!tt.ptr<i32>>, i32) : i32 {
      %v = tt.load %p : tensor<256x!tt.ptr<i32>>
      %more = arith.addi %sum, %v : tensor<256xi32>
      %next = tt.addptr %p, %widths : tensor<256x!tt.ptr<i32>>, tensor<256xi32>
      %factor = arith.xori %end, %first : i32
      %term = arith.muli %k, %factor : i32
      %mixed = arith.addi %hash, %term : i32
      scf.yield %more, %next, %mixed : tensor<256xi32>, tensor<256x!tt.ptr<i32>>, i32
    } {INNER}
    %all = arith.addi %seen, %r#2 : i32
    %alls = tt.splat %all : i32 -> tensor<256xi32>
    %total = arith.addi %r#0, %alls : tensor<256xi32>
    %out = tt.addptr %y, %offset : !tt.ptr<i32>, i32
    %outs = tt.splat %out : !tt.ptr<i32> -> tensor<256x!tt.ptr<i32>>
    %to = tt.addptr %outs, %at : tensor<256x!tt.ptr<i32>>, tensor<256xi32>
    tt.store %to, %total : tensor<256x!tt.ptr<i32>>
    scf.yield %all : i32
  } {OUTER}
  %last = tt.addptr %y, %width : !tt.ptr<i32>, i32
  tt.store %last, %count : !tt.ptr<i32>
  tt.return
}"""
PIPELINED = "tt.num_stages = 3 : i32"


def nest(outer="", inner=""):
    return NEST.replace("OUTER", outer).replace("INNER", inner)


def checked(source, arch="gfx950", **options):
    kernel = amdgl.compile(source, arch=arch, num_warps=1, **options)
    x = np.random.default_rng(0).integers(100, size=(16, 256), dtype=np.int32)
    for tiles, first, end in (
        (5, -4, 17),
        (6, 1, 2),
        (1, 0, 12),
        (0, 0, 9),
        (4, 3, 3),
        (3, 5, -5),
        (3, 0, 5),
    ):
        y, expected, seen = np.zeros_like(x), np.zeros_like(x), 0
        for tile in range(0, tiles, 2):
            steps = range(first, end, 3)
            seen += tile + sum(steps) * (end ^ first)
            expected[tile] = x[tile : tile + len(steps)].sum(0) + seen
        expected[1, 0] = seen
        amdgl.simulate(kernel, (1,), x, y, tiles, first, end)
        np.testing.assert_array_equal(y, expected)
    return kernel


def depths(ttgir):
    """The indentation of each loop."""
    return [len(each) for each in re.findall(r"^( *)\S.*scf\.for", ttgir, re.MULTILINE)]


@pytest.mark.parametrize(("arch", "inner"), [("gfx942", ""), ("gfx950", PIPELINED), ("gfx1250", PIPELINED)])
def test_a_nest_is_flattened(arch, inner):
    kernel = checked(nest("tt.flatten", inner), arch, noalias=True)
    assert len(set(depths(kernel.asm["ttgir"]))) == 1 and not kernel.remarks
    assert not re.search(r"(global|buffer)_load_(dword|b32) ", kernel.asm["amdgcn"]), "the loads stay wide"


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (nest("tt.flatten", PIPELINED), "noalias=True"),
        (nest("tt.flatten").replace("%k = %first", "%k = %tile"), "bounds of the inner loop change"),
        (nest(inner="tt.flatten"), "just one loop"),
        (nest("tt.warp_specialize"), "warp_specialize has no effect"),
    ],
    ids=["aliasing", "triangle", "innermost", "warp_specialize"],
)
def test_a_nest_that_stays_gets_a_remark(source, reason):
    kernel = amdgl.compile(source, arch="gfx950", num_warps=1)
    (remark,) = kernel.remarks
    assert reason in remark.message and remark.location
    assert len(set(depths(kernel.asm["ttgir"]))) == 2


@pytest.mark.parametrize(("outer", "inner"), [(1, 3), (2, 2)])
def test_loops_are_unrolled(outer, inner):
    hints = (f"tt.loop_unroll_factor = {factor} : i32" for factor in (outer, inner))
    ttgir = checked(nest(*hints)).asm["ttgir"]
    assert len(re.findall(r"(tt\.|buffer_)load ", ttgir)) == (inner + 1) * (outer + (outer > 1))


def test_a_wild_factor_is_refused():
    with pytest.raises(amdgl.CompileError, match="cannot be unrolled 1000000 times"):
        amdgl.compile_to("ttgir", nest(inner="tt.loop_unroll_factor = 1000000 : i32"), arch="gfx950")


def test_invariants_stay_where_licm_is_disabled():
    kept = checked(nest(inner="llvm.loop_annotation = #no_licm"))
    hoisted = amdgl.compile_to("ttgir", nest(), arch="gfx950")
    assert kept.asm["ttgir"].index("arith.xori") > kept.asm["ttgir"].rindex("scf.for")
    assert hoisted.index("arith.xori") < hoisted.index("scf.for")
    assert "llvm.licm.disable" in kept.asm["llir"]
    assert "llvm.licm.disable" in amdgl.compile_to("llir", kept.asm["ttgir"])


def test_gluon_takes_the_options():
    @gluon.jit
    def total(x, count):
        found = 0
        for at in range(count, 0, -1, loop_unroll_factor=4, disable_licm=True, flatten=True):
            found = found * 2 + gl.load(x + at)
        gl.store(x, found)

    x = np.arange(11, dtype=np.int32)
    kernel = total[(1,)](x, 10)
    assert x[0] == sum(at << at - 1 for at in range(1, 11))
    assert kernel.asm["ttgir"].count("tt.load") == 5 and "llvm.licm.disable" in kernel.asm["llir"]
    assert [each.message for each in kernel.remarks] == ["flatten has no effect on a loop in Gluon"]
