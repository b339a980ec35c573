"""The set-up function and the verifier that a Harbor task's manifest names."""

from __future__ import annotations

import json
import shlex
import time
from typing import Any

from forkenv import SetupError, Verdict, VerifierError, World
from forkenv.kit import brief, structure
from forkenv_harbor.config import Healthcheck

_LOGS = "/logs/verifier"
_OUTPUT_SHOWN = 2000


def wait_until_healthy(world: World, healthcheck: dict[str, Any]) -> None:
    check = structure(healthcheck, Healthcheck)
    grace_ends, failures = time.monotonic() + check.start_period_sec, 0
    while True:
        is_starting = time.monotonic() < grace_ends
        try:
            if (ran := world.execute(check.command, check.timeout_sec)).returncode == 0:
                return
            why = ran.failure()
        except TimeoutError as error:
            why = str(error)
        failures += not is_starting
        if not is_starting and failures >= check.retries:
            raise SetupError(f"the healthcheck failed {failures} times: {why}")
        time.sleep(check.start_interval_sec if is_starting else check.interval_sec)


def run_tests(world: World, limit_s: float) -> Verdict:
    return judge(world, limit_s, {})[0]


def judge(world: World, limit_s: float, own: dict[str, str]) -> tuple[Verdict, dict[str, Any]]:
    """As Harbor does, with the agent's own home. A reward that the agent wrote is removed first."""
    settings, world = world.task.metadata, world.as_agent
    cleared = world.execute(
        f"mkdir -p {_LOGS} && rm -rf {_LOGS}/reward.txt {_LOGS}/reward.json"
        " && chmod +x /tests/test.sh"
    )
    if cleared.returncode:
        return Verdict(False, detail=f"{_LOGS} cannot be written: {cleared.failure()}"), {}
    variables = [f"{name}={value}" for name, value in (settings["verifier_env"] | own).items()]
    exports = f"export {shlex.join(variables)}; " if variables else ""
    output = world.execute(f"{exports}/tests/test.sh 2>&1", limit_s).stdout[-_OUTPUT_SHOWN:]
    rewards = _rewards(world, output)
    key = settings.get("reward_key") or (next(iter(rewards)) if len(rewards) == 1 else "reward")
    if key not in rewards:
        raise VerifierError(
            f'the rewards {brief(rewards)} have no "{key}"; set task.metadata.reward_key'
        )
    reward = rewards[key]
    if not (isinstance(reward, int | float) and 0 <= reward <= 1):
        raise VerifierError(f"the reward {brief(reward)} is not a number from 0 to 1")
    return Verdict(reward == 1, reward, f"{json.dumps(rewards)}\n{output}".strip()), rewards


def _rewards(world: World, output: str) -> dict[str, Any]:
    for name, parse in (("reward.json", json.loads), ("reward.txt", float)):
        try:
            written = world.read_file(f"{_LOGS}/{name}")
        except FileNotFoundError:
            continue
        try:
            rewards = parse(written)
        except ValueError:
            raise VerifierError(f"{name} holds no reward: {brief(written)}") from None
        return rewards if isinstance(rewards, dict) else {"reward": rewards}
    raise VerifierError(f"test.sh wrote no reward.txt or reward.json in {_LOGS}: {output}")
