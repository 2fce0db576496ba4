"""The small tables that say when units fail: a truth file, or a table of events."""

import pyarrow as pa
import pyarrow.compute as pc
from natsort import natsorted

from emberfit.dataset.columns import folded
from emberfit.errors import DataError, did_you_mean
from emberfit.ingest.cells.column import Cells, ColumnFormat, as_text
from emberfit.ingest.cells.dates import UTC
from emberfit.ingest.cells.decide import Decision, Locale, Role, decide
from emberfit.ingest.cells.masks import present
from emberfit.ingest.cells.spelling import positions_in
from emberfit.ingest.formats.fragment import FRAGMENT_BYTES
from emberfit.ingest.sources import Opener
from emberfit.spec.data import Data

MAX_BYTES = 4 * FRAGMENT_BYTES
UNIT, TIME, LEFT = "unit", "time", "left"
_DETECTED = dict.fromkeys(("format", "delimiter", "quote", "escape", "skip", "header", "columns"))


class _SmallTable:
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


def read_events(opener: Opener, data: Data, decision: Decision) -> pa.Table | None:
    """The units, as text, and the times of the failures in data.life.events."""
    if not (data.life and data.life.events and data.unit and data.time):
        return None
    table = _SmallTable(opener, data.life.events, "events", data)
    fmt, times = decision.formats[data.time], table.column(data.time, decision.locale)
    are_dates = fmt.type in ("date", "timestamp")
    if len(times) and (times.type == pa.string() or are_dates != pa.types.is_temporal(times.type)):
        kind = "dates" if are_dates else "numbers"
        raise DataError(
            f"{table.location}: {data.time!r} must hold {kind}, as it does in the rows."
        )
    if fmt.clock and times.type == pa.date32() and folded(fmt.clock) in table.cells.column_names:
        clock = Cells(table.cells[folded(fmt.clock)].combine_chunks())
        times = pc.add(times.cast(UTC), clock.times_of_day()[0])
    return pa.table({UNIT: table.column(data.unit, ColumnFormat("text")), TIME: times})


def events_of_units(events: pa.Table, units: set[object]) -> pa.Table | None:
    """In the units' own spelling. None if it is about others, and so says nothing of these."""
    names = as_text(pa.array(sorted(units, key=str)))
    found = positions_in(names.to_pylist(), events[UNIT])
    spelt = names.take(found[found >= 0])
    return pa.table({UNIT: spelt, TIME: events[TIME].filter(found >= 0)}) if len(spelt) else None


def read_truth(opener: Opener, data: Data, decision: Decision, units: set[object]) -> pa.Table:
    """Each test unit's life left at its last row: by line order, or by a column of units."""
    assert data.unit
    table = _SmallTable(opener, str(data.truth), "truth", data)
    names = [name for name in table.cells.column_names if name != folded(data.unit)]
    if len(names) != 1:
        raise DataError(
            f"{table.location} has {len(names)} columns. A truth file has one number on each "
            f"line, or else a header, the column {data.unit!r} and one more."
        )
    left = table.column(names[0], ColumnFormat("number", decision.locale.decimal or "."))
    if len(left) != len(units):
        raise DataError(
            f"{table.location} has {len(left):,} values, but {data.test} has {len(units):,} units. "
            "A truth file needs one line for each unit, in the units' order."
        )
    if pc.min(left).as_py() < 0:
        raise DataError(f"{table.location}: a remaining life cannot be {pc.min(left).as_py():g}.")
    if table.cells.num_columns == 1:
        return pa.table({UNIT: natsorted(units), LEFT: left})
    named = table.column(data.unit, decision.formats[data.unit])
    for unit in units - set(named.to_pylist()):
        raise DataError(f"{table.location} has no row for unit {unit!r} of {data.test}.")
    return pa.table({UNIT: named, LEFT: left})
