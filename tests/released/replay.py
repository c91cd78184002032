"""Runs the code of one page of the released manual: `python replay.py PAGE`, in a folder with `examples`.

A command must end as it did then. What it prints may improve, so that is not compared.
"""

import doctest
import re
import shlex
import sys
from pathlib import Path

import amdgl
from amdgl.tools import cli, opt

PROGRAMS = {"amdgl": cli.main, "amdgl-opt": opt.main}

page = Path(sys.argv[1])
sys.path.insert(0, ".")
names = {"__name__": __name__, "amdgl": amdgl}
blocks = re.findall(r"^```(python|console)\n(.*?)^```", page.read_text(), re.M | re.S)
assert blocks
for language, block in blocks:
    if language == "console":
        for command, printed in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.M):
            program, *words = shlex.split(command)
            assert PROGRAMS[program](words) == (": race: " in printed), command
    elif file := re.match(r"# (\w+\.py)\n", block):
        Path(file[1]).write_text(block)
    elif block.startswith(">>>"):
        test = doctest.DocTestParser().get_doctest(block, names, page.name, None, 0)
        assert not doctest.DocTestRunner().run(test).failed
    else:
        exec(block, names)
