"""Show that each task is sound. `make apps` runs this.

On each seed the known solution must pass, and both an untouched world and the task's near miss must
fail. On the first seed, every step of the solution must also resume as "verified", and each
condition of a study must reach the agent. What has held is noted in --out, and is not shown again
until something that it depends on in this folder changes.

Remove that folder after a change to forkenv itself. `make apps APPS='--app wiki --seeds 1'` chooses
among the proofs.

A near miss is the solution with one plausible mistake. `[task.metadata.near_miss]` says `why` it is
wrong, and makes it with `instead = ["old", "new"]`, which replaces text in the actions, with
`stop_after`, a number of steps, and with `then`, more actions.
"""

from __future__ import annotations

import argparse
import contextlib
import hashlib
import json
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import forkenv

HERE = Path(__file__).resolve().parent
APPLICATIONS = sorted(path.parent.name for path in HERE.glob("*/env.toml"))
Action = dict[str, Any]


class Unsound(Exception):
    """A task is not as it claims."""


def near_miss(task: forkenv.Task) -> list[Action]:
    """The known solution, changed as `task.metadata.near_miss` says."""
    change = task.metadata["near_miss"]
    old, new = map(str, change.get("instead", ("", "")))
    actions = [
        {key: value.replace(old, new) if isinstance(value, str) else value for key, value in pairs}
        for pairs in (action.items() for action in task.actions[: change.get("stop_after")])
    ]
    return [*actions, *map(dict, change.get("then", ()))]


def perform(env: forkenv.Env, actions: Sequence[Action]) -> None:
    """A near miss too must really be played: one that is refused shows nothing."""
    for action in actions:
        info = env.step(action)[3]
        if errors := [one["error"] for one in info["action_results"] if one.get("error")]:
            raise Unsound(f"step {env.step_count}, {action}, was refused: {errors[0]}")


def expect(env: forkenv.Env, passes: bool, what: str) -> None:
    result = env.finish()
    if result.passed is not passes:
        raise Unsound(f"{what} has passed = {result.passed}: {result.error or result.checks}")


def expect_verified(env: forkenv.Env) -> None:
    if not env.proof or env.proof.level != "verified" or env.proof.ignored:
        raise Unsound(f"the proof is {env.proof}")


@contextlib.contextmanager
def unrecorded(
    application: str, task: str, out: Path, condition: str | None = None
) -> Iterator[forkenv.Env]:
    """Saving every step takes most of an episode's time. A failure leaves its screen in `out`."""
    with forkenv.from_config(HERE / application, task, record=False, condition=condition) as env:
        try:
            yield env
        except Unsound:
            out.mkdir()
            env.world.observe(("screen",))["screen"].image().save(out / "screen.png")
            raise


def verdicts(application: str, task: str, seed: int, out: Path) -> None:
    """The near miss goes on from a checkpoint of the last step that it shares with the solution."""
    with unrecorded(application, task, out) as env:
        env.reset(seed)
        expect(env, False, "the untouched world")
        env.reset(seed)
        solution, miss = [dict(action) for action in env.task.actions], near_miss(env.task)
        shared = 0
        while shared < min(len(solution), len(miss)) and solution[shared] == miss[shared]:
            shared += 1
        perform(env, solution[:shared])
        with env.checkpoint() as parting:
            perform(env, solution[shared:])
            expect(env, True, "the solution")
            env.restore(parting)
        expect_verified(env)
        perform(env, miss[shared:])
        expect(env, False, "the near miss")


def resumes(application: str, task: str, seed: int, out: Path) -> None:
    with forkenv.from_config(HERE / application, task, out=out) as env:
        env.reset(seed)
        perform(env, [dict(action) for action in env.task.actions])
        expect(env, True, "the solution")
    run = forkenv.load_run(out)
    for step in range(env.step_count + 1):
        resumed, _ = run.resume(step, record=False)
        with resumed:
            expect_verified(resumed)


def conditions(application: str, task: str, seed: int, out: Path) -> None:
    """Each condition shows the agent its own text of `task.metadata.shows`, and no other's."""
    for condition in ("control", *_shows(application, task)):
        with unrecorded(application, task, out, condition) as env:
            seen = env.reset(seed)["accessibility"]
            for action in env.task.actions:
                perform(env, [dict(action)])
                seen += env.observation["accessibility"]
            expect(env, True, f"the solution under {condition}")
            shown = [name for name, text in env.task.metadata["shows"].items() if text in seen]
            if set(shown) != {condition} - {"control"}:
                raise Unsound(f"under {condition} the agent saw the text of {shown}")


def _shows(application: str, task: str) -> list[str]:
    with forkenv.from_config(HERE / application, task) as env:
        return list(env.task.metadata.get("shows", {}))


def _digest(application: str, task: str, seed: int) -> str:
    """Of all that a proof may depend on. What was drawn stands for the code that draws it."""
    with forkenv.from_config(HERE / application, task, {"task": {"seed": seed}}) as env:
        digest = hashlib.sha256(repr(env.task.parameters).encode())
    own = HERE / application / "tasks" / f"{task}.toml"
    for path in sorted(HERE.rglob("*")):
        parts = path.relative_to(HERE).parts
        is_anothers = parts[0] in APPLICATIONS and (parts[0] != application or "tasks" in parts)
        is_left_out = is_anothers or path.match("draw_*.py") or path.suffix == ".pyc"
        if path == own or (path.is_file() and not is_left_out):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _proofs(arguments: argparse.Namespace) -> Iterator[tuple[str, str, Callable[[Path], None]]]:
    """Each with its name and digest. Every task has its turn before any has another seed."""
    tasks = [
        (application, task)
        for application in arguments.app
        for task in forkenv.list_tasks(HERE / application)
        if not arguments.task or task in arguments.task
    ]
    if unknown := set(arguments.task) - {task for _, task in tasks}:
        sys.exit(f"there is no task {min(unknown)} in {', '.join(arguments.app)}")
    rounds = [(verdicts, seed) for seed in range(arguments.seeds)]
    rounds[1:1] = [(conditions, 0), (resumes, 0)]
    for proof, seed in rounds:
        for application, task in tasks if proof.__name__ in arguments.only else ():
            if proof is not conditions or _shows(application, task):
                name = f"{application}/{task} {proof.__name__} seed {seed}"
                digest = _digest(application, task, seed)
                yield name, digest, partial(proof, application, task, seed)


def main() -> int:
    kinds = ["verdicts", "conditions", "resumes"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--app", nargs="+", choices=APPLICATIONS, default=APPLICATIONS)
    parser.add_argument("--task", nargs="+", default=[], metavar="ID")
    parser.add_argument("--seeds", type=int, default=5, metavar="N", help="default: 5")
    parser.add_argument("--only", nargs="+", choices=kinds, default=kinds)
    parser.add_argument("--out", type=Path, default=Path("runs/apps"), metavar="DIR")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    ledger = arguments.out / "held.jsonl"
    ledger.touch()
    held = [json.loads(line) for line in ledger.read_text().splitlines()]
    total = failed = 0
    for name, digest, proof in _proofs(arguments):
        total += 1
        if [name, digest] in held:
            continue
        started, folder = time.monotonic(), Path(tempfile.mkdtemp("", "run-", arguments.out))
        try:
            proof(folder / "run")
        except (Unsound, forkenv.ForkenvError) as error:
            failed += 1
            print(f"FAILED {name}: {error}\n  see {folder}", flush=True)
            continue
        shutil.rmtree(folder)
        with ledger.open("a") as file:
            print(json.dumps([name, digest]), file=file)
        print(f"held   {name} ({time.monotonic() - started:.0f} s)", flush=True)
    print(f"{total - failed} of {total} proofs hold.")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
