"""Search one family's grid, and keep its best setting's model for each fold."""

from upath import UPath

from emberfit.features.stored import Stored
from emberfit.models.blend import AnyRegressor
from emberfit.models.search import leaderboard_entry, search
from emberfit.results.regression import TrainResult
from emberfit.runs.run import Run
from emberfit.stages import rank


class FoldModels(Stored):
    models: list[AnyRegressor]


def run(run: Run, out: UPath, family: str) -> TrainResult:
    cv = rank.cross_validation(run, out)
    trials = search(cv, family)
    if not trials[0].failure:
        FoldModels.model_validate({"models": trials[0].models}).save(out / "best.json")
    return TrainResult(trials=[leaderboard_entry(cv, family, trial) for trial in trials])


def best_models(run: Run, family: str) -> list[AnyRegressor]:
    """What this stage published."""
    return FoldModels.load(run.folder / f"train_{family}" / "best.json").models
