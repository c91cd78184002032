"""A rewrite of your own, inserted into the pipeline: division by a constant becomes a multiplication.

That can change the last bit of a result, so amdgl does not do it by itself.

    python examples/custom_pass.py
    amdgl compile KERNEL.ttir --plugin examples/custom_pass.py
    amdgl-opt KERNEL.ttir --plugin examples/custom_pass.py -p multiply-by-reciprocal
"""

from dataclasses import dataclass

import numpy as np
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

import amdgl
from amdgl.dialects import arith
from amdgl.dialects.queries import constant_of


class DivisionByConstant(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: arith.DivFOp, rewriter: PatternRewriter) -> None:
        if divisor := constant_of(op.rhs):
            reciprocal = arith.ConstantOp(1 / divisor, op.rhs.type)
            rewriter.replace(op, [reciprocal, arith.MulFOp(op.lhs, reciprocal)])


@dataclass(frozen=True)
class MultiplyByReciprocal(amdgl.PatternPass):
    name = "multiply-by-reciprocal"

    def patterns(self, module):
        return [DivisionByConstant()]


PIPELINE = amdgl.Pipeline().prepend("prepare", MultiplyByReciprocal())

KERNEL = """
tt.func @thirds(%data: !tt.ptr<f32> {tt.divisibility = 16 : i32}) {
  %three = arith.constant dense<3.0> : tensor<1024xf32>
  %offsets = tt.make_range {start = 0 : i32, end = 1024 : i32} : tensor<1024xi32>
  %base = tt.splat %data : !tt.ptr<f32> -> tensor<1024x!tt.ptr<f32>>
  %pointers = tt.addptr %base, %offsets : tensor<1024x!tt.ptr<f32>>, tensor<1024xi32>
  %values = tt.load %pointers : tensor<1024x!tt.ptr<f32>>
  %thirds = arith.divf %values, %three : tensor<1024xf32>
  tt.store %pointers, %thirds : tensor<1024x!tt.ptr<f32>>
  tt.return
}
"""


def main() -> None:
    for label, pipeline in (("default", amdgl.Pipeline()), ("with the pass", PIPELINE)):
        kernel = amdgl.compile(KERNEL, arch="gfx950", pipeline=pipeline)
        data = np.arange(1024, dtype=np.float32)
        counts = amdgl.simulate(kernel, (1,), data)
        np.testing.assert_allclose(data, np.arange(1024) / 3, rtol=2e-7)
        print(f"{label}: {counts.instructions} instructions ran")


if __name__ == "__main__":
    main()
