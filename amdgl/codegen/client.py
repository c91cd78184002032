"""Runs a function of `build.py` in a worker process, forked from a server that has LLVM loaded.

One byte on the control socket, carrying a fresh socket, asks for a worker. So any number of threads and
forked callers can share the server, with no lock held while LLVM runs. A worker dies as soon as its socket
closes, and the server when the control socket does, so neither outlives its caller.

A new worker spends longer on page faults and LLVM's tables than on a small kernel, so one that has replied
is kept for the next call. If it does not reply to that, for whatever reason, a new one gets the call.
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
"""A worker's standard error shares the socket. This separates it from the reply's length and pickle."""
LENGTH_BYTES = 8

DEFAULT_TIMEOUT_SECONDS = 600
_BOOTSTRAP = "import sys; sys.path = sys.argv[1:]; from amdgl.codegen.server import serve; serve()"


class _Server:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.control: socket.socket | None = None
        self.process: subprocess.Popen[bytes] | None = None
        self.owner = 0
        self.idle_workers: list[socket.socket] = []
        atexit.register(self.stop)
        os.register_at_fork(after_in_child=self.after_fork)

    def after_fork(self) -> None:
        self.lock = threading.Lock()
        self.drop_workers()

    def drop_workers(self) -> None:
        while worker := self.idle_worker():
            worker.close()

    def idle_worker(self) -> socket.socket | None:
        with suppress(IndexError):
            return self.idle_workers.pop()
        return None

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

    def new_worker(self) -> socket.socket:
        control = self.connection()
        channel, far_end = socket.socketpair()
        with far_end:
            try:
                socket.send_fds(control, [b"\0"], [far_end.fileno()])
            except OSError:
                socket.send_fds(self.connection(broken=control), [b"\0"], [far_end.fileno()])
        return channel

    def stop(self) -> None:
        self.drop_workers()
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
        messages, reply = _ask_any_worker(pickle.dumps((function, arguments)), time.monotonic() + limit)
    except TimeoutError:
        raise CompileError(
            f"code generation did not finish in {limit:g} seconds; "
            "use smaller blocks or less unrolling, or raise AMDGL_CODEGEN_TIMEOUT"
        ) from None
    except OSError as error:
        raise CompileError(f"the code generator's process could not run: {error}") from error
    if reply is None:
        raise CompileError(f"LLVM failed: {summarize(messages) or 'its process ended without a message'}")
    result = pickle.loads(reply)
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


def _ask_any_worker(request: bytes, deadline: float) -> tuple[bytes, bytes | None]:
    if worker := _server.idle_worker():
        with suppress(ConnectionError):
            messages, reply = _ask(worker, request, deadline)
            if reply is not None:
                return messages, reply
    return _ask(_server.new_worker(), request, deadline)


def _ask(worker: socket.socket, request: bytes, deadline: float) -> tuple[bytes, bytes | None]:
    """What the worker printed, and its reply if it lived to give one."""
    output, reply = b"", None
    try:
        worker.settimeout(max(deadline - time.monotonic(), 1e-3))
        worker.sendall(request, getattr(socket, "MSG_NOSIGNAL", 0))
        while reply is None and (chunk := worker.recv(1 << 20)):
            output += chunk
            reply = _whole_reply(output)
            worker.settimeout(max(deadline - time.monotonic(), 1e-3))
        return output.partition(REPLY_MARK)[0], reply
    finally:
        if reply is not None:
            _server.idle_workers.append(worker)
        else:
            # Closing is not enough: a process forked meanwhile holds a copy of the socket.
            with worker, suppress(OSError):
                worker.shutdown(socket.SHUT_RDWR)


def _whole_reply(output: bytes) -> bytes | None:
    rest = output.partition(REPLY_MARK)[2]
    length, reply = int.from_bytes(rest[:LENGTH_BYTES]), rest[LENGTH_BYTES:]
    return reply if 0 < length <= len(reply) else None
