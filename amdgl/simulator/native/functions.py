"""`@native`: a function that is compiled to host code, and that Python or other host code may call.

Annotations give the types of the parameters, as they do for the fields of a record. A parameter that is a
`str` or `Static[...]` is a constant, and the function is compiled once for each of its values.
"""

import ast
import ctypes
import inspect
import textwrap
from collections.abc import Callable, Sequence
from functools import cached_property, partial, update_wrapper
from typing import Annotated, Any, Generic, TypeVar, get_args

from amdgl.simulator.native.emitter import Source, emitter, emitting, is_tracing
from amdgl.simulator.native.faults import Fault, exception_of, leave_if_stopped
from amdgl.simulator.native.loader import load
from amdgl.simulator.native.records import Pointer, Record, Type, as_operand, as_result, resolve, type_of
from amdgl.simulator.native.statements import Translator
from amdgl.simulator.native.values import Value

Result = TypeVar("Result")
Static = Annotated[Result, "static"]


class Routine(Record):
    """The address of a compiled function that takes only pointers and gives a flag."""

    def __call__(self, *arguments: Pointer) -> Any:
        operands = ["ptr %fault", *(f"ptr {each.address}" for each in arguments)]
        flag = Value(emitter().call(str(self.address), "i1", operands), "mask")
        leave_if_stopped()
        return flag


class native(Generic[Result]):
    def __init__(self, function: Callable[..., Result]) -> None:
        self._function = function
        self._entries: dict[str, Callable[..., int]] = {}
        update_wrapper(self, function)

    @cached_property
    def _types(self) -> dict[str, Type | None]:
        """Of the parameters, where None is static, and last of the result."""
        types: dict[str, Type | None] = {}
        for name, text in self._function.__annotations__.items():
            annotation = resolve(text, self._function.__module__)
            is_static = annotation in (str, None) or "static" in get_args(annotation)
            types[name] = None if is_static else type_of(annotation)
        return types

    @cached_property
    def _parameters(self) -> list[Type | None]:
        return list(self._types.values())[:-1]

    @property
    def _result(self) -> str:
        return result.llvm if (result := self._types["return"]) else "void"

    def _split(self, arguments: Sequence[Any]) -> tuple[tuple[Any, ...], list[tuple[Any, Type]]]:
        pairs = list(zip(arguments, self._parameters, strict=True))
        return tuple(each for each, wanted in pairs if not wanted), [
            (each, wanted) for each, wanted in pairs if wanted
        ]

    def _symbol(self, constants: tuple[Any, ...]) -> str:
        return f"{self._function.__module__}.{self._function.__name__}{constants}"

    def _source(self, constants: tuple[Any, ...]) -> Source:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(self._function))).body
        assert isinstance(definition, ast.FunctionDef)
        with emitting(self._result) as output:
            translator = Translator(definition, self._function.__globals__, self._types["return"])
            remaining, parameters = iter(constants), ["ptr noalias %fault"]
            for name, wanted in zip(self._types, self._parameters):
                translator.bind(name, as_result(f"%.{name}", wanted) if wanted else next(remaining))
                parameters += [f"{wanted.llvm} %.{name}"] if wanted else []
            translator.block(definition.body)
            return output.source(parameters)

    def routine(self, *constants: Any) -> Routine:
        symbol = self._symbol(constants)
        emitter().callees[symbol] = partial(self._source, constants)
        types = ["ptr", *(each.llvm for each in self._parameters if each)]
        return Routine(emitter().declare(symbol, self._result, types))

    def __call__(self, *arguments: Any) -> Result:
        constants, operands = self._split(arguments)
        if not is_tracing():
            return self._run(constants, [getattr(each, "address", each) or 0 for each, _ in operands])
        texts = ["ptr %fault", *(as_operand(each, wanted) for each, wanted in operands)]
        text = emitter().call(str(self.routine(*constants).address), self._result, texts)
        leave_if_stopped()
        return (result := self._types["return"]) and as_result(text, result)  # type: ignore[return-value]

    def _run(self, constants: tuple[Any, ...], numbers: list[int]) -> Any:
        """Other threads run meanwhile."""
        symbol, fault, result = self._symbol(constants), Fault(), self._types["return"]
        if symbol not in self._entries:
            prototype = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, *[ctypes.c_int64] * len(numbers))
            self._entries[symbol] = prototype(load(symbol, partial(self._source, constants)).address)
        number = self._entries[symbol](fault, *numbers)
        if fault[0]:
            raise exception_of(fault)
        if result and result.target:
            return result.at(number)
        return bool(number & 1) if result and result.kind == "mask" else number
