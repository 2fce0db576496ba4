"""Held-out predictions of each family's best setting, and the choices that are made on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from emberfit.dataset.plan import SERIES
from emberfit.features.dataset import Batch
from emberfit.models.blend import Bounds, choose_weights
from emberfit.models.cross_validation import CrossValidation
from emberfit.models.intervals import Intervals
from emberfit.models.regressor import Regressor

MAX_ROWS = 200_000
"""How many held-out rows the driver gets."""
GROUPS = 5


@dataclass(frozen=True)
class Holdout:
    group: np.ndarray
    """Divides the rows for cross-fitting, and keeps each life or period whole."""
    label: np.ndarray
    predictions: np.ndarray
    """Rows × families."""
    bounds: Bounds

    @classmethod
    def collect(cls, cv: CrossValidation, models: Mapping[str, Sequence[Regressor]]) -> Self:
        data, share = cv.data.thinned([own for fold in cv.folds for own in fold.holdout], MAX_ROWS)
        # Rows of one period share its surprises, so they say little of the next period's.
        by_period = data.plan.by == "time" and len(cv.folds) > 1

        def predicted(at: int, batch: Batch) -> list[np.ndarray]:
            guesses = [batch.predictions(by_fold[at].predict) for by_fold in models.values()]
            group = np.full(len(batch.label), at) if by_period else _group(batch)
            return [np.column_stack([group, batch.label, *guesses])[batch.sampled(share)]]

        rows, bounds = np.concatenate(cv.sum_held_out(data, predicted)), Bounds.of(cv.spec)
        return cls(rows[:, 0], rows[:, 1], bounds.clip(rows[:, 2:]), bounds)

    def choose(self, blend: bool, level: float) -> tuple[np.ndarray, Intervals]:
        """The families' weights, and intervals for their weighted mean."""
        weights = choose_weights(self.predictions - self.label[:, None], blend)
        prediction = self.predictions @ weights
        return weights, Intervals.calibrate(prediction, self.label, self.group, level, self.bounds)

    def cross_validate(self, blend: bool, level: float, scale: float) -> dict[str, float]:
        """Judge `choose` itself: each group's weights and intervals come from the other groups."""
        prediction, lower, upper = np.empty((3, len(self.label)))
        for held in (self.group == group for group in np.unique(self.group)):
            weights, intervals = (self if held.all() else self._where(~held)).choose(blend, level)
            prediction[held] = self.predictions[held] @ weights
            lower[held], upper[held] = intervals.around(prediction[held])
        return {
            "rows": len(self.label),
            "rmse": scale * float(np.sqrt(np.mean((prediction - self.label) ** 2))),
            "mae": scale * float(np.mean(np.abs(prediction - self.label))),
            "coverage": float(np.mean((lower <= self.label) & (self.label <= upper))),
            "width": scale * float(np.mean(upper - lower)),
        }

    def family_rmse(self) -> np.ndarray:
        return np.sqrt(np.mean((self.predictions - self.label[:, None]) ** 2, axis=0))

    def _where(self, rows: np.ndarray) -> Self:
        return type(self)(self.group[rows], self.label[rows], self.predictions[rows], self.bounds)


def _group(batch: Batch) -> np.ndarray:
    if SERIES in batch.table.schema.names:
        return batch.table[SERIES].to_numpy()[batch.wanted] % GROUPS
    return np.arange(len(batch.label)) * GROUPS // len(batch.label)
