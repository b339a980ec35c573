"""A compose file's services, checked against what one sandbox can do."""

from __future__ import annotations

import graphlib
import ipaddress
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

from forkenv import ManifestError
from forkenv.kit import Invalid, structure, suggest
from forkenv_gvisor.compose import keys
from forkenv_gvisor.compose.files import read_variables, read_yaml
from forkenv_gvisor.images.recipe import ONLY_FOR_BUILDING, Recipe
from forkenv_gvisor.images.source import Source

# People mount these to give a container their time zone. A sandbox's is UTC.
_TIME_ZONE = ("/etc/localtime", "/etc/timezone")


@attrs.frozen(kw_only=True)
class Compose:
    """The machine's key `compose`, as a table."""

    file: Path = attrs.field(metadata=ONLY_FOR_BUILDING)
    service: str | None = None
    """The one that the driver runs in."""
    variables: dict[str, str] = attrs.field(factory=dict)
    """For `${NAME}`, over those of the .env beside the file."""
    profiles: tuple[str, ...] = ()
    bases: dict[str, Source] = attrs.field(factory=dict)
    folder: Path | None = attrs.field(default=None, metadata=ONLY_FOR_BUILDING)
    """What the file's paths are relative to. By default, its own folder."""
    within: Path | None = attrs.field(default=None, metadata=ONLY_FOR_BUILDING)
    """The folder that holds all that the file may name. By default, `folder`."""
    defaults: dict[str, Any] = attrs.field(factory=dict)
    """Keys of `service`, for where the file gives none."""

    def __attrs_post_init__(self) -> None:
        if self.defaults and not self.service:
            raise ValueError("defaults needs a service")


@attrs.frozen
class Service:
    given: keys.Service
    recipe: Recipe
    variables: dict[str, str]
    volumes: tuple[keys.Volume, ...]
    """The source of a bind is an absolute path."""
    has_network: bool


class Project:
    """With `is_beside`, the driver has an image of its own, and runs in no service."""

    def __init__(self, table: Compose, is_beside: bool = False) -> None:
        self._table, self._folder = table, table.folder or table.file.parent
        dotenv = self._folder / ".env"
        self._variables = dict(table.variables)
        if dotenv.is_file():
            found = read_variables(self._path(".env", ".env"), table.variables)
            self._variables = found | table.variables
        self._file, self._refused = self._read()
        chosen = {
            name: given
            for name, given in self._file.services.items()
            if not given.profiles or {*given.profiles} & {*table.profiles}
        }
        if not chosen:
            raise self._error("services: there is none to run")
        self.services = {name: self._service(name, given) for name, given in chosen.items()}
        self.main = None if is_beside else self._main()
        self.needs = {name: dict(self._needs_of(name)) for name in chosen}
        """For each service, those that it depends on, with the conditions."""
        self.forwards = self._check_ports()
        """For a published port, the one that its service listens on."""
        self._check_order()
        self._check_networks()
        if self._refused:
            lines = "".join(f"\n  {line}" for line in self._refused)
            raise self._error(f"one sandbox cannot run a compose file with:{lines}")

    def host_names(self) -> list[str]:
        names: list[str | None] = []
        for name, service in self.services.items():
            given = service.given
            names += [name, given.hostname, given.container_name]
            names += [alias for one in given.networks.values() for alias in one.aliases]
            names += [link.rpartition(":")[2] for link in given.links]
        return list(dict.fromkeys(filter(None, names)))

    def bound_paths(self) -> list[Path]:
        volumes = (volume for service in self.services.values() for volume in service.volumes)
        return sorted({Path(one.source) for one in volumes if one.type == "bind" and one.source})

    def _read(self) -> tuple[keys.File, list[str]]:
        table, spelling = self._table, keys.LongForm()
        try:
            data = spelling.of_file(read_yaml(table.file, self._variables))
            if table.defaults and isinstance(services := data.setdefault("services", {}), dict):
                defaults = spelling.of_service(table.defaults, "defaults.")
                services[table.service] = _merged(defaults, services.get(table.service, {}))
            return structure(data, keys.File), spelling.refused
        except (Invalid, ValueError) as error:
            raise self._error(str(error)) from None

    def _service(self, name: str, given: keys.Service) -> Service:
        at = f"services.{name}"
        variables: dict[str, str] = {}
        for one in given.env_file:
            if (file := self._path(one.path, f"{at}.env_file")).exists() or one.required:
                variables |= read_variables(file, self._variables)
        if given.network_mode not in (None, "bridge", "default", "none", "host") and not str(
            given.network_mode
        ).startswith("service:"):
            self._refused.append(f"{at}.network_mode: {given.network_mode}")
        for host, address in given.extra_hosts.items():
            try:
                ipaddress.ip_address(address)
            except ValueError:
                self._refused.append(f"{at}.extra_hosts: {host}; name it in the machine's hosts")
        networks = (self._file.networks.get(one, keys.Declared()) for one in given.networks)
        return Service(
            given,
            self._recipe(given, at),
            variables | self._given(given.environment),
            tuple(self._volumes(given, at)),
            given.network_mode != "none" and not all(one.internal for one in networks),
        )

    def _given(self, values: dict[str, str | None]) -> dict[str, str]:
        """A name without a value takes that of the variable, if there is one."""
        found = {k: self._variables.get(k) if v is None else v for k, v in values.items()}
        return {name: value for name, value in found.items() if value is not None}

    def _recipe(self, given: keys.Service, at: str) -> Recipe:
        # One service may run the image that another builds.
        twins = (one for one in self._file.services.values() if one.image == given.image)
        build = given.build or (given.image and next((t.build for t in twins if t.build), None))
        if build:
            if "://" in build.context or build.context.startswith("git@"):
                raise self._error(f"{at}.build: the context must be a folder of this computer")
            context = self._path(build.context, f"{at}.build")
            dockerfile = self._path(context / build.dockerfile, f"{at}.build")
            if not dockerfile.is_file():
                raise self._error(f"{at}.build: {dockerfile} is not a file")
            return Recipe(
                dockerfile=dockerfile,
                context=context,
                args=self._given(build.args),
                target=build.target,
                bases=self._table.bases,
            )
        if not given.image:
            raise self._error(f"{at}: it needs an image or a build")
        try:
            base = self._table.bases.get(given.image) or Source.from_text(given.image, self._folder)
        except ValueError as error:
            raise self._error(f"{at}.image: {error}") from None
        return Recipe(base=base, docker_defaults=True)

    def _volumes(self, given: keys.Service, at: str) -> Iterator[keys.Volume]:
        for volume in given.volumes:
            if volume.type != "bind":
                if volume.source and volume.source not in self._file.volumes:
                    advice = suggest(volume.source, self._file.volumes)
                    raise self._error(f'{at}.volumes: "{volume.source}" is not declared. {advice}')
                yield volume
            elif not volume.source:
                raise self._error(f"{at}.volumes: the bind at {volume.target} needs a source")
            elif volume.source.endswith("docker.sock"):
                self._refused.append(f"{at}.volumes: Docker's own socket")
            elif volume.source not in _TIME_ZONE:
                yield attrs.evolve(volume, source=str(self._path(volume.source, f"{at}.volumes")))
        for kind, folder in (("secrets", "/run/secrets"), ("configs", "/")):
            for one in getattr(given, kind):
                if (declared := getattr(self._file, kind).get(one.source)) is None:
                    raise self._error(f'{at}.{kind}: "{one.source}" is not declared')
                if declared.file:  # Any other kind has been refused.
                    if not (file := self._path(declared.file, f"{kind}.{one.source}")).exists():
                        raise self._error(f"{kind}.{one.source}: {file} does not exist")
                    target = os.path.join(folder, one.target or one.source)
                    yield keys.Volume(
                        type="bind", source=str(file), target=target, read_only=keys.Flag(True)
                    )

    def _path(self, text: str | Path, at: str) -> Path:
        """The file may be a stranger's, and what it names becomes readable in the sandbox."""
        path = (self._folder / os.path.expanduser(text)).resolve()
        if not path.is_relative_to(within := (self._table.within or self._folder).resolve()):
            raise self._error(
                f"{at}: {path} lies outside {within}. To allow that, set"
                " environment.machine.compose.within to a folder that holds both."
            )
        return path

    def _main(self) -> str:
        if named := self._table.service:
            if named not in self.services:
                raise self._error(f'there is no service "{named}". {suggest(named, self.services)}')
            return named
        marked = [name for name, service in self.services.items() if service.given.is_default]
        return next(n for n in ("default", *marked, "main", *self.services) if n in self.services)

    def _needs_of(self, name: str) -> Iterator[tuple[str, str]]:
        given = self.services[name].given
        linked = {link.partition(":")[0]: keys.Dependency() for link in given.links}
        for other, dependency in (linked | given.depends_on).items():
            if other in self.services:
                yield other, dependency.condition
            elif dependency.required:
                advice = suggest(other, self.services)
                raise self._error(f'services.{name}.depends_on: "{other}" does not run. {advice}')

    def _check_order(self) -> None:
        try:
            graphlib.TopologicalSorter(self.needs).prepare()
        except graphlib.CycleError as error:
            raise self._error(f"depends_on goes round: {', '.join(error.args[1])}") from None

    def _check_ports(self) -> dict[int, int]:
        owners: dict[tuple[int, str], str] = {}
        forwards = {}

        def claim(port: int, protocol: str, name: str) -> None:
            if (first := owners.setdefault((port, protocol), name)) != name:
                self._refused.append(f"port {port} in both {first} and {name}; give each its own")

        for name, service in self.services.items():
            for port in (*service.given.ports, *service.given.expose):
                for target in _range(port.target):
                    claim(target, port.protocol, name)
                # A published port is for what runs outside the services.
                if port.published and port.protocol == "tcp" and self.main is None:
                    for pair in zip(_range(port.published), _range(port.target), strict=False):
                        claim(pair[0], "tcp", name)
                        forwards[pair[0]] = pair[1]
        return {port: target for port, target in forwards.items() if port not in (0, target)}

    def _check_networks(self) -> None:
        """We cannot keep the agent from a service, and a task may count on that."""
        if self.main is None:
            return
        own = self.services[self.main].given
        for name, service in self.services.items():
            modes = own.network_mode, service.given.network_mode
            if name != self.main and "none" in modes:
                self._refused.append(f"network_mode: none, which keeps {self.main} from {name}")
            elif not (any(modes) or own.networks.keys() & service.given.networks.keys()):
                self._refused.append(f"networks that keep {self.main} from {name}")

    def _error(self, what: str) -> ManifestError:
        return ManifestError(f"{self._table.file}: {what}".rstrip())


def _range(text: str) -> range:
    first, _, last = text.partition("-")
    return range(int(first), min(int(last or first), 65535) + 1)


def _merged(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {key: _merged(under.get(key), value) for key, value in over.items()}
