import datetime
import json
import shutil
import signal
import subprocess
import sys

import numpy
import pytest
from hypothesis import given, settings, strategies as st
from PIL import Image

from forkenv import InputError, RecordError, load_run
from forkenv.plumbing.codec import PLAIN, Unencodable, Unreadable
from support import ROOT, command, eventually, write
from support.counter import add

keys = st.text(max_size=3) | st.just("$") | st.integers() | st.tuples(st.booleans())
leaves = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary() | st.dates()
)
values = st.recursive(
    leaves,
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(keys, inner),
    max_leaves=12,
)


def through_json(value):
    return PLAIN.decode(json.loads(json.dumps(PLAIN.encode(value), allow_nan=False)))


@settings(derandomize=True, database=None, deadline=None)
@given(values)
def test_the_codec_keeps_values_exactly(value):
    assert repr(through_json(value)) == repr(value)
    table = [*range(100), value]
    assert repr(PLAIN.encode(table)[-1]) == repr(PLAIN.encode(value))


@pytest.mark.parametrize(
    "cell", [Unreadable("gone"), numpy.float64(1), 2**53 + 1, -0.0, 1e22, {"$": 1}, "\ud800", (1,)]
)
def test_a_cell_of_a_long_table_is_kept_as_exactly(cell):
    table = [{"cell": cell}] * 100
    assert repr(PLAIN.encode(table)) == repr([PLAIN.encode(table[0])] * 100)


def test_the_codec_keeps_arrays_and_huge_integers_and_names_what_it_cannot():
    array = numpy.arange(6, dtype=">i2").reshape(2, 3).T
    value = [array, numpy.float32(0.1), {1, 2}, datetime.time(1, 2), "\ud800"]
    assert repr(through_json(value)) == repr(value)
    assert through_json(7**20_000) == 7**20_000
    with pytest.raises(Unencodable, match="a object at rng.0"):
        PLAIN.encode({"rng": [object()]})


@pytest.fixture
def run(make):
    env = make(options={"screen": True})
    env.reset()
    for amount in (1, 0, 0, 1, -2):
        env.step(add(amount))
    env.finish()
    return load_run(env.run_dir)


def test_an_equal_frame_is_stored_once_and_the_folder_is_private(run):
    assert sorted(path.name[6:11] for path in run.path.rglob("*.png")) == [
        "00000",
        "00001",
        "00004",
    ]
    reds = [step.observation["screen"]["image"].getpixel((0, 0))[0] for step in run.steps]
    assert reds == [0, 1, 1, 1, 2, 0]
    assert run.path.stat().st_mode & 0o077 == 0
    assert run.problems() == []


def test_steps_are_found_by_number(run):
    assert [run.steps[n].number for n in (0, 3, 5, -1, -6)] == [0, 3, 5, 5, 0]
    assert [step.number for step in run.steps[1::2]] == [1, 3, 5]
    with pytest.raises(IndexError, match="steps 0 to 5"):
        run.steps[6]


@pytest.mark.parametrize(
    ("part", "harm", "message"),
    [
        ("frames/frame_00004.png", lambda path: path.unlink(), "is missing"),
        (
            "frames/frame_00004.png",
            lambda path: Image.new("RGB", (64, 48)).save(path),
            "is damaged",
        ),
        ("checkpoints/step_00004.json", lambda path: path.unlink(), "is missing"),
        ("checkpoints/step_00004.json", lambda path: path.write_text("{}"), "is damaged"),
        ("checkpoints/step_00004/said.txt", lambda path: path.write_text("x"), "is damaged"),
        ("checkpoints/step_00004/said.txt", lambda path: path.unlink(), "is missing"),
    ],
)
def test_a_harmed_part_is_named_and_never_used(run, part, harm, message):
    harm(run.path / part)
    with pytest.raises(RecordError, match=f"{part} {message}"):
        run.resume(4)
    assert run.problems() == [
        f"{run.path / part} {message}" + run.problems()[0].partition(message)[2]
    ]
    assert run.steps[4].observation["structured"] == {"value": 2}
    run.resume(1)[0].close()


def test_an_edited_line_is_noticed_and_a_torn_last_one_is_no_step(run):
    log = run.path / "steps.jsonl"
    whole = log.read_bytes()
    log.write_bytes(whole[:-30])
    assert len(load_run(run.path).steps) == 5
    log.write_bytes(whole.replace(b'"value":2', b'"value":7'))
    with pytest.raises(RecordError, match="step 4 cannot be read"):
        load_run(run.path).steps[4]


def test_a_newer_format_and_a_stray_folder_are_refused(run, tmp_path):
    write(run.path / "run.json", '{"format": 99}')
    with pytest.raises(InputError, match="format 99, which is newer"):
        load_run(run.path)
    with pytest.raises(InputError, match="not a run folder"):
        load_run(tmp_path)


def test_opening_a_run_executes_nothing_and_stays_in_its_folder(run, tmp_path):
    write(tmp_path / "trap.py", "open('sprung', 'w')")
    header = run.path / "run.json"
    header.write_text(header.read_text().replace("support.counter:", "trap:"))
    frame = run.path / "frames/frame_00001.png"
    frame.symlink_to(shutil.move(frame, tmp_path / "outside.png"))
    shown = command("forkenv", "show", run.path)
    assert (shown.returncode, "leads outside the run folder" in shown.stdout) == (3, True)
    with pytest.raises(RecordError, match="leads outside"):
        load_run(run.path).pause(step=1)
    assert not (tmp_path / "sprung").exists()


STEPPER = f"""
import pathlib, sys
sys.path.insert(0, {str(ROOT / "tests")!r})
from support.counter import add, make
env = make(pathlib.Path(), options={{"screen": True}}, out=sys.argv[1], fast_io=True, record=True)
env.reset()
while True:
    print(env.step(add())[3]["step"], flush=True)
"""


@pytest.mark.parametrize("steps", [1, 17, 60])
def test_every_finished_step_survives_sigkill(tmp_path, monkeypatch, steps):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    with subprocess.Popen([sys.executable, "-c", STEPPER, "out"], stdout=subprocess.PIPE) as child:
        printed = [child.stdout.readline() for _ in range(steps)]
        child.send_signal(signal.SIGKILL)
        finished = int((b"".join(printed) + child.stdout.read()).split()[-1])
    run = load_run("out")
    assert [step.state["value"] for step in run.steps][: finished + 1] == list(range(finished + 1))
    assert run.result is None
    assert all("still being written" in problem for problem in run.problems())
    eventually(lambda: not list((tmp_path / "tmp").iterdir()))


@pytest.mark.slow
def test_every_finished_step_survives_a_full_disk(tmp_path):
    (tmp_path / "small").mkdir()
    script = 'mount -t tmpfs -o size=400k none small; "$0" -c "$1" small/out; cp -r small/out copy'
    words = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, sys.executable, STEPPER]
    ran = subprocess.run(words, capture_output=True, text=True, timeout=60)
    assert "RecordError" in ran.stderr and "No space left" in ran.stderr
    finished = int(ran.stdout.split()[-1])
    run = load_run("copy")
    assert [step.state["value"] for step in run.steps][: finished + 1] == list(range(finished + 1))
    run.resume(finished // 2)[0].close()
