"""Changes the number of workgroups that run one program, and every layout with it."""

from collections.abc import Callable

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, SSAValue

from amdgl.analysis.flow import values_in
from amdgl.analysis.plans.cluster import obstacle_in
from amdgl.dialects.attributes import integer_attr
from amdgl.dialects.queries import functions_of, num_ctas_of
from amdgl.dialects.types import encoding_of, with_layout
from amdgl.layouts import LayoutError
from amdgl.layouts.encodings import Encoding
from amdgl.transforms.base import rewrite_each
from amdgl.transforms.editing import UpdateSignature, set_types


def try_resizing(module: ModuleOp, num_ctas: int, change: Callable[[SSAValue, Encoding], Encoding]) -> bool:
    """Give each value its changed encoding. If the kernel cannot run so, leave it as it was."""
    before = {value: value.type for value in values_in(module) if encoding_of(value.type)}
    try:
        after = {
            value: with_layout(type, change(value, encoding))
            for value, type in before.items()
            if (encoding := encoding_of(type))
        }
    except LayoutError:
        return False
    count = num_ctas_of(module)
    _set(module, num_ctas, after)
    if obstacle_in(module) is None:
        return True
    _set(module, count, before)
    return False


def _set(module: ModuleOp, num_ctas: int, types: dict[SSAValue, Attribute]) -> None:
    set_types(types)
    for function in functions_of(module):
        if holder := function.parent_op():
            holder.attributes["ttg.num-ctas"] = integer_attr(num_ctas)
    rewrite_each((each for each in functions_of(module) if each.body.blocks), UpdateSignature())
