"""Masks of buffer ops and signs of atomics, compiled and run."""

import numpy as np
import pytest
from archs import EACH_ARCH
from generators.trial import KernelText, assert_launch_gives, tensor

import amdgl

INDEX = np.arange(64, dtype=np.int32)


def start(arch):
    """A kernel of one wave, and the shape, element and layout of its tensors."""
    text = KernelText(arch, 1)
    sizes = f"sizePerThread = [1], threadsPerWarp = [{text.wave_size}], warpsPerCTA = [1]"
    return text, ([64], "i32", f"#ttg.blocked<{{{sizes}, order = [0]}}>")


@pytest.mark.parametrize("arch", ["gfx1250", "gfx942"])
@pytest.mark.parametrize("constant", [-2000, 2000])
def test_the_constant_part_of_an_offset_moves_no_lane_into_range_or_out_of_it(arch, constant):
    """Pitfall 35."""
    text, held = start(arch)
    type, base, rest = tensor(*held), text.parameter("!tt.ptr<i32>"), text.load(*held)
    offsets = text.value(f"arith.addi {rest}, {text.constant(constant, type)} : {type}")
    live = text.value(f"arith.cmpi slt, {offsets}, {text.constant(40, type)} : {type}")
    text.store(text.value(f"amdg.buffer_load {base}[{offsets}], {live} : {type}"), *held)
    arguments = [INDEX + 1, INDEX - constant, np.full_like(INDEX, -1)]
    assert_launch_gives(amdgl.compile(str(text)), (1,), arguments, {2: np.where(INDEX < 40, INDEX + 1, 0)})


@pytest.mark.parametrize("is_uniform", [True, False], ids=["false at run time", "true at first"])
def test_a_mask_that_is_not_all_true_is_kept(is_uniform):
    """Pitfall 35."""
    text, held = KernelText("gfx942", None), ([64], "i32", None)
    pointers = text.pointers(text.parameter("!tt.ptr<i32>"), *held)
    flag, live = text.parameter("i1"), (INDEX < 5) & (not is_uniform)
    pattern = text.constant(str(live.tolist()).lower(), tensor([64], "i1"))
    mask = text.splat(flag, [64], "i1", None) if is_uniform else pattern
    operands = f"{pointers}, {mask}, {text.constant(-3, tensor(*held))}"
    text.store(text.value(f"tt.load {operands} : {tensor([64], '!tt.ptr<i32>')}"), *held)
    kernel = amdgl.compile(str(text))
    assert_launch_gives(kernel, (1,), [INDEX, False, np.zeros_like(INDEX)], {2: np.where(live, INDEX, -3)})
    assert "buffer_load" in kernel.asm["amdgcn"]


@pytest.mark.parametrize("arch", EACH_ARCH)
@pytest.mark.parametrize("through_buffer", [False, True])
def test_extremes_of_mixed_signs_at_one_address(arch, through_buffer):
    """LLVM combines the lanes' values first where it sees that their addresses are equal. Pitfall 38."""
    text, held = start(arch)
    type, values = tensor(*held), text.load(*held)
    for kind in ("max", "min"):
        base = text.parameter("!tt.ptr<i32>")
        if through_buffer:
            place = f"{base}[{text.constant(0, type)}]"
            text.value(f"amdg.buffer_atomic_rmw {kind}, relaxed, gpu, {values}, {place} : {type}")
        else:
            pointers = ([64], "!tt.ptr<i32>", held[2])
            operands = f"{text.splat(base, *pointers)}, {values} : ({tensor(*pointers)}, {type})"
            text.value(f"tt.atomic_rmw {kind}, relaxed, gpu, {operands} -> {type}")
    arguments = [INDEX - 40, np.int32([-99]), np.int32([99])]
    assert_launch_gives(amdgl.compile(str(text)), (1,), arguments, {1: 23, 2: -40})


def test_a_poll_with_no_timeout_gives_true_without_lds():
    kernel = amdgl.compile(
        """tt.func public @poll(%flag: !tt.ptr<i32>, %out: !tt.ptr<i32>) {
          %one = arith.constant 1 : i32
          %seen = tt.atomic_poll acquire, gpu, %flag, %one : !tt.ptr<i32>, i32 -> i1
          %wide = arith.extui %seen : i1 to i32
          %values = tt.splat %wide : i32 -> tensor<256xi32>
          %bases = tt.splat %out : !tt.ptr<i32> -> tensor<256x!tt.ptr<i32>>
          %range = tt.make_range {end = 256 : i32, start = 0 : i32} : tensor<256xi32>
          %places = tt.addptr %bases, %range : tensor<256x!tt.ptr<i32>>, tensor<256xi32>
          tt.store %places, %values : tensor<256x!tt.ptr<i32>>
          tt.return
        }""",
        arch="gfx950",
    )
    amdgl.simulate(kernel, 1, np.ones(1, np.int32), out := np.zeros(256, np.int32))
    assert (out == 1).all() and kernel.metadata.shared == 0
