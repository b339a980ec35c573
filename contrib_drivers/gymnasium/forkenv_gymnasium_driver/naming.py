"""The option `env_id`, whose module may lie beside the manifest."""

from __future__ import annotations

import dataclasses
import functools
from types import ModuleType

import attrs
import gymnasium
from gymnasium.envs.registration import EnvSpec

from forkenv.kit import Reference, load_source


@attrs.frozen
class EnvId:
    """An id such as "Name-v0", or "module:Name-v0" for an environment that the module registers."""

    text: str
    reference: Reference | None = None

    @classmethod
    def from_text(cls, text: str) -> EnvId:
        return cls(str(text), Reference.from_text(text) if ":" in text else None)

    def __str__(self) -> str:
        return self.text

    def resolve(self) -> str | EnvSpec:
        """What to pass to `gymnasium.make`, which by itself finds only installed modules."""
        if self.reference is None or self.reference.file is None:
            return self.text
        spec = _registry_after(load_source(self.reference.file)).get(self.reference.name)
        if spec is None:
            return self.reference.name  # Gymnasium finds the latest version, or says what is wrong.
        if isinstance(spec.entry_point, str):
            module, _, name = spec.entry_point.partition(":")
            beside = Reference(module, name, self.reference.folders)
            if beside.file:
                return dataclasses.replace(spec, entry_point=beside.load())
        return spec


@functools.cache
def _registry_after(module: ModuleType) -> dict[str, EnvSpec]:
    """As the module left it. Another manifest's module may register the same id later."""
    return dict(gymnasium.registry)
