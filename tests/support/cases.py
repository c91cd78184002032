"""The kernel corpus in tests/corpus, and the peers that some tests need."""

import importlib.util
import json
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from generators.trial import assert_launch_gives

import amdgl
from amdgl.targets import TARGETS
from amdgl.toolchain import find_objdump

ROOT = Path(__file__).resolve().parents[2]
CORPUS = ROOT / "tests" / "corpus"
SHARED = ROOT.parent / "shared"

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the reference material in ../shared")
needs_triton = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs triton==3.9.0")
needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")
needs_objdump = pytest.mark.skipif(not find_objdump(), reason="needs llvm-objdump on the path")


def needs_program(name):
    return pytest.mark.skipif(not shutil.which(name), reason=f"needs {name} on the path")


def import_file(path):
    spec = importlib.util.spec_from_file_location(f"{path.parent.name}_{path.stem}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@cache
def _spec(name):
    return import_file(CORPUS / name / "case.py")


@dataclass(frozen=True)
class Case:
    """One kernel of the corpus, on one target. On a target that it does not list, Triton makes its TTGIR."""

    name: str
    arch: str = "gfx1250"

    def __str__(self):
        return f"{self.name}-{self.arch}"

    @property
    def folder(self):
        return CORPUS / self.name

    @property
    def is_stored(self):
        return (self.folder / f"{self.arch}.ttgir").exists()

    def _built(self):
        from peer import triton_build

        return triton_build(self)

    @property
    def ttgir(self):
        return self.folder / f"{self.arch}.ttgir" if self.is_stored else self._built().path("ttgir")

    @property
    def ttir(self):
        """Another target takes gfx950's, which has neither descriptors nor tf32, or else the only one."""
        if self.is_stored:
            return self.folder / f"{self.arch}.ttir"
        return max(self.folder.glob("*.ttir"), default=self.folder / f"{self.arch}.ttir")

    @property
    def spec(self):
        return _spec(self.name)

    @property
    def triton_figures(self):
        if not self.is_stored:
            return self._built().figures
        return json.loads((self.folder / "triton.json").read_text())[self.arch]

    @property
    def knobs(self):
        """Triton's. All are about async copies."""
        return self.get("KNOBS", {}) if TARGETS[self.arch].async_load_bits else {}

    @property
    def ttir_options(self):
        """The options of `amdgl.compile` with which Triton compiled the case."""
        return {"arch": self.arch, **self.spec.OPTIONS, **self.knobs}

    @property
    def faulty_line(self):
        lines = (self.folder / "kernel.py").read_text().splitlines()
        return next(number for number, line in enumerate(lines, 1) if line.endswith("# fault"))

    @property
    def constexprs(self):
        """The case's own. One that is None stands for the target's wave size."""
        given, wave_size = self.get("CONSTEXPRS", {}), TARGETS[self.arch].wave_size
        return {name: wave_size if value is None else value for name, value in given.items()}

    def get(self, name, default=None):
        return getattr(self.spec, name, default)

    def arguments(self):
        return self.spec.arguments(np.random.default_rng(0))


_STORED = [Case(path.parent.name, path.stem) for path in sorted(CORPUS.glob("*/*.ttgir"))]
USER_CASES = [case for case in _STORED if case.name.startswith("user_")]
"""Everyday kernels that check results only. They have no figures of Triton's, and no benchmark has them."""
ALL_CASES = [case for case in _STORED if case not in USER_CASES]
CASES = {case.name: case for case in ALL_CASES if case.arch == "gfx1250"}


def group(*names, arch=None):
    """The cases of those groups, on one target or on all of theirs."""
    return [case for case in ALL_CASES if case.spec.GROUP in names and arch in (None, case.arch)]


def ported(arch, groups=("triton", "user")):
    """The Triton-language cases, on a target for which the corpus stores nothing."""
    names = {case.name for case in _STORED if case.ttir.exists() and case.spec.GROUP in groups}
    return [Case(name, arch) for name in sorted(names)]


def assembly_figure(assembly, name):
    """A number of the kernel's metadata, such as `vgpr_count`."""
    return int(re.search(rf"\.{name}:\s+(\d+)", assembly)[1])


def instruction_names(assembly):
    """The mnemonics, less padding and scheduling hints."""
    names = re.findall(
        r"^\t((?:s|v|ds|global|buffer|flat|scratch|tensor|cluster)_\w+)", assembly, re.MULTILINE
    )
    return [name for name in names if name not in ("s_code_end", "s_nop", "s_delay_alu", "s_wait_alu")]


def launch_arguments(arguments):
    """A case's arguments as `amdgl.simulate` takes them."""
    return [amdgl.TensorDescriptor(**each) if isinstance(each, dict) else each for each in arguments.values()]


def assert_right(case, kernel, **options):
    """Simulate the kernel on the case's arguments, hold it to the reference, and give the counts."""
    arguments = case.arguments()
    expected = case.spec.expected(arguments) if hasattr(case.spec, "expected") else {}
    by_place = {list(arguments).index(name): np.array(contents) for name, contents in expected.items()}
    tolerances = case.get("RTOL", 0), case.get("ATOL", 0)
    return assert_launch_gives(
        kernel, case.spec.GRID, launch_arguments(arguments), by_place, *tolerances, **options
    )


def run_referee(case, kernel, folder):
    """Run the code object in the outside emulator, in all of its schedules."""
    metadata, code = kernel.metadata, folder / f"{case}.hsaco"
    kernel.save(code)
    options = ["--shared", metadata.shared, "--num-warps", metadata.num_warps]
    if case.arch == "gfx1250":
        options += ["--mode", "all", "--num-ctas", metadata.num_ctas]
        options += ["--tensordesc-meta", json.dumps(metadata.tensordesc_meta)]
    script = SHARED / "referee" / ("gfx1250" if case.arch == "gfx1250" else "gfx9") / "run.py"
    command = [sys.executable, script, SHARED / "corpus" / case.name, code, *options]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True)
