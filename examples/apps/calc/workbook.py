"""Larkspur's accounts: the workbook's data, and the parameters of the tasks on it."""

from __future__ import annotations

from random import Random
from typing import Any

Cell = str | float
_chance = Random("accounts")
_SUPPLIERS = {
    "Voltmere Power": "Energy",
    "Cobbleway Couriers": "Freight",
    "Harbinch Haulage": "Freight",
    "Fernlock Cleaning": "Premises",
    "Ninefold Hosting": "Software",
    "Deskwright": "Office",
    "Pellucid Plastics": "Parts",
    "Tinwhistle Circuits": "Parts",
}
_PARTS = "Anemometer cup, Battery, Bracket, Cable gland, Funnel, Gasket, Mast clamp, Solar panel"
_SIZES = ("small", "medium", "large", "marine", "arctic")


def _expenses() -> list[list[Cell]]:
    rows: list[list[Cell]] = [["Reference", "Month", "Supplier", "Category", "Euros"]]
    for index, reference in enumerate(_chance.sample(range(10000, 49999), 300)):
        supplier, euros = _chance.choice(list(_SUPPLIERS)), _chance.randint(1500, 240000) / 100
        rows.append([f"EX{reference}", index // 25 + 1, supplier, _SUPPLIERS[supplier], euros])
    return rows


def _stock() -> list[list[Cell]]:
    names = [f"{part}, {size}" for part in _PARTS.split(", ") for size in _SIZES]
    counts, cents = (_chance.sample(range(low, 900), len(names)) for low in (3, 40))
    rows = zip(names, counts, (one / 100 for one in cents), strict=True)
    return [["Part", "Count", "Unit price"], *map(list, rows)]


SHEETS = {"Expenses": _expenses(), "Stock": _stock()}
EXPENSES, STOCK = SHEETS.values()


def expense(random: Random) -> dict[str, Any]:
    index = random.randrange(2, len(EXPENSES))
    euros = random.randint(1500, 240000) / 100
    cells = {f"Expenses.E{index + 1}": euros}
    return {"reference": EXPENSES[index][0], "euros": euros, "cells": cells}


def new_expense(random: Random) -> dict[str, Any]:
    supplier = random.choice(list(_SUPPLIERS))
    reference, euros = f"EX{random.randint(50000, 99999)}", random.randint(1500, 240000) / 100
    row = [reference, 12, supplier, _SUPPLIERS[supplier], euros]
    fields = dict(zip(["reference", "month", "supplier", "category", "euros"], row, strict=True))
    return fields | {"cells": _cells("Expenses", [row], first_row=len(EXPENSES) + 1)}


def renaming(random: Random) -> dict[str, Any]:
    old = random.choice(list(_SUPPLIERS))
    new = f"{random.choice(['Northgale', 'Brightmoor', 'Oakhollow'])} Group"
    cells = {f"Expenses.C{number}": new for number, row in enumerate(EXPENSES, 1) if row[2] == old}
    return {"old": old, "new": new, "cells": cells}


def sorting(random: Random) -> dict[str, Any]:
    column, is_descending = random.choice([1, 2]), random.choice([True, False])
    rows = sorted(STOCK[1:], key=lambda row: row[column], reverse=is_descending)
    return {
        "heading": STOCK[0][column],
        "letter": "ABC"[column],
        "other_letter": "ACB"[column],
        "order": "highest" if is_descending else "lowest",
        "down_the_menu": [{"type": "key", "keys": "Down"}] * (2 if is_descending else 1),
        "cells": _cells("Stock", rows, first_row=2),
    }


def valuation(random: Random) -> dict[str, Any]:
    heading, percent = (
        random.choice(["Insured", "Valuation", "Cover"]),
        random.randrange(105, 150, 5),
    )
    values = {
        f"Stock.D{number}": float(count) * float(price) * percent / 100
        for number, (_, count, price) in enumerate(STOCK[1:], 2)
    }
    cells = {"Stock.D1": heading, **values}
    return {"heading": heading, "percent": percent, "cells": cells, "formulas": list(values)}


def spending(random: Random) -> dict[str, Any]:
    category, month = random.choice(sorted(set(_SUPPLIERS.values()))), random.randint(4, 9)
    rows = [row for row in EXPENSES if row[3] == category]
    total = sum(float(row[4]) for row in rows if float(row[1]) <= month)
    return {"category": category, "month": month, "euros": int(total)}


def _cells(sheet: str, rows: list[list[Cell]], first_row: int) -> dict[str, Cell]:
    return {
        f"{sheet}.{letter}{number}": value
        for number, row in enumerate(rows, first_row)
        for letter, value in zip("ABCDE", row, strict=False)
    }
