"""What a model family is given, and what it gives back.

A family's solver is a module with `fit(cv, settings) -> list[Trial]`. It gets the whole grid
and all folds at once, so that it can share work between them. The refit is the same call with one
setting and one fold that holds nothing out.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import isfinite, nan, sqrt
from operator import add
from typing import Any, Self

import numpy as np
from upath import UPath

from emberfit.dataset.plan import Fold
from emberfit.execution.executor import Executor
from emberfit.features.dataset import Batch, Dataset, T
from emberfit.features.moments import Moments, pooled
from emberfit.features.selector import FeatureSelector, fit_selector
from emberfit.models.regressor import Regressor
from emberfit.spec.regression import RegressionSpec

Params = dict[str, Any]


@dataclass
class Trial:
    """One setting: a model and a holdout mean squared error for each fold, or why it failed."""

    params: Params
    models: list[Regressor] = field(default_factory=list)
    errors: list[float] = field(default_factory=list)
    failure: str | None = None
    note: str | None = None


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

    @classmethod
    def whole(cls, executor: Executor, spec: RegressionSpec, data: Dataset, scratch: UPath) -> Self:
        """A single fold, which trains on all of the data's segments."""
        fold, moments = data.plan.final(), data.pooled_moments(executor)
        selector = fit_selector(data.features, moments, spec)
        by_segment = {fold.train[0]: moments}
        return cls(executor, spec, data, by_segment, [fold], [selector], selector, scratch)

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

    def holdout_rows(self) -> list[int]:
        return [self.data.plan.rows(fold.holdout) for fold in self.folds]

    def sum_held_out(self, data: Dataset, summarise: Callable[[int, Batch], T]) -> T:
        """One pass over each fold's holdout rows. `summarise` also gets the fold's number."""
        folds = self.folds

        def of_partition(partition: str) -> Iterator[T]:
            for at, fold in enumerate(folds):
                yield from (summarise(at, batch) for batch in data.batches(fold.holdout, partition))

        return self.executor.reduce(of_partition, add, data.partitions)

    def rmse(self, trial: Trial) -> float:
        """Over all holdout rows; NaN for a trial that failed."""
        if trial.failure or not all(map(isfinite, trial.errors)):
            return nan
        return self.data.label_scale * sqrt(np.average(trial.errors, weights=self.holdout_rows()))

    def score(self, trials: Sequence[Trial]) -> None:
        """Fill in the errors of every trial and fold, from one pass over the holdout rows."""
        fitted = [trial for trial in trials if not trial.failure]
        if not (fitted and any(self.holdout_rows())):
            return
        models, folds = [trial.models for trial in fitted], len(self.folds)

        def squared_errors(at: int, batch: Batch) -> np.ndarray:
            sums = np.zeros((len(models), folds))
            for row, by_fold in zip(sums, models, strict=True):
                residual = batch.predictions(by_fold[at].predict) - batch.label
                row[at] = residual @ residual
            return sums

        errors = self.sum_held_out(self.data, squared_errors) / self.holdout_rows()
        for trial, by_fold in zip(fitted, errors.tolist(), strict=True):
            trial.errors = by_fold
