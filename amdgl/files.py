"""Reads users' text, and writes files so that nothing is lost or left half written."""

import codecs
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from amdgl.diagnostics import AmdglError, CompileError, Location

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "UTF-32",
    codecs.BOM_UTF32_BE: "UTF-32",
    codecs.BOM_UTF16_LE: "UTF-16",
    codecs.BOM_UTF16_BE: "UTF-16",
}


def decode_text(data: bytes, name: str) -> str:
    """UTF-8 with any line ends. The error for other bytes says what they seem to be."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as fault:
        raise _not_text(data, Location(name, fault.object.count(b"\n", 0, fault.start) + 1, 1)) from None
    if "\0" in text:
        raise _not_text(data, Location(name, 1, 1))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _not_text(data: bytes, location: Location) -> CompileError:
    unmarked = "binary, or UTF-16" if b"\0" in data else "in an 8-bit encoding such as Latin-1"
    found = next((name for mark, name in _BYTE_ORDER_MARKS.items() if data.startswith(mark)), unmarked)
    return CompileError(f"this file is {found}; amdgl reads text that is saved as UTF-8", location)


def printable(file_name: str) -> str:
    """A file's name need not be UTF-8, but the IR's locations and the debug information must be."""
    return os.fsencode(file_name).decode(errors="replace")


def is_stream(path: Path) -> bool:
    """Whether this is a device, a pipe or standard output. Those are written to, and never replaced."""
    with suppress(OSError, ValueError):
        is_special = path.exists() and not path.is_file() and not path.is_dir()
        return is_special or os.path.samestat(path.stat(), os.fstat(1))
    return False


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Each file is complete before any takes its name. A file keeps its mode, and a symlink is followed."""
    drafts: dict[Path, Path] = {}
    try:
        for path in contents:
            with _writing(path):
                if not is_stream(path):
                    drafts[path] = _replaceable(path).with_name(f".amdgl-{uuid4().hex}")
                    drafts[path].write_bytes(contents[path])
                    with suppress(OSError):  # The file may be new, or its file system without modes.
                        shutil.copymode(path, drafts[path])
        for path in contents.keys() - drafts.keys():
            with _writing(path), path.open("ab") as stream:
                stream.write(contents[path])
        for path, draft in drafts.items():
            with _writing(path):
                draft.replace(os.path.realpath(path))
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()


def _replaceable(path: Path) -> Path:
    """The file that a path leads to. Renaming a draft to it must not do what opening it would refuse."""
    with suppress(FileNotFoundError):
        os.close(os.open(path, os.O_WRONLY))
    return Path(os.path.realpath(path))


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except (OSError, ValueError) as error:
        raise AmdglError(f"cannot write {path}: {getattr(error, 'strerror', None) or error}") from None


def keep_inputs(inputs: list[Path], outputs: list[Path]) -> None:
    for source in filter(os.path.isfile, inputs):
        if any(os.path.isfile(output) and output.samefile(source) for output in outputs):
            raise AmdglError(f"the output would replace the input {source}; choose another name or folder")
