"""The capabilities that the core knows, and finding one that a plugin adds."""

from __future__ import annotations

from forkenv.actions.browser import BROWSER_ACTIONS
from forkenv.actions.input import KEYBOARD_ACTIONS, POINTER_ACTIONS
from forkenv.contract.capability import Capability
from forkenv.planning import capability_probes as probes
from forkenv.plumbing.errors import UnknownPlugin, suggest
from forkenv.plumbing.plugins import load_plugin, plugin_names


def _observation(*modalities: str) -> Capability:
    return Capability(probes.observes(modalities), ("observe",), modalities)


CAPABILITIES = {
    "visual_observation": _observation("screen", "marked_screen", "camera", "depth"),
    "text_observation": _observation("text"),
    "html_observation": _observation("html", "pruned_html"),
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
