"""What each op does. Importing this registers all of them."""

from amdgl.interpreter.ops import (  # noqa: F401
    arithmetic,
    casts,
    combining,
    control_flow,
    descriptors,
    dots,
    global_memory,
    math,
    shared_memory,
    synchronization,
    tensors,
)
