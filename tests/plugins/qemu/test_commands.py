"""`forkenv qemu`, and the parts that need no VM."""

import argparse
import io

import pytest

from forkenv import DriverError, RequirementError, from_config
from forkenv.kit import Cache, ImageBuild
from forkenv_qemu.checkpoints import migration
from forkenv_qemu.checkpoints.starts import STARTS
from forkenv_qemu.images import builder
from forkenv_qemu.images.store import IMAGES
from support import command, need, write
from support.vm import EXAMPLE, flip_a_bit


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
    old = write(IMAGES.folder("desktop") / Cache.ABOUT, "an old build")
    built = command("forkenv", "qemu", "build-image", "--mirror", f"copy:{tmp_path}/no-mirror")
    assert built.returncode == 3
    assert "no-mirror" in built.stderr
    assert (old.read_text(), IMAGES.cache.leftovers()) == ("an old build", [])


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
    starts = STARTS.cache.section("qemu")
    image, busy, idle = IMAGES.folder("desktop"), starts / "a", starts / "b"
    for entry in (image, busy, idle):
        write(entry / Cache.ABOUT, "an entry")
    write(starts / "killed.partial" / "memory", "half")
    with STARTS.cache.locked(busy):
        assert "a is in use" in command("forkenv", "qemu", "prune").stderr
    assert (image.exists(), list(starts.iterdir())) == (True, [busy])
    command("forkenv", "qemu", "prune", "--image", "desktop")
    assert not image.exists()


def test_one_command_lists_and_removes_every_kind_of_image():
    sandboxes = Cache("gvisor").section("images")
    for folder in (IMAGES.folder("office"), IMAGES.folder("both"), sandboxes / "both"):
        write(folder / Cache.ABOUT, "an image")

    def listed():
        return [
            row.split()[:2] for row in command("forkenv", "image", "list").stdout.splitlines()[1:]
        ]

    assert listed() == [["gvisor", "both"], ["qemu", "both"], ["qemu", "office"]]
    assert "choose with --kind" in command("forkenv", "image", "remove", "both").stderr
    for words in (["office"], ["both", "--kind", "gvisor"]):
        assert command("forkenv", "image", "remove", *words).returncode == 0
    assert listed() == [["qemu", "both"]]
    wrong = command("forkenv", "image", "build", "vm", "--kind", "qemu", "--run", "true")
    assert (wrong.returncode, "--run needs --kind gvisor" in wrong.stderr) == (2, True)


def test_a_damaged_image_is_not_booted(monkeypatch):
    need("qemu-system-x86_64", "qemu-img")

    def build(target, *_):
        for name in ("disk", "kernel", "initrd"):
            (target / name).write_bytes(bytes(4096))

    monkeypatch.setattr(builder, "build", build)
    flags = argparse.Namespace(disk_gb=1, mirror=None, force=False)
    folder, _ = IMAGES.build("desktop", [], flags)
    assert IMAGES.build("desktop", [], flags) == (folder, False)
    flip_a_bit(folder / "disk")
    with from_config(EXAMPLE, "note") as env, pytest.raises(DriverError, match="disk is damaged"):
        env.reset()
    assert IMAGES.build("desktop", [], flags) == (folder, True)


def test_a_migration_stream_of_an_unknown_form_is_refused(tmp_path):
    with pytest.raises(DriverError, match="does not know"):
        migration.write_whole(io.BytesIO(b"QEVM\0\0\0\4\7"), tmp_path / "s", tmp_path / "m", 4096)


def test_memory_that_follows_a_section_of_an_unknown_kind_is_not_passed_on(tmp_path):
    start = b"QEVM\0\0\0\3" + b"\7\0\0\0\2pc"
    with pytest.raises(DriverError, match="a section of kind 9 among the memory"):
        migration.write_whole(io.BytesIO(start + b"\x09"), tmp_path / "s", tmp_path / "m", 4096)
