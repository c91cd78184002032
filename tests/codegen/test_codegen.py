"""The child process, the choice of code generator, and the two linkers."""

import io
import multiprocessing
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import elementwise
import numpy as np
import pytest
from archs import EACH_ARCH, TESTED
from cases import CASES, ROOT, Case, needs_program, needs_triton
from elftools.elf.elffile import ELFFile

import amdgl
from amdgl.codegen import client, generate
from amdgl.diagnostics import CompileError
from amdgl.targets import GFX942, GFX1250, TARGETS
from amdgl.toolchain import find_lld


def kernel(body="store i32 7, ptr addrspace(1) %out", declarations="", name="fill"):
    return f"""
{declarations}
define amdgpu_kernel void @"{name}"(ptr addrspace(1) %out, i32 %n) {{
  {body}
  ret void
}}
!llvm.module.flags = !{{!0}}
!0 = !{{i32 1, !"amdhsa_code_object_version", i32 500}}
"""


@needs_triton
@pytest.mark.parametrize("arch", EACH_ARCH)
def test_tritons_llvm_widens_fp8(arch):
    name = "f8E4M3FN" if TARGETS[arch].fp8_formats == "ocp" else "f8E4M3FNUZ"
    values = np.arange(-8.0, 8.0).astype(elementwise.DTYPES[name])
    cast = "tt.fp_to_fp %in0 : {0} -> {result}", "f32"
    (wide,) = elementwise.run([cast], [values], arch, per_thread=4, code_generator="triton")
    assert wide.tolist() == list(range(-8, 8))


CALLS_AND_TABLES = kernel(
    "%found = call i32 @look_up(i32 %n)\n store i32 %found, ptr addrspace(1) %out",
    """
@primes = internal addrspace(4) constant [4 x i32] [i32 2, i32 3, i32 5, i32 7]
@lds = external addrspace(3) global [0 x i8], align 16
define internal i32 @look_up(i32 %index) noinline {
  %place = getelementptr i32, ptr addrspace(4) @primes, i32 %index
  %prime = load i32, ptr addrspace(4) %place
  %other = load i32, ptr addrspace(3) @lds
  %sum = add i32 %prime, %other
  ret i32 %sum
}""",
)
MANY_KERNELS = kernel(
    declarations="\n".join(
        f"define amdgpu_kernel void @idle_{number}() {{ ret void }}" for number in range(9)
    )
)


def code_object(number=7):
    return generate(kernel(f"store i32 {number}, ptr addrspace(1) %out"), GFX1250).hsaco


def script(folder, name, body):
    path = folder / name
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(pid):
    state = subprocess.run(
        ["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True
    ).stdout.strip()
    return bool(state) and not state.startswith("Z")


def hanging_linker(folder):
    """A linker that records its own process and its parent, the child that runs LLVM, and never finishes."""
    return script(
        folder, "ld.lld", f"echo $$ $PPID > {folder}/new; mv {folder}/new {folder}/pids; exec sleep 600"
    )


def test_machine_code_pickles_and_makes_its_text_afterwards():
    code = pickle.loads(pickle.dumps(generate(kernel(), GFX942)))
    assert code.hsaco.startswith(b"\x7fELF")
    assert "global_store_dword" in code.assembly
    assert "amdgpu-no-implicitarg-ptr" in code.optimized_ir


@pytest.mark.parametrize(
    ("llvm_ir", "message"),
    [
        ("this is not IR", "the LLVM IR is not valid"),
        (kernel("%a = add i32 %b, 1\n %b = add i32 %a, 1"), "does not dominate"),
        (kernel("call void @llvm.amdgcn.s.wait.tensorcnt(i16 0)"), "LLVM failed: .*Cannot select"),
        (kernel("call void @missing()", "declare void @missing()"), "'missing', which nothing defines"),
        (
            kernel(
                "store volatile i8 0, ptr addrspace(3) @big", "@big = addrspace(3) global [99999 x i8] poison"
            ),
            "LLVM failed: .*local memory",
        ),
    ],
    ids=["syntax", "verifier", "abort", "undefined", "exit"],
)
def test_a_failure_of_llvm_is_an_error_that_the_server_survives(llvm_ir, message):
    with pytest.raises(CompileError, match=message):
        generate(llvm_ir, GFX942)
    assert code_object()


def test_the_y_id_is_masked_on_gfx1250_even_where_z_is_unused():
    body = "%y = call i32 @llvm.amdgcn.workgroup.id.y()\n store i32 %y, ptr addrspace(1) %out"
    assert "ttmp7, 0xffff" in generate(kernel(body), GFX1250).assembly


def test_threads_and_forked_workers_each_get_their_own_result():
    expected = [code_object(number) for number in range(6)]
    assert len(set(expected)) == 6
    with multiprocessing.get_context("fork").Pool(2) as workers:
        assert workers.map(code_object, range(6)) == expected
    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(code_object, range(6))) == expected


def test_a_new_server_replaces_a_dead_one_and_gives_the_same_bytes():
    before = code_object()
    client._server.drop_workers()
    client._server.process.kill()
    client._server.process.wait()
    assert code_object() == before


def test_a_worker_is_kept_until_it_dies():
    client._server.drop_workers()
    before = code_object()
    (worker,) = client._server.idle_workers
    assert code_object() == before and client._server.idle_workers == [worker]
    worker.shutdown(socket.SHUT_WR)
    assert code_object() == before and worker not in client._server.idle_workers


def test_a_job_does_not_inherit_the_options_of_the_one_before():
    client._server.drop_workers()
    unremedied = generate(kernel(), GFX942, ignored_errata=("mul24-add64",)).hsaco
    (worker,) = client._server.idle_workers
    generate(kernel(), GFX942)
    assert client._server.idle_workers == [worker]
    assert generate(kernel(), GFX942, ignored_errata=("mul24-add64",)).hsaco == unremedied
    assert worker not in client._server.idle_workers


@pytest.mark.parametrize(("clobber", "is_sunk"), [("", True), ("~{memory}", False)])
def test_a_memory_clobber_keeps_a_load_before_a_barrier(clobber, is_sunk):
    body = f"""%id = call i32 @llvm.amdgcn.workitem.id.x()
  %place = inttoptr i32 %id to ptr addrspace(3)
  %value = load i32, ptr addrspace(3) %place
  call void @llvm.amdgcn.s.barrier()
  call void asm sideeffect "", "{clobber}"()
  %is_zero = icmp eq i32 %n, 0
  br i1 %is_zero, label %use, label %end
use:
  store i32 %value, ptr addrspace(1) %out
  br label %end
end:"""
    assembly = generate(kernel(body), GFX942).assembly
    assert (assembly.index("s_barrier") < assembly.index("ds_read")) == is_sunk


@needs_program("ps")
def test_a_hang_times_out_and_leaves_no_process(tmp_path, monkeypatch):
    code_object()
    monkeypatch.setenv("AMDGL_LLD", hanging_linker(tmp_path))
    monkeypatch.setenv("AMDGL_CODEGEN_TIMEOUT", "2")
    with pytest.raises(CompileError, match="did not finish in 2 seconds"):
        code_object()
    wait_until(lambda: not any(map(is_running, (tmp_path / "pids").read_text().split())))


@needs_program("ps")
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_no_process_outlives_its_caller(tmp_path, ending):
    program = f"""
import signal
from amdgl import codegen, targets
signal.signal(signal.SIGINT, signal.default_int_handler)
codegen.start()
print(codegen.client._server.process.pid, flush=True)
codegen.generate({kernel()!r}, targets.GFX1250)
"""
    environment = os.environ | {"AMDGL_LLD": hanging_linker(tmp_path)}
    command = [sys.executable, "-c", program]
    with subprocess.Popen(
        command, env=environment, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as caller:
        try:
            server = int(caller.stdout.readline())
            wait_until((tmp_path / "pids").exists)
        finally:
            caller.send_signal(ending)
    wait_until(lambda: not any(map(is_running, [server, *(tmp_path / "pids").read_text().split()])))


def test_a_failing_linker_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("AMDGL_LLD", script(tmp_path, "ld.lld", "echo 'unknown abi version' >&2; exit 1"))
    with pytest.raises(CompileError, match=r"ld\.lld failed: unknown abi version; set AMDGL_LLD"):
        code_object()


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("AMDGL_LLD", "no-such-linker", "not a program"),
        ("AMDGL_CODE_GENERATOR", "no-such-llc", "use 'llvmlite', 'triton' or the path of an llc"),
        ("AMDGL_CODE_GENERATOR", sys.executable, "not an llc of LLVM 22 or later"),
        ("AMDGL_CODEGEN_TIMEOUT", "soon", "positive number of seconds"),
    ],
)
def test_a_bad_setting_is_explained(monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    with pytest.raises(CompileError, match=message):
        code_object()


def test_the_linker_is_found_in_order(tmp_path, monkeypatch):
    def found(*programs):
        root = tmp_path / str(len(list(tmp_path.iterdir())))
        (root / "rocm/llvm/bin").mkdir(parents=True)
        for name, version in programs:
            script(root, name, f"echo 'LLD {version}.0.0'")
        monkeypatch.setenv("PATH", str(root))
        monkeypatch.setenv("ROCM_PATH", str(root / "rocm"))
        lld = find_lld()
        return lld and str(Path(lld).relative_to(root))

    monkeypatch.delenv("AMDGL_LLD", raising=False)
    assert found(("ld.lld", 20), ("rocm/llvm/bin/ld.lld", 18)) == "rocm/llvm/bin/ld.lld"
    assert found(("ld.lld", 16), ("ld.lld-19", 19)) == "ld.lld"
    assert found(("ld.lld", 14), ("ld.lld-17", 17), ("ld.lld-19", 19)) == "ld.lld-19"
    assert found(("ld.lld", 14), ("ld.lld-15", 15)) is None


TDM_AND_NAMED_BARRIER = kernel(
    """
  call void @llvm.amdgcn.tensor.load.to.lds.d2(<4 x i32> splat (i32 1), <8 x i32> splat (i32 2), i32 0)
  call void @llvm.amdgcn.tensor.store.from.lds(<4 x i32> splat (i32 1), <8 x i32> splat (i32 2),
                                               <4 x i32> splat (i32 3), <4 x i32> splat (i32 4), i32 0)
  call void @llvm.amdgcn.s.barrier.join(ptr addrspace(3) @barrier)
  call void @llvm.amdgcn.s.barrier.signal.var(ptr addrspace(3) @barrier, i32 2)
""",
    '@barrier = internal addrspace(3) global target("amdgcn.named.barrier", 0) poison',
)


@pytest.mark.parametrize(
    "generator",
    [
        "llvmlite",
        pytest.param("llc-22", marks=needs_program("llc-22")),
        pytest.param("triton", marks=needs_triton),
    ],
)
def test_each_generator_takes_llvm_22_signatures(generator):
    code = generate(TDM_AND_NAMED_BARRIER, GFX1250, generator)
    for mnemonic in ("tensor_load_to_lds", "s_wait_tensorcnt 0xa", "tensor_store_from_lds", "s_barrier_join"):
        assert code.assembly.count(mnemonic) == 1
    assert code.assembly.count("global_prefetch_b8") == 1


def as_loaded(hsaco):
    """What a loader and a debugger see: segments, loaded sections, notes, symbols and line tables."""
    elf = ELFFile(io.BytesIO(hsaco))
    sections = [
        section for section in elf.iter_sections() if section["sh_flags"] & 2 or section.name == ".debug_line"
    ]
    return {
        "header": [elf[key] for key in ("e_ident", "e_type", "e_machine", "e_flags")],
        "segments": [dict(segment.header) for segment in elf.iter_segments()],
        "sections": {section.name: (section["sh_addr"], section.data()) for section in sections},
        "symbols": [
            (symbol.name, symbol["st_value"], symbol["st_size"], symbol["st_info"], symbol["st_other"])
            for symbol in elf.get_section_by_name(".symtab").iter_symbols()
        ],
    }


def assert_linkers_agree(build, monkeypatch):
    monkeypatch.setenv("AMDGL_LLD", "ld.lld-22")
    by_lld = build()
    monkeypatch.setenv("AMDGL_LLD", "builtin")
    built_in = build()
    assert b"Linker: " in by_lld and b"Linker: " not in built_in
    assert as_loaded(built_in) == as_loaded(by_lld)


@needs_program("ld.lld-22")
@pytest.mark.parametrize("target", TESTED.values(), ids=list(TESTED))
@pytest.mark.parametrize(
    "llvm_ir", [CALLS_AND_TABLES, MANY_KERNELS, kernel(name="größe")], ids=["calls", "many", "name"]
)
def test_the_built_in_linker_equals_lld(llvm_ir, target, monkeypatch):
    assert_linkers_agree(lambda: generate(llvm_ir, target).hsaco, monkeypatch)


LINKED_CASES = [
    case for case in CASES.values() if case.spec.GROUP in ("async", "trap") and not case.get("MAY_REFUSE")
]


@needs_program("ld.lld-22")
@pytest.mark.parametrize(
    "case", [*LINKED_CASES, CASES["noinline_row_checksums"], Case("tl_softmax", "gfx942")], ids=str
)
def test_the_built_in_linker_equals_lld_on_the_corpus(case, monkeypatch):
    assert_linkers_agree(lambda: amdgl.compile(case.ttgir).asm["hsaco"], monkeypatch)
