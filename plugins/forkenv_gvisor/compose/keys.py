"""The keys of a compose file that we read, each in its long form. All scalars come as text."""

from __future__ import annotations

import re
import shlex
from typing import Annotated, Any, Literal

import attrs

# These name, limit or harden a container. The sandbox has one limit for all.
_PASSED_OVER = {
    "": "name version",
    "service": "annotations attach cap_drop cpu_shares cpus develop domainname init labels logging"
    " mem_limit mem_reservation memswap_limit pids_limit platform pull_policy read_only"
    " security_opt shm_size stop_grace_period stop_signal ulimits",
    "build": "cache_from cache_to labels network no_cache platforms pull shm_size tags",
    "volume": "bind consistency tmpfs",
    "port": "app_protocol host_ip mode name",
}
_UNSUPPORTED = {
    "": "include models",
    "service": "cap_add cgroup cgroup_parent device_cgroup_rules devices dns dns_opt dns_search"
    " extends external_links gpus group_add ipc mac_address pid post_start pre_stop privileged"
    " runtime sysctls userns_mode uts volumes_from",
    "build": "additional_contexts dockerfile_inline extra_hosts privileged secrets ssh",
}
_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION = r"(\d+(?:\.\d+)?)(us|ms|s|m|h)"
_Variables = dict[str, str | None]


@attrs.frozen
class Flag:
    is_on: bool = False

    @classmethod
    def from_text(cls, text: str) -> Flag:
        if text.lower() not in ("true", "yes", "on", "false", "no", "off"):
            raise ValueError(f"expected true or false, found {text!r}")
        return cls(text.lower() in ("true", "yes", "on"))

    def __bool__(self) -> bool:
        return self.is_on


@attrs.frozen
class Duration:
    seconds: float

    @classmethod
    def from_text(cls, text: str) -> Duration:
        if not re.fullmatch(f"0|({_DURATION})+", text):
            raise ValueError(f"expected a time such as 5s or 1m30s, found {text!r}")
        return cls(sum(float(n) * _SECONDS[unit] for n, unit in re.findall(_DURATION, text)))


def _matching(pattern: str, what: str) -> Any:
    def check(text: str) -> None:
        if not re.fullmatch(pattern, text, re.ASCII | re.DOTALL):
            raise ValueError(f"expected {what}, found {text!r}")

    return check


_Name = Annotated[str, _matching(r"[A-Za-z0-9][\w.-]{0,62}", "letters, digits, dots, - and _")]
_Inside = Annotated[str, _matching(r"/+[^/].*", "an absolute path below /")]
_Ports = Annotated[str, _matching(r"\d{1,5}(-\d{1,5})?", "a port, or a range of them")]


@attrs.frozen(kw_only=True)
class Build:
    context: str = "."
    dockerfile: str = "Dockerfile"
    args: _Variables = attrs.field(factory=dict)
    target: str | None = None


@attrs.frozen(kw_only=True)
class Healthcheck:
    """What it leaves out comes from the image."""

    test: tuple[str, ...] | None = None
    interval: Duration | None = None
    timeout: Duration | None = None
    start_period: Duration | None = None
    start_interval: Duration | None = None
    retries: Annotated[str, _matching(r"\d+", "a whole number")] | None = None
    disable: Flag = Flag()


@attrs.frozen(kw_only=True)
class Dependency:
    condition: Literal["service_started", "service_healthy", "service_completed_successfully"] = (
        "service_started"
    )
    required: Flag = Flag(True)
    restart: Flag = Flag()


@attrs.frozen(kw_only=True)
class VolumeOptions:
    nocopy: Flag = Flag()


@attrs.frozen(kw_only=True)
class Volume:
    type: Literal["bind", "volume", "tmpfs"] = "volume"
    source: str | None = None
    target: _Inside
    read_only: Flag = Flag()
    volume: VolumeOptions = VolumeOptions()


@attrs.frozen(kw_only=True)
class Port:
    target: _Ports
    published: _Ports | None = None
    protocol: str = "tcp"


@attrs.frozen(kw_only=True)
class EnvFile:
    path: str
    required: Flag = Flag(True)


@attrs.frozen(kw_only=True)
class Granted:
    """A service's secret or config."""

    source: str
    target: str | None = None


@attrs.frozen(kw_only=True)
class Attachment:
    aliases: tuple[_Name, ...] = ()


@attrs.frozen(kw_only=True)
class Service:
    image: str | None = None
    build: Build | None = None
    command: tuple[str, ...] | None = None
    entrypoint: tuple[str, ...] | None = None
    environment: _Variables = attrs.field(factory=dict)
    env_file: tuple[EnvFile, ...] = ()
    user: str | None = None
    working_dir: str | None = None
    volumes: tuple[Volume, ...] = ()
    secrets: tuple[Granted, ...] = ()
    configs: tuple[Granted, ...] = ()
    depends_on: dict[str, Dependency] = attrs.field(factory=dict)
    healthcheck: Healthcheck = Healthcheck()
    restart: Annotated[
        str, _matching(r"no|false|always|unless-stopped|on-failure(:\d+)?", "a restart policy")
    ] = "no"
    ports: tuple[Port, ...] = ()
    expose: tuple[Port, ...] = ()
    hostname: _Name | None = None
    container_name: _Name | None = None
    networks: dict[str, Attachment] = attrs.field(factory=lambda: {"default": Attachment()})
    network_mode: str | None = None
    links: tuple[str, ...] = ()
    extra_hosts: dict[_Name, str] = attrs.field(factory=dict)
    profiles: tuple[str, ...] = ()
    stdin_open: Flag = Flag()
    tty: Flag = Flag()
    is_default: Flag = Flag()


@attrs.frozen(kw_only=True)
class Declared:
    """A volume, network, secret or config at the top of the file."""

    file: str | None = None
    internal: Flag = Flag()


@attrs.frozen(kw_only=True)
class File:
    services: dict[_Name, Service]
    volumes: dict[str, Declared] = attrs.field(factory=dict)
    networks: dict[str, Declared] = attrs.field(factory=dict)
    secrets: dict[str, Declared] = attrs.field(factory=dict)
    configs: dict[str, Declared] = attrs.field(factory=dict)


class LongForm:
    """Spells out the short forms. What has neither form is left for `structure` to refuse."""

    def __init__(self) -> None:
        self.refused: list[str] = []

    def of_file(self, data: dict[str, Any]) -> dict[str, Any]:
        data = dict(self._table(data, "", ""))
        for kind in ("services", "volumes", "networks", "secrets", "configs"):
            if isinstance(data.get(kind), dict):
                spell = self.of_service if kind == "services" else self._declared
                data[kind] = {k: spell(v or {}, f"{kind}.{k}.") for k, v in data[kind].items()}
        return data

    def of_service(self, given: Any, at: str) -> Any:
        if not isinstance(given, dict):
            return given
        service = self._table(given, "service", at)
        self._check_deploy(service.pop("deploy", {}), service.pop("scale", "1"), at)
        if "x-default" in service:
            service["is_default"] = service.pop("x-default")
        if tmpfs := _listed(service.pop("tmpfs", [])):
            more = [{"type": "tmpfs", "target": str(one).partition(":")[0]} for one in tmpfs]
            service["volumes"] = [*_listed(service.get("volumes", [])), *more]
        forms: dict[str, Any] = {
            "build": lambda value: self._build(value, f"{at}build."),
            "command": _words,
            "entrypoint": _words,
            "environment": _mapping,
            "extra_hosts": lambda value: _mapping(value, "[=:]"),
            "env_file": self._each(lambda text: {"path": text}),
            "volumes": self._each(_volume, "volume"),
            "ports": self._each(_port, "port"),
            "expose": self._each(_port),
            "secrets": self._each(lambda text: {"source": text}),
            "configs": self._each(lambda text: {"source": text}),
            "depends_on": _tables,
            "networks": _tables,
            "healthcheck": _healthcheck,
        }
        for key in forms.keys() & service.keys():
            try:
                service[key] = forms[key](service[key])
            except ValueError as error:
                raise ValueError(f"{at}{key}: {error}") from None
        return service

    def _table(self, given: Any, kind: str, at: str = "") -> Any:
        if not isinstance(given, dict):
            return given
        unsupported = _UNSUPPORTED.get(kind, "").split()
        self.refused += [
            f"{at}{key}" for key in unsupported if (given.get(key) or "false") != "false"
        ]
        left_out = (*unsupported, *_PASSED_OVER.get(kind, "").split())
        return {k: v for k, v in given.items() if k not in left_out and v is not None}

    def _each(self, spell: Any, kind: str = "other") -> Any:
        return lambda value: [
            spell(one) if isinstance(one, str) else self._table(one, kind) for one in _listed(value)
        ]

    def _build(self, given: Any, at: str) -> Any:
        build = self._table({"context": given} if isinstance(given, str) else given, "build", at)
        if isinstance(build, dict) and "args" in build:
            build["args"] = _mapping(build["args"])
        return build

    def _declared(self, given: Any, at: str) -> Any:
        if not isinstance(given, dict):
            return given
        foreign = ["content", "environment", "external", "driver_opts"]
        if not at.startswith("networks."):  # There is one network, whatever they are.
            self.refused += [f"{at}{k}" for k in foreign if (given.get(k) or "false") != "false"]
        return {key: given[key] for key in ("file", "internal") if given.get(key)}

    def _check_deploy(self, deploy: Any, scale: Any, at: str) -> None:
        deploy = deploy if isinstance(deploy, dict) else {}
        if (scale, deploy.get("replicas", "1")) != ("1", "1"):
            self.refused.append(f"{at}{'deploy.replicas' if scale == '1' else 'scale'}")
        if "'devices':" in repr(deploy.get("resources")):
            self.refused.append(f"{at}deploy.resources.reservations.devices")


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _words(value: Any) -> Any:
    return shlex.split(value) if isinstance(value, str) else value


def _mapping(value: Any, separator: str = "=") -> Any:
    if not (isinstance(value, list) and all(isinstance(line, str) for line in value)):
        return value
    pairs = ([*re.split(separator, line, maxsplit=1), None] for line in value)
    return {pair[0]: pair[1] for pair in pairs}


def _tables(value: Any) -> Any:
    if isinstance(value, list):
        return {str(name): {} for name in value}
    return {k: v or {} for k, v in value.items()} if isinstance(value, dict) else value


def _healthcheck(value: Any) -> Any:
    if isinstance(value, dict) and isinstance(value.get("test"), str):
        return value | {"test": ["CMD-SHELL", value["test"]]}
    return value


def _volume(text: str) -> dict[str, Any]:
    if ":" not in text:
        return {"target": text}
    source, target, *rest = text.split(":", 2)
    options = "".join(rest).split(",")
    return {
        "type": "bind" if source.startswith((".", "/", "~")) else "volume",
        "source": source,
        "target": target,
        "read_only": str("ro" in options),
        "volume": {"nocopy": str("nocopy" in options)},
    }


def _port(text: str) -> dict[str, Any]:
    numbers, _, protocol = text.partition("/")
    *outside, target = numbers.split(":")
    published = {"published": outside[-1]} if outside and outside[-1] else {}
    return {"target": target, "protocol": protocol or "tcp", **published}
