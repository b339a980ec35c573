import functools
import http.server
import json
import threading

import pytest

from support import ROOT
from support.osworld_guest import Guest


@pytest.fixture(scope="module")
def guest():
    with Guest() as guest:
        yield guest


@pytest.fixture
def sample():
    folder = ROOT.parent / "shared" / "samples" / "osworld"
    if not folder.is_dir():
        pytest.skip("OSWorld's own task files are not beside this checkout")
    return lambda start="": next(folder.glob(f"{start}*.json")) if start else folder


@pytest.fixture
def task_file(tmp_path):
    def write(evaluator=None, config=(), name="task", **others):
        steps = [{"type": kind, "parameters": parameters} for kind, parameters in config]
        task = {"id": name, "instruction": "Do it.", "config": steps, **others}
        file = tmp_path / f"{name}.json"
        file.write_text(json.dumps(task | {"evaluator": evaluator or {"func": "infeasible"}}))
        return file

    return write


@pytest.fixture
def website(tmp_path, monkeypatch):
    """A folder, and the URL at which it is served."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (folder := tmp_path / "site").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield folder, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
