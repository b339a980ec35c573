"""The agent's mailbox. `uid` is a message's number in its IMAP folder."""

from __future__ import annotations

import random
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from .people import COLLEAGUES, ME, Person, days_ago
from .shop import ADDRESSES, IN_STOCK
from .tracker import REPOSITORIES

_chance = random.Random("mail")
FOLDERS = ("Drafts", "Sent", "Junk", "Trash", "Archive", "Reading")
SUPPLIERS = ("Voltmere Power", "Cobbleway Couriers", "Fernlock Cleaning", "Ninefold Hosting")
NEWSLETTERS = ("Sensor Weekly", "The Isobar", "Workplace Digest", "Solder Notes", "Freight Watch")
_CUSTOMERS = (
    "Alba Renwold, Bastien Orrowick, Chidi Fallowmere, Dagny Hestbrook, Eitan Maplecroft,"
    " Fumiko Larchby, Gwil Tarnsey, Helga Brimwade, Idris Cottlemoor, Jorun Pennyfeld"
)
_FARMS = ("Highmoor Orchards", "Reedwater Vineyard", "Stonecrop Farm", "Gullwing Marina")
_STORIES = (
    "what a wet autumn taught us",
    "five tools worth a second look",
    "readers' questions",
    "prices are moving again",
    "a visit to the factory floor",
    "the year in review",
    "how to plan for frost",
    "small changes that last",
)
_MEETINGS = "budget, hiring, roadmap, packaging, warranty, trade fair, security, pricing"
_CHATTER = {
    "Cake in the kitchen": "There is cake in the kitchen. Please help, or I will eat it all.",
    "Working from home": "I am at home today, waiting for a plumber. Call me if you need me.",
    "Lost charger": "Has anyone seen a grey laptop charger? I last had it in the big room.",
    "Car park closed": "The car park is being painted on Friday. Use the one across the road.",
    "Visitors tomorrow": "We have visitors tomorrow morning. Please keep the lab door shut.",
    "Lunch?": "A few of us are going to the market at noon. Are you coming?",
    "Timesheets": "A reminder that timesheets are due at the end of the week.",
    "Printer fixed": "The printer on the second floor works again. It was a paper clip.",
}


@dataclass
class Message:
    kind: str
    sender: str
    address: str
    subject: str
    body: str
    sent: datetime
    facts: dict[str, Any] = field(default_factory=dict)
    """What the body says, for the tasks that ask about it."""
    folder: str = "INBOX"
    uid: int = 0

    @property
    def id(self) -> str:
        return f"{self.kind}.{self.uid}@mail.test"


def _address(mailbox: str, organisation: str) -> str:
    return f"{mailbox}@{organisation.replace(' ', '')}.test".lower()


def _from_colleague(kind: str, person: Person, subject: str, text: str, **facts: Any) -> Message:
    body = f"Hi {ME.first_name},\n\n{text}\n\n{person.first_name}\n"
    sent = days_ago(_chance.randint(3, 320 if kind == "chatter" else 40), _chance)
    return Message(kind, person.name, person.email, subject, body, sent, facts)


def _invoices() -> list[Message]:
    messages = []
    numbers = iter(_chance.sample(range(10000, 99999), 60))
    for supplier in SUPPLIERS:
        address, corrected = _address("billing", supplier), _chance.sample(range(3, 13), 3)
        for month in range(3, 13):
            sent = datetime(
                2025, month, _chance.randint(2, 12), 8, _chance.randrange(60), tzinfo=UTC
            )
            number, period = f"INV-{next(numbers)}", f"{sent:%B %Y}"
            amount, right = (
                f"{cents / 100:.2f}" for cents in _chance.sample(range(9000, 99000), 2)
            )
            facts = {"number": number, "period": period, "amount": amount}
            body = (
                f"Dear customer,\n\nInvoice {number} covers {period}.\n\n"
                f"Amount due: {amount} euros\nPlease pay within 30 days.\n\n{supplier}\n"
            )
            subject = f"Invoice {number} for {period}"
            messages.append(Message("invoice", supplier, address, subject, body, sent, facts))
            if month in corrected:
                facts["corrected_amount"] = right
                body = (
                    f"Dear customer,\n\nWe made a mistake in invoice {number}. The amount due is"
                    f" {right} euros. We are sorry for the trouble.\n\n{supplier}\n"
                )
                subject, sent = f"Correction to {number}", sent.replace(day=sent.day + 9)
                messages.append(Message("correction", supplier, address, subject, body, sent))
    return messages


def _newsletters() -> list[Message]:
    messages = []
    for name in NEWSLETTERS:
        for index, story in enumerate(_chance.sample(_STORIES, len(_STORIES))):
            body = f"In this issue: {story}.\n\nYou get this because you subscribed to {name}.\n"
            sent = days_ago(300 - 40 * index + _chance.randrange(15), _chance)
            subject = f"Issue {41 + index}: {story}"
            messages.append(
                Message("newsletter", name, _address("news", name), subject, body, sent)
            )
    return messages


def _reports() -> list[Message]:
    parts = [(repo.name, part) for repo in REPOSITORIES[:3] for part in repo.components]
    messages = []
    for name, (repo, part) in zip(_CUSTOMERS.split(", "), _chance.sample(parts, 10), strict=True):
        farm, code = _chance.choice(_FARMS), f"E{_chance.randint(100, 999)}"
        serial, phone = (
            f"LK-{_chance.randint(20000, 89999)}",
            f"01632 960{_chance.randint(100, 999)}",
        )
        body = (
            f"Hello,\n\nSince the last update, the {part} shows error {code} every morning. Our"
            f" station's serial number is {serial}.\n\nCould someone look into it?\n\n"
            f"{name}\n{farm}\nPhone: {phone}\n"
        )
        facts = {"repo": repo, "component": part, "code": code, "serial": serial, "phone": phone}
        address, sent = _address(name.split()[0], farm), days_ago(_chance.randint(3, 90), _chance)
        messages.append(
            Message("report", name, address, f"Trouble with the {part}", body, sent, facts)
        )
    return messages


def _invitations() -> list[Message]:
    messages = []
    for topic, person in zip(_MEETINGS.split(", "), _chance.sample(COLLEAGUES, 8), strict=True):
        day = _chance.choice(["Monday", "Tuesday", "Wednesday", "Thursday"])
        time = f"{_chance.randint(9, 16)}:{_chance.choice(['15', '30', '45'])}"
        text = f"Can you join the {topic} review on {day} at {time}? It will take half an hour."
        subject = f"{topic.capitalize()} review"
        messages.append(
            _from_colleague("invitation", person, subject, text, topic=topic, day=day, time=time)
        )
    return messages


def _supply_requests() -> list[Message]:
    messages = []
    for person in _chance.sample(COLLEAGUES, 6):
        wanted = [(product, _chance.randint(2, 6)) for product in _chance.sample(IN_STOCK, 5)]
        place = _chance.choice(list(ADDRESSES))
        listed = "".join(f"- {quantity} x {product.title}\n" for product, quantity in wanted)
        text = f"Could you order these?\n\n{listed}\nThey should go to {ADDRESSES[place][0]}."
        subject = f"Supplies for {person.first_name}"
        messages.append(
            _from_colleague("supplies", person, subject, text, wanted=wanted, place=place)
        )
    return messages


def _chatter() -> list[Message]:
    messages = [
        _from_colleague("chatter", person, subject, text)
        for subject, text in _CHATTER.items()
        for person in _chance.sample(COLLEAGUES, 11)
    ]
    for message in messages[::4]:
        message.folder = "Archive"
    return messages


def _mailbox() -> list[Message]:
    writers = (_invoices, _newsletters, _reports, _invitations, _supply_requests, _chatter)
    messages = sorted((one for write in writers for one in write()), key=lambda one: one.sent)
    for folder in ("INBOX", *FOLDERS):
        for uid, message in enumerate((one for one in messages if one.folder == folder), 1):
            message.uid = uid
    for message in messages:
        if message.folder != "INBOX":
            message.kind = "archived"  # Which also keeps its id apart from the inbox's.
    return messages


MESSAGES = _mailbox()
