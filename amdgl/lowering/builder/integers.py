"""Integer instructions that fold as they are built.

Two facts travel with each integer: the bits that may be set, and its form as a base plus a constant.
Constants move outwards through sums, products and XORs, so the registers of a tensor come to share one
base and differ in an immediate. Every rule holds under wrapping arithmetic. A Python int may stand for
either operand.
"""

import operator
from collections.abc import Callable

from llvmlite import ir

from amdgl.layouts.encodings import is_power_of_two
from amdgl.lowering.builder.emitter import Emitter
from amdgl.lowering.builder.values import I1, I32, Value

Operand = Value | int

_ORDERS: dict[str, Callable[[int, int], bool]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}


def all_ones(value: Value) -> int:
    return (1 << getattr(value.type, "width", 64)) - 1


def possible_bits(value: Value) -> int:
    """The bits that may be set, which is also the largest unsigned value."""
    return value.possible_bits & all_ones(value)


def is_nonnegative(value: Value) -> bool:
    return possible_bits(value) <= all_ones(value) >> 1


def integer_of(value: Value) -> int | None:
    return value.constant if isinstance(value.constant, int) else None


def _zero_low_bits(bits: int) -> int:
    """A mask of the bits below the lowest of `bits`."""
    return (bits & -bits) - 1


def _bits_up_to(largest: int, zero_low_bits: int = 0) -> int:
    return (1 << largest.bit_length()) - 1 & ~zero_low_bits


class IntegerBuilder(Emitter):
    def i32(self, value: Operand) -> Value:
        return self.const(I32, value) if isinstance(value, int) else value

    def _pair(self, left: Operand, right: Operand) -> tuple[Value, Value]:
        if isinstance(left, int):
            right = self.i32(right)
            return self.const(right.type, left), right
        return left, self.const(left.type, right) if isinstance(right, int) else right

    def _commuted(self, left: Operand, right: Operand) -> tuple[Value, Value]:
        """The operands in one order, with a constant last."""
        left, right = self._pair(left, right)
        swap = left.is_constant or (not right.is_constant and right.reference < left.reference)
        return (right, left) if swap else (left, right)

    def binary(self, opcode: str, left: Value, right: Value, bits: int = -1) -> Value:
        """The instruction as it is, whose result can have only `bits` set."""
        if bits == 0:
            return self.const(left.type, 0)
        result = self.emit(left.type, f"{opcode} {left.typed}, {right.reference}", left, right, pure=True)
        result.possible_bits &= bits
        return result

    def split(self, value: Value) -> tuple[Value, int]:
        """A base and a constant whose wrapping sum is `value`."""
        number = integer_of(value)
        return (value.sum_of or (value, 0)) if number is None else (self.const(value.type, 0), number)

    def split_disjoint(self, value: Value) -> tuple[Value, int]:
        """As `split`, with a constant that has no bit in common with the base, and no sign bit."""
        base, offset = self.split(value)
        if offset >= 0 and not offset & possible_bits(base):
            return base, offset
        low = offset & _zero_low_bits(possible_bits(base)) & all_ones(value) >> 1
        return (self.add(base, offset - low), low) if low else (value, 0)

    def split_at(self, value: Value, unit: int) -> tuple[Value, Value]:
        """The bits from a power of two upward, and those below it. They are terms of a sum if they can be."""
        base, offset = self.split(value)
        for high, low in (base.terms, base.terms[::-1]) if base.terms else ():
            if not possible_bits(high) % unit and possible_bits(low) + offset % unit < unit:
                return self.add(high, offset & -unit), self.add(low, offset % unit)
        return self.and_(value, -unit), self.and_(value, unit - 1)

    def add(self, left: Operand, right: Operand) -> Value:
        left, right = self._pair(left, right)
        (left, left_offset), (right, right_offset) = self.split(left), self.split(right)
        base = self._sum(*self._commuted(left, right))
        if not any(each.is_constant for each in (base, left, right)):
            base.terms = (left, right)
        offset = self.const(base.type, left_offset + right_offset)
        if base.constant == 0:
            return offset
        total = self._sum(base, offset)
        if total is not base:
            total.sum_of = (base, integer_of(offset) or 0)
        return total

    def _sum(self, left: Value, right: Value) -> Value:
        if right.constant == 0:
            return left
        left_bits, right_bits = possible_bits(left), possible_bits(right)
        if not left_bits & right_bits:
            return self.binary("or disjoint", left, right, left_bits | right_bits)
        largest = left_bits + right_bits
        opcode = "add nuw nsw" if largest <= all_ones(left) >> 1 else "add"
        return self.binary(opcode, left, right, _bits_up_to(largest, _zero_low_bits(left_bits | right_bits)))

    def sub(self, left: Operand, right: Operand) -> Value:
        left, right = self._pair(left, right)
        (left, left_offset), (right, right_offset) = self.split(left), self.split(right)
        if left is right:
            return self.const(left.type, left_offset - right_offset)
        if right.constant != 0:
            if left.constant == 0:
                left, left_offset = self.const(left.type, left_offset), 0
            left = self.binary(
                "sub", left, right, ~_zero_low_bits(possible_bits(left) | possible_bits(right))
            )
        return self.add(left, left_offset - right_offset)

    def mul(self, left: Operand, right: Operand) -> Value:
        left, right = self._commuted(left, right)
        factor = integer_of(right)
        if factor is None:
            return self._product(left, right)
        base, offset = self.split(left)
        if factor == 1 or base.constant == 0:
            return self.add(base, offset * factor)
        return self.add(self._product(base, right), offset * factor)

    def _product(self, left: Value, right: Value) -> Value:
        left_bits, right_bits = possible_bits(left), possible_bits(right)
        if is_power_of_two(integer_of(right) or 0):
            shift = self.const(left.type, right_bits.bit_length() - 1)
            product = self.binary("shl", left, shift, left_bits * right_bits & all_ones(left))
        else:
            lowest = (left_bits & -left_bits) * (right_bits & -right_bits)
            product = self.binary("mul", left, right, _bits_up_to(left_bits * right_bits, lowest - 1))
        if not product.is_constant:
            product.factors = (left, right)
        return product

    def and_(self, left: Operand, right: Operand) -> Value:
        left, right = self._commuted(left, right)
        mask = possible_bits(right)
        if left is right or (right.constant is not None and not possible_bits(left) & ~mask):
            return left
        if right.constant is not None:
            base, offset = self.split_disjoint(left)
            if offset:
                return self.add(self.and_(base, right), offset & mask)
            if left.constant is not None:
                return self.const(left.type, possible_bits(left) & mask)
        return self.binary("and", left, right, possible_bits(left) & mask)

    def or_(self, left: Operand, right: Operand) -> Value:
        left, right = self._commuted(left, right)
        bits = possible_bits(left) | possible_bits(right)
        if left is right or right.constant == 0:
            return left
        if right.constant is not None and (left.constant is not None or bits == possible_bits(right)):
            return self.const(left.type, bits)
        if not possible_bits(left) & possible_bits(right):
            return self.add(left, right)
        return self.binary("or", left, right, bits)

    def xor(self, left: Operand, right: Operand) -> Value:
        left, right = self._commuted(left, right)
        if left.constant is not None and right.constant is not None:
            return self.const(left.type, possible_bits(left) ^ possible_bits(right))
        if left.type == I1:
            return left if right.constant == 0 else self.binary("xor", left, right)
        if right.constant is None:
            if not possible_bits(left) & possible_bits(right):
                return self.add(left, right)
            (left, left_bits), (right, right_bits) = self.split_disjoint(left), self.split_disjoint(right)
            left, right = self._commuted(left, right)
            bits = 0 if left is right else possible_bits(left) | possible_bits(right)
            return self.xor(self.binary("xor", left, right, bits), left_bits ^ right_bits)
        base, offset = self.split_disjoint(left)
        flips = offset ^ possible_bits(right)
        # Flipping a bit that the base never has is an addition, and can become an immediate.
        overlap = flips & possible_bits(base)
        if overlap:
            base = self.binary("xor", base, self.const(base.type, overlap), possible_bits(base))
        return self.add(base, flips ^ overlap)

    def not_(self, value: Value) -> Value:
        return self.xor(value, -1)

    def all_of(self, *conditions: Value | None) -> Value:
        """The conjunction of those conditions that are given."""
        result = self.const(I1, 1)
        for condition in conditions:
            result = result if condition is None else self.and_(result, condition)
        return result

    def _shift_amount(self, amount: Value) -> int | None:
        number = integer_of(amount)
        return number if number is not None and 0 <= number < amount.type.width else None

    def shl(self, value: Operand, amount: Operand) -> Value:
        value, amount = self._pair(value, amount)
        shift = self._shift_amount(amount)
        return self.binary("shl", value, amount) if shift is None else self.mul(value, 1 << shift)

    def lshr(self, value: Operand, amount: Operand) -> Value:
        value, amount = self._pair(value, amount)
        shift = self._shift_amount(amount)
        if shift is None:
            return self.binary("lshr", value, amount, _bits_up_to(possible_bits(value)))
        if value.constant is not None:
            return self.const(value.type, possible_bits(value) >> shift)
        if shift == 0:
            return value
        base, offset = self.split_disjoint(value)
        return self.add(self.binary("lshr", base, amount, possible_bits(base) >> shift), offset >> shift)

    def ashr(self, value: Operand, amount: Operand) -> Value:
        value, amount = self._pair(value, amount)
        number, shift = integer_of(value), self._shift_amount(amount)
        if number is not None and shift is not None:
            return self.const(value.type, number >> shift)
        return self.lshr(value, amount) if is_nonnegative(value) else self.binary("ashr", value, amount)

    def udiv(self, left: Operand, right: Operand) -> Value:
        left, right = self._pair(left, right)
        if is_power_of_two(integer_of(right) or 0):
            return self.lshr(left, possible_bits(right).bit_length() - 1)
        if left.constant is not None and right.constant:
            return self.const(left.type, possible_bits(left) // possible_bits(right))
        return self.binary("udiv", left, right, _bits_up_to(possible_bits(left)))

    def urem(self, left: Operand, right: Operand) -> Value:
        left, right = self._pair(left, right)
        if is_power_of_two(integer_of(right) or 0):
            return self.and_(left, possible_bits(right) - 1)
        if left.constant is not None and right.constant:
            return self.const(left.type, possible_bits(left) % possible_bits(right))
        return self.binary("urem", left, right, _bits_up_to(min(possible_bits(left), possible_bits(right))))

    def sdiv(self, left: Operand, right: Operand) -> Value:
        left, right = self._pair(left, right)
        unsigned = is_nonnegative(left) and is_nonnegative(right)
        return self.udiv(left, right) if unsigned else self.binary("sdiv", left, right)

    def srem(self, left: Operand, right: Operand) -> Value:
        left, right = self._pair(left, right)
        unsigned = is_nonnegative(left) and is_nonnegative(right)
        return self.urem(left, right) if unsigned else self.binary("srem", left, right)

    def _bounds(self, value: Value, signed: bool) -> tuple[int, int]:
        bits, sign_bit = possible_bits(value), all_ones(value) // 2 + 1
        if value.constant is not None:
            number = bits - 2 * (bits & sign_bit) if signed else bits
            return number, number
        return (-sign_bit, bits - sign_bit) if signed and bits & sign_bit else (0, bits)

    def icmp(self, predicate: str, left: Operand, right: Operand) -> Value:
        """`predicate` is LLVM's: `eq`, `ne`, `slt`, `uge` and so on."""
        left, right = self._pair(left, right)
        if isinstance(left.type, ir.IntType):
            holds = _ORDERS[predicate[-2:]]
            least, most = self._bounds(left, predicate[0] == "s")
            other_least, other_most = self._bounds(right, predicate[0] == "s")
            outcomes = {holds(least, other_most), holds(most, other_least)}
            if least <= other_most and other_least <= most:
                outcomes.add(holds(0, 0))
            if len(outcomes) == 1:
                return self.const(I1, outcomes.pop())
        return self.emit(I1, f"icmp {predicate} {left.typed}, {right.reference}", left, right, pure=True)

    def select(self, condition: Value, chosen: Operand, otherwise: Operand) -> Value:
        """For values of any type."""
        chosen, otherwise = self._pair(chosen, otherwise)
        if condition.constant is not None or chosen is otherwise:
            return chosen if condition.constant else otherwise
        text = f"select {condition.typed}, {chosen.typed}, {otherwise.typed}"
        result = self.emit(chosen.type, text, condition, chosen, otherwise, pure=True)
        result.possible_bits &= chosen.possible_bits | otherwise.possible_bits
        result.may_signal = chosen.may_signal or otherwise.may_signal
        return result

    def cast(self, opcode: str, value: Value, type: ir.Type, bits: int = -1) -> Value:
        """The conversion as it is: `fpext`, `sitofp`, `inttoptr` and so on."""
        result = self.emit(type, f"{opcode} {value.typed} to {type}", value, pure=True)
        result.possible_bits &= bits
        if opcode in ("trunc", "zext", "sext"):
            result.resize_of = value
        return result

    def zext(self, value: Value, type: ir.Type) -> Value:
        """Resize an unsigned integer; this truncates too."""
        if value.type == type:
            return value
        if value.constant is not None:
            return self.const(type, possible_bits(value))
        if not isinstance(type, ir.IntType):
            return self.cast(
                "zext" if type.element.width > value.type.element.width else "trunc", value, type
            )
        if type.width < value.type.width:
            return self.cast("trunc", value, type, possible_bits(value))
        base, offset = self.split_disjoint(value)
        return self.add(self.cast("zext", base, type, possible_bits(base)), offset)

    trunc = zext

    def sext(self, value: Value, type: ir.Type) -> Value:
        """Resize a signed integer; this truncates too."""
        if type.width <= value.type.width or is_nonnegative(value):
            return self.zext(value, type)
        if value.constant is not None:
            return self.const(type, self._bounds(value, signed=True)[0])
        base, offset = self.split_disjoint(value)
        return self.add(self.cast("sext", base, type, possible_bits(base) | ~all_ones(base)), offset)
