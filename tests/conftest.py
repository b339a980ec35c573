import pytest
from support import ROOT


@pytest.fixture(autouse=True)
def _work_in_tmp_path(tmp_path, monkeypatch):
    """Runs go to ./runs unless told otherwise, and must not land in the checkout."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _let_commands_import_support(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))
