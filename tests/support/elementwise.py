"""Runs one elementwise op on arrays, through the whole compiler and the simulator."""

import ml_dtypes
import numpy as np

import amdgl
from amdgl.targets import TARGETS

DTYPES = {
    "f64": np.float64,
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "i8": np.int8,
    "i32": np.int32,
    "i64": np.int64,
}
TYPE_NAMES = {np.dtype(dtype): name for name, dtype in DTYPES.items()}


def run(ops, inputs, arch="gfx1250", per_thread=1, before="", **options):
    """Run `ops`, pairs of an op's text and its result's type, on the same inputs, and give their results.

    The text reads `%in0`, `%in1`..., and spells their types `{0}`, `{1}`... and the result's `{result}`.
    `before` is text that stands ahead of the first op.
    """
    lanes = TARGETS[arch].wave_size
    block, count = lanes * per_thread, len(inputs[0])
    padded = [np.resize(array, -(-count // block) * block) for array in inputs]
    outputs = [np.zeros(len(padded[0]), DTYPES[type]) for _, type in ops]
    types = [TYPE_NAMES[array.dtype] for array in padded + outputs]

    def tensor(element):
        return f"tensor<{block}x{element}, #layout>"

    lines = []
    for number, type in enumerate(types):
        pointers = tensor(f"!tt.ptr<{type}>")
        lines += [
            f"%base{number} = tt.splat %array{number} : !tt.ptr<{type}> -> {pointers}",
            f"%at{number} = tt.addptr %base{number}, %indices : {pointers}, {tensor('i32')}",
        ]
        if number < len(inputs):
            lines.append(f"%in{number} = tt.load %at{number} : {pointers}")
        else:
            text = ops[number - len(inputs)][0].format(*map(tensor, types), result=tensor(type))
            lines += before.format(*map(tensor, types)).splitlines() if number == len(inputs) else []
            lines += [f"%out{number} = {text}", f"tt.store %at{number}, %out{number} : {pointers}"]
    parameters = [
        f"%array{number}: !tt.ptr<{type}> {{tt.divisibility = 16 : i32}}" for number, type in enumerate(types)
    ]
    body = "\n    ".join(lines)
    source = f"""
#layout = #ttg.blocked<{{sizePerThread = [{per_thread}], threadsPerWarp = [{lanes}],
                        warpsPerCTA = [1], order = [0]}}>
module attributes {{"ttg.num-warps" = 1 : i32, ttg.target = "hip:{arch}",
                   "ttg.threads-per-warp" = {lanes} : i32}} {{
  tt.func public @elementwise({", ".join(parameters)}) {{
    %program = tt.get_program_id x : i32
    %block = arith.constant {block} : i32
    %first = arith.muli %program, %block : i32
    %firsts = tt.splat %first : i32 -> {tensor("i32")}
    %range = tt.make_range {{end = {block} : i32, start = 0 : i32}} : {tensor("i32")}
    %indices = arith.addi %firsts, %range : {tensor("i32")}
    {body}
    tt.return
  }}
}}"""
    amdgl.simulate(amdgl.compile(source, **options), (len(padded[0]) // block,), *padded, *outputs)
    return [output[:count] for output in outputs]


def assert_same(actual, expected, context=""):
    """Equal values and equal signs of zero. Any NaN stands for any other."""
    actual, expected = actual.astype(np.float64), np.asarray(expected).astype(np.float64)
    np.testing.assert_array_equal(actual, expected, err_msg=str(context))
    np.testing.assert_array_equal(
        np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0]), str(context)
    )
