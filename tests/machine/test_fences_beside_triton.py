"""Our fences and their waits, beside those that Triton's newer LLVM emits for the same IR.

The code alone does not say where a release or an acquire was meant, so the static check cannot miss a cache
operation. This comparison can.
"""

import re
from collections import defaultdict

import pytest
from cases import ALL_CASES, needs_triton

import amdgl
from amdgl.codegen import errata, generate
from amdgl.machine import read_assembly
from amdgl.machine.flow import Flow
from amdgl.machine.kinds import Kind
from amdgl.targets import GFX90A, GFX950, GFX1250, TARGETS
from amdgl.targets.rdna import GFX1100, GFX1201

pytestmark = needs_triton

CACHE_OPERATION = r"(?:global|buffer)_(?:wb|inv|gl[01]_inv)"
DRAINS = {  # what is in flight, and the waits that surely end that
    "loads": (r"(global|buffer)_(load_[bdu]|atomic.*(RETURN|sc0|glc))", r"vmcnt\(0\)|loadcnt(_dscnt)? 0x0$"),
    "stores": (
        r"(global|buffer)_(store_[bds]|atomic(?!.*(RETURN|sc0|glc)))",
        r"vmcnt\(0\)|storecnt(_dscnt)? 0x0$",
    ),
    "LDS": (r"ds_", r"lgkmcnt\(0\)|dscnt 0x0$"),
    "write-back": (r"(global|buffer)_wb(?!inv)", r"vmcnt\(0\)|storecnt(_dscnt)? 0x0$"),
    "invalidation": (r"global_inv", r"loadcnt(_dscnt)? 0x0$"),
}
OTHER_DRAINS = {
    "rdna3": {"stores": (DRAINS["stores"][0], "vscnt null, 0x0$")},
    "rdna4": {"invalidation": ("none", "")},  # LLVM's memory model has no wait for it
}


def in_flight(assembly, points):
    """For each instruction that matches `points`, with its scope: what may be in flight as it issues."""
    flow = Flow(read_assembly(assembly))
    drains = DRAINS | OTHER_DRAINS.get(TARGETS[flow.program.arch].family, {})
    pending = {
        what: flow.reached(flow.find(Kind("").spelled(f"^{access}")), Kind("s_wait").spelled(drain))
        for what, (access, drain) in drains.items()
    }
    found = defaultdict(set)
    for index in flow.find(Kind(points)):
        instruction = flow.instructions[index]
        name = " ".join([instruction.mnemonic, *re.findall(r"\bsc[01]|SCOPE_\w+", instruction.text)])
        found[name] |= {what for what, reached in pending.items() if index in reached}
    return found


def weaker_than_triton(llvm_ir, target, points, among=frozenset(DRAINS), ignored_errata=()):
    """What our code leaves in flight that Triton's LLVM, with no remedy of ours, awaits."""
    every_erratum = tuple(erratum.name for erratum in errata.ERRATA)
    ours = in_flight(generate(llvm_ir, target, "llvmlite", ignored_errata).assembly, points)
    theirs = in_flight(generate(llvm_ir, target, "triton", every_erratum).assembly, points)
    assert ours.keys() == theirs.keys()
    return {name: extra for name in ours if (extra := (ours[name] - theirs[name]) & among)}


ACCESSES = """
    %loaded = load i32, ptr addrspace(1) %input
    store i32 %step, ptr addrspace(1) %output
    store i32 %step, ptr addrspace(3) %lds"""
SYNCHRONIZATIONS = {  # as lowering writes them: an atomic's own ordering is always relaxed
    "atomic": """fence {scope}release
        %old = atomicrmw xchg ptr addrspace(1) %flag, i32 1 {scope}monotonic
        fence {scope}acquire""",
    "barrier": """fence {scope}release
        call void @llvm.amdgcn.s.barrier()
        fence {scope}acquire""",
}
PLACES = ("alone", "after accesses", "at the top of a loop")


def fenced_kernel(synchronization, scope, place):
    body = SYNCHRONIZATIONS[synchronization].format(scope=f'syncscope("{scope}") ' if scope else "")
    first, second = (ACCESSES, body) if place == "after accesses" else (body, ACCESSES)
    ending = "br i1 %again, label %loop, label %done" if "loop" in place else "br label %done"
    return f"""
    define amdgpu_kernel void @kernel(ptr addrspace(1) %base, ptr addrspace(3) %lds, i32 %n) {{
    entry:
    %lane = call i32 @llvm.amdgcn.workitem.id.x()
    %flag = getelementptr [3 x i32], ptr addrspace(1) %base, i32 %lane, i32 0
    %input = getelementptr [3 x i32], ptr addrspace(1) %base, i32 %lane, i32 1
    %output = getelementptr [3 x i32], ptr addrspace(1) %base, i32 %lane, i32 2
    br label %loop
    loop:
    %step = phi i32 [0, %entry]{", [%next, %loop]" * ("loop" in place)}
    {first}
    {second}
    %next = add i32 %step, 1
    %again = icmp slt i32 %next, %n
    {ending}
    done:
    store i32 %loaded, ptr addrspace(1) %base
    ret void }}"""


SYNCHRONIZING = rf"{CACHE_OPERATION}|global_atomic|s_barrier(?:$|_signal)"


@pytest.mark.parametrize(
    "target",
    [GFX950, GFX1250, pytest.param(GFX90A, marks=pytest.mark.thorough)],
    ids=lambda target: target.name,
)
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("scope", ["workgroup", "agent", pytest.param("", marks=pytest.mark.thorough)])
@pytest.mark.parametrize("synchronization", SYNCHRONIZATIONS)
def test_each_fence_waits_for_as_much(synchronization, scope, place, target):
    assert weaker_than_triton(fenced_kernel(synchronization, scope, place), target, SYNCHRONIZING) == {}


@pytest.mark.thorough
@pytest.mark.parametrize("target", [GFX1100, GFX1201], ids=lambda target: target.name)
@pytest.mark.parametrize("place", PLACES[1:])
@pytest.mark.parametrize(
    ("synchronization", "scope", "mode"),
    [
        *(("atomic", scope, "") for scope in ("workgroup", "agent", "")),
        *((each, "workgroup", '"target-features"="+cumode"') for each in SYNCHRONIZATIONS),
        ("barrier", "workgroup", ""),
    ],
)
def test_each_fence_waits_for_as_much_on_rdna_in_both_modes(synchronization, scope, mode, place, target):
    llvm_ir = fenced_kernel(synchronization, scope, place).replace("%n) {", f"%n) {mode} {{")
    assert weaker_than_triton(llvm_ir, target, SYNCHRONIZING) == {}


@pytest.mark.parametrize(
    ("erratum", "scope", "place", "target"),
    [
        ("write-back-wait", "agent", PLACES[0], GFX950),
        ("fence-in-loop", "workgroup", PLACES[2], GFX1250),
        ("fence-in-loop", "agent", PLACES[2], GFX1201),
        ("store-fence-in-loop", "agent", PLACES[2], GFX1100),
        ("lds-fence-in-loop", "workgroup", PLACES[2], GFX950),
        ("memory-fence-in-loop", "agent", PLACES[2], GFX90A),
    ],
)
def test_the_comparison_shows_a_fault_of_llvm_whose_remedy_is_off(erratum, scope, place, target):
    llvm_ir = fenced_kernel("atomic", scope, place)
    assert weaker_than_triton(llvm_ir, target, SYNCHRONIZING, ignored_errata=(erratum,))


@pytest.mark.thorough
@pytest.mark.parametrize("case", [case for case in ALL_CASES if "atomic" in case.ttgir.read_text()], ids=str)
def test_the_corpus_has_the_same_cache_operations_and_waits_for_them(case):
    """Loads and LDS accesses are left out: their waits have counts, and each scheduler moves them."""
    llvm_ir = amdgl.compile_to("llir", case.ttgir)
    among = {"stores", "write-back", "invalidation"}
    assert weaker_than_triton(llvm_ir, TARGETS[case.arch], CACHE_OPERATION, among) == {}
