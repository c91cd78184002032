"""Inline assembly. It needs a code generator that has an assembler."""

from collections.abc import Callable, Sequence
from itertools import count, islice

from amdgl.dialects import tt, ttg
from amdgl.dialects.queries import layout_of
from amdgl.gluon.builder import emit, require
from amdgl.gluon.language import _types as types
from amdgl.gluon.language._shared import shared_memory_descriptor
from amdgl.gluon.language._tensor import TensorLike, aligned, tensor, to_tensor
from amdgl.gluon.language._values import Tuple, builtin, unwrap

Names = tuple[tuple[str, ...], ...]
"""For each operand, the names of its registers, such as `$0`."""


@builtin
def inline_asm(
    asm: str | Callable[[Names, Names], str],
    constraints: str | Sequence[str] = "",
    args: Sequence[TensorLike | shared_memory_descriptor] = (),
    result_types: types.dtype | Sequence[types.dtype] = (),
    is_pure: bool = False,
) -> tensor | Tuple:
    """Run assembly once in each thread, with an operand for each register. A buffer gives its LDS address.

    `asm` may be a function from the names of the outputs and of the inputs to the text. `constraints` may
    have one entry for each result and argument, which then holds for all its registers.
    """
    outputs = _listed(result_types)
    inputs = [each if isinstance(each, shared_memory_descriptor) else to_tensor(each) for each in args]
    require(
        not is_pure or all(isinstance(each, tensor) for each in inputs),
        "assembly that takes shared memory cannot be pure",
    )
    sizes = [_registers_of(type) for type in (*outputs, *(each.type for each in inputs))]
    if callable(asm):
        numbers = count()
        names = tuple(tuple(f"${number}" for number in islice(numbers, size)) for size in sizes)
        asm = unwrap(asm(names[: len(outputs)], names[len(outputs) :]))
    if not isinstance(constraints, str):
        require(len(constraints) == len(sizes), "give one constraint for each result and each argument")
        constraints = ",".join(unwrap(each) for each, size in zip(constraints, sizes) for _ in range(size))
    require(isinstance(asm, str), "the assembly must be a string, or a function that gives one")
    handles, returned = [each.handle for each in inputs], [each.to_ir() for each in outputs]
    op = emit(ttg.InlineAsmOp(handles, returned, str(asm), constraints, bool(is_pure)))
    results = Tuple(map(tensor, op.results, outputs))
    return results[0] if isinstance(result_types, types.dtype) else results


@builtin
def inline_asm_elementwise(
    asm: str,
    constraints: str,
    args: Sequence[TensorLike],
    dtype: types.dtype | Sequence[types.dtype],
    is_pure: bool,
    pack: int,
) -> tensor | Tuple:
    """Run assembly on `pack` elements at a time. Elements of under 32 bits share a register."""
    inputs = aligned(*map(to_tensor, args))
    outputs = [inputs[0].type.with_element_ty(each) if inputs else each for each in _listed(dtype)]
    handles, returned = [each.handle for each in inputs], [each.to_ir() for each in outputs]
    op = emit(tt.ElementwiseInlineAsmOp(handles, returned, asm, constraints, bool(is_pure), pack))
    results = Tuple(map(tensor, op.results, outputs))
    return results[0] if isinstance(dtype, types.dtype) else results


def _listed(given: types.dtype | Sequence[types.dtype]) -> list[types.dtype]:
    listed = [unwrap(each) for each in (given if isinstance(given, Sequence) else [given])]
    require(all(isinstance(each, types.dtype) for each in listed), f"{given!r} is not a type of result")
    return listed


def _registers_of(type: object) -> int:
    if not isinstance(type, types.distributed_type):
        return 1
    require(type.layout.encoding, "inline_asm needs tensors with explicit layouts")
    return layout_of(type.to_ir()).num_registers
