"""Gradient boosting with LightGBM. Rows are binned as they are read, to about a byte a value."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import fields
from functools import cached_property
from time import monotonic
from typing import Any

import lightgbm
import numpy as np

from emberfit.errors import SpecError
from emberfit.execution.local import stop_if_cancelled
from emberfit.features.target import Truth
from emberfit.models.additive import Additive
from emberfit.models.boosted import Boosted
from emberfit.models.cross_validation import CrossValidation, Params, Trial
from emberfit.models.families.additive import AdditiveLearner
from emberfit.models.learner import Fit, Learner, fit_in_tasks

PATIENCE = 50
"""Rounds without a better holdout loss before a fold stops."""
BIN_SAMPLE = 200_000
"""The rows that bins are chosen from."""
ROW_BYTES = 32
"""What a row is taken to cost at least, since a narrow one still has its label and gradients."""

_FIXED = {
    "deterministic": True,  # whatever the number of threads
    "force_col_wise": True,
    "feature_pre_filter": False,  # lets trials differ in min_data_in_leaf
    "bagging_freq": 1,
    "min_data_per_group": 10,
    "metric": "None",
    "verbosity": -1,
}
_OURS = ("rounds", "start")


def fit(cv: CrossValidation, settings: Sequence[Params]) -> list[Trial]:
    settings = [_for_size(params, cv.training_rows) for params in settings]
    megabytes = max(cv.values, cv.training_rows * ROW_BYTES) / 1e6
    if megabytes > cv.spec.train.memory_mb:
        raise SpecError(
            f"LightGBM needs {megabytes:,.0f} MB for these rows, more than train.memory_mb "
            f"({cv.spec.train.memory_mb:,g}). Raise that, or spread the rows over Spark's tasks "
            "with --spark."
        )
    return fit_in_tasks(cv, settings, Booster)


def _for_size(params: Params, rows: int) -> Params:
    """Small tables are fitted best by small trees with small leaves."""
    fitting = {
        "num_leaves": int(np.clip(rows**0.5 / 9, 8, 48)),
        "min_data_in_leaf": int(np.clip(rows / 3000, 5, 20)),
        "bagging_fraction": 0.8 if rows < BIN_SAMPLE else 1.0,
    }
    return {key: fitting[key] if value is None else value for key, value in params.items()}


class Booster(Learner):
    def learn(self, params: Params, deadline: float) -> Fit:
        start = self._start if params.get("start") else None
        train, holdout = self._binned(self.fold.train, start), self.fold.holdout
        booster = lightgbm.Booster(self._settings(params), train.dataset)
        watched = self._binned(holdout, start) if holdout else None
        if watched:
            booster.add_valid(watched.dataset, "holdout")
        sums: list[np.ndarray] = []
        best = 0
        for done in range(params["rounds"]):
            stop_if_cancelled()
            is_finished = booster.update()
            if watched:
                sums.append(self._holdout_sums(booster, watched.truth))
                best = done if sums[-1][1] < sums[best][1] else best
            if is_finished or (watched and done - best >= PATIENCE) or monotonic() > deadline:
                break
        return Fit(model=self._model(booster, start), sums=np.array(sums))

    def _settings(self, params: Params) -> Params:
        own = {key: value for key, value in params.items() if key not in _OURS}
        return self._shared | self.objective.lightgbm | own

    @cached_property
    def _shared(self) -> Params:
        return _FIXED | {"seed": self.seed, "num_threads": self.threads}

    @cached_property
    def _start(self) -> Additive:
        return AdditiveLearner(*(getattr(self, own.name) for own in fields(self))).model()

    def _holdout_sums(self, booster: lightgbm.Booster, truth: Truth) -> np.ndarray:
        """LightGBM keeps the holdout's scores up to date, but shows them only to a metric."""
        found = []

        def metric(means: np.ndarray, _: Any) -> tuple[str, float, bool]:
            found.append(self.response.origin + self.response.unit * means)
            return "", 0, False

        booster.eval_valid(metric)
        return self.objective.sums(truth, found[0])

    def _model(self, booster: lightgbm.Booster, start: Additive | None) -> Boosted:
        return Boosted(
            selector=self.selector,
            text=booster.model_to_string(),
            rounds=booster.current_iteration(),
            start=start,
            importance=self.named(booster.feature_importance("gain")),
            **dict(self.response),
        )

    def _binned(self, segments: list[int], start: Additive | None) -> _Binned:
        key = (*segments, start is None)
        if key not in self._cache:
            self._cache[key] = _Binned(self, segments, start)
        return self._cache[key]

    @cached_property
    def _cache(self) -> dict[tuple[int, ...], _Binned]:
        return {}

    @cached_property
    def bins(self) -> lightgbm.Dataset:
        """A bounded sample of the training rows, whose bins all rows take."""
        data, share = self.data.thinned(self.fold.train, BIN_SAMPLE)
        parts = [self.matrix(b)[b.sampled(share), :-2] for b in data.batches(self.fold.train)]
        sample, first = np.vstack(parts), len(self.selector.names)
        categories = list(range(first, sample.shape[1]))
        return lightgbm.Dataset(
            sample, np.zeros(len(sample)), categorical_feature=categories, params=self._shared
        ).construct()


class _Binned(lightgbm.Sequence):
    """Some segments' rows in LightGBM's bins. It asks for them in order, a slice at a time."""

    batch_size = 32_768

    def __init__(self, learner: Booster, segments: list[int], start: Additive | None) -> None:
        self._learner, self._start = learner, start
        self._rows = learner.data.plan.rows(segments)
        self._truths: list[Truth] = []
        self._starts: list[np.ndarray] = []
        self._waiting: list[np.ndarray] = []
        self._blocks = self._read(segments)
        self.dataset = lightgbm.Dataset(
            self, np.zeros(self._rows), learner.bins, params=learner.bins.params
        ).construct()
        self.truth = Truth.concatenate(self._truths)
        self.dataset.set_label(learner.response.standardised(self.truth.label))
        self.dataset.set_weight(self.truth.label_weight / learner.mean_weight)
        if start:
            self.dataset.set_init_score(np.concatenate(self._starts))
        self._truths, self._starts = [], []

    def __len__(self) -> int:
        return self._rows

    def __getitem__(self, rows: Any) -> np.ndarray:
        wanted = rows.stop - rows.start
        while sum(map(len, self._waiting)) < wanted:
            self._waiting.append(next(self._blocks))
        values = np.vstack(self._waiting)
        self._waiting = [values[wanted:]]
        return values[:wanted]

    def _read(self, segments: list[int]) -> Iterator[np.ndarray]:
        for batch in self._learner.data.batches(segments):
            values = self._learner.selector.with_codes(batch.frame)[batch.wanted]
            self._truths.append(batch.truth)
            if self._start:
                self._starts.append(self._start.raw(values))
            yield values
