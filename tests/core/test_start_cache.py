import os

import pytest

from forkenv.kit import StartCache
from support import write


@pytest.mark.parametrize("name", ["files/disk", "value.json", "checksums.json"])
def test_a_flipped_bit_is_noticed_and_the_start_is_dropped(tmp_path, monkeypatch, name):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write(tmp_path / "made/disk", "a booted guest")
    with StartCache("mine").held("key") as start:
        assert not start.is_sound()
        start.fill(tmp_path / "made", {"port": 1234}, "a test")
        assert (start.is_sound(), start.copy_to(tmp_path / "copy")) == (True, {"port": 1234})
        assert (tmp_path / "copy/disk").read_text() == "a booted guest"
        file = tmp_path / "cache/forkenv/starts/mine/key" / name
        before, data = file.stat(), bytearray(file.read_bytes())
        data[-3] ^= 1
        file.write_bytes(data)
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert (start.is_sound(), file.exists()) == (False, False)
