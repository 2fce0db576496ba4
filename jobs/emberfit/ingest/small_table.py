"""A table beside the rows that is small enough to read whole."""

import re
from collections.abc import Iterator

import pyarrow as pa

from emberfit.dataset.columns import folded
from emberfit.errors import DataError, did_you_mean
from emberfit.ingest.cells.column import Cells, ColumnFormat
from emberfit.ingest.cells.decide import Locale, Role, decide
from emberfit.ingest.cells.masks import present
from emberfit.ingest.formats.fragment import FRAGMENT_BYTES, Fragment
from emberfit.ingest.locations import JDBC, TABLE
from emberfit.ingest.sources import Opener
from emberfit.spec.data import SIMULATED, Data

MAX_BYTES = 4 * FRAGMENT_BYTES
_DETECTED = dict.fromkeys(("format", "delimiter", "quote", "escape", "skip", "header", "columns"))


class SmallTable:
    """Read whole, in this process, so that its rows keep their order."""

    def __init__(
        self, opener: Opener, location: str, origin: str, data: Data, limit: int = MAX_BYTES
    ) -> None:
        expected = [name for name in (data.unit, data.time) if name]
        source = opener.open(location, origin, data.model_copy(update=_DETECTED), expected)
        if sum(fragment.weight for fragment in source.fragments) > limit:
            raise DataError(f"{location} is over the limit of {limit >> 20} MB for {origin}.")
        in_database = location.startswith(JDBC) and getattr(data.jdbc, f"{origin}_table")
        self.location, self.name = location, in_database or _name(location)
        self.typed = all(fragment.schema for fragment in source.fragments)
        self.names: dict[str, str] = {}
        """The columns' first spellings, by the folded names that `cells` has."""
        tables = [own for fragment in source.joined().fragments for own in self._read(fragment)]
        self.cells = pa.concat_tables(tables, promote_options="permissive")

    def _read(self, fragment: Fragment) -> Iterator[pa.Table]:
        for block in fragment.blocks(MAX_BYTES):
            for row, (reason, _) in block.broken.items():
                raise DataError(f"{fragment.file.name}, line {block.lines[row]}: {reason}.")
            columns = dict(zip(block.table.column_names, block.table.columns, strict=True))
            for name, value in fragment.file.partition.items():
                if folded(name) not in map(folded, columns):
                    columns[name] = pa.repeat(value, len(block.lines))
            for name in columns:
                self.names.setdefault(folded(name), name)
            yield pa.table({folded(name): cells for name, cells in columns.items()})

    def column(self, name: str, fmt: ColumnFormat | Locale) -> pa.Array:
        """Every cell must be there: a failure that is left out makes labels wrong.

        Given only the main input's locale, which is taken to hold here too, the cells are times.
        """
        if folded(name) not in self.cells.column_names:
            choices = did_you_mean(name, self.cells.column_names)
            raise DataError(f"{self.location} has no column {name!r}. {choices}")
        written = self.cells[folded(name)].combine_chunks()
        cells = Cells(written, compact_dates=True)
        if isinstance(fmt, Locale):
            role = Role(measure=True, time=True)
            decision = decide({name: cells.tally()}, {name: role}, fmt)
            for doubt in decision.doubts.values():
                raise DataError(f"{self.location}: {doubt}")
            fmt = decision.formats[name]
        values, _ = cells.read(fmt)
        if values.null_count:
            row = int(present(values).argmin())
            raise DataError(
                f"{self.location}, row {row + 1}: {written[row].as_py() or ''!r} is not a valid "
                f"{name} ({fmt.type}). Every row counts here, so correct it."
            )
        return values


def _name(location: str) -> str:
    """A sheet's, a table's, or that of the file or folder, up to any wildcard."""
    _, has_sheet, sheet = location.rpartition("#")
    if has_sheet and "/" not in sheet:
        return sheet
    last = re.split(r"[*?[]", location.removeprefix(SIMULATED))[0].rstrip("/").rpartition("/")[2]
    name = last.removeprefix(TABLE) if location.startswith(TABLE) else last.partition(".")[0]
    return name.strip("-_ ") or "table"
