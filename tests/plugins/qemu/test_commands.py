"""`forkenv qemu`, and the parts that need no VM."""

import io

import pytest

from forkenv import DriverError, RequirementError, from_config
from forkenv.kit import ImageBuild
from forkenv_qemu.checkpoints import migration
from forkenv_qemu.images.cache import cache
from support import command, need, write
from support.vm import EXAMPLE


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def use_apt_sources(tmp_path, monkeypatch, lines):
    need("apt-get")
    sources = write(tmp_path / "sources.list", lines)
    settings = f'Dir::Etc::SourceList "{sources}"; Dir::Etc::SourceParts "/dev/null";'
    monkeypatch.setenv("APT_CONFIG", str(write(tmp_path / "apt.conf", settings)))


def test_the_mirror_is_the_one_that_apt_uses(tmp_path, monkeypatch):
    lines = """
        deb file:/vendor/apt stable main
        deb file:/mirror/debian-security trixie-security main
        deb file:/mirror/debian trixie main
    """
    use_apt_sources(tmp_path, monkeypatch, lines)
    assert ImageBuild.sources() == [
        "deb file:/mirror/debian bookworm main",
        "deb file:/mirror/debian-security bookworm-security main",
    ]


def test_without_a_debian_mirror_the_option_is_named(tmp_path, monkeypatch):
    use_apt_sources(tmp_path, monkeypatch, "deb file:/mirror/ubuntu noble main")
    with pytest.raises(RequirementError, match="--mirror URL"):
        ImageBuild.sources()


def test_a_failed_build_says_why_and_keeps_the_old_image(tmp_path):
    need("mmdebstrap", "fakeroot", "qemu-img")
    old = write(cache.image_folder("desktop") / cache.ABOUT, "an old build")
    built = command("forkenv", "qemu", "build-image", "--mirror", f"copy:{tmp_path}/no-mirror")
    assert built.returncode == 3
    assert "no-mirror" in built.stderr
    assert (old.read_text(), cache.leftovers()) == ("an old build", [])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["build-image", "--package", "vim; reboot"], "not the name of a Debian package"),
        (["build-image", "--name", "../up"], "cannot name a build"),
        (["prune", "--image", "desktop"], 'no built image "desktop"'),
    ],
)
def test_bad_arguments_are_refused(words, message):
    ran = command("forkenv", "qemu", *words)
    assert (ran.returncode, message in ran.stderr) == (2, True)


def test_a_missing_build_says_how_to_make_it():
    need("qemu-system-x86_64", "qemu-img")
    with pytest.raises(RequirementError, match="forkenv qemu build-image --name office"):
        from_config(EXAMPLE, "note", {"environment": {"options": {"build": "office"}}})


def test_prune_spares_images_and_what_is_in_use():
    image, busy, idle = cache.image_folder("desktop"), cache.starts() / "a", cache.starts() / "b"
    for entry in (image, busy, idle):
        write(entry / cache.ABOUT, "an entry")
    write(cache.starts() / "killed.partial" / "memory", "half")
    with cache.locked(busy):
        assert "a is in use" in command("forkenv", "qemu", "prune").stderr
    assert (image.exists(), list(cache.starts().iterdir())) == (True, [busy])
    command("forkenv", "qemu", "prune", "--image", "desktop")
    assert not image.exists()


def test_a_migration_stream_of_an_unknown_form_is_refused(tmp_path):
    with pytest.raises(DriverError, match="does not know"):
        migration.write_whole(io.BytesIO(b"QEVM\0\0\0\4\7"), tmp_path / "s", tmp_path / "m", 4096)


def test_memory_that_follows_a_section_of_an_unknown_kind_is_not_passed_on(tmp_path):
    start = b"QEVM\0\0\0\3" + b"\7\0\0\0\2pc"
    with pytest.raises(DriverError, match="a section of kind 9 among the memory"):
        migration.write_whole(io.BytesIO(start + b"\x09"), tmp_path / "s", tmp_path / "m", 4096)
