"""What scoring must know about a model's training table. It is stored beside the model."""

from __future__ import annotations

from collections.abc import Iterator
from operator import add
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import BaseModel

from emberfit.engine.tasks import flat_map_reduce
from emberfit.scoring.distributions import Distribution, summarise
from emberfit.spec.data import ColumnType
from emberfit.tables import ingested
from emberfit.tables.columns import Profile
from emberfit.tables.parts import numbers, read_blocks

if TYPE_CHECKING:
    from emberfit.models.pipeline import Pipeline
    from emberfit.runs.folder import Run

FILE = "card.json"

_READING = {"unit", "time", "life", "encoding", "delimiter", "quote", "skip", "header", "columns"}
_MEANING = {"decimal", "date_order", "missing", "not_missing"}


def unit_and_time(rows: pa.Table, unit: str, time: str) -> pd.DataFrame:
    """Each row's unit as text and its time as a number."""
    return pd.DataFrame(
        {"unit": rows[unit].cast(pa.string()).to_numpy(), "time": numbers(rows[time])}
    )


class Starts(BaseModel):
    """The time by which a unit's first row is due, if its history is whole."""

    every_unit: float | None = None
    """Where time is an age, such as a cycle number."""
    by_unit: dict[str, float] = {}
    """Where time is a calendar: each training unit's first."""

    @classmethod
    def learn(cls, run: Run, unit: str, time: str, kind: ColumnType) -> Self:
        def spans(part: str) -> Iterator[pd.DataFrame]:
            for table in read_blocks(part, [unit, time]):
                keys = unit_and_time(table, unit, time)
                yield keys.groupby("unit")["time"].agg(["min", "max"])

        def merge(*both: pd.DataFrame) -> pd.DataFrame:
            return pd.concat(both).groupby(level=0).agg({"min": "min", "max": "max"})

        spark = run.spark_for(2 * ingested.row_count(run))
        units = flat_map_reduce(spark, spans, merge, ingested.parts(run))
        first, last = units["min"], units["max"]
        start_together = np.ptp(first) <= np.median(last - first) / 10
        if kind in ("integer", "number") and start_together:
            return cls(every_unit=first.max())
        return cls(by_unit=first.to_dict())


class Card(BaseModel):
    reading: dict[str, Any]
    """Keys of the `data` section that make a file mean what it meant in training."""
    columns: list[str] = []
    """All of the training table's, in order."""
    types: dict[str, ColumnType]
    """The columns that the model needs."""
    distributions: dict[str, Distribution]
    ranges: dict[str, tuple[float, float]] = {}
    limits: dict[str, float] = {}
    """As the encoder's. Ranges and distributions leave out the values past them."""
    percentages: dict[str, bool] = {}
    """Whether each column of numbers had percent signs."""
    clocks: dict[str, str] = {}
    """For a column of days, the column that holds their times of day."""
    starts: Starts = Starts()

    @classmethod
    def learn(cls, run: Run, pipeline: Pipeline) -> Self:
        ingest, profiles = run.summary("ingest"), ingested.profiles(run)
        keys = [name for name in (pipeline.unit, pipeline.time) if name]
        features = {name: kind for name, kind in pipeline.inputs.items() if name not in keys}
        stated = run.spec.data.model_dump(mode="json", include=_READING | _MEANING)
        if run.spec.data.jdbc and run.spec.data.jdbc.events_table:
            stated["jdbc"] = run.spec.data.jdbc.model_dump(mode="json")
        limits, rows = pipeline.features.encoder.limits, ingested.row_count(run)
        card = cls(
            reading=stated | ingest["settings"] | {"unit": pipeline.unit, "time": pipeline.time},
            columns=list(profiles),
            types={name: profiles[name].type for name in keys} | features,
            distributions=summarise(run, ingested.parts(run), features, rows, limits),
            ranges={name: own for name in pipeline.inputs if (own := _range(run, profiles[name]))},
            limits=limits,
            percentages={n: own for n, own in ingest["percentages"].items() if n in features},
            clocks={n: own for n, own in ingest["clocks"].items() if n in (*keys, *features)},
        )
        if pipeline.unit and pipeline.time and pipeline.history != 0:
            kind = card.types[pipeline.time]
            card.starts = Starts.learn(run, pipeline.unit, pipeline.time, kind)
        return card

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.model_validate_json((folder / FILE).read_bytes())

    def save(self, folder: Path) -> None:
        (folder / FILE).write_text(self.model_dump_json(), encoding="utf-8")

    def range_of(self, name: str) -> tuple[float, float]:
        """Format 1 kept no ranges, but its outermost quantiles are close to them."""
        quantiles = self.distributions[name].quantiles if name in self.distributions else []
        return self.ranges.get(name) or (min(quantiles, default=0), max(quantiles, default=0))


def _range(run: Run, profile: Profile) -> tuple[float, float] | None:
    """Without far outliers. Only a column that has some is read again."""
    if not profile.range or max(map(abs, profile.range)) < profile.limit:
        return profile.range

    def ends(part: str) -> Iterator[list[float]]:
        for table in read_blocks(part, [profile.name]):
            values = numbers(table[profile.name], profile.limit)
            yield [np.fmin.reduce(values), np.fmax.reduce(values)]

    found = flat_map_reduce(run.spark_for(ingested.row_count(run)), ends, add, ingested.parts(run))
    return None if np.isnan(found).all() else (np.nanmin(found), np.nanmax(found))
