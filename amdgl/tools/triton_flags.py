"""The command line of `triton-opt`, so that a RUN line of Triton's works once the command is swapped."""

import re
from argparse import Namespace
from collections.abc import Container, Sequence
from typing import get_type_hints

from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec

HELP = """Passes may also be given as triton-opt takes them: --NAME, or --NAME="option=value option=value".
--convert-triton-amdgpu-to-llvm=gfx-arch=A means --arch A -t llvm."""

_FLAG = re.compile(r"--?(?:mlir-(?=print))?([a-z][\w-]{2,})(=.*)?", re.DOTALL)
_LOWERING = "convert-triton-amdgpu-to-llvm"
_PARTS_OF_LOWERING = ("allocate-shared-memory", "allocate-amdgpu-shared-memory", "convert-scf-to-cf")


def separate(words: Sequence[str], options: Container[str]) -> tuple[list[str], list[ArgSpec]]:
    """The words for argparse, and the passes: any flag that is not in `options`. One dash will do."""
    own_words, passes = [], []
    for word in words:
        if not (flag := _FLAG.fullmatch(word)):
            own_words.append(word)
        elif f"--{flag[1]}" in options:
            own_words.append(f"--{flag[1]}{flag[2] or ''}")
        else:
            pairs = [option.partition("=") for option in (flag[2] or "")[1:].split()]
            passes.append(ArgSpec(flag[1], {key: (_value(text),) for key, _, text in pairs}))
    return own_words, passes


def _value(text: str) -> bool | int | str:
    if text.lower() in ("", "true", "false"):
        return text.lower() != "false"
    return int(text) if re.fullmatch(r"-?[0-9]+", text) else text.strip("\"'")


def instantiate(kind: type[ModulePass], spec: ArgSpec) -> ModulePass:
    """Make a pass from its options. As in Triton, 0 and 1 serve for a Boolean."""
    booleans = [name for name, hint in get_type_hints(kind).items() if hint in (bool, bool | None)]
    options = {
        key: (bool(values[0]),) if key in booleans and values in ((0,), (1,)) else values
        for key, values in spec.normalize_parameter_names().parameters.items()
    }
    return kind.from_spec(ArgSpec(spec.name, options))


def before_lowering(specs: list[ArgSpec], flags: Namespace) -> list[ArgSpec]:
    """The passes to run. Triton's lowering pass sets `-t llvm`, which does its helpers' work too."""
    for index, spec in enumerate(specs):
        if spec.name == _LOWERING:
            if flags.target == "mlir":
                raise ValueError(f"--{_LOWERING} gives LLVM IR, so it does not go with -t mlir")
            options = spec.normalize_parameter_names().parameters
            for arch in options.get("gfx_arch") or options.get("arch", ()):
                flags.arch = str(arch)
            flags.target = flags.target or "llvm"
            return [each for each in specs[:index] if each.name not in _PARTS_OF_LOWERING]
    return specs
