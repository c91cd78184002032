"""Branches, calls, waits, barriers and the MODE register."""

from collections.abc import Callable

from amdgl.machine import Call, Constant, Operand, Special, Symbol
from amdgl.simulator.decoder import RESULT, SOURCE0, SOURCE1, SOURCE2, Decoder
from amdgl.simulator.families import Queue
from amdgl.simulator.formats import bit_field, signed
from amdgl.simulator.image import CODE_ADDRESS, INSTRUCTION_STRIDE, address_of_instruction
from amdgl.simulator.wave import Mode, Run, Wave
from amdgl.simulator.workgroup import CLUSTER_BARRIER, WORKGROUP_BARRIER

TRIPS_A_TURN = 32
"""How often a wave may loop before the others get their turn."""
REGISTER_BANK = 256
_MODE_BANK_BITS = {RESULT: 12, SOURCE0: 14, SOURCE1: 16, SOURCE2: 18}
_CONDITIONS = {  # the register, and whether the branch is taken when it is not zero
    "s_cbranch_scc0": ("scc", False),
    "s_cbranch_scc1": ("scc", True),
    "s_cbranch_vccz": ("vcc", False),
    "s_cbranch_vccnz": ("vcc", True),
    "s_cbranch_execz": ("exec", False),
    "s_cbranch_execnz": ("exec", True),
}


def _immediate(decoder: Decoder, operand: Operand) -> int:
    if not isinstance(operand, Constant) or not isinstance(operand.value, int):
        raise decoder.unsupported("these operands")
    return operand.value


def no_effect(decoder: Decoder) -> Run:
    return lambda wave: None


def sleep(decoder: Decoder) -> Run:
    return lambda wave: True


def end(decoder: Decoder) -> Run:
    def run(wave: Wave) -> bool:
        wave.group.end_wave(wave)
        return True

    return run


def trap(decoder: Decoder) -> Run:
    deed = "runs past the end of the code" if decoder.name == "s_code_end" else "traps"

    def run(wave: Wave) -> None:
        raise wave.error(deed)

    return run


def send_message(decoder: Decoder) -> Run:
    if "MSG_DEALLOC_VGPRS" not in decoder.instruction.text:
        raise decoder.unsupported("a message to the host")
    return no_effect(decoder)


def read_clock(decoder: Decoder) -> Run:
    if "sendmsg" in decoder.name and "REALTIME" not in decoder.instruction.text:
        raise decoder.unsupported("a message to the host")
    write = decoder.scalar_writer(decoder.operands[0], 64)
    return lambda wave: write(wave, next(wave.launch.times))


# Branches


def _go_to(wave: Wave, pc: int) -> bool:
    wave.pc = pc
    if pc > wave.current:
        return False
    wave.loop_trips += 1
    return wave.loop_trips % TRIPS_A_TURN == 0


def _go_to_address(wave: Wave, address: int) -> bool:
    pc, remainder = divmod(address - CODE_ADDRESS, INSTRUCTION_STRIDE)
    if remainder or not 0 <= pc < len(wave.code.instructions):
        raise wave.error(f"jumps to {address:#x}, where there is no instruction")
    return _go_to(wave, pc)


def branch(decoder: Decoder) -> Run:
    (label,) = decoder.operands
    if decoder.name == "s_add_pc_i64":
        return jump_to_address(decoder)
    if not isinstance(label, Symbol) or label.name not in decoder.code.program.labels:
        raise decoder.error("the branch names a label that the code does not define")
    target = decoder.code.program.labels[label.name]
    if decoder.name == "s_branch":
        return lambda wave: _go_to(wave, target)
    if decoder.name not in _CONDITIONS:
        raise decoder.unknown()
    register, if_set = _CONDITIONS[decoder.name]
    read = decoder.scalar(Special(register), "u32" if register == "scc" else f"u{decoder.lanes}")
    return lambda wave: bool(read(wave)) == if_set and _go_to(wave, target)


def jump_to_address(decoder: Decoder) -> Run:
    """A call if there are two operands, of which the first gets the return address."""
    *link, target = decoder.operands
    read, write = (
        decoder.scalar(target, "u64"),
        decoder.scalar_writer(link[0] if link else Special("null"), 64),
    )
    return_address = address_of_instruction(decoder.pc + 1)

    def run(wave: Wave) -> bool:
        address = read(wave)
        write(wave, return_address)
        return _go_to_address(wave, address)

    return run


def read_program_counter(decoder: Decoder) -> Run:
    """Code only adds a symbol's distance to this value, and here such a distance is the symbol's address."""
    write = decoder.scalar_writer(decoder.operands[0], 64)
    return lambda wave: write(wave, 0)


# Waits and barriers


def _wait_counts(decoder: Decoder) -> dict[str, int]:
    if decoder.name == "s_wait_idle":
        return dict.fromkeys(decoder.family.counters, 0)
    if not decoder.operands:
        return {counter: decoder.number(counter) for counter in decoder.modifiers}
    fields = _immediate(decoder, decoder.operands[0])
    if decoder.name == "s_waitcnt":
        vmcnt = bit_field(fields, 0, 4) | bit_field(fields, 14, 2) << 4
        return {"vmcnt": vmcnt, "lgkmcnt": bit_field(fields, 8, 4)}
    match decoder.name.split("_")[2:]:
        case [upper, lower]:
            return {upper: bit_field(fields, 8, 6), lower: bit_field(fields, 0, 6)}
        case [counter]:
            return {counter: fields}
    raise decoder.unknown()


def wait(decoder: Decoder) -> Run:
    """Counters that guard nothing in this model, such as that of stores, are ignored."""
    counters = decoder.family.counters
    bounds: list[tuple[Queue, int]] = [
        (queue, allowed)
        for name, allowed in _wait_counts(decoder).items()
        for queue in counters.get(name, ())
    ]

    def run(wave: Wave) -> None:
        for queue, allowed in bounds:
            wave.wait(queue, allowed)

    return run


def wait_at_barrier(decoder: Decoder) -> Run:
    signals = decoder.name == "s_barrier"
    number = WORKGROUP_BARRIER if signals else signed(_immediate(decoder, decoder.operands[0]), 16)

    def run(wave: Wave) -> bool:
        chosen = number if number < 0 else wave.joined_barrier
        if chosen == 0 or (chosen == CLUSTER_BARRIER and wave.launch.num_ctas == 1):
            return False
        barrier = wave.group.barrier(wave, chosen)
        if signals:
            barrier.signal(wave)
        barrier.wait(wave)
        return True

    return run


def use_barrier(decoder: Decoder) -> Run:
    """M0 names a barrier in its low half, and has the number of its waves above."""
    operand = decoder.operands[0] if decoder.operands else Special("null")
    read, read_m0 = decoder.scalar(operand), decoder.scalar(Special("m0")) if "init" in decoder.name else None
    has_members = operand == Special("m0")
    write_flag = decoder.scalar_writer(
        Special("scc" if decoder.name.endswith(("isfirst", "leave")) else "null")
    )

    def signal(wave: Wave, number: int) -> None:
        barrier = wave.group.barrier(wave, number)
        if has_members and number > 0:
            barrier.members = bit_field(read(wave), 16, 7) or barrier.members
        write_flag(wave, barrier.signals == 0)
        barrier.signal(wave)

    def initialize(wave: Wave, number: int) -> None:
        wave.group.barrier(wave, number).members = bit_field((read_m0 or read)(wave), 16, 7)

    def join(wave: Wave, number: int) -> None:
        wave.joined_barrier = number
        if number:
            barrier = wave.group.barrier(wave, number)
            wave.barrier_waits[barrier] = len(barrier.rounds)

    def leave(wave: Wave, _: int) -> None:
        if wave.joined_barrier:
            barrier, wave.joined_barrier = wave.group.barrier(wave, wave.joined_barrier), 0
            barrier.leave(wave)
            write_flag(wave, barrier.members == 0)

    actions: dict[str, Callable[[Wave, int], None]] = {
        "signal": signal,
        "init": initialize,
        "join": join,
        "leave": leave,
    }
    action = actions[decoder.name.split("_")[2]]
    return lambda wave: action(wave, signed(read(wave), 16))


# Hardware registers


def _banks(fields: int) -> tuple[int, ...]:
    return tuple(REGISTER_BANK * bit_field(fields, 2 * field, 2) for field in range(4))


def set_register_banks(decoder: Decoder) -> Run:
    mode = decoder.mode._replace(register_offsets=_banks(_immediate(decoder, decoder.operands[0])))
    previous = decoder.code.instructions[decoder.pc - 1]
    if mode != decoder.mode and previous.mnemonic == "s_setreg_imm32_b32" and "_WAVE_MODE" in previous.text:
        raise decoder.error("the hardware drops an s_set_vgpr_msb that directly follows a write to MODE")
    return lambda wave: wave.set_mode(mode)


def index_registers(decoder: Decoder) -> Run:
    """Offset the vector registers of some fields by a run-time index, until that is switched off."""
    bits = decoder.mode.bits
    if decoder.name.endswith("off"):
        return lambda wave: wave.set_mode(Mode(bits))
    read, fields = decoder.scalar(decoder.operands[0]), decoder.operands[1]
    if not isinstance(fields, Call):
        raise decoder.unsupported("these operands")
    is_indexed = [name in fields.arguments for name in ("SRC0", "SRC1", "SRC2", "DST")]
    return lambda wave: wave.set_mode(Mode(bits, tuple(read(wave) % 256 * each for each in is_indexed)))


def _hardware_field(decoder: Decoder, operand: Operand) -> tuple[str, int, int]:
    """The register's name, and the field's first bit and width."""
    if not isinstance(operand, Call):
        raise decoder.unsupported("this register")
    name, first, count = (*operand.arguments, 0, 32)[:3]
    return str(name).removeprefix("HW_REG_").removeprefix("WAVE_"), int(first), int(count)


def read_hardware_register(decoder: Decoder) -> Run:
    name, first, count = _hardware_field(decoder, decoder.operands[1])
    write, mode = decoder.scalar_writer(decoder.operands[0]), decoder.mode
    banks = sum(
        mode.register_offsets[field] // REGISTER_BANK << bit for field, bit in _MODE_BANK_BITS.items()
    )
    registers: dict[str, Callable[[Wave], int]] = {
        "MODE": lambda wave: mode.bits | banks,
        "IB_STS2": lambda wave: (wave.launch.num_ctas > 1) << 6 | wave.group.rank << 21,
    }
    if name not in registers:
        raise decoder.unsupported(f"the register {name}")
    return lambda wave: write(wave, bit_field(registers[name](wave), first, count))


def write_hardware_register(decoder: Decoder) -> Run:
    short_forms = {"s_round_mode": ("MODE", 0, 4), "s_denorm_mode": ("MODE", 4, 4)}
    name, first, count = short_forms.get(decoder.name) or _hardware_field(decoder, decoder.operands[0])
    if name == "SCHED_MODE":
        return no_effect(decoder)
    if name != "MODE":
        raise decoder.unsupported(f"the register {name}")
    read, old = decoder.scalar(decoder.operands[-1]), decoder.mode
    sets_banks = decoder.name not in short_forms and decoder.family.has_register_banks

    def run(wave: Wave) -> None:
        value, offsets = read(wave), old.register_offsets
        bits = old.bits & ~((1 << count) - 1 << first) | bit_field(value, 0, count) << first
        if sets_banks:  # The value's own bank bits get through, whatever field is named.
            offsets = tuple(REGISTER_BANK * bit_field(value, _MODE_BANK_BITS[field], 2) for field in range(4))
        wave.set_mode(Mode(bits, offsets))

    return run
