"""Train SmolLM2-135M with TRL's GRPO, in groups that start from one saved step. See `make train`.

A prompt is what the agent saw at one step of a recorded run. The model proposes eight next actions.
Each is played in its own restored copy of that step, a known solver finishes the episode, and the
task's verifier gives the reward. So the replies of a group differ in that one decision alone.
"""

import argparse
import json
import re
import statistics
from pathlib import Path

from datasets import Dataset
from trl import GRPOConfig, GRPOTrainer

from forkenv import from_config, load_run, play

TASK = Path(__file__).with_name("stall.toml")
COMMANDS = {item: {"type": "pack", "item": item} for item in ("apple", "pear", "plum")}
COMMANDS["send"] = {"type": "send"}
GROUP = 8
HOW = " Answer with one word: the fruit to pack, or send."
# GRPO learns from the differences within a group, so the model must succeed now and then at first.
EXAMPLE = [
    {"role": "user", "content": "The order is one plum. The box holds nothing."},
    {"role": "assistant", "content": "plum"},
    {"role": "user", "content": "The order is one plum. The box holds plum."},
    {"role": "assistant", "content": "send"},
]


def solver(observation):
    seen = observation["structured"]
    return COMMANDS[seen["order"] if seen["box"] == "nothing" else "send"]


def saved_steps(out, seeds):
    """Record a run for each seed, and make a row of every step at which there is a choice."""
    for seed in seeds:
        with from_config(TASK, out=out / f"seed-{seed}") as env:
            env.reset(seed)
            play(env, solver)
        run = load_run(env.run_dir)
        for step in run.steps[:-1]:
            turn = {"role": "user", "content": step.shown["text"]}
            prompt = [{"role": "system", "content": run.instruction + HOW}, *EXAMPLE, turn]
            yield {"prompt": prompt, "run": str(run.path), "step": step.number}


def reward_of(reply, run, step):
    command = re.search("|".join(COMMANDS), reply.lower())
    if command is None:
        return 0.0
    env, _ = load_run(run).resume(step, record=False)
    with env:
        env.step(COMMANDS[command[0]])
        return play(env, solver).reward


def verified_reward(completions, run, step, **_):
    replies = [completion[0]["content"] for completion in completions]
    return list(map(reward_of, replies, run, step))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=30, help="updates, of two groups each")
    parser.add_argument("--out", type=Path, default=Path("runs/grpo"), help="a new folder")
    arguments = parser.parse_args()
    config = GRPOConfig(
        output_dir=str(arguments.out),
        max_steps=arguments.steps,
        num_generations=GROUP,
        # Each update sees both steps of one run. With one alone, the model learns to always send.
        per_device_train_batch_size=2 * GROUP,
        shuffle_dataset=False,
        max_completion_length=3,
        learning_rate=5e-6,
        model_init_kwargs={"dtype": "float32"},
        bf16=False,
        gradient_checkpointing=False,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
    )
    trainer = GRPOTrainer(
        model="HuggingFaceTB/SmolLM2-135M-Instruct",
        reward_funcs=verified_reward,
        args=config,
        train_dataset=Dataset.from_list(list(saved_steps(arguments.out / "saved", range(12)))),
    )
    trainer.train()
    trainer.save_model(str(arguments.out / "model"))

    rewards = [entry["reward"] for entry in trainer.state.log_history if "reward" in entry]
    (arguments.out / "rewards.json").write_text(json.dumps(rewards))
    for first in range(0, len(rewards), 5):
        some = rewards[first : first + 5]
        print(f"updates {first + 1} to {first + len(some)}: reward {statistics.fmean(some):.2f}")


if __name__ == "__main__":
    main()
