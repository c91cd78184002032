"""A compiled kernel and its metadata, in memory and on disk.

The metadata keeps Triton's field names, so that either compiler's JSON can launch either's code.
"""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict

from amdgl.diagnostics import AmdglError, Remark
from amdgl.files import is_stream, write_files
from amdgl.notebook import Drawable

FORMAT_VERSION = 1
"""The version of the JSON form of `Metadata`. A reader refuses later ones."""

MESSAGE_PORT = 0x7FF00000
"""An LDS address beyond any allocation, so hardware drops stores to it. The simulator listens there.

A lane reports by one 16-byte store: the index into `Metadata.messages`, the row-major index of the
element in its tensor, and the element's bits as a 64-bit integer.
"""

DISCARD_TAG, DISCARD_FIELD_BITS, DISCARD_GRANULE = 0b11, 15, 16
"""`s_ttracedata` of a word with the tag on top tells the simulator that some LDS holds nothing of use.

The word's other fields are the length and, lowest, the start, both in granules. Hardware ignores it.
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
    noalias: bool = False


class TdmTile(TypedDict):
    """What a launcher needs to know to pack a TDM descriptor."""

    block_size: list[int]
    elem_bits: int
    interval_padding_pairs: NotRequired[list[list[int]]]


@dataclass(frozen=True)
class Metadata:
    name: str
    arch: str
    num_warps: int
    num_ctas: int
    warp_size: int
    shared: int
    tensordesc_meta: list[TdmTile] = field(default_factory=list)
    parameters: tuple[Parameter, ...] | None = None
    """The parameters as the IR declares them; None for another compiler's code."""
    messages: tuple[Message, ...] = ()

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, indent=2) + "\n"

    @classmethod
    def from_json(cls, text: str | bytes, origin: str = "the metadata") -> "Metadata":
        """Read what `to_json` writes, or the JSON that Triton keeps beside a code object."""

        def checked(key: str, kind: type) -> Any:
            if type(record[key]) is not kind:
                raise TypeError(
                    f"'{key}' must be {'text' if kind is str else 'a whole number'}, not {record[key]!r}"
                )
            return record[key]

        try:
            record = {"format_version": FORMAT_VERSION, "num_ctas": 1, **json.loads(text)}
            if checked("format_version", int) > FORMAT_VERSION:
                raise AmdglError(f"{origin} has format version {record['format_version']}; upgrade amdgl")
            parameters = record.get("parameters")
            return cls(
                **{key: checked(key, str) for key in ("name", "arch")},
                **{key: checked(key, int) for key in ("num_warps", "num_ctas", "warp_size", "shared")},
                tensordesc_meta=list(record.get("tensordesc_meta") or []),
                parameters=None if parameters is None else tuple(Parameter(**each) for each in parameters),
                messages=tuple(
                    Message(**{**each, "shape": tuple(each["shape"])}) for each in record.get("messages", ())
                ),
            )
        except KeyError as error:
            raise AmdglError(f"{origin} lacks the field {error}") from None
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise AmdglError(f"{origin} is not a kernel's metadata: {error}") from None


@dataclass(frozen=True)
class Kernel(Drawable):
    metadata: Metadata
    asm: Mapping[str, Any]
    """The stages by name: `ttgir`, `llir` and `amdgcn` are text, `hsaco` is bytes."""
    remarks: tuple[Remark, ...] = ()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the code object to `path`, and the metadata beside it with the suffix `.json`.

        A `.json` that holds anything else is not replaced. A device or a pipe gets the code object alone.
        """
        code_path = Path(path)
        if code_path.suffix == ".json" or not code_path.name:
            raise AmdglError(f"cannot save a code object as '{path}'; give a name that ends in .hsaco")
        if "hsaco" not in self.asm:
            raise AmdglError("this kernel was loaded from assembly, and has no code object to save")
        contents = {code_path: self.asm["hsaco"]}
        if not is_stream(code_path):
            _require_metadata(beside := code_path.with_suffix(".json"))
            contents[beside] = self.metadata.to_json().encode()
        write_files(contents)


def _require_metadata(path: Path) -> None:
    try:
        if os.path.isfile(path) and (old := path.read_bytes()):
            Metadata.from_json(old)
    except (AmdglError, OSError):
        raise AmdglError(
            f"the kernel's metadata would replace {path}, which holds something else; "
            "move that, or give the code object another name"
        ) from None


@dataclass(frozen=True, eq=False)
class TensorDescriptor:
    """A host-made descriptor argument: the array or tensor `base`, moved in tiles of `block_shape`."""

    base: Any
    block_shape: Sequence[int]
    layout: object = None
    """The shared layout of a tile, which a Gluon kernel needs."""
    padding: Literal["zero", "nan"] = "zero"

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.base.shape)

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""
        if hasattr(self.base, "stride"):
            return tuple(self.base.stride())
        return tuple(stride // self.base.itemsize for stride in self.base.strides)
