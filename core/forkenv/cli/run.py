"""Play a task with an agent, verify it, and record the run."""

from __future__ import annotations

import argparse

from forkenv.agents import load_agent, play
from forkenv.cli.arguments import (
    add_agent_arguments,
    add_manifest_arguments,
    agent_options_from,
    overrides_from,
)
from forkenv.cli.output import only_ours_on_stdout, report
from forkenv.env import from_config


def configure(parser: argparse.ArgumentParser) -> None:
    add_manifest_arguments(parser)
    parser.add_argument("--task", metavar="ID", help="needed if the manifest has several")
    parser.add_argument("--condition", metavar="NAME", help="a named set of interventions")
    parser.add_argument("--seed", type=int, metavar="N", help="default: the task's")
    parser.add_argument("--out", metavar="DIR", help="the run folder; default: a new one in ./runs")
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    add_agent_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    with (
        only_ours_on_stdout(),
        from_config(
            arguments.manifest,
            arguments.task,
            overrides_from(arguments),
            fast_io=True,
            condition=arguments.condition,
            out=arguments.out,
            record=True,
        ) as env,
    ):
        agent = load_agent(env, arguments.agent, agent_options_from(arguments))
        env.reset(env.task.seed if arguments.seed is None else arguments.seed)
        result = play(env, agent)
    return report(result, env.run_dir, arguments.json)
