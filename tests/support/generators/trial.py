"""A random kernel with its reference, and the pieces that generators write kernels from."""

import random
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, count
from math import prod

import ml_dtypes
import numpy as np
import random_layouts

import amdgl
from amdgl.dialects.attributes import EncodingAttr
from amdgl.targets import TARGETS

DTYPES = {
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
}


@dataclass
class Trial:
    source: str
    arguments: list
    expected: dict
    """The contents afterwards of each array that changes, by its place in `arguments`."""
    grid: tuple = (1, 1, 1)
    rtol: float = 0
    atol: float = 0
    options: dict = field(default_factory=dict)

    def check(self):
        kernel = amdgl.compile(self.source, **self.options)
        assert_launch_gives(kernel, self.grid, self.arguments, self.expected, self.rtol, self.atol)


def assert_launch_gives(kernel, grid, arguments, expected, rtol=0, atol=0, launch=None, **options):
    """Simulate, or `launch`; the arrays in `expected` must match it, and all others stay as they were."""
    bases = [each.base if isinstance(each, amdgl.TensorDescriptor) else each for each in arguments]
    arrays = {place: base for place, base in enumerate(bases) if isinstance(base, np.ndarray)}
    changing = [arrays[place] for place in expected]
    unchanged = {
        place: array.tobytes()
        for place, array in arrays.items()
        if not any(np.may_share_memory(array, other) for other in changing)
    }
    counts = (launch or amdgl.simulate)(kernel, grid, *arguments, **options)
    for place, wanted in expected.items():
        got, wanted = arrays[place], np.asarray(wanted).reshape(arrays[place].shape)
        if got.dtype.kind in "iub":
            np.testing.assert_array_equal(got, wanted, f"argument {place}")
        else:
            got, wanted = got.astype(np.float64), wanted.astype(np.float64)
            np.testing.assert_allclose(got, wanted, rtol, atol, err_msg=f"argument {place}")
    for place, contents in unchanged.items():
        assert arrays[place].tobytes() == contents, f"argument {place} changed"
    return counts


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def random_factors(rng, product, rank):
    """`rank` powers of two with that product."""
    factors = [1] * rank
    for _ in range(product.bit_length() - 1):
        factors[rng.integers(rank)] *= 2
    return factors


def random_array(rng, shape, element):
    """Small whole numbers, on which sums and products are exact in every type."""
    return rng.integers(-8, 9, shape).astype(DTYPES[element])


class KernelText:
    """Writes a kernel line by line: TTGIR, or TTIR if it has no number of warps."""

    def __init__(self, arch, num_warps):
        self.arch, self.num_warps, self.wave_size = arch, num_warps, TARGETS[arch].wave_size
        self.parameters, self.lines = [], []
        self._names = count()

    def random_blocked(self, rng, rank, most_per_thread=8):
        per_thread = random_factors(rng, 1 << int(rng.integers(most_per_thread.bit_length())), rank)
        return self.blocked(rng, per_thread, rng.permutation(rank).tolist())

    def blocked(self, rng, per_thread, order):
        """A blocked layout with random lanes and warps."""
        lanes, warps = (random_factors(rng, size, len(order)) for size in (self.wave_size, self.num_warps))
        sizes = f"sizePerThread = {per_thread}, threadsPerWarp = {lanes}, warpsPerCTA = {warps}"
        return f"#ttg.blocked<{{{sizes}, order = {order}}}>"

    def random_linear(self, rng, shape, swaps=()):
        """A list of linear layouts: a first, then one for each count in `swaps` of bases to trade."""
        source = random.Random(int(rng.integers(1 << 32)))
        first = random_layouts.random_layout(source, tuple(shape), self.wave_size, self.num_warps)
        layouts = accumulate(swaps, partial(random_layouts.rearranged, source), initial=first)
        return [str(EncodingAttr(layout.to_encoding())) for layout in layouts]

    def random_layout(self, rng, shape):
        return (
            self.random_linear(rng, shape)[0] if rng.random() < 0.4 else self.random_blocked(rng, len(shape))
        )

    def parameter(self, type, divisibility=1):
        name = f"%arg{len(self.parameters)}"
        hint = f" {{tt.divisibility = {divisibility} : i32}}" if divisibility > 1 else ""
        self.parameters.append(f"{name}: {type}{hint}")
        return name

    def name(self):
        return f"%v{next(self._names)}"

    def line(self, text):
        self.lines.append(text)

    def value(self, text):
        """Write an op with one result, and give its name."""
        name = self.name()
        self.line(f"{name} = {text}")
        return name

    def constant(self, number, type="i32"):
        return self.value(f"arith.constant {f'dense<{number}>' if '<' in type else number} : {type}")

    def splat(self, scalar, shape, element, layout):
        return self.value(f"tt.splat {scalar} : {element} -> {tensor(shape, element, layout)}")

    def coordinate(self, shape, dim, layout):
        """A tensor that holds each element's coordinate along `dim`."""
        others = [axis for axis in range(len(shape)) if axis != dim]
        layouts = [layout]
        for axis in reversed(others):
            layouts.append(f"#ttg.slice<{{dim = {axis}, parent = {layouts[-1]}}}>")
        sizes = [shape[dim]]
        type = tensor(sizes, "i32", layouts.pop())
        value = self.value(f"tt.make_range {{end = {shape[dim]} : i32, start = 0 : i32}} : {type}")
        for axis in others:
            sizes.insert(axis, 1)
            source, type = type, tensor(sizes, "i32", layouts.pop())
            value = self.value(f"tt.expand_dims {value} {{axis = {axis} : i32}} : {source} -> {type}")
        return self.value(f"tt.broadcast {value} : {type} -> {tensor(shape, 'i32', layout)}")

    def pointers(self, base, shape, element, layout, strides=None):
        """Pointers to a tile at `base`: dense and row-major, unless `strides` says otherwise."""
        offsets, pointer = tensor(shape, "i32", layout), f"!tt.ptr<{element}>"
        value = self.splat(base, shape, pointer, layout)
        for dim in range(len(shape)):
            stride = self.constant(strides[dim] if strides else prod(shape[dim + 1 :]), offsets)
            steps = self.value(f"arith.muli {self.coordinate(shape, dim, layout)}, {stride} : {offsets}")
            value = self.value(f"tt.addptr {value}, {steps} : {tensor(shape, pointer, layout)}, {offsets}")
        return value

    def load(self, shape, element, layout):
        """Add a parameter, and load a dense tile from it."""
        pointers = self.pointers(self.parameter(f"!tt.ptr<{element}>", 16), shape, element, layout)
        return self.value(f"tt.load {pointers} : {tensor(shape, f'!tt.ptr<{element}>', layout)}")

    def store(self, value, shape, element, layout):
        """Add a parameter, and store a dense tile to it."""
        pointers = self.pointers(self.parameter(f"!tt.ptr<{element}>", 16), shape, element, layout)
        self.line(f"tt.store {pointers}, {value} : {tensor(shape, f'!tt.ptr<{element}>', layout)}")

    def __str__(self):
        sizes = {"num-ctas": 1, "num-warps": self.num_warps, "threads-per-warp": self.wave_size}
        attributes = "".join(
            f'"ttg.{name}" = {size} : i32, ' for name, size in sizes.items() if self.num_warps
        )
        attributes += f'ttg.target = "hip:{self.arch}"'
        body = "\n    ".join([*self.lines, "tt.return"])
        header = f"tt.func public @kernel({', '.join(self.parameters)})"
        return f"module attributes {{{attributes}}} {{\n  {header} {{\n    {body}\n  }}\n}}\n"


def tensor(shape, element, layout=None):
    """The type's text; a scalar's if the shape is empty."""
    encoded = f"{element}, {layout}" if layout else element
    return f"tensor<{'x'.join(map(str, shape))}x{encoded}>" if len(shape) else element
