"""The core as a plugin's author meets it: its module paths, its kit, its sinks and its manners."""

import ast
import collections
import ctypes
import importlib
import inspect
import re
import subprocess
import sys
import threading
import tomllib

import pytest

import forkenv
from forkenv import PluginError, RecordError, Sink, VerifierError, kit, load_run, play
from support import EXAMPLES, ROOT, write
from support.counter import add


def python(script):
    return subprocess.check_output([sys.executable, "-c", script], text=True)


def test_the_top_has_at_most_a_dozen_modules():
    assert len(list((ROOT / "core/forkenv").glob("*.py"))) <= 12


def test_the_architecture_page_lists_the_linters_layers_and_only_files_that_exist():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    (layers,) = (one["layers"] for one in contracts["contracts"] if one["type"] == "layers")
    rows = re.findall(r"^\| `(\w+)/` \|(.*)", (ROOT / "docs/architecture.md").read_text(), re.M)
    assert [folder for folder, _ in rows] == layers[:0:-1]
    for folder, text in rows:
        for name in re.findall(r"`(\w+\.py)`", text):
            assert (ROOT / "core/forkenv" / folder / name).exists(), name


def test_the_architecture_page_lists_every_plugin():
    listed = set(re.findall(r"`(forkenv_\w+)`", (ROOT / "docs/architecture.md").read_text()))
    assert listed == {file.parent.name for file in ROOT.glob("plugins/*/__init__.py")}


def test_no_folder_holds_more_than_twenty_modules():
    files = [*ROOT.glob("core/**/[!_]*.py"), *ROOT.glob("plugins/**/[!_]*.py")]
    counts = collections.Counter(file.parent for file in files)
    assert [folder for folder, count in counts.items() if count > 20] == []


def test_the_kits_stub_lists_what_it_exports():
    stub = ast.parse((ROOT / "core/forkenv/kit/__init__.pyi").read_text())
    homes = {alias.name: line.module for line in stub.body for alias in line.names}
    assert sorted(homes) == dir(kit) and set(kit.__all__) < set(homes)
    for name, home in homes.items():
        assert getattr(kit, name) is getattr(importlib.import_module(home), name)


def test_the_kit_loads_only_what_is_asked_for():
    script = "import sys, forkenv.kit; print(*(m for m in sys.modules if m.startswith('forkenv')))"
    assert len(python(script).split()) <= 6


def test_every_name_of_the_kit_is_in_its_page():
    page = (ROOT / "docs/kit.md").read_text()
    assert [name for name in kit.__all__ if not re.search(rf"`{name}\b", page)] == []


def signatures():
    for module in (forkenv, kit):
        for name in module.__all__:
            value = getattr(module, name)
            members = vars(value).items() if inspect.isclass(value) else [("", value)]
            for key, member in members:
                function = getattr(member, "fget", getattr(member, "__func__", member))
                if inspect.isfunction(function) and not key.startswith("_"):
                    yield f"{name}.{key}", function


def test_no_public_signature_names_a_private_type():
    private = r"\b(_[A-Z]\w*|Plan|Document|LiveWorld|RestorePoint|Recording|Episode|Codec|Line)\b"
    naming = [name for name, one in signatures() if re.search(private, str(one.__annotations__))]
    assert naming == []


@pytest.mark.skipif(not hasattr(ctypes.CDLL(None), "mallinfo2"), reason="it asks glibc")
def test_frames_leave_the_allocator_as_it_was():
    script = """if True:
        import psutil
        from forkenv.kit import FrameBuffer

        buffer = FrameBuffer((1920, 1080))
        buffer.update((0, 0, 1920, 1080), bytes(1920 * 1080 * 4), 1920 * 4)
        buffer.frame().image()
        before = psutil.Process().memory_info().rss
        blocks = [bytearray(b"x") * (20 << 20) for _ in range(8)]
        del blocks
        print((psutil.Process().memory_info().rss - before) >> 20)
    """
    assert int(python(script)) < 40


def test_threads_load_their_own_manifests_modules_and_leave_the_path_alone(tmp_path):
    path, found = list(sys.path), {}

    def load(number):
        folder = tmp_path / str(number)
        write(folder / "neighbour.py", f"import time; time.sleep(0.01); NUMBER = {number}")
        source = "import sys; from neighbour import NUMBER; PATH = list(sys.path)"
        module = kit.load_source(write(folder / "code.py", source))
        found[number] = module.NUMBER, module.PATH

    threads = [threading.Thread(target=load, args=[number]) for number in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == {number: (number, path) for number in range(6)}


def test_notes_may_have_any_plain_shape(make):
    env = make()
    env.reset()
    env.step(add(), notes={"usage": {"cost": 0.5}, "messages": 3})
    assert load_run(env.run_dir).steps[1].notes == {"usage": {"cost": 0.5}, "messages": 3}


@pytest.fixture
def mine(tmp_path):
    write(
        tmp_path / "mine.py",
        """
        from forkenv import Intervention, Sink, Verdict, Verifier

        class OnlyApply(Intervention):
            def apply(self, value, moment):
                value["text"] = "edited"

        class Nothing(Intervention):
            pass

        class Judges(Verifier):
            def read(self, ending):
                return Verdict(True, 0.75)

        class Reads(Verifier):
            def read(self, ending):
                return "a value"

        class Log(Sink):
            def step(self, record):
                with open("heard.txt", "a") as file:
                    print(record.number, file=file)
        """,
    )


def test_the_smallest_plugins_work_or_say_what_they_lack(make, mine):
    assert make('[[interventions]]\ntype = "mine:OnlyApply"').reset()["text"] == "edited"
    with pytest.raises(PluginError, match="has no apply"):
        make('[[interventions]]\ntype = "mine:Nothing"')
    assert play(make('[[task.verify]]\ntype = "mine:Judges"')).score == 0.75
    with pytest.raises(VerifierError, match="give its table a comparison"):
        play(make('[[task.verify]]\ntype = "mine:Reads"'))


def test_a_sink_hears_what_the_writer_does_in_forks_too(make, mine, tmp_path):
    heard = []

    class Listener(Sink):
        def begin(self, beginning):
            self.origin = beginning.origin.step if beginning.origin else None

        def step(self, record):
            heard.append((self.origin, record.number, record.state["value"]))

        def end(self, result):
            heard.append((self.origin, result.reason))

    env = make('[[sinks]]\ntype = "mine:Log"', sinks=[Listener()], record=False)
    env.reset()
    env.step(add())
    with env.fork(1)[0] as fork:
        play(fork)
    env.close()
    in_the_fork = [(None, 1, 1), (None, 2, 3), (None, "done")]
    assert heard == [(None, 0, 0), (None, 1, 1), *in_the_fork, (None, "closed")]
    assert (tmp_path / "heard.txt").read_text().split() == ["0", "1", "1", "2"]


def test_a_sink_that_fails_is_named_and_the_run_keeps_its_step():
    class Failing(Sink):
        def step(self, record):
            assert record.number == 0, "out of ink"

    with forkenv.from_config(EXAMPLES / "memory/market.toml", sinks=[Failing()]) as env:
        with pytest.raises(RecordError, match="sink Failing failed.*out of ink"):
            play(env)
        assert load_run(env.run_dir).steps.last == 1
