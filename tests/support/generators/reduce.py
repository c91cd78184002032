"""Reductions with one or several operands, over random shapes, axes and layouts."""

import numpy as np
from archs import TESTED

from generators.trial import DTYPES, KernelText, Trial, pick, random_array, random_factors, tensor

# The op, its reference, and the types in which it is exact on small whole numbers.
COMBINERS = [
    ("addi", np.add, ("i8", "i16", "i32", "i64")),
    ("muli", np.multiply, ("i16", "i32")),
    ("xori", np.bitwise_xor, ("i8", "i32")),
    ("minsi", np.minimum, ("i8", "i32", "i64")),
    ("addf", np.add, ("f32", "f64")),
    ("maxnumf", np.maximum, ("f16", "bf16", "f32")),
    ("minimumf", np.minimum, ("f32",)),
]


def random_tile(rng):
    """A kernel to write into, a shape, an axis and a layout."""
    kernel = KernelText(pick(rng, *TESTED), pick(rng, 1, 2, 4, 8))
    shape = random_factors(rng, kernel.num_warps << int(rng.integers(1, 11)), pick(rng, 1, 2, 2, 3))
    return kernel, shape, int(rng.integers(len(shape))), kernel.random_layout(rng, shape)


def swizzled_layout(rng, kernel, shape):
    """A layout in which a step to another warp also moves along a second dimension."""
    rows, columns = (size // 16 for size in shape)
    tiles = [[1 << bit, 0] for bit in range(rows.bit_length() - 1)]
    tiles += [[0, 1 << bit] for bit in range(columns.bit_length() - 1)]
    tiles = [tiles[place] for place in rng.permutation(len(tiles))]
    bits = kernel.num_warps.bit_length() - 1
    warp, register = tiles[:bits], tiles[bits:]
    warp = [np.bitwise_xor(basis, pick(rng, *register)).tolist() for basis in warp]
    tiling = f"ctaLayout = {{register = {register}, warp = {warp}}}"
    return f"#ttg.amd_wmma<{{version = 3, isTranspose = true, {tiling}, instrShape = [16, 16, 32]}}>"


def combining_op(kernel, name, operands, properties, combine, types, result_types):
    """Write a reduction or a scan. `combine(first, second)` writes the region's body; `types` are pairs."""
    results, elements = [kernel.name() for _ in operands], [element for element, _ in types]
    first, second = ([kernel.name() for _ in operands] for _ in range(2))
    kernel.line(f'{", ".join(results)} = "{name}"({", ".join(operands)}) <{{{properties}}}> ({{')
    kernel.line(f"^bb0({', '.join(f'{each}: {type}' for each, type in zip(first + second, elements * 2))}):")
    kernel.line(f"{name}.return {', '.join(combine(first, second))} : {', '.join(elements)}")
    kernel.line(f"}}) : ({', '.join(type for _, type in types)}) -> ({', '.join(result_types)})")
    return results


def one_operand(rng, kernel, shape):
    """The element types, the inputs, the combiner's body and its NumPy function."""
    op, function, elements = pick(rng, *COMBINERS)
    element = pick(rng, *elements)
    values = random_array(rng, shape, element)
    if op == "muli":
        values |= 1  # even factors would soon make every product zero

    def combine(first, second):
        return [kernel.value(f"arith.{op} {first[0]}, {second[0]} : {element}")]

    return [element], [values], combine, function


def _largest_with_least_tag(rng, kernel, shape, axis):
    element, tag = pick(rng, "f16", "f32", "f64"), pick(rng, "i8", "i32", "i64")
    values, tags = random_array(rng, shape, element), rng.integers(100, size=shape).astype(DTYPES[tag])

    def combine(first, second):
        greater = kernel.value(f"arith.cmpf ogt, {first[0]}, {second[0]} : {element}")
        equal = kernel.value(f"arith.cmpf oeq, {first[0]}, {second[0]} : {element}")
        earlier = kernel.value(f"arith.cmpi slt, {first[1]}, {second[1]} : {tag}")
        wins = kernel.value(
            f"arith.ori {greater}, {kernel.value(f'arith.andi {equal}, {earlier} : i1')} : i1"
        )
        return [
            kernel.value(f"arith.select {wins}, {one}, {other} : {type}")
            for one, other, type in zip(first, second, (element, tag))
        ]

    largest = values.max(axis, keepdims=True)
    return (
        [element, tag],
        [values, tags],
        combine,
        [largest, np.where(values == largest, tags, 127).min(axis)],
    )


def generate(rng):
    kernel, shape, axis, layout = random_tile(rng)
    if kernel.wave_size == 32 and rng.random() < 0.2:
        shape, axis = [16 * size for size in random_factors(rng, 4 * kernel.num_warps, 2)], axis % 2
        layout = swizzled_layout(rng, kernel, shape)
    if rng.random() < 0.3:
        elements, inputs, combine, wanted = _largest_with_least_tag(rng, kernel, shape, axis)
    else:
        elements, inputs, combine, function = one_operand(rng, kernel, shape)
        wanted = [function.reduce(inputs[0], axis, inputs[0].dtype)]

    rest, sliced = shape[:axis] + shape[axis + 1 :], f"#ttg.slice<{{dim = {axis}, parent = {layout}}}>"
    operands = [kernel.load(shape, element, layout) for element in elements]
    types = [(element, tensor(shape, element, layout)) for element in elements]
    result_types = [tensor(rest, element, sliced) for element in elements]
    results = combining_op(
        kernel, "tt.reduce", operands, f"axis = {axis} : i32", combine, types, result_types
    )
    # Broadcasting the result checks it in every thread that holds it.
    for result, element, type in zip(results, elements, result_types):
        if rest:
            column = tensor([*shape[:axis], 1, *shape[axis + 1 :]], element, layout)
            result = kernel.value(f"tt.expand_dims {result} {{axis = {axis} : i32}} : {type} -> {column}")
            result = kernel.value(f"tt.broadcast {result} : {column} -> {tensor(shape, element, layout)}")
        else:
            result = kernel.splat(result, shape, element, layout)
        kernel.store(result, shape, element, layout)
    wanted = [np.broadcast_to(np.expand_dims(np.reshape(each, rest), axis), shape) for each in wanted]
    outputs = [np.zeros_like(values) for values in inputs]
    return Trial(str(kernel), inputs + outputs, dict(enumerate(wanted, len(inputs))))
