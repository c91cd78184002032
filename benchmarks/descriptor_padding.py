"""Bank conflicts and LDS bytes of descriptor GEMMs with no padding, Triton's and the searched one.

Each kernel loads one block of A and of B through descriptors and multiplies them. The figures are the
simulator's, and each result is checked against NumPy. Run `python benchmarks/descriptor_padding.py`.
"""

from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

import amdgl
from amdgl.layouts import DistributedLayout, distributed_layout
from amdgl.layouts.encodings import DotOperandEncoding, WmmaEncoding
from amdgl.pipeline import Pipeline
from amdgl.transforms.optimize.optimize_descriptor_encoding import OptimizeDescriptorEncoding

PLAIN = ", #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>"
SEARCHING = Pipeline().replace(OptimizeDescriptorEncoding.name, OptimizeDescriptorEncoding(search=True))


class Element(NamedTuple):
    name: str
    dtype: Any
    instruction_k: int
    k_width: int


F16 = Element("f16", np.float16, 32, 8)
BF16 = Element("bf16", ml_dtypes.bfloat16, 32, 8)
FP8 = Element("f8E4M3FN", ml_dtypes.float8_e4m3fn, 64, 8)
F32 = Element("f32", np.float32, 4, 2)


class Gemm(NamedTuple):
    element: Element
    m: int
    n: int
    k: int
    b_by_column: bool = False
    """Whether B is stored as N x K."""

    @property
    def b_shape(self) -> tuple[int, int]:
        return (self.n, self.k) if self.b_by_column else (self.k, self.n)


GEMMS = (
    Gemm(F16, 64, 64, 32),
    Gemm(F16, 512, 64, 32),
    Gemm(F16, 128, 128, 64),
    Gemm(F16, 128, 128, 64, b_by_column=True),
    Gemm(F16, 64, 16, 128),
    Gemm(BF16, 32, 32, 1024),
    Gemm(BF16, 64, 256, 128, b_by_column=True),
    Gemm(FP8, 64, 64, 64),
    Gemm(FP8, 128, 128, 128),
    Gemm(FP8, 64, 64, 256, b_by_column=True),
    Gemm(F32, 64, 64, 16),
    Gemm(F32, 32, 128, 64, b_by_column=True),
)


def linear(layout: DistributedLayout) -> str:
    encoding, names = layout.to_encoding(), ("register", "lane", "warp", "block")
    bases = (f"{name} = {list(map(list, getattr(encoding, name)))}" for name in names)
    return f"#ttg.linear<{{{', '.join(bases)}}}>"


def source(gemm: Gemm, encoding: str = "") -> str:
    element, m, n, k, _ = gemm
    wmma = WmmaEncoding(3, ((0, 1), (1, 0)), is_transposed=True, instr_shape=(16, 16, element.instruction_k))
    operand = distributed_layout(DotOperandEncoding(1, wmma, element.k_width), (k, n))
    a, b = f"{m}x{k}x{element.name}", f"{gemm.b_shape[0]}x{gemm.b_shape[1]}x{element.name}"
    left, right, product = (
        f"tensor<{a}, #left>",
        f"tensor<{k}x{n}x{element.name}, #right>",
        f"tensor<{m}x{n}xf32, #wmma>",
    )
    to_operand = f"%right = ttg.convert_layout %y : tensor<{b}, #rows> -> {right}"
    if gemm.b_by_column:
        to_operand = f"""%columns = ttg.convert_layout %y : tensor<{b}, #rows> -> tensor<{b}, #columns>
    %right = tt.trans %columns {{order = array<i32: 1, 0>}} : tensor<{b}, #columns> -> {right}"""
    pointers = f"tensor<{m}x{n}x!tt.ptr<f32>, #wmma>"
    return f"""
#rows = #ttg.blocked<{{sizePerThread = [1, 4], threadsPerWarp = [8, 4], warpsPerCTA = [4, 1],
  order = [1, 0]}}>
#wmma = #ttg.amd_wmma<{{version = 3, isTranspose = true, ctaLayout = {{warp = [[0, 1], [1, 0]]}},
  instrShape = [16, 16, {element.instruction_k}]}}>
#left = #ttg.dot_op<{{opIdx = 0, parent = #wmma, kWidth = {element.k_width}}}>
#right = #ttg.dot_op<{{opIdx = 1, parent = #wmma, kWidth = {element.k_width}}}>
#columns = {linear(operand.trans((1, 0)))}
#flat = {linear(distributed_layout(wmma, (m, n)).reshape((m * n,)))}
module attributes {{"ttg.num-warps" = 4 : i32, ttg.target = "hip:gfx1250"}} {{
  tt.func public @gemm(%a: !tt.tensordesc<{a}{encoding}>, %a0: i32, %a1: i32, %a2: i64, %a3: i64,
      %b: !tt.tensordesc<{b}{encoding}>, %b0: i32, %b1: i32, %b2: i64, %b3: i64, %c: !tt.ptr<f32>) {{
    %at = arith.constant 0 : i32
    %zeros = arith.constant dense<0.0> : {product}
    %x = tt.descriptor_load %a[%at, %at] : !tt.tensordesc<{a}{encoding}> -> tensor<{a}, #rows>
    %y = tt.descriptor_load %b[%at, %at] : !tt.tensordesc<{b}{encoding}> -> tensor<{b}, #rows>
    %left = ttg.convert_layout %x : tensor<{a}, #rows> -> {left}
    {to_operand}
    %product = tt.dot %left, %right, %zeros : {left} * {right} -> {product}
    %flat = tt.make_range {{start = 0 : i32, end = {m * n} : i32}} : tensor<{m * n}xi32, #flat>
    %offsets = tt.reshape %flat : tensor<{m * n}xi32, #flat> -> tensor<{m}x{n}xi32, #wmma>
    %base = tt.splat %c : !tt.ptr<f32> -> {pointers}
    %pointers = tt.addptr %base, %offsets : {pointers}, tensor<{m}x{n}xi32, #wmma>
    tt.store %pointers, %product : {pointers}
    tt.return
  }}
}}"""


def measure(gemm: Gemm, encoding: str = "", pipeline: Pipeline | None = None) -> tuple[int, int]:
    """The conflict cycles and the LDS bytes."""
    kernel = amdgl.compile(source(gemm, encoding), pipeline=pipeline)
    rng = np.random.default_rng(0)
    a, b = (
        rng.integers(-3, 4, shape).astype(gemm.element.dtype) for shape in ((gemm.m, gemm.k), gemm.b_shape)
    )
    c = np.zeros((gemm.m, gemm.n), np.float32)
    descriptors = (amdgl.TensorDescriptor(each, each.shape) for each in (a, b))
    counts = amdgl.simulate(kernel, (1, 1, 1), *descriptors, c)
    np.testing.assert_array_equal(
        c, a.astype(np.float32) @ (b.T if gemm.b_by_column else b).astype(np.float32)
    )
    return counts.conflict_cycles, kernel.metadata.shared


def main() -> None:
    print(
        "| type | M x N x K | B | none: cycles | bytes | Triton's: cycles | bytes "
        "| searched: cycles | bytes |"
    )
    print("| --- | --- | --- |" + " ---: |" * 6)
    for gemm in GEMMS:
        figures = (*measure(gemm, PLAIN), *measure(gemm), *measure(gemm, pipeline=SEARCHING))
        stored = "N x K" if gemm.b_by_column else "K x N"
        cells = (gemm.element.name, f"{gemm.m} x {gemm.n} x {gemm.k}", stored, *figures)
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
