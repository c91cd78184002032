"""LDS planning through loops and branches: random kernels in the simulator, and what planning costs."""

import numpy as np
import pytest
from generators.trial import KernelText, tensor

import amdgl
from amdgl.analysis.lds.barriers import _Passage

SIZE, STAGES, TRIPS = 256, 3, 4
LAYOUTS = [
    f"#ttg.blocked<{{sizePerThread = [{each}], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}}>"
    for each in (1, 2)
]
SHARED = (
    "#ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [0]}>, #ttg.shared_memory, mutable"
)
TILE, RING = f"!ttg.memdesc<{SIZE}xi32, {SHARED}>", f"!ttg.memdesc<{STAGES}x{SIZE}xi32, {SHARED}>"


class Program:
    """Writes a kernel. Each method gives a function that does the same in NumPy."""

    def __init__(self):
        self.text = text = KernelText("gfx1250", 4)
        self.source, self.out = text.parameter("!tt.ptr<i32>", 16), text.parameter("!tt.ptr<i32>", 16)
        self.trips, self.rows = text.parameter("i32"), 0

    def row(self, base, layout):
        """Pointers to a row of its own in the source or the output, and the row's number."""
        text, self.rows = self.text, self.rows + 1
        first = (self.rows - 1) * SIZE
        offsets, pointers = tensor([SIZE], "i32", layout), tensor([SIZE], "!tt.ptr<i32>", layout)
        indices = text.value(
            f"tt.make_range {{start = {first} : i32, end = {first + SIZE} : i32}} : {offsets}"
        )
        bases = text.splat(base, [SIZE], "!tt.ptr<i32>", layout)
        return text.value(f"tt.addptr {bases}, {indices} : {pointers}, {offsets}"), pointers, self.rows - 1

    def stage(self, ring, counter, ahead):
        text = self.text
        index = text.value(f"arith.addi {counter}, {text.constant(ahead)} : i32")
        index = text.value(f"arith.remsi {index}, {text.constant(STAGES)} : i32")
        tile = text.value(f"ttg.memdesc_index {ring}[{index}] : {RING} -> {TILE}")
        return tile, lambda state: (ring, (state.get(counter, 0) + ahead) % STAGES)

    def allocate(self):
        tile = self.text.value(f"ttg.local_alloc : () -> {TILE}")
        return tile, lambda state: tile

    def write(self, place, layout, is_async=False):
        (tile, key), (pointers, type, row) = place, self.row(self.source, layout)
        if is_async:
            self.text.line(f"ttg.async_copy_global_to_local {pointers}, {tile} : {type} -> {TILE}")
            self.text.line("ttg.async_commit_group")
        else:
            value = self.text.value(f"tt.load {pointers} : {type}")
            self.text.line(f"ttg.local_store {value}, {tile} : {tensor([SIZE], 'i32', layout)} -> {TILE}")
        return lambda state: state.update({key(state): state["source"][row]})

    def read(self, place, layout):
        (tile, key), (pointers, type, row) = place, self.row(self.out, layout)
        value = self.text.value(f"ttg.local_load {tile} : {TILE} -> {tensor([SIZE], 'i32', layout)}")
        self.text.line(f"tt.store {pointers}, {value} : {type}")
        return lambda state: np.copyto(state["out"][row], state[key(state)])

    def loop(self, body):
        text, counter = self.text, self.text.name()
        text.line(f"scf.for {counter} = {text.constant(0)} to {self.trips} step {text.constant(1)} : i32 {{")
        steps = body(counter)
        text.line("}")
        return lambda state: [run(steps, state, {counter: trip}) for trip in range(TRIPS)]

    def on_odd_trips(self, counter, body):
        text = self.text
        text.line(f"scf.if {text.value(f'arith.trunci {counter} : i32 to i1')} {{")
        steps = body()
        text.line("}")
        return lambda state: state.get(counter, 0) % 2 and run(steps, state)


def run(steps, state, counters=()):
    state.update(counters)
    for step in steps:
        step(state)


def random_steps(rng, program, tiles, ring, counter, depth):
    steps, tiles = [], list(tiles)

    def inner(counter):
        return random_steps(rng, program, tiles, ring, counter, depth - 1)

    for _ in range(rng.integers(2, 5)):
        layout, choice = LAYOUTS[rng.integers(2)], rng.integers(8 if depth else 5)
        if choice == 4:
            tiles.append(program.allocate())
            steps.append(program.write(tiles[-1], layout))
        elif choice == 5:
            steps.append(program.on_odd_trips(counter, lambda: inner(counter)))
        elif choice > 5:
            steps.append(program.loop(inner))
        else:
            in_ring = rng.random() < 0.5
            place = (
                program.stage(ring, counter, rng.integers(3)) if in_ring else tiles[rng.integers(len(tiles))]
            )
            if choice == 3:
                steps.append(program.write(place, LAYOUTS[0], is_async=True))
                steps += [program.read(tiles[0], layout)] if place is not tiles[0] else []
                program.text.line("ttg.async_wait {num = 0 : i32}")
            else:
                steps.append((program.read if choice else program.write)(place, layout))
    return steps


def random_program(seed):
    rng, program = np.random.default_rng(seed), Program()
    ring, zero = program.text.value(f"ttg.local_alloc : () -> {RING}"), program.text.constant(0)
    tile = program.allocate()
    places = [tile, *(program.stage(ring, zero, stage) for stage in range(STAGES))]
    steps = [program.write(place, LAYOUTS[0]) for place in places]
    return program, [
        *steps,
        program.loop(lambda counter: random_steps(rng, program, [tile], ring, counter, 2)),
    ]


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(n, marks=pytest.mark.thorough) for n in range(6, 60))]
)
def test_random_kernels_have_no_races(seed):
    program, steps = random_program(seed)
    source = np.arange(program.rows * SIZE, dtype=np.int32).reshape(-1, SIZE)
    out, expected = np.zeros_like(source), np.zeros_like(source)
    run(steps, {"source": source, "out": expected})
    amdgl.simulate(amdgl.compile(str(program.text), noalias=True), (1,), source, out, TRIPS)
    assert (out == expected).all()


def nest(program, tile, depth, reading):
    def body(counter):
        program.write(tile, LAYOUTS[0])
        program.read(tile, reading)
        nest(program, tile, depth - 1, reading)

    if depth:
        program.loop(body)


@pytest.mark.parametrize("reading", LAYOUTS)
def test_planning_steps_are_linear_in_the_depth_of_a_nest(monkeypatch, reading):
    steps, transfer = [], _Passage.transfer
    monkeypatch.setattr(_Passage, "transfer", lambda *arguments: steps.append(1) or transfer(*arguments))

    def steps_at(depth):
        program = Program()
        nest(program, program.allocate(), depth, reading)
        steps.clear()
        amdgl.compile_to("insert-barriers", str(program.text))
        return len(steps)

    assert steps_at(20) <= 15 * steps_at(2)


def lds_bytes(blocks):
    """Of a kernel in which `use` is a write and a read of a new tile, and `old` a read of one made first."""
    program = Program()
    text, old = program.text, program.allocate()
    program.write(old, LAYOUTS[0])
    flag = text.value(f"arith.trunci {program.trips} : i32 to i1")
    for line in blocks.split(";"):
        if line.strip() == "use":
            tile = program.allocate()
            program.write(tile, LAYOUTS[0])
            program.read(tile, LAYOUTS[0])
        elif line.strip() == "old":
            program.read(old, LAYOUTS[0])
        else:
            text.line(line.replace("%c", flag))
    return amdgl.compile(str(text)).metadata.shared


@pytest.mark.parametrize(
    ("blocks", "tiles"),
    [
        ("cf.cond_br %c, ^a, ^b; ^a:; tt.return; ^b:; old; use; use; cf.cond_br %c, ^a, ^d; ^d:; use", 1),
        ("cf.br ^a; ^a:; old; use; use; cf.cond_br %c, ^a, ^b; ^b:", 2),
        ("old; cf.br ^a; ^a:; use; use; cf.cond_br %c, ^a, ^b; ^b:", 1),
    ],
)
def test_only_a_real_cycle_keeps_a_buffer_alive(blocks, tiles):
    assert lds_bytes(blocks) == tiles * SIZE * 4


@pytest.mark.parametrize(("last_op", "tiles"), [("", 2), ("ttg.async_wait {num = 0 : i32}", 1)])
def test_a_worker_s_last_op_decides_whether_its_copy_outlives_it(last_op, tiles):
    program = Program()
    text, (tile, key), source = program.text, program.allocate(), program.source
    text.line(f"ttg.warp_specialize({tile}, {source}) default {{ ttg.warp_yield }}")
    text.line(f"partition0(%tile: {TILE}, %source: !tt.ptr<i32>) num_warps(4) {{")
    program.source = "%source"
    program.write(("%tile", key), LAYOUTS[0], is_async=True)
    text.lines[-1] = f"{last_op} ttg.warp_return }} : ({TILE}, !tt.ptr<i32>) -> ()"
    program.source = source
    program.write(program.allocate(), LAYOUTS[0])
    assert amdgl.compile(str(text)).metadata.shared // (SIZE * 4) == tiles


def test_too_much_lds_names_the_copy_that_keeps_a_buffer_alive():
    program = Program()
    program.write(program.allocate(), LAYOUTS[0], is_async=True)
    source = str(program.text).replace(f"{SIZE}x", "131072x")
    source = source.replace(f"end = {SIZE} ", "end = 131072 ")
    with pytest.raises(
        amdgl.TooMuchLds, match=r"no wait is sure to retire .ttg\.async_copy_global_to_local. at"
    ):
        amdgl.compile(source)
