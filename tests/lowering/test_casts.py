"""Float casts, bit for bit, against a search of each format's values."""

import ml_dtypes
import numpy as np
import pytest
from archs import EACH_ARCH
from elementwise import DTYPES, assert_same, run

import amdgl
from amdgl.targets import TARGETS

FP8 = [name for name in DTYPES if name.startswith("f8")]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
each_target = pytest.mark.parametrize("arch", EACH_ARCH)


def all_values(type):
    size = np.dtype(DTYPES[type]).itemsize
    return np.arange(256**size).astype(f"u{size}").view(DTYPES[type])


def ladder(type):
    """The finite values from 0 up, which are in the order of their codes."""
    values = all_values(type).astype(np.float64)[: len(all_values(type)) // 2]
    return values[np.isfinite(values)]


def saturates_infinity(arch, type, rounding):
    """As Triton's casts do. Its own tests expect this of every target but gfx12."""
    is_cut = (type, rounding) == ("f8E5M2", "rtz")
    return arch != "gfx1250" and type in ("f8E4M3FN", "f8E5M2") and not is_cut


def rounded(values, type, rounding, arch):
    steps, values = ladder(type), values.astype(np.float64)
    if type not in FP8 and rounding == "rtne":
        steps = np.append(steps, 2 * steps[-1] - steps[-2])  # the step that stands for infinity
    magnitudes = np.minimum(np.abs(np.nan_to_num(values)), steps[-1])
    index = np.searchsorted(steps, magnitudes, side="right") - 1
    if rounding == "rtne":
        middle = (steps[index] + np.append(steps, np.inf)[index + 1]) / 2
        index += (magnitudes > middle) | ((magnitudes == middle) & (index % 2 == 1))
    result = np.copysign(steps[index], values)
    unchanged = np.isnan(values) if saturates_infinity(arch, type, rounding) else ~np.isfinite(values)
    return np.where(unchanged, values, result).astype(DTYPES[type])


def edges(types, source):
    """Values of the types, their ties, and the neighbours of both in the source type."""
    points = [np.array([0, 1e-45, 1e30, 65520, 3.4e38, np.inf])]
    for steps in map(ladder, types):
        lower = np.unique(np.r_[0:3, np.linspace(0, len(steps) - 2, 24).astype(int), 6:10])
        points += [steps[lower], (steps[lower] + steps[lower + 1]) / 2]
    exact = np.concatenate(points).astype(DTYPES[source])
    bits = exact.view(f"u{exact.itemsize}")
    near = np.concatenate([exact, (bits + 1).view(exact.dtype), (bits[bits > 0] - 1).view(exact.dtype)])
    return np.concatenate([near, -near])


def cast(rounding=None):
    return f"tt.fp_to_fp %in0{f', rounding = {rounding}' if rounding else ''} : {{0}} -> {{result}}"


@each_target
@pytest.mark.parametrize(
    ("source", "per_thread"), [*((name, 8) for name in FP8), ("f8E5M2", 1), ("f8E4M3FNUZ", 2)]
)
def test_every_fp8_code_widens_exactly(arch, source, per_thread):
    codes, types = all_values(source), ["f16", "bf16", "f32", "f64"]
    for type, result in zip(types, run([(cast(), type) for type in types], [codes], arch, per_thread)):
        assert_same(result, codes, type)


@each_target
@pytest.mark.parametrize(("source", "per_thread"), [("f32", 8), ("f64", 2), ("f16", 4), ("bf16", 1)])
def test_narrowing_rounds_once_and_only_fp8_saturates(arch, source, per_thread):
    """In one kernel, fp8 results saturate while f16 results overflow to infinity. Pitfall 37."""
    types = FP8 + (["f16", "bf16"] if source in ("f32", "f64") else [])
    casts = [(type, rounding) for type in types for rounding in ("rtne", "rtz")]
    values = edges(types, source)
    results = run([(cast(rounding), type) for type, rounding in casts], [values], arch, per_thread)
    for (type, rounding), result in zip(casts, results):
        assert_same(result, rounded(values, type, rounding, arch), (type, rounding))


@each_target
@pytest.mark.parametrize(("source", "type"), [("f16", "bf16"), ("bf16", "f16"), ("f8E5M2", "f8E4M3FN")])
def test_casts_between_types_of_one_width(arch, source, type):
    values = edges([source, type], source)
    assert_same(run([(cast("rtne"), type)], [values], arch, 4)[0], rounded(values, type, "rtne", arch))


@each_target
def test_casts_to_and_from_integers(arch):
    integers = all_values("i8")
    casts = [(op, type) for op in ("sitofp", "uitofp") for type in ("f8E5M2", "bf16", "f16", "f64")]
    results = run(
        [(f"arith.{op} %in0 : {{0}} to {{result}}", type) for op, type in casts], [integers], arch, 4
    )
    for (op, type), result in zip(casts, results):
        exact = integers if op == "sitofp" else integers.view(np.uint8)
        assert_same(result, rounded(exact, type, "rtne", arch) if type in FP8 else exact, (op, type))
    floats = [np.linspace(-100, 100, 64).astype(DTYPES[type]) for type in ("f8E4M3FN", "bf16", "f16", "f64")]
    ops = [(f"arith.fptosi %in{number} : {{{number}}} to {{result}}", "i32") for number in range(4)]
    for values, result in zip(floats, run(ops, floats, arch)):
        np.testing.assert_array_equal(result, np.trunc(values.astype(np.float64)))


@each_target
@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_a_long_integer_rounds_to_bf16_once(arch, dtype):
    limits = np.iinfo(dtype)
    # In halves of a bf16's last place: a number, what is added to it, and the nearest bf16.
    ties = [(257, -1, 256), (257, 0, 256), (257, 1, 258), (511, -1, 510), (511, 0, 512), (511, 1, 512)]
    pairs = [
        (sign * ((tie << shift) + nudge), float(sign * nearest << shift))
        for tie, nudge, nearest in ties
        for shift in range(1, limits.max.bit_length() - 8)
        for sign in ([1, -1] if limits.min else [1])
    ]
    integers, wanted = zip(*pairs)
    op = f"arith.{'si' if limits.min else 'ui'}tofp %in0 : {{0}} to {{result}}"
    (result,) = run([(op, "bf16")], [np.array(integers, dtype).view(f"i{limits.bits // 8}")], arch)
    assert_same(result, wanted)


def upcast_kernel(arch, op, source, source_run, scale_run, type):
    """Each thread has 16 results in a row, and the runs of the input and of the scales that go with them."""
    lanes, lines = TARGETS[arch].wave_size, []
    arrays = {"input": (source, source_run), "scale": ("i8", scale_run), "result": (type, 16)}
    tensors = {}
    for name, (element, length) in arrays.items():
        layout = f"#ttg.blocked<{{sizePerThread = [{length}], threadsPerWarp = [{lanes}], warpsPerCTA = [1], "
        indices, pointers, tensors[name] = (
            f"tensor<{lanes * length}x{each}, {layout}order = [0]}}>>"
            for each in ("i32", f"!tt.ptr<{element}>", element)
        )
        lines += [
            f"%{name}_range = tt.make_range {{end = {lanes * length} : i32, start = 0 : i32}} : {indices}",
            f"%{name}_base = tt.splat %{name}_array : !tt.ptr<{element}> -> {pointers}",
            f"%{name}_at = tt.addptr %{name}_base, %{name}_range : {pointers}, {indices}",
            f"%{name} = tt.load %{name}_at : {pointers}" if name != "result" else "",
        ]
    lines += [f"%result = {op.format(**tensors)}", f"tt.store %result_at, %result : {pointers}", "tt.return"]
    parameters = ", ".join(f"%{name}_array: !tt.ptr<{element}>" for name, (element, _) in arrays.items())
    attributes = (
        f'"ttg.num-warps" = 1 : i32, ttg.target = "hip:{arch}", "ttg.threads-per-warp" = {lanes} : i32'
    )
    body = "\n".join(lines)
    return amdgl.compile(
        f"module attributes {{{attributes}}} {{ tt.func public @upcast({parameters}) {{ {body} }} }}"
    )


SCALED_FP4 = "amdg.scaled_upcast_fp4 %input scale %scale {{axis = 0 : i32}} : {input}, {scale} -> {result}"
UPCASTS = {
    "fp4": ("ttg.fp4_to_fp %input {{axis = 0 : i32}} : {input} -> {result}", "i8", 8, 1),
    "scaled-fp4": (SCALED_FP4, "i8", 8, 16),
    "compact-scales": (SCALED_FP4, "i8", 8, 2),
    "scaled-fp8": (
        "amdg.scaled_upcast_fp8 %input scale %scale : {input}, {scale} -> {result}",
        "f8E4M3FN",
        16,
        16,
    ),
}


@each_target
@pytest.mark.parametrize(("name", "type"), list(zip(UPCASTS, ["bf16", "bf16", "f16", "f16"])))
def test_upcasts_give_each_element_its_own_scale(arch, name, type):
    op, source, source_run, scale_run = UPCASTS[name]
    lanes, rng = TARGETS[arch].wave_size, np.random.default_rng(0)
    codes = rng.permutation(np.resize(all_values(source), lanes * source_run))
    scales = np.r_[255, rng.integers(110, 140, lanes * scale_run - 1)].astype(np.uint8)
    result = np.zeros(lanes * 16, DTYPES[type])
    amdgl.simulate(upcast_kernel(arch, *UPCASTS[name], type), (1,), codes, scales.view(np.int8), result)
    if source == "i8":
        nibbles = np.stack([codes.view(np.uint8) & 15, codes.view(np.uint8) >> 4], axis=1)
        codes = nibbles.ravel().view(ml_dtypes.float4_e2m1fn)
    factors = np.repeat(scales.view(ml_dtypes.float8_e8m0fnu).astype(np.float64), 16 // scale_run)
    assert_same(result, (codes.astype(np.float64) * (factors if "scale" in op else 1)).astype(DTYPES[type]))


@each_target
def test_a_signalling_nan_stays_a_nan_toward_zero_whatever_op_it_passes(arch):
    """The upper half of these NaNs is infinity, and LLVM folds away an op with a neutral operand."""
    values = np.array([0x7F800001, 0xFF80FFFF, 0x7F800000, 0x40800000], np.uint32).view(np.float32)
    ops = {
        "math.exp2 %in0": np.exp2(values),
        "math.sqrt %in0": np.sqrt(values),
        "math.rsqrt %in0": 1 / np.sqrt(values),
        "arith.mulf %in0, %three": values * 3,
        "arith.mulf %in0, %one": values,
        "arith.mulf %in0, %made_one": values,
        "arith.subf %in0, %zero": values,
    }
    numbers = {"zero": 0.0, "one": 1.0, "three": 3.0}
    lines = [f"%{name} = arith.constant dense<{number}> : {{0}}" for name, number in numbers.items()]
    lines += ["%made_one = math.exp2 %zero : {0}"]
    lines += [f"%made{number} = {op} : {{0}}" for number, op in enumerate(ops)]
    casts = [(cast("rtz").replace("%in0", f"%made{number}"), "bf16") for number in range(len(ops))]
    for (op, expected), result in zip(ops.items(), run(casts, [values], arch, 2, "\n".join(lines))):
        assert_same(result, expected, op)
