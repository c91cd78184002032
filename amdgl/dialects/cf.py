"""MLIR's `cf` dialect: branches between blocks."""

from amdgl.dialects import kinds
from amdgl.dialects.fields import Operand, Operands, Successor
from amdgl.dialects.op import Op, dialect
from amdgl.dialects.traits import TERMINATOR


class BranchOp(Op):
    """Jumps to a block, passing its arguments."""

    name = "cf.br"
    traits = TERMINATOR
    syntax = "$dest {( $dest_operands : type(dest_operands) )} attrs"
    dest: Successor = Successor()
    dest_operands: Operands = Operands()


class CondBranchOp(Op):
    """Jumps to one of two blocks."""

    name = "cf.cond_br"
    traits = TERMINATOR
    syntax = """$condition , $true_dest {( $true_dest_operands : type(true_dest_operands) )}
        , $false_dest {( $false_dest_operands : type(false_dest_operands) )} attrs"""
    condition: Operand = Operand(kinds.I1)
    true_dest: Successor = Successor()
    true_dest_operands: Operands = Operands()
    false_dest: Successor = Successor()
    false_dest_operands: Operands = Operands()


DIALECT = dialect("cf", globals())
