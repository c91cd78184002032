"""Calls, branches and early returns in the regions of `ttg.warp_specialize`."""

import numpy as np
import pytest

import amdgl

KERNEL = """
module attributes {"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250", "ttg.threads-per-warp" = 32 : i32} {
  tt.func private @mark(%place: !tt.ptr<i32>) attributes {noinline = true, "ttg.num-warps" = WARPS : i32} {
    %one = arith.constant 1 : i32
    BODY
    tt.return
  }
  tt.func public @kernel(%out: !tt.ptr<i32>) {
    ttg.warp_specialize(%out)
    default { ttg.warp_yield }
    partition0(%unused: !tt.ptr<i32>) num_warps(2) { ttg.warp_return }
    partition1(%place: !tt.ptr<i32>) num_warps(2) {
      tt.call @mark(%place) : (!tt.ptr<i32>) -> ()
      ttg.warp_return
    } : (!tt.ptr<i32>) -> ()
    tt.return
  }
}"""
STORE = "tt.store %place, %one : !tt.ptr<i32>"
ATOMIC = "%old = tt.atomic_rmw add, acq_rel, gpu, %place, %one : (!tt.ptr<i32>, i32) -> i32"


def compiled(body, warps):
    return amdgl.compile(KERNEL.replace("BODY", body).replace("WARPS", str(warps)))


@pytest.mark.parametrize(("body", "warps"), [(STORE, 2), (STORE, 4), (ATOMIC, 2)])
def test_a_partition_marks_once_through_a_function(body, warps):
    marks = np.zeros(1, np.int32)
    amdgl.simulate(compiled(body, warps), (1,), marks)
    assert marks.tolist() == [1]


def test_layouts_for_other_warps_are_refused():
    with pytest.raises(amdgl.CompileError, match="are for 4 warps, but 2 call it"):
        compiled(f"%zeros = arith.constant dense<0> : tensor<128xi32, {row(4)}>", 4)


def test_a_call_that_was_not_inlined_is_refused():
    pipeline = amdgl.Pipeline().without("amdgl-inline-for-warp-groups")
    with pytest.raises(amdgl.CompileError, match="can make no calls"):
        amdgl.compile(KERNEL.replace("BODY", STORE).replace("WARPS", "2"), pipeline=pipeline)


def row(warps):
    return (
        f"#ttg.blocked<{{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [{warps}], order = [0]}}>"
    )


BRANCHING = f"""
#row = {row(4)}
!ints = tensor<128xi32, #row>
#plain = #ttg.swizzled_shared<{{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}}>
!tile = !ttg.memdesc<128xi32, #plain, #ttg.shared_memory, mutable>
module attributes {{"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250"}} {{
  tt.func public @kernel(%out: !tt.ptr<i32>, %mark: !tt.ptr<i32>, %trips: i32) {{
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %range = tt.make_range {{end = 128 : i32, start = 0 : i32}} : !ints
    %kept = ttg.local_alloc %range : (!ints) -> !tile
    %result = ttg.warp_specialize(%mark, %trips)
    default {{
      cf.br ^again(%trips, %range : i32, !ints)
    ^again(%left: i32, %total: !ints):
      %step = ttg.local_load %kept : !tile -> !ints
      %sum = arith.addi %total, %step : !ints
      %later = ttg.local_alloc %sum : (!ints) -> !tile
      %same = ttg.local_load %later : !tile -> !ints
      %fewer = arith.subi %left, %one : i32
      %more = arith.cmpi sgt, %fewer, %zero : i32
      cf.cond_br %more, ^again(%fewer, %same : i32, !ints), ^done
    ^done:
      ttg.warp_yield %same : !ints
    }}
    partition0(%place: !tt.ptr<i32>, %count: i32) num_warps(2) {{
      %is_odd = arith.trunci %count : i32 to i1
      cf.cond_br %is_odd, ^write, ^leave
    ^leave:
      ttg.warp_return
    ^write:
      tt.store %place, %count : !tt.ptr<i32>
      ttg.warp_return
    }} : (!tt.ptr<i32>, i32) -> !ints
    %base = tt.splat %out : !tt.ptr<i32> -> tensor<128x!tt.ptr<i32>, #row>
    %places = tt.addptr %base, %range : tensor<128x!tt.ptr<i32>, #row>, !ints
    tt.store %places, %result : tensor<128x!tt.ptr<i32>, #row>
    tt.return
  }}
}}"""


@pytest.mark.parametrize("trips", [2, 3])
def test_regions_may_branch_and_return_early(trips):
    """The backward branch must keep the first buffer alive beside the second."""
    out, mark = np.zeros(128, np.int32), np.zeros(1, np.int32)
    amdgl.simulate(amdgl.compile(BRANCHING), (1,), out, mark, trips)
    assert (out == np.arange(128) * (trips + 1)).all() and mark == trips * (trips % 2)


def test_an_offset_from_an_earlier_allocation_is_not_written_to():
    stale = BRANCHING.replace("%trips: i32) {", "%trips: i32) attributes {allocation.offset = 8 : i32} {")
    out, mark = np.zeros(128, np.int32), np.zeros(1, np.int32)
    amdgl.simulate(amdgl.compile(stale), (1,), out, mark, 2)
    assert (out == np.arange(128) * 3).all()
