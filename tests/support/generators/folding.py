"""Integer expressions rich in constants and repeats, which must mean the same after canonicalize and cse."""

import numpy as np
from archs import TESTED

from amdgl.dialects import parse, print_module
from amdgl.transforms.canonicalize import canonicalize
from amdgl.transforms.canonicalize.cse import eliminate_common_subexpressions
from generators.trial import DTYPES, KernelText, Trial, pick, tensor

SHAPE = [64]
SIGNED = {
    "addi": np.add,
    "subi": np.subtract,
    "muli": np.multiply,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
    "minsi": np.minimum,
    "maxsi": np.maximum,
}
UNSIGNED = {"minui": np.minimum, "maxui": np.maximum}
# These take a small positive constant on the right.
SIGNED_BY_CONSTANT = {
    "shli": np.left_shift,
    "shrsi": np.right_shift,
    "remsi": np.fmod,
    "divsi": lambda left, right: (left - np.fmod(left, right)) // right,
}
UNSIGNED_BY_CONSTANT = {"shrui": np.right_shift, "divui": np.floor_divide, "remui": np.remainder}
OPS = SIGNED | UNSIGNED | SIGNED_BY_CONSTANT | UNSIGNED_BY_CONSTANT
RELATIONS = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}


def _as(values, is_signed):
    return values if is_signed else values.view(f"u{values.itemsize}")


def generate(rng):
    kernel, element = KernelText(pick(rng, *TESTED), 1), pick(rng, "i8", "i16", "i32", "i64")
    layout, dtype = kernel.random_blocked(rng, 1, 1), DTYPES[element]
    type, mask, limits = tensor(SHAPE, element, layout), tensor(SHAPE, "i1", layout), np.iinfo(dtype)
    inputs = [rng.integers(limits.min, limits.max, SHAPE, dtype) for _ in range(2)]
    terms = [(kernel.load(SHAPE, element, layout), values) for values in inputs]

    def constant(*numbers):
        number = pick(rng, *numbers)
        return kernel.constant(number, type), np.full(SHAPE, number, dtype)

    def operand():
        is_constant = rng.random() < 0.4
        return constant(0, 1, -1, 3, -7, limits.min, limits.max) if is_constant else pick(rng, *terms[-3:])

    def arithmetic():
        op = pick(rng, "addi", "subi", *OPS)
        right = operand() if op in SIGNED | UNSIGNED else constant(1, 2, 7)
        left, is_signed = operand(), op in SIGNED | SIGNED_BY_CONSTANT
        values = OPS[op](_as(left[1], is_signed), _as(right[1], is_signed)).view(dtype)
        return kernel.value(f"arith.{op} {left[0]}, {right[0]} : {type}"), values

    def choice():
        left, right, chosen, otherwise = (operand() for _ in range(4))
        sign, relation = pick(rng, "s", "u"), pick(rng, *RELATIONS)
        condition = kernel.value(f"arith.cmpi {sign}{relation}, {left[0]}, {right[0]} : {type}")
        holds = RELATIONS[relation](_as(left[1], sign == "s"), _as(right[1], sign == "s"))
        if rng.random() < 0.5:
            condition = kernel.value(f"arith.xori {condition}, {kernel.constant('true', mask)} : {mask}")
            holds = ~holds
        name = kernel.value(f"arith.select {condition}, {chosen[0]}, {otherwise[0]} : {mask}, {type}")
        return name, np.where(holds, chosen[1], otherwise[1])

    terms += (pick(rng, arithmetic, arithmetic, choice)() for _ in range(24))
    wanted = [values for _, values in terms[2::2]]
    for name, _ in terms[2::2]:
        kernel.store(name, SHAPE, element, layout)
    module = parse(str(kernel), "folding")
    eliminate_common_subexpressions(module)
    canonicalize(module)
    return Trial(print_module(module), [*inputs, *map(np.zeros_like, wanted)], dict(enumerate(wanted, 2)))
