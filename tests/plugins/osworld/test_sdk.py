"""Our use of `desktop-env`, held against the code of its real wheel."""

import contextlib
import itertools
import json
import random
import signal
import subprocess
import sys

import pytest

from forkenv import ManifestError, RequirementError, RestoreDiverged, from_config, spawn
from forkenv_osworld.evaluation.getters import GETTERS
from forkenv_osworld.evaluation.metrics import METRICS
from forkenv_osworld.sdk.client import Installation, Sdk
from forkenv_osworld.steps import STEPS
from support import alive, descendants, eventually, write
from support.osworld_sdk import real_sdk

pytestmark = pytest.mark.slow

HAS_FLAG = {
    "func": "exact_match",
    "result": {"type": "vm_command_line", "command": "ls flag"},
    "expected": {"type": "rule", "rules": {"expected": "flag\n"}},
}


@pytest.fixture(scope="module")
def provider():
    with real_sdk() as provider:
        yield provider


@pytest.fixture(scope="module")
def vm(provider):
    options = {"provider_name": "docker", "client_password": "password"}
    return {"environment": {"options": options | {"sdk_python": provider.python}}}


@pytest.fixture(scope="module")
def sdk(provider):
    with contextlib.closing(Sdk(Installation(provider.python))) as sdk:
        yield sdk


@pytest.fixture(autouse=True)
def _private(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def test_a_reset_reverts_the_vm_so_that_replay_is_verified(provider, vm, tmp_path):
    manifest = """
        [environment]
        driver = "osworld"
        restore = "replay"
        state_commands.typed = "cat typed"

        [[task.setup]]
        run = '''
        test ! -e typed || exit
        xterm -T Typing -geometry 80x24+0+0 -e sh -c 'cat > typed' &
        until [ -e typed ] && wmctrl -Fa Typing; do sleep 0.1; done'''
        """
    with from_config(write(tmp_path / "vm.toml", manifest), None, vm, record=False) as env:
        env.reset()
        env.step({"type": "type", "text": "kept\n"})
        point = env.checkpoint()
        env.step({"type": "type", "text": "undone\n"})
        env.restore(point)
        assert (env.proof.level, env.world.state()) == ("verified", {"typed": "kept"})
    assert provider.calls[-4:] == ["start", "revert to init_state", "start", "stop"]


def test_a_change_behind_the_proofs_back_is_found(vm, tmp_path):
    manifest = """
        [environment]
        driver = "osworld"
        restore = "replay"
        state_commands.files = "ls -A Desktop"
        """
    with from_config(write(tmp_path / "vm.toml", manifest), None, vm, record=False) as env:
        env.reset()
        env.world.write_file(f"Desktop/.{random.Random(0).random()}", b"")
        with pytest.raises(RestoreDiverged, match="files"):
            env.restore(env.checkpoint())


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_the_vm_does_not_outlive_its_owner(provider, vm, task_file, ending):
    script = f"""if True:
        import signal, forkenv
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with forkenv.from_config({str(task_file())!r}, None, {vm!r}, record=False) as env:
            env.reset()
            print(flush=True)
            env.step({{"type": "wait", "seconds": 600}})
        """
    # As a batch starts its workers, whose descendants are killed with them.
    owner = spawn([sys.executable, "-c", script], stdout=subprocess.PIPE)
    assert owner.stdout.readline() and provider.calls[-1] == "start"
    family = descendants(owner.pid)
    owner.send_signal(ending)
    owner.wait()
    eventually(lambda: provider.calls[-2:] == ["start", "stop"] and not alive(family), 30)
    owner.stop()


def test_an_interpreter_that_cannot_serve_is_named(task_file):
    overrides = {"environment": {"options": {"sdk_python": "/no/python"}}}
    with pytest.raises(RequirementError, match="sdk_python: cannot run /no/python"):
        from_config(task_file(HAS_FLAG | {"func": "compare_table"}), None, overrides)


def test_the_sdk_sets_up_and_judges_a_task_config(task_file, vm, tmp_path, capfd):
    file = task_file(HAS_FLAG, [("execute", {"command": ["touch", "flag"]})])
    text = f"""
        environment = {{ driver = "osworld", options.task_config = "{file.name}" }}
        task.verify = [{{ type = "driver" }}]
        """
    with from_config(write(tmp_path / "vm.toml", text), None, vm, record=False) as env:
        for success in (True, False):  # DONE, then FAIL.
            env.reset()
            assert env.instruction == "Do it."
            assert env.step({"type": "done", "success": success})[1] == success
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize("configuration", ["endpoint", "provider"])
def test_what_is_not_built_in_goes_through_the_sdk(task_file, guest, provider, vm, configuration):
    overrides = guest.overrides(sdk_python=provider.python) if configuration == "endpoint" else vm
    evaluator = {
        "func": ["exact_match", "check_direct_json_object"],
        "result": [
            {"type": "vm_command_line", "command": "cat .wallpaper"},
            {"type": "vm_screen_size"},
        ],
        "expected": [
            {"type": "rule", "rules": {"expected": "sea.png"}},
            {"type": "rule", "rules": {"expected": {"width": 1024}}},
        ],
    }
    file = task_file(evaluator, [("change_wallpaper", {"path": "sea.png"})])
    with from_config(file, None, overrides, fast_io=True, record=False) as env:
        env.reset()
        assert env.finish().passed


def test_its_metrics_work_on_any_driver_and_its_getters_do_not(task_file, provider, monkeypatch):
    monkeypatch.setattr("forkenv.planning.profile._who_has", str)  # It would load every driver.
    x11 = {"environment": {"driver": "x11"}, "task": {"metadata": {"sdk_python": provider.python}}}
    evaluator = {
        "func": "check_direct_json_object",
        "result": {"type": "vm_command_line", "command": ["echo", '{"a": 1}']},
        "expected": {"type": "rule", "rules": {"expected": {"a": 1}}},
    }
    with from_config(task_file(evaluator), None, x11, record=False) as env:
        env.reset()
        assert env.finish().passed
    with pytest.raises(RequirementError, match='has no "osworld_service"'):
        from_config(task_file(evaluator | {"result": {"type": "vm_screen_size"}}), None, x11)
    with pytest.raises(ManifestError, match='neither forkenv nor the SDK has a metric "guess"'):
        from_config(task_file(evaluator | {"func": "guess"}), None, x11)


def test_every_sample_passes_the_preflight(sample, vm):
    for file in sample().glob("*.json"):
        assert (
            from_config(file, None, vm).instruction == json.loads(file.read_text())["instruction"]
        )


def test_our_names_are_the_sdks(provider):
    sdk = Installation(provider.python)
    for kind, names in (("step", STEPS), ("getter", GETTERS), ("metric", METRICS)):
        assert [name for name in names if not sdk.has(kind, name)] == []


class File(str):
    """The text of a file, whose path the metric is to get."""


def json_rules(*rules, under="expect"):
    return [{under: [{"key": k.split("."), "method": m, "ref": r}]} for k, m, r in rules]


def expected(*values):
    return [{"expected": value} for value in values]


SETTINGS = File('{"a": {"n": 5, "s": "Hi,you"}, "b": true}')
RULES = [("a.n", "eq", 5), ("a.n", "lt", 5), ("a.s", "re.I", "^hi"), ("a.s", "re", "^hi")]
RULES += [("a.n", "approx:0.5", 5.4), ("a.n", "range.te", [5, 6]), ("a.n", "range.et", [5, 6])]
RULES += [("a.s", "str_set_eq", ["you", "Hi"]), ("a.s", "str_list_eq", ["you", "Hi"])]
RULES += [("no.key", "eq", None), ("a.s", "gt", 1), ("a.s", "approx:1", 1)]
TEXTS = [File("a  b\nC\n"), File("a b c"), File("a  b\r\nC\r\n"), File("a  b\nD\n")]
CLOCK = "1\n2\n3\nTime zone: X (X, {})\n"
CASES = {
    "exact_match": (["a\n", "a", None], expected("a\n")),
    "compare_answer": (["a", "", None], expected("a", "")),
    "match_in_list": (["a", "ab"], expected(["a", "b"], "abc")),
    "is_in_list": (["abc", ["ab"]], expected("ab", "b")),
    "check_include_exclude": (["a b", "a", None], [{"include": ["a"], "exclude": ["b"]}, {}]),
    "literal_match": (
        ["A", ["A", 1]],
        ["a", "A", ["a", "1"]],
        [{}, {"ignore_case": True}, {"type": "list", "ignore_case": True}],
    ),
    "check_gnome_favorite_apps": (["['a', 'b']\n"], expected(["b", "a"], ["a"])),
    "check_text_enlarged": (["1.0\n", "1.25\n"],),
    "is_utc_0": ([CLOCK.format("+0000"), CLOCK.format("+0100")],),
    "file_contains": ([*TEXTS, None], expected(["a", "C"])),
    "compare_config": ([*TEXTS, None], expected("a  b\nC\n")),
    "compare_text_file": (
        [*TEXTS, None],
        TEXTS[:1],
        [{}, {"ignore_blanks": True, "ignore_case": True}],
    ),
    "diff_text_file": ([*TEXTS, None], TEXTS[:1]),
    "check_list": (TEXTS, [{"expect": ["^C$"]}, {"unexpect": ["b\n"]}, {"expect": ["b\nC"]}]),
    "check_csv": (
        [File('n,v\na,"1\n2"\nb,3\n'), None],
        [
            {"expect": [{"v": "1\n2"}]},
            {"expect": [{"n": "a", "v": "3"}]},
            {"unexpect": [{"n": "b"}]},
        ],
    ),
    "check_json_settings": ([SETTINGS, File("{"), None], expected({"b": True}, {"c": None})),
    "check_json": (
        [SETTINGS, File("{"), None],
        json_rules(*RULES) + json_rules(*RULES, under="unexpect"),
    ),
}


@pytest.mark.parametrize("name", METRICS)
def test_each_metric_scores_as_the_sdks_does(name, sdk, tmp_path):
    def stored(value, index):
        if not isinstance(value, File):
            return value
        (file := tmp_path / str(index)).write_bytes(value.encode())
        return str(file)

    scores = set()
    for options in CASES[name][2] if len(CASES[name]) == 3 else [{}]:
        for case in itertools.product(*CASES[name][:2]):
            values = [stored(value, index) for index, value in enumerate(case)]
            ours = float(METRICS[name](*values, **options))
            assert ours == sdk.run_metric(name, values, options), (case, options)
            scores.add(ours)
    assert {0, 1} <= scores
