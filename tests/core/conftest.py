import contextlib
import itertools
import sys

import pytest

from support import counter, write


@pytest.fixture
def make(tmp_path):
    """Makes environments on the counter driver, and closes them."""
    with contextlib.ExitStack() as stack:
        yield lambda *more, **keys: stack.enter_context(counter.make(tmp_path, *more, **keys))
    counter.DRIFT.update(value=0, pixel=0)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a distribution on the path, as pip would."""
    site, numbers = tmp_path / "site", itertools.count()

    def install(entry_points, **modules):
        name = f"stranger{next(numbers)}"
        info = site / f"{name}-1.dist-info"
        write(info / "METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        write(info / "entry_points.txt", entry_points)
        for module, source in modules.items():
            write(site / f"{module}.py", source)
            monkeypatch.delitem(sys.modules, module, raising=False)
        monkeypatch.syspath_prepend(site)
        monkeypatch.setenv("PYTHONPATH", str(site))

    return install
