"""The memory of a command and its children, each page counted once.

Summed resident sizes would count a fork's pages twice. Proportional sizes would credit the command for the
libraries that some other process, such as the benchmark, has loaded too.
"""

import os
import re
import subprocess
import time
from contextlib import suppress
from mmap import PAGESIZE
from pathlib import Path

import numpy as np
import psutil

FILE_MAPPING = re.compile(r"(?m)^(\w+)-(\w+) \S+ (\w+) \S+ ([1-9]\d*)")
PRESENT_FILE_PAGE = np.uint64(1 << 63 | 1 << 61)


def _file_pages(folder):
    """For each mapping, the inode and the position in the file of each page that is resident."""
    with (folder / "pagemap").open("rb") as pagemap:
        for *fields, inode in FILE_MAPPING.findall((folder / "maps").read_text()):
            start, end, first = (int(field, 16) // PAGESIZE for field in fields)
            flags = np.frombuffer(os.pread(pagemap.fileno(), 8 * (end - start), 8 * start), np.uint64)
            yield np.flatnonzero(flags & PRESENT_FILE_PAGE == PRESENT_FILE_PAGE) + (int(inode) << 24) + first


def _resident_bytes(family):
    anonymous, pages = 0, [np.zeros(0, np.int64)]
    for process in family:
        folder = Path("/proc", str(process.pid))
        with suppress(OSError):  # It has ended.
            anonymous += int(re.search(r"Pss_Anon: +(\d+)", (folder / "smaps_rollup").read_text())[1]) << 10
            pages += _file_pages(folder)
    return anonymous + PAGESIZE * len(np.unique(np.concatenate(pages)))


def peak_bytes(command):
    process, peak = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), 0
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, _resident_bytes([process, *process.children(recursive=True)]))
        time.sleep(0.005)
    assert process.returncode == 0, command
    return peak
