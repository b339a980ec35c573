import signal

import pytest

from support import ROOT, loopback

# A shell starts background jobs with Ctrl-C ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    loopback.move_into_namespaces(items)


@pytest.fixture(autouse=True)
def _work_in_tmp_path(tmp_path, monkeypatch):
    """Runs go to ./runs unless told otherwise, and must not land in the checkout."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _let_commands_import_support(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))
