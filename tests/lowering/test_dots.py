"""Every matrix instruction, the corners that random dots miss, and the dots that are refused."""

import numpy as np
import pytest
from archs import EACH_ARCH, TESTED, on
from generators.dot import dot_trial, intrinsics, random_instruction
from generators.trial import DTYPES, KernelText, Trial, tensor

import amdgl

WMMA = "#ttg.amd_wmma<{version = 3, ctaLayout = {warp = []}, instrShape = [16, 16, 128]}>"
MFMA = "#ttg.amd_mfma<{version = 4, warpsPerCTA = [1, 1], instrShape = [16, 16, 128], isTransposed = false}>"
WMMA_1, WMMA_2 = (f"#ttg.amd_wmma<{{version = {version}, ctaLayout = {{warp = []}}}}>" for version in (1, 2))
ACCUMULATORS = {"gfx1100": WMMA_1, "gfx1201": WMMA_2, "gfx1250": WMMA}


@pytest.mark.parametrize(
    ("arch", "intrinsic"), [on(arch, each) for arch in TESTED for each in intrinsics(arch)]
)
def test_instruction_matches_numpy(arch, intrinsic):
    rng = np.random.default_rng(list(intrinsic.encode()))
    dot_trial(rng, arch, random_instruction(rng, arch, intrinsic)).check()


def one_tile(arch, element, depth, accumulator="f32", layout=None, k_width=8, scale=None):
    """A kernel with the parameters A, B, C and D. `scale` is a constant for all of A."""
    kernel, layout = KernelText(arch, 1), layout or ACCUMULATORS.get(arch, MFMA)
    parents = [f"#ttg.dot_op<{{opIdx = {side}, parent = {layout}, kWidth = {k_width}}}>" for side in (0, 1)]
    described = list(
        zip(([16, depth], [depth, 16], [16, 16]), (element, element, accumulator), [*parents, layout])
    )
    a, b, c = (kernel.load(*each) for each in described)
    a_type, b_type, c_type = (tensor(*each) for each in described)
    if scale is None:
        op = f"tt.dot {a}, {b}, {c} : {a_type}"
    else:
        type = tensor([16, depth // 16], "i8", kernel.random_blocked(np.random.default_rng(0), 2))
        op = f"tt.dot_scaled {a} scale {kernel.constant(scale, type)}, {b}, {c} lhs = e2m1 rhs = e2m1"
        op += f" {{fastMath = false}} : {a_type}, {type}"
    kernel.store(kernel.value(f"{op} * {b_type} -> {c_type}"), *described[2])
    return str(kernel)


@pytest.mark.parametrize("arch", EACH_ARCH)
def test_shallow_dot_keeps_infinities_and_the_accumulator(arch):
    """Repeating k, or zeroing only one side, would scale C or turn an infinity into NaN."""
    a, b, c = np.ones((16, 4), np.float16), np.ones((4, 16), np.float16), np.full((16, 16), 5, np.float32)
    a[0, 0] = b[1, 1] = np.inf
    wanted = (a[:, :, None] * b).sum(1) + c
    Trial(one_tile(arch, "f16", 4), [a, b, c, np.zeros_like(c)], {3: wanted}).check()


@pytest.mark.parametrize(("arch", "element"), [("gfx1250", "f16"), ("gfx950", "bf16"), ("gfx942", "f16")])
def test_16_bit_accumulator_is_rounded_once(arch, element):
    rng, dtype = np.random.default_rng(0), DTYPES[element]
    a, b, c = (rng.integers(-99, 99, shape) for shape in ((16, 64), (64, 16), (16, 16)))
    arguments = [each.astype(dtype) for each in (a // 4, b, c, 0 * c)]
    Trial(one_tile(arch, element, 64, element), arguments, {3: (a // 4 @ b + c).astype(dtype)}).check()


def test_one_warps_wmma_layout_takes_its_rank_from_the_tensor():
    kernel, shape = KernelText("gfx1250", 1), [2, 16, 16]
    layout = "#ttg.amd_wmma<{version = 3, isTranspose = true, ctaLayout = {}, instrShape = [16, 16, 32]}>"
    sides = [f"#ttg.dot_op<{{opIdx = {side}, parent = {layout}, kWidth = 8}}>" for side in (0, 1)]
    a, b = (kernel.load(shape, "f16", side) for side in sides)
    inputs, result = " * ".join(tensor(shape, "f16", side) for side in sides), tensor(shape, "f32", layout)
    product = kernel.value(f"tt.dot {a}, {b}, {kernel.constant(0.0, result)} : {inputs} -> {result}")
    kernel.store(product, shape, "f32", layout)
    x, y = np.random.default_rng(0).integers(-8, 9, (2, *shape)).astype(np.float16)
    Trial(str(kernel), [x, y, np.zeros(shape, np.float32)], {2: x @ y}).check()


@pytest.mark.parametrize("arch", ["gfx1250", "gfx950"])
@pytest.mark.parametrize("scale", [0, 1, 125])
def test_constant_scale_may_have_any_layout(arch, scale):
    sixes, c = np.full((16, 64), 0x77, np.int8), np.zeros((16, 16), np.float32)
    source = one_tile(arch, "i8", 64, k_width=16, scale=scale)
    Trial(source, [sixes, sixes.T.copy(), c, c.copy()], {3: c + 128 * 36 * 2.0 ** (scale - 127)}).check()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (one_tile("gfx942", "f8E5M2", 32), "no matrix instruction .* f8E5M2 x f8E5M2 -> f32; convert"),
        (one_tile("gfx942", "i8", 64, k_width=16, scale=1), "no matrix instruction .* a scale for each"),
        (one_tile("gfx1250", "f16", 32, "f64"), "f16 x f16 -> f64; convert"),
        (one_tile("gfx1250", "f16", 32, layout=WMMA.replace("version = 3", "version = 2")), "version = 3"),
    ],
    ids=["ocp-on-gfx942", "scaled-on-gfx942", "f64-accumulator", "older-wmma"],
)
def test_refusal_names_the_cure(source, message):
    with pytest.raises(amdgl.CompileError, match=message) as refusal:
        amdgl.compile(source)
    assert "tt.dot" in source.splitlines()[refusal.value.location.line - 1]


@pytest.mark.parametrize("arch", ["gfx1250", "gfx950"])
def test_scales_that_all_lanes_share_still_differ_along_k(arch):
    kernel, layout = KernelText(arch, 1), ACCUMULATORS.get(arch, MFMA)
    parents = [f"#ttg.dot_op<{{opIdx = {side}, parent = {layout}, kWidth = 16}}>" for side in (0, 1)]
    blocks, repeats = [[0, 1], [0, 2]], [[0, 0]]
    register, lane = (blocks, repeats * 5) if arch == "gfx1250" else ([], repeats * 4 + blocks)
    scales = f"#ttg.linear<{{register = {register}, lane = {lane}, warp = [], block = []}}>"
    shapes, elements = ([1, 64], [1, 4], [64, 16], [1, 16]), ("i8", "i8", "i8", "f32")
    described = list(zip(shapes, elements, (parents[0], scales, parents[1], layout)))
    op = "tt.dot_scaled {} scale {}, {}, {} lhs = e2m1 rhs = e2m1 {{fastMath = false}} : {}, {} * {} -> {}"
    op = op.format(*(kernel.load(*each) for each in described), *(tensor(*each) for each in described))
    kernel.store(kernel.value(op), *described[3])
    ones, c = np.full((64, 16), 0x22, np.int8), np.zeros((1, 16), np.float32)
    arguments = [ones[:, 0].copy(), np.array([127, 128, 129, 130], np.uint8), ones, c, c.copy()]
    Trial(str(kernel), arguments, {4: c + 32 * (1 + 2 + 4 + 8)}).check()
