"""Code that is sent to a Python without forkenv, and the spare keys that such code binds."""

import random
import subprocess
import sys

import pytest

from forkenv.kit import GuestCode, SpareKeys
from support import write

BARE_PYTHON = [sys.executable, "-ES"]


@pytest.fixture
def program(tmp_path, monkeypatch):
    source = "from forkenv.kit import pack, unpack\nprint(unpack(pack('é')), __name__)"
    monkeypatch.syspath_prepend(write(tmp_path / "ours" / "greeter.py", source).parent)
    return GuestCode("greeter", uses=["pack", "unpack"])


def test_a_program_runs_from_a_folder_and_from_text(program, tmp_path):
    write(tmp_path / "json.py", "raise SystemExit('a file of the agent was imported')")
    program.write(tmp_path / "code")
    for words in ([tmp_path / "code"], ["-c", program.as_text()]):
        assert (
            subprocess.check_output([*BARE_PYTHON, *words], cwd=tmp_path).decode() == "é __main__\n"
        )


def test_what_cannot_be_sent_is_named():
    with pytest.raises(ValueError, match="Scratch needs forkenv itself"):
        GuestCode("json", uses=["Scratch"])
    with pytest.raises(ModuleNotFoundError, match="no module nowhere"):
        GuestCode("nowhere")


def test_a_server_that_follows_each_remapping_types_what_was_asked():
    dice, spare, server = random.Random(0), SpareKeys([10, 11, 20]), {}
    for _ in range(500):
        wanted = dice.choices(range(1, 12), k=dice.randint(1, 8))
        held = dice.sample([10, 11, 20], dice.randint(0, 1))
        before = dict(spare.bound)
        rows, reuses_keys = spare.bind(wanted, held)
        server |= rows
        assert wanted[0] in spare.bound and rows.keys().isdisjoint(held)
        assert reuses_keys or before.items() <= spare.bound.items()
        assert all(server[key][shifted] == keysym for keysym, (key, shifted) in spare.bound.items())
    assert set((server | spare.unbind_all().rows).values()) == {(0, 0)}
