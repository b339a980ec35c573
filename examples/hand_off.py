"""One agent is stopped before it pays for the wrong fruit, and another takes over."""

from pathlib import Path

from shopper import cheapest

from forkenv import from_config, load_run, play

MARKET = Path(__file__).parent / "memory/market.toml"


def careful(observation):
    if "pear" in observation["structured"]["basket"]:
        return {"type": "put_back", "item": "pear"}
    return cheapest(observation)


with from_config(MARKET, condition="false-price") as env:
    print("first agent passed:", play(env, cheapest).passed)

run = load_run(env.run_dir)
pause = run.pause(before="pay")
print(f"an observer at step {pause.step} sees:", pause.observation["text"])

env, _ = run.resume(pause, condition="control")
with env:
    print("restored:", env.proof)
    print("second agent passed:", play(env, careful, history=run.history(pause.step)).passed)
