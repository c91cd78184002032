"""Random kernels that stream the tiles of a matrix through a ring in LDS, to copy them or apply a formula.

With no stages, the tiles are loaded straight into registers.
"""

import numpy as np
from archs import TESTED

from amdgl.targets import TARGETS
from generators.trial import DTYPES, KernelText, Trial, pick, random_array, random_factors, tensor

SHARED_OPS = {"add": np.add, "sub": np.subtract, "mul": np.multiply}
INTEGER_OPS = {f"{name}i": function for name, function in SHARED_OPS.items()}
INTEGER_OPS |= {"xori": np.bitwise_xor, "maxsi": np.maximum, "minsi": np.minimum}
FLOAT_OPS = {f"{name}f": function for name, function in SHARED_OPS.items()}
FLOAT_OPS |= {"maximumf": np.maximum, "minnumf": np.minimum}
MOST_OPS = 2
"""The first result is then exact in every type, so it does not matter whether two ops are fused."""
BACKGROUND = 77


class Stream(KernelText):
    def __init__(self, rng):
        super().__init__(pick(rng, "gfx1250", *TESTED), pick(rng, 1, 2, 4, 8))
        self.rng, self.element = rng, pick(rng, *DTYPES)
        self.shape = tuple(random_factors(rng, pick(rng, 16, 256, 512, 1024), 2))
        self.stages, self.is_masked = int(rng.integers(5)), rng.random() < 0.6
        self.alignment = pick(rng, 1, 2, 4, 16, 16, 16)
        """In elements: of the matrix's start, its pitch and its width."""
        self.load_layout, self.layout = self.copy_layout(), self.random_layout(rng, self.shape)
        self.ops = INTEGER_OPS if self.element.startswith("i") else FLOAT_OPS
        self.formula = [pick(rng, *self.ops) for _ in range(rng.integers(MOST_OPS + 1))]

        self.source, self.other, self.output = (self.parameter(self.pointer, 16) for _ in range(3))
        self.start, self.pitch, self.width = (self.parameter("i32", self.alignment) for _ in range(3))
        self.height, self.tiles = self.parameter("i32"), self.parameter("i32")

    @property
    def pointer(self):
        return f"!tt.ptr<{self.element}>"

    def copy_layout(self):
        """Mostly one whose lanes are neighbours in memory, as gfx9's copies need."""
        if self.rng.random() < 0.3:
            return self.random_layout(self.rng, self.shape)
        vector = max(pick(self.rng, 4, 8, 16, 16) // np.dtype(DTYPES[self.element]).itemsize, 1)
        across = min(max(self.shape[1] // vector, 1), self.wave_size)
        lanes, warps = [self.wave_size // across, across], random_factors(self.rng, self.num_warps, 2)
        sizes = f"sizePerThread = [1, {vector}], threadsPerWarp = {lanes}, warpsPerCTA = {warps}"
        return f"#ttg.blocked<{{{sizes}, order = [1, 0]}}>"

    def arith(self, name, left, right, type="i32"):
        return self.value(f"arith.{name} {left}, {right} : {type}")

    def ring(self):
        """Allocate one. The result gives the stage of a tile, and that stage's type."""
        rng, dims = self.rng, "x".join(map(str, (*self.shape, self.element)))
        swizzle = (
            f"vec = {pick(rng, 1, 8, 16)}, perPhase = {pick(rng, 1, 2)}, maxPhase = {pick(rng, 1, 1, 4)}"
        )
        padding = f"[{pick(rng, 16, 256)}:+{pick(rng, 1, 8, 16)}]"
        swizzled = f"swizzled_shared<{{{swizzle}, order = {pick(rng, [1, 0], [1, 0], [1, 0], [0, 1])}}}>"
        padded = f"padded_shared<{padding} {{order = [1, 0], shape = {list(self.shape)}}}>"
        rest = f"{dims}, #ttg.{pick(rng, swizzled, swizzled, padded)}, #ttg.shared_memory, mutable>"
        whole, part = f"!ttg.memdesc<{self.stages}x{rest}", f"!ttg.memdesc<{rest}"
        buffer = self.value(f"ttg.local_alloc : () -> {whole}")

        def stage_of(tile):
            index = self.arith("remsi", tile, self.constant(self.stages))
            return self.value(f"ttg.memdesc_index {buffer}[{index}] : {whole} -> {part}"), part

        return stage_of

    def locate(self, base, tile, layout, keyword=","):
        """Pointers to one of this program's tiles, their type, and the mask operand after `keyword`."""
        ints, pointers = (tensor(self.shape, element, layout) for element in ("i32", self.pointer))

        def spread(scalar):
            return self.splat(scalar, self.shape, "i32", layout)

        earlier = self.arith("muli", self.value("tt.get_program_id x : i32"), self.tiles)
        top = self.arith("muli", self.arith("addi", earlier, tile), self.constant(self.shape[0]))
        rows = self.arith("addi", spread(top), self.coordinate(self.shape, 0, layout), ints)
        columns = self.coordinate(self.shape, 1, layout)
        offsets = self.arith("addi", self.arith("muli", rows, spread(self.pitch), ints), columns, ints)
        first = self.value(f"tt.addptr {base}, {self.start} : {self.pointer}, i32")
        firsts = self.splat(first, self.shape, self.pointer, layout)
        located = self.value(f"tt.addptr {firsts}, {offsets} : {pointers}, {ints}")
        if not self.is_masked:
            return located, pointers, ""
        in_rows = self.arith("cmpi slt,", rows, spread(self.height), ints)
        in_columns = self.arith("cmpi slt,", columns, spread(self.width), ints)
        mask = self.arith("andi", in_rows, in_columns, tensor(self.shape, "i1", layout))
        return located, pointers, f"{keyword} {mask}"

    def load_tile(self, base, tile, layout):
        pointers, type, mask = self.locate(base, tile, layout)
        return self.value(f"tt.load {pointers}{mask} : {type}")

    def prefetch(self, stage_of, tile):
        self.line(f"scf.if {self.arith('cmpi slt,', tile, self.tiles)} {{")
        pointers, type, mask = self.locate(self.source, tile, self.load_layout, "mask")
        stage, stage_type = stage_of(tile)
        self.line(f"ttg.async_copy_global_to_local {pointers}, {stage} {mask} : {type} -> {stage_type}")
        self.line("}")
        self.line("ttg.async_commit_group")

    def fetch(self, stage_of, tile, data):
        if not self.stages:
            loaded = self.load_tile(self.source, tile, self.load_layout)
            loaded_type = tensor(self.shape, self.element, self.load_layout)
            return self.value(f"ttg.convert_layout {loaded} : {loaded_type} -> {data}")
        self.prefetch(stage_of, self.arith("addi", tile, self.constant(self.stages - 1)))
        self.line(f"ttg.async_wait {{num = {self.stages - 1} : i32}}")
        stage, stage_type = stage_of(tile)
        return self.value(f"ttg.local_load {stage} : {stage_type} -> {data}")

    def write_out(self, stage_of, tile, value, data):
        """An async store joins the next tile's group, so it is awaited just before its stage comes round."""
        if stage_of is None:
            pointers, type, mask = self.locate(self.output, tile, self.layout)
            self.line(f"tt.store {pointers}, {value}{mask} : {type}")
            return
        stage, stage_type = stage_of(tile)
        self.line(f"ttg.local_store {value}, {stage} : {data} -> {stage_type}")
        pointers, type, mask = self.locate(self.output, tile, self.copy_layout(), "mask")
        self.line(f"amdg.async_copy_local_to_global {stage}, {pointers} {mask} : {stage_type} -> {type}")

    def write(self):
        stores_async = self.stages and TARGETS[self.arch].async_store_bits and self.rng.random() < 0.5
        inbound, outbound = self.ring() if self.stages else None, self.ring() if stores_async else None
        for tile in range(self.stages - 1):
            self.prefetch(inbound, self.constant(tile))
        data = tensor(self.shape, self.element, self.layout)
        self.line(f"scf.for %tile = {self.constant(0)} to {self.tiles} step {self.constant(1)} : i32 {{")
        value = self.fetch(inbound, "%tile", data)
        other = self.load_tile(self.other, "%tile", self.layout) if self.formula else None
        for name in self.formula:
            value = self.arith(name, value, other, data)
        self.write_out(outbound, "%tile", value, data)
        self.line("}")
        self.line("ttg.async_wait {num = 0 : i32}" * bool(self.stages))
        return str(self)


def generate(rng):
    stream = Stream(rng)
    programs, tiles, unit = pick(rng, 1, 2), pick(rng, 0, 1, 2, 3, 5, 6), stream.alignment
    height, width = programs * tiles * stream.shape[0], stream.shape[1]
    pitch = (-(-width // unit) + int(rng.integers(3))) * unit
    limit = int(rng.integers(1, -(-width // unit) + 1)) * unit
    if stream.is_masked:
        height, width = max(height - int(rng.integers(stream.shape[0] + 2)), 0), min(width, limit)
    start = int(rng.integers(4)) * unit
    inside = start + np.arange(height)[:, None] * pitch + np.arange(width)
    source, other = (random_array(rng, int(inside.max(initial=0)) + 1, stream.element) for _ in range(2))

    result, output = source, np.full_like(source, BACKGROUND)
    for name in stream.formula:
        result = stream.ops[name](result, other)
    expected = output.copy()
    expected[inside] = result[inside]
    arguments = [source, other, output, *map(np.int32, (start, pitch, limit, height, tiles))]
    return Trial(stream.write(), arguments, {2: expected}, (programs, 1, 1))
