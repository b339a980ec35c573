"""What an agent inside can reach, and what the engine takes from inside."""

import shlex
import socket
import sys
import tempfile
from pathlib import Path

import pytest

from forkenv import DriverError, load_run
from support import ROOT, write
from support.nobody import as_ordinary_user
from support.sandboxes import DRAW, assert_nothing_is_left_in, box, box_manifest

pytestmark = pytest.mark.slow

LONG_AGO = '{ type = "gvisor", start_time = "2020-02-03T04:05:06Z" }'


def test_it_sees_what_the_options_name_and_none_of_ours(tmp_path, monkeypatch):
    monkeypatch.setenv("GIVEN", "given-value")
    monkeypatch.setenv("OUR_KEY", "our-value")
    write(tmp_path / "judge.py", "def passes(): return True")
    write(tmp_path / "shared/page.txt", "named")
    write(tmp_path / "shared/other.toml", "[task]\nactions = []")
    write(tmp_path / "library/tool.txt", "mounted")
    write(tmp_path / "private.txt", "ours")
    more = '[[task.verify]]\ntype = "python"\nfunction = "judge:passes"'
    options = {"token": "${env:GIVEN}", "folder": "shared"}
    mounts = [{"source": "library", "target": "/srv/library"}]
    with box(tmp_path, more, options=options, machine={"mounts": mounts}) as env:
        env.reset(0)
        run = env.world.execute
        found = run(f"cd {shlex.quote(str(tmp_path))} && find . -type f").stdout.split()
        assert sorted(found) == ["./box_driver.py", "./shared/other.toml", "./shared/page.txt"]
        assert run("cat /srv/library/tool.txt").stdout == "mounted"
        variables = run("env; cat /proc/*/environ").stdout
        assert ("given-value" in variables, "our-value" in variables) == (True, False)
        for ours in (ROOT / "pyproject.toml", ROOT / ".git", "/etc/shadow"):
            assert run(f"head -c 1 {ours} || ls {ours}/").stdout == "", ours
        for folder in (tmp_path, tmp_path / "shared", "/srv/library", "/usr", sys.prefix, "/etc"):
            assert run(f"touch {folder}/written").returncode == 1, folder
        assert run(f"touch /tmp/{tmp_path.name}-written").returncode == 0
    assert not Path(f"/tmp/{tmp_path.name}-written").exists()


def test_its_loopback_is_not_ours_and_it_has_no_other_interface(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as ours, box(tmp_path) as env:
        env.reset(0)
        tried = env.world.execute(f"echo > /dev/tcp/127.0.0.1/{ours.getsockname()[1]}")
        assert "Connection refused" in tried.stderr
        assert env.world.execute("grep -o '[a-z0-9]*:' /proc/net/dev").stdout == "lo:\n"


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ({"type": "misbehave", "how": "malformed"}, "answered act with a malformed message"),
        ({"type": "misbehave", "how": "huge"}, "the limit is"),
        ({"type": "misbehave", "how": "late"}, "did not answer act within 8 s"),
        ({"type": "misbehave", "how": "dies"}, "(?s)ended during act.*status 7"),
        ({"type": "misbehave", "how": "raises"}, "failed in act: OSError"),
        ({"type": "misbehave", "how": "crashes"}, "(?s)ended during act.*status -11"),
    ],
    ids=["malformed", "huge", "late", "dies", "raises", "crashes"],
)
def test_a_world_that_misbehaves_is_an_error_and_leaves_nothing(
    tmp_path, temporary, action, message
):
    machine = {"reply_timeout_s": 8 if "late" in action.values() else 120}
    with box(tmp_path, machine=machine | {"cache_start": False}) as env:
        env.reset(0)
        with pytest.raises(DriverError, match=message) as raised:
            env.step(action)
    assert len(str(raised.value)) < 10_000
    assert "\x1b" not in str(raised.value)
    run = load_run(env.run_dir)
    assert (run.result.reason, run.problems()) == ("error", [])
    assert_nothing_is_left_in(temporary)


def test_after_an_error_the_last_step_comes_back(tmp_path):
    with box(tmp_path) as env:
        env.reset(0)
        env.step(DRAW)
        point = env.checkpoint()
        with pytest.raises(DriverError):
            env.step({"type": "misbehave", "how": "dies"})
        env.restore(point)
        assert env.proof.level == "verified"


def test_an_ordinary_user_runs_and_resumes():
    with tempfile.TemporaryDirectory() as home:
        manifest = box_manifest(Path(home))
        write(manifest, manifest.read_text().replace('"gvisor"', LONG_AGO))
        ran = as_ordinary_user("forkenv run task.toml --out run; forkenv resume run --step 1", home)
    assert "clocks" not in ran.stderr
    assert (ran.returncode, "restored, verified" in ran.stdout) == (0, True), ran.stderr
