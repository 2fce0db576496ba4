"""Which failures label which source, and running the pass over whole units for each."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
from upath import UPath

from emberfit.dataset.partitions import list_partitions, write_partition
from emberfit.ingest.cells.column import as_text
from emberfit.ingest.cells.masks import Mask
from emberfit.ingest.lives.failures import TIME, SmallTable, events_of_units, read_events, truth_of
from emberfit.ingest.lives.life import Labeller
from emberfit.ingest.lives.units import UnitRows
from emberfit.ingest.reading import Reading
from emberfit.ingest.rules import Rules
from emberfit.ingest.sources import Opener
from emberfit.ingest.window import Span
from emberfit.spec.data import Data
from emberfit.storage.files import move

EVENTS = "events.parquet"


def needs_whole_lives(data: Data) -> bool:
    """If a unit's last row is its failure, a window's end must not be taken for that row."""
    life = data.life
    return bool(data.target and life and (life.all_failed or life.failure_marks == "unit"))


def label_sources(
    reading: Reading, rules: Rules, opener: Opener, span: Span | None, out: UPath
) -> None:
    """Replace each source's rows in `out`, and what its results say was written."""
    data = rules.data
    if not (data.unit and data.time):
        return
    labels = data.life and data.target
    events = read_events(opener, data, reading.decision)
    if events is not None and not labels:  # the model numbers the lives, with their history
        write_partition(out / EVENTS, events)
    for origin, found in reading.scanned.items():
        location, folder = reading.sources[origin].location, out / origin
        if labels:
            folder = opener.scratch / f"{origin}-unlabelled"
            opener.scratch.mkdir(parents=True, exist_ok=True)
            move(out / origin, folder)
        files, rows = list_partitions(folder), found.written.rows
        fleet = UnitRows(
            location, files, rows, data.unit, data.time, opener.executor, opener.scratch
        )
        if not labels:
            fleet.check_keys()
            continue
        known = _before_end(events, span, reading, data) if origin == "train" else events
        labeller = _labeller(origin, fleet, reading, data, opener, known)
        cut = span if origin == "train" and needs_whole_lives(data) else None
        found.written = fleet.label(
            labeller, str(data.target), _selector(cut, reading), out / origin
        )
        if cut:
            found.read = found.written.rows + found.rejected


def _before_end(
    events: pa.Table | None, span: Span | None, reading: Reading, data: Data
) -> pa.Table | None:
    """A failure after the window's end was not yet known."""
    if events is None or not (span and span.column == data.time):
        return events
    fmt = reading.decision.formats[span.column]
    return events.filter(span.compare(events[TIME].combine_chunks(), fmt)[1])


def _labeller(
    origin: str,
    fleet: UnitRows,
    reading: Reading,
    data: Data,
    opener: Opener,
    events: pa.Table | None,
) -> Labeller:
    assert data.life
    truth = None
    if origin == "test" and data.truth:
        table = SmallTable.read(opener, data.truth, "truth", data, reading.decision)
        events, truth = None, truth_of(table, data, fleet.units())
    elif events is not None:
        events = events_of_units(
            events, as_text(pa.array(sorted(fleet.units(), key=str))).to_pylist()
        )
    all_failed = data.life.all_failed and origin == "train"
    return Labeller(fleet.location, data.life, fleet.unit, fleet.time, all_failed, events, truth)


def _selector(span: Span | None, reading: Reading) -> Callable[[pa.Table], Mask]:
    fmt = reading.decision.formats[span.column] if span else None

    def inside(table: pa.Table) -> Mask:
        if not (span and fmt):
            return np.ones(len(table), bool)
        return np.logical_and(*span.compare(table[span.column].combine_chunks(), fmt))

    return inside
