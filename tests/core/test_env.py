import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image, ImageDraw

import forkenv
from forkenv import DriverError, InputError, InvalidAction, NotRunning, from_config, load_run
from support import EXAMPLES
from support.counter import Add, add


def test_the_four_method_flow():
    env = from_config(EXAMPLES / "memory/notes.toml", task_id="notes")
    assert isinstance(env, forkenv.GymAnythingEnv)
    first = env.reset(seed=42)
    observation, reward, done, info = env.step([])
    assert (reward, done, info["step"]) == (0, False, 1)
    assert Path(first["screen"]["path"]).name == "frame_00000.png"
    assert Image.open(observation["screen"]["path"]).size == (640, 400)
    assert env.capture_observation() == observation
    _, reward, done, info = env.step([], mark_done=True)
    assert (reward, done, info["reason"], info["verifier"]["passed"]) == (0, True, "done", False)
    env.close()
    env.close()
    with pytest.raises(NotRunning, match="closed"):
        env.reset()


def test_the_fast_path_gives_private_images_and_writes_none(make):
    env = make(options={"screen": True}, fast_io=True)
    image = env.reset()["screen"]["image"]
    ImageDraw.Draw(image).rectangle((0, 0, 64, 48), "white")
    assert env.observation["screen"]["image"].getpixel((0, 0)) == (0, 0, 0)
    assert env.step(add(7))[0]["screen"]["image"].getpixel((0, 0)) == (7, 0, 0)
    env.close()
    assert not list(env.run_dir.rglob("*.png"))
    assert dict(load_run(env.run_dir).steps[1].observation["screen"]) == {"resolution": [64, 48]}


def test_record_false_writes_nothing(make, tmp_path):
    env = make(options={"screen": True}, record=False)
    assert "image" in env.reset()["screen"]
    env.step(add(), mark_done=True)
    assert env.run_dir is None
    assert [path.name for path in tmp_path.iterdir()] == ["task.toml"]


def test_the_final_reward_is_the_score_unless_the_driver_gives_its_own(make):
    env = make()
    env.reset()
    assert env.step([add(1), Add(2)], mark_done=True)[1] == 1
    env = make(options={"rewards": True})
    env.reset()
    assert env.step([add(1), add(1), add(1)])[1] == 1.5
    assert env.step([], mark_done=True)[1] == 0
    assert (env.result.reward, env.result.score) == (1.5, 1)


@pytest.mark.parametrize(
    ("settings", "action", "reason"),
    [
        ({"task": {"max_steps": 1}}, add(3), "max_steps"),
        ({"task": {"timeout_s": 0.05}}, [add(3), {"type": "wait", "seconds": 3000}], "timeout"),
        ({"options": {"ends_at": 3}}, [add(3), add(5)], "terminated"),
        ({}, [add(3), {"type": "done"}, add(5)], "done"),
    ],
)
def test_every_ending_runs_the_verifiers(make, settings, action, reason):
    env = make(**settings)
    env.reset()
    _, _, done, info = env.step(action)
    assert (done, info["reason"], info["verifier"]["passed"]) == (True, reason, True)
    with pytest.raises(NotRunning, match=reason):
        env.step([])


def test_thinking_is_not_on_the_clock(make):
    env = make(task={"timeout_s": 0.5})
    env.reset()
    subprocess.run(["sleep", "0.6"])
    assert env.step(add())[2] is False


def test_an_invalid_action_stops_its_whole_batch(make):
    env = make()
    env.reset()
    with pytest.raises(InvalidAction, match="amount: expected a whole number, found 2.9"):
        env.step([add(1), add(2.9)])
    assert env.world.driver.received == []
    assert env.step(add())[3]["step"] == 1


def test_a_refusal_is_reported_and_the_episode_goes_on(make):
    env = make()
    env.reset()
    observation, _, done, info = env.step([add(13), add(1)])
    assert info["action_result"] == {"ok": False, "error": "unlucky"}
    assert [result["ok"] for result in info["action_results"]] == [False, True]
    assert (observation["structured"], done) == ({"value": 1}, False)


def test_a_broken_driver_is_an_error_in_the_record_and_reset_recovers(make):
    env = make()
    env.reset()
    env.step(add())
    with pytest.raises(DriverError, match="failed in act: OSError: the world is on fire"):
        env.step({"type": "say", "text": "crash"})
    run = load_run(env.run_dir)
    assert (len(run.steps), run.result.reason, run.result.passed) == (2, "error", None)
    with pytest.raises(NotRunning):
        env.step([])
    assert env.reset()["structured"] == {"value": 0}
    assert env.run_dir.parent == run.path / "branches"


def test_a_drawn_seed_is_recorded(make):
    env = make()
    env.reset()
    rolled = env.step([{"type": "roll"}] * 9)[0]
    env.reset(load_run(env.run_dir).seed)
    assert env.step([{"type": "roll"}] * 9)[0] == rolled


def test_a_run_is_never_overwritten(make, tmp_path):
    first, second = make(out=tmp_path / "out"), make(out=tmp_path / "out")
    first.reset(1)
    with pytest.raises(InputError, match="already holds a run"):
        make(out=tmp_path / "out")
    with pytest.raises(forkenv.RecordError, match="exists"):
        second.reset(2)
    assert load_run(tmp_path / "out").seed == 1


def test_importing_the_core_loads_nothing_heavy():
    script = "from forkenv import *; import sys; print(*{n.partition('.')[0] for n in sys.modules})"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not [name for name in loaded if name in ("numpy", "PIL") or name.startswith("forkenv_")]
