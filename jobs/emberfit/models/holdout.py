"""Held-out predictions of each family's best setting, and the choices that are made on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from emberfit.dataset.plan import SERIES
from emberfit.execution.local import in_threads
from emberfit.features.dataset import Batch
from emberfit.features.hazards import Hazards
from emberfit.features.target import Target, Truth
from emberfit.models.blend import choose_weights
from emberfit.models.cross_validation import CrossValidation
from emberfit.models.intervals import Intervals
from emberfit.models.objectives import OBJECTIVES, Objective
from emberfit.models.regressor import Regressor

MAX_ROWS = 200_000
"""How many held-out rows the driver gets."""
GROUPS = 5
LEAST_GAIN, LEAST_GAIN_IF_LARGE, LARGE = 0.002, 0.01, 100_000
"""What a member must add to a blend to be worth its time, as a share of the loss or of what the
best family gains on the baseline, whichever is less. From LARGE rows on, time costs more."""

Choice = tuple[np.ndarray, Intervals]


@dataclass(frozen=True)
class Holdout:
    target: Target
    group: np.ndarray
    """Divides the rows for cross-fitting, and keeps each life or period whole."""
    truth: Truth
    rates: np.ndarray
    """Families × rows."""
    least_gain: float
    units: float
    """How many there are, if whole ones were held out."""

    @classmethod
    def collect(cls, cv: CrossValidation, models: Mapping[str, Sequence[Regressor]]) -> Self:
        data, share = cv.data.thinned([own for fold in cv.folds for own in fold.holdout], MAX_ROWS)
        # Rows of one period share its surprises, so they say little of the next period's.
        by_fold = data.plan.by != "row" and len(cv.folds) > 1

        def predicted(at: int, batch: Batch) -> list[tuple[np.ndarray, Truth, np.ndarray, int]]:
            rates = np.array([batch.predictions(own[at].predict) for own in models.values()])
            group = np.full(len(batch.label), at) if by_fold else _group(batch)
            rows = batch.sampled(share)
            return [(group[rows], batch.truth[rows], rates[:, rows], _lives(batch))]

        groups, truths, rates, lives = zip(*cv.sum_held_out(data, predicted), strict=True)
        return cls(
            target=data.target,
            group=np.concatenate(groups),
            truth=Truth.concatenate(truths),
            rates=data.target.bounds.clip(np.hstack(rates)),
            least_gain=_least_gain(cv),
            units=sum(lives) if data.plan.by == "unit" else np.inf,
        )

    @property
    def objective(self) -> Objective:
        return OBJECTIVES[self.target.loss]

    def choose(self, level: float) -> Choice:
        """The families' weights, and intervals for their weighted mean."""
        weights = self._weights()
        # A unit's rows err together, so conformal prediction's allowance is for the units' number.
        aim = min(level * (1 + 1 / self.units), (1 + level) / 2)
        intervals = self.objective.intervals(self._blended(weights), self.truth, self.group, aim)
        return weights, intervals.model_copy(update={"bounds": self.target.bounds, "level": level})

    def choose_for_groups(self, level: float, threads: int) -> dict[int, Choice]:
        """Each group's weights and intervals, from the other groups."""

        def without(group: int) -> Choice:
            others = self.group != group
            return (self._where(others) if others.any() else self).choose(level)

        groups = np.unique(self.group).tolist()
        return dict(zip(groups, in_threads(without, groups, threads), strict=True))

    def cross_validate(self, choices: Mapping[int, Choice]) -> dict[str, float]:
        """Judge `choose` itself, by what `choose_for_groups` gives."""
        actual, scale = self.truth.actual, self.target.scale
        prediction, lower, upper = np.empty((3, len(actual)))
        for group, (weights, intervals) in choices.items():
            held = self.group == group
            prediction[held] = self._blended(weights)[held]
            lower[held], upper[held] = intervals.around(prediction[held])
        loss = self._mean(self.objective.loss(actual, prediction))
        errors = {
            "rows": len(actual),
            "rmse": scale * self._mean((prediction - actual) ** 2) ** 0.5,
            "mae": scale * self._mean(np.abs(prediction - actual)),
            self.objective.metric: self.objective.score(loss, scale),
            **self._gain(prediction),
        }
        if self.objective.is_probability:
            return errors
        covered = self._mean((lower <= actual) & (actual <= upper))
        return errors | {"coverage": covered, "width": scale * self._mean(upper - lower)}

    def family_rmse(self) -> list[float]:
        errors = self.rates * self.truth.exposure - self.truth.actual
        return [self.target.scale * self._mean(own**2) ** 0.5 for own in errors]

    def _weights(self) -> np.ndarray:
        @cache
        def loss_at(*weights: float) -> float:
            return self._loss(self._blended(np.array(weights)))

        alone = np.eye(len(self.rates))
        single = min(alone, key=lambda weights: loss_at(*weights))
        if self.least_gain == np.inf:
            return single
        baseline = self._loss(self._baseline())
        at_stake = min(loss_at(*single), abs(baseline - loss_at(*single)))
        return choose_weights(lambda own: loss_at(*own), len(alone), self.least_gain * at_stake)

    def _gain(self, prediction: np.ndarray) -> dict[str, float]:
        """The share of the baseline's metric that it saves, and what share would be clear."""
        objective, truth = self.objective, self.truth
        ours, theirs = (
            truth.weight * objective.loss(truth.actual, own)
            for own in (prediction, self._baseline())
        )
        if not theirs.any():
            return {"gain": 0, "margin": objective.margin(np.inf)}
        gains = (theirs - ours) / theirs.sum()
        # Rows of one unit or period err together, so groups may vary more than rows suggest.
        by_group = np.bincount(np.unique(self.group, return_inverse=True)[1], gains - gains.mean())
        noise = max(gains.std() * len(gains) ** 0.5, np.linalg.norm(by_group))
        left = objective.score(ours.sum() / theirs.sum(), 1)
        return {"gain": 1 - left, "margin": objective.margin(float(noise))}

    def _baseline(self) -> np.ndarray:
        label, weight = self.truth.label, self.truth.label_weight
        mean = np.average(label, weights=weight)
        best = self.objective.baseline(mean, lambda: np.column_stack([label, weight]))
        return best * self.truth.exposure

    def _blended(self, weights: np.ndarray) -> np.ndarray:
        return weights @ self.rates * self.truth.exposure

    def _loss(self, prediction: np.ndarray) -> float:
        return self._mean(self.objective.loss(self.truth.actual, prediction))

    def _mean(self, values: np.ndarray) -> float:
        return float(self.truth.weight @ values / self.truth.weight.sum())

    def _where(self, rows: np.ndarray) -> Self:
        own = self.group[rows], self.truth[rows], self.rates[:, rows]
        return replace(self, group=own[0], truth=own[1], rates=own[2])


def _least_gain(cv: CrossValidation) -> float:
    if not cv.spec.train.blend:
        return np.inf
    gain = LEAST_GAIN if cv.training_rows < LARGE else LEAST_GAIN_IF_LARGE
    if isinstance(cv.data, Hazards):  # whose evidence is the failures, however many the rows
        return max(gain, 0.5 / max(cv.data.survival.failures, 1) ** 0.5)
    return gain


def _lives(batch: Batch) -> int:
    has_units = SERIES in batch.table.schema.names
    return len(np.unique(batch.table[SERIES].to_numpy()[batch.wanted])) if has_units else 0


def _group(batch: Batch) -> np.ndarray:
    if SERIES in batch.table.schema.names:
        return batch.table[SERIES].to_numpy()[batch.wanted] % GROUPS
    return np.arange(len(batch.label)) * GROUPS // len(batch.label)
