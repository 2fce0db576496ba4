"""Choose among the families on held-out predictions, calibrate intervals, and refit."""

from collections.abc import Iterator
from math import inf
from typing import Any

import numpy as np
import pyarrow as pa
from upath import UPath

from emberfit.engine.tasks import map_shares, side_by_side
from emberfit.errors import DataError
from emberfit.models.blend import Blend, Bounds
from emberfit.models.holdout import Holdout
from emberfit.models.intervals import Intervals
from emberfit.models.pipeline import Pipeline
from emberfit.models.problem import Params, Problem
from emberfit.models.search import refit
from emberfit.runs.folder import Run, Summary
from emberfit.spec.regression import RegressionSpec
from emberfit.stages import rank, train
from emberfit.tables.parts import part_path, read_part, write_part
from emberfit.tables.plan import CELL, KEY


def run(run: Run, out: UPath) -> Summary:
    spec, search = run.spec_as(RegressionSpec), rank.problem(run, out)
    leaderboard = _leaderboard(run, spec)
    best = _best_of_each_family(leaderboard)
    fold_models = {family: train.best_models(run, family) for family in best}
    bounds = Bounds(low=0, high=spec.cap or inf) if spec.data.life else Bounds()
    holdout = Holdout.collect(search, fold_models, bounds)
    shares, intervals = holdout.choose(spec.train.blend, spec.evaluate.level)
    weights = {family: float(share) for family, share in zip(best, shares, strict=True) if share}

    final = search.final()
    models = side_by_side(run.spark, lambda family: refit(final, family, best[family]), weights)
    members: dict[str, Any] = dict(zip(weights, models, strict=True))
    _record_seen_rows(final, out / "seen")
    blend = Blend(models=members, weights=weights, bounds=bounds)
    _pipeline(run, final, blend, intervals).save(out / "model")
    if search.data.plan.side(search.folds[-1].holdout[0]) == "validation":
        unexposed = {family: fold_models[family][-1] for family in weights}
        blend.model_copy(update={"models": unexposed}).save(out / "before_validation.json")

    model = _describe(weights, best)
    return {
        "leaderboard": leaderboard,
        "weights": weights,
        "family_rmse": dict(zip(best, holdout.family_rmse(), strict=True)),
        "held_out": holdout.cross_validate(spec.train.blend, spec.evaluate.level),
        "held_out_rows": search.data.plan.rows(search.holdout_cells()),
        "importance": blend.importance(),
        "result": {"model": model},
        "headline": [f"Model: {_in_words(weights, best)}, the best of {len(leaderboard)} trials"],
    }


def _leaderboard(run: Run, spec: RegressionSpec) -> list[dict[str, Any]]:
    trials = [trial for task in spec.tasks_of("train") for trial in run.summary(task)["trials"]]
    return sorted(trials, key=lambda trial: inf if trial["failure"] else trial["rmse"])


def _best_of_each_family(leaderboard: list[dict[str, Any]]) -> dict[str, Params]:
    best: dict[str, Params] = {}
    for trial in leaderboard:
        if not trial["failure"]:
            best.setdefault(trial["family"], trial["params"])
    if not best:
        causes = dict.fromkeys(f"{trial['family']}: {trial['failure']}" for trial in leaderboard)
        raise DataError(f"Every trial failed ({'; '.join(causes)}). Change train.families.")
    return best


def _pipeline(run: Run, problem: Problem, blend: Blend, intervals: Intervals) -> Pipeline:
    data, features = problem.spec.data, problem.data.features
    types = run.summary("split")["key_columns"]
    ordering = [data.unit, data.time] if features.history != 0 else []
    return Pipeline(
        inputs={name: types[name] for name in [*ordering, *features.encoder.columns] if name},
        target=problem.spec.target,
        unit=data.unit,
        time=data.time,
        key_columns=types,
        features=features,
        blend=blend,
        intervals=intervals,
    )


def _record_seen_rows(problem: Problem, folder: UPath) -> None:
    """So that a later candidate can be compared with this model on rows that neither has seen."""
    cells = problem.data.plan.cells("train", "validation")

    def write_keys(own: list[tuple[int, str]]) -> Iterator[str]:
        for number, part in own:
            table = read_part(part, [KEY, CELL])
            seen = table[KEY].filter(np.isin(table[CELL].to_numpy(), cells))
            yield write_part(part_path(folder, number), pa.table({"key": seen}))

    map_shares(problem.spark, write_keys, list(enumerate(problem.data.parts)))


def _describe(weights: dict[str, float], best: dict[str, Params]) -> dict[str, Any]:
    if len(weights) == 1:
        (family,) = weights
        return {"family": family, "params": best[family]}
    members = {family: {"weight": weight, **best[family]} for family, weight in weights.items()}
    return {"family": "blend", "params": members}


def _in_words(weights: dict[str, float], best: dict[str, Params]) -> str:
    if len(weights) > 1:
        return "a blend of " + ", ".join(f"{share:.0%} {name}" for name, share in weights.items())
    (family,) = weights
    params = ", ".join(f"{key} {value}" for key, value in best[family].items())
    return f"{family} ({params})" if params else family
