"""The product as it is installed elsewhere, in clean environments outside the checkout."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from support import ROOT, write

pytestmark = pytest.mark.slow
UV = Path(sys.executable).with_name("uv")
TASK = """
    [environment]
    driver = "memory-structured"
    options = { state.n = 0, actions.up.effects = [{ add = "n", value = 1 }] }

    [task]
    actions = [{ type = "up" }]
    verify = [{ type = "state", path = "n", equals = 1 }]
"""
# For each extra, a program that needs it and nothing else.
USES = {
    "batch": "load_plugin('commands', 'batch'); load_plugin('engines', 'local')",
    "cadenza": "load_plugin('drivers', 'cadenza')(); from forkenv_cadenza import GymAdapter",
    "gvisor": "from_config('task.toml', None, {'environment': {'machine': 'gvisor'}}).reset()",
    "gym-anything": "load_plugin('formats', 'gym-anything'); load_plugin('verifiers', 'judge')",
    "gymnasium": "from forkenv_gymnasium import GymnasiumEnv; GymnasiumEnv('task.toml').reset()",
    "mcp": "load_plugin('commands', 'mcp')",
    "modal": "load_plugin('drivers', 'modal')(); import forkenv_modal.daemon",
    "model": "load_plugin('agents', 'model')('openai:local', 'http://127.0.0.1:1')",
    "osworld": "load_plugin('drivers', 'osworld')()",
    "playwright": "load_plugin('drivers', 'playwright')()\n"
    "load_plugin('interventions', 'edit_element')",
    "qemu": "load_plugin('drivers', 'qemu')()",
    "ray": "load_plugin('commands', 'batch'); load_plugin('engines', 'ray')",
    "relay": "load_plugin('agents', 'relay')",
    "serve": "load_plugin('commands', 'serve')",
    "viewer": "load_plugin('commands', 'view'); load_plugin('commands', 'export')",
    "x11": "from_config('desktop.toml', record=False).reset()",
}
WITHOUT_LINUX = """
    import os, select, sys
    for name in ("memfd_create", "fork", "killpg", "sched_getaffinity", "O_PATH"):
        delattr(os, name)
    del select.poll, select.epoll
    sys.modules["fcntl"] = None
    from forkenv import from_config, load_run, play
    with from_config("task.toml") as env:
        play(env)
    assert play(load_run(env.run_dir).resume(0)[0]).passed
"""


def run(*words, status=0):
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    ran = subprocess.run(list(map(str, words)), capture_output=True, text=True, env=variables)
    assert ran.returncode == status, ran.stdout + ran.stderr
    return ran.stdout + ran.stderr


def install(python, *requirements):
    run(UV, "venv", "-q", "--python", python, "env")
    run(UV, "pip", "install", "-q", "--python", "env", *requirements)
    write(Path("task.toml"), TASK)
    write(Path("desktop.toml"), 'environment.driver = "x11"')
    return Path("env/bin").absolute()


def python_3_13():
    """uv finds or fetches one by its version, but does not look at those of pyenv."""
    return next(Path(sys.base_prefix).parent.glob("3.13*/bin/python"), "3.13")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source distribution, so that a file missing from either shows."""
    folder = tmp_path_factory.mktemp("dist")
    run(UV, "build", "-q", "--python", sys.executable, "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize("python", [lambda: sys.executable, python_3_13], ids=["this", "3.13"])
def test_the_bare_install_runs_a_task_and_a_generated_driver(wheel, python):
    programs = install(python(), wheel)
    forkenv, integrate = programs / "forkenv", programs / "integrate"
    assert json.loads(run(forkenv, "run", "task.toml", "--json", "--out", "run"))["passed"]
    assert "verified" in run(forkenv, "resume", "run", "--step", 0)
    run(forkenv, "view", "run"), run(forkenv, "export", "run")
    assert 'pip install "forkenv[x11]"' in run(
        forkenv, "run", "task.toml", "--driver", "x11", status=2
    )
    assert 'pip install "forkenv[batch]"' in run(forkenv, "batch", status=2)
    assert "broken" not in run(forkenv, "doctor")
    run(programs / "python", write(Path("elsewhere.py"), WITHOUT_LINUX))

    run(integrate, "new", "mine", "--kind", "computer")
    run(UV, "pip", "install", "-q", "--python", "env", "./mine")
    Path("mine/mine_driver.py").unlink()
    assert "OK:" in run(integrate, "check", "mine/task.toml", "--driver", "mine")


def test_pip_installs_from_a_git_url():
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    programs = install(
        sys.executable, "pip", "attrs", "cattrs", "numpy", "pillow", "pluggy", "tomli"
    )
    run(programs / "pip", "install", "-q", f"forkenv[x11] @ git+file://localhost{ROOT}")
    assert "passed" in run(programs / "forkenv", "run", "task.toml")


@pytest.mark.parametrize("extra", USES)
def test_each_extra_works_alone(wheel, extra):
    programs = install(sys.executable, f"forkenv[{extra}] @ {wheel.as_uri()}")
    run(
        programs / "python",
        "-c",
        f"from forkenv import *; from forkenv.kit import load_plugin; {USES[extra]}",
    )


def test_an_editable_install_in_tmp_starts_a_sandbox():
    programs = install(sys.executable, "--editable", f"{ROOT}[gvisor]")
    in_sandbox = "from forkenv import from_config; " + USES["gvisor"]
    run(programs / "python", "-c", in_sandbox)


def test_every_extra_is_tried():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["optional-dependencies"].keys() == {*USES, "all"}
