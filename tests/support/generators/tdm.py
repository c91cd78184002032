"""Random TDM kernels. One side of each copy goes through a descriptor and the other through pointers.

The two sides share no address arithmetic, so a fault in the TDM side cannot cancel itself.
"""

from dataclasses import dataclass
from math import prod

import numpy as np

import amdgl
from generators.trial import KernelText, Trial, pick, tensor

MAX_ELEMENTS = 2048


def by(shape):
    return "x".join(map(str, shape))


def spread(rng, count, limits):
    """Powers of two, one a dimension and within its limit if possible, whose product is `count`."""
    factors = [1] * len(limits)
    while prod(factors) < count:
        roomy = [dim for dim, limit in enumerate(limits) if factors[dim] < limit]
        factors[pick(rng, *roomy or range(len(limits)))] *= 2
    return factors


def scaled(shape, dim, factor):
    return [int(side * factor) if each == dim else side for each, side in enumerate(shape)]


@dataclass
class Tile:
    """A block, and how it is split across the workgroups of a cluster."""

    shape: list
    dtype: np.dtype
    cga: list

    @property
    def element(self):
        return f"i{8 * self.dtype.itemsize}"

    @property
    def order(self):
        return list(reversed(range(len(self.shape))))

    @property
    def per_cta(self):
        return [side >> sum(bool(basis[dim]) for basis in self.cga) for dim, side in enumerate(self.shape)]

    @property
    def cga_field(self):
        return f", CGALayout = {self.cga}" if self.cga else ""


class Kernel(KernelText):
    """The text of a kernel, its arguments and its expected results, which grow together."""

    def __init__(self, rng, num_warps):
        super().__init__("gfx1250", num_warps)
        self.rng, self.num_ctas = rng, pick(rng, 1, 1, 1, 1, 2, 4)
        self.arguments, self.expected = [], {}

    def pass_array(self, array, expected=None):
        """Supply the parameter that was added last."""
        if expected is not None:
            self.expected[len(self.arguments)] = expected
        self.arguments.append(array)

    def scalar(self, number, type="i32"):
        """A number that the compiler may or may not know."""
        if self.rng.random() < 0.3:
            return self.constant(number, type)
        self.arguments.append(np.int32(number) if type == "i32" else np.int64(number))
        return self.parameter(type)

    def random(self, shape, dtype):
        return self.rng.integers(1, np.iinfo(dtype).max, shape, dtype)


def random_tile(kernel, rank):
    rng = kernel.rng
    shape = spread(rng, 1 << rng.integers(2, MAX_ELEMENTS.bit_length()), [64] * (rank - 1) + [MAX_ELEMENTS])
    shape[-1] = max(shape[-1], min(pick(rng, 1, 8, 32), MAX_ELEMENTS // prod(shape[:-1])))
    tile = Tile(shape, np.dtype(pick(rng, "i1", "i2", "i4", "i8")), [])
    while 1 << len(tile.cga) < kernel.num_ctas:
        dim = rng.integers(rank)
        splits = tile.per_cta[dim] > 1 and rng.random() < 0.7
        step = shape[dim] // tile.per_cta[dim] if splits else 0
        tile.cga.append([step if each == dim else 0 for each in range(rank)])
    return tile


def shared_encoding(tile, shape, padding):
    if padding is None:
        fields = f"vec = 1, perPhase = 1, maxPhase = 1, order = {tile.order}{tile.cga_field}"
        return f"#ttg.swizzled_shared<{{{fields}}}>"
    rank = len(shape)
    sides = Tile(shape, tile.dtype, tile.cga).per_cta
    offset = [
        [1 << bit if each == dim else 0 for each in range(rank)]
        for dim in tile.order
        for bit in range(sides[dim].bit_length() - 1)
    ]
    block = [[step * side for step, side in zip(basis, sides)] for basis in tile.cga]
    return f"#ttg.padded_shared<[{padding[0]}:+{padding[1]}] {{offset = {offset}, block = {block}}}>"


def random_padding(rng, tile, use):
    size = tile.dtype.itemsize
    if rng.random() < 0.35 or prod(tile.per_cta) == 1:
        return None
    if use == "store":
        return tile.per_cta[-1], pick(rng, 1, 2, 8)
    interval = pick(rng, 8, 32, 64, 256, 1024) // size
    if use == "gather":
        interval = min(interval, tile.shape[-1])
    return (interval, max(1, pick(rng, 4, 8, 16, 64) // size)) if interval * size >= 8 else None


def allocate(kernel, tile, use, may_partition=False):
    """A buffer for the tile: whole, one of several, a slice of a larger one, or partitioned."""
    rng, shape = kernel.rng, tile.shape
    padding = random_padding(rng, tile, use)

    def memdesc(shape, encoding, parent=""):
        return f"!ttg.memdesc<{by(shape)}x{tile.element}, {encoding}, #ttg.shared_memory, mutable{parent}>"

    kind = pick(rng, "whole", "indexed", *([] if tile.cga else ["rows", "columns", "partitioned"]))
    if kind == "rows" or (kind == "columns" and 8 <= shape[-1] * tile.dtype.itemsize <= 512):
        dim = 0 if kind == "rows" else len(shape) - 1
        parent = scaled(shape, dim, 2)
        encoding = shared_encoding(tile, parent, padding if dim < len(shape) - 1 else None)
        whole = kernel.value(f"ttg.local_alloc : () -> {memdesc(parent, encoding)}")
        start = [side if each == dim else 0 for each, side in enumerate(shape)]
        type = memdesc(shape, encoding, f", {by(parent)}")
        return (
            kernel.value(f"ttg.memdesc_subslice {whole}{start} : {memdesc(parent, encoding)} -> {type}"),
            type,
            encoding,
        )

    encoding = shared_encoding(tile, shape, padding)
    groups = pick(rng, 1, 2, 4)
    if kind == "partitioned" and may_partition and len(shape) == 2:
        dim = rng.integers(2)
        if shape[dim] >= 4 * groups:
            piece = shared_encoding(tile, scaled(shape, dim, 1 / (2 * groups)), padding)
            fields = (
                f"numPartitions = 2, numGroups = {groups}, partitionDim = {dim}, partitionLayout = {piece}"
            )
            encoding = f"#ttg.partitioned_shared<{{{fields}}}>"
    type = memdesc(shape, encoding)
    if kind != "indexed":
        return kernel.value(f"ttg.local_alloc : () -> {type}"), type, encoding
    ring_type = memdesc([2, *shape], encoding)
    ring = kernel.value(f"ttg.local_alloc : () -> {ring_type}")
    return (
        kernel.value(f"ttg.memdesc_index {ring}[{kernel.scalar(1)}] : {ring_type} -> {type}"),
        type,
        encoding,
    )


def blocked(kernel, tile):
    lanes = spread(kernel.rng, 32, tile.per_cta)
    warps = spread(kernel.rng, kernel.num_warps, [side // count for side, count in zip(tile.per_cta, lanes)])
    return (
        f"#ttg.blocked<{{sizePerThread = {[1] * len(lanes)}, threadsPerWarp = {lanes}, "
        f"warpsPerCTA = {warps}, order = {tile.order}{tile.cga_field}}}>"
    )


def fill(kernel, tile, buffer, buffer_type):
    """Put random data into the buffer through registers, and return it."""
    data, held = kernel.random(tile.shape, tile.dtype), (tile.shape, tile.element, blocked(kernel, tile))
    kernel.line(f"ttg.local_store {kernel.load(*held)}, {buffer} : {tensor(*held)} -> {buffer_type}")
    kernel.pass_array(data)
    return data


def drain(kernel, tile, buffer, buffer_type, expected):
    """Copy the buffer to a new output through registers."""
    held = (tile.shape, tile.element, blocked(kernel, tile))
    kernel.store(kernel.value(f"ttg.local_load {buffer} : {buffer_type} -> {tensor(*held)}"), *held)
    kernel.pass_array(kernel.random(tile.shape, tile.dtype), expected)


@dataclass
class Window:
    """A positioned descriptor, and the part of its tensor that is in bounds."""

    name: str
    type: str
    view: np.ndarray
    """A view of the expected contents of the tensor, from the position on."""
    enabled: bool


def describe(kernel, tile, encoding, is_load, whole_rows=False):
    rng, rank = kernel.rng, len(tile.shape)
    sizes = [int(rng.integers(1, side + side // 2 + 3)) for side in tile.shape]
    memory = kernel.random([size + pick(rng, 0, 0, 3) for size in sizes], tile.dtype)
    expected = memory.copy()
    within = tuple(slice(size) for size in sizes)
    strides = [stride // memory.itemsize for stride in memory.strides]
    block = f"{by(tile.shape)}x{tile.element}, {encoding}"
    type = f"!tt.tensordesc<{block}>"

    if is_load and rng.random() < 0.2 and "partitioned" not in encoding:
        name = kernel.parameter(type)
        kernel.pass_array(amdgl.TensorDescriptor(memory[within], tile.shape))
        kernel.parameters += [f"{name}.shape.{dim}: i32" for dim in range(rank)]
        kernel.parameters += [f"{name}.stride.{dim}: i64" for dim in range(rank)]
    else:
        base = kernel.parameter(f"!tt.ptr<{tile.element}>")
        kernel.pass_array(memory, expected)
        shape = ", ".join(kernel.scalar(size) for size in sizes)
        steps = ", ".join(
            [*(kernel.scalar(stride, "i64") for stride in strides[:-1]), kernel.constant(1, "i64")]
        )
        name = kernel.value(
            f"tt.make_tensor_descriptor {base}, [{shape}], [{steps}] : <{tile.element}>, <{block}>"
        )

    view, enabled = expected[within], True
    for _ in range(pick(rng, 0, 1, 1, 1, 2)):
        offsets = [int(rng.integers(size // 3 + 1)) for size in sizes]
        if rng.random() < 0.1:
            offsets[rng.integers(rank)] = pick(rng, -1, -(2**31), 2**31 - 1, max(sizes))
        if whole_rows:
            offsets[0] = 0
        view = view[tuple(slice(offset, None) if offset >= 0 else slice(0) for offset in offsets)]
        enabled = rng.random() < 0.9
        fields = (
            f"add_offsets = [{', '.join(map(kernel.scalar, offsets))}] pred = {kernel.scalar(int(enabled))}"
        )
        name = kernel.value(f"amdg.update_tensor_descriptor {name} {fields} {{clamp_bounds}} : {type}")
    return Window(name, type, view, enabled)


def overlap(tile, window):
    return tuple(slice(min(side, size)) for side, size in zip(tile.shape, window.view.shape))


def wait(kernel):
    kernel.value("amdg.async_tdm_wait {num = 0 : i32}")


def random_hint(kernel, pinned_mask=0, pinned_value=0):
    mask = int(kernel.rng.integers(kernel.num_warps)) | pinned_mask
    value = int(kernel.rng.integers(kernel.num_warps)) & mask & ~pinned_mask | pinned_value
    return sum(1 << wave for wave in range(kernel.num_warps) if wave & mask == value)


def prepare_load(kernel, rank, may_partition):
    tile = random_tile(kernel, rank)
    buffer, buffer_type, encoding = allocate(kernel, tile, "load", may_partition)
    window = describe(kernel, tile, encoding, is_load=True)
    if window.enabled:
        expected = np.zeros(tile.shape, tile.dtype)
        expected[overlap(tile, window)] = window.view[overlap(tile, window)]
    else:
        expected = fill(kernel, tile, buffer, buffer_type)
    return tile, buffer, buffer_type, window, expected


def load(kernel):
    rng = kernel.rng
    hinted = rng.random() < 0.25
    tile, buffer, buffer_type, window, expected = prepare_load(
        kernel, pick(rng, 1, 2, 2, 2, 3, 4, 5), not hinted
    )
    hint = random_hint(kernel) if hinted else (1 << kernel.num_warps) - 1
    attributes = f"{{warp_used_hint = {hint} : i32}}" if hinted else ""
    copy = f"amdg.async_tdm_copy_global_to_local {window.name} into {buffer}"
    if window.enabled and rng.random() < 0.3 and prod(tile.per_cta) >= kernel.num_warps:
        cell = Tile([1], np.dtype("i8"), [[0]] * len(tile.cga))
        type = f"!ttg.memdesc<1xi64, {shared_encoding(cell, [1], None)}, #ttg.shared_memory, mutable>"
        barrier = kernel.value(f"ttg.local_alloc : () -> {type}")
        kernel.line(f"amdg.init_barrier {barrier}, {hint.bit_count()} : {type}")
        kernel.value(f"{copy}, barrier = {barrier} {attributes} : {window.type}, {type} -> {buffer_type}")
        kernel.line(f"amdg.wait_barrier {barrier}, {kernel.constant(0)} : {type}")
    else:
        kernel.value(f"{copy} {attributes} : {window.type} -> {buffer_type}")
        wait(kernel)
    drain(kernel, tile, buffer, buffer_type, expected)


def fused_load(kernel):
    rank, side = kernel.rng.integers(1, 5), 1 << kernel.rng.integers(kernel.num_warps.bit_length() - 1)
    members = [prepare_load(kernel, rank, may_partition=False) for _ in range(2)]
    hints = f"{random_hint(kernel, side, side)}, {random_hint(kernel, side, 0)}"
    _, buffers, buffer_types, windows, _ = zip(*members)
    kernel.value(
        f"amdg.async_tdm_fused_copy_global_to_local {', '.join(window.name for window in windows)} "
        f"into {', '.join(buffers)} "
        f"{{warp_used_hints = array<i32: {hints}>}} : "
        f"{', '.join(window.type for window in windows)} -> {', '.join(buffer_types)}"
    )
    wait(kernel)
    for tile, buffer, buffer_type, _, expected in members:
        drain(kernel, tile, buffer, buffer_type, expected)


def store(kernel):
    tile = random_tile(kernel, pick(kernel.rng, 1, 2, 2, 2, 3, 4, 5))
    buffer, buffer_type, encoding = allocate(kernel, tile, "store")
    data = fill(kernel, tile, buffer, buffer_type)
    window = describe(kernel, tile, encoding, is_load=False)
    kernel.value(
        f"amdg.async_tdm_copy_local_to_global {window.name} from {buffer} : {buffer_type} -> {window.type}"
    )
    wait(kernel)
    if window.enabled:
        window.view[overlap(tile, window)] = data[overlap(tile, window)]


def row_indices(kernel, tile, window):
    """Distinct rows, some of them out of bounds, which all lanes of a wave hold."""
    rng, count = kernel.rng, tile.shape[0]
    rows = rng.permutation(max(count, len(window.view) + 2))[:count].astype(pick(rng, "i2", "i4"))
    element = f"i{8 * rows.itemsize}"
    row_warps = min(kernel.num_warps, pick(rng, 1, 2, 8))
    parent = (
        f"#ttg.blocked<{{sizePerThread = [{pick(rng, 1, 2, 8, 32)}, 1], threadsPerWarp = [1, 32], "
        f"warpsPerCTA = [{row_warps}, {kernel.num_warps // row_warps}], order = [1, 0]{tile.cga_field}}}>"
    )
    layout = f"#ttg.slice<{{dim = 1, parent = {parent}}}>"
    name = kernel.load([count], element, layout)
    kernel.pass_array(rows)
    return rows, name, tensor([count], element, layout)


def gather(kernel):
    tile = random_tile(kernel, 2)
    buffer, buffer_type, encoding = allocate(kernel, tile, "gather")
    window = describe(kernel, tile, encoding, is_load=True, whole_rows=True)
    expected = np.zeros(tile.shape, tile.dtype) if window.enabled else fill(kernel, tile, buffer, buffer_type)
    rows, name, type = row_indices(kernel, tile, window)
    kernel.value(
        f"amdg.async_tdm_gather {window.name}[{name}] to {buffer} : {type}, {buffer_type} -> {window.type}"
    )
    wait(kernel)
    if window.enabled:
        inside, columns = rows < len(window.view), overlap(tile, window)[1]
        expected[inside, columns] = window.view[rows[inside], columns]
    drain(kernel, tile, buffer, buffer_type, expected)


def scatter(kernel):
    tile = random_tile(kernel, 2)
    buffer, buffer_type, encoding = allocate(kernel, tile, "store")
    data = fill(kernel, tile, buffer, buffer_type)
    window = describe(kernel, tile, encoding, is_load=False, whole_rows=True)
    rows, name, type = row_indices(kernel, tile, window)
    kernel.value(
        f"amdg.async_tdm_scatter {window.name}[{name}] from {buffer} : {type}, {buffer_type} -> {window.type}"
    )
    wait(kernel)
    if window.enabled:
        inside, columns = rows < len(window.view), overlap(tile, window)[1]
        window.view[rows[inside], columns] = data[inside, columns]


def generate(rng):
    write = pick(rng, load, load, load, fused_load, store, store, gather, scatter)
    kernel = Kernel(rng, pick(rng, 2 if write is fused_load else 1, 2, 4, 4, 8))
    write(kernel)
    source = str(kernel).replace('"ttg.num-ctas" = 1', f'"ttg.num-ctas" = {kernel.num_ctas}')
    return Trial(source, kernel.arguments, kernel.expected)
