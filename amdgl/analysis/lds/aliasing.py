"""Which bytes of which allocation a memdesc can name.

A memdesc is a *view*: a window into one or more stages of an allocation. Selects, branches, loops and calls
give a value several possible views. Two views are apart only if that is proved: by their byte ranges, or,
within the same tiles, by their windows or their stage numbers. An op that declares no `ViewOf`
may return any part of any allocation that it is given.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

from xdsl.ir import Attribute, Operation, OpResult, SSAValue

from amdgl.analysis.flow import Flow, solve
from amdgl.dialects import tt, ttg, ub
from amdgl.dialects.effects import BytesOf, StageOf, ViewOf, WindowOf, view_source
from amdgl.dialects.queries import constant_of, shape_of, shared_layout_of
from amdgl.dialects.traits import trait_of
from amdgl.dialects.types import MemDescType, byte_width
from amdgl.layouts import SharedLayout
from amdgl.layouts.algebra import Span, identity, log2, union
from amdgl.layouts.shared import Place


def stages_of(memdesc: Attribute) -> int:
    """The size of the leading dimension that the layout does not cover, or 1."""
    return prod(shape_of(memdesc)[: -len(shared_layout_of(memdesc).shape)])


def buffer_bytes(memdesc: Attribute) -> int:
    """The bytes that each partition of an allocation takes."""
    return shared_layout_of(memdesc).footprint(stages_of(memdesc)) * byte_width(memdesc)


@dataclass(frozen=True)
class View:
    allocation: Operation | None
    """The `ttg.local_alloc`; None for a memdesc that comes from outside the module."""
    layout: SharedLayout
    element_bytes: int
    stages: int
    start: int = 0
    """The byte, in each partition, at which the first stage begins."""
    slack: int = 0
    """How many bytes later it may begin, after an index that is not constant."""
    origin: int = 0
    """The position of the window's first element in its tile; see `position_of`."""
    on_grid: bool = True
    """Whether `slack` is a whole number of this layout's stages."""

    @property
    def stride(self) -> int:
        return self.layout.stage_stride * self.element_bytes

    @cached_property
    def directions(self) -> tuple[int, ...]:
        """The window is its origin XOR any of these positions."""
        indices = identity(log2(prod(self.layout.view_shape)))
        return tuple(position_of(self.layout, self.layout.place(index)) for index in indices)

    @cached_property
    def extent(self) -> tuple[int, int]:
        """The first byte that the view may name in each partition, and the one after the last."""
        varying, tile = union(self.directions), (1 << len(self.layout.offset)) - 1
        first = self.layout.padded(self.origin & ~varying & tile)
        last = self.layout.padded((self.origin | varying) & tile)
        later_stages = self.slack + (self.stages - 1) * self.stride
        end = later_stages + (last + 1) * self.element_bytes
        return self.start + first * self.element_bytes, self.start + end

    def lines_up_with(self, other: "View", shift: int = 0) -> bool:
        """Whether each stage, moved by `shift` bytes, is a stage of the other view or apart from all."""
        same_size = self.stride == other.stride and self.element_bytes == other.element_bytes
        same_tiles = same_size and self.layout.padding == other.layout.padding
        in_phase = (self.start + shift - other.start) % self.stride == 0
        return same_tiles and in_phase and self.on_grid and other.on_grid

    def is_apart_in_tiles(self, other: "View", in_other_stage: bool) -> bool:
        """Whether two views whose extents overlap are in different stages, or different parts of a stage."""
        in_one_buffer = self.allocation is not None and self.allocation is other.allocation
        if not in_one_buffer or not self.lines_up_with(other):
            return False
        return in_other_stage or self.origin ^ other.origin not in Span(self.directions + other.directions)


def position_of(layout: SharedLayout, place: Place) -> int:
    """An element's offset before padding, with its partition in the bits above."""
    return place.offset | place.partition << len(layout.offset)


def _whole(allocation: Operation | None, memdesc: Attribute) -> View:
    return View(allocation, shared_layout_of(memdesc), byte_width(memdesc), stages_of(memdesc))


def _through(op: Operation, source: View) -> View:
    """The view that a view op makes of `source`."""
    result = op.results[0].type
    view = replace(source, layout=shared_layout_of(result), stages=stages_of(result))
    match trait_of(op, ViewOf):
        case StageOf() as stage:
            index = constant_of(getattr(op, stage.index))
            if isinstance(index, int):
                return replace(view, start=view.start + index * view.stride)
            count = shape_of(getattr(op, stage.field).type)[0]
            return replace(view, slack=view.slack + (count - 1) * view.stride)
        case WindowOf(offsets=None):
            return view
        case WindowOf(offsets=str(name)):
            offsets, rank = getattr(op, name), len(view.layout.shape)
            moved = position_of(source.layout, source.layout.place_of(offsets[-rank:]))
            start = view.start + sum(offsets[:-rank]) * view.stride
            return replace(view, start=start, origin=view.origin ^ moved)
        case BytesOf():
            start = source.extent[0]
            return replace(
                view, element_bytes=byte_width(result), start=start, origin=0, on_grid=not view.slack
            )
    return _anywhere_in(source.allocation, *source.extent, result)


def _anywhere_in(allocation: Operation | None, start: int, end: int, memdesc: Attribute) -> View:
    """A view of which nothing is known but that it lies between these bytes."""
    whole = _whole(allocation, memdesc)
    return replace(whole, start=start, slack=max(end - start - whole.extent[1], 0), on_grid=False)


def _anywhere_beside(source: View, memdesc: Attribute) -> View:
    end = buffer_bytes(source.allocation.results[0].type) if source.allocation else 0
    return _anywhere_in(source.allocation, 0, end, memdesc)


def _given_to_maker(value: SSAValue) -> list[SSAValue]:
    """The memdescs that the op which defines the value is given, as operands or in its regions."""
    maker = value.owner if isinstance(value.owner, Operation) else value.owner.parent_op()
    if maker is None or isinstance(maker, tt.FuncOp):
        return []
    return [each for op in maker.walk() for each in op.operands if isinstance(each.type, MemDescType)]


class Aliases:
    """`Aliases(flow)[memdesc]` lists the views that the value can hold."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._known: dict[SSAValue, tuple[View, ...]] = {}

    def __getitem__(self, memdesc: SSAValue) -> tuple[View, ...]:
        return self._known.get(memdesc) or solve(memdesc, self._known, self._inputs, self._transfer)

    def _inputs(self, value: SSAValue) -> Sequence[SSAValue]:
        if source := view_source(value):
            return [source]
        return self._flow.choices(value) or _given_to_maker(value)

    def _transfer(self, value: SSAValue) -> tuple[View, ...] | None:
        op = value.op if isinstance(value, OpResult) else None
        inputs = self._inputs(value)
        if not inputs:
            if isinstance(op, ub.PoisonOp):
                return ()
            return (_whole(op if isinstance(op, ttg.LocalAllocOp) else None, value.type),)
        views = [view for each in inputs for view in self._known.get(each, ())]
        if op is not None and view_source(value):
            views = [_through(op, view) for view in views]
        elif not self._flow.choices(value):
            views = [_anywhere_beside(view, value.type) for view in views]
        return tuple(dict.fromkeys([*self._known.get(value, ()), *views]))
