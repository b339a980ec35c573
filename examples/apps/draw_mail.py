"""The parameters of the tasks in the mailbox."""

from __future__ import annotations

from random import Random
from typing import Any

from draw_shop import checkout, order_lines, shopping
from image.company import mail, shop


def message(random: Random, kind: str) -> dict[str, Any]:
    return _message(random.choice(_of_kind(kind)))


def invoice(random: Random, corrected: bool) -> dict[str, Any]:
    """`other` is the same supplier's correction to it, or else another of its invoices."""
    invoices = _of_kind("invoice")
    chosen = random.choice(
        [one for one in invoices if corrected == ("corrected_amount" in one.facts)]
    )
    if corrected:
        others = [one for one in _of_kind("correction") if chosen.facts["number"] in one.subject]
    else:
        others = [one for one in invoices if one.sender == chosen.sender and one is not chosen]
    return _message(chosen) | {"other": _message(random.choice(others))}


def newsletter(random: Random, folder: str) -> dict[str, Any]:
    """`changes` moves each of its issues to `folder`."""
    name = random.choice(mail.NEWSLETTERS)
    issues = [one for one in _of_kind("newsletter") if one.sender == name]
    changes = [{"changed": f"message {one.id}", "fields": {"folder": folder}} for one in issues]
    return {"name": name, "newest": _message(issues[-1]), "changes": changes}


def invoices_to_file(random: Random) -> dict[str, Any]:
    supplier = random.choice(mail.SUPPLIERS)
    folder = supplier.split()[0]
    sent = [one for one in mail.MESSAGES if one.sender == supplier]
    moves = [{"changed": f"message {one.id}", "fields": {"folder": folder}} for one in sent]
    return {
        "supplier": supplier,
        "folder": folder,
        "place_from_end": 1 + (folder < "Reading"),  # In Roundcube's list of folders.
        "changes": [{"added": f"folder {folder}"}, *moves],
    }


def supply_request(random: Random) -> dict[str, Any]:
    chosen = random.choice(_of_kind("supplies"))
    wanted, place = chosen.facts["wanted"], chosen.facts["place"]
    return {
        "sender": chosen.sender,
        "subject": chosen.subject,
        "uid": chosen.uid,
        "shopping": shopping(wanted),
        "checkout": checkout(place),
        "lines": order_lines(wanted),
        "street": shop.ADDRESSES[place][0],
        "address_id": list(shop.ADDRESSES).index(place) + 1,
        "wrong_address_id": (list(shop.ADDRESSES).index(place) + 1) % 3 + 1,
    }


def _of_kind(kind: str) -> list[mail.Message]:
    return [one for one in mail.MESSAGES if one.kind == kind]


def _message(one: mail.Message) -> dict[str, Any]:
    first, *_, last = one.sender.split()
    sender = {"sender": one.sender, "first_name": first, "last_name": last, "address": one.address}
    return {"id": one.id, "uid": one.uid, "subject": one.subject, **sender, **one.facts}
