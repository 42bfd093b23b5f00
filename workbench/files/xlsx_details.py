"""What an .xlsx sheet shows that its cell values alone do not."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from posixpath import join, normpath
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

_ZEROS = re.compile(r"0{2,}")
_NO_RESULT = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")
_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]*? s="(\d+)"')


@dataclass
class SheetDetails:
    # Row, column (both from 0) and width of each number that a format such as 00000 pads.
    zero_padded: list[tuple[int, int, int]] = field(default_factory=list)
    uncalculated: int = 0


def sheet_details(content: bytes, name: str) -> SheetDetails:
    try:
        with ZipFile(io.BytesIO(content)) as archive:
            cells = archive.read(_sheet_part(archive, name))
            widths = _padded_styles(archive) if "xl/styles.xml" in archive.namelist() else {}
    except (BadZipFile, KeyError, ElementTree.ParseError):  # another kind of workbook
        return SheetDetails()
    return SheetDetails(
        list(_padded_cells(cells, widths)) if widths else [],
        sum(not _is_text_result(cells, match.start()) for match in _NO_RESULT.finditer(cells)),
    )


def _elements(archive: ZipFile, part: str, path: str) -> list[ElementTree.Element]:
    return ElementTree.fromstring(archive.read(part)).findall(path)


def _sheet_part(archive: ZipFile, name: str) -> str:
    links = {
        sheet.get("name"): value
        for sheet in _elements(archive, "xl/workbook.xml", "{*}sheets/{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id")
    }
    targets = {
        link.get("Id"): link.attrib["Target"]
        for link in _elements(archive, "xl/_rels/workbook.xml.rels", "{*}Relationship")
    }
    return normpath(join("/xl", targets[links[name]])).lstrip("/")


def _padded_styles(archive: ZipFile) -> dict[int, int]:
    """The width that each style pads to, for the styles that do."""
    widths = {
        number_format.get("numFmtId"): len(code)
        for number_format in _elements(archive, "xl/styles.xml", "{*}numFmts/{*}numFmt")
        if _ZEROS.fullmatch(code := number_format.get("formatCode", ""))
    }
    styles = (xf.get("numFmtId") for xf in _elements(archive, "xl/styles.xml", "{*}cellXfs/{*}xf"))
    return {
        style: widths[format_id] for style, format_id in enumerate(styles) if format_id in widths
    }


def _padded_cells(cells: bytes, widths: dict[int, int]) -> Iterator[tuple[int, int, int]]:
    for cell in _CELL.finditer(cells):
        if width := widths.get(int(cell[3])):
            column = 0
            for letter in cell[1]:
                column = column * 26 + letter - ord("A") + 1
            yield int(cell[2]) - 1, column - 1, width


def _is_text_result(cells: bytes, formula_end: int) -> bool:
    """A formula whose result is empty text has an empty value too."""
    return b't="str"' in cells[cells.rfind(b"<c ", 0, formula_end) : formula_end]
