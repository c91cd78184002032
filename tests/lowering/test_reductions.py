"""The corners of reductions and scans that random kernels miss."""

import numpy as np
import pytest
from archs import EACH_ARCH
from generators.reduce import combining_op, swizzled_layout
from generators.trial import KernelText, Trial, tensor

import amdgl

SHAPE = [512]


def line_kernel(arch):
    kernel = KernelText(arch, 4)
    return kernel, kernel.blocked(np.random.default_rng(0), [1], [0])


def combine_along_line(kernel, layout, name, operand, element, combine):
    """A scan, or a reduction whose result fills the line."""
    type, is_scan = tensor(SHAPE, element, layout), name == "tt.scan"
    properties = "axis = 0 : i32" + ", reverse = false" * is_scan
    result_type = type if is_scan else element
    (result,) = combining_op(kernel, name, [operand], properties, combine, [(element, type)], [result_type])
    return result if is_scan else kernel.splat(result, SHAPE, element, layout)


@pytest.mark.parametrize("arch", EACH_ARCH)
@pytest.mark.parametrize("name", ["tt.reduce", "tt.scan"])
def test_booleans(arch, name):
    kernel, layout = line_kernel(arch)
    integers, booleans = tensor(SHAPE, "i32", layout), tensor(SHAPE, "i1", layout)
    odd = kernel.value(f"arith.trunci {kernel.load(SHAPE, 'i32', layout)} : {integers} to {booleans}")

    def combine(first, second):
        return [kernel.value(f"arith.xori {first[0]}, {second[0]} : i1")]

    parity = combine_along_line(kernel, layout, name, odd, "i1", combine)
    kernel.store(kernel.value(f"arith.extui {parity} : {booleans} to {integers}"), SHAPE, "i32", layout)
    values = np.random.default_rng(0).integers(100, size=SHAPE, dtype=np.int32)
    values[0] += 1 - values.sum() % 2
    wanted = np.cumsum(values) % 2 if name == "tt.scan" else np.ones(SHAPE)
    Trial(str(kernel), [values, np.zeros_like(values)], {1: wanted}).check()


@pytest.mark.parametrize("arch", EACH_ARCH)
@pytest.mark.parametrize("name", ["tt.reduce", "tt.scan"])
def test_combiner_with_an_assert_sees_only_real_values(arch, name):
    kernel, layout = line_kernel(arch)

    def combine(first, second):
        for operand in first + second:
            is_positive = kernel.value(f"arith.cmpi sgt, {operand}, {kernel.constant(0)} : i32")
            kernel.line(f'tt.assert {is_positive}, "not positive" : i1')
        return [kernel.value(f"arith.addi {first[0]}, {second[0]} : i32")]

    sums = combine_along_line(kernel, layout, name, kernel.load(SHAPE, "i32", layout), "i32", combine)
    kernel.store(sums, SHAPE, "i32", layout)
    values = np.arange(1, 513, dtype=np.int32)
    wanted = np.cumsum(values) if name == "tt.scan" else np.full(SHAPE, values.sum())
    Trial(str(kernel), [values, np.zeros_like(values)], {1: wanted}).check()


def test_scan_along_a_swizzled_axis_is_refused():
    kernel, shape = KernelText("gfx1250", 4), [64, 64]
    layout = swizzled_layout(np.random.default_rng(0), kernel, shape)
    type = tensor(shape, "f32", layout)

    def combine(first, second):
        return [kernel.value(f"arith.addf {first[0]}, {second[0]} : f32")]

    operands, properties = [kernel.load(shape, "f32", layout)], "axis = 1 : i32, reverse = false"
    (sums,) = combining_op(kernel, "tt.scan", operands, properties, combine, [("f32", type)], [type])
    kernel.store(sums, shape, "f32", layout)
    with pytest.raises(amdgl.CompileError, match="swizzles; convert to a blocked layout"):
        amdgl.compile(str(kernel))


def test_a_histogram_whose_mask_is_false_in_whole_registers():
    kernel = KernelText("gfx950", 2)
    layout = "#ttg.blocked<{sizePerThread = [1], threadsPerWarp = [64], warpsPerCTA = [2], order = [0]}>"
    type, values = tensor([256], "i32", layout), np.arange(256, dtype=np.int32) % 8
    index = kernel.value(f"tt.make_range {{end = 256 : i32, start = 0 : i32}} : {type}")
    mask = kernel.value(f"arith.cmpi slt, {index}, {kernel.constant(128, type)} : {type}")
    operands = f"{kernel.load([256], 'i32', layout)}, {mask}"
    counts = kernel.value(f"tt.histogram {operands} : {type} -> {tensor([8], 'i32', layout)}")
    kernel.store(counts, [8], "i32", layout)
    Trial(str(kernel), [values, np.zeros(8, np.int32)], {1: [16] * 8}).check()
