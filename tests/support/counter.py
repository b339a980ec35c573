"""A small driver for the core's tests, and a manifest for it."""

import random
from textwrap import dedent

import attrs
from PIL import Image

from forkenv import ActionResult, Input, Traits, Verdict, from_config, hookimpl
from support import write

MANIFEST = """
    [environment]
    driver = "support.counter:Counter"

    [task]
    id = "three"
    instruction = "Bring the counter to 3."
    actions = [{ type = "add", amount = 1 }, { type = "add", amount = 2 }]

    [[task.verify]]
    type = "state"
    path = "value"
    equals = 3
"""
DRIFT = {"value": 0, "pixel": 0}
"""Tests change this to make later worlds differ from earlier ones."""


@attrs.frozen
class Add:
    amount: int = 1


@attrs.frozen
class Roll:
    pass


@attrs.frozen
class Say:
    text: str


@attrs.define(eq=False)
class Counter:
    start: int = 0
    screen: bool = False
    native: bool = True
    rewards: bool = False
    ends_at: int | None = None
    outside: str | None = None
    value: int = attrs.field(init=False, default=0)
    said: str = attrs.field(init=False, default="")
    received: list = attrs.field(init=False, factory=list)
    dice: random.Random = attrs.field(init=False, factory=random.Random)

    @hookimpl
    def capabilities(self):
        always = {"structured_observation", "text_observation", "state_inspection"}
        visual = {"visual_observation", "pointer_action", "keyboard_action"}
        native = {"snapshot_restore"} if self.native else set()
        return always | native | (visual if self.screen else set())

    @hookimpl
    def traits(self):
        return Traits(side_effects=self.outside)

    @hookimpl
    def actions(self):
        return {"add": Add, "roll": Roll, "say": Say}

    @hookimpl
    def reset(self, seed):
        self.value, self.said, self.dice = self.start, "", random.Random(seed)

    @hookimpl
    def observe(self):
        screen = Image.new("RGB", (64, 48), (self.value % 256, 0, 0))
        screen.putpixel((10, 20), (0, DRIFT["pixel"], 0))
        text = f"The counter is at {self.value}. {self.said}"
        return {"structured": {"value": self.value}, "text": text, "screen": screen}

    @hookimpl
    def act(self, action):
        self.received.append(action)
        match action:
            case Input():
                return None
            case Say("crash"):
                raise OSError("the world is on fire")
            case Say(text):
                self.said = text
            case Add(13):
                return ActionResult(ok=False, error="unlucky")
            case Add(amount):
                self.value += amount + DRIFT["value"]
            case Roll():
                self.value += self.dice.randint(1, 6)
        reward = 0.5 if self.rewards else None
        return ActionResult(reward=reward, terminated=self.value == self.ends_at)

    @hookimpl
    def state(self):
        return {"value": self.value, "said": self.said}

    @hookimpl
    def evaluate(self):
        return Verdict(self.value == 3, min(self.value / 3, 1))

    @hookimpl
    def checkpoint(self, directory):
        (directory / "said.txt").write_text(self.said)
        return self.value, self.dice.getstate()

    @hookimpl
    def restore(self, checkpoint, directory):
        self.value, self.said = checkpoint[0], (directory / "said.txt").read_text()
        self.dice.setstate(checkpoint[1])


def add(amount=1):
    return {"type": "add", "amount": amount}


def make(folder, more="", *, options=None, environment=None, task=None, **arguments):
    """An environment on the counter, with `more` TOML appended to its manifest."""
    manifest = write(folder / "task.toml", dedent(MANIFEST) + dedent(more))
    overrides = {
        "environment": {"options": options or {}, **(environment or {})},
        "task": task or {},
    }
    return from_config(manifest, overrides=overrides, **arguments)
