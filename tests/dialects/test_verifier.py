"""Each rule refuses what breaks it, at the right line and with its cause. `// here` marks that line."""

import pytest

from amdgl.diagnostics import CompileError
from amdgl.dialects import parse

PRELUDE = """
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [4, 8], warpsPerCTA = [4, 1], order = [1, 0]}>
#cols = #ttg.blocked<{sizePerThread = [4, 1], threadsPerWarp = [8, 4], warpsPerCTA = [1, 4], order = [0, 1]}>
#two = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [2], order = [0]}>
#wide = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [64], warpsPerCTA = [4], order = [0]}>
#pair = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0],
                      CGALayout = [[1]]}>
#dense = #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>
#swizzled = #ttg.swizzled_shared<{vec = 2, perPhase = 1, maxPhase = 8, order = [1, 0]}>
#padded = #ttg.padded_shared<[16:+4] {order = [1, 0], shape = [32, 32]}>
#smem = #ttg.shared_memory
!rows = tensor<32x32xf32, #rows>
!cols = tensor<32x32xf32, #cols>
!plain = tensor<32x32xf32>
!tile = !ttg.memdesc<32x32xf32, #dense, #smem, mutable>
!fixed = !ttg.memdesc<32x32xf32, #dense, #smem>
!swizzled = !ttg.memdesc<32x32xf32, #swizzled, #smem, mutable>
!padded = !ttg.memdesc<32x32xf32, #padded, #smem, mutable>
!half = !ttg.memdesc<32x16xf32, #dense, #smem, mutable, 32x32>
!desc = !tt.tensordesc<32x32xf32>
tt.func @kernel(%n: i32, %x: f32, %if: i1, %p: !tt.ptr<f32>, %rows: !rows, %cols: !cols, %plain: !plain,
    %tile: !tile, %fixed: !fixed, %swizzled: !swizzled, %padded: !padded, %half: !half, %desc: !desc) {
"""
RANGE = "tt.make_range {start = 0 : i32, end = 64 : i32} : "
PARTITION = "default { ttg.warp_yield } partition0() num_warps(%d) { %s ttg.warp_return } : () -> ()"

CASES = {
    # Types and layouts
    "power of two": "ub.poison : tensor<48xf32>",
    "2 warps, but there are 4": RANGE + "tensor<64xi32, #two>",
    "64 threads in a warp, but there are 32": RANGE + "tensor<64xi32, #wide>",
    "2 workgroups in a cluster, but there are 1": RANGE + "tensor<64xi32, #pair>",
    "2 warps, but there are 1": "ttg.warp_specialize() " + PARTITION % (1, RANGE + "tensor<64xi32, #two>"),
    "rank 2, but the tensor has rank 1": "ub.poison : tensor<64xf32, #rows>",
    "distributed layout": "ub.poison : tensor<32x32xf32, #dense>",
    "must be a shared layout": "ub.poison : !ttg.memdesc<32x32xf32, #rows, #smem>",
    "signedness": "ub.poison : tensor<4xui8>",
    "tt.divisibility must hold positive": "arith.addi %n, %n {tt.divisibility = 0 : i32} : i32",
    # Operands
    "axis.*-1": """ "tt.scan"(%rows) <{axis = -1 : i32, reverse = false}> ({
        ^combine(%a: f32, %b: f32): tt.scan.return %a : f32 }) : (!rows) -> !rows""",
    "'lhs' must be an integer": "arith.addi %x, %x : f32",
    "the type of 'rhs' must be": "arith.addf %rows, %cols : !rows",
    "has type f32, but is used here as f16": "arith.extf %x : f16 to f32",
    "the type of 'mask' must be i1": "tt.load %p, %n : !tt.ptr<f32>",
    "must be wider": "arith.extsi %n : i32 to i16",
    "same encoding": "arith.truncf %rows : !rows to tensor<32x32xf16, #cols>",
    "needs `rounding": "tt.fp_to_fp %x : f32 -> f16",
    "the result's width must be 32": "tt.bitcast %x : f32 -> i16",
    "relaxed or acquire": "tt.atomic_load release, gpu, %p : (!tt.ptr<f32>) -> f32",
    "needs 'num'": "ttg.async_wait",
    # Control flow
    "%late is not defined on every path": "arith.addi %late, %n : i32\n%late = ttg.warp_id",
    "an operand is not defined on every path": """scf.for %i = %n to %inner step %n : i32 {
        %inner = ttg.warp_id }""",
    "%one is not defined on every path": """cf.cond_br %if, ^a, ^b
        ^a: %one = arith.addi %n, %n : i32
        cf.br ^b
        ^b: arith.addi %one, %n : i32 // here""",
    "%inner is not defined here": """scf.if %if { %inner = arith.addi %n, %n : i32 }
        arith.addi %inner, %n : i32 // here""",
    "%n is not defined here": "ttg.warp_specialize() " + PARTITION % (1, "arith.addi %n, %n : i32"),
    "must be \\[i32\\], not \\[f32\\]": """scf.for %i = %n to %n step %n iter_args(%a = %n) -> i32 : i32 {
        scf.yield %x : f32 // here
        }""",
    "needs an else region": "scf.if %if -> i32 { scf.yield %n : i32 }",
    "last op of its block": "tt.return",
    "directly inside tt.func": "scf.if %if { tt.return }",
    "without a terminator": "scf.execute_region { ttg.warp_id }",
    "no function @missing": "tt.call @missing() : () -> ()",
    "power of two up to 64, not 3": "ttg.warp_specialize() " + PARTITION % (3, ""),
    "needs a cluster": "amdg.cluster_barrier_wait",
    # Shapes
    "shape must be \\[64\\]": RANGE + "tensor<32xi32>",
    "only dimensions of size 1": "tt.broadcast %plain : !plain -> tensor<64x32xf32>",
    "slice encoding with dim = 0": "tt.expand_dims %rows {axis = 0 : i32} : !rows -> tensor<1x32x32xf32>",
    "move between threads": "tt.trans %rows {order = array<i32: 1, 0>} : !rows -> !rows",
    "permutation": "tt.trans %plain {order = array<i32: 1, 1>} : !plain -> !plain",
    "number of elements must be 1024": "tt.reshape %plain : !plain -> tensor<512xf32>",
    "outside its source": "amdg.extract_slice %rows [0, 4] : !rows to tensor<16x32xf32, #rows>",
    "whole registers": "amdg.extract_slice %rows [0, 0] : !rows to tensor<32x8xf32, #rows>",
    "dot_op encoding with opIdx = 0": "tt.dot %rows, %rows, %rows : !rows * !rows -> !rows",
    "the axis is 2": '"tt.reduce"(%plain) <{axis = 2 : i32}> ({}) : (!plain) -> f32',
    # LDS
    "not mutable": "ttg.local_store %rows, %fixed : !rows -> !fixed",
    "must be mutable": "ttg.local_alloc : () -> !fixed",
    "view's shape must be \\[32, 32\\]": "ttg.local_load %half : !half -> !rows",
    "multiple of the size": "ttg.memdesc_subslice %tile[0, 8] : !tile -> !half",
    "reaches outside": "ttg.memdesc_subslice %tile[0, 32] : !tile -> !half",
    "cuts through the swizzle": """ttg.memdesc_subslice %swizzled[0, 0] // here
        : !swizzled -> !ttg.memdesc<2x32xf32, #swizzled, #smem, mutable, 32x32>""",
    "elements elsewhere": "ttg.memdesc_trans %tile {order = array<i32: 1, 0>} : !tile -> !tile",
    "owns only 64 in a row": """ttg.memdesc_reinterpret %half // here
        : !half -> !ttg.memdesc<32x16xf32, #dense, #smem, mutable>""",
    "padding": "ttg.memdesc_reinterpret %tile : !tile -> !padded",
    "1xi64": "amdg.init_barrier %tile, 1 : !tile",
    # Descriptors
    "number of indices must be 2": "tt.descriptor_load %desc[%n] : !desc -> !plain",
    "at least one of": "amdg.update_tensor_descriptor %desc : !desc",
    "cannot swizzle": "amdg.async_tdm_copy_global_to_local %desc into %swizzled : !desc -> !swizzled",
    "after each row of 32": "amdg.async_tdm_copy_local_to_global %desc from %padded : !padded -> !desc",
    "agree in certain bits": """amdg.async_tdm_copy_global_to_local %desc into %tile // here
        {warp_used_hint = 6 : i32} : !desc -> !tile""",
}


@pytest.mark.parametrize("cause", CASES)
def test_refusal(cause):
    text = f"{PRELUDE}{CASES[cause]}\ntt.return\n}}"
    marked = text.index("// here") if "// here" in text else len(PRELUDE)
    with pytest.raises(CompileError, match=cause) as refusal:
        parse(text, "kernel.mlir")
    assert refusal.value.location.line == text.count("\n", 0, marked) + 1


def test_a_value_may_be_defined_in_a_later_block_that_dominates_its_use():
    body = (
        "cf.br ^define\n^use: arith.addi %late, %n : i32\ntt.return\n^define: %late = ttg.warp_id\ncf.br ^use"
    )
    module = parse(f"{PRELUDE}{body}\n}}")
    (addition,) = (op for op in module.walk() if op.name == "arith.addi")
    assert addition.lhs.owner.name == "ttg.warp_id"
