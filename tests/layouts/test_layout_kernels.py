"""Conversions and LDS views over seeded random layouts, compiled and run in the simulator.

Set AMDGL_LAYOUT_SEEDS for a longer run.
"""

import os
import random
from dataclasses import replace
from math import prod

import numpy as np
import pytest
from archs import TESTED
from generators.trial import DTYPES, KernelText
from random_layouts import (
    random_distributed,
    random_layout,
    random_order,
    random_shape,
    random_shared,
    rearranged,
)

import amdgl
from amdgl.dialects.attributes import EncodingAttr
from amdgl.layouts import distributed_layout, shared_layout, shared_linear_encoding
from amdgl.layouts import encodings as enc

SEEDS = range(int(os.environ.get("AMDGL_LAYOUT_SEEDS", 18)))


class Kernel(KernelText):
    """Builds `kernel(input, output, choice)`, with `choice` a run-time `i32` that is 1."""

    def __init__(self, seed, elements=("i8", "f16", "i32", "i64")):
        self.rng = random.Random(seed)
        self.target = list(TESTED.values())[seed % len(TESTED)]
        super().__init__(self.target.name, self.rng.choice([1, 2, 4]))
        self.element = self.rng.choice(elements)
        self.input, self.output = (self.parameter(f"!tt.ptr<{self.element}>", 16) for _ in range(2))
        self.choice = self.parameter("i32")

    def layout(self, shape):
        if self.rng.random() < 0.5:
            return random_layout(self.rng, shape, self.wave_size, self.num_warps)
        encoding = random_distributed(self.rng, len(shape), self.wave_size, self.num_warps)
        layout = distributed_layout(encoding, shape)
        return layout if layout.num_registers <= 64 else self.layout(shape)

    def tensor(self, layout, element=None):
        return type_text("tensor", layout.shape, element or self.element, layout.to_encoding())

    def memdesc(self, shape, encoding, alloc_shape=None):
        whole = "x".join(map(str, alloc_shape or shape))
        return type_text(
            "!ttg.memdesc", shape, self.element, encoding, f", #ttg.shared_memory, mutable, {whole}"
        )

    def flat_indices(self, layout):
        size = prod(layout.shape)
        flat = self.tensor(layout.reshape((size,)), "i32")
        indices = self.value(f"tt.make_range {{start = 0 : i32, end = {size} : i32}} : {flat}")
        return self.value(f"tt.reshape {indices} : {flat} -> {self.tensor(layout, 'i32')}")

    def flat_pointers(self, base, layout):
        pointer, indices = f"!tt.ptr<{self.element}>", self.flat_indices(layout)
        pointers = self.tensor(layout, pointer)
        splat = self.value(f"tt.splat {base} : {pointer} -> {pointers}")
        return self.value(
            f"tt.addptr {splat}, {indices} : {pointers}, {self.tensor(layout, 'i32')}"
        ), pointers

    def load_input(self, layout):
        return self.value("tt.load {} : {}".format(*self.flat_pointers(self.input, layout)))

    def run(self, value, layout, data):
        """Store `value`, and give what the kernel makes of `data`."""
        pointers, pointers_type = self.flat_pointers(self.output, layout)
        self.line(f"tt.store {pointers}, {value} : {pointers_type}")
        output = np.zeros(layout.shape, data.dtype)
        amdgl.simulate(amdgl.compile(str(self)), (1, 1, 1), data, output, np.int32(1))
        return output

    def data(self, shape):
        return np.random.default_rng(0).integers(1 - 2**10, 2**10, shape).astype(DTYPES[self.element])


def type_text(kind, shape, element, encoding, rest=""):
    return f"{kind}<{'x'.join(map(str, shape))}x{element}, {EncodingAttr(encoding)}{rest}>"


@pytest.mark.parametrize("seed", SEEDS)
def test_a_conversion_keeps_every_element(seed):
    kernel = Kernel(seed)
    rng = kernel.rng
    source = result = kernel.layout(random_shape(rng, rng.randint(1, 3), rng.randrange(4, 12)))
    if rng.random() < 0.4:
        result = kernel.layout(source.shape)
    else:
        result = rearranged(rng, source, rng.randint(1, 4), with_warps=rng.random() < 0.3)
    if rng.random() < 0.25:  # Warps that start at different places in the same elements: `generic_linear`.
        result = replace(
            result, warp=tuple(basis ^ rng.choice(result.register + result.lane) for basis in result.warp)
        )
    value = kernel.value(
        f"ttg.convert_layout {kernel.load_input(source)} : {kernel.tensor(source)} -> {kernel.tensor(result)}"
    )
    data = kernel.data(source.shape)
    assert (kernel.run(value, result, data) == data).all()


def random_buffer(rng, shape):
    if shape[0] >= 4 and rng.random() < 0.25:
        groups = rng.choice([1, 2])
        return enc.PartitionedSharedEncoding(
            2, groups, 0, random_shared(rng, (shape[0] // 2 // groups, shape[1]))
        )
    return random_shared(rng, shape)


def random_view(rng, shared):
    """A slice that the verifier allows: each step from one slice to the next is one bit of the offset."""
    view = list(shared.shape)
    for dim in rng.choices(range(2), k=rng.randrange(4)):
        if view[dim] > 1 and shared.place_of(enc.step(2, dim, view[dim] // 2)).offset.bit_count() <= 1:
            view[dim] //= 2
    return tuple(view)


def transposing(layout, shared, rng):
    """`layout`, with its first lanes on neighbours in LDS, as a transposed load needs them."""
    bases = list(layout.register + layout.lane + layout.warp)
    lane, warp = len(layout.register), len(bases) - len(layout.warp)
    for bit in range(3):
        wanted = next((basis for basis in bases if shared.place(basis).offset == 1 << bit), bases[lane + bit])
        at = bases.index(wanted)
        bases[at], bases[lane + bit] = bases[lane + bit], wanted
    return replace(
        layout, register=tuple(bases[:lane]), lane=tuple(bases[lane:warp]), warp=tuple(bases[warp:])
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_a_slice_chosen_at_run_time_reads_what_was_stored(seed):
    """Stages, slices and transposes all apply the padding. Pitfall 23."""
    kernel = Kernel(seed)
    rng, shape = kernel.rng, random_shape(kernel.rng, 2, kernel.rng.randrange(6, 11))
    encoding, stored = random_buffer(rng, shape), kernel.layout(shape)
    stages, whole = kernel.memdesc((3, *shape), encoding), kernel.memdesc(shape, encoding)
    buffers = kernel.value(f"ttg.local_alloc : () -> {stages}")
    stage = kernel.value(f"ttg.memdesc_index {buffers}[{kernel.choice}] : {stages} -> {whole}")
    value = kernel.load_input(stored)
    kernel.line(f"ttg.local_store {value}, {stage} : {kernel.tensor(stored)} -> {whole}")
    earlier = kernel.value(f"ttg.memdesc_index {buffers}[{kernel.constant(0)}] : {stages} -> {whole}")
    zeros = kernel.constant("0.0" if kernel.element == "f16" else 0, kernel.tensor(stored))
    kernel.line(f"ttg.local_store {zeros}, {earlier} : {kernel.tensor(stored)} -> {whole}")

    view = random_view(rng, shared_layout(encoding, shape))
    part = kernel.memdesc(view, encoding, shape)
    corners = [[rng.randrange(0, size, side) for size, side in zip(shape, view)] for _ in range(2)]
    slices = [kernel.value(f"ttg.memdesc_subslice {stage}{corner} : {whole} -> {part}") for corner in corners]
    condition = kernel.value(f"arith.trunci {kernel.choice} : i32 to i1")
    chosen = kernel.value(f"arith.select {condition}, {slices[0]}, {slices[1]} : {part}")
    data = kernel.data(shape)
    expected = data[tuple(slice(start, start + side) for start, side in zip(corners[0], view))]

    shared = shared_layout(encoding, view, shape)
    if not shared.partition:
        order = random_order(rng, 2)
        shared, expected = shared.trans(order), expected.transpose(order)
        turned = kernel.memdesc(shared.view_shape, shared_linear_encoding(shared), shared.shape)
        permutation = f"{{order = array<i32: {order[0]}, {order[1]}>}}"
        chosen, part = kernel.value(f"ttg.memdesc_trans {chosen} {permutation} : {part} -> {turned}"), turned
    loaded = kernel.layout(expected.shape)
    loaded = transposing(loaded, shared, rng) if rng.random() < 0.5 else loaded
    value = kernel.value(f"ttg.local_load {chosen} : {part} -> {kernel.tensor(loaded)}")
    assert (kernel.run(value, loaded, data) == expected).all()


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_gather_scatter_and_atomic_follow_their_indices(seed):
    """Reverses an axis by a scatter, doubles it by an atomic, and gathers it back. Pitfall 23."""
    kernel = Kernel(seed // 2, elements=("i32", "i64"))
    rng, shape = kernel.rng, random_shape(kernel.rng, 2, kernel.rng.randrange(4, 10))
    layout, axis = kernel.layout(shape), rng.randrange(2)
    buffer_type, values = kernel.memdesc(shape, random_buffer(rng, shape)), kernel.tensor(layout)
    integers, unit = kernel.tensor(layout, "i32"), shape[1] if axis == 0 else 1
    operand = kernel.flat_indices(layout)
    for name, constant in (("divui", unit), ("remui", shape[axis]), ("xori", shape[axis] - 1)):
        other = kernel.value(f"arith.constant dense<{constant}> : {integers}")
        operand = kernel.value(f"arith.{name} {operand}, {other} : {integers}")
    value, place = (
        kernel.load_input(layout),
        f"{kernel.value(f'ttg.local_alloc : () -> {buffer_type}')}[{operand}]",
    )
    kernel.line(
        f"ttg.local_scatter {place}, {value} {{axis = {axis} : i32}} : {buffer_type}, {integers}, {values}"
    )
    signature = f"({buffer_type}, {values}, {integers}) -> {values}"
    old = kernel.value(
        f"ttg.local_atomic_scatter_rmw add, {place}, {value} {{axis = {axis} : i32}} : {signature}"
    )
    gathered = kernel.value(
        f"ttg.local_gather {place} {{axis = {axis} : i32}} : {buffer_type}, {integers} -> {values}"
    )
    in_place = kernel.value(f"ttg.local_load {place.split('[')[0]} : {buffer_type} -> {values}")
    total = kernel.value(
        f"arith.addi {kernel.value(f'arith.addi {old}, {gathered} : {values}')}, {in_place} : {values}"
    )
    data = kernel.data(shape)
    assert (kernel.run(total, layout, data) == 3 * data + 2 * np.flip(data, axis)).all()


@pytest.mark.parametrize(
    ("seed", "parent"),
    [
        (0, enc.WmmaEncoding(3, ((0, 1),), instr_shape=(16, 16, 64))),
        (1, enc.MfmaEncoding(4, (1, 2), (16, 16, 128))),
    ],
)
def test_a_packed_transposed_load_pairs_nibbles_along_k(seed, parent):
    kernel = Kernel(seed, elements=("i8",))
    kernel.num_warps = 2
    stored, operand = kernel.layout((128, 32)), enc.DotOperandEncoding(1, parent, 16)
    loaded, operand_type = distributed_layout(operand, (64, 64)), type_text("tensor", (64, 64), "i8", operand)
    piece = enc.PaddedSharedEncoding.identity((32,), (8,), (1, 0), (64, 32))
    buffer_type = kernel.memdesc((128, 32), enc.PartitionedSharedEncoding(2, 1, 0, piece))
    buffer = kernel.value(
        f"ttg.local_alloc {kernel.load_input(stored)} : ({kernel.tensor(stored)}) -> {buffer_type}"
    )
    value = kernel.value(f"amdg.local_load_packed_transposed {buffer} : {buffer_type} -> {operand_type}")
    value = kernel.value(f"ttg.convert_layout {value} : {operand_type} -> {kernel.tensor(loaded)}")
    data = kernel.data((128, 32))
    nibbles = np.stack([data & 15, data >> 4 & 15], axis=-1).reshape(128, 64)
    assert (kernel.run(value, loaded, data) == nibbles[0::2] | nibbles[1::2] << 4).all()
