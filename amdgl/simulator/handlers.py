"""Turns instructions into the steps that the engine runs, and compiles the handlers that they need."""

import pkgutil
import re
import struct
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

from amdgl.cache import digest
from amdgl.machine import Register
from amdgl.simulator.checks import taint
from amdgl.simulator.decoder import Decoder
from amdgl.simulator.formats import MASK64
from amdgl.simulator.forms import Form, Half, Site, halves_of
from amdgl.simulator.instructions import ITSELF, REPLAY, Row
from amdgl.simulator.native.control import when
from amdgl.simulator.native.emitter import Source, emitting
from amdgl.simulator.native.loader import load
from amdgl.simulator.state import FIRST_VECTOR, MODE_BITS, MOST_PARAMETERS, Step, Wave

_ARITHMETIC_MODE_BITS = 0xFF | 1 << 23
"""Of the MODE register: rounding, denormals and overflow."""
_MOVES_HALF = re.compile(r"\w+_load_\w*d16\w*|\w+_store_(d16_hi_)?b(8|16)(_d16_hi)?")
_resolve = cache(pkgutil.resolve_name)


class Handler(NamedTuple):
    address: int
    parameters: list[tuple[Callable[..., int], list[Any]]]
    implied_reads: int
    implied_writes: int
    load_queue: int


def _source(form: Form, row: Row) -> Source:
    with emitting("i1") as output:
        wave = Wave("%wave")
        decoder = Decoder(form, wave, Step("%step"))
        if row.taint == REPLAY:
            with decoder.each_run():
                row.execute(decoder)
        else:
            if row.taint != ITSELF:
                with when(wave.runs > 1):
                    taint.forbid(wave, row.taint)
            row.execute(decoder)
        notes = [decoder.recipes, decoder.implied_reads, decoder.implied_writes, decoder.load_queue]
        return output.source(["ptr noalias %fault", "ptr %wave", "ptr noalias %step"], notes)


@lru_cache(maxsize=1 << 14)
def _handler(form: Form, row: Row) -> Handler:
    address, (recipes, *rest) = load(
        f"handler.{digest(repr(form).encode()).hex()}", partial(_source, form, row)
    )
    return Handler(address, [(_resolve(name), arguments) for name, *arguments in recipes], *rest)


def _half_moved(site: Site) -> int:
    """For `Step.half`."""
    name, is_banked = site.instruction.opcode, site.mode >> MODE_BITS
    if not site.code.target.has_half_registers or is_banked or not _MOVES_HALF.fullmatch(name):
        return -1
    operands = list(site.instruction.operands)
    data = operands.pop(0 if "_load_" in name or name.startswith("buffer_") else 1)
    if not isinstance(data, Register) or data.file != "v":
        return -1
    vectors = [each for each in operands if isinstance(each, Register) and each.file == "v"]
    if "_store_" in name and any(0 <= data.index - each.index < each.count for each in vectors):
        return -1
    return 2 * (FIRST_VECTOR + data.index) + ("d16_hi" in name)


def encode_step(site: Site, row: Row) -> bytes:
    """The contents of a `Step`."""
    instruction, arch = site.instruction, site.code.target.name
    if row.sees_operands:
        form = Form(arch, site.mode & _ARITHMETIC_MODE_BITS, halves_of(instruction))
    else:
        form = Form(arch, 0, (Half(instruction.opcode),))
    handler = _handler(form, row)
    site.reads, site.writes = handler.implied_reads, handler.implied_writes
    parameters = [function(site, *arguments) & MASK64 for function, arguments in handler.parameters]
    uses: list[int] = []
    reads, writes, word = site.reads, site.writes, 0
    while reads or writes:
        if (reads | writes) & MASK64:
            uses += word, reads & MASK64, writes & MASK64
        reads, writes, word = reads >> 64, writes >> 64, word + 1
    header = site.mode & MASK64, 0, handler.address, handler.load_queue, _half_moved(site), len(uses) // 3
    padding = 8 * (MOST_PARAMETERS - len(parameters))
    return struct.pack(f"=3Q3q{len(parameters)}Q{padding}x{len(uses)}Q", *header, *parameters, *uses)
