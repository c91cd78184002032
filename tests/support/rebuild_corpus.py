"""Writes the generated files of tests/corpus again with Triton: each case's IR, and `triton.json`.

python tests/support/rebuild_corpus.py [CASE...]
"""

import json
import re
import sys

from cases import CORPUS, Case
from peer import triton_build


def generated_files(name):
    """Their texts by path. Locations lose their folders, so that the files are the same on any machine."""
    folder, files = CORPUS / name, {}
    builds = {arch: triton_build(Case(name, arch)) for arch in Case(name).spec.ARCHS}
    for arch, build in builds.items():
        for stage in ("ttir", "ttgir"):
            if build.path(stage).exists():
                text = re.sub(rf'/[^"\s]*/(site-packages|corpus/{name})/', "", build.text(stage))
                files[folder / f"{arch}.{stage}"] = text
    if not name.startswith("user_"):
        recorded = {arch: build.figures for arch, build in builds.items()}
        files[folder / "triton.json"] = json.dumps(recorded, indent=1) + "\n"
    return files


if __name__ == "__main__":
    for name in sys.argv[1:] or sorted(path.parent.name for path in CORPUS.glob("*/case.py")):
        for path, text in generated_files(name).items():
            path.write_text(text)
