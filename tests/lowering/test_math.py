"""The errors that docs/math.md states, measured in the simulator against wider floats."""

import math
import re
from fractions import Fraction

import numpy as np
import pytest
from cases import ROOT, needs_triton
from elementwise import DTYPES, assert_same, run

import amdgl

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
WIDE = np.longdouble
needs_wide_floats = pytest.mark.skipif(np.finfo(WIDE).nmant < 63, reason="needs an 80-bit long double")


def erf(values):
    """By a series of positive terms, since NumPy has no erf."""
    limited = np.clip(values, -7, 7)
    term = total = limited
    for odd in range(3, 400, 2):
        term = term * 2 * limited**2 / odd
        total = total + term
    return 2 / np.sqrt(4 * np.arctan(WIDE(1))) * np.exp(-(limited**2)) * total


REFERENCES = {
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "hypot")},
    **{
        f"a{name}": getattr(np, f"arc{name}")
        for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
    },
    "rsqrt": lambda values: 1 / np.sqrt(values),
    "pow": np.power,
    "erf": erf,
}
BINARY = ("hypot", "atan2", "pow")


def documented_bounds():
    rows = re.findall(
        r"(?m)^\| `(\w+)` \| ([\d.]+) \| ([\d.]+|ROCm) \|$", (ROOT / "docs/math.md").read_text()
    )
    return {
        (name, type): float(bound)
        for name, *row in rows
        for type, bound in zip(("f32", "f64"), row)
        if bound != "ROCm"
    }


BOUNDS = documented_bounds()


def samples(name, type, count, seed=0):
    """Special values, all exponents, the usual ranges, the neighbours of 1 and multiples of pi/2."""
    dtype, rng = DTYPES[type], np.random.default_rng(seed)
    info = np.finfo(dtype)
    special = np.array([0, 0.5, 1, 2, 3, info.smallest_subnormal, info.max, np.inf, np.nan], dtype)
    special = np.r_[special, -special]

    def column():
        signs = rng.choice([-1, 1], count)
        groups = [
            np.frombuffer(rng.bytes(count * info.bits // 8), dtype),
            *(rng.uniform(-limit, limit, count) for limit in (1, 6, math.log(info.max) * 1.5)),
            signs * 2 ** rng.uniform(-26, 26, count),
            signs * (1 + rng.uniform(-1, 1, count) * 2 ** rng.uniform(-info.nmant, 0, count)),
            np.rint(2 ** rng.uniform(0, 26, count)) * (np.pi / 2),
            rng.integers(-20, 20, count),
        ]
        return np.concatenate([group.astype(dtype) for group in groups])

    if name not in BINARY:
        return [np.r_[special, column()]]
    grid = [axis.ravel() for axis in np.meshgrid(special, special)]
    return [np.r_[grid[0], column()], np.r_[grid[1], rng.permutation(column())]]


def ulp_errors(actual, exact):
    """Zeros, infinities and NaNs of the exact result must be met exactly."""
    special = ~np.isfinite(exact) | (exact == 0)
    assert_same(actual[special], exact[special])
    actual, exact, info = actual[~special], exact[~special], np.finfo(actual.dtype)
    overflow = WIDE(2) ** info.maxexp
    actual, exact = (np.clip(values.astype(WIDE), -overflow, overflow) for values in (actual, exact))
    return np.abs(actual - exact) / WIDE(2) ** (np.maximum(np.frexp(exact)[1] - 1, info.minexp) - info.nmant)


def extern(symbol, operands=1):
    values, types = (
        ", ".join(form.format(number) for number in range(operands)) for form in ("%in{}", "{{{}}}")
    )
    attributes = f'libname = "", libpath = "", pure = true, symbol = "{symbol}"'
    return f"tt.extern_elementwise {values} {{{{{attributes}}}}} : ({types}) -> {{result}}"


def worst_error(name, type, arch, count, seed=0):
    inputs = samples(name, type, count, seed)
    (actual,) = run([(extern(f"__ocml_{name}_{type}", len(inputs)), type)], inputs, arch)
    return ulp_errors(actual, REFERENCES[name](*(array.astype(WIDE) for array in inputs))).max()


@pytest.fixture
def without_rocm(monkeypatch, tmp_path):
    monkeypatch.delenv("AMDGL_OCML", raising=False)
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    monkeypatch.setattr("amdgl.toolchain._triton_libraries", lambda: None)


def test_every_function_has_a_documented_bound():
    assert set(BOUNDS) == {(name, type) for name in REFERENCES for type in ("f32", "f64")} - {("pow", "f64")}


@needs_wide_floats
@pytest.mark.parametrize(("name", "type"), BOUNDS)
def test_a_function_keeps_its_documented_bound(name, type, without_rocm, pytestconfig):
    arch = ("gfx942", "gfx950", "gfx1250")[list(BOUNDS).index((name, type)) % 3]
    assert worst_error(name, type, arch, count=4 * pytestconfig.getoption("trials")) <= BOUNDS[name, type]


@needs_wide_floats
def test_the_fast_ops_keep_their_documented_bounds(without_rocm):
    values = np.r_[np.linspace(-103, 88, 500), 2.0 ** np.linspace(-126, 6, 500)].astype(np.float32)
    names = ("exp", "exp2", "sqrt", "rsqrt")
    for name, actual in zip(
        names, run([(f"math.{name} %in0 : {{0}}", "f32") for name in names], [values], "gfx942")
    ):
        errors = ulp_errors(actual, REFERENCES[name](values.astype(WIDE)))
        assert np.all(errors <= (3 + 1.3 * np.abs(values) if name == "exp" else 1)), name


@pytest.mark.parametrize("arch", ["gfx1250", "gfx950"])
@pytest.mark.parametrize("type", ["f16", "bf16", "f32", "f64"])
def test_math_ops_on_each_type(arch, type, without_rocm):
    values = np.r_[np.arange(-4, 4, 0.25), -0.0, np.linspace(-7, 7, 31)].astype(DTYPES[type])
    exact = {"absf": np.abs, "ceil": np.ceil, "floor": np.floor, "trunc": np.trunc, "roundeven": np.rint}
    exact["round"] = lambda wide: np.copysign(np.floor(np.abs(wide) + 0.5), wide)
    names = [*exact, "exp", "exp2", "log", "log2", "sqrt", "rsqrt", "sin", "cos", "tanh", "erf"]
    tolerance = {"f16": 2**-10, "bf16": 2**-7, "f32": 2**-20, "f64": 2**-50}[type]
    for name, actual in zip(
        names, run([(f"math.{name} %in0 : {{0}}", type) for name in names], [values], arch)
    ):
        if name in exact:
            assert_same(actual, exact[name](values.astype(np.float64)), name)
        else:
            expected = REFERENCES[name](values.astype(np.float64).astype(WIDE)).astype(np.float64)
            np.testing.assert_allclose(actual.astype(np.float64), expected, rtol=tolerance, err_msg=name)


def test_fma_rounds_once():
    values = np.random.default_rng(0).uniform(1, 2, 32)
    (actual,) = run([("math.fma %in0, %in0, %in1 : {0}", "f64")], [values, -values * values])
    assert_same(actual, [float(Fraction(value) ** 2 - Fraction(value * value)) for value in values])


def test_functions_with_integer_operands_or_results(without_rocm):
    floats = np.array([0, -0.0, 2.5, -3.5, np.inf, -np.inf, np.nan, 1e-45], np.float32)
    tests = {"isnan": np.isnan, "isinf": np.isinf, "isfinite": np.isfinite, "signbit": np.signbit}
    for name, actual in zip(tests, run([(extern(f"__ocml_{name}_f32"), "i32") for name in tests], [floats])):
        np.testing.assert_array_equal(actual, tests[name](floats), name)
    integers = np.array([0, 1, -1, 12, -(2**31), 2**31 - 1, -140, 100], np.int32)
    assert_same(
        run([(extern("__ocml_ldexp_f32", 2), "f32")], [floats, integers])[0], np.ldexp(floats, integers)
    )
    ops = [
        (extern("__ockl_clz_u32"), "i32"),
        (extern("__ockl_popcount_u32"), "i32"),
        ("math.absi %in0 : {0}", "i32"),
    ]
    zeros, ones, magnitudes = run(ops, [integers])
    assert list(zeros) == [32 - int(bits).bit_length() for bits in integers.view(np.uint32)]
    assert list(ones) == [int(bits).bit_count() for bits in integers.view(np.uint32)]
    np.testing.assert_array_equal(magnitudes, np.abs(integers))


@needs_triton
@pytest.mark.parametrize("arch", ["gfx1250", "gfx942"])
def test_other_functions_come_from_ocml(arch):
    values = np.linspace(0.1, 4, 64, dtype=np.float32)
    (actual,) = run([(extern("__ocml_erfc_f32"), "f32")], [values], arch)
    np.testing.assert_allclose(actual, [math.erfc(value) for value in values], rtol=1e-6)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (extern("__ocml_lgamma_f32"), "needs ROCm's ocml.bc.*AMDGL_OCML"),
        (extern("__nv_sinf"), "not a function of AMD's math library"),
        (extern("__ocml_pow_f32"), r"does not take \(float\)"),
    ],
    ids=["no-library", "unknown", "operands"],
)
def test_a_call_that_cannot_be_served_is_refused_at_its_line(op, message, without_rocm):
    with pytest.raises(amdgl.CompileError, match=message) as refusal:
        run([(op, "f32")], [np.ones(32, np.float32)])
    assert refusal.value.location.line == 18
