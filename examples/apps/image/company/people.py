"""The staff. Every name is invented."""

from __future__ import annotations

import random
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

DOMAIN = "larkspur.test"
# The browser's clock starts here, so all the data is older.
TODAY = datetime(2026, 1, 5, 9, tzinfo=UTC)

_NAMES_BY_TEAM = {
    "Operations": "Robin Ashgrove, Imke Tolvane, Dario Pellmont, Yewande Corrick",
    "Firmware": "Anouk Ferrowby, Tomasz Quillan, Meera Oddleby, Kenji Marlstone",
    "Web": "Lucia Brandlow, Farid Wexcombe, Greta Sunderby, Osei Lindmarsh",
    "Mobile": "Hana Pickersby, Mateo Varnholt, Zainab Elderwick, Piet Harrowen",
    "Support": "Noor Kestwick, Callum Drayfen, Sunita Mossgard, Emeka Thornvik",
    "Finance": "Ines Galbrook, Viktor Amberlin, Leila Stroudby, Jonas Whitlecot",
}
TEAMS = tuple(_NAMES_BY_TEAM)


@dataclass(frozen=True)
class Person:
    name: str
    first_name: str
    login: str
    email: str
    team: str
    extension: str
    room: str


def days_ago(days: int, chance: random.Random) -> datetime:
    """A time in office hours, on that day or the Friday before it."""
    day = TODAY - timedelta(days)
    return day - timedelta(max(0, day.weekday() - 4), minutes=-chance.randrange(480))


def _staff() -> list[Person]:
    extensions = iter(random.Random("extensions").sample(range(2100, 2900), 24))
    staff = []
    for floor, (team, names) in enumerate(_NAMES_BY_TEAM.items()):
        for name in names.split(", "):
            first, last = name.split()
            email = f"{first}.{last}@{DOMAIN}".lower()
            room = f"{'AB'[floor % 2]}{floor // 2 + 1}.{11 + 3 * floor}"
            staff.append(
                Person(name, first, first.lower(), email, team, str(next(extensions)), room)
            )
    return staff


STAFF = _staff()
ME, *COLLEAGUES = STAFF
"""The agent acts as ME in every application."""


def team(name: str) -> list[Person]:
    return [person for person in COLLEAGUES if person.team == name]
