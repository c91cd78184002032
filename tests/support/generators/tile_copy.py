"""A kernel that sends one tile through LDS by an async copy, in every way that the tests need."""

from dataclasses import dataclass

import numpy as np

from amdgl.targets import find_target
from generators.trial import KernelText, Trial, pick, random_factors

BACKGROUND = 77
"""What the buffer and the output hold beforehand."""


@dataclass(frozen=True)
class TileCopy:
    """Copies the first `rows` rows and `columns` columns, or with `is_masked` off all of them."""

    arch: str = "gfx1250"
    kind: str = "load"
    shape: tuple = (16, 64)
    bits: int = 32
    blocked: tuple = ((1, 4), (2, 16), (4, 1), (1, 0))
    linear: str = ""
    """A layout to use instead, with as many warps."""
    shared: str = "swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 1, order = [1, 0]}>"
    whole: tuple | None = None
    """The allocation, if the copy goes to a slice of it that starts at `corner`."""
    corner: tuple = (0, 0)
    is_masked: bool = False
    rows: int = 5
    columns: int = 48
    other: int | None = None

    @property
    def source(self):
        rows, columns = self.shape
        element, whole = f"i{self.bits}", "x".join(map(str, self.whole or self.shape))
        per_thread, lanes, warps, order = map(list, self.blocked)
        tile, ints = f"{rows}x{columns}x", f"tensor<{rows}x{columns}xi32, #b>"
        data, pointers = f"tensor<{tile}{element}, #b>", f"tensor<{tile}!tt.ptr<{element}>, #b>"
        buffer = f"!ttg.memdesc<{whole}x{element}, #s, #ttg.shared_memory, mutable>"
        view = f"!ttg.memdesc<{tile}{element}, #s, #ttg.shared_memory, mutable, {whole}>"
        mask, other = self.is_masked, self.is_masked and self.other is not None
        copy = {
            "load": f"ttg.async_copy_global_to_local %from, %view {'mask %inside' * mask}"
            f" {'other %other' * other} : {pointers} -> {view}",
            "buffer load": f"amdg.buffer_load_to_local %src[%offsets] {'mask = %inside' * mask}"
            f" {'other = %other' * other} into %view : !tt.ptr<{element}>[{ints}] {data * other} -> {view}",
            "store": f"%loaded = tt.load %from : {pointers}\n"
            f"ttg.local_store %loaded, %view : {data} -> {view}\n"
            f"amdg.async_copy_local_to_global %view, %to {'mask %inside' * mask} : {view} -> {pointers}",
        }[self.kind]
        write_out = (
            f"%result = ttg.local_load %view : {view} -> {data}\n"
            f"tt.store %to, %result {', %inside' * self.leaves_undefined} : {pointers}"
        )
        sizes = f"sizePerThread = {per_thread}, threadsPerWarp = {lanes}, warpsPerCTA = {warps}"
        layout = self.linear or f"#ttg.blocked<{{{sizes}, order = {order}}}>"
        hint = "{tt.divisibility = 16 : i32}"
        return f"""
#b = {layout}
#s = #ttg.{self.shared}
module attributes {{"ttg.num-warps" = {warps[0] * warps[1]} : i32, ttg.target = "hip:{self.arch}",
                   "ttg.threads-per-warp" = {find_target(self.arch).wave_size} : i32}} {{
tt.func public @tile_copy(%src: !tt.ptr<{element}> {hint}, %dst: !tt.ptr<{element}> {hint},
                          %limit0: i32, %limit1: i32 {hint}) {{
{self._coordinate(0)}
{self._coordinate(1)}
%inside = arith.andi %inside0, %inside1 : tensor<{tile}i1, #b>
%pitch = arith.constant dense<{columns}> : {ints}
%row_starts = arith.muli %at0, %pitch : {ints}
%offsets = arith.addi %row_starts, %at1 : {ints}
%sources = tt.splat %src : !tt.ptr<{element}> -> {pointers}
%from = tt.addptr %sources, %offsets : {pointers}, {ints}
%targets = tt.splat %dst : !tt.ptr<{element}> -> {pointers}
%to = tt.addptr %targets, %offsets : {pointers}, {ints}
%other = arith.constant dense<{self.other or 0}> : {data}
%buffer = ttg.local_alloc : () -> {buffer}
%view = ttg.memdesc_subslice %buffer{list(self.corner)} : {buffer} -> {view}
{copy}
ttg.async_commit_group
ttg.async_wait {{num = 0 : i32}}
{write_out * (self.kind != "store")}
tt.return
}}
}}"""

    def _coordinate(self, dim):
        size, ints = self.shape[dim], f"tensor<{self.shape[0]}x{self.shape[1]}xi32, #b>"
        line = f"tensor<{size}xi32, #ttg.slice<{{dim = {1 - dim}, parent = #b}}>>"
        flat = f"tensor<{f'1x{size}' if dim else f'{size}x1'}xi32, #b>"
        return f"""%range{dim} = tt.make_range {{start = 0 : i32, end = {size} : i32}} : {line}
%flat{dim} = tt.expand_dims %range{dim} {{axis = {1 - dim} : i32}} : {line} -> {flat}
%at{dim} = tt.broadcast %flat{dim} : {flat} -> {ints}
%end{dim} = tt.splat %limit{dim} : i32 -> {ints}
%inside{dim} = arith.cmpi slt, %at{dim}, %end{dim} : {ints}"""

    @property
    def leaves_undefined(self):
        return self.is_masked and self.kind == "load" and self.other is None

    def arguments(self):
        values = np.random.default_rng(0).integers(1, 1 << self.bits - 1, self.shape, f"i{self.bits // 8}")
        return [values, np.full_like(values, BACKGROUND), np.int32(self.rows), np.int32(self.columns)]

    def expected(self):
        values = self.arguments()[0]
        rows, columns = np.indices(self.shape)
        inside = (rows < self.rows) & (columns < self.columns) | (not self.is_masked)
        outside = BACKGROUND if self.kind == "store" or self.leaves_undefined else self.other or 0
        return np.where(inside, values, outside).astype(values.dtype)

    def trial(self):
        return Trial(self.source, self.arguments(), {1: self.expected()})


def generate(rng):
    return random_copy(rng).trial()


def random_copy(rng):
    """Mostly layouts in which a wave's vectors are neighbours, or few gfx9 copies would be legal."""
    target = find_target(pick(rng, "gfx1250", "gfx950", "gfx950", "gfx942"))
    bits, shape = pick(rng, 8, 16, 32, 32, 64), (pick(rng, 1, 4, 16, 32), pick(rng, 8, 16, 64, 256))
    vector = max(pick(rng, *target.async_load_bits, pick(rng, 16, 32, 256)) // bits, 1)
    across = min(max(shape[1] // vector, 1), target.wave_size)
    lanes = (
        (target.wave_size // across, across)
        if rng.random() < 0.85
        else random_factors(rng, target.wave_size, 2)
    )
    warps = random_factors(rng, pick(rng, 1, 2, 4), 2)
    whole = tuple(size * pick(rng, 1, 1, 1, 2) for size in shape)
    if whole[0] * whole[1] * bits // 8 > target.lds_bytes // 4:
        return random_copy(rng)
    order = pick(rng, [1, 0], [1, 0], [1, 0], [1, 0], [0, 1])
    # A slice may not cut the rows of a swizzle's period apart.
    period = 1 if whole[order[1]] > shape[order[1]] < 16 else pick(rng, 1, 4, 8)
    phases = f"perPhase = {pick(rng, 1, 2)}, maxPhase = {period}"
    swizzled = f"swizzled_shared<{{vec = {vector * pick(rng, 1, 1, 4)}, {phases}, order = {order}}}>"
    padding = f"[{vector * pick(rng, 8, 64, 64, 128)}:+{pick(rng, 1, 4, 8)}]"
    return TileCopy(
        target.name,
        pick(rng, "load", "store" if target.async_store_bits else "buffer load"),
        shape,
        bits,
        ((pick(rng, 1, 1, 1, 2), vector), lanes, warps, (1, 0)),
        KernelText(target.name, warps[0] * warps[1]).random_linear(rng, shape)[0] * (rng.random() < 0.15),
        pick(rng, swizzled, swizzled, f"padded_shared<{padding} {{order = {order}, shape = {list(whole)}}}>"),
        whole,
        tuple(int(rng.integers(side // size)) * size for side, size in zip(whole, shape)),
        is_masked=rng.random() < 0.6,
        rows=int(rng.integers(shape[0] + 1)),
        columns=16 * int(rng.integers(shape[1] // 16 + 2)),
        other=pick(rng, None, 0, -3),
    )
