"""Search one family's grid, and keep its best setting's model for each fold."""

from upath import UPath

from emberfit.features.stored import Stored
from emberfit.models.blend import AnyModel
from emberfit.models.search import leaderboard_entry, search
from emberfit.runs.folder import Run, Summary
from emberfit.stages import rank


class FoldModels(Stored):
    models: list[AnyModel]


def run(run: Run, out: UPath, family: str) -> Summary:
    problem = rank.problem(run, out)
    trials = search(problem, family)
    if not trials[0].failure:
        FoldModels.model_validate({"models": trials[0].models}).save(out / "best.json")
    notes = list(dict.fromkeys(trial.note for trial in trials if trial.note))
    return {
        "trials": [leaderboard_entry(problem, family, trial) for trial in trials],
        "notes": notes,
        "headline": notes,
    }


def best_models(run: Run, family: str) -> list[AnyModel]:
    """What this stage published."""
    return FoldModels.load(run.folder / f"train_{family}" / "best.json").models
