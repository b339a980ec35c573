#!/usr/bin/python3
"""The sandbox's `systemctl`. It runs there, on the image's Python.

A packaged service is run by its init script, which Debian keeps working without systemd. All else
goes to docker-systemctl-replacement, which reads unit files.
"""

from __future__ import annotations

import fnmatch
import subprocess
import sys
from pathlib import Path

_REPLACEMENT = "/usr/local/lib/systemctl"
_UNITS, _SCRIPTS, _NOTES = (
    Path("/etc/systemd/system"),
    Path("/etc/init.d"),
    Path("/var/lib/forkenv"),
)
_SCRIPT_VERBS = ("start", "stop", "restart", "reload", "status", "is-active")
_INACTIVE = 3
# Packages recommend these. They look after hardware, networks or updates, which a sandbox lacks.
_NOT_AT_BOOT = (
    *("ModemManager", "NetworkManager*", "anacron", "avahi-*", "console-setup", "containerd"),
    *("cups*", "docker", "e2scrub*", "lm-sensors", "networkd-*", "networking", "rsync"),
    *("smartmontools", "snapd*", "systemd-*", "unattended-upgrades", "wpa_supplicant"),
)


def _init_script(unit: str) -> Path | None:
    """None also if the environment has written or changed the unit."""
    name = unit.removesuffix(".service")
    own = _UNITS / f"{name}.service"
    if own.is_symlink():  # Another name, as mysql is for mariadb.
        name = own.resolve().stem
    elif own.exists():
        return None
    is_changed = any((_UNITS / f"{name}.service.d").glob("*.conf"))
    return _SCRIPTS / name if (_SCRIPTS / name).is_file() and not is_changed else None


def _act(verb: str, unit: str, flags: list[str]) -> int:
    is_quiet = "--quiet" in flags or "-q" in flags
    script = None if "--user" in flags else _init_script(unit)
    command = [str(script), verb] if script else [_REPLACEMENT, *flags, verb, unit]
    if verb != "is-active":
        # In a session of its own, so that the service outlasts the hook's command.
        output = sys.stdout if verb == "status" else sys.stderr
        return subprocess.call(
            command, stdin=subprocess.DEVNULL, stdout=output, start_new_session=True, cwd="/"
        )
    if script:
        is_active = not _quietly(str(script), "status")
    else:  # Its own is-active knows only the units that are enabled.
        asked = [_REPLACEMENT, *set(flags) & {"--user"}, "show", "--property=ActiveState", unit]
        is_active = b"=active" in subprocess.run(asked, capture_output=True).stdout
    if not is_quiet:
        print("active" if is_active else "inactive")
    return 0 if is_active else _INACTIVE


def _boot() -> int:
    """Start what `pre_start` started, which must work, and what it or its packages enabled."""
    started = {path.name for path in (_NOTES / "started").iterdir()}
    in_base = (_NOTES / "enabled-in-base").read_text().split()
    wanted = _UNITS.glob("multi-user.target.wants/*.service")
    enabled = {path.stem for path in wanted if path.name not in in_base}
    failed = []
    for unit in sorted(started | enabled, key=lambda one: (_init_script(one) is None, one)):
        if any(fnmatch.fnmatchcase(unit, pattern) for pattern in _NOT_AT_BOOT):
            continue
        is_known = _init_script(unit) or not _quietly(_REPLACEMENT, "cat", unit)
        if is_known and _act("start", unit, []) and unit in started:
            failed.append(unit)
    if failed:
        print(f"pre_start started {', '.join(failed)}, which fails here", file=sys.stderr)
    return 1 if failed else 0


def _quietly(*command: str) -> int:
    return subprocess.run(command, capture_output=True).returncode


def main(words: list[str]) -> int:
    flags = [word for word in words if word.startswith("-")]
    verb, *units = [word for word in words if word not in flags] or ["list-units"]
    if verb == "default":
        return _boot()
    if verb in ("enable", "disable") and "--now" in flags:
        flags.remove("--now")
        if status := subprocess.call([_REPLACEMENT, *flags, verb, *units]):
            return status
        verb = "start" if verb == "enable" else "stop"
    if verb in _SCRIPT_VERBS and units:
        return max(_act(verb, unit, flags) for unit in units)
    return subprocess.call([_REPLACEMENT, *words])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
