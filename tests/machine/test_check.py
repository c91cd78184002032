"""`amdgl check` and `amdgl.check` as users meet them, and on Triton's code."""

import re

import pytest
from archs import TESTED
from cases import CASES, ROOT, SHARED, needs_objdump, needs_shared, needs_triton, ported
from peer import triton_build

import amdgl
from amdgl.codegen import generate
from amdgl.machine.loading import read_program
from amdgl.machine.rules import RULES
from amdgl.targets import GFX1250, TARGETS
from amdgl.tools.cli import main

FAULTY = """\
.amdgcn_target "amdgcn-amd-amdhsa--gfx950"
.file 1 "kernel.py"
.loc 1 7 3
ds_read_b32 v0, v1
.loc 1 9 5
v_add_u32_e32 v2, v0, v0
s_endpgm
"""
MENDED = FAULTY.replace("v_add", "s_waitcnt lgkmcnt(0)\nv_add")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_finding_names_the_instructions_their_lines_and_the_rule(tmp_path, capsys):
    (tmp_path / "bad.s").write_text(FAULTY)
    assert main(["check", "bad.s"]) == 1
    assert capsys.readouterr().out == (
        "kernel.py:9:5: lds-wait: a register is used while an LDS instruction is still to write it\n"
        "    ds_read_b32 v0, v1  ; kernel.py:7:3, bad.s:4\n"
        "    v_add_u32_e32 v2, v0, v0  ; kernel.py:9:5, bad.s:6\n"
        "  missing: s_waitcnt lgkmcnt(0)\n"
        "  rule from: llvm-project SIInsertWaitcnts.cpp\n"
        "bad.s: 1 finding\n"
    )


def test_the_status_is_zero_only_if_no_file_has_a_finding(tmp_path):
    (tmp_path / "bad.s").write_text(FAULTY)
    (tmp_path / "good.s").write_bytes(b"\xef\xbb\xbf" + MENDED.replace("\n", "\r\n").encode())
    assert main(["check", "good.s"]) == 0
    assert main(["check", "bad.s", "good.s"]) == 1
    assert main(["check", "bad.s", "--ignore", "lds-wait"]) == 0


def test_suspects_are_reported_on_request():
    code = "v_fma_mixlo_f16 v0, v0, v1, 0\n"
    assert amdgl.check(code, arch="gfx942") == []
    assert [each.rule for each in amdgl.check(code, arch="gfx942", suspects=True)] == ["f16-negative-zero"]


@pytest.mark.parametrize(
    ("code", "options", "message"),
    [
        ("\n", {}, "has no instructions"),
        ("s_endpgm\n", {}, "name its target"),
        ("s_endpgm\n", {"arch": "gfx803"}, "not supported"),
        (MENDED, {"arch": "gfx942"}, "is for gfx950"),
        (MENDED, {"ignore": ["lds"]}, "no rule 'lds'.*lds-wait"),
        (MENDED + "MY_MACRO 1, 2\n", {}, ":9:1: .*not an instruction"),
        (MENDED + ".long 0xdeadbeef\n", {}, "not an instruction"),
        (MENDED + "v_mov_b32 v[first+1], 0\n", {}, "by a symbol"),
        (MENDED + "v_mov_b32 v[5:2], 0\n", {}, "malformed operand"),
        (MENDED + ".amdhsa_kernel lost\n", {}, "no code for the kernel lost"),
        (MENDED + "s_branch nowhere\n", {}, "no label"),
        ("module {\n}\n", {}, "not an instruction"),
        (b"\x7fELF cut short", {}, "not a linked AMDGPU code object"),
        ("absent.s", {}, "cannot read absent.s"),
    ],
)
def test_what_cannot_be_checked_does_not_pass(code, options, message):
    with pytest.raises(amdgl.AmdglError, match=message):
        amdgl.check(code, **options)


@needs_objdump
def test_a_code_object_has_the_findings_of_its_assembly():
    kernel = amdgl.compile(CASES["noinline_row_checksums"].ttgir)
    assert amdgl.check(kernel.asm["hsaco"]) == []
    llvm_ir = amdgl.compile_to("llir", CASES["tdm_gemm"].ttgir)
    code = generate(llvm_ir, GFX1250, "llvmlite", ignored_errata=("tdm-in-flight",))

    def summary(findings):
        return [(each.rule, each.instructions[-1].text, each.location.line) for each in findings]

    assert summary(amdgl.check(code.hsaco)) == summary(amdgl.check(code.assembly)) != []


@needs_objdump
def test_a_code_object_may_read_its_program_counter_for_any_purpose():
    llvm_ir = """define amdgpu_kernel void @kernel(ptr addrspace(1) %out) {
      %counter = call i64 @llvm.amdgcn.s.getpc()
      store i64 %counter, ptr addrspace(1) %out
      ret void
    }"""
    assert amdgl.check(generate(llvm_ir, TARGETS["gfx942"], "llvmlite").hsaco) == []


@needs_objdump
def test_a_code_object_gives_the_rules_its_wave_size():
    hsaco = generate("define amdgpu_kernel void @kernel() { ret void }", TARGETS["gfx1100"], "llvmlite").hsaco
    (kernel,) = read_program(hsaco).kernels.values()
    assert kernel.descriptor["wavefront_size32"] == 1 and amdgl.check(hsaco) == []


@needs_objdump
@pytest.mark.parametrize("target", TESTED.values(), ids=TESTED)
def test_a_code_object_need_not_name_its_target_in_its_metadata(target):
    hsaco = generate("define amdgpu_kernel void @kernel() { ret void }", target, "llvmlite").hsaco
    assert amdgl.check(hsaco.replace(b"amdhsa.target", b"amdhsa.tangle"), arch=target.name) == []


IN_TRITONS_CODE = {
    "adv_ws_copy": {"barrier-join"},
    "adv_ws_gemm": {"barrier-join"},
    "hazard_read_before_wait": {"copy-wait", "copy-count"},
    "hazard_lax_wait_count": {"copy-count"},
    "hazard_overwrite_during_store": {"copy-count"},
    "trap_uncommitted_copy": {"copy-wait", "copy-count"},
    "trap_reuse_under_store": {"copy-count"},
    "trap_skipped_store": {"copy-count"},
    # Triton's counts take loads and stores to complete in one order.
    "async_cache_modifiers": {"copy-count"},
    "async_conditional_commit": {"copy-count"},
    "async_masked_stream": {"copy-count"},
    "async_triple_buffer": {"copy-count"},
    # With k = 0, this form of the kernel never waits for its store.
    "adv_persistent_gemm": {"copy-count"},
    # Only a wave that took both sides of a branch would meet this, and its lanes all agree.
    "async_mbarrier_phases": {"lds-at-barrier"},
}


@needs_shared
@pytest.mark.thorough
def test_tritons_code_has_only_the_known_findings():
    paths = sorted(SHARED.glob("corpus/*/*.triton.s"))
    assert len(paths) > 100
    found = {path: {finding.rule for finding in amdgl.check(path)} for path in paths}
    assert {path.parent.name: rules for path, rules in found.items() if rules} == IN_TRITONS_CODE


@needs_triton
@pytest.mark.thorough
@pytest.mark.parametrize(
    ("arch", "known"), [("gfx1201", set()), ("gfx1100", {"dual-source-parity", "ignored-trap"})]
)
def test_tritons_code_for_rdna_has_only_the_known_findings(arch, known):
    paths = [triton_build(case).path("amdgcn") for case in ported(arch)]
    assert {finding.rule for path in paths for finding in amdgl.check(path)} == known


def test_the_manual_lists_every_rule():
    listed = set(re.findall(r"`([\w-]+)`", (ROOT / "docs" / "check.md").read_text()))
    assert {rule.name for rule in RULES} <= listed
