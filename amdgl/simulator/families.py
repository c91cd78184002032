"""What sets the instruction sets apart.

The instruction tables know one spelling of each operation, mostly gfx12's. A family maps its mnemonics to
that spelling, and says where the same operation behaves differently.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from amdgl.machine import Modifier
from amdgl.simulator.formats import bit_field
from amdgl.simulator.state import Queue
from amdgl.targets import Target

Array = np.ndarray

Rename = tuple[str, str | Callable[[re.Match[str]], str]]


@dataclass(frozen=True, eq=False)
class Family:
    renames: tuple[Rename, ...]
    counters: Mapping[str, tuple[Queue, ...]]
    """The queues that each wait counter bounds."""
    waitcnt_fields: Callable[[int], dict[str, int]]
    """The counts in the immediate of an `s_waitcnt`."""
    queue_depths: Mapping[Queue, int]
    """A full counter stalls the wave until its oldest operation retires."""
    store_queue: Queue
    clears_high_half: str
    """The mnemonics whose 16-bit result zeroes the other half of its register."""
    has_register_banks: bool
    has_ids_in_trap_registers: bool
    has_preload_prologue: bool
    """Whether a kernel with preloaded arguments starts with loads of them, which the hardware skips."""
    has_signed_lane_offsets: bool
    has_wide_buffer_sizes: bool
    has_range_check_modes: bool
    """Whether a buffer resource chooses how offsets are checked."""
    splats_packed_scalars: bool
    """Whether a packed f32 instruction takes the low dword of a scalar for both halves."""
    has_high_bf16_constants: bool
    duplicates_wmma_inputs: bool
    """Whether each half of a wave holds all of A and B, and every other row of the accumulator."""
    has_device_scope: Callable[[Mapping[str, Modifier]], bool]
    """From its modifiers, whether an access or a cache operation reaches as far as other programs."""
    writes_through: bool = field(default=False, kw_only=True)
    """Whether a store reaches other programs as it is. A release is then only a wait."""
    has_plain_atomic_stores: bool = field(default=False, kw_only=True)
    """Whether an atomic store looks like any other."""
    has_buffer_scratch: bool = field(default=False, kw_only=True)
    """Whether buffer instructions reach scratch, through the private segment's resource."""
    transposed_lanes: Callable[[int, Array, Array], tuple[Array, Array]]
    """From element bits, lane and element: the lane that loaded it, and its place in that lane's piece."""
    lds_passes: Callable[[Target, int, bool], tuple[int, Array]]
    """From the bytes a lane and whether they are read: the banks in use, and each lane's pass."""


@cache
def canonical_name(family: Family, opcode: str) -> str:
    for pattern, replacement in family.renames:
        opcode = re.sub(pattern, replacement, opcode)
    return opcode


def _gfx12_transposed_lanes(bits: int, lane: Array, element: Array) -> tuple[Array, Array]:
    half = lane // 16
    if bits == 16:
        return lane // 8 * 8 + element, lane % 8
    if bits == 8:
        return 16 * half + 4 * (lane // 8 % 2) + element % 4 + 8 * (element // 4), lane % 8
    if bits == 6:
        return 4 * half + element % 4 + 8 * (element // 4), lane % 16
    return 8 * half + element % 8 + 16 * (element // 8), lane % 16


def _gfx9_transposed_lanes(bits: int, lane: Array, element: Array) -> tuple[Array, Array]:
    per_lane = 16 if bits == 6 else 64 // bits
    position = 16 * element + lane % 16
    source = lane // 16 * 16 + position // per_lane
    if bits == 6:
        source = source // 32 * 32 + source % 16 // 4 * 8 + source // 16 % 2 * 4 + source % 4
    return source, position % per_lane


def _gfx12_lds_passes(target: Target, size: int, reads: bool) -> tuple[int, Array]:
    return target.lds_banks, np.arange(32) // (16 if size > 8 else 32)


def _gfx9_lds_passes(target: Target, size: int, reads: bool) -> tuple[int, Array]:
    lane = np.arange(target.wave_size)
    banks = target.lds_banks if reads and size != 12 else 32
    lanes_a_pass = min(banks, banks * 4 // (1 << (size - 1).bit_length()))
    if not reads or size <= 8:
        return banks, lane // lanes_a_pass
    passes = 32 // lanes_a_pass
    pass_of_quad = np.array([0, 1, 1, 0, 1, 0, 0, 1] if passes == 2 else [0, 1, 2, 3, 1, 0, 3, 2])
    return banks, pass_of_quad[lane // 4 % 8] + lane // 32 * passes


def _rdna4_lds_passes(target: Target, size: int, reads: bool) -> tuple[int, Array]:
    return _gfx9_lds_passes(target, size, reads=False)


_GFX9_WIDTHS = {"ubyte": "u8", "sbyte": "i8", "byte": "b8", "ushort": "u16", "sshort": "i16", "short": "b16"}
_GFX9_PAIRS = {None: "", "2": "_2addr", "2st64": "_2addr_stride64"}
_GFX9_SPELLINGS = {
    "v_addc_co_u32": "v_add_co_ci_u32",
    "v_subb_co_u32": "v_sub_co_ci_u32",
    "v_subbrev_co_u32": "v_subrev_co_ci_u32",
    "v_ffbh_u32": "v_clz_i32_u32",
    "v_ffbh_i32": "v_cls_i32",
    "v_ffbl_b32": "v_ctz_i32_b32",
    "v_cvt_pkrtz_f16_f32": "v_cvt_pk_rtz_f16_f32",
    "v_cvt_flr_i32_f32": "v_cvt_floor_i32_f32",
    "v_cvt_rpi_i32_f32": "v_cvt_nearest_i32_f32",
    "v_mul_legacy_f32": "v_mul_dx9_zero_f32",
}

_OLDER_JUMPS = ((r"^s_(get|set|swap)pc_b64", r"s_\1_pc_i64"), (r"^s_call_b64", "s_call_i64"))
_UNMARKED_CARRIES = (
    (r"^s_(add|sub|addk)_([ui]32)", r"s_\1_co_\2"),
    (r"^s_(add|sub)[cb]_u32", r"s_\1_co_ci_u32"),
    (r"^v_mad_([ui]64)_", r"v_mad_co_\1_"),
)

GFX9 = Family(
    renames=(
        (r".+", lambda match: _GFX9_SPELLINGS.get(match[0], match[0])),
        *_OLDER_JUMPS,
        *_UNMARKED_CARRIES,
        (r"^s_(and|or)n([12])_", lambda match: f"s_{match[1]}_not{int(match[2]) - 1}_"),
        (r"^s_ff1_", "s_ctz_"),
        (r"^s_flbit_i32_b", "s_clz_i32_u"),
        (r"^s_flbit_", "s_cls_"),
        (r"^v_accvgpr_(read|write|mov)_", "v_mov_"),
        (r"^v_dot(\d)c_", r"v_dot\1acc_"),
        (r"_legacy_", "_"),
        (r"_([us]?(?:byte|short))(?=_|$)(?<!cvt_f32_ubyte)", lambda match: f"_{_GFX9_WIDTHS[match[1]]}"),
        (r"_dword(?:x(\d+))?", lambda match: f"_b{32 * int(match[1] or 1)}"),
        (r"^ds_read_b(\d+)_tr_b(\d+)", r"ds_load_tr\2_b\1"),
        (r"^ds_read(2st64|2)?", lambda match: f"ds_load{_GFX9_PAIRS[match[1]]}"),
        (r"^ds_write(2st64|2)?", lambda match: f"ds_store{_GFX9_PAIRS[match[1]]}"),
        (r"^ds_wrxchg_", "ds_storexchg_"),
        (
            r"_atomic_(?:([su])(?=m))?([a-z]+)(_x2)?$",
            lambda match: f"_atomic_{match[2]}_{'i' if match[1] == 's' else 'u'}{64 if match[3] else 32}",
        ),
    ),
    counters={"vmcnt": (Queue.MEMORY,), "lgkmcnt": (Queue.LDS, Queue.SCALAR)},
    waitcnt_fields=lambda bits: {
        "vmcnt": bit_field(bits, 0, 4) | bit_field(bits, 14, 2) << 4,
        "lgkmcnt": bit_field(bits, 8, 4),
    },
    queue_depths={**dict.fromkeys(Queue, 63), Queue.LDS: 15},
    store_queue=Queue.MEMORY,
    clears_high_half=r".*(legacy|d16).*|v_(?!fma_|ma[cd]|m..3|div_fixup|bitop3|ashr_pk|(add|sub)_i16).*",
    has_register_banks=False,
    has_ids_in_trap_registers=False,
    has_preload_prologue=True,
    has_signed_lane_offsets=False,
    has_wide_buffer_sizes=False,
    has_range_check_modes=False,
    splats_packed_scalars=False,
    has_high_bf16_constants=False,
    duplicates_wmma_inputs=False,
    has_device_scope=lambda modifiers: "sc1" in modifiers,
    transposed_lanes=_gfx9_transposed_lanes,
    lds_passes=_gfx9_lds_passes,
)

_INPUTS_A_LANE = {"f64": 1, "f32": 1, "bf16": 2, "bf16_1k": 4, "f16": 4, "i8": 4}


def _name_mfma_blocks(match: re.Match[str]) -> str:
    """Later chips say how many blocks an MFMA computes. Here it follows from the shape."""
    start, side, depth, inputs = match.groups()
    blocks = 64 * _INPUTS_A_LANE[inputs] // (int(side) * int(depth))
    return f"{start}{side}x{side}x{depth}_{f'{blocks}b_' * (blocks > 1)}{inputs.removesuffix('_1k')}"


GFX90A = replace(
    GFX9,
    renames=(
        *GFX9.renames,
        (rf"^(v_mfma_\w+_)(4|16|32)x\2x([1248]|16)({'|'.join(_INPUTS_A_LANE)})$", _name_mfma_blocks),
    ),
    # With slc, it is a hint not to keep the data.
    has_device_scope=lambda modifiers: "glc" in modifiers and "slc" not in modifiers,
    writes_through=True,
    has_plain_atomic_stores=True,
    has_buffer_scratch=True,
)

_SPLIT_COUNTERS = ("loadcnt", "storecnt", "dscnt", "kmcnt")

GFX12 = Family(
    renames=((r"_(nc|num)_", "_"),),
    counters={
        "loadcnt": (Queue.MEMORY,),
        "storecnt": (Queue.STORE,),
        "dscnt": (Queue.LDS,),
        "kmcnt": (Queue.SCALAR,),
        "asynccnt": (Queue.ASYNC_LOAD, Queue.ASYNC_STORE),
        "tensorcnt": (Queue.TENSOR,),
    },
    waitcnt_fields=lambda bits: dict.fromkeys(_SPLIT_COUNTERS, 0),
    queue_depths=dict.fromkeys(Queue, 63),
    store_queue=Queue.STORE,
    clears_high_half=r"",
    has_register_banks=True,
    has_ids_in_trap_registers=True,
    has_preload_prologue=False,
    has_signed_lane_offsets=True,
    has_wide_buffer_sizes=True,
    has_range_check_modes=False,
    splats_packed_scalars=True,
    has_high_bf16_constants=True,
    duplicates_wmma_inputs=False,
    has_device_scope=lambda modifiers: modifiers.get("scope") in ("SCOPE_DEV", "SCOPE_SYS"),
    transposed_lanes=_gfx12_transposed_lanes,
    lds_passes=_gfx12_lds_passes,
)

RDNA4 = replace(
    GFX12,
    renames=(
        *GFX12.renames,
        *_OLDER_JUMPS,
        (r"_tr_b(64|128)", lambda match: f"_tr{int(match[1]) // 8}_b{match[1]}"),
    ),
    counters={name: GFX12.counters[name] for name in _SPLIT_COUNTERS},
    has_register_banks=False,
    has_signed_lane_offsets=False,
    has_wide_buffer_sizes=False,
    has_range_check_modes=True,
    has_high_bf16_constants=False,
    writes_through=True,
    lds_passes=_rdna4_lds_passes,
)

RDNA3 = replace(
    RDNA4,
    renames=((r"_nc_", "_"), *_OLDER_JUMPS, *_UNMARKED_CARRIES, (r"_csub_", "_sub_clamp_")),
    counters={**GFX9.counters, "vscnt": (Queue.STORE,)},
    waitcnt_fields=lambda bits: {"vmcnt": bit_field(bits, 10, 6), "lgkmcnt": bit_field(bits, 4, 6)},
    has_ids_in_trap_registers=False,
    duplicates_wmma_inputs=True,
    has_device_scope=lambda modifiers: "glc" in modifiers,
    has_plain_atomic_stores=True,
    lds_passes=_gfx9_lds_passes,
)

FAMILIES = {"gfx9": GFX9, "gfx90a": GFX90A, "gfx12": GFX12, "rdna3": RDNA3, "rdna4": RDNA4}
"""By a chip's name, or else by its family's."""


def family_of(target: Target) -> Family:
    return FAMILIES.get(target.name) or FAMILIES[target.family]
