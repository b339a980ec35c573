"""Restore a step of a run, prove it, and let an agent go on. This runs the run's manifest."""

from __future__ import annotations

import argparse

import attrs

from forkenv.engine.agent_loading import load_agent
from forkenv.engine.agents import play
from forkenv.engine.run import load_run
from forkenv.kit.arguments import (
    add_agent_arguments,
    add_restore_arguments,
    agent_from,
    branch_folder,
    overrides_from,
)
from forkenv.kit.output import only_ours_on_stdout, report


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--step", type=int, metavar="N", help="default: the last")
    where.add_argument("--fraction", type=float, metavar="F", help="this far through, from 0 to 1")
    where.add_argument("--before", metavar="TYPE", help="before the first action of this type")
    parser.add_argument("--history", action="store_true", help="give the agent the earlier turns")
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")
    add_restore_arguments(parser)
    add_agent_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    parent, step = load_run(arguments.run), arguments.step
    if arguments.fraction is not None or arguments.before is not None:
        step = parent.pause(fraction=arguments.fraction, before=arguments.before).step
    history = parent.history(step) if arguments.history else []
    with only_ours_on_stdout():
        env, checkpoint = parent.prepare(
            step,
            out=arguments.out or branch_folder(parent),
            condition=arguments.condition or parent.condition,
            overrides=overrides_from(arguments),
            fast_io=True,
            record=True,
            manifest_dir=arguments.manifest_dir,
            allow_changed_inputs=arguments.allow_changed_inputs,
        )
        with env:
            agent = load_agent(env, *agent_from(arguments))
            env.restore(checkpoint, allow_changed_pixels=arguments.allow_changed_pixels)
            result = play(env, agent, history=history)
    assert env.proof
    if not arguments.json:
        print(f"restored, {attrs.evolve(env.proof, not_covered=())}")
        if env.proof.not_covered:
            print(f"  not covered: {', '.join(env.proof.not_covered)}")
    proof = attrs.asdict(env.proof) | {"level": env.proof.level}
    return report(result, env.run_dir, arguments.json, proof=proof)
