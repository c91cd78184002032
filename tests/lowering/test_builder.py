"""The builder's folding, held against plain evaluation of the same random expressions."""

import operator
import random
import re

import pytest
from llvmlite import ir

from amdgl.lowering.builder import Builder
from amdgl.lowering.builder.common_terms import split_common
from amdgl.lowering.builder.values import F32, GLOBAL_POINTER, I8, I32, I64, VOID, Value, vector_type


def new_builder():
    return Builder(ir.Function(ir.Module(), ir.FunctionType(VOID, []), "f"))


def signed(number, width):
    return number - (number >> width - 1 << width)


def divide(left, right):
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def evaluate(opcode, left, right, width):
    """LLVM's meaning, on unsigned numbers; None where it is undefined."""
    left_signed, right_signed = signed(left, width), signed(right, width)
    if ("sh" in opcode and right >= width) or (opcode[1:] in ("div", "rem") and right_signed in (0, -1)):
        return None
    if opcode[-2:] in ("eq", "ne", "lt", "le", "gt", "ge"):
        operands = (left_signed, right_signed) if opcode[0] == "s" else (left, right)
        return int(getattr(operator, opcode[-2:])(*operands))
    special = {
        "shl": lambda: left << right,
        "lshr": lambda: left >> right,
        "ashr": lambda: left_signed >> right,
        "udiv": lambda: left // right,
        "urem": lambda: left % right,
        "sdiv": lambda: divide(left_signed, right_signed),
        "srem": lambda: left_signed - divide(left_signed, right_signed) * right_signed,
    }
    result = special[opcode]() if opcode in special else getattr(operator, f"__{opcode}__")(left, right)
    return result % 2**width


def interpret(build, inputs):
    """Run what was emitted, checking each flag and each claim about possible bits."""
    known = dict(inputs)

    def number(value):
        return known[value] if value.constant is None else value.constant % 2**value.type.width

    for instruction in build.block.instructions:
        opcode, *words = instruction.text.split()
        numbers = [number(operand) for operand in instruction.operands]
        width = instruction.operands[-1].type.width
        if opcode in ("zext", "trunc", "sext"):
            result = (
                signed(numbers[0], width) if opcode == "sext" else numbers[0]
            ) % 2**instruction.type.width
        elif opcode == "select":
            result = numbers[1] if numbers[0] else numbers[2]
        else:
            result = evaluate(words[0] if opcode == "icmp" else opcode, *numbers, width)
        assert "disjoint" not in words or not numbers[0] & numbers[1]
        assert "nuw" not in words or sum(numbers) < 2 ** (width - 1)
        assert not result & ~instruction.possible_bits
        known[instruction] = result
    return number


OPCODES = [
    "add",
    "add",
    "add",
    "sub",
    "mul",
    "and",
    "or",
    "xor",
    "xor",
    "shl",
    "lshr",
    "ashr",
    "udiv",
    "urem",
    "sdiv",
    "srem",
    "slt",
    "uge",
    "sle",
    "eq",
    "ne",
]


@pytest.mark.parametrize("seed", range(8))
def test_folded_expressions_keep_their_values(seed):
    rng = random.Random(seed)
    for _ in range(300):
        build, inputs = new_builder(), {}
        for name in "abc":
            value = Value(I8, f"%{name}")
            value.possible_bits = rng.choice([0xFF, 0xF0, 0x0F, 0x38, rng.randrange(1, 256)])
            inputs[value] = rng.randrange(256) & value.possible_bits
        pool = list(inputs.items())
        for _ in range(25):
            constant = rng.choice([0, 1, 2, 3, 4, 8, 64, 128, 255, rng.randrange(256)])
            operands = [
                rng.choice(pool[-6:]),
                rng.choice([*pool[-3:], *[(build.const(I8, constant), constant)] * 3]),
            ]
            (left, left_number), (right, right_number) = rng.sample(operands, 2)
            opcode = rng.choice(OPCODES)
            wanted = evaluate(opcode, left_number, right_number, 8)
            if wanted is None:
                continue
            if opcode[-2:] in ("lt", "ge", "le", "eq", "ne"):
                chosen = build.select(build.icmp(opcode, left, right), left, right)
                pool.append((chosen, left_number if wanted else right_number))
            else:
                pool.append((getattr(build, re.sub("^(and|or)$", r"\1_", opcode))(left, right), wanted))
        wide = [(build.sext(value, I32), signed(number, 8) % 2**32) for value, number in pool]
        wide += [(build.zext(value, I32), number) for value, number in pool]
        number_of = interpret(build, inputs)
        assert [number_of(value) for value, _ in pool + wide] == [number for _, number in pool + wide]


def test_registers_of_a_tensor_share_one_base_address():
    build, pointer, thread = new_builder(), Value(GLOBAL_POINTER, "%p"), Value(I32, "%t")
    first = build.shl(thread, 2)
    addresses = [build.advance(pointer, build.xor(first, register), 4) for register in range(4)]
    assert [address.sum_of for address in addresses[1:]] == [(addresses[0], step) for step in (4, 8, 12)]


def test_an_index_that_may_wrap_keeps_its_constant():
    build = new_builder()
    assert build.advance(Value(GLOBAL_POINTER, "%p"), build.add(Value(I32, "%i"), 1), 4).sum_of is None


def test_a_value_is_not_reused_outside_its_branch():
    build, number = new_builder(), Value(I32, "%n")
    before = build.mul(number, 3)
    with build.when(build.icmp("eq", number, 1)):
        assert build.mul(number, 3) is before
        inside = build.mul(number, 5)
    assert build.mul(number, 5) is not inside


def test_a_vector_crosses_a_merge_whole():
    build, zero = new_builder(), new_builder().const(F32, 0)

    def load():
        return build.elements(build.load(vector_type(F32, 4), Value(GLOBAL_POINTER, "%p")))

    build.guarded(build.icmp("eq", Value(I32, "%n"), 1), load, [zero] * 4)
    build.finish(keep_unused=True)
    assert re.findall(r"phi (<4 x float>|float)", str(build.function)) == ["<4 x float>"]


@pytest.mark.parametrize("seed", range(3))
def test_regrouped_offsets_keep_their_values(seed):
    rng, build = random.Random(seed), new_builder()
    inputs = {Value(I32, f"%x{number}"): rng.getrandbits(32) for number in range(4)}
    leaves = [*inputs, *(build.and_(each, rng.choice((7, 56, -64))) for each in inputs)]

    def tensor(depth, type):
        if not depth:
            leaf, step = rng.choice(leaves), rng.choice((0, 0, 2, 64, -3))
            return [build.sext(build.add(leaf, step * register), type) for register in range(4)]
        operation, inner = rng.choice((build.add, build.add, build.mul)), rng.choice((I32, I64))
        values = map(operation, tensor(depth - 1, inner), tensor(rng.randrange(depth), inner))
        return [build.sext(each, type) for each in values]

    claims = []
    for _ in range(100):
        values = tensor(rng.randint(1, 4), I32)
        common, rests = split_common(build, values)
        claims += [(value, common, rest) for value, rest in zip(values, rests)]
        claims += [(value, *build.split_at(value, 64)) for value in values]
    number = interpret(build, inputs)
    assert all(number(whole) == (number(one) + number(other)) % 2**32 for whole, one, other in claims)
    assert all(number(low) < 64 and number(high) % 64 == 0 for _, high, low in claims[4::8])
