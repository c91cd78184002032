"""What sets RDNA 3 and RDNA 4 apart, on hand-written assembly."""

# ruff: noqa: E501  A row of a table is one line.

import numpy as np
import pytest
from machine_code import assembly, compute, run
from numpy import float16, float32, int32, uint32, uint64

import amdgl

LANE = np.arange(32)
RESOURCE = "s_mov_b64 s[8:9], s[2:3] ; s_mov_b32 s10, 24 ; s_mov_b32 s11, {flags}"


@pytest.mark.parametrize(
    ("arch", "body", "inputs", "expected"),
    [
        ("gfx1100", "s_add_u32 s8, -1, 2 ; s_addc_u32 s9, 5, 0 ; v_dual_mov_b32 v10, s8 :: v_dual_mov_b32 v11, s9", [], uint64(6 << 32 | 1)),
        ("gfx1100", "v_mad_u64_u32 v[10:11], null, v2, v2, 1", [uint32(1 << 20)], uint64(1 << 40 | 1)),
        ("gfx1100", "v_add_nc_u16 v10, v2, 2", [uint32(0xFFFF)], uint32(0xFFFF_0001)),
        ("gfx1100", "v_dual_dot2acc_f32_f16 v4, v2, v2 :: v_dual_mov_b32 v11, v4 ; v_mov_b32 v10, v4", [uint32(0x4000_4200), float32(1)], uint64(0x3F80_0000_4160_0000)),
        ("gfx1151", "s_mov_b32 s8, 0x42000000 ; s_cvt_hi_f32_f16 s8, s8 ; s_fmamk_f32 s8, s8, 0x41200000, s8 ; v_mov_b32 v10, s8", [], float32(33)),
        ("gfx1201", "v_cvt_pk_fp8_f32 v10.h, v2, v4", [float32(1), float32(2)], uint32(0x4038_FFFF)),
    ],
)  # fmt: skip
def test_arithmetic(arch, body, inputs, expected):
    assert compute(body, *inputs, arch=arch, dtype=expected.dtype)[0].tobytes() == expected.tobytes()


def wmma(arch, instruction, a, b, c):
    """Each operand has a row for each lane. They start at v8, v16 and v24, and the last one comes back."""
    registers = np.zeros((3, 32, 32), np.uint8)
    for rows, operand in zip(registers, (a, b, c)):
        rows[:, : operand[0].nbytes] = np.ascontiguousarray(operand).view(np.uint8)
    pieces = [
        (f"v[{8 + 4 * n}:{11 + 4 * n}]", f"s[2:3] offset:{n // 2 * 1024 + n % 2 * 16}") for n in range(6)
    ]
    loads = [f"global_load_b128 {data}, v1, {address}" for data, address in pieces]
    stores = [f"global_store_b128 v1, {data}, {address}" for data, address in pieces[4:]]
    lines = ["v_lshlrev_b32 v1, 5, v0", *loads, "s_waitcnt 0", instruction, *stores]
    run("\n".join(lines), registers, arch=arch)
    return registers[2].view(c.dtype)


A, B, C = np.random.default_rng(0).integers(-7, 8, (3, 16, 16))


def every_other_row(matrix):
    return matrix[2 * np.arange(8) + LANE[:, None] // 16, LANE[:, None] % 16]


def test_rdna3_wmma_has_its_inputs_twice():
    instruction = "v_wmma_f32_16x16x16_f16 v[24:31], v[8:15], v[16:23], v[24:31]"
    a, b, c = A[LANE % 16].astype(float16), B.T[LANE % 16].astype(float16), every_other_row(C).astype(float32)
    np.testing.assert_array_equal(wmma("gfx1100", instruction, a, b, c), every_other_row(A @ B + C))
    b[31, 15] += 1
    with pytest.raises(amdgl.SimulationError, match="different Bs in its two halves"):
        wmma("gfx1100", instruction, a, b, c)


def test_rdna3_wmma_keeps_a_short_result_in_one_half():
    instruction = "v_wmma_f16_16x16x16_f16 v[24:31], v[8:15], v[16:23], v[24:31] op_sel:[0,0,1]"
    c = np.full((32, 16), 5, float16)
    c[:, 1::2] = every_other_row(C)
    result = wmma("gfx1100", instruction, A[LANE % 16].astype(float16), B.T[LANE % 16].astype(float16), c)
    np.testing.assert_array_equal(result[:, 1::2], every_other_row(A @ B + C))
    assert (result[:, ::2] == 5).all()


def test_rdna4_wmma_of_nibbles():
    def dealt(matrix):
        return matrix[8 * (LANE[:, None] // 16) + np.arange(8), LANE[:, None] % 16]

    a, b = ((each[:, ::2] & 15 | each[:, 1::2] << 4).astype(np.uint8) for each in (dealt(A.T), dealt(B)))
    instruction = "v_wmma_i32_16x16x16_iu4 v[24:31], v8, v16, v[24:31] neg_lo:[1,0,0]"
    result = wmma("gfx1201", instruction, a, b, dealt(C).astype(int32))
    np.testing.assert_array_equal(result, dealt(A @ (B & 15) + C))


def test_the_scalar_offset_counts_against_a_buffers_size():
    data = np.zeros(32, uint32)
    body = f"{RESOURCE} ; s_mov_b32 s12, 8 ; v_lshlrev_b32 v1, 2, v0 ; buffer_store_b32 v0, v1, s[8:11], s12 offen"
    run(body.format(flags=0x31027000), data, arch="gfx1201")
    assert data.tolist() == [0, 0, 0, 1, 2, 3] + [0] * 26
    with pytest.raises(amdgl.SimulationError, match="not a raw buffer"):
        run(body.format(flags=0x27000), data, arch="gfx1201")


def races(body, *, arch="gfx1100", **options):
    data, flag = np.zeros(32, uint32), np.zeros(1, uint32)
    try:
        run(
            f"v_lshlrev_b32 v1, 2, v0 ; v_mov_b32 v8, 0 ; v_mov_b32 v9, 1\n{body}",
            data,
            flag,
            arch=arch,
            **options,
        )
    except amdgl.HazardError as report:
        assert report.kind == "race"
        return True
    return False


def test_rdna3_counts_stores_apart_from_loads():
    body = "global_load_b32 v2, v1, s[2:3] ; global_{} ; s_waitcnt {} ; v_mov_b32 v4, v2"
    assert not races(body.format("load_b32 v3, v1, s[2:3]", 1 << 10 | 0x3F7))
    assert races(body.format("load_b32 v3, v1, s[2:3]", 2 << 10))
    assert races(body.format("store_b32 v1, v0, s[2:3]", "vmcnt(1)"))


def test_one_half_may_be_stored_while_the_other_loads():
    body = "global_load_d16_b16 v2, v1, s[2:3] ; global_load_d16_hi_b16 v2, v1, s[2:3] ; s_waitcnt vmcnt({}) ; {}"
    assert not races(body.format(1, "ds_store_b16 v1, v2"))
    assert races(body.format(2, "ds_store_b16 v1, v2"))
    for use in ("ds_store_b16_d16_hi v1, v2", "ds_store_b32 v1, v2", "v_mov_b16 v3.l, v2.l"):
        assert races(body.format(1, use))


@pytest.mark.parametrize(
    ("arch", "returning", "release", "acquire", "local_acquire"),
    [
        ("gfx1100", "glc", "s_waitcnt_vscnt null, 0", "buffer_gl1_inv ; buffer_gl0_inv", "buffer_gl0_inv"),
        ("gfx1201", "th:TH_ATOMIC_RETURN", "s_wait_storecnt 0", "global_inv scope:SCOPE_DEV", "global_inv scope:SCOPE_SE"),
    ],
)  # fmt: skip
def test_a_release_is_a_wait_for_stores(arch, returning, release, acquire, local_acquire):
    lock = f"""s_mov_b32 exec_lo, 1 ; .Lspin: ; global_atomic_swap_b32 v4, v8, v9, s[4:5] {returning}
    s_waitcnt 0 ; v_cmp_ne_u32 vcc_lo, 0, v4 ; s_cbranch_vccnz .Lspin ; {{}}
    global_load_b32 v3, v1, s[2:3] ; s_waitcnt 0 ; v_add_nc_u32 v3, 1, v3 ; global_store_b32 v1, v3, s[2:3]
    {{}} ; global_atomic_swap_b32 v8, v8, s[4:5]"""
    assert not races(lock.format(acquire, release), arch=arch, grid=2)
    assert races(lock.format(acquire, "s_nop 0"), arch=arch, grid=2)
    assert races(lock.format(local_acquire, release), arch=arch, grid=2)


@pytest.mark.parametrize(
    ("arch", "wait", "barrier", "invalidate"),
    [
        ("gfx1100", "s_waitcnt_vscnt null, 0", "s_barrier", "buffer_gl0_inv"),
        ("gfx1201", "s_wait_storecnt 0", "s_barrier_signal -1 ; s_barrier_wait -1", "global_inv scope:SCOPE_SE"),
    ],
)  # fmt: skip
def test_waves_may_have_different_caches(arch, wait, barrier, invalidate):
    def exchange(*between, shares_cache=False):
        store = "v_lshlrev_b32 v1, 2, v0 ; v_xor_b32 v2, 128, v1 ; global_store_b32 v1, v0, s[2:3]"
        text = assembly("\n".join([store, *between, "global_load_b32 v3, v2, s[2:3]"]), arch)
        mode = f".amdhsa_workgroup_processor_mode {int(not shares_cache)}\n.end_amdhsa_kernel"
        kernel = amdgl.load_kernel(text.replace(".end_amdhsa_kernel", mode), num_warps=2)
        amdgl.simulate(kernel, 1, np.zeros(64, uint32))

    exchange(wait, barrier, invalidate)
    exchange(barrier, shares_cache=True)
    with pytest.raises(amdgl.HazardError, match=r"store of k.py:1 \(wave .\) is in flight; no wait"):
        exchange(barrier, invalidate)
    with pytest.raises(amdgl.HazardError, match=r"has not invalidated since the global store of k.py:1"):
        exchange(wait, barrier)


def test_a_call_may_extend_the_sign_of_its_address_first():
    body = """s_getpc_b64 s[8:9] ; s_wait_alu 0xfffe ; s_sext_i32_i16 s9, s9 ; s_add_co_u32 s8, s8, f@rel32@lo+12
    s_wait_alu 0xfffe ; s_add_co_ci_u32 s9, s9, f@rel32@hi+24 ; s_swappc_b64 s[30:31], s[8:9] ; s_branch .Lend
    f: ; v_mov_b32 v10, 7 ; s_setpc_b64 s[30:31] ; .Lend:"""
    assert compute(body, arch="gfx1201")[0] == 7


def test_a_wave_that_gives_up_its_registers_must_end():
    run("s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)", arch="gfx1100")
    with pytest.raises(amdgl.SimulationError, match="gives up its vector registers"):
        run("s_sendmsg sendmsg(MSG_DEALLOC_VGPRS) ; v_mov_b32 v1, 0", arch="gfx1100")


def test_waves_of_64_lanes_are_refused():
    text = assembly("s_nop 0", "gfx1100").replace(
        "    .cluster_dims:", "    .wavefront_size: 64\n    .cluster_dims:"
    )
    with pytest.raises(amdgl.SimulationError, match="waves of 64 lanes"):
        amdgl.load_kernel(text)


@pytest.mark.parametrize(("arch", "cycles"), [("gfx1100", 32), ("gfx1201", 16)])
def test_no_vector_instruction_runs_beside_a_wmma(arch, cycles):
    inputs = "v[8:15]" if arch == "gfx1100" else "v[8:11]"
    pair = f"v_wmma_f32_16x16x16_f16 v[24:31], {inputs}, {inputs}, 0 ; v_mov_b32 v1, 0"
    short, long = (run("\n".join([pair] * count), arch=arch, timing=True).profile for count in (1, 11))
    assert long.workgroup_cycles - short.workgroup_cycles == 10 * (cycles + 1)
    assert not long.is_validated
