"""How every command ends: with an exit status, and one message for what is not amdgl's fault."""

import io
import os
import sys
from collections.abc import Callable

from amdgl.diagnostics import AmdglError

INTERRUPTED = 130


def exit_status(command: Callable[[], int]) -> int:
    if sys.stdout is None:
        return _failed("standard output is closed")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        try:
            return command()
        finally:
            _flush()
    except AmdglError as error:
        print(error, file=sys.stderr)
        return 1
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        return 0
    except OSError as error:
        return _failed(f"{error.filename or 'input or output'}: {error.strerror or error}")
    except MemoryError as error:
        return _failed(f"out of memory. {error}".strip(". "))
    except KeyboardInterrupt:
        return INTERRUPTED


def _flush() -> None:
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again as it exits.
        raise


def _failed(message: str) -> int:
    print(AmdglError(message), file=sys.stderr)
    return 1
