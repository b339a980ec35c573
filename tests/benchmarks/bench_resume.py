"""What a resume costs at an early, a middle and a late step, and what forks cost, on each driver.

All run on the local machine; bench_gvisor.py has the sandbox. Each episode repeats a few settled
actions. A resume is `run.resume(step)` with its proof, the median of three. Forks are made at step
3, and `env.fork` is the whole call: the checkpoint, the restores and their proofs.
"""

import itertools
import os
import statistics
import tempfile
import time

from forkenv import from_config, load_run
from support import EXAMPLES, vm
from support.bench import Report, ms
from support.desktops import APPLICATIONS
from support.modal_service import modal_standin

STEPS = 3, 20, 60
ROUNDS = 3
TYPING = [{"type": "type", "text": "a"}]
WORLDS = {
    "memory-computer": (
        EXAMPLES / "memory/notes.toml",
        None,
        [{"type": "click", "x": 90, "y": 138}],
    ),
    "cadenza": (
        EXAMPLES / "robot",
        "round-the-wall",
        [{"type": "turn_left", "rotation_rad": 0.5}],
    ),
    "playwright": (
        EXAMPLES / "shop",
        None,
        [{"type": "click_element", "selector": "#product-4 button"}],
    ),
    "x11": (APPLICATIONS / "editor.toml", None, TYPING),
    "qemu": (vm.EXAMPLE, "note", TYPING),
    "modal": (EXAMPLES / "modal", None, TYPING),
}


def fork_s(env, count):
    started = time.perf_counter()
    forks = env.fork(count)
    took = time.perf_counter() - started
    for fork in forks:
        fork.close()
    return took


def resume_s(run, step):
    times = []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        env, _ = run.resume(step, record=False)
        times.append(time.perf_counter() - started)
        with env:
            proof = env.proof
    return statistics.median(times), f"{proof.level}, {proof.replayed} steps replayed"


def measure(report, driver):
    manifest, task, actions = WORLDS[driver]
    overrides = {"task": {"max_steps": None}}
    if driver == "qemu":
        vm.desktop_image()
        overrides["environment"] = {"options": {"build": vm.BUILD}}
    with from_config(manifest, task, overrides, out=driver) as env:
        env.reset(0)
        for action in itertools.islice(itertools.cycle(actions), STEPS[-1]):
            env.step(action)
            if env.step_count == STEPS[0]:
                pairs = [(fork_s(env, 4), fork_s(env, 1)) for _ in range(ROUNDS)]
    ratio = statistics.median(four / one for four, one in pairs)
    medians = map(statistics.median, zip(*pairs, strict=True))
    report.add(f"{driver}: env.fork(4) / env.fork(1)", ratio, ms(*medians), at_most=2.5)
    for step in STEPS:
        report.add(f"{driver}: resuming step {step}, s", *resume_s(load_run(driver), step))


def main():
    report = Report("Resuming and forking")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for driver in os.environ.get("ONLY", " ".join(WORLDS)).split():
            if driver == "modal":
                with modal_standin(metered=False):
                    measure(report, driver)
            else:
                measure(report, driver)
    report.print()


if __name__ == "__main__":
    main()
