"""Triton's own tests of the pipeliner, chunk by chunk."""

import pytest
from cases import SHARED, needs_shared
from runlines import chunk_numbers, run_chunk

pytestmark = needs_shared

UPSTREAM = SHARED / "upstream/TritonGPU/amd"
FILES = ("amd-pipeline-shared-layout-async-copy-gfx9.mlir", "amd-pipeline-tdm.mlir")


@pytest.mark.parametrize(
    ("file", "number"), [(file, each) for file in FILES for each in chunk_numbers(UPSTREAM / file)]
)
def test_run_lines(file, number):
    run_chunk(UPSTREAM / file, number)
