"""Pipelined loops in the simulator, and Triton's own tests of the pipeliner."""

import re

import numpy as np
import pytest
from cases import SHARED, needs_shared
from generators.loops import Loop, Operand
from generators.trial import assert_launch_gives
from runlines import chunk_numbers, run_chunk, run_command, run_lines_of

import amdgl

UPSTREAM = SHARED / "upstream/TritonGPU/amd"
FILES = ("amd-pipeline-shared-layout-async-copy-gfx9.mlir", "amd-pipeline-tdm.mlir")


@needs_shared
@pytest.mark.parametrize(
    ("file", "number"), [(file, each) for file in FILES for each in chunk_numbers(UPSTREAM / file)]
)
def test_upstream_run_lines(file, number):
    """Triton's pipeliner takes for granted that arguments do not overlap, which ours must be told."""
    promise = "triton-opt -amdgl-promise-noalias=noalias=true"
    lines = [line.replace("triton-opt", promise) for line in run_lines_of(UPSTREAM / file)]
    run_chunk(UPSTREAM / file, number, lines=lines)


def checked(loop):
    """The TTGIR of a loop, once it has given the right results for 0 to 5 trips."""
    trial = loop.trial(np.random.default_rng(0))
    kernel = amdgl.compile(trial.source, **trial.options)
    assert_launch_gives(kernel, trial.grid, trial.arguments, trial.expected)
    return kernel.asm["ttgir"]


def ring_sizes(ttgir):
    return [int(size) for size in re.findall(r"local_alloc .*: \(\) -> !ttg.memdesc<(\d+)x\d+x\d+x", ttgir)]


@pytest.mark.parametrize("stages", [1, 2, pytest.param(3, marks=pytest.mark.thorough), 4])
@pytest.mark.parametrize(
    ("arch", "fill", "fewer"),
    [
        ("gfx1250", "async_copy_global_to_local", 0),
        ("gfx950", "buffer_load_to_local", 0),
        ("gfx942", "local_store", 1),
    ],
)
def test_short_trip_counts_with_a_masked_operand(arch, fill, fewer, stages):
    """Each ring has the buffers that its route needs; `other` survives 0 to 5 trips. Pitfall 33."""
    ttgir = checked(Loop(arch, Operand("carried", live_columns=16, other=3), Operand(), stages))
    assert ring_sizes(ttgir) == [stages - fewer] * (2 if stages > 1 else 0)
    assert (fill in ttgir) == (stages > 1)


@pytest.mark.parametrize("arch", ["gfx1250", "gfx950"])
def test_tiles_smaller_than_a_wave_and_than_a_matrix_instruction(arch):
    """Pitfall 32."""
    assert "_to_local" not in checked(Loop(arch, Operand(), Operand(), shape=(4, 4, 4)))


@pytest.mark.parametrize(("stages", "buffers"), [(2, 2), (4, 3)])
def test_descriptor_loads_and_stores(stages, buffers):
    operands = Operand("descriptor"), Operand("descriptor", is_transposed=True)
    assert ring_sizes(checked(Loop("gfx1250", *operands, stages, store="descriptor"))) == [buffers] * 2


def test_each_level_of_indirection_takes_a_stage():
    assert ring_sizes(checked(Loop("gfx950", Operand("twice indirect"), Operand("row table"), 4))) == [2, 3]


@pytest.mark.parametrize("lower", [2**31 - 16, -(2**31) + 2])
def test_bounds_at_the_ends_of_the_counter_type(lower):
    checked(Loop("gfx942", Operand(), Operand(), 4, lower=lower, step=3, shape=(16, 16, 16), has_dot=False))


DOUBLING = """
tt.func public @kernel(%data: !tt.ptr<i32>, %trips: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %row = arith.constant dense<256> : tensor<256xi32>
  %columns = tt.make_range {end = 256 : i32, start = 0 : i32} : tensor<256xi32>
  %base = tt.splat %data : !tt.ptr<i32> -> tensor<256x!tt.ptr<i32>>
  %first = tt.addptr %base, %columns : tensor<256x!tt.ptr<i32>>, tensor<256xi32>
  %last = scf.for %at = %zero to %trips step %one
      iter_args(%upper = %first) -> (tensor<256x!tt.ptr<i32>>) : i32 {
    %values = tt.load %upper : tensor<256x!tt.ptr<i32>>
    %doubled = arith.addi %values, %values : tensor<256xi32>
    %lower = tt.addptr %upper, %row : tensor<256x!tt.ptr<i32>>, tensor<256xi32>
    tt.store %lower, %doubled : tensor<256x!tt.ptr<i32>>
    scf.yield %lower : tensor<256x!tt.ptr<i32>>
  } {tt.num_stages = 3 : i32}
  tt.return
}
"""


def test_a_load_does_not_overtake_the_store_that_it_reads():
    rows = np.ones((5, 256), np.int32)
    doubled = rows << np.arange(5)[:, None]
    assert_launch_gives(amdgl.compile(DOUBLING, arch="gfx950"), (1, 1, 1), [rows, 4], {0: doubled})


CHOSEN_IN_A_BRANCH = """
tt.func public @kernel(%even: !tt.ptr<i32>, %odd: !tt.ptr<i32>, %sums: !tt.ptr<i32>) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %size = arith.constant 256 : i32
  %unit = arith.constant 1 : i64
  %zeros = arith.constant dense<0> : tensor<256xi32>
  %trips = tt.get_program_id x : i32
  %total = scf.for %at = %zero to %trips step %one iter_args(%sum = %zeros) -> (tensor<256xi32>) : i32 {
    %is_odd = arith.trunci %at : i32 to i1
    %source = scf.if %is_odd -> (!tt.tensordesc<256xi32>) {
      %made = tt.make_tensor_descriptor %odd, [%size], [%unit] : <i32>, <256xi32>
      scf.yield %made : !tt.tensordesc<256xi32>
    } else {
      %made = tt.make_tensor_descriptor %even, [%size], [%unit] : <i32>, <256xi32>
      scf.yield %made : !tt.tensordesc<256xi32>
    }
    %values = tt.descriptor_load %source[%zero] : !tt.tensordesc<256xi32> -> tensor<256xi32>
    %next = arith.addi %sum, %values : tensor<256xi32>
    scf.yield %next : tensor<256xi32>
  } {tt.num_stages = 3 : i32}
  %row = arith.muli %trips, %size : i32
  %base = tt.addptr %sums, %row : !tt.ptr<i32>, i32
  %result = tt.make_tensor_descriptor %base, [%size], [%unit] : <i32>, <256xi32>
  tt.descriptor_store %result[%zero], %total : !tt.tensordesc<256xi32>, tensor<256xi32>
  tt.return
}
"""


@pytest.mark.parametrize("arch", ["gfx1250", "gfx950"])
def test_an_address_that_a_branch_chooses(arch):
    even, odd = np.arange(512, dtype=np.int32).reshape(2, 256)
    sums = [(trips + 1) // 2 * even + trips // 2 * odd for trips in range(5)]
    kernel = amdgl.compile(CHOSEN_IN_A_BRANCH, arch=arch)
    assert_launch_gives(kernel, (5, 1, 1), [even, odd, np.ones((5, 256), np.int32)], {2: sums})


def test_too_many_stages_are_refused():
    with pytest.raises(amdgl.CompileError, match="cannot have 1000 stages"):
        amdgl.compile(DOUBLING.replace("num_stages = 3", "num_stages = 1000"), arch="gfx950")


def test_marks_that_put_an_op_before_its_input_are_refused():
    marked = DOUBLING.replace("tt.num_stages", "tt.scheduled_max_stage")
    marked = marked.replace("%values, %values", "%values, %values {loop.stage = 0 : i32}")
    outcome = run_command(["amdgl-opt", "--arch", "gfx950", "--tritonamdgpu-pipeline"], marked)
    assert outcome.status == 1
    assert "loop.stage must lie between" in outcome.errors
