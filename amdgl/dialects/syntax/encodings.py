"""The text of encodings: one row for each, which both the parser and the printer read."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar, cast

from amdgl.layouts import encodings
from amdgl.layouts.encodings import Encoding, LayoutError

Widened = TypeVar("Widened", bound=Encoding)


class Key(NamedTuple):
    text: str
    field: str
    sort: str
    """The shape of its value; see `_SORTS`."""
    default: object = None
    """If there is one, the key may be left out, and is not printed with this value."""


class Spelling(NamedTuple):
    mnemonic: str
    cls: Any
    alias: str | None
    keys: tuple[Key, ...]


def _is_integers(value: object) -> bool:
    return type(value) is tuple and all(type(each) is int for each in value)


_SORTS: dict[str, Callable[[object], bool]] = {
    "an integer": lambda value: type(value) is int,
    "true or false": lambda value: type(value) is bool,
    "a list of integers": _is_integers,
    "a list of bases": lambda value: type(value) is tuple and all(map(_is_integers, value)),
    "a layout": lambda value: isinstance(value, Encoding),
}
_INTEGER, _BOOLEAN, _INTEGERS, _BASES, _LAYOUT = _SORTS

_CGA = Key("CGALayout", "cga_layout", _BASES, ())
_ORDER = Key("order", "order", _INTEGERS)
_WARPS = Key("warpsPerCTA", "warps_per_cta", _INTEGERS)
_VERSION = Key("version", "version", _INTEGER)
_PARENT = Key("parent", "parent", _LAYOUT)
_LINEAR = tuple(Key(name, name, _BASES) for name in ("register", "lane", "warp", "block"))
_OFFSETS = (Key("offset", "offset", _BASES), Key("block", "block", _BASES, ()))
_SWIZZLE = (
    Key("vec", "vec", _INTEGER),
    Key("perPhase", "per_phase", _INTEGER),
    Key("maxPhase", "max_phase", _INTEGER),
    _ORDER,
    _CGA,
)
_BLOCKED = (
    Key("sizePerThread", "size_per_thread", _INTEGERS),
    Key("threadsPerWarp", "threads_per_warp", _INTEGERS),
    _WARPS,
    _ORDER,
    _CGA,
)
_WMMA = (
    _VERSION,
    Key("isTranspose", "is_transposed", _BOOLEAN, False),
    Key("ctaLayout.register", "register", _BASES, ()),
    Key("ctaLayout.warp", "warp", _BASES, ()),
    Key("rank", "rank", _INTEGER, 2),
    _CGA,
    Key("instrShape", "instr_shape", _INTEGERS, (16, 16, 16)),
)
_MFMA = (
    _VERSION._replace(default=0),
    _WARPS,
    Key("instrShape", "instr_shape", _INTEGERS),
    Key("isTransposed", "is_transposed", _BOOLEAN, False),
    _CGA,
    Key("tilesPerWarp", "tiles_per_warp", _INTEGERS, ()),
    Key("elementBitWidth", "element_bit_width", _INTEGER, 32),
)
_PARTITIONED = (
    Key("numPartitions", "num_partitions", _INTEGER),
    Key("numGroups", "num_groups", _INTEGER),
    Key("partitionDim", "partition_dim", _INTEGER),
    Key("partitionLayout", "partition_layout", _LAYOUT),
)
_DOT_OPERAND = (Key("opIdx", "op_idx", _INTEGER), _PARENT, Key("kWidth", "k_width", _INTEGER, 0))
_SHORT_PADDED = (_ORDER, Key("shape", "shape", _INTEGERS), _CGA)

_SPELLINGS = (
    Spelling("blocked", encodings.BlockedEncoding, "blocked", _BLOCKED),
    Spelling("slice", encodings.SliceEncoding, None, (Key("dim", "dim", _INTEGER), _PARENT)),
    Spelling("linear", encodings.LinearEncoding, "linear", _LINEAR),
    Spelling("generic_linear", encodings.GenericLinearEncoding, "linear", _LINEAR),
    Spelling("amd_wmma", encodings.WmmaEncoding, "mma", _WMMA),
    Spelling("amd_mfma", encodings.MfmaEncoding, "mma", _MFMA),
    Spelling("dot_op", encodings.DotOperandEncoding, None, _DOT_OPERAND),
    Spelling("swizzled_shared", encodings.SwizzledSharedEncoding, "shared", _SWIZZLE),
    Spelling("amd_rotating_shared", encodings.RotatingSharedEncoding, "shared", _SWIZZLE),
    Spelling("padded_shared", encodings.PaddedSharedEncoding, "shared", _OFFSETS),
    Spelling("shared_linear", encodings.SharedLinearEncoding, "shared", _OFFSETS),
    Spelling("partitioned_shared", encodings.PartitionedSharedEncoding, "shared", _PARTITIONED),
)
BY_NAME = {f"ttg.{spelling.mnemonic}": spelling for spelling in _SPELLINGS}
BY_CLASS = {spelling.cls: spelling for spelling in _SPELLINGS}
_OLDER_KEYS = ("warpsPerCTA", "tilesPerWarp", "CTAsPerCGA", "CTASplitNum", "CTAOrder")
_ALWAYS_PRINTED = ("version", "isTranspose", "isTransposed", "ctaLayout.warp")


def ignored_keys(spelling: Spelling, entries: Mapping[str, object]) -> list[str]:
    """Triton skips unknown keys in some encodings. Those that once had a meaning stay errors."""
    if spelling.keys not in (_LINEAR, _WMMA, _MFMA):
        return []
    known = [key.text for key in spelling.keys]
    return [text for text in entries if text not in known and text not in _OLDER_KEYS]


def build(spelling: Spelling, entries: Mapping[str, object], **outside: Any) -> Encoding:
    """The encoding with these entries between its braces, and `outside` them padding or alignment."""
    if spelling.cls is encodings.PaddedSharedEncoding and "offset" not in entries:
        return spelling.cls.identity(**outside, **_read(spelling, _SHORT_PADDED, entries))
    fields = _read(spelling, spelling.keys, entries)
    moves = [basis for basis in fields.get("cga_layout", ()) if any(basis)]
    if len(set(moves)) != len(moves):
        raise LayoutError("a CGALayout cannot repeat a basis, other than a zero one")
    if "rank" in spelling.cls.__dataclass_fields__ and "rank" not in entries:
        bases = [basis for key in spelling.keys if key.sort == _BASES for basis in fields[key.field]]
        if not bases and "rank" not in fields:
            raise LayoutError(f"#ttg.{spelling.mnemonic} needs at least one basis, to show its rank")
        fields["rank"] = len(bases[0]) if bases else fields["rank"]
    if spelling.cls is encodings.SliceEncoding:
        fields["parent"] = widened(fields["parent"], max(fields["dim"] + 1, 2))
    return spelling.cls(**outside, **fields)


def widened(encoding: Widened, rank: int) -> Widened:
    """Triton prints the WMMA layout of one warp with no basis and no rank, so its use must show a batch."""
    match encoding:
        case encodings.WmmaEncoding(warp=(), register=(), cga_layout=()) if rank == 3:
            return replace(encoding, rank=rank)
        case encodings.SliceEncoding(parent=parent) if encoding.rank < rank:
            return replace(encoding, parent=widened(parent, rank + 1))
        case encodings.DotOperandEncoding(parent=parent) if encoding.rank < rank:
            return replace(encoding, parent=widened(parent, rank))
    return encoding


def _read(spelling: Spelling, keys: tuple[Key, ...], entries: Mapping[str, object]) -> dict[str, Any]:
    known = [key.text for key in keys]
    for text in entries:
        if text not in known:
            raise LayoutError(f"#ttg.{spelling.mnemonic} has no '{text}'; its keys are {', '.join(known)}")
    fields = {key.field: entries.get(key.text, key.default) for key in keys}
    for key in keys:
        if not _SORTS[key.sort](fields[key.field]):
            raise LayoutError(f"#ttg.{spelling.mnemonic} needs '{key.text}' to be {key.sort}")
    return fields


def spell(encoding: Encoding, spell_inner: Callable[[Encoding], str]) -> str:
    spelling = BY_CLASS[type(encoding)]
    keys, before, after = spelling.keys, "", ""
    if isinstance(encoding, encodings.PaddedSharedEncoding):
        pairs = zip(encoding.intervals, encoding.paddings)
        before = "[" + ", ".join(f"{interval}:+{padding}" for interval, padding in pairs) + "] "
        keys = _SHORT_PADDED if encoding.has_short_form else tuple(key._replace(default=None) for key in keys)
    if isinstance(encoding, encodings.SharedLinearEncoding):
        after = f", alignment = {encoding.alignment}"
    entries: dict[str, Any] = {}
    for key in keys:
        if _is_printed(encoding, key):
            group, _, name = key.text.rpartition(".")
            (entries.setdefault(group, {}) if group else entries)[name] = getattr(encoding, key.field)
    return f"#ttg.{spelling.mnemonic}<{before}{_spell_value(entries, spell_inner)}{after}>"


def _is_printed(encoding: Encoding, key: Key) -> bool:
    value = getattr(encoding, key.field)
    if key.text == "tilesPerWarp":
        return any(tiles != 1 for tiles in value)
    return value != key.default or key.text in _ALWAYS_PRINTED


def _spell_value(value: object, spell_inner: Callable[[Encoding], str]) -> str:
    if isinstance(value, dict):
        entries = (f"{key} = {_spell_value(each, spell_inner)}" for key, each in value.items())
        return "{" + ", ".join(entries) + "}"
    if isinstance(value, tuple):
        return "[" + ", ".join(_spell_value(each, spell_inner) for each in value) + "]"
    return str(value).lower() if isinstance(value, int) else spell_inner(cast(Encoding, value))
