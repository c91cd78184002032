"""Dots on every matrix instruction and without one: any tiling, kWidth, batch, and tensors below one tile."""

import ml_dtypes
import numpy as np
from archs import TESTED

from amdgl.dialects import parse
from amdgl.dialects.queries import layout_of
from amdgl.targets import TARGETS
from amdgl.targets.matrix import FP4
from generators.trial import DTYPES, KernelText, Trial, pick, random_factors, tensor

TYPES = DTYPES | {
    "i4": np.int8,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
}
IN_MEMORY = {FP4: "i8", "i4": "i8"}
SCALED_NAMES = {"f8E4M3FN": "e4m3", "f8E5M2": "e5m2", FP4: "e2m1"}
FMA_TYPES = [
    *((each, each) for each in ("f16", "f32", "f64")),
    *((each, "f32") for each in ("f16", "bf16", "f8E5M2")),
    ("i8", "i32"),
]


def _accumulator_layout(rng, kernel, instruction, rank, transposed):
    target, warps = TARGETS[kernel.arch], random_factors(rng, kernel.num_warps, rank)
    tiles = [1] * (rank - 2) + [pick(rng, 1, 1, 2), pick(rng, 1, 1, 2)]
    shape, flag = list(instruction.shape), str(transposed).lower()
    if target.matrix_cores == "mfma":
        if transposed:
            shape[:2] = shape[1::-1]
        width = 64 if instruction.types[2] == "f64" else 32
        return (
            f"#ttg.amd_mfma<{{version = {target.matrix_version}, warpsPerCTA = {warps}, "
            f"instrShape = {shape}, isTransposed = {flag}, tilesPerWarp = {tiles}, "
            f"elementBitWidth = {width}}}>"
        )

    def bases(counts, strides):
        return [
            [strides[axis] << bit if dim == axis else 0 for dim in range(rank)]
            for axis in rng.permutation(rank)
            for bit in range(counts[axis].bit_length() - 1)
        ]

    tiling = f"ctaLayout = {{register = {bases(tiles, [1] * rank)}, warp = {bases(warps, tiles)}}}"
    return (
        f"#ttg.amd_wmma<{{version = {target.matrix_version}, isTranspose = {flag}, {tiling}, rank = {rank}, "
        f"instrShape = {shape}}}>"
    )


def _scale_layout(kernel, instruction, layouts, shapes, side, transposed):
    """Rows go where the operand's do; blocks along k go to the lanes that the instruction reads them from."""
    type = tensor(shapes[side], "i8", layouts[side])
    function = parse(
        f"tt.func private @operand(%operand: {type}) {{ tt.return }}", "scale"
    ).body.block.first_op
    operand = layout_of(function.regions[0].block.args[0].type)
    lanes = (instruction.a_scale, instruction.b_scale)[side ^ transposed].lane
    blocks = shapes[0][-1] * (2 if instruction.types[transposed] == FP4 else 1) // instruction.scale_block

    def rows(bases):
        return [[*point[:-2], point[side - 2], 0] for point in map(operand.coordinates, bases)]

    def along_k(block):
        return [0] * (len(shapes[0]) - 1) + [block % blocks]

    lane, register = rows(operand.lane), [basis for basis in rows(operand.register) if any(basis)]
    for place, bit in enumerate(lanes):
        if bit and bit.dimension == "k":
            lane[place] = along_k(bit.weight // instruction.scale_block)
        elif place == 4 and kernel.wave_size == 32 and register and (not bit or register[0][-2]):
            lane[place] = register.pop(0)
    steps = [along_k(1 << bit) for bit in range(blocks.bit_length() - 1)]
    register = [step for step in steps if step not in lane] + register
    return f"#ttg.linear<{{register = {register}, lane = {lane}, warp = {rows(operand.warp)}, block = []}}>"


def _encode(values, element, k_axis):
    if element != FP4:
        return values.astype(TYPES[element])
    codes = np.moveaxis(values.astype(ml_dtypes.float4_e2m1fn).view(np.uint8), k_axis, 0)
    return np.ascontiguousarray(np.moveaxis(codes[::2] | codes[1::2] << 4, 0, k_axis)).view(np.int8)


def _choose(rng, kernel, instruction, rank):
    """Whether the accumulator is transposed, the types, the accumulator's layout, and M, N, K."""
    if instruction is None:
        element, accumulator = pick(rng, *FMA_TYPES)
        sizes = [1 << int(rng.integers(5)) for _ in range(3)]
        return False, (element, element, accumulator), kernel.random_blocked(rng, rank, 4), sizes
    transposed = pick(rng, False, True)
    *inputs, accumulator = (type.replace("tf32", "f32") for type in instruction.types)
    *tile, depth = instruction.shape
    if transposed:
        inputs, tile = inputs[::-1], tile[::-1]
    sizes = [max(size * pick(rng, 1, 4, 4, 8, 8, 16) // 4, 1) for size in tile]
    sizes.append(max(depth * pick(rng, 1, 2, 4, 4, 8) // 4, instruction.scale_block or 1))
    layout = _accumulator_layout(rng, kernel, instruction, rank, transposed)
    return transposed, (*inputs, accumulator), layout, sizes


def _k_widths(rng, instruction, transposed, kernel):
    if instruction is None:
        return ["", ""]
    widths = instruction.k_widths[:: -1 if transposed else 1]
    if not instruction.scale_block and kernel.wave_size == 64:
        widths = [max(widths[0] * pick(rng, 1, 2, 2, 4) // 2, 1)] * 2
    elif not instruction.scale_block and widths[0] > 2:
        widths = [pick(rng, 8, 16)] * 2
    return [f", kWidth = {width}" for width in widths]


def random_instruction(rng, arch, intrinsic):
    return pick(rng, *(row for row in TARGETS[arch].matrix_instructions if row.intrinsic == intrinsic))


def intrinsics(arch):
    return list(dict.fromkeys(row.intrinsic for row in TARGETS[arch].matrix_instructions))


def generate(rng):
    arch = pick(rng, *TESTED)
    instruction = random_instruction(rng, arch, pick(rng, *intrinsics(arch))) if rng.random() < 0.8 else None
    return dot_trial(rng, arch, instruction)


def dot_trial(rng, arch, instruction):
    """A dot on one instruction, or on none."""
    kernel = KernelText(arch, pick(rng, 1, 2, 4))
    batch = pick(rng, [], [], [], [pick(rng, 1, 2)])
    transposed, types, layout, (rows, columns, depth) = _choose(rng, kernel, instruction, len(batch) + 2)
    layouts = [
        f"#ttg.dot_op<{{opIdx = {side}, parent = {layout}{width}}}>"
        for side, width in enumerate(_k_widths(rng, instruction, transposed, kernel))
    ]
    shapes = ([*batch, rows, depth], [*batch, depth, columns], [*batch, rows, columns])
    a, b, c = (rng.integers(-4, 5, shape).astype(np.float64) for shape in shapes)
    arrays = [_encode(*each) for each in zip((a, b, c), types, (-1, -2, 0))]
    shapes, elements = [list(array.shape) for array in arrays], [IN_MEMORY.get(type, type) for type in types]
    described = list(zip(shapes, elements, [*layouts, layout]))
    names, texts = [kernel.load(*each) for each in described], [tensor(*each) for each in described]
    for side in (0, 1) if types[0] == "i4" else ():
        wide, texts[side] = texts[side], tensor(shapes[side], "i4", layouts[side])
        names[side] = kernel.value(f"arith.trunci {names[side]} : {wide} to {texts[side]}")

    block = instruction and instruction.scale_block
    for side, matrix in enumerate((a, np.swapaxes(b, -1, -2))):
        if block and rng.random() < 0.8:
            exponents = rng.integers(-2, 3, (*matrix.shape[:-1], depth // block))
            matrix *= np.repeat(2.0**exponents, block, -1)
            arrays.append((exponents + 127).astype(np.uint8))
            scale = (
                list(exponents.shape),
                "i8",
                _scale_layout(kernel, instruction, layouts, shapes, side, transposed),
            )
            names[side] += f" scale {kernel.load(*scale)}"
            texts[side] += f", {tensor(*scale)}"
    if block:
        formats = f"lhs = {SCALED_NAMES[types[0]]} rhs = {SCALED_NAMES[types[1]]} {{fastMath = false}}"
        op = f"tt.dot_scaled {', '.join(names)} {formats}"
    else:
        precision = ", inputPrecision = tf32" if instruction and "tf32" in instruction.types else ""
        op = f"tt.dot {', '.join(names)}{precision}"
    kernel.store(kernel.value(f"{op} : {texts[0]} * {texts[1]} -> {texts[2]}"), *described[2])
    return Trial(str(kernel), [*arrays, np.zeros_like(arrays[2])], {len(arrays): a @ b + c})
