"""The configuration of a lit suite whose RUN lines use `amdgl-opt` and `filecheck`."""

import os
import sysconfig

from lit.formats import ShTest
from lit.TestingConfig import TestingConfig


def configure(config: TestingConfig) -> None:
    """Call this from a `lit.cfg.py`. Triton's spellings, `triton-opt` and `FileCheck`, work too."""
    config.test_format = ShTest()
    config.suffixes = {".mlir", ".ttir", ".ttgir"}
    config.substitutions += [(r"\btriton-opt\b", "amdgl-opt"), (r"\bFileCheck\b", "filecheck")]
    # lit clears the environment, and may run from a virtual environment that is not activated.
    config.environment |= {
        name: value for name, value in os.environ.items() if name.startswith(("AMDGL_", "PYTHON"))
    }
    config.environment["PATH"] = sysconfig.get_path("scripts") + os.pathsep + config.environment["PATH"]
