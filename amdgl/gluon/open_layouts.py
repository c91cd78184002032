"""Decides the layouts that a kernel left open: `AutoLayout` and `CoalescedLayout`.

Such tensors are built without encodings. An encoding then spreads over all that must share it: first
from each `set_auto_layout`, then from the best layout of each load and store, and last from a default.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from amdgl.analysis.axis import AxisAnalysis
from amdgl.analysis.flow import is_region_branch
from amdgl.analysis.layout.constraints import Constraint, constraints_of
from amdgl.analysis.layout.inference import blocked_encoding, operand_encoding, result_encoding
from amdgl.dialects import arith, tt, ttg
from amdgl.dialects.attributes import number_attr
from amdgl.dialects.op import InfersLayouts
from amdgl.dialects.queries import error, num_ctas_of, num_warps_of, walk, warp_size_of
from amdgl.dialects.traits import OwnLayouts, SameLayout, trait_of
from amdgl.dialects.types import encoding_of, is_tensor, shape_of, with_encoding
from amdgl.layouts import distributed_layout, register_mapping
from amdgl.layouts.encodings import BlockedEncoding, DistributedEncoding
from amdgl.transforms.optimize.coalesce import coalesced_encodings


def _is_open(value: SSAValue) -> bool:
    return is_tensor(value.type) and encoding_of(value.type) is None


def _constraints(op: Any) -> list[Constraint]:
    """In Gluon, the tensors of most ops share one layout."""
    trait = None if isinstance(op, InfersLayouts) else trait_of(op, SameLayout)
    if is_region_branch(op) or isinstance(trait, OwnLayouts) or (trait and trait.groups):
        return [each for each in constraints_of(op) if any(map(_is_open, each.members))]
    uses = [(op, index) for index, operand in enumerate(op.operands) if _is_open(operand)]
    values = [each for each in op.results if _is_open(each)]
    if isinstance(op, ttg.ConvertLayoutOp):
        return [Constraint(op, [], values)]
    return [] if isinstance(op, ModuleOp) or op.is_terminator else [Constraint(op, uses, values)]


class _Resolver:
    def __init__(self, module: ModuleOp) -> None:
        self.constraints = [each for op in walk(module) for each in _constraints(op) if each.members]
        self.constraints_on: dict[SSAValue, list[Constraint]] = defaultdict(list)
        for constraint in self.constraints:
            for value in constraint.members:
                self.constraints_on[value].append(constraint)
        self.decided: dict[SSAValue, DistributedEncoding] = {}

    def spread(self, start: SSAValue, chosen: DistributedEncoding | None) -> None:
        pending = [(start, chosen)]
        for value, encoding in pending:
            if encoding is not None and value not in self.decided:
                self.decided[value] = encoding
                pending += self._neighbours(value, encoding)

    def _neighbours(
        self, value: SSAValue, encoding: DistributedEncoding
    ) -> Iterator[tuple[SSAValue, DistributedEncoding | None]]:
        for constraint in self.constraints_on[value]:
            is_result = value in constraint.values
            near = constraint.values if is_result else constraint.operands
            far = constraint.operands if is_result else constraint.values
            yield from ((each, encoding) for each in near)
            if far:
                across = (operand_encoding if is_result else result_encoding)(constraint.op, encoding)
                yield from ((each, across) for each in far)

    def pin(self, op: ttg.ConvertLayoutOp) -> None:
        wanted, shape = encoding_of(op.result.type), shape_of(op.src.type)
        if not isinstance(wanted, DistributedEncoding):
            constraint = Constraint(op, [(op, 0)], [op.result])
            for value in (op.src, op.result):
                self.constraints_on[value].append(constraint)
            return
        self.spread(op.src, wanted)
        held = distributed_layout(self.decided[op.src], shape)
        if register_mapping(held, distributed_layout(wanted, shape)) is None:
            raise error(
                op, "this gives an AutoLayout tensor a second layout; use convert_layout for one of the two"
            )

    def apply(self) -> None:
        """Retype every value, and convert an operand whose layout was decided by another of its uses."""
        for constraint in self.constraints:
            leader = self.decided[constraint.leader]
            for op, index in constraint.uses:
                given = self.decided[op.operands[index]]
                if constraint.values and result_encoding(constraint.op, given) != leader:
                    _convert(op, index, operand_encoding(constraint.op, leader))
                elif not constraint.values and given != leader:
                    _convert(op, index, leader)
        for value, encoding in self.decided.items():
            retyped = Rewriter.replace_value_with_new_type(value, with_encoding(value.type, encoding))
            if isinstance(maker := retyped.owner, arith.ConstantOp):
                maker.value = number_attr(maker.value, retyped.type)


def _convert(op: Operation, index: int, encoding: DistributedEncoding | None) -> None:
    if encoding is None:
        raise error(
            op,
            f"{op.name} cannot give the layout that its AutoLayout result is asked for; use convert_layout",
        )
    operand = op.operands[index]
    conversion = ttg.ConvertLayoutOp(operand, with_encoding(operand.type, encoding), location=op.location)
    Rewriter.insert_op(conversion, InsertPoint.before(op))
    op.operands[index] = conversion.result


def _in_cluster(encoding: BlockedEncoding, op: Operation) -> BlockedEncoding:
    """Every workgroup of a cluster holds the whole tensor."""
    return replace(encoding, cga_layout=((0,) * encoding.rank,) * (num_ctas_of(op).bit_length() - 1))


def resolve_layouts(module: ModuleOp, pins: list[Any]) -> None:
    resolver = _Resolver(module)
    for op in sorted(pins, key=lambda each: not _is_open(each.result)):
        if module.is_ancestor(op):
            resolver.pin(op)
    accesses = [op for op in walk(module) if isinstance(op, tt.LoadOp | tt.StoreOp) and _is_open(op.ptr)]
    if undecided := [op for op in accesses if op.ptr not in resolver.decided]:
        for access, encoding in coalesced_encodings(AxisAnalysis(module), undecided).items():
            resolver.spread(access.operands[0], _in_cluster(encoding, access))
    for value in sorted(resolver.constraints_on, key=lambda each: -len(shape_of(each.type))):
        if value not in resolver.decided:
            op = resolver.constraints_on[value][0].op
            default = blocked_encoding(shape_of(value.type), warp_size_of(op), num_warps_of(op))
            resolver.spread(value, _in_cluster(default, op))
    resolver.apply()
