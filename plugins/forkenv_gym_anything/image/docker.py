#!/usr/bin/python3
"""The sandbox's `docker` and `docker-compose`. It runs there, on the image's Python.

The machine has already started the compose file's services. So this answers for them, and
passes commands on to `compose-exec`. What it cannot do, it says.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path

_NOTES = Path("/var/lib/forkenv")
_COMPOSE_EXEC = str(_NOTES / "compose-exec")
_NOT_RUNNING = 125
_ALREADY_DONE = ("pull", "login", "info", "version", "--version", "images")


def _containers() -> dict[str, str]:
    """Each service's container name."""
    return dict(json.loads((_NOTES / "containers.json").read_text()))


def _service(name: str) -> str:
    for service, container in _containers().items():
        if name in (service, container) or re.fullmatch(rf".+[-_]{re.escape(service)}[-_]1", name):
            return service
    sys.exit(f"Error: No such container: {name}")


def _is_running(service: str) -> bool:
    asked = subprocess.run([_COMPOSE_EXEC, service, "true"], capture_output=True, input=b"")
    return asked.returncode != _NOT_RUNNING


def _exec(words: list[str], keeps_input: bool) -> int:
    parser = argparse.ArgumentParser(prog="docker exec")
    parser.add_argument("-i", "--interactive", action="store_true", default=keeps_input)
    parser.add_argument("-d", "--detach", action="store_true")
    parser.add_argument("-t", "-T", "--tty", "--no-TTY", action="store_true")
    for name in ("user", "workdir", "env"):
        parser.add_argument(f"-{name[0]}", f"--{name}", action="append", default=[])
    parser.add_argument("container")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    asked = parser.parse_args(words)
    flags = [f"--{key}={one}" for key in ("user", "workdir", "env") for one in getattr(asked, key)]
    command = [_COMPOSE_EXEC, *flags, _service(asked.container), *asked.command]
    nothing = subprocess.DEVNULL
    if asked.detach:
        subprocess.Popen(
            command, stdin=nothing, stdout=nothing, stderr=nothing, start_new_session=True
        )
        return 0
    return subprocess.call(command, stdin=None if asked.interactive else nothing)


def _copy(source: str, target: str) -> int:
    def script(place: str, text: str, *more: str) -> list[str]:
        container, is_inside, path = place.partition(":")
        inside = [_COMPOSE_EXEC, "--user=0", _service(container)] if is_inside else []
        return [*inside, "sh", "-ec", text, "sh", path if is_inside else place, *more]

    pack = 'tar -cf - -C "$(dirname "$1")" "$(basename "$1")"'
    unpack = """
        if [ -d "$1" ]; then exec tar -xof - -C "$1"; fi
        scratch=$(mktemp -d "$1.XXXXXX"); tar -xof - -C "$scratch"
        mv "$scratch/$2" "$1"; rm -rf "$scratch"
    """
    name = os.path.basename(source.rpartition(":")[2].rstrip("/"))
    with subprocess.Popen(script(source, pack), stdout=subprocess.PIPE) as packer:
        status = subprocess.call(script(target, unpack, name), stdin=packer.stdout)
    return packer.returncode or status


def _describe(words: list[str], usual: str, names_them: bool) -> int:
    """`ps` and `inspect`, with the fields that scripts ask for."""
    parser = argparse.ArgumentParser(prog="docker")
    parser.add_argument("--format", *(["-f"] if names_them else []), default=usual)
    parser.add_argument("--filter", *([] if names_them else ["-f"]), action="append", default=[])
    parser.add_argument("-q", "--quiet", action="store_const", dest="format", const="{{.ID}}")
    parser.add_argument("-a", "--all", action="store_true", default=names_them)
    parser.add_argument("names", nargs="*")
    asked = parser.parse_args(words)
    patterns = [one[5:] for one in asked.filter if one.startswith("name=")]
    for service in [_service(name) for name in asked.names] or _containers():
        name, is_up = _containers()[service], _is_running(service)
        fields = {
            **dict.fromkeys(("ID", "Name", "Names"), name),
            **dict.fromkeys(("State", "State.Status"), "running" if is_up else "exited"),
            "Status": "Up (healthy)" if is_up else "Exited",
            "State.Running": str(is_up).lower(),
            "State.Health.Status": "healthy" if is_up else "unhealthy",
        }
        line = asked.format.removeprefix("table ").replace("\\t", "\t")
        for key, value in fields.items():
            line = re.sub(rf"{{{{ *\.{key} *}}}}", value, line)
        if "{{" in line:
            return _refuse(f"the format {asked.format}")
        if (is_up or asked.all) and all(re.search(one, name) for one in patterns):
            print(line)
    return 0


def _refuse(what: str) -> int:
    print(f"forkenv's docker cannot do {what}", file=sys.stderr)
    return 1


def main(words: list[str]) -> int:
    is_compose = words[:1] == ["compose"]
    words = words[is_compose:]
    while words and words[0].startswith("-") and words[0] != "--version":
        words = words[1 if "=" in words[0] else 2 :]  # The compose file, or the project's name.
    verb, *rest = words or ["nothing"]
    has_been_up = _NOTES / "compose-up"
    if verb == "up":
        has_been_up.touch()
    if verb in (*_ALREADY_DONE, "up") or (verb == "down" and not has_been_up.exists()):
        return 0
    if verb == "exec":
        return _exec(rest, keeps_input=is_compose)
    if verb == "cp" and len(rest) == 2:
        return _copy(*rest)
    if verb == "ps":
        return _describe(rest, "{{.Names}}\t{{.Status}}", names_them=False)
    if verb == "inspect":
        return _describe(rest, '[{"Name": "{{.Name}}"}]', names_them=True)
    if verb == "logs":
        print("A service's log is in the run's folder, under logs/.", file=sys.stderr)
        return 0
    return _refuse(verb)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
