"""The language of a kernel's body, usually imported as `gl`."""
# ruff: noqa: F401

from amdgl.gluon.language import amd, extra
from amdgl.gluon.language._aggregate import aggregate_replace
from amdgl.gluon.language._arithmetic import PropagateNan, add, cdiv, clamp, maximum, minimum, mul, sub, where
from amdgl.gluon.language._assembly import inline_asm, inline_asm_elementwise
from amdgl.gluon.language._casts import cast
from amdgl.gluon.language._dots import dot_fma
from amdgl.gluon.language._layouts import (
    AutoLayout,
    BlockedLayout,
    CoalescedLayout,
    DistributedLinearLayout,
    DotOperandLayout,
    PaddedSharedLayout,
    SharedLinearLayout,
    SliceLayout,
    SwizzledSharedLayout,
)
from amdgl.gluon.language._math import (
    abs,
    ceil,
    cos,
    div_rn,
    erf,
    exp,
    exp2,
    fdiv,
    floor,
    fma,
    log,
    log2,
    rsqrt,
    sin,
    sqrt,
    sqrt_rn,
    umulhi,
)
from amdgl.gluon.language._memory import (
    CachePolicy,
    atomic_add,
    atomic_and,
    atomic_cas,
    atomic_load,
    atomic_max,
    atomic_min,
    atomic_or,
    atomic_poll,
    atomic_store,
    atomic_xchg,
    atomic_xor,
    load,
    store,
)
from amdgl.gluon.language._program import (
    assume,
    barrier,
    device_assert,
    device_print,
    expect_zero,
    max_constancy,
    max_contiguous,
    multiple_of,
    num_ctas,
    num_programs,
    num_warps,
    program_id,
    static_assert,
    static_print,
    static_range,
    warp_specialize,
)
from amdgl.gluon.language._reductions import (
    associative_scan,
    cumprod,
    cumsum,
    gather,
    histogram,
    map_elementwise,
    max,
    min,
    reduce,
    reduce_or,
    sum,
    xor_sum,
)
from amdgl.gluon.language._shapes import (
    arange,
    broadcast,
    expand_dims,
    fp4_to_fp,
    full,
    full_like,
    join,
    permute,
    ravel,
    reshape,
    split,
    zeros,
    zeros_like,
)
from amdgl.gluon.language._shared import (
    allocate_shared_memory,
    bank_conflicts,
    shared_memory_descriptor,
    shared_memory_descriptor_type,
    to_linear_layout,
)
from amdgl.gluon.language._tensor import convert_layout, set_auto_layout, tensor, to_tensor
from amdgl.gluon.language._types import (
    bfloat16,
    block_type,
    distributed_type,
    dtype,
    float8e4b8,
    float8e4b15,
    float8e4nv,
    float8e5,
    float8e5b16,
    float16,
    float32,
    float64,
    int1,
    int8,
    int16,
    int32,
    int64,
    pointer_type,
    uint8,
    uint16,
    uint32,
    uint64,
    void,
)
from amdgl.gluon.language._values import Tuple as tuple
from amdgl.gluon.language._values import base_type, base_value, constexpr, tuple_type
from amdgl.gluon.language._values import unwrap as _unwrap_if_constexpr
from amdgl.gluon.language.amd.gfx1250.lds_barrier import allocate_lds_barrier
