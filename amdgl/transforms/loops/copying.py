"""Builds the body of a new loop from the ops of old ones."""

from collections.abc import Iterable, Sequence

from xdsl.ir import Attribute, Block, Operation, SSAValue

from amdgl.dialects import arith, scf


class Copier:
    """Adds ops to a block that no op holds yet. `values` says what stands for each old value there."""

    def __init__(self, types: Sequence[Attribute] = (), outer: "Copier | None" = None) -> None:
        self.block = Block(arg_types=types)
        self.values: dict[SSAValue, SSAValue] = dict(outer.values) if outer else {}

    def add(self, op: Operation) -> SSAValue:
        self.block.add_op(op)
        return op.results[0]

    def bind(self, old: Iterable[SSAValue], new: Iterable[SSAValue]) -> None:
        self.values.update(zip(old, new, strict=True))

    def find(self, old: Iterable[SSAValue]) -> list[SSAValue]:
        return [self.values.get(value, value) for value in old]

    def copy(self, ops: Iterable[Operation]) -> None:
        self.block.add_ops(op.clone(self.values) for op in ops)

    def yielding(self, values: Sequence[SSAValue]) -> Block:
        self.block.add_op(scf.YieldOp(values))
        return self.block

    def count_trips(self, loop: scf.ForOp) -> SSAValue:
        """As an unsigned number of the counter's type. No step of this overflows."""
        lower, upper, type = loop.lower_bound, loop.upper_bound, loop.step.type
        zero, one = (self.add(arith.ConstantOp(number, type)) for number in (0, 1))
        runs = self.add(arith.CmpIOp("ult" if loop.unsigned_cmp else "slt", lower, upper))
        reach = self.add(arith.SubIOp(self.add(arith.SubIOp(upper, lower)), one))
        trips = self.add(arith.AddIOp(self.add(arith.DivUIOp(reach, loop.step)), one))
        return self.add(arith.SelectOp(runs, trips, zero))

    def take_ops(self) -> list[Operation]:
        return [self.block.detach_op(op) for op in list(self.block.ops)]
