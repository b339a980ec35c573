"""Any registered Gymnasium environment as a forkenv driver."""

from forkenv_gymnasium_driver.driver import Gymnasium

__all__ = ["Gymnasium"]
