"""Each faulty fold of LLVM, on values: wrong without its remedy, and right with it."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from cases import needs_triton

import amdgl
from amdgl.codegen import generate
from amdgl.targets import TARGETS

THREADS = 256
KERNEL = """
define amdgpu_kernel void @kernel(ptr addrspace(1) %data, i32 %n) #0 !reqd_work_group_size !0 {{
entry:
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %place = getelementptr <4 x i32>, ptr addrspace(1) %data, i32 %id
  %all = load <4 x i32>, ptr addrspace(1) %place
  %a = extractelement <4 x i32> %all, i32 0
  %b = extractelement <4 x i32> %all, i32 1
  %c = extractelement <4 x i32> %all, i32 2
  %d = extractelement <4 x i32> %all, i32 3
  %x = bitcast i32 %a to float
  %y = bitcast i32 %b to float
  {body}
  store {type} %r, ptr addrspace(1) %place
  ret void
}}
attributes #0 = {{ "amdgpu-flat-work-group-size"="256,256" }}
!0 = !{{i32 256, i32 1, i32 1}}
"""
TYPES = {"i32": np.uint32, "i64": np.uint64, "float": np.float32}
ID = np.arange(THREADS, dtype=np.uint32)


@dataclass
class Fold:
    erratum: str
    variant: str
    body: str
    """Instructions, with `;` between them, that compute `%r`."""
    expected: object
    """A function of the four inputs, which are uint32."""
    type: str = "i32"
    arch: str = "gfx950"
    a: tuple = ()
    b: tuple = ()
    """Values that take the place of random ones, in turn."""


def signed(values, type=np.int32):
    return values.astype(type).astype(np.int64)


def quotient(dividend, divisor):
    return np.abs(dividend) // np.abs(divisor) * np.sign(dividend) * np.sign(divisor)


def floats(values):
    return values.view(np.float32)


def bits(*values):
    return tuple(np.float32(values).view(np.uint32))


SMALL = "%s = lshr i32 %a, 8; %m = and i32 %b, 30; %t = or i32 %m, 1"
NAN_AND_OTHERS = bits(np.nan, 6.5, 1)


def _as_single(word, half):
    name = f"%{word}{half}"
    return f"{name}h = extractelement <2 x half> %{word}v, i32 {half}; {name} = fpext half {name}h to float"


FOLDS = [
    Fold(
        "half-dot",
        "denormal",
        "%av = bitcast i32 %a to <2 x half>; %bv = bitcast i32 %b to <2 x half>; "
        + "; ".join(_as_single(word, half) for word in "ab" for half in (0, 1))
        + "; %p = call contract float @llvm.fma(float %a1, float %b1, float 0.0); "
        "%r = call contract float @llvm.fma(float %a0, float %b0, float %p)",
        lambda a, *_: np.full(len(a), 3 * 2.0**-24),
        "float",
        "gfx90a",
        a=(0x0001_0002,),
        b=(0x3C00_3C00,),
    ),
    Fold(
        "narrow-division", "urem", f"{SMALL}; %r = urem i32 %s, %t", lambda a, b, *_: (a >> 8) % (b & 30 | 1)
    ),
    Fold(
        "narrow-division",
        "assumed-range",
        "%k = icmp ult i32 %a, 16777216; call void @llvm.assume(i1 %k); "
        "%m = and i32 %b, 30; %t = or i32 %m, 1; %r = udiv i32 %a, %t",
        lambda a, b, *_: a // (b & 30 | 1),
        a=tuple(range(0xFFFF00, 0x1000000)),
    ),
    Fold(
        "narrow-division",
        "i64-by-constant",
        "%w = load i64, ptr addrspace(1) %place; %s = lshr i64 %w, 40; %r = urem i64 %s, 11",
        lambda a, b, *_: (b >> 8) % 11,
        type="i64",
        b=tuple(range(0xFFFF0000, 1 << 32, 256)),
    ),
    Fold(
        "narrow-division",
        "least-i32-in-i64",
        "%s = sext i32 %a to i64; %t = sext i32 %b to i64; %r = sdiv i64 %s, %t",
        lambda a, b, *_: quotient(signed(a), signed(b)),
        type="i64",
        a=(1 << 31, 77),
        b=(0xFFFFFFFF,),
    ),
    Fold(
        "narrow-division",
        "least-i16-in-i32",
        "%s = ashr i32 %a, 16; %t = ashr i32 %b, 24; %r = sdiv i32 %s, %t",
        lambda a, b, *_: quotient(signed(a) >> 16, signed(b) >> 24),
        a=(1 << 31, 77 << 16),
        b=(0xFFFFFFFF,),
    ),
    Fold(
        "mul24-add64",
        "masks",
        "%s = and i32 %a, 16777215; %t = lshr i32 %b, 8; %u = zext i32 %s to i64; %v = zext i32 %t to i64; "
        "%w = zext i32 %c to i64; %p = mul i64 %u, %v; %r = add i64 %p, %w",
        lambda a, b, c, _: np.uint64(a & 0xFFFFFF) * (b >> 8) + c,
        type="i64",
        arch="gfx1250",
    ),
    Fold(
        "select-ordered",
        "one",
        "%k = fcmp one float %x, 6.5; %r = select i1 %k, float %y, float 6.5",
        lambda a, b, *_: np.where(floats(a) == 1, floats(b), 6.5),
        type="float",
        a=NAN_AND_OTHERS,
        b=bits(2),
    ),
    Fold(
        "select-ordered",
        "branches",
        "%k = fcmp olt float %x, 6.5; br i1 %k, label %end, label %other; other:; "
        "%l = fcmp ogt float %x, 6.5; br i1 %l, label %end, label %same; same:; br label %end; end:; "
        "%r = phi float [%y, %entry], [%y, %other], [6.5, %same]",
        lambda a, b, *_: np.where(floats(a) == 1, floats(b), 6.5),
        type="float",
        arch="gfx1250",
        a=NAN_AND_OTHERS,
        b=bits(2),
    ),
    Fold(
        "zero-minus",
        "product",
        "%m = fsub float 0.0, %x; %r = fmul float %m, %y",
        lambda a, b, *_: (0 - floats(a)) * floats(b),
        type="float",
        a=bits(0, 1),
        b=bits(2),
    ),
    Fold(
        "carry-of-sum",
        "two-words",
        "%s = add i32 %a, %b; %k = icmp ult i32 %s, %a; %z = zext i1 %k to i32; %t = add i32 %c, %d; "
        "%u = add i32 %t, %z; %l = icmp ult i32 %u, %t; %r = select i1 %l, i32 %s, i32 %u",
        lambda a, b, c, d: np.where(c + d + (a + b < a) < c + d, a + b, c + d + (a + b < a)),
    ),
    Fold(
        "permuted-sign",
        "shift",
        "%s = ashr i32 %a, 24; %m = and i32 %b, -256; %r = or i32 %s, %m",
        lambda a, b, *_: signed(a) >> 24 | b & 0xFFFFFF00,
    ),
    Fold(
        "permuted-sign",
        "extension",
        "%v = bitcast i32 %a to <2 x i16>; %h = extractelement <2 x i16> %v, i32 1; %s = sext i16 %h to i32; "
        "%m = shl i32 %b, 16; %r = or i32 %s, %m",
        lambda a, b, *_: signed(a) >> 16 | b << 16,
    ),
    Fold(
        "masked-thread-id",
        "branch",
        "%m = shl i32 %a, 6; %k = and i32 %id, %m; %l = icmp eq i32 %k, 0; "
        "br i1 %l, label %then, label %end; "
        "then:; %v = load volatile i32, ptr addrspace(1) %place; br label %end; end:; "
        "%r = phi i32 [%v, %then], [%b, %entry]",
        lambda a, b, *_: np.where(ID & a << 6, b, a),
    ),
    Fold(
        "shift-pack",
        "bytes",
        "; ".join(
            f"%s{v} = ashr i32 %{v}, 20; %l{v} = call i32 @llvm.smax(i32 %s{v}, i32 0); "
            f"%m{v} = call i32 @llvm.smin(i32 %l{v}, i32 255)"
            for v in "ab"
        )
        + "; %h = shl i32 %mb, 8; %r = or i32 %ma, %h",
        lambda a, b, *_: np.clip(signed(a) >> 20, 0, 255) | np.clip(signed(b) >> 20, 0, 255) << 8,
    ),
    *(
        Fold(
            erratum,
            "maximum-and-complement",
            "%t = xor i32 %a, %b; %m = call i32 @llvm.umax(i32 %c, i32 %t); %k = xor i32 %t, -1; "
            "%s = and i32 %m, %k; %r = ashr i32 %s, 31",
            lambda a, b, c, _: signed(np.maximum(c, a ^ b) & ~(a ^ b)) >> 31,
            arch=arch,
        )
        for erratum, arch in (("bitop3-table", "gfx1250"), ("bitop3-terms", "gfx950"))
    ),
    Fold(
        "byte-dot",
        "xor-in-chain",
        "%s = and i32 %a, 255; %t = and i32 %b, 255; %p = mul i32 %s, %t; %q = xor i32 %p, %c; "
        "%u = lshr i32 %a, 24; %v = lshr i32 %b, 24; %w = mul i32 %u, %v; %r = add i32 %w, %q",
        lambda a, b, c, _: (a >> 24) * (b >> 24) + ((a & 255) * (b & 255) ^ c),
        arch="gfx1250",
    ),
    Fold(
        "sdwa-sign",
        "xor",
        "%h = trunc i32 %a to i16; %s = ashr i16 %h, 8; %z = zext i16 %s to i32; %r = xor i32 %z, %b",
        lambda a, b, *_: signed(a, np.int16) >> 8 & 0xFFFF ^ b,
        arch="gfx942",
    ),
    Fold(
        "stale-scc",
        "float-condition",
        "%f = bitcast i32 %n to float; %k = fcmp olt float %f, 3.0; %m = add i32 %n, 9; "
        '%s = select i1 %k, i32 %m, i32 77; %o = call i32 asm sideeffect "", "=s,0"(i32 %s); '
        "br i1 %k, label %end, label %then; "
        "then:; %v = load volatile i32, ptr addrspace(1) %place; br label %end; end:; "
        "%r = phi i32 [%v, %then], [%o, %entry]",
        lambda a, *_: np.full_like(a, 10),
    ),
    Fold(
        "clamped-maximum",
        "magnitude",
        "%s = fadd float %x, %y; %m = call float @llvm.fabs(float %s); "
        "%t = call float @llvm.maxnum(float %s, float %m); "
        "%u = call float @llvm.maxnum(float %t, float 0.0); "
        "%r = call float @llvm.minnum(float %u, float 1.0)",
        lambda a, b, *_: np.minimum(np.abs(floats(a) + floats(b)), 1),
        type="float",
        arch="gfx1100",
        a=bits(-0.5, 0.5, -3),
        b=bits(0.25),
    ),
    Fold(
        "negated-addend",
        "dot",
        "%h = bitcast i32 %b to <2 x half>; %m = fmul float %x, -1.0; "
        "%r = call float @llvm.amdgcn.fdot2(<2 x half> %h, <2 x half> %h, float %m, i1 false)",
        lambda a, *_: 2 - floats(a),
        type="float",
        arch="gfx1201",
        a=bits(-3, 3),
        b=(0x3C003C00,),
    ),
]
GENERATORS = ["llvmlite", pytest.param("triton", marks=[needs_triton, pytest.mark.thorough])]
each_fold = pytest.mark.parametrize("fold", FOLDS, ids=lambda fold: f"{fold.erratum}-{fold.variant}")


def is_right(fold, generator, ignored=()):
    data = np.random.default_rng(0).integers(0, 1 << 32, (THREADS, 4), dtype=np.uint32)
    for column, values in enumerate((fold.a, fold.b)):
        if values:
            data[:, column] = np.resize(values, THREADS)
    expected = fold.expected(*data.T.copy()).astype(TYPES[fold.type])
    target = TARGETS[fold.arch]
    code = generate(
        KERNEL.format(body=fold.body.replace("; ", "\n"), type=fold.type), target, generator, ignored
    )
    amdgl.simulate(amdgl.load_kernel(code.assembly, num_warps=THREADS // target.wave_size), (1,), data, 1)
    return data.view(expected.dtype)[:, 0].tobytes() == expected.tobytes()


@each_fold
def test_llvm_makes_the_fault_without_the_remedy(fold):
    """A failure here after an upgrade of llvmlite means that the erratum can be deleted."""
    assert not is_right(fold, "llvmlite", ignored=(fold.erratum,))


@each_fold
@pytest.mark.parametrize("generator", GENERATORS)
def test_the_result_is_right(fold, generator):
    assert is_right(fold, generator)


@each_fold
@pytest.mark.parametrize("arch", ["gfx1100", "gfx1201"])
@pytest.mark.thorough
def test_the_result_is_right_on_rdna(fold, arch):
    assert is_right(replace(fold, arch=arch), "llvmlite")
