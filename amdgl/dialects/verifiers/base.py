"""How verifiers are written. One may rely on its op's declared field types, and on valid layouts.

A verifier raises `CompileError` without a location; `verify` adds that, and the op's name.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import TypeVar, get_args

from xdsl.ir import Attribute, Operation

from amdgl.diagnostics import CompileError
from amdgl.dialects.queries import layout_of
from amdgl.dialects.types import element_type, encoding_of, shape_of
from amdgl.layouts import DistributedLayout, register_mapping

Verifier = TypeVar("Verifier", bound=Callable[..., None])
Parent = TypeVar("Parent", bound=Operation)
VERIFIERS: defaultdict[type, list[Callable[..., None]]] = defaultdict(list)


def verifier(check: Verifier) -> Verifier:
    """Register a verifier for the op classes, and their subclasses, that its parameter is annotated with."""
    annotation = check.__annotations__["op"]
    for cls in get_args(annotation) or (annotation,):
        VERIFIERS[cls].append(check)
    return check


def parent_of(op: Operation, cls: type[Parent]) -> Parent:
    """The op around a terminator. Its `HasParent` trait has checked the class, unless it is detached."""
    parent = op.parent_op()
    if not isinstance(parent, cls):
        raise CompileError("it must stand inside another op")
    return parent


def require(condition: object, message: str) -> None:
    if not condition:
        raise CompileError(message)


def _show(value: object) -> str:
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_show, value))}]"
    return str(value)


def require_equal(what: str, actual: object, wanted: object) -> None:
    if actual is not wanted and actual != wanted:
        raise CompileError(f"{what} must be {_show(wanted)}, not {_show(actual)}")


def require_same_element(source: Attribute, result: Attribute) -> None:
    require_equal("the result's element type", element_type(result), element_type(source))


def require_axis(axis: int, of: Attribute) -> None:
    rank = len(shape_of(of))
    require(0 <= axis < rank, f"the axis is {axis}, but the rank is {rank}")


def require_permutation(order: tuple[int, ...], of: Attribute) -> None:
    rank = len(shape_of(of))
    require(
        sorted(order) == list(range(rank)), f"the order {list(order)} must be a permutation of 0..{rank - 1}"
    )


def have_layouts(*types: Attribute) -> bool:
    """Whether the tensors have encodings. Either all do, or none."""
    present = [encoding_of(each) is not None for each in types]
    require(all(present) or not any(present), "either all of its tensors have an encoding, or none")
    return all(present)


def require_in_place(moved: DistributedLayout, result: Attribute) -> None:
    """The result's layout is `moved`, up to the numbering of registers."""
    require(
        register_mapping(moved, layout_of(result)) is not None,
        "the result's layout needs elements to move between threads; add a ttg.convert_layout",
    )
