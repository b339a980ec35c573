import threading

import pytest

from forkenv.plumbing.background import Background


def test_ctrl_c_while_its_thread_starts_leaves_no_thread_for_python_to_wait_for(monkeypatch):
    started, start = [], threading.Thread.start

    def interrupted(thread):
        start(thread)
        started.append(thread)
        raise KeyboardInterrupt

    background = Background("test")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(threading.Thread, "start", interrupted)
        background.submit(int)
    started[0].join(30)
    assert not started[0].is_alive()
    assert background.submit(int, "7").result() == 7
