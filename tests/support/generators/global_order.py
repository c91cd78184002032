"""Random programs whose global accesses overlap, through aliased arguments and in mixed layouts.

Each statement is written as IR, and returned as a function that does the same to NumPy arrays.
"""

from dataclasses import dataclass, replace

import numpy as np
from archs import TESTED

import amdgl
from generators.trial import KernelText, Trial, assert_launch_gives, pick, tensor

POINTER, LENGTH, MOST_TRIPS = "!tt.ptr<i32>", 8192, 3
SHARED = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>"


class TrialInEachOrder(Trial):
    def check(self):
        kernel = amdgl.compile(self.source, **self.options)
        for order in ("forward", "reverse", "random"):
            copies = {id(each): np.copy(each) for each in self.arguments if isinstance(each, np.ndarray)}
            arguments = [copies.get(id(each), each) for each in self.arguments]
            assert_launch_gives(kernel, self.grid, arguments, self.expected, order=order)


@dataclass(frozen=True)
class Place:
    """The elements `start + stride * trip + direction * index` of an array."""

    base: str
    array: int
    start: int
    stride: int
    direction: int
    is_known: bool
    """Whether the compiler sees the start and the stride."""

    def indices(self, size, trip):
        return self.start + self.stride * trip + self.direction * np.arange(size)


class Program:
    def __init__(self, rng):
        self.rng, self.arch = rng, pick(rng, *TESTED)
        self.num_warps, self.has_layouts = pick(rng, 1, 2, 4, 4, 4), rng.random() < 0.65
        self.text = KernelText(self.arch, self.num_warps if self.has_layouts else None)
        self.size = pick(rng, 16, 128, 256, 512)
        self.layouts = [self.text.random_blocked(rng, 1, 4) if self.has_layouts else None for _ in range(2)]
        self.arrays = [rng.integers(100, size=LENGTH).astype(np.int32) for _ in range(3)]
        self.which = pick(rng, (0, 0, 0), (0, 0, 1), (0, 1, 2))
        self.arguments = [self.arrays[each] for each in self.which]
        self.bases = [(self.text.parameter(POINTER, 16), each) for each in self.which]
        self.scalars = {}
        if rng.random() < 0.3:
            (first, _), (second, array) = self.bases[0], self.bases[2]
            chosen = self.text.value(f"arith.select {self.condition(False)}, {first}, {second} : {POINTER}")
            self.bases.append((chosen, array))
        self.counter = None

    def unknown(self, number):
        """A run-time argument."""
        if number not in self.scalars:
            self.arguments.append(number)
            self.scalars[number] = self.text.parameter("i32")
        return self.scalars[number]

    def condition(self, holds):
        return self.text.value(f"arith.cmpi ne, {self.unknown(int(holds))}, {self.text.constant(0)} : i32")

    def place(self):
        rng, size = self.rng, self.size
        start = 2048 + pick(rng, 0, 0, 0, 4, size // 2, size, 2 * size)
        stride = pick(rng, 0, size, size, size, size // 4, -size)
        base, array = self.bases[rng.integers(len(self.bases))]
        return Place(base, array, start, stride, pick(rng, 1, 1, 1, -1), rng.random() < 0.7)

    def offset(self, place):
        text, number = self.text, self.text.constant if place.is_known else self.unknown
        if self.counter is None:
            return number(place.start)
        moved = text.value(f"arith.muli {self.counter}, {number(place.stride)} : i32")
        return text.value(f"arith.addi {number(place.start)}, {moved} : i32")

    def first(self, place):
        return self.text.value(f"tt.addptr {place.base}, {self.offset(place)} : {POINTER}, i32")

    def pointers(self, place, layout):
        pointers = self.text.pointers(self.first(place), [self.size], "i32", layout, [place.direction])
        return pointers, tensor([self.size], POINTER, layout)

    def buffer(self, place, layout):
        index = self.text.coordinate([self.size], 0, layout)
        return f"{self.first(place)}[{index}]"

    def descriptor(self, place):
        sizes = f"[{self.text.constant(LENGTH)}], [{self.text.constant(1, 'i64')}]"
        block = f"{self.size}xi32"
        made = self.text.value(f"tt.make_tensor_descriptor {place.base}, {sizes} : <i32>, <{block}>")
        return f"{made}[{self.offset(place)}]", f"!tt.tensordesc<{block}>"

    def route(self, place, *plain):
        """How to reach the place, of the ways that the target and the level of the IR have."""
        special = ["buffer", "copy"] if self.has_layouts else ["descriptor"]
        return pick(self.rng, *plain, *(special if place.direction == 1 else ()))

    def load(self, place, layout):
        """The loaded tensor, and how many elements it comes from."""
        text, type = self.text, tensor([self.size], "i32", layout)
        match self.route(place, "pointers", "pointers", "scalar"):
            case "scalar":
                scalar = text.value(f"tt.load {self.first(place)} : {POINTER}")
                return text.splat(scalar, [self.size], "i32", layout), 1
            case "buffer":
                value = text.value(f"amdg.buffer_load {self.buffer(place, layout)} : {POINTER} -> {type}")
            case "descriptor":
                value = text.value("tt.descriptor_load {} : {} -> {}".format(*self.descriptor(place), type))
            case "copy" if self.arch == "gfx1250":
                (pointers, types), (tile, tile_type) = self.pointers(place, layout), self.tile()
                text.value(f"ttg.async_copy_global_to_local {pointers}, {tile} : {types} -> {tile_type}")
                self.wait()
                value = text.value(f"ttg.local_load {tile} : {tile_type} -> {type}")
            case _:
                value = text.value("tt.load {} : {}".format(*self.pointers(place, layout)))
        return value, self.size

    def store(self, place, value, layout):
        """How the stored values combine with those that are there."""
        text, type = self.text, tensor([self.size], "i32", layout)
        route = self.route(place, "pointers", "pointers", "pointers", "masked", "add", "max")
        pointers, types = self.pointers(place, layout)
        match route:
            case "add" | "max":
                operands = f"{route}, relaxed, gpu, {pointers}, {value}"
                text.value(f"tt.atomic_rmw {operands} : ({types}, {type}) -> {type}")
                return np.add if route == "add" else np.maximum
            case "masked":
                limit = abs(place.stride) or self.size // 2
                index = text.coordinate([self.size], 0, layout)
                limits = text.splat(self.unknown(limit), [self.size], "i32", layout)
                mask = text.value(f"arith.cmpi slt, {index}, {limits} : {type}")
                text.line(f"tt.store {pointers}, {value}, {mask} : {types}")
                return lambda old, new: np.where(np.arange(self.size) < limit, new, old)
            case "buffer":
                text.line(f"amdg.buffer_store {value}, {self.buffer(place, layout)} : {POINTER} -> {type}")
            case "descriptor":
                block, block_type = self.descriptor(place)
                text.line(f"tt.descriptor_store {block}, {value} : {block_type}, {type}")
            case "copy" if self.arch == "gfx1250":
                tile, tile_type = self.tile()
                text.line(f"ttg.local_store {value}, {tile} : {type} -> {tile_type}")
                text.value(f"amdg.async_copy_local_to_global {tile}, {pointers} : {tile_type} -> {types}")
                self.wait()
            case _:
                text.line(f"tt.store {pointers}, {value} : {types}")
        return lambda old, new: new

    def tile(self):
        type = f"!ttg.memdesc<{self.size}xi32, {SHARED}, #ttg.shared_memory, mutable>"
        return self.text.value(f"ttg.local_alloc : () -> {type}"), type

    def wait(self):
        self.text.value("ttg.async_commit_group")
        self.text.value("ttg.async_wait {num = 0 : i32}")

    def move(self):
        """Load a tile, add its indices, and store it."""
        rng, text, source = self.rng, self.text, self.place()
        target = self.place()
        if rng.random() < 0.4:
            target = replace(source, base=target.base, array=target.array)
        before, after = pick(rng, self.layouts, *([each] * 2 for each in self.layouts * 2))
        value, count = self.load(source, before)
        type = tensor([self.size], "i32", before)
        value = text.value(f"arith.addi {value}, {text.coordinate([self.size], 0, before)} : {type}")
        if before != after:
            value = text.value(f"ttg.convert_layout {value} : {type} -> {tensor([self.size], 'i32', after)}")
        combine = self.store(target, value, after)

        def run(arrays, trip):
            new = arrays[source.array][source.indices(count, trip)] + np.arange(self.size)
            indices = target.indices(self.size, trip)
            arrays[target.array][indices] = combine(arrays[target.array][indices], new)

        return run

    def scalar_move(self):
        source, target = self.place(), self.place()
        value = self.text.value(f"tt.load {self.first(source)} : {POINTER}")
        self.text.line(f"tt.store {self.first(target)}, {value} : {POINTER}")

        def run(arrays, trip):
            arrays[target.array][target.indices(1, trip)] = arrays[source.array][source.indices(1, trip)]

        return run

    def loop(self, depth):
        text, trips, outer = self.text, int(self.rng.integers(MOST_TRIPS + 1)), self.counter
        bounds = f"{text.constant(0)} to {self.unknown(trips)} step {text.constant(1)}"
        self.counter = text.name()
        text.line(f"scf.for {self.counter} = {bounds} : i32 {{")
        body = self.block(depth + 1, most=2)
        text.line(f"}} {{tt.num_stages = {pick(self.rng, 1, 2, 3)} : i32}}")
        self.counter = outer
        return lambda arrays, _: [body(arrays, trip) for trip in range(trips)]

    def branch(self, depth):
        is_taken = self.rng.random() < 0.6
        self.text.line(f"scf.if {self.condition(is_taken)} {{")
        body = self.block(depth + 1, most=2)
        self.text.line("}")
        return lambda arrays, trip: is_taken and body(arrays, trip)

    def statement(self, depth):
        nested = [self.loop, self.loop, self.branch] if depth < 2 else []
        write = pick(self.rng, *[self.move] * 4, self.scalar_move, *nested)
        return write(depth) if write in nested else write()

    def block(self, depth, most):
        statements = [self.statement(depth) for _ in range(self.rng.integers(1, most + 1))]
        return lambda arrays, trip: [run(arrays, trip) for run in statements]


def generate(rng):
    program = Program(rng)
    results = [array.copy() for array in program.arrays]
    program.block(0, most=3)(results, 0)
    expected = {place: results[array] for place, array in enumerate(program.which)}
    options = {"num_warps": program.num_warps, "noalias": len(set(program.which)) == 3}
    return TrialInEachOrder(str(program.text), program.arguments, expected, options=options)
