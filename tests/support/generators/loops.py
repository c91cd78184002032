"""Random TTIR loops for the pipeliner. Program p runs p trips, so one launch tries every short trip count.

Each program reads the last p tiles of its inputs: a load that ran for one trip too many is out of bounds.
"""

from dataclasses import dataclass

import numpy as np
from archs import TESTED

from generators.trial import KernelText, Trial, pick, random_array, tensor

MOST_TRIPS = 5
OPTIONS = ("arch", "num_warps", "num_stages", "use_async_copy", "dot_schedule", "matrix_instr_nonkdim")
ADDRESSINGS = ("carried", "counter", "indirect", "twice indirect", "row table", "descriptor")


@dataclass
class Operand:
    """A load of one tile a trip."""

    addressing: str = "counter"
    is_transposed: bool = False
    is_aligned: bool = True
    live_columns: int | None = None
    """With a mask, how many columns in memory are loaded."""
    other: int = 0


@dataclass
class Loop:
    arch: str
    a: Operand
    b: Operand
    num_stages: int = 2
    use_async_copy: bool | None = None
    num_warps: int = 2
    element: str = "f16"
    shape: tuple = (32, 32, 32)
    """M, N and K."""
    lower: int = 0
    step: int = 1
    has_dot: bool = True
    """If not, the tiles are added up, and the loop has `tt.num_stages`."""
    store: str | None = None
    """How each trip stores the running sum, if it does: through "pointers" or a "descriptor"."""
    has_small_buffers: bool = True
    dot_schedule: str | None = None
    matrix_instr_nonkdim: int | None = None
    initial: float = 0
    """What the sum starts from."""
    is_scaled: bool = False
    """Whether each product of floats is scaled before it is added, so that the dot does not accumulate."""
    is_chained: bool = False
    """Or whether it is the operand of a second dot."""

    def trial(self, rng):
        return _Writer(self, rng).trial()


class _Writer(KernelText):
    def __init__(self, loop, rng):
        super().__init__(loop.arch, loop.num_warps)
        self.loop, self.rng, self.arguments = loop, rng, []
        self.carried = []
        """The name, the initial value, the type and the next value of each."""

    def argument(self, value, type="i32", divisibility=1):
        name = self.parameter(type, divisibility)
        if "ptr" in type and divisibility > 1 and self.loop.has_small_buffers:
            self.parameters[-1] = self.parameters[-1].replace("}", ", tt.pointer_range = 32 : i32}")
        self.arguments.append(value)
        return name

    def array(self, array, element, is_aligned=True):
        return self.argument(array, f"!tt.ptr<{element}>", 16 if is_aligned else 1)

    def scalar(self, operation, left, right):
        return self.value(
            f"arith.{operation} {left}, {self.constant(right) if type(right) is int else right} : i32"
        )

    def spread(self, scalar, shape, element="i32"):
        return self.value(f"tt.splat {scalar} : {element} -> {tensor(shape, element)}")

    def range(self, size):
        return self.value(f"tt.make_range {{end = {size} : i32, start = 0 : i32}} : {tensor([size], 'i32')}")

    def along(self, vector, shape, dim, element="i32"):
        thin = tensor([size if each == dim else 1 for each, size in enumerate(shape)], element)
        source = tensor([shape[dim]], element)
        value = self.value(f"tt.expand_dims {vector} {{axis = {1 - dim} : i32}} : {source} -> {thin}")
        return self.value(f"tt.broadcast {value} : {thin} -> {tensor(shape, element)}")

    def advance(self, pointers, offsets, shape, element):
        types = f"{tensor(shape, f'!tt.ptr<{element}>')}, {tensor(shape, 'i32')}"
        return self.value(f"tt.addptr {pointers}, {offsets} : {types}")

    def rows_of(self, tile, count):
        first = self.spread(self.scalar("muli", tile, count), [count])
        return self.value(f"arith.addi {first}, {self.range(count)} : {tensor([count], 'i32')}")

    def tile(self, base, rows, shape, element):
        """Pointers to some rows of a dense matrix."""
        offsets = tensor(shape, "i32")
        pitch = self.constant(shape[1], offsets)
        starts = self.value(f"arith.muli {self.along(rows, shape, 0)}, {pitch} : {offsets}")
        pointers = self.advance(self.spread(base, shape, f"!tt.ptr<{element}>"), starts, shape, element)
        return self.advance(pointers, self.along(self.range(shape[1]), shape, 1), shape, element)

    def block(self, array, element, shape, tile):
        """A descriptor of a stack of tiles with the indices of one, and its type."""
        base, type = self.array(array, element), f"<{shape[0]}x{shape[1]}x{element}>"
        sizes = f"{self.constant(array.size // shape[1])}, {self.constant(shape[1])}"
        strides = f"{self.constant(shape[1], 'i64')}, {self.constant(1, 'i64')}"
        made = self.value(f"tt.make_tensor_descriptor {base}, [{sizes}], [{strides}] : <{element}>, {type}")
        return f"{made}[{self.scalar('muli', tile, shape[0])}, {self.constant(0)}]", f"!tt.tensordesc{type}"

    def looked_up(self, index):
        """An entry of a new random permutation, and that permutation."""
        table = self.rng.permutation(MOST_TRIPS).astype(np.int32)
        pointer = self.value(f"tt.addptr {self.array(table, 'i32')}, {index} : !tt.ptr<i32>, i32")
        return self.value(f"tt.load {pointer} : !tt.ptr<i32>"), table

    def carry(self, initial, type, following):
        """`following` writes the next value, given this one."""
        name = self.name()
        self.carried.append((name, initial, type, following(name)))
        return name

    def addresses(self, operand, data, shape, index):
        """The pointers of this trip's tile, and the tiles in the order of the trips."""
        element, base = self.loop.element, self.array(data, self.loop.element, operand.is_aligned)
        if operand.addressing == "carried":
            inside, self.lines = self.lines, self.before
            first = self.tile(base, self.rows_of(self.first_tile, shape[0]), shape, element)
            stride = self.constant(shape[0] * shape[1], tensor(shape, "i32"))
            self.lines = inside
            type = tensor(shape, f"!tt.ptr<{element}>")
            return self.carry(first, type, lambda name: self.advance(name, stride, shape, element)), data
        order = np.arange(MOST_TRIPS)
        for _ in range({"indirect": 1, "twice indirect": 2}.get(operand.addressing, 0)):
            index, table = self.looked_up(index)
            order = table[order]
        rows, tiles = self.rows_of(index, shape[0]), data[order]
        if operand.addressing == "row table":
            table = self.rng.permutation(MOST_TRIPS * shape[0]).astype(np.int32)
            pointers = self.spread(self.array(table, "i32"), shape[:1], "!tt.ptr<i32>")
            pointers = self.advance(pointers, rows, shape[:1], "i32")
            rows = self.value(f"tt.load {pointers} : {tensor(shape[:1], '!tt.ptr<i32>')}")
            tiles = data.reshape(-1, shape[1])[table].reshape(data.shape)
        return self.tile(base, rows, shape, element), tiles

    def operand(self, operand, wanted, index):
        """This trip's tile, and what it is in each trip."""
        element, shape = self.loop.element, wanted[::-1] if operand.is_transposed else wanted
        data, type = random_array(self.rng, (MOST_TRIPS, *shape), element), tensor(shape, element)
        if operand.addressing == "descriptor":
            (block, descriptor), tiles = self.block(data, element, shape, index), data
            value = self.value(f"tt.descriptor_load {block} : {descriptor} -> {type}")
        else:
            operands, tiles = self.addresses(operand, data, shape, index)
            if (live := operand.live_columns) is not None:
                limit = self.spread(self.argument(live, divisibility=16 if live % 16 == 0 else 1), shape)
                columns = self.along(self.range(shape[1]), shape, 1)
                mask = self.value(f"arith.cmpi slt, {columns}, {limit} : {tensor(shape, 'i32')}")
                operands += f", {mask}, {self.constant(number(operand.other, element), type)}"
                tiles = np.where(np.arange(shape[1]) < live, tiles.astype(np.int64), operand.other)
            value = self.value(f"tt.load {operands} : {tensor(shape, f'!tt.ptr<{element}>')}")
        if operand.is_transposed:
            value = self.value(
                f"tt.trans {value} {{order = array<i32: 1, 0>}} : {type} -> {tensor(wanted, element)}"
            )
            tiles = tiles.transpose(0, 2, 1)
        return value, tiles.astype(np.int64)

    def output(self, tiles, element, tile, value, how="pointers"):
        """Store a tile of a new array, and give its place among the arguments."""
        shape, place = self.loop.shape[:2], len(self.arguments)
        array = random_array(self.rng, (tiles, *shape), element)
        if how == "descriptor":
            block, descriptor = self.block(array, element, shape, tile)
            self.line(f"tt.descriptor_store {block}, {value} : {descriptor}, {tensor(shape, element)}")
        else:
            pointers = self.tile(self.array(array, element), self.rows_of(tile, shape[0]), shape, element)
            self.line(f"tt.store {pointers}, {value} : {tensor(shape, f'!tt.ptr<{element}>')}")
        return place

    def scaled(self, total, product, products, index):
        """Add the product, with each row times a number of this trip's."""
        shape = self.loop.shape[:2]
        scales, result = random_array(self.rng, (MOST_TRIPS, shape[0]), "f32"), tensor(shape, "f32")
        pointers = self.spread(self.array(scales, "f32"), shape[:1], "!tt.ptr<f32>")
        pointers = self.advance(pointers, self.rows_of(index, shape[0]), shape[:1], "f32")
        row = self.value(f"tt.load {pointers} : {tensor(shape[:1], '!tt.ptr<f32>')}")
        product = self.value(f"arith.mulf {product}, {self.along(row, shape, 0, 'f32')} : {result}")
        return self.value(f"arith.addf {total}, {product} : {result}"), products * scales[:, :, None]

    def chained(self, total, product, products, index):
        """Add the product, clamped so that any type holds it, times a third tile."""
        shape, element = self.loop.shape[:2], self.loop.element
        square, result, left = (shape[1], shape[1]), tensor(shape, "f32"), tensor(shape, element)
        third, tiles = self.operand(self.loop.b, square, index)
        for operation, bound in (("maxnumf", -8.0), ("minnumf", 8.0)):
            product = self.value(f"arith.{operation} {product}, {self.constant(bound, result)} : {result}")
        if element != "f32":
            product = self.value(f"arith.truncf {product} : {result} to {left}")
        total = self.value(
            f"tt.dot {product}, {third}, {total} : {left} * {tensor(square, element)} -> {result}"
        )
        return total, products.clip(-8, 8) @ tiles

    def accumulate(self, total, element, index):
        """The next sum, and what each tile adds to it."""
        loop, (rows, columns, depth) = self.loop, self.loop.shape
        shapes = ((rows, depth), (depth, columns)) if loop.has_dot else [(rows, columns)] * 2
        (a, a_tiles), (b, b_tiles) = (self.operand(*pair, index) for pair in zip((loop.a, loop.b), shapes))
        left, right = (tensor(shape, loop.element) for shape in shapes)
        result = tensor((rows, columns), element)
        if loop.has_dot and element == "f32" and (loop.is_scaled or loop.is_chained):
            zeros = self.constant(0.0, result)
            product = self.value(f"tt.dot {a}, {b}, {zeros} : {left} * {right} -> {result}")
            finish = self.scaled if loop.is_scaled else self.chained
            return finish(total, product, a_tiles @ b_tiles, index)
        if loop.has_dot:
            return self.value(f"tt.dot {a}, {b}, {total} : {left} * {right} -> {result}"), a_tiles @ b_tiles
        add, extend = ("addi", "extsi") if element == "i32" else ("addf", "extf")
        for term in (a, b):
            term = term if left == result else self.value(f"arith.{extend} {term} : {left} to {result}")
            total = self.value(f"arith.{add} {total}, {term} : {result}")
        return total, a_tiles + b_tiles

    def trial(self):
        loop, programs = self.loop, MOST_TRIPS + 1
        element = "i32" if loop.element == "i8" else "f32"
        type = tensor(loop.shape[:2], element)
        trips = self.value("tt.get_program_id x : i32")
        lower, step = self.argument(loop.lower), self.argument(loop.step)
        # The bound is just past the last trip's counter; without a trip it lies below the start if it can.
        upper = self.scalar(
            "addi", lower, self.scalar("subi", self.scalar("muli", trips, step), loop.step - 1)
        )
        self.first_tile = self.scalar("subi", self.constant(MOST_TRIPS), trips)
        initial, zero = self.constant(number(loop.initial, element), type), self.constant(0)

        self.before, self.lines = self.lines, []
        index = self.scalar(
            "addi", self.first_tile, self.scalar("divui", self.scalar("subi", "%at", lower), step)
        )
        total, terms = self.accumulate("%sum", element, index)
        self.carried += [("%sum", initial, type, total), ("%newer", zero, "i32", index)]
        self.carried += [("%older", zero, "i32", "%newer")]
        slot = self.scalar("addi", self.scalar("muli", trips, MOST_TRIPS), index)
        running = loop.store and self.output(programs * MOST_TRIPS, element, slot, total, loop.store)

        names, initials, types, yielded = zip(*self.carried)
        arguments, types = ", ".join(map(" = ".join, zip(names, initials))), ", ".join(types)
        header = f"scf.for %at = {lower} to {upper} step {step} iter_args({arguments}) -> ({types}) : i32"
        hint = "" if loop.has_dot else f" {{tt.num_stages = {loop.num_stages} : i32}}"
        end = [f"scf.yield {', '.join(yielded)} : {types}", f"}}{hint}"]
        self.lines = [*self.before, f"%loop:{len(names)} = {header} {{", *self.lines, *end]
        sums = self.output(programs, element, trips, f"%loop#{len(names) - 3}")
        lagged = self.value(
            f"tt.addptr {self.array(np.zeros(programs, np.int32), 'i32')}, {trips} : !tt.ptr<i32>, i32"
        )
        self.line(f"tt.store {lagged}, %loop#{len(names) - 1} : !tt.ptr<i32>")

        expected = {sums: [loop.initial + terms[MOST_TRIPS - count :].sum(0) for count in range(programs)]}
        expected[sums + 1] = [(MOST_TRIPS - 2) * (count > 1) for count in range(programs)]
        if loop.store:
            expected[running] = self.arguments[running].reshape(programs, *terms.shape).copy()
            for count in range(1, programs):
                expected[running][count, -count:] = loop.initial + terms[-count:].cumsum(0)
        body = "\n  ".join([*self.lines, "tt.return"])
        source = f"tt.func public @kernel({', '.join(self.parameters)}) {{\n  {body}\n}}\n"
        options = {name: getattr(loop, name) for name in OPTIONS}
        return Trial(source, self.arguments, expected, (programs, 1, 1), options=options | {"noalias": True})


def number(value, element):
    return value if element.startswith("i") else float(value)


def random_loop(rng):
    def operand():
        live_columns = pick(rng, None, None, 16, 13)
        is_transposed, is_aligned = rng.random() < 0.3, rng.random() < 0.8
        return Operand(pick(rng, *ADDRESSINGS), is_transposed, is_aligned, live_columns, pick(rng, 0, 3))

    return Loop(
        pick(rng, *TESTED),
        operand(),
        operand(),
        num_stages=pick(rng, 1, 2, 2, 3, 3, 4, 4),
        use_async_copy=pick(rng, None, True, True, False),
        num_warps=pick(rng, 1, 2, 4, 8),
        element=pick(rng, "f16", "f16", "bf16", "f32", "i8"),
        shape=(pick(rng, 16, 32, 64), pick(rng, 16, 32), pick(rng, 16, 32, 64)),
        lower=pick(rng, 0, 7, -20, 2**31 - 1 - 3 * MOST_TRIPS, -(2**31) + 2),
        step=pick(rng, 1, 3),
        has_dot=rng.random() < 0.85,
        store=pick(rng, None, None, "pointers", "descriptor"),
        has_small_buffers=rng.random() < 0.6,
        dot_schedule=pick(rng, None, "prefetch", "ping-pong", "ping-pong"),
        initial=pick(rng, 0, 3),
        is_scaled=rng.random() < 0.15,
        is_chained=rng.random() < 0.2,
    )


def generate(rng):
    return random_loop(rng).trial(rng)
