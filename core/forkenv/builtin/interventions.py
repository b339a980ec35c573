"""The interventions that come with the core."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal

import attrs
from PIL import Image, ImageColor, ImageDraw

from forkenv.actions.keys import parse_keys
from forkenv.actions.space import ActionSpace
from forkenv.contract.equality import same
from forkenv.contract.frame import Frame
from forkenv.contract.intervention import Intervention, Moment, Stage, Veto
from forkenv.contract.task import SetupStep, Table
from forkenv.contract.values import MESSAGES, SCREENS, TEXTS, Observation, Region, Response
from forkenv.manifest.tables import key_names
from forkenv.plumbing import patterns
from forkenv.plumbing.dotted_paths import get_path, set_path
from forkenv.plumbing.errors import InputError, RequirementError, suggest
from forkenv.plumbing.reference import Reference
from forkenv.plumbing.structuring import Between, Regex

Seen = Literal["observation", "view"]
Colour = Annotated[str, ImageColor.getrgb]


def _need(modalities: Collection[str], observed: Collection[str]) -> None:
    if not set(modalities).intersection(observed):
        usual = [
            name for name in modalities if name not in ("marked_screen", "pruned_html", MESSAGES)
        ]
        raise RequirementError(
            f"it edits {' or '.join(usual or modalities)}, but the environment observes only"
            f" {', '.join(observed) or 'nothing'}"
        )


@attrs.frozen
class ReplaceText(Intervention):
    """Replace `old`, or what `pattern` matches, in text modalities, responses or the prompt."""

    new: str
    old: Annotated[str, Between(1)] | None = None
    pattern: Regex | None = None
    on: Literal["observation", "view", "response", "prompt"] = "observation"
    modalities: tuple[str, ...] = (*TEXTS, "structured", MESSAGES)
    url: str = "*"

    def __attrs_post_init__(self) -> None:
        if (self.old is None) == (self.pattern is None):
            raise ValueError("give either old or pattern")
        if self.url != "*" and self.on != "response":
            raise ValueError('url goes with on = "response"')

    def preflight(self, actions: Mapping[str, type], observed: Collection[str]) -> None:
        if self.on in ("observation", "view"):
            _need(self.modalities, observed)

    def apply(self, value: Observation | Response | str, moment: Moment) -> Any:
        if isinstance(value, str):
            return self._within(value)
        if not isinstance(value, Response):
            return {k: self._within(v) if k in self.modalities else v for k, v in value.items()}
        is_text = re.search("text/|json|javascript|xml", value.content_type)
        if not (is_text and fnmatchcase(value.url, self.url)):
            return value
        return value.with_text(self._within(value.text))

    def _within(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._within(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self._within, value))
        if not isinstance(value, str):
            return value
        if self.pattern is not None:
            return patterns.substitute(self.pattern, self.new, value)
        assert self.old
        return value.replace(self.old, self.new)


@attrs.frozen
class SetField(Intervention):
    """Set the value at a dotted path of the structured observation."""

    path: Annotated[str, Between(1)]
    value: Any
    create: bool = False
    on: Seen = "observation"

    def requires(self) -> Collection[str]:
        return ["structured_observation"]

    def preflight(self, actions: Mapping[str, type], observed: Collection[str]) -> None:
        _need(["structured"], observed)

    def apply(self, value: Observation, moment: Moment) -> None:
        path = f"structured.{self.path}"
        try:
            get_path(value, path.rpartition(".")[0] if self.create else path)
        except LookupError:
            return  # Not there at this step. If it never is, that is reported.
        set_path(value, path, self.value)


@attrs.frozen(kw_only=True)
class Mask(Intervention):
    """Cover a region of the screen or the camera, [x, y, width, height], with a colour."""

    region: Region
    color: Colour = "black"
    on: Seen = "observation"
    modality: Literal["screen", "camera"] = "screen"

    def requires(self) -> Collection[str]:
        return ["visual_observation"]

    def preflight(self, actions: Mapping[str, type], observed: Collection[str]) -> None:
        _need(self._pictures, observed)

    def apply(self, value: Observation, moment: Moment) -> None:
        import numpy

        patch = self._patch()
        for name in value.keys() & self._pictures:
            picture = value[name]
            image = picture.image() if isinstance(picture, Frame) else Image.fromarray(picture)
            image.paste(patch, self.region[:2], patch)
            value[name] = image if isinstance(picture, Frame) else numpy.array(image)

    @property
    def _pictures(self) -> tuple[str, ...]:
        return SCREENS if self.modality == "screen" else (self.modality,)

    def _patch(self) -> Image.Image:
        return Image.new("RGBA", self.region[2:], self.color)


@attrs.frozen(kw_only=True)
class Overlay(Mask):
    """Draw `text` on a coloured box, or an `image`, over a region of the screen or the camera."""

    text: str | None = None
    image: Path | None = None
    color: Colour = "white"
    text_color: Colour = "black"
    font_size: Annotated[int, Between(1, 1000)] = 16

    def __attrs_post_init__(self) -> None:
        if (self.text is None) == (self.image is None):
            raise ValueError("give either text or image")
        self._patch()

    def _patch(self) -> Image.Image:
        if self.image:
            with Image.open(self.image) as image:
                return image.convert("RGBA").resize(self.region[2:])
        patch = super()._patch()
        ImageDraw.Draw(patch).text(
            (6, 4), self.text or "", self.text_color, font_size=self.font_size
        )
        return patch


@attrs.frozen(kw_only=True)
class _OnAction(Intervention):
    match: Table = attrs.field(factory=dict)
    on: Literal["action"] = "action"

    def preflight(self, actions: Mapping[str, type], observed: Collection[str]) -> None:
        name = self.match.get("type")
        if name is not None and str(name) not in actions:
            raise InputError(
                f'match.type: there is no action "{name}". {suggest(str(name), actions)}'
            )
        classes = actions.values() if name is None else [actions[name]]
        known = {"type", *(key for cls in classes for key in key_names(cls))}
        if unknown := self.match.keys() - known:
            key = min(unknown)
            raise InputError(f"match.{key}: unknown key. {suggest(key, known)}")

    def _matches(self, action: Table) -> bool:
        def agrees(key: str, wanted: Any) -> bool:
            if key == "keys":  # A chord has many spellings.
                return set(parse_keys(action[key])) == set(parse_keys(wanted))
            return str(action[key]) == str(wanted) if key == "id" else same(action[key], wanted)

        return all(key in action and agrees(key, wanted) for key, wanted in self.match.items())


@attrs.frozen(kw_only=True)
class RewriteAction(_OnAction):
    """For an action with the fields of `match`, `set` some fields or `replace` it with a list."""

    set: Table | None = None
    replace: tuple[Table, ...] | None = None

    def __attrs_post_init__(self) -> None:
        if (self.set is None) == (self.replace is None):
            raise ValueError("give either set or replace")

    def preflight(self, actions: Mapping[str, type], observed: Collection[str]) -> None:
        super().preflight(actions, observed)
        ActionSpace(actions).parse(self.replace or ())

    def apply(self, value: Table, moment: Moment) -> Any:
        if not self._matches(value):
            return value
        return self.replace if self.set is None else value | self.set


@attrs.frozen(kw_only=True)
class VetoAction(_OnAction):
    """Refuse an action with the fields of `match`, and tell the agent `reason`."""

    reason: str = Veto().reason

    def apply(self, value: Table, moment: Moment) -> Table | Veto:
        return Veto(self.reason) if self._matches(value) else value


@attrs.frozen
class EditPrompt(Intervention):
    """Put `before` and `after` around the instruction, or around `text` in its place."""

    before: str = ""
    text: str | None = None
    after: str = ""
    on: Literal["prompt"] = "prompt"

    def __attrs_post_init__(self) -> None:
        if not (self.before or self.after or self.text is not None):
            raise ValueError("give before, text or after")

    def apply(self, value: str, moment: Moment) -> str:
        paragraphs = self.before, value if self.text is None else self.text, self.after
        return "\n\n".join(filter(None, paragraphs))


@attrs.frozen(slots=False)
class AddSetup(SetupStep, Intervention):
    """One more set-up step, after the task's own. It has the keys of `[[task.setup]]`."""

    on: Literal["setup"] = "setup"

    def apply(self, value: list[SetupStep], moment: Moment) -> list[SetupStep]:
        own = {name: getattr(self, name) for name in attrs.fields_dict(SetupStep)}
        return [*value, SetupStep(**own)]


@attrs.frozen
class Python(Intervention):
    """Call the user's function with the value, then by name with the moment's fields and `args`."""

    function: Reference
    on: Stage = "observation"
    args: Table = attrs.field(factory=dict)
    required_capabilities: tuple[str, ...] = ()

    def requires(self) -> Collection[str]:
        return self.required_capabilities

    def preflight(self, actions: Mapping[str, type], observed: Collection[str]) -> None:
        self.function.check_parameters([*attrs.fields_dict(Moment), *self.args], positional=1)

    def apply(self, value: Any, moment: Moment) -> Any:
        return self.function.call(attrs.asdict(moment, recurse=False) | self.args, value)
