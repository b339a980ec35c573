"""Harbor's task folders. The examples run on busybox here, which is quicker to make than Debian."""

import json
import os
import shutil
import subprocess

import pytest

from forkenv import ManifestError, VerifierError, from_config, list_tasks, load_run, play
from forkenv_harbor import task_format
from forkenv_harbor.solution import solution_actions
from support import EXAMPLES, command, write
from support.containers import busybox_layout
from support.sandboxes import proofs_of_every_step

HARBOR = EXAMPLES / "harbor"
TASKS = ["count-errors", "drain-queue", "fix-backup"]


@pytest.fixture(scope="module")
def _shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("harbor")
    return folder / "cache", busybox_layout(folder)


@pytest.fixture
def on_busybox(_shared, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(_shared[0]))
    image = {"bases": {"localhost/forkenv/debian": _shared[1]}}
    return {"environment": {"machine": {"image": image}}}


def variant(tmp_path, files):
    folder = shutil.copytree(HARBOR / "count-errors", tmp_path / "variant")
    for name, text in files.items():
        write(folder / name, text)
    return folder


def said(env, text):
    return env.step({"type": "run", "command": text})[0]["text"]


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_a_task_fails_untouched_passes_by_its_solution_and_resumes(task, on_busybox):
    with from_config(HARBOR, task, on_busybox, record=False) as env:
        env.reset(0)
        assert said(env, "ls -d /tests /solution 2>/dev/null") == ""
        said(env, "echo 1 | tee /logs/verifier/reward.txt /logs/verifier/reward.json")
        result = env.finish()
        assert (result.passed, result.score, result.error) == (False, 0, None)
    with from_config(HARBOR / task, overrides=on_busybox) as env:
        assert play(env).passed
    assert set(proofs_of_every_step(env.run_dir)) == {"verified"}


@pytest.mark.slow
def test_the_agent_has_its_own_user_and_earns_a_part(on_busybox):
    with from_config(HARBOR, "fix-backup", on_busybox, record=False) as env:
        env.reset(0)
        assert (
            said(env, "echo $(id -un) ~ $BACKUPS >/dev/stdout")
            == "ada /home/ada /home/ada/backups\n"
        )
        said(env, """echo 'cp "$1" $BACKUPS/' > backup.sh""")
        result = env.finish()
    assert (result.passed, result.score) == (False, 0.5)


@pytest.mark.slow
def test_a_reward_that_is_none_is_an_error_and_tests_that_hang_fail(tmp_path, on_busybox):
    files = {
        "tests/test.sh": "#!/bin/sh\ncd /logs/verifier; . /app/judge",
        "task.toml": "verifier = { timeout_sec = 3, env = { KEY = '${KEY}' } }\n"
        "environment.network_mode = 'no-network'",
    }
    overrides = on_busybox | {"task": {"metadata": {"verifier_env": {"KEY": "1"}}}}
    with from_config(variant(tmp_path, files), overrides=overrides, record=False) as env:
        for judge, passed, error in (
            ("echo $KEY > reward.txt", True, ""),
            ("echo no pytest", None, "wrote no reward.txt"),
            ("echo 7 > reward.txt", None, "not a number from 0 to 1"),
            ('echo \'{"a": 1, "b": 0}\' > reward.json', None, "reward_key"),
            ("sleep 60", False, ""),
        ):
            env.reset(0)
            assert said(env, "echo $KEY") == "\n"
            env.world.write_file("/app/judge", judge.encode())
            if error:
                with pytest.raises(VerifierError, match=error):
                    env.finish()
            else:
                assert env.finish().passed is passed


@pytest.mark.slow
@pytest.mark.thorough
def test_a_batch_takes_a_folder_of_tasks(tmp_path, on_busybox):
    (source,) = on_busybox["environment"]["machine"]["image"]["bases"].values()
    bases = f'environment.machine.image.bases={{"localhost/forkenv/debian"="{source}"}}'
    ran = command("forkenv", "batch", HARBOR, "--set", bases, "--out", tmp_path / "batch")
    assert ran.returncode == 0, ran.stderr
    assert ran.stdout.splitlines()[1].split()[1:3] == ["3", "3"]  # Episodes, and passes.


STEPS = """
    environment.network_mode = "no-network"
    [[steps]]
    name = "first"
    min_reward = 0.5
    [[steps]]
    name = "second"
    verifier.env.WORD = "two"
    healthcheck = { command = "test -e ready", retries = 1 }
"""
COMPOSE = """
    services:
      main:
        depends_on: [api]
        volumes: ["${HOST_VERIFIER_LOGS_PATH}:${ENV_VERIFIER_LOGS_PATH}"]
      api:
        build: ${CONTEXT_DIR}
        command: sh -c "echo two > index.html; httpd -f"
"""


@pytest.mark.slow
def test_a_task_of_several_steps_and_services(tmp_path, on_busybox):
    files = {
        "task.toml": STEPS,
        "environment/docker-compose.yaml": COMPOSE,
        "tests/test.sh": "#!/bin/sh\ncat /app/worth > /logs/verifier/reward.txt",
        "tests/shared": "/logs/verifier/reward.txt",
        "steps/first/instruction.md": "Begin.",
        "steps/first/solution/solve.sh": "echo 1 > worth",
        "steps/second/instruction.md": "Go on.",
        "steps/second/workdir/setup.sh": "echo set up > ready",
        "steps/second/solution/solve.sh": "wget -qO said api",
        "steps/second/tests/test.sh": "#!/bin/sh\ncat said | grep -c $WORD > $(cat /tests/shared)",
    }
    overrides = {
        "environment": {"machine": {"compose": on_busybox["environment"]["machine"]["image"]}}
    }
    hand_in = {"type": "ask_user", "question": "Done."}
    with from_config(variant(tmp_path, files), overrides=overrides) as env:
        assert play(env).passed
        assert env.instruction.startswith("Begin.\n\nMore parts follow.")
        solved = load_run(env.run_dir)
        for worth, reply, score in (("0.25", "no further part", 0.25), ("0.5", "Go on.", 0.25)):
            env.reset(0)
            said(env, f"echo {worth} > worth")
            told = env.step(hand_in)[3]["action_result"]
            assert reply in told["reply"] and worth not in str(told)
            assert said(env, "ls /tests /logs/verifier/* 2>/dev/null; cat ready").startswith(
                "set up" if worth == "0.5" else "cat: "
            )
            assert env.finish().score == score
        env.reset(0)
        said(env, "echo 1 > worth")
        assert (env.finish().passed, env.result.score) == (False, 0.5)
    env, _ = solved.resume(step=3, record=False)  # The first step's reward comes with it.
    with env:
        said(env, "echo 0 > worth; echo two > said")
        assert (env.proof.level, env.finish().score) == ("verified", 1)


def test_each_phase_has_its_network(tmp_path):
    config = """
        agent.network_mode = "no-network"
        verifier = { network_mode = "allowlist", allowed_hosts = ["example.org"] }
    """
    with from_config(variant(tmp_path, {"task.toml": config})) as env:
        machine = env.manifest["environment"]["machine"]
    rules = [machine[f"{phase}network"] for phase in ("setup_", "", "verify_")]
    assert rules == ["public", [], ["example.org"]]


def test_what_is_not_supported_is_refused_by_name(tmp_path):
    config = """
        steps = [{ name = "one", agent.network_mode = "no-network" }]
        verifier = { environment_mode = "separate", user = "bob" }
        [environment]
        gpus = 1
        network_mode = "allowlist"
        allowed_hosts = ["127.0.0.1"]
        env.TOKEN = "${HOME}"
    """
    folder = variant(tmp_path, {"task.toml": config, "steps/one/instruction.md": ""})
    with pytest.raises(ManifestError) as raised:
        from_config(folder)
    assert {line.split()[0].rstrip(":") for line in str(raised.value).splitlines()[1:]} == {
        *("steps.agent.network_mode", "environment.gpus"),
        *("verifier.environment_mode", "verifier.user", "environment.allowed_hosts"),
        "environment.env",
    }


def test_a_link_cannot_bring_in_a_file_of_this_computer(tmp_path):
    folder = variant(tmp_path, {})
    (folder / "tests/key").symlink_to(write(tmp_path / "key", "secret"))
    with pytest.raises(ManifestError, match="leads out of the task's folder"):
        from_config(folder)


def test_the_keys_become_a_manifest(tmp_path):
    config = """
        version = "1.0"
        metadata = { made = 2026-01-05 }
        agent.timeout_sec = 90.0
        [environment]
        docker_image = "localhost/prebuilt:1"
        memory = "2G"
        env = { A = "${HOME:-fallback}", B = "x ${env:HOME}" }
    """
    instruction = "<!-- a canary -->\n\n# Count\n"
    folder = variant(tmp_path, {"task.toml": config, "instruction.md": instruction})
    (layer,) = task_format.HarborFormat().load(folder, "variant", {})
    machine, task = layer.data["environment"]["machine"], layer.data["task"]
    assert machine["image"]["base"] == "docker://localhost/prebuilt:1"
    assert (machine["network"], machine["memory_mb"], layer.literal) == ("public", 6144, True)
    assert layer.data["environment"]["options"]["variables"]["A"] == "fallback"
    assert (task["instruction"], task["timeout_s"]) == ("# Count\n", 90)
    from_config(folder / "task.toml", record=False).close()


def test_the_solutions_files_arrive_byte_for_byte(tmp_path):
    folder, data = tmp_path / "given", {"a b/data": os.urandom(400_000), "solve.sh": b"'$x'\r\n\n"}
    for name, content in data.items():
        write(folder / name, "").write_bytes(content)
    for action in solution_actions(folder, {}, 1)[:-1]:
        text = action["command"].replace(" /solution", " made").replace("'/solution", "'made")
        subprocess.run(["sh"], input=text.encode(), cwd=tmp_path, check=True)
    assert {name: (tmp_path / "made" / name).read_bytes() for name in data} == data


def test_a_folder_is_surveyed_and_loading_one_task_lists_no_others(tmp_path, monkeypatch):
    folder = shutil.copytree(HARBOR, tmp_path / "tasks")
    write(folder / "fix-backup/environment/Cargo.toml", "[package]")
    write(folder / "drain-queue/task.toml", "environment.gpus = 1")
    report = json.loads(command("forkenv", "tasks", folder, "--json").stdout)
    assert (report["runnable"], report["refused"]) == (TASKS[::2], TASKS[1:2])
    assert list_tasks(folder) == TASKS
    monkeypatch.delattr(task_format.HarborFormat, "tasks")
    from_config(folder, "fix-backup", record=False).close()


def test_our_own_task_file_stays_ours_beside_an_instruction(tmp_path):
    ours = "environment.driver = 'memory-structured'\ntask.id = 'ours'"
    assert list_tasks(variant(tmp_path, {"task.toml": ours})) == ["ours"]


@pytest.mark.slow
def test_an_image_may_keep_harbors_folders_for_root_and_run_as_another(tmp_path, on_busybox):
    dockerfile = (HARBOR / "count-errors/environment/Dockerfile").read_text()
    closed = f"{dockerfile}\nRUN mkdir /logs /tests /solution && chown -R 1234 .\nUSER 1234\n"
    folder = variant(tmp_path, {"environment/Dockerfile": closed})
    with from_config(folder, overrides=on_busybox, record=False) as env:
        assert play(env).passed
