import asyncio
import signal
import subprocess
import sys
import threading

import pytest
from PIL import Image

from forkenv import spawn
from forkenv.kit import FrameBuffer, LoopThread
from support import alive, descendants, eventually

FAMILY = ["sh", "-c", "trap '' TERM; sleep 600 & echo up; wait"]


def test_stop_ends_a_child_that_ignores_it_and_the_grandchild():
    before = set(descendants())
    child = spawn(FAMILY, stdout=subprocess.PIPE)
    child.stdout.readline()
    family = set(descendants()) - before
    child.stop(grace=0.05)
    child.stop()
    assert len(family) == 3
    eventually(lambda: not alive(family))


def test_a_child_outlives_the_thread_that_spawned_it_but_not_a_killed_owner():
    script = (
        "import forkenv, threading, time\n"
        f"thread = threading.Thread(target=forkenv.spawn, args=[{FAMILY}])\n"
        "thread.start(); thread.join(); print('joined', flush=True); time.sleep(600)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as owner:
        owner.stdout.readline(), owner.stdout.readline()
        family = alive(descendants(owner.pid))
        owner.kill()
    assert len(family) == 3
    eventually(lambda: not alive(family))


KILLED_AS_ITS_FOLDER_APPEARS = """
import os, signal
from forkenv.kit import Scratch

def make_and_die(path, mode, make=os.mkdir):
    make(path, mode)
    os.kill(os.getpid(), signal.SIGKILL)

os.mkdir = make_and_die
Scratch()
"""


def test_a_folder_goes_though_its_owner_is_killed_the_moment_it_appears(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    ran = subprocess.run([sys.executable, "-B", "-c", KILLED_AS_ITS_FOLDER_APPEARS])
    assert ran.returncode == -signal.SIGKILL
    eventually(lambda: not list((tmp_path / "tmp").iterdir()))


def test_a_loop_thread_serves_inside_a_running_loop_and_ends():
    before = threading.active_count()
    thread = LoopThread("test")

    async def caller():
        return thread.run(asyncio.sleep(0, "answer"))

    assert asyncio.run(caller()) == "answer"
    with pytest.raises(TimeoutError):
        thread.run(asyncio.sleep(600), timeout=0.01)
    thread.close()
    thread.close()
    assert threading.active_count() == before


def test_a_frame_is_untouched_by_later_damage():
    buffer, expected = FrameBuffer((150, 170)), Image.new("RGB", (150, 170))
    regions = [(0, 0, 150, 170), (3, 30, 5, 36), (149, 169, 1, 1)] + [
        (n, n, 40, 9) for n in range(6)
    ]
    kept = []
    for shade, (x, y, width, height) in enumerate(regions * 2, 1):
        stride = width * 4 + 8
        buffer.update(
            (x, y, width, height), bytes([shade, 0, 9, 0]) * (stride // 4 * height), stride
        )
        expected.paste((9, 0, shade), (x, y, x + width, y + height))
        kept.append((buffer.frame(), expected.tobytes()))
    assert buffer.frame() is kept[-1][0]
    assert [frame.image().tobytes() for frame, _ in kept] == [pixels for _, pixels in kept]
