"""A registered model: the one way from a user's rows to predictions.

It says how the rows are read (`complete`, `trained`), and scores them once they are.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from emberfit.dataset.columns import LIFE, PROBLEM, folded
from emberfit.dataset.partitions import numbers
from emberfit.errors import DataError, SpecError
from emberfit.ingest.cells.masks import Mask, only
from emberfit.ingest.cells.spelling import respelt
from emberfit.ingest.cells.trained import Trained, TrainedColumn
from emberfit.ingest.lives.failures import UNIT
from emberfit.ingest.lives.life import Labeller
from emberfit.models.pipeline import OUTPUTS, Pipeline
from emberfit.scoring.explain import Explainer
from emberfit.scoring.signature import Signature
from emberfit.scoring.warnings import warnings_for
from emberfit.spec.data import Life
from emberfit.spec.load import build_spec
from emberfit.spec.scoring import ScoringSpec

LACKS_HISTORY = "its unit's earlier rows are missing"
OVERFLOWS = "a value is too large to predict from"

FOLDER = "data/emberfit"
"""Holds the fitted pipeline and the signature, inside the MLflow model."""

_UNLESS_THE_CELLS_DIFFER = ("decimal", "date_order")


@dataclass(frozen=True)
class Model:
    pipeline: Pipeline
    signature: Signature
    explainer: Explainer | None = None
    """With one, `score` also gives each column's effect."""
    threads: int = 1
    """For each call of `score`."""

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(Pipeline.load(folder), Signature.load(folder))

    def explaining(self) -> Self:
        explainer = Explainer.of(self.pipeline, self.signature, self.trained, self.threads)
        return replace(self, explainer=explainer)

    @property
    def estimates(self) -> pa.Schema:
        """What scoring adds to each row."""
        reasons = dict.fromkeys(("problem", "warning"), pa.string())
        return pa.schema(dict.fromkeys(self.pipeline.outputs, pa.float64()) | reasons)

    @property
    def outputs(self) -> pa.Schema:
        """The columns that `score` returns."""
        return pa.schema([*self.estimates, *(self.explainer.schema if self.explainer else ())])

    @property
    def is_fleet(self) -> bool:
        return bool(self.pipeline.unit and self.pipeline.time)

    @property
    def key_columns(self) -> list[str]:
        """A fleet's unit and time."""
        return [str(self.pipeline.unit), str(self.pipeline.time)]

    @property
    def urgency(self) -> str:
        """The output that ranks a fleet's units: the shortest horizon's risk, or else the life."""
        return next((name for name in self.pipeline.outputs if name not in OUTPUTS), "prediction")

    @property
    def needs_history(self) -> bool:
        return self.is_fleet and self.pipeline.history != 0

    @cached_property
    def life(self) -> Life | None:
        stated = self.signature.reading.get("life")
        return Life.model_validate(stated) if stated else None

    @property
    def failure(self) -> str | None:
        """The column that marks the end of a life, if training had one."""
        return self.life.failure if self.life and self.life.failure_marks != "unit" else None

    @property
    def inputs(self) -> list[str]:
        """The columns that the rows must bring."""
        added = set(self.signature.side_plan.columns)
        return [name for name in self.columns if name not in added]

    @property
    def columns(self) -> list[str]:
        """Those that it reads, of the rows and of the side tables."""
        signature = self.signature
        needed = [*signature.types, *signature.side_plan.keys, *signature.clocks.values()]
        return list(dict.fromkeys(needed))

    def complete(self, spec: ScoringSpec) -> ScoringSpec:
        """The spec with this model's columns, and training's settings where it states none."""
        if spec.latest and not self.is_fleet:
            raise SpecError(
                f"--latest lists a fleet's units, but {spec.model} was trained without "
                "data.unit and data.time."
            )
        stated = spec.data.model_dump(mode="json", exclude_defaults=True)
        reading = self.signature.reading
        data = {key: own for key, own in reading.items() if key not in _UNLESS_THE_CELLS_DIFFER}
        data |= stated
        for key in stated.keys() & {"life", "jdbc"}:
            data[key] = (reading.get(key) or {}) | stated[key]
        if spec.data.life and spec.data.life.events:
            data["life"]["all_failed"] = False  # which spoke of the training rows alone
        for key in ("join", "logs"):
            if len(data.get(key, [])) != len(trained := reading.get(key, [])):
                raise SpecError(
                    f"data.{key}: {spec.model} was trained with {len(trained)} such table(s). Name "
                    f"one in place of each, in the same order: {', '.join(trained) or 'none'}."
                )
        for key in ("missing", "not_missing"):
            if isinstance(codes := data.get(key), dict):  # those of unused columns may be gone
                needed = set(map(folded, self.columns))
                data[key] = {name: own for name, own in codes.items() if folded(name) in needed}
        # Ingest reads data.test whole, so the rows before a window are at hand there.
        before_window = spec.data.train if spec.data.window else None
        data["test"] = (spec.history or before_window) if self.needs_history else None
        values: dict[str, Any] = {"inputs": self.inputs, "data": data}
        return build_spec(ScoringSpec, spec.model_dump(mode="json") | values, spec.name)

    @cached_property
    def trained(self) -> Trained:
        signature, columns = self.signature, {}
        for name, kind in signature.types.items():
            found = signature.distributions.get(name)
            words = list(found.shares) if found and kind == "text" else []
            columns[name] = TrainedColumn(
                kind,
                is_code=name in self.pipeline.features.encoder.categories,
                word=words[0] if words and not any(w[-1:].isdigit() for w in words) else None,
                percent=signature.percentages.get(name),
                quantiles=found.quantiles if found else (),
                range=signature.range_of(name),
                clock=signature.clocks.get(name),
                unit=signature.units.get(name),
            )
        for name, kind in signature.side_plan.keys.items():
            key = TrainedColumn(kind, is_code=True, clock=signature.clocks.get(name))
            columns.setdefault(name, key)
        decimal, date_order = map(signature.reading.get, _UNLESS_THE_CELLS_DIFFER)
        return Trained(columns, decimal, date_order, signature.side_plan)

    def score(
        self,
        table: pa.Table,
        events: pa.Table | None = None,
        new_units: bool | Mask = False,
        wanted: Mask | None = None,
    ) -> pa.Table:
        """The estimates for the wanted rows of a typed table, which has whole units in any order.

        A row with a problem gets no estimate and, as in training, is no part of a history. It may
        still be the one at which a life ends. `new_units` marks rows that cannot lack history.
        """
        wanted = np.ones(len(table), bool) if wanted is None else wanted
        sound, lacking = table[PROBLEM].is_null().to_numpy(), np.zeros(len(table), bool)
        estimates = np.full((len(self.pipeline.outputs), wanted.sum()), np.nan)
        effects = np.full((len(self.outputs) - len(self.estimates), wanted.sum()), np.nan)
        if (scored := sound[wanted]).any():
            lacks_lives = self.needs_history and LIFE not in table.column_names
            rows = self.with_lives(table, events) if lacks_lives else table
            rows, own = rows if sound.all() else rows.filter(sound), wanted[sound]
            with np.errstate(over="ignore", invalid="ignore"):
                estimates[:, scored] = self.pipeline.estimates(rows, self.threads, own)
                if self.explainer:
                    effects[:, scored] = self.explainer.effects(rows, estimates[0, scored], own)
            if self.needs_history and not np.all(new_units):
                lacking[sound] = self._lacks_history(rows)
        lacking = (lacking & np.logical_not(new_units))[wanted]
        table = table if wanted.all() else table.filter(wanted)
        problems = table[PROBLEM].combine_chunks()
        is_finite = np.logical_and.reduce(np.isfinite(estimates))
        overflows = pc.if_else(is_finite, pa.nulls(len(table)), OVERFLOWS)
        problems = pc.coalesce(problems, self._exposure_problems(table), overflows)
        warnings = warnings_for(table, self.pipeline.features.encoder, self.signature)
        columns = [pa.array(values, mask=~is_finite) for values in estimates]
        reasons = [pc.if_else(lacking, LACKS_HISTORY, problems), only(warnings, is_finite)]
        explained = [pa.array(values, mask=~is_finite) for values in effects]
        return pa.table(columns + reasons + explained, self.outputs)

    def keys(self, rows: pa.Table) -> pd.DataFrame:
        """Each row's unit as text and its time as a number."""
        units = rows[str(self.pipeline.unit)].cast(pa.string()).to_numpy()
        return pd.DataFrame({"unit": units, "time": numbers(rows[str(self.pipeline.time)])})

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

    def _exposure_problems(self, table: pa.Table) -> pa.Array:
        if not (name := self.pipeline.exposure):
            return pa.nulls(len(table), pa.string())
        exposure = numbers(table[name])
        faults = {"missing": np.isnan(exposure), "negative": exposure < 0}
        reasons = (f"{name}: the exposure is {fault}" for fault in faults)
        return pc.case_when(pc.make_struct(*faults.values()), *reasons)

    def with_lives(self, table: pa.Table, events: pa.Table | None) -> pa.Table:
        """With the units as training and the events spell them, and their lives numbered."""
        unit, time = str(self.pipeline.unit), str(self.pipeline.time)
        failed = [] if events is None else events[UNIT].unique().to_pylist()
        spelt = respelt(table[unit], [*self.signature.starts.by_unit, *failed])
        table = table.drop_columns(unit).append_column(unit, spelt)
        lives = np.zeros(len(table), np.int64)
        if not (self.life and (self.failure or failed)):
            return table.append_column(LIFE, pa.array(lives))
        if events is not None:
            known = respelt(events[UNIT], list(self.signature.starts.by_unit))
            events = events.drop_columns(UNIT).append_column(UNIT, known)
        order = self.keys(table).dropna().sort_values(["unit", "time"]).index.to_numpy()
        labeller = Labeller("The input", self.life, unit, time, events=events)
        lives[order] = labeller.lives(table.take(order))
        return table.append_column(LIFE, pa.array(lives))

    def _lacks_history(self, rows: pa.Table) -> np.ndarray:
        keys = self.keys(rows).assign(life=rows[LIFE].to_numpy())
        units, starts = keys.groupby("unit"), self.signature.starts
        due = keys["unit"].map(starts.by_unit) if starts.every_unit is None else starts.every_unit
        starts_late = units["time"].transform("min") > due
        in_first_life = keys["life"] == units["life"].transform("min")
        too_few_before = units["time"].rank() - 1 < (self.pipeline.history or np.inf)
        return (starts_late & in_first_life & too_few_before).to_numpy()
