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
OLDER_MFMA = "v_mfma_f32_16x16x16f16 v[0:3], v[4:5], v[6:7], {}"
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
        # No more than 63 can be in flight, and LLVM relies on that after any `s_waitcnt`.
        f"{LOAD.format(0)}; {'s_nop 0; global_store_dword v9, v8, s[0:1]; ' * 63}s_waitcnt lgkmcnt(0); "
        + USE.format(0),
        f"{LOAD.format(0)}; {'s_nop 0; global_store_dword v9, v8, s[0:1]; ' * 62}s_waitcnt lgkmcnt(0); "
        f"+s_waitcnt vmcnt(62); {USE.format(0)}",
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
    ("gfx90a", "mfma-spacing"): [
        f"{OLDER_MFMA.format('v[0:3]')}; {OLDER_MFMA.format('v[0:3]')}; s_nop 9; +s_nop 0; {USE.format(3)}",
        f"{OLDER_MFMA.format('v[8:11]')}; s_nop 5; +s_nop 0; v_mov_b32_e32 v8, 0",
        f"{OLDER_MFMA.format(0)}; s_nop 6; +s_nop 0; {OLDER_MFMA.format('v[2:5]')}",
        f"v_mfma_i32_32x32x8i8 v[0:15], v16, v17, 0; s_nop 15; s_nop 1; +s_nop 0; {USE.format(0)}",
        f"v_mfma_f64_16x16x4f64 v[0:7], v[8:9], v[8:9], 0; s_nop 9; +s_nop 0; {USE.format(0)}",
    ],
    ("gfx90a", "mixed-mfma-spacing"): [
        f"{OLDER_MFMA.format(0)}; s_nop 8; +s_nop 0; v_mfma_f32_16x16x4f32 v[0:3], v4, v5, v[0:3]"
    ],
    ("gfx90a", "f64-mfma-between"): [
        "v_mov_b32_e32 v20, 0; v_mfma_f64_4x4x4f64 v[0:1], v[2:3], v[2:3], 0; +s_nop 0; ds_write_b32 v9, v20"
    ],
    ("gfx90a", "acquire-wait"): [f"{LOAD.format(0)} glc; +s_waitcnt vmcnt(0); buffer_wbinvl1_vol"],
    ("gfx90a", "lane-spacing"): [f"v_mov_b32_e32 v0, 0; v_readfirstlane_b32 s0, v0; +s_nop 0; {DPP}"],
    ("gfx90a", "scalar-result-spacing"): [
        f"v_readfirstlane_b32 s0, v0; v_mov_b32_e32 v2, s0; +s_nop 3; {LOAD.format(1)}"
    ],
    ("gfx90a", "store-data-spacing"): [
        "global_store_dwordx4 v[4:5], v[0:3], off; +s_nop 0; v_mov_b32_e32 v3, 0"
    ],
    ("gfx1250", "load-wait"): [
        f"{LOAD32.format(0)}; global_store_b32 v9, v8, s[0:1]; s_wait_loadcnt 0x1; +s_wait_loadcnt 0x0; "
        + USE.format(0),
        f"{LOAD32.format(0)}; +s_wait_loadcnt 0x0; {LOAD32.format(0)}",
        f"{LOAD32.format(0)}; {LOAD32.format(1)}; s_wait_loadcnt_dscnt 0x100; {USE.format(0)}",
        f"s_set_vgpr_msb 0x40; {LOAD32.format(0)}; s_set_vgpr_msb 0x4000; {USE.format(0)}; s_set_vgpr_msb 1; "
        f"+s_wait_loadcnt 0x0; {USE.format(0)}",
        f"{LOAD32.format(0)}; s_set_vgpr_msb 1; +s_wait_loadcnt 0x0; "
        "v_wmma_scale_f32_16x16x128_f8f6f4 v[8:15], v[16:31], v[32:47], v[8:15], v1, v0",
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
        # The branch that would skip the wait is never taken.
        f"{COPY}; s_wait_asynccnt 0x0; {COPY}; s_mov_b32 s3, -1; s_and_b32 s3, s3, exec_lo; "
        "s_cbranch_scc0 read; +s_wait_asynccnt 0x0; read:; ds_load_b32 v2, v0",
        "global_store_async_from_lds_b32 v1, v0, s[0:1]; ds_load_b32 v2, v0; ds_store_b32 v0, v1 offset:4; "
        "+s_wait_asynccnt 0x0; ds_store_b32 v0, v1",
    ],
    ("gfx1250", "copy-wait"): [
        f"{COPY}; s_wait_asynccnt 0x1; +s_wait_asynccnt 0x0; ds_load_b32 v2, v9",
        f"{COPY}; s_wait_asynccnt 0x0; top:; {COPY}; +s_wait_asynccnt 0x1; ds_load_b32 v2, v9; "
        "s_cbranch_scc1 top",
    ],
}

STORE32 = "global_store_b32 v9, v8, s[0:1]"
NARROW_WMMA = "v_wmma_f32_16x16x16_f16 v[{}], v[{}], v[16:19], v[0:7]"
AWAIT_RESULTS = "s_waitcnt_depctr depctr_va_vdst(0)"
AWAIT_STORES = "s_waitcnt_vscnt null, 0x0"
DEALLOCATE = "s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)"
DUAL = "v_dual_add_f32 v10, v0, v{} :: v_dual_mul_f32 v11, v{}, v5"
EXPOSE = "v_mov_b32_e32 v0, s1"
WAVE64 = "k:; .amdhsa_kernel k; .amdhsa_wavefront_size32 0; .end_amdhsa_kernel"
SELECT64 = "v_cndmask_b32_e64 v0, v1, v2, s[0:1]"


def others(count):
    return "; ".join(["v_mov_b32_e32 v30, 0"] * count)


LISTINGS |= {
    ("gfx1100", "load-wait"): [
        f"{LOAD32.format(0)}; {STORE32}; s_waitcnt vmcnt(1); +s_waitcnt vmcnt(0); {USE.format(0)}",
        f"{LOAD32.format(0)}; {LOAD32.format(1)}; s_waitcnt 0xbf7; +s_waitcnt vmcnt(1); {USE.format(0)}",
        f"{LOAD32.format(0)}; {LOAD32.format(0)}; s_waitcnt_vmcnt null, 0x0; {USE.format(0)}",
    ],
    ("gfx1100", "lds-wait"): [
        f"ds_load_b32 v0, v9; {'ds_store_b32 v8, v9; ' * 20}+s_waitcnt lgkmcnt(20); {USE.format(0)}"
    ],
    ("gfx1100", "half-load-wait"): [
        "global_load_d16_hi_b16 v0, v9, s[0:1]; +s_waitcnt vmcnt(0); v_mov_b16_e32 v0.l, 0",
        "ds_load_u16_d16 v0, v9; ds_load_u16_d16_hi v0, v9; v_mov_b16_e32 v1.l, 0",
    ],
    ("gfx1100", "release-wait"): [
        f"top:; +{AWAIT_STORES}; s_barrier; buffer_gl0_inv; {STORE32}; s_cbranch_scc1 top",
        f"{LOAD32.format(0)}; +s_waitcnt vmcnt(0); s_barrier; buffer_gl0_inv",
        f"{STORE32}; s_barrier; ds_load_b32 v0, v9; buffer_gl0_inv",
    ],
    ("gfx1100", "acquire-wait"): [
        f"global_atomic_add_u32 v1, v2, s[0:1]; +{AWAIT_STORES}; buffer_gl1_inv; buffer_gl0_inv",
        f"global_atomic_add_u32 v1, v2, s[0:1]; {LOAD32.format(0)} glc; +s_waitcnt vmcnt(0); buffer_gl0_inv",
    ],
    ("gfx1100", "invalidation-order"): [
        f"buffer_gl0_inv; buffer_gl1_inv; +buffer_gl0_inv; {LOAD32.format(0)}"
    ],
    ("gfx1100", "deallocation"): [
        f"{STORE32}; +s_nop 0; {DEALLOCATE}; s_endpgm",
        f"scratch_store_b32 off, v0, off; +{AWAIT_STORES}; s_nop 0; {DEALLOCATE}; s_endpgm",
    ],
    ("gfx1151", "dual-source-parity"): [
        f"v_mov_b32_e32 v2, 0; {others(20)}; +{AWAIT_RESULTS}; {DUAL.format(4, 2)}",
        f"top:; +{AWAIT_RESULTS}; {DUAL.format(3, 1)}; v_mov_b32_e32 v5, 0; s_cbranch_scc1 top",
        f"v_mov_b32_e32 v4, 0; {DUAL.format(4, 2)}",
        f"v_mov_b32_e32 v0, 0; {DUAL.format(4, 1)}",
        f"v_mov_b32_e32 v2, 0; {STORE32}; {DUAL.format(4, 2)}",
    ],
    ("gfx1100", "transcendental-wait"): [
        f"v_exp_f32_e32 v0, v1; {others(5)}; +{AWAIT_RESULTS}; {USE.format(0)}",
        f"v_exp_f32_e32 v0, v1; v_exp_f32_e32 v2, v1; +{AWAIT_RESULTS}; v_exp_f32_e32 v3, v0",
        f"v_exp_f32_e32 v0, v1; {others(6)}; {USE.format(0)}",
        f"v_exp_f32_e32 v0, v1; v_exp_f32_e32 v2, v1; v_exp_f32_e32 v3, v1; {USE.format(0)}",
        f"v_exp_f32_e32 v0, v1; s_waitcnt_depctr 0xfff; {USE.format(0)}",
    ],
    ("gfx1151", "transcendental-wait"): [f"v_exp_f32_e32 v0, v1; {USE.format(0)}"],
    ("gfx1100", "partial-forwarding"): [
        f"{WAVE64}; v_mov_b32_e32 v0, 0; {others(1)}; s_mov_b64 exec, -1; {others(1)}; v_mov_b32_e32 v1, 0; "
        f"{others(4)}; +{AWAIT_RESULTS}; v_add_f32_e32 v2, v0, v1",
        f"{WAVE64}; v_mov_b32_e32 v0, 0; {others(2)}; s_mov_b64 exec, -1; {others(1)}; v_mov_b32_e32 v1, 0; "
        "v_add_f32_e32 v2, v0, v1",
        "v_mov_b32_e32 v0, 0; s_mov_b32 exec_lo, -1; v_mov_b32_e32 v1, 0; v_add_f32_e32 v2, v0, v1",
    ],
    ("gfx1100", "scalar-write-wait"): [
        f"{WAVE64}; {SELECT64}; s_mov_b64 s[0:1], 0; +s_waitcnt_depctr depctr_sa_sdst(0); {SELECT64}",
        f"{WAVE64}; {EXPOSE}; s_mov_b32 s1, 0; {EXPOSE}",
    ],
    ("gfx1100", "ignored-trap"): ["s_trap 2; +s_sendmsg sendmsg(MSG_INTERRUPT); s_endpgm"],
    ("gfx1100", "lane-spacing"): [
        "v_cmpx_eq_u32_e32 0, v0; v_nop; +v_mov_b32_e32 v0, v0; v_permlanex16_b32 v1, v1, s0, s1"
    ],
    ("gfx1201", "wmma-spacing"): [
        f"{NARROW_WMMA.format('0:7', '8:11')}; s_nop 7; +v_nop; {NARROW_WMMA.format('24:31', '4:7')}",
        f"{NARROW_WMMA.format('0:7', '8:11')}; {NARROW_WMMA.format('0:7', '8:11')}; {USE.format(0)}",
    ],
    ("gfx1201", "load-wait"): [
        f"{LOAD32.format(0)}; +s_wait_loadcnt 0x0; {LOAD32.format(0)}; v_mov_b32_e32 v9, 0",
    ],
    ("gfx1201", "release-wait"): [
        f"{STORE32}; +s_wait_storecnt 0x0; s_barrier_signal -1; s_barrier_wait -1; global_inv scope:SCOPE_SE"
    ],
    ("gfx1201", "write-back-wait"): [
        f"{STORE32}; global_wb scope:SCOPE_SYS; +s_wait_storecnt 0x0; global_atomic_add_u32 v1, v2, s[0:1]"
    ],
    ("gfx1201", "system-store-wait"): [
        f"top:; +s_wait_storecnt 0x0; {STORE32} scope:SCOPE_SYS; s_cbranch_scc1 top",
        f"{LOAD32.format(0)}; +s_wait_loadcnt 0x0; {STORE32} scope:SCOPE_SYS",
        f"s_load_b32 s4, s[0:1], 0x0; +s_wait_kmcnt 0x0; {STORE32} scope:SCOPE_SYS",
    ],
    ("gfx1201", "scalar-write-wait"): [
        f"{EXPOSE}; s_mov_b32 s0, 0; +s_wait_alu depctr_sa_sdst(0); s_add_co_i32 s2, s0, 1",
        f"{EXPOSE}; v_readfirstlane_b32 s1, v0; +s_wait_alu depctr_va_sdst(0); {EXPOSE}",
        "top:; v_cmp_eq_u32_e32 vcc_lo, 0, v0; +s_wait_alu depctr_va_vcc(0); "
        "v_cndmask_b32_e32 v0, v1, v2, vcc_lo; s_cbranch_scc1 top",
        f"s_mov_b32 s1, 0; {EXPOSE}; s_mov_b32 s2, 0; s_add_co_i32 s2, s2, 1",
        f"{EXPOSE}; v_readfirstlane_b32 s1, v0; s_add_co_i32 s2, s1, 1; {EXPOSE}",
        f"{EXPOSE}; s_mov_b32 s1, 0; s_load_b32 s4, s[2:3], 0x0; {EXPOSE}",
        f"{EXPOSE}; s_mov_b32 s1, 0; s_wait_alu 0xfffe; {EXPOSE}",
    ],
}

INITIAL = "k:; s_endpgm; .amdhsa_kernel k; .amdhsa_wavefront_size32 1; .amdhsa_user_sgpr_count {}; "
INITIAL += ".amdhsa_system_sgpr_workgroup_id_x 1; .end_amdhsa_kernel"
MAD = "v_mad_u64_u32 v[0:1], null, v{}, v3, v[4:5]"
ADD_WITH_DPP = "v_add_f32_e64_dpp v0, v1, {} clamp row_shl:1 row_mask:0xf bank_mask:0xf"
FORBIDDEN = {  # what gfx1100 must not run, and the like that is right
    "clause-length": ("s_clause 0x20", "s_clause 0x1f"),
    "initial-registers": (INITIAL.format(14), INITIAL.format(15)),
    "mad-overlap": (MAD.format(1), MAD.format(2)),
    "dpp-source": (ADD_WITH_DPP.format("1.0"), ADD_WITH_DPP.format("v2")),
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


@pytest.mark.parametrize(
    ("dual", "is_wrong"),
    [
        ("v_dual_add_f64 v[8:9], v[0:1], v[2:3] :: v_dual_mov_b32 v4, v9", True),
        ("v_dual_mul_f32 v4, v4, v3 :: v_dual_add_nc_u32 v7, v4, v10", True),
        ("v_dual_mul_f32 v4, v5, v3 :: v_dual_add_nc_u32 v7, v4, v10", False),
        ("v_dual_mul_f32 v7, v4, v3 :: v_dual_add_nc_u32 v4, v4, v10", False),
    ],
)
def test_only_a_dual_instruction_of_two_cycles_must_keep_its_sources(dual, is_wrong):
    assert [finding.rule for finding in findings([dual], "gfx1250")] == ["dual-overwrite"] * is_wrong


@pytest.mark.parametrize("rule", FORBIDDEN)
def test_a_rule_forbids_just_what_its_chip_cannot_run(rule):
    wrong, right = (listing.split("; ") for listing in FORBIDDEN[rule])
    assert [finding.rule for finding in findings(wrong, "gfx1100")] == [rule]
    assert findings(right, "gfx1100") == []
    assert bool(findings(wrong, "gfx1151")) == (rule == "clause-length")


def test_every_rule_has_a_listing_here_or_among_the_errata():
    tested = {rule for _, rule in LISTINGS} | set(FORBIDDEN) | {erratum.name for erratum in ERRATA}
    assert {rule.name for rule in RULES} <= tested


def test_code_that_is_never_replayed_needs_no_break_in_a_clause():
    code = f"{LOAD.format(0)}\n{LOAD.format(9)}\n"
    assert amdgl.check('.amdgcn_target "amdgcn-amd-amdhsa--gfx942:sramecc+:xnack-"\n' + code) == []


def test_where_waves_run_a_barrier_behind_a_store_is_over_a_barrier_sooner():
    stages = "ds_write_b32 v0, v1; s_barrier; s_waitcnt lgkmcnt(0); s_barrier; ds_read_b32 v2, v3"
    staggered = f"s_cbranch_vccnz late; s_barrier; late:; {stages}; s_cbranch_vccz early; s_barrier; early:"
    assert findings(stages.split("; "), "gfx942") == []
    (finding,) = findings(f"{staggered}; s_endpgm".split("; "), "gfx942")
    assert finding.rule == "lds-at-barrier"
