"""An OSWorld guest under QEMU. It builds an image of its own, so `make guests` runs it."""

import os
import shlex
from pathlib import Path

import pytest

from forkenv import from_config, load_run, play
from support import EXAMPLES, command, need, osworld_guest

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(2400),
    pytest.mark.skipif(not os.environ.get("FORKENV_BUILD_GUESTS"), reason="run `make guests`"),
]

PACKAGES = ["python-is-python3", "python3-flask", "python3-pil", "python3-xlib", "wmctrl"]
SERVE = "import service; service.app.run('0.0.0.0', 5000)"


@pytest.fixture(scope="module")
def overrides():
    """Debian's desktop, in which `ready` starts the stand-in service."""
    need("qemu-system-x86_64", "mmdebstrap")
    words = ["qemu", "build-image", "--name", "osworld-test", "--package", *PACKAGES]
    built = command("forkenv", *words, timeout=1500)
    assert built.returncode == 0, built.stderr
    source = Path(osworld_guest.__file__).with_name("osworld_service.py").read_text()
    ready = (
        f"test -e /run/desktop-ready && cd /opt && printf %s {shlex.quote(source)} > service.py"
        f" && HOME=/root setsid --fork python -c {shlex.quote(SERVE)}"
    )
    options = {"build": "osworld-test", "ready": ready, "memory_mb": 512, "cpus": 1}
    return {
        "environment": {
            "driver": "osworld-qemu",
            "options": options | {"resolution": [1024, 640]},
            "state_folders": {"reports": "~/Reports"},
        }
    }


def test_a_task_forks_and_each_fork_has_its_own_service(overrides):
    with from_config(EXAMPLES / "osworld", None, overrides) as env:
        env.reset()
        assert 'name="Reports"' in env.world.observe(("accessibility",))["accessibility"]
        env.step(env.task.actions[0])
        env.step({"type": "type", "text": "mv *.log "})
        right, wrong = env.fork(2)
        with right, wrong:
            assert right.proof.level == wrong.proof.level == "verified"
            right.step({"type": "type", "text": "old\n"})
            wrong.step({"type": "type", "text": "/tmp\n"})
            assert (right.finish().passed, wrong.finish().passed) == (True, False)
        assert "may.log" in env.world.execute("ls ~/Reports").stdout


def test_a_run_resumes(overrides):
    with from_config(EXAMPLES / "osworld", None, overrides) as env:
        assert play(env).passed
    with load_run(env.run_dir).resume(2)[0] as resumed:
        assert resumed.proof.level == "verified" and resumed.finish().passed
