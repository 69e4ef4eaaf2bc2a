import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Networks are compiled once for the whole run, and never come from the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NEWSREEL_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
