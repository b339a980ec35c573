"""Sound drivers, and drivers with one planted fault. `FAULTS` names the check that must fail."""

import os
import random
import shutil
import sqlite3
import sys
import tempfile
import threading
import time
from pathlib import Path

import attrs
import numpy
from PIL import Image

from forkenv import ActionResult, CommandResult, Unreadable, hookimpl, spawn
from forkenv.kit import LocalShell, ShellJob
from support.shell_hooks import ShellHooks

FAULTS = {}
BASIC = {"structured_observation", "state_inspection", "snapshot_restore"}
SLEEPER = [sys.executable, "-c", "import time; time.sleep(600)"]


def caught_by(check):
    def register(cls):
        FAULTS[cls.__name__] = check
        return cls

    return register


def declaring(*more):
    return hookimpl(lambda self: BASIC | set(more))


@attrs.frozen
class Add:
    amount: int = 1


class Sound:
    """Each add also rolls a seeded die, whose generator is hidden state."""

    capabilities = declaring()

    @hookimpl
    def actions(self):
        return {"add": Add}

    @hookimpl
    def reset(self, seed):
        self.value, self.roll, self.dice = 0, 0, random.Random(seed)

    @hookimpl
    def observe(self):
        return {"structured": self.state()}

    @hookimpl
    def act(self, action):
        self.value += action.amount
        self.roll = self.dice.random()

    @hookimpl
    def state(self):
        return {"value": self.value, "roll": self.roll}

    @hookimpl
    def checkpoint(self):
        return self.value, self.roll, self.dice.getstate()

    @hookimpl
    def restore(self, checkpoint):
        self.value, self.roll, generator = checkpoint
        self.dice = random.Random()
        self.dice.setstate(generator)


class Blinking(Sound):
    """A caret that comes and goes with the wall clock."""

    capabilities = declaring("visual_observation")

    @hookimpl
    def observe(self):
        screen = Image.new("RGB", (8, 8), (self.value, 0, 0))
        screen.putpixel((4, 4), (255 * (int(time.monotonic() * 13) % 2),) * 3)
        return super().observe() | {"screen": screen}


class Ledger(Sound):
    """SQLite in WAL mode, with timestamps, beside a daemon."""

    database = daemon = None

    @hookimpl
    def reset(self, workdir):
        self.start(workdir)
        self.database.execute("drop table if exists entries")
        self.database.execute("create table entries (amount, created_at)")
        self.database.execute("pragma wal_checkpoint")

    def start(self, workdir):
        self.path = workdir / "ledger.db"
        self.daemon = self.daemon or spawn(SLEEPER)
        self.database = self.database or sqlite3.connect(self.path, isolation_level=None)
        self.database.execute("pragma journal_mode = wal")

    @hookimpl
    def act(self, action):
        self.database.execute("insert into entries values (?, ?)", (action.amount, time.time()))

    @hookimpl
    def state(self):
        rows = self.database.execute("select * from entries").fetchall()
        items = [{"amount": amount, "created_at": at} for amount, at in rows]
        return {"value": sum(amount for amount, _ in rows), "items": items}

    @hookimpl
    def volatile(self):
        return [{"state": "items.*.created_at"}]

    @hookimpl
    def checkpoint(self, directory):
        self.database.execute("vacuum into ?", [str(directory / "ledger.db")])

    @hookimpl
    def restore(self, directory, workdir):
        self.start(workdir)
        saved = sqlite3.connect(f"file:{directory / 'ledger.db'}?immutable=1", uri=True)
        saved.backup(self.database)
        saved.close()

    @hookimpl
    def close(self):
        if self.daemon:
            self.daemon.stop()
            self.database.close()


class InFile(Sound):
    """Keeps its value in a file."""

    @hookimpl
    def reset(self, workdir):
        self.file = workdir / "value"
        self.file.unlink(missing_ok=True)
        self.file.write_text("0")

    @hookimpl
    def act(self, action):
        self.file.write_text(str(self.state()["value"] + action.amount))

    @hookimpl
    def state(self):
        return {"value": int(self.file.read_text())}

    @hookimpl
    def checkpoint(self, directory):
        shutil.copy(self.file, directory)

    @hookimpl
    def restore(self, directory, workdir):
        self.file = workdir / "value"
        self.file.write_text((directory / "value").read_text())


class WithALocalShell(ShellHooks, Sound):
    capabilities = declaring("shell")

    @hookimpl
    def reset(self, seed, workdir):
        super().reset(seed)
        self.start(workdir)

    @hookimpl
    def restore(self, checkpoint, workdir):
        super().restore(checkpoint)
        self.start(workdir)

    def start(self, workdir):
        self.close()
        self.shell = LocalShell(Path(tempfile.mkdtemp(dir=workdir)))


class WithAClock(Sound):
    """The time is on its screen, which is the task's fault and not the driver's."""

    capabilities = declaring("visual_observation")

    @hookimpl
    def observe(self):
        microseconds = time.monotonic_ns() // 1000  # A whole check can take less than a second.
        screen = Image.new("RGB", (8, 8), microseconds % 2**24)
        return super().observe() | {"screen": screen}


SOUND = ["Sound", "Blinking", "Ledger", "InFile", "WithALocalShell"]


@caught_by("wiring")
class MisspelledHook(Sound):
    @hookimpl
    def clsoe(self): ...


@caught_by("wiring")
class UnmarkedOverride(Sound):
    def act(self, action): ...


@caught_by("wiring")
class AsyncHook(Sound):
    @hookimpl
    async def close(self): ...


@caught_by("wiring")
class UnknownParameter(Sound):
    @hookimpl
    def reset(self, random_seed=0): ...


@caught_by("wiring")
class KeywordOnlyParameter(Sound):
    @hookimpl
    def reset(self, *, seed=0): ...


@caught_by("capability_hooks")
class ShellInNameOnly(Sound):
    capabilities = declaring("shell")


@caught_by("requirements")
class CannotBeVerified(Sound):
    @hookimpl
    def capabilities(self):
        return {"structured_observation"}


@caught_by("plays")
class Raises(Sound):
    @hookimpl
    def act(self, action):
        raise KeyError(action)


@caught_by("plays")
class Hangs(Sound):
    @hookimpl
    def act(self):
        threading.Event().wait()


@caught_by("plays")
class Crashes(Sound):
    @hookimpl
    def act(self):
        os.abort()


@caught_by("plays")
class ReturnsATuple(Sound):
    @hookimpl
    def act(self):
        return {}, 0.0, False


@caught_by("probe:pointer_action")
class CannotTakeInput(Sound):
    capabilities = declaring("pointer_action")


@caught_by("probe:browser_action")
class ClicksOnNothing(Sound):
    capabilities = declaring("browser_action")

    @hookimpl
    def act(self, action):
        return super().act(action) if isinstance(action, Add) else ActionResult()


@caught_by("probe:navigation_response")
class NeverEditsResponses(Sound):
    capabilities = declaring("navigation_response")


@caught_by("probe:shell")
class SwallowsExitStatus(Sound):
    capabilities = declaring("shell")
    execute = hookimpl(lambda self: CommandResult(0, "out\n", "err\n"))
    read_file = hookimpl(lambda self: b"")
    write_file = hookimpl(lambda self: None)


@caught_by("observation_types")
class ScreenIsAnArray(Sound):
    capabilities = declaring("visual_observation")

    @hookimpl
    def observe(self):
        return super().observe() | {"screen": numpy.zeros((4, 4, 3), "uint8")}


@caught_by("observation_types")
class StateHoldsAnObject(Sound):
    @hookimpl
    def state(self):
        return super().state() | {"dice": self.dice}


@caught_by("observation_pure")
class ObservingCounts(Sound):
    @hookimpl
    def observe(self):
        self.roll += 1
        return super().observe()


@caught_by("observation_optional")
class ObservingDrawsARandomNumber(Sound):
    drawn_at = None

    @hookimpl
    def reset(self, seed):
        super().reset(seed)
        self.drawn_at = None

    @hookimpl
    def observe(self):
        if self.drawn_at != self.value:
            self.drawn_at = self.value
            self.dice.random()
        return super().observe()


@caught_by("observation_stable")
class HandsOutItsOwnDict(Sound):
    @hookimpl
    def observe(self):
        vars(self).setdefault("shown", {}).update(self.state())
        return {"structured": self.shown}


@caught_by("observation_stable")
class ReusesItsImage(Sound):
    capabilities = declaring("visual_observation")

    @hookimpl
    def observe(self):
        screen = vars(self).setdefault("screen", Image.new("RGB", (4, 4)))
        screen.putpixel((0, 0), (self.value, 0, 0))
        return super().observe() | {"screen": screen}


@caught_by("same_seed")
class IgnoresTheSeed(Sound):
    @hookimpl
    def reset(self):
        super().reset(None)


@caught_by("same_seed")
class UndeclaredTimestamps(Ledger):
    volatile = hookimpl(lambda self: [])


@caught_by("clean_reset")
class KeepsTheLastRoll(Sound):
    roll = 0

    @hookimpl
    def reset(self, seed):
        self.value, self.dice = 0, random.Random(seed)


@caught_by("instances_independent")
class SharesAFile(InFile):
    @hookimpl
    def reset(self):
        super().reset(Path())


@caught_by("instances_independent")
class UsesTheGlobalGenerator(Sound):
    @hookimpl
    def reset(self, seed):
        super().reset(seed)
        random.seed(seed)
        self.dice = random


@caught_by("task_solved")
class IgnoresTheAmount(Sound):
    @hookimpl
    def act(self):
        super().act(Add(2))


@caught_by("task_not_trivial")
class StartsSolved(Sound):
    @hookimpl
    def state(self):
        return super().state() | {"value": 3}


@caught_by("checkpoint_pure")
class ReseedsToSave(Sound):
    @hookimpl
    def checkpoint(self):
        self.dice.seed(self.dice.random())
        return super().checkpoint()


@caught_by("checkpoint_unchanged")
class LinksTheLiveFile(InFile):
    @hookimpl
    def checkpoint(self, directory):
        os.link(self.file, directory / "value")


@caught_by("restore_matches")
class RestoresOnlyTheStart(Sound):
    @hookimpl
    def restore(self, seed):
        self.reset(seed)


@caught_by("restore_matches")
class CopiesALiveWalDatabase(Ledger):
    @hookimpl
    def checkpoint(self, directory):
        shutil.copy(self.path, directory)


@caught_by("restore_future")
class ForgetsItsGenerator(Sound):
    @hookimpl
    def restore(self, checkpoint, seed):
        self.value, self.roll, self.dice = *checkpoint[:2], random.Random(seed)


@caught_by("checkpoint_reusable")
class ConsumesItsCheckpoint(InFile):
    @hookimpl
    def restore(self, directory, workdir):
        self.file = (directory / "value").replace(workdir / "value")


@caught_by("checkpoint_reusable")
class LivesInItsCheckpoint(InFile):
    @hookimpl
    def restore(self, directory):
        self.file = directory / "value"


SHELF = []


@caught_by("restore_new_process")
class SavesInMemory(Sound):
    @hookimpl
    def checkpoint(self):
        SHELF.append(super().checkpoint())
        return len(SHELF) - 1

    @hookimpl
    def restore(self, checkpoint):
        super().restore(SHELF[checkpoint])


@caught_by("restore_new_process")
class RestoresOnlyAfterReset(Sound):
    @hookimpl
    def restore(self, checkpoint):
        self.value, self.roll, generator = checkpoint
        self.dice.setstate(generator)


@caught_by("close_twice")
class ClosesOnlyOnce(Sound):
    @hookimpl
    def close(self):
        del self.dice


@caught_by("close_leaks")
class LeaksAProcess(Sound):
    @hookimpl
    def close(self):
        os.system("setsid sleep 600 &")


@caught_by("close_leaks")
class LeaksAThread(Sound):
    @hookimpl
    def reset(self, seed):
        super().reset(seed)
        threading.Thread(target=threading.Event().wait).start()


@caught_by("close_leaks")
class LeaksAFile(Sound):
    @hookimpl
    def reset(self, seed):
        super().reset(seed)
        Path(tempfile.gettempdir(), "driver.log").touch()


@caught_by("close_leaks")
class LeaksItsShellsJobs(WithALocalShell):
    @hookimpl
    def execute(self, command, timeout):
        return CommandResult(*ShellJob(command, self.shell.folder).result(timeout))


@caught_by("state_readable")
class CannotReadItsState(Sound):
    @hookimpl
    def state(self):
        return super().state() | {"storage": Unreadable("the script threw")}
