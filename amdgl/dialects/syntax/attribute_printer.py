"""Writes types, attributes and locations, naming encodings and locations by aliases as Triton does."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import cast

from xdsl.dialects import builtin
from xdsl.ir import Attribute

from amdgl.dialects import attributes, types
from amdgl.dialects.syntax import encodings
from amdgl.layouts.encodings import Encoding

_BARE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_$.]*")
_NEEDS_ESCAPE = re.compile(r"[^ !#-\[\]-~]")


def quote(text: str) -> str:
    def escape(found: re.Match[str]) -> str:
        return "".join(f"\\{byte:02X}" for byte in found[0].encode(errors="replace"))

    return '"' + _NEEDS_ESCAPE.sub(escape, text) + '"'


def bare_or_quoted(name: str) -> str:
    return name if _BARE_NAME.fullmatch(name) else quote(name)


def spell(attribute: Attribute) -> str:
    """An attribute or type in full, without aliases."""
    return AttributePrinter(use_aliases=False).attribute(attribute)


def _dimensions(shape: Iterable[int]) -> str:
    return "".join(f"{size}x" for size in shape)


def _scalar(number: Attribute) -> str:
    value = attributes.to_python(number)
    if not isinstance(number, builtin.FloatAttr):
        return str(value).lower()
    if not math.isfinite(value):
        return "0x" + number.type.pack([value])[::-1].hex().upper()
    short = f"{value:.6e}"
    return short if attributes.number_attr(float(short), number.type) == number else f"{value:.16e}"


def _rows(numbers: Sequence[str], shape: Sequence[int]) -> str:
    if not shape:
        return numbers[0]
    size = len(numbers) // shape[0]
    rows = (_rows(numbers[start : start + size], shape[1:]) for start in range(0, len(numbers), size))
    return f"[{', '.join(rows)}]"


class AttributePrinter:
    def __init__(self, use_aliases: bool = True) -> None:
        self.use_aliases = use_aliases
        self._texts: dict[int, tuple[Attribute, str]] = {}
        """By identity, which is quicker than hashing. Holding the attribute keeps its identity unique."""
        self._aliases: dict[str, str] = {}
        self._alias_counts: Counter[str] = Counter()

    def _alias(self, stem: str | None, text: str) -> str:
        if not (stem and self.use_aliases):
            return text
        if text not in self._aliases:
            self._aliases[text] = f"#{stem}{self._alias_counts[stem] or ''}"
            self._alias_counts[stem] += 1
        return self._aliases[text]

    def alias_definitions(self) -> tuple[list[str], list[str]]:
        """The lines before the module, and the locations after it. Each follows those that it uses."""
        lines = [f"{alias} = {text}" for text, alias in self._aliases.items()]
        layouts = [line for line in lines if not line.startswith("#loc")]
        layouts.sort(key=lambda line: ("partitionLayout" in line, re.split(r"[\d ]", line)[0]))
        return layouts, [line for line in lines if line.startswith("#loc")]

    def attribute(self, attribute: Attribute) -> str:
        if id(attribute) not in self._texts:
            self._texts[id(attribute)] = attribute, self._spell(attribute)
        return self._texts[id(attribute)][1]

    def listed(self, each: Iterable[Attribute]) -> str:
        return ", ".join(map(self.attribute, each))

    def result_types(self, results: Sequence[Attribute]) -> str:
        return self.listed(results) if len(results) == 1 else f"({self.listed(results)})"

    def signature(self, inputs: Iterable[Attribute], results: Sequence[Attribute]) -> str:
        return f"({self.listed(inputs)}) -> {self.result_types(results)}"

    def dictionary(self, entries: Mapping[str, Attribute]) -> str:
        """`{...}`, or nothing if there is no entry."""
        parts = [
            bare_or_quoted(key) + ("" if value == attributes.UNIT else f" = {self.attribute(value)}")
            for key, value in sorted(entries.items())
        ]
        return "{" + ", ".join(parts) + "}" if parts else ""

    def _encoding(self, encoding: Encoding) -> str:
        return self._alias(
            encodings.BY_CLASS[type(encoding)].alias, encodings.spell(encoding, self._encoding)
        )

    def _block(self, of: builtin.TensorType | types.MemDescType | types.TensorDescType) -> str:
        encoding = "" if of.encoding == types.NO_ENCODING else f", {self.attribute(of.encoding)}"
        return f"{_dimensions(of.get_shape())}{self.attribute(of.element_type)}{encoding}"

    def _spell(self, attribute: Attribute) -> str:
        match attribute:
            case _ if isinstance(attribute, builtin.LocationAttr):
                return self._alias("loc", f"loc({self._location(attribute)})")
            case builtin.TensorType():
                return f"tensor<{self._block(attribute)}>"
            case types.PointerType():
                space = "" if attribute.address_space == "global" else f", {quote(attribute.address_space)}"
                return f"!tt.ptr<{self.attribute(attribute.pointee_type)}{space}>"
            case types.TensorDescType():
                return f"!tt.tensordesc<{self._block(attribute)}>"
            case types.MemDescType():
                parts = [self._block(attribute), self.attribute(attributes.SHARED_MEMORY)]
                parts += ["mutable"] * attribute.mutable
                if attribute.alloc_shape != attribute.shape:
                    parts.append("x".join(map(str, attribute.alloc_shape)))
                return f"!ttg.memdesc<{', '.join(parts)}>"
            case types.AsyncTokenType() | types.BarrierTokenType():
                return f"!{attribute.name}"
            case builtin.FunctionType():
                return self.signature(attribute.inputs, attribute.outputs.data)
            case builtin.IntegerAttr() | builtin.FloatAttr():
                suffix = "" if attribute.type == builtin.i1 else f" : {self.attribute(attribute.type)}"
                return _scalar(attribute) + suffix
            case attributes.DenseAttr():
                of, elements = attribute.data
                shape = of.get_shape() if len(elements) > 1 else ()
                return f"dense<{_rows([_scalar(each) for each in elements], shape)}> : {self.attribute(of)}"
            case attributes.EncodingAttr():
                return self._encoding(attribute.data)
            case attributes.SharedMemoryAttr():
                return self._alias("smem", "#ttg.shared_memory")
            case attributes.CachePolicyAttr():
                modifier, eviction = attribute.data
                return f"#tt.cache_policy<cache_modifier = {modifier}, eviction_policy = {eviction}>"
            case attributes.OpaqueAttr():
                return attribute.data
            case builtin.StringAttr():
                return quote(attribute.data)
            case builtin.SymbolRefAttr():
                return "@" + bare_or_quoted(attribute.root_reference.data)
            case builtin.ArrayAttr():
                return f"[{self.listed(attribute.data)}]"
            case builtin.DictionaryAttr():
                return self.dictionary(attribute.data) or "{}"
        return str(attribute)

    def _location(self, location: Attribute) -> str:
        inner = self.attribute if self.use_aliases else self._location
        match location:
            case builtin.FileLineColLoc():
                return f"{quote(location.filename.data)}:{location.line.data}:{location.column.data}"
            case builtin.NameLoc():
                has_place = not isinstance(location.location, builtin.NoneAttr)
                return quote(location.desc.data) + (f"({inner(location.location)})" if has_place else "")
            case builtin.CallSiteLoc():
                return f"callsite({inner(location.callee)} at {inner(location.caller)})"
            case builtin.FusedLoc():
                return f"fused[{', '.join(map(inner, cast(builtin.ArrayAttr, location.locations)))}]"
        return "unknown"
