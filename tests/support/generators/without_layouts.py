"""The other generators' kernels as TTIR, so that the compiler must choose every layout."""

from dataclasses import replace

from amdgl.dialects import parse, print_module, ttg
from amdgl.dialects.types import with_encoding
from amdgl.transforms.editing import retype
from generators import dot, gather, histogram, reduce, scan
from generators.trial import pick


def generate(rng):
    trial = pick(rng, dot, dot, gather, histogram, reduce, scan).generate(rng)
    module = parse(trial.source)
    for op in list(module.walk()):
        for result in op.results:
            retype(result, with_encoding(result.type, None))
        if isinstance(op, ttg.ConvertLayoutOp):
            op.result.replace_all_uses_with(op.src)
            op.parent.erase_op(op)
    module.attributes = {"ttg.target": module.attributes["ttg.target"]}
    options = {"num_warps": pick(rng, 1, 2, 4, 8)}
    return replace(trial, source=print_module(module, locations=False), options=options)
