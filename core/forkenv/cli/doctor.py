"""Say which drivers and machines can run here, and how to mend those that cannot."""

from __future__ import annotations

import argparse
import platform
from importlib.metadata import version

from forkenv.planning.survey import DriverReport, survey_drivers
from forkenv.plumbing.errors import MissingExtra, PluginError, RequirementError
from forkenv.plumbing.plugins import load_plugin, plugin_names
from forkenv.plumbing.text import table


def configure(parser: argparse.ArgumentParser) -> None:
    pass


def run(arguments: argparse.Namespace) -> int:
    print(
        f"forkenv {version('forkenv')}, Python {platform.python_version()}, {platform.platform()}\n"
    )
    reports = survey_drivers()
    reports += [_machine_report(name) for name in plugin_names("machines")]
    print(table((r.name, r.status, " ".join(r.detail.split())) for r in reports))
    # A backend that is not installed is a choice. A broken plugin is a fault.
    return 1 if any(report.status == "broken" for report in reports) else 0


def _machine_report(name: str) -> DriverReport:
    label = f"{name} (machine)"
    try:
        return DriverReport(label, "ready", load_plugin("machines", name)().preflight() or "")
    except MissingExtra as error:
        return DriverReport(label, "needs extra", str(error))
    except PluginError as error:
        return DriverReport(label, "broken", str(error))
    except RequirementError as error:
        return DriverReport(label, "unmet", str(error))
