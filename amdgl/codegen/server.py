"""The fork server. It has one thread and never runs a job itself, so every fork starts clean."""

import gc
import os
import pickle
import resource
import signal
import socket
import threading
from contextlib import suppress
from importlib import import_module
from queue import SimpleQueue
from types import ModuleType

from amdgl.codegen.client import LENGTH_BYTES, REPLY_MARK
from amdgl.diagnostics import CompileError

Call = tuple[str, tuple[object, ...]]

_MOST_KIB = 256 << 10
"""A worker that has grown beyond this ends, and so gives the memory back."""


def serve() -> None:
    """Fork a worker for each socket that arrives on standard input, until the callers hang up."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGCHLD, _reap)
    gc.disable()
    with suppress(Exception):  # each worker meets the same failure, and has someone to report it to
        _builders().warm_up()
    gc.freeze()  # or else a worker's collection would copy the pages that all share
    control = socket.socket(fileno=0)
    control.setblocking(True)
    while channels := socket.recv_fds(control, 1, 1)[1]:
        if os.fork() == 0:
            try:
                control.close()
                _work(socket.socket(fileno=channels[0]))
            finally:
                os._exit(0)
        os.close(channels[0])


def _builders() -> ModuleType:
    return import_module("amdgl.codegen.build")


def _reap(*_: object) -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _work(channel: socket.socket) -> None:
    os.setpgid(0, 0)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.open(os.devnull, os.O_RDONLY)  # takes the control socket's place as standard input
    channel.setblocking(True)
    os.dup2(channel.fileno(), 2)
    calls: SimpleQueue[Call] = SimpleQueue()
    threading.Thread(target=_listen, args=(channel, calls), daemon=True).start()
    while True:
        reply = pickle.dumps(_answer(*calls.get()))
        channel.sendall(REPLY_MARK + len(reply).to_bytes(LENGTH_BYTES) + reply)
        if resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > _MOST_KIB:
            return
        gc.collect()


def _answer(function: str, arguments: tuple[object, ...]) -> object:
    try:
        return getattr(_builders(), function)(*arguments)
    except CompileError as error:
        return error
    except Exception as error:
        return CompileError(f"code generation failed: {type(error).__name__}: {error}")


def _listen(channel: socket.socket, calls: SimpleQueue[Call]) -> None:
    """Hand on the calls. When the caller hangs up, end this process and any linker or llc that it started."""
    try:
        requests = channel.makefile("rb")
        while True:
            calls.put(pickle.load(requests))
    finally:
        os.killpg(0, signal.SIGKILL)
