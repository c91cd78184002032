import sys

from amdgl.tools.cli import launch

sys.exit(launch())
