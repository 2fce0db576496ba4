"""What a model family is given, and what it gives back.

A family's solver is a module with `fit(cv, settings) -> list[Trial]`. It gets the whole grid
and all folds at once, so that it can share work between them. The refit is the same call with one
setting and one fold that holds nothing out.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import inf, isfinite
from operator import add
from typing import Any, Self

import numpy as np
from upath import UPath

from emberfit.dataset.plan import Fold
from emberfit.execution.executor import Executor
from emberfit.features.dataset import Batch, Dataset, T
from emberfit.features.hazards import for_learning
from emberfit.features.moments import Moments, pooled
from emberfit.features.selector import FeatureSelector, fit_selector
from emberfit.models.objectives import OBJECTIVES, Objective
from emberfit.models.regressor import Regressor
from emberfit.spec.regression import RegressionSpec

Params = dict[str, Any]


@dataclass
class Trial:
    """One setting: a model and the objective's holdout sums for each fold, or why it failed."""

    params: Params
    models: list[Regressor] = field(default_factory=list)
    sums: list[np.ndarray] = field(default_factory=list)
    failure: str | None = None
    note: str | None = None

    @property
    def loss(self) -> float:
        """The mean over all holdout rows; infinite for a trial that failed."""
        if self.failure or not self.sums:
            return inf
        weight, loss, _ = np.sum(self.sums, axis=0)
        return loss / weight if isfinite(loss) else inf


@dataclass(frozen=True)
class CrossValidation:
    executor: Executor
    spec: RegressionSpec
    data: Dataset
    moments: dict[int, Moments]
    folds: list[Fold]
    selectors: list[FeatureSelector]
    final_selector: FeatureSelector
    scratch: UPath
    """A folder that the executors can see, for what a library insists on writing."""
    seconds: float = inf
    """What the family's search may take."""

    @classmethod
    def whole(cls, executor: Executor, spec: RegressionSpec, data: Dataset, scratch: UPath) -> Self:
        """A single fold, which trains on all of the data's segments."""
        data = for_learning(data)
        fold, moments = data.plan.final(), data.pooled_moments(executor)
        selector = fit_selector(data.features, moments, spec)
        by_segment = {fold.train[0]: moments}
        return cls(executor, spec, data, by_segment, [fold], [selector], selector, scratch)

    @property
    def objective(self) -> Objective:
        return OBJECTIVES[self.data.target.loss]

    @property
    def training_rows(self) -> int:
        return self.data.plan.rows(self.data.plan.final().train)

    @property
    def values(self) -> int:
        """The training rows' size, with each category as one column."""
        selector = self.final_selector.coded(self.data.features)
        return self.training_rows * (len(selector.names) + len(selector.categories))

    def final(self) -> Self:
        """A single fold, which trains on the training and validation rows."""
        return replace(self, folds=[self.data.plan.final()], selectors=[self.final_selector])

    def summaries(self) -> Iterator[tuple[FeatureSelector, Moments, Moments | None]]:
        """Each fold's selector, with the moments of its training and its holdout rows."""
        for fold, selector in zip(self.folds, self.selectors, strict=True):
            holdout = selector.project(pooled(self.moments, fold.holdout)) if fold.holdout else None
            yield selector, selector.project(pooled(self.moments, fold.train)), holdout

    def training_moments(self) -> Moments:
        return pooled(self.moments, self.data.plan.training())

    def sum_held_out(self, data: Dataset, summarise: Callable[[int, Batch], T]) -> T:
        """One pass over each fold's holdout rows. `summarise` also gets the fold's number."""
        folds = self.folds

        def of_partition(partition: str) -> Iterator[T]:
            for at, fold in enumerate(folds):
                yield from (summarise(at, batch) for batch in data.batches(fold.holdout, partition))

        return self.executor.reduce(of_partition, add, data.partitions)

    def score(self, trials: Sequence[Trial]) -> None:
        """Fill in the sums of every trial and fold, from one pass over the holdout rows."""
        fitted = [trial for trial in trials if not trial.failure]
        if not (fitted and self.folds[0].holdout):
            return
        models, folds, objective = [own.models for own in fitted], len(self.folds), self.objective

        def sums(at: int, batch: Batch) -> np.ndarray:
            found = np.zeros((len(models), folds, 3))
            for own, by_fold in zip(found, models, strict=True):
                own[at] = objective.sums(batch.truth, batch.predictions(by_fold[at].predict))
            return found

        for trial, by_fold in zip(fitted, self.sum_held_out(self.data, sums), strict=True):
            trial.sums = list(by_fold)
