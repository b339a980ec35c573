import tempfile

import pytest

from support import need


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    """So that no start state or image of one test serves another, or stays in the user's cache."""
    need("runsc")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """An empty TMPDIR, for this process and its children."""
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return folder
