"""What an environment inherits from the preset that its `base` names."""

from __future__ import annotations

import attrs

from forkenv_gym_anything.specs import Channel, EnvSpec, Resources

PLAIN_BASE = "x11-lite"


@attrs.frozen
class _Preset:
    screen: tuple[int, int]
    resources: Resources
    hooks: dict[str, str] = attrs.field(factory=dict)


_GNOME = Resources(cpu=2, mem_gb=4, net=True)
_PRESETS = {
    PLAIN_BASE: _Preset(
        (1280, 720),
        Resources(cpu=1, mem_gb=2, net=False),
        {name: f"/workspace/hooks/{name}.sh" for name in ("pre_start", "post_start")},
    ),
    "ubuntu-gnome": _Preset((1920, 1080), attrs.evolve(_GNOME, net=False)),
    "ubuntu-gnome-systemd": _Preset((1366, 768), _GNOME),
    "ubuntu-gnome-systemd_highres": _Preset((1920, 1080), _GNOME),
    "ubuntu-gnome-systemd_highres_gimp": _Preset((1920, 1080), _GNOME),
    "apptainer-xfce-gpu": _Preset((1920, 1080), Resources(cpu=4, mem_gb=8, gpu=1, net=True)),
}


def with_preset(env: EnvSpec) -> EnvSpec:
    """The environment's own values win. A preset's sound channel is left out."""
    preset = _PRESETS.get(env.base or "")
    if preset is None:
        return env
    own = attrs.asdict(env.resources, filter=lambda _, value: value is not None)
    return attrs.evolve(
        env,
        resources=attrs.evolve(preset.resources, **own),
        hooks={**preset.hooks, **env.hooks},
        observation=(*env.observation, Channel("rgb_screen", preset.screen)),
        action=(*env.action, Channel("mouse"), Channel("keyboard")),
    )


def is_linux_desktop(base: str | None) -> bool:
    return base in _PRESETS


def is_empty_script(env: EnvSpec, command: str) -> bool:
    """A preset's hooks name scripts that do nothing, unless the environment mounts its own."""
    preset = _PRESETS.get(env.base or "")
    return preset is not None and command in preset.hooks.values()
