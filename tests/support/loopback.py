"""Runs the tests marked `loopback_only` in a network namespace that has nothing but loopback.

Each file's marked tests become one test here, which starts another pytest in such a namespace.
"""

import socket
import subprocess
import sys

import pytest

from support import need

MARKER = "loopback_only"


def has_only_loopback():
    return [name for _, name in socket.if_nameindex()] == ["lo"]


class InANamespace(pytest.Item):
    def __init__(self, *, tests, **arguments):
        super().__init__(**arguments)
        self._tests = tests
        self.add_marker(pytest.mark.slow)

    def runtest(self):
        need("bwrap")
        namespace = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
        inner = [sys.executable, "-m", "pytest", "--quiet", "-p", "no:cacheprovider", *self._tests]
        ran = subprocess.run(
            [*namespace, *inner], cwd=self.config.rootpath, capture_output=True, text=True
        )
        if ran.returncode:
            pytest.fail(ran.stdout + ran.stderr, pytrace=False)
        if " passed" not in ran.stdout.splitlines()[-1]:
            pytest.skip(ran.stdout)

    def reportinfo(self):
        return self.path, 0, self.name


def move_into_namespaces(items):
    if has_only_loopback():
        return
    by_file = {}
    for item in [item for item in items if item.get_closest_marker(MARKER)]:
        by_file.setdefault(item.getparent(pytest.Module), []).append(item.nodeid)
        items.remove(item)
    for file, tests in by_file.items():
        name = f"{len(tests)}_tests_with_only_loopback"
        items.append(InANamespace.from_parent(file, name=name, tests=tests))
