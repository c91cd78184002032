"""Branches, calls, waits, barriers and the MODE register."""

from amdgl.machine import Special, Symbol
from amdgl.simulator import barriers, engine, queues
from amdgl.simulator.checks.lifetimes import note_mark
from amdgl.simulator.decoder import Decoder
from amdgl.simulator.formats import MASK32, bit_field, signed
from amdgl.simulator.forms import (
    ABSENT,
    RESULT,
    SOURCE0,
    SOURCE1,
    SOURCE2,
    Refusal,
    Site,
    Slot,
    unknown,
    unsupported,
)
from amdgl.simulator.image import CODE_ADDRESS, INSTRUCTION_STRIDE, address_of_instruction
from amdgl.simulator.native.control import when
from amdgl.simulator.native.faults import stop
from amdgl.simulator.native.functions import native
from amdgl.simulator.native.values import Value, where
from amdgl.simulator.state import MODE_BITS, Wave

TRIPS_A_TURN = 32
"""How often a wave may loop before the others get their turn."""
_NO_WAIT = -1
_MODE_BANK_BITS = {RESULT: 12, SOURCE0: 14, SOURCE1: 16, SOURCE2: 18}
_CONDITIONS = {  # the register, and whether the branch is taken when it is not zero
    "s_cbranch_scc0": ("scc", False),
    "s_cbranch_scc1": ("scc", True),
    "s_cbranch_vccz": ("vcc", False),
    "s_cbranch_vccnz": ("vcc", True),
    "s_cbranch_execz": ("exec", False),
    "s_cbranch_execnz": ("exec", True),
}


def no_effect(decoder: Decoder) -> None:
    pass


def sleep(decoder: Decoder) -> None:
    decoder.wave.gives_way = True


def end(decoder: Decoder) -> None:
    engine.end_wave(decoder.wave)


def trap(decoder: Decoder) -> None:
    stop(decoder.wave.error, "runs past the end of the code" if decoder.name == "s_code_end" else "traps")


def mark(decoder: Decoder) -> None:
    note_mark(decoder.wave, decoder.scalar(Slot("m0")))


def _require_message(decoder: Decoder, name: str) -> None:
    if name not in str(decoder.operands[-1].call):
        raise unsupported("a message to the host")


def _require_end(site: Site) -> int:
    following = (each for each in site.code.instructions[site.pc + 1 :] if each.opcode != "s_nop")
    if next(following).opcode != "s_endpgm":
        raise Refusal("the wave gives up its vector registers, but does not end")
    return 0


def send_message(decoder: Decoder) -> None:
    _require_message(decoder, "MSG_DEALLOC_VGPRS")
    decoder.parameter(_require_end)


def read_clock(decoder: Decoder) -> None:
    if "sendmsg" in decoder.name:
        _require_message(decoder, "REALTIME")
    cluster = decoder.wave.cluster
    decoder.write_scalar(decoder.operands[0], cluster.executed - cluster.program_start, 64)


# Branches


@native
def _go_to(wave: Wave, pc: int) -> None:
    wave.pc = pc
    if pc <= wave.current:
        wave.loop_trips += 1
        wave.gives_way = wave.loop_trips % TRIPS_A_TURN == 0


@native
def _go_to_address(wave: Wave, address: int) -> None:
    distance = address - CODE_ADDRESS
    if distance % INSTRUCTION_STRIDE or not 0 <= distance < INSTRUCTION_STRIDE * wave.dispatch.instructions:
        raise wave.error(f"jumps to {address:#x}, where there is no instruction")
    _go_to(wave, distance // INSTRUCTION_STRIDE)


def _branch_target(site: Site) -> int:
    (label,) = site.instruction.operands
    if not isinstance(label, Symbol) or label.name not in site.code.program.labels:
        raise Refusal("the branch names a label that the code does not define")
    return site.code.program.labels[label.name]


def branch(decoder: Decoder) -> None:
    is_taken: Value | bool = True
    if decoder.name in _CONDITIONS:
        register, if_set = _CONDITIONS[decoder.name]
        is_set = decoder.scalar(Slot(register), "u32" if register == "scc" else f"u{decoder.lanes}") != 0
        is_taken = is_set if if_set else ~is_set
    elif decoder.name != "s_branch":
        raise unknown()
    with when(is_taken):
        _go_to(decoder.wave, decoder.parameter(_branch_target))


def jump_to_address(decoder: Decoder) -> None:
    """A call if there are two operands, of which the first gets the return address."""
    *link, target = decoder.operands
    address = decoder.scalar(target, "i64")
    decoder.write_scalar(link[0] if link else ABSENT, address_of_instruction(decoder.wave.pc), 64)
    _go_to_address(decoder.wave, address)


def read_program_counter(decoder: Decoder) -> None:
    """Code only adds a symbol's distance to this value, and here such a distance is the symbol's address."""
    decoder.write_scalar(decoder.operands[0], 0, 64)


# Waits and barriers


def wait_counts(site: Site) -> dict[str, int]:
    instruction, family = site.instruction, site.code.family
    if instruction.opcode == "s_wait_idle":
        return dict.fromkeys(family.counters, 0)
    if not instruction.operands:
        return {counter: site.number(counter) for counter in instruction.modifiers}
    *register, _ = instruction.operands
    if register not in ([], [Special("null")]):
        raise unsupported("a count in a register")
    fields = site.immediate(len(register))
    if instruction.opcode == "s_waitcnt":
        return family.waitcnt_fields(fields)
    match instruction.opcode.split("_")[2:]:
        case [upper, lower]:
            return {upper: bit_field(fields, 8, 6), lower: bit_field(fields, 0, 6)}
        case [counter]:
            return {counter: fields}
    raise unknown()


def _wait_count(site: Site, counter: str) -> int:
    return wait_counts(site).get(counter, _NO_WAIT)


def wait(decoder: Decoder) -> None:
    """Counters that guard nothing in this model, such as that of exports, are ignored."""
    for counter, bounded in decoder.family.counters.items():
        allowed = decoder.parameter(_wait_count, counter)
        with when(allowed != _NO_WAIT):
            for queue in bounded:
                queues.wait(decoder.wave, queue, allowed)
        if decoder.family.writes_through and decoder.family.store_queue in bounded:
            with when(allowed == 0):
                decoder.wave.has_stores_in_flight = False


def wait_at_barrier(decoder: Decoder) -> None:
    wave = decoder.wave
    if decoder.name == "s_barrier":
        barriers.wait_at(wave, barriers.WORKGROUP_BARRIER, True)
    else:
        number = signed(decoder.parameter(Site.immediate, 0), 16)
        barriers.wait_at(wave, where(number < 0, number, wave.joined_barrier), False)


def _is_m0(site: Site) -> int:
    return site.operand(0) == Special("m0")


def use_barrier(decoder: Decoder) -> None:
    """M0 names a barrier in its low half, and has the number of its waves above."""
    wave, action = decoder.wave, decoder.name.removeprefix("s_barrier_")
    if action == "leave":
        with when(wave.joined_barrier):
            decoder.write_scalar(Slot("scc"), barriers.leave_joined_barrier(wave))
        return
    control = decoder.scalar(decoder.operands[0])
    number = signed(control, 16)
    if action == "join":
        barriers.join_barrier(wave, number)
        return
    barrier = barriers.find_barrier(wave, number)
    if action == "init":
        barrier.members = bit_field(decoder.scalar(Slot("m0")), 16, 7)
        return
    members = bit_field(control, 16, 7) * decoder.parameter(_is_m0)
    with when((members != 0) & (number > 0)):
        barrier.members = members
    if action == "signal_isfirst":
        decoder.write_scalar(Slot("scc"), barrier.signals == 0)
    barriers.signal(wave, barrier)


# Hardware registers


def _mode_with_banks(site: Site) -> int:
    fields = site.immediate(0)
    banks = sum(bit_field(fields, 2 * field, 2) << 8 * field for field in range(4))
    mode, previous = site.mode & MASK32 | banks << MODE_BITS, site.code.instructions[site.pc - 1]
    if mode != site.mode and previous.mnemonic == "s_setreg_imm32_b32" and "_WAVE_MODE" in previous.text:
        raise Refusal("the hardware drops an s_set_vgpr_msb that directly follows a write to MODE")
    return mode


def set_register_banks(decoder: Decoder) -> None:
    decoder.wave.mode = decoder.parameter(_mode_with_banks)  # type: ignore[assignment]


def index_registers(decoder: Decoder) -> None:
    """Offset the vector registers of some fields by a run-time index, until that is switched off."""
    decoder.wave.mode &= MASK32
    if decoder.name.endswith("on"):
        index, fields = decoder.scalar(decoder.operands[0]) & 0xFF, decoder.operands[1].call
        if not fields:
            raise unsupported()
        for field, name in enumerate(("SRC0", "SRC1", "SRC2", "DST")):
            if name in fields.arguments:
                decoder.wave.mode |= index << MODE_BITS + 8 * field  # type: ignore[assignment]


_COMPUTE_UNIT_FIELDS = {("HW_ID", 8, 8), ("4", 8, 8), ("HW_ID1", 10, 4), ("23", 10, 4)}
"""By name and by number, as inline assembly may spell them."""


def _hardware_field(operand: Slot) -> tuple[str, int, int]:
    """The register's name, and the field's first bit and width."""
    if not operand.call:
        raise unsupported("this register")
    name, first, count = (*operand.call.arguments, 0, 32)[:3]
    return str(name).removeprefix("HW_REG_").removeprefix("WAVE_"), int(first) % 32, min(int(count), 32)


def read_hardware_register(decoder: Decoder) -> None:
    (name, first, count), wave = _hardware_field(decoder.operands[1]), decoder.wave
    if name == "MODE":
        value = wave.mode & MASK32
        for field, bit in _MODE_BANK_BITS.items() if decoder.family.has_register_banks else ():
            value |= bit_field(wave.mode, MODE_BITS + 8 * field, 2) << bit
    elif name == "IB_STS2":
        value = (wave.dispatch.num_ctas > 1) * 64 | wave.group.rank << 21
    elif name.startswith("SHADER_CYCLES"):
        value = wave.cluster.executed - wave.cluster.program_start >> 32 * name.endswith("HI")
    elif (name, first, count) in _COMPUTE_UNIT_FIELDS:
        value = 0  # Any workgroup may run on any unit, so all run on the first.
    else:
        raise unsupported(f"the register {name}")
    decoder.write_scalar(decoder.operands[0], bit_field(value, first, count))


def write_hardware_register(decoder: Decoder) -> None:
    short_forms = {"s_round_mode": ("MODE", 0, 4), "s_denorm_mode": ("MODE", 4, 4)}
    name, first, count = short_forms.get(decoder.name) or _hardware_field(decoder.operands[0])
    if name == "SCHED_MODE":
        return
    if name != "MODE":
        raise unsupported(f"the register {name}")
    value, changed = decoder.scalar(decoder.operands[-1]), (1 << count) - 1 << first & MASK32
    mode = decoder.wave.mode & ~changed | value << first & changed
    if decoder.name not in short_forms and decoder.family.has_register_banks:
        mode &= MASK32  # The value's own bank bits get through, whatever field is named.
        for field, bit in _MODE_BANK_BITS.items():
            mode |= bit_field(value, bit, 2) << MODE_BITS + 8 * field
    decoder.wave.mode = mode  # type: ignore[assignment]
