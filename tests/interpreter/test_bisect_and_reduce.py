"""A planted fault is traced to its step, and its kernel shrinks."""

from dataclasses import dataclass

import numpy as np
import pytest
from cases import CASES, ROOT, Case, launch_arguments
from test_interpreter import running_sum

import amdgl
from amdgl.dialects import arith, tt
from amdgl.lowering import context
from amdgl.tools.cli import main

THIRDS = ROOT / "examples" / "thirds.ttir"


@dataclass(frozen=True)
class Swap(amdgl.Pass):
    """Takes a binary op for commutative."""

    name = "swap"
    kind: type = arith.SubFOp

    def run(self, module):
        for op in module.walk():
            if isinstance(op, self.kind):
                op.operands = op.operands[::-1]


@dataclass(frozen=True)
class Erase(amdgl.Pass):
    name = "erase"
    kind: type

    def run(self, module):
        for op in [op for op in module.walk() if isinstance(op, self.kind)]:
            op.detach()
            op.erase()


def launch(case):
    source, options = (case.ttir, case.ttir_options) if case.ttir.exists() else (case.ttgir, {})
    return (source, case.spec.GRID, *launch_arguments(case.arguments())), options


def test_a_faulty_pass_is_named_and_its_kernel_reduced():
    arguments, options = launch(Case("tl_softmax", "gfx950"))
    arrays = [each.tobytes() for each in arguments if isinstance(each, np.ndarray)]
    assert amdgl.bisect(*arguments, **options) is None
    options["pipeline"] = amdgl.Pipeline().insert_after("tritongpu-coalesce", Swap())
    culprit = amdgl.bisect(*arguments, **options)
    assert (culprit.step, culprit.number) == ("swap", options["pipeline"].names.index("swap") + 1)
    assert "differs in" in str(culprit) and culprit.before != culprit.after

    small = amdgl.reduce(*arguments, **options)
    assert small.ops < 20 < small.original_ops and "arith.subf" in small.text
    assert amdgl.bisect(small.text, *arguments[1:], **options).step == "swap"
    assert arrays == [each.tobytes() for each in arguments if isinstance(each, np.ndarray)]


@pytest.mark.thorough
def test_a_kernel_with_loops_is_reduced():
    arguments, options = launch(CASES["tl_flash_attention"])
    small = amdgl.reduce(*arguments, pipeline=amdgl.Pipeline().prepend("optimize", Swap()), **options)
    assert small.ops < 20 and small.original_ops > 100 and small.culprit.step == "swap"


@pytest.mark.parametrize(
    "kind, symptom",
    [
        (tt.StoreOp, "argument 'out' differs in 255 of 256 elements: [1] is 0, not 6"),
        (tt.LoadOp, "the pass 'erase' failed"),
    ],
)
def test_a_gluon_function_is_bisected_with_the_arguments_of_a_launch(kind, symptom):
    x, pipeline = np.arange(256, dtype=np.int32), amdgl.Pipeline().insert_after("cse", Erase(kind))
    culprit = amdgl.bisect(running_sum, 2, x, 0 * x, 4, pipeline=pipeline)
    assert culprit.step == "erase" and symptom in culprit.symptom


def test_a_faulty_lowering_is_told_from_the_passes_and_reduced(monkeypatch):
    def lower_as_sum(ctx, op):
        ctx[op.result] = list(map(ctx.build.add, ctx[op.lhs], ctx[op.rhs]))

    x = np.arange(128, dtype=np.int32)
    assert amdgl.bisect(running_sum, 1, x, 0 * x, 4) is None
    monkeypatch.setitem(context._LOWERINGS, arith.MulIOp, lower_as_sum)
    small = amdgl.reduce(running_sum, 1, np.tile(x, 2), np.zeros(256, np.int32), 4)
    assert small.culprit.step == "machine-code" and "lowering or the code generator" in str(small.culprit)
    assert "arith.muli" in small.text and small.ops < small.original_ops


def test_the_commands_on_a_sound_kernel_and_on_their_own_input(tmp_path, capsys):
    kernel = tmp_path / "k.ttir"
    kernel.write_text(THIRDS.read_text())
    words = [str(kernel), "zeros:fp32:1024", "--grid", "1", "--arch", "gfx950"]
    assert main(["bisect", *words]) == 0
    assert main(["reduce", *words]) == main(["reduce", *words, "-o", str(kernel)]) == 1
    assert main(["bisect", *words[:4]]) == main(["bisect", *words, "--rtol", "-1"]) == 1
    complaints = capsys.readouterr().err.splitlines()
    for line, wanted in zip(
        complaints, ["nothing to reduce", "replace the input", "no target", "rtol"], strict=True
    ):
        assert wanted in line
