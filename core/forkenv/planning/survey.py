"""What each installed driver offers with its default options, and whether it can run here.

Each driver is imported in a process of its own, so that a heavy, hanging or crashing one is a
line in the report and touches no other.
"""

from __future__ import annotations

import functools
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import attrs

from forkenv.manifest.model import LOCAL
from forkenv.planning.driver import Driver
from forkenv.plumbing.errors import ForkenvError, MissingExtra, RequirementError, describe
from forkenv.plumbing.plugins import load_plugin, plugin_names
from forkenv.plumbing.process import python_environment, spawn
from forkenv.plumbing.structuring import init_fields

_TIMEOUT_S = 60


@attrs.frozen
class DriverReport:
    name: str
    status: str
    """"ready", "needs extra", "needs options", "unmet" or "broken"."""
    detail: str = ""
    capabilities: list[str] = attrs.field(factory=list)


def survey_drivers() -> list[DriverReport]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(_ask_child, plugin_names("drivers")))


@functools.cache
def _ask_child(name: str) -> DriverReport:
    command = [sys.executable, "-P", "-m", __name__, name]
    pipe = subprocess.PIPE
    child = spawn(command, stdout=pipe, stderr=pipe, text=True, env=python_environment())
    try:
        output, errors = child.communicate(timeout=_TIMEOUT_S)
    except subprocess.TimeoutExpired:
        return DriverReport(name, "broken", f"loading it took more than {_TIMEOUT_S} s")
    finally:
        child.stop()
    if child.returncode or not output:
        detail = f"loading it ended Python with status {child.returncode}. {errors[-300:]}"
        return DriverReport(name, "broken", detail.strip())
    return DriverReport(**json.loads(output.splitlines()[-1]))


def _inspect(name: str) -> DriverReport:
    capabilities = []
    try:
        cls = load_plugin("drivers", name)
        if required := [str(f.alias) for f in init_fields(cls) if f.default is attrs.NOTHING]:
            return DriverReport(name, "needs options", f"set {', '.join(required)}")
        driver = Driver(name, cls())
        capabilities = sorted(driver.call("capabilities"))
        note = driver.call("preflight", restore="off", machine=LOCAL) or ""
    except MissingExtra as error:
        return DriverReport(name, "needs extra", str(error))
    except RequirementError as error:
        return DriverReport(name, "unmet", str(error), capabilities)
    except (ForkenvError, TypeError, ValueError) as error:
        return DriverReport(name, "broken", describe(error))
    return DriverReport(name, "ready", note, capabilities)


if __name__ == "__main__":
    print("\n" + json.dumps(attrs.asdict(_inspect(sys.argv[1]))))
