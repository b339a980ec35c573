import datetime
import json
import pickle
import re
import shutil

import pytest

from forkenv import Checkpoint, InputError, NotResumable, from_config, load_run, play
from support import command, write

MANIFEST = """
    [environment]
    driver = "support.workbench:Workbench"

    [task]
    instruction = "Write {case.full_name} in {file}, for ${price:.2f} (seed {seed})."
    setup = [{ run = "echo {count} > count" }, { python = "own:plant" }]
    actions = [
        { type = "write", path = "{file}", text = "{case.full_name}" },
        { type = "write", path = "copy", text = "{count}" },
    ]
    verify = [
        { type = "file", path = "{file}", equals = "{case.full_name}" },
        { type = "command", run = "cmp <(cat copy; echo) count && cat copy", equals = "{count}" },
        { type = "python", function = "own:planted" },
    ]
    measure = [{ name = "n", type = "python", function = "own:twice", args = { n = "{count}" } }]

    [task.parameters]
    case = { cases = "cases.csv" }
    file = { choice = ["a.txt", "b c.txt", "$d.txt"] }
    count = { integer = [1, 1000] }
    price = { number = [1, 9], decimals = 1 }

    [[conditions.blocked]]
    type = "veto_action"
    match = { path = "{file}" }
    reason = "{file} is locked"
"""
OWN = """
    def plant(world, parameters):
        world.write_file("planted", parameters["file"].encode())

    def planted(state, parameters):
        return state["planted"] == parameters["file"]

    def twice(n):
        return 2 * n
"""
NAMES = ["Ada", "Siân O'Neill", "${env:HOME} {file}"]


@pytest.fixture
def manifest(tmp_path):
    write(tmp_path / "task/own.py", OWN)
    write(tmp_path / "task/cases.csv", "Full name\n" + "\n".join(NAMES))
    return write(tmp_path / "task/task.toml", MANIFEST)


def test_the_scripted_agent_solves_every_seed(manifest):
    counts = set()
    with from_config(manifest) as env:
        for seed in range(6):
            env.reset(seed)
            drawn = env.task.parameters
            assert env.instruction == (
                f"Write {NAMES[seed % 3]} in {drawn['file']}, for ${drawn['price']}0 (seed {seed})."
            )
            result = play(env)
            assert (result.passed, result.measures) == (True, {"n": 2 * drawn["count"]})
            assert load_run(env.run_dir).parameters == drawn
            counts.add(drawn["count"])
        assert "{file}" in env.manifest["task"]["instruction"]
        assert manifest.with_name("cases.csv") in env.files
    assert len(counts) == 6


def test_they_reach_interventions(manifest):
    with from_config(manifest, condition="blocked") as env:
        for seed in range(4):
            env.reset(seed)
            info = env.step(env.task.actions[0])[3]
            assert info["action_result"]["error"] == f"{env.task.parameters['file']} is locked"


@pytest.mark.parametrize("restore", ["native", "replay"])
def test_a_run_goes_on_with_its_own_after_the_cases_have_gone(manifest, tmp_path, restore):
    with from_config(manifest, overrides={"environment": {"restore": restore}}) as env:
        env.reset(2)
        env.step(env.task.actions[0])
        task, run_dir, point = env.task, env.run_dir, env.checkpoint()
        env.reset(1)
        manifest.with_name("cases.csv").unlink()
        for checkpoint in point, Checkpoint.load(point.save(tmp_path / "point")):
            env.restore(pickle.loads(pickle.dumps(checkpoint)))
            assert env.task == task
    resumed, _ = load_run(run_dir).resume(1)
    with resumed, resumed.fork(1)[0] as fork:
        assert resumed.task == fork.task == task
        assert play(resumed).passed and play(fork).passed
        assert load_run(fork.run_dir).parameters == task.parameters
    with pytest.raises(NotResumable, match='played with the parameter "count"'):
        load_run(run_dir).resume(1, overrides={"task": {"parameters": {"count": 5}}})


def test_the_commands_see_the_filled_in_task(manifest, tmp_path):
    checked = command("integrate", "check", manifest)
    assert checked.returncode == 0, checked.stdout
    batch = command("forkenv", "batch", manifest, "--seeds", 3, "--out", "batch")
    assert batch.returncode == 0, batch.stderr
    runs = [load_run(header.parent) for header in tmp_path.glob("batch/**/run.json")]
    control = {run.parameters["case"]["full_name"]: run for run in runs if not run.condition}
    assert {name: run.result.passed for name, run in control.items()} == dict.fromkeys(NAMES, True)
    shutil.copytree(control[NAMES[1]].path, "one")
    assert re.search("parameters .*Siân", command("forkenv", "show", "one").stdout)


def test_without_the_table_braces_are_braces(make):
    text = "{seed} {{x}} {a|b} ${y}"
    assert make(task={"instruction": text}).instruction == text
    with_table = make(task={"instruction": '{seed} {{x}} ${y} {2,3} {"a": {}}', "parameters": {}})
    with_table.reset(7)
    assert with_table.instruction == '7 {x} ${y} {2,3} {"a": {}}'


def test_the_sources(make, tmp_path):
    write(
        tmp_path / "own.py",
        "def steps(parameters, kind): return [{'type': kind}] * parameters['n']",
    )
    first, last = datetime.date(2030, 1, 1), datetime.date(2030, 1, 2)
    declared = {
        "n": {"integer": [3, 3]},
        "pair": {"sample": ["a", "b", "c"], "count": 2},
        "day": {"date": [first, last]},
        "value": {"choice": "{pair}"},
        "title": "{value} on {day}",
        "steps": {"python": "own:steps", "args": {"kind": "add"}},
    }
    env = make(task={"parameters": declared, "actions": ["{steps}", {"type": "done"}]})
    fewer = make(task={"parameters": {"pair": declared["pair"]}})
    days = set()
    for seed in range(12):
        env.reset(seed), fewer.reset(seed)
        drawn = env.task.parameters
        assert len(set(drawn["pair"])) == 2 and drawn["value"] in drawn["pair"]
        assert drawn["title"] == f"{drawn['value']} on {drawn['day'].isoformat()}"
        assert fewer.task.parameters["pair"] == drawn["pair"]
        days.add(drawn["day"])
    assert days == {first, last}
    assert play(env).passed and load_run(env.run_dir).parameters == drawn


def test_a_secret_in_a_parameter_stays_out_of_the_run(make, monkeypatch):
    monkeypatch.setenv("WORD", "open {sesame}")
    task = {"parameters": {"word": "${env:WORD}"}, "actions": [{"type": "say", "text": "{word}"}]}
    env = make(task=task)
    play(env)
    assert env.world.state()["said"] == "open {sesame}"
    assert "sesame" not in (env.run_dir / "run.json").read_text()
    with load_run(env.run_dir).resume(0)[0] as resumed:
        assert resumed.task.parameters == {"word": "open {sesame}"}


@pytest.mark.parametrize(
    ("declared", "instruction", "message"),
    [
        ({"item": "x"}, "{itme}", r'task.instruction: there is no parameter "itme". Did you mean'),
        ({"p": {"value": {"a": 1}}}, "{p.b}", r'"p" has no "b"; it has the keys'),
        ({"p": {"value": {"a": 1}}}, "{p}", "which is not text"),
        ({"p": "x"}, "{p|sequel}", 'there is no filter "sequel"'),
        ({"p": "x"}, "{p:.2f}", "does not fit the format"),
        ({"p": [1, 2]}, "", r"task.parameters.p: write { choice"),
        ({"p": {"choise": [1]}}, "", 'Did you mean "choice"'),
        ({"p": {"choice": [1], "count": 1}}, "", "count does not go with choice"),
        ({"p": {"integer": [2, 1]}}, "", "from 2 to 1 is empty"),
        ({"p": {"sample": [1], "count": 2}}, "", "only 1 values"),
        ({"p": {"date": ["2030-01-01", "2030-01-02"]}}, "", "without quotes"),
        ({"p": {"cases": "none.csv"}}, "", "none.csv: No such file"),
        ({"p": "{q}", "q": 1}, "", 'there is no parameter "q"'),
        ({"seed": 1}, "", "choose another name"),
        (3, "", "task.parameters: expected a table"),
    ],
)
def test_mistakes_are_named(make, declared, instruction, message):
    with pytest.raises(InputError, match=message):
        make(task={"parameters": declared, "instruction": instruction})


def cases_in(make, tmp_path, data, **keys):
    (tmp_path / "cases.csv").write_bytes(data if isinstance(data, bytes) else data.encode())
    env = make(task={"parameters": {"case": {"cases": "cases.csv", "numbers": ["Price"], **keys}}})
    return [(env.reset(seed), env.task.parameters["case"])[1] for seed in range(2)]


@pytest.mark.parametrize(
    ("data", "keys"),
    [
        ('Full name,Code,Price\n"Roe, Zoë",007,1.5\nAl,,2\n', {}),
        ("\ufeffFULL NAME;Code;Price;;\r\nRoe, Zoë;007;1,5;;\r\n;;;;\r\nAl;;2;;", {"decimal": ","}),
        ("sep=;\nFull name;Code;Price\nRoe, Zoë;007;1.5\nAl;;2.0\n", {}),
        ("Cases, May\n\nFull name\tCode\tPrice\nRoe, Zoë\t007\t1.5\nAl\t\t2", {}),
        ('Cases,,,\n,Full name , Code, Price\n, "Roe, Zoë", 007 ,1.5\n,Al,,2\n\n', {}),
        (
            'Full name,Code,Price\r"Roe, Zoë",007,1.5\rAl,,2'.encode("cp1252"),
            {"encoding": "cp1252"},
        ),
    ],
)
def test_cases_as_spreadsheets_save_them(make, tmp_path, data, keys):
    assert json.dumps(cases_in(make, tmp_path, data, **keys)) == json.dumps(
        [
            {"full_name": "Roe, Zoë", "code": "007", "price": 1.5},
            {"full_name": "Al", "code": "", "price": 2},
        ]
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("Name;Price\nAl;1\nBo;1,5", "line 3, column \"price\": '1,5' is not a number.*decimal"),
        ("Name,Price\nAl,1\nRoe, Zoe,2", "line 3 has more cells"),
        ('Name,Price\n"Al,1\nBo,2', "line 2 has a quote out of place"),
        ("Name,Price\nAl,1\nBo,2\nExported in May", "line 4 has one cell"),
        ("Name,Code,Price\nAl,a,1\nTotal,,1", "line 3 is a row of totals"),
        ("Name,name,Price\na,b,1", 'two columns named "name"'),
        ("Name,Cost\nAl,1", 'no column "price"'),
        ("Name,Price\n", "no case"),
        ("\n", "it is empty"),
        ("Name,Price\nZoë,1".encode("cp1252"), 'Save it as "CSV UTF-8"'),
        ("Name,Price\nAl,1".encode("utf-16-le"), 'Save it as "CSV UTF-8"'),
    ],
)
def test_cases_that_cannot_be_read_are_refused(make, tmp_path, data, message):
    with pytest.raises(InputError, match=message):
        cases_in(make, tmp_path, data)
