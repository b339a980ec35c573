"""A `multiprocessing` worker that is forked beside an open environment holds on to none of it."""

import multiprocessing
from pathlib import Path

import pytest

from forkenv import ForkenvError, from_config
from support import alive, descendants, eventually, need, write
from support.vm import boot_sector

pytestmark = pytest.mark.slow

BACKENDS = {
    "x11": ("Xvfb", {"size": [64, 64]}),
    "playwright": ("chromium-headless-shell", {}),
    "qemu": ("qemu-system-x86_64", {"image": "disk.img", "memory_mb": 16, "boot_quiet_s": 0.3}),
}
KEY = {"type": "key", "keys": "a"}


def step_and_idle(env, pipe):
    try:
        env.step(KEY)
        pipe.send("it stepped")
    except ForkenvError as error:
        pipe.send(str(error))
    pipe.recv()


@pytest.mark.parametrize("driver", BACKENDS)
def test_the_worker_is_refused_and_close_ends_everything(driver, tmp_path, monkeypatch):
    program, options = BACKENDS[driver]
    need(program)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    boot_sector(Path("disk.img"))
    manifest = write(Path("task.toml"), f'environment.driver = "{driver}"')
    others = set(descendants())
    forking = multiprocessing.get_context("fork")
    ours, theirs = forking.Pipe()
    with from_config(manifest, overrides={"environment": {"options": options}}) as env:
        env.reset()
        started = set(descendants()) - others
        worker = forking.Process(target=step_and_idle, args=(env, theirs))
        worker.start()
        try:
            assert ours.poll(60)
            assert "Call from_config in the worker" in ours.recv()
            env.step(KEY)
            env.close()
            eventually(lambda: not alive(started))
            assert started and worker.is_alive()
        finally:
            worker.kill()
            worker.join()
