"""Linear layouts over GF(2): which thread holds an element, and where it lies in LDS."""

from amdgl.layouts.conversion import distributed_layout, shared_layout, shared_linear_encoding
from amdgl.layouts.distributed import DistributedLayout, register_mapping
from amdgl.layouts.encodings import LayoutError
from amdgl.layouts.shared import SharedLayout

__all__ = [
    "DistributedLayout",
    "LayoutError",
    "SharedLayout",
    "distributed_layout",
    "register_mapping",
    "shared_layout",
    "shared_linear_encoding",
]
