"""Shows on standard error how far a long job has come."""

import sys
import time
from collections.abc import Callable

Progress = Callable[[int, int], object]
"""Called with the number of things that are finished, and their total."""

SECONDS_BETWEEN_LINES = 2.0
_FORMAT = "{n} of {total} {desc} |{bar}| {remaining} left"


def progress_bar(activity: str) -> Progress:
    """A bar on a terminal; elsewhere, a line every few seconds: `3 of 8 ACTIVITY`."""
    last_line = time.monotonic()

    def write_line(finished: int, total: int) -> None:
        nonlocal last_line
        if finished < total and time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
            print(f"{finished} of {total} {activity}", file=sys.stderr, flush=True)
            last_line = time.monotonic()

    return _bar(activity) if sys.stderr.isatty() else write_line


def _bar(activity: str) -> Progress:
    from tqdm import tqdm

    bar: tqdm | None = None

    def draw(finished: int, total: int) -> None:
        nonlocal bar
        if bar is None:
            bar = tqdm(desc=activity, total=total, leave=False, bar_format=_FORMAT)
        bar.update(finished - bar.n)
        if finished == total:
            bar.close()
            bar = None

    return draw
