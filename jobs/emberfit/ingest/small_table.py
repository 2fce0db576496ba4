"""A table beside the rows that is small enough to read whole."""

import pyarrow as pa

from emberfit.dataset.columns import folded
from emberfit.errors import DataError, did_you_mean
from emberfit.ingest.cells.column import Cells, ColumnFormat
from emberfit.ingest.cells.decide import Locale, Role, decide
from emberfit.ingest.cells.masks import present
from emberfit.ingest.formats.fragment import FRAGMENT_BYTES
from emberfit.ingest.sources import Opener
from emberfit.spec.data import Data

MAX_BYTES = 4 * FRAGMENT_BYTES
_DETECTED = dict.fromkeys(("format", "delimiter", "quote", "escape", "skip", "header", "columns"))


class SmallTable:
    """Read whole, in this process, so that its rows keep their order."""

    def __init__(self, opener: Opener, location: str, origin: str, data: Data) -> None:
        expected = [name for name in (data.unit, data.time) if name]
        source = opener.open(location, origin, data.model_copy(update=_DETECTED), expected)
        if sum(fragment.weight for fragment in source.fragments) > MAX_BYTES:
            raise DataError(f"{location} is over the limit of {MAX_BYTES >> 20} MB for {origin}.")
        tables = []
        for fragment in source.joined().fragments:
            for block in fragment.blocks(MAX_BYTES):
                for row, (reason, _) in block.broken.items():
                    raise DataError(f"{fragment.file.name}, line {block.lines[row]}: {reason}.")
                names = [folded(name) for name in block.table.column_names]
                tables.append(block.table.rename_columns(names))
        self.location, self.cells = location, pa.concat_tables(tables, promote_options="permissive")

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
