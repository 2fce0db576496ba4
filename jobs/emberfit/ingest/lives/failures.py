"""The small tables that say when lives end: failures, services, or a truth file."""

import pyarrow as pa
import pyarrow.compute as pc
from natsort import natsorted

from emberfit.dataset.columns import folded
from emberfit.errors import DataError
from emberfit.ingest.cells.column import Cells, ColumnFormat, as_text
from emberfit.ingest.cells.dates import UTC
from emberfit.ingest.cells.decide import Decision
from emberfit.ingest.cells.spelling import positions_in
from emberfit.ingest.small_table import SmallTable
from emberfit.ingest.sources import Opener
from emberfit.spec.data import Data

UNIT, TIME, FAILED, LEFT = "unit", "time", "failed", "left"


def read_events(opener: Opener, data: Data, decision: Decision) -> pa.Table | None:
    """The ends of lives in data.life: the units as text, the times, and which were failures."""
    if not (data.life and data.unit and data.time):
        return None
    locations = {"events": data.life.events, "maintenance": data.life.maintenance}
    tables = [
        _ends(SmallTable(opener, location, key, data), data, decision, key == "events")
        for key, location in locations.items()
        if location
    ]
    return pa.concat_tables(tables) if tables else None


def as_events(units: pa.Array, times: pa.Array, are_dates: bool, failed: bool) -> pa.Table:
    """In one type, whether a table gives days or moments."""
    times = times.cast(UTC if are_dates else pa.float64(), safe=False)
    return pa.table({UNIT: as_text(units), TIME: times, FAILED: pa.repeat(failed, len(times))})


def _ends(table: SmallTable, data: Data, decision: Decision, failed: bool) -> pa.Table:
    assert data.unit
    assert data.time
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
    units = table.column(data.unit, ColumnFormat("text"))
    return as_events(units, times if len(times) else pa.nulls(0), are_dates, failed)


def events_of_units(events: pa.Table, units: set[object]) -> pa.Table | None:
    """In the units' own spelling. None if it is about others, and so says nothing of these."""
    names = as_text(pa.array(sorted(units, key=str)))
    found = positions_in(names.to_pylist(), events[UNIT])
    spelt = names.take(found[found >= 0])
    return events.filter(found >= 0).set_column(0, UNIT, spelt) if len(spelt) else None


def read_truth(opener: Opener, data: Data, decision: Decision, units: set[object]) -> pa.Table:
    """Each test unit's life left at its last row: by line order, or by a column of units."""
    assert data.unit
    table = SmallTable(opener, str(data.truth), "truth", data)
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
