"""Instructions and counts, on hand-written assembly."""

# ruff: noqa: E501  A row of a table is one line.

import math
import pickle

import ml_dtypes
import numpy as np
import pytest
from machine_code import compute, run
from numpy import float16, float32, float64, int32, int64, uint16, uint32, uint64

import amdgl
from amdgl.diagnostics import Location

LANE = np.arange(64, dtype=uint32)
KEPT = 0xFFFF0000
"""The result register starts as all ones."""


@pytest.mark.parametrize(
    ("body", "inputs", "expected"),
    [
        ("v_sub_nc_u32 v10, v2, v4 clamp", [uint32(1), uint32(2)], uint32(0)),
        ("v_add_nc_i32 v10, v2, v4 clamp", [int32(2**31 - 1), int32(5)], int32(2**31 - 1)),
        ("v_mul_hi_i32 v10, v2, v4", [int32(-(2**30)), int32(16)], int32(-4)),
        ("v_bfe_i32 v10, v2, 4, 4", [uint32(0xE0)], int32(-2)),
        ("v_perm_b32 v10, v2, v4, 0x0d0c0701", [uint32(0xAA000000), uint32(0xBB00)], uint32(0xFF00AABB)),
        ("v_bitop3_b32 v10, v2, v4, v6 bitop3:0x6c", [uint32(0xF0), uint32(0xCC), uint32(0xAA)], uint32(0x6C)),
        ("v_mad_nc_i64_i32 v[10:11], v2, v4, v[6:7]", [int32(-3), int32(2**30), int64(1)], int64(1 - 3 * 2**30)),
        ("v_clz_i32_u32 v10, v2", [uint32(0)], int32(-1)),
        ("v_alignbit_b32 v10, v2, v4, v6.l", [uint32(1), uint32(0), uint32(4)], uint32(1 << 28)),
        ("v_add_f16 v10.l, v2.h, 1.0", [uint32(0x4000_0000)], uint32(KEPT | 0x4200)),
        ("v_pk_mul_f16 v10, v2, v2 op_sel:[1,0] neg_hi:[1,0]", [uint32(0x4000_4200)], uint32(0xC400_4600)),
        ("v_pk_add_bf16 v10, v2, 1.0 op_sel_hi:[1,0]", [uint32(0x4000_4000)], uint32(0x4000_4000)),
        ("v_fma_mix_f32 v10, -|v2|, v4, 1.0 op_sel_hi:[1,0,0]", [float16(-2), float32(3)], float32(-5)),
        ("v_fma_f32 v10, v2, v2, v4", [float32(1 + 2**-12), float32(2**-80)], float32(1 + 2**-11 + 2**-23)),
        ("v_fma_f32 v10, v2, v4, v6", [float32(2**-75 + 2**-98), float32(2**-75 - 2**-98), float32(2**-127 + 2**-149)], float32(2**-127 + 2**-149)),
        ("v_fma_f32 v10, |v2 /*v2*/|, v4 /*v4*/, -|v2 /*v2*/|", [float32(-2), float32(3)], float32(4)),
        ("v_fma_f32 v10, v2, v2, v4", [float32(1 + 2**-12), float32(0)], float32(1 + 2**-11)),
        ("v_fma_dx9_zero_f32 v10, 0, v2, 2.0", [float32(np.inf)], float32(2)),
        ("v_perm_b32 v10, v2, v4, 0x0b0a0908", [uint32(0x8000_0000), uint32(0x8000)], uint32(0xFF00_00FF)),
        ("v_bfrev_b32 v10, v2", [uint32(0x0103)], uint32(0xC080_0000)),
        ("v_bfe_u32 v10, v2, 36, 8", [uint32(0xFABC)], uint32(0xAB)),
        ("v_lerp_u8 v10, v2, v4, 1", [uint32(0xFF00_0101), uint32(0xFF00_0202)], uint32(0xFF00_0102)),
        ("v_msad_u8 v10, v2, v4, 1", [uint32(0x0905), uint32(0x0007)], uint32(3)),
        ("v_sad_hi_u8 v10, v2, v4, 1", [uint32(0x0905), uint32(0x0007)], uint32(11 << 16 | 1)),
        ("v_cvt_pk_u8_f32 v10, v2, 1, v4", [float32(300), uint32(0x1234_5678)], uint32(0x1234_FF78)),
        ("v_cvt_pk_norm_i16_f32 v10, v2, -2.0", [float32(0.25)], uint32(0x8001_2000)),
        ("s_wqm_b32 s8, 0x201 ; s_quadmask_b32 s9, 0x201 ; v_mov_b64 v[10:11], s[8:9]", [], uint64(5 << 32 | 0xF0F)),
        ("v_fma_f64 v[10:11], v[2:3], v[2:3], -1.0", [float64(1 + 2**-30)], float64(2**-29 + 2**-60)),
        ("v_mul_f64 v[10:11], 0x40240000, v[2:3]", [float64(0.5)], float64(5)),
        ("v_trig_preop_f64 v[10:11], v[2:3], 0", [float64(1)], np.nextafter(2 / math.pi, 0)),
        ("v_min_num_f32 v10, v2, v4", [float32(0), float32(-0.0)], float32(-0.0)),
        ("v_max_num_f32 v10, v2, v4", [float32(np.nan), float32(2)], float32(2)),
        ("v_cvt_i32_f32 v10, v2", [float32(1e20)], int32(2**31 - 1)),
        ("v_cvt_pk_rtz_f16_f32 v10, v2, v4", [float32(1e6), float32(1.9999)], uint32(0x3FFF_7BFF)),
        ("v_cvt_pk_fp8_f32 v10, v2, v4 op_sel:[0,0,1]", [float32(1), float32(1e3)], uint32(0x7F38_FFFF)),
        ("v_cvt_f32_bf8 v10, v2 byte_sel:2", [uint32(0x00C0_0000)], float32(-2)),
        ("s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 23, 1), 1 ; v_cvt_f16_f32 v10, v2", [float32(1e6)], float16(65504)),
        ("v_dual_mov_b32 v2, v4 :: v_dual_add_nc_u32 v10, v2, v4", [uint32(1), uint32(10)], uint32(11)),
        ("s_mov_b32 s8, -1 ; s_add_co_u32 s8, s8, 2 ; s_add_co_ci_u32 s9, 5, 0 ; v_mov_b64 v[10:11], s[8:9]", [], uint64(6 << 32 | 1)),
        ("s_bfe_i32 s8, 0x80, 0x40004 ; s_cvt_f32_i32 s8, s8 ; v_mov_b32 v10, s8", [], float32(-8)),
    ],
)  # fmt: skip
def test_gfx1250_arithmetic(body, inputs, expected):
    assert compute(body, *inputs, dtype=expected.dtype)[0].tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("arch", "body", "inputs", "expected"),
    [
        ("gfx942", "v_add_u16 v10, v2, v4", [uint32(0xFFFF), uint32(2)], uint32(1)),
        ("gfx942", "s_ff0_i32_b32 s8, 7 ; s_ff0_i32_b32 s9, -1 ; v_mov_b64 v[10:11], s[8:9]", [], uint64(0xFFFF_FFFF_0000_0003)),
        ("gfx942", "s_mov_b32 s8, 5 ; s_getreg_b32 s8, hwreg(4, 8, 8) ; v_mov_b32 v10, s8", [], uint32(0)),
        ("gfx942", "v_fma_f16 v10, v2, v2, v2", [float16(1)], uint32(KEPT | 0x4000)),
        ("gfx942", "v_add_u32_sdwa v10, sext(v2), v4 dst_sel:WORD_1 dst_unused:UNUSED_PAD src0_sel:BYTE_1 src1_sel:DWORD", [uint32(0xFF00), uint32(5)], uint32(4 << 16)),
        ("gfx942", "v_add_co_u32 v10, vcc, v2, v2 ; v_addc_co_u32 v11, vcc, 0, v3, vcc", [uint64(2**31)], uint64(2**32)),
        ("gfx942", "v_cvt_f32_fp8 v10, v2", [uint32(0x40)], float32(1)),
        ("gfx950", "v_cvt_f32_fp8 v10, v2", [uint32(0x40)], float32(2)),
        ("gfx950", "v_cvt_scalef32_pk_f16_fp4 v10, v2, 4.0 op_sel:[1,0,0]", [uint32(0xA200)], uint32(0xC400_4400)),
        ("gfx942", "s_set_gpr_idx_on 2, gpr_idx(SRC0) ; v_mov_b32 v10, v2 ; s_set_gpr_idx_off", [uint32(1), uint32(9)], uint32(9)),
    ],
)  # fmt: skip
def test_gfx9_arithmetic(arch, body, inputs, expected):
    assert compute(body, *inputs, arch=arch, dtype=expected.dtype)[0].tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("arch", "body", "expected"),
    [
        ("gfx1250", "v_mov_b32_dpp v10, v0 row_shr:1", np.where(LANE % 16, LANE - 1, 2**32 - 1)),
        ("gfx1250", "v_mov_b32_dpp v10, v0 row_shr:1 bound_ctrl:1", np.where(LANE % 16, LANE - 1, 0)),
        ("gfx1250", "v_mov_b32_dpp v10, v0 dpp8:[7,6,5,4,3,2,1,0]", LANE ^ 7),
        ("gfx1250", "v_permlanex16_b32 v10, v0, 0x76543210, 0xfedcba98", LANE ^ 16),
        ("gfx1250", "ds_swizzle_b32 v10, v0 offset:swizzle(SWAP,4) ; s_wait_dscnt 0", LANE ^ 4),
        ("gfx1250", "s_mov_b32 exec_lo, 5 ; v_mov_b32 v10, 0 ; s_mov_b32 exec_lo, -1", np.where(LANE & 29, 2**32 - 1, 0)),
        ("gfx942", "v_mov_b32_dpp v10, v0 row_bcast:15 row_mask:0xa", np.where(LANE & 16, LANE // 16 * 16 - 1, 2**32 - 1)),
        ("gfx942", 'ds_swizzle_b32 v10, v0 offset:swizzle(BITMASK_PERM,"0p1ip") ; s_waitcnt lgkmcnt(0)', LANE & 43 ^ 6),
        ("gfx942", "v_mbcnt_lo_u32_b32 v10, -1, 0 ; v_mbcnt_hi_u32_b32 v10, -1, v10", LANE),
        ("gfx950", "v_mov_b32 v10, 0 ; v_permlane32_swap_b32 v10, v0", np.where(LANE < 32, 0, LANE - 32)),
    ],
)  # fmt: skip
def test_lanes(arch, body, expected):
    result = compute(body, arch=arch)
    assert result.tolist() == expected[: len(result)].tolist()


def test_llvms_division_sequence_is_exact():
    sequence = """
        v_div_scale_f32 v12, null, v4, v4, v2 ; v_div_scale_f32 v13, vcc_lo, v2, v4, v2 ; v_rcp_f32 v14, v12
        v_fma_f32 v15, -v12, v14, 1.0 ; v_fmac_f32 v14, v15, v14 ; v_mul_f32 v15, v13, v14
        v_fma_f32 v16, -v12, v15, v13 ; v_fmac_f32 v15, v16, v14 ; v_fma_f32 v12, -v12, v15, v13
        v_div_fmas_f32 v12, v12, v14, v15 ; v_div_fixup_f32 v10, v12, v4, v2"""
    rng = np.random.default_rng(0)
    for _ in range(40):
        top, bottom = rng.integers(0, 2**32, (2, 32), uint32).view(float32)
        top[:3], bottom[2:5] = (0, np.inf, 1e-42), (1e-41, 0, 3e38)
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(compute(sequence, top, bottom, dtype=float32), top / bottom)


def test_mfma_with_sixteen_blocks():
    left, right = np.random.default_rng(0).integers(-4, 5, (2, 64)).astype(float32)
    body = "v_mfma_f32_4x4x1_16b_f32 v[8:11], v2, v4, 1.0 cbsz:4 abid:3"
    result = compute(body, left, right, arch="gfx942", dtype=float32)
    np.testing.assert_array_equal(result, left[3 * 4 + 2] * right + 1)  # v10 is row 2, and A that of block 3.


def test_a_matrix_result_may_overlap_a_part_of_its_addend():
    addend = " ; ".join(f"v_cvt_f32_u32 v{6 + index}, {index + 1}" for index in range(4))
    body = f"{addend} ; v_mov_b32 v2, 0 ; v_mfma_f32_16x16x4_f32 v[8:11], v2, v2, v[6:9]"
    assert compute(body, arch="gfx942", dtype=float32)[0] == 3


def test_register_banks():
    data = np.zeros(32, uint32)
    body = """v_mov_b32 v2, 1 ; s_set_vgpr_msb 0x40 ; v_mov_b32 v2, 10
    s_set_vgpr_msb 0x4001 ; v_add_nc_u32 v3, v2, v2
    s_set_vgpr_msb 0x100 ; global_store_b32 v0, v3, s[2:3] scale_offset"""
    run(body, data, registers=300)
    assert data.tolist() == [11] * 32
    with pytest.raises(amdgl.SimulationError, match="beyond those that the kernel allocates"):
        run(body, data, registers=256)


def test_wmma_scales_ignore_register_banks():
    data = np.zeros(32, float32)
    ones = " ; ".join(f"v_mov_b32 v{register}, 0x22222222" for register in range(8))
    body = f"""v_mov_b32 v1, 0x80808080 ; s_set_vgpr_msb 0x40 ; {ones} ; s_set_vgpr_msb 0x4005
    v_wmma_scale_f32_16x16x128_f8f6f4 v[8:15], v[0:7], v[0:7], 0, v1, v1 matrix_a_fmt:MATRIX_FMT_FP4 matrix_b_fmt:MATRIX_FMT_FP4
    s_set_vgpr_msb 0x500 ; global_store_b32 v0, v8, s[2:3] scale_offset"""
    run(body, data, registers=300)
    assert data.tolist() == [128 * 2 * 2] * 32


def test_atomics_of_one_wave_take_effect_in_lane_order():
    data = np.zeros(34, uint32)
    body = """v_and_b32 v1, 1, v0 ; v_mov_b32 v2, 1
    global_atomic_add_u32 v3, v1, v2, s[2:3] scale_offset th:TH_ATOMIC_RETURN ; s_wait_loadcnt 0
    global_store_b32 v0, v3, s[2:3] offset:8 scale_offset"""
    run(body, data)
    assert data.tolist() == [16, 16, *(LANE[:32] // 2)]


def test_packed_bf16_atomic():
    data = np.zeros(2, ml_dtypes.bfloat16)
    run("v_mov_b32 v1, 0 ; v_mov_b32 v2, 0x40003f80 ; global_atomic_pk_add_bf16 v1, v2, s[2:3]", data)
    assert data.astype(float32).tolist() == [32, 64]


def test_a_buffers_size_cuts_an_access_by_dwords():
    data = np.arange(1, 257, dtype=uint32)
    body = """s_mov_b64 s[8:9], s[2:3] ; s_mov_b32 s10, 24 ; s_mov_b32 s11, 0x27000 ; v_lshlrev_b32 v1, 4, v0
    buffer_load_dwordx4 v[4:7], v1, s[8:11], 0 offen ; s_waitcnt vmcnt(0) ; global_store_dwordx4 v1, v[4:7], s[2:3]"""
    run(body, data, arch="gfx942")
    assert data.tolist() == [1, 2, 3, 4, 5, 6] + [0] * 250


def test_flat_accesses_reach_lds():
    data = np.zeros(32, uint16)
    body = """v_mov_b64 v[2:3], src_shared_base ; v_lshlrev_b32 v2, 1, v0 ; flat_store_b16 v[2:3], v0
    s_wait_storecnt_dscnt 0 ; ds_load_u16 v4, v2 ; s_wait_dscnt 0 ; global_store_b16 v2, v4, s[2:3]"""
    run(body, data)
    assert data.tolist() == list(range(32))


@pytest.mark.parametrize(
    ("arch", "load", "stride", "cycles"),
    [
        ("gfx1250", "ds_load_b32 v2", 4, 0),
        ("gfx1250", "ds_load_b32 v2", 0, 0),
        ("gfx1250", "ds_load_b32 v2", 256, 31),
        ("gfx1250", "ds_load_b128 v[2:5]", 32, 2),
        ("gfx1201", "ds_load_b32 v2", 8, 1),
        ("gfx1100", "ds_load_b128 v[2:5]", 32, 4),
        ("gfx942", "ds_read_b32 v2", 8, 2),
        ("gfx942", "ds_read_b64 v[2:3]", 16, 4),
        ("gfx950", "ds_read_b64 v[2:3]", 16, 2),
    ],
)
def test_bank_conflicts(arch, load, stride, cycles):
    counts = run(f"v_mul_lo_u32 v1, v0, {stride}\n{load}, v1", arch=arch, shared=8192, grid=3)
    assert dict(counts.conflicts_by_line) == ({Location("k.py", 2): 3 * cycles} if cycles else {})


def test_counts():
    body = "v_lshlrev_b32_e32 v1, 2, v0 ; s_nop 0 ; s_barrier_signal -1 ; s_barrier_wait -1 ; global_store_b16 v1, v0, s[2:3]"
    counts = run(body, np.zeros(64, uint32), warps=2, grid=(2, 1, 3))
    assert counts.by_class == {"valu": 12, "hint": 12, "salu": 24, "barrier": 12, "vmem": 12}
    assert (counts.instructions, counts.barriers, counts.by_mnemonic["v_lshlrev_b32"]) == (60, 12, 12)
    assert (counts.global_bytes_read, counts.global_bytes_written) == (0, 12 * 64)
    assert pickle.loads(pickle.dumps(counts)) == counts


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("v_cubeid_f32 v0, v1, v2, v3", "does not know the instruction v_cubeid_f32"),
        ("image_load v0, v0, s[0:7]", "does not know the instruction image_load"),
        ("v_add_f32 v0, v1", "cannot run v_add_f32 with these operands"),
        ("s_round_mode 1 ; v_add_f32 v0, v0, v0", "directed rounding"),
        ("s_branch .Lnowhere", "label that the code does not define"),
        ("s_trap 2", "wave 0 traps"),
        (".Lloop: ; s_add_co_u32 s8, s8, 1 ; s_branch .Lloop", "still running after 1000 instructions"),
    ],
)
def test_what_cannot_run_is_a_located_error(body, message):
    with pytest.raises(amdgl.SimulationError, match=message) as caught:
        run(body, limit=1000)
    assert caught.value.location.file == "k.py"
