import os
import shutil

import pytest


def pytest_addoption(parser):
    parser.addoption("--trials", type=int, default=16, help="random kernels to run from each generator")
    parser.addoption("--first-seed", type=int, default=0, help="the seed of the first of them")
    parser.addoption("--no-skips", action="store_true", help="fail a test whose peer is missing")
    parser.addoption("--thorough", action="store_true", help="also run the tests marked thorough")


def pytest_configure(config):
    config.addinivalue_line("markers", "thorough: too slow for the default suite; runs with --thorough")
    # The simulator's handlers last from run to run, since they are slow to make. Kernels do not.
    cache = config.rootpath / ".pytest_cache" / "amdgl"
    os.environ["AMDGL_CACHE_DIR"] = str(cache)
    shutil.rmtree(cache / "kernels", ignore_errors=True)


def pytest_collection_modifyitems(config, items):
    if not config.getoption("thorough"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("thorough")])
        items[:] = [item for item in items if not item.get_closest_marker("thorough")]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("no_skips"):
        report.outcome, report.longrepr = "failed", f"would have been skipped: {report.longrepr}"
    return report
