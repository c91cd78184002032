"""xDSL's interpreter, for the warps that run a region together, and the table of what ops do."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from xdsl.interpreter import (
    Interpreter,
    InterpreterFunctions,
    OpImplResult,
    PythonValues,
    ReturnedValues,
    Successor,
    impl,
    impl_terminator,
    register_impls,
)
from xdsl.ir import Operation, Region, SSAValue
from xdsl.traits import IsTerminator

from amdgl.diagnostics import AmdglError, HazardError, Location, SimulationError
from amdgl.dialects import tt
from amdgl.dialects.op import Op
from amdgl.dialects.queries import inherited_attribute, location_of, num_ctas_of, target_of
from amdgl.interpreter.copies import CopyQueue, new_queues
from amdgl.interpreter.formats import Array
from amdgl.interpreter.lds import Lds
from amdgl.interpreter.memory import GlobalMemory
from amdgl.interpreter.scheduler import Cancelled, Scheduler
from amdgl.interpreter.watching import Watch
from amdgl.runtime.grid import Ids
from amdgl.runtime.printing import Printout
from amdgl.targets import Target

Function = TypeVar("Function", bound=Callable[..., object])
MEANINGS: dict[type[Op], Callable[..., Any]] = {}


def interprets(*op_types: type[Op]) -> Callable[[Function], Function]:
    """Register `function(warps, op, *operands)`, which takes a value, None or a tuple for each operand field.

    It gives a result, a tuple of results or None. That of a terminator says where control goes.
    """

    def register(function: Function) -> Function:
        MEANINGS.update(dict.fromkeys(op_types, function))
        return function

    return register


def _by_field(op: Op, values: PythonValues) -> Iterator[object]:
    remaining = iter(values)
    for each, size in zip(op.operand_fields, op.operand_sizes()):
        group = tuple(islice(remaining, size))
        yield group if each.is_variadic else group[0] if group else None


def _implementation(op_type: type[Op], function: Callable[..., Any]) -> object:
    is_plain = not any(each.is_optional or each.is_variadic for each in op_type.operand_fields)
    is_terminator = op_type.has_trait(IsTerminator)

    def run(_: InterpreterFunctions, warps: Interpreter, op: Op, values: PythonValues) -> Any:
        outcome = function(warps, op, *(values if is_plain else _by_field(op, values)))
        if is_terminator:
            return outcome, ()
        return outcome if type(outcome) is tuple else () if outcome is None else (outcome,)

    return (impl_terminator if is_terminator else impl)(op_type)(run)


@cache
def own_functions() -> InterpreterFunctions:
    members = {each.name: _implementation(each, function) for each, function in MEANINGS.items()}
    functions: type[InterpreterFunctions] = type("TritonFunctions", (InterpreterFunctions,), members)
    return register_impls(functions)()


@dataclass(eq=False)
class Launch:
    """What all programs share."""

    kernel: tt.FuncOp
    grid: Ids
    memory: GlobalMemory
    scheduler: Scheduler
    functions: Interpreter
    """Holds the module, and the functions of all ops."""
    watch: Watch
    limit: int
    is_strict: bool
    show: Callable[[Printout], None]

    @property
    def target(self) -> Target | None:
        return target_of(self.kernel) if inherited_attribute(self.kernel, "ttg.target") else None


class Program:
    """One point of the grid. The workgroups of a cluster are one program, as its tensors span them."""

    def __init__(self, launch: Launch, ids: Ids) -> None:
        self.launch, self.ids, self.ops_run = launch, ids, 0
        self.lds = Lds(inherited_attribute(launch.kernel, "ttg.shared", 0), num_ctas_of(launch.kernel))
        self.queues: list[CopyQueue] = []


class Warps(Interpreter):
    """A program's warps, or one partition of them. Each op acts on whole tensors, so they are in step."""

    def __init__(self, program: Program, count: int, first: int = 0) -> None:
        launch = program.launch
        super().__init__(launch.functions.module, 64, launch.functions._impls)
        self.program, self.launch, self.memory = program, launch, launch.memory
        self.count, self.first = count, first
        self.queues = new_queues()
        program.queues += self.queues.values()
        self.values: dict[SSAValue, Any] = {}
        """One flat table will do, as no function calls itself."""
        self.trips: list[int] = []
        self.callees: list[tt.FuncOp] = []
        self._polls: dict[Operation, tuple[int, bytes]] = {}

    def get_values(self, values: Iterable[SSAValue]) -> PythonValues:
        return tuple(map(self.values.__getitem__, values))

    def set_values(self, pairs: Iterable[tuple[SSAValue, Any]]) -> None:
        watch = self.launch.watch
        for value, contents in pairs:
            if isinstance(contents, np.generic):
                contents = np.asarray(contents)
            self.values[value] = contents
            if value in watch.lists_of and isinstance(contents, np.ndarray):
                watch.see(value, contents, self.program.ids, tuple(self.trips))

    def run_ssacfg_region(self, region: Region, args: PythonValues, name: str = "") -> PythonValues:
        step = Successor(region.blocks.first, args) if region.blocks.first else ReturnedValues(())
        while isinstance(step, Successor):
            self.set_values(zip(step.block.args, step.args))
            ops, step = step.block.ops, ReturnedValues(())
            for op in ops:
                results, following = self._run_op(op, self.get_values(op.operands))
                self.set_values(zip(op.results, results))
                step = following or step
        return step.values

    def _run_op(self, op: Operation, inputs: PythonValues) -> OpImplResult:
        """xDSL's own would print the whole module into each exception."""
        try:
            self._count_op()
            if not (found := self._impls._impl_dict.get(type(op))):
                raise SimulationError(f"meets '{op.name}', which has no function; give one in functions=")
            functions, implementation = found
            outcome = implementation(functions, self, op, inputs)
            if len(outcome.values) != len(op.results):
                raise ValueError(f"it gave {len(outcome.values)} results, not {len(op.results)}")
            return outcome
        except AmdglError as error:
            self.located(error, op)
            raise
        except MemoryError:
            raise
        except Exception as fault:
            cause = f"{type(fault).__name__}: {fault}"
            raise self.located(SimulationError(f"cannot run '{op.name}' ({cause})"), op) from fault

    def _count_op(self) -> None:
        if self.launch.scheduler.is_cancelled:
            raise Cancelled
        self.program.ops_run += 1
        if self.program.ops_run > self.launch.limit:
            raise SimulationError(f"has not ended after {self.launch.limit} ops; if it will, raise the limit")

    def located(self, error: AmdglError, op: Operation) -> AmdglError:
        """Make the program the subject of an error's message."""
        trips = f", in trip {', '.join(map(str, self.trips))}," if self.trips else ""
        if not error.location:
            error.message = f"program {self.program.ids}{trips} {error.message}"
            error.location = location_of(op) or Location("<unknown>", 0)
        return error

    def deadlock(self, op: Operation, message: str) -> AmdglError:
        return self.located(HazardError("deadlock", message), op)

    def undefined_if(self, found: Callable[[], Array], action: str) -> None:
        """What only a strict launch looks for, and refuses."""
        if self.launch.is_strict and found().any():
            raise SimulationError(f"{action}, which is undefined")

    def polls(self, op: Operation, addresses: Array) -> None:
        """An op that reads the same places again, when nothing has changed, waits for another program."""
        scheduler, places = self.launch.scheduler, addresses.tobytes()
        if self._polls.get(op) == (seen := scheduler.changes, places):
            deadlock = partial(self.deadlock, op, "polls memory that no program changes")
            scheduler.wait_until(lambda: scheduler.changes != seen, deadlock, may_give_up=True)
        self._polls[op] = scheduler.changes, places
