import subprocess
import sys
import tomllib

import pytest

from support import command


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "role", "tests"),
    [
        *[(kind, "driver", 23) for kind in ("custom", "browser", "computer")],
        ("verifier", "verifier", 2),
        ("intervention", "intervention", 1),
        ("agent", "agent", 1),
    ],
)
def test_a_generated_package_passes_its_own_tests_and_is_typed(tmp_path, kind, role, tests):
    assert command("integrate", "new", "my-app", "--kind", kind).returncode == 0
    for tool in (
        ["pytest", "-q"],
        ["ruff", "check", "--isolated"],
        ["mypy", "--strict", "--cache-dir", tmp_path.parent / "mypy", f"my_app_{role}.py"],
    ):
        words = [sys.executable, "-m", *tool]
        ran = subprocess.run(words, cwd=tmp_path / "my-app", capture_output=True, text=True)
        assert ran.returncode == 0, ran.stdout
        assert tool[0] != "pytest" or f"{tests} passed" in ran.stdout
    project = tomllib.loads((tmp_path / "my-app/pyproject.toml").read_text())["project"]
    entry = f"my_app_{role}:MyApp{role.title()}"
    assert project["entry-points"] == {f"forkenv.{role}s": {"my-app": entry}}


def test_the_pytest_cases_fail_for_a_faulty_driver(tmp_path):
    command("integrate", "new", "faulty")
    source = tmp_path / "faulty/faulty_driver.py"
    source.write_text(source.read_text().replace("self.value = checkpoint", "self.value = 0"))
    ran = subprocess.run([sys.executable, "-m", "pytest", "faulty"], capture_output=True, text=True)
    assert "FAILED faulty/test_faulty_driver.py::test_contract[restore_matches]" in ran.stdout


@pytest.mark.parametrize(
    ("name", "message"),
    [("mine", "already exists"), ("../up", "cannot name a package"), ("x11", "already installed")],
)
def test_nothing_is_overwritten(tmp_path, name, message):
    (tmp_path / "mine").mkdir()
    ran = command("integrate", "new", name)
    assert (ran.returncode, message in ran.stderr) == (2, True)
    assert [path.name for path in tmp_path.rglob("*")] == ["mine"]
