"""One thing is changed in a restored desktop, behind the proof's back. The proof must notice."""

import contextlib
import random

import pytest

from forkenv import RestoreDiverged, from_config
from forkenv.restore import replay
from support import CYCLES, need, vm, write
from support.modal_service import modal_standin

pytestmark = pytest.mark.slow
MODAL = pytest.param("modal", marks=pytest.mark.loopback_only)

FILES = "mkdir -p work/.git; echo 1 | tee work/a work/.git/HEAD; ln -s a work/link"
SHELL_CHANGES = [
    "echo 2 > work/a",
    "printf 1 > work/a",
    "echo 2 > work/.git/HEAD",
    "touch work/.hidden",
    "mkdir work/empty",
    "chmod +x work/a",
    "ln -sfn .git work/link",
    "mv work/a work/A",
    "rm work/link",
    "xev -geometry 20x20+300+200 &> /dev/null & until xwininfo -name 'Event Tester'; do :; done",
]
# A thin letter and a space change about as few pixels as a caret's blink does.
TYPED_CHANGES = [{"type": "type", "text": text} for text in ("|", " ")]


@pytest.fixture(scope="module", params=["x11", MODAL, "qemu"])
def world_and_point(request, tmp_path_factory):
    need("Xvfb", "xterm", "xev")
    environment = {"state_folders": {"work": "work"}}
    overrides = {"environment": environment, "task": {"setup": [{"run": FILES}]}}
    with contextlib.ExitStack() as stack:
        if request.param == "qemu":
            env = vm.desktop(overrides=overrides)
        else:
            if request.param == "modal":
                stack.enter_context(modal_standin())
            environment |= {"restore": "replay", "options": {"launch": ["xterm"]}}
            folder = tmp_path_factory.mktemp(request.param)
            manifest = write(folder / "task.toml", f'environment.driver = "{request.param}"')
            env = from_config(manifest, overrides=overrides, record=False)
        stack.enter_context(env).reset()
        env.step({"type": "type", "text": "echo 1 > work/b\n"}, settle=True)
        yield env, env.checkpoint()


def test_an_unchanged_world_is_verified(world_and_point):
    env, point = world_and_point
    env.restore(point)
    assert (env.proof.level, env.proof.compared) == ("verified", ("state", "screen"))


# Each backend gets other changes. `make soak` gives each of them all.
@pytest.mark.parametrize("seed", range(min(CYCLES - 1, len(SHELL_CHANGES + TYPED_CHANGES))))
def test_one_change_is_noticed(world_and_point, seed, request, monkeypatch):
    env, point = world_and_point
    changes = SHELL_CHANGES + TYPED_CHANGES
    random.Random(request.node.callspec.params["world_and_point"]).shuffle(changes)
    change, await_match = changes[seed], replay.await_match

    def change_and_compare(world, *arguments, **_):
        if isinstance(change, str):
            assert world.execute(change).returncode == 0
        else:
            world.play(change)
        world.settle()
        # The proof would go on hoping for a match for the whole of the settle time-out.
        monkeypatch.setattr(replay, "time", RunningOut())
        return await_match(world, *arguments)

    monkeypatch.setattr(replay, "await_match", change_and_compare)
    with pytest.raises(RestoreDiverged) as caught:
        env.restore(point)
    is_in_the_files = isinstance(change, str) and "work/" in change
    assert caught.value.fields[0].startswith("state.work" if is_in_the_files else "screen"), change


class RunningOut:
    """A clock on which a minute passes at each look."""

    now = 0

    def monotonic(self):
        self.now += 60
        return self.now
