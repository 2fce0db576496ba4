"""Spreadsheets. A sheet is written out as text, and then read by the same rules."""

import csv
import io
import shlex
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import IO

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from emberfit.dataset.columns import folded
from emberfit.errors import DataError, did_you_mean
from emberfit.ingest.formats.delimited import TextFragment
from emberfit.ingest.formats.layout import find_layout
from emberfit.ingest.formats.lines import COMPRESSION_RATIO
from emberfit.ingest.formats.request import ReadRequest
from emberfit.ingest.locations import File

_HEAD_ROWS = 2000
_DIALECT = {"delimiter": "\t", "quote": '"', "escape": ""}


@dataclass(frozen=True, kw_only=True)
class SheetFragment(TextFragment):
    sheet: str
    mark: str
    """The decimal mark to write numbers with: the one that they will be read with."""

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        with _opened(self.file) as workbook:
            text = _as_text(workbook, self.sheet, self.mark)
        yield io.StringIO(text, newline=None)


def recognises(request: ReadRequest) -> bool:
    return request.file.is_workbook


def fragments(request: ReadRequest) -> list[SheetFragment]:
    file, data, expected = request.file, request.data, request.expected
    mark = data.decimal or "."
    with _opened(file) as workbook:
        names = _sheet_names(file, workbook)
        heads = {name: _as_text(workbook, name, mark, _HEAD_ROWS) for name in names}
    if not (sheet := _only_table(file, heads, expected)):
        return []
    layout = find_layout(file.name, heads[sheet], data.model_copy(update=_DIALECT), expected)
    if not layout:
        return []
    weight, words = (
        file.size * COMPRESSION_RATIO,
        f"sheet {sheet!r} of a workbook, {layout.heading}",
    )
    return [SheetFragment(file, weight, words, layout.names, layout=layout, sheet=sheet, mark=mark)]


def _sheet_names(file: File, workbook: CalamineWorkbook) -> list[str]:
    """The one that the location names, or else all that are visible."""
    if file.sheet is None:
        return [s.name for s in workbook.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    if found := [name for name in workbook.sheet_names if folded(name) == folded(file.sheet)]:
        return found
    choices = did_you_mean(file.sheet, workbook.sheet_names)
    raise DataError(f"{file.name} has no sheet {file.sheet!r}. {choices}")


def _only_table(file: File, heads: dict[str, str], expected: Collection[str]) -> str | None:
    """The one sheet with the named columns or, failing that, with more than a column of notes."""
    filled = [name for name, head in heads.items() if head.strip()]
    wanted = set(map(folded, expected))
    named = [name for name in filled if wanted and wanted <= _cells(heads[name])]
    sheets = named or [name for name in filled if "\t" in heads[name]] or filled
    if len(sheets) > 1:
        raise DataError(
            f"{file.name} has several sheets with a table: {', '.join(map(repr, sheets))}. "
            f"Name one after the file, as in {shlex.quote(f'{file.name}#{sheets[0]}')}"
        )
    return next(iter(sheets), None)


def _cells(head: str) -> set[str]:
    return {folded(cell.strip()) for cell in head.replace("\n", "\t").split("\t")}


@contextmanager
def _opened(file: File) -> Iterator[CalamineWorkbook]:
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(file.path.read_bytes())) as workbook:
            yield workbook
    except CalamineError as error:
        raise DataError(
            f"{file.name} is a damaged or protected workbook, or no workbook. Save it again as "
            f".xlsx, with no password. ({error})"
        ) from None


def _as_text(workbook: CalamineWorkbook, name: str, mark: str, rows: int | None = None) -> str:
    """Empty rows at the top stay, so that lines have the numbers that a spreadsheet shows."""
    sheet, text = workbook.get_sheet_by_name(name, load_merged_cells=False), io.StringIO()
    text.write("\n" * (sheet.start or (0, 0))[0])
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerows([_written(cell, mark) for cell in row] for row in sheet.to_python(nrows=rows))
    return text.getvalue()


def _written(cell: object, mark: str) -> str:
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float):  # as every number is, in a sheet
        return repr(cell).removesuffix(".0").replace(".", mark)
    return str(cell)
