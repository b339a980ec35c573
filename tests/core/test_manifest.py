import enum
from pathlib import Path
from textwrap import dedent
from typing import Literal

import attrs
import pytest

from forkenv import InputError, ManifestError, from_config, list_tasks, load_run, play
from forkenv.kit import Invalid, structure, unstructure
from support import EXAMPLES, write
from support.counter import MANIFEST

CLEAN = dedent(MANIFEST)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "instruction",
            "instrution",
            r'task.toml: task.instrution: unknown key. Did you mean "instruction"',
        ),
        ("[task]", "[Task]", r'Task: unknown key. Did you mean "task"'),
        (
            'id = "three"',
            'max_steps = "5"',
            r"task.max_steps: expected a whole number.*without quotes",
        ),
        ('id = "three"', "max_steps = 2.9", r"expected a whole number, found 2.9"),
        ('id = "three"', "max_steps = 0", r"task.max_steps: must be at least 1"),
        ('id = "three"', 'required_capabilities = "shell"', r"expected a list, found 'shell'"),
        ('id = "three"', 'required_capabilities = ["shel"]', r'Did you mean "shell"'),
        ("[[task.verify]]", "[task.verify]", r"task.verify: expected a list.*double brackets"),
        (
            '"state"',
            '"State"',
            r'task.verify\[0\].type: unknown verifier "State". Did you mean "state"',
        ),
        ("equals", "equal", r'task.verify\[0\].equal: unknown key. Did you mean "equals"'),
        ("equals = 3", "", r"needs equals, contains or matches"),
        ("equals = 3", 'matches = "("', r"matches: '\(' is not a regular expression"),
        ("amount = 2", "amout = 2", r'task.actions\[1\]: .*Did you mean "amount"'),
        ("[task]", 'restore = "Native"\n[task]', r'environment.restore: .*Did you mean "native"'),
        (
            "[task]",
            'options = { screen = "false" }\n[task]',
            r"options.screen: expected true or false",
        ),
        ("[task]", "options = { value = 1 }\n[task]", r"environment.options.value: unknown key"),
        (
            "[task]",
            "volatile = [{ screen = [1, 2] }]\n[task]",
            r"volatile\[0\].screen: expected a list of 4",
        ),
        ("id = ", "id =\xa0", r"not valid TOML: .*id =\\xa0"),
        ("[task]", "[task", r"task.toml: not valid TOML: .*line 5"),
        (
            "[task]",
            "options = { start = " + "[" * 70 + "]" * 70 + " }\n[task]",
            r"nested more than 64",
        ),
        ("[task]", "x = " + "[" * 9000 + "]" * 9000 + "\n[task]", r"not valid TOML"),
        ("[task]", "#" * (5 << 20), r"at most 4 MiB"),
        ("Bring", "${env:FORKENV_UNSET}", r"task.instruction: .*FORKENV_UNSET is not set"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        from_config(write(tmp_path / "task.toml", CLEAN.replace(old, new)))


def test_a_file_from_windows_in_an_odd_folder_reads_the_same(tmp_path):
    path = tmp_path / "Mes tâches" / "é 1.TOML"
    path.parent.mkdir()
    path.write_bytes(b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n").encode())
    with from_config(path) as env:
        assert play(env).passed
    path.write_text(CLEAN, encoding="utf-16")
    with pytest.raises(ManifestError, match="save it as UTF-8"):
        from_config(path)


FILE_DRIVER = """
    from __future__ import annotations
    from pathlib import Path
    from typing import TYPE_CHECKING
    import attrs
    from forkenv import hookimpl
    if TYPE_CHECKING:
        from nowhere import Handle

    @attrs.define
    class Files:
        _shared: Path
        own: Path | None = None
        handle: Handle = attrs.field(init=False, default=None)
        @hookimpl
        def capabilities(self): return {"structured_observation"}
        @hookimpl
        def reset(self): return "from the driver"
        @hookimpl
        def observe(self): return {"structured": [str(self._shared), str(self.own)]}
        @hookimpl
        def act(self): pass
"""


def test_a_folder_merges_its_tasks_and_keeps_paths_with_their_files(tmp_path):
    folder = tmp_path / "suite"
    write(folder / "files.py", FILE_DRIVER)
    write(
        folder / "env.toml",
        'environment = { driver = "files:Files", options.shared = "a" }\ntask.max_steps = 4',
    )
    write(folder / "tasks/one.toml", 'environment.options.own = "b"\ntask.seed = 7')
    write(folder / "tasks/two.toml", "task.max_steps = 9")
    assert list_tasks(folder) == ["one", "two"]
    with from_config(folder, "one") as env:
        assert env.reset()["structured"] == [str(folder / "a"), str(folder / "tasks/b")]
        assert (env.task.id, env.task.max_steps, env.task.seed) == ("one", 4, 7)
        assert env.instruction == "from the driver"
    overrides = {"environment": {"options": {"own": Path("c")}}}
    with from_config(folder / "tasks/two.toml", overrides=overrides) as env:
        assert (env.reset()["structured"][1], env.task.max_steps) == (str(tmp_path / "c"), 9)
    with pytest.raises(ManifestError, match="choose one: one, two"):
        from_config(folder)
    with pytest.raises(ManifestError, match='Did you mean "two"'):
        from_config(folder, "tow")
    write(folder / "tasks/two.toml", "task.max_step = 9")
    with pytest.raises(ManifestError, match="suite/tasks/two.toml: task.max_step:"):
        from_config(folder, "two")


def test_a_secret_reaches_the_world_but_not_the_record(make, monkeypatch):
    monkeypatch.setenv("PASSWORD", "hunter2-é")
    monkeypatch.setenv("OTHER", "not-for-agents")
    script = [{"type": "say", "text": "pw ${env:PASSWORD} $${env:PASSWORD}"}]
    env = make(
        task={"actions": script, "instruction": "Use ${env:PASSWORD}"},
        options={"native": False},
        environment={"restore": "replay"},
    )
    env.reset()
    assert env.step(env.task.actions)[0]["text"].endswith("pw hunter2-é ${env:PASSWORD}")
    assert env.step({"type": "say", "text": "${env:OTHER}"})[0]["text"].endswith("${env:OTHER}")
    env.close()
    stored = b"".join(path.read_bytes() for path in env.run_dir.rglob("*") if path.is_file())
    assert b"hunter2" not in stored
    run = load_run(env.run_dir)
    assert run.instruction == "Use ${env:PASSWORD}"
    for step, ending in ((1, "pw hunter2-é ${env:PASSWORD}"), (2, "${env:OTHER}")):
        resumed, observation = run.resume(step)
        resumed.close()
        assert observation["text"].endswith(ending)


class Colour(enum.Enum):
    RED = "red"


@attrs.frozen
class Box:
    kind: Literal["box"]
    side: float


@attrs.frozen
class Ball:
    kind: Literal["ball"]
    radius: float
    colour: Colour = Colour.RED


def test_unions_of_classes_are_told_apart_and_blame_the_nearest():
    shapes = [{"kind": "ball", "radius": 1.0, "colour": "red"}, {"kind": "box", "side": 2.0}]
    built = structure(shapes, list[Box | Ball])
    assert built == [Ball("ball", 1), Box("box", 2)]
    assert unstructure(built) == shapes
    with pytest.raises(Invalid, match=r"^\[0\].radius: expected a number"):
        structure([{"kind": "ball", "radius": "1"}], list[Box | Ball])


def test_two_manifests_keep_their_own_neighbouring_modules(tmp_path):
    for verdict in (True, False, True):
        folder = tmp_path / str(verdict)
        write(folder / "neighbour.py", f"VERDICT = {verdict}")
        write(folder / "judge.py", "import neighbour\ndef judge(): return neighbour.VERDICT")
        overrides = {
            "task": {"verify": [{"type": "python", "function": f"{verdict}/judge.py:judge"}]}
        }
        with from_config(write(folder / "task.toml", CLEAN), overrides=overrides) as env:
            assert play(env).passed is verdict


@pytest.mark.parametrize(
    "secret", ["hunter" * 60, "hunter\\2'\"", "hunter&<2>"], ids=["long", "quoted", "markup"]
)
def test_a_secret_that_is_cut_or_escaped_stays_out_of_the_record(monkeypatch, secret):
    monkeypatch.setenv("PASSWORD", secret)
    actions = [
        {"type": "goto", "url": "/join"},
        {"type": "fill", "id": "email", "text": "${env:PASSWORD}"},
    ]
    verify = [{"type": "state", "path": "form.email", "equals": "${env:PASSWORD}"}]
    with from_config(
        EXAMPLES / "memory/signup.toml", overrides={"task": {"actions": actions, "verify": verify}}
    ) as env:
        assert play(env).passed
    assert not [path for path in env.run_dir.rglob("*.json*") if b"hunter" in path.read_bytes()]
    with load_run(env.run_dir).resume()[0] as resumed:
        assert resumed.proof.level == "verified"
