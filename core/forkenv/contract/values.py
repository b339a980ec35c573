"""The values that pass between a driver and the core."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

import attrs

from forkenv.plumbing.structuring import Between, Regex

Observation = dict[str, Any]
RestoreMode = Literal["off", "native", "replay"]
Pixel = Annotated[int, Between(0, 16384)]
Extent = Annotated[int, Between(1, 16384)]
Size = tuple[Extent, Extent]
Region = tuple[Pixel, Pixel, Extent, Extent]

PICTURES = ("screen", "camera", "depth")
TEXTS = ("text", "html", "accessibility")


@attrs.frozen
class ActionResult:
    """What came of one action. `ok=False` is a refusal by the world: the episode goes on."""

    ok: bool = True
    error: str | None = None
    info: Mapping[str, Any] = attrs.field(factory=dict)
    reward: float | None = None
    terminated: bool = False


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
        output = (self.stderr.strip() or self.stdout.strip())[-2000:]
        return f"exit status {self.returncode}" + (f": {output}" if output else "")


@attrs.frozen
class Volatile:
    """One thing that may differ between equal worlds.

    `state` is a dotted path into the state and the structured observation, where `*` matches
    within one part; `screen` is [x, y, width, height]; `text` is a regular expression.
    """

    state: str | None = None
    screen: Region | None = None
    text: Regex | None = None

    def __attrs_post_init__(self) -> None:
        if [self.state, self.screen, self.text].count(None) != 2:
            raise ValueError("give exactly one of state, screen and text")

    def __str__(self) -> str:
        return next(f"{key} {value}" for key, value in attrs.asdict(self).items() if value)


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
        return self.body.decode(self.charset, "surrogateescape")

    def with_text(self, text: str) -> Response:
        """This response with another body, in the same encoding."""
        # Undecodable bytes go back as they came; what the charset lacks becomes "&#...;".
        parts = re.split("([\udc80-\udcff]+)", text)
        handlers = itertools.cycle(("xmlcharrefreplace", "surrogateescape"))
        body = b"".join(part.encode(self.charset, next(handlers)) for part in parts)
        return attrs.evolve(self, body=body)


EditResponse = Callable[[Response], Response]


@attrs.frozen
class Setup:
    """A task's set-up. Call it once the world is up, or restore what you cached under `key`."""

    run: Callable[[], None]
    make_key: Callable[[], str]

    def __call__(self) -> None:
        self.run()

    @property
    def key(self) -> str:
        """A digest of the set-up steps and of the files that they use."""
        return self.make_key()
