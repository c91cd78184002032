"""Gives every tensor descriptor a shared encoding.

Descriptors that control flow, a select, a call or an update can turn into one another must keep one type,
so they form a group, and the group's accesses decide its encoding together.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.utils.disjoint_set import DisjointSet

from amdgl.analysis.flow import Flow, values_in
from amdgl.analysis.layout.descriptor_padding import (
    cga_layout_of,
    moved_tensor,
    row_major_encoding,
    searched_padding,
    usual_padding,
)
from amdgl.dialects import amdg, tt
from amdgl.dialects.queries import functions_of, num_ctas_of
from amdgl.dialects.types import TensorDescType, element_type, encoding_of, shape_of
from amdgl.layouts.algebra import identity, log2
from amdgl.layouts.encodings import Points, SharedEncoding
from amdgl.transforms.base import Pass, rewrite_each
from amdgl.transforms.editing import UpdateSignature, set_types


@dataclass(frozen=True)
class OptimizeDescriptorEncoding(Pass):
    """Chooses how each tensor descriptor's blocks are padded in LDS, from how they are used.

    By default it chooses what Triton chooses. With `search=true` it takes the padding with the fewest bank
    conflicts for the actual readers and writers, then the least LDS. An encoding that is given stays.
    """

    name = "tritonamdgpu-optimize-descriptor-encoding"

    search: bool = False

    def run(self, module: ModuleOp) -> None:
        functions = [function for function in functions_of(module) if function.body.blocks]
        for group in _groups(functions, Flow(module)):
            block = group[0].type
            encoding = self._encoding(group, num_ctas_of(functions[0]))
            chosen = TensorDescType(shape_of(block), element_type(block), encoding)
            set_types(dict.fromkeys(group, chosen))
        rewrite_each(functions, UpdateSignature())

    def _encoding(self, group: Sequence[SSAValue], num_ctas: int) -> SharedEncoding:
        users = (use.operation for descriptor in group for use in descriptor.uses)
        accesses = [user for user in users if isinstance(user, tt.DescriptorAccess)]
        block = group[0].type
        padding = (searched_padding if self.search else usual_padding)(accesses, block)
        return row_major_encoding(shape_of(block), padding, _cga_layout(accesses, num_ctas))


def _cga_layout(accesses: Sequence[Operation], num_ctas: int) -> Points:
    """How the accessed tensors are split across workgroups if they agree, else by the last dimension."""
    layouts = {cga_layout_of(moved_tensor(access).type) for access in accesses}
    return layouts.pop() if len(layouts) == 1 else tuple((step,) for step in identity(log2(num_ctas)))


def _lacks_encoding(value: SSAValue) -> bool:
    return isinstance(value.type, TensorDescType) and encoding_of(value.type) is None


def _groups(functions: Sequence[tt.FuncOp], flow: Flow) -> list[list[SSAValue]]:
    descriptors = [value for function in functions for value in values_in(function) if _lacks_encoding(value)]
    sets = DisjointSet(descriptors)
    for descriptor in descriptors:
        owner = descriptor.owner
        sources = (
            [owner.desc] if isinstance(owner, amdg.UpdateTensorDescriptorOp) else flow.choices(descriptor)
        )
        for source in filter(_lacks_encoding, sources):
            sets.union(source, descriptor)
    groups: dict[SSAValue, list[SSAValue]] = {}
    for descriptor in descriptors:
        groups.setdefault(sets.find(descriptor), []).append(descriptor)
    return list(groups.values())
