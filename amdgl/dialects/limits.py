"""Bounds on the input, each far above what real kernels need. Past one, the input is refused at once."""

MAX_FILE_BYTES = 32 * 2**20
MAX_NESTING = 64
"""Of regions, and of attributes, types and locations."""
MAX_ALIAS_EXPANSIONS = 200
"""Of the aliases inside one alias, counted with repeats. A location past this becomes unknown."""
MAX_RANK = 32
MAX_TENSOR_ELEMENTS = 2**20
"""Triton's own bound."""
MAX_ELEMENTS_PER_THREAD = 2**14
"""Of one tensor. Lowering unrolls an op once for each."""
MAX_UNROLLED_OPERATIONS = 2**20
"""Of a whole module, in each thread."""
MAX_INTEGER_BITS = 128
MAX_LAYOUT_ENTRIES = 64
"""Of one list in an encoding."""
MAX_OPAQUE_BYTES = 2**16
"""Of an attribute that is kept as text."""
MAX_TYPE_ELEMENTS = 2**32
"""Of any type, even in a module that is only read and printed."""
MAX_WARPS = 64
MAX_CTAS = 64
