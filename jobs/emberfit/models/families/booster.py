"""Boosting one fold in one task, round by round."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from time import monotonic
from typing import Any

import lightgbm
import numpy as np

from emberfit.execution.local import stop_if_cancelled
from emberfit.features.dataset import Batch
from emberfit.models.additive import Additive
from emberfit.models.boosted import Boosted
from emberfit.models.cross_validation import Params
from emberfit.models.families.additive import AdditiveLearner
from emberfit.models.families.binned import BinnedHoldout, Binner, LabelledRows, Rows
from emberfit.models.learner import Fit, Learner

PATIENCE = 50
"""Rounds without a better holdout loss before a fold stops."""
BIN_ROWS, BIN_VALUES, FEWEST_BIN_ROWS = 200_000, 6_000_000, 10_000
"""The sample that bins are chosen from. It is held as doubles, so a wide one has fewer rows."""

_FIXED = {
    "deterministic": True,  # whatever the number of threads
    "force_col_wise": True,
    "feature_pre_filter": False,  # lets trials differ in min_data_in_leaf
    "pre_partition": True,  # in a gang, each task is given only its own rows
    "bagging_freq": 1,
    "min_data_per_group": 10,
    "metric": "None",
    "verbosity": -1,
}
_OURS = ("rounds", "start")


@dataclass(frozen=True)
class BinnedFold:
    train: lightgbm.Dataset
    holdouts: list[BinnedHoldout]
    """The first decides when to stop."""
    start: Additive | None


class Booster(Learner):
    def learn(self, params: Params, deadline: float) -> Fit:
        fold = self._started if params.get("start") else self.binned
        booster = lightgbm.Booster(self.settings(params), fold.train)
        sums = self.boost(booster, fold, params["rounds"], lambda _: monotonic() > deadline)
        return Fit(model=self.model(booster, fold.start), sums=sums[0] if sums else np.empty(0))

    def boost(
        self,
        booster: lightgbm.Booster,
        fold: BinnedFold,
        rounds: int,
        is_late: Callable[[int], bool],
    ) -> list[np.ndarray]:
        """Each holdout's sums after each round. `is_late` is told how many rounds are done."""
        for at, holdout in enumerate(fold.holdouts):
            booster.add_valid(holdout.dataset, f"holdout {at}")
        sums, best = np.zeros((len(fold.holdouts), rounds, 3)), 0
        for at in range(rounds):
            stop_if_cancelled()
            is_finished = booster.update()
            if fold.holdouts:
                sums[:, at] = list(map(self._sums, fold.holdouts, _holdout_means(booster)))
            if not fold.holdouts or sums[0, at, 1] < sums[0, best, 1]:
                best = at
            if is_finished or at - best >= PATIENCE or is_late(at + 1):
                break
        return list(sums[:, : at + 1])

    def settings(self, params: Params) -> Params:
        own = {key: value for key, value in params.items() if key not in _OURS}
        return self._shared | self.objective.lightgbm | own

    def model(self, booster: lightgbm.Booster, start: Additive | None) -> Boosted:
        return Boosted(
            selector=self.selector,
            text=booster.model_to_string(),
            rounds=booster.current_iteration(),
            start=start,
            importance=self.named(booster.feature_importance("gain")),
            **dict(self.response),
        )

    def rows_to_bin(self) -> tuple[Rows, list[Rows]]:
        """Those to train on, and those to hold out."""
        fold = self.fold
        return self._all(fold.train), [self._all(fold.holdout)] if fold.holdout else []

    def block(self, batch: Batch) -> LabelledRows:
        return LabelledRows(self.selector.with_codes(batch.frame)[batch.wanted], batch.truth)

    def sample(self, segments: list[int], limit: int) -> Iterator[LabelledRows]:
        """About so many rows. Every task that asks gets the same."""
        data, share = self.data.thinned(segments, limit)
        blocks = (self.block(batch)[batch.sampled(share)] for batch in data.batches(segments))
        return filter(len, blocks)

    @cached_property
    def binned(self) -> BinnedFold:
        return self._bin(None)

    @cached_property
    def _started(self) -> BinnedFold:
        shared = {own.name: getattr(self, own.name) for own in fields(Learner)}
        return self._bin(AdditiveLearner(**shared).model())

    def _bin(self, start: Additive | None) -> BinnedFold:
        binner = Binner(self, self._bins(), start)
        train, holdouts = self.rows_to_bin()
        return BinnedFold(binner.training(train), list(map(binner.holdout, holdouts)), start)

    def _bins(self) -> lightgbm.Dataset:
        """A sample of the training rows, whose bins all rows take."""
        numbers, categories = len(self.selector.names), len(self.selector.categories)
        limit = int(np.clip(BIN_VALUES // (numbers + categories), FEWEST_BIN_ROWS, BIN_ROWS))
        parts = [np.ascontiguousarray(own.values) for own in self.sample(self.fold.train, limit)]
        labels, codes = np.zeros(sum(map(len, parts))), list(range(numbers, numbers + categories))
        bins = lightgbm.Dataset(parts, labels, categorical_feature=codes, params=self._shared)
        return bins.construct()

    def _all(self, segments: list[int]) -> Rows:
        return Rows(map(self.block, self.data.batches(segments)), self.data.plan.rows(segments))

    @property
    def _shared(self) -> Params:
        return _FIXED | {"seed": self.seed, "num_threads": self.threads}

    def _sums(self, holdout: BinnedHoldout, means: np.ndarray) -> np.ndarray:
        sums, end = np.zeros(3), 0
        for truth in holdout.truths:
            own = means[end : (end := end + len(truth.actual))]
            sums += self.objective.sums(truth, self.response.origin + self.response.unit * own)
        return sums


def _holdout_means(booster: lightgbm.Booster) -> list[np.ndarray]:
    """LightGBM keeps each holdout's predictions up to date, but shows them only to a metric."""
    found = []

    def metric(means: np.ndarray, _: Any) -> tuple[str, float, bool]:
        found.append(means)
        return "", 0, False

    booster.eval_valid(metric)
    return found
