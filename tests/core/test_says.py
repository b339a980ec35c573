"""Answers as people write them."""

import datetime

import pytest

from forkenv import InputError, ManifestError, from_config, says
from support import write

DAY = datetime.date(2026, 1, 5)
CASES = [
    (
        7,
        "7|Seven|seven.|**7**|7.0|7,00|There are 7 open bugs.|Gate #7|the 7th|7, not 9|x7|"
        "The one you want has 7|On 3 May 2025 it was 7|7 in v2.2.3|It is 7 (see INV-2031)",
        "|17|70|7.5|-7|minus seven|7 or 8|7-8|seventeen|seventy|twenty-seven|not 7|A7|7k|1.7|"
        "7 May 2025|one or seven|7 million|1.7.2|It isn't 7|6, 7, 8|seven hundred",
    ),
    (1, "One|1|Just one.", "No one knows|one or two|eleven|none"),
    (0, "0|None|zero|0.00", "I have no idea|10"),
    (-3.5, "-3.5|\u22123,50|minus 3.5|-€3.50", "3.5"),
    (
        "401.02 €",
        "401.02|401,02 €|€401.02|EUR401.02|401.02EUR|We owed 401,02\u00a0euros.",
        "$401.02|401.02 dollars|401|40102|401.20|1,401.02",
    ),
    (1234.5, "1,234.50|1.234,50|1 234,5|1\u202f234,50|1'234.50|1234.5", "1,234|123.45|1,2345"),
    (1200, "1,200|1.200|1.2k|twelve hundred|one thousand two hundred|1.2 thousand", "1.2|120"),
    (105, "a hundred and five|one hundred five", "a hundred|five"),
    (1234567, "1.234.567|1,234,567", "1.234.568"),
    ("1.234", "1.234|1,234", "1234"),
    (10**30 + 1, str(10**30 + 1), str(10**30)),
    (
        DAY,
        "2026-01-05|5 January 2026|Jan 5th, 2026|the 5th of January|5.1.2026|05/01/2026|1/5/2026|"
        "Monday, January 5|2026-01-05T09:00|5-Jan-2026",
        "5 January 2025|15 January 2026|1.5.2026|January 2026|5 or 6 January|Jan 5 or Jan 6|5|"
        "4 or 5 January",
    ),
    ("2026-01-05", "January 5, 2026", "2026-05-01"),
    ("2.2.3", "2.2.3|v2.2.3|It was 2.2.3.|2.2.3, not 2.2.7", "2.2.30|12.2.3|2.2.3 or 2.2.4|2.2"),
    (
        "Zoë O'Neil",
        "zoe o\u2019neil|O'Neil, Zoë|It was Zoë O'Neil.|On Monday Zoe O'Neil did, not Alan Turing",
        "Zoë|Zoë O'Neill|Zoë O'Neil or Bo|Alan Turing, Zoë O'Neil|not Zoë O'Neil|Zoë O'Neil-Ray",
    ),
    ("C++", "It is c++.", "C|C#"),
    ("東京", "東京", "京都"),
]


@pytest.mark.parametrize(("expected", "right", "wrong"), CASES, ids=[str(one[0]) for one in CASES])
def test_what_says_it_and_what_does_not(expected, right, wrong):
    assert [text for text in right.split("|") if not says(text, expected)] == []
    assert [text for text in wrong.split("|") if says(text, expected)] == []


def test_what_the_question_holds_is_no_rival_and_no_answer():
    question = 'How much went on "Blue Paint" in the months 1 to 6?'
    assert says("In the months 1 to 6 it was 500.", 500, question)
    assert not says("In the months 1 to 6 it was 500.", 500)
    assert not says("In the months 1 to 6 it was 500.", 6, question)
    assert not says("In the months 1 to 6, I found nothing.", 6, question)
    assert not says("500 or 6", 500, question)
    assert says("6", 6, question) and says("In months 1 to 6: 6", 6, question)
    assert says("Ada Lovelace bought Blue Paint", "Ada Lovelace", question)


def test_a_long_answer_does_not_hang():
    for piece in ("1", "1,", "1 ", "one ", "a hundred and ", "A ", "Ab ", "1.1", "jan 1 ", "111 "):
        for expected in (3, DAY, "1.2.3", "Ab Cd"):
            assert not says(piece * (100_000 // len(piece)), expected)


def test_a_manifest_says_it_with_parameters_and_refuses_what_cannot_be_said(tmp_path):
    manifest = """
        environment.driver = "memory-structured"
        [task]
        instruction = "How many are in room 12?"
        parameters.n = { choice = [7] }
        verify = [{ type = "answer", says = "{n}" }]
    """
    with from_config(write(tmp_path / "task.toml", manifest).parent, record=False) as env:
        for answer, passed in (("Room 12 has seven.", True), ("Seven or eight", False)):
            env.reset(0)
            env.step({"type": "done", "answer": answer})
            assert env.result.passed is passed
    with pytest.raises(ManifestError, match=r"says.*a number, a date or some text"):
        from_config(write(tmp_path / "task.toml", manifest.replace('"{n}"', "[7]")))
    with pytest.raises(InputError):
        says("True", True)
