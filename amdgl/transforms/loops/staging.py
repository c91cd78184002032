"""Sends a scheduled loop's loads through rings of LDS buffers.

A copy starts before the oldest buffer has been read, so its ring has a buffer for each stage from the copy
to the read. A store from registers comes after that read and reuses the buffer, so its ring has one fewer,
at the price of a barrier. Beside copies it has as many as they do, and their barrier serves it too.
"""

from dataclasses import dataclass

from xdsl.dialects.builtin import i32
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from amdgl.analysis.axis import AxisAnalysis
from amdgl.analysis.flow import reachable
from amdgl.analysis.layout.inference import result_encoding
from amdgl.analysis.layout.readers import wanted_encodings
from amdgl.analysis.loop_schedule import Load, LoopBody, factors_of, passes_operand_on
from amdgl.dialects import amdg, arith, tt, ttg
from amdgl.dialects.queries import layout_of
from amdgl.dialects.types import (
    MemDescType,
    element_type,
    is_tensor,
    shape_of,
    tensor_encoding,
    tensor_type,
    with_encoding,
)
from amdgl.transforms.editing import add_carried, conversion, place_before, retype
from amdgl.transforms.loops.buffer_layout import Buffering, choose_buffering
from amdgl.transforms.loops.schedule import Schedule, Turn
from amdgl.transforms.optimize.convert_tensor_ops import buffer_type, start_transfer

Wait = amdg.AsyncTDMWait | ttg.AsyncWaitOp
_View = ttg.ConvertLayoutOp | tt.TransOp | tt.ReshapeOp


def stage_loads(schedule: Schedule, axis: AxisAnalysis, use_async_copy: bool) -> None:
    """Loads that are not a dot's operands stay in registers."""
    body, last = LoopBody(schedule.loop), schedule.last
    loads = [op for op in body.ops if isinstance(op, Load) and schedule.stages[op] < last]
    for load in loads:
        _read_without_allocation(load.result, schedule)
    operands = _operand_makers(LoopBody(schedule.loop))
    plans: dict[Load, Buffering] = {}
    for load in loads:
        stages = {schedule.stages.get(user) for user in schedule.users(load.result)}
        if stages != {last}:
            continue
        if isinstance(load, tt.DescriptorLoad):
            plans[load] = Buffering(buffer_type(load))
        elif load in operands and is_tensor(load.result.type):
            types = (with_encoding(load.result.type, each) for each in wanted_encodings(load.result))
            readers = tuple(dict.fromkeys(map(layout_of, types)))
            if plan := choose_buffering(load, readers, axis, use_async_copy):
                plans[load] = plan

    # With a stage to spare, a dot's operands also leave LDS an iteration early.
    reads_early = (
        bool(plans)
        and all(isinstance(load, tt.DescriptorLoad) and schedule.stages[load] < last - 1 for load in plans)
        and all(load in operands for load in plans)
        and all(isinstance(dot, tt.DotOp) for dot in body.dots)
    )
    if reads_early:
        schedule.turns.update(
            {op: Turn.COMPUTE_FROM_REGISTERS for op, at in schedule.stages.items() if at == last}
        )
    rings = _Rings(schedule, last - reads_early, any(map(_is_copy, plans, plans.values())))
    for load, plan in plans.items():
        rings.add(load, plan)


def _read_without_allocation(tensor: SSAValue, schedule: Schedule) -> None:
    """Turn each `local_alloc` of the tensor that is only read back into layout conversions."""
    block, last = schedule.loop.body.block, schedule.last
    views = (ttg.MemDescTransOp, ttg.MemDescReshapeOp)

    def users(op: Operation) -> list[Operation]:
        is_buffer = isinstance(op, (ttg.LocalAllocOp, *views))
        return [use.operation for use in op.results[0].uses] if is_buffer else []

    for allocation in [user for user in schedule.users(tensor) if isinstance(user, ttg.LocalAllocOp)]:
        readers = list(reachable(users(allocation), users))
        if not all(isinstance(op, (ttg.LocalLoadOp, *views)) and op.parent is block for op in readers):
            continue
        held: dict[SSAValue, SSAValue] = {allocation.result: tensor}
        for op in readers:
            source, (result,) = held[op.operands[0]], op.results
            plain: Operation
            if isinstance(op, ttg.LocalLoadOp):
                plain = ttg.ConvertLayoutOp(source, result.type)
                schedule.rewriter.replace_all_uses_with(result, plain.result)
            else:
                type = tensor_type(shape_of(result.type), element_type(source.type))
                if isinstance(op, ttg.MemDescTransOp):
                    plain = tt.TransOp(source, op.order, type)
                else:
                    plain = tt.ReshapeOp(source, result=type)
                encoding = result_encoding(plain, tensor_encoding(source.type))
                retype(plain.results[0], with_encoding(type, encoding))
            held[result] = schedule.add(plain, op, last, Turn.COMPUTE).results[0]
        for op in (*reversed(readers), allocation):
            schedule.rewriter.erase(op)


def _operand_makers(body: LoopBody) -> dict[Operation, None]:
    """The ops whose results dots multiply, as they are or after work that involves no other dot."""
    after_dot: set[Operation] = set()
    for op in body.ops:
        if isinstance(op, tt.Dot) or not after_dot.isdisjoint(body.makers(op.operands)):
            after_dot.add(op)

    def sources(op: Operation) -> list[Operation]:
        return body.makers(op.operands) if passes_operand_on(op) and op not in after_dot else []

    return reachable(body.makers(factor for dot in body.dots for factor in factors_of(dot)), sources)


@dataclass
class _Rings:
    schedule: Schedule
    read_stage: int
    has_copies: bool

    def __post_init__(self) -> None:
        self._slots: dict[tuple[int, int], SSAValue] = {}
        self._waits: dict[type, Operation] = {}

    def add(self, load: Load, plan: Buffering) -> None:
        """Replace a load by the filling of a buffer and, some stages later, its reading."""
        schedule, stage = self.schedule, self.schedule.stages[load]
        buffer = self._buffer(load, plan.buffer, self.read_stage - stage + self.has_copies)
        read = ttg.LocalLoadOp(buffer, load.result.type, location=load.location)
        schedule.add(read, self._place_to_read(load), self.read_stage, Turn.COMPUTE)
        schedule.rewriter.replace_all_uses_with(load.result, read.result)
        readers: list[Operation] = [read]
        for view in reachable(readers, self._views_of):
            schedule.stages[view], schedule.turns[view] = self.read_stage, Turn.COMPUTE
        if not _is_copy(load, plan):
            schedule.add(
                ttg.LocalStoreOp(load.result, buffer, location=load.location), read, stage, Turn.STORE
            )
            return
        ops = _start_copy(load, buffer, plan)
        for op in ops:
            schedule.add(op, load, stage, Turn.COPY)
        kind = amdg.AsyncTDMWait if isinstance(load, tt.DescriptorLoad) else ttg.AsyncWaitOp
        read.token = self._await(kind, ops[-1].results[0])
        schedule.rewriter.erase(load)

    def _place_to_read(self, load: Load) -> Operation:
        """An operand of a later dot is read late, so that it holds no registers during an earlier one."""
        user, ops = self.schedule.users(load.result)[0], LoopBody(self.schedule.loop).ops
        between = ops[ops.index(load) : ops.index(user)]
        return user if any(isinstance(op, tt.Dot) for op in between) else ops[ops.index(load) + 1]

    def _views_of(self, op: Operation) -> list[Operation]:
        return [user for user in self.schedule.users(op.results[0]) if isinstance(user, _View)]

    def _buffer(self, load: Operation, type: MemDescType, count: int) -> SSAValue:
        """This iteration's buffer of a new ring."""
        loop, stage = self.schedule.loop, self.schedule.stages[load]
        ring_type = MemDescType((count, *type.shape), type.element_type, type.encoding)
        allocation = ttg.LocalAllocOp(result=ring_type)
        ring = place_before(self.schedule.rewriter, loop, allocation)
        allocation.location = load.location
        self.schedule.rewriter.insert(
            ttg.LocalDeallocOp(ring, location=load.location), InsertPoint.after(loop)
        )
        if (count, stage) not in self._slots:
            self._slots[count, stage] = self._count_round(count, load)
        view = ttg.MemDescIndexOp(ring, self._slots[count, stage], type)
        return self.schedule.add(view, load, stage, Turn.LOAD).result

    def _count_round(self, count: int, load: Operation) -> SSAValue:
        """The iteration's number modulo `count`."""
        schedule, loop = self.schedule, self.schedule.loop

        def constant(number: int) -> SSAValue:
            return place_before(self.schedule.rewriter, loop, arith.ConstantOp(number, i32))

        def add(op: Operation) -> SSAValue:
            return schedule.add(op, load, schedule.stages[load], Turn.LOAD).results[0]

        if count == 1:
            return constant(0)
        following = add(arith.AddIOp(add_carried(loop, constant(-1)), constant(1)))
        slot = add(
            arith.SelectOp(add(arith.CmpIOp("slt", following, constant(count))), following, constant(0))
        )
        loop.yield_op.operands = [*loop.yield_op.operands, slot]
        return slot

    def _await(self, kind: type[Wait], token: SSAValue) -> SSAValue:
        """One wait serves all copies of a kind."""
        if kind not in self._waits:
            end = self.schedule.loop.yield_op
            self._waits[kind] = self.schedule.add(kind(num=0), end, self.read_stage, Turn.WAIT)
        wait = self._waits[kind]
        wait.operands = [*wait.operands, token]
        return wait.results[0]


def _is_copy(load: Operation, plan: Buffering) -> bool:
    return isinstance(load, tt.DescriptorLoad) or plan.copy_encoding is not None


def _start_copy(load: Load, buffer: SSAValue, plan: Buffering) -> list[Operation]:
    """New ops, of which the last gives the token to wait for."""
    if isinstance(load, tt.DescriptorLoad):
        always = arith.ConstantOp(1, i32)
        return [always, *start_transfer(load, buffer, always.result)]
    encoding = plan.copy_encoding
    assert encoding is not None
    pointers = conversion(load.ptr, encoding)
    mask = conversion(load.mask, encoding) if load.mask else None
    other: Operation | None = conversion(load.other, encoding) if load.other else None
    if mask and not other:  # A load gives zeros there, but a copy would leave an older tile.
        other = arith.ConstantOp(0, with_encoding(load.result.type, encoding))
    copy = ttg.AsyncCopyGlobalToLocalOp(
        pointers, buffer, mask, other, cache_policy=load.cache_policy, contiguity=plan.copy_elements
    )
    return [*filter(None, (pointers, mask, other)), copy, ttg.AsyncCommitGroupOp([copy.token])]
