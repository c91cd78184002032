"""Random kernels, compiled and simulated against NumPy. `--trials 2000` runs more of them."""

import pkgutil
from importlib import import_module

import generators
import numpy as np

GENERATORS = [module.name for module in pkgutil.iter_modules(generators.__path__) if module.name != "trial"]


def pytest_generate_tests(metafunc):
    first = metafunc.config.getoption("first_seed")
    metafunc.parametrize("generator", GENERATORS)
    metafunc.parametrize("seed", range(first, first + metafunc.config.getoption("trials")))


def test_random_kernel_matches_numpy(generator, seed):
    trial = import_module(f"generators.{generator}").generate(np.random.default_rng(seed))
    print(trial.source)  # Shown if the trial fails.
    trial.check()
