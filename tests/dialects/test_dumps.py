"""What Triton's unedited dumps hold besides ops, and what is said of dumps that are too old."""

import pytest
from runlines import amdgl_opt

from amdgl.diagnostics import CompileError, Location
from amdgl.dialects import parse
from amdgl.dialects.queries import location_of


def kernel(body="", location=""):
    return f"tt.func @k(%p: !tt.ptr<f32>) {{\n  {body}\n  tt.return {location}\n}}\n"


@pytest.mark.parametrize("depth", [40, 2000])
def test_any_number_of_names_may_wrap_a_location(depth):
    aliases = ['#loc0 = loc("k.py":7:3)', *(f'#loc{n + 1} = loc("t{n}"(#loc{n}))' for n in range(depth))]
    aliased = kernel(location=f"loc(#loc{depth})") + "\n".join(aliases)
    inline = kernel(location="loc(" + '"t"(' * depth + '"k.py":7:3' + ")" * (depth + 1))
    for text in (aliased, inline):
        *_, last = parse(text).walk()
        assert location_of(last) == Location("k.py", 7, 3)


def test_a_crash_reproducers_trailer_is_skipped():
    trailer = '{-#\n  external_resources: { mlir_reproducer: { pipeline: "cse #-}" } }\n#-}\n'
    assert parse(kernel() + trailer).is_structurally_equivalent(parse(kernel()))


def test_a_fence_keeps_its_scope_and_its_address_space():
    tag = '#llvm.mmra_tag<"amdgpu-synchronize-as":"local">'
    text = kernel(f'llvm.fence syncscope("workgroup") release {{llvm.mmra = {tag}}}\n  llvm.fence acquire')
    assert 'llvm.fence syncscope("workgroup") release {' in amdgl_opt(text)
    local, whole = (
        line for line in amdgl_opt(text, "--arch=gfx1250", "-t", "llvm").split("\n") if "fence " in line
    )
    assert 'fence syncscope("workgroup") release' in local and "!mmra" in local
    assert "fence acquire" in whole and "!mmra" not in whole
    with pytest.raises(CompileError, match="its syncscope must be one of"):
        parse(text.replace("workgroup", "town"))


def test_a_constant_may_be_given_as_bytes():
    text = kernel('%c = arith.constant dense<"0x0100FFFF"> : tensor<2xi16>')
    assert "dense<[1, -1]>" in amdgl_opt(text)
    with pytest.raises(CompileError, match="3 bytes do not fill"):
        parse(text.replace("FFFF", "FF"))


@pytest.mark.parametrize(
    "old",
    [
        "ttg.local_barrier",
        "%t = amdg.async_tdm_copy_global_to_local %d[%i, %j] into %m, %pred : !tt.tensordesc<8xf16>",
        "%b = tt.make_tensor_ptr %p, [%n], [%s], [%i] {order = array<i32: 0>} : <tensor<8xf32>>",
        "%u = ub.poison : tensor<16x16xf32, #ttg.amd_wmma<{version = 3, warpsPerCTA = [2, 2]}>>",
        "%u = ub.poison : tensor<128xf32, #triton_gpu.blocked<{}>>",
    ],
)
def test_old_ir_is_refused_as_old(old):
    with pytest.raises(CompileError, match=r":2:\d+: error: this IR is too old: .* before Triton 3\.8"):
        parse(kernel(old))
