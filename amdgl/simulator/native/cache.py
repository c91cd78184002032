"""Compiled code on disk. The cache only ever saves time: whatever goes wrong with it counts as a miss.

An entry takes its name only when it is complete, and starts with a digest of its key and contents.
"""

import hashlib
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from amdgl.diagnostics import AmdglError
from amdgl.files import write_files

_DIGEST_BYTES = 16
_SOURCES = ("simulator", "machine", "targets", "runtime/kernel")
"""What compiled code is made from, as folders or modules of amdgl."""


def digest(*parts: bytes) -> bytes:
    return hashlib.sha256(b"\0".join(parts)).digest()[:_DIGEST_BYTES]


@cache
def source_digest() -> bytes:
    root = Path(__file__).parents[2]
    files = [path for name in _SOURCES for path in (*root.glob(f"{name}.py"), *(root / name).rglob("*.py"))]
    return digest(*[path.read_bytes() for path in sorted(files)])


def _path(key: bytes) -> Path:
    shared = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("AMDGL_CACHE_DIR") or Path(shared, "amdgl"), "simulator", key.hex())


def read(key: bytes) -> bytes | None:
    try:
        entry = _path(key).read_bytes()
    except (OSError, RuntimeError):  # A user may have no home.
        return None
    contents = entry[_DIGEST_BYTES:]
    return contents if entry[:_DIGEST_BYTES] == digest(key, contents) else None


def write(key: bytes, contents: bytes) -> None:
    with suppress(OSError, RuntimeError, AmdglError):
        path = _path(key)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_files({path: digest(key, contents) + contents})
