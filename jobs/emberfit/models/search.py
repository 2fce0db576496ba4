"""Running a family's grid, and refitting its best setting."""

from collections.abc import Sequence
from importlib import import_module
from math import isnan
from typing import Any

from emberfit.errors import DataError
from emberfit.models.model import Model
from emberfit.models.problem import Params, Problem, Trial
from emberfit.spec.families import FAMILIES


def search(problem: Problem, family: str) -> list[Trial]:
    """Every trial, best first. Those that failed or diverged come last and say so."""
    trials = _fit(problem, family, problem.spec.train.families[family].settings())
    for trial in trials:
        if isnan(problem.rmse(trial)) and not trial.failure:
            trial.failure = "its predictions are not finite"
    return sorted(trials, key=lambda t: (bool(t.failure), 0 if t.failure else problem.rmse(t)))


def refit(problem: Problem, family: str, params: Params) -> Model:
    (trial,) = _fit(problem, family, [params])
    if trial.failure:
        raise DataError(
            f"{family} {params} won the search, but failed on all training rows: {trial.failure}. "
            f"Take that setting out of train.families.{family}."
        )
    return trial.models[0]


def leaderboard_entry(problem: Problem, family: str, trial: Trial) -> dict[str, Any]:
    scale = problem.data.label_scale
    return {
        "family": family,
        "params": trial.params,
        "rmse": problem.rmse(trial),
        "fold_rmse": [] if trial.failure else [scale * error**0.5 for error in trial.errors],
        "failure": trial.failure,
    }


def _fit(problem: Problem, family: str, settings: Sequence[Params]) -> list[Trial]:
    grid = FAMILIES[family]
    solver = import_module(f"emberfit.models.families.{grid.solver}")
    return solver.fit(problem, [params | grid.fixed for params in settings])
