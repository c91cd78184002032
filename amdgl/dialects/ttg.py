"""The `ttg` dialect: layouts, LDS, asynchronous copies and warp specialization."""

from collections.abc import Sequence
from typing import cast

from xdsl.dialects.builtin import i1, i32
from xdsl.interfaces import HasFolderInterface
from xdsl.ir import Operation, Region
from xdsl.irdl import lazy_traits_def, traits_def
from xdsl.traits import (
    HasParent,
    IsolatedFromAbove,
    IsTerminator,
    MemoryFreeEffect,
    RecursiveMemoryEffect,
    RegionBranchTerminatorOpTrait,
)

from amdgl.dialects import folding, inference, kinds
from amdgl.dialects.attributes import EncodingAttr, SharedMemoryAttr
from amdgl.dialects.effects import (
    Allocates,
    Async,
    BytesOf,
    NoAccess,
    Queue,
    Reads,
    StageOf,
    Updates,
    Waits,
    WindowOf,
    WorkgroupBarrier,
    Writes,
)
from amdgl.dialects.fields import Bodies, Body, Operand, Operands, OptionalOperand, Result, Results, Value
from amdgl.dialects.op import Op, RearrangingOp, RegionBranchOp, dialect
from amdgl.dialects.properties import Boolean, CacheHints, Choice, Choices, Flag, Integer, Integers, Text
from amdgl.dialects.syntax import encodings
from amdgl.dialects.traits import ALLOCATES, EFFECTS_OF_BODY, PURE, SameLayout, WritesIf, returns_to
from amdgl.dialects.tt import CONVERSION, RMW_OPERATIONS
from amdgl.dialects.types import TOKEN, element_type, mask_like, pointee_like, with_element
from amdgl.dialects.types import AsyncTokenType as AsyncTokenType
from amdgl.dialects.types import MemDescType as MemDescType
from amdgl.layouts.algebra import Shape
from amdgl.layouts.encodings import DistributedEncoding


def token_result() -> Result:
    return Result(like=lambda op: TOKEN)


class ConvertLayoutOp(Op, HasFolderInterface):
    """The same tensor in another encoding."""

    name = "ttg.convert_layout"
    traits = PURE
    syntax = CONVERSION
    src: Operand = Operand(kinds.TENSOR)
    result: Result = Result(kinds.TENSOR)
    force_warp_shuffle: Flag = Flag()
    fold = folding.uniform_or_same_type


class Fp4ToFpOp(RearrangingOp):
    """Unpacks two e2m1 floats from each byte, low half first, doubling the axis."""

    name = "ttg.fp4_to_fp"
    syntax = CONVERSION
    src: Operand = Operand(kinds.tensor_of("i8"))
    axis: Integer = Integer()
    result: Result = Result(kinds.tensor_of("f16", "bf16"))

    def result_encoding(self, operand: DistributedEncoding, shape: Shape) -> DistributedEncoding | None:
        return inference.with_pairs(operand, shape, self.axis)

    def operand_encoding(self, result: DistributedEncoding, shape: Shape) -> DistributedEncoding | None:
        return inference.without_pairs(result, shape, self.axis)


class InlineAsmOp(Op):
    """Runs inline assembly once in each thread, on all the elements that the thread holds."""

    name = "ttg.inline_asm"
    traits = traits_def(WritesIf(lambda op: not op.pure))
    syntax = "$asm_string attrs $args : signature"
    args: Operands = Operands()
    result: Results = Results(kinds.VALUES)
    asm_string: Text = Text()
    constraints: Text = Text()
    pure: Boolean = Boolean()


# LDS


class LocalAllocOp(Op):
    """Allocates a buffer in LDS, holding `src` if that is given."""

    name = "ttg.local_alloc"
    traits = traits_def(Allocates("result", elementwise=True), SameLayout())
    syntax = "{$src} attrs : signature"
    src: OptionalOperand = OptionalOperand(kinds.TENSOR)
    result: Result = Result(kinds.MEMDESC)
    alignment: Integer = Integer(default=None)


class LocalDeallocOp(Op):
    """Ends a buffer's life."""

    name = "ttg.local_dealloc"
    traits = traits_def(MemoryFreeEffect(), NoAccess())
    syntax = "$src attrs : type(src)"
    src: Operand = Operand(kinds.MEMDESC)


class MemDescViewOp(Op):
    """Another view of the memory of `src`."""

    syntax = CONVERSION
    src: Operand = Operand(kinds.MEMDESC)


class MemDescIndexOp(MemDescViewOp):
    """One buffer of a multi-buffer: the view at an index of the first dimension."""

    name = "ttg.memdesc_index"
    traits = traits_def(StageOf("src", "index"))
    syntax = "$src [ $index ] attrs : type(src) -> type(result)"
    index: Operand = Operand(kinds.I32)
    result: Result = Result(kinds.MEMDESC)


class MemDescSubsliceOp(MemDescViewOp):
    """The box that starts at constant offsets, each a multiple of the box's size."""

    name = "ttg.memdesc_subslice"
    traits = traits_def(WindowOf("src", "offsets"))
    syntax = "$src [ $offsets ] attrs : type(src) -> type(result)"
    offsets: Integers = Integers()
    result: Result = Result(kinds.MEMDESC)


class MemDescTransOp(MemDescViewOp):
    """A view with permuted dimensions."""

    name = "ttg.memdesc_trans"
    traits = traits_def(WindowOf("src"))
    order: Integers = Integers()
    result: Result = Result(kinds.MEMDESC)


class MemDescReshapeOp(MemDescViewOp):
    """A view of the same elements, row-major, in another shape."""

    name = "ttg.memdesc_reshape"
    traits = traits_def(WindowOf("src"))
    result: Result = Result(kinds.MEMDESC)


class MemDescReinterpretOp(MemDescViewOp, HasFolderInterface):
    """A view of the same bytes with another element type, shape or encoding."""

    name = "ttg.memdesc_reinterpret"
    traits = traits_def(BytesOf("src"))
    result: Result = Result(kinds.MEMDESC)
    fold = folding.same_type


class LocalLoadOp(Op):
    """Reads a view into registers. The token, if any, is that of the wait for the copy that filled it."""

    name = "ttg.local_load"
    traits = traits_def(Reads("src", elementwise=True), SameLayout())
    syntax = "$src {token $token} attrs : type(src) -> type(result)"
    src: Operand = Operand(kinds.MEMDESC)
    result: Result = Result(kinds.TENSOR)
    token: OptionalOperand = OptionalOperand(kinds.ASYNC_TOKEN)


class LocalStoreOp(Op):
    """Writes a tensor to a view."""

    name = "ttg.local_store"
    traits = traits_def(Writes("dst", elementwise=True), SameLayout())
    syntax = "$src , $dst attrs : type(src) -> type(dst)"
    src: Operand = Operand(kinds.TENSOR)
    dst: Operand = Operand(kinds.MEMDESC)


class LocalGatherOp(Op):
    """Reads the elements of a view that the indices pick along an axis."""

    name = "ttg.local_gather"
    traits = traits_def(Reads("src"))
    syntax = "$src [ $indices ] {token $token} attrs : type(src) , type(indices) -> type(result)"
    src: Operand = Operand(kinds.MEMDESC)
    indices: Operand = Operand(kinds.INTEGER_TENSOR)
    axis: Integer = Integer()
    result: Result = Result(like=lambda op: with_element(op.indices.type, element_type(op.src.type)))
    token: OptionalOperand = OptionalOperand(kinds.ASYNC_TOKEN)


class LocalScatterOp(Op):
    """Writes to the elements of a view that the indices pick along an axis."""

    name = "ttg.local_scatter"
    traits = traits_def(Writes("dst"))
    syntax = "$dst [ $indices ] , $values {token $token} attrs : type(dst) , type(indices) , type(values)"
    dst: Operand = Operand(kinds.MEMDESC)
    values: Operand = Operand(like=lambda op: with_element(op.indices.type, element_type(op.dst.type)))
    indices: Operand = Operand(kinds.INTEGER_TENSOR)
    axis: Integer = Integer()
    token: OptionalOperand = OptionalOperand(kinds.ASYNC_TOKEN)


class LocalAtomicScatterRMWOp(Op):
    """Combines values atomically into the elements that the indices pick, and gives what was there."""

    name = "ttg.local_atomic_scatter_rmw"
    traits = traits_def(Updates("dst"))
    syntax = "$atomic_rmw_op , $dst [ $indices ] , $values {, $mask} attrs : signature"
    atomic_rmw_op: Choice = Choice(RMW_OPERATIONS)
    dst: Operand = Operand(kinds.MEMDESC)
    values: Operand = Operand(like=lambda op: with_element(op.indices.type, element_type(op.dst.type)))
    indices: Operand = Operand(kinds.INTEGER_TENSOR)
    mask: OptionalOperand = OptionalOperand(like=lambda op: mask_like(op.values.type))
    axis: Integer = Integer()
    result: Result = Result(like=lambda op: op.values.type)


class GlobalScratchAllocOp(Op):
    """A buffer in global memory that is this program's own."""

    name = "ttg.global_scratch_alloc"
    traits = ALLOCATES
    syntax = "attrs : type(result)"
    nbytes: Integer = Integer()
    alignment: Integer = Integer()
    result: Result = Result(kinds.POINTER)


# Asynchronous copies and synchronization


class AsyncCopyGlobalToLocalOp(Op):
    """Starts a copy from pointers into the view `result`. Where the mask is false, the view gets `other`."""

    name = "ttg.async_copy_global_to_local"
    traits = traits_def(Reads("src", elementwise=True), Writes("result", elementwise=True), Async(Queue.COPY))
    syntax = "$src , $result {mask $mask} {other $other} cache attrs : type(src) -> short(result)"
    src: Operand = Operand(kinds.POINTER_TENSOR)
    result: Operand = Operand(kinds.MEMDESC)
    mask: OptionalOperand = OptionalOperand(like=lambda op: mask_like(op.src.type))
    other: OptionalOperand = OptionalOperand(like=lambda op: pointee_like(op.src.type))
    token: Result = token_result()
    cache_policy: CacheHints = CacheHints()
    is_volatile: Boolean = Boolean(default=False, key="isVolatile")
    contiguity: Integer = Integer(default=1)


class AsyncCommitGroupOp(Op):
    """Makes a group of the asynchronous copies started since the last one."""

    name = "ttg.async_commit_group"
    syntax = "{tokens $input_tokens} attrs"
    input_tokens: Operands = Operands(kinds.ASYNC_TOKEN)
    async_token: Result = token_result()


class AsyncWaitOp(Op):
    """Waits until at most `num` groups are in flight, or for the groups of the tokens."""

    name = "ttg.async_wait"
    traits = traits_def(Waits(Queue.COPY, "num"))
    syntax = "$async_token attrs"
    async_token: Operands = Operands(kinds.ASYNC_TOKEN)
    num: Integer = Integer()
    ret_token: Result = token_result()


class BarrierOp(Op):
    """Waits for all warps, and makes their accesses to the named address spaces visible."""

    name = "ttg.barrier"
    traits = traits_def(WorkgroupBarrier(lambda op: op.addr_space))
    syntax = "$addr_space attrs"
    addr_space: Choices = Choices(
        {"local": 1, "global_read": 2, "global_write": 4, "tensor_read": 8, "tensor_write": 16},
        key="addrSpace",
    )


class WarpIdOp(Op):
    """This warp's index in the workgroup."""

    name = "ttg.warp_id"
    traits = PURE
    syntax = "attrs"
    result: Result = Result(like=lambda op: i32)
    omit_uniform_hint: Flag = Flag("omitUniformHint")


# Warp specialization


class WarpSpecializePartitionsOp(RegionBranchOp):
    """Holds the worker partitions. Each sees only the captures, as its arguments."""

    name = "ttg.warp_specialize.partitions"
    traits = lazy_traits_def(
        lambda: (
            IsolatedFromAbove(),
            IsTerminator(),
            RegionBranchTerminatorOpTrait(),
            RecursiveMemoryEffect(),
            HasParent(WarpSpecializeOp),
        )
    )
    explicit_captures: Operands = Operands()
    partition_regions: Bodies = Bodies()

    def targets_after(self, left: Region | None) -> Sequence[Region | Operation]:
        return [] if left else self.regions


class WarpSpecializeOp(RegionBranchOp):
    """Runs the default region on the kernel's warps and, meanwhile, each partition on warps of its own."""

    name = "ttg.warp_specialize"
    traits = EFFECTS_OF_BODY
    partition_num_warps: Integers = Integers(key="partitionNumWarps")
    default_passthrough: Results = Results()
    default_region: Body = Body()
    partition_op_holder: Body = Body()
    warp_group_start_ids: Integers = Integers(default=None, key="warpGroupStartIds")
    requested_registers: Integers = Integers(default=None, key="requestedRegisters")
    actual_registers: Integers = Integers(default=None, key="actualRegisters")

    @property
    def partition_op(self) -> WarpSpecializePartitionsOp:
        return cast(WarpSpecializePartitionsOp, self.partition_op_holder.block.first_op)

    @property
    def partition_regions(self) -> Sequence[Region]:
        return self.partition_op.partition_regions

    @property
    def explicit_captures(self) -> Sequence[Value]:
        return self.partition_op.explicit_captures

    def targets_after(self, left: Region | None) -> Sequence[Region | Operation]:
        return [self.default_region] if left is None else [self] if left is self.default_region else []


class WarpYieldOp(Op):
    """Ends the default region, giving the results of `ttg.warp_specialize`."""

    name = "ttg.warp_yield"
    traits = returns_to(lambda: [WarpSpecializeOp])
    syntax = "$values attrs {: type(values)}"
    values: Operands = Operands()


class WarpReturnOp(Op):
    """Ends a worker partition."""

    name = "ttg.warp_return"
    traits = returns_to(lambda: [WarpSpecializePartitionsOp])
    syntax = "attrs"


# Triton's pipeliner leaves these in dumps taken halfway through it


class PredicateStageOp(Op):
    """Whether a stage of a pipelined loop still has an iteration to run."""

    name = "ttg.predicate_stage"
    traits = PURE
    syntax = "$iv , $ub , $step maxStage $max_stage stage $stage attrs : type(iv) -> type(result)"
    iv: Operand = Operand(kinds.INTEGER)
    ub: Operand = Operand(like=lambda op: op.iv.type)
    step: Operand = Operand(like=lambda op: op.iv.type)
    max_stage: Integer = Integer(key="maxStage")
    stage: Integer = Integer()
    result: Result = Result(like=lambda op: i1)


class MaskOp(Op):
    """Runs its region only if the predicate holds."""

    name = "ttg.mask"
    traits = EFFECTS_OF_BODY
    pred: Operand = Operand(kinds.I1)
    result: Results = Results()
    region: Body = Body()


class MaskReturnOp(Op):
    """Gives the results of `ttg.mask`."""

    name = "ttg.mask.return"
    traits = returns_to(lambda: [MaskOp])
    syntax = "$values attrs : type(values)"
    values: Operands = Operands()


# Every encoding is an `EncodingAttr`, but xDSL looks for a class by each name that the text may have.
_ENCODINGS = [type(name, (EncodingAttr,), {"name": name}) for name in encodings.BY_NAME]
DIALECT = dialect("ttg", globals(), MemDescType, AsyncTokenType, SharedMemoryAttr, *_ENCODINGS)
