"""What each GPU can do. Other code asks these records and never compares names."""

from dataclasses import dataclass, replace
from typing import Literal

from amdgl.diagnostics import CompileError, Location


@dataclass(frozen=True)
class Target:
    name: str
    family: Literal["gfx9", "gfx12"]
    """The instruction set, for tables of instructions, encodings and errata."""
    wave_size: int
    max_threads: int
    max_cluster_size: int
    vgprs_per_simd: int
    """Registers a lane that the waves of one SIMD share, accumulators included."""
    vgpr_granule: int
    """A wave is given vector registers in multiples of this."""
    sgprs_per_simd: int | None
    """None where every wave has its own full set."""
    max_waves_per_simd: int
    simds_per_cu: int
    """The SIMDs that share one LDS."""

    lds_bytes: int
    lds_partition_bytes: int
    """LDS is served in partitions of this size, each with its own port."""
    lds_banks: int
    lds_bank_bytes: int
    transposed_load_element_bits: tuple[int, ...]

    async_load_bits: tuple[int, ...]
    """Bits a lane that one async copy into LDS can move, widest first."""
    async_store_bits: tuple[int, ...]
    async_loads_scatter: bool
    """Whether each lane has its own LDS address; otherwise a wave writes one run in lane order."""
    has_buffer_load_to_lds: bool
    pipelines_with_async_copy: bool
    """The pipeliner's default."""
    has_split_counters: bool
    """Whether loads, stores, LDS accesses and async copies each have a wait counter of their own."""
    max_wait_count: int
    """The largest value that the wait field of a copy's counter holds."""
    has_mbarriers: bool
    has_named_barriers: bool
    has_tdm: bool
    max_multicast: int
    """The most workgroups that one multicast mask may name."""

    matrix_cores: Literal["wmma", "mfma"]
    matrix_version: int
    """The `version` of the target's `amd_wmma` or `amd_mfma` encoding."""
    has_scaled_matrix: bool
    fp8_formats: Literal["ocp", "fnuz"]
    """The fp8 formats of conversions and matrix instructions."""
    has_scaled_conversions: bool
    has_bf16_conversion: bool

    has_permlanex16: bool
    permlane_swap_sizes: tuple[int, ...]
    has_wave_id: bool
    preloads_arguments: bool
    buffer_flags: int
    """The last word of a raw buffer resource."""


GFX1250 = Target(
    name="gfx1250",
    family="gfx12",
    wave_size=32,
    max_threads=1024,
    max_cluster_size=16,
    vgprs_per_simd=1024,
    vgpr_granule=16,
    sgprs_per_simd=None,
    max_waves_per_simd=16,
    simds_per_cu=4,
    lds_bytes=320 * 1024,
    lds_partition_bytes=64 * 1024,
    lds_banks=64,
    lds_bank_bytes=4,
    transposed_load_element_bits=(16, 8, 4),
    async_load_bits=(128, 64, 32),
    async_store_bits=(128, 64, 32, 8),
    async_loads_scatter=True,
    has_buffer_load_to_lds=False,
    pipelines_with_async_copy=True,
    has_split_counters=True,
    max_wait_count=63,
    has_mbarriers=True,
    has_named_barriers=True,
    has_tdm=True,
    max_multicast=5,
    matrix_cores="wmma",
    matrix_version=3,
    has_scaled_matrix=True,
    fp8_formats="ocp",
    has_scaled_conversions=True,
    has_bf16_conversion=True,
    has_permlanex16=True,
    permlane_swap_sizes=(16,),
    has_wave_id=True,
    preloads_arguments=False,
    buffer_flags=0x31027000,
)

GFX942 = Target(
    name="gfx942",
    family="gfx9",
    wave_size=64,
    max_threads=1024,
    max_cluster_size=1,
    vgprs_per_simd=512,
    vgpr_granule=8,
    sgprs_per_simd=800,
    max_waves_per_simd=8,
    simds_per_cu=4,
    lds_bytes=64 * 1024,
    lds_partition_bytes=64 * 1024,
    lds_banks=32,
    lds_bank_bytes=4,
    transposed_load_element_bits=(),
    async_load_bits=(32,),
    async_store_bits=(),
    async_loads_scatter=False,
    has_buffer_load_to_lds=True,
    pipelines_with_async_copy=False,
    has_split_counters=False,
    max_wait_count=63,
    has_mbarriers=False,
    has_named_barriers=False,
    has_tdm=False,
    max_multicast=1,
    matrix_cores="mfma",
    matrix_version=3,
    has_scaled_matrix=False,
    fp8_formats="fnuz",
    has_scaled_conversions=False,
    has_bf16_conversion=False,
    has_permlanex16=False,
    permlane_swap_sizes=(),
    has_wave_id=False,
    preloads_arguments=True,
    buffer_flags=0x27000,
)

GFX950 = replace(
    GFX942,
    name="gfx950",
    lds_bytes=160 * 1024,
    lds_partition_bytes=160 * 1024,
    lds_banks=64,
    transposed_load_element_bits=(16, 8, 4),
    async_load_bits=(128, 32),
    pipelines_with_async_copy=True,
    matrix_version=4,
    has_scaled_matrix=True,
    fp8_formats="ocp",
    has_scaled_conversions=True,
    has_bf16_conversion=True,
    permlane_swap_sizes=(16, 32),
)

TARGETS = {target.name: target for target in (GFX1250, GFX950, GFX942)}


def find_target(arch: str, location: Location | None = None) -> Target:
    """Look up `gfx942` in any case, also spelled `hip:gfx942` or `gfx942:sramecc+:xnack-`."""
    name, *features = arch.strip().lower().removeprefix("hip:").split(":")
    if name not in TARGETS:
        nvidia = name == "cuda" or name.startswith("sm_")
        problem = "is an NVIDIA GPU" if nvidia else "is not supported"
        raise CompileError(
            f"the target '{arch}' {problem}; amdgl compiles for {', '.join(TARGETS)}", location
        )
    for feature in features:
        # The code is built for either setting of both.
        if feature not in ("sramecc+", "sramecc-", "xnack+", "xnack-"):
            raise CompileError(f"the target '{arch}' has the unknown feature '{feature}'", location)
    return TARGETS[name]
