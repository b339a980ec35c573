"""Kills, a full disk, and checkpoints that no longer fit."""

import contextlib
import os
import shutil
import subprocess
import sys

import psutil
import pytest

from forkenv import DriverError, NotResumable, RecordError, load_run, play
from forkenv_gvisor.checkpoints import compatibility
from support import eventually, need, processes_with, write
from support.sandboxes import (
    DRAW,
    assert_nothing_is_left_in,
    box,
    box_manifest,
    proofs_of_every_step,
)

pytestmark = pytest.mark.slow

# Step 2 makes the world large, so that its save takes long enough to be interrupted.
PLAYER = """
from forkenv import from_config

with from_config("task.toml", out="run") as env:
    env.reset(0)
    env.step({"type": "draw"})
    env.step({"type": "draw", "megabytes": 200})
    print("saving", flush=True)
    env.step({"type": "misbehave", "how": "late"})
"""


def is_complete(step):
    return os.path.exists(f"run/checkpoints/step_{step:05d}.sha256")


def kernels(temporary):
    return [one for one in processes_with(temporary) if "boot" in one.cmdline()]


@contextlib.contextmanager
def player(tmp_path):
    box_manifest(tmp_path)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", PLAYER], text=True, **pipes) as process:
        try:
            assert process.stdout.readline() == "saving\n", process.stderr.read()
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("side", ["engine", "sandbox"])
@pytest.mark.parametrize("moment", ["mid-save", "mid-step"])
def test_after_a_kill_every_finished_step_opens(tmp_path, temporary, side, moment):
    with player(tmp_path) as process:
        (kernel,) = kernels(temporary)
        if moment == "mid-save":
            kernel.suspend()  # The save cannot end now, however long we take.
            eventually(lambda: is_complete(1), 60)
        else:
            eventually(lambda: is_complete(2), 120)
        (psutil.Process(process.pid) if side == "engine" else kernel).kill()
        said = process.communicate(timeout=60)[1]
    assert side == "engine" or "DriverError" in said
    assert_nothing_is_left_in(temporary)
    run = load_run("run")
    assert [step.state["count"] for step in run.steps] == [0, 1, 2]
    if moment == "mid-save":
        assert ["step_00002 was not completed" in problem for problem in run.problems()] == [True]
        with pytest.raises(NotResumable, match="step 2 was not completed"):
            run.resume(2)
    env, _ = run.resume(1 if moment == "mid-save" else 2, record=False)
    with env:
        assert env.proof.level == "verified"


@pytest.mark.parametrize("full", ["out", "temporary"])
def test_on_a_full_disk_every_finished_step_opens(tmp_path, temporary, full):
    need("bwrap")
    box_manifest(tmp_path)
    write(tmp_path / "player.py", PLAYER.replace('"run"', '"out/run"').replace("late", "not"))
    (tmp_path / "out").mkdir()
    small = ["bwrap", "--dev-bind", "/", "/", "--cap-add", "ALL"]
    small += ["--size", str(200 << 20), "--tmpfs", tmp_path / full]
    script = f"{sys.executable} player.py; cp -a out/run run; sleep 2; ls -A {temporary}"
    ran = subprocess.run([*small, "sh", "-c", script], capture_output=True, text=True)
    assert "no space left on device" in ran.stderr.lower(), ran.stderr
    assert ran.stdout == "saving\n"
    assert_nothing_is_left_in(temporary)
    run = load_run("run")
    assert [step.state["count"] for step in run.steps][:3] == [0, 1, 2]
    assert "not completed" in run.why_not_resumable(run.steps[2])
    env, _ = run.resume(1, record=False)
    with env:
        assert env.proof.level == "verified"


def test_a_checkpoint_that_no_longer_fits_is_refused_by_name(tmp_path, monkeypatch):
    programs = tmp_path / "programs"
    programs.mkdir()
    shutil.copy(shutil.which("sleep"), programs / "tool")
    with open(programs / "ballast", "wb") as file:
        file.truncate(64 << 20)  # A large mount is shown to the sandbox, not copied into it.
    machine = {"mounts": [{"source": "programs", "target": "/srv/programs"}]}
    task = {"setup": [{"run": "/srv/programs/tool 6000 &> /dev/null & sleep 1"}]}
    with box(tmp_path, machine=machine, task=task) as env:
        env.reset(0)
    run = load_run(env.run_dir)

    with monkeypatch.context() as patched:
        others = (*compatibility._instructions(), "avx9000")
        patched.setattr(compatibility, "_instructions", lambda: others)
        with pytest.raises(NotResumable, match="another processor: the two differ in avx9000"):
            run.resume()

    assert proofs_of_every_step(run.path) == ["verified"]
    with open(programs / "tool", "ab") as file:
        file.write(b"an upgrade")
    with pytest.raises(NotResumable, match="programs, an outside input of this run, has changed"):
        run.resume()
    with pytest.raises(NotResumable, match="programs/tool open, which has changed"):
        run.resume(allow_changed_inputs=True)


def test_a_damaged_page_is_named_and_never_restored(tmp_path):
    with box(tmp_path, machine={"cache_start": False}) as env:
        play(env)
    pack = max((env.run_dir / "checkpoints/shared").iterdir(), key=os.path.getsize)
    pack.chmod(0o600)
    pack.write_bytes(pack.read_bytes()[:-100])
    run = load_run(env.run_dir)
    assert run.problems() == [f"{pack} is damaged"]
    with pytest.raises(RecordError, match="is damaged"):
        run.resume(0)


def test_a_sandbox_that_is_killed_between_steps_is_an_error(tmp_path, temporary):
    with box(tmp_path, record=False) as env:
        env.reset(0)
        (kernel,) = kernels(temporary)
        kernel.kill()
        with pytest.raises(DriverError, match="ended during"):
            env.step(DRAW)
        env.reset(0)
        assert play(env).passed
