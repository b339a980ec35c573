"""The gvisor machine on Gitea in Chromium, and on LibreOffice Calc on x11.

Both run on this computer's programs, so that the local machine can do the same work. Gitea comes
from conda-forge through micromamba, unless it is on the PATH. On Gitea the episode signs in, makes
a repository, and then opens one issue after another. On Calc it fills one cell after another and
saves nothing. Every step settles, as the commands' steps do.

The peer of a restore is `runsc restore` on runsc's own uncompressed files, timed until the guest
answers. Ours starts from a run's compressed pages, in a process that has none of them unpacked,
and ends with the proof. A restored program is slow at first, so a second row gives the peer the
first look at the world too. The peer of a late resume is a replay on the local machine, which is
not verified, since it could not be.

Recording the long episodes takes most of the time. With KEEP=DIR they are kept there, and reused.
ONLY=gitea or ONLY=calc picks one application, and STEPS=N another length.
"""

import contextlib
import itertools
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import zstandard

from forkenv import from_config, load_run
from forkenv.kit import Channel, Peer, Scratch, cache_dir
from forkenv_gvisor.checkpoints.packs import PAGE
from forkenv_gvisor.checkpoints.raw import KERNEL, RawCheckpoint
from support import ROOT, descendants
from support.bench import Report, timed

STEPS = int(os.environ.get("STEPS", 300))
ROUNDS = 5
SHORT = 18
THINKING_S = 3
INSIDE = {"type": "gvisor"}


class Gitea:
    name = "Gitea"
    manifest = ROOT / "tests/benchmarks/gitea/task.toml"

    def __init__(self):
        prefix = cache_dir("benchmarks") / "gitea"
        program = Path(shutil.which("gitea") or prefix / "bin/gitea")
        if not program.exists():
            words = ["micromamba", "create", "-qy", "--no-deps", "-p", prefix, "-c", "conda-forge"]
            subprocess.run([*words, "gitea=1.25"], check=True)
        self.options = {"server": {"run": f"PATH={program.parent}:$PATH sh start.sh"}}
        self.machine = INSIDE | {"mounts": [{"source": program, "target": str(program)}]}

    def actions(self, env):
        yield from env.task.actions
        for number in itertools.count(1):
            yield {"type": "goto", "url": "/dev/handbook/issues/new"}
            yield {"type": "fill", "selector": "#issue_title", "text": f"Chapter {number}"}
            yield {"type": "click_element", "selector": "#new-issue button.primary"}


class Calc:
    name = "Calc"
    manifest = ROOT / "tests/support/applications/calc.toml"

    def __init__(self):
        self.options, self.machine = {}, INSIDE

    def actions(self, env):
        yield from env.task.actions[:2]
        for number in itertools.count(1):
            yield {"type": "type", "text": f"item {number}\t"}
            yield {"type": "type", "text": f"={number}*7\n"}


def make(app, inside, **arguments):
    where = {"machine": app.machine, "restore": "native"} if inside else {"restore": "replay"}
    environment = {"options": app.options, **where, **arguments.pop("environment", {})}
    overrides = {"environment": environment}
    return from_config(app.manifest, overrides=overrides, fast_io=True, **arguments)


def step_times(app, env, count, thinking_s=0):
    env.reset(0)
    times = []
    for action in itertools.islice(app.actions(env), count):
        time.sleep(thinking_s)
        started = time.perf_counter()
        info = env.step(action, settle=True)[3]
        times.append(time.perf_counter() - started)
        assert info["action_result"]["ok"], info
    return times


def long_run(app, folder):
    if not (folder / "result.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        with make(app, True, out=folder, record=True) as env:
            step_times(app, env, STEPS)
    return load_run(folder)


def resume_s(run, step):
    started = time.perf_counter()
    env, _ = run.resume(step, record=False)
    took = time.perf_counter() - started
    with env:
        assert (env.proof.level, env.proof.ignored) == ("verified", ()), env.proof
    return took


def restore_times(run, step):
    """Seconds for `env.restore`, for runsc alone on the same checkpoint and mounts, and for the
    first observation and state after that.
    """
    env, point = run.prepare(step, record=False)
    with env:
        ours = timed(lambda: env.restore(point))
        assert env.proof.level == "verified"
        sandbox = env.world.host._guest.sandbox
        saved = point._point.source.saved.folder.path
        raw = RawCheckpoint(Scratch())
        raw.unpack(saved, None)
        sandbox.stop()

        started = time.perf_counter()
        verb = ["restore", f"--image-path={raw.path}"]
        running = sandbox._launch(sandbox._environment, verb)
        running.wait_until_created()
        running.go_on()
        lanes = running.lanes
        guest = Peer(Channel(lanes.calls.fileno()))
        guest.call("release", False, True)
        answered = time.perf_counter()
        guest.call("hook", "observe", {"modalities": env.world.plan.observe})
        guest.call("hook", "state", {})
        return ours, answered - started, time.perf_counter() - answered


def median_ratio(pairs):
    ours, peer = (statistics.median(side) for side in zip(*pairs, strict=True))
    return statistics.median(a / b for a, b in pairs), f"{ours:.2f} s vs {peer:.2f} s"


def restores(report, run):
    middle = min(20, STEPS)
    times = [restore_times(run, middle) for _ in range(ROUNDS)]
    pairs = [(ours, bare) for ours, bare, _ in times]
    report.add("A verified restore, over a bare runsc restore", *median_ratio(pairs), at_most=1.5)
    pairs = [(ours, bare + look) for ours, bare, look in times]
    report.add("The same, over that and a first look", *median_ratio(pairs))
    pairs = [(resume_s(run, STEPS), resume_s(run, 3)) for _ in range(ROUNDS)]
    report.add(f"Resuming step {STEPS}, over step 3", *median_ratio(pairs), at_most=1.3)
    return statistics.median(late for late, _ in pairs)


def disk(report, run):
    def whole_bytes(step):
        folder = run.path / f"checkpoints/step_{step:05d}"
        table, kernel = (folder / name for name in ("pages.table", f"{KERNEL}.zst"))
        pages = len(zstandard.decompress(table.read_bytes())) // 4
        return pages * PAGE + len(zstandard.decompress(kernel.read_bytes()))

    def size(files):
        return sum(file.stat().st_size for file in files if file.is_file())

    first = run.prepare(0, record=False)[1]
    first_bytes = size(first._point.source.saved.folder.path.rglob("*"))
    each = (size((run.path / "checkpoints").rglob("*")) - first_bytes) / STEPS
    whole = statistics.mean(map(whole_bytes, range(1, STEPS + 1)))
    detail = f"{each / 1e6:.1f} MB of {whole / 1e6:.0f} MB; the first takes {first_bytes / 1e6:.0f}"
    report.add("Disk for each further step, % of a whole", 100 * each / whole, detail, at_most=3)


def resets(report, app):
    def first_reset_s(inside):
        with make(app, inside, record=False) as env:
            return timed(lambda: env.reset(0))

    first_reset_s(inside=True)
    pairs = [(first_reset_s(inside=False), first_reset_s(inside=True)) for _ in range(3)]
    report.add("A warm reset, times faster than a cold local", *median_ratio(pairs), at_least=2)


def steps(report, app, folder):
    def mean_s(inside, thinking_s=0, **arguments):
        with make(app, inside, out=tempfile.mkdtemp(dir=folder), record=True, **arguments) as env:
            return statistics.mean(step_times(app, env, SHORT, thinking_s))

    unsaved = {"environment": {"checkpoint_every": 10_000}}
    inside, outside = mean_s(True, 1, **unsaved), mean_s(False, 1)
    report.add("A settled step inside, over outside", *median_ratio([(inside, outside)]), at_most=2)
    saving, not_saving = mean_s(True, THINKING_S), mean_s(True, THINKING_S, **unsaved)
    added = 100 * (saving / not_saving - 1)
    detail = f"{saving:.2f} s vs {not_saving:.2f} s"
    report.add(f"% that saving adds, with {THINKING_S} s of thought", added, detail, at_most=10)
    report.add("Seconds a step, saving, with no thought", mean_s(True))


def replay(report, app, resume_late_s):
    with make(app, False, record=False) as env:
        step_times(app, env, STEPS)
        point = env.checkpoint()
        replay_s = timed(lambda: env.restore(point, verify=False))
    figures = median_ratio([(replay_s, resume_late_s)])
    report.add(f"Resuming step {STEPS}, times faster than replay", *figures, at_least=10)


def sandboxes_mb():
    """Their processes' own memory, and the file in which each keeps its programs' memory."""
    total = 0
    for process in descendants():
        with contextlib.suppress(psutil.Error):
            if process.cmdline()[:1] in (["runsc-sandbox"], ["runsc-gofer"]):
                memory = process.memory_info()
                total += memory.rss - memory.shared
                for link in Path(f"/proc/{process.pid}/fd").iterdir():
                    with contextlib.suppress(FileNotFoundError):
                        if "runsc-memory" in os.readlink(link):
                            total += link.stat().st_blocks * 512
    return total / 1e6


def forks(report, app):
    with make(app, True, record=False) as env:
        step_times(app, env, 8)
        seconds = {}
        for count in (1, 4, 16):
            with contextlib.ExitStack() as stack:
                before, started = sandboxes_mb(), time.perf_counter()
                made = [stack.enter_context(fork) for fork in env.fork(count)]
                seconds[count] = time.perf_counter() - started
                for fork in made:
                    fork.step(next(itertools.islice(app.actions(fork), 8, None)), settle=True)
                detail = f"each after a step of its own; made in {seconds[count]:.1f} s"
                report.add(f"MB for {count} forks", sandboxes_mb() - before, detail)
    report.add("env.fork(4), over env.fork(1)", seconds[4] / seconds[1], at_most=2.5)


def main():
    with tempfile.TemporaryDirectory() as folder:
        kept = Path(os.environ.get("KEEP", folder))
        for kind in (Gitea, Calc):
            if os.environ.get("ONLY", kind.name).lower() != kind.name.lower():
                continue
            app, report = kind(), Report(f"gvisor, on {kind.name}")
            run = long_run(app, kept / f"{app.name}-{STEPS}")
            disk(report, run)
            resume_late_s = restores(report, run)
            resets(report, app)
            steps(report, app, folder)
            forks(report, app)
            if kind is Gitea:
                replay(report, app, resume_late_s)
            report.print()


if __name__ == "__main__":
    main()
