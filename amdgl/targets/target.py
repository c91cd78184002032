"""The record that says what a GPU can do."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from amdgl.targets.matrix import MatrixInstruction, multiply_add
from amdgl.targets.timing import Timing

ROW_MOVES = ("row_shl", "row_shr", "row_ror", "row_mirror", "row_half_mirror", "row_share")


class Service(NamedTuple):
    """How LDS serves one width of access."""

    banks: int
    group: tuple[int, ...]
    """The lanes served together with lane 0 are the XORs of these."""


@dataclass(frozen=True)
class TransposedLoad:
    """An instruction in which lane l receives element `l % elements` of other lanes' pieces."""

    intrinsic: str
    element_bits: int
    elements: int
    sender: str
    """The bits of the lane whose piece gives element e of lane l, lowest first: `e0` is bit 0 of e."""

    def sender_bases(self, element: tuple[int, ...], lane: tuple[int, ...]) -> tuple[int, ...]:
        return tuple({"e": element, "l": lane}[bit[0]][int(bit[1])] for bit in self.sender.split())


class CacheBits(NamedTuple):
    """The cache policy operand for each of Triton's cache modifiers, or for each scope of an atomic."""

    load: dict[str, int]
    store: dict[str, int]
    atomic: dict[str, int]

    def of(self, modifier: str, is_load: bool) -> int:
        return (self.load if is_load else self.store).get(modifier, 0)


class WaitFields(NamedTuple):
    """The bits of `s_waitcnt` that hold each counter, lowest first."""

    memory: tuple[int, ...]
    lds: tuple[int, ...]
    exports: tuple[int, ...]

    def encode(self, memory: int | None = None, lds: int | None = None) -> int:
        """A field at its limit waits for nothing."""
        word = 0
        for bits, count in zip(self, (memory, lds, None)):
            most = (1 << len(bits)) - 1
            value = most if count is None else min(count, most)
            word |= sum((value >> place & 1) << bit for place, bit in enumerate(bits))
        return word


@dataclass(frozen=True, eq=False)
class Target:
    name: str
    family: str
    """The instruction set. Only the simulator's tables, the check's rules and the errata ask for it."""
    elf_machine: int
    """The chip's number in the flags of a code object."""
    oldest_llvm: int = field(default=22, kw_only=True)
    """The oldest code generator that knows it."""
    wave_size: int
    max_threads: int
    max_cluster_size: int
    vgprs_per_simd: int
    """Registers a lane that the waves of one SIMD share, accumulators included."""
    addressable_vgprs: int
    """The VGPRs that one wave can name. MFMA has as many AGPRs beside them."""
    vgpr_granule: int
    """A wave is given vector registers in multiples of this."""
    vgpr_count_unit: int
    """A kernel descriptor counts them in this."""
    sgprs_per_simd: int | None
    """None where every wave has its own full set."""
    max_waves_per_simd: int
    simds_per_cu: int
    """The SIMDs that share one LDS."""
    has_workgroup_processors: bool
    """Whether compute units come in pairs, over which a workgroup spreads unless `wgp_cu_mode` is "cu".

    The two share their LDS, and count as one in this record, but each has its own vector cache.
    """

    lds_bytes: int
    """The most that a workgroup can have."""
    lds_partition_bytes: int
    """LDS is served in partitions of this size, each with its own port."""
    lds_banks: int
    lds_bank_bytes: int
    lds_loads: tuple[Service, Service, Service]
    """For accesses of up to 4, of 8 and of 16 bytes."""
    lds_stores: tuple[Service, Service, Service]
    transposed_loads: tuple[TransposedLoad, ...]

    async_load_bits: tuple[int, ...]
    """Bits a lane that one async copy into LDS can move, widest first."""
    async_store_bits: tuple[int, ...]
    max_async_offset: int
    """The largest immediate of an async copy."""
    async_loads_scatter: bool
    """Whether each lane has its own LDS address; otherwise a wave writes one run in lane order."""
    has_buffer_load_to_lds: bool
    pipelines_with_async_copy: bool
    """The pipeliner's default."""
    wait_fields: WaitFields | None
    """None where each counter has its own instruction."""
    has_store_counter: bool
    """Whether stores count apart from loads, and so may overtake the loads of other waves."""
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
    matrix_instructions: tuple[MatrixInstruction, ...]
    """Among those of one shape and type, the deepest comes first."""
    packed_dots: tuple[MatrixInstruction, ...]
    dots_flush_denormals: bool
    """Whether the matrix instructions and packed dots take a denormal f16 or bf16 for zero."""
    fp8_formats: Literal["ocp", "fnuz"] | None
    """The fp8 formats of conversions and matrix instructions, if there are any."""
    fp8_saturates_infinity: bool
    """Whether Triton's casts round infinity to the largest finite value of an `ocp` format."""
    scaled_conversion_group: Literal[0, 4, 8]
    """The fp8 values that a scaled conversion takes, if any. With 8, the lower half wave gives the scales."""
    has_bf16_conversion: bool

    dpp_controls: tuple[str, ...]
    """The lane moves of DPP beside `quad_perm`, in the order in which they are tried."""
    has_permlanex16: bool
    permlane_swap_sizes: tuple[int, ...]
    has_wave_id: bool
    packs_workgroup_ids: bool
    """Whether z always lies above y in one register."""
    has_memrealtime: bool
    has_half_registers: bool
    """Whether an instruction can name half a VGPR."""
    preloads_arguments: bool
    cache_bits: CacheBits
    buffer_float_adds: tuple[str, ...]
    """The float types that a buffer atomic can add. Any other is added through a pointer."""
    has_host_atomics: bool
    """Whether all atomics of device scope work in the host's memory, and not only those that PCIe has."""
    buffer_flags: int
    """The last word of a raw buffer resource."""
    timing: Timing

    def __repr__(self) -> str:
        return f"<Target {self.name}>"

    @property
    def has_split_counters(self) -> bool:
        """Whether loads, stores, LDS accesses and async copies each have a wait counter of their own."""
        return self.wait_fields is None

    @property
    def lds_bytes_per_cu(self) -> int:
        return self.lds_bytes * (2 if self.has_workgroup_processors else 1)

    def in_cu_mode(self) -> "Target":
        """What a workgroup has to share if it stays on one compute unit of a pair."""
        if not self.has_workgroup_processors:
            return self
        timing = replace(self.timing, compute_units=2 * self.timing.compute_units)
        return replace(
            self, simds_per_cu=self.simds_per_cu // 2, has_workgroup_processors=False, timing=timing
        )

    @property
    def chip(self) -> str:
        """The name less any suffix for a revision, which every LLVM tool knows."""
        return self.name.partition("-")[0]

    @property
    def version(self) -> tuple[int, int, int]:
        """Major, minor and stepping."""
        digits = self.chip.removeprefix("gfx")
        return int(digits[:-2]), int(digits[-2], 16), int(digits[-1], 16)

    def workgroups_allowed(self, num_warps: int, vgprs: int, sgprs: int, lds_bytes: int) -> dict[str, int]:
        """How many workgroups each resource of a compute unit has room for."""
        granules = max(-(-vgprs // self.vgpr_granule), 1)
        waves = {
            "wave slots": self.max_waves_per_simd,
            "VGPRs": self.vgprs_per_simd // self.vgpr_granule // granules,
        }
        if self.sgprs_per_simd:
            waves["SGPRs"] = self.sgprs_per_simd // max(sgprs, 1)
        allowed = {name: count * self.simds_per_cu // num_warps for name, count in waves.items()}
        if lds_bytes:
            allowed["LDS"] = self.lds_bytes_per_cu // lds_bytes
        return allowed

    def transposed_load(self, element_bits: int) -> TransposedLoad | None:
        return next((load for load in self.transposed_loads if load.element_bits == element_bits), None)

    def lane_instruction(self, types: tuple[str, str, str]) -> MatrixInstruction:
        """The best way to multiply without the matrix cores."""
        return next((dot for dot in self.packed_dots if dot.types == types), None) or multiply_add(types)
