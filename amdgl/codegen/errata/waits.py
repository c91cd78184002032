"""Waits that LLVM 22 leaves out or makes too weak. The remedy is the missing wait, where a path lacks it."""

import re
from collections.abc import Iterator

from amdgl.codegen.errata.flow import Flow, immediate, register_set
from amdgl.codegen.job import Code, Patch
from amdgl.machine import Instruction

TDM_LIMIT = 10
"""The most TDM operations that may be in flight when another is issued."""

_WAIT_FOR_TDM = Code(f"s_wait_tensorcnt {TDM_LIMIT:#x}", (0xBFCB0000 | TDM_LIMIT,))
_WAIT_FOR_LOADS = Code("s_wait_loadcnt 0x0", (0xBFC00000,))
_WAIT_FOR_STORES = Code("s_wait_storecnt 0x0", (0xBFC10000,))
_WAIT_FOR_SCALARS = Code("s_wait_kmcnt 0x0", (0xBFC70000,))
_WAIT_FOR_MEMORY = Code("s_waitcnt vmcnt(0)", (0xBF8C0F70,))
_RELEASE = re.compile(
    r'fence (?!syncscope\("wavefront)(?:syncscope\S+ )?(?:release|acq_rel|seq_cst)(?!, !mmra)'
)
_VECTOR_MEMORY = ("global_", "buffer_", "flat_", "scratch_")
_MAX_LDS_COUNT = 15


def scan_tdm(flow: Flow) -> Iterator[Patch]:
    def is_tdm(instruction: Instruction) -> bool:
        return instruction.mnemonic.startswith("tensor_")

    def limits(instruction: Instruction) -> bool:
        return instruction.mnemonic == "s_wait_tensorcnt" and immediate(instruction) <= TDM_LIMIT

    faults = {index for origin in flow.find("tensor_") for index in flow.unguarded(origin, is_tdm, limits)}
    if flow.find("s_swap_pc"):  # paths through calls are not followed, so each operation needs its own wait
        faults.update(index for index in flow.find("tensor_") if not limits(flow.instructions[index - 1]))
    for index in sorted(faults):
        yield Patch(index, before=(_WAIT_FOR_TDM,))


def _drains(instruction: Instruction, counter: str) -> bool:
    """Whether it waits for all of a counter. A wait that includes LDS has this counter in its high byte."""
    if instruction.mnemonic == f"s_wait_{counter}_dscnt":
        return immediate(instruction) >> 8 == 0
    return instruction.mnemonic == f"s_wait_{counter}" and immediate(instruction) == 0


def _is_store(instruction: Instruction) -> bool:
    name = instruction.mnemonic
    returns = "TH_ATOMIC_RETURN" in instruction.text or "TH_ATOMIC_NT_RETURN" in instruction.text
    return name.startswith(_VECTOR_MEMORY) and (
        "_store_b" in name or "_store_d16" in name or ("_atomic_" in name and not returns)
    )


def scan_cache_operations(flow: Flow) -> Iterator[Patch]:
    def is_write_back(instruction: Instruction) -> bool:
        return instruction.mnemonic == "global_wb"

    def is_observable(instruction: Instruction) -> bool:
        return instruction.mnemonic.startswith((*_VECTOR_MEMORY, "tensor_", "s_barrier", "s_set_pc", "ds_"))

    if flow.find("global_wb"):
        faults: set[int] = set()
        for origin in flow.find(*_VECTOR_MEMORY):
            if _is_store(flow.instructions[origin]):
                faults.update(
                    flow.unguarded(
                        origin, is_write_back, lambda later: _drains(later, "storecnt") or _is_store(later)
                    )
                )
        for index in sorted(faults):
            yield Patch(index, before=(_WAIT_FOR_STORES,))
    for origin in flow.find("global_inv"):
        wide = flow.instructions[origin].modifiers.get("scope") in ("SCOPE_DEV", "SCOPE_SYS")
        if wide and flow.unguarded(origin, is_observable, lambda later: _drains(later, "loadcnt")):
            yield Patch(origin, after=(_WAIT_FOR_LOADS,))


def wait_before_releases(llvm_ir: str) -> str:
    """LLVM deletes a fence's own waits if nothing is pending when it first sees them. It keeps these."""
    counters = ("loadcnt", "storecnt", "dscnt")
    calls = "".join(f"call void @llvm.amdgcn.s.wait.{counter}(i16 0) " for counter in counters)
    return _RELEASE.sub(rf"{calls}\g<0>", llvm_ir)


def scan_barrier_joins(flow: Flow) -> Iterator[Patch]:
    def uses_barrier(instruction: Instruction) -> bool:
        return instruction.mnemonic.startswith(("s_barrier_signal", "s_barrier_wait"))

    for origin in flow.find("s_barrier_join"):
        if flow.unguarded(origin, uses_barrier, lambda later: _drains(later, "kmcnt")):
            yield Patch(origin, after=(_WAIT_FOR_SCALARS,))


def scan_write_backs(flow: Flow) -> Iterator[Patch]:
    def is_observable(instruction: Instruction) -> bool:
        return instruction.mnemonic.startswith((*_VECTOR_MEMORY, "ds_", "s_barrier", "s_setpc", "s_swappc"))

    def drains(instruction: Instruction) -> bool:
        return instruction.mnemonic == "s_waitcnt" and instruction.modifiers.get("vmcnt") == 0

    for origin in flow.find("buffer_wbl2"):
        if flow.unguarded(origin, is_observable, drains):
            yield Patch(origin, after=(_WAIT_FOR_MEMORY,))


def scan_lds_results(flow: Flow) -> Iterator[Patch]:
    """On gfx9, follow each LDS result until a wait covers it, counting only what really is on lgkmcnt."""
    if not flow.find("global_load_lds"):
        return
    counts: dict[int, int] = {}
    for origin in flow.find("ds_"):
        name = flow.instructions[origin].mnemonic
        if "_rtn_" in name or name.startswith(("ds_read", "ds_bpermute", "ds_permute", "ds_swizzle")):
            _follow_lds_result(flow, origin, counts)
    for index, count in counts.items():
        yield Patch(index, before=(Code(f"s_waitcnt lgkmcnt({count})", (0xBF8CC07F | count << 8,)),))


def _follow_lds_result(flow: Flow, origin: int, counts: dict[int, int]) -> None:
    result = register_set(flow.instructions[origin].operands[0])

    def step(index: int, younger: int) -> int | None:
        instruction = flow.instructions[index]
        name = instruction.mnemonic
        if (
            name == "s_waitcnt"
            and isinstance(count := instruction.modifiers.get("lgkmcnt"), int)
            and count <= younger
        ):
            return None
        if name.startswith("s_"):
            return younger
        # LDS instructions finish in order, so one may overwrite the result of another.
        operands = instruction.operands[name.startswith("ds_read") :]
        if any(register_set(operand) & result for operand in operands):
            counts[index] = min(younger, counts.get(index, younger))
            return None
        younger += name.startswith("ds_")
        return younger if younger < _MAX_LDS_COUNT else None

    flow.walk(origin, step)
