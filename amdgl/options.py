"""The options of a compilation, for every way to start one.

A field of `CodeOptions` is a keyword of `compile`, `compile_to`, `sweep`, `explain`, `use_in_triton` and a
Gluon launch, and a flag of the commands. A pass, or lowering, gets those that it has fields for, and holds
their defaults.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from numbers import Integral
from typing import TYPE_CHECKING, Annotated, Literal, TypedDict, cast, get_args, get_type_hints

from amdgl.diagnostics import CompileError, Location, remark
from amdgl.targets import TARGETS

if TYPE_CHECKING:
    from amdgl.pipeline import Pipeline

Language = Literal["TTIR", "TTGIR", "Gluon"]


@dataclass(frozen=True)
class Option:
    help: str
    only_for: Language | None = field(default=None, kw_only=True)
    """On a kernel in another language, the option gets a remark."""

    def checked(self, name: str, value: object) -> object:
        raise NotImplementedError


@dataclass(frozen=True)
class Text(Option):
    def checked(self, name: str, value: object) -> object:
        if not isinstance(value, str):
            raise CompileError(f"{name} must be a string, not {value!r}")
        return value


@dataclass(frozen=True)
class Choice(Text):
    choices: tuple[str, ...]

    def checked(self, name: str, value: object) -> object:
        if value not in self.choices:
            raise CompileError(f"{name} must be {' or '.join(map(repr, self.choices))}, not {value!r}")
        return value


@dataclass(frozen=True)
class Pairs(Option):
    """Names with values, also written as `name=value,name`."""

    def checked(self, name: str, value: object) -> object:
        if isinstance(value, str):
            value = [
                tuple(map(str.strip, each.partition("=")[::2])) for each in value.split(",") if each.strip()
            ]
        if not isinstance(value, Sequence):
            raise CompileError(f"{name} must be a string or a list of pairs, not {value!r}")
        for pair in value:
            match pair:
                case (str(key), str()) if key:
                    continue
            raise CompileError(f"each of {name} must be a name and a value, both strings, not {pair!r}")
        return tuple(map(tuple, value))


@dataclass(frozen=True)
class Switch(Option):
    def checked(self, name: str, value: object) -> object:
        if value not in (True, False):
            raise CompileError(f"{name} must be True or False, not {value!r}")
        return bool(value)


@dataclass(frozen=True)
class Count(Option):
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
    num_stages: Annotated[int | None, Count("stages of a pipelined loop", least=0, only_for="TTIR")]
    max_stages: Annotated[int | None, Count("most stages of any loop, whatever it asks", only_for="TTIR")]
    num_ctas: Annotated[int | None, Count("workgroups a cluster", is_power_of_two=True)]
    use_async_copy: Annotated[bool | None, Switch("pipeline with async copies", only_for="TTIR")]
    waves_per_eu: Annotated[int | None, Count("waves a SIMD that the registers must allow", least=0)]
    matrix_instr_nonkdim: Annotated[
        int | None, Count("rows of a matrix instruction", least=0, only_for="TTIR")
    ]
    kpack: Annotated[
        int | None,
        Count("matrix instructions that one LDS read feeds", is_power_of_two=True, only_for="TTIR"),
    ]
    dot_schedule: Annotated[
        str | None,
        Choice(
            "how a loop's dots overlap with its reads of LDS",
            ("auto", "prefetch", "ping-pong", "none"),
            only_for="TTIR",
        ),
    ]
    interleave: Annotated[bool | None, Switch("mix other work among a loop's matrix instructions")]
    enable_fp_fusion: Annotated[bool | None, Switch("let a product be added before it is rounded")]
    allow_flush_denorm: Annotated[bool | None, Switch("let f32 arithmetic take subnormals for zero")]
    wgp_cu_mode: Annotated[
        str | None, Choice("'cu' keeps a workgroup on one compute unit of RDNA's pairs", ("wgp", "cu"))
    ]
    llvm_fn_attrs: Annotated[
        str | Sequence[tuple[str, str]] | None, Pairs("LLVM attributes of the kernel, as 'name=value,name'")
    ]
    schedule_hint: Annotated[str | None, Text("has no effect, as in Triton 3.9")]
    noalias: Annotated[bool | None, Switch("promise that no two arguments overlap")]
    debug: Annotated[bool | None, Switch("check asserts and integer overflow", only_for="Gluon")]
    sanitize_overflow: Annotated[bool | None, Switch("whether debug checks overflow", only_for="Gluon")]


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


CODE_OPTIONS: dict[str, Option] = {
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
            raise CompileError(f"there is no option '{name}'; {advice_on(str(name), known, 'options')}")
        if value is not None:
            options[name] = CODE_OPTIONS[name].checked(name, value) if name in CODE_OPTIONS else value
    return cast(Options, options)


def advice_on(unknown: str, known: Sequence[str], things: str) -> str:
    close = get_close_matches(unknown, known, n=1)
    return f"did you mean '{close[0]}'?" if close else f"the {things} are {', '.join(known)}"


def remark_on_idle_options(options: Options, language: Language, location: Location | None) -> None:
    """Say which options can do nothing to a kernel in this language."""
    for name, value in options.items():
        if name == "schedule_hint" and value not in ("", "none", None):
            remark(f"schedule_hint {CODE_OPTIONS[name].help}", location)
        elif (
            value and name in CODE_OPTIONS and (needed := CODE_OPTIONS[name].only_for) not in (None, language)
        ):
            remark(f"{name} has no effect on {language}, only on {needed}", location)
