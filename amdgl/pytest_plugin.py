"""`pytest --amdgl-arch ARCH` runs a test suite within `amdgl.simulate_triton`.

pytest loads this module on every run, so without that flag it must import neither the compiler nor torch.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import pytest

import amdgl

_SETTINGS = pytest.StashKey[dict[str, Any]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("amdgl", "running Triton's launches in amdgl's simulator")
    group.addoption("--amdgl-arch", metavar="ARCH", help="simulate this AMD GPU")
    group.addoption(
        "--amdgl-compiler",
        choices=("ttir", "ttgir", "triton"),
        default="ttir",
        help="amdgl from Triton's TTIR (the default) or from its TTGIR, or Triton alone",
    )
    group.addoption(
        "--amdgl-ignore",
        metavar="KIND",
        action="append",
        default=[],
        help="do not report hazards of this kind, such as race; may be repeated",
    )
    group.addoption(
        "--amdgl-no-autotune",
        action="store_true",
        help="run only the first configuration of an autotuned kernel that fits",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest may import a library that looks for the GPU, so the simulation starts before any is read."""
    # pytest would rewrite the asserts of the whole package that a plugin is in, which takes seconds.
    getattr(early_config.pluginmanager.rewrite_hook, "_must_rewrite", set()).discard("amdgl")
    flags = early_config.known_args_namespace
    if not flags.amdgl_arch:
        return
    settings = early_config.stash[_SETTINGS] = {
        "arch": flags.amdgl_arch,
        "compiler": flags.amdgl_compiler,
        "ignore": flags.amdgl_ignore,
        "autotune": not flags.amdgl_no_autotune,
    }
    stack = ExitStack()
    early_config.add_cleanup(stack.close)
    try:
        stack.enter_context(amdgl.simulate_triton(**settings))
    except amdgl.AmdglError as error:
        raise pytest.UsageError(error.message) from None


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "amdgl(**settings): with --amdgl-arch, other settings of amdgl.simulate_triton for this test",
    )


def pytest_report_header(config: pytest.Config) -> list[str]:
    if settings := config.stash.get(_SETTINGS, None):
        return [f"amdgl: simulating {settings['arch']}, compiler {settings['compiler']}"]
    return []


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Iterator[None]:
    markers = list(item.iter_markers("amdgl"))
    if not markers or _SETTINGS not in item.config.stash:
        return (yield)
    settings = item.config.stash[_SETTINGS].copy()
    for marker in reversed(markers):
        if marker.args:
            pytest.fail('the marker amdgl takes only keywords, such as ignore=["race"]', pytrace=False)
        ignored = marker.kwargs.get("ignore", ())
        kinds = [ignored] if isinstance(ignored, str) else ignored
        settings.update(marker.kwargs, ignore=[*settings["ignore"], *kinds])
    with amdgl.simulate_triton(**settings):
        return (yield)
