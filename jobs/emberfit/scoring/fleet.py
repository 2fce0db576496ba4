"""Scoring a fleet: which rows are new, and where their units' earlier rows come from."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from math import ceil
from operator import or_
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from emberfit.dataset.columns import LIFE, PROBLEM, ROW
from emberfit.dataset.hashing import row_keys
from emberfit.dataset.partitions import (
    PARTITION_VALUES,
    list_partitions,
    numbers,
    partition_path,
    read_blocks,
    read_partition,
    write_partition,
)
from emberfit.execution.executor import Executor
from emberfit.execution.shuffle import shuffle
from emberfit.ingest.cells.column import as_text
from emberfit.ingest.cells.masks import Mask, mask, present
from emberfit.ingest.side_tables.tables import SideTables
from emberfit.models.pipeline import OUTPUTS
from emberfit.scoring import memory
from emberfit.scoring.drivers import drivers
from emberfit.scoring.latest import ends_of_lives, summarise_units
from emberfit.scoring.model import LACKS_HISTORY, Model
from emberfit.scoring.predictions import Predictions, Totals
from emberfit.spec.scoring import ScoringSpec

ROWS_PER_TASK = 50_000
"""A fleet's features are many, so its tasks take few rows."""
SCORED_ROWS, HISTORY_ROWS = "rows", "history"
"""The folders of the rows that a run added to its job's: those that it scored, and the others."""

_ORIGIN = "__origin"
"""The number of an input's partition; −1 for `history`; below that, the lower the older."""
_HISTORY = -1
_SCORED = "__scored"
_RENEWED = "__renewed"
"""The unit had earlier lives, which are no longer kept."""


class EarlierRows(NamedTuple):
    """A partition that an earlier run wrote."""

    partition: str
    scored: bool | None
    """None for a memory, whose rows say so themselves."""


@dataclass(frozen=True)
class FleetRows:
    """The partitions besides the input's that a fleet's scoring reads, and how many rows in all."""

    history: list[str]
    stored: list[EarlierRows]
    """The newest first."""
    recalled: list[str] | None
    """With a memory: the units whose rows come from the other stored partitions instead."""
    count: int

    def tasks(self, columns: int) -> int:
        """How many share the work, for an output of so many columns."""
        return ceil(max(self.count / ROWS_PER_TASK, self.count * columns / PARTITION_VALUES, 1))


@dataclass
class Scored:
    """Of some units."""

    lacking: list[Any] = field(default_factory=list)
    """Those whose new rows lack history."""
    units: list[pa.Table] = field(default_factory=list)
    """Their summaries for the service list."""
    cutoffs: list[pa.Table] = field(default_factory=list)
    remembered: int = 0
    learned: int = 0
    """How many rows went into the memory, and into the history."""

    def __add__(self, other: "Scored") -> "Scored":
        return Scored(*(own + vars(other)[name] for name, own in vars(self).items()))


@dataclass(frozen=True)
class FleetScorer:
    """Scores each unit's rows together. Its private methods run in the executors."""

    model: Model
    schema: pa.Schema
    """Of the ingested rows."""
    events: pa.Table | None
    side_tables: UPath
    spec: ScoringSpec
    out: UPath

    def score(
        self, executor: Executor, rows: FleetRows, predictions: Predictions
    ) -> tuple[Totals, Scored]:
        inputs = [(typed, number) for number, (typed, _) in enumerate(predictions.partitions)]
        sources = [(EarlierRows(own, False), origin) for own, origin in inputs]
        sources += [(EarlierRows(own, False), _HISTORY) for own in rows.history]
        sources += [(own, _HISTORY - age) for age, own in enumerate(rows.stored, 1)]
        recalled, buckets = rows.recalled, rows.tasks(len(predictions.schema))
        parts = shuffle(
            executor,
            sources,
            lambda own: self._read(*own, recalled),
            self._score,
            buckets,
            self.out,
        )
        found = sum(parts, Scored())
        if found.lacking:
            raise self.model.missing_history(len(found.lacking), min(found.lacking))
        if not self._estimates.exists():
            return Totals(), found
        return _write_back(executor, list_partitions(self._estimates), predictions, self.out), found

    def drivers(self, executor: Executor, units: list[str]) -> dict[str, str]:
        """Of these units, from the memory that `score` has written."""

        def of_partition(partition: str) -> Iterator[dict[str, str]]:
            table = read_partition(partition)
            table = table.filter(memory.of_units(table, self._unit, units))
            yield self._drivers(table) if len(table) else {}

        return executor.reduce(of_partition, or_, list_partitions(self._memory)) if units else {}

    @property
    def _unit(self) -> str:
        return self.model.key_columns[0]

    @property
    def _estimates(self) -> UPath:
        return self.out / "scratch" / "estimates"

    @property
    def _memory(self) -> UPath:
        return self.out / memory.FOLDER / memory.ROWS

    @property
    def _read_columns(self) -> list[str]:
        """Those of the side tables are added afresh, so that they are never out of date."""
        needed = (*self.model.inputs, self.model.failure, PROBLEM)
        return [name for name in self.schema.names if name in needed]

    def _read(
        self, source: EarlierRows, origin: int, recalled: list[str] | None
    ) -> Iterator[tuple[pa.Table, np.ndarray]]:
        nothing = self.schema.empty_table()  # so that an empty window gives an empty table
        for table in chain(read_blocks(source.partition), [nothing] * (origin == 0)):
            table = table if PROBLEM in table.column_names else _from_format_1(table)
            columns = {name: _column(table, self.schema.field(name)) for name in self._read_columns}
            count, is_memory = len(table), source.scored is None
            columns[ROW] = table[ROW] if origin >= 0 else pa.nulls(count, pa.int64())
            columns[_ORIGIN] = pa.repeat(origin, count)
            columns[_SCORED] = table[_SCORED] if is_memory else pa.repeat(source.scored, count)
            columns[_RENEWED] = table[_RENEWED] if is_memory else pa.repeat(False, count)
            rows = pa.table(columns)
            if recalled and origin < _HISTORY:
                rows = rows.filter(memory.of_units(rows, self._unit, recalled) != is_memory)
            yield rows, row_keys(rows, [self._unit])

    def _score(self, bucket: int, table: pa.Table) -> Scored:
        """Write the new rows and their estimates, and the units' memory."""
        model = self.model
        if not len(table):
            return Scored()
        table, keys = _without_copies(table, model, self._read_columns)
        rows = self._completed(table)
        keys["life"] = rows[LIFE].to_numpy()
        firsts, lasts = ends_of_lives(keys[keys["placed"]])
        if self.spec.latest and not self.spec.only_new:  # no one reads the others' estimates
            keys["new"] &= keys.index.isin(lasts) | ~keys["sound"]
        placed, is_new = keys[keys["placed"]], keys["new"].to_numpy()
        wanted = is_new | keys.index.isin([*firsts, *lasts])
        is_whole = keys["renewed"].to_numpy() | self.spec.new_units
        scored, at = model.score(rows, new_units=is_whole, wanted=wanted), wanted.cumsum() - 1

        estimates, new = scored.take(at[is_new]), table.filter(is_new)
        as_read = {name: rows[name] for name in (*model.columns, *self._read_columns)}
        as_read[self._unit] = table[self._unit]
        self._write(self.out / SCORED_ROWS, bucket, pa.table(as_read).filter(is_new))
        learned = table.select(self._read_columns)
        learned = learned.filter(keys["learned"].to_numpy() & self.spec.only_new)
        self._write(self.out / HISTORY_ROWS, bucket, learned)
        traced = estimates.append_column(ROW, new[ROW]).append_column(_ORIGIN, new[_ORIGIN])
        self._write(self._estimates, bucket, traced)

        lacks = pc.equal(estimates["problem"], LACKS_HISTORY)
        found = Scored(new[self._unit].filter(lacks).unique().to_pylist(), learned=len(learned))
        if len(placed):  # they come first, so the others can be sliced off
            table, rows = table[: len(placed)], rows[: len(placed)]
            as_new, latest = scored.take(at[firsts]), scored.take(at[lasts])
            found.units = [summarise_units(model, table, placed, as_new, latest)]
            found += self._remember(bucket, table, rows, placed)
        return found

    def _completed(self, table: pa.Table) -> pa.Table:
        """With the side tables' columns and the lives."""
        plan, keys = self.model.signature.side_plan, self.model.key_columns
        rows = SideTables.load(self.side_tables, plan, keys).add_to(table)
        return self.model.with_lives(rows, self.events)

    def _remember(self, bucket: int, table: pa.Table, rows: pa.Table, keys: pd.DataFrame) -> Scored:
        may_come_again = (table[_ORIGIN].to_numpy() >= 0) & bool(self.spec.data.window)
        recent = memory.recent(keys, may_come_again)
        kept = recent | memory.depended_on(self.model.pipeline, rows, keys, recent)
        lives = keys["life"].where(keys["sound"])
        first, first_kept = (
            own.groupby(keys["unit"]).transform("min") for own in (lives, lives.where(kept))
        )
        flags = {
            _SCORED: keys["scored"] | keys["new"],
            _RENEWED: keys["renewed"] | (first < first_kept),
        }
        columns = {name: table[name] for name in self._read_columns}
        self._write(self._memory, bucket, pa.table(columns | flags).filter(kept))
        starts = keys[recent].drop_duplicates("unit")
        units = table[self._unit].take(starts.index.to_numpy()).cast(pa.string())
        cutoffs = pa.table({"unit": units, "cutoff": starts["time"].to_numpy()})
        return Scored(cutoffs=[cutoffs], remembered=int(kept.sum()))

    def _drivers(self, table: pa.Table) -> dict[str, str]:
        rows = self._completed(table)
        keys = _keys(table, self.model).assign(life=rows[LIFE].to_numpy())
        lasts = np.isin(np.arange(len(rows)), ends_of_lives(keys)[1])
        needed = lasts | memory.depended_on(self.model.pipeline, rows, keys, lasts)
        found = drivers(self.model, rows.filter(needed), lasts[needed])
        units = table[self._unit].filter(lasts).cast(pa.string()).to_pylist()
        return {unit: text for unit, text in zip(units, found, strict=True) if text}

    @staticmethod
    def _write(folder: UPath, bucket: int, table: pa.Table) -> None:
        if len(table):
            write_partition(partition_path(folder, bucket), table)


def _keys(table: pa.Table, model: Model) -> pd.DataFrame:
    unit, time = model.key_columns
    units = table[unit].combine_chunks().dictionary_encode().indices.fill_null(-1).to_numpy()
    times, sound = numbers(table[time]), ~present(table[PROBLEM])
    placed = (units >= 0) & ~np.isnan(times)
    return pd.DataFrame({"unit": units, "time": times, "sound": sound, "placed": placed})


def _without_copies(
    table: pa.Table, model: Model, columns: list[str]
) -> tuple[pa.Table, pd.DataFrame]:
    """The newest copy of each row, in order of unit and time, and what is known of it.

    A row that could not be scored is new again once it is mended; one with no keys always is.
    `learned` marks the rows that are not new, but that no earlier run has stored as they are now.
    """
    keys, origins = _keys(table, model), table[_ORIGIN].to_numpy()
    order = np.lexsort((-origins, ~keys["sound"], keys["time"], keys["unit"], ~keys["placed"]))
    table, keys, origins = table.take(order), keys.iloc[order], origins[order]
    same = (keys == keys.shift()).to_numpy()
    at_same_time = same[:, :2].all(axis=1) & keys["placed"].to_numpy()
    newest = ~(at_same_time & same[:, 2])
    starts, row = np.flatnonzero(newest), newest.cumsum() - 1

    is_stored = origins < _HISTORY
    superseded = np.flatnonzero(is_stored & ~newest & ~np.roll(is_stored, 1))
    before, now = (
        row_keys(table.take(at), columns) for at in (superseded, starts[row[superseded]])
    )
    is_known = is_stored[starts]
    is_known[row[superseded]] = before == now

    keys = keys[newest].reset_index(drop=True)
    keys["scored"] = np.bincount(row, mask(table[_SCORED])) > 0
    keys["new"] = (origins[starts] >= 0) & ~keys["scored"]
    keys["learned"] = ~is_known & ~keys["new"]
    renewed = pd.Series(np.bincount(row, mask(table[_RENEWED])) > 0)
    keys["renewed"] = renewed.groupby(keys["unit"]).transform("any")
    table = table.filter(newest)
    if model.failure in columns:  # a row that is there both broken and sound ends a life once
        flags = pc.if_else(at_same_time[newest], None, table[model.failure])
        table = table.set_column(table.column_names.index(model.failure), model.failure, flags)
    return table, keys


def _write_back(executor: Executor, files: list[str], output: Predictions, out: UPath) -> Totals:
    """Send the estimates back to the partitions that their rows came from."""

    def read(partition: str) -> Iterator[tuple[pa.Table, np.ndarray]]:
        return ((table, table[_ORIGIN].to_numpy()) for table in read_blocks(partition))

    def write(number: int, estimates: pa.Table) -> Totals:
        estimates = estimates.sort_by(ROW)
        places = estimates[ROW].to_numpy()

        def look_up(typed: pa.Table) -> tuple[Mask, pa.Table]:
            at = np.searchsorted(places, typed[ROW]).clip(max=len(places) - 1)
            is_new = places[at] == typed[ROW].to_numpy()
            return is_new, estimates.select(output.added.names).take(at[is_new])

        return output.write(number, look_up)

    return sum(shuffle(executor, files, read, write, len(output.partitions), out), Totals())


def _column(table: pa.Table, wanted: pa.Field) -> pa.ChunkedArray | pa.Array:
    if wanted.name not in table.column_names:
        return pa.nulls(len(table), wanted.type)
    cells = table[wanted.name]
    return as_text(cells) if wanted.type == pa.string() else cells.cast(wanted.type)


def _from_format_1(predictions: pa.Table) -> pa.Table:
    """Its runs kept only their predictions, with the input's columns as the model read them."""
    rows = predictions.drop_columns(list(OUTPUTS))
    restored = {f"input_{name}": name for name in (*OUTPUTS, "problem")} | {"problem": PROBLEM}
    return rows.rename_columns([restored.get(name.casefold(), name) for name in rows.column_names])
