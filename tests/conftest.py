def pytest_addoption(parser):
    parser.addoption("--trials", type=int, default=16, help="random kernels to run from each generator")
    parser.addoption("--first-seed", type=int, default=0, help="the seed of the first of them")
