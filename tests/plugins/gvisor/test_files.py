"""Which of this computer's files a sandbox is shown."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from forkenv import DriverError, RequirementError
from support import need, write
from support.sandboxes import box, box_manifest

pytestmark = pytest.mark.slow

SEARCH = """
import sys
from forkenv import from_config

with from_config(sys.argv[1], record=False) as env:
    env.reset(0)
    places = "/opt /usr/src /usr/local /etc"
    print(*sorted(env.world.execute(f"grep -rls MARKER {places}").stdout.split()))
"""


def mounted(folder, *pairs):
    mounts = [{"source": source, "target": target} for source, target in pairs]
    return box(folder, machine={"mounts": mounts, "cache_start": False}, record=False)


def make_large(folder):
    with open(folder / "ballast", "wb") as file:
        file.truncate(64 << 20)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to user 1000")
def test_projects_tokens_and_a_persons_files_stay_outside(tmp_path):
    need("bwrap")
    planted = ["opt/project/checks.py", "src/checks.py", "local/src/checks.py", "local/etc/npmrc"]
    planted += ["local/share/project/notes", "local/share/private", "local/share/public", "token"]
    for name in planted:
        write(tmp_path / name, "MARKER").chmod(0o644)
    os.chown(tmp_path / "local/share/private", 1000, 1000)
    (tmp_path / "local/share/private").chmod(0o660)
    box_manifest(tmp_path / "local/share/project")
    write(tmp_path / "default/service", "MARKER")
    view = ["bwrap", "--dev-bind", "/", "/", "--cap-add", "ALL"]
    for name, place in {"opt": "/opt", "src": "/usr/src", "local": "/usr/local"}.items():
        if Path(sys.executable).resolve().is_relative_to(place):
            pytest.skip(f"this Python lies in {place}")
        view += ["--bind", tmp_path / name, place]
    view += ["--bind", tmp_path / "default", "/etc/default"]
    view += ["--bind", tmp_path / "token", "/etc/bash.bashrc"]
    write(tmp_path / "local/bin/runsc", "")
    runsc = subprocess.check_output(["which", "runsc"], text=True).strip()
    view += ["--bind", runsc, "/usr/local/bin/runsc"]
    manifest = "/usr/local/share/project/task.toml"
    ran = subprocess.run(
        [*view, sys.executable, "-c", SEARCH, manifest], capture_output=True, text=True
    )
    assert ran.stdout == "/usr/local/share/public\n", ran.stderr


def test_mounts_arrive_whole_and_leave_this_computer_as_it_was(tmp_path):
    for name in ("small", "large"):
        write(tmp_path / name / "pyproject.toml", "[tool.x]\nenvironment = 1")
        write(tmp_path / name / ".env", name)
    make_large(tmp_path / "large")
    write(tmp_path / "hosts", "127.0.0.1 localhost shop.test\n")
    write(tmp_path / "tool", "#!/bin/sh\necho tool").chmod(0o755)
    tool = "/usr/bin/forkenv-test-tool"
    pairs = [("small", "/srv/small"), ("large", "/srv/large"), ("hosts", "/etc/hosts")]
    with mounted(tmp_path, *pairs, ("tool", tool), ("small", "/etc/small")) as env:
        env.reset(0)
        env.restore(env.checkpoint())
        look = f"ls -A /srv/small /srv/large /etc/small | xargs; getent hosts shop.test; {tool}"
        assert env.world.execute(look).stdout.split() == [
            *("/etc/small:", ".env", "pyproject.toml"),
            *("/srv/large:", ".env", "ballast", "pyproject.toml"),
            *("/srv/small:", ".env", "pyproject.toml"),
            *("127.0.0.1", "localhost", "shop.test", "tool"),
        ]
    assert not os.path.exists(tool)


@pytest.mark.parametrize(
    ("source", "target", "kind", "message"),
    [
        (".", "/srv/all", RequirementError, "since it holds .*task.toml"),
        ("task.toml", "/srv/task", RequirementError, "task.toml would have to be inside"),
        ("large", "/usr/share/absent", RequirementError, "Choose a target such as"),
        ("large/ballast", "/usr/share", RequirementError, "one is a file"),
        ("box_driver.py", "/home/user", DriverError, "nothing can be shown at /home/user"),
    ],
)
def test_a_mount_that_cannot_work_is_refused_by_name(tmp_path, source, target, kind, message):
    (tmp_path / "large").mkdir()
    make_large(tmp_path / "large")
    with pytest.raises(kind, match=message) as raised, mounted(tmp_path, (source, target)) as env:
        env.reset(0)
    assert "Traceback" not in str(raised.value)
