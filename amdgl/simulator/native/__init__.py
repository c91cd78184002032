"""Compiles a subset of Python to host code with llvmlite. It knows nothing of GPUs.

- `values`: arithmetic on a `Value` writes LLVM IR, so a plain function of values is compiled by calling it.
- `records`: structures that Python and host code share.
- `functions`: `@native` compiles a function's own `if`, `for`, `while` and `raise` as well.
- `loader`: machine code is made once, and kept on disk.
"""
