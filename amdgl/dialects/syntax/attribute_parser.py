"""Reads types and attributes. A type's text is read once; its repeats are looked up."""

import re
from math import prod
from typing import Any

from xdsl.context import Context
from xdsl.dialects import builtin
from xdsl.dialects.builtin import IntegerType, Signedness, StringAttr
from xdsl.ir import Attribute

from amdgl.diagnostics import CompileError, remark
from amdgl.dialects import attributes, kinds, limits, types
from amdgl.dialects.syntax import encodings
from amdgl.dialects.syntax.location_parser import LocationParser
from amdgl.dialects.syntax.scanner import NAME, token
from amdgl.dialects.verifiers.types import check_memdesc
from amdgl.layouts.encodings import Encoding, LayoutError, PaddedSharedEncoding, SharedLinearEncoding

_FLOAT_NAMES = "f16 bf16 f32 f64 f8E4M3FN f8E4M3FNUZ f8E5M2 f8E5M2FNUZ"
_SCALARS = {name: getattr(builtin, name) for name in _FLOAT_NAMES.split()} | {"index": builtin.IndexType()}
_SIGNEDNESS = {"i": Signedness.SIGNLESS, "si": Signedness.SIGNED, "ui": Signedness.UNSIGNED}
_ADDRESS_SPACES = {0: "descriptor", 1: "global", 4: "constant"}
_NVIDIA = re.compile(r"(ttng|nvgpu|nvg|nvvm|nvws)\.|ttg\.(nvidia_mma|nvmma_shared)|tt\.grid_dependency")

_ANGLED = "<[^<>\n]*+>"
for _ in range(6):
    _ANGLED = f"<(?:[^<>\n]++|{_ANGLED})*+>"
_TYPE_TEXT = token(rf"((?:!?{NAME})?{_ANGLED}|!?{NAME}(?!\s*<))")
_INTEGER_TYPE = re.compile(r"([su]?i)([0-9]{1,4})")
_DIMENSION = token(r"([0-9]{1,18})\s*x")
_NUMBER = token(
    r"(-?[0-9]+\.[0-9]*(?:[eE][-+]?[0-9]+)?|-?0x[0-9a-fA-F]{1,32}|-?[0-9]{1,40}|true|false)(?!\w)"
)
_PACKED = token(r'"0x((?:[0-9a-fA-F]{2})++)"')
_HASH_NAME = token(r"#([\w$.-]+)")
_ALIAS_DEFINITION = token(r"([#!][\w$.-]+)\s*=")
_ALIAS_USE = re.compile(r"#([\w$-]+)(?![\w$.<-])")


class AttributeParser(LocationParser):
    def __init__(self, text: str, filename: str, context: Context | None = None) -> None:
        super().__init__(text, filename)
        self.context = context
        self.aliases: dict[str, Attribute] = {}
        self._uses_in: dict[str, int] = {}
        """How many aliases each one expands to. A few lines could otherwise stand for a huge attribute."""
        self._uses = 0
        self._types: dict[tuple[str, str], Attribute] = {}

    def alias_definition(self) -> bool:
        """Read `#name = attribute` or `!name = type`, if one is next."""
        start, found = self.position, self.match(_ALIAS_DEFINITION)
        if not found:
            return False
        alias = found[1]
        if self.at("loc"):
            self.aliases[alias] = self.location_definition()
            return True
        if alias in self.aliases:
            raise self.error(
                f"{alias} is defined twice; give one module at a time, not a series of dumps", start
            )
        self._uses = 1
        self.aliases[alias] = self.attribute() if alias[0] == "#" else self.type()
        self._uses_in[alias] = self._uses
        if self._uses > limits.MAX_ALIAS_EXPANSIONS:
            raise self.error(
                f"{alias} expands to more than {limits.MAX_ALIAS_EXPANSIONS} aliases, which is the limit",
                start,
            )
        return True

    def _alias(self, alias: str, start: int) -> Attribute:
        if alias not in self.aliases:
            raise self.error(f"{alias} is not defined; an alias goes before its first use", start)
        self._uses += self._uses_in.get(alias, 1)
        return self.aliases[alias]

    def unknown(self, what: str, name: str, position: int) -> CompileError:
        if _NVIDIA.match(name):
            return self.error(
                f"the {what} '{name}' is for NVIDIA GPUs; amdgl compiles for AMD GPUs only", position
            )
        if name.startswith(("llvm.", "amdg.masked_")):
            return self.error(
                f"the {what} '{name}' is from after lowering to LLVM; amdgl takes TTIR or TTGIR", position
            )
        return self.error(f"amdgl does not know the {what} '{name}'", position)

    def is_foreign(self, name: str) -> bool:
        """Whether the name may belong to one of an embedder's dialects."""
        return "." in name and not _NVIDIA.match(name) and not name.startswith(("tt.", "ttg.", "amdg."))

    def _foreign(self, name: str, is_type: bool, start: int) -> Attribute:
        find = self.context and (
            self.context.get_optional_type if is_type else self.context.get_optional_attr
        )
        if not (find and self.is_foreign(name) and find(name)):
            raise self.unknown("type" if is_type else "attribute", name, start)
        from amdgl.dialects.syntax.foreign import parse_foreign_attribute

        return parse_foreign_attribute(self, name, is_type)

    # Types

    def type(self, implied: str = "") -> Any:
        """A type. `implied` names the type that a bare `<...>` stands for here."""
        start = self.position
        found = _TYPE_TEXT.match(self.text, start)
        if found and (known := self._types.get((found[1], implied))) is not None:
            self.position = found.end()
            return known
        with self.nested():
            parsed = self._new_type(implied)
        if found and found.end() == self.position:
            self._types[found[1], implied] = parsed
        return parsed

    def _new_type(self, implied: str) -> Attribute:
        start = self.position
        if self.at("("):
            return builtin.FunctionType.from_lists(*self.signature())
        if implied and self.at("<"):
            return self.dialect_type(implied, start)
        if self.accept("!"):
            return self.dialect_type(self.name("a type"), start)
        name = self.name("a type")
        if name == "tensor":
            shape, element, encoding = self._block()
            if isinstance(encoding, attributes.EncodingAttr):
                return types.tensor_type(shape, element, encodings.widened(encoding.data, len(shape)))
            return types.tensor_type(shape, element, encoding)
        if integer := _INTEGER_TYPE.fullmatch(name):
            if not 1 <= int(integer[2]) <= limits.MAX_INTEGER_BITS:
                raise self.error(f"an integer type has 1 to {limits.MAX_INTEGER_BITS} bits", start)
            return IntegerType(int(integer[2]), _SIGNEDNESS[integer[1]])
        if name not in _SCALARS:
            raise self.unknown("type", name, start)
        return _SCALARS[name]

    def dialect_type(self, name: str, start: int) -> Attribute:
        match name:
            case "tt.ptr":
                return self._pointer_type()
            case "tt.tensordesc":
                return self._descriptor_type()
            case "ttg.memdesc":
                return self._memdesc_type()
            case "ttg.async.token":
                return types.TOKEN
            case "amdg.barrier_token" | "amdgpu.barrier_token":
                return types.BARRIER_TOKEN
        return self._foreign(name, True, start) if "." in name else self._alias(f"!{name}", start)

    def signature(self) -> tuple[list[Attribute], list[Attribute]]:
        inputs = self.delimited("()", self.type)
        self.expect("->")
        return inputs, self.result_types()

    def result_types(self) -> list[Attribute]:
        return self.delimited("()", self.type) if self.at("(") else [self.type()]

    def _shape(self) -> tuple[int, ...]:
        shape = []
        while dimension := self.match(_DIMENSION):
            shape.append(int(dimension[1]))
        if self.at("?"):
            raise self.error("every dimension must be a constant")
        if len(shape) > limits.MAX_RANK:
            raise self.error(f"a shape has at most {limits.MAX_RANK} dimensions")
        return tuple(shape)

    def _element(self) -> Attribute:
        start = self.position
        element = self.type()
        if types.element_type(element) is not element or not kinds.VALUES.accepts(element):
            raise self.error(f"an element must be an integer, a float or a pointer, not {element}", start)
        return element

    def _block(self) -> tuple[tuple[int, ...], Attribute, Attribute | None]:
        self.expect("<")
        block = self._shape(), self._element(), self.attribute() if self.accept(",") else None
        self.expect(">")
        return block

    def _pointer_type(self) -> Attribute:
        self.expect("<")
        if self.at("tensor"):
            raise self.error(
                "pointers to tensors (block pointers) ended with Triton 3.7; use a tensor descriptor"
            )
        start, pointee, space = self.position, self._element(), "global"
        if types.is_pointer(pointee):
            raise self.error("a pointer must point to an integer or a float; keep addresses as i64", start)
        if self.accept(","):
            start = self.position
            space = self.string() if self.at('"') else _ADDRESS_SPACES.get(self.integer(), "")
            if space not in _ADDRESS_SPACES.values():
                raise self.error(f"an address space is one of {', '.join(_ADDRESS_SPACES.values())}", start)
        self.expect(">")
        return types.PointerType(pointee, space)

    def _descriptor_type(self) -> Attribute:
        start = self.position
        self.expect("<")
        if not self.accept("tensor"):
            self.position = start
            return types.TensorDescType(*self._block())
        block = self._block()
        self.expect(">")
        return types.TensorDescType(*block)

    def _memdesc_type(self) -> Attribute:
        self.expect("<")
        shape, element = self._shape(), self._element()
        self.expect(",")
        encoding = self.attribute()
        self.expect(",")
        start = self.position
        if self.attribute() != attributes.SHARED_MEMORY:
            raise self.error("a memdesc's memory space must be #ttg.shared_memory", start)
        has_more = self.accept(",")
        if mutable := has_more and self.accept("mutable"):
            has_more = self.accept(",")
        alloc_shape = (*self._shape(), self.integer()) if has_more else None
        self.expect(">")
        memdesc = types.MemDescType(shape, element, encoding, mutable, alloc_shape)
        try:
            check_memdesc(memdesc)
        except CompileError as fault:
            raise self.error(fault.message, start) from None
        return memdesc

    # Attributes

    def attribute(self) -> Attribute:
        with self.nested():
            return self._attribute()

    def _attribute(self) -> Attribute:
        start = self.position
        if name := self.match(_HASH_NAME):
            if "." in name[1] or self.at("<"):
                return self.dialect_attribute(name[1], start)
            return self._alias(f"#{name[1]}", start)
        if number := self.match(_NUMBER):
            usual = builtin.f64 if "." in number[1] else builtin.i1 if number[1].isalpha() else builtin.i64
            is_typed = usual is not builtin.i1 and self.accept(":")
            return self._number(number[1], self.type() if is_typed else usual, start)
        if self.at('"'):
            return StringAttr(self.string())
        if self.at("["):
            return builtin.ArrayAttr(self.delimited("[]", self.attribute))
        if self.at("{"):
            return builtin.DictionaryAttr(self.dictionary())
        if self.at("@"):
            return builtin.SymbolRefAttr(self.symbol())
        if self.accept("dense"):
            return self._dense(start)
        if self.accept("array"):
            return self._array(start)
        if self.accept("unit"):
            return attributes.UNIT
        return self.optional_location() or self.type()

    def symbol(self) -> str:
        self.expect("@")
        return self.name_or_string("a symbol")

    def dictionary(self) -> dict[str, Attribute]:
        """The entries of `{...}`, if that is next."""
        entries: dict[str, Attribute] = {}

        def entry() -> None:
            start, key = self.position, self.name_or_string("an attribute's name")
            if key in entries:
                raise self.error(f"the attribute '{key}' is given twice", start)
            entries[key] = self.attribute() if self.accept("=") else attributes.UNIT

        if self.at("{"):
            self.delimited("{}", entry)
        return entries

    def _number(self, text: str, of: Any, start: int) -> Attribute:
        is_hexadecimal = "x" in text
        if types.is_float(of) and not types.shape_of(of) and not text.isalpha():
            if not is_hexadecimal:
                return attributes.number_attr(float(text), of)
            if 0 <= int(text, 16) < 1 << of.bitwidth:
                return builtin.FloatAttr(of.unpack(int(text, 16).to_bytes(of.size, "little"), 1)[0], of)
        elif kinds.INTEGER.accepts(of) and "." not in text:
            value = int(text == "true") if text.isalpha() else int(text, 16 if is_hexadecimal else 10)
            bits = types.bit_width(of)
            if -(1 << bits - 1) <= value < 1 << bits:
                return attributes.integer_attr(value, of)
        raise self.error(f"{text} is not a value of type {of}", start)

    def _numbers(self) -> list[str]:
        if not self.at("["):
            return [self.require(_NUMBER, "a number")[1]]
        with self.nested():
            return [number for row in self.delimited("[]", self._numbers) for number in row]

    def _dense(self, start: int) -> Attribute:
        self.expect("<")
        packed = self.match(_PACKED)
        is_splat, numbers = not self.at("["), [] if packed else self._numbers()
        self.expect(">", ":")
        of = self.type()
        if packed and kinds.NUMBER_TENSOR.accepts(of):
            data, size = bytes.fromhex(packed[1]), types.byte_width(of)
            numbers = ["0x" + data[at : at + size][::-1].hex() for at in range(0, len(data), size)]
            is_splat = len(data) == size
            if len(data) % size:
                raise self.error(f"these {len(data)} bytes do not fill a {of}", start)
        if not types.is_tensor(of) or not numbers or not (is_splat or len(numbers) == prod(of.get_shape())):
            raise self.error(f"these {len(numbers)} numbers do not fill a {of}", start)
        elements = tuple(self._number(number, of.element_type, start) for number in numbers)
        return attributes.dense_attr(of, elements)

    def _array(self, start: int) -> Attribute:
        self.expect("<")
        element = self.type()
        if element not in (builtin.i8, builtin.i16, builtin.i32, builtin.i64):
            raise self.error("an array's elements must be i8, i16, i32 or i64", start)
        numbers = self.separated(lambda: self.sized_integer(element)) if self.accept(":") else []
        self.expect(">")
        return attributes.array_attr(tuple(numbers), element)

    def sized_integer(self, of: IntegerType) -> int:
        start = self.position
        return attributes.to_python(self._number(str(self.integer()), of, start))

    def dialect_attribute(self, name: str, start: int) -> Attribute:
        if name in encodings.BY_NAME:
            try:
                return attributes.EncodingAttr(self._encoding(encodings.BY_NAME[name]))
            except LayoutError as fault:
                raise self.error(fault.message, start) from None
        if name == "ttg.shared_memory":
            return attributes.SHARED_MEMORY
        if name == "tt.cache_policy":
            return attributes.CachePolicyAttr(self._cache_policy())
        if name.partition(".")[0] not in ("arith", "llvm", "rocdl", "amdg", "ub"):
            return self._foreign(name, False, start)
        body = self.angled_text() if self.at("<") else ""
        body = _ALIAS_USE.sub(lambda use: str(self._alias(use[0], start)), body)
        if len(body) > limits.MAX_OPAQUE_BYTES:
            raise self.error(f"#{name} is longer than {limits.MAX_OPAQUE_BYTES} characters", start)
        return attributes.OpaqueAttr(f"#{name}{body}")

    def _cache_policy(self) -> attributes.CachePolicy:
        choices = {
            "cache_modifier": attributes.CACHE_MODIFIERS,
            "eviction_policy": attributes.EVICTION_POLICIES,
        }

        def entry() -> tuple[str, str]:
            key = self.keyword(choices)
            self.expect("=")
            return key, self.keyword(choices[key])

        given = dict(self.delimited("<>", entry))
        return attributes.CachePolicy(*(given.get(key, words[0]) for key, words in choices.items()))

    def _encoding(self, spelling: encodings.Spelling) -> Encoding:
        start = self.position
        outside: dict[str, object] = {}
        self.expect("<")
        if spelling.cls is PaddedSharedEncoding:
            pairs = self.delimited("[]", self._padding)
            outside = {
                "intervals": tuple(pair[0] for pair in pairs),
                "paddings": tuple(pair[1] for pair in pairs),
            }
        entries = self._encoding_entries("")
        if spelling.cls is SharedLinearEncoding:
            self.expect(",", "alignment", "=")
            outside = {"alignment": self.sized_integer(builtin.i32)}
        self.expect(">")
        for key in encodings.ignored_keys(spelling, entries):
            remark(f"#ttg.{spelling.mnemonic} has no '{key}'; it is ignored, as in Triton", self.place(start))
            del entries[key]
        return encodings.build(spelling, entries, **outside)

    def _padding(self) -> tuple[int, int]:
        interval = self.sized_integer(builtin.i32)
        self.expect(":", "+")
        return interval, self.sized_integer(builtin.i32)

    def _encoding_entries(self, prefix: str) -> dict[str, object]:
        entries: dict[str, object] = {}

        def entry() -> None:
            key = prefix + self.name_or_string("a layout's key")
            self.expect("=")
            is_group = self.at("{") and not prefix
            entries.update(self._encoding_entries(f"{key}.") if is_group else {key: self._encoding_value()})

        self.delimited("{}", entry)
        return entries

    def _encoding_value(self) -> object:
        if self.at("["):
            with self.nested():
                values = tuple(self.delimited("[]", self._encoding_value))
            if len(values) > limits.MAX_LAYOUT_ENTRIES:
                raise self.error(f"a list in a layout has at most {limits.MAX_LAYOUT_ENTRIES} entries")
            return values
        if self.at("#"):
            inner = self.attribute()
            return inner.data if isinstance(inner, attributes.EncodingAttr) else inner
        if self.at("true") or self.at("false"):
            return self.keyword(("true", "false")) == "true"
        value = self.sized_integer(builtin.i32)
        if self.accept(":"):
            self.type()
        return value
