"""What scoring must know about a model's training table. It is stored beside the model."""

from collections.abc import Iterator
from operator import add
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict
from upath import UPath

from emberfit.dataset.columns import Profile
from emberfit.dataset.partitions import numbers, read_blocks
from emberfit.dataset.spans import unit_spans
from emberfit.execution.executor import Executor
from emberfit.ingest.locations import JDBC
from emberfit.ingest.result import IngestResult
from emberfit.ingest.side_tables.plan import SidePlan
from emberfit.models.pipeline import Pipeline
from emberfit.scoring.distributions import Distribution, summarise
from emberfit.spec.data import ColumnType, Data

FILE = "card.json"

_READING = {"unit", "time", "life", "encoding", "delimiter", "quote", "skip", "header", "columns"}
_SIDE_TABLES = {"join", "logs"}
_MEANING = {"key", "decimal", "date_order", "missing", "not_missing"}


class Starts(BaseModel):
    """The time by which a unit's first row is due, if its history is whole."""

    every_unit: float | None = None
    """Where time is an age, such as a cycle number."""
    by_unit: dict[str, float] = {}
    """Where time is a calendar: each training unit's first."""

    @classmethod
    def learn(cls, executor: Executor, partitions: list[str], unit: str, time: Profile) -> Self:
        units = unit_spans(executor, partitions, unit, time.name)
        first, last = units["min"], units["max"]
        start_together = np.ptp(first) <= np.median(last - first) / 10
        if time.type in ("integer", "number") and start_together:
            return cls(every_unit=first.max())
        return cls(by_unit=first.to_dict())


class Signature(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")  # a limit may be infinite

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
    units: dict[str, str] = {}
    """The unit of measure of each column whose numbers had one."""
    starts: Starts = Starts()
    side_plan: SidePlan = SidePlan()

    @classmethod
    def learn(
        cls, executor: Executor, data: Data, ingest: IngestResult, rows: list[str], model: Pipeline
    ) -> Self:
        """`rows` are the partitions that ingest wrote."""
        profiles, unit, time = ingest.profiles, model.unit, model.time
        keys = [name for name in (unit, time) if name]
        features = {name: kind for name, kind in model.inputs.items() if name not in keys}
        stated = data.model_dump(mode="json", include=_READING | _MEANING | _SIDE_TABLES)
        side_plan = ingest.side_plan.narrowed(features)
        read = {*keys, *features, *side_plan.keys}
        beside = (own for key, own in data.locations.items() if key not in ("train", "test"))
        if data.jdbc and any(location.startswith(JDBC) for location in beside):
            stated["jdbc"] = data.jdbc.model_dump(mode="json")
        limits = model.features.encoder.limits
        ranges = {name: _range(executor, rows, profiles[name]) for name in model.inputs}
        signature = cls(
            reading=stated | ingest.settings | {"unit": unit, "time": time},
            columns=list(profiles),
            types={name: profiles[name].type for name in keys} | features,
            distributions=summarise(executor, rows, features, ingest.rows.kept, limits),
            ranges={name: own for name, own in ranges.items() if own},
            limits=limits,
            percentages={n: own for n, own in ingest.percentages.items() if n in features},
            clocks={n: own for n, own in ingest.clocks.items() if n in read},
            units={n: own for n, own in ingest.units.items() if n in features},
            side_plan=side_plan,
        )
        if unit and time and model.history != 0:
            signature.starts = Starts.learn(executor, rows, unit, profiles[time])
        return signature

    @classmethod
    def load(cls, folder: Path | UPath) -> Self:
        return cls.model_validate_json((folder / FILE).read_bytes())

    def save(self, folder: Path | UPath) -> None:
        (folder / FILE).write_text(self.model_dump_json(), encoding="utf-8")

    def range_of(self, name: str) -> tuple[float, float]:
        """Format 1 kept no ranges, but its outermost quantiles are close to them."""
        quantiles = self.distributions[name].quantiles if name in self.distributions else []
        return self.ranges.get(name) or (min(quantiles, default=0), max(quantiles, default=0))


def _range(
    executor: Executor, partitions: list[str], profile: Profile
) -> tuple[float, float] | None:
    """Without far outliers. Only a column that has some is read again."""
    if not profile.range or max(map(abs, profile.range)) < profile.limit:
        return profile.range

    def ends(partition: str) -> Iterator[list[float]]:
        for table in read_blocks(partition, [profile.name]):
            values = numbers(table[profile.name], profile.limit)
            yield [np.fmin.reduce(values), np.fmax.reduce(values)]

    found = executor.reduce(ends, add, partitions)
    return None if np.isnan(found).all() else (np.nanmin(found), np.nanmax(found))
