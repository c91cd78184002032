"""The options of a compilation, for every way to start one.

A field of `CodeOptions` is a keyword of `compile`, `compile_to`, `sweep`, `explain`, `use_in_triton` and a
Gluon launch, and a flag of the commands. A pass gets those that it has fields for, and holds their defaults.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from numbers import Integral
from typing import TYPE_CHECKING, Annotated, TypedDict, cast, get_args, get_type_hints

from amdgl.diagnostics import CompileError
from amdgl.targets import TARGETS

if TYPE_CHECKING:
    from amdgl.pipeline import Pipeline


@dataclass(frozen=True)
class Text:
    help: str

    def checked(self, name: str, value: object) -> object:
        if not isinstance(value, str):
            raise CompileError(f"{name} must be a string, not {value!r}")
        return value


@dataclass(frozen=True)
class Switch:
    help: str

    def checked(self, name: str, value: object) -> object:
        if value not in (True, False):
            raise CompileError(f"{name} must be True or False, not {value!r}")
        return bool(value)


@dataclass(frozen=True)
class Count:
    help: str
    least: int = 1
    is_power_of_two: bool = False

    def checked(self, name: str, value: object) -> object:
        if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < self.least:
            raise CompileError(f"{name} must be a positive whole number, not {value!r}")
        if self.is_power_of_two and int(value).bit_count() > 1:
            raise CompileError(f"{name} must be a power of two, not {value}")
        return int(value)


class CodeOptions(TypedDict, total=False):
    """What shapes a kernel's code. None means the default."""

    arch: Annotated[str | None, Text(f"{', '.join(TARGETS)}; by default, what the module says")]
    num_warps: Annotated[int | None, Count("warps a workgroup", is_power_of_two=True)]
    num_stages: Annotated[int | None, Count("stages of a pipelined loop (TTIR)", least=0)]
    num_ctas: Annotated[int | None, Count("workgroups a cluster", is_power_of_two=True)]
    use_async_copy: Annotated[bool | None, Switch("pipeline with async copies (TTIR)")]
    enable_fp_fusion: Annotated[bool | None, Switch("let a product be added before it is rounded")]
    noalias: Annotated[bool | None, Switch("promise that no two arguments overlap")]
    debug: Annotated[bool | None, Switch("check asserts and integer overflow (Gluon)")]


class Options(CodeOptions, total=False):
    """Also which kernel is compiled, and by what."""

    signature: Mapping[str, object] | None
    """The types of a Gluon kernel's run-time parameters."""
    constexprs: Mapping[str, object] | None
    """The values of its other parameters."""
    name: str | None
    """One of several kernels."""
    pipeline: "Pipeline | None"
    code_generator: str | None
    """`llvmlite`, `triton` or the path of an `llc`."""


CODE_OPTIONS: dict[str, Text | Switch | Count] = {
    name: get_args(hint)[1] for name, hint in get_type_hints(CodeOptions, include_extras=True).items()
}
_BY_POSITION = ("arch", "num_warps", "num_stages", "num_ctas", "use_async_copy", "signature", "constexprs")


def checked_options(given: Mapping[str, object], leading: Sequence[object] = ()) -> Options:
    """The options that are set, in a new record. `leading` are those that were given by position."""
    if len(leading) > len(_BY_POSITION) or given.keys() & _BY_POSITION[: len(leading)]:
        raise CompileError("too many options are given by position; give each once, by name")
    options, known = {}, list(Options.__annotations__)
    for name, value in [*zip(_BY_POSITION, leading), *given.items()]:
        if name not in known:
            close = get_close_matches(str(name), known, n=1)
            advice = f"did you mean '{close[0]}'?" if close else f"the options are {', '.join(known)}"
            raise CompileError(f"there is no option '{name}'; {advice}")
        if value is not None:
            options[name] = CODE_OPTIONS[name].checked(name, value) if name in CODE_OPTIONS else value
    return cast(Options, options)
