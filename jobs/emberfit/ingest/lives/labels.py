"""The pass over whole units: refuse a repeated unit and time, and add lives and labels."""

from collections.abc import Callable, Iterator
from functools import reduce
from itertools import chain
from operator import or_
from typing import Self, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from emberfit.dataset.columns import PROBLEM
from emberfit.dataset.hashing import row_keys
from emberfit.dataset.partitions import (
    PARTITION_VALUES,
    list_partitions,
    numbers,
    partition_path,
    partition_writer,
    read_blocks,
    read_partition,
    read_schema,
    write_partition,
)
from emberfit.dataset.spans import continuations
from emberfit.errors import DataError
from emberfit.execution.shuffle import shuffle
from emberfit.ingest.cells.masks import mask
from emberfit.ingest.cells.spelling import positions_in
from emberfit.ingest.lives.failures import (
    FAILED,
    TIME,
    UNIT,
    as_events,
    events_of_units,
    read_events,
    read_truth,
)
from emberfit.ingest.lives.life import Labeller, in_order
from emberfit.ingest.profile import Written
from emberfit.ingest.reading import Reading
from emberfit.ingest.sources import Opener
from emberfit.ingest.window import Span
from emberfit.spec.data import Data
from emberfit.storage.files import move

T = TypeVar("T")

EVENTS = "events.parquet"


def needs_whole_lives(data: Data) -> bool:
    """If a unit's last row is its failure, a window's end must not be taken for that row."""
    life = data.life
    return bool(data.target and life and (life.all_failed or life.failure_marks == "unit"))


def label_sources(
    reading: Reading, data: Data, opener: Opener, span: Span | None, out: UPath
) -> None:
    """Replace each source's rows in `out`, and what its results say was written."""
    if not (data.unit and data.time):
        return
    events = read_events(opener, data, reading.decision)
    if events is not None and not data.target:  # the model numbers the lives, with their history
        write_partition(out / EVENTS, events)
    fleets = {own: _Fleet(own, reading, data, opener, out / own) for own in reading.scanned}
    if not (data.life and data.target):
        for fleet in fleets.values():
            fleet.check_keys()
        return
    known = _events_by_source(fleets, events)
    for origin, found in reading.scanned.items():
        fleet = fleets[origin]
        window = span if origin == "train" else None
        cut = window if needs_whole_lives(data) else None
        found.written = fleet.label(fleet.labeller(known[origin], window), data.target, cut)
        if cut:
            found.read = found.written.rows + found.rejected


def _events_by_source(
    fleets: dict[str, "_Fleet"], events: pa.Table | None
) -> dict[str, pa.Table | None]:
    """Where the test file continues a unit, training must not know what happens in it, and the
    test file's lives are numbered on from training's."""
    train, test = fleets["train"], fleets.get("test")
    starts = train.continued_by(test) if test else {}
    if not starts:
        return {"train": events, "test": None if train.data.truth else events}
    earlier = events
    if events is not None:
        at = positions_in(list(starts), events[UNIT])
        earlier = events.filter(numbers(events[TIME]) < np.array([*starts.values(), np.inf])[at])
    lists = [earlier if train.data.truth else events, train.flagged_failures()]
    later = [own for own in lists if own is not None]
    return {"train": earlier, "test": pa.concat_tables(later) if later else None}


class _Fleet:
    """The scanned rows of one source."""

    def __init__(
        self, origin: str, reading: Reading, data: Data, opener: Opener, folder: UPath
    ) -> None:
        self.origin, self.data, self.opener, self.folder = origin, data, opener, folder
        self.location, self.decision = reading.sources[origin].location, reading.decision
        self.rows = reading.scanned[origin].written.rows
        self.unit, self.time = str(data.unit), str(data.time)

    def check_keys(self) -> None:
        self._by_unit(self.folder, [self.unit, self.time], lambda _, table: len(table))

    def labeller(self, events: pa.Table | None, span: Span | None) -> Labeller:
        """With the failures that apply to this source."""
        life, truth = self.data.life, None
        assert life
        if self.origin == "test" and self.data.truth:
            truth = read_truth(self.opener, self.data, self.decision, self._units())
        if events is not None:
            if span and span.column == self.time:  # a failure after its end was not yet known
                _, not_ended = span.compare(events[TIME], self.decision.formats[self.time])
                events = events.filter(not_ended)
            events = self._of_own_units(events)
        all_failed = life.all_failed and self.origin == "train"
        known = all_failed, events, truth, bool(life.events) and self.origin == "train"
        return Labeller(self.location, life, self.unit, self.time, *known)

    def continued_by(self, test: Self) -> dict[str, float]:
        """When each unit starts in the test file, unless its last row here may be its failure."""
        if needs_whole_lives(self.data) or not (self.rows and test.rows):
            return {}
        earlier, later = (list_partitions(own.folder) for own in (self, test))
        return continuations(self.opener.executor, earlier, later, self.unit, self.time)

    def flagged_failures(self) -> pa.Table | None:
        if not (self.data.life and (flag := self.data.life.failure)):
            return None
        unit, time = self.unit, self.time

        def flagged(partition: str) -> pa.Table:
            table = read_partition(partition, [unit, time, flag])
            units, times, _ = table.filter(table[flag]).drop_null().combine_chunks().columns
            return as_events(units, times, pa.types.is_temporal(times.type), failed=True)

        return pa.concat_tables(self.opener.executor.map(flagged, list_partitions(self.folder)))

    def label(self, labeller: Labeller, target: str, span: Span | None) -> Written:
        """Replace the rows by the labelled ones that lie in the span, without bad ones."""
        folder, formats = self.folder, self.decision.formats

        def write(bucket: int, table: pa.Table) -> Written:
            table = labeller.label(table, target)
            keep = mask(table[PROBLEM].is_null())
            if span:
                started, not_ended = span.compare(table[span.column], formats[span.column])
                keep = keep & started & not_ended
            table = table.filter(keep).drop_columns(PROBLEM)
            with partition_writer(partition_path(folder, bucket), table.schema) as file:
                return Written.to(file, table)

        self.opener.scratch.mkdir(parents=True, exist_ok=True)
        move(folder, unlabelled := self.opener.scratch / f"{self.origin}-unlabelled")
        columns = read_schema(list_partitions(unlabelled)[0]).names
        return reduce(Written.add, self._by_unit(unlabelled, columns, write))

    def _of_own_units(self, events: pa.Table) -> pa.Table | None:
        """Services that match no unit would silently count as healthy running."""
        own = events_of_units(events, self._units())
        services = events[UNIT].filter(pc.invert(events[FAILED]))
        none_match = own is None or pc.all(own[FAILED]).as_py()
        if self.data.life and self.origin == "train" and self.rows and len(services) and none_match:
            raise DataError(
                f"{self.data.life.maintenance}: none of its values of {self.unit!r}, such as "
                f"{services[0].as_py()!r}, is in {self.location}."
            )
        return own

    def _units(self) -> set[object]:
        unit = self.unit

        def distinct(partition: str) -> Iterator[set[object]]:
            yield set(read_partition(partition, [unit])[unit].drop_null().unique().to_pylist())

        return self.opener.executor.reduce(distinct, or_, list_partitions(self.folder))

    def _by_unit(
        self, folder: UPath, columns: list[str], finish: Callable[[int, pa.Table], T]
    ) -> list[T]:
        """`finish` gets whole units, in order."""
        keys, location = [self.unit, self.time], self.location

        def read(partition: str) -> Iterator[tuple[pa.Table, np.ndarray]]:
            nothing = read_schema(partition).empty_table().select(columns)  # for an empty window
            for table in chain(read_blocks(partition, columns), [nothing]):
                yield table, row_keys(table, keys[:1])

        def ordered(bucket: int, table: pa.Table) -> T:
            return finish(bucket, in_order(table, keys, location))

        files, buckets = list_partitions(folder), 1 + self.rows * len(columns) // PARTITION_VALUES
        return shuffle(self.opener.executor, files, read, ordered, buckets, self.opener.scratch)
