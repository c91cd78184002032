"""A wheel holds all that the package needs at run time."""

import shutil
import subprocess
import sys
import zipfile

import pytest
from cases import ROOT


def test_the_wheel_has_every_file_of_the_package_and_its_entry_points(tmp_path):
    pytest.importorskip("setuptools", "70.1", reason="needs setuptools 70.1 to build a wheel")
    shutil.copytree(ROOT / "amdgl", tmp_path / "amdgl", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    sources = {str(path.relative_to(tmp_path)) for path in (tmp_path / "amdgl").rglob("*") if path.is_file()}
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, capture_output=True, check=True)
    (path,) = (tmp_path / "dist").iterdir()
    with zipfile.ZipFile(path) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == sources
        (entry_points,) = (wheel.read(name).decode() for name in wheel.namelist() if "entry_points" in name)
    assert all(each in entry_points for each in ("amdgl =", "amdgl-opt =", "[xdsl.universe]", "[pytest11]"))
