import re
import subprocess

import imageio_ffmpeg
import pytest
from PIL import Image, ImageDraw, ImageFilter

from forkenv import InputError, VerifierError, from_config, play
from forkenv_verifiers.similarity import structural_similarity
from support import EXAMPLES, need, write

NOTES = EXAMPLES / "memory/notes.toml"


@pytest.fixture
def solved(tmp_path):
    with from_config(NOTES, fast_io=True, record=False) as env:
        play(env)
        env.observation["screen"]["image"].save(tmp_path / "solved.png")
    return tmp_path / "solved.png"


def matching(target, manifest=NOTES, **keys):
    verify = [{"type": "image_match", "target": str(target), **keys}]
    return from_config(manifest, None, {"task": {"verify": verify}}, record=False)


def test_the_similarity_is_ffmpegs(solved, tmp_path):
    picture = Image.open(solved).crop((0, 0, 203, 151))
    picture.save(tmp_path / "a.png")
    for other in (picture.filter(ImageFilter.BLUR), picture.rotate(180), picture):
        other.save(tmp_path / "b.png")
        words = ["-i", "a.png", "-i", "b.png", "-lavfi", "ssim", "-f", "null", "-"]
        ran = subprocess.run([imageio_ffmpeg.get_ffmpeg_exe(), *words], capture_output=True)
        theirs = float(re.search(rb"All:([\d.]+)", ran.stderr)[1])
        assert structural_similarity(picture, other) == pytest.approx(theirs, abs=1e-5)


def test_the_solved_screen_passes_and_the_untouched_one_does_not(solved):
    with matching(solved) as env:
        assert play(env).score == 1
        env.reset()
        untouched = env.finish()
    assert not untouched.passed and "around (" in untouched.checks[0]["detail"]


@pytest.mark.parametrize("text", [".", "7", "Saved"])
def test_one_character_fails_a_screen_unless_it_is_volatile(solved, text):
    target = Image.open(solved)
    ImageDraw.Draw(target).text((300, 300), text, "black", font_size=14)
    target.save(solved)
    with matching(solved) as env:
        assert not play(env).passed
    with matching(solved, score_by="average") as env:
        assert play(env).passed
    overrides = {
        "task": {"verify": [{"type": "image_match", "target": str(solved)}]},
        "environment": {"volatile": [{"screen": [295, 295, 60, 25]}]},
    }
    with from_config(NOTES, None, overrides, record=False) as env:
        assert play(env).score == 1


def test_a_region_is_compared_alone(solved, tmp_path):
    Image.open(solved).crop((4, 2, 44, 22)).save(tmp_path / "part.png")
    for target in (solved, tmp_path / "part.png"):
        with matching(target, region=[4, 2, 40, 20]) as env:
            assert play(env).score == 1


def test_a_target_that_cannot_be_compared_is_an_error(solved, tmp_path):
    with pytest.raises(InputError, match="cannot read the picture"):
        matching(write(tmp_path / "text.png", "no picture"))
    with pytest.raises(InputError, match="neither has the size of the region"):
        matching(solved, region=[9000, 0, 10, 10])
    Image.new("RGB", (9, 9)).save(tmp_path / "small.png")
    with matching(tmp_path / "small.png") as env, pytest.raises(VerifierError, match="is 9x9"):
        play(env)


@pytest.mark.slow
def test_a_file_in_the_world(solved, tmp_path):
    need("Xvfb", "bwrap")
    Image.new("RGB", (9, 9)).save(tmp_path / "small.png")
    desktop = write(tmp_path / "desktop.toml", 'environment.driver = "x11"')
    with matching(solved, desktop, path="made.png") as env:
        env.reset()
        assert "there is no file" in env.evaluate().detail
        for data in (b"text", (tmp_path / "small.png").read_bytes(), solved.read_bytes()):
            env.world.write_file("made.png", data)
            assert env.evaluate().passed == (data == solved.read_bytes())
