"""The kernel corpus in tests/corpus, and the peers that some tests need."""

import importlib.util
import json
import shutil
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parent.parent
CORPUS = ROOT / "tests" / "corpus"
SHARED = ROOT.parent / "shared"

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the reference material in ../shared")
needs_triton = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs triton==3.9.0")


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
    """One kernel of the corpus, on one target."""

    name: str
    arch: str = "gfx1250"

    def __str__(self):
        return f"{self.name}-{self.arch}"

    @property
    def folder(self):
        return CORPUS / self.name

    @property
    def ttgir(self):
        return self.folder / f"{self.arch}.ttgir"

    @property
    def ttir(self):
        return self.folder / f"{self.arch}.ttir"

    @property
    def spec(self):
        return _spec(self.name)

    @property
    def triton_figures(self):
        return json.loads((self.folder / "triton.json").read_text())[self.arch]

    def get(self, name, default=None):
        return getattr(self.spec, name, default)

    def arguments(self):
        return self.spec.arguments(np.random.default_rng(0))


ALL_CASES = [Case(path.parent.name, path.stem) for path in sorted(CORPUS.glob("*/*.ttgir"))]
CASES = {case.name: case for case in ALL_CASES if case.arch == "gfx1250"}


def group(*names, arch=None):
    """The cases of those groups, on one target or on all of theirs."""
    return [case for case in ALL_CASES if case.spec.GROUP in names and arch in (None, case.arch)]
