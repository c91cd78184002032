import pytest
from cases import ROOT
from runlines import run_file

FOLDER = ROOT / "filecheck_tests"


@pytest.mark.parametrize("name", [str(path.relative_to(FOLDER)) for path in sorted(FOLDER.rglob("*.mlir"))])
def test_filecheck(name):
    run_file(FOLDER / name)
