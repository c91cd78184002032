"""What an op's lowering works with, and the table of lowerings by op type.

Every value of the IR becomes a flat list of LLVM values: one for each register of a tensor's layout,
one for a scalar, none for a token.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from amdgl.analysis.axis import AxisAnalysis
from amdgl.analysis.lds.reuse import first_users
from amdgl.analysis.lds.scratch import offsets_of
from amdgl.diagnostics import CompileError
from amdgl.dialects.queries import error, layout_of, location_of, num_ctas_of, num_warps_of
from amdgl.dialects.types import AsyncTokenType, is_tensor
from amdgl.layouts import DistributedLayout
from amdgl.lowering.builder import Builder
from amdgl.lowering.builder.emitter import Label
from amdgl.lowering.builder.integers import Operand
from amdgl.lowering.builder.line_table import FunctionLines
from amdgl.lowering.builder.values import I16, I32, VOID, Instruction, Value
from amdgl.runtime.kernel import Message
from amdgl.targets import Target

Lowering = TypeVar("Lowering", bound=Callable[["Context", Any], None])

_LOWERINGS: dict[type[Operation], Callable[["Context", Any], None]] = {}


def lowers(*op_types: type[Operation]) -> Callable[[Lowering], Lowering]:
    """Register `function(ctx, op)` as the lowering of these ops. It binds each result but a token."""

    def register(function: Lowering) -> Lowering:
        _LOWERINGS.update(dict.fromkeys(op_types, function))
        return function

    return register


def lowerings() -> Mapping[type[Operation], Callable[..., None]]:
    return _LOWERINGS


@dataclass(frozen=True)
class WarpGroup:
    """The warps that run a region together: the workgroup, or one partition of it."""

    first_warp: int
    num_warps: int
    meet: Callable[[], object] | None = None
    """Emits the group's barrier instruction, if that is not the workgroup's."""


class Motion(NamedTuple):
    """An integer as what it was on a loop's first trip, plus a scalar."""

    start: Value
    distance: Value
    loop: Operation
    pace: int
    """What each trip adds to the distance, which starts at zero."""


class Context:
    """The lowering of one function."""

    def __init__(
        self, function: Operation, build: Builder, target: Target, axis: AxisAnalysis, lines: FunctionLines
    ) -> None:
        self.build = build
        self.target = target
        self.axis = axis
        self.num_ctas = num_ctas_of(function)
        self.group = WarpGroup(0, num_warps_of(function))
        self.total_warps = self.group.num_warps
        """The warps of the workgroup, those of all partitions included."""
        self.messages: list[Message] = []
        """The texts of the module's prints and asserts, which its code names by number."""
        self.has_assembler = False
        """Whether the code generator takes inline assembly."""
        self.llvm_version = 0
        self.motions: dict[Value, Motion] = {}
        self.interleaves = False
        """Whether loops with matrix instructions will be scheduled."""
        self.labels: dict[Block, Label] = {}
        self.lds_barriers: dict[Instruction, int] = {}
        """The first instruction of each barrier that orders only LDS, and how many it has."""
        self.copy_waits: dict[Instruction, int] = {}
        """How many instructions each wait for async copies leaves in flight."""
        self._function, self._lines = function, lines
        self._values: dict[SSAValue, list[Value]] = {}

    @cached_property
    def first_users_of_lds(self) -> set[Operation]:
        return first_users(self._function)

    def __getitem__(self, value: SSAValue) -> list[Value]:
        return self._values[value]

    def __setitem__(self, value: SSAValue, lowered: Sequence[Value]) -> None:
        self._values[value] = list(lowered)

    def scalar(self, value: SSAValue) -> Value:
        (only,) = self._values[value]
        return only

    def flatten(self, values: Sequence[SSAValue]) -> list[Value]:
        return [part for value in values for part in self._values[value]]

    def lower(self, op: Operation) -> None:
        lowering = _LOWERINGS.get(type(op))
        if lowering is None:
            raise error(op, f"'{op.name}' has no lowering for {self.target.name}")
        outer, location = self.build.debug_location, location_of(op)
        self.build.debug_location = self._lines.suffix(location)
        try:
            lowering(self, op)
        except CompileError as problem:
            problem.location = problem.location or location
            raise
        self.build.debug_location = outer
        for result in op.results:
            if type(result.type) is AsyncTokenType:
                self._values[result] = []

    def lower_body(self, block: Block) -> Sequence[SSAValue]:
        """Lower all of a block but its terminator, and give the terminator's operands."""
        *body, terminator = block.ops
        for op in body:
            self.lower(op)
        return terminator.operands

    def inline(self, region: Region, arguments: Sequence[Value]) -> list[Value]:
        """Evaluate a region of scalars, such as a combiner, here."""
        if len(region.blocks) != 1:
            raise CompileError("a region that is evaluated for each element must have one block")
        for argument, value in zip(region.block.args, arguments, strict=True):
            self._values[argument] = [value]
        return self.flatten(self.lower_body(region.block))

    def require(self, supported: bool, op: Operation) -> None:
        """Refuse an op that needs hardware which the target lacks."""
        if not supported:
            raise error(op, f"'{op.name}' needs hardware that {self.target.name} does not have")

    def _hardware_id(self, name: str, count: int) -> Value:
        if count == 1:
            return self.build.i32(0)
        number = self.build.intrinsic(f"llvm.amdgcn.{name}", I32, pure=True)
        number.possible_bits = (1 << (count - 1).bit_length()) - 1
        return number

    def _within_group(self, number: Value, per_warp: int) -> Value:
        first, count = self.group.first_warp * per_warp, self.group.num_warps * per_warp
        return self.build.and_(self.build.sub(number, first % count), count - 1)

    @property
    def workgroup_thread(self) -> Value:
        return self._hardware_id("workitem.id.x", self.total_warps * self.target.wave_size)

    @property
    def workgroup_warp(self) -> Value:
        """The wave's number in the workgroup, in a scalar register."""
        if self.target.has_wave_id or self.total_warps == 1:
            return self._hardware_id("wave.id", self.total_warps)
        first = self.build.intrinsic("llvm.amdgcn.readfirstlane", I32, self.workgroup_thread, pure=True)
        first.possible_bits = self.workgroup_thread.possible_bits
        return self.build.udiv(first, self.target.wave_size)

    @property
    def thread(self) -> Value:
        """The thread's number in its warp group."""
        return self._within_group(self.workgroup_thread, self.target.wave_size)

    @property
    def lane(self) -> Value:
        return self.build.and_(self.workgroup_thread, self.target.wave_size - 1)

    @property
    def warp(self) -> Value:
        """The wave's number in its warp group, in a scalar register."""
        return self._within_group(self.workgroup_warp, 1)

    @property
    def cta(self) -> Value:
        """The workgroup's number in its cluster."""
        return self._hardware_id("cluster.workgroup.id.x", self.num_ctas)

    def apply(self, bases: Sequence[int], number: Value) -> Value:
        """The XOR of the bases that the bits of `number` select. Bits that move equally far share a shift."""
        moves: dict[int, int] = defaultdict(int)
        for source, basis in enumerate(bases):
            for bit in range(basis.bit_length()):
                if basis >> bit & 1:
                    moves[bit - source] |= 1 << source
        result = self.build.i32(0)
        for distance, mask in sorted(moves.items()):
            bits = self.build.and_(number, mask)
            moved = self.build.shl(bits, distance) if distance >= 0 else self.build.lshr(bits, -distance)
            result = self.build.xor(result, moved)
        return result

    def apply_to_thread(self, bases: Sequence[int]) -> Value:
        """`apply` to the thread's number in its cluster, for bases in the order of `layout.thread`."""
        local = (self.group.num_warps * self.target.wave_size).bit_length() - 1
        return self.build.xor(self.apply(bases[:local], self.thread), self.apply(bases[local:], self.cta))

    def coordinates(self, layout: DistributedLayout, dim: int) -> list[Value]:
        """For each register, the coordinate of its element along `dim`."""
        base = self.apply_to_thread(layout.along(layout.thread, dim))
        steps = layout.along(layout.register_indices, dim)
        distinct = {step: self.build.xor(base, step) for step in dict.fromkeys(steps)}
        return [distinct[step] for step in steps]

    def element_indices(self, type: Attribute) -> list[Value]:
        """For each register of a tensor, the row-major index of its element. A scalar's is 0."""
        if not is_tensor(type):
            return [self.build.i32(0)]
        layout = layout_of(type)
        first = self.apply_to_thread(layout.thread)
        return [self.build.xor(first, index) for index in layout.register_indices]

    def repeats(self, type: Attribute) -> tuple[int, int, int]:
        """The lane, warp and CTA bits in which threads hold the same elements. All hold a scalar."""
        if is_tensor(type):
            return layout_of(type).repeats
        return self.target.wave_size - 1, self.group.num_warps - 1, self.num_ctas - 1

    def is_first(self, lane_bits: int = 0, warp_bits: int = 0, cta_bits: int = 0) -> Value:
        """Whether those bits of the thread's numbers are zero: `is_first(*layout.repeats)`, for instance."""
        build = self.build
        if lane_bits:
            local = build.and_(self.thread, lane_bits | warp_bits * self.target.wave_size)
        else:
            local = build.and_(self.warp, warp_bits)
        return build.icmp("eq", build.or_(local, build.and_(self.cta, cta_bits)), 0)

    def scratch(self, op: Operation) -> Value:
        """The LDS byte address that the allocator gave to the op: its scratch, or its buffer."""
        return self.build.i32(offsets_of(op)[0])

    def lds_pointer(self, address: Operand) -> Value:
        return self.build.lds_pointer(address)

    def drain_lds(self, leaving: int = 0) -> None:
        """Wait for the wave's own LDS reads and writes, but for the latest `leaving`."""
        if self.target.has_split_counters:
            self.build.intrinsic("llvm.amdgcn.s.wait.dscnt", VOID, self.build.const(I16, leaving))
        else:
            self.wait_counters(lds=leaving)

    def drain_global(self) -> None:
        """Wait until no wave of the workgroup can overtake this one's global accesses, copies aside."""
        self.build.pin_loads()
        if self.target.has_split_counters:
            for counter in ("loadcnt", "storecnt", "kmcnt"):
                self.build.intrinsic(f"llvm.amdgcn.s.wait.{counter}", VOID, self.build.const(I16, 0))
        elif self.target.has_store_counter:
            self.drain_stores()
            self.wait_counters(memory=0, lds=0)
        else:
            # The workgroup's vector accesses go through one cache in order. Scalar loads count with LDS.
            self.wait_counters(lds=0)

    def drain_stores(self) -> None:
        """Where `s_waitcnt` has no field for the store counter, only a fence makes LLVM wait on it."""
        self.build.fence("release", "agent")

    def wait_counters(self, memory: int | None = None, lds: int | None = None) -> None:
        """`s_waitcnt`, on a target without split counters."""
        assert self.target.wait_fields
        self.build.intrinsic("llvm.amdgcn.s.waitcnt", VOID, self.target.wait_fields.encode(memory, lds))

    def await_copies(self, leaving: int) -> None:
        """Wait for the wave's async copies, but for its latest `leaving` instructions."""
        if self.target.has_split_counters:
            self.build.intrinsic("llvm.amdgcn.s.wait.asynccnt", VOID, self.build.const(I16, leaving))
        else:
            self.wait_counters(memory=leaving)
        self.copy_waits[self.build.block.instructions[-1]] = leaving

    def meet(self) -> None:
        """The warp group's bare barrier instruction, which orders no memory."""
        if self.group.meet:
            self.group.meet()
        else:
            self.build.intrinsic("llvm.amdgcn.s.barrier", VOID)
        self.build.pin_loads()

    @property
    def lds_scope(self) -> str:
        """Of a fence on LDS. With one counter for all loads, a workgroup's would await copies in flight."""
        return "workgroup" if self.target.has_store_counter else "wavefront"

    def barrier(self, orders_global: bool = False) -> None:
        """A barrier of the warp group that orders LDS accesses. It does not await async copies."""
        scope = "workgroup" if orders_global else self.lds_scope
        block, start = self.build.block, len(self.build.block.instructions)
        self.build.fence("release", scope, only_lds=not orders_global)
        self.drain_lds()  # LLVM 22 can lose the fence's own wait at the top of a loop.
        if orders_global and self.target.has_store_counter:
            self.drain_global()
        self.meet()
        self.build.fence("acquire", scope, only_lds=not orders_global)
        if not orders_global and not self.group.meet:
            self.lds_barriers[block.instructions[start]] = len(block.instructions) - start

    def see_other_waves(self) -> None:
        """After a meeting: drop what the wave's cache holds, if other waves write through another."""
        if self.target.has_workgroup_processors:
            self.build.fence("acquire", "workgroup")

    @contextmanager
    def warp_group(self, **changes: Any) -> Iterator[None]:
        """Lower a region for other warps, or with another barrier; see `WarpGroup`."""
        outer, self.group = self.group, replace(self.group, **changes)
        yield
        self.group = outer
