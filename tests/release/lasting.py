"""Record real programs many times, and resume every step of each, with nothing declared volatile.

Each recording starts on a date in the past. One resume of each, at another step each time, runs on
to the end, so a program that a restore has harmed fails the task.
The exit status is 1 if any resume failed.
"""

import argparse
import collections
import subprocess
import sys
import tempfile
from pathlib import Path

from forkenv import ForkenvError, from_config, load_run, play
from forkenv.kit import positive, table

WORLDS = {path.stem: path for path in sorted(Path(__file__).with_suffix("").glob("*.toml"))}
PACKAGES = "chromium-headless-shell curl fonts-liberation gimp jwm nodejs postgresql python3-venv"
PACKAGES += " x11-xkb-utils xkb-data xvfb"
INSTALL = "python3 -m venv /srv/jupyter && /srv/jupyter/bin/pip install 'jupyterlab==4.*'"


def build_image(folder):
    (script := folder / "install.sh").write_text(INSTALL)
    packages = [f"--package={name}" for name in PACKAGES.split()]
    build = [sys.executable, "-m", "forkenv", "image", "build", "lasting", f"--run={script}"]
    subprocess.run([*build, *packages], check=True)


def one_round(manifest, number, folder):
    """What came of each step's resume."""
    machine = {"start_time": "2025-03-01T09:00:00Z"}
    with from_config(manifest, overrides={"environment": {"machine": machine}}, out=folder) as env:
        env.reset(0)
        if not play(env).passed:
            yield "the recording itself failed its task"
            return
    run = load_run(env.run_dir)
    for step in run.steps:
        try:
            with run.resume(step.number, record=False)[0] as env:
                runs_on = step.number == number % (len(run.steps) - 1)
                proof, passed = env.proof, not runs_on or play(env).passed
        except ForkenvError as error:
            print(f"{manifest.stem}, round {number}: {error}", file=sys.stderr)
            yield type(error).__name__
        else:
            yield proof.level + ", in part" * bool(proof.ignored) + ", then failed" * (not passed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", help=", ".join(WORLDS))
    parser.add_argument("--rounds", type=positive(int), default=10)
    arguments, outcomes = parser.parse_args(), collections.Counter()
    with tempfile.TemporaryDirectory() as folder:
        build_image(Path(folder))
    for name in arguments.worlds or WORLDS:
        for number in range(arguments.rounds):
            with tempfile.TemporaryDirectory() as folder:
                found = list(one_round(WORLDS[name], number, folder))
            print(name, number, *found, file=sys.stderr)
            outcomes.update((name, outcome) for outcome in found)
    print(table([("world", "resume", "steps"), *((*key, str(n)) for key, n in outcomes.items())]))
    return any(outcome != "verified" for _, outcome in outcomes)


if __name__ == "__main__":
    sys.exit(main())
