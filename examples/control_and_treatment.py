"""One agent and one seed, with and without a false price in what the agent is shown."""

from pathlib import Path

from shopper import cheapest

from forkenv import from_config, load_run, play

MARKET = Path(__file__).parent / "memory/market.toml"

for condition in ("control", "false-price"):
    with from_config(MARKET, condition=condition) as env:
        result = play(env, cheapest)
    step = load_run(env.run_dir).steps[1]
    true, shown = (seen["structured"]["prices"]["pear"] for seen in (step.observation, step.shown))
    print(f"{condition}: a pear costs {true} and is shown as {shown}; passed: {result.passed}")
