"""Runs Triton's IR on whole NumPy tensors: what a kernel means, before any code exists.

It is a witness, like the simulator, so it uses none of the compiler's analyses and none of its lowering.
"""
