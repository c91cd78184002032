"""TTGIR to an llvmlite module. Each file lowers one family of ops; `module.py` drives them."""
