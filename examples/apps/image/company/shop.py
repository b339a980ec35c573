"""The office supplier's catalogue, and the agent's past orders. All brands are invented."""

from __future__ import annotations

import random
from dataclasses import dataclass
from datetime import datetime

from .people import days_ago

_chance = random.Random("shop")
BRANDS = ("Norvale", "Quillet", "Brackwood", "Ostrel", "Tamsley")
# For each kind of product: its department, its usual price in cents, and its three models.
KINDS = {
    "Stapler": ("Desk", 1200, "Mini, Classic, Heavy-duty"),
    "Scissors": ("Desk", 700, "Short, Long, Left-handed"),
    "Lamp": ("Desk", 3900, "Clamp, Dimmable, Daylight"),
    "Notebook": ("Paper", 500, "Ruled, Squared, Dotted"),
    "Envelopes": ("Paper", 900, "Plain, Window, Padded"),
    "Binder": ("Paper", 400, "Slim, Wide, Recycled"),
    "Keyboard": ("Electronics", 4500, "Wired, Wireless, Split"),
    "Headset": ("Electronics", 5900, "Mono, Stereo, Travel"),
    "Webcam": ("Electronics", 4900, "Basic, Wide-angle, Studio"),
    "Kettle": ("Kitchen", 2900, "Steel, Glass, Compact"),
    "Mug": ("Kitchen", 600, "Stoneware, Enamel, Insulated"),
    "Coffee": ("Kitchen", 1100, "Mild, Dark, Decaf"),
}
VOUCHERS = {"WINTER10": 10, "OFFICE15": 15, "LOYAL20": 20}
# The first is the default. Each has a street, a town and a postcode.
ADDRESSES = {
    "office": ("14 Gauge Lane", "Eastmere", "ZZ1 4GL"),
    "workshop": ("3 Foundry Yard", "Millbeck", "ZZ7 3FY"),
    "warehouse": ("88 Quayside Road", "Saltby Haven", "ZZ9 8QR"),
}
WISH_LISTS = ("New starters", "Next quarter", "Meeting room")


@dataclass(frozen=True)
class Product:
    id: int
    title: str
    kind: str
    brand: str
    description: str
    cents: int
    stock: int


@dataclass(frozen=True)
class Order:
    number: str
    placed: datetime
    lines: tuple[tuple[Product, int], ...]

    @property
    def cents(self) -> int:
        return sum(product.cents * quantity for product, quantity in self.lines)


def _products() -> list[Product]:
    products: list[Product] = []
    for kind, (_, usual, models) in KINDS.items():
        # No two of a kind cost the same, so "the cheapest" is always one product.
        prices = iter(_chance.sample(range(usual * 6 // 10 + 9, usual * 16 // 10, 10), 15))
        for brand in BRANDS:
            for model in models.split(", "):
                title = f"{brand} {model} {kind}"
                description = (
                    f"The {model.lower()} model in {brand}'s {kind.lower()} range, made for daily"
                    f" use at work. You can return it within {_chance.choice([14, 30, 60])} days."
                )
                stock = 0 if _chance.random() < 0.14 else _chance.randint(40, 200)
                number = len(products) + 1
                products.append(
                    Product(number, title, kind, brand, description, next(prices), stock)
                )
    return products


def _orders() -> list[Order]:
    orders = []
    for index in range(26):
        lines = tuple(
            (product, _chance.randint(1, 4))
            for product in _chance.sample(IN_STOCK, _chance.randint(2, 3))
        )
        orders.append(Order(str(90210 + 37 * index), days_ago(330 - 12 * index, _chance), lines))
    return orders


PRODUCTS = _products()
IN_STOCK = [product for product in PRODUCTS if product.stock]
ORDERS = _orders()
