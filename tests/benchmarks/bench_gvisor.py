"""The gvisor machine on Gitea in Chromium, on LibreOffice Calc on x11, and on the shell driver.

All run on this computer's programs. Gitea comes from conda-forge through micromamba, unless it is
on the PATH. On Gitea the episode signs in, makes a repository, and then opens one issue after
another. On Calc it fills one cell after another. In the shell it writes one small file after
another. Every step settles, and each of our restores includes its proof.

The peers are runsc's own commands, on the same sandbox. A bare restore reads files that were never
compressed, and is timed until the guest answers. A restored program is slow at first, so the first
restore of a stored step, which starts from a run's compressed pages, is set beside a bare restore
and one look at the world. Between two restores of a checkpoint that is in use lies a pause of
THINKING_S, as an agent's turn would.

ONLY=gitea,shell picks worlds, and PARTS=restores,saves picks rows. STEPS=N is the length of the
long episode, which KEEP=DIR keeps for the next time. FORKS=N replaces the number of forks.
"""

import contextlib
import itertools
import os
import shutil
import statistics
import subprocess
import tempfile
import threading
import time
import tomllib
from pathlib import Path

import psutil

from forkenv import from_config, load_run
from forkenv.kit import Channel, Peer, cache_dir
from forkenv_gvisor.checkpoints.raw import RawCheckpoint
from forkenv_gvisor.runtime.process import SandboxProcess
from support import ROOT, descendants
from support.bench import Report, ms, timed

STEPS = int(os.environ.get("STEPS", 300))
ROUNDS = 5
SHORT = 12
THINKING_S = 2
IDLE_FORKS = 32
INSIDE = {"type": "gvisor"}
UNSAVED = {"checkpoint_every": 10_000}
TRUE = {"type": "run", "command": "true"}


class Gitea:
    name, forks, max_live = "Gitea", 64, 3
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
    name, forks, max_live = "Calc", 16, 4
    manifest = ROOT / "tests/support/applications/calc.toml"

    def __init__(self):
        # By default, the set-up would run and Calc would start anew at each reset.
        self.options, self.machine = {}, INSIDE | {"cache_start": True}
        setup = tomllib.loads(self.manifest.read_text())["task"]["setup"]
        self.task = {"setup": [step | {"cache": True} for step in setup]}

    def actions(self, env):
        yield from env.task.actions[:2]
        for number in itertools.count(1):
            yield {"type": "type", "text": f"item {number}\t"}
            yield {"type": "type", "text": f"={number}*7\n"}


class Shell:
    name, forks, max_live = "shell", 1000, 16
    manifest = ROOT / "tests/benchmarks/shell.toml"

    def __init__(self):
        self.options, self.machine = {}, INSIDE

    def actions(self, env):
        for number in itertools.count(1):
            yield {"type": "run", "command": f"seq {number} > file{number}"}


def make(app, out=None, machine=None, **environment):
    environment |= {"options": app.options, "machine": app.machine | (machine or {})}
    overrides = {"environment": {"restore": "native", **environment}}
    overrides["task"] = getattr(app, "task", {})
    out = out and tempfile.mkdtemp(dir=out)
    return from_config(app.manifest, overrides=overrides, fast_io=True, out=out, record=bool(out))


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
    kept = Path(os.environ.get("KEEP", folder), f"{app.name}-{STEPS}")
    if not kept.exists():
        with make(app, folder) as env:
            step_times(app, env, STEPS)
        shutil.move(env.run_dir, kept)
    return load_run(kept)


def sandbox_of(env):
    return env.world.host._guest.sandbox


def runsc_s(env, verb, *after_the_id):
    running = sandbox_of(env)._running
    runsc = running.environment.runsc
    words = runsc.command()
    command = [*words[words.index(runsc.path) :], *verb, running._id, *after_the_id]
    return timed(lambda: subprocess.run(command, cwd=running.folder, check=True))


def bare_restore_s(env, checkpoint):
    """Seconds for runsc alone on the same checkpoint and mounts, and for one look after that."""
    saved, raw = checkpoint._point.source.saved, RawCheckpoint()
    saved.wait()
    raw.unpack_state(saved.folder.path, None, mend_epoll=True)
    raw.unpack_pages(saved.folder.path)
    ours = sandbox_of(env)._running
    started = time.perf_counter()
    running = SandboxProcess(
        ours.environment, ["restore", f"--image-path={raw.path}"], ours._limits
    )
    running.wait_until_created()
    running.usage.pause()
    running.go_on()
    guest = Peer(Channel(running.lanes.calls.fileno()))
    guest.call("release", False, True)
    answered = time.perf_counter()
    guest.call("hook", "observe", {"modalities": env.world.plan.observe})
    guest.call("hook", "state", {})
    looked = time.perf_counter()
    running.abandon()
    return answered - started, looked - answered


def median_ratio(pairs):
    ours, peer = (statistics.median(side) for side in zip(*pairs, strict=True))
    return statistics.median(a / b for a, b in pairs), ms(ours, peer)


def after_thinking(work):
    time.sleep(THINKING_S)
    return timed(work)


def repeats(report, app, folder):
    def times_faster(env, work, checkpoint):
        work(), work()
        pairs = []
        for _ in range(ROUNDS):
            ours = after_thinking(work)
            time.sleep(THINKING_S)
            pairs.append((bare_restore_s(env, checkpoint)[0], ours))
        return median_ratio(pairs)

    with make(app, folder) as env:
        env.reset(0)
        figures = times_faster(env, lambda: env.reset(0), env.checkpoint())
        report.add("A warm, recorded reset, times faster than a bare restore", *figures, at_least=2)
        step_times(app, env, 8)
        point = env.checkpoint()
        figures = times_faster(env, lambda: env.restore(point), point)
        assert env.proof.level == "verified"
        report.add("Restoring a checkpoint in use, times faster", *figures, at_least=2)


def first_restore(run, step):
    env, point = run.prepare(step, record=False)
    with env:
        ours = timed(lambda: env.restore(point))
        assert (env.proof.level, env.proof.ignored) == ("verified", ()), env.proof
        return ours, sum(bare_restore_s(env, point))


def resume_s(run, step):
    started = time.perf_counter()
    with run.resume(step, record=False)[0]:
        return time.perf_counter() - started


def restores(report, app, folder):
    run = long_run(app, folder)
    for step in (3, STEPS):
        figures = median_ratio([first_restore(run, step) for _ in range(ROUNDS)])
        report.add(f"First restore of {step}, over a bare one and a look", *figures, at_most=1.3)
    pairs = [(resume_s(run, STEPS), resume_s(run, 3)) for _ in range(ROUNDS)]
    report.add(f"Resuming step {STEPS}, over step 3", *median_ratio(pairs), at_most=1.3)


def size_of(folder):
    files = (file for file in folder.rglob("*") if file.parent.name != "kept")
    return sum(file.stat().st_size for file in files if file.is_file())


def disk(report, app, folder):
    run = long_run(app, folder)
    first = run.prepare(0, record=False)[1]
    first_bytes = size_of(first._point.source.saved.folder.path)
    each = (size_of(run.path / "checkpoints") - first_bytes) / STEPS
    detail = f"the first takes {first_bytes / 1e6:.0f}"
    report.add("MB of disk for each further step", each / 1e6, detail, at_most=4)


def saves(report, app, folder):
    def mean_s(thinking_s, **environment):
        with make(app, folder, **environment) as env:
            return statistics.mean(step_times(app, env, SHORT, thinking_s))

    saved, unsaved = mean_s(THINKING_S), mean_s(THINKING_S, **UNSAVED)
    added = 100 * (saved / unsaved - 1)
    report.add("% that saving adds to a step, with thought", added, ms(saved, unsaved), at_most=10)
    with make(app, folder, **UNSAVED) as env:
        unsaved = statistics.mean(step_times(app, env, SHORT)[1:])
        flags = "--leave-running", "--compression=none", "--exclude-committed-zero-pages"
        bare = []
        for _ in range(ROUNDS):
            with tempfile.TemporaryDirectory() as image:
                bare.append(runsc_s(env, ["checkpoint", *flags, f"--image-path={image}"]))
    saved, bare = mean_s(0), statistics.median(bare)
    work = "What it adds with no thought, over a bare checkpoint"
    report.add(work, (saved - unsaved) / bare, ms(saved, unsaved, bare), at_most=1.2)


@contextlib.contextmanager
def peak_of(measure, every_s):
    """Gives a list, whose one item is the largest measure so far."""
    peak, is_over = [0], threading.Event()

    def watch():
        while not is_over.wait(every_s):
            peak[0] = max(peak[0], measure())

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield peak
    finally:
        is_over.set()
        watcher.join()


def memory_bytes():
    """Ours and the sandboxes' own, with the files in memory that hold their programs' pages."""
    total = 0
    for process in (psutil.Process(), *descendants()):
        with contextlib.suppress(psutil.Error, OSError):
            if process.pid == os.getpid() or "runsc" in "".join(process.cmdline()[:1]):
                memory = process.memory_info()
                total += memory.rss - memory.shared
                for link in Path(f"/proc/{process.pid}/fd").iterdir():
                    with contextlib.suppress(FileNotFoundError):
                        if os.readlink(link).startswith(("/memfd:runsc-mem", "/memfd:forkenv")):
                            total += link.stat().st_blocks * 512
    return total


def forks(report, app, folder):
    many, seconds = int(os.environ.get("FORKS", app.forks)), {}
    with make(app, folder, {"max_live": app.max_live}) as env:
        step_times(app, env, 8)
        actions = list(itertools.islice(app.actions(env), 8, 10))
        for count in (many // 8, many):
            started = time.perf_counter()
            with peak_of(memory_bytes, 1) as peak, contextlib.ExitStack() as stack:
                for fork in [stack.enter_context(fork) for fork in env.fork(count)]:
                    for action in actions:
                        assert fork.step(action, settle=True)[3]["action_result"]["ok"]
            seconds[count] = (time.perf_counter() - started) / count
    work = f"GB for {many} forks, each stepped twice"
    report.add(work, peak[0] / 1e9, f"max_live = {app.max_live}", at_most=3)
    figures = median_ratio([(seconds[many], seconds[many // 8])])
    report.add(f"Time for each, over that among {many // 8}", *figures, at_most=1.2)


def idle(report, app, folder):
    if isinstance(app, Shell):
        with make(app, folder) as env, contextlib.ExitStack() as stack:
            env.reset(0)
            for fork in env.fork(IDLE_FORKS):
                stack.enter_context(fork)
            time.sleep(THINKING_S)
            started = time.process_time()
            time.sleep(ROUNDS)
            share = (time.process_time() - started) / ROUNDS
        report.add(f"% of a core that we take to watch {IDLE_FORKS} idle forks", 100 * share)


def commands(report, app, folder):
    if isinstance(app, Shell):
        with make(app) as env:
            env.reset(0)
            pairs = [
                (runsc_s(env, ["exec"], "/bin/true"), timed(lambda: env.step(TRUE, settle=True)))
                for _ in range(30)
            ]
        report.add("`true`, times faster than runsc exec", *median_ratio(pairs), at_least=5)


def files(report, app, folder):
    if isinstance(app, Shell):
        with make(app, folder) as env:
            env.reset(0)
            env.step({"type": "run", "command": "head -c 1G /dev/urandom > large"})
            load_run(env.run_dir).problems()  # It waits for the checkpoints.
            used, stored = shutil.disk_usage(folder).used, size_of(env.run_dir)
            with peak_of(lambda: shutil.disk_usage(folder).used - used, 0.01) as peak:
                seconds = timed(lambda: [env.step(TRUE) for _ in range(ROUNDS)]) / ROUNDS
        each = (size_of(env.run_dir) - stored) / ROUNDS
        report.add("With 1 GB of files: MB of disk in use while saving", peak[0] / 1e6)
        report.add("MB stored for a step that does nothing", each / 1e6, f"it takes {ms(seconds)}")


def chosen(variable, choices):
    names = os.environ.get(variable, "").lower().split(",")
    return [one for one in choices if one.__name__.lower() in names or names == [""]]


def main():
    for kind in chosen("ONLY", (Gitea, Calc, Shell)):
        app, report = kind(), Report(f"gvisor, on {kind.name}")
        with tempfile.TemporaryDirectory() as folder:
            parts = repeats, restores, disk, saves, forks, idle, commands, files
            for part in chosen("PARTS", parts):
                part(report, app, Path(folder))
        report.print()


if __name__ == "__main__":
    main()
