"""Module paths of release 0.1 that still import, and where their contents are now."""

from __future__ import annotations

import importlib
import importlib.machinery
import sys
import types

MOVED: dict[str, tuple[str, ...]] = {
    "agents": ("engine.agents",),
    "capabilities": ("planning.capabilities",),
    "checkpoint": ("engine.checkpoint",),
    "codec": ("plumbing.codec", "plumbing.secrets"),
    "comparison": ("proof.comparison", "proof.pixels"),
    "driver": ("planning.driver",),
    "env": ("engine.env",),
    "episode": ("engine.episode",),
    "errors": ("plumbing.errors",),
    "events": ("contract.events",),
    "files": ("plumbing.files",),
    "frame": ("contract.frame",),
    "hookspecs": ("contract.hookspecs",),
    "intervening": ("engine.interventions", "engine.responses"),
    "interventions": ("contract.intervention",),
    "live_world": ("engine.world",),
    "loop": ("plumbing.loop",),
    "manifest.schema": ("planning.schema",),
    "observation": ("contract.observation",),
    "paths": ("plumbing.dotted_paths",),
    "plan": ("planning.plan",),
    "plugins": ("plumbing.plugins",),
    "preflight": ("planning.preflight", "planning.offer"),
    "presenting": ("kit.presenting",),
    "probes": ("planning.probes",),
    "process": ("plumbing.process",),
    "reference": ("plumbing.reference",),
    "restoration": ("engine.rebuild",),
    "result": ("contract.result",),
    "resuming": ("engine.resume",),
    "run": ("engine.run", "record.reader"),
    "sampling": ("actions.sampling",),
    "schema": ("plumbing.json_schema",),
    "setup_steps": ("engine.setup",),
    "snapshot": ("proof.snapshot",),
    "structuring": ("plumbing.structuring",),
    "survey": ("planning.survey",),
    "values": ("contract.values",),
    "verification": ("planning.judge",),
    "world": ("contract.world",),
}


class _Finder:
    """An old path is its new module itself or, if it was split, has the names of all its parts."""

    def find_spec(self, name: str, *where: object) -> importlib.machinery.ModuleSpec | None:
        package, _, old = name.partition(".")
        if package != "forkenv" or old not in MOVED:
            return None
        return importlib.machinery.ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: types.ModuleType) -> None:
        homes = MOVED[module.__name__.removeprefix("forkenv.")]
        parts = [importlib.import_module(f"forkenv.{home}") for home in homes]
        if len(parts) == 1:
            sys.modules[module.__name__] = parts[0]
            return
        for part in parts:
            vars(module).update({k: v for k, v in vars(part).items() if not k.startswith("__")})


def install() -> None:
    sys.meta_path.append(_Finder())
