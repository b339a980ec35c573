"""The machine that an `env.json` asks for: what drivers can be told, and what none can promise."""

from __future__ import annotations

import math
from collections.abc import Iterator

from forkenv_gym_anything.presets import PLAIN_BASE, is_linux_desktop
from forkenv_gym_anything.specs import EnvSpec, Table

ENV_HOOKS = ("pre_start", "post_start", "reset")
_THREADS_PER_CORE = 2
_TRY_OURS = "--machine gvisor builds one like it"
_CAPABILITIES = {
    "rgb_screen": "visual_observation",
    "ui_tree": "accessibility_observation",
    "mouse": "pointer_action",
    "keyboard": "keyboard_action",
}
_MODALITIES = {"rgb_screen": "screen", "ui_tree": "accessibility"}
# Most environments ask for the first kind only because Gym Anything's desktop needs it.
_DESKTOP_PRIVILEGES = ("privileged", "use_systemd", "cap_add", "runtime", "mount_cgroups")
_OTHER_PRIVILEGES = ("devices", "seccomp_profile", "network_allowlist", "secrets_ref")


def capabilities(env: EnvSpec) -> list[str]:
    kinds = [channel.type for channel in env.observation] or ["rgb_screen"]
    kinds += [channel.type for channel in env.action] or ["mouse", "keyboard"]
    return ["shell", *(name for kind, name in _CAPABILITIES.items() if kind in kinds)]


def modalities(env: EnvSpec) -> list[str]:
    kinds = {channel.type for channel in env.observation}
    return [name for kind, name in _MODALITIES.items() if kind in kinds] or ["screen"]


def screen_size(env: EnvSpec) -> tuple[int, int] | None:
    sizes = (channel.resolution for channel in env.observation if channel.resolution)
    return next(sizes, None)


def driver_options(env: EnvSpec) -> dict[str, Table]:
    resources, size = env.resources, screen_size(env)
    has_network = bool(resources.net)
    memory_mb = round(resources.mem_gb * 1024) if resources.mem_gb else None
    cpus = math.ceil(resources.cpu) if resources.cpu else None
    # Gym Anything counts logical processors, and Modal counts physical cores.
    cores = max(resources.cpu / _THREADS_PER_CORE, 0.125) if resources.cpu else None
    desktop = {"size": size, "network": has_network}
    by_driver: dict[str, Table] = {
        "x11": desktop,
        "modal": desktop | {"cpu": cores, "memory_mb": memory_mb},
        "qemu": {"resolution": size, "network": has_network, "cpus": cpus, "memory_mb": memory_mb},
        "osworld": {"screen_size": size},
    }
    return {
        driver: {key: value for key, value in options.items() if value is not None}
        for driver, options in by_driver.items()
    }


def roles_in_turn(env: EnvSpec) -> list[str]:
    """Those of `multi_agent`, if they take turns as our actors do."""
    players = env.multi_agent or {}
    roles = players.get("roles")
    return roles if players.get("turn_based") and isinstance(roles, list) else []


def needs(env: EnvSpec, in_our_image: bool) -> Iterator[tuple[str, str]]:
    """A name for each thing that no driver supplies by itself, and what it is."""
    if env.base not in (None, PLAIN_BASE) and not (in_our_image and is_linux_desktop(env.base)):
        image = f'the programs and accounts of Gym Anything\'s image "{env.base}"'
        yield "base", f"{image}. {_TRY_OURS}" if is_linux_desktop(env.base) else image
    for key in ("image", "dockerfile", "entrypoint", "apptainer", "apks"):
        if value := getattr(env, key):
            yield key, f"{value} ({key} in env.json)"
    if env.multi_agent and not roles_in_turn(env):
        yield "multi_agent", "roles that act at once; forkenv's actors need turn_based = true"
    if env.os_type not in (None, "linux"):
        yield "os_type", f"a {env.os_type} machine"
    if env.resources.gpu:
        yield "gpu", f"{env.resources.gpu} GPU"
    privileges = _OTHER_PRIVILEGES if in_our_image else _DESKTOP_PRIVILEGES + _OTHER_PRIVILEGES
    asked = [key for key in privileges if env.security.get(key)]
    if not in_our_image and str(env.security.get("user")).split(":")[0] in ("root", "0"):
        asked.append("the root user")
    if asked:
        yield "security", ", ".join(asked)
    if env.user_accounts and not in_our_image:
        yield "user_accounts", ", ".join(str(user.get("name")) for user in env.user_accounts)
    for group, channels in (("observation", env.observation), ("action", env.action)):
        for channel in channels:
            if channel.type not in _CAPABILITIES:
                yield channel.type, f"an {group} that forkenv does not have"
    for name, command in env.hooks.items():
        if command and name not in ENV_HOOKS:
            yield name, f"a hook that would never run; there are {', '.join(ENV_HOOKS)}"
