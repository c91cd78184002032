import pytest


@pytest.fixture(scope="module")
def triton_cache(tmp_path_factory):
    """Keeps what Triton and Inductor compile out of the user's caches."""
    with pytest.MonkeyPatch.context() as patch:
        for variable in ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"):
            patch.setenv(variable, str(tmp_path_factory.mktemp("cache")))
        yield
