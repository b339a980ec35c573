"""A stranger's driver with no checkpoint hook, whose world no replay could make again."""

import ctypes
import itertools
import os
import secrets
import stat
import struct
import subprocess
import time
from pathlib import Path

import attrs

from forkenv import Traits, hookimpl


def calls_socket():
    """The guest moves it out of the way of the standard streams, before it opens any other."""
    return next(one for one in itertools.count(3) if stat.S_ISSOCK(os.fstat(one).st_mode))


@attrs.frozen
class Draw:
    """Draw a word, and keep `megabytes` of random memory."""

    megabytes: int = 0


@attrs.frozen
class Run:
    command: str


@attrs.frozen
class Misbehave:
    how: str


@attrs.define(eq=False)
class Box:
    token: str = ""
    folder: Path | None = None
    timer: bool = False
    """Whether a word is still to come after the reset, which only a patient wait outlasts."""
    late_s: float | None = None
    """A word comes so long after each that is drawn, unless a patient wait has it come at once."""
    due: float = attrs.field(init=False, default=float("inf"))
    words: list = attrs.field(init=False, factory=list)
    ballast: list = attrs.field(init=False, factory=list)
    helper: subprocess.Popen = attrs.field(init=False)

    @hookimpl
    def capabilities(self):
        return {"structured_observation", "state_inspection"}

    @hookimpl
    def traits(self):
        return Traits(rests_slowly=self.late_s is not None)

    @hookimpl
    def actions(self):
        return {"draw": Draw, "run": Run, "misbehave": Misbehave}

    @hookimpl
    def reset(self):
        self.words = [secrets.token_hex(4)]
        # A child that numbers the lines that it is sent, so that it has a memory of its own.
        count = 'while read -r word; do echo "$((++n)):$word"; done'
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.helper = subprocess.Popen(["bash", "-c", count], text=True, bufsize=1, **pipes)

    @hookimpl
    def observe(self):
        if time.monotonic() > self.due:
            self.words, self.due = [*self.words, "late"], float("inf")
        return {"structured": {"words": list(self.words)}}

    @hookimpl
    def settle(self, patient):
        if patient and self.due < float("inf"):
            self.due = 0
        if self.timer and patient:
            self.timer = False
            self.words.append("rang")

    @hookimpl
    def state(self):
        return {"words": self.words, "count": len(self.words) - 1}

    @hookimpl
    def act(self, action):
        match action:
            case Draw(megabytes):
                print(secrets.token_hex(4), file=self.helper.stdin)
                self.words.append(self.helper.stdout.readline().strip())
                self.ballast += [os.urandom(1 << 20) for _ in range(megabytes)]
                if self.late_s is not None:
                    self.due = time.monotonic() + self.late_s
            case Run(command):
                subprocess.run(["bash", "-c", command], start_new_session=True)
            case Misbehave("malformed"):
                os.write(calls_socket(), struct.pack(">I", 5) + b"hello")
            case Misbehave("huge"):
                os.write(calls_socket(), struct.pack(">I", 1 << 31))
            case Misbehave("late"):
                time.sleep(600)
            case Misbehave("dies"):
                os._exit(7)
            case Misbehave("crashes"):
                ctypes.string_at(0)
            case Misbehave("raises"):
                raise OSError("\x1b[2J" + "no " * 100_000)
