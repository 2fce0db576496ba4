"""select: choose among the families on held-out predictions, and fit the model to be tested."""

from collections.abc import Iterable
from math import inf

import numpy as np
from upath import UPath

from emberfit.dataset.plan import Segment
from emberfit.errors import DataError
from emberfit.models.blend import AnyRegressor, Blend
from emberfit.models.cross_validation import CrossValidation, Params
from emberfit.models.holdout import Choice, Holdout
from emberfit.models.importance import by_column
from emberfit.models.pipeline import FILE, Pipeline, Types
from emberfit.models.recipe import Recipe
from emberfit.models.search import TrialSummary
from emberfit.report.formats import counted
from emberfit.results.regression import SelectResult, SplitResult, TrainResult
from emberfit.runs.run import Run
from emberfit.spec.regression import RegressionSpec
from emberfit.stages import features, rank, train


def run(run: Run, out: UPath) -> SelectResult:
    spec, search = run.spec_as(RegressionSpec), rank.cross_validation(run, out)
    leaderboard = _leaderboard(run, spec)
    best = _best_of_each_family(leaderboard)
    fold_models = {family: train.best_models(run, family) for family in best}
    holdout = Holdout.collect(search, fold_models)
    shares, intervals = holdout.choose(spec.evaluate.level)
    weights = _weights(best, shares)
    recipe = Recipe(weights, {family: best[family] for family in weights})

    split, plan, final = run.read(SplitResult), search.data.plan, search.final()
    if split.test_file:  # then this model is registered as it is
        final = features.single_fold(run, split.plan.final().train, out)
    model = recipe.fit(final, intervals, split.key_columns, split.time)
    model.save(out / "model")
    choices, is_cross_validated = (
        holdout.choose_for_groups(spec.evaluate.level, run.executor.threads(1)),
        split.is_cross_validated,
    )
    for at, fold in enumerate(search.folds):
        if is_cross_validated or plan.subset(fold.holdout[0]) == "validation":
            members = {family: own[at] for family, own in fold_models.items()}
            choice = choices[at] if is_cross_validated and at in choices else (shares, intervals)
            block = Segment.of(fold.holdout[0]).block
            _pipeline(search, members, choice, model.key_columns).save(
                out / "held_out" / str(block)
            )

    notes = list(dict.fromkeys(filter(None, (trial["note"] for trial in leaderboard))))
    tried = sum(not trial["failure"] for trial in leaderboard)
    return SelectResult(
        leaderboard=leaderboard,
        weights=weights,
        family_rmse=dict(zip(best, holdout.family_rmse(), strict=True)),
        held_out=holdout.cross_validate(choices),
        importance=by_column(run.executor, final.data, model.blend),
        model=recipe.describe(),
        notes=notes,
        headline=[*notes, f"Model: {recipe}, the best of {counted(tried, 'trial')}"],
    )


def held_out_pipelines(run: Run) -> dict[int, Pipeline]:
    """What this stage published: by block of rows, a pipeline that has not seen it."""
    files = (run.folder / "select" / "held_out").glob(f"*/{FILE}")
    return {int(file.parent.name): Pipeline.load(file.parent) for file in files}


def _pipeline(
    search: CrossValidation, models: dict[str, AnyRegressor], choice: Choice, keys: Types
) -> Pipeline:
    shares, intervals = choice
    weights = _weights(models, shares)
    members = {family: models[family] for family in weights}
    blend = Blend(models=members, weights=weights, bounds=search.data.target.bounds)
    return Pipeline.of(search, blend, intervals, keys)


def _weights(families: Iterable[str], shares: np.ndarray) -> dict[str, float]:
    return {family: float(share) for family, share in zip(families, shares, strict=True) if share}


def _leaderboard(run: Run, spec: RegressionSpec) -> list[TrialSummary]:
    results = (run.read(TrainResult, task) for task in spec.tasks_of("train"))
    trials = [trial for result in results for trial in result.trials]
    return sorted(trials, key=lambda trial: inf if trial["score"] is None else trial["score"])


def _best_of_each_family(leaderboard: list[TrialSummary]) -> dict[str, Params]:
    best: dict[str, Params] = {}
    for trial in leaderboard:
        if not trial["failure"]:
            best.setdefault(trial["family"], trial["params"])
    if not best:
        causes = dict.fromkeys(f"{trial['family']}: {trial['failure']}" for trial in leaderboard)
        raise DataError(f"Every trial failed ({'; '.join(causes)}). Change train.families.")
    return best
