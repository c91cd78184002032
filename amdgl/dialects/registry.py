"""Every op that amdgl reads, by name."""

from xdsl.ir import Operation

from amdgl.dialects import amdg, arith, cf, gpu, llvm, math, rocdl, scf, tt, ttg, ub

DIALECTS = tuple(module.DIALECT for module in (tt, ttg, amdg, arith, math, scf, cf, ub, gpu, llvm, rocdl))
OPS: dict[str, type[Operation]] = {op.name: op for dialect in DIALECTS for op in dialect.operations}
