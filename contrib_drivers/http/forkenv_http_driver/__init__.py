"""A forkenv driver in any language, behind the JSON protocol in README.md."""

from forkenv_http_driver.driver import Http

__all__ = ["Http"]
