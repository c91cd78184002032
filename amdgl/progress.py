"""Shows on standard error how far a long job has come."""

import sys
import time
from collections.abc import Callable

Progress = Callable[[int, int], object]
"""Called with the number of things that are finished, and their total."""

SECONDS_BETWEEN_LINES = 2.0
_BAR_WIDTH = 30


def progress_bar(activity: str) -> Progress:
    """A bar on a terminal; elsewhere, a line every few seconds: `3 of 8 ACTIVITY`."""
    last_line, drawn = time.monotonic(), None

    def draw(finished: int, total: int) -> None:
        nonlocal drawn
        if drawn != (percent := 100 * finished // total):
            bar = "#" * (_BAR_WIDTH * finished // total)
            text = f"\r[{bar:<{_BAR_WIDTH}}] {finished} of {total} {activity}"
            print(text if finished < total else "\r\033[K", end="", file=sys.stderr, flush=True)
            drawn = percent

    def write_line(finished: int, total: int) -> None:
        nonlocal last_line
        if finished < total and time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
            print(f"{finished} of {total} {activity}", file=sys.stderr, flush=True)
            last_line = time.monotonic()

    return draw if sys.stderr.isatty() else write_line
