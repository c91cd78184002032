"""Compiled code on disk. The cache only ever saves time: whatever goes wrong with it counts as a miss.

An entry takes its name only when it is complete, and starts with a digest of its key and contents.
"""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from amdgl.diagnostics import AmdglError
from amdgl.files import write_files

_DIGEST_BYTES = 16


def digest(*parts: bytes) -> bytes:
    framed = (len(part).to_bytes(8) + part for part in parts)
    return hashlib.sha256(b"".join(framed)).digest()[:_DIGEST_BYTES]


@cache
def source_digest(*names: str) -> bytes:
    """Of these folders or modules of amdgl, or else of all its source."""
    root = Path(__file__).parent
    patterns = [pattern for name in names or ["."] for pattern in (f"{name}.py", f"{name}/**/*.py")]
    files = [path for pattern in patterns for path in root.glob(pattern) if path.is_file()]
    return digest(*[path.read_bytes() for path in sorted(files)])


@dataclass(frozen=True)
class DiskCache:
    """One folder of `$AMDGL_CACHE_DIR`, or else of `amdgl` in the user's cache. A key is a `digest`."""

    folder: str

    def _path(self, key: bytes) -> Path:
        root = os.environ.get("AMDGL_CACHE_DIR")
        if not root:
            root = os.path.join(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "amdgl")
        return Path(root, self.folder, key.hex())

    def read(self, key: bytes) -> bytes | None:
        try:
            entry = self._path(key).read_bytes()
        except (OSError, RuntimeError):  # A user may have no home.
            return None
        contents = entry[_DIGEST_BYTES:]
        return contents if entry[:_DIGEST_BYTES] == digest(key, contents) else None

    def write(self, key: bytes, contents: bytes) -> None:
        with suppress(OSError, RuntimeError, AmdglError):
            path = self._path(key)
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_files({path: digest(key, contents) + contents})
