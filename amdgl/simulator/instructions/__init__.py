"""The instructions that the simulator knows: how each is decoded, counted and checked.

The first row whose pattern matches an instruction's canonical name decides. A decoder returns a closure
that executes the instruction on a wave.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from amdgl.simulator.decoder import Decoder
from amdgl.simulator.instructions import (
    control,
    conversions,
    copies,
    lanes,
    matrix,
    scalar,
    transfers,
    vector,
)
from amdgl.simulator.wave import Run, Step, Wave
from amdgl.simulator.worlds import follow, forbid, replay


class Row(NamedTuple):
    pattern: str
    counted_as: str
    decode: Callable[[Decoder], Run]
    run_in_doubt: Callable[[Wave, Step], Any] = replay


_steers, _addresses = forbid("a branch"), forbid("an address")
_SPACE = "(global|flat|scratch|buffer|cluster)"
_SMALL_FLOAT = r"(fp|bf)[468]"

ROWS = (
    Row(r"(s|v|ds)_nop|s_(delay_alu|clause|wait_alu|waitcnt_depctr)", "hint", control.no_effect),
    Row(r"s_set_vgpr_msb", "hint", control.set_register_banks, _steers),
    Row(
        r"s_(setprio|(buffer_)?prefetch|[di]cache_(inv|wb)|set_inst_prefetch|wakeup|ttrace|(in|de)cperflevel)\w*",
        "salu",
        control.no_effect,
    ),
    Row(r"s_wait\w+", "wait", control.wait),
    Row(r"s_barrier(_wait)?", "barrier", control.wait_at_barrier, _steers),
    Row(r"s_barrier_(signal|signal_isfirst|init|join|leave)", "salu", control.use_barrier, _steers),
    Row(r"s_c?branch\w*|s_add_pc_i64", "branch", control.branch, _steers),
    Row(r"s_(set_pc|swap_pc|call)_i64", "branch", control.jump_to_address, _steers),
    Row(r"s_get_pc_i64", "salu", control.read_program_counter),
    Row(r"s_(monitor_)?sleep(_var)?", "salu", control.sleep),
    Row(r"s_endpgm", "salu", control.end),
    Row(r"s_(trap|code_end|sethalt|illegal)", "salu", control.trap),
    Row(r"s_sendmsg", "salu", control.send_message),
    Row(r"s_getreg_b32", "salu", control.read_hardware_register),
    Row(r"s_(setreg_(imm32_)?b32|round_mode|denorm_mode)", "salu", control.write_hardware_register, _steers),
    Row(r"s_set_gpr_idx_(on|off)", "salu", control.index_registers, _steers),
    Row(r"s_(get_shader_cycles_u64|mem(real)?time|sendmsg_rtn_b64)", "salu", control.read_clock, _steers),
    Row(r"s_(buffer_)?load_[biu]\d+", "smem", transfers.scalar_load, _addresses),
    Row(r"s_\w+_(save|wr)exec_b\d\d", "salu", scalar.update_exec),
    Row(r"s_movrel[sd]_b\d\d", "salu", scalar.relative_move, _addresses),
    Row(r"s_\w+_f(16|32)(_[iu]32)?", "salu", scalar.floating),
    Row(r"s_\w+", "salu", scalar.integer),
    Row(r"v_s_\w+", "valu", scalar.floating),
    Row(r"v_wmma_\w+", "matrix", matrix.wmma),
    Row(r"v_mfma_\w+", "matrix", matrix.mfma),
    Row(r"v_read(first)?lane_b32", "valu", lanes.read_lane),
    Row(r"v_writelane_b32", "valu", lanes.write_lane),
    Row(r"v_swap_b(16|32)|v_permlane(16|32)_swap_b32", "valu", lanes.swap),
    Row(r"v_permlane\w+", "valu", lanes.permute),
    Row(r"v_movrel(s|d|sd)_b32", "valu", lanes.relative_move, _addresses),
    Row(rf"v_cvt_(?!sr|\w+_sr)\w*(_{_SMALL_FLOAT}\w*|pk_b?f16_f32)", "valu", conversions.convert),
    Row(r"v_(fma|mad)_mix\w+", "valu", vector.mixed_fma),
    Row(r"v_dot2(acc)?_\w+_b?f16", "valu", vector.float_dot),
    Row(r"v_pk_\w+", "valu", vector.packed),
    Row(r"v_\w+", "valu", vector.arithmetic),
    Row(r"ds_(b?permute|bpermute_fi|swizzle)_b32", "lds", lanes.shuffle, follow),
    Row(r"ds_atomic_(async_barrier_arrive|barrier_arrive_rtn)_b64", "lds", transfers.arrive, follow),
    Row(r"ds_load_\w+", "lds", transfers.load, follow),
    Row(r"ds_store_\w+", "lds", transfers.store, follow),
    Row(r"ds_\w+_[biuf]f?\d\d", "lds", transfers.atomic, follow),
    Row(r"tensor_(load_to|store_from)_lds(_d2)?", "tdm", copies.tensor_copy, _addresses),
    Row(r"(global|cluster)_(load_async_to|store_async_from)_lds_b\d+", "vmem", copies.async_copy, follow),
    Row(r"global_load_lds_\w+", "vmem", copies.direct_load, follow),
    Row(r"buffer_load_(?!\w*format)\w+", "vmem", copies.buffer_load, follow),
    Row(rf"{_SPACE}_load_(?!\w*(format|block|addtid))\w+", "vmem", transfers.load, follow),
    Row(rf"{_SPACE}_store_(?!\w*(format|block|addtid))\w+", "vmem", transfers.store, follow),
    Row(rf"{_SPACE}_atomic_\w+", "vmem", transfers.atomic, follow),
    Row(r"(global|buffer)_(inv|wb)\w*", "vmem", transfers.maintain_cache),
    Row(r"(global|flat)_prefetch_b8", "vmem", control.no_effect),
)


@cache
def find_row(name: str) -> Row | None:
    return next((row for row in ROWS if re.fullmatch(row.pattern, name)), None)
