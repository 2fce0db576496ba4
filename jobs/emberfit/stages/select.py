"""select: choose among the families on held-out predictions, and fit the model to be tested."""

from math import inf

from upath import UPath

from emberfit.errors import DataError
from emberfit.models.cross_validation import Params
from emberfit.models.holdout import Holdout
from emberfit.models.importance import by_column
from emberfit.models.pipeline import Pipeline
from emberfit.models.recipe import Recipe
from emberfit.models.search import TrialSummary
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
    weights = {family: float(share) for family, share in zip(best, shares, strict=True) if share}
    recipe = Recipe(weights, {family: best[family] for family in weights})

    split, plan, final = run.read(SplitResult), search.data.plan, search.final()
    if split.test_file:  # then this model is registered as it is
        final = features.single_fold(run, plan.final().train, out)
    model = recipe.fit(final, intervals, split.key_columns, split.time)
    model.save(out / "model")
    if plan.subset(search.folds[-1].holdout[0]) == "validation":
        members = {family: fold_models[family][-1] for family in weights}
        blend = model.blend.model_copy(update={"models": members})
        Pipeline.of(search, blend, intervals, model.key_columns).save(out / "before_validation")

    notes = list(dict.fromkeys(filter(None, (trial["note"] for trial in leaderboard))))
    tried = sum(not trial["failure"] for trial in leaderboard)
    return SelectResult(
        leaderboard=leaderboard,
        weights=weights,
        family_rmse=dict(zip(best, holdout.family_rmse(), strict=True)),
        held_out=holdout.cross_validate(spec.evaluate.level),
        importance=by_column(run.executor, final.data, model.blend),
        model=recipe.describe(),
        notes=notes,
        headline=[*notes, f"Model: {recipe}, the best of {tried} trials"],
    )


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
