"""What the GPUs can do is said in `amdgl/targets/`, and nowhere else."""

import ast
import pickle
import re

import pytest
from cases import ROOT, Case, assert_right, needs_objdump, needs_triton

import amdgl
from amdgl.machine.elf import FLAGS_OFFSET
from amdgl.targets import TARGETS

PACKAGE = ROOT / "amdgl"
MAY_NAME_CHIPS = ("targets/", "codegen/errata/", "machine/rules/", "simulator/")
CHIP = re.compile(r"(?<!amd\.)\bgfx\d", re.IGNORECASE)
"""Gluon's modules, such as `amd.gfx1250`, have Triton's names."""


def mentions(source):
    """The lines that name a chip or ask for a family, outside docstrings."""
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}

    def is_mention(node):
        if isinstance(node, ast.Constant):
            return node not in docstrings and CHIP.search(str(node.value))
        if isinstance(node, ast.Attribute):
            return node.attr == "family" or node.attr.startswith("GFX")
        return isinstance(node, ast.Name) and node.id.startswith("GFX")

    return [node.lineno for node in nodes if is_mention(node)]


@pytest.mark.parametrize("source", ['target.name == "gfx942"', "target.family", "target is GFX950"])
def test_a_mention_is_seen(source):
    assert mentions(f"x = {source}") == [1]


def test_nothing_else_names_a_chip_or_tests_a_family():
    names = [path.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob("*.py")]
    lists_gluon_modules = ("gluon/amd/__init__.py", "gluon/language/amd/__init__.py")
    found = {
        name: lines
        for name in names
        if not name.startswith(MAY_NAME_CHIPS + lists_gluon_modules)
        and (lines := mentions((PACKAGE / name).read_text(encoding="utf-8")))
    }
    assert found == {}


@pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)
def test_a_target_can_go_to_another_process(target):
    assert pickle.loads(pickle.dumps(target)) is target


STRICT = "gfx1250-strict"


@needs_triton
def test_a0_silicon_multiplies_f16_on_its_f32_instruction():
    case = Case("tl_matmul_f16")
    kernel = amdgl.compile(case.ttir, **case.ttir_options | {"arch": STRICT})
    assert_right(case, kernel)
    assert amdgl.check(kernel) == []
    assert set(re.findall(r"v_wmma\w+", kernel.asm["amdgcn"])) == {"v_wmma_f32_16x16x4_f32"}
    assert kernel.asm["hsaco"][FLAGS_OFFSET] == 0xEB


@needs_triton
@needs_objdump
def test_a_code_object_for_a0_silicon_is_read_back():
    case = Case("tl_vector_add")
    kernel = amdgl.load_kernel(amdgl.compile(case.ttir, STRICT).asm["hsaco"])
    assert kernel.metadata.arch == STRICT
    assert_right(case, kernel)


def test_a_code_generator_that_does_not_know_a_target_is_refused():
    with pytest.raises(amdgl.CompileError, match=f"LLVM 22 does not know {STRICT}"):
        amdgl.compile(Case("tl_vector_add").ttir, STRICT, code_generator="llvmlite")
