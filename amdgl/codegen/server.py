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
from types import ModuleType

from amdgl.codegen.client import REPLY_MARK
from amdgl.diagnostics import CompileError


def serve() -> None:
    """Fork a child for each socket that arrives on standard input, until the callers hang up."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGCHLD, _reap)
    gc.disable()  # children are short-lived, and a collection would copy the pages that they share
    with suppress(Exception):  # each child meets the same failure, and has someone to report it to
        _builders().warm_up()
    control = socket.socket(fileno=0)
    control.setblocking(True)
    while channels := socket.recv_fds(control, 1, 1)[1]:
        if os.fork() == 0:
            try:
                control.close()
                _answer(socket.socket(fileno=channels[0]))
            finally:
                os._exit(0)
        os.close(channels[0])


def _builders() -> ModuleType:
    return import_module("amdgl.codegen.build")


def _reap(*_: object) -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _answer(channel: socket.socket) -> None:
    os.setpgid(0, 0)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.open(os.devnull, os.O_RDONLY)  # takes the control socket's place as standard input
    channel.setblocking(True)
    os.dup2(channel.fileno(), 2)
    function, arguments = pickle.load(channel.makefile("rb"))
    threading.Thread(target=_die_with_caller, args=(channel,), daemon=True).start()
    try:
        result = getattr(_builders(), function)(*arguments)
    except CompileError as error:
        result = error
    except Exception as error:
        result = CompileError(f"code generation failed: {type(error).__name__}: {error}")
    channel.sendall(REPLY_MARK + pickle.dumps(result))
    channel.shutdown(socket.SHUT_WR)


def _die_with_caller(channel: socket.socket) -> None:
    """End this process, and any linker or llc that it started, when the caller hangs up."""
    with suppress(OSError):
        channel.recv(1)
    os.killpg(0, signal.SIGKILL)
