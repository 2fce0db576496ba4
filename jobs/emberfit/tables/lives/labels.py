"""Which failures label which source, and running the pass over whole units for each."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
from upath import UPath

from emberfit.errors import DataError
from emberfit.runs.files import move
from emberfit.spec.data import Data
from emberfit.tables.cells.masks import Mask
from emberfit.tables.ingest.reading import Reading
from emberfit.tables.ingest.rules import Rules
from emberfit.tables.ingest.sources import Opener
from emberfit.tables.ingest.window import Span
from emberfit.tables.lives.failures import UNIT, SmallTable, events_of, truth_of
from emberfit.tables.lives.life import Labeller
from emberfit.tables.lives.units import Fleet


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
    for part, found in reading.findings.items():
        location, folder = reading.sources[part].location, out / part
        if data.life:
            folder = opener.scratch / f"{part}-unlabelled"
            opener.scratch.mkdir(parents=True, exist_ok=True)
            move(out / part, folder)
        by_unit = opener.scratch / f"{part}-by-unit"
        fleet = Fleet(location, folder, data.unit, data.time, reading.engine, by_unit)
        if not data.life:
            fleet.check_keys(found.written.rows)
            continue
        if rules.failure and found.faults[rules.failure]:
            raise DataError(
                f"{location}: {rules.failure!r} must be true or false (or 1 or 0) in every row. "
                "List failures of other kinds in a table, and name that in data.life.events."
            )
        cut = span if part == "train" and needs_whole_lives(data) else None
        keep = None if rules.keeps_every_row else _selector(cut, reading)
        labeller = _labeller(part, fleet, reading, data, opener, span)
        found.written = fleet.label(labeller, keep, out / part)
        if cut:
            found.read = found.written.rows + found.rejected


def _labeller(
    part: str, fleet: Fleet, reading: Reading, data: Data, opener: Opener, span: Span | None
) -> Labeller:
    assert data.life
    events = truth = None
    if part == "test" and data.truth:
        table = SmallTable.read(opener, data.truth, "truth", data, reading.decision)
        truth = truth_of(table, data, fleet.units())
    elif data.life.events:
        table = SmallTable.read(opener, data.life.events, "events", data, reading.decision)
        events = events_of(table, data, span if part == "train" else None)
        if data.target and fleet.units().isdisjoint(events[UNIT].to_pylist()):
            events = None  # it is not about these units, so it does not say that they never failed
    all_failed = data.life.all_failed and part == "train"
    return Labeller(
        fleet.location, data.life, fleet.unit, fleet.time, data.target, all_failed, events, truth
    )


def _selector(span: Span | None, reading: Reading) -> Callable[[pa.Table], Mask]:
    form = reading.decision.forms[span.column] if span else None

    def inside(table: pa.Table) -> Mask:
        if not (span and form):
            return np.ones(len(table), bool)
        return np.logical_and(*span.compare(table[span.column].combine_chunks(), form))

    return inside
