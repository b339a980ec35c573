import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from forkenv import load_run, play
from support import EXAMPLES, command, need, write
from support.planted import record
from support.sandboxes import box

STUDY = f"batch {EXAMPLES / 'memory/market.toml'} --agent agent:shop --seeds 8 --json"
BLAME = "blame run --agent support.planted:noisy --json"
TAKE_EVERY_CPU = """
import os, time, ray
ray.init('auto')
ray.get(ray.util.placement_group([{'CPU': 1}] * 2).ready())
open('taken', 'w').close()
while os.path.exists('taken'): time.sleep(0.1)
"""
# Two nodes of one core each, with homes of their own.
NODES = """
    set -e
    ip link set lo up
    ray get-auth-token --generate > /dev/null
    node="--node-ip-address 127.0.0.1 --num-cpus 1 --disable-usage-stats"
    node="$node --object-store-memory 100000000"
    at() { mkdir "$1"; cp -r ~/.ray "$1"; HOME="$PWD/$1" XDG_CACHE_HOME="$PWD/$1/cache" "${@:2}"; }
    at head ray start --head --port 6379 --include-dashboard false --temp-dir "$RAY_TMPDIR" $node
    at other ray start --address 127.0.0.1:6379 $node
"""
CLUSTER = f"""
    for attempt in first second; do
        forkenv {STUDY} --engine ray --address 127.0.0.1:6379 --out on-ray > $attempt.json || true
    done
    forkenv {BLAME} --engine ray --address 127.0.0.1:6379 --out blamed > blamed.json

    python -c "{TAKE_EVERY_CPU}" &
    until [ -e taken ]; do sleep 0.1; done
    forkenv {STUDY} --seeds 1 --engine ray --out waited > waited.json 2> waited.txt &
    until grep -q "no free CPU" waited.txt; do sleep 0.1; done
    rm taken
    wait $!
"""
# An episode's parent is its actor, and the actor's is its node's raylet.
NOTE_THE_NODE = """
    import psutil
    pathlib.Path(f"node-{psutil.Process(os.getppid()).ppid()}").touch()
    while len(list(pathlib.Path().glob("node-*"))) < 2:  # So that one node cannot spring all traps.
        time.sleep(0.1)
"""
GO_ON = """
    import pathlib, time

    def draw(observation, step):
        (pathlib.Path.home() / "played").touch()
        while len(list(pathlib.Path().glob("*/played"))) < 2:  # So that one node cannot play both.
            time.sleep(0.1)
        return {"type": "draw"} if step == 1 else None
"""


def on_two_nodes(script):
    """The namespaces have only loopback, and end all that is in them."""
    need("unshare", "ip")
    isolated = "unshare --map-root-user --net --pid --fork --mount-proc --kill-child"
    with tempfile.TemporaryDirectory() as short:  # Ray's socket paths must be short.
        variables = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_TMPDIR": short,
            "HOME": short,
        }
        ran = subprocess.run(
            [*isolated.split(), "bash", "-c", NODES + script],
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=600,
        )
    assert ran.returncode == 0, ran.stderr[-3000:]


@pytest.mark.slow
def test_a_two_node_cluster_gives_the_local_results_though_a_worker_is_killed(tmp_path):
    local = json.loads(command("forkenv", *STUDY.split(), "--out", "local").stdout)
    record(tmp_path, mistake_at=9)
    write(tmp_path / "trap-2", "os.kill(os.getppid(), signal.SIGKILL); time.sleep(600)")
    for seed in (0, 1, 3, 4, 5, 6, 7):
        write(tmp_path / f"trap-{seed}", NOTE_THE_NODE)
    on_two_nodes(CLUSTER)
    first, second = (
        json.loads((tmp_path / f"{name}.json").read_text()) for name in ("first", "second")
    )
    errors = [(row["seed"], row["error"][:23]) for row in first["episodes"] if row["error"]]
    assert errors == [(2, "the Ray worker was lost")]
    assert len(list(tmp_path.glob("node-*"))) == 2
    for summary in (local, second):
        del summary["batch_dir"]
        for row in summary["episodes"]:
            del row["run_dir"]
    assert second == local

    blamed, waited = (json.loads(Path(f"{name}.json").read_text()) for name in ("blamed", "waited"))
    on_local = json.loads(command("forkenv", *BLAME.split()).stdout)
    assert (blamed["step"], blamed["rates"]) == (9, on_local["rates"])
    assert [row["status"] for row in waited["episodes"]] == ["passed", "passed"]
    assert Path("waited.txt").read_text().count("no free CPU") == 1


@pytest.mark.slow
def test_nodes_with_homes_and_caches_of_their_own_continue_one_saved_step(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with box(tmp_path) as env:
        play(env)
    shutil.rmtree(tmp_path / "cache")
    write(tmp_path / "going_on.py", GO_ON)
    on_two_nodes(
        f"forkenv batch {env.run_dir} --step 1 -n 2 --agent going_on:draw --engine ray"
        " --address 127.0.0.1:6379 --out continued --json > continued.json"
    )
    rows = json.loads(Path("continued.json").read_text())["episodes"]
    assert [row["status"] for row in rows] == ["passed"] * 2
    assert sorted(home.parent.name for home in tmp_path.glob("*/played")) == ["head", "other"]
    saved = load_run(env.run_dir).steps[1].state["words"]
    for row in rows:
        continued = load_run(tmp_path / "continued" / row["run_dir"])
        assert continued.steps[-1].state["words"][:2] == saved
