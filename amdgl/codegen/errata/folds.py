"""Folds of LLVM's code generator that change a result. Each function selects the operands to hide."""

import re
from collections import defaultdict
from collections.abc import Iterator

from amdgl.codegen.errata.hiding import Function, Operand, Operation

_FLOAT_ZERO = re.compile(r"\b(?<!-)(?:0\.0+e\+00|0x[HR]0000|zeroinitializer)\b")
_FLOAT_INFINITY = re.compile(r"0x(?:[7F]FF0{13}|H[7F]C00|R[7F]F80)")
_SIGN_CHANGE = re.compile(r"(%\S+) = (?:fneg |[^%\n]*@llvm\.fabs\.)[^%\n]*(%[\w.]+)")
_FLOAT_DOT = re.compile(r"^  %\S+ = [^@\n]*@llvm\.amdgcn\.fdot2.*, float (%[\w.]+), i1", re.MULTILINE)
_BITWISE = ("and", "or", "xor", "zext", "umin", "umax", "smin", "smax")
_BITOP3_DEPTH = 4
"""How far below an operation its terms are sought. A `v_bitop3` has only three sources."""
_MOVES_BYTES = ("shl", "lshr", "ashr", "and", "zext", "sext", "trunc")


def dividends(function: Function) -> Iterator[Operand]:
    """LLVM narrows a division only if it knows both ranges. Up to 32 bits, it multiplies for a constant."""
    for division in function.find("udiv", "urem", "sdiv", "srem"):
        dividend, divisor = division.operands
        if not divisor.is_constant or (dividend.element_bits > 32 and not _is_power_of_two(divisor)):
            yield dividend


def _is_power_of_two(constant: Operand) -> bool:
    return constant.text.isdecimal() and int(constant.text).bit_count() == 1


def compared_constants(function: Function) -> Iterator[Operand]:
    """The constant of "ordered and not equal", of its inverse, and of comparisons that may merge into one."""
    uses: dict[str, list[tuple[str, Operand]]] = defaultdict(list)
    for comparison in function.find("fcmp"):
        for operand in comparison.operands:
            is_special = _FLOAT_ZERO.fullmatch(operand.text) or _FLOAT_INFINITY.fullmatch(operand.text)
            if operand.is_constant and not is_special:
                uses[operand.text].append((comparison.last_flag, operand))
    for same_constant in uses.values():
        predicates = {predicate for predicate, _ in same_constant}
        if len(predicates) > 1 or predicates & {"one", "ueq"}:
            yield from (operand for _, operand in same_constant)


def zero_minuends(function: Function) -> Iterator[Operand]:
    for difference in function.find("fsub"):
        if _FLOAT_ZERO.search(difference.operands[0].text):
            yield difference.operands[0]


def carries(function: Function) -> Iterator[Operand]:
    """An extended condition, if it or a sum with it is compared as a test for overflow would be."""

    def is_unsigned_comparison(operation: Operation) -> bool:
        return operation.opcode == "icmp" and operation.last_flag.startswith("u")

    def tests_overflow(user: Operation) -> bool:
        if user.opcode in ("add", "sub"):
            return any(is_unsigned_comparison(later) for later, _ in function.uses(user.name))
        return is_unsigned_comparison(user)

    for extension in function.find("zext"):
        if extension.operands[0].element_bits == 1:
            uses = function.uses(extension.name)
            if any(tests_overflow(user) for user, _ in uses):
                yield from (operand for _, operand in uses)


def sign_bytes(function: Function) -> Iterator[Operand]:
    """The operands of `or` that may have whole bytes of a sign, from a shift or an extension."""
    pending = [cast.name for cast in function.find("sext") if cast.operands[0].element_bits in (8, 16)]
    pending += [shift.name for shift in function.find("ashr") if _is_whole_bytes(shift.operands[1])]
    seen = set(pending)
    while pending:
        for user, operand in function.uses(pending.pop()):
            if user.opcode == "or":
                yield operand
            elif user.opcode in _MOVES_BYTES and user.name not in seen:
                seen.add(user.name)
                pending.append(user.name)


def _is_whole_bytes(amount: Operand) -> bool:
    return amount.is_constant and (not amount.text.isdecimal() or int(amount.text) % 8 == 0)


def masked_thread_ids(function: Function) -> Iterator[Operand]:
    ids = re.findall(r"\n  (%\S+) = [^\n%@]*+@llvm\.amdgcn\.workitem\.id\.x\(", function.text)
    for conjunction in function.find("and"):
        if not any(operand.is_constant for operand in conjunction.operands):
            yield from (operand for operand in conjunction.operands if operand.text in ids)


def repeated_terms(function: Function) -> Iterator[Operand]:
    """One side of each bitwise operation whose sides have a bitwise term in common.

    Where few bits are needed, LLVM makes other operations bitwise, so terms are followed through those too.
    """
    depths: dict[str, dict[tuple[str, ...], int]] = {}
    for operation in function.find(*_BITWISE, "add", "sub", "trunc", "sext"):
        if operation.operands[0].element_bits == 1:
            continue
        is_bitwise = operation.opcode in _BITWISE
        term = (operation.opcode, *sorted(operand.text for operand in operation.operands))
        terms = {term: 0} if is_bitwise else {}
        for operand in operation.operands:
            below = depths.get(operand.text, {})
            if is_bitwise and not terms.keys().isdisjoint(below):
                yield operand
            else:
                terms |= {term: depth + 1 for term, depth in below.items() if depth < _BITOP3_DEPTH}
        depths[operation.name] = terms


def clamped_values(function: Function) -> Iterator[Operand]:
    """What goes into a clamp: the value that is compared with the first of its two constants."""
    steps = [each for each in function.find("smin", "smax", "umin", "icmp") if each.operands[1].is_constant]
    half_clamped = {step.name for step in steps}
    return (step.operands[0] for step in steps if step.operands[0].text not in half_clamped)


def own_magnitudes(function: Function) -> Iterator[Operand]:
    """The operand of a maximum that is the other one with its sign changed."""
    maxima = function.find("maxnum")
    unsigned = dict(_SIGN_CHANGE.findall(function.text)) if maxima else {}

    def origin(name: str) -> str:
        return origin(unsigned[name]) if name in unsigned else name

    for maximum in maxima:
        left, right = maximum.operands
        if left.text != right.text and origin(left.text) == origin(right.text):
            yield left


def dot_addends(function: Function) -> Iterator[Operand]:
    for dot in _FLOAT_DOT.finditer(function.text):
        yield Operand(dot[1], "float", dot.start(), dot.start(1))


def wide_shift_amounts(function: Function) -> Iterator[Operand]:
    """Those that DPP may have moved."""
    if "@llvm.amdgcn.update.dpp" in function.text:
        amounts = (shift.operands[1] for shift in function.find("shl", "lshr", "ashr"))
        yield from (each for each in amounts if each.element_bits > 32 and not each.is_constant)
