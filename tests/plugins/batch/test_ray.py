import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support import EXAMPLES, command, need, write
from support.planted import record

STUDY = f"batch {EXAMPLES / 'memory/market.toml'} --agent agent:shop --seeds 8 --json"
BLAME = "blame run --agent support.planted:noisy --json"
TAKE_EVERY_CPU = """
import os, time, ray
ray.init('auto')
ray.get(ray.util.placement_group([{'CPU': 1}] * 2).ready())
open('taken', 'w').close()
while os.path.exists('taken'): time.sleep(0.1)
"""
# Two nodes of one core each. The namespaces have only loopback, and end all that is in them.
CLUSTER = f"""
    set -e
    ip link set lo up
    ray get-auth-token --generate > /dev/null
    node="--node-ip-address 127.0.0.1 --num-cpus 1 --disable-usage-stats"
    node="$node --object-store-memory 100000000"
    ray start --head --port 6379 --include-dashboard false --temp-dir "$RAY_TMPDIR" $node
    ray start --address 127.0.0.1:6379 $node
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
    time.sleep(1)
"""


@pytest.mark.slow
def test_a_two_node_cluster_gives_the_local_results_though_a_worker_is_killed(tmp_path):
    need("unshare", "ip")
    local = json.loads(command("forkenv", *STUDY.split(), "--out", "local").stdout)
    record(tmp_path, mistake_at=9)
    write(tmp_path / "trap-2", "os.kill(os.getppid(), signal.SIGKILL); time.sleep(600)")
    for seed in (0, 1, 3, 4, 5, 6, 7):
        write(tmp_path / f"trap-{seed}", NOTE_THE_NODE)
    isolated = [
        "unshare",
        "--map-root-user",
        "--net",
        "--pid",
        "--fork",
        "--mount-proc",
        "--kill-child",
    ]
    with tempfile.TemporaryDirectory() as short:  # Ray's socket paths must be short.
        variables = {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_TMPDIR": short,
            "HOME": short,
        }
        ran = subprocess.run(
            [*isolated, "bash", "-c", CLUSTER],
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=600,
        )
    assert ran.returncode == 0 and (tmp_path / "second.json").read_text(), ran.stderr[-3000:]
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
