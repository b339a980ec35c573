"""Huge, nested or half-right input gets a message, and nothing is passed over in silence."""

import os
from pathlib import Path

import attrs
import pytest

from forkenv import (
    InputError,
    RecordError,
    VerifierError,
    from_config,
    hookimpl,
    list_tasks,
    load_run,
    play,
)
from forkenv.plumbing import files, patterns
from forkenv.record import digests
from support import command, write
from support.counter import Counter

START = '[environment]\ndriver = "memory-structured"\n[task]\n'
DOUBLING = "".join(f'p{n} = "{{p{n - 1}}}{{p{n - 1}}}"\n' for n in range(1, 40))
LISTS = "".join(f'p{n}.value = ["{{p{n - 1}}}", "{{p{n - 1}}}"]\n' for n in range(1, 40))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"max_steps = {'9' * 5000}", "not valid TOML"),
        (f"timeout_s = 0x{'f' * 5000}", "more than 300 digits"),
        ('instruction = "{n:9999999999d}"\nparameters.n = 1', "at most 100 digits"),
        (f'[task.parameters]\np0 = "ten letters"\n{DOUBLING}', "more than 16 MiB"),
        (f'[task.parameters]\np0 = "{"x" * 1000}"\n{LISTS}', "more than 16 MiB"),
        ('instruction = "{ n }"\nparameters.n = 1', "{ n } is no placeholder"),
        ('instruction = "{n.First name}"\nparameters.n = 1', "is no placeholder"),
        ('id = "buy {n}"\nparameters.n = 1', r"task.id: {n} cannot be filled in here"),
    ],
    ids=range(8),
)
def test_a_manifest_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        from_config(write(Path("task.toml"), START + text))


@pytest.mark.parametrize("name", ["run.json", "result.json"])
def test_a_nested_file_of_a_run_is_damage(make, name):
    play(env := make())
    (env.run_dir / name).write_text("[" * 200_000)
    ran = command("forkenv", "show", env.run_dir)
    assert (ran.returncode, "Traceback" in ran.stderr) == (3, False)


@attrs.define(eq=False)
class Large(Counter):
    @hookimpl
    def checkpoint(self, directory):
        (directory / "disk").write_bytes(bytes(4096))
        return super().checkpoint(directory)


def test_a_flipped_bit_is_found_in_a_file_whose_digest_was_remembered(make, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(files, "_REMEMBER_ABOVE_BYTES", 1000)
    play(env := make(environment={"driver": f"{__file__}:Large"}))
    before = (disk := env.run_dir / "checkpoints/step_00000/disk").stat()
    disk.write_bytes(b"\1" + bytes(4095))
    os.utime(disk, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(RecordError, match="disk is damaged"):
        load_run(env.run_dir).resume(0)


@attrs.define(eq=False)
class Linked(Counter):
    @hookimpl
    def checkpoint(self, directory):
        os.link("memory", directory / "memory")
        return super().checkpoint(directory)


def test_a_large_file_that_checkpoints_share_is_read_once_and_checked_for_each(make, monkeypatch):
    (memory := Path("memory")).write_bytes(bytes(9 << 20))
    play(env := make(environment={"driver": f"{__file__}:Linked", "checkpoint_every": 1}))
    links = list(env.run_dir.glob("checkpoints/*/memory"))
    read = []
    monkeypatch.setattr(
        digests, "content_digest", lambda path: read.append(path) or files.content_digest(path)
    )
    assert load_run(env.run_dir).problems() == []
    assert [path.name for path in read].count("memory") == 1
    with memory.open("r+b") as file:
        file.write(b"\1")
    assert len(load_run(env.run_dir).problems()) == len(links) > 1


def test_a_pattern_that_never_ends_is_the_verifiers_error(make, monkeypatch):
    monkeypatch.setattr(patterns, "LIMIT_S", 0.1)
    env = make(task={"verify": [{"type": "answer", "matches": "^(a|aa)+$"}]})
    env.reset()
    with pytest.raises(VerifierError, match="took more than"):
        env.step({"type": "done", "answer": "a" * 100 + "!"})


def test_a_parameter_in_a_drivers_options_is_warned_of(make, caplog):
    make(options={"outside": "at {n}"}, task={"parameters": {"n": 1}})
    assert "environment.options.outside: {n} cannot be filled in here" in caplog.text


def test_no_task_file_is_passed_over_in_silence(caplog):
    write(Path("env.toml"), START)
    for name in ("a.toml", "b.TOML", "c.toml.txt", "more/d.toml", "notes.md"):
        write(Path("tasks", name), "")
    assert list_tasks(".") == ["a", "b"]
    assert [Path(line.split()[0]).name for line in caplog.messages] == ["c.toml.txt", "d.toml"]
    assert from_config(".", "b").task.id == "b"
    write(Path("tasks/b.toml"), "")
    with pytest.raises(InputError, match="both the same task"):
        list_tasks(".")


def test_loading_one_task_does_not_list_the_others(monkeypatch):
    write(Path("env.toml"), START)
    write(Path("tasks/a.toml"), "")
    monkeypatch.setattr("forkenv.builtin.toml_format._task_files", None)
    assert from_config(".", "a").task.id == "a"


def test_a_folder_stands_for_its_task_toml():
    assert from_config(write(Path("lamp/task.toml"), START).parent).task.id == "lamp"


@pytest.mark.parametrize(
    ("text", "placeholder", "first"),
    [
        ("Recipients\na@x.org; b@x.org\nc@x.org; d@x.org\n", "recipients", "a@x.org; b@x.org"),
        ("Guests\nName;Drink\nAda;tea\nBo;milk\n", "drink", "tea"),
        ("Name,€\nAda,4\n", "column_2", "4"),
    ],
)
def test_each_column_of_the_cases_can_be_named(text, placeholder, first):
    write(Path("cases.csv"), text)
    task = f'instruction = "{{case.{placeholder}}}"\nparameters.case.cases = "cases.csv"'
    assert from_config(write(Path("task.toml"), START + task)).instruction == first
