"""Operands and modifiers of one instruction.

Operands are separated by commas, and modifiers follow the last operand, separated by spaces. Both are
immutable, so equal texts share one object.
"""

import re
from dataclasses import dataclass, field, replace
from functools import lru_cache

Modifier = bool | int | str | tuple[int, ...]
"""`offen` is True, `offset:16` and `vmcnt(16)` are 16, `scope:SCOPE_SE` is text, `op_sel:[0,1]` a tuple."""


@dataclass(frozen=True)
class Operand:
    negate: bool = field(default=False, kw_only=True)
    absolute: bool = field(default=False, kw_only=True)
    sign_extend: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class Register(Operand):
    """`v[4:7]` is `Register("v", 4, 4)`. The index is as encoded: `s_set_vgpr_msb` is not applied to it."""

    file: str
    """`v`, `a`, `s` or `ttmp`."""
    index: int
    count: int = 1
    half: str = ""
    """`l` or `h` for `v0.l` and `v0.h`."""


@dataclass(frozen=True)
class Special(Operand):
    """`vcc`, `vcc_lo`, `exec`, `m0`, `null`, `off`, `scc`, `src_shared_base` and the like."""

    name: str


@dataclass(frozen=True)
class Constant(Operand):
    """An integer is a bit pattern. A float is an inline constant, whose bits depend on the operand's type."""

    value: int | float
    is_wide: bool = False
    """Written `lit64(...)`: all 64 bits are given, even if the upper ones are zero."""


@dataclass(frozen=True)
class Symbol(Operand):
    """A label, or `table@rel32@lo+4`, which is `Symbol("table", "rel32@lo", 4)`."""

    name: str
    relocation: str = ""
    addend: int = 0


@dataclass(frozen=True)
class Call(Operand):
    """`hwreg(HW_REG_MODE, 23, 1)` or `sendmsg(MSG_DEALLOC_VGPRS)`."""

    name: str
    arguments: tuple[int | str, ...]


@dataclass(frozen=True)
class Expression(Operand):
    """Arithmetic on labels, as in a long branch. `evaluate` computes it."""

    text: str


NAME = r'"(?:[^"\\]|\\.)*"|[A-Za-z_.$][\w.$]*'
_TOKEN = re.compile(r'(?:"(?:[^"\\]|\\.)*"|\[[^\]]*\]|\((?:[^()]|\([^()]*\))*\)|[^\s,])+,?')
_REGISTER = re.compile(r"(v|a|s|ttmp)(?:(\d+)|\[(\d+)(?::(\d+))?\])(?:\.([lh]))?")
_SPECIAL = re.compile(r"(?:vcc|exec|flat_scratch|xnack_mask)(?:_lo|_hi)?|m0|null|off|scc|src_\w+")
_SYMBOL = re.compile(rf"({NAME})(?:@([\w@]+))?([+-]\d+)?")
_CALL = re.compile(r"(\w+)\((.*)\)")
_INTEGER = re.compile(r"-?(?:0x[0-9a-fA-F]+|\d+)")
_FLOAT = re.compile(r"-?\d+\.\d+")
_NAMED_MODIFIER = re.compile(r"\w+:|sc[01]$|(?:\w+cnt|depctr_\w+|instid\d|instskip)\(")
_WRAPPERS = {"neg": "negate", "abs": "absolute", "sext": "sign_extend"}
_ESCAPE = re.compile(rb"\\([0-7]{1,3}|.)")
_ESCAPED = {b"n": b"\n", b"t": b"\t", b"r": b"\r", b"b": b"\b", b"f": b"\f"}


def string_bytes(quoted: str) -> bytes:
    def unescape(match: re.Match[bytes]) -> bytes:
        code = match[1]
        return bytes([int(code, 8) & 0xFF]) if code.isdigit() else _ESCAPED.get(code, code)

    return _ESCAPE.sub(unescape, quoted[1:-1].encode())


def unquote(name: str) -> str:
    return string_bytes(name).decode(errors="replace") if name.startswith('"') else name


def _number_or_text(text: str) -> int | str:
    return int(text, 0) if _INTEGER.fullmatch(text) else text


@lru_cache(maxsize=8192)
def parse_operand(text: str) -> Operand:
    if match := _REGISTER.fullmatch(text):
        file, single, first, last, half = match.groups()
        index = int(single or first)
        return Register(file, index, int(last) - index + 1 if last else 1, half or "")
    if _INTEGER.fullmatch(text):
        return Constant(int(text, 0))
    if _FLOAT.fullmatch(text):
        return Constant(float(text))
    if _SPECIAL.fullmatch(text):
        return Special(text)
    if text.startswith("-"):
        return replace(parse_operand(text[1:]), negate=True)
    if text.startswith("|"):
        return replace(parse_operand(text[1:-1]), absolute=True)
    if match := _CALL.fullmatch(text):
        name, inside = match.groups()
        if name in _WRAPPERS:
            return replace(parse_operand(inside), **{_WRAPPERS[name]: True})
        if name == "lit64" and _INTEGER.fullmatch(inside):
            return Constant(int(inside, 0), is_wide=True)
        if name in ("lit", "lit64"):
            return parse_operand(inside)
        return Call(name, tuple(_number_or_text(part.strip()) for part in inside.split(",")))
    if match := _SYMBOL.fullmatch(text):
        return Symbol(unquote(match[1]), match[2] or "", int(match[3] or 0))
    return Expression(text)


@lru_cache(maxsize=4096)
def _parse_modifier(text: str) -> tuple[str, Modifier]:
    if match := _CALL.fullmatch(text):
        return match[1], _number_or_text(match[2])
    name, _, value = text.partition(":")
    if value.startswith("["):
        return name, tuple(int(item, 0) for item in value[1:-1].split(","))
    return name, _number_or_text(value) if value else True


def parse_fields(text: str) -> tuple[tuple[Operand, ...], dict[str, Modifier]]:
    """Split what follows a mnemonic into operands and modifiers."""
    operands: list[Operand] = []
    modifiers: dict[str, Modifier] = {}
    operand_follows = True
    for token in _TOKEN.findall(text):
        if token.endswith(","):
            operands.append(parse_operand(token[:-1]))
        elif operand_follows and not _NAMED_MODIFIER.match(token):
            operands.append(parse_operand(token))
            operand_follows = False
        else:
            operand_follows = False
            if token != "|":
                name, value = _parse_modifier(token)
                modifiers[name] = value
    return tuple(operands), modifiers
