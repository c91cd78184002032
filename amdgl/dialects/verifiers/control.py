"""Verifiers for functions, loops, branches and warp specialization: what is passed is what is expected."""

from collections import Counter
from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, FunctionType, ModuleOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from amdgl.diagnostics import CompileError
from amdgl.dialects import amdg, cf, limits, llvm, scf, tt, ttg
from amdgl.dialects.attributes import to_python
from amdgl.dialects.queries import ancestors, attribute_of, callee_of, num_ctas_of, num_warps_of
from amdgl.dialects.types import shape_of
from amdgl.dialects.verifiers.base import parent_of, require, require_equal, verifier
from amdgl.layouts.encodings import is_power_of_two
from amdgl.targets import DEFAULT_TARGET

_COUNTS = {"ttg.num-warps": limits.MAX_WARPS, "ttg.threads-per-warp": 64, "ttg.num-ctas": limits.MAX_CTAS}
_SCOPES = ("singlethread", "wavefront", "workgroup", "cluster", "agent")
_HINTS = ("tt.divisibility", "tt.contiguity", "tt.constancy")


def _types(values: Sequence[SSAValue]) -> list[Attribute]:
    return [value.type for value in values]


def check_attributes(attributes: Mapping[str, Attribute], of: Attribute | None) -> None:
    """The discardable attributes that analyses trust: counts, and hints about a value of type `of`."""
    for key, attribute in attributes.items():
        if key in _COUNTS:
            count = to_python(attribute)
            is_valid = type(count) is int and is_power_of_two(count) and count <= _COUNTS[key]
            require(is_valid, f"{key} must be a power of two, at most {_COUNTS[key]}")
        elif key in _HINTS:
            hint = to_python(attribute)
            each = hint if isinstance(hint, tuple) else (hint,)
            require(all(type(one) is int and one > 0 for one in each), f"{key} must hold positive integers")
            require(
                len(each) in (1, len(shape_of(of)) if of else 0),
                f"{key} must hold one number for each dimension",
            )


def require_block(region: Region, arguments: Sequence[Attribute], is_single: bool = True) -> None:
    require(region.blocks.first, "its region needs a block")
    require(not is_single or len(region.blocks) == 1, "its region must have exactly one block")
    require_equal("its region's arguments", _types(region.blocks[0].args), list(arguments))


def require_operands(terminator: Operation, wanted: Sequence[Attribute]) -> None:
    require_equal("the types of its operands", list(terminator.operand_types), list(wanted))


@verifier
def _check_module(op: ModuleOp) -> None:
    require(
        isinstance(attribute_of(op, "ttg.target", ""), str),
        f'ttg.target must be a string, such as "hip:{DEFAULT_TARGET.name}"',
    )
    for name, count in Counter(each.sym_name for each in op.ops if isinstance(each, tt.FuncOp)).items():
        require(count == 1, f"it has {count} functions called @{name}")


@verifier
def _check_function(op: tt.FuncOp) -> None:
    require(isinstance(op.function_type, FunctionType), "function_type must be a function's type")
    require(op.sym_name and "\0" not in op.sym_name, "it needs a name, without a NUL character")
    require(op.is_public or op.sym_visibility in ("private", "nested"), "it must be public or private")
    for key, types in (("arg_attrs", op.function_type.inputs), ("res_attrs", op.function_type.outputs)):
        if (each := getattr(op, key)) is not None:
            is_list = isinstance(each, ArrayAttr) and all(isinstance(one, DictionaryAttr) for one in each)
            require(is_list and len(each) == len(types), f"{key} must be a list of {len(types)} dictionaries")
            for attributes, of in zip(each, types):
                check_attributes(attributes.data, of)
    if op.body.blocks or op.is_public:
        require_block(op.body, op.function_type.inputs.data, is_single=False)


@verifier
def _check_return(op: tt.ReturnOp) -> None:
    require_operands(op, parent_of(op, tt.FuncOp).function_type.outputs.data)


@verifier
def _check_call(op: tt.CallOp) -> None:
    if (callee := callee_of(op)) is None:
        raise CompileError(f"the module has no function @{op.callee}")
    require_equal(
        "its type", FunctionType.from_lists(op.operand_types, op.result_types), callee.function_type
    )


@verifier
def _check_for(op: scf.ForOp) -> None:
    require_block(op.body, [op.lower_bound.type, *op.result_types])


@verifier
def _check_if(op: scf.IfOp) -> None:
    require_block(op.then_region, [])
    require(op.else_region.blocks or not op.results, "with results, it needs an else region")
    if op.else_region.blocks:
        require_block(op.else_region, [])


@verifier
def _check_while(op: scf.WhileOp) -> None:
    require_block(op.before, op.operand_types)
    require_block(op.after, op.result_types)
    require(
        isinstance(op.before.block.last_op, scf.ConditionOp), "its first region must end in scf.condition"
    )
    require(isinstance(op.after.block.last_op, scf.YieldOp), "its second region must end in scf.yield")


@verifier
def _check_plain_region(op: scf.ExecuteRegionOp | ttg.MaskOp) -> None:
    require_block(op.region, [], is_single=False)


@verifier
def _check_yield(op: scf.YieldOp | ttg.WarpYieldOp | ttg.MaskReturnOp) -> None:
    parent = parent_of(op, Operation)
    require_operands(op, parent.operand_types if isinstance(parent, scf.WhileOp) else parent.result_types)


@verifier
def _check_condition(op: scf.ConditionOp) -> None:
    require_equal(
        "the types that it passes on", _types(op.args), list(parent_of(op, scf.WhileOp).result_types)
    )


def _require_jump(op: Operation, block: Block, operands: Sequence[SSAValue]) -> None:
    region = block.parent
    require(
        region and region is op.parent_region() and block is not region.blocks.first,
        "it must jump to a later block of its region",
    )
    require_equal("the types that it passes", _types(operands), _types(block.args))


@verifier
def _check_branch(op: cf.BranchOp) -> None:
    _require_jump(op, op.dest, op.dest_operands)


@verifier
def _check_conditional_branch(op: cf.CondBranchOp) -> None:
    _require_jump(op, op.true_dest, op.true_dest_operands)
    _require_jump(op, op.false_dest, op.false_dest_operands)


@verifier
def _check_warp_specialize(op: ttg.WarpSpecializeOp) -> None:
    require_block(op.default_region, [], is_single=False)
    require_block(op.partition_op_holder, [])
    held = [type(each) for each in op.partition_op_holder.ops]
    require(
        held == [ttg.WarpSpecializePartitionsOp],
        "its second region holds only ttg.warp_specialize.partitions",
    )
    count = len(op.partition_regions)
    require_equal("the length of partitionNumWarps", len(op.partition_num_warps), count)
    for num_warps in op.partition_num_warps:
        is_valid = is_power_of_two(num_warps) and num_warps <= limits.MAX_WARPS
        require(
            is_valid, f"a partition's warps must be a power of two up to {limits.MAX_WARPS}, not {num_warps}"
        )
    if op.warp_group_start_ids is not None:
        require_equal("the length of warpGroupStartIds", len(op.warp_group_start_ids), count)
    is_nested = any(isinstance(each, ttg.WarpSpecializeOp) for each in ancestors(op.parent_op()))
    require(not is_nested, "it cannot stand inside another ttg.warp_specialize")
    require(num_warps_of(op) % 4 == 0, "the kernel's number of warps must be a multiple of 4")


@verifier
def _check_partitions(op: ttg.WarpSpecializePartitionsOp) -> None:
    for region in op.partition_regions:
        require_block(region, op.operand_types, is_single=False)


@verifier
def _check_cluster_barrier(op: amdg.ClusterBarrierArriveOp | amdg.ClusterBarrierWaitOp) -> None:
    require(num_ctas_of(op) > 1, "it needs a cluster: set ttg.num-ctas above 1")


@verifier
def _check_fence(op: llvm.FenceOp) -> None:
    require(op.syncscope in ("", *_SCOPES), f"its syncscope must be one of {', '.join(_SCOPES)}")
