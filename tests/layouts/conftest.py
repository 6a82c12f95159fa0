import pytest


@pytest.fixture(autouse=True)
def archive_cache(tmp_path_factory, monkeypatch):
    """An empty cache for each test, so that what a zip leaves in it can be checked."""
    cache = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("LEAFLIGHT_CACHE", str(cache))
    return cache / "archives"
