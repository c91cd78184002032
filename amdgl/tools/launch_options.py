"""A launch on the command line: its grid, its arguments, and the files of its arrays."""

from __future__ import annotations

import io
import os
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from tokenize import TokenError
from typing import TYPE_CHECKING, NamedTuple

from amdgl.diagnostics import AmdglError
from amdgl.files import keep_inputs, write_files
from amdgl.runtime.kernel import TensorDescriptor

if TYPE_CHECKING:
    from numpy import ndarray

_ARGUMENT_FORMS = (
    "a number, FILE.npy, FILE.npy:BLOCK (a tensor descriptor; BLOCK as 16x32) or zeros:DTYPE:SHAPE"
)


def add_launch_options(parser: ArgumentParser, is_required: bool = True) -> None:
    # With "*", argparse would refuse values that come after an option.
    values = parser.add_argument("values", nargs="+", default=[], metavar="ARGUMENT", help=_ARGUMENT_FORMS)
    values.required = False
    parser.add_argument(
        "--grid", required=is_required, type=read_counts, metavar="X[,Y[,Z]]", help="programs"
    )


def read_counts(text: str) -> list[int]:
    counts = text.replace("x", ",").split(",")
    if len(counts) > 3 or not all(count.strip().isdecimal() for count in counts):
        raise ArgumentTypeError(f"'{text}' is not one to three counts, such as 4 or 4,2")
    return [int(count) for count in counts]


class _Output(NamedTuple):
    array: ndarray
    stored: ndarray | None
    """What its file holds, if it has one."""


class Arrays:
    """The arrays that the command line names. A file that is named twice is one array."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.by_input: dict[Path, ndarray] = {}
        self.by_output: dict[Path, _Output] = {}

    def read_arguments(self, texts: list[str]) -> list[object]:
        return [self._read(position, text) for position, text in enumerate(texts, 1)]

    def _read(self, position: int, text: str) -> ndarray | TensorDescriptor | int | float:
        stem, _, block = text.rpartition(":")
        try:
            if text.lower().endswith(".npy"):
                return self._load(Path(text))
            if stem.lower().endswith(".npy") or stem.count(":") == 2:
                return TensorDescriptor(self._read(position, stem), _shape(block))
            if text.startswith("zeros:"):
                return self._zeros(position, stem.removeprefix("zeros:"), _shape(block))
            return _number(text)
        except (ValueError, TypeError):
            raise AmdglError(f"argument {position}, '{text}', is not {_ARGUMENT_FORMS}") from None

    def _zeros(self, position: int, element: str, shape: list[int]) -> ndarray:
        import numpy as np

        from amdgl.runtime.tensors import ELEMENT_TYPES

        array = np.zeros(shape, ELEMENT_TYPES.get(element, element))
        self._add_output(Path(f"argument{position}.npy"), array, None)
        return array

    def _load(self, path: Path) -> ndarray:
        import numpy as np

        real = Path(os.path.realpath(path))
        if real not in self.by_input:
            try:
                with path.open("rb") as stream:
                    stored = np.lib.format.read_array(stream, allow_pickle=False)
            except (OSError, ValueError, TokenError) as error:
                raise AmdglError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
            # A kernel sees only memory, and takes it for rows of native numbers.
            array = stored.astype(stored.dtype.newbyteorder("="), order="C")
            self._add_output(path, array, stored)
            is_raw = array.dtype.kind == "V" and array.itemsize <= 2  # This is how NumPy saves bf16 and fp8.
            self.by_input[real] = array.view(f"u{array.itemsize}") if is_raw else array
        return self.by_input[real]

    def _add_output(self, source: Path, array: ndarray, stored: ndarray | None) -> None:
        path = (self.folder or source.parent) / f"{source.stem}.out.npy"
        if path in self.by_output:
            raise AmdglError(f"two arguments would both be saved as {path}; rename one")
        self.by_output[path] = _Output(array, stored)

    def save_changed(self, others: dict[Path, bytes]) -> list[Path]:
        """The other files are written with them, or none is."""
        files = {path: content for path, each in self.by_output.items() if (content := _changed_file(each))}
        files |= others
        keep_inputs(list(self.by_input), list(files))
        if files and self.folder:
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise AmdglError(f"cannot make the folder {self.folder}: {error.strerror}") from None
        write_files(files)
        return list(files)


def _changed_file(output: _Output) -> bytes | None:
    """The array as a `.npy` file in its input's order of elements and bytes, unless that is the input."""
    import numpy as np

    array, stored = output
    if stored is not None:
        array = array.astype(stored.dtype, order="F" if np.isfortran(stored) else "C", copy=False)
        if array.tobytes() == stored.tobytes():
            return None
    stream = io.BytesIO()
    np.save(stream, array if array.dtype.isbuiltin != 2 else array.view(f"V{array.itemsize}"))
    return stream.getvalue()


def _shape(text: str) -> list[int]:
    return [int(extent) for extent in text.split("x")]


def _number(text: str) -> int | float:
    try:
        return int(text, 16 if "x" in text.lower() else 10)
    except ValueError:
        return float(text)
