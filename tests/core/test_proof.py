"""What counts as evidence, and what a divergence says."""

import random
import tomllib

import attrs
import pytest

from forkenv import (
    Response,
    RestoreDiverged,
    Settling,
    Unreadable,
    from_config,
    hookimpl,
    load_run,
    play,
)
from support import command, counter, write
from support.counter import DRIFT, Counter, add

SHELL = """
    environment = {{ driver = "support.zoo:WithALocalShell", restore = "replay", {} }}
    task.actions = [{{ type = "add" }}]
"""
PAGE = {"body": ""}


@attrs.define(eq=False)
class Patchy(Counter):
    how: str = "quiet"

    @hookimpl
    def state(self):
        return {"value": self.value, "said": Unreadable("it is locked")}

    @hookimpl
    def settle(self):
        return Settling(self.how, None if self.how == "quiet" else "a spinner")


@attrs.define(eq=False)
class Lagging(Counter):
    """It says its value on a timer, which only a patient wait or a restore outlasts."""

    @hookimpl
    def settle(self, patient):
        if patient:
            self.said = str(self.value or "")

    @hookimpl
    def restore(self, checkpoint, directory):
        super().restore(checkpoint, directory)
        self.settle(patient=True)


@attrs.define(eq=False)
class Fetching(Counter):
    """Says the body of a page, which holds a token that differs each time."""

    edit: object = attrs.field(init=False, default=None)

    @hookimpl
    def capabilities(self):
        return {"text_observation", "state_inspection", "navigation_response"}

    @hookimpl
    def reset(self, seed, edit_response):
        self.value, self.edit = 0, edit_response

    @hookimpl
    def act(self, action):
        body = PAGE["body"].format(token=random.getrandbits(64)).encode()
        if body:
            self.said = self.edit(Response("http://shop/", 200, "text/html", body)).text


def in_a_shell(tmp_path, keys, **arguments):
    return from_config(write(tmp_path / "task.toml", SHELL.format(keys)), **arguments)


def own_driver(make, cls, more="", **environment):
    return make(more, environment={"driver": f"{cls.__module__}:{cls.__name__}", **environment})


def test_a_step_that_is_saved_waits_for_pending_timers(make):
    with own_driver(make, Lagging, checkpoint_every=2) as env:
        env.reset()
        said = []
        for _ in range(3):
            env.step(add(1), settle=True)
            said.append(env.world.driver.said)
    assert said == ["", "2", "2"]
    resumed, _ = load_run(env.run_dir).resume(2)
    with resumed:
        assert resumed.proof.level == "verified"


def test_a_state_command_that_fails_alike_on_both_sides_is_no_match(tmp_path):
    with in_a_shell(tmp_path, 'state_commands.saved = "catt notes.txt"') as env:
        play(env)
    resumed, _ = load_run(env.run_dir).resume()
    with resumed:
        assert (resumed.proof.level, resumed.proof.unreadable) == ("partial", ("state.saved",))
        assert "catt: command not found" in str(resumed.proof)
    ran = command("integrate", "check", "task.toml")
    assert (ran.returncode, "catt: command not found" in ran.stdout) == (1, True)


def test_a_part_that_could_be_read_then_and_not_now_is_a_divergence(tmp_path):
    write(tmp_path / "there", "yes")
    with in_a_shell(tmp_path, f'state_commands.saved = "cat {tmp_path}/there"') as env:
        play(env)
    (tmp_path / "there").unlink()
    with pytest.raises(RestoreDiverged, match="state.saved"):
        load_run(env.run_dir).resume()


@pytest.mark.parametrize(
    ("change", "is_seen"),
    [
        ("touch .hidden", True),
        ("mkdir empty", True),
        ("echo 2 > .git/HEAD", True),
        ("chmod +x a", True),
        ("ln -sfn .git link", True),
        ("mv a $'a\\nb'", True),
        ("mkfifo pipe", True),
        ("touch a", False),
        ("echo 1 > .cache/thumbnail", False),
    ],
)
def test_a_state_folder_sees_all_but_times_and_caches(tmp_path, change, is_seen):
    with in_a_shell(tmp_path, 'state_folders.home = "."', record=False) as env:
        env.reset()
        env.world.execute("mkdir .git .cache; echo 1 | tee a .git/HEAD; ln -s a link")
        before = env.world.state()
        assert env.world.execute(change).returncode == 0
        assert (env.world.state() != before) is is_seen


@pytest.mark.parametrize(
    ("how", "compared"),
    [
        ("quiet", ("state", "structured", "text")),
        ("assumed", ("state", "structured", "text")),
        ("timed out", ("state",)),
    ],
)
def test_a_step_records_how_it_settled_and_giving_up_is_no_evidence(make, how, compared):
    env = own_driver(make, Patchy, options={"how": how})
    env.reset()
    assert env.step(add())[3]["settling"] == how
    run = load_run(env.run_dir)
    assert (run.steps[1].settling, run.steps[1].settled) == (how, how == "quiet")
    resumed, _ = run.resume()
    with resumed:
        assert (resumed.proof.level, resumed.proof.compared) == ("partial", compared)


def test_when_only_pixels_differ_the_user_may_go_on_and_the_proof_says_so(make):
    env = make(options={"screen": True}, environment={"settle_timeout_s": 0.01})
    play(env)
    run = load_run(env.run_dir)
    DRIFT["pixel"] = 200
    with pytest.raises(RestoreDiverged, match="--allow-changed-pixels") as raised:
        run.resume()
    assert raised.value.regions == ((10, 20, 1, 1),)
    resumed, _ = run.resume(allow_changed_pixels=True)
    with resumed:
        assert (resumed.proof.level, resumed.proof.changed_pixels) == (
            "state_only",
            ((10, 20, 1, 1),),
        )
        assert "screen" not in resumed.proof.compared


def test_that_choice_never_covers_a_state_that_differs(make):
    env = make(options={"screen": True}, environment={"restore": "replay"})
    play(env)
    DRIFT["value"] = 1
    with pytest.raises(RestoreDiverged) as raised:
        load_run(env.run_dir).resume(allow_changed_pixels=True)
    assert "state.value" in raised.value.fields


def treated(make):
    PAGE["body"] = "<input value={token}>\n<b>Price: 9</b>"
    edit = '[[interventions]]\ntype = "replace_text"\non = "response"\nold = "e: 9"\nnew = "e: 1"'
    env = own_driver(make, Fetching, edit, restore="replay", volatile=[{"text": r"value=\d+"}])
    env.reset()
    env.step(add())
    return load_run(env.run_dir)


@pytest.mark.parametrize("verify", [True, False])
def test_a_response_edit_is_made_again_around_a_new_token(make, verify):
    run = treated(make)
    resumed, observation = run.resume(verify=verify, condition=None)
    with resumed:
        assert "Price: 1" in observation["text"]
        assert observation["text"] != run.steps[1].observation["text"], "the old token came back"


@pytest.mark.parametrize("verify", [True, False])
@pytest.mark.parametrize(
    ("body", "why"),
    [("<input value={token}>\n<b>Price: 8</b>", "the very part"), ("", "never asked for it")],
)
def test_one_that_cannot_be_made_again_fails_by_name(make, verify, body, why):
    run = treated(make)
    PAGE["body"] = body
    with pytest.raises(
        RestoreDiverged, match=f"http://shop/.*{why}" if body or not verify else None
    ):
        run.resume(verify=verify)


def test_a_missing_state_path_shows_the_keys_where_it_failed(make):
    result = play(make(task={"verify": [{"type": "state", "path": "valeu", "equals": 3}]}))
    assert "has the keys ['value', 'said']" in result.checks[0]["detail"]


def test_volatile_finds_the_narrowest_rules_and_they_work(tmp_path):
    manifest = write(
        tmp_path / "task.toml", counter.MANIFEST.replace("counter:Counter", "zoo:Ledger")
    )
    write(
        tmp_path / "stamped.py",
        """
        import secrets
        from forkenv import hookimpl
        from support.zoo import Ledger

        class Stamped(Ledger):
            @hookimpl
            def volatile(self):
                return []

            @hookimpl
            def reset(self, workdir):
                super().reset(workdir)
                self.token = secrets.token_hex(8)

            @hookimpl
            def state(self):
                return super().state() | {"note": f"Welcome.\\nSession {self.token} is open"}
        """,
    )
    replay = ["--driver", "stamped:Stamped", "--set", 'environment.restore="replay"']
    ran = command("forkenv", "volatile", manifest, *replay)
    rules = tomllib.loads(ran.stdout)["environment"]["volatile"]
    assert {"state": "items.*.created_at"} in rules
    assert [list(rule) for rule in rules if rule != {"state": "items.*.created_at"}] == [["text"]]
    environment = {"driver": "stamped:Stamped", "restore": "replay", "volatile": rules}
    with from_config(manifest, overrides={"environment": environment}) as env:
        play(env)
    resumed, _ = load_run(env.run_dir).resume()
    with resumed:
        assert resumed.proof.level == "verified"
