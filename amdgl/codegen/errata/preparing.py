"""Rewrites of the IR that keep a fault from arising."""

import re
from collections.abc import Iterator

from amdgl.codegen.errata.hiding import functions_of
from amdgl.machine.flow import Flow
from amdgl.machine.kinds import Kind
from amdgl.machine.rules import Rule, Violation
from amdgl.machine.rules.counters import Awaited
from amdgl.machine.rules.rdna3 import STORES
from amdgl.machine.rules.rule import MEMORY_MODEL, Conflict

_NARROWING = re.compile(r"(%\w+) = fptrunc (float|<\d+ x float>) (%\w+)(?= to (?:<\d+ x )?half)")
_MAKES_UNIFORM = re.compile(r"readlane|readfirstlane|ballot")
_RELEASE = re.compile(
    r'fence (?!syncscope\("wavefront)(?:syncscope\S+ )?(?:release|acq_rel|seq_cst)(?!, !mmra)'
)
_DEVICE_RELEASE = re.compile(r'fence (?:syncscope\("agent"\) )?(?:release|acq_rel|seq_cst)')
_LGKMCNT_ZERO, _VMCNT_ZERO = 0xC07F, 0x0F70
_MARK = Kind("s_waitcnt$").spelled(r"vmcnt\(0\) expcnt\(0\) lgkmcnt\(0\)")


def fence_narrowing(llvm_ir: str) -> str:
    """Keep each cast to f16 apart from the arithmetic before it. Neither kind of fence is an instruction.

    LLVM gives the arithmetic fence of a uniform value a scalar register, and then fails if the value is in a
    vector one. So such a value gets an empty `asm`, which is slower to compile.
    """
    if not _NARROWING.search(llvm_ir):
        return llvm_ir
    return "".join(map(_fence_function, functions_of(llvm_ir)))


def _fence_function(function: str) -> str:
    per_lane: set[str] = set()
    for name, definition in re.findall(r"(%\w+) = (.*)", function):
        is_derived = not per_lane.isdisjoint(re.findall(r"%\w+", definition))
        if "workitem.id" in definition or (is_derived and not _MAKES_UNIFORM.search(definition)):
            per_lane.add(name)

    def fenced(cast: re.Match[str]) -> str:
        name, type, source = cast.groups()
        fence = "@llvm.arithmetic.fence" if source in per_lane else 'asm "", "=v,0"'
        return f"{name}.fenced = call {type} {fence}({type} {source}) {name} = fptrunc {type} {name}.fenced"

    return _NARROWING.sub(fenced, function)


def follow_traps(llvm_ir: str) -> str:
    """Keep a trap from ending its block. The optimizer would take the empty `asm` out again."""
    return re.sub(r"call void @llvm\.trap\(\).*", r'\g<0>\n  call void asm sideeffect "", ""()', llvm_ir)


def wait_before_releases(llvm_ir: str) -> str:
    """LLVM deletes a fence's own waits if nothing is pending when it first sees them. It keeps these."""
    counters = ("loadcnt", "storecnt", "dscnt")
    calls = "".join(f"call void @llvm.amdgcn.s.wait.{counter}(i16 0) " for counter in counters)
    return _RELEASE.sub(rf"{calls}\g<0>", llvm_ir)


def wait_for_lds_before_releases(llvm_ir: str) -> str:
    """The same, where LDS counts on `lgkmcnt`."""
    return _RELEASE.sub(rf"call void @llvm.amdgcn.s.waitcnt(i32 {_LGKMCNT_ZERO}) \g<0>", llvm_ir)


def wait_before_device_releases(llvm_ir: str) -> str:
    """The same, where a release for other programs is only a wait for global accesses."""
    return _DEVICE_RELEASE.sub(rf"call void @llvm.amdgcn.s.waitcnt(i32 {_VMCNT_ZERO}) \g<0>", llvm_ir)


def mark_releases(llvm_ir: str) -> str:
    """The same, where no intrinsic awaits stores. The wait covers exports too, by which a scan knows it."""
    return _RELEASE.sub(r"call void @llvm.amdgcn.s.waitcnt(i32 0) \g<0>", llvm_ir)


def _scan_marked_releases(flow: Flow) -> Iterator[Violation]:
    """Find the marked releases that have lost their wait for stores."""
    awaits_stores = STORES.counter.waits(0)
    bare = [index for index in flow.find(_MARK) if flow.instructions[index + 1] not in awaits_stores]
    return Awaited(STORES.members, [STORES], Conflict(flow.kind_of(bare)))(flow)


MARKED_RELEASES = Rule(
    "marked-release",
    None,
    MEMORY_MODEL,
    "a release does not wait for stores",
    _scan_marked_releases,
    only_suspects=True,
)
"""It is no rule of the check, since only amdgl's code has the marks."""
