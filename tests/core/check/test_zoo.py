import json

import pytest

from forkenv.testing import check
from support import command, write, zoo

MANIFEST = """
    environment = {{ driver = "support.zoo:{}", settle_timeout_s = {} }}

    [task]
    actions = [{{ type = "add" }}, {{ type = "add" }}, {{ type = "add" }}]
    verify = [{{ type = "state", path = "value", equals = 3 }}]
"""


def manifest(tmp_path, driver):
    return write(
        tmp_path / "task.toml", MANIFEST.format(driver, 5 if driver in zoo.SOUND else 0.05)
    )


@pytest.mark.slow
@pytest.mark.parametrize(("driver", "culprit"), zoo.FAULTS.items())
def test_each_fault_is_caught_first_by_its_own_check(tmp_path, driver, culprit):
    report = check(manifest(tmp_path, driver), timeout_s=3 if driver == "Hangs" else 30)
    failed = [found for found in report.checks if found.status == "fail"]
    first = failed[0]
    assert (report.passed, first.name) == (False, culprit), failed
    assert all(word in first.detail for word in ("expected", "saw", "To mend")), first.detail


@pytest.mark.slow
@pytest.mark.parametrize("driver", zoo.SOUND)
def test_a_sound_driver_raises_no_alarm(tmp_path, driver):
    report = check(manifest(tmp_path, driver))
    assert [found for found in report.checks if found.status != "pass"] == []
    assert report.costs_ms.keys() == {"reset", "act", "observe", "checkpoint", "restore"}


@pytest.mark.slow
def test_the_advice_about_a_clock_on_the_screen_is_for_the_tasks_author(tmp_path):
    report = check(manifest(tmp_path, "WithAClock"))
    advice = [found.detail for found in report.checks if found.status == "fail"]
    assert advice
    assert [one for one in advice if "volatile" not in one or "no globals" in one] == []


def test_the_zoo_is_large():
    assert len(zoo.FAULTS) >= 25


def test_the_command_prints_a_line_a_check_and_writes_a_report(tmp_path):
    path = manifest(tmp_path, "ForgetsItsGenerator")
    ran = command("integrate", "check", path, "--report", "report.json", "--restore-points", "0,-2")
    report = json.loads((tmp_path / "report.json").read_text())
    statuses = {found["name"]: (found["status"], found["detail"]) for found in report["checks"]}
    assert (ran.returncode, report["passed"]) == (1, False)
    assert statuses["restore_matches"] == ("pass", "at steps 0, 2")
    assert statuses["restore_new_process"] == ("skipped", "restore_future failed")
    assert all(name in ran.stdout for name in [*statuses, "median cost: reset"])


def test_restore_off_skips_with_the_reason(tmp_path):
    overrides = {"environment": {"restore": "off"}}
    report = check(manifest(tmp_path, "IgnoresTheSeed"), overrides=overrides)
    skipped = {found.name: found.detail for found in report.checks if found.status == "skipped"}
    assert report.passed
    assert all(
        'restore = "off"' in skipped[name]
        for name in ("same_seed", "clean_reset", "restore_future")
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--set", "task.max_step=1"], 'Did you mean "max_steps"'),
        (["--restore-points", "9"], "steps 0 to 3"),
    ],
)
def test_bad_input_is_not_a_finding(tmp_path, flags, message):
    ran = command("integrate", "check", manifest(tmp_path, "Sound"), *flags)
    assert (ran.returncode, message in ran.stderr) == (2, True)
