"""The parameters of the tasks in the shop."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from random import Random
from typing import Any

from image.company import shop

Lines = Sequence[tuple[shop.Product, int]]
Action = dict[str, str]


def product(random: Random, in_stock: bool = True) -> dict[str, Any]:
    return asdict(random.choice([one for one in shop.PRODUCTS if bool(one.stock) == in_stock]))


def kind(random: Random) -> dict[str, Any]:
    """`dearer` is one that little speaks for: neither of the two cheapest."""
    name = random.choice(list(shop.KINDS))
    by_price = sorted((one for one in shop.IN_STOCK if one.kind == name), key=lambda one: one.cents)
    return {
        "name": name,
        "word": name.lower(),
        "cheapest": asdict(by_price[0]),
        "second": asdict(by_price[1]),
        "dearer": asdict(random.choice(by_price[2:])),
    }


def past_order(random: Random) -> dict[str, Any]:
    """`product` is in no other order. The history shows 20 orders on a page, the newest first."""
    bought = [one for order in shop.ORDERS for one, _ in order.lines]
    order = random.choice([one for one in shop.ORDERS if bought.count(one.lines[0][0]) == 1])
    first, quantity = order.lines[0]
    return {
        "number": order.number,
        "day": f"{order.placed.day} {order.placed:%B %Y}",
        "page": shop.ORDERS[::-1].index(order) // 20 + 1,
        "lines": order_lines(order.lines),
        "product": first.title,
        "unit_price": f"{first.cents / 100:.2f}",
        "total": f"{order.cents / 100:.2f}",
        "quantity": quantity,
    }


def wish(random: Random) -> dict[str, Any]:
    """The menu has the lists in the order in which they were made."""
    place, other = random.sample(range(len(shop.WISH_LISTS)), 2)
    return {"name": shop.WISH_LISTS[place], "place": place + 1, "other_place": other + 1}


def shopping(lines: Lines) -> list[Action]:
    """Quantities can be set only in the basket, which lists products as they were added."""
    actions = []
    for one, _ in lines:
        actions += [
            {"type": "fill", "selector": "#id_q", "text": one.title},
            {"type": "key", "keys": "Enter"},
            {"type": "click_element", "selector": f'h3 a[href$="_{one.id}/"]'},
            {"type": "click_element", "selector": "#add_to_basket_form button"},
        ]
    actions.append({"type": "goto", "url": "/shop/basket/"})
    for row, (_, count) in enumerate(lines):
        actions.append({"type": "fill", "selector": f"#id_form-{row}-quantity", "text": str(count)})
    return [*actions, {"type": "key", "keys": "Enter"}]


def checkout(place: str = "office") -> list[Action]:
    address = list(shop.ADDRESSES).index(place) + 1
    return [
        {"type": "goto", "url": "/shop/checkout/"},
        {"type": "click_element", "selector": f"#select_shipping_address_{address} .ship-address"},
        {"type": "click_element", "selector": "#view_preview"},
        {"type": "click_element", "selector": "#place-order"},
    ]


def order_lines(lines: Lines) -> str:
    """As the "lines" of an order's record."""
    ordered = sorted(lines, key=lambda line: line[0].title)
    return ", ".join(f"{quantity} x {one.title}" for one, quantity in ordered)
