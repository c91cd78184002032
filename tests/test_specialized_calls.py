"""A function is lowered once, for warps that start at 0 and meet at the workgroup's barrier."""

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


def test_a_partition_stores_through_a_function_for_as_many_warps():
    marks = np.zeros(1, np.int32)
    amdgl.simulate(compiled(STORE, 2), (1,), marks)
    assert marks.tolist() == [1]


@pytest.mark.parametrize(("body", "warps"), [(STORE, 4), (ATOMIC, 2)])
def test_a_function_that_would_miss_or_await_other_warps_is_refused(body, warps):
    with pytest.raises(amdgl.CompileError, match="inline"):
        compiled(body, warps)
