"""A shared layout under which a buffer's accesses lose fewer cycles to bank conflicts.

A candidate is judged on every use of the buffer, through each use's view, by the plans that would compile
it. It must leave each copy legal and as wide, give no access more conflicts, fit in LDS, and take fewer LDS
cycles in all, so conflicts are never traded for more instructions than they cost.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from xdsl.ir import Attribute, Operation

from amdgl.analysis.axis import AxisAnalysis
from amdgl.analysis.lds.aliasing import stages_of
from amdgl.analysis.lds.bank_conflicts import Use, choose_shared_layout, conflict_cycles, group_count
from amdgl.analysis.lds.effects import LdsEffects
from amdgl.analysis.plans.lds_access import WIDEST_ACCESS_BITS, LdsAccess, plan_access
from amdgl.analysis.plans.local import accessed_values
from amdgl.analysis.plans.tdm import TDM_TRANSFERS, Gap
from amdgl.analysis.transfer_plan import AsyncCopy, TransferPlan, plan_copy, plan_transfer
from amdgl.dialects import amdg, ttg
from amdgl.dialects.queries import inherited_attribute, layout_of, shared_layout_of, target_of
from amdgl.dialects.types import byte_width
from amdgl.layouts import LayoutError, SharedLayout, shared_layout, shared_linear_encoding
from amdgl.layouts.algebra import Bases, Span, apply, identity, log2
from amdgl.layouts.encodings import (
    PaddedSharedEncoding,
    PartitionedSharedEncoding,
    SharedEncoding,
    SwizzledSharedEncoding,
)

_PHASES = identity(7)
_PAD_INTERVAL_BYTES = identity(13)[4:]
_PAD_BYTES = identity(7)[2:]


class Suggestion(NamedTuple):
    allocation: Operation
    encoding: SharedEncoding
    accesses: dict[Operation, LdsAccess]
    """The plan that each load and store of the buffer would have."""
    extra_bytes: int
    has_descriptor: bool


@dataclass
class _Uses:
    local: dict[Operation, tuple[Use, SharedLayout]] = field(default_factory=dict)
    copies: list[TransferPlan] = field(default_factory=list)
    tdm: list[tuple[Operation, SharedLayout]] = field(default_factory=list)
    is_pinned: bool = False
    """Whether some op depends on the very bytes, so that another layout would change its meaning."""


class Advisor:
    def __init__(self, module: Operation, axis: AxisAnalysis) -> None:
        self._spare_bytes = target_of(module).lds_bytes - inherited_attribute(module, "ttg.shared", 0)
        self._effects = LdsEffects(module)
        self._uses: dict[Operation | None, _Uses] = {}
        self._suggestions: dict[Operation, Suggestion | None] = {}
        for op in module.walk():
            memdescs = [access.memdesc for access in self._effects[op] if access.memdesc is not None]
            for memdesc in [op.operands[0]] if isinstance(op, ttg.MemDescReinterpretOp) else memdescs:
                for view in self._effects.aliases[memdesc]:
                    _add_use(self._uses.setdefault(view.allocation, _Uses()), op, memdesc.type, axis)

    def suggest(self, op: Operation) -> Suggestion | None:
        """For the buffer of a load or store; None if no candidate is better than its layout."""
        allocation = next((buffer for access in self._effects[op] for buffer in access.buffers), None)
        if allocation is None or self._uses[allocation].is_pinned:
            return None
        if allocation not in self._suggestions:
            self._suggestions[allocation] = _Search(allocation, self._uses[allocation]).best(
                self._spare_bytes
            )
        return self._suggestions[allocation]


def _add_use(uses: _Uses, op: Operation, memdesc: Attribute, axis: AxisAnalysis) -> None:
    if isinstance(op, ttg.MemDescReinterpretOp | amdg.LocalLoadPackedTransposedOp):
        uses.is_pinned = True
    elif values := accessed_values(op):
        uses.local[op] = Use(layout_of(values[0].type), values[0].owner is op), shared_layout_of(memdesc)
    elif isinstance(op, AsyncCopy):
        uses.copies.append(plan_copy(op, axis))
    elif isinstance(op, TDM_TRANSFERS):
        uses.tdm.append((op, shared_layout_of(memdesc)))


def _bases(layout: SharedLayout) -> Bases:
    return layout.offset + layout.partition + layout.block


def _renamed(bases: Bases, old: SharedLayout, new: SharedLayout) -> Bases:
    """Elements of `old`, under the indices that they have in `new`, another view of the same memory."""
    places = Span(_bases(old))
    return tuple(apply(_bases(new), places.preimage(basis)) for basis in bases)


class _Search:
    def __init__(self, allocation: Operation, uses: _Uses) -> None:
        self.allocation, self.uses, self.target = allocation, uses, target_of(allocation)
        self.memdesc: Any = allocation.results[0].type
        self.layout, self.element_bytes = shared_layout_of(self.memdesc), byte_width(self.memdesc)

    def best(self, spare_bytes: int) -> Suggestion | None:
        """Of equally good candidates the first wins, and they come in the order of how simple they are."""
        present = self._plan_accesses(self.layout)
        conflicts, cycles = self._cost(present)
        ranked, seen = [], {self.layout}
        for encoding in self._encodings():
            try:
                layout = shared_layout(encoding, self.layout.shape)
                if layout in seen or not self._suits_copies(layout):
                    continue
                seen.add(layout)
                accesses = self._plan_accesses(layout)
            except LayoutError:
                continue
            if any(self._is_worse(accesses[op], present[op]) for op in present):
                continue
            new_conflicts, new_cycles = self._cost(accesses)
            extra = self._bytes(layout) - self._bytes(self.layout)
            if new_conflicts < conflicts and new_cycles < cycles and extra <= spare_bytes:
                is_explicit = not isinstance(encoding, SwizzledSharedEncoding | PaddedSharedEncoding)
                rank = new_conflicts > 0, new_cycles, is_explicit, extra
                suggestion = Suggestion(self.allocation, encoding, accesses, extra, bool(self.uses.tdm))
                ranked.append((rank, suggestion))
        return min(ranked, key=lambda each: each[0])[1] if ranked else None

    def _is_worse(self, new: LdsAccess, old: LdsAccess) -> bool:
        return not new.is_aligned or conflict_cycles(new, self.target) > conflict_cycles(old, self.target)

    def _cost(self, accesses: dict[Operation, LdsAccess]) -> tuple[int, int]:
        conflicts = sum(conflict_cycles(access, self.target) for access in accesses.values())
        return conflicts, conflicts + sum(group_count(access, self.target) for access in accesses.values())

    def _bytes(self, layout: SharedLayout) -> int:
        return layout.footprint(stages_of(self.memdesc)) * layout.num_partitions * self.element_bytes

    def _through(self, view: SharedLayout, layout: SharedLayout) -> SharedLayout:
        """What a view of the buffer becomes if the buffer has `layout`."""
        offset, partition = (
            _renamed(bases, self.layout, view) for bases in (layout.offset, layout.partition)
        )
        return replace(view, offset=offset, partition=partition, padding=layout.padding)

    def _plan_accesses(self, layout: SharedLayout) -> dict[Operation, LdsAccess]:
        bits = 8 * self.element_bytes
        return {
            op: plan_access(use.layout, self._through(view, layout), bits, self.target, use.is_load)
            for op, (use, view) in self.uses.local.items()
        }

    def _suits_copies(self, layout: SharedLayout) -> bool:
        plans = (
            (old, plan_transfer(replace(old.transfer, shared=self._through(old.transfer.shared, layout))))
            for old in self.uses.copies
        )
        return all(new.is_legal and new.bits >= old.bits for old, new in plans) and all(
            self._suits_tdm(op, view, layout) for op, view in self.uses.tdm
        )

    def _suits_tdm(self, op: Operation, view: SharedLayout, layout: SharedLayout) -> bool:
        """TDM cannot swizzle, and has one gap. Only a block load may have it elsewhere than after a row."""
        if layout.offset != self.layout.offset or len(layout.padding) > 1:
            return False
        has_whole_rows = view.view_shape[1:] == view.shape[1:]
        if not has_whole_rows or not layout.padding:
            return has_whole_rows
        ((interval, amount),) = layout.padding
        is_block_load = isinstance(
            op, amdg.AsyncTDMCopyGlobalToLocalOp | amdg.AsyncTDMFusedCopyGlobalToLocalOp
        )
        gap = Gap(interval * self.element_bytes, amount * self.element_bytes)
        return gap.fits_descriptor and (is_block_load or interval == view.shape[-1])

    def _encodings(self) -> Iterator[SharedEncoding]:
        encoding = self.memdesc.layout
        if isinstance(encoding, PartitionedSharedEncoding):
            shape = list(self.layout.shape)
            shape[encoding.partition_dim] //= encoding.num_partitions * encoding.num_groups
            for piece in self._recipes(encoding.partition_layout, tuple(shape)):
                yield replace(encoding, partition_layout=piece)
            return
        yield from self._recipes(encoding, self.layout.shape)
        uses = [
            use._replace(layout=use.layout.mapped(self.layout.shape, partial(self._own, view=view)))
            for use, view in self.uses.local.values()
            if view.view_shape == view.shape
        ]
        if uses and not self.layout.block:
            yield shared_linear_encoding(choose_shared_layout(uses, 8 * self.element_bytes, self.target))

    def _own(self, index: int, view: SharedLayout) -> int:
        return _renamed((index,), view, self.layout)[0]

    def _recipes(self, encoding: SharedEncoding, shape: tuple[int, ...]) -> Iterator[SharedEncoding]:
        """Swizzles, then paddings, in the buffer's order and then with its two fastest dimensions swapped."""
        order, size = self.layout.order, self.element_bytes
        orders = dict.fromkeys([order, (*order[1::-1], *order[2:])])
        vectors = reversed(identity(log2(max(WIDEST_ACCESS_BITS // 8 // size, 1)) + 3))
        # First, since TDM refuses a swizzle even where it moves nothing.
        yield from (SwizzledSharedEncoding(1, 1, 1, order, encoding.cga_layout) for order in orders)
        for order, vec, max_phase, per_phase in product(orders, vectors, _PHASES[1:], _PHASES):
            if vec * max_phase <= shape[order[0]]:
                yield SwizzledSharedEncoding(vec, per_phase, max_phase, order, encoding.cga_layout)
        for interval, amount in product(_PAD_INTERVAL_BYTES, _PAD_BYTES):
            if size <= amount <= interval:
                pair = (interval // size,), (amount // size,)
                if isinstance(encoding, PaddedSharedEncoding):
                    yield replace(encoding, intervals=pair[0], paddings=pair[1])
                for order in orders:
                    yield PaddedSharedEncoding.identity(*pair, order, shape, encoding.cga_layout)


def in_gluon(encoding: SharedEncoding) -> str:
    """The expression that makes the layout in a Gluon kernel."""

    def call(name: str, *arguments: object) -> str:
        return f"{name}({', '.join(str(_lists(each)) for each in arguments if each != ())})"

    match encoding:
        case SwizzledSharedEncoding(vec, per_phase, max_phase, order, cga_layout):
            return call("gl.SwizzledSharedLayout", vec, per_phase, max_phase, order, cga_layout)
        case PaddedSharedEncoding(intervals, paddings, offset):
            pairs, shape, order = tuple(zip(intervals, paddings)), encoding.shape, encoding.order
            if encoding == encoding.identity(intervals, paddings, order, shape, encoding.cga_layout):
                return call(
                    "gl.PaddedSharedLayout.with_identity_for", pairs, shape, order, encoding.cga_layout
                )
            return call("gl.PaddedSharedLayout", pairs, offset, _lists(encoding.cga_layout), shape)
        case PartitionedSharedEncoding(partitions, groups, dim, piece):
            return call("gl.amd.gfx1250.PartitionedSharedLayout", partitions, groups, dim, in_gluon(piece))
    return call("gl.SharedLinearLayout", encoding.offset, encoding.block)


def _lists(value: object) -> object:
    return [_lists(each) for each in value] if isinstance(value, tuple) else value
