"""amdgl's dialects and passes for `xdsl-opt`, which finds them through the entry point `xdsl.universe`.

A name that two packages register breaks every run of `xdsl-opt`. So only `tt`, `ttg` and `amdg` are
offered, and a pass with a general name, such as `cse`, is offered as `amdgl-cse`. Between passes, `arith`,
`scf` and the like are the stock classes.
"""

from dataclasses import dataclass
from functools import partial
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.universe import Universe
from xdsl.utils.frontend import Frontend

from amdgl.dialects import parse
from amdgl.dialects.stock import adopt_stock_ops, to_stock_ops
from amdgl.dialects.syntax.interop import stock_dialect
from amdgl.files import decode_text
from amdgl.transforms import all_passes


def _offered_name(name: str) -> str:
    return name if "triton" in name or name.startswith("amdgl-") else f"amdgl-{name}"


def _offered(kind: type[ModulePass]) -> type[ModulePass]:
    def apply(self: ModulePass, ctx: Context, op: ModuleOp) -> None:
        adopt_stock_ops(op)
        kind.apply(self, ctx, op)
        to_stock_ops(op)

    return type(kind.__name__, (kind,), {"name": _offered_name(kind.name), "apply": apply})


@dataclass(frozen=True)
class _TritonText(Frontend):
    """xDSL's parser cannot read a dump's `#loc` aliases, which follow their uses."""

    def parse(self, ctx: Context, input: IO[bytes], input_name: str) -> ModuleOp:
        module = parse(decode_text(input.read(), input_name), input_name, ctx)
        to_stock_ops(module)
        return module


def _frontend(suffix: str) -> type[Frontend]:
    return type(_TritonText.__name__, (_TritonText,), {"name": suffix})


UNIVERSE = Universe(
    all_dialects={name: partial(stock_dialect, name) for name in ("tt", "ttg", "amdg")},
    all_passes={_offered_name(name): partial(_offered, kind) for name, kind in all_passes().items()},
    all_frontends={suffix: partial(_frontend, suffix) for suffix in ("ttir", "ttgir")},
)
