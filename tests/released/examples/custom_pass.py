"""A rewrite of your own, inserted into the pipeline: division by a constant becomes a multiplication.

That can change the last bit of a result, so amdgl does not do it by itself.

    python examples/custom_pass.py
    amdgl compile examples/thirds.ttir --arch gfx950 --plugin examples/custom_pass.py
    amdgl-opt examples/thirds.ttir --plugin examples/custom_pass.py -p multiply-by-reciprocal
"""

from dataclasses import dataclass
from pathlib import Path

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

KERNEL = Path(__file__).with_name("thirds.ttir")


def main() -> None:
    for label, pipeline in (("default", amdgl.Pipeline()), ("with the pass", PIPELINE)):
        kernel = amdgl.compile(KERNEL, arch="gfx950", pipeline=pipeline)
        data = np.arange(1024, dtype=np.float32)
        counts = amdgl.simulate(kernel, (1,), data)
        np.testing.assert_allclose(data, np.arange(1024) / 3, rtol=2e-7)
        print(f"{label}: {counts.instructions} instructions ran")


if __name__ == "__main__":
    main()
