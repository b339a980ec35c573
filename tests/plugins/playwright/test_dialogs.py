import pytest

pytestmark = pytest.mark.slow

ASKS = """<title>Asks</title><input name=kept value=v>
    <button id=alert onclick="custom = 'before'; alert('Saved'); custom = 'after'">A</button>
    <button id=confirm onclick="custom = confirm('Delete?')">C</button>
    <button id=prompt onclick="custom = prompt('Name?', 'Ada')">P</button>
    <button id=twice onclick="custom = [confirm('One?'), confirm('Two?')]">T</button>"""


def test_an_alert_waits_for_the_agent_and_the_page_is_still_known(visit):
    page = visit(ASKS)
    dialog = {"type": "alert", "message": "Saved"}
    assert page.click("#alert")["dialog"] == page.facts["dialog"] == dialog
    assert page.outline == 'dialog type="alert" message="Saved"\n  [ok] button "OK"'
    assert page.text.startswith("alert: Saved\n") and 'id="alert"' in page.seen["html"]
    assert (page.custom, page.state["forms"]) == ("before", {"kept": "v"})
    assert "a dialog is open (alert 'Saved')" in page.refused("click_element", selector="#confirm")
    assert "answer_dialog" in page.refused("click", x=1, y=290)
    page.do("answer_dialog")
    assert (page.facts["dialog"], page.custom) == (None, "after")


@pytest.mark.parametrize(
    ("button", "answer", "expected"),
    [
        ("#confirm", {"type": "answer_dialog"}, True),
        ("#confirm", {"type": "answer_dialog", "accept": False}, False),
        ("#confirm", {"type": "click_element", "id": "cancel"}, False),
        ("#confirm", {"type": "key", "keys": "enter"}, True),
        ("#prompt", {"type": "answer_dialog"}, "Ada"),
        ("#prompt", {"type": "answer_dialog", "text": "Grace"}, "Grace"),
        ("#prompt", {"type": "type", "text": "Mary\n"}, "Mary"),
    ],
)
def test_the_page_gets_the_agents_answer(visit, button, answer, expected):
    page = visit(ASKS)
    page.click(button)
    page.do(**answer)
    assert page.custom == expected


def test_the_drawn_ok_button_can_be_clicked(visit):
    page = visit(ASKS)
    page.click("#confirm")
    blue = page.image.getchannel("R").point(lambda red: 255 * (red == 0x1A)).crop((0, 60, 400, 300))
    left, top, right, bottom = blue.getbbox()
    page.do("click", x=right - 10, y=60 + (top + bottom) // 2)
    assert page.custom is True and left < right


def test_dialogs_in_a_row_at_load_and_from_timers(visit):
    page = visit(f"<script>alert('Hello'); setTimeout(alert, 500, 'Later')</script>{ASKS}")
    assert page.facts["dialog"]["message"] == "Hello"
    assert page.do("answer_dialog")["dialog"]["message"] == "Later"
    page.do("answer_dialog")
    page.click("#twice")
    assert page.do("answer_dialog", accept=False)["dialog"]["message"] == "Two?"
    page.do("answer_dialog")
    assert page.custom == [False, True]
    assert "no earlier page" in page.refused("back")


def test_a_dialog_from_another_origins_frame_or_a_new_tab(visit, web):
    web.pages["/inner"] = "<button onclick='this.innerText = confirm(`In?`)'>Ask</button>"
    web.pages["/tab"] = "<script>alert('New')</script>loaded"
    page = visit(f"<a href=/tab target=_blank></a><iframe src={web.other_origin}/inner></iframe>")
    page.click("button")
    page.do("answer_dialog")
    assert page.text == "true"
    page = visit("<a href=/tab target=_blank>Open</a>")
    assert page.click("a")["dialog"]["message"] == "New"
    page.do("answer_dialog")
    assert page.text == "loaded"


def test_leaving_a_page_that_asks_first(visit, web):
    web.pages["/away"] = "away"
    page = visit("<button>Edit</button><script>onbeforeunload = e => e.preventDefault()</script>")
    page.click("button")
    assert page.do("goto", url="/away")["dialog"]["type"] == "beforeunload"
    page.do("answer_dialog", accept=False)
    assert page.text == "Edit"
    page.do("goto", url="/away")
    page.do("answer_dialog")
    assert page.text == "away"


def test_a_step_with_an_open_dialog_is_restored(visit):
    page = visit(ASKS)
    page.click("#confirm")
    with page.env.checkpoint() as point:
        page.do("answer_dialog", accept=False)
        assert page.env.restore(point)["structured"]["dialog"]["message"] == "Delete?"
    assert page.env.proof.level == "verified"
    page.do("answer_dialog")
    assert page.custom is True
