"""The accessibility outline of real programs, and acting on its elements."""

import re

import pytest

from forkenv import InvalidAction, RestoreDiverged, load_run
from forkenv_x11.accessibility.bus import Ref
from forkenv_x11.accessibility.nodes import Node
from forkenv_x11.accessibility.outline import Outline
from support.desktops import APPLICATIONS, application

pytestmark = pytest.mark.slow
BOTH = ["screen", "accessibility"]


def id_of(env, words):
    (found,) = re.findall(rf"\[(\d+)\] {re.escape(words)}", env.observation["accessibility"])
    return int(found)


def click(env, words):
    return env.step({"type": "click_element", "id": id_of(env, words)})[3]["action_result"]


def fill(env, words, text):
    return env.step({"type": "fill", "id": id_of(env, words), "text": text})[3]["action_result"]


def lines(env):
    return [
        line.strip().partition("] ")[2] for line in env.observation["accessibility"].split("\n")
    ]


def test_a_qt_form_is_filled_by_its_ids():
    with application("qt", observe=BOTH) as env:
        env.reset()
        assert {'checkbox "Urgent" unchecked', 'listitem "card"', 'cell "row 1"'} <= {*lines(env)}
        assert "row 100" not in env.observation["accessibility"]
        assert not fill(env, 'checkbox "Urgent"', "x")["ok"]
        assert "one line" in fill(env, 'textbox "Title"', "two\nlines")["error"]
        assert not env.step({"type": "click_element", "id": 999})[3]["action_result"]["ok"]
        fill(env, 'textbox "Title"', "first")
        fill(env, 'textbox "Title"', 'a "title"')
        fill(env, 'textbox "Secret"', "hunter2")
        click(env, 'checkbox "Urgent"')
        assert "hunter2" not in env.observation["accessibility"]
        assert r'textbox "Title" value="a \"title\""' in lines(env)

        click(env, 'menuitem "File"')
        click(env, 'menuitem "Save"')
        assert "covered by another window" in click(env, 'cell "row 1"')["error"]
        fill(env, 'textbox "File name:"', "saved")
        env.step({"type": "click_element", "selector": 'button "Save"'})
        assert env.world.read_file("saved") == rb'["a \"title\"", true, []]'


def test_a_spreadsheet_lists_what_is_in_use_and_its_cells_can_be_filled():
    with application("calc", observe=["accessibility"]) as env:
        env.reset()
        cells = [line for line in lines(env) if line.startswith("cell ")]
        assert (len(cells), cells[4]) == (12, 'cell "B2" value="10"')
        fill(env, 'cell "A4"', "ri")  # Calc would complete this to "rice".
        fill(env, 'cell "B4"', "=B2+B3")
        assert {'cell "A4" value="ri"', 'cell "B4" value="30"'} <= {*lines(env)}
        env.step({"type": "key", "keys": "ctrl+down"})
        assert 'cell "B1048576" focused' in lines(env)


def test_a_replay_finds_the_elements_again_and_the_outline_is_its_proof():
    with application("editor", record=True, observe=["accessibility"]) as env:
        env.reset()
        fill(env, "textbox", "one\ntwo")
        click(env, 'menu "File"')
        click(env, 'menuitem "Save As')
        run, outline = load_run(env.run_dir), env.observation["accessibility"]
    assert 'dialog "Save As"' in outline
    resumed, observation = run.resume(3)
    with resumed:
        assert resumed.proof.compared == ("state", "accessibility")
        assert observation["accessibility"] == outline


def test_a_replay_presses_nothing_that_the_run_did_not(tmp_path):
    (tmp_path / "name").write_text("Urgent")
    setup = [
        {"copy": str(APPLICATIONS / "qt_notes.py"), "to": "notes.py"},
        {"run": 'sed "s/Urgent/$(cat name)/" notes.py > .notes.py'},
    ]
    options = {"mounts": [{"source": str(tmp_path / "name"), "target": "name"}]}
    with application("qt", task={"setup": setup}, observe=BOTH, options=options) as env:
        env.reset()
        missing = {"type": "click_element", "selector": 'checkbox "Delete all"'}
        assert not env.step(missing)[3]["action_result"]["ok"]
        after_the_refusal = env.checkpoint()
        click(env, 'checkbox "Urgent"')
        after_the_click = env.checkpoint()
        (tmp_path / "name").write_text("Delete all")
        env.restore(after_the_refusal, verify=False)
        assert 'checkbox "Delete all" unchecked' in lines(env)
        with pytest.raises(RestoreDiverged, match='cannot find checkbox "Urgent"'):
            env.restore(after_the_click)


def test_look_alikes_are_told_apart_by_their_rows():
    def node(role, name="", *children):
        return Node(Ref("", ""), role, name, box=(0, 0, 9, 9), children=list(children))

    def orders(*numbers):
        cells = [(node("label", f"Order {n}"), node("push button", "Delete")) for n in numbers]
        return Outline([node("table row", "", *row) for row in cells])

    recorded = orders(17, 18)
    meant = recorded.describe(recorded.elements[1])
    assert orders(16, 17).find(meant).row == "Order 17 Delete"
    assert orders(19, 18).find(meant) is None


def test_volatile_rules_cover_an_elements_text_and_pixels():
    setup = [{"run": "date +%N > list.txt"}]
    rules = [{"selector": "textbox"}, {"state": "files"}]
    with application("editor", task={"setup": setup}, observe=BOTH, volatile=rules) as env:
        env.reset()
        env.restore(env.checkpoint())
        assert set(BOTH) <= set(env.proof.compared)


def test_without_the_outline_there_are_no_element_actions(desktop):
    with pytest.raises(InvalidAction, match="click_element"):
        desktop().step({"type": "click_element", "id": 1})
