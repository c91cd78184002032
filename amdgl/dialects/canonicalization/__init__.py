"""The ops' canonicalization patterns. Each makes the IR smaller or more uniform, so applying them ends.

An op's patterns are tried in the order of their definitions, after its `fold` method.
"""

from amdgl.dialects.canonicalization import arithmetic, control_flow, tensors  # noqa: F401
