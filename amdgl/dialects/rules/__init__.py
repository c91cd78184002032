"""What makes an op valid, beyond the types that its fields declare. Importing this registers every rule."""

from amdgl.dialects.rules import control, descriptors, dots, lds, tensors
from amdgl.dialects.rules.base import RULES

__all__ = ["RULES", "control", "descriptors", "dots", "lds", "tensors"]
