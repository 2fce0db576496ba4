"""Running a family's grid, and refitting its best setting."""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from math import ceil, inf

import numpy as np
from typing_extensions import TypedDict

from emberfit.errors import DataError
from emberfit.models.cross_validation import CrossValidation, Params, Trial
from emberfit.models.learner import megabytes_held, sample_of_trends
from emberfit.models.regressor import Regressor
from emberfit.spec.families import FAMILIES

NARROWEST = 20
"""A row costs about as much as one of this many columns, however few it has."""
VALUE_BYTES, ROW_BYTES = 48, 96
"""Of a learner that holds doubles: six copies of each value, and twelve numbers for each row."""


class TrialSummary(TypedDict):
    family: str
    params: Params
    score: float | None
    """The objective's metric."""
    fold_scores: list[float]
    rmse: float | None
    fold_rmse: list[float]
    failure: str | None
    note: str | None


def search(cv: CrossValidation, family: str) -> list[Trial]:
    """Every trial, best first. Those that failed or diverged come last and say so."""
    if reason := _too_large(cv, family):
        return [Trial({}, failure=reason)]
    train = cv.spec.train
    slow = [own for own in train.chosen() if FAMILIES[own].is_learner and not _too_large(cv, own)]
    timed = replace(cv, seconds=60 * (train.minutes or inf) / max(len(slow), 1))
    grid = [{k: v for k, v in own.items() if k != "max_values"} for own in train.settings(family)]
    trials = _fit(timed, family, grid)
    for trial in trials:
        if trial.loss == inf and not trial.failure:
            trial.failure = "its predictions are not finite"
    return sorted(trials, key=lambda trial: trial.loss)


def _too_large(cv: CrossValidation, family: str) -> str | None:
    if family == "additive" and sample_of_trends(cv.data) < inf:
        return None
    return _past_max_values(cv, family) or _past_memory(cv, family)


def _past_max_values(cv: CrossValidation, family: str) -> str | None:
    most = max(cv.spec.train.families[family].get("max_values", [inf]))
    values = max(cv.values, NARROWEST * cv.training_rows)
    if values <= most:
        return None
    return f"left out, since the table counts as {values:,} values and its max_values is {most:,}"


def _past_memory(cv: CrossValidation, family: str) -> str | None:
    """Only boosting bins its rows, and not if it has a model to start from."""
    own, budget = FAMILIES[family], cv.spec.train.memory_mb
    if not own.is_learner or (own.solver == "boosting" and "start" not in own.fixed):
        return None
    megabytes = megabytes_held(cv, VALUE_BYTES, ROW_BYTES)
    if megabytes <= budget:
        return None
    return (
        f"left out, since it needs {ceil(megabytes):,} MB in one task and train.memory_mb is "
        f"{budget:,g}"
    )


def refit(cv: CrossValidation, family: str, params: Params) -> Regressor:
    (trial,) = _fit(cv, family, [params])
    if trial.failure:
        raise DataError(
            f"{family} {params} won the search, but failed on all training rows: {trial.failure}. "
            f"Take that setting out of train.families.{family}."
        )
    return trial.models[0]


def leaderboard_entry(cv: CrossValidation, family: str, trial: Trial) -> TrialSummary:
    sums = [] if trial.failure else [np.sum(trial.sums, axis=0), *trial.sums]
    scale = cv.data.target.scale
    scores = [cv.objective.score(loss / weight, scale) for weight, loss, _ in sums]
    rmses = [scale * (squared / weight) ** 0.5 for weight, _, squared in sums]
    return {
        "family": family,
        "params": trial.params,
        "score": next(iter(scores), None),
        "fold_scores": scores[1:],
        "rmse": next(iter(rmses), None),
        "fold_rmse": rmses[1:],
        "failure": trial.failure,
        "note": trial.note,
    }


def _fit(cv: CrossValidation, family: str, settings: Sequence[Params]) -> list[Trial]:
    solver = import_module(f"emberfit.models.families.{FAMILIES[family].solver}")
    return solver.fit(cv, [params | FAMILIES[family].fixed for params in settings])
