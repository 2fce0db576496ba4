"""The wear model as a family: each failed unit's curve is fitted once, for all folds."""

from collections.abc import Iterator, Sequence
from itertools import islice, product
from math import ceil

import numpy as np

from emberfit.dataset.partitions import numbers
from emberfit.dataset.plan import NO_LABEL, SEGMENT
from emberfit.features.dataset import Dataset
from emberfit.features.history import Trends, last_readings
from emberfit.features.periods import Periods
from emberfit.features.states import States
from emberfit.models.cross_validation import CrossValidation, Params, Trial
from emberfit.models.wear_fit import MIN_UNITS, WearCurve, fit_curve, fit_wear, wearing

MIN_ROWS = 10
MAX_UNITS = 2000
"""More than enough to estimate a prior."""


def fit(cv: CrossValidation, settings: Sequence[Params]) -> list[Trial]:
    if cv.data.features.step(Periods):
        return [Trial({}, failure="left out, since it learns from failed lives and gives no risks")]
    trends, states = cv.data.features.step(Trends), cv.data.features.step(States)
    of_states = states.names if states else []
    sensors = [name for name in (trends.sensors if trends else ()) if name not in of_states]
    columns = {"states": of_states, "sensors": sensors}
    trials = [Trial(params) for params in settings if columns[params["reads"]]]
    for reads in dict.fromkeys(trial.params["reads"] for trial in trials):
        _fit_folds(cv, columns[reads], [t for t in trials if t.params["reads"] == reads])
    cv.score(trials)
    return trials or [Trial(each, failure=f"there are no {each['reads']}") for each in settings]


def _fit_folds(cv: CrossValidation, sensors: list[str], trials: list[Trial]) -> None:
    data, cap, seed = cv.data, cv.spec.cap or np.inf, cv.spec.seed
    quota = ceil(MAX_UNITS / len(data.partitions))
    by_partition = cv.executor.map(
        lambda partition: [*islice(_curves(data, partition, sensors, cap), quota)], data.partitions
    )
    curves = [curve for found in by_partition for curve in found]
    for trial, fold in product(trials, cv.folds):
        known = [curve for segments, curve in curves if segments <= set(fold.train)]
        if len(known) < MIN_UNITS:
            trial.failure = f"it needs {MIN_UNITS} failed units to learn from in each fold"
        elif not wearing(known).any():
            trial.failure = "no sensor follows a wear curve"
        else:
            sizes = (trial.params[key] for key in ("modes", "directions", "samples"))
            trial.models.append(fit_wear(sensors, known, cap, seed, *sizes))
        if quota in map(len, by_partition):
            trial.note = f"The wear prior was fitted to a sample of {len(curves):,} units."


def _curves(
    data: Dataset, partition: str, sensors: list[str], cap: float
) -> Iterator[tuple[set[int], WearCurve]]:
    """Each failed life's curve, with its segments: a fold must train on them all to use it."""
    segments = data.plan.segments("train", "validation")
    for batch in data.batches(segments, partition):
        frame, readings = batch.frame, last_readings(batch.frame, sensors)
        segment, label = batch.table[SEGMENT].to_numpy(), numbers(batch.table[data.target.column])
        for rows in frame.lives():
            own = set(segment[rows].tolist()) - {NO_LABEL}
            age, left = frame.age[rows], label[rows][-1]
            if own <= set(segments) and left < cap and len(age) >= MIN_ROWS:
                yield own, fit_curve(age, readings[rows], age[-1] + left)
