"""Inspect's own conformance suite, and a real evaluation. `make frameworks` runs this file."""

import asyncio

import inspect_ai
import pytest
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, get_model
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import ComposeConfig, ComposeService
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

from forkenv import load_run
from forkenv_inspect.sandbox import ForkenvSandbox
from support import write
from support.containers import busybox_layout
from support.loopback import has_only_loopback
from support.sandboxes import proofs_of_every_step

assert has_only_loopback(), "run this with `make frameworks`"
pytestmark = pytest.mark.anyio

MANIFEST = """
    [environment]
    machine = {{ type = "gvisor", image = "conformance" }}
    options = {{ user = "{user}", folder = "/tmp" }}
"""
# Root may read and write any file, in any sandbox, so these run as another user.
NOT_AS_ROOT = (
    "test_read_file_not_allowed",
    "test_write_text_file_without_permissions",
    "test_write_binary_file_without_permissions",
)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def sandbox_env(request, tmp_path):
    user = "nobody" if request.node.originalname in NOT_AS_ROOT else "root"
    config = str(write(tmp_path / "task/forkenv.toml", MANIFEST.format(user=user)))
    environments = await ForkenvSandbox.sample_init("conformance", config, {})
    yield environments["default"]
    await ForkenvSandbox.sample_cleanup("conformance", config, environments, False)


async def test_ours_a_cancelled_command_is_killed_and_no_variable_is_recorded(
    sandbox_env, tmp_path
):
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(sandbox_env.exec(["sleep", "777"], env={"KEY": "hunter22"}), 2)
    assert (await sandbox_env.exec(["pgrep", "-x", "sleep"])).returncode == 1
    (steps,) = tmp_path.glob("runs/inspect/*/steps.jsonl")
    assert ("777" in steps.read_text(), "hunter22" in steps.read_text()) == (True, False)


def test_ours_an_evaluation_leaves_a_run_that_resumes_at_each_command(tmp_path):
    commands = ("cat given.txt > made", "echo more >> made; cat made")
    replies = [ModelOutput.for_tool_call("m", "bash", {"command": text}) for text in commands]
    replies.append(ModelOutput.from_content("m", "done"))
    for reply in replies:  # Or the mock would fetch a tokenizer.
        reply.usage = inspect_ai.model.ModelUsage()
    task = inspect_ai.Task(
        dataset=[Sample(input="Go.", target="done", files={"given.txt": "given "})],
        solver=[use_tools(bash()), generate()],
        scorer=includes(),
        sandbox="forkenv",
    )
    model = get_model("mockllm/model", custom_outputs=replies)
    (log,) = inspect_ai.eval(task, model=model, display="none")
    assert log.status == "success", log.error
    assert [one.text for one in log.samples[0].messages if one.role == "tool"][-1] == "given more\n"

    (steps,) = tmp_path.glob("runs/inspect/*/steps.jsonl")
    assert set(proofs_of_every_step(steps.parent)) == {"verified"}
    run = load_run(steps.parent)
    first = next(step.number for step in run.steps if commands[0] in str(step.executed))
    with run.resume(step=first, record=False)[0] as env:
        assert env.step({"type": "run", "command": "cat made"})[0]["text"] == "given "


async def test_ours_the_services_of_a_compose_file_are_sandboxes(tmp_path):
    text = f"""
        services:
          web: {{image: "{busybox_layout(tmp_path)}", command: httpd -f, working_dir: /srv}}
          default:
            image: "oci:../oci:busybox"
            command: tail -f /dev/null
            environment: [PAGE=$SAMPLE_METADATA_PAGE]
    """
    config = str(write(tmp_path / "task/compose.yaml", text))
    boxes = await ForkenvSandbox.sample_init("compose", config, {"page": "a/b"})
    try:
        await boxes["web"].write_file("a/b", "served")
        assert (await boxes["default"].exec(["sh", "-c", "wget -qO- web/$PAGE"])).stdout == "served"
        assert await boxes["web"].read_file("/srv/a/b") == "served"
        ran = await boxes["web"].exec(["sh", "-c", "echo $A $PWD; exit 3"], cwd="a", env={"A": "1"})
        assert (ran.stdout, ran.returncode) == ("1 /srv/a\n", 3)
        with pytest.raises(FileNotFoundError):
            await boxes["default"].read_file("/srv/a/b")
        with pytest.raises(FileNotFoundError):
            await boxes["web"].read_file("gone")
        with pytest.raises(TimeoutError):
            await boxes["web"].exec(["sleep", "77"], timeout=2)
        assert not (await boxes["web"].exec(["pidof", "sleep"])).success
    finally:
        await ForkenvSandbox.sample_cleanup("compose", config, boxes, False)


async def test_ours_a_compose_file_may_be_written_in_python(tmp_path):
    service = ComposeService(
        image=busybox_layout(tmp_path), command="tail -f /dev/null", working_dir="/srv"
    )
    config = ComposeConfig(services={"default": service})
    boxes = await ForkenvSandbox.sample_init("config", config, {})
    try:
        assert (await boxes["default"].exec(["pwd"])).stdout == "/srv\n"
    finally:
        await ForkenvSandbox.sample_cleanup("config", config, boxes, False)
