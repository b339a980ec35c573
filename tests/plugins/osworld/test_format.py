"""OSWorld's task files, without its SDK."""

import http.server
import threading

import pytest

from forkenv import ManifestError, SetupError, VerifierError, from_config, list_tasks
from forkenv_osworld import downloads
from forkenv_osworld.evaluation.metrics import METRICS
from support import EXAMPLES, command, eventually, need, write

slow = pytest.mark.slow
X11 = {"environment": {"driver": "x11"}}


def run(text, **others):
    return "execute", {"command": text, "shell": True, **others}


def output(command, expected, **others):
    result = {"type": "vm_command_line", "command": command, **others}
    rule = {"type": "rule", "rules": {"expected": expected}}
    return {"func": "exact_match", "result": result, "expected": rule}


def score(file, overrides=X11, actions=()):
    need("Xvfb", "bwrap")
    with from_config(file, None, overrides, fast_io=True, record=False) as env:
        env.reset()
        return env.step(list(actions), mark_done=True)[3]["verifier"]


@slow
def test_the_sample_that_renames_a_folder(sample, guest):
    with from_config(sample("e0df059f"), None, guest.overrides()) as env:
        env.reset()
        assert env.instruction.startswith('I have a directory named "todo_list_Jan_1"')
        assert env.step([], mark_done=True)[1] == 0
        (guest.home / "Desktop/todo_list_Jan_1").rmdir()
        env.reset()
        env.world.execute("xterm -T Shell -geometry 80x24+0+0 &")
        eventually(lambda: not env.world.execute("wmctrl -Fa Shell").returncode, 30)
        env.step({"type": "click", "x": 200, "y": 200})
        env.step({"type": "type", "text": "cd Desktop; mv todo_list_Jan_{1,2}\n"})
        eventually((guest.home / "Desktop/todo_list_Jan_2").exists)
        assert env.step({"type": "done"})[1] == 1


@slow
def test_the_infeasible_sample(sample, guest):
    for success, reward in ((True, 0), (False, 1)):
        done = {"type": "done", "success": success}
        assert score(sample("c288e301"), guest.overrides(), [done])["score"] == reward


def test_the_samples_that_need_the_sdk_say_for_what(sample):
    assert len(list_tasks(sample())) == 4
    with pytest.raises(ManifestError, match=r'metric "compare_table" .* pip install desktop-env'):
        from_config(sample("357ef137"))
    with pytest.raises(ManifestError, match=r'(?s)"check_qt_bgcone".*getter "vlc_config"'):
        from_config(sample("215dfd39"))


@slow
def test_the_example_runs_on_another_driver():
    need("Xvfb", "bwrap", "xterm")
    ran = command("forkenv", "run", EXAMPLES / "osworld", "--driver", "x11")
    assert ran.returncode == 0, ran.stdout + ran.stderr


@slow
def test_commands_run_inside_with_placeholders_filled_and_nothing_else(task_file, tmp_path):
    text = "{CLIENT_PASSWORD} {SCREEN_WIDTH}x{SCREEN_HEIGHT_HALF} ${env:HOME} $HOME `id`"
    config = [
        run(f"mkdir -p {tmp_path} && touch {tmp_path}/ran", shell="true"),
        ("command", {"command": ["sh", "-c", 'printf %s "$0" > "$1"', text, "~/a b"]}),
    ]
    wanted = "secret 1280x400 ${env:HOME} $HOME `id`"
    file = task_file(output("cat '~/a b'", wanted), config)
    assert score(file, X11 | {"task": {"metadata": {"client_password": "secret"}}})["passed"]
    assert not (tmp_path / "ran").exists()


@slow
def test_giving_up_is_right_only_on_an_infeasible_task(task_file):
    give_up = [{"type": "done", "success": False}]
    assert score(task_file(), actions=give_up)["passed"]
    assert not score(task_file())["passed"]
    assert not score(task_file(output("true", "")), actions=give_up)["passed"]


@slow
def test_failing_set_up_is_an_error_unless_the_user_excuses_it(task_file):
    file = task_file(output("true", ""), [run("echo sorry >&2; exit 3")])
    with pytest.raises(SetupError, match=r"task\.setup\[0\].*exit status 3: sorry"):
        score(file)
    assert score(file, X11 | {"task": {"metadata": {"ignore_exit_status": True}}})["passed"]
    with pytest.raises(SetupError, match="cannot launch no-such-program"):
        score(task_file(config=[("launch", {"command": ["no-such-program"]})]))


@slow
@pytest.mark.parametrize(("conj", "expected"), [("and", 0.75), ("or", 1)])
def test_files_and_several_metrics(task_file, website, tmp_path, conj, expected):
    folder, url = website
    (folder / "start é").write_text("a\nb\n")
    (folder / "gold").write_text("a\nc\n")
    (tmp_path / "local").write_text("uploaded")
    config = [
        ("download", {"files": [{"url": f"{url}/start é", "path": "$HOME/doc"}]}),
        ("upload_file", {"files": [{"local_path": "local", "path": "~/up"}]}),
    ]
    evaluator = {
        "postconfig": [
            {"type": "execute", "parameters": {"command": "cat up", "stdout": "out"}},
            {"type": "execute", "parameters": {"command": "false"}},
        ],
        "func": ["diff_text_file", "file_contains"],
        "conj": conj,
        "result": [
            {"type": "vm_file", "path": "/home/user/doc", "dest": "doc"},
            {"type": "cache_file", "path": "out"},
        ],
        "expected": [
            {"type": "cloud_file", "path": f"{url}/gold", "dest": "gold"},
            {"type": "rule", "rules": {"expected": ["uploaded"]}},
        ],
    }
    verdict = score(task_file(evaluator, config))
    assert verdict["score"] == expected
    assert "postconfig: 'false' ended with exit status 1" in verdict["checks"][0]["detail"]


@slow
def test_a_missing_file_scores_0_and_a_failed_download_is_an_error(task_file, website):
    missing = {"type": "vm_file", "path": "nothing", "dest": "nothing"}
    evaluator = output("", "a") | {"func": "compare_config", "result": missing}
    assert score(task_file(evaluator))["score"] == 0
    files = [{"url": f"{website[1]}/gone", "path": "doc"}]
    with pytest.raises(SetupError, match=r"cannot download .*/gone: HTTP Error 404"):
        score(task_file(config=[("download", {"files": files})]))


NOTHING_BAD = {"type": "rule", "rules": {"exclude": ["bad"]}}
NO_FILE = {"type": "vm_file", "path": "nothing", "dest": "nothing"}


def after(command):
    return output("true", "") | {
        "postconfig": [{"type": "execute", "parameters": {"command": command}}]
    }


@slow
@pytest.mark.parametrize(
    ("evaluator", "message"),
    [
        (
            output("no-tool get | grep x", "", shell=True)
            | {"func": "check_include_exclude", "expected": NOTHING_BAD},
            "runs no-tool, which is not in the environment",
        ),
        ({"func": "diff_text_file", "result": NO_FILE, "expected": NO_FILE}, "nothing to compare"),
        (after(["no-tool", "save"]), "postconfig: .*no-tool"),
        (after(["python3", "-Sc", "import pyautogui"]), "(?s)postconfig: .*No module named"),
    ],
)
def test_an_evaluator_that_cannot_judge_is_an_error(task_file, evaluator, message):
    with pytest.raises(VerifierError, match=message):
        score(task_file(evaluator))


@slow
def test_a_script_that_the_agent_did_not_write_scores_0(task_file):
    for words in ("bash hello.sh", "./hello.sh"):
        assert score(task_file(output(words, "hello")))["score"] == 0


@pytest.mark.parametrize("rules", [{}, {"includes": ["misspelt"]}, {"include": []}])
def test_rules_that_check_nothing_are_refused(task_file, rules):
    evaluator = {"func": "check_include_exclude", "expected": {"type": "rule", "rules": rules}}
    with pytest.raises(ManifestError, match="nothing to check: give its rules include or exclude"):
        from_config(task_file(output("true", "") | evaluator))


@slow
def test_steps_on_windows(task_file, guest):
    active = "xprop -id $(xprop -root _NET_ACTIVE_WINDOW | cut -d'#' -f2) WM_NAME | cut -d'\"' -f2"
    config = [
        run("touch one.txt two.txt three.txt"),
        *(("open", {"path": f"~/{name}.txt"}) for name in ("one", "two", "three")),
        ("close_window", {"window_name": "three"}),
        run("wmctrl -l | grep three", until={"returncode": 1}),
        ("activate_window", {"window_name": "one.txt - Viewer", "strict": True}),
        ("activate_window", {"window_name": "two", "strict": True}),
        ("sleep", {"seconds": 0.01}),
    ]
    file = task_file(output(active, "one.txt - Viewer\n", shell=True), config)
    assert score(file, guest.overrides())["passed"]


def test_all_that_is_wrong_is_named_at_once(task_file):
    config = [
        ("chrome_open_tabs", {"urls_to_open": []}),
        ("execute", {"comand": "ls"}),
        ("download", {"files": [{"url": "file:///etc/hostname", "path": "a"}]}),
        ("upload_file", {"files": [{"local_path": "../other", "path": "a"}]}),
        ("upload_file", {"files": [{"local_path": "missing", "path": "a"}]}),
    ]
    evaluator = {
        "func": "check_json",
        "options": {"is_yaml": True},
        "result": {"type": "vm_file", "path": "a", "dest": "../../a"},
        "expected": {"type": "cache_file", "path": "never-written"},
    }
    with pytest.raises(ManifestError) as caught:
        from_config(task_file(evaluator, config))
    wanted = [
        'config[0]: the step "chrome_open_tabs" is not built in',
        'comand: unknown key. Did you mean "command"?',
        "is not an http or https URL",
        "'../other' must be a relative path",
        "has no file missing",
        'the metric "check_json"',
        "'../../a' must be a relative path",
        "writes never-written",
    ]
    for line, part in zip(str(caught.value).splitlines(), wanted, strict=True):
        assert "task.json: " in line
        assert part in line


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"evaluator": ', "Expecting value"),
        ('["evaluator"]', "expected a table"),
        ('{"evaluator": {"func": "infeasible"}}', "instruction: this key is required"),
        ('{"instruction": "", "evaluator": {"func": "exact_match"}}', "needs a result"),
        (
            '{"instruction": "", "evaluator": {"func": "exact_match", "result": {"type": "rule"}}}',
            "exact_match does not fit result and expected",
        ),
        ('{"instruction": "", "evaluator": {"func": ["a", "b"], "result": [{}]}}', "func has 2"),
    ],
)
def test_a_malformed_file(tmp_path, text, message):
    (tmp_path / "task.json").write_text(text)
    with pytest.raises(ManifestError, match=f"task.json: not an OSWorld task: .*{message}"):
        from_config(tmp_path / "task.json")


def test_a_proxy_and_a_fixed_address_are_only_warned_of(task_file, caplog):
    need("Xvfb", "bwrap")
    assert from_config(task_file(proxy=True, fixed_ip=True), None, X11).task.id == "task"
    assert "(proxy)" in caplog.text and "(fixed_ip)" in caplog.text


@slow
def test_what_osworld_accepts_is_accepted(task_file, caplog):
    infeasible = {"_config_note": "a comment", "func": "infeasible"}
    give_up = [{"type": "done", "success": False}]
    assert score(task_file(infeasible, [run("su - nobody-here")]), actions=give_up)["passed"]
    assert "Set-up goes on" in caplog.text
    files = {"type": "vm_file", "multi": "true", "path": ["a"], "dest": ["a"]}
    evaluator = {"func": "compare_text_file", "result": files, "expected": files}
    assert score(task_file(evaluator, [run("echo same > a")]))["passed"]


@pytest.mark.parametrize(
    ("text", "expected", "loosely", "strictly"),
    [
        ('{"a": {"b": 1, "c": 2}}', '{"a": {"b": 1}}', True, False),
        ('{"a": [1, 2]}', '{"a": [1]}', False, False),
        ('{ "a":1 }', '{"a": 1}', True, True),
        ("set number\nsyntax on\n", "syntax on\n", True, False),
        ("anything", "", False, False),
    ],
)
def test_compare_config_matches_by_containment(tmp_path, text, expected, loosely, strictly):
    file, rules = write(tmp_path / "config", text), {"expected": expected}
    assert METRICS["compare_config"](file, rules) == loosely
    assert METRICS["compare_config"](file, rules, containment_ok=False) == strictly


def test_a_download_is_tried_again(tmp_path, monkeypatch):
    replies = [(503, 0, b""), (200, 9, b"cut"), (200, 5, b"whole")]

    class Flaky(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, length, body = replies.pop(0)
            self.send_response(status)
            self.send_header("Content-Length", length)
            self.end_headers()
            self.wfile.write(body)

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(downloads, "FIRST_PAUSE_S", 0)
    with http.server.HTTPServer(("127.0.0.1", 0), Flaky) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            file = downloads.download(f"http://127.0.0.1:{server.server_port}/file")
        finally:
            server.shutdown()
    assert file.read_bytes() == b"whole"
