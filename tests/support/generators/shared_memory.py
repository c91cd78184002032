"""Random programs that pass tiles through LDS, for the allocator and the barrier pass.

Each statement writes its IR and returns a function that does the same to NumPy arrays. Copies are awaited
before their buffer is used again, and nothing else is synchronized: every barrier is the compiler's.
"""

import numpy as np
from archs import TESTED

from generators.trial import KernelText, Trial, pick, tensor

SHAPE = (16, 64)
TILE = SHAPE[0] * SHAPE[1]
SOURCES = 4
MOST_TRIPS = 3
PLAIN = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>"
SWIZZLED = "#ttg.swizzled_shared<{vec = 4, perPhase = 1, maxPhase = 4, order = [1, 0]}>"
PADDED = "#ttg.padded_shared<[64:+4] {order = [1, 0], shape = [16, 64]}>"
CELL_LAYOUT = "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>"
CELL = f"!ttg.memdesc<1xi64, {CELL_LAYOUT}, #ttg.shared_memory, mutable>"


def memdesc(shape, encoding, window_of=None):
    whole = f", {'x'.join(map(str, window_of))}" if window_of else ""
    return f"!ttg.memdesc<{'x'.join(map(str, shape))}xi32, {encoding}, #ttg.shared_memory, mutable{whole}>"


class Ring:
    def __init__(self, text, stages, encoding):
        self.type = memdesc((stages, *SHAPE), encoding)
        self.name = text.value(f"ttg.local_alloc : () -> {self.type}")
        self.encoding, self.contents = encoding, np.zeros((stages, *SHAPE), np.int32)


class Program:
    def __init__(self, rng, arch):
        self.rng, self.arch = rng, arch
        self.text = KernelText(arch, pick(rng, 2, 4, 4))
        self.source, self.result = (self.text.parameter("!tt.ptr<i32>", 16) for _ in range(2))
        self.trips = self.text.parameter("i32")
        self.inputs = rng.integers(0, 1 << 20, (SOURCES, *SHAPE)).astype(np.int32)
        self.trip_count = int(rng.integers(MOST_TRIPS + 1))
        self.outputs, self.tiles_written = {}, 0
        self.counters, self.rings, self.busy, self.cell = [], [], [], None
        self.choose_layouts()

    def choose_layouts(self):
        rows = f"threadsPerWarp = [1, {self.text.wave_size}], warpsPerCTA = [{self.text.num_warps}, 1]"
        self.copy_layout = f"#ttg.blocked<{{sizePerThread = [1, 1], {rows}, order = [1, 0]}}>"
        self.layouts = [self.copy_layout, self.text.random_blocked(self.rng, 2, 4)]

    def arith(self, name, lhs, rhs):
        rhs = self.text.constant(rhs) if isinstance(rhs, int) else rhs
        return self.text.value(f"arith.{name} {lhs}, {rhs} : i32")

    def index(self, modulus):
        """A constant, or a loop counter plus one, below the modulus."""
        offset = int(self.rng.integers(modulus))
        if not self.counters or self.rng.random() < 0.25:
            return self.text.constant(offset), lambda counts: offset
        counter = pick(self.rng, *self.counters)
        name = self.arith("remsi", self.arith("addi", counter, offset), modulus)
        return name, lambda counts: (counts[counter] + offset) % modulus

    def pointers(self, base, tile, shape, layout):
        start = self.text.value(f"tt.addptr {base}, {self.arith('muli', tile, TILE)} : !tt.ptr<i32>, i32")
        pointers = self.text.pointers(start, shape, "i32", layout, (SHAPE[1], 1))
        return pointers, tensor(shape, "!tt.ptr<i32>", layout)

    def input(self, shape, layout):
        tile, which = self.index(SOURCES)
        pointers, type = self.pointers(self.source, tile, shape, layout)
        return pointers, type, lambda counts: self.inputs[which(counts), : shape[0], : shape[1]]

    def output(self, shape, layout):
        """A tile of the result for each iteration of the loops around here."""
        first, counters = self.tiles_written, list(self.counters)
        self.tiles_written += MOST_TRIPS ** len(counters)
        tile = self.text.constant(first)
        for depth, counter in enumerate(counters):
            tile = self.arith("addi", tile, self.arith("muli", counter, MOST_TRIPS**depth))

        def record(counts, values):
            place = first + sum(counts[counter] * MOST_TRIPS**depth for depth, counter in enumerate(counters))
            self.outputs[place] = values.copy()

        return *self.pointers(self.result, tile, shape, layout), record

    def view(self, ring, whole=False):
        """One stage of a ring, or a half of one: its name, type and shape, and its contents."""
        stage, which = self.index(len(ring.contents))
        type = memdesc(SHAPE, ring.encoding)
        name = self.text.value(f"ttg.memdesc_index {ring.name}[{stage}] : {ring.type} -> {type}")
        shape, (row, column) = SHAPE, (0, 0)
        if not whole and self.rng.random() < 0.3:
            shape, (row, column) = pick(self.rng, ((8, 64), (0, 0)), ((8, 64), (8, 0)), ((16, 32), (0, 32)))
            source, type = type, memdesc(shape, ring.encoding, SHAPE)
            name = self.text.value(f"ttg.memdesc_subslice {name}[{row}, {column}] : {source} -> {type}")
        window = np.s_[row : row + shape[0], column : column + shape[1]]
        return name, type, shape, lambda counts: ring.contents[which(counts)][window]

    def idle_ring(self):
        ring = pick(self.rng, *self.rings)
        if ring in self.busy:
            self.wait(keep=len(self.busy) - 1 - self.busy.index(ring))
        return ring

    def wait(self, keep=0):
        if self.busy:
            self.text.value(f"ttg.async_wait {{num = {keep} : i32}}")
            del self.busy[: len(self.busy) - keep]

    def commit(self, ring):
        self.text.value("ttg.async_commit_group")
        self.busy.append(ring)

    def write(self, view=None):
        name, type, shape, contents = view or self.view(self.idle_ring())
        layout = pick(self.rng, *self.layouts)
        pointers, pointer_type, values = self.input(shape, layout)
        loaded = self.text.value(f"tt.load {pointers} : {pointer_type}")
        self.text.line(f"ttg.local_store {loaded}, {name} : {tensor(shape, 'i32', layout)} -> {type}")
        return lambda counts: np.copyto(contents(counts), values(counts))

    def read(self, view=None):
        name, type, shape, contents = view or self.view(self.idle_ring())
        first, layout = (pick(self.rng, *self.layouts) for _ in range(2))
        value = self.text.value(f"ttg.local_load {name} : {type} -> {tensor(shape, 'i32', first)}")
        types = f"{tensor(shape, 'i32', first)} -> {tensor(shape, 'i32', layout)}"
        value = self.text.value(f"ttg.convert_layout {value} : {types}")
        pointers, pointer_type, record = self.output(shape, layout)
        self.text.line(f"tt.store {pointers}, {value} : {pointer_type}")
        return lambda counts: record(counts, contents(counts))

    def copy_in(self):
        ring = self.idle_ring()
        name, type, shape, contents = self.view(ring, whole=True)
        pointers, pointer_type, values = self.input(shape, self.copy_layout)
        self.text.value(f"ttg.async_copy_global_to_local {pointers}, {name} : {pointer_type} -> {type}")
        self.commit(ring)
        return lambda counts: np.copyto(contents(counts), values(counts))

    def copy_out(self):
        ring = self.idle_ring()
        name, type, shape, contents = self.view(ring, whole=True)
        pointers, pointer_type, record = self.output(shape, self.copy_layout)
        self.text.value(f"amdg.async_copy_local_to_global {name}, {pointers} : {type} -> {pointer_type}")
        self.commit(ring)
        return lambda counts: record(counts, contents(counts))

    def temporary(self):
        type, contents = memdesc(SHAPE, pick(self.rng, PLAIN, SWIZZLED, PADDED)), np.zeros(SHAPE, np.int32)
        view = self.text.value(f"ttg.local_alloc : () -> {type}"), type, SHAPE, lambda counts: contents
        return in_order([self.write(view), self.read(view)])

    def new_ring(self):
        encodings = [PLAIN, SWIZZLED, PADDED] if self.arch == "gfx1250" else [PLAIN]
        ring = Ring(self.text, pick(self.rng, 1, 2, 3), pick(self.rng, *encodings))
        self.rings.append(ring)
        type, steps = memdesc(SHAPE, ring.encoding), []
        for stage, contents in enumerate(ring.contents):
            name = self.text.value(
                f"ttg.memdesc_index {ring.name}[{self.text.constant(stage)}] : {ring.type} -> {type}"
            )
            steps.append(self.write((name, type, SHAPE, lambda counts, contents=contents: contents)))
        return in_order(steps)

    def mbarrier(self):
        phase = self.text.value(f"amdg.arrive_barrier {self.cell}, 1 : {CELL} -> i32")
        between = self.read() if self.rng.random() < 0.5 else in_order([])
        self.text.line(f"amdg.wait_barrier {self.cell}, {phase} : {CELL}")
        return between

    def block(self, length, depth):
        """Statements that leave no copy in flight."""
        self.wait()
        kinds = [self.write, self.write, self.read, self.read, self.copy_in, self.temporary]
        kinds += [self.copy_out] * (self.arch == "gfx1250") + [self.mbarrier] * bool(self.cell)
        kinds += [lambda: self.loop(depth - 1), lambda: self.branch(depth - 1)] * bool(depth)
        steps = [pick(self.rng, *kinds)() for _ in range(length)]
        self.wait()
        return in_order(steps)

    def loop(self, depth, body=None):
        self.wait()
        counter, zero, one = self.text.name(), self.text.constant(0), self.text.constant(1)
        self.text.line(f"scf.for {counter} = {zero} to {self.trips} step {one} : i32 {{")
        self.counters.append(counter)
        run = body() if body else self.block(self.rng.integers(1, 5), depth)
        self.counters.pop()
        self.text.line("}")
        return lambda counts: [run(counts | {counter: count}) for count in range(self.trip_count)]

    def branch(self, depth):
        self.wait()
        name, parity = self.index(2)
        self.text.line(f"scf.if {self.text.value(f'arith.trunci {name} : i32 to i1')} {{")
        taken = self.block(self.rng.integers(1, 3), depth)
        self.text.line("} else {")
        otherwise = self.block(self.rng.integers(2), depth)
        self.text.line("}")
        return lambda counts: (taken if parity(counts) else otherwise)(counts)

    def specialize(self):
        """The default warps keep the first ring, and a partition of another size takes the second."""
        outer, (kept, given) = dict(vars(self)), self.rings
        captures = [(self.source, "!tt.ptr<i32>"), (self.result, "!tt.ptr<i32>"), (given.name, given.type)]
        captures += [(name, "i32") for name in (self.trips, *self.counters)]
        self.text.line(f"ttg.warp_specialize({', '.join(name for name, _ in captures)})\ndefault {{")
        self.rings, self.cell = [kept], None
        default = self.block(2, 1)
        # A partition is isolated, so its arguments may take the names of the captures.
        default_warps, self.text.num_warps = self.text.num_warps, pick(self.rng, 1, 2, 4)
        arguments = ", ".join(f"{name}: {type}" for name, type in captures)
        self.text.line(f"ttg.warp_yield\n}}\npartition0({arguments}) num_warps({self.text.num_warps}) {{")
        self.rings = [given]
        self.choose_layouts()
        worker = self.block(3, 1)
        self.text.line(f"ttg.warp_return\n}} : ({', '.join(type for _, type in captures)}) -> ()")
        self.text.num_warps = default_warps
        vars(self).update({key: outer[key] for key in ("rings", "cell", "layouts", "copy_layout")})
        return in_order([default, worker])

    def trial(self):
        steps = [self.new_ring(), self.new_ring()]
        if self.arch == "gfx1250" and self.rng.random() < 0.4:
            self.cell = self.text.value(f"ttg.local_alloc : () -> {CELL}")
            self.text.line(f"amdg.init_barrier {self.cell}, {self.text.num_warps * 32} : {CELL}")
        steps.append(self.block(3, 2))
        if self.arch == "gfx1250" and self.text.num_warps == 4 and self.rng.random() < 0.4:
            steps.append(self.specialize() if self.rng.random() < 0.5 else self.loop(0, self.specialize))
        steps.append(self.block(2, 1))
        in_order(steps)({})
        expected = np.zeros((max(self.tiles_written, 1), *SHAPE), np.int32)
        for place, values in self.outputs.items():
            expected[place, : values.shape[0], : values.shape[1]] = values
        arguments = [self.inputs, np.zeros_like(expected), np.int32(self.trip_count)]
        return Trial(str(self.text), arguments, {1: expected})


def in_order(steps):
    return lambda counts: [step(counts) for step in steps]


def generate(rng):
    return Program(rng, pick(rng, *["gfx1250"] * 3, *TESTED)).trial()
