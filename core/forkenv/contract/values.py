"""The values that pass between a driver and the core."""

from __future__ import annotations

import datetime
import os
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

import attrs

from forkenv.plumbing.secrets import hide
from forkenv.plumbing.structuring import Between, Regex

Observation = dict[str, Any]
RestoreMode = Literal["off", "native", "replay"]
Pixel = Annotated[int, Between(0, 16384)]
Extent = Annotated[int, Between(1, 16384)]
Size = tuple[Extent, Extent]
Region = tuple[Pixel, Pixel, Extent, Extent]

SCREENS = ("screen", "marked_screen")
PICTURES = (*SCREENS, "camera", "depth")
TEXTS = ("text", "html", "accessibility", "pruned_html")
MESSAGES = "messages"
"""The text that the core adds to an actor's observation: what the others have sent it."""


@attrs.frozen
class ActionResult:
    """What came of one action. `ok=False` is a refusal by the world: the episode goes on."""

    ok: bool = True
    error: str | None = None
    info: Mapping[str, Any] = attrs.field(factory=dict)
    reward: float | None = None
    terminated: bool = False
    target: Any = None
    """Plain values that describe the element which was acted on. A replay hands them to `act`."""


@attrs.frozen
class Settling:
    """How the wait after a step ended. `what` names what had not come to rest."""

    how: Literal["quiet", "assumed", "timed out", "unsettled"]
    """"unsettled" is the core's word for a step that did not wait."""
    what: str | None = None

    @classmethod
    def quiet(cls) -> Settling:
        """The driver saw the world come to rest."""
        return cls("quiet")

    @classmethod
    def assumed(cls, what: str) -> Settling:
        """The driver stopped waiting for `what`, taking it for something that never ends."""
        return cls("assumed", what)

    @classmethod
    def timed_out(cls, what: str | None = None) -> Settling:
        """The bound came first."""
        return cls("timed out", what)

    def __bool__(self) -> bool:
        return self.how == "quiet"

    def __str__(self) -> str:
        return f"{self.how}: {self.what}" if self.what else self.how


@attrs.frozen
class Verdict:
    """A judgement of an episode. `score` runs from 0 to 1 and defaults to `passed`."""

    passed: bool = attrs.field(converter=bool)
    score: float = attrs.field(
        default=attrs.Factory(lambda self: self.passed, takes_self=True),
        converter=float,
        validator=[attrs.validators.ge(0.0), attrs.validators.le(1.0)],
    )
    detail: str = ""


@attrs.frozen
class CommandResult:
    """How a shell command inside the world ended."""

    returncode: int
    stdout: str = ""
    stderr: str = ""

    def failure(self) -> str:
        """The exit status and the end of the output, for an error message."""
        output = hide(self.stderr.strip() or self.stdout.strip())[-2000:]
        return f"exit status {self.returncode}" + (f": {output}" if output else "")


@attrs.frozen
class Volatile:
    """One thing that may differ between equal worlds.

    `state` is a dotted path into the state and the structured observation, where `*` matches
    within one part; `screen` is [x, y, width, height]; `text` is a regular expression; `selector`
    names elements, for a driver that has the `locate` hook.
    """

    state: str | None = None
    screen: Region | None = None
    text: Regex | None = None
    selector: Annotated[str, Between(1)] | None = None

    def __attrs_post_init__(self) -> None:
        if [self.state, self.screen, self.text, self.selector].count(None) != 3:
            raise ValueError("give exactly one of state, screen, text and selector")

    def __str__(self) -> str:
        given = attrs.asdict(self).items()
        return next(f"{key} {value}" for key, value in given if value is not None)


@attrs.frozen
class Covered:
    """What a driver's `locate` found for the text and selector rules."""

    regions: tuple[Region, ...] = ()
    """The parts of the screen that the rules cover now."""
    blanked: Mapping[str, Any] = attrs.field(factory=dict)
    """For "state" and for each modality that a selector changes, the same value with what the
    selectors name left out. A proof compares these in place of the real ones."""


@attrs.frozen
class Traits:
    """What the core cannot learn from a driver's capabilities. Every field is optional."""

    modalities: tuple[str, ...] | None = None
    """All that `observe` can return. Default: those of its capabilities."""
    observe: tuple[str, ...] | None = None
    """The cheap, usual set, for a manifest that does not choose."""
    restore: RestoreMode | None = None
    """The default mode. Otherwise "native" with `snapshot_restore`, and "off" without."""
    checkpoint_every: int | None = None
    """Steps between a run's checkpoints. Default: set by the size of the last one."""
    side_effects: str | None = None
    """How the world reaches outside ("it has network access"). Replay then needs consent."""
    settle_timeout_s: float | None = None
    """The longest wait for a step to settle, for a manifest that does not say. Default: 2."""
    not_covered: tuple[str, ...] = ()
    """What its world can hold that neither the state nor an observation shows. Proofs list it."""
    any_thread: bool = False
    """Whether any thread may call an instance's hooks. `env.fork` then restores side by side."""
    start_time: datetime.datetime | None = None
    """The date on which a clock of its own starts. A machine starts its clock there too."""
    act_timeout_s: float = 0
    """How long `act` and `instruct` may rightly take. An action's own `timeout_s` counts too."""
    park_after_s: float | None = None
    """Left alone for this long, a sandbox is saved and stopped until it is needed again. Its
    clocks stand still meanwhile, so its programs do not notice a slow agent."""
    rests_slowly: bool = False
    """Whether a patient `settle` takes long even when nothing happens. A machine then saves a step
    first, and has that wait afterwards, while the agent thinks."""
    agent: str = "scripted"
    """For a manifest that names none."""


@attrs.frozen
class Response:
    """A network response on its way to the page. `body` is already decompressed."""

    url: str
    status: int
    content_type: str
    body: bytes
    charset: str = "utf-8"
    """The encoding in which the page will read `body`."""

    @property
    def text(self) -> str:
        return self.body.decode(self.charset, "replace")

    def with_text(self, text: str) -> Response:
        """This response with another body, in the same encoding. What that lacks is "&#...;"."""
        if text == self.text:
            return self
        return attrs.evolve(self, body=text.encode(self.charset, "xmlcharrefreplace"))


EditResponse = Callable[[Response], Response]


@attrs.frozen
class Setup:
    """A task's set-up. Call it once the world is up, or restore what you cached under `key`."""

    run: Callable[[], None]
    make_key: Callable[[], str] | None
    """None if it may come out differently each time."""
    _unique: str = attrs.field(factory=lambda: os.urandom(32).hex(), init=False)

    def __call__(self) -> None:
        self.run()

    @property
    def is_cacheable(self) -> bool:
        """If not, keeping the result is of no use: no later reset has the same `key`."""
        return self.make_key is not None

    @property
    def key(self) -> str:
        """Equal for set-ups that are known to come out alike."""
        return self.make_key() if self.make_key else self._unique
