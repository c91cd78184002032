"""Runs a function of `build.py` in a process of its own, forked from a server that has LLVM loaded.

A request is one byte on the control socket, carrying a fresh socket for that call alone. So any number of
threads and forked workers can share the server, with no lock held while LLVM runs. The child dies as soon
as that socket closes, and the server when the control socket does, so neither outlives its caller.
"""

import atexit
import os
import pickle
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from amdgl.diagnostics import CompileError

REPLY_MARK = b"\0amdgl reply\0"
"""The child's standard error shares the socket. This separates it from the pickled reply."""

DEFAULT_TIMEOUT_SECONDS = 600
_BOOTSTRAP = "import sys; sys.path = sys.argv[1:]; from amdgl.codegen.server import serve; serve()"


class _Server:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.control: socket.socket | None = None
        self.process: subprocess.Popen[bytes] | None = None
        self.owner = 0
        atexit.register(self.stop)
        os.register_at_fork(after_in_child=self.renew_lock)

    def renew_lock(self) -> None:
        self.lock = threading.Lock()

    def connection(self, broken: socket.socket | None = None) -> socket.socket:
        with self.lock:
            if self.control is None or self.control is broken:
                self.stop()
                control, far_end = socket.socketpair()
                search_path = [
                    str(Path(__file__).absolute().parents[2]),
                    *map(os.path.abspath, filter(None, sys.path)),
                ]
                with far_end:
                    # In its own session, a Ctrl-C reaches only the caller, which then hangs up.
                    self.process = subprocess.Popen(
                        [sys.executable, "-I", "-S", "-c", _BOOTSTRAP, *search_path],
                        stdin=far_end.fileno(),
                        stdout=subprocess.DEVNULL,
                        stderr=subprocess.DEVNULL,
                        start_new_session=True,
                    )
                self.control, self.owner = control, os.getpid()
            return self.control

    def submit(self, channel: socket.socket) -> None:
        control = self.connection()
        try:
            socket.send_fds(control, [b"\0"], [channel.fileno()])
        except OSError:
            socket.send_fds(self.connection(broken=control), [b"\0"], [channel.fileno()])

    def stop(self) -> None:
        if self.control:
            self.control.close()
        if self.process and self.owner == os.getpid():
            self.process.kill()
            self.process.wait()
        self.control = self.process = None


_server = _Server()


def start() -> None:
    """Start the server without waiting for it, so that it loads LLVM while the caller does other work."""
    with suppress(OSError):  # `call` tries again, and reports the cause
        _server.connection()


def call(function: str, *arguments: object) -> Any:
    limit = _timeout()
    try:
        output = _exchange(pickle.dumps((function, arguments)), time.monotonic() + limit)
    except TimeoutError:
        raise CompileError(
            f"code generation did not finish in {limit:g} seconds; "
            "use smaller blocks or less unrolling, or raise AMDGL_CODEGEN_TIMEOUT"
        ) from None
    except OSError as error:
        raise CompileError(f"the code generator's process could not run: {error}") from error
    messages, mark, reply = output.partition(REPLY_MARK)
    try:
        result = pickle.loads(reply if mark else b"")
    except (EOFError, pickle.UnpicklingError):
        raise CompileError(
            f"LLVM failed: {summarize(messages) or 'its process ended without a message'}"
        ) from None
    if isinstance(result, CompileError):
        result.message = (
            f"{result.message}\n{summarize(messages)}".rstrip()
        )  # An assembler prints its reasons.
        raise result
    return result


def summarize(messages: bytes) -> str:
    """The first lines of a tool's complaint."""
    return "\n".join(line[:300] for line in messages.decode(errors="replace").strip().splitlines()[:4])


def _timeout() -> float:
    text = os.environ.get("AMDGL_CODEGEN_TIMEOUT") or str(DEFAULT_TIMEOUT_SECONDS)
    with suppress(ValueError):
        if 0 < float(text) < 1e9:
            return float(text)
    raise CompileError(f"AMDGL_CODEGEN_TIMEOUT is '{text}'; set it to a positive number of seconds")


def _exchange(request: bytes, deadline: float) -> bytes:
    channel, far_end = socket.socketpair()
    with channel:
        try:
            with far_end:
                _server.submit(far_end)
            chunks: list[bytes] = []
            channel.settimeout(max(deadline - time.monotonic(), 1e-3))
            channel.sendall(request)
            while chunk := channel.recv(1 << 20):
                chunks.append(chunk)
                channel.settimeout(max(deadline - time.monotonic(), 1e-3))
            return b"".join(chunks)
        finally:
            # Closing is not enough: a process forked meanwhile holds a copy of the socket.
            with suppress(OSError):
                channel.shutdown(socket.SHUT_RDWR)
