"""The grid, loops, synchronization, hints for the compiler, and debugging."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TextIO

from xdsl.dialects.builtin import i32
from xdsl.ir import Attribute, Block, BlockArgument, Region

from amdgl.diagnostics import remark
from amdgl.dialects import amdg, llvm, tt, ttg
from amdgl.dialects.attributes import integer_attr, number_attr
from amdgl.dialects.loop_hints import ANNOTATION, NO_LICM, UNROLL_FACTOR
from amdgl.dialects.types import tensor_type
from amdgl.gluon.builder import current, emit, inside, require
from amdgl.gluon.language._arithmetic import compare, where
from amdgl.gluon.language._casts import cast
from amdgl.gluon.language._memory import one_of
from amdgl.gluon.language._tensor import TensorLike, result_of, tensor, to_tensor
from amdgl.gluon.language._types import int1, int32, whole_numbers
from amdgl.gluon.language._values import builtin, flatten, rebuild


@builtin
def program_id(axis: int) -> tensor:
    """This program's index along axis 0, 1 or 2 of the grid."""
    return result_of(tt.GetProgramIdOp("xyz"[one_of(axis, (0, 1, 2), "the axis")]), int32)


@builtin
def num_programs(axis: int) -> tensor:
    """The size of the grid along axis 0, 1 or 2."""
    return result_of(tt.GetNumProgramsOp("xyz"[one_of(axis, (0, 1, 2), "the axis")]), int32)


@builtin
def num_warps() -> int:
    """How many warps run this code: the kernel's, or its partition's."""
    return current().num_warps


@builtin
def num_ctas() -> int:
    """How many workgroups form a cluster."""
    return current().num_ctas


@builtin
def static_range(arg1: int, arg2: int | None = None, step: int | None = None) -> range:
    """Like `range`, but the loop is unrolled, and its counter is known at compile time."""
    bounds = (0, arg1) if arg2 is None else (arg1, arg2)
    return range(*whole_numbers((*bounds, 1 if step is None else step), "the bounds of a static_range"))


@dataclass(frozen=True, eq=False)
class Condition:
    """The test of a `while`, with the options of `tl.condition`."""

    arg1: TensorLike
    disable_licm: bool = False


@dataclass(frozen=True, eq=False)
class Range:
    """What `range` gives in a kernel. A `for` over it is a loop at run time."""

    start: TensorLike
    stop: TensorLike
    step: TensorLike
    attributes: Mapping[str, Attribute]

    @staticmethod
    def of(
        arg1: TensorLike,
        arg2: TensorLike | None = None,
        step: TensorLike | None = None,
        num_stages: int | None = None,
        loop_unroll_factor: int | None = None,
        disallow_acc_multi_buffer: bool = False,
        flatten: bool = False,
        warp_specialize: bool = False,
        disable_licm: bool = False,
    ) -> "Range":
        """Takes the options of `tl.range`. An accumulator never has several buffers."""
        idle = {"num_stages": num_stages, "flatten": flatten, "warp_specialize": warp_specialize}
        for name in filter(idle.get, idle):
            remark(f"{name} has no effect on a loop in Gluon", current().location)
        attributes: dict[str, Attribute] = {ANNOTATION: NO_LICM} if disable_licm else {}
        if loop_unroll_factor is not None:
            (factor,) = whole_numbers([loop_unroll_factor], "loop_unroll_factor")
            attributes[UNROLL_FACTOR] = integer_attr(factor)
        start, stop = (0, arg1) if arg2 is None else (arg1, arg2)
        return Range(start, stop, 1 if step is None else step, attributes)

    def __iter__(self) -> Iterator[int]:
        return iter(range(*whole_numbers((self.start, self.stop, self.step), "the bounds of a static_range")))


@builtin
def barrier(*, cluster: bool = False) -> None:
    """Wait for all threads of the workgroup, or of the cluster, and make their writes visible."""
    emit(ttg.BarrierOp("all"))
    if cluster and current().num_ctas > 1:
        emit(amdg.ClusterBarrierArriveOp())
        emit(amdg.ClusterBarrierWaitOp())


@builtin
def warp_specialize(
    functions_and_args: Sequence[tuple[Callable[..., object], Sequence[object]]],
    worker_num_warps: Sequence[int],
    worker_num_regs: Sequence[int] | None = None,
) -> object:
    """Run `(function, arguments)` pairs side by side: the first on the kernel's warps, each other on its own.

    Gives what the first returns, once all have ended.
    """
    are_pairs = all(len(each) == 2 and isinstance(each[1], tuple | list) for each in functions_and_args)
    require(
        functions_and_args and are_pairs, "warp_specialize takes pairs of a function and a tuple of arguments"
    )
    (default, default_arguments), *workers = functions_and_args
    warp_counts = whole_numbers(worker_num_warps, "worker_num_warps")
    registers = None if worker_num_regs is None else whole_numbers(worker_num_regs, "worker_num_regs")
    is_complete = len(workers) == len(warp_counts) == len(registers or warp_counts)
    require(
        is_complete,
        f"worker_num_warps and worker_num_regs need a number for each of the {len(workers)} workers",
    )

    with inside(Block(), in_partition=True) as default_block:
        result = default(*default_arguments)
        emit(ttg.WarpYieldOp(flatten(result)))
    captures = list(dict.fromkeys(flatten([arguments for _, arguments in workers])))
    partitions = []
    for (function, arguments), count in zip(workers, warp_counts):
        with inside(
            Block(arg_types=[each.type for each in captures]), num_warps=count, in_partition=True
        ) as block:
            for argument, capture in zip(block.args, captures):
                argument.name_hint = capture.name_hint
            function(*rebuild(arguments, (block.args[captures.index(each)] for each in flatten(arguments))))
            emit(ttg.WarpReturnOp())
        partitions.append(Region(block))
    with inside(Block()) as holder:
        emit(ttg.WarpSpecializePartitionsOp(captures, partitions))
    types = [each.type for each in flatten(result)]
    op = emit(ttg.WarpSpecializeOp(warp_counts, types, default_block, holder, requested_registers=registers))
    return rebuild(result, iter(op.results))


def _hint(name: str, key: str, docstring: str) -> Callable[[TensorLike, int | Sequence[int]], TensorLike]:
    def function(input: TensorLike, values: int | Sequence[int]) -> TensorLike:
        values = whole_numbers(
            values if isinstance(values, tuple | list) else [values], f"the values of {name}"
        )
        if not isinstance(input, tensor):
            return input
        require(len(values) == max(len(input.shape), 1), f"{name} needs one value for each dimension")
        maker = input.handle.owner
        if isinstance(maker, Block):
            if isinstance(parent := maker.parent_op(), tt.FuncOp) and isinstance(input.handle, BlockArgument):
                parent.set_argument_attribute(input.handle.index, key, values[0])
        elif len(maker.results) == 1:
            maker.attributes[key] = number_attr(tuple(values), tensor_type([len(values)], i32))
        return input

    function.__name__, function.__doc__ = name, docstring
    return builtin(function)


multiple_of = _hint(
    "multiple_of", "tt.divisibility", "Promise that each run of values starts at such a multiple."
)
max_contiguous = _hint(
    "max_contiguous", "tt.contiguity", "Promise that values count up in runs of this length."
)
max_constancy = _hint("max_constancy", "tt.constancy", "Promise that values repeat in runs of this length.")


@builtin
def assume(cond: TensorLike) -> None:
    """Promise that the condition holds."""
    emit(llvm.AssumeOp(cast(cond, int1).handle))


@builtin
def static_assert(cond: object, msg: str = "") -> None:
    """Fail the compilation unless the condition holds."""
    require(not isinstance(cond, tensor), "static_assert needs a compile-time condition; use device_assert")
    require(cond, f"static assertion failed: {msg}" if msg else "static assertion failed")


@builtin
def static_print(
    *values: object, sep: str = " ", end: str = "\n", file: TextIO | None = None, flush: bool = False
) -> None:
    """Print while the kernel is compiled."""
    current().printed.append((sep.join(map(str, values)) + end, file))


@builtin
def device_print(prefix: str, *args: TensorLike, hex: bool = False) -> None:
    """Print a text and each element of the values while the kernel runs."""
    require(isinstance(prefix, str) and prefix.isascii(), "what is printed must start with an ASCII string")
    values = [to_tensor(each) for each in args]
    text = (
        f"{prefix.removesuffix(' ').removesuffix(':') if prefix.endswith(' ') else prefix}: "
        if args
        else prefix
    )
    if len(text) > 2 and not text.startswith(" "):
        text = f" {text}"
    signs = tuple(int(each.dtype.is_int_signed()) for each in values)
    emit(tt.PrintOp(text, bool(hex), [each.handle for each in values], signs))


@builtin
def device_assert(cond: TensorLike, msg: str = "", mask: TensorLike | None = None) -> None:
    """Trap where the mask is true and the condition is not. Only a build with `debug=True` checks."""
    if current().debug:
        holds = cast(cond, int1)
        emit(tt.AssertOp((holds if mask is None else where(mask, holds, True)).handle, str(msg)))


@builtin
def expect_zero(x: TensorLike, mask: TensorLike) -> TensorLike:
    """`x` itself. A build with `debug=True` checks that it is zero where the mask is true."""
    if current().debug:
        device_assert(compare("eq", x, 0), "expect_zero found a value that is not zero", mask)
    return x
