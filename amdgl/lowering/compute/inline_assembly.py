"""Users' inline assembly. Its text goes to the code generator as it is, and amdgl does not read it."""

from collections.abc import Sequence
from itertools import islice

from llvmlite import ir
from xdsl.ir import Attribute, SSAValue

from amdgl.dialects import tt, ttg
from amdgl.dialects.queries import error, layout_of
from amdgl.dialects.types import is_tensor
from amdgl.lowering.builder.values import I8, I32, VOID, Value, bits_of, quoted
from amdgl.lowering.context import Context, lowers
from amdgl.lowering.control_flow import bind, flat_types
from amdgl.lowering.memory.shared_memory import SharedView
from amdgl.lowering.types import scalar_type

_REGISTER_BITS = 32


@lowers(ttg.InlineAsmOp)
def lower_inline_assembly(ctx: Context, op: ttg.InlineAsmOp) -> None:
    inputs = [value for operand in op.args for value in _values_of(ctx, operand)]
    bind(ctx, op.results, _call(ctx, op, inputs, flat_types(op.result_types)))


def _values_of(ctx: Context, operand: SSAValue) -> list[Value]:
    """A memdesc stands for the address of its first element."""
    if isinstance(operand.type, ttg.MemDescType):
        return SharedView.of(ctx, operand).locate(ctx.build.i32(0), [0])
    return ctx[operand]


@lowers(tt.ElementwiseInlineAsmOp)
def lower_elementwise_assembly(ctx: Context, op: tt.ElementwiseInlineAsmOp) -> None:
    """One call for each `packed_element` distinct elements. The last of them fills up the last call."""
    build, pack = ctx.build, op.packed_element
    tensor = next(filter(is_tensor, (*op.result_types, *op.operand_types)), None)
    indices = layout_of(tensor).register_indices if tensor else [0]
    registers = list({index: register for register, index in enumerate(indices)}.values())
    outputs = [_register_types(result.type, pack) for result in op.results]
    computed: list[dict[int, Value]] = [{} for _ in op.results]
    for start in range(0, len(registers), pack):
        group = (registers[start : start + pack] + registers[-1:] * pack)[:pack]
        inputs = []
        for operand in op.args:
            elements = [ctx[operand][register if is_tensor(operand.type) else 0] for register in group]
            types = _register_types(operand.type, pack)
            share = pack // len(types)
            inputs += [build.pack(elements[at * share :][:share], type) for at, type in enumerate(types)]
        returned = iter(_call(ctx, op, inputs, [type for types in outputs for type in types]))
        for result, types, known in zip(op.results, outputs, computed):
            parts = [build.unpack(word, scalar_type(result.type)) for word in islice(returned, len(types))]
            for register, element in zip(group, (element for part in parts for element in part)):
                known.setdefault(indices[register], element)
    for result, known in zip(op.results, computed):
        ctx[result] = [known[index] for index in indices]


def _register_types(type: Attribute, pack: int) -> list[ir.Type]:
    """The operands that hold `pack` elements. Narrow elements share a register."""
    element = scalar_type(type)
    share = min(_REGISTER_BITS // bits_of(element), pack)
    return [element] * pack if share <= 1 else [ir.IntType(share * bits_of(element))] * (pack // share)


def _call(
    ctx: Context,
    op: ttg.InlineAsmOp | tt.ElementwiseInlineAsmOp,
    inputs: Sequence[Value],
    outputs: Sequence[ir.Type],
) -> list[Value]:
    _check(ctx, op, len(inputs), len(outputs))
    build = ctx.build
    # LLVM has no register for a lone byte.
    inputs = [build.zext(value, I32) if value.type == I8 else value for value in inputs]
    types = [I32 if type == I8 else type for type in outputs]
    type = ir.LiteralStructType(types) if len(types) > 1 else types[0] if types else VOID
    text = f"call {type} asm {'' if op.pure else 'sideeffect '}{quoted(op.asm_string)}, "
    text += f"{quoted(op.constraints)}({', '.join(value.typed for value in inputs)}) convergent nounwind"
    call = build.emit(type, text, *inputs, pure=op.pure)
    values = [call] if len(types) == 1 else [build.extract(call, index) for index in range(len(types))]
    return [build.trunc(value, I8) if type == I8 else value for value, type in zip(values, outputs)]


def _check(ctx: Context, op: ttg.InlineAsmOp | tt.ElementwiseInlineAsmOp, inputs: int, outputs: int) -> None:
    if op.asm_string and not ctx.has_assembler:
        raise error(
            op,
            "inline assembly needs a code generator with an assembler; set code_generator (--code-generator) "
            "to 'triton', or to the path of an llc that has llvm-mc beside it",
        )
    marks = [each[0] for each in op.constraints.split(",") if each and not each.startswith("~")]
    if (marks.count("="), len(marks)) != (outputs, outputs + inputs):
        raise error(
            op,
            f"the constraints '{op.constraints}' must list the assembly's outputs ({outputs}, each with '=') "
            f"and then its inputs ({inputs})",
        )
