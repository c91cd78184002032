"""gfx1250: waves of 32 lanes, WMMA, a counter for each kind of access, and the tensor data mover."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from amdgl.targets.matrix import (
    FP4,
    MIXED_FORMATS,
    OCP_FP8,
    Fragment,
    MatrixInstruction,
    bits_along,
    dealt,
    packed_dot,
)
from amdgl.targets.target import ROW_MOVES, CacheBits, Service, Target, TransposedLoad
from amdgl.targets.timing import Cost, Timing

_WMMA_NEGATABLE = "i1:0 a i1:0 b i16:0 c i1:0 i1:0"
_WMMA_FP8 = "a b i16:0 c i1:0 i1:0"
_WMMA_SIGNED = "i1:1 a i1:1 b c i1:0 i1:0 i1:0"
_WMMA_SCALES = "i16:0 c a_select a_scale_format a_scale b_select b_scale_format b_scale i1:0 i1:0"


def _wmma(
    name: str, arguments: str, depth: int, types: tuple[str, str, str], runs: tuple[int, int], rows: int = 16
) -> MatrixInstruction:
    a = dealt(32, "m", 16, "k", depth, runs[0])
    return MatrixInstruction(
        intrinsic=f"llvm.amdgcn.wmma.{name}",
        arguments=arguments,
        shape=(rows, 16, depth),
        types=types,
        a=replace(a, register=a.register + bits_along("m", 16, rows)),
        b=dealt(32, "n", 16, "k", depth, runs[1]),
        accumulator=dealt(32, "n", 16, "m", rows, 8),
    )


def _with_wmma_scales(instruction: MatrixInstruction, block: int) -> MatrixInstruction:
    blocks = bits_along("k", block, 128)
    return replace(
        instruction,
        scale_block=block,
        a_scale=Fragment(blocks, (*bits_along("m", 1, instruction.shape[0]), None)[:5]),
        b_scale=Fragment(blocks, (*bits_along("n", 1, 16), None)),
    )


def _wmma_instructions() -> Iterator[MatrixInstruction]:
    yield _wmma("f32.16x16x4.f32", _WMMA_NEGATABLE, 4, ("f32", "f32", "f32"), (2, 2))
    yield _wmma("f32.16x16x32.f16", _WMMA_NEGATABLE, 32, ("f16", "f16", "f32"), (8, 8))
    yield _wmma("f32.16x16x32.bf16", _WMMA_NEGATABLE, 32, ("bf16", "bf16", "f32"), (8, 8))
    yield _wmma("i32.16x16x64.iu8", _WMMA_SIGNED, 64, ("i8", "i8", "i32"), (8, 8))
    fp8 = OCP_FP8
    for (depth, run), a, b in product(((128, 16), (64, 8)), fp8, fp8):
        yield _wmma(f"f32.16x16x{depth}.{fp8[a]}.{fp8[b]}", _WMMA_FP8, depth, (a, b, "f32"), (run, run))
    for scale, block in (("scale", 32), ("scale16", 16)):
        for a, b in product(MIXED_FORMATS, repeat=2):
            runs = (32 if a == FP4 else 16, 32 if b == FP4 else 16)
            arguments = f"a_format a b_format b {_WMMA_SCALES}"
            mixed = _wmma(f"{scale}.f32.16x16x128.f8f6f4", arguments, 128, (a, b, "f32"), runs)
            yield _with_wmma_scales(mixed, block)
        tall = _wmma(f"{scale}.f32.32x16x128.f4", f"a b {_WMMA_SCALES}", 128, (FP4, FP4, "f32"), (32, 32), 32)
        yield _with_wmma_scales(tall, block)


# No measurement is published. The costs are [llvm]'s, and the rest are guesses from gfx950.
_TIMING = Timing(
    is_validated=False,
    compute_units=256,
    clock_mhz=2400,
    device_bytes_per_cycle=8000,
    issue_cycles=1,
    costs=(
        Cost(r"v_wmma_\w+(_iu8|x4_f32)", 1, 16, latency=16),
        Cost(r"v_wmma_", 1, 8, latency=8),
        Cost(r"v_\w+_f64", 1, latency=32),
        Cost(r"v_mul_(lo|hi)_", 1, latency=11),
        Cost(r"v_(exp|log|rcp|rsq|sqrt|sin|cos|tanh)_", 1, latency=7),
        Cost(r"v_", 1, latency=5),
        Cost(r"s_(delay_alu|wait_alu|clause)", 0),
        Cost(r"s_(?!load|buffer_load)", 1, latency=2),
    ),
    taken_branch=16,
    barrier_latency=16,
    scalar_load_latency=60,
    lds_ports=2,
    lds_bus_bytes=256,
    lds_queue=8,
    lds_latency=56,
    line_bytes=128,
    line_cycles=1,
    narrow_access_cycles=1,
    wide_access_cycles=4,
    memory_queue=12,
    bytes_in_flight=64 * 1024,
    memory_latency=400,
    scratch_latency=150,
)

_SERVICES = (Service(64, (1, 2, 4, 8, 16)), Service(64, (1, 2, 4, 8, 16)), Service(64, (1, 2, 4, 8)))

GFX1250 = Target(
    name="gfx1250",
    elf_machine=0x49,
    family="gfx12",
    wave_size=32,
    max_threads=1024,
    max_cluster_size=16,
    vgprs_per_simd=1024,
    addressable_vgprs=1024,
    vgpr_granule=16,
    vgpr_count_unit=16,
    sgprs_per_simd=None,
    max_waves_per_simd=16,
    simds_per_cu=4,
    has_workgroup_processors=False,
    lds_bytes=320 * 1024,
    lds_partition_bytes=64 * 1024,
    lds_banks=64,
    lds_bank_bytes=4,
    lds_loads=_SERVICES,
    lds_stores=_SERVICES,
    transposed_loads=(
        TransposedLoad("llvm.amdgcn.ds.load.tr16.b128", 16, 8, "e0 e1 e2 l3 l4"),
        TransposedLoad("llvm.amdgcn.ds.load.tr8.b64", 8, 8, "e0 e1 l3 e2 l4"),
        TransposedLoad("llvm.amdgcn.ds.load.tr4.b64", 4, 16, "e0 e1 e2 l4 e3"),
    ),
    async_load_bits=(128, 64, 32),
    async_store_bits=(128, 64, 32, 8),
    max_async_offset=0x7FFFF0,
    async_loads_scatter=True,
    has_buffer_load_to_lds=False,
    pipelines_with_async_copy=True,
    wait_fields=None,
    has_store_counter=True,
    max_wait_count=63,
    has_mbarriers=True,
    has_named_barriers=True,
    has_tdm=True,
    max_multicast=5,
    matrix_cores="wmma",
    matrix_version=3,
    matrix_instructions=tuple(_wmma_instructions()),
    packed_dots=(packed_dot("sdot4", "i8", "i32", 4),),
    dots_flush_denormals=False,
    fp8_formats="ocp",
    fp8_saturates_infinity=False,
    scaled_conversion_group=8,
    has_bf16_conversion=True,
    dpp_controls=(*ROW_MOVES, "row_xmask"),
    has_permlanex16=True,
    permlane_swap_sizes=(16,),
    has_wave_id=True,
    packs_workgroup_ids=True,
    has_memrealtime=False,
    has_half_registers=True,
    preloads_arguments=False,
    # Bits 2:0 are the temporal hint, 4:3 the scope.
    cache_bits=CacheBits(
        load={"cg": 16, "cs": 1, "cv": 27},
        store={"cg": 16, "cs": 1, "wt": 27},
        atomic={"cta": 8, "gpu": 16, "sys": 24},
    ),
    buffer_float_adds=("f16", "bf16", "f32", "f64"),
    has_host_atomics=True,
    buffer_flags=0x31027000,
    timing=_TIMING,
)

# A0 silicon, as ROCm and Triton name it. Of the WMMAs it may use only that for f32, and it has no multicast.
GFX1250_STRICT = replace(
    GFX1250,
    name="gfx1250-strict",
    elf_machine=0xEB,
    oldest_llvm=24,
    max_multicast=1,
    matrix_instructions=tuple(row for row in GFX1250.matrix_instructions if row.types[0] == "f32"),
)
