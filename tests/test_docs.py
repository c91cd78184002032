"""The manual's examples run, its links lead somewhere, and its generated pages are current."""

import doctest
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from cases import ROOT, import_file

DOCS = ROOT / "docs"
PROGRAMS = {"amdgl": ["-m", "amdgl"], "amdgl-opt": ["-m", "amdgl.tools.opt"], "python": []}


def run_session(session, folder):
    """Each `$ command` must print the lines after it, where `...` stands for any text."""
    for command, wanted in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", session, re.MULTILINE):
        program, *words = shlex.split(command.replace("\\\n", " "))
        words = [sys.executable, *PROGRAMS[program], *words]
        result = subprocess.run(
            words, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(wanted, result.stdout, flags), (
            f"{command}\n{result.stdout}"
        )
        assert result.returncode == bool(re.search(r": (error|race): |^the result changes", wanted)), (
            result.stdout
        )


@pytest.mark.parametrize("page", ["tutorial", "commands", "python", "embedding", "debugging", "walkthrough"])
def test_the_examples_of_a_page_run(page, tmp_path, monkeypatch):
    """A `python` block is run, or saved if it starts with `# NAME.py`. A `console` block is a session."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.syspath_prepend(tmp_path)
    blocks = re.findall(r"^```(python|console)\n(.*?)^```", (DOCS / f"{page}.md").read_text(), re.M | re.S)
    assert blocks
    names = {"__name__": __name__}
    for language, block in blocks:
        if language == "console":
            run_session(block, tmp_path)
        elif file := re.match(r"# (\w+\.py)\n", block):
            (tmp_path / file[1]).write_text(block)
        else:
            exec(block, names)


def test_the_generated_pages_are_current():
    for path, text in import_file(DOCS / "generate.py").pages().items():
        assert path.read_text() == text, "run python docs/generate.py"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_links_lead_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), *DOCS.glob("*.md")]:
        prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert not broken
