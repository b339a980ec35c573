"""A run keeps what it ran on, so that no upgrade and no cleared cache ends it."""

import errno
import json
import os
import pickle
import shutil

import pytest

from forkenv import Checkpoint, NotResumable, load_run
from forkenv.plumbing.files import content_digest
from forkenv.record.kept import keep_in_run
from forkenv_gvisor.filesystem import system
from support import command, write
from support.sandboxes import DRAW, box


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """One more of the system's folders, which a test may upgrade. It has `changed` and `gone`."""
    folder = tmp_path / "programs"
    (folder / "version-1").mkdir(parents=True)
    shutil.copy(shutil.which("sleep"), folder / "changed")
    shutil.copy(shutil.which("tail"), folder / "version-1/gone")
    usual = system.program_folders

    def with_ours(prefix=None):
        return usual(prefix) if prefix else [*usual(), str(folder)]

    monkeypatch.setattr(system, "program_folders", with_ours)
    return folder


def record(folder, programs):
    start = f"{programs}/changed 6000 & {programs}/version-1/gone -f /dev/null & sleep 0.5"
    with box(folder, task={"setup": [{"run": start}]}, machine={"cache_start": False}) as env:
        env.reset(0)
    return load_run(env.run_dir)


def upgrade(programs):
    shutil.rmtree(programs / "version-1")
    (programs / "changed").unlink()
    write(programs / "changed", "version 2")


@pytest.mark.slow
def test_a_run_and_its_fork_outlive_upgrades_the_cache_and_each_other(tmp_path, programs):
    run = record(tmp_path, programs)
    upgrade(programs)
    later = write(tmp_path / "later-runsc", "#!/bin/sh\necho runsc version release-20990101.0")
    later.chmod(0o755)
    for _ in range(2):
        shutil.rmtree(tmp_path / "cache")
        with run.resume(overrides={"environment": {"machine": {"runsc": str(later)}}})[0] as env:
            shutil.rmtree(run.path)
            running = env.world.execute("pgrep -c -x 'changed|gone'").stdout
            assert (env.proof.level, running) == ("verified", "2\n")
            env.step(DRAW)
        run = load_run(env.run_dir)


@pytest.mark.slow
def test_a_damaged_copy_is_refused_and_a_saved_checkpoint_has_its_own(tmp_path, programs):
    digest = content_digest(programs / "changed")
    run = record(tmp_path, programs)
    with run.resume(record=False)[0] as env:
        point = Checkpoint.load(env.checkpoint().save(tmp_path / "first"))
    shutil.rmtree(tmp_path / "first")
    assert (point.save(tmp_path / "second") / "checkpoints/kept" / digest).is_file()
    assert digest.encode() not in pickle.dumps(point)
    upgrade(programs)
    copy = run.path / "checkpoints/kept" / digest
    copy.chmod(0o700)
    copy.write_bytes(b"damaged")
    with pytest.raises(NotResumable, match="changed open, which has changed since"):
        run.resume()


@pytest.mark.parametrize("cache_is_apart", [False, True])
def test_the_runs_of_a_study_share_one_copy(tmp_path, monkeypatch, cache_is_apart):
    def link(source, target, link=os.link, **options):
        if cache_is_apart and source.is_relative_to(tmp_path / "cache"):
            raise OSError(errno.EXDEV, "another file system")
        link(source, target, **options)

    monkeypatch.setattr(os, "link", link)
    library = write(tmp_path / "library.so", "code")
    for name in "abc":
        (tmp_path / "study" / name / "checkpoints").mkdir(parents=True)
        keep_in_run(tmp_path / "study" / name, content_digest(library), library)
    copies = [file.stat().st_ino for file in tmp_path.glob("study/*/checkpoints/kept/*")]
    assert copies == [copies[0]] * 3
    assert library.stat().st_nlink == 1


@pytest.mark.slow
def test_the_cache_is_listed_and_pruning_it_ends_neither_a_run_nor_a_live_sandbox(tmp_path):
    def listed(*words):
        entries = json.loads(command("forkenv", "cache", *words, "--json").stdout)["entries"]
        return {entry["name"].split("/")[0]: entry for entry in entries}

    write(tmp_path / "cache/forkenv/gvisor/images/mine/about", "an image")
    write(tmp_path / "cache/forkenv/node/v22-x64/0a1b", "compiled code")
    with box(tmp_path) as env:
        env.reset(0)
        env.step(DRAW)
        assert load_run(env.run_dir).problems() == []  # This waits for the saves.
        before = listed()
        assert before["kept"]["bytes"] == before["kept"]["shared_bytes"] > 0
        assert before["starts"]["prunable"]
        assert "an image" in command("forkenv", "cache").stdout
        assert sorted(listed("prune")) == ["gvisor", "system"]
        env.step(DRAW)
    shutil.rmtree(tmp_path / "cache/forkenv/gvisor")
    with load_run(env.run_dir).resume(record=False)[0] as resumed:
        assert resumed.proof.level == "verified"
