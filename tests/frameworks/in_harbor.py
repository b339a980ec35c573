"""Harbor's real command on our environment. `make frameworks` runs this file."""

import json
import shutil

import pytest

from support import EXAMPLES, command, write
from support.containers import busybox_layout
from support.loopback import has_only_loopback
from support.sandboxes import proofs_of_every_step

assert has_only_loopback(), "run this with `make frameworks`"
COMPOSE = """
    services:
      main: {depends_on: [web], healthcheck: {test: wget -qO- web, interval: 1s, retries: 30}}
      web: {build: ., command: sh -c "echo up > index.html; httpd -fv"}
"""


@pytest.fixture(scope="module")
def tasks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("harbor")
    base = busybox_layout(folder)
    for file in shutil.copytree(EXAMPLES / "harbor", folder / "tasks").rglob("Dockerfile"):
        file.write_text(file.read_text().replace("localhost/forkenv/debian", base))
    write(folder / "tasks/count-errors/environment/docker-compose.yaml", COMPOSE)
    return folder / "tasks"


@pytest.mark.parametrize(("agent", "reward"), [("oracle", 1), ("nop", 0)])
def test_harbor_runs_our_tasks_and_each_trial_resumes(tasks, tmp_path, monkeypatch, agent, reward):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tasks.with_name("cache")))
    monkeypatch.setenv("HOME", str(tmp_path))
    flags = "--path", tasks, "--agent", agent, "--env", "forkenv_harbor:Environment"
    ran = command("harbor", "run", *flags, "--jobs-dir", "jobs")
    assert ran.returncode == 0, ran.stdout + ran.stderr
    results = [json.loads(file.read_text()) for file in tmp_path.glob("jobs/*/*/result.json")]
    assert [result["exception_info"] for result in results] == [None] * 3
    assert [result["verifier_result"]["rewards"]["reward"] for result in results] == [reward] * 3
    runs = [file.parent for file in tmp_path.glob("jobs/*/*/forkenv/*/steps.jsonl")]
    assert len(runs) == 3
    assert len([run for run in runs if (run / "logs/web.log").exists()]) == 1
    for run in runs if agent == "oracle" else ():
        assert set(proofs_of_every_step(run)) == {"verified"}
