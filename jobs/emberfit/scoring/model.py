"""A registered model as one function on Arrow tables. Spark tasks and MLflow both call it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from emberfit.errors import DataError
from emberfit.models.pipeline import OUTPUTS, Pipeline
from emberfit.scoring.card import Card, unit_and_time
from emberfit.tables.columns import LIFE, PROBLEM

ADDED = (*OUTPUTS, "problem")
LACKS_HISTORY = "its unit's earlier rows are missing"

FOLDER = "emberfit"
"""Holds the fitted pipeline and the card, inside the MLflow model."""


@dataclass(frozen=True)
class Model:
    pipeline: Pipeline
    card: Card

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(Pipeline.load(folder), Card.load(folder))

    @classmethod
    def from_mlflow(cls, folder: Path) -> Self:
        return cls.load(folder / "data" / FOLDER)

    @property
    def is_fleet(self) -> bool:
        return bool(self.pipeline.unit and self.pipeline.time)

    @property
    def needs_history(self) -> bool:
        return self.is_fleet and self.pipeline.history != 0

    @property
    def failure(self) -> str | None:
        """The column that marks the end of a life, if training had one."""
        life = self.card.reading.get("life") or {}
        return None if life.get("failure_marks") == "unit" else life.get("failure")

    def score(self, table: pa.Table, new_units: bool = False) -> pa.Table:
        """The estimates and `problem` for each row. A table holds its units' rows whole.

        A row with a problem gets no estimate and, as in training, is no part of a history.
        """
        problems = _column_or(table, PROBLEM, pa.scalar(None, pa.string()))
        sound, lacking = np.flatnonzero(problems.is_null()), np.zeros(len(table), bool)
        estimates = np.full((len(OUTPUTS), table.num_rows), np.nan)
        if len(sound):
            rows = self._with_lives(table if len(sound) == len(table) else table.take(sound))
            predicted = self.pipeline.predict(rows)
            estimates[:, sound] = [predicted[name].to_numpy() for name in OUTPUTS]
            if self.needs_history and not new_units:
                lacking[sound] = self._lacks_history(rows)
        columns = [pa.array(values, from_pandas=True) for values in estimates]
        return pa.table([*columns, pc.if_else(lacking, LACKS_HISTORY, problems)], ADDED)

    def keys(self, rows: pa.Table) -> pd.DataFrame:
        assert self.pipeline.unit
        assert self.pipeline.time
        return unit_and_time(rows, self.pipeline.unit, self.pipeline.time)

    def missing_history(self, units: int, example: object) -> DataError:
        history = self.pipeline.history
        needed = f"the {history:,} rows before it" if history else "all earlier rows"
        others = f" and of {units - 1:,} more" if units > 1 else ""
        return DataError(
            f"The input lacks history: a row's features need {needed} of its unit, but the first "
            f"rows of {self.pipeline.unit} {example}{others} are missing. "
            "Include the earlier rows, or give them with --history (`history` in a spec). "
            "If these units' lives do start there, pass --new-units (`new_units: true`)."
        )

    def _with_lives(self, rows: pa.Table) -> pa.Table:
        """Number the lives here, where history and new rows are together."""
        if self.failure not in rows.column_names:
            return rows
        keys = self.keys(rows).assign(failed=rows[self.failure].fill_null(False).to_numpy())
        failures = keys.sort_values("time").groupby("unit")["failed"].cumsum().sort_index()
        lives = pa.array(failures - keys["failed"], pa.int64())
        return rows.drop_columns([LIFE] * (LIFE in rows.column_names)).append_column(LIFE, lives)

    def _lacks_history(self, rows: pa.Table) -> np.ndarray:
        keys = self.keys(rows).assign(life=_column_or(rows, LIFE, 0).to_numpy())
        units, starts = keys.groupby("unit"), self.card.starts
        due = keys["unit"].map(starts.by_unit) if starts.every_unit is None else starts.every_unit
        starts_late = units["time"].transform("min") > due
        in_first_life = keys["life"] == units["life"].transform("min")
        too_few_before = units["time"].rank() - 1 < (self.pipeline.history or np.inf)
        return (starts_late & in_first_life & too_few_before).to_numpy()


def output_name(name: str) -> str:
    """An input column's name among the predictions, where some names are taken."""
    return f"input_{name}" if name.casefold() in ADDED else name


def _column_or(table: pa.Table, name: str, default: object) -> pa.Array | pa.ChunkedArray:
    return table[name] if name in table.column_names else pa.repeat(default, len(table))
