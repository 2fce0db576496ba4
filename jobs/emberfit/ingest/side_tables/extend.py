"""The pass that adds the side tables' columns to scanned rows, and counts what did not match."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, reduce
from typing import Self

import numpy as np
import pyarrow as pa
from upath import UPath

from emberfit.dataset.partitions import (
    list_partitions,
    partition_writer,
    read_blocks,
    read_row_groups,
    read_schema,
)
from emberfit.dataset.spans import unit_spans
from emberfit.errors import DataError
from emberfit.execution.executor import Executor
from emberfit.ingest.profile import Statistics, add_by_name
from emberfit.ingest.reading import Reading
from emberfit.ingest.side_tables.plan import SidePlan
from emberfit.ingest.side_tables.tables import FOLDER, SideFiles, SideTables
from emberfit.ingest.sources import Opener
from emberfit.storage.files import as_path, move


@dataclass
class Matches:
    """Of some rows. Each list has an entry for each table."""

    columns: dict[str, Statistics]
    unmatched: list[int]
    examples: list[str]
    """Of a key that a table of attributes lacks."""
    units: list[np.ndarray] = field(default_factory=list)
    """A log's units that have rows."""

    @classmethod
    def of(cls, tables: SideTables, rows: pa.Table) -> Self:
        lost = [(own, np.flatnonzero(own.positions(rows) < 0)) for own in tables.joins]
        return cls(
            {name: Statistics.of(rows[name].combine_chunks()) for name in tables.plan.columns},
            [len(at) for _, at in lost],
            [own.key_of(rows, at[0]) if len(at) else "" for own, at in lost],
            [own.units.codes(rows[own.unit].unique()) for own in tables.logs],
        )

    def add(self, other: Self) -> Self:
        add_by_name(self.columns, other.columns)
        self.unmatched = np.add(self.unmatched, other.unmatched).tolist()
        self.examples = [a or b for a, b in zip(self.examples, other.examples, strict=True)]
        self.units = list(map(np.union1d, self.units, other.units))
        return self


def extend_sources(
    reading: Reading, files: SideFiles, opener: Opener, out: UPath
) -> tuple[SidePlan, list[str]]:
    """Replace each source's rows in `out`, and its results. Also says what did not match."""
    if not (files.joins or files.logs):
        return SidePlan(), []
    keys, executor = files.rules.keys, opener.executor
    step = cache(lambda: _usual_step(executor, list_partitions(out / "train"), *keys))
    tables = files.read(reading.decision, step)
    tables.save(out / FOLDER)
    plan, matches = tables.plan, []
    notes: list[str] = []
    opener.scratch.mkdir(parents=True, exist_ok=True)
    for origin, found in reading.scanned.items():
        location = reading.sources[origin].location
        for key in plan.keys.keys() - {*found.tallies, *plan.columns}:
            raise DataError(f"{location} has no column {key!r}, which data.join is joined on.")
        move(out / origin, plain := opener.scratch / f"{origin}-plain")
        matches.append(own := _extend(executor, plain, out / origin, plan, keys))
        found.written.columns |= own.columns
        found.tallies |= files.tallies
        notes += _unmatched_rows(files, own, origin, found.written.rows)
    has_rows = reading.scanned["train"].written.rows
    units = reduce(lambda a, b: list(map(np.union1d, a, b)), (own.units for own in matches))
    return plan, [*notes, *(_unmatched_entries(files, tables, units) if has_rows else ())]


def _extend(
    executor: Executor, plain: UPath, to: UPath, plan: SidePlan, keys: list[str]
) -> Matches:
    def extend(partitions: Iterable[str]) -> Iterator[Matches]:
        tables = SideTables.load(to.parent / FOLDER, plan, keys)
        for partition in partitions:
            nothing = tables.add_to(read_schema(partition).empty_table())
            found = Matches.of(tables, nothing)
            with partition_writer(to / as_path(partition).name, nothing.schema) as file:
                for rows in map(tables.add_to, read_row_groups(partition)):
                    file.write_table(rows)
                    found.add(Matches.of(tables, rows))
            yield found

    return reduce(Matches.add, executor.map_partitions(extend, list_partitions(plain)))


def _usual_step(executor: Executor, partitions: list[str], unit: str, time: str) -> float:
    """The median over units of the mean time between their rows; in days, for dates."""

    def read(partition: str) -> Iterator[pa.Table]:
        yield read_schema(partition).empty_table()  # so that a table of no rows has spans too
        yield from read_blocks(partition, [unit, time])

    units = unit_spans(executor, partitions, unit, time, read).query("max > min")
    return ((units["max"] - units["min"]) / (units["count"] - 1)).median() if len(units) else 1


def _unmatched_rows(files: SideFiles, found: Matches, origin: str, rows: int) -> Iterator[str]:
    for table, count, example in zip(files.joins, found.unmatched, found.examples, strict=True):
        if count and count == rows and origin == "train" and not files.trained:
            raise DataError(
                f"{table.location} matches no row of {files.rules.data.train}, such as the one "
                f"with {example}. Tables are joined on every column that they share with the "
                "rows, so rename any that is no key. A table of events belongs in data.logs."
            )
        if count:
            yield (
                f"{count:,} of {rows:,} rows of data.{origin} have no match in {table.name}, such "
                f"as {example}. Its columns are empty there."
            )


def _unmatched_entries(
    files: SideFiles, tables: SideTables, units: list[np.ndarray]
) -> Iterator[str]:
    for table, log, with_rows in zip(files.logs, tables.logs, units, strict=True):
        named, entries = log.table[log.unit], f"{len(table.cells):,} entries of {table.name}"
        lost = named.filter(~np.isin(log.units.codes(named), with_rows))
        example = f", such as {log.unit} {lost[0].as_py()[:60]!r}" if len(lost) else ""
        if len(lost) == len(named) and not files.trained:
            raise DataError(f"{table.location} has no entry for a unit of the rows{example}.")
        if len(lost):
            yield f"{len(lost):,} of {entries} are of units with no rows{example}."
        if unplaced := len(table.cells) - len(named):
            yield f"Left out {unplaced:,} of {entries} with no unit or time."
