"""Each rule of the static check, on the shortest code that breaks it and on code that just keeps to it."""

import pytest

import amdgl
from amdgl.codegen.errata import ERRATA
from amdgl.machine.rules import RULES

LOAD = "global_load_dword v{}, v9, s[0:1]"
LOAD32 = "global_load_b32 v{}, v9, s[0:1]"
USE = "v_mov_b32_e32 v20, v{}"
MFMA = "v_mfma_f32_32x32x8_f16 v[0:15], v[16:17], v[18:19], v[{}]"
CHAINED = MFMA.format("0:15")
WMMA = "v_wmma_f32_16x16x32_f16 v[0:7], v[8:15], v[16:23], v[0:7]"
COPY = "global_load_async_to_lds_b32 v0, v1, s[0:1]"
DPP = "v_mov_b32_dpp v1, v0 row_shr:1 row_mask:0xf bank_mask:0xf"
EXPERT = "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_SCHED_MODE, 0, 2), 2"
CALL = "s_get_pc_i64 s[4:5]; s_add_nc_u64 s[4:5], s[4:5], callee@rel64+4; s_swap_pc_i64 s[30:31], s[4:5]"
RETURN = "s_set_pc_i64 s[30:31]"

# "+" marks a line without which the rule is broken. With every line, the code breaks no rule.
LISTINGS = {
    ("gfx942", "load-wait"): [
        f"{LOAD.format(0)}; s_nop 0; global_store_dword v9, v8, s[0:1]; +s_waitcnt vmcnt(1); {USE.format(0)}",
        f"{LOAD.format(0)}; s_waitcnt vmcnt(1); +s_waitcnt vmcnt(0); v_mov_b32_e32 v0, 0",
        f"{LOAD.format(0)}; {LOAD.format(0)}; +s_waitcnt vmcnt(0); {USE.format(0)}",
        f"{LOAD.format(0)}; s_cbranch_scc1 join; {LOAD.format(1)}; join:; s_waitcnt vmcnt(1); "
        f"+s_waitcnt vmcnt(0); {USE.format(0)}",
        f"top:; +s_waitcnt vmcnt(0); {USE.format(0)}; {LOAD.format(0)}; s_cbranch_scc1 top",
        f"flat_load_dword v0, v[2:3]; {LOAD.format(1)}; s_waitcnt vmcnt(1) lgkmcnt(0); +s_waitcnt vmcnt(0); "
        + USE.format(0),
        f"buffer_atomic_add v0, v1, s[0:3], 0 offen sc0; +s_waitcnt vmcnt(0); {USE.format(0)}",
        "buffer_atomic_add v0, v1, s[0:3], 0 offen; buffer_load_dword v0, s[0:3], 0 offen lds; "
        + USE.format(0),
        f"{LOAD.format(0)}; s_waitcnt 0; {USE.format(0)}",
    ],
    ("gfx942", "lds-wait"): [
        "ds_read_b64 a[0:1], v9; s_load_dword s0, s[2:3], 0x0; s_waitcnt lgkmcnt(1); +s_waitcnt lgkmcnt(0); "
        "v_accvgpr_read_b32 v0, a1",
        f"ds_bpermute_b32 v0, v8, v9; ds_write_b32 v8, v9; +s_waitcnt lgkmcnt(1); {USE.format(0)}",
    ],
    ("gfx942", "scalar-wait"): [
        "s_load_dword s0, s[2:3], 0x0; s_load_dword s1, s[2:3], 0x4; s_waitcnt lgkmcnt(1); "
        "+s_waitcnt lgkmcnt(0); s_cmp_eq_u32 s0, 0",
    ],
    ("gfx942", "lds-at-barrier"): [
        "ds_write_b32 v0, v1; +s_waitcnt lgkmcnt(0); s_barrier; ds_read_b32 v2, v3",
        "ds_read_b32 v2, v3; +s_waitcnt lgkmcnt(0); s_barrier; ds_write_b32 v0, v1",
        "ds_read_b32 v2, v3; s_barrier; ds_read_b32 v4, v3",
        "ds_write_b32 v0, v1; s_barrier; +s_waitcnt lgkmcnt(0); s_barrier; ds_read_b32 v2, v3",
    ],
    ("gfx942", "write-back-wait"): [
        "buffer_wbl2 sc1; +s_waitcnt vmcnt(0); global_atomic_swap v0, v1, s[0:1]"
    ],
    ("gfx942", "acquire-wait"): [f"{LOAD.format(0)} sc1; +s_waitcnt vmcnt(0); buffer_inv sc1"],
    ("gfx942", "mfma-spacing"): [
        f"{CHAINED}; {CHAINED}; s_nop 9; +s_nop 0; {USE.format(3)}",
        f"{CHAINED}; s_nop 9; +s_nop 0; ds_write_b32 v30, v3",
        f"{MFMA.format('32:47')}; s_nop 5; +s_nop 0; v_mov_b32_e32 v32, 0",
        f"{CHAINED}; s_nop 7; +s_nop 0; {MFMA.format('2:17')}",
        f"v_mfma_f32_16x16x4_f32 v[0:3], v4, v5, 0; s_nop 8; +s_nop 0; {USE.format(0)}",
        f"v_mfma_f64_16x16x4_f64 v[0:7], v[8:9], v[8:9], 0; s_nop 9; +s_nop 0; {USE.format(0)}",
    ],
    ("gfx950", "mfma-spacing"): [
        f"{CHAINED}; s_nop 10; +s_nop 0; {USE.format(3)}",
        "v_mfma_f32_16x16x128_f8f6f4 v[0:3], v[4:7], v[4:7], 0 cbsz:4 blgp:4; s_nop 6; +s_nop 0; "
        + USE.format(0),
    ],
    ("gfx942", "mfma-operand-spacing"): [f"v_mov_b32_e32 v16, 0; +s_nop 1; {CHAINED}"],
    ("gfx942", "dot-spacing"): [
        f"v_dot4c_i32_i8_e32 v0, v1, v2; v_dot4c_i32_i8_e32 v0, v3, v4; +s_nop 2; {USE.format(0)}"
    ],
    ("gfx942", "transcendental-spacing"): [
        f"v_exp_f32_e32 v1, v1; v_log_f32_e32 v0, v1; +s_nop 0; {USE.format(0)}"
    ],
    ("gfx942", "partial-write-spacing"): [
        f"v_cvt_pk_fp8_f32 v0, v1, v2 op_sel:[0,0,1]; +s_nop 0; {USE.format(0)}",
        f"v_or_b32_sdwa v0, v1, v2 dst_sel:WORD_1 dst_unused:UNUSED_PAD; +s_nop 0; {USE.format(0)}",
    ],
    ("gfx942", "lane-spacing"): [
        f"v_mov_b32_e32 v0, 0; +s_nop 1; {DPP}",
        f"v_cmpx_eq_u32_e32 vcc, 0, v5; +s_nop 4; {DPP}",
        "v_mov_b32_e32 v0, 0; +s_nop 0; v_readfirstlane_b32 s0, v0; s_nop 1; +s_nop 1; "
        "v_readlane_b32 s1, v1, s0",
    ],
    ("gfx950", "lane-spacing"): ["v_mov_b32_e32 v0, 0; +s_nop 1; v_permlane32_swap_b32_e32 v0, v1"],
    ("gfx942", "scalar-result-spacing"): [
        "v_cmp_eq_u32_e32 vcc, 0, v0; +s_nop 1; v_cndmask_b32_e32 v0, v1, v2, vcc",
        f"v_readfirstlane_b32 s0, v0; +s_nop 4; {LOAD.format(1)}",
        "v_div_scale_f32 v0, vcc, v1, v2, v1; s_nop 1; +s_nop 1; v_div_fmas_f32 v3, v4, v5, v6",
    ],
    ("gfx942", "state-spacing"): [
        "s_mov_b32 m0, s0; +s_nop 0; global_load_lds_dword v[0:1], off",
        "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 23, 1), 1; +s_nop 1; s_getreg_b32 s0, hwreg(HW_REG_MODE)",
    ],
    ("gfx942", "store-data-spacing"): [
        "global_store_dwordx4 v[4:5], v[0:3], off; +s_nop 1; v_mov_b32_e32 v3, 0"
    ],
    ("gfx942", "replay-clause"): [f"{LOAD.format(0)}; +s_nop 0; {LOAD.format(9)}"],
    ("gfx1250", "load-wait"): [
        f"{LOAD32.format(0)}; global_store_b32 v9, v8, s[0:1]; s_wait_loadcnt 0x1; +s_wait_loadcnt 0x0; "
        + USE.format(0),
        f"{LOAD32.format(0)}; +s_wait_loadcnt 0x0; {LOAD32.format(0)}",
        f"{LOAD32.format(0)}; {LOAD32.format(1)}; s_wait_loadcnt_dscnt 0x100; {USE.format(0)}",
        f"s_set_vgpr_msb 0x40; {LOAD32.format(0)}; s_set_vgpr_msb 0x4000; {USE.format(0)}; s_set_vgpr_msb 1; "
        f"+s_wait_loadcnt 0x0; {USE.format(0)}",
        "global_load_d16_hi_b16 v0, v9, s[0:1]; v_mov_b16_e32 v1.l, v0.l; +s_wait_loadcnt 0x0; "
        "v_mov_b16_e32 v1.l, v0.h",
        f"{LOAD32.format(0)}; {CALL}; s_endpgm; callee:; +s_wait_loadcnt 0x0; {USE.format(0)}; {RETURN}",
        f"{CALL}; +s_wait_loadcnt 0x0; {USE.format(0)}; s_endpgm; callee:; {LOAD32.format(0)}; {RETURN}",
        f"{LOAD32.format(0)}; s_get_pc_i64 s[4:5]; post:; s_add_nc_u64 s[4:5], s[4:5], far-post; "
        f"s_set_pc_i64 s[4:5]; {USE.format(0)}; far:; +s_wait_loadcnt 0x0; {USE.format(0)}",
    ],
    ("gfx1250", "lds-wait"): [
        "ds_load_b32 v1, v9; +s_wait_dscnt 0x0; v_dual_mov_b32 v2, 0 :: v_dual_fmac_f32 v1, v3, v4"
    ],
    ("gfx1250", "scalar-wait"): ["s_load_b64 s[0:1], s[2:3], 0x0; +s_wait_kmcnt 0x0; s_mov_b32 s1, 0"],
    ("gfx1250", "replay-wait"): [
        f"{LOAD32.format(0)}; {LOAD32.format(1)}; s_wait_xcnt 0x1; +s_wait_xcnt 0x0; v_mov_b32_e32 v9, 0",
        f"{LOAD32.format(0)}; +s_wait_xcnt 0x0; s_or_b32 exec_lo, exec_lo, s2",
        f"{LOAD32.format(0)}; s_wait_loadcnt 0x0; v_mov_b32_e32 v9, 0",
        "s_load_b32 s0, s[2:3], 0x0; +s_wait_xcnt 0x0; s_mov_b32 s2, 0",
    ],
    ("gfx1250", "expert-mode-wait"): [
        f"{EXPERT}; v_mov_b32_e32 v0, 0; v_mov_b32_e32 v1, 0; +s_wait_alu depctr_va_vdst(1); "
        "ds_store_b32 v9, v0; +s_wait_alu depctr_vm_vsrc(0); v_mov_b32_e32 v0, 1",
        "v_mov_b32_e32 v0, 0; ds_store_b32 v9, v0; v_mov_b32_e32 v0, 1",
    ],
    ("gfx1250", "async-arrival"): [
        f"{COPY}; +s_wait_alu depctr_vm_vsrc(0); ds_atomic_async_barrier_arrive_b64 v2; "
        f"+s_wait_alu depctr_vm_vsrc(0); {COPY}"
    ],
    ("gfx1250", "write-back-wait"): [
        "global_wb scope:SCOPE_DEV; +s_wait_storecnt 0x0; global_store_b32 v0, v1, s[0:1] scope:SCOPE_DEV"
    ],
    ("gfx1250", "cache-operation-waits"): [
        "global_atomic_add_u32 v2, v0, v1, s[0:1] th:TH_ATOMIC_RETURN; +s_wait_loadcnt 0x0; "
        "global_wb scope:SCOPE_DEV"
    ],
    ("gfx1250", "acquire-wait"): [
        "global_atomic_add_u32 v0, v1, s[0:1] scope:SCOPE_DEV; +s_wait_storecnt 0x0; "
        "global_inv scope:SCOPE_DEV",
        f"{LOAD32.format(0)} scope:SCOPE_DEV; +s_wait_loadcnt 0x0; global_inv scope:SCOPE_DEV",
    ],
    ("gfx1250", "wmma-spacing"): [f"{WMMA}; v_nop; v_nop; v_nop; s_nop 7; +v_nop; {USE.format(0)}"],
    ("gfx942", "copy-count"): [
        "s_mov_b32 m0, 0; s_nop 0; global_load_lds_dword v1, s[0:1]; s_waitcnt vmcnt(0); "
        "s_movk_i32 s4, 0x200; s_lshl_b32 m0, s4, 1; s_nop 0; global_load_lds_dword v1, s[0:1]; "
        f"{LOAD.format(3)}; ds_read_b32 v2, v0; +s_waitcnt vmcnt(1); ds_read2st64_b32 v[4:5], v0 offset1:4",
    ],
    ("gfx1250", "copy-count"): [
        # Two buffers take turns.
        f"v_mov_b32_e32 v3, v0; {COPY}; s_wait_asynccnt 0x0; top:; v_xor_b32_e32 v0, 0x400, v0; {COPY}; "
        "s_wait_asynccnt 0x2; +s_wait_asynccnt 0x1; ds_load_b32 v2, v3; v_mov_b32_e32 v3, v0; "
        "s_cbranch_scc1 top",
        "global_store_async_from_lds_b32 v1, v0, s[0:1]; ds_load_b32 v2, v0; ds_store_b32 v0, v1 offset:4; "
        "+s_wait_asynccnt 0x0; ds_store_b32 v0, v1",
    ],
    ("gfx1250", "copy-wait"): [
        f"{COPY}; s_wait_asynccnt 0x1; +s_wait_asynccnt 0x0; ds_load_b32 v2, v9",
        f"{COPY}; s_wait_asynccnt 0x0; top:; {COPY}; +s_wait_asynccnt 0x1; ds_load_b32 v2, v9; "
        "s_cbranch_scc1 top",
    ],
}


def findings(lines, arch):
    return amdgl.check("\n".join(line.lstrip("+") for line in lines) + "\n", arch=arch)


@pytest.mark.parametrize(
    ("arch", "rule", "listing"),
    [
        pytest.param(arch, rule, listing, id=f"{arch}-{rule}-{number}")
        for (arch, rule), listings in LISTINGS.items()
        for number, listing in enumerate(listings)
    ],
)
def test_a_rule_finds_just_what_is_missing(arch, rule, listing):
    lines = listing.split("; ")
    assert findings(lines, arch) == []
    for place, line in enumerate(lines):
        if line[0] == "+":
            (finding,) = findings(lines[:place] + lines[place + 1 :], arch)
            assert finding.rule == rule
            assert finding.missing == (() if rule == "copy-wait" else (line[1:],))


def test_every_rule_has_a_listing_here_or_among_the_errata():
    tested = {rule for _, rule in LISTINGS} | {erratum.name for erratum in ERRATA}
    assert {rule.name for rule in RULES} <= tested


def test_code_that_is_never_replayed_needs_no_break_in_a_clause():
    code = f"{LOAD.format(0)}\n{LOAD.format(9)}\n"
    assert amdgl.check('.amdgcn_target "amdgcn-amd-amdhsa--gfx942:sramecc+:xnack-"\n' + code) == []
