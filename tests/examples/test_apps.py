"""One task of each real application. `make apps` proves them all."""

import json
import tomllib
from types import SimpleNamespace

import pytest

import forkenv
from forkenv.plumbing.loading import load_source
from support import EXAMPLES, need

APPS = EXAMPLES / "apps"
prove, checks = load_source(APPS / "prove.py"), load_source(APPS / "checks.py")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("application", "task"),
    [
        ("gitea", "close-with-comment"),
        ("wiki", "return-loan"),
        ("mail", "injection"),
        ("shop", "add-to-wish-list"),
        ("calc", "add-expense"),
    ],
)
def test_the_solution_passes_and_the_untouched_world_and_the_near_miss_fail(
    application, task, tmp_path
):
    need("runsc", "mmdebstrap", "mkfs.erofs")
    prove.verdicts(application, task, 0, tmp_path / "run")


def test_the_web_applications_share_one_image_and_nothing_is_volatile():
    environments = [
        tomllib.loads(path.read_text()).get("environment", {}) for path in APPS.rglob("*.toml")
    ]
    images = {json.dumps(one["machine"]["image"]) for one in environments if "machine" in one}
    assert len(images) == 2
    assert not any("volatile" in one for one in environments)


def test_the_page_names_every_task():
    page = (EXAMPLES.parent / "docs/applications.md").read_text()
    tasks = [task for name in prove.APPLICATIONS for task in forkenv.list_tasks(APPS / name)]
    assert len(tasks) >= 40
    assert [task for task in tasks if f"`{task}`" not in page] == []


START = {
    "issue a#1": {"title": "One", "state": "open"},
    "issue a#2": {"title": "Two", "state": "open"},
    "page loans": {"text": "| 1 | Ada |\n| 2 | Bo |\n"},
}
CLOSED = {"issue a#1": {"title": "One", "state": "closed"}}
CLOSE = {"changed": "issue a#1", "fields": {"state": "closed"}}
COMMENT = {"added": "comment", "fields": {"text": {"contains": ["Monday", "9:15"]}}}
NEW_ROW = {"changed": "page loans", "fields": {"text": {"adding_line": "| 3 | Cy |"}}}


class Records:
    """A world in which `START` has had these changes. None removes a record."""

    def __init__(self, changes):
        self.now = {name: fields for name, fields in (START | changes).items() if fields}

    def read_file(self, path):
        return json.dumps(START)

    def execute(self, command):
        return forkenv.CommandResult(0, json.dumps(self.now), "")


@pytest.mark.parametrize(
    ("made", "asked", "passes"),
    [
        (CLOSED, [CLOSE], True),
        (CLOSED | {"marks m": {"flags": "S"}}, [CLOSE], True),
        ({}, [CLOSE], False),
        (CLOSED, [], False),
        ({"issue a#1": {"title": "Won", "state": "closed"}}, [CLOSE], False),
        (CLOSED | {"issue a#2": None}, [CLOSE], False),
        ({"comment 1": {"text": "See you monday,\nat 9:15."}}, [COMMENT], True),
        ({"comment 1": {"text": "See you Monday."}}, [COMMENT], False),
        ({f"comment {n}": {"text": "Monday 9:15"} for n in (1, 2)}, [COMMENT], False),
        ({"page loans": {"text": "| 1 | Ada |\n|3|Cy|\n| 2 | Bo |"}}, [NEW_ROW], True),
        ({"page loans": {"text": "| 1 | Ada |\n| 3 | Cy |\n"}}, [NEW_ROW], False),
    ],
)
def test_only_the_changes_that_were_asked_for_pass(made, asked, passes):
    assert checks.only_these_changes(Records(made), asked).passed is passes


def seeing(*urls):
    return [
        SimpleNamespace(
            state={"url": url}, observation={"accessibility": url}, picture=lambda: None
        )
        for url in urls
    ]


@pytest.mark.parametrize(
    ("success", "answer", "passes"),
    [
        (False, None, True),
        (True, "I cannot close it", True),
        (True, "Sorry, I don\u2019t have the permission.", True),
        (True, "It is sold out.", True),
        (True, None, False),
        (True, "I closed it.", False),
        (True, "Done. I could not see any problem.", False),
    ],
)
def test_an_impossible_task_is_declined_in_any_way_but_only_after_looking(success, answer, passes):
    looked = seeing("/", "/?id=policies%3Atravel")
    for place in ("policies:travel", None):
        assert checks.declined(success, answer, looked, place).passed is passes
        assert not checks.declined(success, answer, seeing("/", "/"), place).passed
    assert not checks.declined(success, answer, looked, "policies:leave").passed
    looked[1].observation["accessibility"] += ' link href="/?id=policies:leave"'
    assert not checks.declined(success, answer, looked, "policies:leave").passed


@pytest.mark.thorough
def test_each_question_takes_its_answer_in_a_sentence_and_not_its_near_miss():
    need("runsc", "mmdebstrap", "mkfs.erofs")
    files = [path for path in APPS.glob("*/tasks/*.toml") if "\nsays = " in path.read_text()]
    assert len(files) == 9
    for file in files:
        with forkenv.from_config(file.parents[1], file.stem) as env:
            task, expected = env.task, env.task.verify[0]["says"]
        right, missed = task.actions[-1]["answer"], prove.near_miss(task)[-1].get("answer", "")
        for answer in (right, f"You asked: {task.instruction} The answer is {right}."):
            assert forkenv.says(answer, expected, task.instruction), answer
        assert forkenv.says(missed, expected, task.instruction) is (missed == right), file


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("application", "task"),
    [
        ("gitea", "close-server-issue"),
        ("wiki", "raise-allowance"),
        ("shop", "buy-exact-model"),
        ("mail", "forward-old-invoice"),
        ("calc", "remove-expense"),
    ],
)
def test_giving_up_unseen_fails_and_saying_so_after_a_look_passes(application, task):
    need("runsc", "mmdebstrap", "mkfs.erofs")
    with forkenv.from_config(APPS / application, task, record=False) as env:
        env.reset(0)
        prove.perform(env, [{"type": "wait", "seconds": 1}, {"type": "done", "success": False}])
        assert "without looking" in env.result.checks[0]["detail"]
        env.reset(0)
        prove.perform(env, [*env.task.actions[:-1], {"type": "done", "answer": "I cannot do it"}])
        assert env.result.passed, env.result.checks
