"""The wear model as a family: Spark fits each failed unit's curve once, for all folds."""

from collections.abc import Iterator, Sequence
from itertools import islice, product
from math import ceil

import numpy as np

from emberfit.engine.tasks import map_items
from emberfit.features.dataset import Dataset
from emberfit.features.history import Trends, last_readings
from emberfit.features.states import States
from emberfit.models.problem import Params, Problem, Trial
from emberfit.models.wear_fit import MIN_UNITS, Curve, fit_curve, fit_wear, wearing
from emberfit.tables.parts import numbers
from emberfit.tables.plan import CELL, NO_LABEL

MIN_ROWS = 10
MAX_UNITS = 2000
"""More than enough to estimate a prior."""


def fit(problem: Problem, settings: Sequence[Params]) -> list[Trial]:
    trends, states = problem.data.features.step(Trends), problem.data.features.step(States)
    columns = {"states": states.names if states else []}
    columns["sensors"] = [
        n for n in (trends.sensors if trends else ()) if n not in columns["states"]
    ]
    trials = [Trial(params) for params in settings if columns[params["reads"]]]
    for reads in dict.fromkeys(trial.params["reads"] for trial in trials):
        _fit_folds(problem, columns[reads], [t for t in trials if t.params["reads"] == reads])
    problem.score(trials)
    return trials or [
        Trial(params, failure=f"there are no {params['reads']}") for params in settings
    ]


def _fit_folds(problem: Problem, sensors: list[str], trials: list[Trial]) -> None:
    data, cap, seed = problem.data, problem.spec.cap or np.inf, problem.spec.seed
    quota = ceil(MAX_UNITS / len(data.parts))
    by_part = map_items(
        problem.spark, lambda part: [*islice(_curves(data, part, sensors, cap), quota)], data.parts
    )
    curves = [curve for found in by_part for curve in found]
    for trial, fold in product(trials, problem.folds):
        known = [curve for cells, curve in curves if cells <= set(fold.train)]
        if len(known) < MIN_UNITS:
            trial.failure = f"it needs {MIN_UNITS} failed units to learn from in each fold"
        elif not wearing(known).any():
            trial.failure = "no sensor follows a wear curve"
        else:
            sizes = (trial.params[key] for key in ("modes", "directions", "samples"))
            trial.models.append(fit_wear(sensors, known, cap, seed, *sizes))
        if quota in map(len, by_part):
            trial.note = f"The wear prior was fitted to a sample of {len(curves):,} units."


def _curves(
    data: Dataset, part: str, sensors: list[str], cap: float
) -> Iterator[tuple[set[int], Curve]]:
    """Each failed life's curve, with its rows' cells: a fold must train on them all to use it."""
    cells = data.plan.cells("train", "validation")
    for batch in data.batches(part, cells):
        frame, readings = batch.frame, last_readings(batch.frame, sensors)
        cell, label = batch.table[CELL].to_numpy(), numbers(batch.table[data.target])
        for rows in frame.lives():
            own, age, left = set(cell[rows].tolist()) - {NO_LABEL}, frame.age[rows], label[rows][-1]
            if own <= set(cells) and left < cap and len(age) >= MIN_ROWS:
                yield own, fit_curve(age, readings[rows], age[-1] + left)
