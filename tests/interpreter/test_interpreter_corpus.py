"""The interpreter gives the reference result for every corpus case, at the start and after each pass."""

from importlib import import_module

import numpy as np
import pytest
from cases import ALL_CASES, CASES, USER_CASES, assert_right, import_file, launch_arguments
from generators.trial import assert_launch_gives
from test_random_kernels import GENERATORS

import amdgl
from amdgl.compiler import read_module

SOUND = [case for case in ALL_CASES + USER_CASES if case.spec.GROUP != "hazard"]
SAMPLE = ("tl_desc_chain", "tl_matmul_int8", "async_triple_buffer", "tdm_gather_scatter", "user_lds_views")


def cheap_if(is_cheap):
    return [pytest.param(case, marks=[pytest.mark.thorough] * (not is_cheap(case))) for case in SOUND]


def source_of(case, folder):
    """The case's TTIR or its Gluon function, and the options for that."""
    if case.ttir.exists():
        return case.ttir, case.ttir_options
    path = folder / "kernel.py"
    path.write_text((case.folder / "kernel.py").read_text().replace("triton.experimental", "amdgl"))
    function = getattr(import_file(path), case.name)
    given = dict(zip(case.arguments(), launch_arguments(case.arguments())))
    options = case.spec.OPTIONS | {"arch": case.arch}
    constexprs = (
        given | case.constexprs | {name: options[name] for name in options if name in function.arg_names}
    )
    source, _ = function.specialized_for((), options | {"constexprs": constexprs})
    return source, options


@pytest.mark.parametrize("case", cheap_if(lambda case: case.arch == "gfx1250"), ids=str)
def test_right_from_tritons_ttgir(case):
    assert_right(case, case.ttgir, launch=amdgl.interpret)


@pytest.mark.parametrize("case", cheap_if(lambda case: case.name in SAMPLE), ids=str)
def test_right_from_the_source_and_after_each_pass(case, tmp_path):
    source, options = source_of(case, tmp_path)
    seen = []

    def check(name, module, seconds=0):
        if (text := amdgl.print_module(module, locations=False)) not in seen:
            seen.append(text)
            try:
                assert_right(case, module, launch=amdgl.interpret)
            except Exception as failure:
                raise AssertionError(f"after {name}") from failure

    check("no pass", read_module(source, options))
    try:
        amdgl.compile_to("llir", source, pipeline=amdgl.Pipeline().observed_by(check), **options)
    except amdgl.CompileError as refusal:
        if not case.get("MAY_REFUSE") or refusal.__cause__:
            raise
    assert len(seen) > 1


@pytest.mark.parametrize("name", ["hazard_mbarrier_count", "hazard_unmasked_tail", "hazard_wrong_phase"])
def test_a_hazard_is_reported_at_its_line(name):
    case = CASES[name]
    with pytest.raises(amdgl.HazardError, match=f"kernel.py:{case.faulty_line}:.*{case.spec.HAZARD}"):
        assert_right(case, case.ttgir, launch=amdgl.interpret)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("generator", GENERATORS)
def test_a_random_kernel_matches_numpy(generator, seed):
    trial = import_module(f"generators.{generator}").generate(np.random.default_rng(seed))
    launch = trial.source, trial.grid, trial.arguments, trial.expected, trial.rtol, trial.atol
    assert_launch_gives(*launch, launch=amdgl.interpret, **trial.options)
