"""The list of formats, and telling which one a file is in."""

import re
from collections.abc import Collection, Sequence

from emberfit.ingest.formats import delimited, json_lines, parquet, workbook
from emberfit.ingest.formats.fragment import Fragment
from emberfit.ingest.formats.lines import read_head
from emberfit.ingest.locations import File
from emberfit.ingest.window import Span
from emberfit.spec.data import Data

_JSON_START = re.compile(r'\s*((#|//|```).*\n\s*)*(\[\s*)?\{\s*"')


def fragments_of(
    file: File, data: Data, expected: Collection[str], span: Span | None
) -> Sequence[Fragment]:
    """By its content, not its name. An empty file has no fragments."""
    if not file.size:
        return []
    if data.format == "parquet" or (not data.format and file.is_parquet):
        return parquet.fragments(file, span)
    if not data.format and file.is_workbook:
        return workbook.fragments(file, data, expected)
    head = read_head(file, data.encoding)
    if data.format == "jsonl" or (not data.format and _JSON_START.match(head.text)):
        return json_lines.fragments(file, head)
    return delimited.fragments(file, head, data, expected)
