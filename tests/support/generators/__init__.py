"""Seeded generators of random kernels. Each module but `trial` has `generate(rng) -> Trial`."""
