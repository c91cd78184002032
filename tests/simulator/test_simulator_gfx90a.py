"""What sets gfx90a apart from the later chips of its family."""

import ml_dtypes
import numpy as np
import pytest
from machine_code import compute, run

import amdgl

ARCH = "gfx90a"
TINY_F16 = np.full(4, 2.0**-20, np.float16)


def packed(value, dtype):
    return np.full(4, value, dtype).view(np.uint64)


@pytest.mark.parametrize(
    ("body", "left", "right", "kept"),
    [
        ("v_mfma_f32_16x16x16{}f16 v[8:11], v[2:3], v[4:5], 0", TINY_F16, packed(1, np.float16), 2.0**-16),
        ("v_dot2_f32_f16 v10, v2, v4, 0", TINY_F16, packed(1, np.float16), 2.0**-19),
    ],
)
def test_a_dot_flushes_16_bit_denormals(body, left, right, kept):
    inputs = left.view(np.uint64), right
    assert compute(body.format(""), *inputs, arch=ARCH, dtype=np.float32)[0] == 0
    assert compute(body.format("_"), *inputs, arch="gfx942", dtype=np.float32)[0] == kept


def test_an_f32_mfma_keeps_denormals_and_finds_its_blocks():
    left, right = np.arange(64, dtype=np.float32), np.float32(2.0**-140)
    result = compute("v_mfma_f32_4x4x1f32 v[8:11], v2, v4, 0", left, right, arch=ARCH, dtype=np.float32)
    np.testing.assert_array_equal(result, np.repeat(left[2::4], 4) * right)  # v10 is row 2 of each block.


@pytest.mark.parametrize(
    ("body", "depth"),
    [
        ("v_mfma_f32_16x16x16bf16_1k v[8:11], v[2:3], v[4:5], 0", 16),
        ("v_mfma_f32_16x16x8bf16 v[8:11], v2, v4, 0", 8),
    ],
)
def test_both_bf16_mfmas(body, depth):
    inputs = packed(2, ml_dtypes.bfloat16), packed(3, ml_dtypes.bfloat16)
    assert compute(body, *inputs, arch=ARCH, dtype=np.float32)[0] == 6 * depth


def test_a_mad_rounds_its_product():
    inputs = np.float32(1 + 2.0**-12), np.float32(-1)
    assert compute("v_mad_f32 v10, v2, v2, v4", *inputs, arch=ARCH, dtype=np.float32)[0] == 2.0**-11


PRIVATE = "s_mov_b32 s8, 0 ; s_mov_b32 s9, 0x80000000 ; s_mov_b32 s10, -1 ; s_mov_b32 s11, 0xea4fac"


def test_a_scalar_offset_into_scratch_counts_all_lanes():
    body = f"""{PRIVATE} ; s_mov_b32 s12, 512 ; buffer_store_dword v2, off, s[8:11], s12 offset:4
    v_mov_b32 v5, 12 ; buffer_load_dword v10, v5, s[8:11], 0 offen ; s_waitcnt vmcnt(0)"""
    values = np.arange(64, dtype=np.uint32)
    np.testing.assert_array_equal(compute(body, values, arch=ARCH), values)
    with pytest.raises(amdgl.HazardError, match="4 bytes of scratch at 64; a lane has 64"):
        run(f"{PRIVATE} ; buffer_store_dword v0, off, s[8:11], 0 offset:64", arch=ARCH)


def relay(release="s_waitcnt vmcnt(0)", acquire="buffer_wbinvl1_vol"):
    """Each program waits until the flag has its number, adds to the data, and stores the next number."""
    body = f"""v_lshlrev_b32 v1, 2, v0 ; v_mov_b32 v8, 0 ; v_add_u32 v9, s6, 1
    .Lspin: ; global_load_dword v4, v8, s[4:5] glc ; s_waitcnt vmcnt(0)
    v_cmp_ne_u32 vcc, s6, v4 ; s_cbranch_vccnz .Lspin ; {acquire}
    global_load_dword v3, v1, s[2:3] ; s_waitcnt vmcnt(0) ; v_add_u32 v3, v9, v3
    global_store_dword v1, v3, s[2:3] ; {release} ; global_store_dword v8, v9, s[4:5]"""
    data = np.zeros(64, np.uint32)
    run(body, data, np.zeros(1, np.uint32), arch=ARCH, grid=3)
    return data[0]


def test_a_plain_store_after_a_wait_releases():
    assert relay() == 1 + 2 + 3
    for lacking in ("release", "acquire"):
        with pytest.raises(amdgl.HazardError, match=r"race: .* of argument 1"):
            relay(**{lacking: "s_nop 0"})
