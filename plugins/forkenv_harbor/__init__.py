"""Harbor's task folders as a task format, and `Environment` for Harbor's own command."""

from typing import Any


def __getattr__(name: str) -> Any:
    """Only `Environment` needs Harbor itself."""
    if name != "Environment":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from forkenv_harbor.environment import Environment

    return Environment
