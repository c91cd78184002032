"""The stages from TTIR to LLVM IR, as lists of passes."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from amdgl.codegen import generate
from amdgl.diagnostics import CompileError, reporting_faults
from amdgl.dialects import check_size
from amdgl.dialects.queries import target_of
from amdgl.lowering.module import lower_module
from amdgl.transforms import find_pass

Step = str | ModulePass
"""A pass, or the name of one, which then takes the compile options that it has fields for."""

Stage = Literal["optimize", "prepare"]
Observer = Callable[[str, ModuleOp, float], object]
"""Called after each pass with its name, the module and the seconds that it took."""


@dataclass(frozen=True)
class Pipeline:
    """The passes of a compile. `Pipeline()` is the default; each method gives a changed copy."""

    optimize: tuple[Step, ...] = (
        "inline",
        "triton-rewrite-tensor-descriptor-to-pointer",
        "amdgl-legalize-dots",
        "canonicalize",
        "triton-licm",
        "cse",
        "convert-triton-to-tritongpu",
        "tritongpu-coalesce",
        "tritonamdgpu-accelerate-matmul",
        "tritongpu-remove-layout-conversions",
        "tritonamdgpu-optimize-epilogue",
        "tritonamdgpu-optimize-descriptor-encoding",
        "tritonamdgpu-schedule-loops",
        "tritonamdgpu-pipeline",
        "tritonamdgpu-coalesce-async-copy",
        "tritonamdgpu-convert-tensor-ops",
        "canonicalize",
        "tritongpu-remove-layout-conversions",
        "tritonamdgpu-convert-buffer-ops",
        "canonicalize",
        "cse",
    )
    """From TTIR to optimized TTGIR. Input that already has layouts skips this stage."""

    prepare: tuple[Step, ...] = (
        "amdgl-resolve-barrier-tokens",
        "tritonamdgpu-optimize-descriptor-encoding",
        "tritonamdgpu-convert-tensor-ops",
        "tritongpu-allocate-warp-groups",
        "convert-warp-pipeline",
        "amdgl-copy-through-registers",
        "amdgl-commit-before-wait",
        "allocate-shared-memory",
        "insert-barriers",
        "tritonamdgpu-update-async-wait-count",
    )
    """Makes TTGIR ready to lower: LDS offsets, barriers and wait counts."""

    observer: Observer | None = None

    @property
    def names(self) -> list[str]:
        return [_name_of(step) for step in self.optimize + self.prepare]

    def replace(self, name: str, *steps: Step) -> "Pipeline":
        """Put `steps` in the place of each pass of that name."""
        return self._edit(name, lambda old: steps)

    def without(self, name: str) -> "Pipeline":
        return self.replace(name)

    def insert_before(self, name: str, *steps: Step) -> "Pipeline":
        return self._edit(name, lambda old: (*steps, old))

    def insert_after(self, name: str, *steps: Step) -> "Pipeline":
        return self._edit(name, lambda old: (old, *steps))

    def observed_by(self, observer: Observer) -> "Pipeline":
        return replace(self, observer=observer)

    def _edit(self, name: str, change: Callable[[Step], tuple[Step, ...]]) -> "Pipeline":
        if name not in self.names:
            raise CompileError(f"the pipeline has no pass '{name}'; it has {', '.join(self.names)}")

        def edited(steps: tuple[Step, ...]) -> tuple[Step, ...]:
            return tuple(new for old in steps for new in (change(old) if _name_of(old) == name else (old,)))

        return replace(self, optimize=edited(self.optimize), prepare=edited(self.prepare))

    def run(self, stage: Stage, module: ModuleOp, options: Mapping[str, Any] | None = None) -> None:
        """Run one stage on the module, in place."""
        if stage == "prepare":
            check_size(module)
        for step in getattr(self, stage):
            each = _instantiate(step, options or {})
            start = time.perf_counter()
            with reporting_faults(f"running {each.name}"):
                each.apply(Context(), module)
            if self.observer:
                self.observer(each.name, module, time.perf_counter() - start)


def _name_of(step: Step) -> str:
    return step if isinstance(step, str) else step.name


def _instantiate(step: Step, options: Mapping[str, Any]) -> ModulePass:
    if not isinstance(step, str):
        return step
    kind = find_pass(step)
    return kind(**{field.name: options[field.name] for field in fields(kind) if field.name in options})


def to_llvm(module: ModuleOp) -> str:
    """The LLVM IR of every function of a TTGIR module, before optimization, unused values included."""
    Pipeline().run("prepare", module)
    return lower_module(module, keep_unused=True).text


def to_assembly(module: ModuleOp) -> str:
    return generate(to_llvm(module), target_of(module)).assembly
