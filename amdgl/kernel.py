"""A compiled kernel, its metadata, and how its arguments are packed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from amdgl.diagnostics import Remark

MESSAGE_PORT = 0x7FF00000
"""An LDS address beyond any allocation, so hardware drops stores to it. The simulator listens there.

A lane reports by one 16-byte store: the index into `Metadata.messages`, the row-major index of the
element in its tensor, and the element's bits as a 64-bit integer.
"""


@dataclass(frozen=True)
class Message:
    """The text of a `tt.assert`, or of one operand of a `tt.print`."""

    kind: Literal["print", "assert"]
    text: str
    type: str | None = None
    """The value's type as in `Parameter.type`; None when there is only text."""
    shape: tuple[int, ...] = ()
    hex: bool = False


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    """Triton's spelling: `i32`, `fp16`, `*bf16`, `*fp8e4nv`, `tensordesc<fp16[64, 64]>`."""
    divisibility: int = 1


@dataclass(frozen=True)
class Metadata:
    name: str
    arch: str
    num_warps: int
    num_ctas: int
    warp_size: int
    shared: int
    tensordesc_meta: list[dict[str, Any]] = field(default_factory=list)
    parameters: tuple[Parameter, ...] | None = None
    """The parameters as the IR declares them; None for another compiler's code."""
    messages: tuple[Message, ...] = ()


@dataclass(frozen=True)
class Kernel:
    metadata: Metadata
    asm: Mapping[str, Any]
    """The stages by name: `ttgir`, `llir` and `amdgcn` are text, `hsaco` is bytes."""
    remarks: tuple[Remark, ...] = ()
