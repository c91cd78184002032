"""A module of machine code. Code is addressed by instruction index, and data by section and offset."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from amdgl.diagnostics import Location
from amdgl.machine.operands import Modifier, Operand, Symbol, parse_fields

Listed = tuple[int, str]
"""An instruction's offset in the code, and its text."""
Place = tuple[Location | None, Location | None]
"""An instruction's line in the source, and the outermost call that this was inlined into."""

_ENCODING_SUFFIXES = ("_e64_dpp", "_e32", "_e64", "_dpp", "_sdwa")


@lru_cache(maxsize=4096)
def _opcode(mnemonic: str) -> str:
    opcode = mnemonic.replace("v_dual_", "v_")
    for suffix in _ENCODING_SUFFIXES:
        opcode = opcode.removesuffix(suffix)
    return opcode


class Instruction:
    """One instruction. Operands are parsed on first use, since a scan looks at few of them."""

    __slots__ = ("_fields", "_rest", "call_site", "line", "location", "mnemonic", "pair", "text")

    def __init__(
        self, text: str, line: int = 0, location: Location | None = None, call_site: Location | None = None
    ) -> None:
        self.text = text
        self.line = line
        """The line in the assembly text, or 0 in a code object."""
        self.location = location
        """The line in the kernel's source."""
        self.call_site = call_site
        """The outermost call that `location` was inlined into, if any."""
        first, _, second = text.partition(" :: ")
        self.mnemonic, _, self._rest = first.partition(" ")
        self.pair = Instruction(second, line, location, call_site) if second else None
        """The second half of a dual instruction. Both halves read before either writes."""
        self._fields: tuple[tuple[Operand, ...], dict[str, Modifier]] | None = None

    def _parsed(self) -> tuple[tuple[Operand, ...], dict[str, Modifier]]:
        if self._fields is None:
            self._fields = parse_fields(self._rest)
        return self._fields

    @property
    def operands(self) -> tuple[Operand, ...]:
        return self._parsed()[0]

    @property
    def modifiers(self) -> dict[str, Modifier]:
        return self._parsed()[1]

    @property
    def opcode(self) -> str:
        """The mnemonic without its encoding: `v_add_f32` for `v_add_f32_e64` and for `v_dual_add_f32`."""
        return _opcode(self.mnemonic)

    def __repr__(self) -> str:
        return f"Instruction({self.text!r})"


@dataclass(frozen=True)
class Argument:
    offset: int
    size: int
    kind: str
    """The metadata's value kind: `global_buffer`, `by_value`, `hidden_block_count_x`..."""


@dataclass
class KernelInfo:
    name: str
    descriptor: dict[str, int] = field(default_factory=dict)
    """The `.amdhsa_*` fields without that prefix. One that depends on code addresses is left out."""
    arguments: list[Argument] = field(default_factory=list)
    metadata: dict[str, int | str | tuple[int, ...]] = field(default_factory=dict)
    """The other fields without their dot: `kernarg_segment_size`, `vgpr_count`, `cluster_dims`..."""

    @property
    def is_in_cu_mode(self) -> bool:
        return not self.descriptor.get("workgroup_processor_mode", 1)


@dataclass
class DataSection:
    contents: bytearray = field(default_factory=bytearray)
    pointers: list[tuple[int, int, Symbol]] = field(default_factory=list)
    """Offset, size and symbol of each address that a loader has to fill in."""


@dataclass
class Program:
    arch: str = ""
    instructions: list[Instruction] = field(default_factory=list)
    """Raw words that the reader cannot name appear as the instruction `.long`."""
    labels: dict[str, int] = field(default_factory=dict)
    """The index of the instruction after each label, functions and kernels included."""
    kernels: dict[str, KernelInfo] = field(default_factory=dict)
    sections: dict[str, DataSection] = field(default_factory=dict)
    """The loaded data sections."""
    data_symbols: dict[str, tuple[str, int]] = field(default_factory=dict)
    """The section and offset of each label in data."""
    features: tuple[str, ...] = ()
    """The settings that the code is restricted to, such as `xnack-`."""
    listing: tuple[Listed, ...] = ()
    """Of a code object: what the instructions were read from."""
    find_places: Callable[[], list[Place]] | None = None
    """A code object's line table is read only when it is needed."""

    @cached_property
    def places(self) -> list[Place]:
        if self.find_places:
            return self.find_places()
        return [(each.location, each.call_site) for each in self.instructions]

    def location_of(self, index: int) -> Location | None:
        """The line in the kernel's own file; an instruction with none takes that of the one before it."""
        for location, caller in map(self.places.__getitem__, range(min(index, len(self.places) - 1), -1, -1)):
            if location:
                return caller if caller and caller.file != location.file else location
        return None

    def set_target(self, target_id: str) -> None:
        """From a name such as `amdgcn-amd-amdhsa--gfx942:xnack-`."""
        triple, *features = target_id.split(":")
        self.arch, self.features = triple.split("-", 4)[-1], tuple(features)
