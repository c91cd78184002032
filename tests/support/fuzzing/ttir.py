"""Writes a fuzzed program as TTIR."""

from contextlib import nullcontext

import numpy as np
from generators.trial import DTYPES, KernelText, tensor

from fuzzing.values import FLOATS, Value, bits

DIALECTS = {"absi": "math", "absf": "math", "floor": "math", "ceil": "math", "fma": "math", "mulhiui": "tt"}


def type_of(value):
    return tensor(value.shape, value.element)


def names(values):
    return ", ".join(value.name for value in values)


class TtirWriter:
    def __init__(self, rng, arch, num_warps, size):
        self.rng, self.size, self.text = rng, size, KernelText(arch, None)
        self.options = {"arch": arch, "num_warps": num_warps}

    def __str__(self):
        return str(self.text)

    def source(self):
        return nullcontext(str(self))

    def _value(self, text, element, shape):
        return Value(self.text.value(text), element, shape)

    def scalar_parameter(self, element):
        return Value(self.text.parameter(element), element)

    def pointer_parameter(self, element, is_aligned):
        name = self.text.parameter(f"!tt.ptr<{element}>", 16 if is_aligned else 1)
        if self.rng.random() < 0.5:
            self.text.parameters[-1] = self.text.parameters[-1].replace("}", ", tt.pointer_range = 32 : i32}")
        return Value(name, f"!tt.ptr<{element}>")

    def indices(self):
        text = f"tt.make_range {{start = 0 : i32, end = {self.size} : i32}} : tensor<{self.size}xi32>"
        return self._value(text, "i32", (self.size,))

    def constant(self, number, element, shape):
        if element in FLOATS:
            number = f"0x{np.array(number, DTYPES[element]).view(f'u{bits(element) // 8}').item():X}"
        return Value(self.text.constant(number, tensor(shape, element)), element, shape)

    def splat(self, scalar):
        shape = (self.size,)
        return Value(self.text.splat(scalar.name, shape, scalar.element, None), scalar.element, shape)

    def apply(self, op, first, *others):
        text = f"{DIALECTS.get(op, 'arith')}.{op} {names([first, *others])} : {type_of(first)}"
        return self._value(text, first.element, first.shape)

    def compare(self, predicate, left, right):
        op = "cmpf" if left.element in FLOATS else "cmpi"
        return self._value(
            f"arith.{op} {predicate}, {names([left, right])} : {type_of(left)}", "i1", left.shape
        )

    def select(self, condition, chosen, otherwise):
        types = f"{type_of(condition)}, " * bool(condition.shape) + type_of(chosen)
        text = f"arith.select {names([condition, chosen, otherwise])} : {types}"
        return self._value(text, chosen.element, chosen.shape)

    def cast(self, op, value, element):
        op, arrow = ("tt.bitcast", "->") if op == "bitcast" else (f"arith.{op}", "to")
        text = f"{op} {value.name} : {type_of(value)} {arrow} {tensor(value.shape, element)}"
        return self._value(text, element, value.shape)

    def advance(self, pointer, offsets):
        pointers = self.splat(pointer) if offsets.shape else pointer
        text = f"tt.addptr {names([pointers, offsets])} : {type_of(pointers)}, {type_of(offsets)}"
        return self._value(text, pointer.element, offsets.shape)

    def load(self, element, pointers, *mask_and_other):
        text = f"tt.load {names([pointers, *mask_and_other])} : {type_of(pointers)}"
        return self._value(text, element, pointers.shape)

    def store(self, pointers, value, *mask):
        self.text.line(f"tt.store {names([pointers, value, *mask])} : {type_of(pointers)}")

    def atomic(self, kind, ordering, pointers, value, *mask):
        operands = [pointers, value, *mask]
        types = f"({', '.join(map(type_of, operands))}) -> {type_of(value)}"
        text = f"tt.atomic_rmw {kind}, {ordering}, gpu, {names(operands)} : {types}"
        return self._value(text, value.element, value.shape)

    def reduce(self, op, value):
        element, (left, right, both) = value.element, (self.text.name() for _ in range(3))
        combiner = (
            f"^bb0({left}: {element}, {right}: {element}): "
            f"{both} = arith.{op} {left}, {right} : {element} tt.reduce.return {both} : {element}"
        )
        types = f"({type_of(value)}) -> {element}"
        return self._value(
            f'"tt.reduce"({value.name}) <{{axis = 0 : i32}}> ({{ {combiner} }}) : {types}', element, ()
        )

    def _yield(self, value):
        self.text.line(f"scf.yield {value.name} : {type_of(value)} }}")

    def loop(self, trips, initial, body):
        counter, carried = (
            Value(self.text.name(), "i32"),
            Value(self.text.name(), initial.element, initial.shape),
        )
        bounds = f"{counter.name} = {self.text.constant(0)} to {trips.name} step {self.text.constant(1)}"
        text = f"scf.for {bounds} iter_args({carried.name} = {initial.name}) -> ({type_of(initial)}) : i32 {{"
        result = self._value(text, initial.element, initial.shape)
        self._yield(body(counter, carried))
        return result

    def branch(self, condition, otherwise, body):
        text = f"scf.if {condition.name} -> ({type_of(otherwise)}) {{"
        result = self._value(text, otherwise.element, otherwise.shape)
        self._yield(body())
        self.text.line("else {")
        self._yield(otherwise)
        return result
