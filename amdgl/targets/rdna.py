"""RDNA 3, 3.5 and 4: waves of 32 lanes, WMMA of versions 1 and 2, and no copies that bypass registers."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from amdgl.targets.matrix import OCP_FP8, REPEATED, Fragment, MatrixInstruction, bits_along, dealt, packed_dot
from amdgl.targets.target import ROW_MOVES, CacheBits, Service, Target, WaitFields
from amdgl.targets.timing import Cost, Timing

_SIGNED = "i1:1 a i1:1 b c i1:0"


def _input(version: int, across: str, depth: int) -> Fragment:
    """In version 1 a lane gives all of K, and both halves of the wave must give the same."""
    if version == 1:
        return Fragment(bits_along("k", 1, depth), (*bits_along(across, 1, 16), REPEATED))
    return dealt(32, across, 16, "k", depth, depth // 2)


def _wmma(
    version: int, name: str, arguments: str, types: tuple[str, str, str], depth: int = 16
) -> MatrixInstruction:
    return MatrixInstruction(
        intrinsic=f"llvm.amdgcn.wmma.{types[2]}.16x16x{depth}.{name}",
        arguments=arguments,
        shape=(16, 16, depth),
        types=types,
        a=_input(version, "m", depth),
        b=_input(version, "n", depth),
        accumulator=dealt(32, "n", 16, "m", 16, 1 if version == 1 else 8),
        bf16_as_integers=name == "bf16",
        has_i64_inputs=False,
    )


def _wmma_instructions(version: int) -> Iterator[MatrixInstruction]:
    for element in ("f16", "bf16"):
        yield _wmma(version, element, "a b c", (element, element, "f32"))
    yield _wmma(version, "iu8", _SIGNED, ("i8", "i8", "i32"))
    for depth in (16,) if version == 1 else (32, 16):
        yield _wmma(version, "iu4", _SIGNED, ("i4", "i4", "i32"), depth)
    if version >= 2:
        for a, b in product(OCP_FP8, repeat=2):
            yield _wmma(version, f"{OCP_FP8[a]}.{OCP_FP8[b]}", "a b c", (a, b, "f32"))


def _costs(wmma_16_bits: int, wmma_8_bits: int, wmma_4_bits: int) -> tuple[Cost, ...]:
    """The cycles of WMMA are [calculator]'s: no vector instruction runs beside it. The rest are [llvm]'s."""
    return (
        Cost(r"v_wmma_\w+16\b", wmma_16_bits, wmma_16_bits, wmma_16_bits),
        Cost(r"v_wmma_\w+8\b", wmma_8_bits, wmma_8_bits, wmma_8_bits),
        Cost(r"v_wmma_", wmma_4_bits, wmma_4_bits, wmma_4_bits),
        Cost(r"v_\w+_f64", 1, latency=38),
        Cost(r"v_mad_(co_)?[iu]64", 2, latency=8),
        Cost(r"v_mul_(lo|hi)_", 1, latency=8),
        Cost(r"v_(exp|log|rcp|rsq|sqrt|sin|cos)_", 1, latency=10),
        Cost(r"v_", 1, latency=5),
        Cost(r"s_(delay_alu|wait_alu|waitcnt_depctr|clause)", 0),
        Cost(r"s_\w+_f(16|32)", 1, latency=4),
        Cost(r"s_(?!load|buffer_load)", 1, latency=2),
    )


# The model's compute unit is a workgroup processor.
_RDNA3_TIMING = Timing(
    is_validated=False,
    compute_units=48,  # Radeon RX 7900 XTX
    clock_mhz=2500,  # its peak clock
    device_bytes_per_cycle=384,  # 960 GB/s at that clock
    issue_cycles=1,  # [llvm]
    costs=_costs(32, 32, 16),
    taken_branch=32,  # [llvm]
    scalar_load_latency=20,  # [llvm]
    lds_latency=20,  # [llvm]
    memory_latency=320,  # [llvm]
    # The rest are guesses from gfx942.
    barrier_latency=16,
    lds_ports=2,
    lds_bus_bytes=128,
    lds_queue=8,
    line_bytes=128,
    line_cycles=1,
    narrow_access_cycles=1,
    wide_access_cycles=4,
    memory_queue=12,
    bytes_in_flight=32 * 1024,
    scratch_latency=150,
)
_RDNA4_TIMING = replace(_RDNA3_TIMING, costs=_costs(16, 8, 8))


def _product(timing: Timing, processors: int, clock_mhz: int, gb_per_second: int) -> Timing:
    """For the workgroup processors, the peak clock and the memory bandwidth of one product."""
    bandwidth = 1000 * gb_per_second // clock_mhz
    return replace(timing, compute_units=processors, clock_mhz=clock_mhz, device_bytes_per_cycle=bandwidth)


_SERVICES = (Service(32, (1, 2, 4, 8, 16)), Service(32, (1, 2, 4, 8)), Service(32, (1, 2, 4)))

GFX1100 = Target(
    name="gfx1100",
    elf_machine=0x41,
    family="rdna3",
    wave_size=32,
    max_threads=1024,
    max_cluster_size=1,
    vgprs_per_simd=1536,
    addressable_vgprs=256,
    vgpr_granule=24,
    vgpr_count_unit=8,
    sgprs_per_simd=None,
    max_waves_per_simd=16,
    simds_per_cu=4,
    has_workgroup_processors=True,
    lds_bytes=64 * 1024,
    lds_partition_bytes=64 * 1024,
    lds_banks=32,
    lds_bank_bytes=4,
    lds_loads=(*_SERVICES[:2], Service(32, (1, 2, 20))),
    lds_stores=_SERVICES,
    transposed_loads=(),
    async_load_bits=(),
    async_store_bits=(),
    max_async_offset=0,
    async_loads_scatter=False,
    has_buffer_load_to_lds=False,
    pipelines_with_async_copy=False,
    wait_fields=WaitFields(memory=(10, 11, 12, 13, 14, 15), lds=(4, 5, 6, 7, 8, 9), exports=(0, 1, 2)),
    has_store_counter=True,
    max_wait_count=63,
    has_mbarriers=False,
    has_named_barriers=False,
    has_tdm=False,
    max_multicast=1,
    matrix_cores="wmma",
    matrix_version=1,
    matrix_instructions=tuple(_wmma_instructions(1)),
    packed_dots=(packed_dot("fdot2", "f16", "f32", 2), packed_dot("sdot4", "i8", "i32", 4)),
    dots_flush_denormals=False,
    fp8_formats=None,
    fp8_saturates_infinity=True,
    scaled_conversion_group=0,
    has_bf16_conversion=False,
    dpp_controls=(*ROW_MOVES, "row_xmask"),
    has_permlanex16=True,
    permlane_swap_sizes=(),
    has_wave_id=False,
    packs_workgroup_ids=False,
    has_memrealtime=False,
    has_half_registers=True,
    preloads_arguments=False,
    # Bit 0 is glc, 1 is slc, 2 is dlc.
    cache_bits=CacheBits(load={"cg": 1, "cs": 7, "cv": 7}, store={"cs": 7, "wt": 7}, atomic={}),
    # Its f32 add does nothing in fine-grained memory, so LLVM's loops of compare-and-swaps stand in.
    buffer_float_adds=(),
    has_host_atomics=False,
    buffer_flags=0x31027000,
    timing=_RDNA3_TIMING,
)
GFX1101 = replace(
    GFX1100,
    name="gfx1101",
    elf_machine=0x46,
    timing=_product(_RDNA3_TIMING, 30, 2430, 624),  # Radeon RX 7800 XT
)
GFX1102 = replace(
    GFX1100,
    name="gfx1102",
    elf_machine=0x47,
    vgprs_per_simd=1024,
    vgpr_granule=16,
    timing=_product(_RDNA3_TIMING, 16, 2655, 288),  # Radeon RX 7600
)
GFX1150 = replace(
    GFX1102,
    name="gfx1150",
    elf_machine=0x43,
    timing=_product(_RDNA3_TIMING, 8, 2900, 120),  # Radeon 890M
)
GFX1151 = replace(
    GFX1100,
    name="gfx1151",
    elf_machine=0x4A,
    timing=_product(_RDNA3_TIMING, 20, 2900, 256),  # Radeon 8060S
)

GFX1201 = replace(
    GFX1100,
    name="gfx1201",
    elf_machine=0x4E,
    family="rdna4",
    wait_fields=None,
    lds_loads=_SERVICES,
    matrix_version=2,
    matrix_instructions=tuple(_wmma_instructions(2)),
    fp8_formats="ocp",
    has_wave_id=True,
    packs_workgroup_ids=True,
    # Bits 2:0 are the temporal hint, 4:3 the scope.
    cache_bits=CacheBits(
        load={"cg": 16, "cs": 1, "cv": 27},
        store={"cg": 16, "cs": 1, "wt": 24},
        atomic={"cta": 8, "gpu": 16, "sys": 24},
    ),
    buffer_float_adds=("f16", "bf16", "f32"),
    has_host_atomics=True,
    timing=_product(_RDNA4_TIMING, 32, 2970, 640),  # Radeon RX 9070 XT
)
GFX1200 = replace(
    GFX1201,
    name="gfx1200",
    elf_machine=0x48,
    timing=_product(_RDNA4_TIMING, 16, 3130, 320),  # Radeon RX 9060 XT
)
