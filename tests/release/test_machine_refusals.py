"""What cannot work in a sandbox is refused with the reason, before anything starts."""

from pathlib import Path

import pytest

from forkenv import InputError, from_config
from support import write

CASES = [
    ("qemu", {}, "a VM is a machine of its own"),
    ("qemu", {"network": True}, "a VM is a machine of its own"),
    ("modal", {}, "the desktop runs at Modal"),
    ("modal", {"network": True}, "the desktop runs at Modal"),
    ("playwright", {"url": "https://shop.test/cart"}, r"names shop\.test.*has no network"),
    ("playwright", {"allow_hosts": ["*.shop.test"]}, r"names \*\.shop\.test.*has no network"),
    ("x11", {"network": True}, 'the option network needs machine = "local"'),
    ("x11", {"display": ":1"}, 'the option display needs machine = "local"'),
    ("x11", {"vnc": True}, 'the option vnc needs machine = "local"'),
]


@pytest.mark.parametrize("machine", ["gvisor", {"type": "gvisor", "image": "any"}], ids=str)
@pytest.mark.parametrize(("driver", "options", "reason"), CASES)
def test_it_is_refused_in_the_preflight(driver, options, reason, machine):
    manifest = write(Path("task.toml"), f'environment.driver = "{driver}"')
    with pytest.raises(InputError, match=reason):
        from_config(manifest, overrides={"environment": {"machine": machine, "options": options}})
