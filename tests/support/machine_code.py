"""Wraps hand-written instructions in a kernel, for tests of the simulator."""

import numpy as np

import amdgl
from amdgl.targets import TARGETS

TEMPLATE = """\
	.amdgcn_target "amdgcn-amd-amdhsa--{arch}"
	.file 1 "k.py"
k:
{body}
	s_endpgm
	.amdhsa_kernel k
		.amdhsa_user_sgpr_kernarg_segment_ptr 1
		.amdhsa_user_sgpr_kernarg_preload_length {preloaded}
		.amdhsa_system_sgpr_workgroup_id_x 1
		.amdhsa_private_segment_fixed_size 64
		.amdhsa_next_free_vgpr {registers}
		.amdhsa_named_barrier_count 1
		.amdhsa_float_denorm_mode_32 3
	.end_amdhsa_kernel
	.amdgpu_metadata
  - .args:
{arguments}
    .cluster_dims:
      - {ctas}
      - 1
      - 1
	.end_amdgpu_metadata
"""
POINTER = "      - .offset: {}\n        .size: 8\n        .value_kind: global_buffer"


def assembly(body, arch="gfx1250", pointers=1, registers=64, ctas=1):
    """Pointer n is in s[2n+2:2n+3]. Line n of `body` is line n of k.py; ` ; ` parts its instructions."""
    lines = [
        f"\t.loc 1 {number} 0\n" + "\n".join(part.strip() for part in line.split(" ; "))
        for number, line in enumerate(body.strip().splitlines(), 1)
    ]
    arguments = "\n".join(POINTER.format(8 * index) for index in range(pointers))
    fields = {"arch": arch, "preloaded": 2 * pointers, "registers": registers, "arguments": arguments}
    return TEMPLATE.format(body="\n".join(lines), ctas=ctas, **fields)


def run(body, *arrays, arch="gfx1250", warps=1, grid=1, shared=1024, registers=64, ctas=1, **options):
    text = assembly(body, arch, len(arrays), registers, ctas)
    return amdgl.simulate(amdgl.load_kernel(text, num_warps=warps, shared=shared), grid, *arrays, **options)


def compute(body, *inputs, arch="gfx1250", dtype=np.uint32):
    """Input n starts in v[2n+2:2n+3], repeated over the lanes. Give what each lane leaves in v[10:11]."""
    lanes = TARGETS[arch].wave_size
    rows = np.zeros((len(inputs) + 1, lanes, 8), np.uint8)
    for row, values in zip(rows[1:], map(np.atleast_1d, inputs)):
        row[:, : values.itemsize] = np.resize(values, lanes).view(np.uint8).reshape(lanes, -1)
    width = "dwordx2" if TARGETS[arch].family == "gfx9" else "b64"
    wait = "s_wait_loadcnt 0" if TARGETS[arch].has_split_counters else "s_waitcnt vmcnt(0)"
    loads = [
        f"global_load_{width} v[{2 * index}:{2 * index + 1}], v1, s[2:3] offset:{8 * lanes * index}"
        for index in range(1, len(rows))
    ]
    lines = ["v_lshlrev_b32 v1, 3, v0", "v_mov_b32 v10, -1 ; v_mov_b32 v11, -1", *loads, wait, body]
    run("\n".join([*lines, f"global_store_{width} v1, v[10:11], s[2:3]"]), rows, arch=arch)
    return rows[0].view(dtype)[:, 0]
