"""Reading and printing IR: locations, files as people save them, limits, and xDSL's own tools."""

import io
import random
import re
import subprocess
import sys

import pytest
from cases import ALL_CASES, ROOT, needs_triton
from peer import read_by_triton
from xdsl.context import Context
from xdsl.dialects.builtin import Builtin, ModuleOp, StringAttr, f32, i32
from xdsl.ir import Dialect, ParametrizedAttribute, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator, is_side_effect_free

from amdgl.diagnostics import CompileError, Location
from amdgl.dialects import arith, check_size, limits, parse, print_module, read_source, tt, verify
from amdgl.dialects.queries import constant_of, location_of, target_of
from amdgl.dialects.registry import OPS
from amdgl.dialects.syntax.interop import stock_dialect
from amdgl.dialects.types import PointerType, tensor_type

SAMPLES = sorted(path for path in ROOT.glob("filecheck_tests/dialects/*.mlir") if "invalid" not in path.name)
KERNEL = """module attributes {ttg.target = "hip:gfx942"} {
  tt.func public @k(%n: i32) {
    %sum = arith.addi %n, %n : i32
    tt.return
  }
}
"""


def ops_named(module, name):
    return [op for op in module.walk() if op.name == name]


@pytest.mark.parametrize("case", ALL_CASES[::6], ids=str)
def test_a_dump_round_trips(case):
    module = parse(case.ttgir.read_text())
    printed = print_module(module)
    again = parse(printed)
    assert print_module(again) == printed
    assert again.is_structurally_equivalent(module)
    assert [op.location for op in again.walk()] == [op.location for op in module.walk()]


@needs_triton
@pytest.mark.parametrize(
    "path", [*SAMPLES, *(case.ttgir for case in ALL_CASES[::12])], ids=lambda path: path.name
)
def test_triton_reads_what_is_printed(path, tmp_path):
    module = parse(path.read_text())
    module.attributes.setdefault("ttg.num-warps", arith.ConstantOp(4, i32).properties["value"])
    theirs = read_by_triton(print_module(module), tmp_path)
    assert parse(theirs).is_structurally_equivalent(module)


def test_every_op_is_documented():
    assert [name for name, op in OPS.items() if not vars(op)["__doc__"]] == []


def test_an_op_is_located_at_its_innermost_source_line():
    text = KERNEL.replace(": i32\n", ": i32 loc(#call)\n") + (
        '#inner = loc("näme.py":7:3)\n#call = loc(callsite("sum"(#inner) at "outer.py":20:1))'
    )
    (addition,) = ops_named(parse(text), "arith.addi")
    assert location_of(addition) == Location("näme.py", 7, 3)


@pytest.mark.parametrize("suffix", ["", " loc(#cut_off)"])
def test_an_op_without_a_location_is_located_in_the_file(suffix):
    (addition,) = ops_named(parse(KERNEL.replace(": i32\n", f": i32{suffix}\n"), "k.mlir"), "arith.addi")
    assert location_of(addition) == Location("k.mlir", 3, 12)


@pytest.mark.parametrize(
    ("literal", "value"),
    [
        ("255 : i8", -1),
        ("true", True),
        ("0x3C00 : f16", 1.0),
        ("0xFF80 : bf16", float("-inf")),
        ("dense<0x40490FDB> : tensor<1024x1024xf32>", 3.1415927410125732),
        ("dense<[2, 2]> : tensor<2xi64>", 2),
        ("dense<[2, 3]> : tensor<2xi64>", None),
    ],
)
def test_constants(literal, value):
    assert constant_of(parse(f"%c = arith.constant {literal}").body.block.first_op.result) == value


@pytest.mark.parametrize(
    "data",
    [
        KERNEL.replace("\n", "\r\n").encode(),
        KERNEL.encode("utf-8-sig"),
        KERNEL.replace("  ", "\t").encode(),
        KERNEL.replace("\n", " // naïve\n").encode(),
        f"// -----// IR Dump Before CSE (cse) ('builtin.module' operation) //----- //\n{KERNEL}".encode(),
        print_module(parse(KERNEL), generic=True).encode(),
    ],
    ids=["crlf", "bom", "tabs", "comments", "banner", "generic"],
)
def test_files_as_people_save_them(data, tmp_path):
    path = tmp_path / "ядро.txt"
    path.write_bytes(data)
    assert print_module(parse(read_source(path)), locations=False) == KERNEL


def test_names_need_not_be_ascii():
    module = parse(KERNEL.replace("@k", '@"ядро"').replace("%sum", "%größe"))
    assert ops_named(parse(print_module(module)), "tt.func")[0].sym_name == "ядро"


def test_a_binary_file_is_refused(tmp_path):
    (tmp_path / "k.hsaco").write_bytes(b"\x7fELF\2\1\0\0")
    with pytest.raises(CompileError, match="is binary"):
        read_source(tmp_path / "k.hsaco")


@pytest.mark.parametrize(
    "text",
    [
        "#mma = #ttg.nvidia_mma<{versionMajor = 3}>",
        "#shared = #ttg.nvmma_shared<{swizzlingByteWidth = 128}>",
        "ttng.fence_async_shared {bCluster = false}",
        KERNEL.replace("hip:gfx942", "cuda:90"),
    ],
)
def test_nvidia_ir_is_refused_as_such(text):
    with pytest.raises(CompileError, match="NVIDIA"):
        target_of(parse(text))


def kernel_of(shape, count):
    ops = "arith.addf %x, %x : !t " * count
    return f"""
    #b = #ttg.blocked<{{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [1], order = [0]}}>
    !t = tensor<{shape}xf32, #b>
    tt.func @k(%x: !t) attributes {{"ttg.num-warps" = 1 : i32}} {{ {ops} tt.return }}"""


PAST_A_LIMIT = {
    "larger than": lambda: " " * (limits.MAX_FILE_BYTES + 1),
    "nested more than": lambda: "module { " * 100_000,
    "deep, which is the limit": lambda: "#a = " + "[" * 100_000,
    "aliases, which is the limit": lambda: (
        "#a0 = 1\n" + "".join(f"#a{n + 1} = [#a{n}, #a{n}]\n" for n in range(99))
    ),
    "at most 32 dimensions": lambda: "!t = tensor<" + "1x" * 1000 + "f32>",
    "a tensor has at most": lambda: kernel_of(2**30, 1),
    "each thread would hold": lambda: kernel_of(2**20, 1),
    "unrolls to more than": lambda: kernel_of(2**19, 100),
}
CAPPED = """
import resource, sys
from amdgl.diagnostics import CompileError
from amdgl.dialects import check_size, parse, read_source
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for path in sys.argv[1:]:
    try:
        check_size(parse(read_source(path)))
    except CompileError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with setrlimit")
def test_past_a_limit_the_refusal_needs_little_memory_and_time(tmp_path):
    paths = [tmp_path / f"{index}.mlir" for index in range(len(PAST_A_LIMIT))]
    for path, make in zip(paths, PAST_A_LIMIT.values()):
        path.write_text(make())
    done = subprocess.run([sys.executable, "-c", CAPPED, *paths], capture_output=True, text=True, check=True)
    for cause, message in zip(PAST_A_LIMIT, done.stdout.splitlines(), strict=True):
        assert cause in message


def test_a_large_kernel_within_the_limits_is_accepted():
    module = parse(kernel_of(2**15, 500))
    check_size(module)
    assert len(ops_named(module, "arith.addf")) == 500


def test_mutated_text_is_refused_with_a_location_or_round_trips():
    generator, accepted = random.Random(0), 0
    texts = [re.sub("//.*", "", path.read_text()) for path in SAMPLES]
    for _ in range(400):
        text = generator.choice(texts)
        old, new = generator.sample(list(re.finditer(r"[%#!]?[\w.]+|\S", text)), 2)
        try:
            module = parse(
                text[: old.start()] + generator.choice([new[0], "", "0", "-1"]) + text[old.end() :]
            )
        except CompileError as error:
            assert error.location
        else:
            accepted += 1
            assert parse(print_module(module)).is_structurally_equivalent(module)
    assert 0 < accepted < 100


def test_ops_are_built_and_changed_from_python():
    function = tt.FuncOp.declare("fill", [PointerType(f32)])
    function.set_argument_attribute(0, "tt.divisibility", 16)
    pointers = tt.SplatOp(function.args[0], tensor_type([4], PointerType(f32)))
    mask = arith.CmpIOp("eq", *[ones := arith.ConstantOp(1, tensor_type([4], i32))] * 2)
    load = tt.LoadOp(pointers)
    function.body.block.add_ops([pointers, ones, mask, load, tt.ReturnOp()])
    load.mask = mask.result
    assert (load.mask, load.other, load.result.type) == (mask.result, None, tensor_type([4], f32))
    assert function.argument_attribute(0, "tt.divisibility") == 16
    verify(ModuleOp([function]))
    assert is_side_effect_free(mask) and not is_side_effect_free(load)


@irdl_attr_definition
class HandleType(ParametrizedAttribute, TypeAttribute):
    name = "toy.handle"


@irdl_op_definition
class TagOp(IRDLOperation):
    name = "toy.tag"
    value = operand_def()
    label = prop_def(StringAttr)
    body = region_def()
    handle = result_def(HandleType)
    traits = traits_def(NoTerminator())
    assembly_format = "$value `as` $label $body attr-dict `:` type($value)"


def test_an_embedders_dialect_mixes_with_ours():
    context = Context()
    context.load_dialect(Dialect("toy", [TagOp], [HandleType]))
    text = """tt.func @k(%p: tensor<4x!tt.ptr<f32>>, %h: !toy.handle) {
      %tagged = toy.tag %p as "input" { tt.load %p : tensor<4x!tt.ptr<f32>> } : tensor<4x!tt.ptr<f32>>
      tt.return }"""
    module = parse(text, context=context)
    (tag,) = ops_named(module, "toy.tag")
    assert (tag.label.data, tag.value) == ("input", ops_named(module, "tt.load")[0].ptr)
    assert parse(print_module(module), context=context).is_structurally_equivalent(module)
    with pytest.raises(CompileError, match="does not know the type"):
        parse(text)


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_xdsls_own_parser_and_printer_handle_our_dialects(path):
    context = Context()
    for dialect in (Builtin, *map(stock_dialect, ("tt", "ttg", "amdg"))):
        context.load_dialect(dialect)
    module = Parser(context, path.read_text()).parse_module()
    module.verify()
    Printer(printed := io.StringIO()).print_op(module)
    assert parse(printed.getvalue()).is_structurally_equivalent(parse(path.read_text()))
