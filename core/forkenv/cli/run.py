"""Play a task with an agent, verify it, and record the run."""

from __future__ import annotations

import argparse

from forkenv.engine.agent_loading import load_agent
from forkenv.engine.agents import play
from forkenv.kit.arguments import (
    add_agent_arguments,
    add_episode_arguments,
    agent_from,
    open_episode,
)
from forkenv.kit.output import only_ours_on_stdout, report


def configure(parser: argparse.ArgumentParser) -> None:
    add_episode_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    add_agent_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    with only_ours_on_stdout():
        env, seed = open_episode(arguments)
        with env:
            agent = load_agent(env, *agent_from(arguments))
            env.reset(seed)
            result = play(env, agent)
    return report(result, env.run_dir, arguments.json)
