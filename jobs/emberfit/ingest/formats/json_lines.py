"""JSON Lines: an object on each line. Nested objects become columns such as `engine.speed`."""

import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from emberfit.errors import DataError
from emberfit.ingest.formats.fragment import Block, check_names
from emberfit.ingest.formats.lines import LinesFragment
from emberfit.ingest.formats.request import ReadRequest

# Numbers stay as written, so that they are typed for the whole file as any other text is.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


class JsonFragment(LinesFragment):
    def blocks(self, size: int) -> Iterator[Block]:
        lines_before = 0
        with self.open() as text:
            while lines := self.whole_lines(text, size):
                block = self._block(lines, lines_before)
                if len(block.lines) - 1 in block.broken and not lines.endswith("\n"):
                    raise DataError(
                        f"{self.file.name} looks truncated: it ends in the middle of an object. "
                        "Copy it again, or remove its last line."
                    )
                yield block
                lines_before = block.last_line

    def _block(self, lines: str, lines_before: int) -> Block:
        rows: list[dict[str, str | None]] = []
        numbers, broken = [], {}
        for number, line in enumerate(lines.split("\n"), lines_before + 1):
            if not line.strip() or line.startswith("#"):
                continue
            try:
                row = _flat(_DECODER.decode(line))
            except (ValueError, AttributeError, RecursionError):
                row, broken[len(rows)] = {}, ("not a JSON object", line)
            rows.append(row)
            numbers.append(number)
        names = list({name: None for row in rows for name in row})
        check_names(self.file.name, names)
        table = pa.Table.from_pylist(rows, pa.schema(dict.fromkeys(names, pa.string())))
        return Block(table, np.array(numbers, np.int64), lines_before + lines.count("\n"), broken)


def recognises(request: ReadRequest) -> bool:
    return bool(re.match(r'\s*((#|//|```).*\n\s*)*(\[\s*)?\{\s*"', request.head[0]))


def fragments(request: ReadRequest) -> list[JsonFragment]:
    file, (head, encoding) = request.file, request.head
    if head.lstrip().startswith(("[", "{\n")):
        raise DataError(
            f"{file.name} is one JSON document. Write it as JSON Lines, one object to a line, "
            "for example with jq -c '.[]'."
        )
    return JsonFragment(file, file.size, f"{encoding} JSON Lines", encoding=encoding).cut()


def _flat(values: dict[str, Any], prefix: str = "") -> dict[str, str | None]:
    cells: dict[str, str | None] = {}
    for key, value in values.items():
        if isinstance(value, dict):
            cells |= _flat(value, f"{prefix}{key}.")
        else:
            cells[prefix + key] = value if isinstance(value, str | None) else json.dumps(value)
    return cells
