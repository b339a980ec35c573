"""One driver behind its own PluginManager: wiring checked, and every failure a `DriverError`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterator
from typing import Any

import pluggy

from forkenv.contract.hookspecs import DriverHooks
from forkenv.plumbing.errors import BrokenPlugin, DriverError, ForkenvError, describe, suggest

REQUIRED_HOOKS = ("capabilities", "reset", "observe", "act")
HOOK_PARAMETERS = {
    name: tuple(inspect.signature(spec).parameters)[1:]
    for name, spec in vars(DriverHooks).items()
    if hasattr(spec, "forkenv_spec")
}
# How a hook says "no" without the world being broken.
ANSWERS: dict[str, tuple[type[OSError], ...]] = {
    "read_file": (FileNotFoundError, PermissionError),
    "execute": (TimeoutError,),
}


class Driver:
    def __init__(self, name: str, instance: object) -> None:
        self.name = name
        self.instance = instance
        if faults := wiring_faults(type(instance)):  # type: ignore[arg-type]
            raise BrokenPlugin(f'driver "{name}" is wired wrongly: {" ".join(faults.values())}')
        manager = pluggy.PluginManager("forkenv")
        manager.add_hookspecs(DriverHooks)
        manager.register(instance)
        callers = {hook: getattr(manager.hook, hook) for hook in HOOK_PARAMETERS}
        self._hooks = {hook: caller for hook, caller in callers.items() if caller.get_hookimpls()}

    def has(self, hook: str) -> bool:
        return hook in self._hooks

    def takes(self, hook: str, parameter: str) -> bool:
        return self.has(hook) and any(
            parameter in impl.argnames + impl.kwargnames
            for impl in self._hooks[hook].get_hookimpls()
        )

    def call(self, hook: str, **arguments: Any) -> Any:
        """Call a hook. One that the driver lacks returns None."""
        caller = self._hooks.get(hook)
        try:
            return caller(**arguments) if caller else None
        except ForkenvError:
            raise
        except (Exception, SystemExit) as error:
            if isinstance(error, ANSWERS.get(hook, ())):
                raise
            raise self.fault(f"failed in {hook}: {describe(error)}") from error

    def fault(self, what: str) -> DriverError:
        return DriverError(f'driver "{self.name}" {what}')


@functools.cache
def wiring_faults(cls: type) -> dict[str, str]:
    """What is wrong with each method, where pluggy would say nothing or too little."""
    faults = {name: f"{name} {fault}" for name in dir(cls) for fault in _faults(cls, name)}
    missing = [hook for hook in REQUIRED_HOOKS if not hasattr(cls, hook)]
    return faults | {hook: f"It has no {hook} hook, which is required." for hook in missing}


def _faults(cls: type, name: str) -> Iterator[str]:
    member = inspect.getattr_static(cls, name, None)
    function = getattr(member, "__func__", member)
    if not inspect.isfunction(function):
        return
    mark = getattr(function, "forkenv_impl", None) or getattr(member, "forkenv_impl", None)
    if mark and mark["specname"]:  # pluggy's way to give a hook a second method.
        name = mark["specname"]
    if not mark:
        if name in HOOK_PARAMETERS:
            yield "has a hook's name but no @hookimpl, so it would never be called."
    elif name not in HOOK_PARAMETERS:
        yield f"is marked @hookimpl but is not a hook. {suggest(name, HOOK_PARAMETERS)}"
    elif inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        yield "is async, and hooks are not awaited. Run coroutines with forkenv.kit.LoopThread."
    else:
        parameters = list(inspect.signature(function).parameters.values())
        if not isinstance(member, staticmethod):
            del parameters[:1]  # self
        for parameter in parameters:
            if parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
                yield f'takes "{parameter}" as keyword-only or variadic; name it plainly.'
            elif parameter.name not in HOOK_PARAMETERS[name]:
                hint = suggest(parameter.name, HOOK_PARAMETERS[name])
                yield f'takes an unknown parameter "{parameter.name}". {hint}'
