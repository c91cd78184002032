"""What makes an op valid, beyond the types that its fields declare. Importing this registers each check."""

from amdgl.dialects.verifiers import control, descriptors, dots, lds, tensors
from amdgl.dialects.verifiers.base import VERIFIERS

__all__ = ["VERIFIERS", "control", "descriptors", "dots", "lds", "tensors"]
