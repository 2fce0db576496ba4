"""Scoring a fleet: which rows are new, and where their units' earlier rows come from."""

from collections.abc import Iterator
from dataclasses import dataclass
from heapq import nsmallest
from math import ceil
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from emberfit.dataset.columns import PROBLEM, ROW
from emberfit.dataset.hashing import row_keys
from emberfit.dataset.partitions import (
    PARTITION_VALUES,
    list_partitions,
    partition_path,
    read_blocks,
    read_schema,
    write_partition,
)
from emberfit.execution.executor import Executor
from emberfit.execution.shuffle import shuffle
from emberfit.ingest.cells.column import as_text
from emberfit.ingest.cells.masks import Mask
from emberfit.models.pipeline import OUTPUTS
from emberfit.scoring.model import LACKS_HISTORY, Model
from emberfit.scoring.predictions import EXAMPLES, Predictions, Totals

ROWS_PER_TASK = 50_000
"""A fleet's features are many, so its tasks take few rows."""
SCORED_ROWS = "rows"
"""The folder of the new rows as the model read them, which are later runs' history."""

_ORIGIN = "__origin"
_HISTORY, _SCORED = -1, -2
"""Origins other than the input, whose rows have their partition's number there."""

Latest = list[dict[str, Any]]
"""Units, each with the estimates at its latest row."""


@dataclass(frozen=True)
class FleetRows:
    """The partitions besides the input's that a fleet's scoring reads, and how many rows in all."""

    history: list[str]
    scored: list[str]
    """Of earlier runs."""
    count: int
    events: pa.Table | None
    new_units: bool

    def tasks(self, columns: int) -> int:
        """How many share the work, for an output of so many columns."""
        return ceil(max(self.count / ROWS_PER_TASK, self.count * columns / PARTITION_VALUES, 1))


def score_fleet(
    executor: Executor, model: Model, rows: FleetRows, predictions: Predictions, out: UPath
) -> tuple[Totals, Latest]:
    """Score each unit's rows together. Also returns the units with the least life left."""
    sources = [(typed, number) for number, (typed, _) in enumerate(predictions.partitions)]
    sources += [(own, _HISTORY) for own in rows.history] + [(own, _SCORED) for own in rows.scored]
    needed = (*model.columns, model.failure, PROBLEM)
    schema = pa.schema(own for own in read_schema(sources[0][0]) if own.name in needed)
    scorer = _Scorer(model, schema, rows.events, rows.new_units, out)
    buckets = rows.tasks(len(predictions.schema))
    found = shuffle(executor, sources, scorer.read, scorer.score, buckets, out)
    if lacking := {unit for units, _ in found for unit in units}:
        raise model.missing_history(len(lacking), min(lacking))
    if not scorer.estimates.exists():
        return Totals(), []
    latest = (unit for _, units in found for unit in units)
    soonest = nsmallest(EXAMPLES, latest, itemgetter("prediction", "unit"))
    return _write_back(executor, list_partitions(scorer.estimates), predictions, out), soonest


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


@dataclass(frozen=True)
class _Scorer:
    """The two halves of a shuffle by unit. They run in the executors."""

    model: Model
    schema: pa.Schema
    """The columns that the model reads."""
    events: pa.Table | None
    new_units: bool
    out: UPath

    @property
    def estimates(self) -> UPath:
        return self.out / "scratch" / "estimates"

    def read(self, source: tuple[str, int]) -> Iterator[tuple[pa.Table, np.ndarray]]:
        partition, origin = source
        for table in read_blocks(partition):
            table = table if PROBLEM in table.column_names else _from_format_1(table)
            columns = {own.name: _column(table, own) for own in self.schema}
            places = table[ROW] if origin >= 0 else pa.nulls(len(table), pa.int64())
            rows = pa.table(columns | {ROW: places, _ORIGIN: pa.repeat(origin, len(table))})
            yield rows, row_keys(rows, [str(self.model.pipeline.unit)])

    def score(self, bucket: int, table: pa.Table) -> tuple[list[Any], Latest]:
        """Write the new rows' estimates. Returns the units that lack history, and the latest."""
        needed, is_new = self._new_and_needed(table)
        if not is_new.any():
            return [], []
        estimates = self.model.score(needed, self.events, self.new_units).filter(is_new)
        new = needed.filter(is_new)
        as_read = new.select(self.schema.names)
        write_partition(partition_path(self.out / SCORED_ROWS, bucket), as_read)
        placed = estimates.append_column(ROW, new[ROW]).append_column(_ORIGIN, new[_ORIGIN])
        write_partition(partition_path(self.estimates, bucket), placed)
        units = new[self.model.pipeline.unit]
        lacking = units.filter(pc.equal(estimates["problem"], LACKS_HISTORY)).unique().to_pylist()
        return lacking, self._latest(new, estimates) if self.model.life else []

    def _new_and_needed(self, table: pa.Table) -> tuple[pa.Table, Mask]:
        """Of whole units' rows, those that scoring reads, each once, and which of them are new."""
        rows = self.model.keys(table).assign(
            origin=table[_ORIGIN].to_numpy(), sound=table[PROBLEM].is_null().to_numpy()
        )
        # A row that could not be scored is new again once it is mended; one with no keys always is.
        copies = rows.groupby(["unit", "time", "sound"])["origin"]
        new = (rows.origin >= 0) & (copies.transform("min") != _SCORED)
        ranked = rows.assign(new=new).sort_values(["new", "sound", "origin"], ascending=False)
        best = ~ranked.duplicated(["unit", "time"]).sort_index()
        needed = new | (best & rows.unit.isin(rows.unit[new]) & self.model.needs_history)
        return table.filter(needed.to_numpy()), new[needed].to_numpy()

    def _latest(self, rows: pa.Table, estimates: pa.Table) -> Latest:
        keys = rows.select([self.model.pipeline.unit, self.model.pipeline.time])
        columns = keys.columns + estimates.select(self.model.estimates.names).columns
        table = pa.table(columns, ["unit", "time", *self.model.estimates.names])
        scored = table.filter(table["problem"].is_null()).sort_by("time")
        lasts = [(name, "last") for name in ("time", *OUTPUTS)]
        latest = scored.group_by("unit", use_threads=False).aggregate(lasts)
        return latest.rename_columns({f"{name}_last": name for name, _ in lasts}).to_pylist()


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
