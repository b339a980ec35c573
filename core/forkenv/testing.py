"""The checks of `integrate check`, as pytest cases.

from forkenv.testing import driver_checks

test_driver = driver_checks(Path(__file__).with_name("task.toml"))
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

import pytest

from forkenv.check.checks import CHECKS, NEW_PROCESS
from forkenv.check.report import Finding, Report
from forkenv.check.runner import check

__all__ = ["Finding", "Report", "check", "driver_checks"]


def driver_checks(
    manifest: str | os.PathLike[str], task_id: str | None = None, **options: Any
) -> Callable[[str], None]:
    """A test with one case for each check. `options` are those of `check`."""
    absolute = os.path.abspath(manifest)
    report = functools.cache(lambda: check(absolute, task_id, **options))

    @pytest.mark.parametrize("name", ["probe", *(one.name for one in (*CHECKS, NEW_PROCESS))])
    def test(name: str) -> None:
        findings = [found for found in report().checks if found.name.partition(":")[0] == name]
        if failed := [
            f"{found.name}: {found.detail}" for found in findings if found.status == "fail"
        ]:
            pytest.fail("\n".join(failed), pytrace=False)
        if not any(found.status == "pass" for found in findings):
            pytest.skip(findings[0].detail if findings else "an earlier check failed")

    return test
