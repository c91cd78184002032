"""gfx90a, gfx942 and gfx950: waves of 64 lanes, MFMA of versions 2 to 4, one counter for global accesses."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from amdgl.targets.matrix import (
    FNUZ_FP8,
    FP4,
    MIXED_FORMATS,
    OCP_FP8,
    Fragment,
    MatrixInstruction,
    bits_along,
    dealt,
    packed_dot,
)
from amdgl.targets.target import ROW_MOVES, CacheBits, Service, Target, TransposedLoad, WaitFields
from amdgl.targets.timing import Cost, Timing

# Versions, input type, accumulator type, inputs a lane, and the names of the 32x32, 16x16 and 4x4 forms.
_MFMA = (
    ((2, 3, 4), "f64", "f64", 1, None, "16x16x4f64", None),
    ((2, 3, 4), "f32", "f32", 1, "32x32x2f32", "16x16x4f32", "4x4x1f32"),
    ((3,), "tf32", "f32", 2, "32x32x4.xf32", "16x16x8.xf32", None),
    ((4,), "f16", "f32", 8, "32x32x16.f16", "16x16x32.f16", None),
    ((2, 3, 4), "f16", "f32", 4, "32x32x8f16", "16x16x16f16", "4x4x4f16"),
    ((4,), "bf16", "f32", 8, "32x32x16.bf16", "16x16x32.bf16", None),
    ((2, 3, 4), "bf16", "f32", 4, "32x32x8bf16.1k", "16x16x16bf16.1k", "4x4x4bf16.1k"),
    ((4,), "i8", "i32", 16, "32x32x32.i8", "16x16x64.i8", None),
    ((3, 4), "i8", "i32", 8, "32x32x16.i8", "16x16x32.i8", None),
    ((2,), "i8", "i32", 4, "32x32x8i8", "16x16x16i8", None),
    ((2, 3, 4), "i8", "i32", 4, None, None, "4x4x4i8"),
)


def _mfma(name: str, size: int, types: tuple[str, str, str], inputs: int) -> MatrixInstruction:
    # The 4x4 forms compute 16 blocks. Giving each block's A to all in turn makes them one 4x64 product.
    in_blocks = size == 4
    columns = 64 if in_blocks else size
    depth = inputs * 64 // size
    return MatrixInstruction(
        intrinsic=f"llvm.amdgcn.mfma.{name}",
        arguments="a b c i32:4 part i32:0" if in_blocks else "a b c i32:0 i32:0 i32:0",
        shape=(size, columns, depth),
        types=types,
        a=dealt(64, "m", size, "k", depth, inputs),
        b=dealt(64, "n", columns, "k", depth, inputs),
        accumulator=dealt(64, "n", columns, "m", size, 1 if types[2] == "f64" else 4),
        parts=16 if in_blocks else 1,
        bf16_as_integers=name.endswith(".1k"),
    )


def _scaled_mfma(size: int, a: str, b: str) -> MatrixInstruction:
    depth = 32 * 64 // size
    return replace(
        _mfma(f"scale.f32.{size}x{size}x{depth}.f8f6f4", size, (a, b, "f32"), 32),
        arguments="a b c a_format b_format a_select a_scale b_select b_scale",
        a=dealt(64, "m", size, "k", depth, 32 if a == FP4 else 16),
        b=dealt(64, "n", size, "k", depth, 32 if b == FP4 else 16),
        scale_block=32,
        a_scale=Fragment((), bits_along("m", 1, size) + bits_along("k", 32, depth)),
        b_scale=Fragment((), bits_along("n", 1, size) + bits_along("k", 32, depth)),
        neutral_scale=0,  # LLVM then takes the form without scales
    )


def _mfma_instructions(version: int, fp8: dict[str, str]) -> Iterator[MatrixInstruction]:
    for versions, element, accumulator, inputs, *names in _MFMA:
        for size, name in zip((32, 16, 4), names):
            if name and version in versions:
                yield _mfma(f"{accumulator}.{name}", size, (element, element, accumulator), inputs)
    for (size, shape), a, b in product(((32, "32x32x16"), (16, "16x16x32")), fp8, fp8):
        yield _mfma(f"f32.{shape}.{fp8[a]}.{fp8[b]}", size, (a, b, "f32"), 8)
    if version >= 4:
        for size, a, b in product((32, 16), MIXED_FORMATS, MIXED_FORMATS):
            yield _scaled_mfma(size, a, b)


def _costs(mfma_issue: int, f64_mfma: int, transcendental: int, f16_mfma: int = 16) -> tuple[Cost, ...]:
    """The two MFMAs are the 16x16 ones."""
    return (
        # MFMA: [calculator] and [llvm]. All that is not listed by depth runs in the time of its f16 form.
        Cost(r"v_mfma_f64_16x16", mfma_issue, f64_mfma),
        Cost(r"v_mfma_f64_4x4", mfma_issue, f64_mfma // 2),
        Cost(r"v_mfma_\w+_4x4x", 4, 8),
        Cost(r"v_mfma_\w+_32x32x64_f8f6f4(?!.*cbsz:[2-4] blgp:[2-4])", mfma_issue, 64),
        Cost(r"v_mfma_\w+_16x16x128_f8f6f4(?!.*cbsz:[2-4] blgp:[2-4])", mfma_issue, 32),
        Cost(r"v_mfma_\w+_32x32x(2_f32|\d_2b)", mfma_issue, 64),
        Cost(r"v_mfma_\w+_16x16x(4_f32|\d_4b)", mfma_issue, 32),
        Cost(r"v_mfma_\w+_32x32x", mfma_issue, 2 * f16_mfma),
        Cost(r"v_mfma_", mfma_issue, f16_mfma),
        Cost(r"v_pk_\w+_f32", 4, 4),  # [attention]: these do not hide under an MFMA
        Cost(r"v_(exp|log|rcp|rsq|sqrt|sin|cos)_", transcendental),
        # A store takes 4 cycles for its address and 4 for each register. [gfx942] measured the widest.
        Cost(r"ds_write(_b128|2\w*_b64)", 20),
        Cost(r"ds_write_b96", 16),
        Cost(r"ds_write(_b64|2\w*_b32)", 12),
        Cost(r"ds_write", 8),
    )


_GFX942_TIMING = Timing(
    is_validated=True,
    compute_units=304,  # MI300X
    clock_mhz=2100,  # its peak clock
    device_bytes_per_cycle=2500,  # 5.3 TB/s at that clock
    issue_cycles=4,  # [guide]
    costs=_costs(mfma_issue=4, f64_mfma=32, transcendental=16),  # [calculator], [calculator], [llvm]
    taken_branch=16,  # a guess
    barrier_latency=4,  # a guess
    scalar_load_latency=60,  # a guess
    lds_ports=1,  # [lds]
    lds_bus_bytes=128,  # [lds]
    lds_queue=8,  # [lds]
    lds_latency=56,  # [lds]: 50 to 70 with the service
    line_bytes=128,  # [gfx942]
    line_cycles=2,  # [gfx950]: 16 for 1 KiB. [gfx942]: twice that for rows of 64 bytes
    narrow_access_cycles=4,  # [gfx950]
    wide_access_cycles=16,  # [gfx950]
    memory_queue=12,  # [gfx950]
    bytes_in_flight=32 * 1024,  # [gfx950]
    memory_latency=400,  # [gfx950]
    scratch_latency=150,  # a guess
)
_GFX950_TIMING = replace(
    _GFX942_TIMING,
    compute_units=256,  # MI355X
    clock_mhz=2400,  # its peak clock
    device_bytes_per_cycle=3300,  # 8 TB/s at that clock
    costs=_costs(mfma_issue=8, f64_mfma=64, transcendental=8),  # [attention], [llvm], [attention]
)
# No measurement was at hand. What is not listed is taken from gfx942.
_GFX90A_TIMING = replace(
    _GFX942_TIMING,
    is_validated=False,
    compute_units=104,  # [mi250]: one of its two dies, which is one device
    clock_mhz=1700,  # [mi250]
    device_bytes_per_cycle=960,  # [mi250]: 1.6 TB/s at that clock
    costs=_costs(mfma_issue=4, f64_mfma=32, transcendental=16, f16_mfma=32),  # [llvm], and [mi250] agrees
)

_IN_ORDER = (Service(32, (1, 2, 4, 8, 16)), Service(32, (1, 2, 4, 8)), Service(32, (1, 2, 4)))

GFX942 = Target(
    name="gfx942",
    elf_machine=0x4C,
    family="gfx9",
    wave_size=64,
    max_threads=1024,
    max_cluster_size=1,
    vgprs_per_simd=512,
    addressable_vgprs=256,
    vgpr_granule=8,
    vgpr_count_unit=8,
    sgprs_per_simd=800,
    max_waves_per_simd=8,
    simds_per_cu=4,
    has_workgroup_processors=False,
    lds_bytes=64 * 1024,
    lds_partition_bytes=64 * 1024,
    lds_banks=32,
    lds_bank_bytes=4,
    lds_loads=(*_IN_ORDER[:2], Service(32, (1, 2, 20))),
    lds_stores=_IN_ORDER,
    transposed_loads=(),
    async_load_bits=(32,),
    async_store_bits=(),
    max_async_offset=0xFFF,
    async_loads_scatter=False,
    has_buffer_load_to_lds=True,
    pipelines_with_async_copy=False,
    wait_fields=WaitFields(memory=(0, 1, 2, 3, 14, 15), lds=(8, 9, 10, 11), exports=(4, 5, 6)),
    has_store_counter=False,
    max_wait_count=63,
    has_mbarriers=False,
    has_named_barriers=False,
    has_tdm=False,
    max_multicast=1,
    matrix_cores="mfma",
    matrix_version=3,
    matrix_instructions=tuple(_mfma_instructions(3, FNUZ_FP8)),
    packed_dots=(packed_dot("fdot2", "f16", "f32", 2), packed_dot("sdot4", "i8", "i32", 4)),
    dots_flush_denormals=False,
    fp8_formats="fnuz",
    fp8_saturates_infinity=True,
    scaled_conversion_group=0,
    has_bf16_conversion=False,
    dpp_controls=(*ROW_MOVES, "wave_shl", "wave_shr", "row_bcast15", "row_bcast31"),
    has_permlanex16=False,
    permlane_swap_sizes=(),
    has_wave_id=False,
    packs_workgroup_ids=False,
    has_memrealtime=True,
    has_half_registers=False,
    preloads_arguments=True,
    # Bit 0 is sc0, 1 is nt, 4 is sc1.
    cache_bits=CacheBits(load={"cg": 3, "cs": 3, "cv": 17}, store={"cs": 3, "wt": 17}, atomic={"sys": 16}),
    buffer_float_adds=("f16", "f32", "f64"),
    has_host_atomics=True,
    buffer_flags=0x27000,
    timing=_GFX942_TIMING,
)

GFX950 = replace(
    GFX942,
    name="gfx950",
    elf_machine=0x4F,
    lds_bytes=160 * 1024,
    lds_partition_bytes=160 * 1024,
    lds_banks=64,
    lds_loads=(Service(64, (1, 2, 4, 8, 16, 32)), Service(64, (1, 2, 4, 8, 16)), Service(64, (1, 2, 12, 20))),
    transposed_loads=(
        TransposedLoad("llvm.amdgcn.ds.read.tr16.b64", 16, 4, "l2 l3 e0 e1 l4 l5"),
        TransposedLoad("llvm.amdgcn.ds.read.tr8.b64", 8, 8, "l3 e0 e1 e2 l4 l5"),
        TransposedLoad("llvm.amdgcn.ds.read.tr4.b64", 4, 16, "e0 e1 e2 e3 l4 l5"),
    ),
    async_load_bits=(128, 32),
    pipelines_with_async_copy=True,
    matrix_version=4,
    matrix_instructions=tuple(_mfma_instructions(4, OCP_FP8)),
    packed_dots=(*GFX942.packed_dots, packed_dot("fdot2.f32.bf16", "bf16", "f32", 2)),
    fp8_formats="ocp",
    scaled_conversion_group=4,
    has_bf16_conversion=True,
    permlane_swap_sizes=(16, 32),
    buffer_float_adds=("f16", "bf16", "f32", "f64"),
    timing=_GFX950_TIMING,
)

GFX90A = replace(
    GFX942,
    name="gfx90a",
    elf_machine=0x3F,
    async_load_bits=(),
    has_buffer_load_to_lds=False,
    matrix_version=2,
    matrix_instructions=tuple(_mfma_instructions(2, fp8={})),
    packed_dots=(packed_dot("sdot4", "i8", "i32", 4),),  # Multiply-adds keep the denormals of f16.
    dots_flush_denormals=True,
    fp8_formats=None,
    # Bit 0 is glc, 1 is slc.
    cache_bits=CacheBits(load={"cg": 3, "cs": 3, "cv": 1}, store={"cs": 3}, atomic={}),
    has_host_atomics=False,
    timing=_GFX90A_TIMING,
)
