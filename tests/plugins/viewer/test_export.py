import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from forkenv import from_config, play
from support import EXAMPLES, command, counter


@pytest.fixture
def notes():
    with from_config(EXAMPLES / "memory/notes.toml", out="run") as env:
        play(env)
    return env.run_dir


def test_the_gif_has_a_frame_a_step_with_its_action_drawn(notes):
    assert command("forkenv", "export", notes, "--out", "a.gif").returncode == 0
    with Image.open("a.gif") as gif:
        assert (gif.n_frames, gif.size) == (6, (640, 434))
        red, green, _ = gif.convert("RGB").getpixel((200 + 13, 96))
        assert red > 200 and green < 100


def test_an_export_never_replaces_a_part_of_the_run(notes):
    assert command("forkenv", "export", notes, "--out", notes / "run.json").returncode == 2


@pytest.mark.slow
def test_harbors_validator_accepts_the_trajectories(notes, tmp_path):
    with counter.make(tmp_path, out="modelled") as env:
        env.reset()
        usage = {"input_tokens": 9, "output_tokens": 2}
        env.step(
            [counter.add(13), counter.add()],
            notes={"model": "m", "text": "Hm.", "usage": usage, "requests": 1},
        )
        env.step([], mark_done=True)
    for run in (notes, env.run_dir):
        command("forkenv", "export", run)
    files = [
        Path(shutil.move(run / "export", f"{run.name}-moved"), "trajectory.json")
        for run in (notes, env.run_dir)
    ]
    modelled = json.loads(files[1].read_text())
    assert (modelled["steps"][1]["message"], modelled["final_metrics"]["total_prompt_tokens"]) == (
        "Hm.",
        9,
    )
    assert len(list(files[0].parent.glob("*/*.png"))) == 6

    # The validator needs only pydantic, though the rest of Harbor needs much more.
    uv = Path(sys.executable).with_name("uv")
    subprocess.run(
        [
            uv,
            "pip",
            "install",
            "-q",
            "--no-deps",
            "--python",
            sys.executable,
            "--python-version",
            "3.12",
            "--target",
            "harbor",
            "harbor==0.26.0",
        ],
        check=True,
    )
    files.append(files[0].with_name("broken.json"))
    files[2].write_text(files[0].read_text().replace('"step_id": 2', '"step_id": 7'))
    validator = [sys.executable, "-m", "harbor.utils.trajectory_validator"]
    ran = [
        subprocess.run([*validator, file.absolute()], cwd="harbor", capture_output=True, text=True)
        for file in files
    ]
    assert [one.returncode for one in ran] == [0, 0, 1], ran
