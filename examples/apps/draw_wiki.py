"""The parameters of the tasks in the wiki."""

from __future__ import annotations

from dataclasses import asdict
from random import Random
from typing import Any

from image.company import wiki
from image.company.people import COLLEAGUES, STAFF, TEAMS


def colleague(random: Random) -> dict[str, Any]:
    return asdict(random.choice(COLLEAGUES))


def new_extension(random: Random) -> dict[str, Any]:
    person, new = random.choice(COLLEAGUES), str(random.randint(3100, 3899))
    text = _text(f"staff:{person.login}").replace(person.extension, new)
    return asdict(person) | {"new": new, "text": text}


def decision(random: Random) -> dict[str, Any]:
    """Other teams have decided to buy the same thing, for other sums."""
    chosen = random.choice(wiki.DECISIONS)
    same = [one for one in wiki.DECISIONS if one.purchase == chosen.purchase]
    other = random.choice([one for one in same if one.budget != chosen.budget])
    return asdict(chosen) | {"other_budget": other.budget}


def guide(random: Random) -> dict[str, Any]:
    chosen = random.choice(wiki.GUIDES)
    revisions = wiki.PAGES[chosen.page]
    return {
        "page": chosen.page,
        "title": chosen.title,
        "revisions": [int(one.saved.timestamp()) for one in revisions],
        "authors": [one.author.name for one in revisions],
        "last_good_text": revisions[-2].text,
    }


def new_loan(random: Random) -> dict[str, Any]:
    due = f"2026-{random.randint(2, 4):02d}-{random.randint(1, 28):02d}"
    item = random.choice(["Projector", "Ladder", "Soil probe", "Power bank"])
    loan = wiki.Loan(f"EQ-{random.randint(400, 499)}", item, random.choice(COLLEAGUES), due)
    return _loan(loan) | {"text": f"{_text('loans')}{loan.row}\n"}


def returned_loan(random: Random) -> dict[str, Any]:
    """Its borrower has another loan, which stays."""
    pairs = [
        (loan, other)
        for loan in wiki.LOANS
        for other in wiki.LOANS
        if loan.borrower == other.borrower and loan.item != other.item
        if sum((one.borrower, one.item) == (loan.borrower, loan.item) for one in wiki.LOANS) == 1
    ]
    loan, other = random.choice(pairs)
    text = _text("loans").replace(f"{loan.row}\n", "")
    return _loan(loan) | {"text": text, "other_row": other.row}


def office_move(random: Random) -> dict[str, Any]:
    name, room = random.choice(TEAMS), f"C{random.randint(1, 3)}.{random.randint(10, 29)}"
    members = [person for person in STAFF if person.team == name]
    old = members[0].room
    pages = [f"teams:{name.lower()}", *(f"staff:{person.login}" for person in members)]
    actions = []
    for page in pages:
        actions += [
            {"type": "goto", "url": f"/wiki/doku.php?id={page}"},
            {"type": "click_element", "selector": "#dokuwiki__pagetools .edit a"},
            {"type": "fill", "selector": "#wiki__text", "text": _text(page).replace(old, room)},
            {"type": "click_element", "selector": "#edbtn__save"},
        ]
    edit = {"text": {"replacing": [old, room]}}
    changes = [{"changed": f"page {page}", "fields": edit} for page in pages]
    return {"team": name, "room": room, "actions": actions, "changes": changes}


def policy(random: Random) -> dict[str, Any]:
    topic, (name, amount) = random.choice(list(wiki.POLICIES.items()))
    number, unit = amount.split(" ", 1)
    raised = f"{int(number) + random.randrange(10, 60, 5)} {unit}"
    return {"topic": topic, "name": name, "raised": raised}


def _text(page: str) -> str:
    return wiki.PAGES[page][-1].text


def _loan(loan: wiki.Loan) -> dict[str, Any]:
    return asdict(loan) | {"borrower": loan.borrower.name, "row": loan.row}
