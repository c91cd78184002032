"""Writes a fuzzed program as Gluon. Variables are signed, and cast around each unsigned op."""

from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from cases import import_file
from generators.trial import pick

from amdgl.targets import TARGETS
from fuzzing.values import FLOATS, Value, bits

SPELLINGS = {
    op: spelling
    for ops, spelling in {
        "addi addf": "{} + {}",
        "subi subf": "{} - {}",
        "muli mulf": "{} * {}",
        "divsi divui": "{} // {}",
        "remsi remui": "{} % {}",
        "andi": "{} & {}",
        "ori": "{} | {}",
        "xori": "{} ^ {}",
        "shli": "{} << {}",
        "shrsi shrui": "{} >> {}",
        "minsi minui minnumf": "gl.minimum({}, {})",
        "maxsi maxui maxnumf": "gl.maximum({}, {})",
        "minimumf": "gl.minimum({}, {}, gl.PropagateNan.ALL)",
        "maximumf": "gl.maximum({}, {}, gl.PropagateNan.ALL)",
        "mulhiui": "gl.umulhi({}, {})",
        "absi absf": "gl.abs({})",
        "negf": "-{}",
        "floor": "gl.floor({})",
        "ceil": "gl.ceil({})",
        "fma": "gl.fma({}, {}, {})",
    }.items()
    for op in ops.split()
}
RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
HEADER = "from amdgl import gluon\nfrom amdgl.gluon import language as gl\n"


def dtype(element, is_unsigned=False):
    kind = {"i": "uint" if is_unsigned else "int", "f": "float", "b": "bfloat"}[element[0]]
    return f"gl.{kind}{bits(element)}"


def spelled(value, is_unsigned=False):
    needs_cast = is_unsigned and value.element != "i1"
    return f"{value.name}.to({dtype(value.element, True)})" if needs_cast else value.name


def applied(op, operands):
    text = SPELLINGS[op].format(*(spelled(each, op.endswith("ui")) for each in operands))
    return f"({text}).to({dtype(operands[0].element)})"


class GluonWriter:
    def __init__(self, rng, arch, num_warps, size):
        self.size, self.signature, self.combiners = size, {}, []
        self.options = {"arch": arch, "num_warps": num_warps, "signature": self.signature}
        layout = (
            f"gl.BlockedLayout([{pick(rng, 1, 1, 2, 4)}], [{TARGETS[arch].wave_size}], [{num_warps}], [0])"
        )
        self.lines, self.depth, self._names = [], 1, (f"v{number}" for number in count())
        self._line(f"layout: gl.constexpr = {layout}")

    def __str__(self):
        kernel = "\n".join([f"def kernel({', '.join(self.signature)}):", *self.lines, ""])
        return "\n\n@gluon.jit\n".join([HEADER, *self.combiners, kernel])

    @contextmanager
    def source(self):
        with TemporaryDirectory() as folder:
            path = Path(folder) / "fuzzed.py"
            path.write_text(str(self))
            yield import_file(path).kernel

    def _line(self, text):
        self.lines.append("    " * self.depth + text)

    def _value(self, text, element, shape):
        value = Value(next(self._names), element, shape)
        self._line(f"{value.name} = {text}")
        return value

    def _parameter(self, element, form):
        name = f"arg{len(self.signature)}"
        self.signature[name] = form.format(f"fp{bits(element)}" if element[0] == "f" else element)
        return Value(name, element)

    def scalar_parameter(self, element):
        return self._parameter(element, "{}")

    def pointer_parameter(self, element, is_aligned):
        return self._parameter(element, "*{}:16" if is_aligned else "*{}")

    def indices(self):
        return self._value(f"gl.arange(0, {self.size}, layout)", "i32", (self.size,))

    def _full(self, text, element, shape):
        layout = ", layout" if shape else ""
        return self._value(f"gl.full({list(shape)}, {text}, {dtype(element)}{layout})", element, shape)

    def constant(self, number, element, shape):
        return self._full(f"float('{float(number)}')" if element in FLOATS else number, element, shape)

    def splat(self, scalar):
        return self._full(scalar.name, scalar.element, (self.size,))

    def apply(self, op, *operands):
        return self._value(applied(op, operands), operands[0].element, operands[0].shape)

    def compare(self, predicate, left, right):
        """Python has one predicate for each relation of floats, so `ord` and `uno` go by equality."""
        is_unsigned = predicate[0] == "u" and left.element not in FLOATS
        relation = RELATIONS[{"ord": "eq", "uno": "ne"}.get(predicate, predicate[-2:])]
        return self._value(
            f"{spelled(left, is_unsigned)} {relation} {spelled(right, is_unsigned)}", "i1", left.shape
        )

    def select(self, condition, chosen, otherwise):
        text = f"gl.where({condition.name}, {chosen.name}, {otherwise.name})"
        return self._value(text, chosen.element, chosen.shape)

    def cast(self, op, value, element):
        text = spelled(value, op in ("extui", "uitofp"))
        if op == "fptoui":
            text += f".to({dtype(element, True)})"
        return self._value(
            f"{text}.to({dtype(element)}{', bitcast=True' * (op == 'bitcast')})", element, value.shape
        )

    def advance(self, pointer, offsets):
        return self._value(f"{pointer.name} + {offsets.name}", pointer.element, offsets.shape)

    def load(self, element, *operands):
        return self._value(f"gl.load({', '.join(map(spelled, operands))})", element, operands[0].shape)

    def store(self, *operands):
        self._line(f"gl.store({', '.join(map(spelled, operands))})")

    def atomic(self, kind, ordering, pointers, value, *mask):
        function = {"exch": "xchg", "umin": "min", "umax": "max"}.get(kind, kind)
        operands = ", ".join(map(spelled, [pointers, value, *mask]))
        return self._value(f"gl.atomic_{function}({operands}, sem='{ordering}')", value.element, value.shape)

    def reduce(self, op, value):
        name, operands = f"combine{len(self.combiners)}", [Value(each, value.element) for each in "ab"]
        self.combiners.append(f"def {name}(a, b):\n    return {applied(op, operands)}\n")
        return self._value(f"gl.reduce({value.name}, 0, {name})", value.element, ())

    def _block(self, header, initial, body):
        variable = self._value(initial.name, initial.element, initial.shape)
        self._line(header)
        self.depth += 1
        self._line(f"{variable.name} = {body(variable).name}")
        self.depth -= 1
        return variable

    def loop(self, trips, initial, body):
        counter = Value(next(self._names), "i32")
        return self._block(
            f"for {counter.name} in range({trips.name}):", initial, lambda carried: body(counter, carried)
        )

    def branch(self, condition, otherwise, body):
        return self._block(f"if {condition.name}:", otherwise, lambda _: body())
