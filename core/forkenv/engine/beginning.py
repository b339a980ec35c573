"""What an episode begins with: its seed and task, and what each agent is told."""

from __future__ import annotations

import attrs

from forkenv.contract.records import Beginning
from forkenv.engine.interventions import Interventions
from forkenv.planning.plan import Plan
from forkenv.record.layout import FORMAT
from forkenv.restore.point import RestorePoint


def beginning_of(plan: Plan, seed: int, point: RestorePoint | None) -> Beginning:
    """Without a `point`, the instruction is known only after the reset."""
    if point:
        return attrs.evolve(point.beginning, task=plan.manifest.task, condition=plan.condition)
    return Beginning(
        task=plan.manifest.task,
        seed=seed,
        step=0,
        instruction="",
        true_instruction="",
        condition=plan.condition,
        origin=None,
        proof=None,
        run_format=FORMAT,
    )


def instructed(
    beginning: Beginning, true_instruction: str, plan: Plan, interventions: Interventions
) -> Beginning:
    return attrs.evolve(
        beginning,
        instruction=interventions.on_prompt(true_instruction),
        true_instruction=true_instruction,
        actor_instructions={
            actor.name: interventions.on_prompt(
                f"{true_instruction}\n\n{actor.instruction}".strip(), actor.name
            )
            for actor in plan.manifest.actors
        },
    )
