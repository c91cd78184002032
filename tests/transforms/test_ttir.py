"""Plain Triton kernels: from TTIR to code that is right, and as good as that from Triton's TTGIR."""

from dataclasses import dataclass
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from archs import DEFAULT_ARCHS
from cases import Case, assert_right, group, needs_triton
from peer import read_by_triton, triton_frontend

import amdgl
from amdgl.analysis.lds.scratch import scratch_size
from amdgl.compiler import to_ttgir
from amdgl.dialects import parse, print_module, scf, ttg
from amdgl.dialects.queries import ancestors
from amdgl.transforms.base import set_target

TRITON_CASES = group("triton")


def features(kernel):
    ttgir = kernel.asm["ttgir"]
    return {
        "matrix cores": "ttg.amd_wmma" in ttgir or "ttg.amd_mfma" in ttgir,
        "async copies": "async_copy_global_to_local" in ttgir or "buffer_load_to_local" in ttgir,
        "TDM": "async_tdm" in ttgir,
    }


def trips_through_lds_in_loops(kernel):
    """Conversions, whether as one op or as a store and a load."""
    return sum(
        bool(op.operands) if isinstance(op, ttg.LocalAllocOp | ttg.LocalStoreOp) else bool(scratch_size(op))
        for op in parse(kernel.asm["ttgir"]).walk()
        if isinstance(op, ttg.ConvertLayoutOp | ttg.LocalAllocOp | ttg.LocalStoreOp)
        and any(isinstance(each, scf.ForOp | scf.WhileOp) for each in ancestors(op))
    )


@pytest.mark.parametrize("case", TRITON_CASES, ids=str)
def test_right_and_as_good_as_from_tritons_ttgir(case):
    ours, theirs = amdgl.compile(case.ttir, **case.ttir_options), amdgl.compile(case.ttgir)
    assert assert_right(case, ours).instructions <= 1.5 * assert_right(case, theirs, check=False).instructions
    if case.name == "tl_paged_scores":  # Its loop stores, and loads pass a store only with this promise.
        assert not features(ours)["async copies"]
        assert_right(case, ours := amdgl.compile(case.ttir, **case.ttir_options, noalias=True))
    assert [name for name, is_used in features(theirs).items() if is_used and not features(ours)[name]] == []
    assert trips_through_lds_in_loops(ours) <= trips_through_lds_in_loops(theirs)


@needs_triton
@pytest.mark.parametrize("case", TRITON_CASES, ids=str)
def test_triton_reads_our_ttgir(case, tmp_path):
    assert "tt.func" in read_by_triton(print_module(to_ttgir(case.ttir, **case.ttir_options)), tmp_path)


@dataclass(frozen=True)
class Retiled(Case):
    """A case with other block sizes."""

    blocks: tuple = ()

    @property
    def spec(self):
        spec = SimpleNamespace(**vars(super().spec))
        names = [name for name in spec.CONSTEXPRS if name.startswith("BLOCK")]
        spec.CONSTEXPRS = spec.CONSTEXPRS | dict(zip(names, self.blocks))
        if self.name == "tl_flash_attention":
            spec.GRID = (-(-spec.LENGTH // self.blocks[0]), spec.HEADS, 1)
        else:
            spec.GRID = (-(-spec.M // self.blocks[0]) * -(-spec.N // self.blocks[1]), 1, 1)
        return spec


def configurations():
    """A seeded sample, in which each block size, warp count and stage count comes up on each target."""
    blocks = {
        "tl_matmul_f16": [(16, 16, 16), (32, 64, 32), (64, 32, 64), (128, 64, 16), (128, 128, 32)],
        "tl_flash_attention": [(16, 16), (32, 64), (64, 16), (128, 32), (64, 64)],
    }
    rng = np.random.default_rng(0)
    for name, arch in product(blocks, DEFAULT_ARCHS):
        for number, index in enumerate(rng.permutation(16)):
            case, warps, stages = (
                Retiled(name, arch, blocks[name][number % 5]),
                1 << index % 4,
                1 + index // 4,
            )
            marks = [pytest.mark.thorough] * (number >= 3)
            yield pytest.param(
                case, warps, stages, marks=marks, id=f"{case}-{case.blocks}-w{warps}-s{stages}"
            )


@needs_triton
@pytest.mark.parametrize(("case", "num_warps", "num_stages"), list(configurations()))
def test_right_over_block_sizes_warps_and_stages(case, num_warps, num_stages):
    """The TTIR comes straight from Triton's front end, with its calls not yet inlined."""
    assert_right(case, amdgl.compile(triton_frontend(case), case.arch, num_warps, num_stages))


def test_too_much_lds_is_refused_with_both_figures():
    case = Case("tl_matmul_large", "gfx942")
    set_target(ttgir := parse(case.ttir.read_text()), case.arch)
    amdgl.Pipeline().run("optimize", ttgir, {"num_warps": 8, "num_stages": 4})  # `compile` would try fewer.
    with pytest.raises(amdgl.CompileError, match=r"\d{6} bytes.*65536"):
        amdgl.compile(ttgir)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "names no target"),
        ({"arch": "gfx950", "num_warps": 32}, "at most 16 warps"),
        ({"arch": "gfx950", "num_ctas": 2}, "at most 1 on gfx950"),
    ],
)
def test_a_configuration_that_cannot_be_is_refused(options, message):
    with pytest.raises(amdgl.CompileError, match=message):
        amdgl.compile(Case("tl_vector_add").ttir, **options)


def test_a_name_that_is_only_a_suffix_survives_inlining():
    source = """
    tt.func private @inner(%x: i32) -> i32 {
      %_0 = arith.addi %x, %x : i32
      %_0_1 = arith.muli %_0, %x : i32
      tt.return %_0_1 : i32
    }
    tt.func private @outer(%x: i32) -> i32 {
      %y = tt.call @inner(%x) : (i32) -> i32
      tt.return %y : i32
    }
    tt.func public @kernel(%out: !tt.ptr<i32>, %x: i32) {
      %y = tt.call @outer(%x) : (i32) -> i32
      tt.store %out, %y : !tt.ptr<i32>
      tt.return
    }"""
    out = np.zeros(1, np.int32)
    amdgl.simulate(amdgl.compile(source, "gfx942"), (1,), out, 5)
    assert out == 50
