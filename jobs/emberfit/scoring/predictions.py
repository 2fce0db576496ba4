"""Writing the predictions of a scoring run, and summing them up on the way."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from heapq import nsmallest
from operator import itemgetter
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from emberfit.models.pipeline import OUTPUTS
from emberfit.scoring.model import ADDED, LACKS_HISTORY, Model, output_name
from emberfit.tables.columns import PROBLEM, ROW
from emberfit.tables.parts import part_path, part_writer

EXAMPLES = 10


@dataclass(frozen=True)
class Survey:
    rows: int = 0
    unscored: int = 0
    prediction_sum: float = 0
    width_sum: float = 0
    lacking: frozenset[Any] = frozenset()
    """The units whose earlier rows are missing."""
    problems: list[tuple[int, str]] = field(default_factory=list)
    """The first few, with their places in the input."""
    soonest: list[dict[str, Any]] = field(default_factory=list)
    """The units with the least life left at their latest row."""

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.rows + other.rows,
            self.unscored + other.unscored,
            self.prediction_sum + other.prediction_sum,
            self.width_sum + other.width_sum,
            self.lacking | other.lacking,
            nsmallest(EXAMPLES, self.problems + other.problems),
            nsmallest(EXAMPLES, self.soonest + other.soonest, itemgetter("prediction", "unit")),
        )


@dataclass(frozen=True)
class Predictions:
    """The input's own columns, then the estimates. Its methods run in the executors."""

    model: Model
    input_schema: pa.Schema
    folder: UPath

    @property
    def own(self) -> list[pa.Field]:
        return [field for field in self.input_schema if field.name != PROBLEM]

    @property
    def schema(self) -> pa.Schema:
        added = [(name, pa.string() if name == "problem" else pa.float64()) for name in ADDED]
        return pa.schema([*(own.with_name(output_name(own.name)) for own in self.own), *added])

    def write(self, number: int, scored: Iterable[tuple[pa.Table, pa.Table]]) -> Survey:
        """One file, from input rows and their estimates. A table holds its units whole."""
        found, schema, names = Survey(), self.schema, [field.name for field in self.own]
        with part_writer(part_path(self.folder, number), schema) as writer:
            for rows, estimates in scored:
                writer.write_table(pa.table(rows.select(names).columns + estimates.columns, schema))
                found += self._survey(rows, estimates)
        return found

    def _survey(self, rows: pa.Table, estimates: pa.Table) -> Survey:
        problem, unit = estimates["problem"], self.model.pipeline.unit
        places, reasons = (cells.filter(problem.is_valid()) for cells in (rows[ROW], problem))
        first = pc.sort_indices(places)[:EXAMPLES]
        lacks = pc.equal(problem, LACKS_HISTORY)
        return Survey(
            rows=len(rows),
            unscored=len(reasons),
            prediction_sum=_total(estimates["prediction"]),
            width_sum=_total(pc.subtract(estimates["upper"], estimates["lower"])),
            lacking=frozenset(rows[unit].filter(lacks).unique().to_pylist() if unit else ()),
            problems=[(places[at].as_py(), reasons[at].as_py()) for at in first.to_pylist()],
            soonest=self._latest(rows, estimates) if self.model.card.reading.get("life") else [],
        )

    def _latest(self, rows: pa.Table, estimates: pa.Table) -> list[dict[str, Any]]:
        keys = rows.select([self.model.pipeline.unit, self.model.pipeline.time])
        table = pa.table(keys.columns + estimates.columns, ["unit", "time", *ADDED])
        scored = table.filter(table["problem"].is_null()).sort_by("time")
        lasts = [(name, "last") for name in ("time", *OUTPUTS)]
        latest = scored.group_by("unit", use_threads=False).aggregate(lasts)
        return latest.rename_columns({f"{name}_last": name for name, _ in lasts}).to_pylist()


def _total(values: pa.ChunkedArray) -> float:
    return pc.sum(values, min_count=0).as_py()
