"""What each GPU can do. Other code asks these records and never compares names."""

from dataclasses import dataclass

from amdgl.diagnostics import CompileError, Location


@dataclass(frozen=True)
class Target:
    name: str
    wave_size: int
    max_threads: int
    lds_bytes: int
    lds_banks: int
    lds_bank_bytes: int
    async_load_bits: tuple[int, ...]
    """Bits a lane that one async copy into LDS can move, widest first."""
    async_store_bits: tuple[int, ...]
    max_wait_count: int
    """The largest value that the async and TDM counters' wait fields hold."""
    has_mbarriers: bool
    has_tdm: bool
    max_cluster_size: int


GFX1250 = Target(
    name="gfx1250",
    wave_size=32,
    max_threads=1024,
    lds_bytes=320 * 1024,
    lds_banks=64,
    lds_bank_bytes=4,
    async_load_bits=(128, 64, 32),
    async_store_bits=(128, 64, 32, 8),
    max_wait_count=63,
    has_mbarriers=True,
    has_tdm=True,
    max_cluster_size=16,
)

TARGETS = {target.name: target for target in (GFX1250,)}


def find_target(arch: str, location: Location | None = None) -> Target:
    """Look up `gfx1250`, or Triton's spelling `hip:gfx1250`."""
    name = arch.removeprefix("hip:")
    if name not in TARGETS:
        raise CompileError(f"the target '{name}' is not supported; use {' or '.join(TARGETS)}", location)
    return TARGETS[name]
