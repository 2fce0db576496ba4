"""Which failures label which source, and running the pass over whole units for each."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
from upath import UPath

from emberfit.runs.files import move
from emberfit.spec.data import Data
from emberfit.tables.cells.column import as_text
from emberfit.tables.cells.masks import Mask
from emberfit.tables.ingest.reading import Reading
from emberfit.tables.ingest.rules import Rules
from emberfit.tables.ingest.sources import Opener
from emberfit.tables.ingest.window import Span
from emberfit.tables.lives.failures import TIME, SmallTable, events_of_units, read_events, truth_of
from emberfit.tables.lives.life import Labeller
from emberfit.tables.lives.units import Fleet
from emberfit.tables.parts import write_part

EVENTS = "events.parquet"


def needs_whole_lives(data: Data) -> bool:
    """If a unit's last row is its failure, a window's end must not be taken for that row."""
    life = data.life
    return bool(data.target and life and (life.all_failed or life.failure_marks == "unit"))


def label_sources(
    reading: Reading, rules: Rules, opener: Opener, span: Span | None, out: UPath
) -> None:
    """Replace each source's rows in `out`, and what its findings say was written."""
    data = rules.data
    if not (data.unit and data.time):
        return
    labels = data.life and data.target
    events = read_events(opener, data, reading.decision)
    if events is not None and not labels:  # the model numbers the lives, with their history
        write_part(out / EVENTS, events)
    for part, found in reading.findings.items():
        location, folder = reading.sources[part].location, out / part
        if labels:
            folder = opener.scratch / f"{part}-unlabelled"
            opener.scratch.mkdir(parents=True, exist_ok=True)
            move(out / part, folder)
        by_unit = opener.scratch / f"{part}-by-unit"
        fleet = Fleet(location, folder, data.unit, data.time, reading.engine, by_unit)
        if not labels:
            fleet.check_keys(found.written.rows)
            continue
        known = _before_end(events, span, reading, data) if part == "train" else events
        labeller = _labeller(part, fleet, reading, data, opener, known)
        cut = span if part == "train" and needs_whole_lives(data) else None
        found.written = fleet.label(labeller, str(data.target), _selector(cut, reading), out / part)
        if cut:
            found.read = found.written.rows + found.rejected


def _before_end(
    events: pa.Table | None, span: Span | None, reading: Reading, data: Data
) -> pa.Table | None:
    """A failure after the window's end was not yet known."""
    if events is None or not (span and span.column == data.time):
        return events
    form = reading.decision.forms[span.column]
    return events.filter(span.compare(events[TIME].combine_chunks(), form)[1])


def _labeller(
    part: str, fleet: Fleet, reading: Reading, data: Data, opener: Opener, events: pa.Table | None
) -> Labeller:
    assert data.life
    truth = None
    if part == "test" and data.truth:
        table = SmallTable.read(opener, data.truth, "truth", data, reading.decision)
        events, truth = None, truth_of(table, data, fleet.units())
    elif events is not None:
        events = events_of_units(
            events, as_text(pa.array(sorted(fleet.units(), key=str))).to_pylist()
        )
    all_failed = data.life.all_failed and part == "train"
    return Labeller(fleet.location, data.life, fleet.unit, fleet.time, all_failed, events, truth)


def _selector(span: Span | None, reading: Reading) -> Callable[[pa.Table], Mask]:
    form = reading.decision.forms[span.column] if span else None

    def inside(table: pa.Table) -> Mask:
        if not (span and form):
            return np.ones(len(table), bool)
        return np.logical_and(*span.compare(table[span.column].combine_chunks(), form))

    return inside
