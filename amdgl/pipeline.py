"""The stages from TTIR to LLVM IR, as lists of passes."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, TypeVar, get_args

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect
from xdsl.passes import ModulePass

from amdgl.codegen import generate
from amdgl.diagnostics import CompileError, reporting_faults
from amdgl.dialects import check_size, print_module, verify
from amdgl.dialects.queries import target_of
from amdgl.dialects.stock import adopt_stock_ops
from amdgl.lowering.context import lowerings
from amdgl.lowering.module import LoweringOptions, lower_module
from amdgl.plugins import apply_foreign_pass, context_with, find_pass
from amdgl.transforms import PASSES

Step = str | ModulePass
"""A pass, or the name of one, which then takes the compile options that it has fields for."""
Steps = tuple[Step, ...]

Stage = Literal["optimize", "prepare", "gluon"]
Observer = Callable[[str, ModuleOp, float], object]
"""Called after each pass with its name, the module and the seconds that it took."""

Configured = TypeVar("Configured", bound=ModulePass | LoweringOptions)

LOWERING, CODE_GENERATION = "lowering", "code-generation"
"""The names under which observers hear of the two steps after the passes. Neither changes the module."""


@dataclass(frozen=True)
class Pipeline:
    """The passes of a compile. `Pipeline()` is the default; each method gives a changed copy."""

    optimize: Steps = (
        "amdgl-promise-noalias",
        "inline",
        "triton-rewrite-tensor-descriptor-to-pointer",
        "amdgl-legalize-dots",
        "canonicalize",
        "triton-licm",
        "triton-loop-unroll",
        "cse",
        "convert-triton-to-tritongpu",
        "tritongpu-coalesce",
        "tritonamdgpu-accelerate-matmul",
        "tritongpu-remove-layout-conversions",
        "tritonamdgpu-in-thread-transpose",
        "tritonamdgpu-optimize-epilogue",
        "tritonamdgpu-optimize-descriptor-encoding",
        "tritongpu-fuse-nested-loops",
        "tritonamdgpu-schedule-loops",
        "tritonamdgpu-pipeline",
        "tritonamdgpu-coalesce-async-copy",
        "tritonamdgpu-convert-tensor-ops",
        "canonicalize",
        "tritongpu-remove-layout-conversions",
        "tritongpu-reduce-data-duplication",
        "tritonamdgpu-convert-buffer-ops",
        "canonicalize",
        "amdgl-divide-among-cluster",
        "cse",
        "amdgl-schedule-dots",
        "tritonamdgpu-warp-pipeline",
    )
    """From TTIR to optimized TTGIR. Input that already has layouts skips this stage."""

    prepare: Steps = (
        "amdgl-promise-noalias",
        "amdgl-inline-for-warp-groups",
        "amdgl-resolve-barrier-tokens",
        "tritonamdgpu-optimize-descriptor-encoding",
        "tritonamdgpu-convert-tensor-ops",
        "amdgl-merge-cluster",
        "tritongpu-allocate-warp-groups",
        "convert-warp-pipeline",
        "amdgl-copy-through-registers",
        "amdgl-commit-before-wait",
        "allocate-shared-memory",
        "insert-barriers",
        "amdgl-order-global-memory",
        "tritonamdgpu-update-async-wait-count",
        "amdgl-split-scheduling-regions",
    )
    """Makes TTGIR ready to lower: LDS offsets, barriers and wait counts."""

    dialects: tuple[Dialect, ...] = ()
    """Further dialects that IR text may use."""

    observers: tuple[Observer, ...] = ()

    gluon: Steps = (
        "triton-loop-unroll",
        "canonicalize",
        "cse",
        "tritonamdgpu-warp-pipeline",
        "amdgl-resolve-barrier-tokens",
    )
    """From what a Gluon function emits to TTGIR. It takes the place of `optimize`."""

    @property
    def names(self) -> list[str]:
        """The passes that TTIR goes through, in order."""
        return [_name_of(step) for step in self.optimize + self.prepare]

    def foreign_code(self, module: ModuleOp | None = None) -> list[object]:
        """The passes, ops and lowerings from outside amdgl that a compile of the module may run."""
        steps = (*self.optimize, *self.gluon, *self.prepare)
        ops = [op for dialect in self.dialects for op in dialect.operations]
        ops += dict.fromkeys(type(op) for op in module.walk() if op is not module) if module else ()
        # Finding amdgl's own passes by name would import them all.
        others = [step for step in steps if not isinstance(step, str) or step not in PASSES]
        passes = [find_pass(step) if isinstance(step, str) else type(step) for step in others]
        functions = [lowering for op, lowering in lowerings().items() if _is_own(op) or op in ops]
        return [each for each in (*passes, *ops, *functions) if not _is_own(each)]

    def replace(self, name: str, *steps: Step) -> "Pipeline":
        """Put `steps` in the place of each pass of that name."""
        return self._edit(name, lambda old: steps)

    def without(self, name: str) -> "Pipeline":
        return self.replace(name)

    def insert_before(self, name: str, *steps: Step) -> "Pipeline":
        return self._edit(name, lambda old: (*steps, old))

    def insert_after(self, name: str, *steps: Step) -> "Pipeline":
        return self._edit(name, lambda old: (old, *steps))

    def prepend(self, stage: Stage, *steps: Step) -> "Pipeline":
        """Start a stage with `steps`. The start of `prepare` sees every kernel as TTGIR, once."""
        if stage not in get_args(Stage):
            raise CompileError(f"there is no stage '{stage}'; the stages are {', '.join(get_args(Stage))}")
        return self._with_stages(lambda old: (*_checked(steps), *old), stage)

    def up_to(self, name: str) -> "Pipeline":
        """End each stage after its first pass of that name."""
        self._require(name)

        def cut(steps: Steps) -> Steps:
            names = list(map(_name_of, steps))
            return steps[: names.index(name) + 1] if name in names else steps

        return self._with_stages(cut, *get_args(Stage))

    def with_dialects(self, *dialects: Dialect) -> "Pipeline":
        return replace(self, dialects=self.dialects + dialects)

    def observed_by(self, observer: Observer) -> "Pipeline":
        return replace(self, observers=(*self.observers, observer))

    def dumping(self) -> "Pipeline":
        """Print the IR after each pass, on standard error."""
        return self.observed_by(print_dump)

    def timing(self) -> "Pipeline":
        """Print the time of each pass, of lowering and of code generation, on standard error."""
        return self.observed_by(print_time)

    def _require(self, name: str) -> None:
        names = dict.fromkeys([*self.names, *map(_name_of, self.gluon)])
        if name not in names:
            raise CompileError(f"the pipeline has no pass '{name}'; it has {', '.join(names)}")

    def _edit(self, name: str, change: Callable[[Step], Steps]) -> "Pipeline":
        self._require(name)

        def edited(steps: Steps) -> Steps:
            groups = (_checked(change(old)) if _name_of(old) == name else (old,) for old in steps)
            return tuple(new for group in groups for new in group)

        return self._with_stages(edited, *get_args(Stage))

    def _with_stages(self, change: Callable[[Steps], Steps], *stages: Stage) -> "Pipeline":
        return replace(self, **{stage: change(getattr(self, stage)) for stage in stages})  # type: ignore[arg-type]

    def run(self, stage: Stage, module: ModuleOp, options: Mapping[str, object] | None = None) -> None:
        """Run one stage on the module, in place."""
        if stage == "prepare":
            check_size(module)
        context = context_with(self.dialects)
        for step in getattr(self, stage):
            each = _instantiate(step, options or {})
            with self.observing(each.name, module):
                apply_pass(each, context, module)

    @contextmanager
    def observing(self, name: str, module: ModuleOp) -> Iterator[None]:
        """Time a step, and tell the observers."""
        start = time.perf_counter()
        yield
        seconds = time.perf_counter() - start
        for observer in self.observers:
            observer(name, module, seconds)


def print_dump(name: str, module: ModuleOp, seconds: float) -> None:
    if name not in (LOWERING, CODE_GENERATION):
        print(f"// -----// IR Dump After {name}\n{print_module(module, locations=False)}", file=sys.stderr)


def print_time(name: str, module: ModuleOp, seconds: float) -> None:
    print(f"{seconds * 1000:8.1f} ms  {name}", file=sys.stderr)


def apply_pass(each: ModulePass, context: Context, module: ModuleOp, verified: bool = True) -> None:
    """A user's pass may make xDSL's stock ops, or break a rule, so its output is adopted and verified."""
    if _is_own(type(each)):
        with reporting_faults(f"running {each.name}"):
            return each.apply(context, module)
    apply_foreign_pass(each, context, module)
    with blaming(each):
        adopt_stock_ops(module)
        return verify(module) if verified else None


@contextmanager
def blaming(each: ModulePass) -> Iterator[None]:
    """Name the pass in an error about the IR that it left."""
    try:
        yield
    except CompileError as fault:
        raise CompileError(f"after the pass '{each.name}': {fault.message}", fault.location) from None


def _is_own(code: object) -> bool:
    return getattr(code, "__module__", "").startswith("amdgl.")


def _checked(steps: Steps) -> Steps:
    for step in steps:
        if not isinstance(step, str | ModulePass):
            raise CompileError(f"{step!r} is not a pass; give a pass's name, or an instance of its class")
    return steps


def _name_of(step: Step) -> str:
    return step if isinstance(step, str) else step.name


def _instantiate(step: Step, options: Mapping[str, Any]) -> ModulePass:
    return configured(find_pass(step), options) if isinstance(step, str) else step


def configured(kind: type[Configured], options: Mapping[str, Any]) -> Configured:
    """An instance of a dataclass, with the options that it has fields for."""
    return kind(**{field.name: options[field.name] for field in fields(kind) if field.name in options})


def to_llvm(module: ModuleOp) -> str:
    """The LLVM IR of every function of a TTGIR module, before optimization, unused values included."""
    Pipeline().run("prepare", module)
    return lower_module(module, keep_unused=True).text


def to_assembly(module: ModuleOp) -> str:
    return generate(to_llvm(module), target_of(module)).assembly
