"""Compiles functions for this CPU and links them into the process, each once.

The cache has two kinds of entries. Machine code is found by its IR, so it outlasts changes to amdgl that
leave the IR alone. An index entry, found by a function's symbol and amdgl's source, spares writing the IR.
"""

import json
import os
import threading
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import llvmlite
import llvmlite.binding as llvm

from amdgl.cache import DiskCache, digest, source_digest
from amdgl.simulator.native.emitter import Source

_DISK = DiskCache("simulator")
_SOURCE_DIGEST = source_digest("simulator", "machine", "targets", "runtime/kernel")
"""Of what compiled code is made from, taken on import so that it is of the code that runs."""

lock = threading.RLock()
"""Guards the linker, and whatever else launches in different threads share."""
os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)


class Loaded(NamedTuple):
    address: int
    notes: Any


_notes: dict[str, Any] = {}
"""Of each function that the linker has."""


@cache
def _host() -> tuple[str, str]:
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def converts_halves() -> bool:
    """Whether the CPU has instructions for f16. If not, LLVM would call a library that may be absent."""
    return "-f16c" not in _host()[1]


def _target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(*_host(), jit=True)


_compiler = cache(_target_machine)


@cache
def _linker() -> Any:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target_machine())


@cache
def _machine_key() -> bytes:
    return digest(f"{llvmlite.__version__} {llvm.get_process_triple()} {_host()}".encode())


def _key(*parts: bytes) -> bytes:
    return digest(_machine_key(), *parts)


def _compile(text: str) -> bytes:
    machine = _compiler()
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_unrolling = options.loop_interleaving = False
        options.loop_vectorization = True
        with llvm.create_pass_builder(machine, options) as builder, builder.getModulePassManager() as passes:
            passes.run(module, builder)
        return machine.emit_object(module)


def _add(symbol: str, code: bytes, notes: Any) -> None:
    _linker().add_object_file(llvm.ObjectFileRef.from_data(code))
    _notes[symbol] = notes


def _add_cached(symbol: str) -> bool:
    if symbol in _notes:
        return True
    if not (entry := _DISK.read(_key(_SOURCE_DIGEST, symbol.encode()))):
        return False
    code_key, callees, notes = json.loads(entry)
    if not (code := _DISK.read(bytes.fromhex(code_key))) or not all(map(_add_cached, callees)):
        return False
    _add(symbol, code, notes)
    return True


def _add_function(symbol: str, make_source: Callable[[], Source]) -> None:
    if _add_cached(symbol):
        return
    source = make_source()
    for callee in source.callees.items():
        _add_function(*callee)
    text = source.text.replace("@NAME(", f'@"{symbol}"(')
    code_key = _key(text.encode())
    if not (code := _DISK.read(code_key)):
        _DISK.write(code_key, code := _compile(text))
    entry = json.dumps([code_key.hex(), list(source.callees), source.notes])
    _DISK.write(_key(_SOURCE_DIGEST, symbol.encode()), entry.encode())
    _add(symbol, code, json.loads(entry)[2])


def load(symbol: str, make_source: Callable[[], Source]) -> Loaded:
    """The symbol must say all that the source depends on. Functions cannot be recursive."""
    with lock:
        _add_function(symbol, make_source)
        _linker().finalize_object()
        return Loaded(_linker().get_function_address(symbol), _notes[symbol])
