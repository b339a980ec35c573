"""The wiki's pages, each with its history, in DokuWiki's markup."""

from __future__ import annotations

import random
from dataclasses import dataclass
from datetime import datetime

from .people import COLLEAGUES, STAFF, TEAMS, Person, days_ago, team
from .tracker import REPOSITORIES

_chance = random.Random("wiki")


@dataclass(frozen=True)
class Revision:
    text: str
    author: Person
    saved: datetime
    summary: str


@dataclass(frozen=True)
class Guide:
    """A how-to page. Its second revision changed the limit, and its last one lost the steps."""

    page: str
    title: str
    limit_changed_by: Person


@dataclass(frozen=True)
class Decision:
    page: str
    team: str
    day: str
    purchase: str
    budget: int


@dataclass(frozen=True)
class Loan:
    tag: str
    item: str
    borrower: Person
    due: str

    @property
    def row(self) -> str:
        return f"| {self.tag} | {self.item} | {self.borrower.name} | {self.due} |"


PAGES: dict[str, list[Revision]] = {}
POLICIES = {
    "travel": ("hotel allowance", "120 euros a night"),
    "meals": ("meal allowance", "35 euros a day"),
    "training": ("training budget", "900 euros a year"),
    "equipment": ("home office budget", "400 euros a year"),
}
OWNERS = {
    component: _chance.choice(team(repo.team))
    for repo in REPOSITORIES
    for component in repo.components
}
_GUIDES = {
    "Calibrate a rain gauge": "Level the funnel; Pour in 500 ml slowly; Note the count of tips",
    "Flash a station": "Connect the debug cable; Hold the reset button; Write the signed image",
    "Return a faulty unit": "Ask for the serial number; Send a prepaid label; Log the return",
    "Publish a release": "Tag the commit; Wait for the build; Announce it to Support",
    "Restore a backup": "Stop the service; Copy the newest archive; Check the row counts",
    "Book the test chamber": "Find a free slot; Enter your name; Clean the chamber afterwards",
    "Welcome a new colleague": "Order a laptop; Create the accounts; Choose a mentor",
    "Replace a battery": "Open the housing; Swap the cell and the seal; Run the self-test",
}
_PURCHASES = "soldering station, label printer, spectrum analyser, test phone, standing desk"
_PURCHASES += ", thermal camera, conference speaker, document scanner, load tester, spare router"
_NEWS = (
    "The backlog is shorter than it was last month.",
    "Two people are away next week, so reviews will be slow.",
    "The field trial on the coast goes on until spring.",
    "Customers like the new packaging.",
    "The supplier of the housings has raised its prices.",
    "We need a volunteer for the trade fair.",
)
_ITEMS = ("Oscilloscope", "Multimeter", "Field laptop", "Anemometer", "Camera", "Torque driver")


def _save(page: str, text: str, author: Person, age: int, summary: str = "created") -> datetime:
    saved = days_ago(age, _chance)
    PAGES.setdefault(page, []).append(Revision(text, author, saved, summary))
    return saved


def _heading(title: str) -> str:
    return f"====== {title} ======\n\n"


def _list(items: list[str], mark: str = "*") -> str:
    return "".join(f"  {mark} {item}\n" for item in items)


def _index(page: str, title: str, pages: list[str]) -> None:
    _save(page, _heading(title) + _list([f"[[:{one}]]" for one in pages]), COLLEAGUES[0], 12)


def _write_staff() -> None:
    for person in STAFF:
        facts = {
            "Team": f"[[teams:{person.team.lower()}]]",
            "Email": person.email,
            "Extension": person.extension,
            "Room": person.room,
        }
        table = "".join(f"^ {name} | {value} |\n" for name, value in facts.items())
        _save(f"staff:{person.login}", _heading(person.name) + table, person, 340)
    _index("staff:start", "Staff", [f"staff:{person.login}" for person in STAFF])


def _write_teams() -> list[Decision]:
    decisions = []
    for name in TEAMS:
        members = [person for person in STAFF if person.team == name]
        minutes = []
        for meeting, purchase in enumerate(_chance.sample(_PURCHASES.split(", "), 10)):
            held = days_ago(300 - 28 * meeting, _chance)
            day, budget = f"{held:%Y-%m-%d}", _chance.randrange(210, 1900, 5)
            page = f"minutes:{name.lower()}:{day}"
            text = (
                _heading(f"{name} meeting, {day}")
                + f"Present: {', '.join(one.name for one in _chance.sample(members, 3))}\n\n"
                + f"===== News =====\n\n{_list(_chance.sample(_NEWS, 2))}\n"
                + f"===== Decisions =====\n\n  * Buy a {purchase}, for at most {budget} euros.\n"
            )
            PAGES[page] = [Revision(text, members[-1], held, "minutes")]
            decisions.append(Decision(page, name, day, purchase, budget))
            minutes.append(f"[[:{page}]]")
        text = (
            _heading(f"{name} team")
            + f"We sit in room {members[0].room}.\n\n"
            + f"===== Members =====\n\n{_list([f'[[staff:{one.login}]]' for one in members])}\n"
            + f"===== Minutes =====\n\n{_list(minutes)}"
        )
        _save(f"teams:{name.lower()}", text, members[-1], 15)
    _index("teams:start", "Teams", [f"teams:{name.lower()}" for name in TEAMS])
    return decisions


def _write_guides() -> list[Guide]:
    guides = []
    for title, steps in _GUIDES.items():
        page = "howto:" + title.lower().replace(" ", "_")
        writer, changer, tidier, blunderer = _chance.sample(COLLEAGUES, 4)
        before, after = (f"Allow {n} minutes.\n" for n in _chance.sample(range(20, 95, 5), 2))
        listed = "\n" + _list(steps.split("; "), "-")
        contact = f"\nIf you get stuck, ask {writer.name}.\n"
        _save(page, _heading(title) + before + listed, writer, 280)
        _save(page, _heading(title) + after + listed, changer, 190, "update")
        _save(page, _heading(title) + after + listed + contact, tidier, 100, "update")
        _save(page, _heading(title) + after + contact, blunderer, 9, "tidy up")
        guides.append(Guide(page, title, changer))
    _index("howto:start", "How-to guides", [guide.page for guide in guides])
    return guides


def _write_loans() -> list[Loan]:
    loans = [
        Loan(
            f"EQ-{tag}",
            _chance.choice(_ITEMS),
            _chance.choice(COLLEAGUES),
            f"2026-{_chance.randint(1, 3):02d}-{_chance.randint(6, 28):02d}",
        )
        for tag in sorted(_chance.sample(range(100, 400), 30))
    ]
    table = "^ Tag ^ Item ^ Borrower ^ Due ^\n" + "".join(f"{loan.row}\n" for loan in loans)
    _save("loans", _heading("Equipment loans") + table, COLLEAGUES[1], 5)
    return loans


def _write_the_rest() -> None:
    for topic, (name, amount) in POLICIES.items():
        text = f"The {name} is {amount}. Keep your receipts, and hand them in within a month.\n"
        _save(f"policies:{topic}", _heading(f"{topic.capitalize()} policy") + text, STAFF[-1], 250)
    _index("policies:start", "Policies", [f"policies:{topic}" for topic in POLICIES])
    table = "".join(f"| {part} | [[staff:{owner.login}]] |\n" for part, owner in OWNERS.items())
    text = _heading("Component owners") + "^ Component ^ Owner ^\n" + table
    _save("owners", text, COLLEAGUES[2], 40)
    parts = ["staff:start", "teams:start", "howto:start", "policies:start", "owners", "loans"]
    _index("start", "Larkspur handbook", parts)
    _save("sidebar", _list([f"[[:{page}]]" for page in parts]), COLLEAGUES[0], 12)


_write_staff()
DECISIONS = _write_teams()
GUIDES = _write_guides()
LOANS = _write_loans()
_write_the_rest()
