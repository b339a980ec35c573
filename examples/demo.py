"""Run a task, fork it at a middle step, hand it off, and write a page that shows it all."""

import time
from pathlib import Path

from forkenv import from_config, load_run, play
from forkenv_viewer import write_page

NOTES = Path(__file__).parent / "memory/notes.toml"
OUT = Path("runs", time.strftime("demo-%Y%m%d-%H%M%S"))


def outcome(result):
    return f"{'passed' if result.passed else 'failed'} at step {result.steps}"


with from_config(NOTES, out=OUT) as env:
    print(f"Task: {env.instruction}\n")
    env.reset(env.task.seed)
    for action in env.task.actions[:2]:
        env.step(action)
    left, right = env.fork(2)
    print(f"1. Ran the scripted agent, which {outcome(play(env))}.")

with left, right:
    print(f"2. Forked it at step 2. Proof, {left.proof}.")
    print(f"   The fork with the scripted agent {outcome(play(left))}.")
    print(f"   The fork with the random agent {outcome(play(right, 'random'))}.")

wandered = load_run(right.run_dir)
env, _ = wandered.resume(step=3, out=OUT / "branches/hand-off")
with env:
    print(f"3. Handed the random agent's run off at step 3. Proof, {env.proof}.")
    select_draft = [{"type": "click", "x": 200, "y": 96}, {"type": "key", "keys": "ctrl+a"}]
    for actions in [select_draft, *env.task.actions[1:]]:
        env.step(actions, notes={"agent": "successor"})
    print(f"   Its successor {outcome(env.finish())}.")

print(f"\nOpen this page to see all four runs:\n{write_page(OUT)}")
