"""Axis analysis against brute force: random programs are evaluated, and every claim is checked."""

import random
from dataclasses import dataclass

import numpy as np
import pytest

from amdgl.analysis.axis import AxisAnalysis
from amdgl.analysis.plans.vector_width import vector_width
from amdgl.dialects import parse
from amdgl.dialects.queries import layout_of

SAMPLES = 12
SHAPES = [(8, 16), (16, 8), (4, 32), (2, 64)]
CONSTANTS = [0, 1, -1, 2, 3, 4, 7, 8, 15, 16, 24, 32, 48, 64, -4, -8, -16, -64, 100]
CONSTANTS += [2**31 - 1, 2**31 - 64, -(2**31), 2**30, 2**24, 1000003]
TYPES = {"i8": np.int8, "i32": np.int32}


def unsigned(values):
    return values.view(values.dtype.str.replace("i", "u"))


def on_unsigned(function):
    return lambda lhs, rhs: function(unsigned(lhs), unsigned(rhs)).view(lhs.dtype)


BINARY = {
    "addi": np.add,
    "subi": np.subtract,
    "muli": np.multiply,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
    "minsi": np.minimum,
    "maxsi": np.maximum,
    "minui": on_unsigned(np.minimum),
    "maxui": on_unsigned(np.maximum),
    "divsi": lambda lhs, rhs: (lhs - np.fmod(lhs, rhs)) // rhs,
    "remsi": np.fmod,
    "divui": on_unsigned(np.floor_divide),
    "remui": on_unsigned(np.mod),
    "shli": np.left_shift,
    "shrsi": np.right_shift,
    "shrui": on_unsigned(np.right_shift),
}
ORDERS = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
PREDICATES = {"eq": np.equal, "ne": np.not_equal} | {
    sign + name: (lambda lhs, rhs, order=order, view=view: order(view(lhs), view(rhs)))
    for sign, view in (("s", np.asarray), ("u", unsigned))
    for name, order in ORDERS.items()
}


@dataclass
class Value:
    name: str
    type: str
    samples: np.ndarray


class Program:
    """Builds IR and, beside it, each value under several choices of the arguments."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.shape = self.random.choice(SHAPES)
        self.lines, self.values = [], []
        self.pool = []
        for name, multiple in (("%any", 1), ("%four", 4), ("%sixteen", 16)):
            self.splat(name, [multiple * self.small_or_extreme(2**31 // multiple) for _ in range(SAMPLES)])
        self.splat("%pid", [self.random.choice([0, 1, 2, 3, 9, 2**18 - 1]) for _ in range(SAMPLES)])
        for axis in (0, 1, 1):
            self.pool.append(self.range(axis))

    def small_or_extreme(self, half):
        return (self.random.randint(-9, 9) + self.random.choice([0, 0, half]) + half) % (2 * half) - half

    def type(self, element, shape=None):
        return f"tensor<{'x'.join(map(str, shape or self.shape))}x{element}>"

    def emit(self, text, samples, element="i32"):
        value = Value(f"%v{len(self.values)}", self.type(element, samples.shape[1:]), samples.copy())
        self.lines.append(f"{value.name} = {text.replace('RESULT', value.type)}")
        self.values.append(value)
        return value

    def filled(self, samples):
        return np.broadcast_to(np.asarray(samples, np.int32), (SAMPLES, *self.shape))

    def splat(self, name, samples):
        self.pool.append(
            self.emit(f"tt.splat {name} : i32 -> RESULT", self.filled(np.reshape(samples, (-1, 1, 1))))
        )

    def constant(self, number):
        return self.emit(f"arith.constant dense<{number}> : RESULT", self.filled(number))

    def range(self, axis):
        start = self.random.choice([0, 0, 4, 6, 64])
        end = start + self.shape[axis]
        samples = np.tile(np.arange(start, end, dtype=np.int32), (SAMPLES, 1))
        line = self.emit(f"tt.make_range {{start = {start} : i32, end = {end} : i32}} : RESULT", samples)
        text = f"tt.expand_dims {line.name} {{axis = {1 - axis} : i32}} : {line.type} -> RESULT"
        flat = self.emit(text, np.expand_dims(samples, 2 - axis))
        return self.emit(f"tt.broadcast {flat.name} : {flat.type} -> RESULT", self.filled(flat.samples))

    def pick(self):
        if self.random.random() < 0.25:
            return self.constant(self.random.choice(CONSTANTS))
        return self.random.choice(self.pool)

    def cast(self, kind, value, element):
        source = unsigned(value.samples) if kind == "extui" else value.samples
        return self.emit(
            f"arith.{kind} {value.name} : {value.type} to RESULT", source.astype(TYPES[element]), element
        )

    def binary(self, narrow=False):
        name = self.random.choice([*BINARY, "addi", "addi", "addi", "subi"])
        lhs, rhs = self.pick(), self.pick()
        if name.startswith("sh"):
            rhs = self.constant(self.random.randint(0, 7))
        elif name[:3] in ("div", "rem") and np.isin(rhs.samples.astype(np.int8), (0, -1)).any():
            rhs = self.constant(self.random.choice([2, 4, 6, 8, 32, -8]))
        if narrow:
            lhs, rhs = self.cast("trunci", lhs, "i8"), self.cast("trunci", rhs, "i8")
        text = f"arith.{name} {lhs.name}, {rhs.name} : RESULT"
        result = self.emit(text, BINARY[name](lhs.samples, rhs.samples), "i8" if narrow else "i32")
        return self.cast(self.random.choice(["extsi", "extui"]), result, "i32") if narrow else result

    def select(self):
        name, lhs, rhs = self.random.choice(list(PREDICATES)), self.pick(), self.pick()
        samples = PREDICATES[name](lhs.samples, rhs.samples)
        mask = self.emit(f"arith.cmpi {name}, {lhs.name}, {rhs.name} : {lhs.type}", samples, "i1")
        lhs, rhs = self.pick(), self.pick()
        text = f"arith.select {mask.name}, {lhs.name}, {rhs.name} : {mask.type}, RESULT"
        return self.emit(text, np.where(samples, lhs.samples, rhs.samples))

    def reshape(self):
        value = self.pick()
        if self.random.random() < 0.5:
            text = f"tt.trans {value.name} {{order = array<i32: 1, 0>}} : {value.type} -> RESULT"
            value = self.emit(text, value.samples.transpose(0, 2, 1))
        for shape in (self.random.choice([*SHAPES, (128,), (4, 1, 8, 4)]), self.shape):
            value = self.emit(
                f"tt.reshape {value.name} : {value.type} -> RESULT", value.samples.reshape(-1, *shape)
            )
        return value

    def loop(self):
        """Sample n runs n trips."""
        name, first, step = self.random.choice(["addi", "subi", "muli", "xori"]), self.pick(), self.pick()
        samples = first.samples.copy()
        for trip in range(1, SAMPLES):
            samples[trip:] = BINARY[name](samples[trip:], step.samples[trip:])
        return self.emit(
            f"scf.for %i = %zero to %trips step %one iter_args(%it = {first.name}) -> (RESULT) : i32 {{\n"
            f"%next = arith.{name} %it, {step.name} : RESULT\nscf.yield %next : RESULT\n}}",
            samples,
        )

    def text(self):
        for _ in range(25):
            steps = [self.binary] * 6 + [
                lambda: self.binary(narrow=True),
                self.select,
                self.reshape,
                self.loop,
            ]
            self.pool.append(self.random.choice(steps)())
        return function("\n".join(self.lines))


def function(body, attributes=""):
    return f"""module {attributes} {{ tt.func @f(%any: i32, %four: i32 {{tt.divisibility = 4 : i32}},
        %trips: i32, %sixteen: i32 {{tt.divisibility = 16 : i32}},
        %base: !tt.ptr<f16> {{tt.divisibility = 16 : i32}}) {{
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %pid = tt.get_program_id x : i32
      {body}
      tt.return
    }} }}"""


def analyse(text):
    module = parse(text, "test.mlir")
    values = {result.name_hint: result for op in module.walk() for result in op.results}
    return AxisAnalysis(module), values


def check(info, samples):
    for dimension, (contiguity, divisibility, constancy) in enumerate(
        zip(info.contiguity, info.divisibility, info.constancy, strict=True)
    ):
        lines = np.moveaxis(samples, dimension + 1, -1)
        runs = lines.reshape(-1, constancy)
        assert (runs == runs[:, :1]).all()
        if samples.dtype != bool:
            runs = lines.reshape(-1, contiguity)
            assert (np.diff(runs) == 1).all()
            assert not (runs[:, 0].astype(np.int64) % divisibility).any()
    signed = -samples.astype(int) if samples.dtype == bool else samples
    for low, high in (info.bounds, info.usual_bounds):
        assert low <= signed.min() <= signed.max() <= high


@pytest.mark.parametrize("first_seed", range(0, 120, 40))
def test_every_claim_holds(first_seed):
    runs_found = 0
    for seed in range(first_seed, first_seed + 40):
        program = Program(seed)
        axis, values = analyse(program.text())
        for value in program.values:
            info = axis[values[value.name[1:]]]
            try:
                check(info, value.samples)
            except AssertionError:
                pytest.fail(f"seed {seed}: {info} is wrong for {program.lines[int(value.name[2:])]}")
        runs_found += sum(max(axis[values[value.name[1:]]].contiguity) > 1 for value in program.pool[7:])
    assert runs_found > 40


def offsets_from(start, rest, assumption=""):
    return function(f"""
      {assumption}
      %size = arith.constant 64 : i32
      %first = arith.muli {start}, %size : i32
      %firsts = tt.splat %first : i32 -> tensor<64xi32>
      %range = tt.make_range {{start = 0 : i32, end = 64 : i32}} : tensor<64xi32>
      %offsets = arith.addi %firsts, %range : tensor<64xi32>
      %group = arith.constant dense<32> : tensor<64xi32>
      {rest}""")


ASSUME = """%positive = arith.cmpi sge, %any, %zero : i32
            llvm.intr.assume %positive : i1
            %limit = arith.constant 1000000 : i32
            %small = arith.cmpi sgt, %limit, %any : i32
            llvm.intr.assume %small : i1"""


@pytest.mark.parametrize(
    ("start", "assumption", "run"), [("%any", "", 1), ("%pid", "", 32), ("%any", ASSUME, 32)]
)
def test_signed_division_keeps_runs_only_when_not_negative(start, assumption, run):
    """-64..-61 over 32 is -2, -1, -1, -1. Pitfall 19."""
    rest = """%quotient = arith.divsi %offsets, %group : tensor<64xi32>
              %remainder = arith.remsi %offsets, %group : tensor<64xi32>"""
    axis, values = analyse(offsets_from(start, rest, assumption))
    assert axis[values["quotient"]].constancy == (run,)
    assert axis[values["remainder"]].contiguity == (run,)


@pytest.mark.parametrize(
    "body",
    [
        """%golden = arith.constant 0x61C88647 : i32
           %once = arith.addi %pid, %golden : i32
           %wrapped = arith.addi %once, %golden : i32""",
        """%half = arith.shrui %any, %one : i32
           %wrapped = scf.for %i = %zero to %trips step %one iter_args(%sum = %zero) -> (i32) : i32 {
             %next = arith.addi %sum, %half : i32
             scf.yield %next : i32
           }""",
        """scf.for unsigned %i = %zero to %any step %four : i32 {
             %wrapped = arith.addi %i, %zero : i32
           }""",
    ],
)
def test_what_soon_wraps_is_not_taken_for_an_index(body):
    axis, values = analyse(function(body))
    assert not axis[values["wrapped"]].is_non_negative


def test_a_hint_adds_to_what_is_proved():
    hints = "{tt.contiguity = dense<8> : tensor<1xi32>, tt.divisibility = dense<8> : tensor<1xi32>}"
    axis, values = analyse(
        offsets_from("%any", f"%hinted = arith.remsi %offsets, %group {hints} : tensor<64xi32>")
    )
    assert (axis[values["hinted"]].contiguity, axis[values["hinted"]].divisibility) == ((8,), (8,))


def test_a_divisibility_hint_speaks_of_runs_that_are_not_proved():
    """The remainders count up from a multiple of 16, so they are not all multiples of it."""
    hint = "{tt.divisibility = dense<16> : tensor<1xi32>}"
    rest = f"""%runs = arith.remsi %offsets, %group {hint} : tensor<64xi32>
               %products = arith.muli %offsets, %offsets {hint} : tensor<64xi32>"""
    axis, values = analyse(offsets_from("%any", rest))
    assert (axis[values["runs"]].common_divisor, axis[values["products"]].common_divisor) == (1, 16)


def test_a_divisibility_hint_does_not_hold_across_a_run():
    hints = "{tt.contiguity = dense<[1, 8]> : tensor<2xi32>, tt.divisibility = dense<16> : tensor<2xi32>}"
    axis, values = analyse(function(f"%rows = tt.splat %any {hints} : i32 -> tensor<8x8xi32>"))
    assert axis[values["rows"]].divisibility == (1, 16)


def test_facts_cross_calls_branches_and_while_loops():
    axis, values = analyse("""module {
      tt.func private @double(%x: i32) -> i32 {
        %two = arith.constant 2 : i32
        %twice = arith.muli %x, %two : i32
        tt.return %twice : i32
      }
      tt.func @f(%flag: i1, %big: i32 {tt.divisibility = 64 : i32}, %small: i32 {tt.divisibility = 8 : i32}) {
        cf.cond_br %flag, ^join(%big : i32), ^join(%small : i32)
      ^join(%either: i32):
        %called = tt.call @double(%either) : (i32) -> i32
        %looped = scf.while (%before = %big) : (i32) -> i32 {
          scf.condition(%flag) %before : i32
        } do {
        ^bb0(%after: i32):
          %next = arith.addi %after, %called : i32
          scf.yield %next : i32
        }
        tt.return
      }
    }""")
    assert axis[values["called"]].divisibility == (16,)
    assert axis[values["looped"]].divisibility == (16,)


@pytest.mark.parametrize(
    ("per_thread", "start", "bound", "elements", "limit"),
    [
        (16, "%sixteen", "%sixteen", 8, "instruction"),
        (2, "%sixteen", "%sixteen", 2, "layout"),
        (8, "%four", "%sixteen", 4, "alignment"),
        (8, "%sixteen", "%four", 4, "mask"),
        (8, "%sixteen", "%any", 1, "mask"),
    ],
)
def test_vector_width_names_its_limit(per_thread, start, bound, elements, limit):
    """A vector moves whole, so the mask must be constant over it. Pitfall 15."""
    layout = f"#ttg.blocked<{{sizePerThread = [{per_thread}], "
    layout += "threadsPerWarp = [32], warpsPerCTA = [1], order = [0]}>"
    integers = f"tensor<512xi32, {layout}>"
    body = f"""
      %range = tt.make_range {{start = 0 : i32, end = 512 : i32}} : {integers}
      %starts = tt.splat {start} : i32 -> {integers}
      %bounds = tt.splat {bound} : i32 -> {integers}
      %offsets = arith.addi %starts, %range : {integers}
      %mask = arith.cmpi slt, %range, %bounds : {integers}
      %pointer = tt.addptr %base, %sixteen : !tt.ptr<f16>, i32"""
    axis, values = analyse(
        function(body, 'attributes {"ttg.num-warps" = 1 : i32, "ttg.threads-per-warp" = 32 : i32}')
    )
    width = vector_width(
        axis, layout_of(values["mask"].type), values["pointer"], values["offsets"], values["mask"]
    )
    assert (width.elements, width.limit) == (elements, limit)
