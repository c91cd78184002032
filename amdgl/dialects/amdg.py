"""The `amdg` dialect: what only AMD GPUs have. Triton before 3.6 spells its prefix `amdgpu`."""

from xdsl.dialects.builtin import i32, i64
from xdsl.interfaces import HasFolderInterface
from xdsl.ir import Attribute
from xdsl.irdl import SameVariadicOperandSize, traits_def
from xdsl.traits import MemoryWriteEffect

from amdgl.dialects import folding, kinds
from amdgl.dialects.effects import (
    Arrives,
    Async,
    NoAccess,
    Queue,
    Reads,
    Signals,
    Updates,
    Waits,
    WorkgroupBarrier,
    Writes,
)
from amdgl.dialects.fields import Operand, Operands, OptionalOperand, OptionalResult, Result
from amdgl.dialects.op import ElementwiseOp, Op, dialect
from amdgl.dialects.properties import Boolean, CacheHints, Choice, Flag, Integer, Integers
from amdgl.dialects.traits import ALLOCATES, PURE
from amdgl.dialects.tt import CONVERSION, RMW_OPERATIONS, SCOPES, SEMANTICS
from amdgl.dialects.ttg import token_result
from amdgl.dialects.types import BARRIER_TOKEN, BarrierTokenType, mask_like, pointee_like, with_element

# Tensors in registers


class ExtractSliceOp(Op, HasFolderInterface):
    """A box of a tensor, made of whole registers: no element changes its thread."""

    name = "amdg.extract_slice"
    traits = PURE
    syntax = "$source _[ $static_offsets ] attrs : type(source) to type(result)"
    source: Operand = Operand(kinds.TENSOR)
    static_offsets: Integers = Integers(type=i64)
    result: Result = Result(kinds.TENSOR)
    fold = folding.same_type


class ConcatOp(Op, HasFolderInterface):
    """Tiles tensors, in row-major order, into a larger one: no element changes its thread."""

    name = "amdg.concat"
    traits = PURE
    syntax = "$sources attrs : type(sources) -> type(result)"
    sources: Operands = Operands(kinds.TENSOR)
    result: Result = Result(kinds.TENSOR)
    fold = folding.same_type


class InThreadTransposeOp(Op):
    """A layout conversion that only reorders each thread's registers."""

    name = "amdg.in_thread_transpose"
    traits = PURE
    syntax = CONVERSION
    src: Operand = Operand(kinds.TENSOR)
    result: Result = Result(kinds.TENSOR)


class ScaledUpcastFp4Op(Op):
    """Unpacks two e2m1 floats from each byte along an axis, and scales them."""

    name = "amdg.scaled_upcast_fp4"
    traits = PURE
    syntax = "$input scale $scale attrs : type(input) , type(scale) -> type(output)"
    input: Operand = Operand(kinds.tensor_of("i8"))
    scale: Operand = Operand(kinds.tensor_of("bf16", "i8"))
    axis: Integer = Integer()
    output: Result = Result(kinds.tensor_of("f16", "bf16"))


class ScaledUpcastFp8Op(ElementwiseOp):
    """Widens 8-bit floats and scales them."""

    name = "amdg.scaled_upcast_fp8"
    syntax = "$input scale $scale attrs : type(input) , type(scale) -> type(output)"
    input: Operand = Operand(kinds.tensor_of("f8E4M3FN", "f8E5M2"))
    scale: Operand = Operand(kinds.tensor_of("bf16", "i8"))
    output: Result = Result(kinds.tensor_of("f16", "bf16"))


class _ScaledDowncastOp(Op):
    traits = PURE
    syntax = "$input scale $scale attrs : type(input) , type(scale) -> type(output)"
    input: Operand = Operand(kinds.tensor_of("f16", "bf16", "f32"))
    scale: Operand = Operand(kinds.tensor_of("i8"))
    axis: Integer = Integer()


class ScaledDowncastFp4Op(_ScaledDowncastOp):
    """Divides runs along an axis by their e8m0 scales, and packs two e2m1 floats into each byte."""

    name = "amdg.scaled_downcast_fp4"
    output: Result = Result(kinds.tensor_of("i8"))


class ScaledDowncastFp8Op(_ScaledDowncastOp):
    """Divides runs along an axis by their e8m0 scales, and narrows to 8-bit floats."""

    name = "amdg.scaled_downcast_fp8"
    output: Result = Result(kinds.tensor_of("f8E4M3FN", "f8E5M2"))


# Buffer accesses: a scalar base and 32-bit offsets, in elements

_OFFSETS = kinds.tensor_of("i32")


def _accessed(op: "BufferLoadOp") -> Attribute:
    return with_element(op.offsets.type, pointee_like(op.ptr.type))


def _mask(op: "BufferLoadOp") -> Attribute:
    return mask_like(op.offsets.type)


def _without_base_type(syntax: str) -> str:
    return syntax.replace("type(ptr) ->", "")


SIGNED_OFFSETS = "amdgl.signed_offsets"
"""Marks an op whose negative offsets are meant, as they were in the `tt` op that it stands for.

A TDM transfer's are those of the update that gives its descriptor. Without the mark, the hardware's reading
holds: a negative offset puts a buffer op's element, or a descriptor's whole block, out of bounds.
"""


class BufferLoadOp(Op):
    """Loads `ptr[offsets]`. Where the mask is false, the result is `other`, or zero."""

    name = "amdg.buffer_load"
    traits = traits_def(Reads("ptr", elementwise=True))
    syntax = (
        "$ptr [ $offsets ] {, $mask} {, $other} cache {stride = $stride} attrs : type(ptr) -> type(result)"
    )
    older_syntax = _without_base_type(syntax)
    ptr: Operand = Operand(kinds.POINTER)
    offsets: Operand = Operand(_OFFSETS)
    stride: OptionalOperand = OptionalOperand(kinds.I32)
    mask: OptionalOperand = OptionalOperand(like=_mask)
    other: OptionalOperand = OptionalOperand(like=_accessed)
    result: Result = Result(like=_accessed)
    cache_policy: CacheHints = CacheHints()
    contiguity: Integer = Integer(default=1)


class BufferStoreOp(Op):
    """Stores to `ptr[offsets]`, where the mask is true."""

    name = "amdg.buffer_store"
    traits = traits_def(Writes("ptr", elementwise=True))
    syntax = "$value , $ptr [ $offsets ] {, $mask} cache {stride = $stride} attrs : type(ptr) -> type(value)"
    older_syntax = _without_base_type(syntax)
    value: Operand = Operand(like=_accessed)
    ptr: Operand = Operand(kinds.POINTER)
    offsets: Operand = Operand(_OFFSETS)
    stride: OptionalOperand = OptionalOperand(kinds.I32)
    mask: OptionalOperand = OptionalOperand(like=_mask)
    cache_policy: CacheHints = CacheHints()
    contiguity: Integer = Integer(default=1)


class BufferAtomicRMWOp(Op):
    """Combines values into `ptr[offsets]` atomically, and gives what was there."""

    name = "amdg.buffer_atomic_rmw"
    traits = traits_def(Updates("ptr", elementwise=True))
    syntax = """$atomic_rmw_op , $sem , $scope , $value , $ptr [ $offsets ] {, $mask} {stride = $stride} attrs
        : type(ptr) -> type(result)"""
    older_syntax = _without_base_type(syntax)
    atomic_rmw_op: Choice = Choice(RMW_OPERATIONS)
    ptr: Operand = Operand(kinds.POINTER)
    offsets: Operand = Operand(_OFFSETS)
    value: Operand = Operand(like=_accessed)
    stride: OptionalOperand = OptionalOperand(kinds.I32)
    sem: Choice = Choice(SEMANTICS)
    scope: Choice = Choice(SCOPES)
    mask: OptionalOperand = OptionalOperand(like=_mask)
    result: Result = Result(like=_accessed)


class BufferAtomicCASOp(Op):
    """Stores `val` where `ptr[offsets]` equals `cmp`, atomically, and gives what was there."""

    name = "amdg.buffer_atomic_cas"
    traits = traits_def(Updates("ptr", elementwise=True))
    syntax = (
        "$sem , $scope , $cmp , $val , $ptr [ $offsets ] {stride = $stride} attrs : type(ptr) -> type(result)"
    )
    older_syntax = _without_base_type(syntax)
    ptr: Operand = Operand(kinds.POINTER)
    offsets: Operand = Operand(_OFFSETS)
    cmp: Operand = Operand(like=_accessed)
    val: Operand = Operand(like=_accessed)
    stride: OptionalOperand = OptionalOperand(kinds.I32)
    sem: Choice = Choice(SEMANTICS)
    scope: Choice = Choice(SCOPES)
    result: Result = Result(like=_accessed)


class BufferLoadToLocalOp(Op):
    """Starts a copy from `ptr[offsets]` into a view."""

    name = "amdg.buffer_load_to_local"
    traits = traits_def(Reads("ptr", elementwise=True), Writes("dest", elementwise=True), Async(Queue.COPY))
    syntax = """$ptr [ $offsets ] {mask = $mask} {other = $other} {stride = $stride}
        {cachePolicy = $cache_policy} cache into $dest attrs
        : type(ptr) [ type(offsets) ] type(other) -> short(dest)"""
    dest: Operand = Operand(kinds.MEMDESC)
    ptr: Operand = Operand(kinds.POINTER)
    offsets: Operand = Operand(_OFFSETS)
    mask: OptionalOperand = OptionalOperand(like=_mask)
    other: OptionalOperand = OptionalOperand(like=_accessed)
    stride: OptionalOperand = OptionalOperand(kinds.I32)
    token: Result = token_result()
    cache_policy: CacheHints = CacheHints()
    contiguity: Integer = Integer(default=1)


# LDS and asynchronous copies


class LocalLoadPackedTransposedOp(Op):
    """Reads 4-bit elements that are packed along M or N into an operand that is packed along K."""

    name = "amdg.local_load_packed_transposed"
    traits = traits_def(Reads("src"))
    syntax = "$src {token $token} attrs : type(src) -> type(result)"
    src: Operand = Operand(kinds.MEMDESC)
    result: Result = Result(kinds.TENSOR)
    token: OptionalOperand = OptionalOperand(kinds.ASYNC_TOKEN)


class AsyncCopyLocalToGlobalOp(Op):
    """Starts a copy from a view to pointers, where the mask is true."""

    name = "amdg.async_copy_local_to_global"
    traits = traits_def(Reads("src", elementwise=True), Writes("dst", elementwise=True), Async(Queue.COPY))
    syntax = "$src , $dst {mask $mask} cache attrs : type(src) -> type(dst)"
    src: Operand = Operand(kinds.MEMDESC)
    dst: Operand = Operand(kinds.POINTER_TENSOR)
    mask: OptionalOperand = OptionalOperand(like=lambda op: mask_like(op.dst.type))
    token: Result = token_result()
    cache_policy: CacheHints = CacheHints()
    contiguity: Integer = Integer(default=1)


class AsyncWaitOp(Op):
    """Waits until at most `num_inst` asynchronous copy instructions are in flight."""

    name = "amdg.async_wait"
    traits = traits_def(Waits(Queue.COPY, "num_inst", counts_groups=False))
    syntax = "$async_token attrs"
    async_token: Operands = Operands(kinds.ASYNC_TOKEN)
    num_inst: Integer = Integer()
    ret_token: Result = token_result()


class MemoryCounterWaitOp(Op):
    """Waits until at most so many loads, stores and LDS accesses are in flight. Triton 3.9 dropped it."""

    name = "amdg.memory_counter_wait"
    syntax = "{load ( $load ) | store ( $store ) | ds ( $ds )} attrs"
    load: Integer = Integer(default=None)
    store: Integer = Integer(default=None)
    ds: Integer = Integer(default=None)


# The tensor data mover


class UpdateTensorDescriptorOp(Op):
    """A descriptor with its block moved, its bounds replaced, or its predicate set."""

    name = "amdg.update_tensor_descriptor"
    traits = PURE
    syntax = """$desc {add_offsets = [ $add_offsets ] | set_bounds = [ $set_bounds ] | pred = $pred} attrs
        : type(desc)"""
    desc: Operand = Operand(kinds.DESCRIPTOR)
    add_offsets: Operands = Operands(kinds.I32)
    set_bounds: Operands = Operands(kinds.I32)
    pred: OptionalOperand = OptionalOperand(kinds.I32)
    clamp_bounds: Flag = Flag()
    result: Result = Result(like=lambda op: op.desc.type)


class AsyncTDMCopyGlobalToLocalOp(Op):
    """Starts a copy of the descriptor's block into the view `result`."""

    name = "amdg.async_tdm_copy_global_to_local"
    traits = traits_def(Reads("desc"), Writes("result"), Arrives("barrier"), Async(Queue.TDM))
    syntax = "$desc into $result {, barrier = $barrier} attrs : type(desc) {, type(barrier)} -> type(result)"
    desc: Operand = Operand(kinds.DESCRIPTOR)
    result: Operand = Operand(kinds.MEMDESC)
    barrier: OptionalOperand = OptionalOperand(kinds.MEMDESC)
    token: Result = token_result()
    cache_policy: CacheHints = CacheHints()
    warp_used_hint: Integer = Integer(default=None)


class AsyncTDMFusedCopyGlobalToLocalOp(Op):
    """Starts several block copies with one instruction; each is issued by the warps in its hint's bits."""

    name = "amdg.async_tdm_fused_copy_global_to_local"
    traits = traits_def(Reads("descs"), Writes("dests"), Async(Queue.TDM))
    syntax = "$descs into $dests attrs : type(descs) -> type(dests)"
    irdl_options = (SameVariadicOperandSize(),)
    descs: Operands = Operands(kinds.DESCRIPTOR)
    dests: Operands = Operands(kinds.MEMDESC)
    warp_used_hints: Integers = Integers()
    token: Result = token_result()
    cache_policy: CacheHints = CacheHints()


class AsyncTDMCopyLocalToGlobalOp(Op):
    """Starts a copy of a view to the descriptor's block."""

    name = "amdg.async_tdm_copy_local_to_global"
    traits = traits_def(Reads("src"), Writes("desc"), Arrives("barrier"), Async(Queue.TDM))
    syntax = "$desc from $src {, barrier = $barrier} attrs : type(src) {, type(barrier)} -> type(desc)"
    desc: Operand = Operand(kinds.DESCRIPTOR)
    src: Operand = Operand(kinds.MEMDESC)
    barrier: OptionalOperand = OptionalOperand(kinds.MEMDESC)
    token: Result = token_result()
    cache_policy: CacheHints = CacheHints()


class AsyncTDMGatherOp(Op):
    """Starts a copy of the indexed rows into a view."""

    name = "amdg.async_tdm_gather"
    traits = traits_def(Reads("desc"), Writes("dst"), Arrives("barrier"), Async(Queue.TDM))
    syntax = """$desc [ $src_row_indices ] to $dst {, barrier = $barrier} attrs
        : type(src_row_indices) , type(dst) {, type(barrier)} -> type(desc)"""
    desc: Operand = Operand(kinds.DESCRIPTOR)
    src_row_indices: Operand = Operand(kinds.tensor_of("i16", "i32"))
    dst: Operand = Operand(kinds.MEMDESC)
    barrier: OptionalOperand = OptionalOperand(kinds.MEMDESC)
    token: Result = token_result()


class AsyncTDMScatterOp(Op):
    """Starts a copy of a view's rows to the indexed rows."""

    name = "amdg.async_tdm_scatter"
    traits = traits_def(Reads("src"), Writes("desc"), Arrives("barrier"), Async(Queue.TDM))
    syntax = """$desc [ $dst_row_indices ] from $src {, barrier = $barrier} attrs
        : type(dst_row_indices) , type(src) {, type(barrier)} -> type(desc)"""
    desc: Operand = Operand(kinds.DESCRIPTOR)
    dst_row_indices: Operand = Operand(kinds.tensor_of("i16", "i32"))
    src: Operand = Operand(kinds.MEMDESC)
    barrier: OptionalOperand = OptionalOperand(kinds.MEMDESC)
    ret_token: Result = token_result()


class AsyncTDMWait(Op):
    """Waits until at most `num` TDM ops are in flight, or for the ops of the tokens."""

    name = "amdg.async_tdm_wait"
    traits = traits_def(Waits(Queue.TDM, "num"))
    syntax = "$async_token attrs"
    async_token: Operands = Operands(kinds.ASYNC_TOKEN)
    num: Integer = Integer()
    ret_token: Result = token_result()


class AsyncTDMIntrinsicWait(Op):
    """Waits until at most `count` TDM instructions are in flight."""

    name = "amdg.async_tdm_intrinsic_wait"
    traits = traits_def(Waits(Queue.TDM, "count", counts_groups=False))
    syntax = "$async_token attrs"
    async_token: Operands = Operands(kinds.ASYNC_TOKEN)
    count: Integer = Integer()
    ret_token: Result = token_result()


class TDMPrefetchOp(Op):
    """Brings the block at the indices into the L2 cache."""

    name = "amdg.tdm_prefetch"
    traits = traits_def(MemoryWriteEffect(), NoAccess())
    syntax = """$desc [ $indices ] , $pred , speculative = $speculative {returnOffsets $return_offsets} attrs
        : type(desc) {-> type(maybe_offsets)}"""
    desc: Operand = Operand(kinds.DESCRIPTOR)
    indices: Operands = Operands(kinds.I32)
    pred: Operand = Operand(kinds.I1)
    speculative: Boolean = Boolean()
    return_offsets: Flag = Flag("returnOffsets")
    maybe_offsets: OptionalResult = OptionalResult(kinds.tensor_of("i64"))


# Barriers


class AllocBarrierOp(Op):
    """Allocates one LDS barrier."""

    name = "amdg.alloc_barrier"
    traits = ALLOCATES
    syntax = "attrs : type(result)"
    result: Result = Result(kinds.MEMDESC)


class InitBarrierOp(Op):
    """Sets up an LDS barrier whose phase ends after `count` arrivals: by default, one from every thread."""

    name = "amdg.init_barrier"
    traits = traits_def(Writes("alloc"))
    syntax = "$alloc {, $count} attrs : type(alloc)"
    alloc: Operand = Operand(kinds.MEMDESC)
    count: Integer = Integer(default=None)


class WaitBarrierOp(Op):
    """Waits until an LDS barrier has left the given phase. A token stands for both barrier and phase."""

    name = "amdg.wait_barrier"
    traits = traits_def(Signals("alloc"))
    syntax = "$alloc {, $phase} attrs {: type(alloc)}"
    alloc: Operand = Operand(kinds.MEMDESC_OR_BARRIER_TOKEN)
    phase: OptionalOperand = OptionalOperand(kinds.I32)


class ArriveBarrierOp(Op):
    """Each thread arrives `count` times at an LDS barrier. The result is the phase before that, or a token.

    A thread must await its token before it arrives at that barrier again.
    """

    name = "amdg.arrive_barrier"
    traits = traits_def(Arrives("alloc"))
    syntax = "$alloc , $count attrs : type(alloc) -> type(result)"
    alloc: Operand = Operand(kinds.MEMDESC)
    count: Integer = Integer()
    result: Result = Result(like=lambda op: BARRIER_TOKEN if BARRIER_TOKEN in op.result_types else i32)


class ExpectBarrierOp(Op):
    """Makes the current phase wait for `count` more arrivals a thread or, with `per_wave`, a wave.

    Async copies arrive once a thread, and TDM copies once a wave. Each wave adds its own share, so it must do
    so before the copy and before its own arrival.
    """

    name = "amdg.expect_barrier"
    traits = traits_def(Signals("alloc"))
    syntax = "$alloc , $count attrs : type(alloc)"
    alloc: Operand = Operand(kinds.MEMDESC)
    count: Integer = Integer()
    per_wave: Flag = Flag()


class InvalBarrierOp(Op):
    """Waits for all waves and ends an LDS barrier's life. Its memory can then be used again."""

    name = "amdg.inval_barrier"
    traits = traits_def(Writes("alloc"))
    syntax = "$alloc attrs : type(alloc)"
    alloc: Operand = Operand(kinds.MEMDESC)


class AsyncCopyMbarrierArriveOp(Op):
    """Each thread arrives at an LDS barrier once its earlier asynchronous loads have landed."""

    name = "amdg.async_copy_mbarrier_arrive"
    traits = traits_def(Arrives("barrier"), Async(Queue.COPY))
    syntax = "$barrier attrs : type(barrier)"
    barrier: Operand = Operand(kinds.MEMDESC)


class CondBarrierOp(Op):
    """A workgroup barrier for the warps whose predicate holds. It puts groups of warps out of step."""

    name = "amdg.cond_barrier"
    traits = traits_def(WorkgroupBarrier(lambda op: set()))
    syntax = "$pred attrs"
    pred: Operand = Operand(kinds.I1)


class ClusterBarrierArriveOp(Op):
    """Tells the cluster that this workgroup has arrived."""

    name = "amdg.cluster_barrier_arrive"
    syntax = "attrs"


class ClusterBarrierWaitOp(Op):
    """Waits until every workgroup of the cluster has arrived."""

    name = "amdg.cluster_barrier_wait"
    syntax = "attrs"


DIALECT = dialect("amdg", globals(), BarrierTokenType)
