"""Say which drivers can run on this machine, and how to mend those that cannot."""

from __future__ import annotations

import argparse
import platform
from importlib.metadata import version

from forkenv.planning.survey import survey_drivers
from forkenv.plumbing.text import table


def configure(parser: argparse.ArgumentParser) -> None:
    pass


def run(arguments: argparse.Namespace) -> int:
    print(
        f"forkenv {version('forkenv')}, Python {platform.python_version()}, {platform.platform()}\n"
    )
    reports = survey_drivers()
    print(table((r.name, r.status, " ".join(r.detail.split())) for r in reports))
    # A backend that is not installed is a choice. A broken plugin is a fault.
    return 1 if any(report.status == "broken" for report in reports) else 0
