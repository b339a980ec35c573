"""`memory-computer`: a small desktop of widgets, driven by pointer and keyboard."""

from __future__ import annotations

import attrs

from forkenv import ActionResult, Input, Observation, Traits, hookimpl
from forkenv.actions import parse_keys
from forkenv.kit import Region, Size
from forkenv_memory.base import not_covered
from forkenv_memory.painting import paint
from forkenv_memory.rules import Rule
from forkenv_memory.surface import Surface
from forkenv_memory.widgets import Placed, Widget, check_widgets, names_of


@attrs.frozen(kw_only=True)
class BoxedWidget(Widget):
    """A widget at [x, y, width, height]. Later ones lie on top."""

    box: Region


@attrs.define(eq=False, kw_only=True)
class MemoryComputer(Surface):
    """A desktop whose widgets and keyboard shortcuts are declared in the manifest."""

    size: Size = (640, 400)
    widgets: tuple[BoxedWidget, ...] = ()
    shortcuts: dict[str, Rule] = attrs.field(factory=dict)
    _chords: dict[frozenset[str], Rule] = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        check_widgets(self.widgets, self.initial)
        self._chords = {frozenset(parse_keys(keys)): rule for keys, rule in self.shortcuts.items()}

    @hookimpl
    def capabilities(self) -> set[str]:
        return {
            "visual_observation",
            "accessibility_observation",
            "pointer_action",
            "keyboard_action",
            "state_inspection",
            "snapshot_restore",
        }

    @hookimpl
    def traits(self) -> Traits:
        return Traits(
            modalities=("screen", "accessibility"),
            observe=("screen",),
            not_covered=not_covered([*self.widgets, *self.shortcuts.values()]),
        )

    @hookimpl
    def observe(self, modalities: tuple[str, ...]) -> Observation:
        layout = self._layout()
        observation: Observation = {"screen": paint(self.size, "#5b7c99", layout)}
        if "accessibility" in modalities:
            observation["accessibility"] = "\n".join(placed.outline() for placed in layout)
        return observation

    @hookimpl
    def act(self, action: Input) -> ActionResult:
        return self._deliver(action)

    def _layout(self) -> tuple[Placed, ...]:
        return tuple(
            Placed.of(widget, name, widget.box, self._store, self._hands)
            for name, widget in zip(names_of(self.widgets), self.widgets, strict=True)
            if self._store.holds(widget.when, {})
        )

    def _shortcut(self, chord: frozenset[str]) -> ActionResult | None:
        return self._store.run(self._chords[chord]) if chord in self._chords else None
