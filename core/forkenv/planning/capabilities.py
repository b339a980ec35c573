"""What each capability means: the hooks it needs, what it brings, and the probe that proves it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import attrs

from forkenv.actions.browser import BROWSER_ACTIONS
from forkenv.actions.input import KEYBOARD_ACTIONS, POINTER_ACTIONS
from forkenv.planning import probes
from forkenv.plumbing.errors import UnknownPlugin, suggest
from forkenv.plumbing.plugins import load_plugin, plugin_names

if TYPE_CHECKING:
    from forkenv.engine.world import LiveWorld


@attrs.frozen
class Capability:
    """Register an instance under `forkenv.capabilities` to add your own.

    `integrate check` calls `probe` with a `World` that was just reset. It fails by raising
    `AssertionError`, whose message says what was expected and what was seen.
    """

    probe: Callable[[LiveWorld], None]
    hooks: tuple[str, ...] = ()
    modalities: tuple[str, ...] = ()
    """The first is the usual one; the others must be asked for."""
    actions: Mapping[str, type] = attrs.field(factory=dict)


def _observation(*modalities: str) -> Capability:
    return Capability(probes.observes(modalities), ("observe",), modalities)


CAPABILITIES = {
    "visual_observation": _observation("screen", "camera", "depth"),
    "text_observation": _observation("text"),
    "html_observation": _observation("html"),
    "accessibility_observation": _observation("accessibility"),
    "structured_observation": _observation("structured"),
    "pointer_action": Capability(probes.takes_pointer, ("act",), actions=POINTER_ACTIONS),
    "keyboard_action": Capability(probes.takes_keyboard, ("act",), actions=KEYBOARD_ACTIONS),
    "browser_action": Capability(probes.takes_browser_actions, ("act",), actions=BROWSER_ACTIONS),
    "navigation_response": Capability(probes.edits_responses, ("reset",)),
    "state_inspection": Capability(probes.has_state, ("state",)),
    "snapshot_restore": Capability(probes.restores, ("checkpoint", "restore")),
    "shell": Capability(probes.has_shell, ("execute", "read_file", "write_file")),
}


def find_capability(name: str) -> Capability:
    if name in CAPABILITIES:
        return CAPABILITIES[name]
    try:
        capability: Capability = load_plugin("capabilities", name)
    except UnknownPlugin:
        known = [*CAPABILITIES, *plugin_names("capabilities")]
        raise UnknownPlugin(f'unknown capability "{name}". {suggest(name, known)}') from None
    return capability
