"""One launch in the interpreter: its arguments, its programs and what it leaves to look at."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.interpreter import Interpreter, InterpreterFunctions
from xdsl.ir import Attribute

from amdgl.diagnostics import SimulationError
from amdgl.dialects import tt
from amdgl.dialects.queries import ancestors, num_warps_of
from amdgl.dialects.signature import signature_name
from amdgl.dialects.types import TensorDescType, bit_width, byte_width, is_pointer
from amdgl.interpreter import ops as ops
from amdgl.interpreter.formats import dtype_of, from_bits
from amdgl.interpreter.memory import GlobalMemory
from amdgl.interpreter.ops.descriptors import Descriptor
from amdgl.interpreter.scheduler import Scheduler
from amdgl.interpreter.warps import Launch, Program, Warps, own_functions
from amdgl.interpreter.watching import Sighting, Watch, Watched
from amdgl.runtime.arguments import Argument, Slot, bind_arguments, pack_argument
from amdgl.runtime.grid import Counts, Ids, number_programs, read_grid, read_program
from amdgl.runtime.kernel import Metadata, Parameter, TdmTile, TensorDescriptor
from amdgl.runtime.printing import Printout
from amdgl.runtime.spans import address_among, spans_of

DEFAULT_LIMIT = 1_000_000


@dataclass(frozen=True)
class Settings:
    """`amdgl.interpret` describes these."""

    watch: Iterable[Watched] = ()
    programs: Iterable[Counts] | None = None
    functions: Sequence[InterpreterFunctions] = ()
    mapped: Sequence[np.ndarray] = ()
    limit: int = DEFAULT_LIMIT
    strict: bool = False
    output: Callable[[str], object] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.limit, Real):
            raise SimulationError(f"limit must be a number of ops; got {self.limit!r}")
        for each in self.functions:
            if not isinstance(each, InterpreterFunctions):
                raise SimulationError(f"functions= takes instances of InterpreterFunctions, not {each!r}")


@dataclass(frozen=True, eq=False)
class Interpretation:
    """What a launch in the interpreter has shown."""

    grid: Ids
    longest_program: int
    """The most ops that one program ran."""
    printouts: tuple[Printout, ...] = field(repr=False)
    sightings: Mapping[Watched, list[Sighting]] = field(repr=False)
    """All the values of each watched variable or line, in the order in which they were computed."""

    def value(self, watched: Watched, program: Counts = 0, trip: Counts = ()) -> np.ndarray:
        """The last value of a variable or a line in a program, and in a trip of its loops if that is given.

        Trips count from 0. For nested loops, give one for each, from the outermost in.
        """
        if watched not in self.sightings:
            raise SimulationError(f"{watched!r} was not watched; name it in watch=")
        ids, trips = read_program(program, self.grid), tuple(np.atleast_1d(trip).tolist())
        for sighting in reversed(self.sightings[watched]):
            if sighting.program == ids and sighting.trips[: len(trips)] == trips:
                return sighting.value
        when = f" in trip {', '.join(map(str, trips))}" if trips else ""
        raise SimulationError(f"program {ids} computed no value for {watched!r}{when}")


def run_kernel(
    kernel: tt.FuncOp,
    parameters: tuple[Parameter, ...],
    grid: Counts,
    arguments: Sequence[object],
    settings: Settings,
) -> Interpretation:
    """The arrays change in place, unless the launch fails."""
    grid, scheduler, printouts = read_grid(grid), Scheduler(), list[Printout]()
    numbers, bound = number_programs(settings.programs, grid), bind(kernel, parameters, arguments)
    memory = GlobalMemory(spans_of(bound, settings.mapped), scheduler.note_change)
    values = tuple(_value_of(*pair, memory) for pair in zip(bound, kernel.function_type.inputs))
    watch, longest = Watch(settings.watch, kernel), 0

    def show(printout: Printout) -> None:
        printouts.append(printout)
        if settings.output:
            for line in printout.lines():
                settings.output(line)

    def run_program(number: int) -> None:
        nonlocal longest
        program = Program(
            launch, (number % grid[0], number // grid[0] % grid[1], number // grid[0] // grid[1])
        )
        with np.errstate(all="ignore"):
            Warps(program, num_warps_of(kernel)).run_ssacfg_region(kernel.body, values)
        for queue in program.queues:
            queue.wait()
        longest = max(longest, program.ops_run)

    functions = _with_functions(kernel, settings.functions)
    launch = Launch(kernel, grid, memory, scheduler, functions, watch, settings.limit, settings.strict, show)
    scheduler.run(partial(run_program, number) for number in numbers)
    memory.copy_back()
    return Interpretation(grid, longest, tuple(printouts), watch.sightings)


def _with_functions(kernel: tt.FuncOp, given: Sequence[InterpreterFunctions]) -> Interpreter:
    interpreter = Interpreter(next(op for op in ancestors(kernel) if isinstance(op, ModuleOp)))
    for functions in (own_functions(), *given):
        interpreter.register_implementations(functions, override=True)
    return interpreter


def bind(kernel: tt.FuncOp, parameters: tuple[Parameter, ...], arguments: Sequence[object]) -> list[Argument]:
    types = kernel.function_type.inputs.data
    descriptors = [each for each in types if isinstance(each, TensorDescType)]
    tiles = [TdmTile(block_size=list(each.shape), elem_bits=bit_width(each)) for each in descriptors]
    metadata = Metadata(kernel.sym_name, "", 1, 1, 1, 0, tiles, parameters)
    return bind_arguments(metadata, [Slot(byte_width(each), is_pointer(each)) for each in types], arguments)


def _value_of(argument: Argument, type: Attribute, memory: GlobalMemory) -> object:
    if isinstance(type, TensorDescType):
        return _descriptor(argument, type, memory)
    if argument.tile is not None:
        raise argument.error("is not a descriptor parameter, but got a TensorDescriptor")
    packed = pack_argument(argument, 1, partial(address_among, memory.spans))
    return from_bits(np.frombuffer(packed, f"u{len(packed)}").reshape(()), dtype_of(type))


def _descriptor(argument: Argument, type: TensorDescType, memory: GlobalMemory) -> Descriptor:
    given = argument.value
    if not isinstance(given, TensorDescriptor):
        raise argument.error("must be a TensorDescriptor")
    if tuple(given.block_shape) != type.shape or len(given.shape) != len(type.shape):
        shapes = f"{list(given.block_shape)} of a tensor {list(given.shape)}"
        raise argument.error(f"must have the block shape {list(type.shape)}; got {shapes}")
    pointer = Parameter(argument.name, f"*{signature_name(type.element_type)}")
    base = replace(argument, value=given.base, parameter=pointer, slot=Slot(8, True), tile=None)
    address = int.from_bytes(pack_argument(base, 1, partial(address_among, memory.spans)), "little")
    return Descriptor.of_tensor(type, address, given.shape, given.strides, given.padding)
