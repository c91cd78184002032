"""Writes ops.md and passes.md from the classes and docstrings in the code: `python docs/generate.py`."""

import ast
import dataclasses
import inspect
import textwrap
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, get_args

from xdsl import irdl, traits

from amdgl.dialects import effects, fields, properties
from amdgl.dialects.registry import DIALECTS
from amdgl.pipeline import Pipeline, Stage
from amdgl.transforms import all_passes

NOTICE = "`python docs/generate.py` writes this page from the code."

OPS_INTRODUCTION = """\
Each op is a class of the module `amdgl.dialects.DIALECT`. Its constructor takes the fields in the order
shown, or by name. `%` marks an operand, `->` a result, `{}` a region and `^` a successor; the rest are
properties, with their defaults. `?` means optional and `...` any number. [Input](input.md) describes the
text form.

The effects are the op's [traits](embedding.md#what-an-op-does). An op that shows none may have any."""

PASSES_INTRODUCTION = """\
`amdgl-opt -p 'NAME{option=value}'` runs one pass. Options are listed with their defaults; each pass also
takes `gfx-arch`, which replaces the module's target. [Embedding](embedding.md) shows how to change the
pipeline."""

_MARKS = {
    fields.OperandField: "%{}",
    fields.ResultField: "-> {}",
    irdl.RegionDef: "{{{}}}",
    fields.Successor: "^{}",
}


def _table(headings: list[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    cells = ([" ".join(cell.split()).replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _field(field: Any) -> str:
    if isinstance(field, properties.Property):
        if field.default is properties.REQUIRED:
            return f"`{field.name}`"
        is_plain = isinstance(field.default, int | str)
        return f"`{field.name}={field.default!r}`" if is_plain else f"`{field.name}?`"
    mark = next(mark for sort, mark in _MARKS.items() if isinstance(field, sort))
    is_variadic = getattr(field, "is_variadic", isinstance(field, fields.Bodies))
    count = "..." if is_variadic else "?" if getattr(field, "is_optional", False) else ""
    return f"`{mark.format(field.name + count)}`"


def _effect(trait: traits.OpTrait) -> str | None:
    name = type(trait).__name__
    match trait:
        case effects.Effect() | effects.ViewOf():
            return f"{name}({trait.field})"
        case effects.Async() | effects.Waits():
            return f"{name}({trait.queue.name})"
        case (
            traits.MemoryEffect() | effects.WorkgroupBarrier() | effects.NoAccess() | effects.SchedulingHint()
        ):
            return name
    return None


def _row(op: Any) -> Iterator[str]:
    yield from (f"`{op.name}`", f"`{op.__name__}`", ", ".join(map(_field, op.fields.values())))
    yield ", ".join(f"`{each}`" for each in sorted(filter(None, map(_effect, op.traits))))
    yield op.__doc__


def ops_page() -> Iterator[str]:
    yield from ("# Ops", NOTICE, OPS_INTRODUCTION)
    for dialect in DIALECTS:
        rows = map(_row, sorted(dialect.operations, key=lambda op: op.name))
        yield from (f"## {dialect.name}", _table(["op", "class", "fields", "effects", "meaning"], rows))


def _field_docstrings(cls: type) -> dict[str, str]:
    """Python drops the string after a field, so it is read from the source."""
    definition: Any = ast.parse(textwrap.dedent(inspect.getsource(cls))).body[0]
    return {
        ast.unparse(field.target): inspect.cleandoc(ast.literal_eval(after.value))
        for field, after in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def passes_page() -> Iterator[str]:
    yield from ("# Passes", NOTICE, PASSES_INTRODUCTION)
    for stage in get_args(Stage):
        yield from (f"## The stage `{stage}`", _field_docstrings(Pipeline)[stage])
        yield "\n".join(f"1. [`{name}`](#{name})" for name in getattr(Pipeline(), stage))
    yield "## All passes"
    for name, kind in all_passes().items():
        yield from (f"### {name}", inspect.cleandoc(kind.__doc__ or ""))
        meanings = _field_docstrings(kind)
        options = [each for each in dataclasses.fields(kind) if each.name in inspect.get_annotations(kind)]
        if options:
            yield "\n".join(_option(each, meanings.get(each.name)) for each in options)


def _option(option: dataclasses.Field[Any], meaning: str | None) -> str:
    default = "" if option.default is None else f"={str(option.default).lower()}"
    return f"- `{option.name.replace('_', '-')}{default}`" + (f": {meaning}" if meaning else "")


def pages() -> dict[Path, str]:
    parts = {"ops.md": ops_page(), "passes.md": passes_page()}
    return {Path(__file__).with_name(name): "\n\n".join(each) + "\n" for name, each in parts.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
