import sys

from amdgl.tools.cli import main

sys.exit(main())
