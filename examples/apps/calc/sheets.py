"""Write the workbook as an OpenDocument file, and judge the one that Calc has saved."""

from __future__ import annotations

import io
import math
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from workbook import SHEETS, Cell

from forkenv import Verdict, World

PATH = "Documents/accounts.ods"
_TYPE = "application/vnd.oasis.opendocument.spreadsheet"
_SPACES = {
    name: f"urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"
    for name in ("office", "table", "text", "style", "manifest")
}
_DECLARED = " ".join(f'xmlns:{name}="{uri}"' for name, uri in _SPACES.items())
_MANIFEST = f"""<manifest:manifest {_DECLARED} manifest:version="1.3">
<manifest:file-entry manifest:full-path="/" manifest:media-type="{_TYPE}"/>
<manifest:file-entry manifest:full-path="content.xml" manifest:media-type="text/xml"/>
</manifest:manifest>"""
_CONTENT = f"""<office:document-content {_DECLARED} office:version="1.3">
<office:automatic-styles><style:style style:name="wide" style:family="table-column">
<style:table-column-properties style:column-width="4.2cm"/></style:style></office:automatic-styles>
<office:body><office:spreadsheet>%s</office:spreadsheet></office:body>
</office:document-content>"""


@dataclass(frozen=True)
class Saved:
    value: Cell
    is_formula: bool


def write_workbook(world: World) -> None:
    world.write_file(PATH, _workbook())


def only_these_cells(world: World, cells: dict[str, Cell], formulas: Sequence[str] = ()) -> Verdict:
    """The saved file has these values, such as {"Stock.D2": 4.5}, and is otherwise as it was."""
    wanted = {name: cell.value for name, cell in _read(_workbook())} | cells
    try:
        saved = dict(_read(world.read_file(PATH)))
    except (FileNotFoundError, zipfile.BadZipFile):
        return Verdict(False, detail=f"{PATH} is gone, or is no longer an OpenDocument file")
    problems = []
    for name in sorted(wanted.keys() | saved.keys()):
        value = saved[name].value if name in saved else None
        if not _are_equal(value, wanted.get(name)):
            problems.append(f"{name} holds {value!r}, and should hold {wanted.get(name)!r}")
        elif name in formulas and not saved[name].is_formula:
            problems.append(f"{name} is no formula")
    return Verdict(not problems, detail="\n".join(problems[:10]))


def _are_equal(one: Cell | None, other: Cell | None) -> bool:
    if isinstance(one, int | float) and isinstance(other, int | float):
        return math.isclose(one, other)
    return one == other


def _workbook() -> bytes:
    tables = "".join(
        f'<table:table table:name="{name}">'
        '<table:table-column table:style-name="wide" table:number-columns-repeated="5"/>'
        + "".join(f"<table:table-row>{''.join(map(_xml, row))}</table:table-row>" for row in rows)
        + "</table:table>"
        for name, rows in SHEETS.items()
    )
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("mimetype", _TYPE)
        archive.writestr("META-INF/manifest.xml", _MANIFEST)
        archive.writestr("content.xml", _CONTENT % tables)
    return packed.getvalue()


def _xml(value: Cell) -> str:
    kind = '"string"' if isinstance(value, str) else f'"float" office:value="{value}"'
    text = f"<text:p>{escape(str(value))}</text:p>"
    return f"<table:table-cell office:value-type={kind}>{text}</table:table-cell>"


def _read(data: bytes) -> Iterator[tuple[str, Saved]]:
    """Each cell that is not empty. The file gives equal neighbours once, with their count."""
    content = ElementTree.fromstring(zipfile.ZipFile(io.BytesIO(data)).read("content.xml"))
    for table in content.iterfind(".//table:table", _SPACES):
        sheet = table.get(_name("table", "name"))
        for rows, row in _places(table.findall(".//table:table-row", _SPACES), "rows"):
            for columns, cell in _places(list(row), "columns"):
                if saved := _saved(cell):
                    yield from ((f"{sheet}.{_letters(x)}{y}", saved) for y in rows for x in columns)


def _places(
    elements: list[ElementTree.Element], unit: str
) -> Iterator[tuple[range, ElementTree.Element]]:
    first = 1
    for element in elements:
        count = int(element.get(_name("table", f"number-{unit}-repeated"), 1))
        yield range(first, first + count), element
        first += count


def _saved(cell: ElementTree.Element) -> Saved | None:
    is_formula = _name("table", "formula") in cell.attrib
    if (number := cell.get(_name("office", "value"))) is not None:
        return Saved(float(number), is_formula)
    text = "".join(cell.itertext())
    return Saved(text, is_formula) if text else None


def _letters(column: int) -> str:
    higher, last = divmod(column - 1, 26)
    return (_letters(higher) if higher else "") + chr(ord("A") + last)


def _name(space: str, name: str) -> str:
    return f"{{{_SPACES[space]}}}{name}"
