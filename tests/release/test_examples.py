"""Examples of the core's own drivers. Each other backend's tests check its examples."""

import pytest

from support import EXAMPLES, command, need


@pytest.mark.slow
@pytest.mark.parametrize(
    "example", ["memory/market.toml", "memory/notes.toml", "memory/signup.toml", "desktop"]
)
def test_an_example_passes_the_check(example):
    points = []
    if example == "desktop":
        need("Xvfb", "xterm", "bwrap")
        points = ["--restore-points", "0,2,-1"]
    ran = command("integrate", "check", EXAMPLES / example, *points)
    assert ran.returncode == 0, ran.stdout
