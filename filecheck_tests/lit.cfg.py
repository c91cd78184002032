from pathlib import Path

from amdgl.tools.lit import configure

configure(config)
config.name = "amdgl"
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = str(Path(__file__).parents[1] / "build" / "lit")
