"""Gradient boosting: LightGBM in parallel tasks, or MLlib's past the memory budget."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, product
from math import ceil, log2
from typing import TYPE_CHECKING, Any

import numpy as np

from emberfit.dataset.plan import Fold
from emberfit.execution.local import stop_if_cancelled
from emberfit.features.dataset import Dataset
from emberfit.features.selector import FeatureSelector
from emberfit.models.boosted import Boosted
from emberfit.models.cross_validation import CrossValidation, Params, Trial
from emberfit.models.tree.model import Trees

if TYPE_CHECKING:
    import lightgbm

PATIENCE = 40
"""Rounds without a better holdout error before a fold stops."""
THREADED_VALUES = 1_000_000
"""On fewer values, threads spend more time waiting for each other than they save."""
MLLIB_ROUNDS = 100
MLLIB_RATE = 0.1
"""Each of MLlib's trees costs several passes, so it grows fewer of them, and faster."""

_FIXED = {
    "objective": "l2",
    "deterministic": True,  # whatever the number of threads
    "force_col_wise": True,
    "feature_pre_filter": False,  # lets trials differ in min_data_in_leaf
    "verbosity": -1,
}


def fit(cv: CrossValidation, settings: Sequence[Params]) -> list[Trial]:
    plan = cv.data.plan
    megabytes = plan.rows(plan.final().train) * len(cv.selectors[0].names) * 8 / 1e6
    if megabytes <= cv.spec.train.memory_mb:
        return _fit_with_lightgbm(cv, settings)
    note = (
        f"The training matrix takes {megabytes:,.0f} MB, more than train.memory_mb "
        f"({cv.spec.train.memory_mb:,g}), so MLlib's distributed boosted trees "
        "took LightGBM's place."
    )
    return _fit_with_mllib(cv, [Trial(params, note=note) for params in settings])


def _fit_with_lightgbm(cv: CrossValidation, settings: Sequence[Params]) -> list[Trial]:
    label = cv.training_moments()
    origin, unit = float(label.mean[-1]), float(label.deviation[-1]) or 1.0
    jobs = list(product(range(len(cv.folds)), settings))
    is_large = label.count * len(cv.selectors[0].names) > THREADED_VALUES
    threads = cv.executor.threads(len(jobs)) if is_large else 1
    shared = _FIXED | {"seed": cv.spec.seed, "num_threads": threads}
    worker = _Worker(cv.data, cv.folds, cv.selectors, origin, unit, shared)
    fits, rows = cv.executor.map_partitions(worker.train, jobs), cv.holdout_rows()
    return [_settle(params, fits[at :: len(settings)], rows) for at, params in enumerate(settings)]


def _settle(params: Params, fits: list[tuple[Boosted, np.ndarray]], rows: list[int]) -> Trial:
    """Stop all folds at one round. A round for each would fit its own holdout's noise."""
    models, curves = zip(*fits, strict=True)
    if not any(rows):
        return Trial(params, list(models))
    longest = max(map(len, curves))
    errors = np.array([np.pad(curve, (0, longest - len(curve)), "edge") for curve in curves])
    rounds = 1 + int(np.argmin(np.dot(rows, errors)))
    stopped = [model.model_copy(update={"rounds": rounds}) for model in models]
    return Trial(params | {"rounds": rounds}, stopped, errors[:, rounds - 1].tolist())


@dataclass(frozen=True)
class _Worker:
    data: Dataset
    folds: list[Fold]
    selectors: list[FeatureSelector]
    origin: float
    unit: float
    shared: Params

    def train(self, jobs: Iterable[tuple[int, Params]]) -> Iterator[tuple[Boosted, np.ndarray]]:
        """A model and its holdout error by round, for each job. A fold is binned once."""
        for at, of_fold in groupby(jobs, key=lambda job: job[0]):
            fold, selector = self.folds[at], self.selectors[at]
            sets = [self._binned(selector, fold.train, None)]
            if fold.holdout:
                sets.append(self._binned(selector, fold.holdout, sets[0]))
            yield from (self._boost(params, selector, sets) for _, params in of_fold)

    def _binned(
        self, selector: FeatureSelector, segments: list[int], reference: lightgbm.Dataset | None
    ) -> lightgbm.Dataset:
        import lightgbm

        rows, end = self.data.plan.rows(segments), 0
        # Doubles: in single precision, one far outlier would merge a scaled column's other values.
        values, label = np.empty((rows, len(selector.names))), np.empty(rows)
        for batch in self.data.batches(segments):
            start, end = end, end + len(batch.label)
            values[start:end] = selector.apply(batch.values)
            label[start:end] = (batch.label - self.origin) / self.unit
        return lightgbm.Dataset(values, label, reference=reference, params=self.shared).construct()

    def _boost(
        self, params: Params, selector: FeatureSelector, sets: list[lightgbm.Dataset]
    ) -> tuple[Boosted, np.ndarray]:
        import lightgbm

        train, *holdout = sets
        history: dict[str, dict[str, list[float]]] = {}
        watch: list[Any] = [
            lightgbm.record_evaluation(history),
            lightgbm.early_stopping(PATIENCE, verbose=False),
        ]
        booster = lightgbm.train(
            self.shared | {key: value for key, value in params.items() if key != "rounds"},
            train,
            params["rounds"],
            holdout,
            callbacks=[lambda _: stop_if_cancelled(), *(watch if holdout else [])],
            keep_training_booster=True,  # or the rounds after this fold's best are thrown away
        )
        gains = booster.feature_importance("gain").tolist()
        model = Boosted(
            selector=selector,
            text=booster.model_to_string(num_iteration=-1),
            rounds=params["rounds"],
            origin=self.origin,
            unit=self.unit,
            importance=dict(zip(selector.names, gains, strict=True)),
        )
        return model, self.unit**2 * np.array(history["valid_0"]["l2"] if holdout else [])


def _fit_with_mllib(cv: CrossValidation, trials: list[Trial]) -> list[Trial]:
    from pyspark.ml.regression import GBTRegressor

    from emberfit.models.mllib import cached_rows, export_trees, fitted

    grown = np.zeros((len(cv.folds), len(trials)))
    for sizes, fold, selector in zip(grown, cv.folds, cv.selectors, strict=True):
        with cached_rows(cv, selector, fold.train, fold.holdout) as rows:
            for at, trial in enumerate(trials):
                learner = GBTRegressor(**_as_mllib(trial.params), seed=cv.spec.seed)
                if fold.holdout:
                    learner.setValidationIndicatorCol("held_out")
                with fitted(learner, rows) as model:
                    trees, weights = export_trees(model, cv.scratch), model.treeWeights
                trial.models.append(Trees.of(selector, trees, weights, learner.getMaxDepth()))
                sizes[at] = len(trees)
    for trial, rounds in zip(trials, grown.mean(axis=0), strict=True):
        trial.params = trial.params | {"rounds": ceil(rounds)}
    cv.score(trials)
    return trials


def _as_mllib(params: Params) -> Params:
    return {
        "maxDepth": ceil(log2(params["num_leaves"])),
        "maxIter": min(params["rounds"], MLLIB_ROUNDS),
        "stepSize": max(params["learning_rate"], MLLIB_RATE),
        "minInstancesPerNode": params["min_data_in_leaf"],
        "featureSubsetStrategy": str(float(params["feature_fraction"])),
        "validationTol": 0.001,
    }
