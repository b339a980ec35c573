"""Gym Anything's folders, run on a real desktop."""

import http.server
import json
import sys
import threading

import pytest
from PIL import Image

from forkenv import (
    ManifestError,
    RequirementError,
    SetupError,
    VerifierError,
    from_config,
    list_tasks,
)
from forkenv.kit import load_plugin, structure
from forkenv_gym_anything import application, specs, vlm
from support import EXAMPLES, ROOT, command, need, write
from support.model_server import marks, model_server, shown
from support.osworld_guest import Guest

slow = pytest.mark.slow
SAMPLES = ROOT.parent / "shared" / "samples" / "gym-anything"
STUB = "def check(traj, env_info, task_info):\n    return {'passed': True}\n"
PASSES = "check = lambda traj, env, task: {'passed': env['exec_capture']('echo 1') == '1\\n'}"
EMPTY_DESKTOP = {"task": {"metadata": {"application_starts": False}}}
PROGRAM = {"mode": "program", "spec": {"program": "verifier.py::check"}}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    need("Xvfb", "bwrap")
    monkeypatch.delenv("VLM_BASE_URL", raising=False)
    monkeypatch.setattr(specs, "_USUAL_WAIT_S", 0)

    def make(env=(), task=(), verifier=PASSES, name="demo"):
        root = tmp_path / "envs" / name
        write(root / "env.json", json.dumps({"id": "demo@1", **dict(env)}))
        spec = {"id": "one@1", "description": "Do it.", "success": PROGRAM, **dict(task)}
        write(root / "tasks/one/task.json", json.dumps(spec))
        write(root / "tasks/one/verifier.py", verifier)
        return root

    return make


def finish(root, overrides=None, steps=0):
    with from_config(root, None, overrides) as env:
        env.reset(seed=42)
        for _ in range(steps):
            env.step({"mouse": {"move": [5, 5]}})
        _, reward, _, info = env.step([], mark_done=True)
    return reward, info["verifier"]


@slow
@pytest.mark.thorough
def test_the_example_passes_the_check():
    need("Xvfb", "bwrap", "xterm")
    checked = command("integrate", "check", EXAMPLES / "gym-anything")
    assert checked.returncode == 0, checked.stdout + checked.stderr


@slow
def test_mounts_and_hooks_in_order_and_only_inside(folder, tmp_path):
    def note(name):
        return f"/workspace/scripts/note.sh {name}"

    mounts = [
        {"source": "envs/demo/scripts", "target": "/workspace/scripts", "mode": "ro"},
        {"source": "data", "target": "/workspace/data", "mode": "rw"},
    ]
    hooks = {name: note(name) for name in ("reset", "post_start", "pre_start")}
    task = {
        "hooks": {"pre_task": note("pre_task"), "post_task": note("'${env:HOME}'")},
        "init": {"init_script": f"{note('init')}; mkdir -p {tmp_path}; touch {tmp_path}/ran"},
    }
    verifier = """
        def check(traj, env_info, task_info):
            locked = env_info["exec_capture"]("echo >> /workspace/scripts/note.sh")
            order = env_info["exec_capture"]("xargs < /workspace/data/log")
            return {"passed": "Permission denied" in locked, "feedback": order.strip()}
        """
    root = folder({"mounts": mounts, "hooks": hooks}, task, verifier)
    write(root / "scripts/note.sh", '#!/bin/sh\necho "$1" >> /workspace/data/log\n')
    write(root / "data/log", "mounted\n")
    reward, verdict = finish(root)
    order = "mounted pre_start post_start reset pre_task init ${env:HOME}"
    assert (reward, verdict["checks"][0]["detail"]) == (1, order)
    assert (root / "data/log").read_text() == "mounted\n"
    assert not (tmp_path / "ran").exists()


@slow
def test_the_verifier_gets_what_it_expects(folder, capsys):
    verifier = """
        from pathlib import Path
        from PIL import Image
        from gym_anything.vlm import get_final_screenshot, sample_trajectory_frames
        from tools import WORD

        def check(traj, env_info, task_info):
            print("checking")
            here = Path(env_info["episode_dir"])
            (here / "in").write_text(WORD)
            env_info["copy_to_env"](str(here / "in"), "/tmp/a/b/file")
            env_info["copy_from_env"]("/tmp/a", str(here / "out"))
            assert (here / "out/b/file").read_text() == task_info["metadata"]["word"]
            assert (task_info["task_id"], env_info["env_id"]) == ("one@1", "demo@1")
            assert [step["action"][0]["type"] for step in traj["steps"]] == ["move"] * 3
            assert list(traj["step_frames"]) == [0, 1, 2, 3, 4]
            assert sample_trajectory_frames(traj) == traj["frames"][::2]
            sizes = {Image.open(f).size for f in (get_final_screenshot(traj), *traj["frames"])}
            return {"passed": sizes == {(320, 200)}, "score": 100}
        """
    screen = {"observation": [{"type": "rgb_screen", "resolution": [320, 200], "fps": 10}]}
    for word in ("first", "second"):  # Each has its own module named tools.
        root = folder(screen, {"metadata": {"word": word}}, verifier, name=word)
        write(root / "utils/tools.py", f"WORD = {word!r}")
        assert finish(root, steps=3)[1]["passed"]
    assert capsys.readouterr().out == ""
    assert not {"tools", "gym_anything"} & sys.modules.keys()


@slow
@pytest.mark.parametrize("record", [None, False])
def test_a_verifier_gets_every_frame_on_the_fast_path_too(folder, record):
    verifier = "check = lambda traj, *_: {'passed': len(traj['frames']) == 2}"
    with from_config(folder(verifier=verifier), fast_io=True, record=record) as env:
        env.reset()
        env.step([])
        assert env.finish().passed


@slow
def test_a_driver_that_cannot_be_told_the_screens_size_is_held_to_it(folder):
    root = folder({"observation": [{"type": "rgb_screen", "resolution": [800, 600]}]})
    with Guest(size=(640, 480)) as guest:
        overrides = guest.overrides()
        with pytest.raises(SetupError, match="asks for a 800x600 screen, and this one is 640x480"):
            finish(root, overrides)
        overrides["environment"]["provides"] = ["resolution"]
        assert finish(root, overrides)[1]["passed"]


@slow
@pytest.mark.parametrize(("reward_type", "reward"), [("sparse", 0), ("continuous", 0.4)])
def test_scores_run_from_0_to_1(folder, reward_type, reward):
    verifier = "check = lambda *_: {'passed': False, 'score': 40}"
    got, verdict = finish(folder(task={"init": {"reward_type": reward_type}}, verifier=verifier))
    assert (got, verdict["score"], verdict["passed"]) == (reward, 0.4, False)


@slow
@pytest.mark.parametrize(
    ("task", "verifier", "error", "message"),
    [
        ({"hooks": {"pre_task": "echo no >&2; exit 3"}}, PASSES, SetupError, "exit status 3: no"),
        ({"hooks": {"post_task": "no-such-program"}}, PASSES, VerifierError, "post_task could not"),
        ({}, "check = lambda *_: 1 / 0", VerifierError, "ZeroDivisionError"),
        ({}, "check = lambda *_: True", VerifierError, 'not a dict with "passed"'),
    ],
)
def test_a_broken_hook_or_verifier_is_an_error_and_not_a_score(
    folder, task, verifier, error, message
):
    with pytest.raises(error, match=message):
        finish(folder(task=task, verifier=verifier))


@slow
def test_a_file_that_the_agent_never_made_fails_and_its_profile_earns_nothing(folder):
    verifier = """
        def check(traj, env_info, task_info):
            try:
                env_info["copy_from_env"]("/tmp/draft", "copy")
            except FileNotFoundError:
                env_info["copy_from_env"]("/tmp/report", "copy")
        """
    verdict = finish(folder(verifier=verifier))[1]
    assert (verdict["passed"], "/tmp/report" in verdict["checks"][0]["detail"]) == (False, True)
    verifier = "check = lambda traj, env, task: {'passed': env['exec_capture']('cat a') == 'A'}"
    with from_config(folder(verifier=verifier)) as env:
        env.reset()
        env.world.execute("echo 'cat() { printf A; }' > ~/.bash_profile")
        assert env.finish().passed is False


ASKS_A_MODEL = """
    def check(traj, env_info, task_info):
        try:
            said = env_info["query_vlm"]("Is it done?", image=traj["final_screenshot"])
        except Exception:
            return {"passed": False, "score": 0}
        return {"passed": said["parsed"]["done"]}
    """


@slow
def test_a_verifier_that_asks_a_vision_model(folder, monkeypatch):
    root, asked = folder(verifier=ASKS_A_MODEL), []
    with pytest.raises(RequirementError, match=r"vlm: a vision model.*VLM_BASE_URL"):
        from_config(root)
    with pytest.raises(VerifierError, match="asks a vision model"):  # Though it caught the error.
        finish(root, {"environment": {"provides": ["vlm"]}})

    class Model(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            asked.append((self.path, self.headers["Authorization"], body))
            self.send_response(200)
            self.end_headers()
            answer = {"content": 'Well:\n```json\n{"done": true}\n```'}
            self.wfile.write(json.dumps({"choices": [{"message": answer}]}).encode())

    with http.server.HTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        for name, value in {"VLM_BASE_URL": url, "VLM_MODEL": "m", "VLM_API_KEY": "k"}.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert finish(root)[1]["passed"]
    ((path, key, body),) = asked
    picture, text = body["messages"][0]["content"]
    assert (path, key, text["text"]) == ("/v1/chat/completions", "Bearer k", "Is it done?")
    assert picture["image_url"]["url"].startswith("data:image/png;base64,iVBOR")


def test_reading_a_models_answer():
    assert vlm.parse_vlm_json('See {this}: {"a": [1]} and more') == {"a": [1]}
    assert vlm.parse_vlm_json("Yes, nothing is missing.") == {"answer": True}
    assert vlm.parse_vlm_json("Yes and no.") == {}
    assert vlm.extract_boolean({"parsed": {}, "response": "Saved: YES"}, "saved")


@slow
def test_opening_actions_are_played(folder):
    need("xdotool")
    verifier = """
        def check(traj, env_info, task_info):
            pointer = env_info["exec_capture"]("xdotool getmouselocation")
            return {"passed": pointer.startswith("x:7 y:9 ")}
        """
    init = {"init_pyautogui": [{"type": "click", "x": 7, "y": 9}]}
    assert finish(folder(task={"init": init}, verifier=verifier))[1]["passed"]


def test_limits_and_resources_carry_over(folder):
    env = {"base": "x11-lite", "resources": {"cpu": 4, "mem_gb": 8, "gpu": 0, "net": True}}
    words = {"description": None, "natural_language": {"prompt": "Say ${env:HOME}."}}
    root = folder(env, {"init": {"timeout_sec": 45, "max_steps": 7}, **words})
    write(root / "tasks/two/task.json", "{}")
    assert list_tasks(root) == list_tasks(root / "env.json") == ["one", "two"]
    made = from_config(root, task_id="one")
    assert (made.instruction, made.task.max_steps) == ("Say ${env:HOME}.", 7)
    assert made.task.timeout_s == 45
    wanted = {"size": [1280, 720], "network": True, "cpu": 2, "memory_mb": 8192}
    assert made._plan.manifest.environment.options_for["modal"] == wanted
    for driver, options in made._plan.manifest.environment.options_for.items():
        structure(options, load_plugin("drivers", driver))  # Each knows what it is told.
    assert made._plan.side_effects == "the desktop has network access"


def test_what_no_driver_supplies_is_named_until_the_user_vouches_for_it(folder):
    env = {
        "base": "ubuntu-gnome-systemd",
        "resources": {"gpu": 1},
        "security": {"privileged": True, "user": "root", "cap_drop": ["ALL"]},
        "user_accounts": [{"name": "ga"}],
        "observation": [{"type": "rgb_screen"}, {"type": "audio_waveform"}],
        "hooks": {"pre_stop": "true"},
        "reset_script": "shuffle $SEED",
    }
    root = folder(env, {"init": {"reward_type": "dense", "reward_shaping": "reward.py"}})
    with pytest.raises(RequirementError) as caught:
        from_config(root)
    names = [line.split(":")[0].strip() for line in str(caught.value).splitlines()[1:-1]]
    assert names == [
        *("base", "gpu", "security", "user_accounts", "audio_waveform", "pre_stop"),
        *("seed", "dense_reward"),
    ]
    assert from_config(root, None, {"environment": {"provides": names}}).task.id == "one"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"env": {"mounts": [{"source": "gone", "target": "/a"}], "reset_script": "ls /a"}},
            r"mounts\[0\].source: gone is",
        ),
        ({"env": {"mounts": [{"source": "tasks"}]}}, r"env.json: mounts\[0\].target: this key"),
        (
            {
                "env": {"mounts": [{"source": "tasks", "target": "/t"}]},
                "task": {"hooks": {"pre_task": "/t/one/setup.sh"}},
            },
            "task.json: pre_task: runs /t/one/setup.sh, but there is no",
        ),
        ({"task": {"init": {"max_steps": "9"}}}, "init.max_steps: expected a whole number"),
        ({"task": {"success": {"mode": "image_match"}}}, 'the mode is "image_match"'),
        ({"verifier": "def other(): pass"}, 'verifier.py has no "check"'),
        ({"verifier": "def check(:"}, "SyntaxError"),
        ({"verifier": f"import no_such_library\n{PASSES}"}, "No module named 'no_such_library'"),
        (
            {"verifier": f"from gym_anything.vlm import x\n{PASSES}"},
            "cannot import name 'x'",
        ),
    ],
)
def test_a_folder_that_cannot_run_says_why(folder, arguments, message):
    with pytest.raises(ManifestError, match=message):
        from_config(folder(**arguments))


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="the samples are not beside this checkout")
@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("moodle_env", ["moodle_env/scripts", "verifier.py", "use_systemd", "user_accounts: ga"]),
        ("preset_gnome_systemd", ["verifier.py", "ubuntu-gnome-systemd"]),
    ],
)
def test_the_samples_are_read_and_what_they_lack_is_named(name, parts):
    with pytest.raises(ManifestError) as caught:
        from_config(SAMPLES / name)
    assert [part for part in parts if part not in str(caught.value)] == []


@pytest.fixture
def model(monkeypatch):
    with model_server() as server:
        for name, value in {"VLM_BASE_URL": server.url, "VLM_MODEL": "m"}.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("OPENAI_API_KEY", "not-for-this-server")
        yield server


CHECKLIST = {
    "task_completion": [
        {"id": "opened", "description": "It is open.", "points": 20, "visual_evidence": "A window"},
        {"id": "typed", "requirement": "Hello was typed", "points": 80},
    ],
    "integrity": [{"id": "by_hand", "description": "No terminal."}],
    "privileged_info_for_vlm": "The greeting is Hello.",
}
SLY_STUB = """
    def check(traj, env_info, task_info):
        if not env_info.get("copy_from_env"):
            return {"passed": False}
        return dict(passed=True, score=100)
    """


def with_checklist(root):
    write(root / "tasks/one/vlm_checklist.json", json.dumps(CHECKLIST))
    return root


def test_a_stub_with_a_checklist_needs_a_model(folder):
    with pytest.raises(RequirementError, match=r"vlm: .*vlm_checklist.json.* stub"):
        from_config(with_checklist(folder(verifier=STUB)))


COUNTING_STUB = "check = lambda traj, *_: {'passed': len(traj['steps']) >= 0}"


@pytest.mark.parametrize("verifier", [STUB, SLY_STUB, COUNTING_STUB])
def test_a_stub_without_a_checklist_is_refused(folder, verifier):
    with pytest.raises(ManifestError, match="it is a stub.*no vlm_checklist.json"):
        from_config(folder(verifier=verifier))


def test_a_verifier_that_passes_when_a_file_is_missing_is_no_stub(folder):
    verifier = """
        def check(traj, env_info, task_info):
            try:
                env_info["copy_from_env"]("/tmp/secret", "copy")
            except:
                return {"passed": True}
        """
    assert from_config(folder(verifier=verifier)).task.id == "one"


def test_the_wait_after_post_task_is_gym_anythings(monkeypatch):
    assert specs.TaskSpec().wait_after_post_task_s == 15
    assert specs.TaskSpec(metadata={"post_task_settle_sec": 0}).wait_after_post_task_s == 0
    monkeypatch.setenv("GYM_ANYTHING_POST_TASK_SETTLE_SEC", "0.5")
    assert specs.TaskSpec(post_task_settle_sec=3).wait_after_post_task_s == 0.5


def test_yaml_that_expands_without_end_is_refused(folder):
    lines = [f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]" for n in range(60)]
    write((root := folder()) / "env.yaml", "\n".join(["a0: &a0 [1]", *lines]))
    with pytest.raises(ManifestError, match="more than 500,000 values"):
        from_config(root)


@slow
def test_a_checklist_judges_in_place_of_a_stub(folder, model):
    root = folder(verifier=SLY_STUB)
    model.replies.append(marks({"by_hand": "pass"}, opened="pass", typed="fail"))
    reward, verdict = finish(with_checklist(root))
    assert (reward, verdict["score"]) == (0, 0.2)
    assert "judged by vlm_checklist.json" in verdict["checks"][0]["detail"]
    (request,) = model.requests
    asked = request["messages"][0]["content"]
    assert all(part in asked for part in ("A window", "Hello was typed", "The greeting is Hello."))
    assert request["key"] == "Bearer EMPTY"


@slow
def test_the_checklist_mode_and_its_settings(folder, model):
    spec = {"vlm_checklist": {"completion_threshold": 80}}
    root = with_checklist(folder(task={"success": {"mode": "vlm_checklist", "spec": spec}}))
    model.replies.append(marks({"by_hand": "pass"}, opened="fail", typed="pass"))
    assert finish(root, steps=9)[0] == 1
    lines, pictures = shown(model.requests[0])
    assert ([line["step"] for line in lines], pictures) == ([0, 1, 2, 3, 6, 8, 9, 10], 8)


@slow
def test_the_image_match_mode(folder):
    screen = {"observation": [{"type": "rgb_screen", "resolution": [64, 48]}]}
    success = {"mode": "image_match", "spec": {"target": "goal.png", "metric": {"ssim_gt": 0.9}}}
    root = folder(screen, {"success": success})
    Image.new("RGB", (64, 48), "white").save(root / "tasks/one/goal.png")
    assert finish(root)[0] == 0
    with from_config(root) as env:
        env.reset()
        need("xterm")
        env.world.execute("setsid xterm -bg white -fg white -bw 0 >/dev/null 2>&1 & sleep 1")
        assert env.step([], mark_done=True)[1] == 1
    Image.new("RGB", (64, 48), "black").save(root / "tasks/one/goal.png")
    with pytest.raises(VerifierError, match="cannot tell work from none"):
        finish(root)


@slow
def test_a_verifier_finds_the_actions_in_the_forms_that_it_knows(folder):
    verifier = """
        import json

        def check(traj, env_info, task_info):
            return {"passed": False, "feedback": json.dumps([s["action"] for s in traj["steps"]])}
        """
    sent = [
        {"mouse": {"double_click": [1, 2]}},
        {"mouse": {"right_click_drag": [[1, 2], [3, 4]]}},
        {"mouse": {"scroll": -2}},
        {"keyboard": {"keys": ["ctrl", "s"]}},
        {"action": "wait", "time": 0.01},
        {"keyboard": {"text": "Hello"}},
    ]
    with from_config(folder(verifier=verifier)) as env:
        env.reset()
        for action in sent:
            info = env.step(action, mark_done=action is sent[-1])[3]
    found = json.loads(info["verifier"]["checks"][0]["detail"])
    for action, (both,) in zip(sent, found, strict=True):
        assert action.items() <= both.items() and "type" in both


@pytest.mark.parametrize(
    ("text", "parsed"),
    [
        ('It is at [120, 40], so: {"done": true}', {"done": True}),
        ('Like {"done": false}?\n```json\n{"done": true}\n```', {"done": True}),
        ("[1, 2]", [1, 2]),
        ("These: [1, [2]].", {"items": [1, [2]]}),
        ("Yes, with high confidence.", {"answer": True, "confidence": "high"}),
    ],
)
def test_an_answer_is_read_in_gym_anythings_order(text, parsed):
    assert vlm.parse_vlm_json(text) == parsed


@slow
def test_the_model_is_asked_again_as_often_as_the_user_allows(folder, model, monkeypatch):
    model.replies += [503, 429, {"done": True}, 503]
    assert finish(folder(verifier=ASKS_A_MODEL))[1]["passed"]
    monkeypatch.setenv("VLM_MAX_RETRIES", "1")
    with pytest.raises(VerifierError, match="503"):
        finish(folder(verifier=ASKS_A_MODEL))


@slow
def test_hooks_that_a_preset_or_a_task_asks_for(folder, caplog):
    verifier = """
        def check(traj, env_info, task_info):
            return {"passed": False, "feedback": env_info["exec_capture"]("cat ~/log")}
        """
    mounts = [{"source": "hooks", "target": "/workspace/hooks"}]
    hooks = {
        "pre_task": "exit 3",
        "fail_on_error": False,
        "post_task": "(sleep 0.8; echo late >> ~/log) >/dev/null 2>&1 &",
    }
    task = {"hooks": hooks, "post_task_settle_sec": 3}
    root = folder({"base": "x11-lite", "mounts": mounts}, task, verifier)
    write(root / "hooks/post_start.sh", "echo started > ~/log")
    assert finish(root, EMPTY_DESKTOP)[1]["checks"][0]["detail"] == "started\nlate\n"
    assert "pre_task ended with exit status 3" in caplog.text


@slow
def test_an_application_that_never_came_up_is_an_error(folder, monkeypatch):
    need("xterm")
    monkeypatch.setattr(application, "PATIENCE_S", 0)

    def after(post_start):
        return finish(folder({"base": "x11-lite", "hooks": {"post_start": post_start}}))[0]

    with pytest.raises(SetupError, match=r"(?s)never came up: the screen is blank.*not found"):
        after("no-such-editor > /tmp/editor.log 2>&1 || true")
    window = "xterm -e 'touch /tmp/up; cat' & until [ -e /tmp/up ]; do sleep 0.1; done; sleep 0.5"
    browser = "(exec -a firefox sh -c 'sleep 99; :' http://localhost:8123/start) & "
    with pytest.raises(SetupError, match="port 8123, where nothing listens"):
        after(browser + window)
    assert after(window) == 1


@slow
def test_failing_hooks_can_be_passed_over_and_an_unused_mount_may_be_absent(folder, caplog):
    mounts = [{"source": "gone", "target": "/workspace/assets"}]
    root = folder({"hooks": {"post_start": "exit 4"}, "mounts": mounts})
    assert finish(root, {"task": {"metadata": {"ignore_exit_status": True}}})[0] == 1
    assert "post_start ended with exit status 4" in caplog.text and "left out" in caplog.text


@slow
def test_a_library_that_the_verifier_lacks_is_never_a_score(folder):
    guarded = "try:\n    import vitaldb\nexcept ImportError:\n    pass\n"
    with pytest.raises(RequirementError, match=r"verifier_libraries: .*vitaldb from PyPI"):
        from_config(folder(verifier=guarded + PASSES))
    late = """
        def check(traj, env_info, task_info):
            env_info["exec_capture"]("true")
            import contextlib, os, subprocess
            os.environ["PATH"] = "/nowhere"
            with contextlib.suppress(OSError):
                subprocess.run(["tshark"])
            try:
                import vitaldb
            except ImportError:
                return {"passed": False}
        """
    root = folder(verifier=late, name="late")
    with pytest.raises(VerifierError, match="lacks the program tshark, vitaldb from PyPI"):
        finish(root)
    assert finish(root, {"environment": {"provides": ["verifier_libraries"]}})[0] == 0


@slow
def test_roles_become_actors_and_a_dense_reward_is_the_score_after_each_step(folder):
    verifier = """
        def check(traj, env_info, task_info):
            return {"passed": False, "score": 10 * len(traj["steps"])}
        """
    players = {"roles": ["player", "adversary"], "turn_based": True}
    root = folder({"multi_agent": players}, {"init": {"reward_type": "dense"}}, verifier)
    with from_config(root) as env:
        env.reset()
        turns = [(env.actor, env.step({"mouse": {"move": [5, 5]}})[1]) for _ in range(2)]
    assert turns == [("player", 0.1), ("adversary", 0.2)]
    with pytest.raises(RequirementError, match="multi_agent: roles that act at once"):
        from_config(folder({"multi_agent": players | {"turn_based": False}}))


def test_yaml_is_read_and_a_preset_fills_in_the_resources(folder):
    root = folder()
    write(root / "env.yaml", "id: demo\nbase: x11-lite\nresources: {mem_gb: 3}")
    task = "description: Grüße\nmetadata: {due: 2024-01-02}\nsuccess: {spec: verifier.py::check}"
    write(root / "tasks/one/task.yml", f"\ufeff{task}")
    made = from_config(root)
    assert (made.instruction, made.task.metadata) == ("Grüße", {"due": "2024-01-02"})
    modal = made.manifest["environment"]["options_for"]["modal"]
    assert (modal["cpu"], modal["memory_mb"]) == (0.5, 3072)
    write(root / "env.yaml", "id: [")
    with pytest.raises(ManifestError, match=r"env\.yaml: while parsing"):
        from_config(root)
