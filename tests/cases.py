"""The kernel corpus in tests/corpus, and the peers that some tests need."""

import importlib.util
import json
import shutil
import sys
from dataclasses import dataclass
from functools import cached_property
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


@dataclass(frozen=True)
class Case:
    name: str

    def __str__(self):
        return self.name

    @property
    def folder(self):
        return CORPUS / self.name

    @property
    def ttgir(self):
        return self.folder / "gfx1250.ttgir"

    @cached_property
    def spec(self):
        return import_file(self.folder / "case.py")

    @cached_property
    def triton_figures(self):
        return json.loads((self.folder / "triton.json").read_text())["gfx1250"]

    def get(self, name, default=None):
        return getattr(self.spec, name, default)

    def arguments(self):
        return self.spec.arguments(np.random.default_rng(0))


CASES = {path.parent.name: Case(path.parent.name) for path in sorted(CORPUS.glob("*/case.py"))}


def group(*names):
    return [case for case in CASES.values() if case.spec.GROUP in names]
