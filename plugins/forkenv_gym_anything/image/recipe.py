"""The recipe of an environment's image: the usual packages, its accounts and its `pre_start`."""

from __future__ import annotations

import hashlib
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from forkenv.kit import cache_dir, tree_digests
from forkenv_gym_anything.specs import Account, EnvSpec, Permissions, Table, known_part

# What hooks take for granted, since Gym Anything's own images have it.
_PACKAGES = (
    *("adwaita-icon-theme", "dbus", "dbus-x11", "dconf-cli", "libgl1-mesa-dri", "libglib2.0-bin"),
    *("openbox", "pulseaudio", "pulseaudio-utils", "xauth", "xdg-utils", "xvfb"),
    *("x11-apps", "x11-utils", "x11-xkb-utils", "x11-xserver-utils"),
    *("fonts-dejavu-core", "fonts-liberation", "locales", "tzdata", "xfonts-base"),
    *("ffmpeg", "gedit", "gnome-terminal", "imagemagick", "scrot", "wmctrl", "xdotool", "xterm"),
    *("bc", "curl", "file", "git", "gnupg", "iproute2", "less", "lsb-release", "nano", "net-tools"),
    *("ca-certificates", "procps", "psmisc", "sudo", "unzip", "vim", "wget", "xz-utils", "zip"),
    *("build-essential", "python3-dev", "python3-pip"),
    *("python3-numpy", "python3-pil", "python3-tk"),
)
_PACKAGES_OF_BASE = {"ubuntu-gnome-systemd_highres_gimp": ("gimp", "inkscape")}
_GA = Account("ga", uid=1000, permissions=Permissions(sudo=True, sudo_nopasswd=True))


def recipe(
    env: EnvSpec, mounts: Mapping[str, Path], pre_start: str | None, has_own_base: bool
) -> Table:
    """`mounts` has the source of each target that `pre_start`, which is shell text, may read."""
    lines = [Path(__file__).with_name("prepare.sh").read_text(encoding="utf-8")]
    if more := _PACKAGES_OF_BASE.get(env.base or ""):
        lines.append(f"apt-get install -y {shlex.join(more)}")
    for account in (_GA, *(known_part(table, Account) for table in env.user_accounts)):
        lines += _account_lines(account)
    # As one of these, the browser is installed once for all environments. Ubuntu has none.
    packages = _PACKAGES if has_own_base else (*_PACKAGES, "chromium")
    table: Table = {"name": "gym-anything", "packages": list(packages)}
    if pre_start:
        lines += [*_mount_lines(mounts), "cd /workspace", pre_start]
        table["files"] = _gathered(list(mounts.values()))
    return table | {"run": "\n".join([*lines, "apt-get clean"])}


def _account_lines(account: Account) -> Iterator[str]:
    rights, name = account.permissions, shlex.quote(account.name)
    own_group = rights.primary_group or account.name
    groups = [*rights.groups, "sudo"] if rights.sudo else list(rights.groups)
    yield f"groupadd --force -- {shlex.quote(own_group)}"
    for group in groups:  # A package that brings one, such as `input`, insists on a system group.
        yield f"groupadd --force --system -- {shlex.quote(group)}"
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
