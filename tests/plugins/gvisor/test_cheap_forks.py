"""Spare sandboxes, parking, and saves that nobody waits for."""

import asyncio
import contextlib
import threading
import time

import psutil
import pytest

from forkenv import AsyncEnv, NotRunning, RestoreDiverged, load_run
from forkenv_gvisor.checkpoints import saving
from forkenv_gvisor.runtime.process import SandboxProcess
from forkenv_gvisor.sandbox import GvisorSandbox
from support import alive, descendants, eventually
from support.sandboxes import DRAW, assert_nothing_is_left_in, box, words

pytestmark = pytest.mark.slow


def kernels():
    found = set()
    for one in alive(descendants()):
        with contextlib.suppress(psutil.Error):
            if one.cmdline()[:1] == ["runsc-sandbox"] and one.parent().cmdline() != one.cmdline():
                found.add(one.pid)
    return found


def kernel_of(env):
    return env.world.host._guest.sandbox._running._pid


def uptime(env):
    return float(env.world.read_file("/proc/uptime").split()[0])


def test_a_checkpoint_in_use_has_a_spare_whose_clocks_stand_still(tmp_path, temporary):
    with box(tmp_path, record=False) as env:
        env.reset(0)
        env.step(DRAW)
        drawn, point = words(env), env.checkpoint()
        env.restore(point)
        eventually(lambda: kernels() == {kernel_of(env)}, 30)  # Once is no habit.
        env.restore(point)
        saved_at = uptime(env)
        eventually(lambda: kernels() - {kernel_of(env)} and len(kernels()) == 2, 30)
        time.sleep(4)
        (spare,) = kernels() - {kernel_of(env)}
        started = time.monotonic()
        env.restore(point)
        assert (kernel_of(env), words(env), env.proof.level) == (spare, drawn, "verified")
        assert uptime(env) - saved_at < time.monotonic() - started + 1

        eventually(lambda: spare in kernels() and len(kernels()) == 2, 30)
        time.sleep(1)
        for other in kernels() - {spare}:
            psutil.Process(other).kill()
        time.sleep(1)
        env.restore(point)
        assert (words(env), env.proof.level) == (drawn, "verified")
        point.release()
    assert_nothing_is_left_in(temporary)


def test_a_parked_fork_costs_no_save_thread_or_process(tmp_path, monkeypatch):
    with box(tmp_path, machine={"max_live": 1}) as env, contextlib.ExitStack() as closing:
        env.reset(0)
        load_run(env.run_dir).problems()  # It waits for the save, which must not be counted.
        saves, checkpoint = [], SandboxProcess.checkpoint
        monkeypatch.setattr(SandboxProcess, "checkpoint", lambda *a: saves.append(checkpoint(*a)))
        forks, held = [closing.enter_context(one) for one in env.fork(3)], []
        for fork in forks:
            fork.step(DRAW)
            load_run(fork.run_dir).problems()
        assert len(saves) == 1 + len(forks)
        eventually(lambda: len(kernels()) == 1, 30)
        eventually(lambda: sum("forkenv" in one.name for one in threading.enumerate()) <= 2, 30)

        forks[0].world.execute("echo unsaved > note")
        for fork in (forks[1], forks[0]):
            held.append((fork.world.execute("cat note").stdout, fork.world.state()["words"]))
        assert held == [("", words(forks[1])), ("unsaved\n", words(forks[0]))]


@pytest.fixture
def restores(monkeypatch):
    """For each restore, how many kernels there were when it had ended."""
    counts, restore = [], GvisorSandbox.restore

    def counted(*arguments):
        lanes = restore(*arguments)
        counts.append(len(kernels()))
        return lanes

    monkeypatch.setattr(GvisorSandbox, "restore", counted)
    return counts


def test_forks_without_room_are_restored_and_proved_at_their_first_use(tmp_path, restores):
    with contextlib.ExitStack() as closing:
        with box(tmp_path, machine={"max_live": 3, "cache_start": False}) as env:
            env.reset(0)
            env.step(DRAW)
            drawn, forks = words(env), [closing.enter_context(one) for one in env.fork(50)]
        assert (len(restores), {fork.step_count for fork in forks}) == (2, {1})
        assert (forks[10].proof.level, words(forks[11]), len(restores)) == ("verified", drawn, 4)
        forks[12].step(DRAW)
        assert load_run(forks[12].run_dir).parent.step == 1
        forks[13].reset(0)
        assert (forks[13].proof, len(restores)) == (None, 5)

        with pytest.MonkeyPatch.context() as patched:
            load = type(forks[0].world).load
            patched.setattr(type(forks[0].world), "load", lambda *a: (load(*a), a[0].play(DRAW)))
            with pytest.raises(RestoreDiverged):
                forks[14].step(DRAW)
        with pytest.raises(NotRunning, match="ended in an error"):
            forks[14].step(DRAW)
    assert max(restores) <= 3
    assert [fork.run_dir.exists() for fork in forks[10:15]] == [False, False, True, True, False]


def test_awaited_forks_keep_to_max_live(tmp_path, restores):
    async def fork():
        async with AsyncEnv(box(tmp_path, machine={"max_live": 2, "cache_start": False})) as env:
            await env.reset(0)
            forks = await env.fork(4)
            levels = [one.proof.level for one in forks]
            await asyncio.gather(*(one.close() for one in forks))
        return levels

    assert (asyncio.run(fork()), len(restores), max(restores)) == (["verified"] * 4, 4, 2)


def test_a_large_world_is_saved_with_no_copy_on_disk(tmp_path, temporary, monkeypatch):
    monkeypatch.setattr(saving, "_MOST_UNREAD", 8 << 20)
    on_disk, is_far_ahead = [], saving.Saving.is_far_ahead

    def measured(self):
        with contextlib.suppress(FileNotFoundError):
            on_disk.append(sum(one.lstat().st_size for one in temporary.rglob("*")))
        return is_far_ahead(self)

    with box(tmp_path) as env:
        env.reset(0)
        env.world.execute("yes | head -c 200M > large")
        monkeypatch.setattr(saving.Saving, "is_far_ahead", measured)
        env.step(DRAW)
    assert 0 < max(on_disk) < 50 << 20
    with load_run(env.run_dir).resume(1, record=False)[0] as env:
        assert env.world.execute("stat -c %s large").stdout == f"{200 << 20}\n"


def test_a_timer_that_is_pending_at_a_save_delays_no_step_and_fails_no_proof(tmp_path):
    with box(tmp_path, options={"late_s": 3}) as env:
        env.reset(0)
        env.step(DRAW)
        assert "late" not in words(env)
        assert env.world.state()["words"][-1] == "late"  # It was watched until it rested.
    run = load_run(env.run_dir)
    env, point = run.prepare(1, record=False)
    with env, pytest.MonkeyPatch.context() as patched:
        env.restore(point)
        assert (words(env), env.proof.level) == (run.steps[1].state["words"], "verified")
        load = type(env.world).load
        patched.setattr(type(env.world), "load", lambda *a: (load(*a), time.sleep(3)))
        env.restore(point)
        assert (words(env)[-1], env.proof.level) == ("late", "verified")
        patched.setattr(type(env.world), "load", lambda *a: (load(*a), a[0].play(DRAW)))
        with pytest.raises(RestoreDiverged):
            env.restore(point)
