"""Records every example with each earlier release, and resumes every step with this one.

`make old-runs` runs this file. It installs those releases, and builds their images.
"""

import collections
import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from forkenv import ForkenvError, load_run
from support import ROOT
from support.loopback import has_only_loopback
from support.modal_service import modal_standin

# The OSWorld and Gym Anything examples are left out: their runs could only ever be inspected.
EXAMPLES = [
    *(f"examples/memory/{name}.toml" for name in ("market", "notes", "signup")),
    *(f"examples/desktop --task {name}" for name in ("greeting", "rename")),
    "examples/modal",
    *(f"examples/robot --task {n}" for n in ("round-the-wall", "through-the-door", "under-and-up")),
    "examples/shop",
    "examples/shop --condition false-bargain",
    *(f"examples/vm --task {name}" for name in ("edit", "note")),
    *(f"contrib_drivers/gymnasium/examples/{n}.toml" for n in ("ant", "cartpole", "frozenlake")),
    "contrib_drivers/http/example/task.toml",
    "contrib_drivers/miniwob/examples/login-user.toml",
]
IN_SANDBOXES = [
    "examples/apps/gitea --task close-with-comment",
    "examples/sandbox/chat/task.toml",
    "contrib_drivers/terminal/examples/edit.toml",
]
RELEASES = {"fb3f3a9": EXAMPLES, "b0fda41": EXAMPLES + IN_SANDBOXES}
# It exposes no state, so the release that recorded it proves no more than its screen either.
WITHOUT_STATE = ["examples/vm --task note"]


def install(commit, folder):
    subprocess.run(["git", "clone", "--quiet", ROOT, folder], check=True)
    uv = Path(sys.executable).with_name("uv")
    subprocess.run(["git", "checkout", "--quiet", commit], cwd=folder, check=True)
    contrib = [
        f"--editable={one.parent}" for one in folder.glob("contrib_drivers/*/pyproject.toml")
    ]
    for words in (
        [uv, "venv", "--quiet", "--python", sys.executable],
        [uv, "pip", "install", "--quiet", "--editable=.[all]", "gymnasium[mujoco]", *contrib],
        [".venv/bin/forkenv", "qemu", "build-image"],
        [".venv/bin/forkenv", "run", "examples/robot", "--task", "under-and-up"],  # Its downloads.
    ):
        subprocess.run(words, cwd=folder, check=True)
    if IN_SANDBOXES[0] in RELEASES[commit]:  # Its image needs the network.
        subprocess.run(
            [".venv/bin/forkenv", "run", *IN_SANDBOXES[0].split()], cwd=folder, check=True
        )


def levels_of(example, folder):
    with tempfile.TemporaryDirectory() as out:
        words = [".venv/bin/forkenv", "run", *example.split(), "--out", f"{out}/run"]
        subprocess.run(words, cwd=folder, stdout=subprocess.DEVNULL, check=False)
        run = load_run(f"{out}/run")
        assert run.problems() == []
        for step in run.steps:
            try:
                env, _ = run.resume(step.number, record=False)
            except ForkenvError as error:
                print(f"{example}, step {step.number}: {error}", file=sys.stderr)
                yield type(error).__name__
            else:
                with env:
                    yield env.proof.level


def compare(folder, examples):
    all_hold = True
    for example in examples:
        with modal_standin() if "modal" in example else contextlib.nullcontext():
            levels = collections.Counter(levels_of(example, folder))
        print(f"{example}: {dict(levels)}", flush=True)
        expected = "screen_only" if example in WITHOUT_STATE else "verified"
        all_hold &= set(levels) == {expected}
    return all_hold


def main():
    for commit in RELEASES:
        with tempfile.TemporaryDirectory() as name:
            os.environ["XDG_CACHE_HOME"] = f"{name}/cache"
            install(commit, Path(name, "release"))
            # Modal's SDK must find nothing but its stand-in.
            only_loopback = ["bwrap", "--dev-bind", "/", "/", "--unshare-net"]
            subprocess.run(
                [*only_loopback, sys.executable, __file__, f"{name}/release", *RELEASES[commit]],
                check=True,
            )


if __name__ == "__main__":
    if sys.argv[1:]:
        assert has_only_loopback()
        sys.exit(not compare(sys.argv[1], sys.argv[2:]))
    main()
