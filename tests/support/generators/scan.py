"""Scans in both directions, with combiners that do and do not commute, over random layouts."""

import numpy as np

from generators.reduce import combining_op, one_operand, random_tile
from generators.trial import Trial, pick, random_array, tensor


def _recurrence(rng, kernel, shape):
    """Composes maps x -> slope * x + offset, in wrapping arithmetic; any change of order shows."""
    element = pick(rng, "i16", "i32", "i64")
    inputs = [random_array(rng, shape, element) | 1, random_array(rng, shape, element)]

    def combine(first, second):
        slope, offset = (kernel.value(f"arith.muli {each}, {second[0]} : {element}") for each in first)
        return [slope, kernel.value(f"arith.addi {offset}, {second[1]} : {element}")]

    return (
        [element] * 2,
        inputs,
        combine,
        lambda first, second: (first[0] * second[0], first[1] * second[0] + second[1]),
    )


def _reference(inputs, axis, reverse, step):
    results = [values.copy() for values in inputs]
    views = [np.moveaxis(values, axis, 0)[:: -1 if reverse else 1, None] for values in results]
    for place in range(1, len(views[0])):
        combined = step([view[place - 1] for view in views], [view[place] for view in views])
        for view, values in zip(views, combined):
            view[place] = values
    return results


def generate(rng):
    kernel, shape, axis, layout = random_tile(rng)
    reverse = pick(rng, False, True)
    if rng.random() < 0.5:
        elements, inputs, combine, step = _recurrence(rng, kernel, shape)
    else:
        elements, inputs, combine, function = one_operand(rng, kernel, shape)

        def step(first, second):
            return [function(first[0], second[0])]

    operands = [kernel.load(shape, element, layout) for element in elements]
    types = [tensor(shape, element, layout) for element in elements]
    properties = f"axis = {axis} : i32, reverse = {str(reverse).lower()}"
    results = combining_op(
        kernel, "tt.scan", operands, properties, combine, list(zip(elements, types)), types
    )
    for result, element in zip(results, elements):
        kernel.store(result, shape, element, layout)
    wanted = _reference(inputs, axis, reverse, step)
    outputs = [np.zeros_like(values) for values in inputs]
    return Trial(str(kernel), inputs + outputs, dict(enumerate(wanted, len(inputs))))
