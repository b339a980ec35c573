"""The simulated user, and `ask_user`."""

import time

import pytest

from forkenv import Checkpoint, InvalidAction, ManifestError, UserError, load_run
from support import write
from support.counter import add
from support.model_server import model_server

SCRIPT = """
    [user]
    type = "script"
    replies = [{ pattern = "how (far|high)", reply = "To three." }, "First.", "Second."]
"""


def ask(env, question):
    return env.step({"type": "ask_user", "question": question})[3]["action_result"]["reply"]


def test_without_a_user_there_is_nobody_to_ask(make):
    env = make()
    env.reset()
    with pytest.raises(InvalidAction, match='no action "ask_user"'):
        ask(env, "Anyone?")


def test_a_script_answers_by_pattern_and_then_in_turn(make):
    env = make(SCRIPT)
    env.reset()
    questions = ["Why?", "HOW HIGH?", "When?", "How far?", "Who?"]
    replies = ["First.", "To three.", "Second.", "To three.", "I don't know."]
    assert [ask(env, question) for question in questions] == replies
    assert env.world.driver.received == []


@pytest.mark.parametrize("mode", ["native", "replay"])
def test_the_user_is_saved_and_restored_and_not_asked_again(make, tmp_path, mode):
    write(
        tmp_path / "people.py",
        """
        def counting(question, conversation, log):
            with open(log, "a") as file:
                print(question, file=file)
            return f"That is question {len(conversation) + 1}."
        """,
    )
    user = '[user]\ntype = "python"\nfunction = "people:counting"\nargs.log = "asked.txt"'
    env = make(user, environment={"restore": mode})
    env.reset()
    ask(env, "A")
    env.checkpoint().save(tmp_path / "point")
    ask(env, "B")
    run = load_run(env.run_dir)
    assert run.steps[2].results == [{"ok": True, "error": None, "reply": "That is question 2."}]

    env.restore(Checkpoint.load(tmp_path / "point"))
    assert ask(env, "C") == "That is question 2."
    resumed, _ = run.resume(2)
    with resumed:
        assert ask(resumed, "D") == "That is question 3."
    assert (tmp_path / "asked.txt").read_text().split() == ["A", "B", "C", "D"]


def test_replies_take_parameters_and_measures_see_the_conversation(make, tmp_path):
    write(tmp_path / "count.py", "def questions(conversation): return len(conversation)")
    measure = {"name": "questions", "type": "python", "function": "count:questions"}
    user = '[user]\ntype = "script"\nreplies = ["{goal}"]'
    env = make(user, task={"parameters": {"goal": 3}, "measure": [measure]})
    env.reset()
    assert ask(env, "How high?") == "3"
    assert env.finish().measures == {"questions": 1}


def test_the_users_time_is_not_the_agents(make, tmp_path, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])

    def slowly(self, asking):
        clock[0] += 100
        return "Well."

    monkeypatch.setattr("forkenv.builtin.users.Script.reply", slowly)
    env = make(SCRIPT, task={"timeout_s": 10})
    env.reset()
    assert env.step([{"type": "ask_user", "question": "?"}, add()])[2] is False


@pytest.mark.parametrize(("body", "message"), [("1 / 0", "ZeroDivision"), ("None", "not text")])
def test_a_user_who_cannot_reply_is_an_error(make, tmp_path, body, message):
    write(tmp_path / "people.py", f"def broken(question): return {body}")
    env = make('[user]\ntype = "python"\nfunction = "people:broken"')
    env.reset()
    with pytest.raises(UserError, match=message):
        ask(env, "Hello?")
    assert load_run(env.run_dir).result.reason == "error"


def test_a_mistake_in_the_table_is_named(make):
    with pytest.raises(ManifestError, match='user.replys: unknown key. Did you mean "replies"'):
        make('[user]\ntype = "script"\nreplys = []')


def test_a_model_plays_the_user(make):
    with model_server() as server:
        server.replies += ["Three.", 503, "Yes.", ""]
        env = make(f"""
            [user]
            type = "model"
            model = "openai:m"
            base_url = "{server.url}"
            persona = "You want three."
        """)
        env.reset()
        assert [ask(env, "How many?"), ask(env, "Sure?")] == ["Three.", "Yes."]
        system, *turns = server.requests[-1]["messages"]
        with pytest.raises(UserError, match="no whole reply"):
            ask(env, "And?")
    assert all(part in system["content"] for part in ("You want three.", "Bring the counter"))
    said = [(turn["role"], turn["content"]) for turn in turns]
    assert said == [("user", "How many?"), ("assistant", "Three."), ("user", "Sure?")]
