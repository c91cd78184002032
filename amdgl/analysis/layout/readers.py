"""The layouts in which a tensor's users want it."""

from collections.abc import Iterator

from xdsl.ir import Operation, SSAValue

from amdgl.analysis.layout.inference import operand_encoding
from amdgl.analysis.loop_schedule import passes_operand_on
from amdgl.dialects import ttg
from amdgl.dialects.op import ElementwiseOp
from amdgl.dialects.queries import layout_of
from amdgl.dialects.types import tensor_encoding, with_encoding
from amdgl.layouts.encodings import DistributedEncoding


def wanted_encodings(value: SSAValue) -> Iterator[DistributedEncoding]:
    """The encodings in which the value would need none of the conversions that come next.

    One in which lanes repeat each other is left out if more than a cast comes first: they would repeat that.
    """
    paths: dict[SSAValue, tuple[Operation, ...]] = {value: ()}
    pending = [value]
    for current in pending:
        for user in (use.operation for use in current.uses):
            if isinstance(user, ttg.ConvertLayoutOp):
                wanted: DistributedEncoding | None = tensor_encoding(user.result.type)
                for op in reversed(paths[current]):
                    wanted = wanted and operand_encoding(op, wanted)
                computes = sum(isinstance(op, ElementwiseOp) for op in paths[current]) > 1
                if wanted and not (computes and layout_of(with_encoding(value.type, wanted)).repeats[0]):
                    yield wanted
            elif passes_operand_on(user) and user.results[0] not in paths:
                paths.update(dict.fromkeys(user.results, (*paths[current], user)))
                pending += user.results
