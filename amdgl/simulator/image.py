"""Gives the symbols of a program their addresses, and lays its data out."""

from typing import NamedTuple

import numpy as np

from amdgl.diagnostics import SimulationError
from amdgl.machine import Program, Symbol
from amdgl.simulator.memory.device import region_address

CODE_ADDRESS = 0x10_0000_0000
INSTRUCTION_STRIDE = 4


def address_of_instruction(pc: int) -> int:
    """Instructions are not encoded, so their addresses need only be distinct."""
    return CODE_ADDRESS + INSTRUCTION_STRIDE * pc


class Section(NamedTuple):
    name: str
    address: int
    contents: np.ndarray
    is_writable: bool


class Image:
    """Its sections are the first regions of every launch."""

    def __init__(self, program: Program) -> None:
        self.sections: list[Section] = []
        loaded = {
            name: self._add(f"the section {name}", np.array(section.contents, np.uint8), "rodata" not in name)
            for name, section in program.sections.items()
        }
        self.addresses = {name: address_of_instruction(pc) for name, pc in program.labels.items()}
        for name, (section_name, offset) in program.data_symbols.items():
            self.addresses[name] = loaded[section_name].address + offset
        table = np.array(list(self.addresses.values()), np.uint64).view(np.uint8)
        table_address = self._add("the global offset table", table, False).address
        self.table_entries = {name: table_address + 8 * index for index, name in enumerate(self.addresses)}
        for name, section in program.sections.items():
            for offset, size, symbol in section.pointers:
                if symbol.name not in self.addresses:
                    raise SimulationError(
                        f"the section {name} refers to '{symbol.name}', which is not defined"
                    )
                pointer = (self.addresses[symbol.name] + symbol.addend) % 256**size
                loaded[name].contents[offset : offset + size] = list(pointer.to_bytes(size, "little"))

    def _add(self, name: str, contents: np.ndarray, is_writable: bool) -> Section:
        address = region_address(len(self.sections), len(contents))
        self.sections.append(Section(name, address, contents, is_writable))
        return self.sections[-1]

    def resolve(self, symbol: Symbol, distance: int) -> int:
        """A relative reference adds its `distance` from the program counter, which is 0 here."""
        relocation = symbol.relocation
        address = (self.table_entries if "got" in relocation else self.addresses)[symbol.name]
        if "rel" not in relocation:
            address += symbol.addend
        elif "got" not in relocation:
            address += symbol.addend - distance
        return address >> 32 if relocation.endswith("@hi") else address
