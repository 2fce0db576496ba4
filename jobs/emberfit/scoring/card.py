"""What scoring must know about a model's training table. It is stored beside the model."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import BaseModel

from emberfit.scoring.distributions import Distribution, summarise
from emberfit.tables import ingested
from emberfit.tables.columns import ColumnType

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from emberfit.models.pipeline import Pipeline
    from emberfit.runs.folder import Run

FILE = "card.json"

_READING = {"unit", "time", "life", "encoding", "delimiter", "quote", "skip", "header", "columns"}
_MEANING = {"decimal", "date_order", "missing", "not_missing"}


class Starts(BaseModel):
    """The time by which a unit's first row is due, if its history is whole."""

    every_unit: float | None = None
    """Where time is an age, such as a cycle number."""
    by_unit: dict[str, float] = {}
    """Where time is a calendar: each training unit's first."""

    @classmethod
    def learn(cls, frame: DataFrame, unit: str, time: str, kind: ColumnType) -> Self:
        from pyspark.sql import functions as F

        from emberfit.tables.expressions import as_number, column

        when = as_number(time, kind)
        units = frame.groupBy(column(unit).cast("string")).agg(F.min(when), F.max(when)).toArrow()
        names, first, last = (cells.to_numpy() for cells in units.columns)
        start_together = np.ptp(first) <= np.median(last - first) / 10
        if kind in ("integer", "number") and start_together:
            return cls(every_unit=first.max())
        return cls(by_unit=dict(zip(names, first.tolist(), strict=True)))


class Card(BaseModel):
    reading: dict[str, Any]
    """Keys of the `data` section that make a file mean what it meant in training."""
    columns: list[str] = []
    """All of the training table's, in order."""
    types: dict[str, ColumnType]
    """The columns that the model needs."""
    distributions: dict[str, Distribution]
    starts: Starts = Starts()

    @classmethod
    def learn(cls, run: Run, pipeline: Pipeline) -> Self:
        ingest, profiles = run.summary("ingest"), ingested.profiles(run)
        frame = ingested.read_rows(run, "train")
        keys = [name for name in (pipeline.unit, pipeline.time) if name]
        features = {name: kind for name, kind in pipeline.inputs.items() if name not in keys}
        rows = ingest["sources"]["train"]["rows"]["kept"]
        stated = run.spec.data.model_dump(mode="json", include=_READING | _MEANING)
        card = cls(
            reading=stated | ingest["settings"] | {"unit": pipeline.unit, "time": pipeline.time},
            columns=list(profiles),
            types={name: profiles[name].type for name in keys} | features,
            distributions=summarise(frame, features, rows, run.spec.seed),
        )
        if pipeline.unit and pipeline.time and pipeline.history != 0:
            kind = card.types[pipeline.time]
            card.starts = Starts.learn(frame, pipeline.unit, pipeline.time, kind)
        return card

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls.model_validate_json((folder / FILE).read_bytes())

    def save(self, folder: Path) -> None:
        (folder / FILE).write_text(self.model_dump_json(), encoding="utf-8")

    @property
    def readable_types(self) -> dict[str, ColumnType]:
        """A feature that happened to be whole in training may have a fraction now."""
        keys = (self.reading["unit"], self.reading["time"])
        return {
            name: "number" if kind == "integer" and name not in keys else kind
            for name, kind in self.types.items()
        }

    @property
    def worded(self) -> list[str]:
        """The text features in which numbers cannot be new categories, only a change of coding."""
        return [
            name
            for name, found in self.distributions.items()
            if self.types[name] == "text"
            and not any(value[-1:].isdigit() for value in found.shares)
        ]

    def numbers_for_words(self, name: str) -> str:
        example = next(iter(self.distributions[name].shares), "")
        return (
            f"column {name!r} holds numbers, but in training it held text such as {example!r}. "
            "Restore the column, or train the model again."
        )

    def missing_codes(self, name: str) -> list[str]:
        codes = self.reading.get("missing") or []
        if isinstance(codes, list):
            return codes
        return next((own for key, own in codes.items() if key.casefold() == name.casefold()), [])
