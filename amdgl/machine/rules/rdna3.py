"""RDNA 3 and 3.5. Stores have a counter of their own, and results are forwarded with a few gaps."""

from collections.abc import Iterator
from dataclasses import dataclass

from amdgl.machine import kinds
from amdgl.machine.flow import Counts, Flow
from amdgl.machine.kinds import TRANSCENDENTAL, VALU, Kind
from amdgl.machine.operands import Register
from amdgl.machine.program import Instruction
from amdgl.machine.rules.common import RESULT_FROM_MEMORY, WRITE_WITHOUT_RESULT, acquire_rule, counter_rules
from amdgl.machine.rules.counters import Counter, Queue
from amdgl.machine.rules.miscompiles import DPP_WITH_SCALAR
from amdgl.machine.rules.rdna import memory_rules
from amdgl.machine.rules.rule import (
    HAZARD_RECOGNIZER,
    MEMORY_MODEL,
    Forbidden,
    Guarded,
    Rule,
    Scan,
    Violation,
)
from amdgl.machine.rules.scalar_writes import ExposedScalars
from amdgl.machine.usage import EXEC, VCC, Use, factors, source, use_of, vectors, written

_RDNA3 = ("rdna3",)
_BEFORE_3_5 = ("gfx1100", "gfx1101", "gfx1102")

_VMCNT = Counter("vmcnt", 63, "s_waitcnt vmcnt({})", first_bit=10)
_LGKMCNT = Counter("lgkmcnt", 63, "s_waitcnt lgkmcnt({})", first_bit=4)
_LOADS = Queue(_VMCNT, RESULT_FROM_MEMORY - kinds.FLAT)
_ALL_LOADS = Queue(_VMCNT, RESULT_FROM_MEMORY, is_ordered=False)
STORES = Queue(Counter("vscnt", 63, "s_waitcnt_vscnt null, {:#x}"), WRITE_WITHOUT_RESULT, is_ordered=False)
_LDS = Queue(_LGKMCNT, kinds.DS)
_SCALAR_LOADS = Queue(_LGKMCNT, kinds.SMEM, is_ordered=False)
_INVALIDATION = Kind("buffer_gl[01]_inv")

_VA_VDST = Counter("va_vdst", 15, "s_waitcnt_depctr depctr_va_vdst({})")
_AWAIT_RESULTS = (_VA_VDST.spelling.format(0),)
_AWAITS_RESULTS = _VA_VDST.waits(0) | kinds.VMEM | kinds.DS
"""A memory instruction issues only when every vector result is written."""

_READS_MASK = Kind(r"v_(?:cndmask|\w+_co_ci_|div_fmas)")
_LEAST_INITIAL_SGPRS = 16


def _scan_transcendentals(flow: Flow) -> Iterator[Violation]:
    """A result is safe after six vector instructions, or two transcendentals."""
    found: dict[int, int] = {}
    for origin in flow.find(TRANSCENDENTAL):

        def step(index: int, counts: Counts, origin: int = origin) -> Counts | None:
            instruction, (slots, transcendentals) = flow.instructions[index], counts
            if slots > 5 or transcendentals > 1 or index in found or instruction in _AWAITS_RESULTS:
                return None
            if instruction in VALU and flow.use(origin).written & flow.use(index).read:
                found[index] = origin
                return None
            return slots + (instruction in VALU), transcendentals + (instruction in TRANSCENDENTAL)

        flow.walk(origin, (0, 0), step)
    return (Violation(index, origin, _AWAIT_RESULTS) for index, origin in found.items())


def _clashing_sources(dual: Instruction) -> int:
    """The VGPRs that the halves read as their first or second sources, where those have one parity."""
    assert dual.pair
    clashing = 0
    for position in (0, 1):
        x, y = (half.operands[1 + position : 2 + position] for half in (dual, dual.pair))
        match x + y:
            case (Register("v", first), Register("v", second)) if (
                first != second and (first - second) % 2 == 0
            ):
                clashing |= source(position)(use_of(dual)) | source(position)(use_of(dual.pair))
    return clashing


def _scan_dual_sources(flow: Flow) -> Iterator[Violation]:
    """No distance is known to be safe, so any write that has not been awaited counts."""
    for index in flow.find(Kind("v_dual_", lambda dual: dual.pair)):
        if clashing := _clashing_sources(flow.instructions[index]):
            earlier = (
                each for each in flow.leading_to(index, _AWAITS_RESULTS) if flow.instructions[each] in VALU
            )
            writer = next((each for each in earlier if flow.use(each).written & clashing), None)
            if writer is not None:
                yield Violation(index, writer, _AWAIT_RESULTS)


def _scan_partial_forwarding(flow: Flow) -> Iterator[Violation]:
    """Find an instruction that reads a result from just before a change of EXEC, and one from just after.

    At most two vector instructions lie between the two results, and at most four after the second.
    """

    def vector_instructions(start: int, most: int, is_backward: bool = False) -> Iterator[tuple[int, int]]:
        """Those that at most so many others part from `start`, each with the number of the others."""
        pending, seen = [(start, 0)], set()
        while pending:
            index, between = pending.pop()
            for each in flow.predecessors[index] if is_backward else flow.successors(index):
                if (each, between) in seen or flow.instructions[each] in _AWAITS_RESULTS:
                    continue
                seen.add((each, between))
                if is_vector := flow.instructions[each] in VALU:
                    yield each, between
                if between + is_vector <= most:
                    pending.append((each, between + is_vector))

    for change in flow.find(kinds.SALU.where(lambda scalar: use_of(scalar).written & EXEC)):
        for first, gap in vector_instructions(change, 2, is_backward=True):
            for second, _ in vector_instructions(change, 2 - gap):
                newer = vectors(written)(flow.use(second))
                older = vectors(written)(flow.use(first)) & ~newer
                for reader, _ in vector_instructions(second, 4):
                    if flow.use(reader).read & older and flow.use(reader).read & newer:
                        yield Violation(reader, first, _AWAIT_RESULTS)


def _mask(use: Use) -> int:
    if use.instruction not in _READS_MASK:
        return 0
    return VCC if use.instruction.mnemonic.startswith("v_div") else source(2)(use)


@dataclass(frozen=True)
class _InWave64:
    """A scan for waves of 64 lanes, which issue each vector instruction twice. amdgl's have 32."""

    scan: Scan

    def __call__(self, flow: Flow) -> Iterator[Violation]:
        if any(each.descriptor.get("wavefront_size32") == 0 for each in flow.program.kernels.values()):
            yield from self.scan(flow)


def _scan_initial_registers(flow: Flow) -> Iterator[Violation]:
    for name, kernel in flow.program.kernels.items():
        fields = kernel.descriptor
        system = sum(value for field, value in fields.items() if field.startswith("system_sgpr_workgroup"))
        if (
            fields.get("wavefront_size32")
            and fields.get("user_sgpr_count", 0) + system < _LEAST_INITIAL_SGPRS
        ):
            yield Violation(flow.program.labels[name])


def _overwrites_a_source(instruction: Instruction) -> bool:
    """LLVM puts the result over the upper word of the addend where that is undefined."""
    use = use_of(instruction)
    addend = source(2)(use)
    return bool(vectors(written)(use) & (factors(use) | addend & -addend))


RULES = (
    *counter_rules(
        _RDNA3, loads=_LOADS, lds=_LDS, scalars=_SCALAR_LOADS, copies=[], loads_write_in_order=True
    ),
    *memory_rules(_RDNA3, loads=_LOADS, stores=STORES, lds=_LDS, invalidation=_INVALIDATION),
    acquire_rule(_RDNA3, loads=_ALL_LOADS, stores=STORES, scope=" glc", invalidation=_INVALIDATION),
    Rule(
        "invalidation-order",
        _RDNA3,
        MEMORY_MODEL,
        "the inner cache is not invalidated after the outer one, from which it may have stale lines",
        Guarded(Kind("buffer_gl1_inv"), kinds.LOAD, Kind("buffer_gl0_inv"), "buffer_gl0_inv"),
    ),
    Rule(
        "dual-source-parity",
        _RDNA3,
        "llvm-project 220348",
        "the halves of a dual instruction read registers of one parity, and so may not await one of them",
        _scan_dual_sources,
    ),
    Rule(
        "transcendental-wait",
        _BEFORE_3_5,
        HAZARD_RECOGNIZER,
        "a vector instruction reads the result of a transcendental that is still running",
        _scan_transcendentals,
    ),
    Rule(
        "partial-forwarding",
        _RDNA3,
        HAZARD_RECOGNIZER,
        "a vector instruction reads two fresh results, between which EXEC changed",
        _InWave64(_scan_partial_forwarding),
    ),
    Rule(
        "scalar-write-wait",
        _RDNA3,
        HAZARD_RECOGNIZER,
        "a mask that a vector instruction has read is written, and read again without a wait",
        _InWave64(ExposedScalars(_mask, "s_waitcnt_depctr", stays_exposed=False, drained_by=kinds.NOTHING)),
    ),
    Rule(
        "mad-overlap",
        _BEFORE_3_5,
        "llvm-project AMDGPU.td, 79460",
        "a 64-bit multiply-add overwrites a source that it is still to read",
        Forbidden(Kind("v_mad_[iu]64_", _overwrites_a_source)),
    ),
    Rule(
        "dpp-source",
        _BEFORE_3_5,
        "llvm-project 67461",
        "the second source of a DPP instruction must be a vector register",
        Forbidden(DPP_WITH_SCALAR),
    ),
    Rule(
        "ignored-trap",
        _BEFORE_3_5,
        "llvm-project SIInstrInfo.cpp",
        "a privileged wave takes s_trap 2 for a nop, so the code must also interrupt the queue",
        Guarded(
            Kind("s_trap").spelled("2$"),
            kinds.END | kinds.VMEM,
            Kind("s_sendmsg").spelled("MSG_INTERRUPT"),
            "s_sendmsg sendmsg(MSG_INTERRUPT)",
        ),
    ),
    Rule(
        "initial-registers",
        ("gfx1100", "gfx1102"),
        "llvm-project AMDGPU.td",
        "a kernel with waves of 32 lanes must ask for at least 16 initial scalar registers",
        _scan_initial_registers,
    ),
)
