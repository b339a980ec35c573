"""The ways in which open GUI models write their actions. Add one under `forkenv.dialects`."""

from forkenv_model.dialects.contract import Dialect

__all__ = ["Dialect"]
