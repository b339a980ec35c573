"""The store of memory pages, on made-up memory."""

import json
import os
import random
import threading

import pytest

from forkenv import DriverError
from forkenv_gvisor.checkpoints.packs import PAGE
from forkenv_gvisor.checkpoints.pages import PageStore, write_raw
from forkenv_gvisor.checkpoints.raw import KERNEL, PAGES, PAGES_META, RawCheckpoint
from forkenv_gvisor.checkpoints.saving import Saving
from support import eventually


def stored(store, memory, folder):
    folder.mkdir()
    pieces = (b"".join(memory[at : at + 64]) for at in range(0, len(memory), 64))
    store.store(map(memoryview, pieces), folder)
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


def saved_by_runsc(tmp_path, dice):
    """Returns the checkpoint's folder, its digest, and the files as runsc wrote them."""
    header = json.dumps({"_timestamp": "2026-01-05 09:00:00.5 +0000 UTC"}).encode()
    files = {name: dice.randbytes(8 * PAGE) for name in (KERNEL, PAGES_META, PAGES)}
    files[KERNEL] = b"gVisorSF" + len(header).to_bytes(8) + header + files[KERNEL]
    saving = Saving()
    for file, data in zip(saving.files, files.values(), strict=True):
        os.write(file.fileno(), data)
    saving.end(is_complete=True)
    (checkpoint := tmp_path / "checkpoint").mkdir()
    return checkpoint, saving.store(PageStore(tmp_path / "packs"), checkpoint), files


def unpacked(raw, checkpoint, digest):
    raw.unpack_state(checkpoint, digest, mend_epoll=False)
    raw.unpack_pages(checkpoint)
    return {name: (raw.path / name).read_bytes() for name in (KERNEL, PAGES_META, PAGES)}


def test_no_flipped_bit_is_ever_restored(tmp_path):
    dice, refused = random.Random(0), 0
    checkpoint, digest, files = saved_by_runsc(tmp_path, dice)
    for file in sorted(path for path in checkpoint.rglob("*") if path.is_file()):
        for place in (*range(-12, 12), *dice.choices(range(file.stat().st_size), k=10)):
            flip_a_bit(file, place)
            try:
                assert unpacked(RawCheckpoint(), checkpoint, digest) == files
            except DriverError as error:
                refused += "is damaged" in str(error)
            flip_a_bit(file, place)
    assert refused > 100


@pytest.mark.parametrize("name", [KERNEL, PAGES, PAGES_META])
def test_a_damaged_copy_that_was_kept_for_forks_is_made_again(tmp_path, name):
    checkpoint, digest, files = saved_by_runsc(tmp_path, random.Random(0))
    unpacked(raw := RawCheckpoint(), checkpoint, digest)
    flip_a_bit(raw.path / name, 100)
    assert unpacked(raw, checkpoint, digest) == files


def test_pages_are_let_go_while_the_kernel_still_writes_and_half_a_save_is_refused(tmp_path):
    saving, errors = Saving(), []
    pages = saving.files[2].fileno()
    (tmp_path / "checkpoint").mkdir()

    def store():
        with pytest.raises(OSError, match="did not finish") as error:
            saving.store(PageStore(tmp_path / "packs"), tmp_path / "checkpoint")
        errors.append(error.value)

    (storing := threading.Thread(target=store)).start()
    os.write(pages, random.Random(0).randbytes(8 << 20))
    eventually(lambda: os.fstat(pages).st_blocks == 0, 30)
    saving.end(is_complete=False)
    storing.join()
    assert len(errors) == 1
