"""Running a family's grid, and refitting its best setting."""

from collections.abc import Sequence
from importlib import import_module
from math import isnan

from typing_extensions import TypedDict

from emberfit.errors import DataError
from emberfit.models.cross_validation import CrossValidation, Params, Trial
from emberfit.models.regressor import Regressor
from emberfit.spec.families import FAMILIES


class TrialSummary(TypedDict):
    family: str
    params: Params
    rmse: float | None
    fold_rmse: list[float]
    failure: str | None
    note: str | None


def search(cv: CrossValidation, family: str) -> list[Trial]:
    """Every trial, best first. Those that failed or diverged come last and say so."""
    trials = _fit(cv, family, cv.spec.train.settings(family))
    for trial in trials:
        if isnan(cv.rmse(trial)) and not trial.failure:
            trial.failure = "its predictions are not finite"
    return sorted(trials, key=lambda t: (bool(t.failure), 0 if t.failure else cv.rmse(t)))


def refit(cv: CrossValidation, family: str, params: Params) -> Regressor:
    (trial,) = _fit(cv, family, [params])
    if trial.failure:
        raise DataError(
            f"{family} {params} won the search, but failed on all training rows: {trial.failure}. "
            f"Take that setting out of train.families.{family}."
        )
    return trial.models[0]


def leaderboard_entry(cv: CrossValidation, family: str, trial: Trial) -> TrialSummary:
    scale = cv.data.label_scale
    return {
        "family": family,
        "params": trial.params,
        "rmse": cv.rmse(trial),
        "fold_rmse": [] if trial.failure else [scale * error**0.5 for error in trial.errors],
        "failure": trial.failure,
        "note": trial.note,
    }


def _fit(cv: CrossValidation, family: str, settings: Sequence[Params]) -> list[Trial]:
    solver = import_module(f"emberfit.models.families.{FAMILIES[family].solver}")
    return solver.fit(cv, [params | FAMILIES[family].fixed for params in settings])
