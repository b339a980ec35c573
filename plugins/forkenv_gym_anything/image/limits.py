"""What hooks call that cannot work in a sandbox."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

_FLAGS = r"(?:[ \t]+-\S+(?:[ \t]+[^-\s]\S*)?)*"
_BEYOND_COMPOSE = "run|build|create|commit|restart|start|stop|kill"
_WITHIN_COMPOSE = "up|exec|pull"
_CALLS = {
    "systemd": re.compile(r"\b(systemd-run|machinectl)\s+\S"),
    # After `||` comes another way to install the same.
    "snap": re.compile(r"\b(snap)\s+install\b(?!.*\|\|)"),
}
_FIREFOXS_FILES = re.compile(r"\.mozilla\b|\b(places|cookies)\.sqlite\b")


def beyond_a_sandbox(scripts: Mapping[str, str], has_compose: bool) -> Iterator[tuple[str, str]]:
    """As needs. `scripts` has the text of each hook."""
    docker = _docker(_BEYOND_COMPOSE if has_compose else f"{_BEYOND_COMPOSE}|{_WITHIN_COMPOSE}")
    for need, pattern in (_CALLS | {"docker": docker}).items():
        calls = [
            f"{hook} calls {' '.join(found.groups())}"
            for hook, script in scripts.items()
            if (found := pattern.search(_code(script)))
        ]
        if calls:
            yield need, f"{', '.join(calls)}, which cannot run in a gVisor sandbox"
    if _FIREFOXS_FILES.search(_code(scripts.get("post_task", ""))):
        yield "firefox", "post_task reads Firefox's profile, and Chromium stands in for Firefox"


def calls_docker(script: str) -> bool:
    return bool(_docker(_WITHIN_COMPOSE).search(_code(script)))


def _docker(verbs: str) -> re.Pattern[str]:
    return re.compile(rf"\b(docker[- ]compose|docker|podman){_FLAGS}[ \t]+({verbs})\b")


def _code(script: str) -> str:
    """Without its comments, and without the lines that only print."""
    return re.sub(r"""(?m)^\s*(#.*|echo ("[^"$]*"|'[^']*')$)""", "", script)
