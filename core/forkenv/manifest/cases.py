"""A CSV file of cases, as spreadsheets save it: a row of column names, and then a case a row."""

from __future__ import annotations

import collections
import csv
import functools
import io
import math
import re
import unicodedata
from collections.abc import Collection
from pathlib import Path
from typing import Any

import attrs

from forkenv.plumbing.errors import InputError, brief, suggest

_SAVE_AS = 'Save it as "CSV UTF-8", or name its encoding, as in encoding = "cp1252" or "utf-16".'
MAX_BYTES = 64 << 20
_DELIMITERS = (",", ";", "\t", "|")
_TOTAL = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)
_EXCELS_HINT = re.compile(r'"?sep=(.)"?\r?\n')


@attrs.frozen
class _Row:
    line: int
    cells: list[str]

    @property
    def width(self) -> int:
        """How many cells hold something."""
        return sum(1 for cell in self.cells if cell)


def read_cases(
    file: Path, encoding: str, numbers: Collection[str], decimal: str, used: Collection[str] = ()
) -> list[dict[str, Any]]:
    """Each case by column. Cells are text, but for the columns in `numbers`.

    `used` are the columns that the manifest names, which tell the column names from a title.
    """
    try:
        wanted = frozenset(map(column_name, numbers))
        return _cases(_text(file, encoding), wanted, decimal, frozenset(used))
    except InputError as error:
        raise InputError(f"{file}: {error}") from None


@functools.lru_cache(maxsize=4)  # A batch reads the same file for each of its seeds.
def _cases(
    text: str, numbers: frozenset[str], decimal: str, used: frozenset[str]
) -> list[dict[str, Any]]:
    if "\0" in text:
        raise InputError(f"it holds NUL characters. {_SAVE_AS}")
    header, *rows = _table(text, used | numbers)
    columns = _columns(header, rows)
    for name in numbers.difference(columns):
        hint = suggest(name, filter(None, columns))
        raise InputError(f'numbers names no column "{name}". {hint}')
    if not rows:
        raise InputError("there is no case under the column names")
    return [_case(row, header, columns, numbers, decimal) for row in rows]


def column_name(title: str) -> str:
    """How a placeholder names a column: "First name" is first_name."""
    return "_".join(re.findall(r"\w+", unicodedata.normalize("NFC", title).lower()))


def _text(file: Path, encoding: str) -> str:
    try:
        if file.stat().st_size > MAX_BYTES:
            raise InputError(f"a file of cases may hold at most {MAX_BYTES >> 20} MiB")
        return file.read_text(encoding)
    except OSError as error:
        raise InputError(str(error.strerror)) from None
    except LookupError:
        raise InputError(f'there is no encoding "{encoding}"') from None
    except UnicodeError:
        raise InputError(f"it is not text in {encoding}. {_SAVE_AS}") from None


def _table(text: str, used: frozenset[str]) -> list[_Row]:
    """The rows from the column names on, under the delimiter that makes the best table."""
    hint = _EXCELS_HINT.match(text)
    if hint:
        text = "\n" + text[hint.end() :]  # The lines keep their numbers.
    delimiters = (hint[1],) if hint else _DELIMITERS
    tables, errors = [], []
    for delimiter in delimiters:
        try:
            tables.append(_without_titles(_rows(text, delimiter)))
        except InputError as error:
            errors.append(error)
    best = max(tables, key=functools.partial(_fit, used), default=None)
    if best is None or (errors and best[0].width == 1 and delimiters[0] in best[0].cells[0]):
        raise errors[0]
    return best


def _rows(text: str, delimiter: str) -> list[_Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, line = [], 1
    try:
        for cells in reader:
            rows.append(_Row(line, [cell.strip() for cell in cells]))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"line {line} has a quote out of place ({error})") from None
    if not any(row.width for row in rows):
        raise InputError("it is empty")
    return [row for row in rows if row.width]


def _without_titles(rows: list[_Row]) -> list[_Row]:
    """A title fills one cell, above a table most of whose rows fill more."""
    titles = next((index for index, row in enumerate(rows) if row.width > 1), 0)
    table = rows[titles:]
    is_table = len(table) > 1 and 2 * sum(row.width > 1 for row in table) > len(table)
    return table if is_table else rows


def _fit(used: frozenset[str], table: list[_Row]) -> tuple[int, bool, float, int]:
    header = table[0]
    found = len(used.intersection(map(column_name, header.cells)))
    alike = sum(len(row.cells) == len(header.cells) for row in table)
    return found, header.width > 1, alike / len(table), header.width


def _columns(header: _Row, rows: list[_Row]) -> list[str]:
    """A column with cells and no name is named by its place, as column_3. An empty one is ""."""
    columns = [column_name(cell) for cell in header.cells]
    for place, name in enumerate(columns):
        if not name and any(any(row.cells[place : place + 1]) for row in rows):
            columns[place] = f"column_{place + 1}"
    for name, count in collections.Counter(filter(None, columns)).items():
        if count > 1:
            raise InputError(f'line {header.line} has two columns named "{name}"')
    return columns


def _case(
    row: _Row, header: _Row, columns: list[str], numbers: Collection[str], decimal: str
) -> dict[str, Any]:
    if row.cells == header.cells and header.width > 1:
        raise InputError(f"line {row.line} repeats the column names; remove it")
    if any(row.cells[len(columns) :]):
        raise InputError(
            f"line {row.line} has more cells than line {header.line} has column names. Put quotes"
            " around a cell that holds the delimiter."
        )
    if len(row.cells) == 1 and header.width > 1:
        raise InputError(f"line {row.line} has one cell, and is no case; remove it")
    if row.width < header.width and _TOTAL.fullmatch(next(filter(None, row.cells))):
        raise InputError(f"line {row.line} is a row of totals, and no case; remove it")
    cells = row.cells + [""] * (len(columns) - len(row.cells))
    case: dict[str, Any] = {name: cell for name, cell in zip(columns, cells, strict=False) if name}
    for name in numbers:
        case[name] = _number(case[name], decimal, f'line {row.line}, column "{name}"')
    return case


def _number(cell: str, decimal: str, where: str) -> int | float:
    digits = cell.replace("\N{MINUS SIGN}", "-")
    if re.fullmatch(r"[+-]?[0-9]{1,300}", digits):
        return int(digits)
    is_number = rf"[+-]?([0-9]*{re.escape(decimal)})?[0-9]+([eE][+-]?[0-9]+)?"
    if re.fullmatch(is_number, digits) and math.isfinite(
        number := float(digits.replace(decimal, "."))
    ):
        return int(number) if number.is_integer() else number  # A spreadsheet's 2.0 is its 2.
    other = "," if decimal == "." else "."
    raise InputError(
        f"{where}: {brief(cell)} is not a number. Save it without a unit or separators of"
        f' thousands; if "{other}" is the decimal mark, say decimal = "{other}".'
    )
