"""A run with an image goes on where Python and its packages are others."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from forkenv import from_config
from support import ROOT, write
from support.containers import busybox_layout

pytestmark = pytest.mark.slow

# Neither is imported before the step, and both have compiled parts.
DRIVER = """
    import attrs
    from forkenv import hookimpl

    @attrs.frozen
    class Look:
        pass

    class Late:
        seen = None
        capabilities = hookimpl(lambda self: {"structured_observation", "state_inspection"})
        actions = hookimpl(lambda self: {"look": Look})
        reset = hookimpl(lambda self: None)
        observe = hookimpl(lambda self: {"structured": {"seen": self.seen}})
        state = hookimpl(lambda self: {"seen": self.seen})

        @hookimpl
        def act(self):
            import sqlite3, PIL.Image
            self.seen = [sqlite3.sqlite_version, PIL.Image.core.PILLOW_VERSION]
"""
RESUME = """
import json, forkenv
with forkenv.load_run("run").resume(0, out="onward")[0] as env:
    env.step([])
with forkenv.load_run("onward").resume(1, record=False)[0] as env:
    print(json.dumps(env.step({"type": "look"})[0]["structured"]["seen"]))
"""
# FORKENV_OTHER_PYTHON names another version, where there is one.
OTHER = os.environ.get("FORKENV_OTHER_PYTHON", sys.executable)


def test_what_is_imported_after_a_restore_is_the_runs_own(tmp_path):
    write(tmp_path / "late.py", DRIVER)
    image = f'{{ name = "tiny", base = "{busybox_layout(tmp_path)}" }}'
    table = f'driver = "late.py:Late"\nmachine = {{ type = "gvisor", image = {image} }}'
    with from_config(write(tmp_path / "task.toml", f"[environment]\n{table}"), out="run") as env:
        env.reset(0)
        seen = env.step({"type": "look"})[0]["structured"]["seen"]

    uv, python = Path(sys.executable).with_name("uv"), tmp_path / "other/bin/python"
    usual_cache = {name: value for name, value in os.environ.items() if name != "XDG_CACHE_HOME"}
    wanted = ["--editable", f"{ROOT}[gvisor]", f"pillow!={seen[1]}"]
    for words in (["venv", "--python", OTHER, "other"], ["pip", "install", "-p", python, *wanted]):
        subprocess.run([uv, "--quiet", *words], check=True, env=usual_cache)
    shutil.rmtree(tmp_path / "cache")
    ran = subprocess.run([python, "-c", RESUME], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    assert json.loads(ran.stdout) == seen
