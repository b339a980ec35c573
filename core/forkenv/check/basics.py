"""Checks of wiring, observations, resets and the task. Each returns what it established."""

from __future__ import annotations

import attrs

from forkenv.builtin.agents import Scripted
from forkenv.check.lab import Lab, deep_copy, frozen
from forkenv.check.report import Skip
from forkenv.contract.records import Snapshot
from forkenv.contract.task import Table
from forkenv.engine.agents import play
from forkenv.engine.opening import new_env
from forkenv.planning.capabilities import find_capability
from forkenv.planning.driver import wiring_faults
from forkenv.planning.profile import declared_capabilities, driver_class, driver_factory
from forkenv.proof.comparison import Comparison

_IDLE: dict[str, tuple[Table, ...]] = {
    "doing nothing": (),
    "only saying that it is done": ({"type": "done", "answer": ""},),
}


def wiring(lab: Lab) -> str:
    faults = wiring_faults(driver_class(lab.document, lab.manifest.environment.driver))
    if faults:
        raise AssertionError(
            f"expected every hook to be reachable; saw: {' '.join(faults.values())}"
        )
    return "every hook is marked, and takes known parameters"


def capability_hooks(lab: Lab) -> str:
    driver = driver_factory(lab.document, lab.manifest.environment.driver)()
    return ", ".join(sorted(declared_capabilities(driver)))


def requirements(lab: Lab) -> str:
    return f'restore = "{lab.plan.restore}", observing {", ".join(lab.plan.observe) or "nothing"}'


def plays(lab: Lab) -> str:
    with lab.world() as world:
        lab.length = max(step for step, _, _ in lab.walk(world))
    return f"a reset and {lab.length} steps"


def probe(lab: Lab, capability: str) -> str:
    with lab.world() as world:
        find_capability(capability).probe(world)
    return ""


def observation_types(lab: Lab) -> str:
    return f"at {len(lab.reference)} steps"


def state_readable(lab: Lab) -> str:
    for step, seen in enumerate(lab.reference):
        if seen.snapshot.state is None:
            raise Skip("there is no state")
        state = Snapshot({}, seen.snapshot.state)
        if unreadable := Comparison.of(state, state, ()).unreadable:
            failures = "; ".join(f"{path}: {why}" for path, why in unreadable.items())
            raise AssertionError(
                f"expected all of the state to be read; saw, at step {step}, {failures}"
            )
    return f"at {len(lab.reference)} steps"


def observation_pure(lab: Lab) -> str:
    with lab.world() as world:
        for step, _, settling in lab.walk(world):
            before = world.snapshot_with({}, settling)
            seen = frozen(attrs.evolve(before, observation=world.observe()))
            lab.match(world, seen, f"on observing step {step} again")
    return "observing twice gives the same, and leaves the state alone"


def observation_stable(lab: Lab) -> str:
    with lab.world() as world:
        kept = []
        for step, _, _ in lab.walk(world):
            seen = world.observe()
            kept.append((step, seen, deep_copy(seen)))
        for step, returned, copied in kept:
            change = Comparison.of(Snapshot(copied, None), Snapshot(returned, None), ())
            if change.differs:
                raise AssertionError(
                    f"expected step {step}'s observation to stay as returned; saw {change}"
                )
    return "no later step changed one"


def same_seed(lab: Lab) -> str:
    lab.need_determinism()
    with lab.world() as world:
        when = f"in a second instance with seed {lab.seed}"
        lab.match(world, lab.reference[0].snapshot, f"{when}, at the start")
        lab.follow(world, lab.reference, 0, when)
    return "the same start, and the same steps from there"


def observation_optional(lab: Lab) -> str:
    lab.need_determinism()
    with lab.world() as world:
        list(lab.walk(world))
        lab.match(world, lab.reference[-1].snapshot, "after playing without observing")
    return "an unobserved episode ends as an observed one does"


def clean_reset(lab: Lab) -> str:
    lab.need_determinism()
    with lab.world() as world:
        list(lab.walk(world))
        lab.reset(world)
        lab.match(world, lab.reference[0].snapshot, "after a second reset")
        lab.follow(world, lab.reference, 0, "in a second episode")
    return "the second episode is the first again"


def instances_independent(lab: Lab) -> str:
    lab.need_actions()
    if lab.plan.inspect_only and lab.plan.side_effects:
        raise Skip(f"the world is outside the driver: {lab.plan.side_effects}")
    with lab.world() as idle:
        start = frozen(idle.snapshot(idle.wait_for_rest()))
        with lab.world() as busy:
            list(lab.walk(busy))
            lab.match(idle, start, "in one instance, after another played")
            end = frozen(busy.snapshot(busy.wait_for_rest()))
            lab.reset(idle)
            lab.match(busy, end, "in one instance, after another was reset")
            if lab.plan.ever_replays and not lab.plan.inspect_only:
                # Shared hidden state, such as a global random generator, shows only in lockstep.
                lab.reset(busy)
                for (step, _, _), _ in zip(lab.walk(idle), lab.walk(busy), strict=False):
                    for world in (idle, busy):
                        when = f"with two instances taking turns, at step {step}"
                        lab.match(world, lab.reference[step].snapshot, when)
    return "two instances share nothing"


def task_solved(lab: Lab) -> str:
    """Also records the run that another process resumes."""
    plan = lab.plan if lab.request.restore_points else attrs.evolve(lab.plan, checkpoint_every=1)
    with new_env(plan, True, lab.run_dir, True) as env:
        result = play(env, Scripted())
    lab.need_actions()
    if result.passed is None:
        raise Skip("the task has no verifier")
    if failed := [f"{c['name']}: {c['detail']}" for c in result.checks if not c["passed"]]:
        raise AssertionError(
            f"expected task.actions to pass with seed {lab.seed}; saw the episode end"
            f" ({result.reason}) at step {result.steps} with {'; '.join(failed)}"
        )
    return f"reward {result.reward:g} at step {result.steps}"


def task_not_trivial(lab: Lab) -> str:
    if not lab.manifest.task.verify:
        raise Skip("the task has no verifier")
    with new_env(lab.plan, True, None, False) as env:
        for what, actions in _IDLE.items():
            env.reset(lab.seed)
            if play(env, Scripted(actions=actions)).passed:
                raise AssertionError(f"expected {what} to fail; saw every verifier pass")
    return "doing nothing fails"
