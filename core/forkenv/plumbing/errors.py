"""Every error that forkenv raises on purpose. Each carries the commands' exit status."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from forkenv.plumbing.secrets import hide

if TYPE_CHECKING:
    from PIL.Image import Image

ForfeitReason = Literal["invalid_action", "refusal", "broke_world"]


class ForkenvError(Exception):
    """The base of all errors. The message is written for the user, and holds no secret."""

    exit_status = 3

    def __init__(self, *arguments: object) -> None:
        super().__init__(*(hide(one) if isinstance(one, str) else one for one in arguments))


class InputError(ForkenvError, ValueError):
    """What was asked for is wrong, and nothing was changed."""

    exit_status = 2


class ManifestError(InputError):
    """A manifest cannot be read, or holds a wrong key or value."""


class RequirementError(InputError):
    """The driver or this machine lacks something that the task needs."""


class InvalidAction(InputError):
    """An action is malformed. None of its batch was sent."""


class NotResumable(InputError):
    """A run or a step can be inspected but not restored."""


class PluginError(InputError):
    """A plugin cannot be used."""


class UnknownPlugin(PluginError):
    """No installed plugin has this name."""


class MissingExtra(PluginError):
    """The plugin is here, but the libraries of its extra are not."""


class BrokenPlugin(PluginError):
    """The plugin fails on import or is wired wrongly."""


class DuplicatePlugin(PluginError):
    """Two distributions claim one name."""


class NotRunning(ForkenvError, RuntimeError):
    """The environment is closed or was never reset, or its episode is over."""

    exit_status = 2


class DriverError(ForkenvError, RuntimeError):
    """The world broke. The episode is over; `reset` or `restore` starts another."""


class SetupError(DriverError):
    """A set-up step failed."""


class VerifierError(ForkenvError, RuntimeError):
    """A verifier or a measure could not run. This is never a score of 0."""


class InterventionError(ForkenvError, RuntimeError):
    """An intervention raised, or returned something unusable."""


class UserError(ForkenvError, RuntimeError):
    """The simulated user could not reply."""


class AgentError(ForkenvError, RuntimeError):
    """An agent raised. `notes` are plain values about the failed turn, kept in `Result.notes`."""

    def __init__(self, *arguments: object, notes: Mapping[str, Any] | None = None) -> None:
        super().__init__(*arguments)
        self.notes = dict(notes or {})


class Forfeit(AgentError):
    """The agent itself failed, so its episode ends and is judged. It counts, and is no error.

    An agent raises it from `act` if its model gave no valid action or refused. A driver raises it
    from any hook if it knows that the agent broke the world.
    """

    def __init__(
        self,
        *arguments: object,
        reason: ForfeitReason = "invalid_action",
        notes: Mapping[str, Any] | None = None,
    ) -> None:
        if reason not in get_args(ForfeitReason):
            raise InputError(f"a forfeit's reason is one of {get_args(ForfeitReason)}")
        super().__init__(*arguments, notes=notes)
        self.reason = reason


class PatternTooSlow(ForkenvError):
    """A regular expression of the manifest did not end."""


class RecordError(ForkenvError):
    """A run folder cannot be written, or a part of it is missing or damaged."""


class RestoreDiverged(ForkenvError):
    """A restored world differs from the saved one.

    `step` is the first step that differed, and `fields` are the differing paths. `regions` are the
    changed parts of the screen, each as (x, y, width, height), and `region` is the box around them
    all. `image` shows the saved screen, the restored one and their difference; `image_path` is its
    file, unless nothing is recorded.
    """

    def __init__(
        self,
        message: str,
        step: int = 0,
        fields: Sequence[str] = (),
        region: tuple[int, int, int, int] | None = None,
        image: Image | None = None,
        image_path: Path | None = None,
        regions: Sequence[tuple[int, int, int, int]] = (),
    ) -> None:
        super().__init__(message)
        self.step = step
        self.fields = tuple(fields)
        self.region = region
        self.regions = tuple(regions)
        self.image = image
        self.image_path = image_path


def suggest(name: str, known: Iterable[str], listing: bool = False) -> str:
    """Sentences that give the nearest known name, and all of them if none is near or if asked."""
    by_folded = {option.casefold(): option for option in sorted(known)}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    everything = f"Known: {', '.join(by_folded.values()) or 'none'}."
    if not nearest:
        return everything
    guess = f'Did you mean "{by_folded[nearest[0]]}"?'
    return f"{guess} {everything}" if listing else guess


def describe(error: BaseException) -> str:
    """An exception as text, with its type unless the message was written for the user."""
    if isinstance(error, ForkenvError):
        return str(error)
    return hide(f"{type(error).__name__}: {error}")


def brief(value: object, limit: int = 120) -> str:
    """A value's repr, cut to fit in a message."""
    try:
        text = hide(repr(value))  # Before the cut, which could leave half of a secret.
    except RecursionError:
        return f"a deeply nested {type(value).__name__}"
    except ValueError:  # Python writes out no number of more than 4,300 digits.
        return f"a huge {type(value).__name__}"
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def expect_argument(value: object, kind: Any, rule: str) -> None:
    if not isinstance(value, kind):
        raise InputError(f"{rule}, not {brief(value)}")
