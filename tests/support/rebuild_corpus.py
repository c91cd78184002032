"""Writes the generated files of tests/corpus again with Triton: each case's IR, and `triton.json`.

python tests/support/rebuild_corpus.py [CASE...]
"""

import json
import re
import sys

from cases import CORPUS, Case, assembly_figure, instruction_names
from peer import triton_build

NOTES = {
    "kernarg_bytes": "kernarg_segment_size",
    "vgprs": "vgpr_count",
    "sgprs": "sgpr_count",
    "vgpr_spills": "vgpr_spill_count",
}


def figures(build):
    assembly, metadata = build.text("amdgcn"), build.metadata
    names = instruction_names(assembly)
    return {
        **{key: metadata[key] for key in ("shared", "num_warps", "num_ctas")},
        **{key: assembly_figure(assembly, note) for key, note in NOTES.items()},
        "instructions": len(names),
        "barriers": names.count("s_barrier") + names.count("s_barrier_wait"),
        "tensordesc_meta": metadata.get("tensordesc_meta"),
    }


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
        recorded = {arch: figures(build) for arch, build in builds.items()}
        files[folder / "triton.json"] = json.dumps(recorded, indent=1) + "\n"
    return files


if __name__ == "__main__":
    for name in sys.argv[1:] or sorted(path.parent.name for path in CORPUS.glob("*/case.py")):
        for path, text in generated_files(name).items():
            path.write_text(text)
