"""The list of formats, and telling which one a file is in."""

import re
from collections.abc import Collection, Sequence

from emberfit.spec.data import Data
from emberfit.tables.formats import delimited, json_lines, parquet, workbook
from emberfit.tables.formats.lines import read_head
from emberfit.tables.formats.piece import Piece
from emberfit.tables.ingest.window import Span
from emberfit.tables.locations import File

_JSON_START = re.compile(r'\s*((#|//|```).*\n\s*)*(\[\s*)?\{\s*"')


def pieces_of(
    file: File, data: Data, expected: Collection[str], span: Span | None
) -> Sequence[Piece]:
    """By its content, not its name. An empty file has no pieces."""
    if not file.size:
        return []
    if data.format == "parquet" or (not data.format and file.is_parquet):
        return parquet.pieces(file, span)
    if not data.format and file.is_workbook:
        return workbook.pieces(file, data, expected)
    head = read_head(file, data.encoding)
    if data.format == "jsonl" or (not data.format and _JSON_START.match(head.text)):
        return json_lines.pieces(file, head)
    return delimited.pieces(file, head, data, expected)
