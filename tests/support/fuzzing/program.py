"""A random program with one defined result, and its arguments.

Each program draws on a few of the types, ops and widths, so that rare pairs of them meet often (swarm
testing). Divisors, shift amounts, indices and floats that become integers are brought into range first.
"""

import numpy as np
from generators.trial import DTYPES, pick

from fuzzing.gluon import GluonWriter
from fuzzing.ttir import TtirWriter
from fuzzing.values import FLOATS, INTEGERS, bits, random_numbers

BUDGET = 20
"""After so many expressions, all further ones are leaves."""
DIVISIONS, SHIFTS = ("divsi", "divui", "remsi", "remui"), ("shli", "shrsi", "shrui")
ASSOCIATIVE = ("addi", "muli", "andi", "ori", "xori", "minsi", "minui", "maxsi", "maxui")
INTEGER_OPS = (
    *ASSOCIATIVE,
    *DIVISIONS,
    *DIVISIONS,
    *SHIFTS,
    *["addi", "muli", "muli"] * 2,
    "subi",
    "absi",
    "mulhiui",
)
FLOAT_EXTREMES = ("minnumf", "maxnumf", "minimumf", "maximumf")
FLOAT_OPS = (*FLOAT_EXTREMES, "addf", "subf", "mulf", "mulf", "negf", "absf", "floor", "ceil", "fma")
HARDWARE_WIDTHS = (8, 16, 24, 24, 32)
"""Those for which there are special instructions, and so special folds."""
ARITIES = {"absi": 1, "absf": 1, "negf": 1, "floor": 1, "ceil": 1, "fma": 3}
ONLY_WIDE = ("mulhiui", "floor", "ceil", "fma")
ORDERS = ("lt", "le", "gt", "ge")
INTEGER_PREDICATES = ("eq", "ne", *(sign + order for sign in "su" for order in ORDERS))
FLOAT_PREDICATES = ("ord", "uno", *(nan + relation for nan in "ou" for relation in ("eq", "ne", *ORDERS)))
COMMUTING_ATOMICS = ("add", "and", "or", "xor", "min", "max", "umin", "umax")


def some(rng, choices, count):
    return [pick(rng, *choices) for _ in range(count)]


class Program:
    def __init__(self, rng, arch):
        self.rng, num_warps = rng, pick(rng, 1, 2, 2, 4)
        self.size = num_warps * pick(rng, 8, 64, 64, 128, 128)
        self.writer = pick(rng, TtirWriter, GluonWriter)(rng, arch, num_warps, self.size)
        integers = some(rng, (*INTEGERS, "i32", "i64", "i64"), pick(rng, 1, 1, 2, 3))
        self.elements = integers + some(rng, FLOATS, pick(rng, 0, 0, 1, 3))
        self.integer_ops = some(rng, INTEGER_OPS, pick(rng, 2, 3, 5, 12))
        self.float_ops = some(rng, FLOAT_OPS, 5)
        self.widths = some(rng, (rng.integers(1, 64).item(), *HARDWARE_WIDTHS), pick(rng, 1, 2))
        self.narrowing = pick(rng, 0.1, 0.5, 1, 1)
        self.arguments, self.arrays, self.pool = [], [], []
        self.indices, self.budget = self.writer.indices(), BUDGET
        while self.budget > BUDGET // 3:
            self.statement(nesting=2)

    def chance(self, probability):
        return self.rng.random() < probability

    def with_constant(self, op, value, number):
        """`number` wraps to the value's type."""
        if value.element in INTEGERS:
            half = 1 << bits(value.element) - 1
            number = (int(number) + half) % (2 * half) - half
        return self.writer.apply(op, value, self.writer.constant(number, value.element, value.shape))

    # Memory

    def parameter(self, element, array):
        self.arguments.append(array)
        return self.writer.pointer_parameter(element, self.chance(0.7))

    def new_array(self, element):
        """As bytes, enough for twice the indices in the widest type."""
        return random_numbers(self.rng, element, 2 * self.size * 64 // bits(element))

    def array(self, element):
        """An earlier parameter, a new one, or an alias. Only integers are seen as another type."""
        known = [pointer for kind, pointer, _ in self.arrays if kind == element]
        if known and self.chance(0.6):
            return pick(self.rng, *known)
        alike = [array for kind, _, array in self.arrays if kind == element or {kind, element} <= {*INTEGERS}]
        is_alias = alike and self.chance(0.4)
        array = pick(self.rng, *alike).view(DTYPES[element]) if is_alias else self.new_array(element)
        self.arrays.append((element, self.parameter(element, array), array))
        return self.arrays[-1][1]

    def any_offsets(self, shape):
        return self.with_constant("andi", self.expression("i32", shape, 1), self.size - 1)

    def distinct_offsets(self, shape):
        if not shape:
            return self.writer.constant(self.rng.integers(self.size), "i32", ())
        if self.chance(0.5):
            return self.indices
        if self.chance(0.3):
            return self.writer.apply("addi", self.indices, self.writer.splat(self.any_offsets(())))
        op, number = pick(
            self.rng, ("addi", 1), ("addi", self.size // 2), ("muli", 2), ("xori", self.size - 1)
        )
        return self.with_constant(op, self.indices, number)

    def mask(self, shape):
        """A list of one mask, or of none."""
        if self.budget < 0 or self.chance(0.8):
            return []
        if shape and self.chance(0.5):
            return [self.writer.compare("slt", self.indices, self.writer.splat(self.any_offsets(())))]
        return [self.condition(shape, 1)]

    def load(self, element, shape):
        offsets = self.any_offsets(shape) if self.chance(0.1) else self.distinct_offsets(shape)
        pointers, mask = self.writer.advance(self.array(element), offsets), self.mask(shape)
        other = [self.constant(element, shape)] if mask else []
        return self.writer.load(element, pointers, *mask, *other)

    def store(self, value):
        pointers = self.writer.advance(self.array(value.element), self.distinct_offsets(value.shape))
        self.writer.store(pointers, value, *self.mask(value.shape))

    def update(self, value):
        """Add to an array in place."""
        pointers = self.writer.advance(self.array(value.element), self.distinct_offsets(value.shape))
        self.writer.store(pointers, self.sum(value, self.writer.load(value.element, pointers)))

    def output(self, value):
        """Store to an array that nothing else touches."""
        base = self.parameter(value.element, self.new_array(value.element))
        offsets = self.indices if value.shape else self.distinct_offsets(())
        self.writer.store(self.writer.advance(base, offsets), value)

    def atomic(self, value):
        """Where places collide, the old values depend on the order, and go unused."""
        collides = self.chance(0.4)
        kind = pick(self.rng, *COMMUTING_ATOMICS, *([] if collides else ["exch"]))
        offsets = (self.any_offsets if collides else self.distinct_offsets)(value.shape)
        pointers, mask = (
            self.writer.advance(self.array(value.element), offsets),
            self.mask(value.shape),
        )
        old = self.writer.atomic(kind, pick(self.rng, "relaxed", "acq_rel"), pointers, value, *mask)
        if not collides:
            self.output(self.writer.select(*mask, old, value) if mask else old)

    # Expressions

    def constant(self, element, shape):
        return self.writer.constant(random_numbers(self.rng, element, 1)[0], element, shape)

    def leaf(self, element, shape):
        known = [value for value in self.pool if (value.element, value.shape) == (element, shape)]
        if known and self.chance(0.25 if self.budget > 0 else 0.8):
            return pick(self.rng, *known)
        if self.chance(0.15):
            return self.constant(element, shape)
        if shape and self.chance(0.1):
            return self.writer.splat(self.expression(element, (), 1))
        if shape and element == "i32" and self.chance(0.1):
            return self.indices
        if not shape and element in INTEGERS and self.chance(0.6):
            self.arguments.append(random_numbers(self.rng, element, 1).item())
            return self.writer.scalar_parameter(element)
        return self.load(element, shape)

    def expression(self, element, shape, depth):
        self.budget -= 1
        if depth == 0 or self.budget < 0:
            value = self.leaf(element, shape)
        else:
            makers = [self.arithmetic] * 6 + [self.converted] * 2 + [self.selected]
            value = pick(self.rng, *makers, *([] if shape else [self.reduced]))(element, shape, depth - 1)
        if element in INTEGERS and self.chance(self.narrowing / (1 + depth) ** 2):
            value = self.narrowed(value)
        self.pool.append(value)
        return value

    def operand(self, element, shape, depth):
        return self.expression(element, shape, max(depth - self.chance(0.4), 0))

    def narrowed(self, value):
        """In a range of fewer bits, which the compiler can see."""
        width = pick(self.rng, *self.widths) % bits(value.element) or bits(value.element) // 2
        spare, half = bits(value.element) - width, 1 << width - 1
        steps = pick(
            self.rng,
            *[[("andi", 2 * half - 1)]] * 4,
            [("shrui", spare)],
            [("shrsi", spare)],
            [("shli", spare), ("shrsi", spare)],
            [("maxsi", -half), ("minsi", half - 1)],
            [("maxsi", 0), ("minsi", 2 * half - 1)],
        )
        for op, number in steps:
            value = self.with_constant(op, value, number)
        return value

    def arithmetic(self, element, shape, depth):
        op = pick(self.rng, *(self.integer_ops if element in INTEGERS else self.float_ops))
        if op in ONLY_WIDE and bits(element) < 32:
            op = "subi" if element in INTEGERS else "subf"
        operands = [self.operand(element, shape, depth) for _ in range(ARITIES.get(op, 2))]
        if op in SHIFTS:
            amount = self.constant(element, shape) if self.chance(0.5) else operands[1]
            operands[1] = self.with_constant("andi", amount, bits(element) - 1)
        if op in DIVISIONS:
            operands[1] = self.divisor(operands[1], is_signed=op.endswith("si"))
        result = self.writer.apply(op, *operands)
        # Many instructions end with an addition.
        return self.sum(result, self.leaf(element, shape)) if self.chance(0.35) else result

    def sum(self, left, right):
        return self.writer.apply("addi" if left.element in INTEGERS else "addf", left, right)

    def divisor(self, value, is_signed):
        """Not 0, and not -1, by which the least integer overflows."""
        if self.chance(0.4):
            value = self.with_constant("andi", value, pick(self.rng, 15, 31, 127))
        if self.chance(0.5):
            return self.with_constant("maxsi" if is_signed else "maxui", value, 1)
        return self.with_constant("ori", self.with_constant("andi", value, ~2) if is_signed else value, 1)

    def condition(self, shape, depth):
        if depth > 0 and self.chance(0.2):
            conditions = [self.condition(shape, depth - 1) for _ in range(2)]
            return self.writer.apply(pick(self.rng, "andi", "ori", "xori"), *conditions)
        element = pick(self.rng, *self.elements)
        predicate = pick(self.rng, *(INTEGER_PREDICATES if element in INTEGERS else FLOAT_PREDICATES))
        return self.writer.compare(predicate, *(self.operand(element, shape, depth - 1) for _ in range(2)))

    def selected(self, element, shape, depth):
        choices = [self.operand(element, shape, depth) for _ in range(2)]
        return self.writer.select(self.condition(pick(self.rng, shape, shape, ()), depth), *choices)

    def reduced(self, element, shape, depth):
        op = pick(self.rng, *(ASSOCIATIVE if element in INTEGERS else FLOAT_EXTREMES))
        return self.writer.reduce(op, self.operand(element, (self.size,), depth))

    def converted(self, element, shape, depth):
        kinds = pick(self.rng, self.elements, self.elements, INTEGERS)
        source = pick(self.rng, "i1", *(kind for kind in kinds if kind != element))
        value = self.condition(shape, depth) if source == "i1" else self.expression(source, shape, depth)
        sign, is_wider = pick(self.rng, "si", "ui"), bits(element) > bits(source)
        if source in FLOATS and element in FLOATS:
            if bits(source) == bits(element):
                value = self.writer.cast("extf", value, "f32")
            return self.writer.cast("extf" if is_wider else "truncf", value, element)
        if source in FLOATS:
            return self.float_as_integer(value, element, sign)
        if element in FLOATS:
            return self.writer.cast(f"{sign}tofp", value, element)
        return self.writer.cast(f"ext{sign}" if is_wider else "trunci", value, element)

    def float_as_integer(self, value, element, sign):
        if bits(value.element) == bits(element) and self.chance(0.5):
            # The bits of a NaN are not defined.
            one = self.writer.constant(1, value.element, value.shape)
            number = self.writer.select(self.writer.compare("oeq", value, value), value, one)
            return self.writer.cast("bitcast", number, element)
        most = 2.0 ** min(bits(element) - 2, 15 if value.element == "f16" else 62)
        above = self.with_constant("maxnumf", value, -most if sign == "si" else 0)
        return self.writer.cast(f"fpto{sign}", self.with_constant("minnumf", above, most), element)

    # Statements

    def statement(self, nesting):
        element, shape = pick(self.rng, *self.elements), pick(self.rng, (), *[(self.size,)] * 3)
        value = self.expression(element, shape, pick(self.rng, 1, 1, 2, 2, 3))
        if nesting and self.budget > 0 and self.chance(0.25):
            value = pick(self.rng, self.loop, self.loop, self.branch)(value, nesting - 1)
            self.pool.append(value)
        if element in ("i32", "i64") and self.chance(0.2):
            self.atomic(value)
        else:
            pick(self.rng, self.store, self.update, self.update, self.output)(value)

    def block(self, like, nesting, *arguments):
        """Write a body, and give a value like that one."""
        outer, self.pool = self.pool, [*self.pool, *arguments]
        if self.chance(0.5):
            self.statement(nesting)
        value = self.sum(self.expression(like.element, like.shape, 1), like)
        self.pool = outer
        return value

    def loop(self, initial, nesting):
        trips = self.with_constant("andi", self.leaf("i32", ()), 3)
        return self.writer.loop(
            trips, initial, lambda counter, carried: self.block(carried, nesting, counter, carried)
        )

    def branch(self, otherwise, nesting):
        return self.writer.branch(self.condition((), 1), otherwise, lambda: self.block(otherwise, nesting))

    def copied_arguments(self):
        """Arrays that are aliases stay so."""
        copies, arguments = {}, []
        for each in self.arguments:
            if isinstance(each, np.ndarray):
                each = copies.setdefault(each.ctypes.data, each.copy()).view(each.dtype)
            arguments.append(each)
        return arguments
