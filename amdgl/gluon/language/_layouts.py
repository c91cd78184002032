"""Layouts as a kernel spells them. Each is a view of one encoding, which checks it and compares for it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

from amdgl.diagnostics import CompileError
from amdgl.gluon.builder import current, is_building, require
from amdgl.gluon.errors import excerpt
from amdgl.gluon.language._values import builtin, unwrap
from amdgl.layouts import encodings
from amdgl.layouts.encodings import extent_of, split_across_ctas
from amdgl.notebook import Drawable

Sizes = list[int]
Bases = list[list[int]]


def _as_lists(value: object) -> Any:
    value = unwrap(value)
    if isinstance(value, tuple | list):
        return [_as_lists(each) for each in value]
    if value is None or isinstance(value, int | Layout):
        return value
    if hasattr(value, "__index__"):
        return int(value)
    raise CompileError(
        f"a layout is made of compile-time integers, not of {value!r}; declare it gl.constexpr"
    )


def _as_tuples(value: object) -> Any:
    if isinstance(value, Layout):
        return value.encoding
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


@dataclass(frozen=True, eq=False)
class Layout:
    """The fields of a subclass are those of its encoding, in order, unless it has its own `_encode`."""

    def __post_init__(self) -> None:
        vars(self).update({each.name: _as_lists(getattr(self, each.name)) for each in fields(self)})
        vars(self).update(
            {name: value for name, value in self._defaults().items() if getattr(self, name) is None}
        )
        try:
            hash(self)
        except CompileError as fault:
            # A kernel may define a layout for an input that it was not given, with a size of 0.
            if not is_building():
                raise
            if fault.location is None:
                fault.location = current().location
                fault.message += excerpt(fault.location)
            vars(self)["_fault"] = fault

    def _defaults(self) -> dict[str, object]:
        """What the fields that are None stand for."""
        return {"cga_layout": []} if "cga_layout" in vars(self) else {}

    def _encode(self, *values: Any) -> encodings.Encoding | None:
        return next(kind for kind, spelling in _PLAIN.items() if isinstance(self, spelling))(*values)

    @cached_property
    def encoding(self) -> Any:
        """In a kernel, a malformed layout is an error only once it is used, at the line that defines it."""
        if "_fault" in vars(self):
            raise self._fault
        return self._encode(*(_as_tuples(getattr(self, each.name)) for each in fields(self)))

    def __eq__(self, other: object) -> bool:
        other = unwrap(other)
        if not isinstance(other, Layout):
            return False
        return self.encoding == other.encoding if self.encoding else type(self) is type(other)

    def __hash__(self) -> int:
        return hash(self.encoding)

    def _repr_html_(self) -> str:
        return Drawable.view_of(self.encoding)

    def __getattr__(self, name: str) -> Any:
        if name == "rank" and self.encoding:
            return self.encoding.rank
        raise AttributeError(f"a {type(self).__name__} has no attribute '{name}'")


class DistributedLayout(Layout):
    """Which thread holds each element of a tensor."""


class SharedLayout(Layout):
    """Where each element of a buffer lies in LDS."""


@dataclass(frozen=True, eq=False)
class AutoLayout(DistributedLayout):
    """Left open, to follow from the tensors that this one meets and from `set_auto_layout`."""

    def _encode(self, *values: object) -> None:
        return None


@dataclass(frozen=True, eq=False)
class CoalescedLayout(DistributedLayout):
    """Left open, to be the one that makes this tensor's loads and stores widest."""

    def _encode(self, *values: object) -> None:
        return None


@dataclass(frozen=True, eq=False)
class BlockedLayout(DistributedLayout):
    """Each thread holds a small box; lanes, then warps, tile the tensor, `order[0]` fastest."""

    size_per_thread: Sizes
    threads_per_warp: Sizes
    warps_per_cta: Sizes
    order: Sizes
    cga_layout: Bases = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class SliceLayout(DistributedLayout):
    """The parent without dimension `dim`: what a reduction leaves, and what `x[:, None]` needs."""

    dim: int
    parent: DistributedLayout

    def _encode(self, *values: Any) -> encodings.Encoding | None:
        return values[1] and super()._encode(*values)

    @property
    def cga_layout(self) -> Bases:
        return [basis[: self.dim] + basis[self.dim + 1 :] for basis in self.parent.cga_layout]


@dataclass(frozen=True, eq=False)
class DistributedLinearLayout(DistributedLayout):
    """The coordinates that each bit of a register, lane, warp and workgroup number XORs in."""

    reg_bases: Bases
    lane_bases: Bases
    warp_bases: Bases
    block_bases: Bases
    shape: Sizes

    def _encode(self, *values: Any) -> encodings.Encoding | None:
        *inputs, shape = values
        moves = [basis for bases in inputs for basis in bases if any(basis)]
        is_plain = len(set(moves)) == sum(step.bit_count() for basis in moves for step in basis)
        kind = encodings.LinearEncoding if is_plain else encodings.GenericLinearEncoding
        return kind(*inputs, rank=len(shape))  # type: ignore[misc]


@dataclass(frozen=True, eq=False)
class DotOperandLayout(DistributedLayout):
    """Operand A (0) or B (1) for an accumulator in the parent layout; a lane holds `k_width` along K."""

    operand_index: int
    parent: DistributedLayout
    k_width: int

    @property
    def cga_layout(self) -> Bases:
        k_dim = self.rank - 1 - self.operand_index
        return [[step * (dim != k_dim) for dim, step in enumerate(basis)] for basis in self.parent.cga_layout]


@dataclass(frozen=True, eq=False)
class AMDMFMALayout(DistributedLayout):
    """The accumulator of MFMA instructions: version 2 on gfx90a, 3 on gfx942, 4 on gfx950."""

    version: int
    instr_shape: Sizes
    transposed: bool
    warps_per_cta: Sizes
    element_bitwidth: Any = None
    tiles_per_warp: Any = None
    cga_layout: Bases = field(default_factory=list)

    def _defaults(self) -> dict[str, object]:
        return {"element_bitwidth": 32, "tiles_per_warp": [1] * len(self.warps_per_cta), "cga_layout": []}

    def _encode(self, *values: Any) -> encodings.Encoding | None:
        version, instr_shape, transposed, warps, bits, tiles, cga = values
        return encodings.MfmaEncoding(version, warps, instr_shape, bool(transposed), cga, tiles, bits)


@dataclass(frozen=True, eq=False)
class AMDWMMALayout(DistributedLayout):
    """The accumulator of WMMA instructions. The bases count whole instruction tiles."""

    version: int
    transposed: bool
    warp_bases: Bases
    reg_bases: Any = None
    instr_shape: Any = None
    cga_layout: Bases = field(default_factory=list)
    rank: Any = None

    def _defaults(self) -> dict[str, object]:
        return {"reg_bases": [], "instr_shape": [16, 16, 16], "cga_layout": [], "rank": 2}

    def _encode(self, *values: Any) -> encodings.Encoding | None:
        version, transposed, warp, register, instr_shape, cga, rank = values
        return encodings.WmmaEncoding(version, warp, register, bool(transposed), instr_shape, rank, cga)


@dataclass(frozen=True, eq=False)
class SwizzledSharedLayout(SharedLayout):
    """Dense rows; row r has its groups of `vec` elements XORed with `r // per_phase % max_phase`."""

    vec: int
    per_phase: int
    max_phase: int
    order: Sizes
    cga_layout: Bases = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class PaddedSharedLayout(SharedLayout):
    """Offset bases, with unused elements after every interval, as each `[interval, padding]` pair says."""

    interval_padding_pairs: Bases
    offset_bases: Bases
    cga_layout: Bases
    shape: Sizes

    def _encode(self, *values: Any) -> encodings.Encoding | None:
        pairs, offset, cga, shape = values
        return encodings.PaddedSharedEncoding(
            *_unzip(pairs), offset, split_across_ctas(shape, cga)[1], len(shape)
        )

    @staticmethod
    @builtin
    def with_identity_for(
        interval_padding_pairs: Bases, shape: Sizes, order: Sizes, cga_layout: Sequence[Sizes] = ()
    ) -> "PaddedSharedLayout":
        """The layout whose elements follow each other in `order`, but for the padding."""
        pairs, *rest = _as_tuples(_as_lists([interval_padding_pairs, order, shape, cga_layout or ()]))
        return spelled(encodings.PaddedSharedEncoding.identity(*_unzip(pairs), *rest))


def _unzip(pairs: Sequence[Sequence[int]]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    are_pairs = all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs)
    require(pairs and are_pairs, "a padded layout needs a list of one or more [interval, padding] pairs")
    intervals, paddings = zip(*pairs)
    return intervals, paddings


@dataclass(frozen=True, eq=False)
class SharedLinearLayout(SharedLayout):
    """The coordinates that each bit of an LDS offset XORs in: any swizzle."""

    offset_bases: Bases
    block_bases: Bases = field(default_factory=list)
    alignment: int = 16

    def _encode(self, *values: Any) -> encodings.Encoding | None:
        offset, block, alignment = values
        require(offset, "a SharedLinearLayout needs at least one offset basis")
        return encodings.SharedLinearEncoding(offset, block, len(offset[0]), alignment)

    @property
    def shape(self) -> Sizes:
        return list(extent_of(self.encoding.offset + self.encoding.block, self.rank))


@dataclass(frozen=True, eq=False)
class PartitionedSharedLayout(SharedLayout):
    """Cuts the buffer along a dimension into pieces, dealt in turn to separate partitions of LDS."""

    num_partitions: int
    num_groups: int
    partition_dim: int
    partition_layout: SharedLayout


_PLAIN: dict[type, type] = {
    encodings.BlockedEncoding: BlockedLayout,
    encodings.SliceEncoding: SliceLayout,
    encodings.DotOperandEncoding: DotOperandLayout,
    encodings.SwizzledSharedEncoding: SwizzledSharedLayout,
    encodings.PartitionedSharedEncoding: PartitionedSharedLayout,
}


def spelled(encoding: encodings.Encoding) -> Any:
    """The layout that stands for an encoding."""
    kind: type
    values: Sequence[object] = [getattr(encoding, each.name) for each in fields(encoding)]
    match encoding:
        case encodings.LinearEncoding(register, lane, warp, block, rank):
            shape = extent_of(register + lane + warp + block, rank)
            kind, values = DistributedLinearLayout, (register, lane, warp, block, shape)
        case encodings.MfmaEncoding(version, warps, instr_shape, transposed, cga, tiles, bits):
            kind, values = AMDMFMALayout, (version, instr_shape, transposed, warps, bits, tiles, cga)
        case encodings.WmmaEncoding(version, warp, register, transposed, instr_shape, rank, cga):
            kind, values = AMDWMMALayout, (version, transposed, warp, register, instr_shape, cga, rank)
        case encodings.PaddedSharedEncoding(intervals, paddings, offset):
            pairs = list(zip(intervals, paddings))
            kind, values = PaddedSharedLayout, (pairs, offset, encoding.cga_layout, encoding.shape)
        case encodings.SharedLinearEncoding(offset, block, _, alignment):
            kind, values = SharedLinearLayout, (offset, block, alignment)
        case _:
            kind = _PLAIN[type(encoding)]
            values = [spelled(each) if isinstance(each, encodings.Encoding) else each for each in values]
    return kind(*values)


def sliced(layout: DistributedLayout, dim: int) -> DistributedLayout:
    """The layout without a dimension. An open one stays as it is."""
    return SliceLayout(dim, layout) if layout.encoding else layout


def permuted(layout: SharedLayout, order: Sequence[int]) -> SharedLayout:
    """The shared layout of the same memory, when dimension i is what was dimension `order[i]`."""

    def moved(bases: Bases) -> Bases:
        return [[basis[dim] for dim in order] for basis in bases]

    match layout:
        case SwizzledSharedLayout(vec, per_phase, max_phase, dims, cga):
            return SwizzledSharedLayout(
                vec, per_phase, max_phase, [order.index(dim) for dim in dims], moved(cga)
            )
        case PaddedSharedLayout(pairs, offset, cga, shape):
            return PaddedSharedLayout(pairs, moved(offset), moved(cga), *moved([shape]))
        case SharedLinearLayout(offset, block, alignment):
            return SharedLinearLayout(moved(offset), moved(block), alignment)
    assert isinstance(layout, PartitionedSharedLayout)
    inner = permuted(layout.partition_layout, order)
    return replace(layout, partition_dim=order.index(layout.partition_dim), partition_layout=inner)
