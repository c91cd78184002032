"""TTIR that passes indices, pointers and data of several shapes through loops, branches and shape ops.

That works the choice of layouts, the axis analysis and the buffer ops. Each op is written together with a
NumPy function, and a pointer's value is its place in the two inputs laid end to end.
"""

from dataclasses import dataclass
from math import prod

import numpy as np
from archs import TESTED

from generators.trial import KernelText, Trial, pick, tensor

POINTER = "!tt.ptr<i32>"
INPUT_SIZE = 1 << 15
ARITHMETIC = {"addi": np.add, "subi": np.subtract, "xori": np.bitwise_xor, "maxsi": np.maximum}
BY_CONSTANT = {
    "addi": np.add,
    "muli": np.multiply,
    "andi": np.bitwise_and,
    "remsi": np.fmod,
    "divsi": lambda left, right: (left - np.fmod(left, right)) // right,
}


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple
    element: str = "i32"

    @property
    def type(self):
        return tensor(self.shape, self.element)


class Program:
    def __init__(self, rng):
        self.rng, self.text = rng, KernelText(pick(rng, *TESTED), None)
        rows, columns = pick(rng, 4, 16, 32), pick(rng, 8, 64, 128)
        self.shapes = [(), (rows,), (columns,), (rows, columns), (rows, columns), (columns, rows)]
        self.memory = rng.integers(-99, 100, 2 * INPUT_SIZE, np.int32)
        self.arguments, self.steps, self.known = [], [], {}
        self.bases = [self.parameter(POINTER, start) for start in (0, INPUT_SIZE)]
        self.pool = [self.parameter("i32", pick(rng, 0, 16, 48)), self.parameter("i32", pick(rng, -7, 5))]
        self.trips = [self.parameter("i32", trips) for trips in (pick(rng, 0, 1), 3)]

    def parameter(self, element, number):
        is_pointer = element == POINTER
        name = self.text.parameter(element, 16 if number % 16 == 0 else 1)
        if is_pointer and self.rng.random() < 0.6:
            self.text.parameters[-1] = self.text.parameters[-1].replace("}", ", tt.pointer_range = 32 : i32}")
        self.arguments.append(self.memory[number:][:INPUT_SIZE].copy() if is_pointer else number)
        self.known[name] = np.int32(number)
        return Value(name, (), element)

    def emit(self, text, compute, operands, shape, element="i32"):
        """In `text`, {0} and so on are the operands, and {result} is the result's type."""
        result = Value(self.text.value(text.format(*operands, result=tensor(shape, element))), shape, element)
        self.steps.append(lambda: self.bind([result], [compute(*self.read(operands))]))
        return result

    def read(self, values):
        return [self.known[value.name] for value in values]

    def bind(self, values, numbers):
        self.known.update(
            (value.name, np.asarray(number, np.int32)) for value, number in zip(values, numbers)
        )

    def constant(self, number, shape):
        literal = f"dense<{number}>" if shape else number
        return self.emit(f"arith.constant {literal} : {{result}}", lambda: np.full(shape, number), [], shape)

    def binary(self, op, compute, left, right):
        return self.emit(
            f"arith.{op} {{0.name}}, {{1.name}} : {{result}}", compute, [left, right], left.shape
        )

    def rearranged(self, op, compute, source, shape, attributes=""):
        text = f"tt.{op} {{0.name}} {attributes} : {{0.type}} -> {{result}}"
        return self.emit(text, lambda values: compute(values, shape), [source], shape, source.element)

    def indices(self, shape):
        text = f"tt.make_range {{{{start = 0 : i32, end = {prod(shape)} : i32}}}} : {{result}}"
        flat = self.emit(text, lambda: np.arange(prod(shape)), [], (prod(shape),))
        return flat if len(shape) == 1 else self.rearranged("reshape", np.reshape, flat, shape)

    def advanced(self, pointers, offsets):
        text = "tt.addptr {0.name}, {1.name} : {0.type}, {1.type}"
        return self.emit(text, np.add, [pointers, offsets], pointers.shape, POINTER)

    def get(self, shape, element="i32"):
        """An earlier value, or a new one made from one of another shape."""
        rng, known = self.rng, [each for each in self.pool if (each.shape, each.element) == (shape, element)]
        if known and (not shape or rng.random() < 0.7):
            return pick(rng, *known[-4:])
        if not shape:
            return pick(rng, *self.bases)
        if len(shape) == 2 and rng.random() < 0.25:
            order = "{{order = array<i32: 1, 0>}}"
            return self.rearranged(
                "trans", lambda each, _: each.T, self.get(shape[::-1], element), shape, order
            )
        if len(shape) == 2 and rng.random() < 0.6:
            axis = pick(rng, 0, 1)
            line, wide = self.get((shape[1 - axis],), element), (1, shape[1]) if axis == 0 else (shape[0], 1)
            line = self.rearranged("expand_dims", np.reshape, line, wide, f"{{{{axis = {axis} : i32}}}}")
            return self.rearranged("broadcast", np.broadcast_to, line, shape)
        uniform = self.rearranged("splat", np.broadcast_to, self.get((), element), shape)
        if element == POINTER:
            return self.advanced(uniform, self.indices(shape))
        return self.binary("addi", np.add, uniform, self.indices(shape)) if rng.random() < 0.7 else uniform

    def comparison(self, shape):
        bound = self.rearranged("splat", np.broadcast_to, self.get(()), shape) if shape else self.get(())
        text = "arith.cmpi slt, {0.name}, {1.name} : {0.type}"
        return self.emit(text, np.less, [self.get(shape), bound], shape, "i1")

    def arithmetic(self, shape):
        if self.rng.random() < 0.5:
            return self.binary(*pick(self.rng, *ARITHMETIC.items()), self.get(shape), self.get(shape))
        number = self.constant(pick(self.rng, 3, 4, 15, 16), shape)
        return self.binary(*pick(self.rng, *BY_CONSTANT.items()), self.get(shape), number)

    def moved_pointers(self, shape):
        mask = self.constant(pick(self.rng, 63, 48), shape)
        return self.advanced(
            self.get(shape, POINTER), self.binary("andi", np.bitwise_and, self.get(shape), mask)
        )

    def load(self, shape):
        operands = [self.get(shape, POINTER)]
        operands += [self.comparison(shape), self.get(shape)] if self.rng.random() < 0.5 else []
        text = f"tt.load {', '.join(each.name for each in operands)} : {{0.type}}"
        return self.emit(
            text, lambda at, mask=1, other=0: np.where(mask, self.memory[at], other), operands, shape
        )

    def select(self, shape):
        element = pick(self.rng, "i32", POINTER)
        operands = [
            self.comparison(pick(self.rng, shape, ())),
            self.get(shape, element),
            self.get(shape, element),
        ]
        types = "{0.type}, {result}" if operands[0].shape else "{result}"
        return self.emit(
            f"arith.select {{0.name}}, {{1.name}}, {{2.name}} : {types}", np.where, operands, shape, element
        )

    def reduce(self, shape):
        source = self.get(shape or self.shapes[1])
        axis, (left, right, total) = (
            self.rng.integers(len(source.shape)),
            (self.text.name() for _ in range(3)),
        )
        combiner = f"^bb0({left}: i32, {right}: i32): {total} = arith.addi {left}, {right} : i32\n"
        combiner += f"tt.reduce.return {total} : i32"
        text = f'"tt.reduce"({{0.name}}) <{{{{axis = {axis} : i32}}}}> ({{{{ {combiner} }}}})'
        kept = source.shape[:axis] + source.shape[axis + 1 :]
        return self.emit(
            text + " : ({0.type}) -> {result}", lambda each: each.sum(axis, np.int32), [source], kept
        )

    def fresh(self, like):
        return [Value(self.text.name(), each.shape, each.element) for each in like]

    def region(self, arguments, like, depth):
        """Write a region that yields values like those, and give the function that runs it."""
        outer = self.steps, self.pool
        self.steps, self.pool = [], self.pool + arguments
        self.grow(4, depth + 1)
        yielded, steps = [self.get(each.shape, each.element) for each in like], self.steps
        self.text.line(f"scf.yield {names(yielded)} : {types(yielded)} }}")
        self.steps, self.pool = outer

        def run(numbers=()):
            self.bind(arguments, numbers)
            for step in steps:
                step()
            return self.read(yielded)

        return run

    def carried(self):
        return [
            self.get(pick(self.rng, *self.shapes), pick(self.rng, "i32", "i32", POINTER)) for _ in range(3)
        ]

    def loop(self, depth):
        initial, trips = self.carried(), pick(self.rng, *self.trips)
        zero, one, counter = self.constant(0, ()), self.constant(1, ()), Value(self.text.name(), ())
        arguments, results = self.fresh(initial), self.fresh(initial)
        inits = ", ".join(f"{argument.name} = {value.name}" for argument, value in zip(arguments, initial))
        bounds = f"{counter.name} = {zero.name} to {trips.name} step {one.name}"
        self.text.line(
            f"{names(results)} = scf.for {bounds} iter_args({inits}) -> ({types(initial)}) : i32 {{"
        )
        body = self.region([counter, *arguments], initial, depth)

        def run():
            numbers = self.read(initial)
            for trip in range(self.known[trips.name]):
                numbers = body([trip, *numbers])
            self.bind(results, numbers)

        self.steps.append(run)
        return results

    def branch(self, depth):
        condition, results = self.comparison(()), self.fresh(self.carried())
        self.text.line(f"{names(results)} = scf.if {condition.name} -> ({types(results)}) {{")
        taken = self.region([], results, depth)
        self.text.line("else {")
        otherwise = self.region([], results, depth)
        self.steps.append(lambda: self.bind(results, taken() if self.known[condition.name] else otherwise()))
        return results

    def grow(self, count, depth=0):
        makers = [
            self.arithmetic,
            self.arithmetic,
            self.moved_pointers,
            self.load,
            self.load,
            self.select,
            self.reduce,
        ]
        for _ in range(count):
            if depth < 2 and self.rng.random() < 0.2:
                made = pick(self.rng, self.loop, self.loop, self.branch)(depth)
            else:
                made = [pick(self.rng, *makers)(pick(self.rng, *self.shapes))]
            self.pool = self.pool + made


def names(values):
    return ", ".join(value.name for value in values)


def types(values):
    return ", ".join(value.type for value in values)


def generate(rng):
    program = Program(rng)
    program.grow(12)
    outputs = {}
    for value in [each for each in program.pool if each.shape][-4:]:
        if value.element == POINTER:
            value = program.emit("tt.load {0.name} : {0.type}", program.memory.take, [value], value.shape)
        base = Value(program.text.parameter(POINTER, 16), (), POINTER)
        program.bind([base], [0])
        bases = program.rearranged("splat", np.broadcast_to, base, value.shape)
        places = program.advanced(bases, program.indices(value.shape))
        program.text.line(f"tt.store {places.name}, {value.name} : {places.type}")
        outputs[len(program.arguments)] = value
        program.arguments.append(np.zeros(value.shape, np.int32))
    for step in program.steps:
        step()
    expected = {place: program.known[value.name] for place, value in outputs.items()}
    return Trial(str(program.text), program.arguments, expected, options={"num_warps": pick(rng, 1, 2, 4, 8)})
