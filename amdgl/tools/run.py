"""`amdgl run`. Its inputs are never changed: each array that the kernel changes is saved under a new name."""

from __future__ import annotations

import io
import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from tokenize import TokenError
from typing import TYPE_CHECKING, NamedTuple

from amdgl.diagnostics import AmdglError
from amdgl.files import keep_inputs, write_files
from amdgl.progress import progress_bar
from amdgl.runtime.kernel import Kernel, TensorDescriptor
from amdgl.tools.source_options import add_source_options, source_and_options

if TYPE_CHECKING:
    from numpy import ndarray

_MACHINE_CODE_SUFFIXES = (".s", ".amdgcn", ".hsaco", ".co")
_ARGUMENT_FORMS = (
    "a number, FILE.npy, FILE.npy:BLOCK (a tensor descriptor; BLOCK as 16x32) or zeros:DTYPE:SHAPE"
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="IR, assembly (.s, .amdgcn) or a code object (.hsaco)")
    # With "*", argparse would refuse values that come after an option.
    values = parser.add_argument("values", nargs="+", default=[], metavar="ARGUMENT", help=_ARGUMENT_FORMS)
    values.required = False
    parser.add_argument("--grid", required=True, type=_grid, metavar="X[,Y[,Z]]", help="programs")
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="DIR",
        help="where NAME.out.npy goes; by default, beside NAME.npy",
    )
    parser.add_argument(
        "--order", choices=("forward", "reverse", "random"), default="forward", help="of waves"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="for --order random")
    parser.add_argument("--no-check", action="store_true", help="ignore races and uninitialized bytes")
    parser.add_argument("--ignore", action="append", default=[], metavar="KIND", help="a kind of hazard")
    parser.add_argument(
        "--program", action="append", type=_grid, metavar="X[,Y[,Z]]", help="run only this one; repeatable"
    )
    parser.add_argument("--workers", type=int, metavar="N", help="threads; by default one for each core")
    parser.add_argument(
        "--limit", type=int, metavar="N", help="instructions after which a program is endless"
    )
    parser.add_argument("--timing", action="store_true", help="print the modelled cycles, by loop and line")
    parser.add_argument("--trace", type=Path, metavar="JSON", help="also write the timeline, for Perfetto")
    group = parser.add_argument_group("for machine code")
    group.add_argument(
        "--metadata", type=Path, metavar="JSON", help="amdgl's or Triton's; by default, beside FILE"
    )
    group.add_argument("--shared", type=int, metavar="BYTES", help="dynamic LDS, if there is no metadata")
    add_source_options(parser)


def run(arguments: Namespace) -> int:
    from amdgl.simulator import simulate

    arrays = _Arrays(arguments.output)
    values = [arrays.read_argument(position, text) for position, text in enumerate(arguments.values, 1)]
    counts = simulate(
        _kernel(arguments),
        arguments.grid,
        *values,
        check=not arguments.no_check,
        ignore=arguments.ignore,
        programs=arguments.program,
        workers=arguments.workers,
        timing=arguments.timing or arguments.trace is not None,
        order=arguments.order,
        seed=arguments.seed,
        progress=progress_bar("programs have run"),
        **({} if arguments.limit is None else {"limit": arguments.limit}),
    )
    traces = (
        {arguments.trace: counts.profile.to_trace().encode()} if counts.profile and arguments.trace else {}
    )
    code = Path(arguments.file)
    keep_inputs([code, arguments.metadata or code.with_suffix(".json")], list(traces))
    saved = arrays.save_changed(traces)
    print(counts)
    if counts.profile:
        print(counts.profile)
    for path in saved:
        print(f"saved {path}")
    return 0


def _grid(text: str) -> list[int]:
    counts = text.replace("x", ",").split(",")
    if len(counts) > 3 or not all(count.strip().isdecimal() for count in counts):
        raise ArgumentTypeError(f"'{text}' is not one to three counts, such as 4 or 4,2")
    return [int(count) for count in counts]


def _kernel(arguments: Namespace) -> Kernel:
    path = Path(arguments.file)
    if path.suffix.lower() in _MACHINE_CODE_SUFFIXES:
        from amdgl.simulator import load_kernel

        facts = {name: getattr(arguments, name) for name in ("metadata", "shared", "num_warps", "num_ctas")}
        return load_kernel(path, name=arguments.kernel, **facts)
    from amdgl.compiler import compile

    source, options = source_and_options(arguments)
    kernel = compile(source, **options)
    for remark in kernel.remarks:
        print(remark, file=sys.stderr)
    return kernel


class _Output(NamedTuple):
    array: ndarray
    stored: ndarray | None
    """What its file holds, if it has one."""


class _Arrays:
    """The arrays that the command line names. A file that is named twice is one array."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.by_input: dict[Path, ndarray] = {}
        self.by_output: dict[Path, _Output] = {}

    def read_argument(self, position: int, text: str) -> ndarray | TensorDescriptor | int | float:
        stem, _, block = text.rpartition(":")
        try:
            if text.lower().endswith(".npy"):
                return self._load(Path(text))
            if stem.lower().endswith(".npy") or stem.count(":") == 2:
                return TensorDescriptor(self.read_argument(position, stem), _shape(block))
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
