import json

from support import command, write

GOOD = 'environment.driver = "memory-structured"\n'


def osworld_task(metric, **more):
    evaluator = {"func": metric, "result": {"type": "rule", "rules": {}}}
    return json.dumps({"instruction": "Do it.", "evaluator": evaluator, **more})


def test_a_folder_of_several_formats_is_reported_with_each_cause_said_once(tmp_path):
    write(tmp_path / "all/good.toml", GOOD)
    write(tmp_path / "all/broken.toml", "not TOML")
    write(tmp_path / "all/pyproject.toml", "[project]")
    write(tmp_path / "all/suite/env.toml", GOOD)
    for name in ("one", "two"):
        write(
            tmp_path / f"all/suite/tasks/{name}.toml",
            f'task.needs = {{ gpu = "a GPU", {name} = "it" }}',
        )
        write(tmp_path / f"all/os/a b/{name}.json", osworld_task(f"metric_{name}"))
    ran = command("forkenv", "tasks", "all")
    assert ran.returncode == 1 and ran.stdout.startswith("1 of 6 tasks load. None was started")
    assert ran.stdout.count("pip install desktop-env") == ran.stdout.count("gpu: a GPU") == 1
    assert 'NAME: "metric_one", "metric_two"' in ran.stdout
    report = json.loads(command("forkenv", "tasks", "all", "--json").stdout)
    assert report["runnable"] == ["good.toml"]
    assert ["suite: one", "suite: two"] in [cause["tasks"] for cause in report["refusals"].values()]


def test_only_a_start_shows_that_a_set_up_fails(tmp_path):
    write(tmp_path / "all/good.toml", GOOD)
    write(tmp_path / "all/fails.py", "def run(world):\n    raise OSError('no application')")
    write(tmp_path / "all/bad.toml", GOOD + 'task.setup = [{ python = "fails.py:run" }]')
    assert command("forkenv", "tasks", "all").stdout.startswith("2 of 2 tasks load.")
    ran = command("forkenv", "tasks", "all", "--start")
    assert (ran.returncode, ran.stdout.splitlines()[0]) == (1, "1 of 2 tasks start.")
    assert "no application" in ran.stdout


def test_warnings_are_grouped_too(tmp_path):
    for name in ("one", "two"):
        write(tmp_path / f"os/{name}.json", osworld_task("infeasible", proxy=True))
    ran = command(
        "forkenv", "tasks", "os", "--set", 'environment.options.endpoint="http://127.0.0.1:9"'
    )
    assert (ran.returncode, ran.stderr, ran.stdout.count("(proxy)")) == (0, "", 1)


def test_a_folder_without_tasks_is_an_error(tmp_path):
    (tmp_path / "empty").mkdir()
    ran = command("forkenv", "tasks", "empty")
    assert ran.returncode == 2 and "no other task format" in ran.stderr
