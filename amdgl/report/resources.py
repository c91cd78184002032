"""What a kernel takes of a compute unit: LDS and registers, and so how many workgroups fit at once."""

from typing import Any

from xdsl.ir import Operation

from amdgl.analysis.lds.allocation import allocate
from amdgl.diagnostics import Location, counted
from amdgl.dialects import scf, tt, ttg
from amdgl.dialects.queries import element_type, function_of, shape_of, target_of
from amdgl.dialects.types import MemDescType
from amdgl.machine import read_assembly
from amdgl.report.model import Buffer, LdsMap, Occupancy, Registers
from amdgl.report.sources import place_of
from amdgl.runtime.kernel import Kernel
from amdgl.targets import Target, find_target


def describe_tile(of: MemDescType) -> str:
    return f"{'x'.join(map(str, shape_of(of)))} {element_type(of)}"


def map_lds(module: Operation) -> LdsMap:
    """For the module as `allocate-shared-memory` finds it."""
    target = target_of(module)
    allocation = allocate(module, target)
    spans = {
        op: span
        for op, span in allocation.timeline.items()
        if (function := function_of(op)) and function.is_public
    }
    starts = {first: op for op, (first, _) in spans.items()}
    moments: list[Location | None] = [None]
    for moment in range(1, max((last for _, last in spans.values()), default=0) + 1):
        # The moments within a call are the call's.
        moments.append(place_of(starts[moment]) if moment in starts else moments[-1])
    buffers = [
        Buffer(each.op.name, _contents(each.op), place_of(each.op), each.offsets, each.size, each.lives)
        for each in allocation.buffers
        if each.lives
    ]
    loops = [span for op, span in spans.items() if isinstance(op, scf.LOOPS)]
    buffers.sort(key=lambda buffer: (buffer.offsets, buffer.lives))
    return LdsMap(allocation.size, target.lds_bytes, buffers, moments, loops)


def _contents(op: Operation) -> str:
    if isinstance(op, ttg.LocalAllocOp):
        return describe_tile(op.result.type)
    return "worker dispatch" if isinstance(op, tt.FuncOp) else f"{op.name.partition('.')[2]} scratch"


def resources_of(kernel: Kernel) -> tuple[Registers, Occupancy]:
    launch = kernel.metadata
    info, target = read_assembly(kernel.asm["amdgcn"]).kernels[launch.name], find_target(launch.arch)
    if info.is_in_cu_mode:
        target = target.in_cu_mode()
    registers = _registers_in(info.metadata)
    return registers, occupancy_of(target, launch.num_warps, launch.shared, registers)


def _registers_in(metadata: dict[str, Any]) -> Registers:
    counts = (f"{name}_count" for name in ("vgpr", "agpr", "sgpr", "vgpr_spill", "sgpr_spill"))
    return Registers(*(metadata.get(key, 0) for key in (*counts, "private_segment_fixed_size")))


def occupancy_of(target: Target, num_warps: int, lds_bytes: int, registers: Registers) -> Occupancy:
    """A workgroup's waves are resident together, so each resource counts in whole workgroups."""
    granules = target.vgprs_per_simd // target.vgpr_granule
    allowed = target.workgroups_allowed(num_warps, registers.vgprs, registers.sgprs, lds_bytes)
    workgroups = min(allowed.values())
    limits = [name for name in allowed if allowed[name] == workgroups]
    fix = ""
    if "wave slots" in limits:
        limits = ["wave slots"]
    else:
        more_waves = -(-(workgroups + 1) * num_warps // target.simds_per_cu)
        budgets = {
            "VGPRs": counted(granules // more_waves * target.vgpr_granule, "VGPR"),
            "SGPRs": counted((target.sgprs_per_simd or 0) // more_waves, "SGPR"),
            "LDS": f"{target.lds_bytes_per_cu // (workgroups + 1)} bytes of LDS",
        }
        fix = f"one more workgroup fits with at most {' and '.join(budgets[name] for name in limits)}"
    waves_per_simd = workgroups * num_warps / target.simds_per_cu
    return Occupancy(
        waves_per_simd, target.max_waves_per_simd, workgroups, " and ".join(limits), allowed, fix
    )
