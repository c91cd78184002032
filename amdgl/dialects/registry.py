"""Every op that amdgl reads, by name."""

from amdgl.dialects import amdg, arith, cf, gpu, llvm, math, rocdl, scf, tt, ttg, ub
from amdgl.dialects import canonicalization as canonicalization  # It gives the ops their patterns.
from amdgl.dialects.op import Op

DIALECTS = tuple(module.DIALECT for module in (tt, ttg, amdg, arith, math, scf, cf, ub, gpu, llvm, rocdl))
OPS = {op.name: op for dialect in DIALECTS for op in dialect.operations if issubclass(op, Op)}
