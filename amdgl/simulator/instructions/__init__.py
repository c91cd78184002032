"""The instructions that the simulator knows: how each is decoded, counted and checked.

The first row whose pattern matches an instruction's canonical name decides. Its function is called once for
each form of the instruction, and what it does to values and records becomes the handler for that form.
"""

import re
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from amdgl.simulator.decoder import Decoder
from amdgl.simulator.instructions import (
    control,
    conversions,
    copies,
    lanes,
    matrix,
    scalar,
    tensors,
    transfers,
    vector,
)

REPLAY, ITSELF = "replay", "itself"
_steers, _addresses = "a branch", "an address"


class Row(NamedTuple):
    pattern: str
    counted_as: str
    execute: Callable[[Decoder], None]
    taint: str = REPLAY
    """Arithmetic is replayed in each shadow run, and a memory instruction tells its addresses from its data
    itself. Any other takes no tainted input, and this says what it would affect."""
    sees_operands: bool = True
    """If not, one handler serves all operands and modifiers, which only its parameters may depend on."""
    falls_through: bool = True
    """Whether the next instruction is sure to follow, in the same mode."""


_hint = partial(Row, execute=control.no_effect, taint=ITSELF, sees_operands=False)
_turn = partial(Row, taint=_steers, falls_through=False)
_SPACE = "(global|flat|scratch|buffer|cluster)"
_SMALL_FLOAT = r"(fp|bf)[468]"

ROWS = (
    _hint(r"(s|v|ds)_nop|s_(delay_alu|clause|wait_alu|waitcnt_depctr)", "hint"),
    _turn(r"s_set_vgpr_msb", "hint", control.set_register_banks),
    Row(r"s_ttracedata", "salu", control.mark, _addresses),
    _hint(
        r"s_(setprio|(buffer_)?prefetch|([di]cache|gl1)_(inv|wb)|set_inst_prefetch|wakeup|ttrace|(in|de)cperflevel)\w*",
        "salu",
    ),
    Row(r"s_wait\w+", "wait", control.wait, ITSELF, sees_operands=False),
    Row(r"s_barrier(_wait)?", "barrier", control.wait_at_barrier, _steers),
    Row(r"s_barrier_(signal|signal_isfirst|init|join|leave)", "salu", control.use_barrier, _steers),
    _turn(r"s_c?branch\w*", "branch", control.branch),
    _turn(r"s_(add_pc|set_pc|swap_pc|call)_i64", "branch", control.jump_to_address),
    Row(r"s_get_pc_i64", "salu", control.read_program_counter),
    Row(r"s_(monitor_)?sleep(_var)?", "salu", control.sleep, ITSELF, sees_operands=False),
    _turn(r"s_endpgm", "salu", control.end),
    _turn(r"s_(trap|code_end|sethalt|illegal)", "salu", control.trap),
    Row(r"s_sendmsg", "salu", control.send_message),
    Row(r"s_getreg_b32", "salu", control.read_hardware_register),
    _turn(r"s_(setreg_(imm32_)?b32|round_mode|denorm_mode)", "salu", control.write_hardware_register),
    _turn(r"s_set_gpr_idx_(on|off)", "salu", control.index_registers),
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
    Row(r"v_pk_\w+", "valu", vector.packed),
    Row(r"v_\w+", "valu", vector.arithmetic),
    Row(r"ds_(b?permute|bpermute_fi|swizzle)_b32", "lds", lanes.shuffle, ITSELF),
    Row(r"ds_atomic_(async_barrier_arrive|barrier_arrive_rtn)_b64", "lds", transfers.arrive, ITSELF),
    Row(r"ds_load_\w+", "lds", transfers.load, ITSELF),
    Row(r"ds_store_\w+", "lds", transfers.store, ITSELF),
    Row(r"ds_\w+_[biuf]f?\d\d", "lds", transfers.atomic, ITSELF),
    Row(r"tensor_(load_to|store_from)_lds(_d2)?", "tdm", tensors.tensor_copy, _addresses),
    Row(r"(global|cluster)_(load_async_to|store_async_from)_lds_b\d+", "vmem", copies.async_copy, ITSELF),
    Row(r"global_load_lds_\w+", "vmem", copies.direct_load, ITSELF),
    Row(r"buffer_load_(?!\w*format)\w+", "vmem", copies.buffer_load, ITSELF),
    Row(rf"{_SPACE}_load_(?!\w*(format|block|addtid))\w+", "vmem", transfers.load, ITSELF),
    Row(rf"{_SPACE}_store_(?!\w*(format|block|addtid))\w+", "vmem", transfers.store, ITSELF),
    Row(rf"{_SPACE}_atomic_\w+", "vmem", transfers.atomic, ITSELF),
    Row(r"(global|buffer)_(inv|wb|gl[01]_inv)\w*", "vmem", transfers.maintain_cache, ITSELF),
    _hint(r"(global|flat)_prefetch_b8", "vmem"),
)


@cache
def find_row(name: str) -> Row | None:
    return next((row for row in ROWS if re.fullmatch(row.pattern, name)), None)
