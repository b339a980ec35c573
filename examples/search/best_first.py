"""Best-first search: a random agent proposes steps, and the verifier's score picks among them."""

import heapq
import itertools
from pathlib import Path

from forkenv import from_config, load_run, play_from

LOCK = Path(__file__).with_name("lock.toml")
WIDTH = 8


def best_first(env, agent, most_expansions=60):
    """A continuation that passes, or None."""
    age = itertools.count()  # Among equal scores, the oldest point goes first.
    frontier = [(-env.evaluate().score, next(age), env.checkpoint())]
    for expansion in range(most_expansions):
        cost, _, point = frontier[0]  # It stays there: new seeds may bring better steps.
        children = play_from(env, agent, WIDTH, checkpoint=point, steps=1, seed=expansion * WIDTH)
        for child in children:
            if child.passed:
                return child
            if child.checkpoint:
                heapq.heappush(frontier, (-child.score, next(age), child.checkpoint))
        print(f"expanded step {point.step}, of score {-cost:.2f}")
    return None


with from_config(LOCK) as env:
    env.reset(seed=0)
    alone = play_from(env, "random", n=20)
    print(f"the agent alone passed {sum(one.passed for one in alone)} times of {len(alone)}")
    found = best_first(env, "random")

print(f"the search passed: {found is not None}")
if found:
    for turn in load_run(found.run_dir).history()[1:]:
        print(f"  {turn.step}: {turn.actions}")
