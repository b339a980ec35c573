"""The Linux machine that Gym Anything's environments expect, as a recipe for the gvisor machine."""

from __future__ import annotations

import hashlib
import re
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from forkenv.kit import cache_dir, tree_digests
from forkenv_gym_anything.helpers import in_login_shell
from forkenv_gym_anything.specs import Account, EnvSpec, Permissions, Table, known_part

VARIABLES = {
    "HOME": "/root",
    "USER": "root",
    "TMPDIR": "/tmp",
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
}
START_DESKTOP = (
    "su - ga -c 'DISPLAY=:1 setsid --fork openbox' >/dev/null 2>&1"
    " && until wmctrl -m >/dev/null 2>&1; do sleep 0.1; done"
)
# What hooks take for granted, since Gym Anything's own images have it.
_PACKAGES = (
    *("curl", "dbus-x11", "fonts-dejavu-core", "imagemagick", "openbox", "python3", "scrot"),
    *("sudo", "unzip", "wget", "wmctrl", "x11-apps", "x11-utils", "x11-xkb-utils"),
    *("x11-xserver-utils", "xauth", "xdotool", "xfonts-base", "xterm", "xvfb"),
)
_PACKAGES_OF_BASE = {"ubuntu-gnome-systemd_highres_gimp": ("gimp", "inkscape")}
_GA = Account("ga", uid=1000, permissions=Permissions(sudo=True, sudo_nopasswd=True))
# The display is :1 and open to every user, no package starts its service, and no caret blinks.
_PREPARE = """\
printf '#!/bin/sh\\nexec /usr/bin/Xvfb :1 -ac "$@"\\n' > /usr/local/bin/Xvfb
printf '#!/bin/sh\\nexit 101\\n' > /usr/sbin/policy-rc.d
chmod 755 /usr/local/bin/Xvfb /usr/sbin/policy-rc.d
mkdir -p /workspace /etc/gtk-3.0
printf '[Settings]\\ngtk-cursor-blink = false\\n' > /etc/gtk-3.0/settings.ini"""
# A sandbox runs no system of services and no container, and has no network.
_BEYOND_A_SANDBOX = {
    "systemd": re.compile(r"\b(systemctl|journalctl|systemd-run|snap)\s+\w"),
    "docker": re.compile(r"\b(docker|docker-compose|podman)\s+(run|compose|up|exec|pull|build)\b"),
}


def machine(env: EnvSpec, mounts: Mapping[str, Path], pre_start: str | None) -> Table:
    """`mounts` has the source of each target that `pre_start` may read."""
    lines = [_PREPARE]
    for account in (_GA, *(known_part(table, Account) for table in env.user_accounts)):
        lines += _account_lines(account)
    recipe: Table = {
        "name": "gym-anything",
        "packages": [*_PACKAGES, *_PACKAGES_OF_BASE.get(env.base or "", ())],
    }
    if pre_start:
        lines += _mount_lines(mounts)
        lines += ["apt-get update", "cd /workspace", in_login_shell(pre_start)]
        recipe["files"] = _gathered(list(mounts.values()))
    table: Table = {"type": "gvisor", "user": "root", "image": recipe | {"run": "\n".join(lines)}}
    if env.resources.mem_gb:
        table["memory_mb"] = round(env.resources.mem_gb * 1024)
    return table


def beyond_a_sandbox(scripts: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """What the hooks' scripts call that cannot work here, as needs."""
    for need, pattern in _BEYOND_A_SANDBOX.items():
        calls = [
            f"{hook} calls {found[1]}"
            for hook, script in scripts.items()
            if (found := pattern.search(re.sub(r"(?m)^\s*#.*", "", script)))
        ]
        if calls:
            yield need, f"{', '.join(calls)}, which cannot run in a gVisor sandbox"


def _account_lines(account: Account) -> Iterator[str]:
    rights, name = account.permissions, shlex.quote(account.name)
    own_group = rights.primary_group or account.name
    groups = [*rights.groups, "sudo"] if rights.sudo else list(rights.groups)
    for group in (own_group, *groups):
        yield f"groupadd --force -- {shlex.quote(group)}"
    flags = ["--gid", own_group, "--shell", rights.shell]
    flags += ["--home-dir", rights.home_dir or f"/home/{account.name}", "--create-home"]
    if account.uid is not None:
        flags += ["--uid", str(account.uid)]
    if rights.system_user:
        flags.append("--system")
    yield f"id -- {name} >/dev/null 2>&1 || useradd {shlex.join(flags)} -- {name}"
    yield f"home=$(getent passwd -- {name} | cut -d: -f6)"
    yield 'touch "$home/.Xauthority" "$home/.profile"'
    if groups:
        yield f"usermod --append --groups {shlex.quote(','.join(groups))} -- {name}"
    if account.password:
        yield f"printf '%s\\n' {shlex.quote(f'{account.name}:{account.password}')} | chpasswd"
    if rights.sudo_nopasswd:
        yield f"printf '%s ALL=(ALL) NOPASSWD: ALL\\n' {name} >> /etc/sudoers.d/accounts"
    for variable, value in rights.env_vars.items():
        export = f"export {shlex.quote(f'{variable}={value}')}"
        yield f"""printf '%s\\n' {shlex.quote(export)} >> "$home/.profile\""""
    yield f'chown -R -- {name}: "$home"; chmod -- {shlex.quote(rights.home_permissions)} "$home"'


def _mount_lines(mounts: Mapping[str, Path]) -> Iterator[str]:
    for number, target in enumerate(map(shlex.quote, mounts)):
        yield f'mkdir -p -- "$(dirname -- {target})"; cp -rT -- {number} {target}'
        yield f"find {target} -type f -name '*.sh' -exec chmod +x {{}} +"


def _gathered(sources: list[Path]) -> Path:
    """A recipe takes one folder. This one has a copy of each source, under its number."""
    contents = [
        tree_digests(source, _is_a_cache) if source.is_dir() else source.read_bytes()
        for source in sources
    ]
    cache = cache_dir("gym-anything")
    folder = cache / hashlib.sha256(repr(contents).encode()).hexdigest()[:20]
    if folder.exists():
        return folder
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        (unfinished := Path(scratch, "files")).mkdir()
        for number, source in enumerate(sources):
            copy = shutil.copytree if source.is_dir() else shutil.copy
            copy(source, unfinished / str(number))
        try:
            unfinished.rename(folder)
        except OSError:
            if not folder.exists():  # Otherwise another process has just made the same.
                raise
    return folder


def _is_a_cache(folder: Path) -> bool:
    return folder.name == "__pycache__"
