"""Rank the features against the target, stop at a leak, and select features for each fold."""

from typing import Any

from upath import UPath

from emberfit.errors import DataError
from emberfit.features.dataset import Dataset
from emberfit.features.moments import load_moments, pooled, save_moments
from emberfit.features.ranking import correlate
from emberfit.features.stored import Stored
from emberfit.features.view import View, fit_view
from emberfit.models.problem import Problem
from emberfit.runs.folder import Run, Summary
from emberfit.spec.features import matches
from emberfit.spec.regression import RegressionSpec
from emberfit.stages.features import dataset

LEAK = 0.9995
"""A column this correlated with the target is, to within 3% of its spread, the target."""
LEAK_ROWS = 20
"""Fewer rows than this can line up by chance."""


class Views(Stored):
    folds: list[View]
    final: View


def run(run: Run, out: UPath) -> Summary:
    spec, data = run.spec_as(RegressionSpec), dataset(run)
    ranking, spearman_rows = correlate(run.spark, data, "train")
    _refuse_leaks(spec, data, ranking)
    moments = data.moments(run.spark)
    health = bool(spec.features.fleet and spec.features.fleet.health_index)
    *folds, final = (
        fit_view(data.features, pooled(moments, fold.train), spec.rank, health)
        for fold in [*data.plan.folds(), data.plan.final()]
    )
    save_moments(out / "moments.npz", moments)
    Views(folds=folds, final=final).save(out / "views.json")
    return {"selected": final.names, "spearman_rows": spearman_rows, "result": {"ranking": ranking}}


def problem(run: Run, scratch: UPath, final: bool = False) -> Problem:
    """What this stage published: the search's folds, or the refit as a single fold."""
    data, views = dataset(run), Views.load(run.folder / "rank" / "views.json")
    return Problem(
        spark=run.spark,
        spec=run.spec_as(RegressionSpec),
        data=data,
        moments=load_moments(run.folder / "rank" / "moments.npz"),
        folds=[data.plan.final()] if final else data.plan.folds(),
        views=[views.final] if final else views.folds,
        scratch=scratch,
    )


def _refuse_leaks(spec: RegressionSpec, data: Dataset, ranking: list[dict[str, Any]]) -> None:
    columns = data.features.encoder.numeric
    suspects = {name for name in columns if not matches(name, spec.features.keep)}
    for entry in ranking:
        name, pearson, spearman = entry["feature"], entry["pearson"], entry["spearman"]
        close = abs(pearson) >= LEAK or abs(spearman) >= LEAK
        if name in suspects and close and entry["rows"] >= LEAK_ROWS:
            raise DataError(
                f"{spec.data.train}: column {name!r} all but equals the target {spec.target!r} "
                f"(Pearson {pearson:.5f}, Spearman {spearman:.5f}), which usually means that it "
                "leaks the answer. List it in features.drop (fit: --drop) or, if it is known at "
                "prediction time, in features.keep (fit: --keep)."
            )
