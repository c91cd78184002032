"""Triton's types, and functions that derive one type from another. Tensors are xDSL's `TensorType`."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple, TypeGuard, cast

from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerType, NoneAttr, TensorType, i1, i64
from xdsl.ir import Attribute, TypeAttribute

from amdgl.diagnostics import CompileError
from amdgl.dialects.attributes import EncodingAttr, TritonAttribute
from amdgl.layouts.encodings import DistributedEncoding, Encoding, SharedEncoding, SwizzledSharedEncoding

Shape = tuple[int, ...]
NO_ENCODING = NoneAttr()


def _wrap(encoding: Encoding | Attribute | None) -> Attribute:
    if encoding is None:
        return NO_ENCODING
    return encoding if isinstance(encoding, Attribute) else EncodingAttr(encoding)


class _Pointer(NamedTuple):
    pointee_type: Attribute
    address_space: str


class PointerType(TritonAttribute[_Pointer], TypeAttribute):
    """`!tt.ptr<f32>`: a 64-bit address of a scalar."""

    name = "tt.ptr"

    def __init__(self, pointee_type: Attribute, address_space: str = "global") -> None:
        super().__init__(_Pointer(pointee_type, address_space))

    @property
    def pointee_type(self) -> Attribute:
        return self.data.pointee_type

    @property
    def address_space(self) -> str:
        return self.data.address_space


class _Block(NamedTuple):
    shape: Shape
    element_type: Attribute
    encoding: Attribute
    mutable: bool = False
    alloc_shape: Shape = ()


class _BlockType(TritonAttribute[_Block], TypeAttribute):
    """A type that describes a block of memory. It answers the same questions as a `TensorType`."""

    @property
    def shape(self) -> Shape:
        return self.data.shape

    def get_shape(self) -> Shape:
        return self.data.shape

    @property
    def element_type(self) -> Any:
        return self.data.element_type

    @property
    def encoding(self) -> Attribute:
        return self.data.encoding


class TensorDescType(_BlockType):
    """`!tt.tensordesc<64x64xf16, #shared>`: a tensor in global memory, moved a block at a time."""

    name = "tt.tensordesc"

    def __init__(
        self, shape: Iterable[int], element_type: Attribute, encoding: Encoding | Attribute | None = None
    ) -> None:
        super().__init__(_Block(tuple(shape), element_type, _wrap(encoding)))


class MemDescType(_BlockType):
    """`!ttg.memdesc<32x64xf16, #shared, #smem, mutable>`: a view of LDS."""

    name = "ttg.memdesc"

    def __init__(
        self,
        shape: Iterable[int],
        element_type: Attribute,
        encoding: Encoding | Attribute,
        mutable: bool = True,
        alloc_shape: Iterable[int] | None = None,
    ) -> None:
        shape = tuple(shape)
        whole = shape if alloc_shape is None else tuple(alloc_shape)
        super().__init__(_Block(shape, element_type, _wrap(encoding), mutable, whole))

    @property
    def layout(self) -> SharedEncoding:
        """The encoding, which the verifier has found to be a shared one."""
        return cast(SharedEncoding, encoding_of(self))

    @property
    def mutable(self) -> bool:
        return self.data.mutable

    @property
    def alloc_shape(self) -> Shape:
        """The shape of the buffer that this view is a slice of."""
        return self.data.alloc_shape


class AsyncTokenType(TritonAttribute[None], TypeAttribute):
    """`!ttg.async.token`: orders a wait after the copies that it covers. It holds nothing at run time."""

    name = "ttg.async.token"

    def __init__(self) -> None:
        super().__init__(None)


class BarrierTokenType(TritonAttribute[None], TypeAttribute):
    """`!amdg.barrier_token`: an LDS barrier, and the parity of the phase in which a thread arrived at it."""

    name = "amdg.barrier_token"

    def __init__(self) -> None:
        super().__init__(None)


TOKEN = AsyncTokenType()
BARRIER_TOKEN = BarrierTokenType()
_SHAPED = (TensorType, MemDescType, TensorDescType)
_FLOATS = frozenset(AnyFloat.__args__)


@lru_cache(maxsize=4096)
def _tensor_type(shape: Shape, element: Attribute, encoding: Attribute) -> TensorType:
    return TensorType(element, shape, encoding)


def tensor_type(
    shape: Iterable[int], element: Attribute, encoding: Encoding | Attribute | None = None
) -> TensorType:
    return _tensor_type(tuple(shape), element, _wrap(encoding))


def barrier_type(num_ctas: int = 1) -> MemDescType:
    """The usual type of an LDS barrier. Each workgroup of a cluster has its own."""
    repeated = ((0,),) * (num_ctas.bit_length() - 1)
    return MemDescType((1,), i64, SwizzledSharedEncoding(1, 1, 1, (0,), repeated))


def _is_shaped(of: Attribute) -> TypeGuard[TensorType | _BlockType]:
    return type(of) in _SHAPED  # `isinstance` is slow on xDSL's abstract classes.


def is_tensor(of: Attribute) -> bool:
    return type(of) is TensorType


def is_float(of: Attribute) -> bool:
    """Whether this is a float, or a tensor or block of them."""
    return type(element_type(of)) in _FLOATS


def is_integer(of: Attribute) -> bool:
    return type(element_type(of)) in (IntegerType, IndexType)


def is_pointer(of: Attribute) -> bool:
    return type(element_type(of)) is PointerType


def shape_of(of: Attribute) -> Shape:
    """The shape of a tensor, memdesc or descriptor; `()` for a scalar."""
    return of.get_shape() if _is_shaped(of) else ()


def element_type(of: Attribute) -> Any:
    """The element of a tensor, memdesc or descriptor; a scalar is its own element."""
    return of.element_type if _is_shaped(of) else of


def encoding_of(of: Attribute) -> Encoding | None:
    """The `layouts.encodings` dataclass of a tensor, memdesc or descriptor, or None."""
    return of.encoding.data if _is_shaped(of) and type(of.encoding) is EncodingAttr else None


def tensor_encoding(of: Attribute) -> DistributedEncoding:
    """The encoding of a tensor that must have one."""
    if (encoding := encoding_of(of)) is None:
        raise CompileError(f"{of} has no layout; in TTGIR, every tensor needs an encoding")
    return cast(DistributedEncoding, encoding)


def bit_width(of: Attribute) -> int:
    """The width of a scalar, or of one element. Pointers and indices have 64 bits."""
    element = element_type(of)
    return 64 if type(element) in (PointerType, IndexType) else element.bitwidth


def byte_width(of: Attribute) -> int:
    """What a scalar, or one element, takes in memory. An `i1` takes a byte."""
    return max(bit_width(of) // 8, 1)


def pointee_bytes(pointers: Attribute) -> int:
    return byte_width(element_type(pointers).pointee_type)


def with_element(of: Attribute, element: Attribute) -> Attribute:
    """A tensor of the same shape and encoding with other elements; for a scalar, `element` itself."""
    return _tensor_type(of.get_shape(), element, of.encoding) if type(of) is TensorType else element


def with_encoding(of: Attribute, encoding: Encoding | Attribute | None) -> Attribute:
    """A tensor with another encoding; any other type is returned as it is."""
    return tensor_type(of.get_shape(), of.element_type, encoding) if type(of) is TensorType else of


def with_layout(of: Attribute, encoding: Encoding) -> Attribute:
    """As `with_encoding`, for memdescs and descriptors too."""
    if isinstance(of, MemDescType):
        return MemDescType(of.shape, of.element_type, encoding, of.mutable, of.alloc_shape)
    if isinstance(of, TensorDescType):
        return TensorDescType(of.shape, of.element_type, encoding)
    return with_encoding(of, encoding)


def with_shape(of: Attribute, shape: Iterable[int]) -> TensorType:
    return tensor_type(shape, element_type(of), encoding_of(of))


def pointee_like(pointers: Attribute) -> Attribute:
    """The type that a load through a pointer, or a tensor of pointers, gives."""
    return with_element(pointers, element_type(pointers).pointee_type) if is_pointer(pointers) else pointers


def mask_like(of: Attribute) -> Attribute:
    """The type of a mask for a value: `i1` in the same shape and encoding."""
    return with_element(of, i1)
