"""Each erratum's scan and remedy, and the patching of object files."""

import io
import re
import struct
import subprocess

import pytest
from cases import SHARED, needs_program, needs_shared, needs_triton
from elftools.elf.elffile import ELFFile

from amdgl.codegen import generate
from amdgl.codegen.errata import ERRATA, errata_for, scan
from amdgl.codegen.errata.dual_issue import split_dual, split_long_dual
from amdgl.codegen.errata.guards import spare_last_register
from amdgl.codegen.job import Source
from amdgl.codegen.patches import patch_assembly
from amdgl.diagnostics import CompileError
from amdgl.machine import read_assembly
from amdgl.machine.flow import Flow
from amdgl.machine.rules import Violation
from amdgl.targets import GFX950, GFX1250, TARGETS
from amdgl.targets.rdna import GFX1100, GFX1201

BY_NAME = {erratum.name: erratum for erratum in ERRATA}
WMMA = "v_wmma_f32_16x16x32_f16 v[0:7], v[8:15], v[16:23], v[0:7]"
TDM = "tensor_load_to_lds s[0:3], s[4:11]"
FILLER = "v_mov_b32_e32 v99, 0"
DEEP_MFMA = "v_mfma_f32_16x16x32_f16 v[0:3], v[4:7], v[8:11], v[0:3]"
SHALLOW_MFMA = "v_mfma_f32_16x16x16_f16 v[0:3], v[4:5], v[8:9], v[0:3]"
LONG_MFMA = "v_mfma_f32_32x32x64_f8f6f4 v[0:15], v[16:23], v[24:31], v[0:15]"
WIDE_STORE = "buffer_store_dwordx4 v[0:3], v4, s[0:3], s4 offen"
RESTORE = "s_or_b32 exec_lo, exec_lo, s0"

# In each listing, "+" marks a line that the remedy adds, and "!" marks a fault that no patch mends.
LISTINGS = {
    "wmma-spacing": [
        f"{WMMA}; {FILLER}; +v_nop; +v_nop; +v_nop; v_dual_mov_b32 v30, 0 :: v_dual_mov_b32 v9, 0",
        f"{WMMA}; {FILLER}; {FILLER}; +v_nop; +v_nop; v_exp_f32_e32 v30, v7; v_mov_b32_e32 v0, 0",
        f"{WMMA}; {FILLER}; {FILLER}; {FILLER}; global_load_async_to_lds_b32 v40, v41, s[0:1]; "
        "s_nop 7; +v_nop; v_add_f32_e32 v30, v3, v3",
        f"{WMMA}; v_add_f32_e32 v30, v8, v16; {WMMA}",
        f"{WMMA}; {'+v_nop; ' * 5}v_wmma_f32_16x16x32_f16 v[24:31], v[0:7], v[16:23], 0",
        f"v_wmma_i32_16x16x64_iu8 v[0:7], v[8:15], v[16:23], 0; {'+v_nop; ' * 8}v_mov_b32_e32 v8, 0",
        "v_wmma_f32_16x16x64_fp8_bf8 v[0:7], v[8:15], v[16:23], 0; +v_nop; v_mov_b32_e32 v8, 0",
        f"top:; {'+v_nop; ' * 4}v_mov_b32_e32 v8, 0; {WMMA}; s_cbranch_scc1 top",
        f"{WMMA}; s_cbranch_scc1 join; {FILLER}; {FILLER}; join:; {'+v_nop; ' * 4}v_mov_b32_e32 v8, 0",
        f"{WMMA}; s_set_vgpr_msb 0x40; v_mov_b32_e32 v8, 0",
        f"s_set_vgpr_msb 0x1; {WMMA}; s_set_vgpr_msb 0x140; {'+v_nop; ' * 4}v_mov_b32_e32 v8, 0",
    ],
    "transcendental-spacing": [
        "v_exp_f32_e32 v0, v1; +v_nop; v_dual_mov_b32 v2, 0 :: v_dual_mov_b32 v1, 0",
        f"v_rcp_f32_e32 v0, v1; {FILLER}; v_mov_b32_e32 v1, v0",
    ],
    "tdm-in-flight": [
        f"{TDM}; s_wait_tensorcnt 0xb; +s_wait_tensorcnt 0xa; {TDM}; s_wait_tensorcnt 0x2; {TDM}",
        f"top:; +s_wait_tensorcnt 0xa; {TDM}; s_cbranch_scc1 top",
    ],
    "cache-operation-waits": [
        "global_store_b32 v0, v1, s[0:1]; +s_wait_storecnt 0x0; global_wb scope:SCOPE_DEV",
        "global_store_b32 v0, v1, s[0:1]; s_wait_storecnt_dscnt 0x1; global_wb scope:SCOPE_DEV",
        "global_inv scope:SCOPE_DEV; +s_wait_loadcnt 0x0; global_load_b32 v0, v1, s[0:1]",
    ],
    "vgpr-msb-hoisted": [
        "s_set_vgpr_msb 0x40; !v_mov_b32_e32 v0, v1; s_barrier_wait -1; v_mov_b32_e32 v2, v1",
        "s_set_vgpr_msb 0x10; v_mov_b32_e32 v0, v1; s_barrier_wait -1",
        "s_set_vgpr_msb 0x40; s_wait_dscnt 0x0; s_barrier_signal -1",
    ],
    "vgpr-msb-after-mode": [
        "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1; +s_nop 0; s_set_vgpr_msb 0x40"
    ],
    "bf16-inline-constant": [
        "!v_pk_add_bf16 v1, v1, 1.0 op_sel_hi:[1,0]; v_pk_add_bf16 v1, v1, 1.0 op_sel:[0,1]",
        "!v_pk_add_bf16 v1, v1, 1.0",
    ],
    "bf16-negative-zero": ["!v_fma_mixlo_bf16 v0, v0, v1, 0; v_fma_mixlo_bf16 v0, v0, v1, neg(0)"],
    "long-branch": ["!s_add_pc_i64 0x40000"],
    "spill-offset": [
        "scratch_load_dwordx4 v[4:7], off, off offset:4084; !scratch_load_dword v8, off, off offset:-4092",
        "scratch_store_dword v1, v0, off offset:-16",
    ],
    "write-back-wait": [
        "buffer_wbl2 sc1; +s_waitcnt vmcnt(0); s_waitcnt lgkmcnt(0); global_atomic_swap v0, v1, s[0:1]",
        "buffer_wbl2 sc1; s_cbranch_execz end; s_waitcnt vmcnt(0); ds_write_b32 v0, v1; end:; s_endpgm",
    ],
    "mixed-mfma-spacing": [
        f"{DEEP_MFMA}; {DEEP_MFMA}; s_nop 1; +s_nop 3; {SHALLOW_MFMA}; {SHALLOW_MFMA}",
        f"top:; +s_nop 4; {DEEP_MFMA}; s_nop 5; {SHALLOW_MFMA}; s_cbranch_scc1 top",
        f"{LONG_MFMA}; +s_nop 7; +s_nop 7; +s_nop 1; {LONG_MFMA} cbsz:1",
    ],
    "long-mfma-spacing": [
        f"{LONG_MFMA}; s_nop 15; s_nop 2; +s_nop 0; v_mov_b32_e32 v40, v3",
        f"{LONG_MFMA} cbsz:4 blgp:4; s_nop 11; v_mov_b32_e32 v40, v3",
    ],
    "spacing-at-join": [
        f"{DEEP_MFMA}; s_cbranch_scc1 join; {FILLER}; {FILLER}; join:; s_nop 4; +s_nop 1; "
        "v_mov_b32_e32 v40, v3",
        f"v_readfirstlane_b32 s0, v0; s_cbranch_scc1 join; {FILLER}; join:; s_nop 2; +s_nop 0; "
        "global_load_dword v1, v2, s[0:1]",
    ],
    "store-data-spacing": [
        f"{WIDE_STORE}; +s_nop 0; v_mov_b32_e32 v1, 0",
        f"{WIDE_STORE}; v_mov_b32_e32 v4, v1; v_mov_b32_e32 v1, 0",
    ],
    "shift-last-register": [
        "!v_lshlrev_b64 v[0:1], v7, v[0:1]",
        "v_lshlrev_b64 v[8:9], v7, v[0:1]",
    ],
    "dual-last-register": [
        "!v_dual_add_f64 v[0:1], v[0:1], v[2:3] :: v_dual_mov_b32 v4, v15",
        "v_dual_add_f64 v[0:1], v[0:1], v[2:3] :: v_dual_mov_b32 v15, v4",
    ],
    "scalar-replay-wait": [
        "s_load_b32 s0, s[2:3], 0x0; +s_wait_xcnt 0x0; s_mov_b32 s2, 0",
        "s_load_b32 s4, s[0:1], 0x0; s_wait_loadcnt 0x0; +s_wait_xcnt 0x0; s_load_b32 s0, s[0:1], 0x8",
        "s_load_b32 s0, s[2:3], 0x0; s_wait_kmcnt 0x0; s_mov_b32 s2, 0",
    ],
    "masked-matrix": [
        f"s_and_saveexec_b32 s0, s2; v_cmpx_eq_u32_e32 0, v0; {RESTORE}; !{WMMA}; {RESTORE}; {WMMA}",
        f"top:; {WMMA}; s_and_saveexec_b32 s0, s2; {FILLER}; {RESTORE}; s_cbranch_scc1 top",
    ],
    "barrier-join": ["s_barrier_join m0; +s_wait_kmcnt 0x0; s_barrier_signal m0; s_barrier_wait 1"],
    "lds-load-wait": [
        "ds_read_b32 v0, v1; ds_read_b32 v4, v1; global_load_lds_dword v[2:3], off; s_waitcnt lgkmcnt(2); "
        "+s_waitcnt lgkmcnt(1); v_mov_b32_e32 v5, v0; s_waitcnt lgkmcnt(0); v_mov_b32_e32 v5, v4",
    ],
}


@pytest.mark.parametrize(
    ("name", "listing"),
    [
        pytest.param(name, each, id=f"{name}-{number}")
        for name in LISTINGS
        for number, each in enumerate(LISTINGS[name])
    ],
)
def test_a_scan_finds_just_the_fault(name, listing):
    lines = listing.split("; ")
    text = "\n".join(line.lstrip("!") for line in lines if line[0] != "+")
    program = read_assembly(text)
    patches = sorted(scan(program, [BY_NAME[name]]).get(BY_NAME[name], []), key=lambda patch: patch.index)
    unmended = [program.instructions[patch.index].text for patch in patches if not patch.before + patch.after]
    assert unmended == [line[1:] for line in lines if line[0] == "!"]
    assert [line.strip() for line in patch_assembly(text, program, patches).split("\n")] == [
        line.lstrip("+!") for line in lines
    ]


@needs_shared
def test_the_scans_find_none_of_the_faults_that_tritons_llvm_has_fixed():
    paths = sorted(SHARED.glob("corpus/*/*.triton.s"))
    assert len(paths) > 100
    for path in paths:
        target = TARGETS[path.name.partition(".")[0]]
        fixed = [each for each in errata_for(target, 24) if each.is_fixed_in(24)]
        assert not scan(read_assembly(path.read_text()), fixed), path


def kernel(body, functions=""):
    """Each instruction gets its own source line, and every second one is inlined."""
    lines = [line.strip() for line in body.strip().split("\n")]
    located = [
        line if line.endswith(":") else f"{line}, !dbg !{10 + number}" for number, line in enumerate(lines)
    ]
    definition = "file: !1, type: !3, spFlags: DISPFlagDefinition, unit: !0"
    scopes = ["scope: !4", "scope: !5, inlinedAt: !10"]
    locations = [
        f"!{10 + number} = !DILocation(line: {number + 1}, {scopes[number % 2]})"
        for number in range(len(lines))
    ]
    return "\n".join(
        [
            functions,
            "define amdgpu_kernel void @kernel(ptr addrspace(1) %base, ptr addrspace(3) %lds, i32 %n)",
            "#0 !dbg !4 {",
            "entry:",
            "%lane = call i32 @llvm.amdgcn.workitem.id.x()",
            "%data = getelementptr [512 x i32], ptr addrspace(1) %base, i32 %lane",
            *located,
            "ret void }",
            'attributes #0 = { "amdgpu-flat-work-group-size"="1,64" }',
            "!llvm.dbg.cu = !{!0}",
            "!llvm.module.flags = !{!2}",
            "!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !1, emissionKind: LineTablesOnly)",
            '!1 = !DIFile(filename: "kernel.py", directory: ".")',
            '!2 = !{i32 2, !"Debug Info Version", i32 3}',
            "!3 = !DISubroutineType(types: !{})",
            f'!4 = distinct !DISubprogram(name: "kernel", {definition})',
            f'!5 = distinct !DISubprogram(name: "helper", {definition})',
            *locations,
        ]
    )


ISSUE_TDM = (
    "call void @llvm.amdgcn.tensor.load.to.lds.d2(<4 x i32> splat (i32 1), <8 x i32> splat (i32 2), i32 0)"
)
MULTIPLY = "@llvm.amdgcn.wmma.f32.16x16x32.f16(i1 0, <16 x half> %a, i1 0, <16 x half> %a, i16 0, "
LOOP = f"""
    %a = load <16 x half>, ptr addrspace(1) %data
    br label %loop
    loop:
    %step = phi i32 [0, %entry], [%next, %loop]
    %sum = phi <8 x float> [zeroinitializer, %entry], [%updated, %loop]
    {ISSUE_TDM}
    %product = call <8 x float> {MULTIPLY}<8 x float> %sum, i1 0, i1 0)
    %first = extractelement <8 x float> %product, i32 0
    %power = call float @llvm.amdgcn.exp2(float %first)
    %updated = insertelement <8 x float> %product, float %power, i32 0
    %next = add i32 %step, 1
    %again = icmp slt i32 %next, %n
    br i1 %again, label %loop, label %done
    done:
    store <8 x float> %updated, ptr addrspace(1) %data
    fence syncscope("agent") acq_rel
    store volatile i32 1, ptr addrspace(1) %base
"""
BF16 = """
    %pair = load volatile <2 x bfloat>, ptr addrspace(1) %data
    %sums = fadd <2 x bfloat> %pair, splat (bfloat 1.0)
    store volatile <2 x bfloat> %sums, ptr addrspace(1) %data
    %single = load volatile bfloat, ptr addrspace(1) %data
    %square = fmul bfloat %single, %single
    store volatile bfloat %square, ptr addrspace(1) %data
"""
F16 = """
    %wide = load float, ptr addrspace(1) %data
    %square = fmul float %wide, %wide
    %narrow = fptrunc float %square to half
    store half %narrow, ptr addrspace(1) %data
"""
DIRECT_LOAD = """
    call void @llvm.amdgcn.global.load.lds(ptr addrspace(1) %base, ptr addrspace(3) %lds, i32 4, i32 0, i32 0)
    call void @llvm.amdgcn.sched.barrier(i32 0)
    %moved = call i32 @llvm.amdgcn.ds.bpermute(i32 %lane, i32 %lane)
    call void @llvm.amdgcn.sched.barrier(i32 0)
    call void @llvm.amdgcn.global.load.lds(ptr addrspace(1) %data, ptr addrspace(3) %lds, i32 4, i32 0, i32 0)
    call void @llvm.amdgcn.sched.barrier(i32 0)
    store i32 %moved, ptr addrspace(1) %data
"""
MANY_REGISTERS = "\n".join(
    [f"%v{number} = load volatile <4 x i32>, ptr addrspace(1) %data" for number in range(70)]
    + [
        f"store volatile <4 x i32> %v{number // 2 + number % 2 * 35}, ptr addrspace(3) %lds\n"
        "call void @llvm.amdgcn.s.barrier.signal(i32 -1)"
        for number in range(70)
    ]
)
EVERY_REGISTER = ",".join(f"~{{{file}{number}}}" for file in "va" for number in range(256))
SPILL_AT_4_KIB = f"""
    %below = alloca [4080 x i8], align 4, addrspace(5)
    store volatile ptr addrspace(5) %below, ptr addrspace(1) %data
    %wide = call <6 x i32> asm sideeffect "", "=v"()
    call void asm sideeffect "", "{EVERY_REGISTER}"()
    call void asm sideeffect "", "v"(<6 x i32> %wide)
"""
RELEASE = """
    fence syncscope("agent") release
    store atomic i32 1, ptr addrspace(1) %base syncscope("agent") monotonic, align 4
"""
MFMA = "call <4 x float> @llvm.amdgcn.mfma.f32.16x16x"
MIXED_MFMAS = f"""
    %a = load <8 x half>, ptr addrspace(1) %data
    %b = bitcast i64 1 to <4 x half>
    %deep = {MFMA}32.f16(<8 x half> %a, <8 x half> %a, <4 x float> zeroinitializer, i32 0, i32 0, i32 0)
    %both = {MFMA}16f16(<4 x half> %b, <4 x half> %b, <4 x float> %deep, i32 0, i32 0, i32 0)
    store <4 x float> %both, ptr addrspace(1) %data
"""
MFMA_BEFORE_JOIN = f"""
    %a = load <4 x half>, ptr addrspace(1) %data
    %has = icmp sgt i32 %n, 0
    br i1 %has, label %multiply, label %fork
    multiply:
    %product = {MFMA}16f16(<4 x half> %a, <4 x half> %a, <4 x float> zeroinitializer, i32 0, i32 0, i32 0)
    br label %fork
    fork:
    %sum = phi <4 x float> [zeroinitializer, %entry], [%product, %multiply]
    %skips = icmp eq i32 %n, 7
    br i1 %skips, label %join, label %detour
    detour:
    call void @llvm.amdgcn.s.sleep(i32 1)
    br label %join
    join:
    store <4 x float> %sum, ptr addrspace(1) %data
"""
STORE_AND_REUSE = """
    %rsrc = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc(ptr addrspace(1) %base, i16 0, i64 9, i32 0)
    %old = load <4 x i32>, ptr addrspace(1) %data
    call void @llvm.amdgcn.raw.ptr.buffer.store(<4 x i32> %old, ptr addrspace(8) %rsrc, i32 0, i32 %n, i32 0)
    call void @llvm.amdgcn.sched.barrier(i32 0)
    %new = add <4 x i32> %old, splat (i32 1)
    call void @llvm.amdgcn.raw.ptr.buffer.store(<4 x i32> %new, ptr addrspace(8) %rsrc, i32 0, i32 %n, i32 0)
"""
SHIFT_BY_V7 = """
    %wide = load i64, ptr addrspace(1) %data
    %amount = call i32 asm sideeffect "", "={v7}"()
    %extended = zext i32 %amount to i64
    %shifted = shl i64 %wide, %extended
    store i64 %shifted, ptr addrspace(1) %data
"""
DUAL_READS_V15 = """
    %both = call {double, i32} asm sideeffect "", "={v[4:5]},={v15}"()
    %wide = extractvalue {double, i32} %both, 0
    %last = extractvalue {double, i32} %both, 1
    %quiet = call double @llvm.canonicalize(double %wide)
    %shifted = lshr i32 %last, 3
    call void asm sideeffect "", "{v[0:1]},{v7}"(double %quiet, i32 %shifted)
"""
NAMED_BARRIER = """
    %barrier = inttoptr i32 %n to ptr addrspace(3)
    call void @llvm.amdgcn.s.barrier.join(ptr addrspace(3) %barrier)
    call void @llvm.amdgcn.s.barrier.signal.var(ptr addrspace(3) %barrier, i32 2)
"""
MOVE_LANES = "@llvm.amdgcn.update.dpp(i32 poison, i32 {}, i32 177, i32 15, i32 15, i1 1)"
TWO_VALUES = """
    %a = load volatile i32, ptr addrspace(1) %data
    %b = load volatile i32, ptr addrspace(1) %data"""
WITH_MOVED_LANES = f"""{TWO_VALUES}
    %moved = call i32 {MOVE_LANES.format("%a")}
    %result = {{}} i32 %b, %moved
    store i32 %result, ptr addrspace(1) %data
"""
WIDENS_MOVED_LANES = f"""{TWO_VALUES}
    %long = load volatile i64, ptr addrspace(1) %data
    %moved = call i32 {MOVE_LANES.format("%a")}
    %wide = zext i32 %moved to i64
    %factor = zext i32 %b to i64
    %result = {{}}
    store {{}} %result, ptr addrspace(1) %data
"""
SHIFT_BY_MOVED_LANES = WIDENS_MOVED_LANES.format("shl i64 %long, %wide", "i64")
MOVED_CONSTANT = f"""{TWO_VALUES}
    %moved = call i32 {MOVE_LANES.format(1)}
    %result = call i32 @llvm.uadd.sat(i32 %moved, i32 %a)
    store i32 %result, ptr addrspace(1) %data
"""
USED_BY_SOME_LANES = """
    %a = load {0}, ptr addrspace(1) %data
    %c = load volatile {1}, ptr addrspace(1) %data
    %product = call {1} @llvm.amdgcn.{2}({0} %a, {0} %a, {1} %c{3})
    %some = icmp ult i32 %lane, %n
    br i1 %some, label %then, label %done
    then:
    store {1} %product, ptr addrspace(1) %data
    br label %done
    done:
"""
MASKED_WMMA = USED_BY_SOME_LANES.format("<16 x half>", "<8 x float>", "wmma.f32.16x16x16.f16", "")
MASKED_MFMA = USED_BY_SOME_LANES.format(
    "<8 x i32>", "<16 x float>", "mfma.scale.f32.32x32x64.f8f6f4", ", i32 0, i32 0" + ", i32 0, i32 %lane" * 2
)
SYSTEM_STORE_IN_LOOP = """
    %rsrc = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc(ptr addrspace(1) %base, i16 0, i64 9, i32 0)
    br label %loop
    loop:
    %step = phi i32 [0, %entry], [%next, %loop]
    call void @llvm.amdgcn.raw.ptr.buffer.store(i32 %step, ptr addrspace(8) %rsrc, i32 %lane, i32 0, i32 24)
    %next = add i32 %step, 1
    %again = icmp slt i32 %next, %n
    br i1 %again, label %loop, label %done
    done:
"""
DUAL_READS_V2_AND_V4 = """
    %a = call i32 asm sideeffect "", "={v2},{v2}"(i32 %n)
    %b = call i32 asm sideeffect "", "={v4}"()
    call void asm sideeffect "", "{v6},{v7}"(i32 %a, i32 %b)
"""
DUAL_OVERWRITES_V4 = """
    %both = call {i32, i32} asm sideeffect "", "={v4},={v10}"()
    %shared = extractvalue {i32, i32} %both, 0
    %other = extractvalue {i32, i32} %both, 1
    %masked = and i32 %shared, %other
    %real = bitcast i32 %shared to float
    %square = fmul float %real, %real
    call void asm sideeffect "", "{v7},{v4}"(i32 %masked, float %square)
"""
FAULTY_KERNELS = [
    ("dual-overwrite", DUAL_OVERWRITES_V4, GFX1250),
    ("dpp-subtraction", WITH_MOVED_LANES.format("sub"), GFX1201),
    ("dpp-shift", WITH_MOVED_LANES.format("shl"), GFX950),
    ("dpp-widening", SHIFT_BY_MOVED_LANES, GFX1201),
    ("dpp-widening", WIDENS_MOVED_LANES.format("mul i64 %wide, %factor", "i64"), GFX1201),
    ("dpp-widening", WIDENS_MOVED_LANES.format("uitofp i32 %moved to double", "double"), GFX1250),
    ("dpp-commuted", MOVED_CONSTANT, GFX1201),
    ("masked-matrix", MASKED_WMMA, GFX1100),
    ("masked-matrix", MASKED_MFMA, GFX950),
    ("system-store-wait", SYSTEM_STORE_IN_LOOP, GFX1201),
    ("dual-source-parity", DUAL_READS_V2_AND_V4, GFX1100),
    ("spill-offset", SPILL_AT_4_KIB.replace(EVERY_REGISTER, EVERY_REGISTER.partition(",~{a0}")[0]), GFX1100),
    ("write-back-wait", RELEASE, GFX950),
    ("mixed-mfma-spacing", MIXED_MFMAS, GFX950),
    ("spacing-at-join", MFMA_BEFORE_JOIN, GFX950),
    ("store-data-spacing", STORE_AND_REUSE, GFX950),
    ("shift-last-register", SHIFT_BY_V7, GFX950),
    ("dual-last-register", DUAL_READS_V15, GFX1250),
    ("barrier-join", NAMED_BARRIER, GFX1250),
    ("entry-sequence", LOOP, GFX1250),
    ("wmma-spacing", LOOP, GFX1250),
    ("tdm-in-flight", LOOP, GFX1250),
    ("cache-operation-waits", LOOP, GFX1250),
    ("vgpr-msb-hoisted", MANY_REGISTERS, GFX1250),
    ("bf16-inline-constant", BF16, GFX1250),
    ("bf16-negative-zero", BF16, GFX1250),
    ("f16-negative-zero", F16, GFX950),
    ("lds-load-wait", DIRECT_LOAD, GFX950),
    ("spill-offset", SPILL_AT_4_KIB, GFX950),
]


@pytest.mark.parametrize(("name", "body", "target"), FAULTY_KERNELS, ids=[row[0] for row in FAULTY_KERNELS])
def test_llvm_makes_the_fault_unless_the_remedy_is_on(name, body, target):
    """A failure here after an upgrade of llvmlite means that the erratum can be deleted."""
    errata = errata_for(target, 22)
    unmended = generate(kernel(body), target, "llvmlite", ignored_errata=(name,))
    assert list(scan(read_assembly(unmended.assembly), errata)) == [BY_NAME[name]]
    assert not scan(read_assembly(generate(kernel(body), target, "llvmlite").assembly), errata)


def test_a_wide_shift_takes_no_dpp_on_rdna3():
    with pytest.raises(CompileError, match="LLVM failed"):
        generate(kernel(SHIFT_BY_MOVED_LANES), GFX1100, "llvmlite", ("dpp-wide-shift",))
    assert "v_lshlrev_b64 " in generate(kernel(SHIFT_BY_MOVED_LANES), GFX1100, "llvmlite").assembly


def test_code_after_a_trap_is_expanded():
    body = """%fails = icmp eq i32 %n, 0
    br i1 %fails, label %fail, label %go
    fail:
    call void @llvm.trap()
    unreachable
    go:
    %far = getelementptr i8, ptr addrspace(1) %base, i32 %n
    store volatile ptr addrspace(1) %far, ptr addrspace(3) %lds"""
    with pytest.raises(CompileError, match="Unsupported instruction"):
        generate(kernel(body), GFX1100, "llvmlite", ("trap-at-block-end",))
    assert "MSG_INTERRUPT" in generate(kernel(body), GFX1100, "llvmlite").assembly


HALVES = {
    "gfx1100": """mov_b32 v1, v200; mov_b32 v1, s105; mov_b32 v1, -16; mov_b32 v1, 64; mov_b32 v1, 0xffffff00
        mov_b32 v1, 0.15915494; mov_b32 v1, -4.0; mov_b32 v1, exec_lo; mov_b32 v1, vcc_hi; mov_b32 v1, ttmp9
        cndmask_b32 v255, 0x41, v3; fmamk_f32 v1, v2, 0x40490fdb, v3; fmaak_f32 v1, 0x1234, v3, 0x1234
        fmaak_f32 v1, s2, v3, 0x1; add_f32; sub_f32; subrev_f32; mul_f32; mul_dx9_zero_f32; min_f32; max_f32
        fmac_f32; dot2acc_f32_f16; lshlrev_b32; and_b32; add_nc_u32""",
    "gfx1250": """cndmask_b32 v1, -v2, v3, s4; cndmask_b32 v1, 0, v3, vcc_lo; add_f32 v1, s2, -v3
        bitop2_b32 v5, 56, v1 bitop3:0x54; bitop2_b32 v5, s1, v1 bitop3:0xab; bitop2_b32
        fma_f32 v1, v2, v3, -v4
        fma_f64 v[2:3], -v[4:5], v[6:7], v[8:9]; add_f64 v[2:3], s[4:5], v[6:7]; mul_f64 v[2:3], 0.5, -v[6:7]
        min_num_f64 v[2:3], v[4:5], v[6:7]; max_num_f64 v[2:3], v[4:5], v[6:7]; min_num_f32; max_num_f32
        min_i32; max_i32; lshlrev_b32; lshrrev_b32; ashrrev_i32; add_nc_u32; sub_nc_u32; fmac_f32; mul_f32""",
}


def split(dual):
    return split_dual(Flow(read_assembly(dual)), Violation(0))


@needs_program("llvm-mc-22")
@pytest.mark.parametrize("arch", HALVES)
def test_the_halves_of_a_dual_instruction_are_encoded_as_an_assembler_does(arch):
    halves = [half if " " in half else f"{half} v7, v8, v9" for half in re.split(r"; |\n *", HALVES[arch])]
    codes = [split(f"v_dual_mov_b32 v0, 0 :: v_dual_{half}").replacement for half in halves]
    command = ["llvm-mc-22", "-triple=amdgcn", f"-mcpu={arch}", "-show-encoding"]
    listing = subprocess.check_output(command, input="\n".join(code.text for code in codes), text=True)
    assembled = re.findall(r"\t(.*?) *; encoding: \[(.*)\]", listing)
    assert [(code.text, struct.pack(f"<{len(code.words)}I", *code.words)) for code in codes] == [
        (text, bytes(int(byte, 16) for byte in encoding.split(","))) for text, encoding in assembled
    ]


def test_a_dual_instruction_is_split_so_that_both_halves_read_old_values():
    patch = split("v_dual_mov_b32 v0, v2 :: v_dual_mov_b32 v1, v0")
    assert [code.text for code in (*patch.before, patch.replacement)] == [
        "v_mov_b32_e32 v1, v0",
        "v_mov_b32_e32 v0, v2",
    ]
    assert split("v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v1, v0").is_empty


@pytest.mark.thorough
def test_a_split_dual_instruction_of_three_words_does_not_shrink():
    dual = "v_dual_ashrrev_i32 v2, 31, v2 :: v_dual_max_i32 v3, v3, v2"
    patch = split_long_dual(Flow(read_assembly(dual)), Violation(0))
    assert sum(len(code.words) for code in (*patch.before, patch.replacement, *patch.after)) == 3


def test_long_code_is_compiled_again_without_dual_issue():
    body = DUAL_READS_V2_AND_V4 + "call void @llvm.amdgcn.s.nop(i16 0)\n" * 8200
    code = generate(kernel(body), GFX1100, "llvmlite")
    assert code.repairs == {"dual-source-parity": 1} and not code.product.recipe.patches


def test_patched_code_is_followed_by_three_whole_lines_to_prefetch():
    code = generate(kernel(DUAL_READS_V2_AND_V4), GFX1100, "llvmlite")
    elf = ELFFile(io.BytesIO(code.hsaco))
    text = elf.get_section_by_name(".text")
    (symbol,) = elf.get_section_by_name(".symtab").get_symbol_by_name("kernel")
    assert code.repairs and text["sh_size"] // 128 - (symbol["st_size"] - 1) // 128 > 3
    assert text["sh_size"] % 128 == 0 and text.data().endswith(bytes.fromhex("00009fbf") * 96)


def test_a_scan_follows_calls():
    callee = f"define internal void @issue() noinline {{ {ISSUE_TDM}\n ret void }}"
    code = generate(kernel(f"{ISSUE_TDM}\ncall void @issue()", callee), GFX1250, "llvmlite")
    assert code.repairs["tdm-in-flight"] == 1
    assert not scan(read_assembly(code.assembly), [BY_NAME["tdm-in-flight"]])


@needs_triton
def test_a_newer_llvm_gives_a_scalar_bf16_no_constant_in_the_empty_half():
    body = BF16.replace("fmul bfloat %single, %single", "fadd bfloat %single, 1.0")
    unmended = generate(kernel(body), GFX1250, "triton", ignored_errata=("bf16-inline-constant",))
    assert scan(read_assembly(unmended.assembly), [BY_NAME["bf16-inline-constant"]])
    assert "v_pk_add_bf16" not in generate(kernel(body), GFX1250, "triton").assembly


def test_a_release_in_a_loop_awaits_the_stores_of_the_previous_iteration():
    body = """br label %loop
    loop:
    %step = phi i32 [0, %entry], [%next, %loop]
    fence syncscope("workgroup") release
    store atomic i32 1, ptr addrspace(1) %base syncscope("workgroup") monotonic, align 4
    store i32 %step, ptr addrspace(1) %data
    %next = add i32 %step, 1
    %again = icmp slt i32 %next, %n
    br i1 %again, label %loop, label %done
    done:"""
    assert "s_wait_storecnt" not in generate(kernel(body), GFX1250, "llvmlite", ("fence-in-loop",)).assembly
    assert "s_wait_storecnt" in generate(kernel(body), GFX1250, "llvmlite").assembly


@pytest.mark.parametrize("target", [GFX950, GFX1250], ids=lambda target: target.name)
def test_a_kernel_with_many_registers_gives_up_its_last(target):
    loads = [f"%v{number} = load volatile i32, ptr addrspace(1) %data" for number in range(127)]
    stores = [f"store volatile i32 %v{number}, ptr addrspace(1) %data" for number in range(127)]
    llvm_ir = kernel("\n".join(loads + stores))
    code = "v_dual_mov_b32 v0, v127 :: v_dual_mov_b32 v1, 0" if target is GFX1250 else "v_mov_b32 v0, v127"
    guarded = spare_last_register(Source(llvm_ir, (), ()), Flow(read_assembly(code)))
    before, after = (generate(each, target).assembly for each in (llvm_ir, guarded.llvm_ir))
    assert re.search(r"\bv127\b", before) and not re.search(r"\bv127\b", after)


def llc_with_short_branches(folder, bits):
    llc = folder / "llc"
    llc.write_text(f'#!/bin/sh\nexec llc-22 -amdgpu-s-branch-bits={bits} "$@"\n')
    llc.chmod(0o755)
    return llc


@needs_program("llc-22")
def test_a_fault_without_a_remedy_is_refused(tmp_path):
    with pytest.raises(CompileError, match=r"'long-branch'.*128 KiB"):
        generate(kernel(LOOP), GFX1250, llc_with_short_branches(tmp_path, bits=4))


def code_and_debug_info(image):
    """The kernel's bytes, its line table, and the extent of each scope, relative to its start."""
    elf = ELFFile(io.BytesIO(image))
    (symbol,) = elf.get_section_by_name(".symtab").get_symbol_by_name("kernel")
    text, start = elf.get_section_by_name(".text"), symbol["st_value"]
    dwarf = elf.get_dwarf_info(relocate_dwarf_sections=False)
    (unit,) = dwarf.iter_CUs()
    rows = [entry.state for entry in dwarf.line_program_for_CU(unit).get_entries() if entry.state]
    bounds = [
        [entry.attributes[key].value for key in ("DW_AT_low_pc", "DW_AT_high_pc")]
        for entry in unit.iter_DIEs()
        if "DW_AT_high_pc" in entry.attributes
    ]
    ranges = elf.get_section_by_name(".debug_ranges")
    return (
        text.data()[start - text["sh_addr"] :][: symbol["st_size"]],
        [(row.address - start, row.line) for row in rows if not row.end_sequence],
        [(low - start, length) for low, length in bounds],
        ranges and ranges.data(),
    )


@needs_program("llvm-mc-22")
@needs_program("ld.lld-22")
@pytest.mark.parametrize(
    ("body", "target"), [(LOOP, GFX1250), (DIRECT_LOAD, GFX950)], ids=["gfx1250", "gfx950"]
)
def test_the_patched_object_is_what_an_assembler_makes_of_the_patched_assembly(body, target, tmp_path):
    assert_is_as_assembled(generate(kernel(body), target, "llvmlite"), tmp_path)


@needs_program("llc-22")
@needs_program("ld.lld-22")
def test_a_long_branch_is_followed_by_a_scan_and_moved_by_a_patch(tmp_path):
    body = SYSTEM_STORE_IN_LOOP.replace("%next =", "call void @llvm.amdgcn.s.nop(i16 0)\n" * 80 + "%next =")
    code = generate(kernel(body), GFX1201, llc_with_short_branches(tmp_path, bits=6))
    assert "s_setpc_b64" in code.assembly and list(code.repairs) == ["system-store-wait"]
    assert_is_as_assembled(code, tmp_path)


def assert_is_as_assembled(code, tmp_path):
    assert code.repairs
    assemble = [
        "llvm-mc-22",
        "-triple=amdgcn-amd-amdhsa",
        f"-mcpu={code.job.target.name}",
        "-filetype=obj",
        "-dwarf-version=4",
    ]
    subprocess.run([*assemble, "-o", tmp_path / "kernel.o"], input=code.assembly.encode(), check=True)
    subprocess.run(["ld.lld-22", "-shared", tmp_path / "kernel.o", "-o", tmp_path / "kernel.so"], check=True)
    assert code_and_debug_info(code.hsaco) == code_and_debug_info((tmp_path / "kernel.so").read_bytes())


def test_a_kernel_after_a_patched_one_stays_aligned_and_keeps_its_descriptor():
    code = generate(kernel(LOOP, "define amdgpu_kernel void @first() { ret void }"), GFX1250, "llvmlite")
    elf = ELFFile(io.BytesIO(code.hsaco))
    addresses = {
        symbol.name: symbol["st_value"] for symbol in elf.get_section_by_name(".dynsym").iter_symbols()
    }

    def loaded(address, size):
        (offset,) = elf.address_offsets(address)
        return code.hsaco[offset : offset + size]

    for name in ("first", "kernel"):
        entry_offset = int.from_bytes(loaded(addresses[f"{name}.kd"] + 16, 8), "little", signed=True)
        assert addresses[f"{name}.kd"] + entry_offset == addresses[name]
        assert addresses[name] % 256 == 0
        assert loaded(addresses[name], 16).hex() == "410680b9010000008001c0be0000007e"


@pytest.mark.parametrize("target", [GFX950, GFX1250], ids=lambda target: target.name)
def test_a_uniform_value_in_a_vector_register_can_be_narrowed(target):
    body = """%wide = load volatile float, ptr addrspace(1) %base
    %narrow = fptrunc float %wide to half
    store half %narrow, ptr addrspace(1) %base"""
    assert "v_cvt_f16_f32" in generate(kernel(body), target).assembly
