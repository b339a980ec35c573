"""The store of memory pages, on made-up memory."""

import random

import pytest

from forkenv import DriverError
from forkenv.kit import Scratch
from forkenv_gvisor.checkpoints.packs import PAGE
from forkenv_gvisor.checkpoints.pages import PageStore, write_raw
from forkenv_gvisor.checkpoints.raw import KERNEL, PAGES, PAGES_META, RawCheckpoint


def stored(store, memory, folder):
    folder.mkdir()
    raw = folder.with_suffix(".raw")
    raw.write_bytes(b"".join(memory))
    store.store(raw, folder)
    raw.unlink()
    return folder


def restored(checkpoint):
    raw = checkpoint.with_suffix(".restored")
    raw.touch()
    write_raw(checkpoint, raw)
    return raw.read_bytes()


def pack_bytes(*checkpoints):
    sizes = {pack.name: pack.stat().st_size for one in checkpoints for pack in one.glob("shared/*")}
    return sum(sizes.values())


@pytest.mark.parametrize("seed", range(2))
def test_every_step_comes_back_exactly_and_a_late_one_needs_no_more_than_an_early_one(
    tmp_path, seed
):
    dice, store = random.Random(seed), PageStore(tmp_path / "packs")
    memory = [dice.randbytes(PAGE) for _ in range(400)]
    steps = []
    for step in range(60):
        for _ in range(10):
            place = dice.randrange(len(memory))
            page = dice.choice([dice.randbytes(PAGE), bytes(PAGE), dice.choice(memory)])
            memory[place : place + dice.randint(0, 2)] = [page]
        steps.append((stored(store, memory, tmp_path / f"step{step}"), b"".join(memory)))
    assert [restored(checkpoint) == data for checkpoint, data in steps] == [True] * 60
    last, data = steps[-1]
    assert pack_bytes(last) < 1.45 * len(data)
    whole = sum(len(data) for _, data in steps)
    assert pack_bytes(*(checkpoint for checkpoint, _ in steps)) < whole / 10


def test_a_fork_stores_only_its_own_pages(tmp_path):
    dice = random.Random(0)
    memory = [dice.randbytes(PAGE) for _ in range(200)]
    parent = stored(PageStore(tmp_path / "packs"), memory, tmp_path / "parent")
    store = PageStore(tmp_path / "forked packs")
    store.adopt(parent)
    child = stored(store, [dice.randbytes(PAGE), *reversed(memory)], tmp_path / "child")
    assert pack_bytes(parent, child) - pack_bytes(parent) < 2 * PAGE


def flip_a_bit(file, place):
    data = bytearray(file.read_bytes())
    data[place] ^= 1
    file.chmod(0o600)
    file.write_bytes(data)


def saved_by_runsc(scratch, dice):
    raw = RawCheckpoint(scratch)
    files = {name: dice.randbytes(8 * PAGE) for name in (KERNEL, PAGES, PAGES_META)}
    for name, data in files.items():
        (raw.path / name).write_bytes(data)
    return raw, files


def test_no_flipped_bit_is_ever_restored(tmp_path):
    dice, scratch, checkpoint = random.Random(0), Scratch(), tmp_path / "checkpoint"
    checkpoint.mkdir()
    raw, files = saved_by_runsc(scratch, dice)
    digest, refused = raw.pack(PageStore(tmp_path / "packs"), checkpoint), 0
    for file in sorted(path for path in checkpoint.rglob("*") if path.is_file()):
        for place in (*range(-12, 12), *dice.choices(range(file.stat().st_size), k=10)):
            flip_a_bit(file, place)
            again = RawCheckpoint(scratch)
            try:
                again.unpack(checkpoint, digest)
            except DriverError as error:
                refused += "is damaged" in str(error)
            else:
                assert {name: (again.path / name).read_bytes() for name in files} == files
            flip_a_bit(file, place)
    assert refused > 100


@pytest.mark.parametrize("name", [KERNEL, PAGES, PAGES_META])
def test_a_damaged_copy_that_was_kept_for_forks_is_made_again(tmp_path, name):
    raw, files = saved_by_runsc(Scratch(), random.Random(0))
    digest = raw.pack(PageStore(tmp_path / "packs"), tmp_path)
    flip_a_bit(raw.path / name, 100)
    raw.unpack(tmp_path, digest)
    assert (raw.path / name).read_bytes() == files[name]
