"""Compiles a kernel, watches the passes that decide its LDS map and barriers, and gathers the report."""

import os
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from xdsl.dialects.builtin import ModuleOp

from amdgl.analysis.global_memory.order import Ordering, plan_global_order
from amdgl.analysis.lds.barriers import Barrier, plan_barriers
from amdgl.compiler import Source, compile
from amdgl.diagnostics import CompileError, Location, reporting_faults
from amdgl.dialects import parse
from amdgl.dialects.queries import bit_width, layout_of, shared_layout_of
from amdgl.dialects.types import MemDescType, is_tensor
from amdgl.options import Options, checked_options
from amdgl.pipeline import Pipeline
from amdgl.report.model import LayoutUse, LdsMap, Note
from amdgl.report.notes import Annotator, merged
from amdgl.report.report import Report
from amdgl.report.resources import describe_tile, map_lds, resources_of
from amdgl.report.sources import find_lines, place_of, split_lines
from amdgl.runtime.kernel import Kernel
from amdgl.simulator import sample_profile
from amdgl.transforms.base import Pass
from amdgl.transforms.prepare.insert_barriers import reason_for
from amdgl.transforms.prepare.order_global_memory import OrderGlobalMemory


@dataclass(frozen=True)
class _Look(Pass):
    name = "amdgl-explain"

    look: Callable[[ModuleOp], None]

    def run(self, module: ModuleOp) -> None:
        self.look(module)


class _Witness:
    """Keeps what the later passes would hide. `module` goes on changing until it is ready to lower."""

    module: ModuleOp
    lds: LdsMap

    def __init__(self) -> None:
        self.barriers: dict[str, Barrier | Ordering] = {}

    def join(self, pipeline: Pipeline) -> Pipeline:
        if "insert-barriers" in pipeline.names:
            pipeline = pipeline.insert_before("insert-barriers", _Look(self._see_barriers))
        if OrderGlobalMemory.name in pipeline.names:
            pipeline = pipeline.insert_before(OrderGlobalMemory.name, _Look(self._see_global_order))
        return pipeline.insert_before("allocate-shared-memory", _Look(self._see_buffers))

    def _see_buffers(self, module: ModuleOp) -> None:
        self.module, self.lds = module, map_lds(module)

    def _see_barriers(self, module: ModuleOp) -> None:
        self.barriers = {reason_for(barrier): barrier for barrier in plan_barriers(module).before.values()}

    def _see_global_order(self, module: ModuleOp) -> None:
        self.barriers |= {reason_for(each): each for each in plan_global_order(module).values()}


def explain(
    source: Source | Kernel, *leading: object, launch: Sequence[Any] | None = None, **options: Unpack[Options]
) -> Report:
    """Compile a kernel and say, line by line, what it became and why.

    The arguments are those of `compile`. `source` may also be a compiled `Kernel`, with the `pipeline` that
    compiled it if that is not the default. `launch` is the grid and then the arguments, as `simulate` takes
    them, of the launch to time.
    """
    witness, options = _Witness(), checked_options(options, leading)
    pipeline = options["pipeline"] = witness.join(options.get("pipeline") or Pipeline())
    if isinstance(source, Kernel):
        if len(options) > 1 or "ttgir" not in source.asm:
            raise CompileError("to explain this kernel, or with other options, give its source instead")
        kernel = source
        pipeline.run("prepare", parse(kernel.asm["ttgir"]))
    else:
        kernel = compile(source, **options)
    with reporting_faults("explaining"):
        metadata, (registers, occupancy) = kernel.metadata, resources_of(kernel)
        remarks = [
            Note("remark", each.message, is_costly=not each.is_routine, location=each.location)
            for each in kernel.remarks
        ]
        notes = merged([*remarks, *Annotator(witness.module, witness.barriers).notes()])
        files = dict.fromkeys(note.location.file for note in notes if note.location)
        sources = {file: _lines(file, source) for file in files}
        layouts, profile = _layouts(witness.module), sample_profile(kernel, *launch) if launch else None
        return Report(metadata, notes, witness.lds, registers, occupancy, layouts, sources, kernel, profile)


def _lines(file: str, source: Source | Kernel) -> list[str]:
    if isinstance(source, str) and ("{" in source or "\n" in source):
        return split_lines(source) if file == "<input>" else find_lines(file, None)
    return find_lines(file, Path(source) if isinstance(source, str | os.PathLike) else None)


def _layouts(module: ModuleOp) -> list[LayoutUse]:
    """Each layout of a buffer, or of data that is loaded, stored, converted or multiplied."""
    found: dict[Hashable, LayoutUse] = {}
    for of, place in _moved_types(module):
        is_shared = isinstance(of, MemDescType)
        layout = shared_layout_of(of) if is_shared else layout_of(of)
        if (key := (layout, is_shared and bit_width(of))) not in found:
            encoding = str(of.encoding)
            tile = describe_tile(of) if is_shared else "x".join(map(str, of.get_shape()))
            found[key] = LayoutUse(layout, max(bit_width(of), 8), encoding, tile, [])
        found[key].locations.extend([place] if place else [])
    return list(found.values())


def _moved_types(module: ModuleOp) -> Iterator[tuple[Any, Location | None]]:
    for op in module.walk():
        if not any(word in op.name for word in ("load", "store", "copy", "alloc", "convert_layout", "dot")):
            continue
        for value in (*op.operands, *op.results):
            if is_tensor(value.type) or (isinstance(value.type, MemDescType) and value.owner is op):
                yield value.type, place_of(op)
