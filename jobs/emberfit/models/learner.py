"""Families whose learner holds a fold's rows in memory. Each fold and setting is a job.

A job leaves its model in a file, so the driver never holds more of a grid than two trials.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import groupby, product
from math import inf
from time import monotonic
from typing import Self
from uuid import uuid4

import numpy as np
from upath import UPath

from emberfit.dataset.plan import Fold
from emberfit.execution.gang import ALONE, Gang
from emberfit.features.dataset import Batch, Dataset
from emberfit.features.history import Trends
from emberfit.features.selector import FeatureSelector
from emberfit.features.stored import Array, Stored
from emberfit.models.blend import AnyRegressor
from emberfit.models.cross_validation import CrossValidation, Params, Trial
from emberfit.models.links import Response
from emberfit.models.objectives import OBJECTIVES, Objective
from emberfit.models.regressor import Regressor
from emberfit.storage.files import remove, write_whole

THREADED_VALUES = 1_000_000
"""On fewer values, threads spend more time waiting for each other than they save."""
TREND_ROWS = 6000
OUT_OF_TIME = "train.minutes left no time for it"

Job = tuple[int, int]
"""A fold's number and a setting's."""


class HoldoutSums(Stored):
    sums: Array
    """The objective's sums over a task's holdout rows: one row of them, or one after each round."""


class Fit(HoldoutSums):
    model: AnyRegressor


@dataclass(frozen=True)
class Learner(ABC):
    """For one fold. What it caches is shared by the fold's settings."""

    data: Dataset
    fold: Fold
    selector: FeatureSelector
    response: Response
    mean_weight: float
    time_features: list[str]
    seed: int
    threads: int
    gang: Gang = ALONE
    """The tasks that share the fold's rows."""

    @classmethod
    def for_folds(cls, cv: CrossValidation, tasks: int) -> list[Self]:
        label, encoder = cv.training_moments(), cv.data.features.encoder
        response = Response.of(cv.objective.link, label.mean[-1], label.deviation[-1])
        mean_weight = label.count / cv.data.plan.rows(cv.data.plan.training())
        times = [f"{name}: trend" for name in encoder.dates] + [cv.spec.data.time or ""]
        threads = cv.executor.threads(tasks) if cv.values > THREADED_VALUES else 1
        shared = response, mean_weight, times, cv.spec.seed, threads
        return [
            cls(cv.data, fold, selector.coded(cv.data.features), *shared)
            for fold, selector in zip(cv.folds, cv.selectors, strict=True)
        ]

    @abstractmethod
    def learn(self, params: Params, deadline: float) -> Fit:
        """One that works in rounds stops at the deadline, which is a `monotonic` time."""

    @property
    def objective(self) -> Objective:
        return OBJECTIVES[self.data.target.loss]

    @cached_property
    def rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The training rows' values, their standardised labels, and weights whose mean is 1."""
        return self.read_rows(1)

    def read_rows(self, share: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        batches = self.data.batches(self.fold.train)
        table = np.vstack([self.matrix(batch)[batch.sampled(share)] for batch in batches])
        return np.asfortranarray(table[:, :-2]), table[:, -2].copy(), table[:, -1].copy()

    def matrix(self, batch: Batch) -> np.ndarray:
        """As `rows`, side by side."""
        label, weight = self.response.standardised(batch.label), batch.truth.label_weight
        values = self.selector.with_codes(batch.frame)[batch.wanted]
        return np.column_stack([values, label, weight / self.mean_weight])

    def named(self, importance: np.ndarray) -> dict[str, float]:
        names = [*self.selector.names, *self.selector.categories]
        return dict(zip(names, importance.tolist(), strict=True))

    def judged(self, model: AnyRegressor) -> Fit:
        sums = np.zeros((1, 3))
        for batch in self.data.batches(self.fold.holdout) if self.fold.holdout else ():
            sums += self.objective.sums(batch.truth, batch.predictions(model.predict))
        return Fit(model=model, sums=sums)


def has_trends_of_units(data: Dataset) -> bool:
    return data.plan.by == "unit" and data.features.step(Trends) is not None


def sample_of_trends(data: Dataset) -> float:
    """The most rows that the additive model reads. It takes them for independent, which a life's
    are not, so more would only weaken its penalties. Rare failures cannot be spared, though."""
    is_sampled = has_trends_of_units(data) and data.target.loss != "binary"
    return TREND_ROWS if is_sampled else inf


def megabytes_held(cv: CrossValidation, value_bytes: int, row_bytes: int) -> float:
    """By the run's largest fit, which is its last: no search should choose what that cannot fit."""
    plan, columns = cv.data.plan, cv.values / cv.training_rows
    rows = cv.training_rows if cv.spec.data.test else plan.rows(plan.counts)
    return rows * (columns * value_bytes + row_bytes) / 1e6


def fit_in_tasks(
    cv: CrossValidation, settings: Sequence[Params], kind: type[Learner]
) -> list[Trial]:
    grid = GridSearch.of(cv, settings)
    learners = kind.for_folds(cv, len(grid.jobs))
    return grid.trials(cv.executor.map_partitions(partial(grid.work, learners), grid.jobs))


@dataclass(frozen=True)
class GridSearch:
    """A family's jobs, and the folder in which they leave their fits."""

    folds: int
    settings: Sequence[Params]
    seconds: float
    folder: UPath
    gang_size: int

    @classmethod
    def of(cls, cv: CrossValidation, settings: Sequence[Params], gang_size: int = 1) -> Self:
        folder = cv.scratch / f"fits-{uuid4().hex}"
        folder.mkdir()
        return cls(len(cv.folds), settings, cv.seconds, folder, gang_size)

    @property
    def jobs(self) -> list[Job]:
        return list(product(range(self.folds), range(len(self.settings))))

    def work(self, learners: Sequence[Learner], own: Iterable[Job]) -> Iterator[Job]:
        """In a task: the jobs that it had time for. Those still to come share what is left."""
        jobs, end = list(own), monotonic() + self.seconds
        for fold, of_fold in groupby(jobs, key=lambda job: job[0]):
            learner = replace(learners[fold])  # a copy, whose rows go when the fold is done
            for job in of_fold:
                if (left := learner.gang.seconds_until(end)) > 0:
                    deadline = monotonic() + left / (len(jobs) - jobs.index(job))
                    fit = learner.learn(self.settings[job[1]], deadline)
                    self._save(fit, job, learner.gang.rank)
                    yield job

    def trials(self, jobs: Iterable[Job]) -> list[Trial]:
        """On the driver, from the jobs that were done. Their files are then removed."""
        done = set(jobs)

        def fits(setting: int) -> list[Fit]:
            own = [(fold, setting) for fold in range(self.folds)]
            return list(map(self._load, own)) if done.issuperset(own) else []

        trials = keeping_the_best(settle(own, fits(at)) for at, own in enumerate(self.settings))
        remove(self.folder)
        return trials

    def _save(self, fit: Fit, job: Job, rank: int) -> None:
        """A gang's tasks have the same model, but each has the sums of its own rows."""
        kept = HoldoutSums(sums=fit.sums) if rank else fit
        write_whole(self._path(job, rank), kept.model_dump_json().encode())

    def _load(self, job: Job) -> Fit:
        fit = Fit.load(self._path(job, 0))
        others = (HoldoutSums.load(self._path(job, rank)) for rank in range(1, self.gang_size))
        return Fit(model=fit.model, sums=sum((own.sums for own in others), fit.sums))

    def _path(self, job: Job, rank: int) -> UPath:
        return self.folder / "{}-{}-{}.json".format(*job, rank)


def settle(params: Params, fits: list[Fit]) -> Trial:
    """Stop all folds at one round. A round for each would fit its own holdout's noise."""
    if not fits:
        return Trial(params, failure=OUT_OF_TIME)
    models, longest = [fit.model for fit in fits], max(len(fit.sums) for fit in fits)
    if not (longest and fits[0].sums[0, 0]):
        return Trial(params, list(models))
    sums = np.array([np.pad(f.sums, [(0, longest - len(f.sums)), (0, 0)], "edge") for f in fits])
    best = int(np.argmin(np.nan_to_num(sums[:, :, 1].sum(axis=0), nan=inf)))
    stop = {"rounds": best + 1} if "rounds" in params else {}
    stopped: list[Regressor] = [model.model_copy(update=stop) for model in models]
    return Trial(params | stop, stopped, list(sums[:, best]))


def keeping_the_best(trials: Iterable[Trial]) -> list[Trial]:
    """Only the best keeps its models."""
    found: list[Trial] = []
    for trial in trials:
        found.append(trial)
        for beaten in sorted(found, key=lambda own: own.loss)[1:]:
            beaten.models = []
    return found
