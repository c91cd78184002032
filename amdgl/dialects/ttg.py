"""The `ttg` dialect: layouts, LDS, asynchronous copies and warp specialization."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import i1, i32
from xdsl.ir import Region, SSAValue
from xdsl.traits import IsolatedFromAbove, IsTerminator, RecursiveMemoryEffect

from amdgl.dialects import kinds
from amdgl.dialects.fields import (
    Bodies,
    Body,
    Boolean,
    CacheHints,
    Choice,
    Choices,
    Flag,
    Integer,
    Integers,
    Operand,
    Operands,
    OptionalOperand,
    Result,
    Results,
    Text,
)
from amdgl.dialects.op import (
    ALLOCATES,
    EFFECTS_OF_BODY,
    FREES,
    PURE,
    READS,
    READS_AND_WRITES,
    TERMINATOR,
    WRITES,
    Op,
    WritesIf,
    dialect,
    traits_of,
)
from amdgl.dialects.tt import CONVERSION, RMW_OPERATIONS
from amdgl.dialects.types import TOKEN, element_type, mask_like, pointee_like, with_element
from amdgl.dialects.types import AsyncTokenType as AsyncTokenType
from amdgl.dialects.types import MemDescType as MemDescType


def token_result() -> Result:
    return Result(like=lambda op: TOKEN)


class ConvertLayoutOp(Op):
    """The same tensor in another encoding."""

    name = "ttg.convert_layout"
    traits = PURE
    syntax = CONVERSION
    src = Operand(kinds.TENSOR)
    result = Result(kinds.TENSOR)
    force_warp_shuffle = Flag()


class Fp4ToFpOp(Op):
    """Unpacks two e2m1 floats from each byte, low half first, doubling the axis."""

    name = "ttg.fp4_to_fp"
    traits = PURE
    syntax = CONVERSION
    src = Operand(kinds.tensor_of("i8"))
    axis = Integer()
    result = Result(kinds.tensor_of("f16", "bf16"))


class InlineAsmOp(Op):
    """Runs inline assembly once in each thread, on all the elements that the thread holds."""

    name = "ttg.inline_asm"
    traits = traits_of(WritesIf(lambda op: not op.pure))
    syntax = "$asm_string attrs $args : signature"
    args = Operands()
    result = Results(kinds.VALUES)
    asm_string = Text()
    constraints = Text()
    pure = Boolean()


# LDS


class LocalAllocOp(Op):
    """Allocates a buffer in LDS, holding `src` if that is given."""

    name = "ttg.local_alloc"
    traits = ALLOCATES
    syntax = "{$src} attrs : signature"
    src = OptionalOperand(kinds.TENSOR)
    result = Result(kinds.MEMDESC)
    alignment = Integer(None)


class LocalDeallocOp(Op):
    """Ends a buffer's life."""

    name = "ttg.local_dealloc"
    traits = FREES
    syntax = "$src attrs : type(src)"
    src = Operand(kinds.MEMDESC)


class MemDescViewOp(Op):
    """Another view of the memory of `src`."""

    traits = PURE
    syntax = CONVERSION
    src = Operand(kinds.MEMDESC)


class MemDescIndexOp(MemDescViewOp):
    """One buffer of a multi-buffer: the view at an index of the first dimension."""

    name = "ttg.memdesc_index"
    syntax = "$src [ $index ] attrs : type(src) -> type(result)"
    index = Operand(kinds.I32)
    result = Result(kinds.MEMDESC)


class MemDescSubsliceOp(MemDescViewOp):
    """The box that starts at constant offsets, each a multiple of the box's size."""

    name = "ttg.memdesc_subslice"
    syntax = "$src [ $offsets ] attrs : type(src) -> type(result)"
    offsets = Integers()
    result = Result(kinds.MEMDESC)


class MemDescTransOp(MemDescViewOp):
    """A view with permuted dimensions."""

    name = "ttg.memdesc_trans"
    order = Integers()
    result = Result(kinds.MEMDESC)


class MemDescReshapeOp(MemDescViewOp):
    """A view of the same elements, row-major, in another shape."""

    name = "ttg.memdesc_reshape"
    result = Result(kinds.MEMDESC)


class MemDescReinterpretOp(MemDescViewOp):
    """A view of the same bytes with another element type, shape or encoding."""

    name = "ttg.memdesc_reinterpret"
    result = Result(kinds.MEMDESC)


class LocalLoadOp(Op):
    """Reads a view into registers. The token, if any, is that of the wait for the copy that filled it."""

    name = "ttg.local_load"
    traits = READS
    syntax = "$src {token $token} attrs : type(src) -> type(result)"
    src = Operand(kinds.MEMDESC)
    result = Result(kinds.TENSOR)
    token = OptionalOperand(kinds.ASYNC_TOKEN)


class LocalStoreOp(Op):
    """Writes a tensor to a view."""

    name = "ttg.local_store"
    traits = WRITES
    syntax = "$src , $dst attrs : type(src) -> type(dst)"
    src = Operand(kinds.TENSOR)
    dst = Operand(kinds.MEMDESC)


class LocalGatherOp(Op):
    """Reads the elements of a view that the indices pick along an axis."""

    name = "ttg.local_gather"
    traits = READS
    syntax = "$src [ $indices ] {token $token} attrs : type(src) , type(indices) -> type(result)"
    src = Operand(kinds.MEMDESC)
    indices = Operand(kinds.INTEGER_TENSOR)
    axis = Integer()
    result = Result(like=lambda op: with_element(op.indices.type, element_type(op.src.type)))
    token = OptionalOperand(kinds.ASYNC_TOKEN)


class LocalScatterOp(Op):
    """Writes to the elements of a view that the indices pick along an axis."""

    name = "ttg.local_scatter"
    traits = WRITES
    syntax = "$dst [ $indices ] , $values {token $token} attrs : type(dst) , type(indices) , type(values)"
    dst = Operand(kinds.MEMDESC)
    values = Operand(like=lambda op: with_element(op.indices.type, element_type(op.dst.type)))
    indices = Operand(kinds.INTEGER_TENSOR)
    axis = Integer()
    token = OptionalOperand(kinds.ASYNC_TOKEN)


class LocalAtomicScatterRMWOp(Op):
    """Combines values atomically into the elements that the indices pick, and gives what was there."""

    name = "ttg.local_atomic_scatter_rmw"
    traits = READS_AND_WRITES
    syntax = "$atomic_rmw_op , $dst [ $indices ] , $values {, $mask} attrs : signature"
    atomic_rmw_op = Choice(RMW_OPERATIONS)
    dst = Operand(kinds.MEMDESC)
    values = Operand(like=lambda op: with_element(op.indices.type, element_type(op.dst.type)))
    indices = Operand(kinds.INTEGER_TENSOR)
    mask = OptionalOperand(like=lambda op: mask_like(op.values.type))
    axis = Integer()
    result = Result(like=lambda op: op.values.type)


class GlobalScratchAllocOp(Op):
    """A buffer in global memory that is this program's own."""

    name = "ttg.global_scratch_alloc"
    traits = ALLOCATES
    syntax = "attrs : type(result)"
    nbytes = Integer()
    alignment = Integer()
    result = Result(kinds.POINTER)


# Asynchronous copies and synchronization


class AsyncCopyGlobalToLocalOp(Op):
    """Starts a copy from pointers into the view `result`. Where the mask is false, the view gets `other`."""

    name = "ttg.async_copy_global_to_local"
    traits = READS_AND_WRITES
    syntax = "$src , $result {mask $mask} {other $other} cache attrs : type(src) -> short(result)"
    src = Operand(kinds.POINTER_TENSOR)
    result = Operand(kinds.MEMDESC)
    mask = OptionalOperand(like=lambda op: mask_like(op.src.type))
    other = OptionalOperand(like=lambda op: pointee_like(op.src.type))
    token = token_result()
    cache_policy = CacheHints()
    is_volatile = Boolean(False, "isVolatile")
    contiguity = Integer(1)


class AsyncCommitGroupOp(Op):
    """Makes a group of the asynchronous copies started since the last one."""

    name = "ttg.async_commit_group"
    syntax = "{tokens $input_tokens} attrs"
    input_tokens = Operands(kinds.ASYNC_TOKEN)
    async_token = token_result()


class AsyncWaitOp(Op):
    """Waits until at most `num` groups are in flight, or for the groups of the tokens."""

    name = "ttg.async_wait"
    syntax = "$async_token attrs"
    async_token = Operands(kinds.ASYNC_TOKEN)
    num = Integer()
    ret_token = token_result()


class BarrierOp(Op):
    """Waits for all warps, and makes their accesses to the named address spaces visible."""

    name = "ttg.barrier"
    syntax = "$addr_space attrs"
    addr_space = Choices(
        {"local": 1, "global_read": 2, "global_write": 4, "tensor_read": 8, "tensor_write": 16},
        key="addrSpace",
    )


class WarpIdOp(Op):
    """This warp's index in the workgroup."""

    name = "ttg.warp_id"
    traits = PURE
    syntax = "attrs"
    result = Result(like=lambda op: i32)
    omit_uniform_hint = Flag("omitUniformHint")


# Warp specialization


class WarpSpecializePartitionsOp(Op):
    """Holds the worker partitions. Each sees only the captures, as its arguments."""

    name = "ttg.warp_specialize.partitions"
    traits = traits_of(IsolatedFromAbove(), IsTerminator(), RecursiveMemoryEffect())
    parents = ("ttg.warp_specialize",)
    explicit_captures = Operands()
    partition_regions = Bodies()


class WarpSpecializeOp(Op):
    """Runs the default region on the kernel's warps and, meanwhile, each partition on warps of its own."""

    name = "ttg.warp_specialize"
    traits = EFFECTS_OF_BODY
    partition_num_warps = Integers(key="partitionNumWarps")
    default_passthrough = Results()
    default_region = Body()
    partition_op_holder = Body()
    warp_group_start_ids = Integers(None, "warpGroupStartIds")
    requested_registers = Integers(None, "requestedRegisters")
    actual_registers = Integers(None, "actualRegisters")

    @property
    def partition_op(self) -> WarpSpecializePartitionsOp:
        held: Any = self.partition_op_holder.block.first_op
        return held

    @property
    def partition_regions(self) -> Sequence[Region]:
        return self.partition_op.partition_regions

    @property
    def explicit_captures(self) -> Sequence[SSAValue[Any]]:
        return self.partition_op.explicit_captures


class WarpYieldOp(Op):
    """Ends the default region, giving the results of `ttg.warp_specialize`."""

    name = "ttg.warp_yield"
    traits = TERMINATOR
    parents = ("ttg.warp_specialize",)
    syntax = "$values attrs {: type(values)}"
    values = Operands()


class WarpReturnOp(Op):
    """Ends a worker partition."""

    name = "ttg.warp_return"
    traits = TERMINATOR
    parents = ("ttg.warp_specialize.partitions",)
    syntax = "attrs"


# Triton's pipeliner leaves these in dumps taken halfway through it


class PredicateStageOp(Op):
    """Whether a stage of a pipelined loop still has an iteration to run."""

    name = "ttg.predicate_stage"
    traits = PURE
    syntax = "$iv , $ub , $step maxStage $max_stage stage $stage attrs : type(iv) -> type(result)"
    iv = Operand(kinds.INTEGER)
    ub = Operand(like=lambda op: op.iv.type)
    step = Operand(like=lambda op: op.iv.type)
    max_stage = Integer(key="maxStage")
    stage = Integer()
    result = Result(like=lambda op: i1)


class MaskOp(Op):
    """Runs its region only if the predicate holds."""

    name = "ttg.mask"
    traits = EFFECTS_OF_BODY
    pred = Operand(kinds.I1)
    result = Results()
    region = Body()


class MaskReturnOp(Op):
    """Gives the results of `ttg.mask`."""

    name = "ttg.mask.return"
    traits = TERMINATOR
    parents = ("ttg.mask",)
    syntax = "$values attrs : type(values)"
    values = Operands()


DIALECT = dialect("ttg", globals())
