"""The fitted pipeline: one function, Arrow table in, Arrow table out, with no need of Spark."""

from pathlib import Path
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from upath import UPath

from emberfit.dataset.columns import LIFE
from emberfit.dataset.partitions import numbers
from emberfit.dataset.plan import SERIES
from emberfit.errors import DataError
from emberfit.execution.local import in_threads
from emberfit.features.frame import Frame
from emberfit.features.periods import Periods
from emberfit.features.stored import Stored
from emberfit.features.transform import Features
from emberfit.models.blend import Blend
from emberfit.models.cross_validation import CrossValidation
from emberfit.models.intercept_correction import InterceptCorrection
from emberfit.models.intervals import Intervals
from emberfit.spec.data import ColumnType, Life
from emberfit.spec.families import Loss

FILE = "pipeline.json"
OUTPUTS = ("prediction", "lower", "upper")
_WANTED = "__wanted"

Types = dict[str, ColumnType]


class Pipeline(Stored):
    format: Literal[1, 2] = 2
    inputs: Types
    """The columns that `predict` reads."""
    target: str
    unit: str | None
    time: str | None
    key_columns: Types
    """Those whose hash tells whether a row was among the training rows."""
    features: Features
    blend: Blend
    intervals: Intervals
    label_scale: float = 1
    loss: Loss = "squared"
    exposure: str | None = None
    """The column that the blend's rate is multiplied by."""
    correction: InterceptCorrection | None = None

    @classmethod
    def of(cls, cv: CrossValidation, blend: Blend, intervals: Intervals, keys: Types) -> Self:
        unit, time, features = cv.spec.data.unit, cv.spec.data.time, cv.data.features
        ordering = [unit, time] if features.history != 0 else []
        target = cv.data.target
        inputs = {name: keys[name] for name in [*ordering, *features.encoder.columns] if name}
        if target.exposure:
            inputs[target.exposure] = "number"
        return cls(
            inputs=inputs,
            target=cv.spec.target,
            unit=unit,
            time=time,
            key_columns=keys,
            features=features,
            blend=blend,
            intervals=intervals,
            label_scale=target.scale,
            loss="survival" if features.step(Periods) else target.loss,
            exposure=target.exposure,
        )

    def save(self, folder: Path | UPath) -> None:
        super().save(folder / FILE)

    @classmethod
    def load(cls, folder: str | Path | UPath) -> Self:
        return super().load(UPath(folder) / FILE)

    @property
    def history(self) -> int | None:
        """How many earlier rows of its life a row's features need; None for all of them."""
        return self.features.history

    @property
    def outputs(self) -> list[str]:
        periods = self.features.step(Periods)
        return [*OUTPUTS, *Life(horizons=periods.horizons if periods else []).risks]

    @property
    def memory(self) -> tuple[int, int] | None:
        """As the features'. None if a row's estimates depend on its whole life."""
        return None if self.blend.reads_lives else self.features.memory

    def predict(
        self, table: pa.Table, threads: int = 1, wanted: np.ndarray | None = None
    ) -> pa.Table:
        """The outputs for each row, or each that the mask wants, in the rows' order.

        With units, pass whole histories, in any order. A `__life` column tells lives apart.
        """
        return pa.table(list(self.estimates(table, threads, wanted)), names=self.outputs)

    def estimates(
        self, table: pa.Table, threads: int = 1, wanted: np.ndarray | None = None
    ) -> np.ndarray:
        """As `predict`, as outputs × rows."""
        present = set(table.column_names)
        if absent := [name for name in self.inputs if name not in present]:
            raise DataError(f"The model needs the missing columns {', '.join(map(repr, absent))}.")
        wanted = np.ones(len(table), bool) if wanted is None else wanted
        order, arranged = self._arranged(table)
        chunks = self.features.chunks(arranged.append_column(_WANTED, pa.array(wanted[order])))
        found = in_threads(self._estimates, list(chunks), threads)
        estimates = np.empty((len(self.outputs), len(table)))
        estimates[:, order[wanted[order]]] = np.hstack([estimates[:, :0], *found])
        return estimates[:, wanted]

    def _estimates(self, chunk: pa.Table) -> np.ndarray:
        wanted = chunk[_WANTED].to_numpy()
        if not wanted.any():
            return np.empty((len(self.outputs), 0))
        frame = self.features.apply(chunk)
        if wanted.all() or self.blend.reads_lives:
            return self._of_frame(frame, chunk)[:, wanted]
        return self._of_frame(frame.take(wanted), chunk.filter(wanted))

    def _of_frame(self, frame: Frame, rows: pa.Table) -> np.ndarray:
        if periods := self.features.step(Periods):
            return periods.estimates(
                periods.survival(frame, self.blend.predict), self.intervals.level
            )
        prediction = self.blend.predict(frame)
        if self.correction:
            corrected = self.correction.apply(prediction, numbers(rows[self.correction.time]))
            prediction = self.blend.bounds.clip(corrected)
        if self.exposure:
            exposure = numbers(rows[self.exposure])
            prediction *= np.where(exposure >= 0, exposure, np.nan)
        return self.label_scale * np.array([prediction, *self.intervals.around(prediction)])

    def _arranged(self, table: pa.Table) -> tuple[np.ndarray, pa.Table]:
        """Each life's rows together and in time order."""
        inputs = table.select(list(self.inputs))
        if self.history == 0:
            return np.arange(len(table)), inputs
        series = table[SERIES].to_numpy() if SERIES in table.schema.names else self._series(table)
        inputs = inputs.append_column(SERIES, pa.array(series))
        keys = pa.table({"series": series, "time": table[self.time]})
        order = pc.sort_indices(keys, [("series", "ascending"), ("time", "ascending")]).to_numpy()
        return order, inputs.take(order)

    def _series(self, table: pa.Table) -> np.ndarray:
        units = pc.rank(table[self.unit].cast(pa.string()), tiebreaker="dense").to_numpy()
        lives = table[LIFE].fill_null(0).to_numpy() if LIFE in table.schema.names else 0
        return (units.astype(np.int64) << 32) + lives
