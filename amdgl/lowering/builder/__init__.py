"""The instruction builder: floats, pointers, memory and calls, on top of integers and blocks."""

from collections.abc import Mapping, Sequence
from typing import Literal

from llvmlite import ir

from amdgl.lowering.builder.integers import IntegerBuilder, Operand, possible_bits
from amdgl.lowering.builder.values import (
    I1,
    I8,
    I32,
    I64,
    LDS_POINTER,
    VOID,
    Instruction,
    Value,
    bits_of,
    float_bits,
    is_float,
    stored_type,
    vector_type,
)

Metadata = Mapping[str, ir.Value] | None

_QUIETING_INTRINSICS = ("llvm.amdgcn.exp2", "llvm.amdgcn.sqrt", "llvm.amdgcn.rsq")


class Builder(IntegerBuilder):
    may_contract = True
    quiets_nans = True
    """Whether arithmetic makes a signalling NaN quiet, as it does in IEEE mode."""

    def _float(self, opcode: str, left: Value | float, right: Value | float) -> Value:
        left, right = self._float_pair(left, right)
        result = self.binary(opcode, left, right)
        # The hardware makes a NaN quiet, but LLVM drops the op wherever it finds the other operand neutral.
        is_kept = _is_never_neutral(left) or _is_never_neutral(right)
        result.may_signal = (left.may_signal or right.may_signal) and not (is_kept and self.quiets_nans)
        return result

    def _float_pair(self, left: Value | float, right: Value | float) -> tuple[Value, Value]:
        type = next(operand.type for operand in (left, right) if isinstance(operand, Value))
        first, second = (
            each if isinstance(each, Value) else self.const(type, each) for each in (left, right)
        )
        return first, second

    def fadd(self, left: Value | float, right: Value | float, contract: bool = True) -> Value:
        """A Python number may stand for an operand. With `contract`, LLVM may fuse a product into the sum."""
        return self._float("fadd contract" if contract and self.may_contract else "fadd", left, right)

    def fsub(self, left: Value | float, right: Value | float, contract: bool = True) -> Value:
        return self._float("fsub contract" if contract and self.may_contract else "fsub", left, right)

    def fmul(self, left: Value | float, right: Value | float, contract: bool = True) -> Value:
        return self._float("fmul contract" if contract and self.may_contract else "fmul", left, right)

    def fdiv(self, left: Value | float, right: Value | float) -> Value:
        return self._float("fdiv", left, right)

    def fneg(self, value: Value) -> Value:
        return self.emit(value.type, f"fneg {value.typed}", value, pure=True)

    def fcmp(self, predicate: str, left: Value | float, right: Value | float) -> Value:
        left, right = self._float_pair(left, right)
        return self.emit(I1, f"fcmp {predicate} {left.typed}, {right.reference}", left, right, pure=True)

    def bitcast(self, value: Value, type: ir.Type) -> Value:
        """The same bits as another type. Pointers convert to and from integers."""
        value = value.bitcast_of or value
        if value.type == type:
            return value
        if value.reference == "poison":
            return self.poison(type)
        number = value.constant
        if number is not None and number == number and (is_float(type) or isinstance(type, ir.IntType)):
            bits = float_bits(value.type, number) if is_float(value.type) else possible_bits(value)
            return self.const_from_bits(type, bits)
        integer = ir.IntType(bits_of(type))
        if value.type.is_pointer:
            return self.bitcast(self.cast("ptrtoint", value, integer), type)
        if type.is_pointer:
            return self.cast("inttoptr", self.bitcast(value, integer), type)
        return self._reinterpret(value, type)

    def vector(self, elements: Sequence[Value]) -> Value:
        """Scattered bytes are gathered with `v_perm_b32`; LLVM would shift and mask each one."""
        sources = {each.element_of[0] if each.element_of else each for each in elements}
        is_scattered = len(sources) > 2 and not any(each.is_constant for each in elements)
        if elements[0].type != I8 or len(elements) % 4 or not is_scattered:
            return super().vector(elements)
        words = [self._gather_bytes(elements[start : start + 4]) for start in range(0, len(elements), 4)]
        return self.pack(words, vector_type(I8, len(elements)))

    def word_with(self, byte: Value) -> tuple[Value, int] | None:
        """The word that holds the byte, if one does, and the byte's place in it."""
        if byte.element_of and byte.element_of[0].type.count % 4 == 0:
            source, index = byte.element_of
            return self.unpack(source, I32)[index // 4], index % 4
        return None

    def _gather_bytes(self, elements: Sequence[Value]) -> Value:
        rest = [self.literal(I8, "undef")] * 3
        words, bytes_ = zip(
            *(self.word_with(each) or (self.pack([each, *rest], I32), 0) for each in elements)
        )
        distinct = list(dict.fromkeys(words))
        if len(distinct) <= 2:
            picks = [4 * distinct.index(word) + byte for word, byte in zip(words, bytes_)]
            return self.permute(distinct[0], distinct[-1], picks)
        # Each half also takes the neighbouring bytes, so a 4x4 transposition shares it between two words.
        halves = [
            self.permute(words[at], words[at + 1], [low & 2, 4 + (high & 2), low | 1, 4 + (high | 1)])
            for at, (low, high) in ((0, bytes_[:2]), (2, bytes_[2:]))
        ]
        picks = [4 * (at // 2) + at % 2 + 2 * (byte & 1) for at, byte in enumerate(bytes_)]
        return self.permute(halves[0], halves[1], picks)

    def permute(self, low: Value, high: Value, picks: Sequence[int]) -> Value:
        """Bytes of two words: 0 to 3 are those of `low`, 4 to 7 those of `high`."""
        if picks == [0, 1, 2, 3]:
            return low
        selector = int.from_bytes(bytes(picks), "little")
        return self.intrinsic("llvm.amdgcn.perm", I32, high, low, selector, pure=True)

    def pack(self, elements: Sequence[Value], type: ir.Type) -> Value:
        """The bits of the scalars, first one lowest, as a value of `type`."""
        if elements[0].type.is_pointer and len(elements) > 1:
            elements = [self.bitcast(element, ir.IntType(bits_of(element.type))) for element in elements]
        return self.bitcast(self.vector(elements), type)

    def unpack(self, value: Value, element: ir.Type) -> list[Value]:
        """The inverse of `pack`."""
        if element.is_pointer:
            return [self.bitcast(bits, element) for bits in self.unpack(value, ir.IntType(bits_of(element)))]
        return self.elements(
            self.bitcast(value, vector_type(element, bits_of(value.type) // bits_of(element)))
        )

    def select_word(
        self, condition: Value, chosen: Sequence[Value], otherwise: Sequence[Value], will_be_packed: bool
    ) -> list[Value]:
        """Choose between two runs of elements that fill a word, in one step if that takes no more packing."""
        first, second = self._as_word(chosen), self._as_word(otherwise)
        is_packed = first and second and (chosen[0].element_of or otherwise[0].element_of)
        if is_packed or (will_be_packed and (first or second)):
            words = first or self.pack(chosen, I32), second or self.pack(otherwise, I32)
            return self.unpack(self.select(condition, *words), chosen[0].type)
        return [self.select(condition, *pair) for pair in zip(chosen, otherwise)]

    def _as_word(self, elements: Sequence[Value]) -> Value | None:
        """The word that the elements fill, if that takes no instruction."""
        if all(each.is_constant for each in elements):
            return self.pack(elements, I32)
        if elements[0].element_of is None:
            return None
        source, first = elements[0].element_of
        count = len(elements)
        in_order = all(each.element_of == (source, first + index) for index, each in enumerate(elements))
        is_aligned = first % count == 0 and source.type.count % count == 0
        return self.unpack(source, I32)[first // count] if in_order and is_aligned else None

    def to_stored(self, value: Value) -> Value:
        return self.zext(value, stored_type(value.type))

    def from_stored(self, stored: Value, element: ir.Type) -> Value:
        return self.trunc(stored, element)

    def advance(self, pointer: Value, index: Operand, element_bytes: int = 1) -> Value:
        """`pointer` moved by a signed count of elements. The constant part is added last, as an immediate."""
        pointer, offset = pointer.sum_of or (pointer, 0)
        index = self.const(I64, index) if isinstance(index, int) else index
        if index.constant is not None or bits_of(index.type) >= bits_of(pointer.type):
            index, steps = self.split(index)
        else:
            index, steps = self.split_disjoint(index)
        if index.constant != 0:
            pointer = self._element_pointer(pointer, index, element_bytes)
        offset += steps * element_bytes
        if offset == 0:
            return pointer
        result = self._element_pointer(pointer, self.const(ir.IntType(bits_of(pointer.type)), offset), 1)
        result.sum_of = (pointer, offset)
        return result

    def _element_pointer(self, pointer: Value, index: Value, element_bytes: int) -> Value:
        text = f"getelementptr i{8 * element_bytes}, {pointer.typed}, {index.typed}"
        return self.emit(pointer.type, text, pointer, index, pure=True)

    def lds_pointer(self, address: Operand) -> Value:
        """A kernel has no static LDS, so its dynamic LDS starts at address 0."""
        base, offset = self.split(self.i32(address))
        return self.advance(self.cast("inttoptr", base, LDS_POINTER), offset)

    def load(
        self,
        type: ir.Type,
        pointer: Value,
        align: int | None = None,
        volatile: bool = False,
        metadata: Metadata = None,
    ) -> Value:
        """`align` defaults to the size of `type`."""
        align = align or _natural_alignment(type)
        text = f"load {'volatile ' * volatile}{type}, {pointer.typed}, align {align}"
        return self.emit(type, text, pointer, metadata=metadata)

    def store(
        self,
        value: Value,
        pointer: Value,
        align: int | None = None,
        volatile: bool = False,
        metadata: Metadata = None,
    ) -> None:
        align = align or _natural_alignment(value.type)
        text = f"store {'volatile ' * volatile}{value.typed}, {pointer.typed}, align {align}"
        self.emit(VOID, text, value, pointer, metadata=metadata)

    def atomic_rmw(
        self,
        operation: str,
        pointer: Value,
        value: Value,
        ordering: str,
        scope: str,
        metadata: Metadata = None,
    ) -> Value:
        """`scope` is `wavefront`, `workgroup`, `cluster`, `agent`, or empty for the system."""
        text = f"atomicrmw {operation} {pointer.typed}, {value.typed} {_synchronization(scope, ordering)}"
        return self.emit(value.type, text, pointer, value, metadata=metadata)

    def atomic_load(self, type: ir.Type, pointer: Value, scope: str) -> Value:
        """This and the next two are relaxed: fences give them their order."""
        return self.emit(type, f"load atomic {type}, {pointer.typed} {_relaxed(scope, type)}", pointer)

    def atomic_store(self, value: Value, pointer: Value, scope: str) -> None:
        text = f"store atomic {value.typed}, {pointer.typed} {_relaxed(scope, value.type)}"
        self.emit(VOID, text, value, pointer)

    def compare_exchange(self, pointer: Value, expected: Value, value: Value, scope: str) -> Value:
        """The value that was there."""
        operands = (pointer, expected, value)
        ordering = _synchronization(scope, "monotonic monotonic")
        text = f"cmpxchg {', '.join(each.typed for each in operands)} {ordering}"
        return self.extract(self.emit(ir.LiteralStructType([value.type, I1]), text, *operands), 0)

    def fence(self, ordering: str, scope: str, only_lds: bool = False) -> None:
        metadata = None
        if only_lds:
            metadata = {"mmra": self.function.module.add_metadata(["amdgpu-synchronize-as", "local"])}
        self.emit(VOID, f"fence {_synchronization(scope, ordering)}", metadata=metadata)

    def pin_loads(self) -> None:
        """Keep earlier loads from sinking to a later block. LLVM 22 moves them over fences and barriers, but
        not over what may store. This costs no instruction."""
        self.emit(VOID, 'call void asm sideeffect "", "~{memory}"()')

    def opaque(self, value: Value, file: Literal["s", "v", "a"], is_shared: bool = True) -> Value:
        """The same value in SGPRs, VGPRs or AGPRs, about which LLVM knows nothing. It costs nothing."""
        assembly = "asm" if is_shared else "asm sideeffect"
        text = f'call {value.type} {assembly} "", "={file},0"({value.typed}) nounwind willreturn memory(none)'
        return self.emit(value.type, text, value, pure=is_shared)

    def opaque_scalar(self, value: Value) -> Value:
        """An i32 that all lanes share, in an SGPR. LLVM cannot see how it changes from trip to trip, and so
        cannot turn each sum with it into one more vector that the loop advances."""
        hidden = self.opaque(self.intrinsic("llvm.amdgcn.readfirstlane", I32, value, pure=True), "s")
        hidden.possible_bits &= value.possible_bits
        return hidden

    def intrinsic(
        self, name: str, type: ir.Type, *arguments: Value | int, pure: bool = False, metadata: Metadata = None
    ) -> Instruction:
        """Call `llvm.<...>`; LLVM adds the overload suffix. A Python bool is an `i1`, an int an `i32`."""
        values = [
            self.const(I1 if isinstance(each, bool) else I32, each) if isinstance(each, int) else each
            for each in arguments
        ]
        text = f"call {type} @{name}({', '.join(value.typed for value in values)})"
        call = self.emit(VOID if type == VOID else type, text, *values, pure=pure, metadata=metadata)
        call.intrinsic = name
        call.may_signal = not (name in _QUIETING_INTRINSICS and self.quiets_nans)
        return call

    def call(self, name: str, type: ir.Type, *arguments: Value, pure: bool = False) -> Value:
        """Call a function of the module, or declare an external one."""
        module = self.function.module
        if name not in module.globals:
            ir.Function(module, ir.FunctionType(type, [argument.type for argument in arguments]), name)
        callee = module.globals[name]
        text = f"call {callee.calling_convention} {type} {callee.get_reference()}"
        text += f"({', '.join(argument.typed for argument in arguments)})"
        return self.emit(VOID if type == VOID else type, text, *arguments, pure=pure)


def _is_never_neutral(operand: Value) -> bool:
    """Whether it is a constant with which no op can fold to the other operand, or to its negation."""
    numbers = [each.constant for each in operand.elements or [operand]]
    return all(number is not None and 0 < abs(number) != 1 for number in numbers)


def _synchronization(scope: str, ordering: str) -> str:
    return f'syncscope("{scope}") {ordering}' if scope else ordering


def _relaxed(scope: str, type: ir.Type) -> str:
    return f"{_synchronization(scope, 'monotonic')}, align {bits_of(type) // 8}"


def _natural_alignment(type: ir.Type) -> int:
    size = max(bits_of(type) // 8, 1)
    return size & -size
