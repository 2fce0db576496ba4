"""Rank the features against the target, stop at a leak, and select features for each fold."""

from dataclasses import replace
from typing import Any

from upath import UPath

from emberfit.features.dataset import Dataset
from emberfit.features.leaks import refuse_formula, refuse_leaks
from emberfit.features.moments import load_moments, pooled, save_moments
from emberfit.features.pca import Pca
from emberfit.features.ranking import correlate
from emberfit.features.stored import Stored
from emberfit.features.view import View, fit_view
from emberfit.models.problem import Problem
from emberfit.runs.folder import Run, Summary
from emberfit.spec.regression import RegressionSpec
from emberfit.stages.features import dataset


class Views(Stored):
    folds: list[View]
    final: View


def run(run: Run, out: UPath) -> Summary:
    spec, data = run.spec_as(RegressionSpec), dataset(run)
    ranking, spearman_rows = correlate(run.spark, data, "train")
    refuse_leaks(spec, data.features, _ranking_before_pca(run, data) or ranking)
    refuse_formula(run.spark, spec, data)
    moments = data.moments(run.spark)
    *folds, final = (
        fit_view(data.features, pooled(moments, fold.train), spec)
        for fold in [*data.plan.folds(), data.plan.final()]
    )
    save_moments(out / "moments.npz", moments)
    Views(folds=folds, final=final).save(out / "views.json")
    return {
        "selected": final.names,
        "label_mean": data.label_scale * pooled(moments, data.plan.final().train).mean[-1],
        "spearman_rows": spearman_rows,
        "result": {"ranking": ranking},
    }


def problem(run: Run, scratch: UPath) -> Problem:
    """What this stage published."""
    data, views = dataset(run), Views.load(run.folder / "rank" / "views.json")
    return Problem(
        spark=run.spark,
        spec=run.spec_as(RegressionSpec),
        data=data,
        moments=load_moments(run.folder / "rank" / "moments.npz"),
        folds=data.plan.folds(),
        views=views.folds,
        final_view=views.final,
        scratch=scratch,
    )


def _ranking_before_pca(run: Run, data: Dataset) -> list[dict[str, Any]] | None:
    """Components would hide a leaking column."""
    if not data.features.step(Pca):
        return None
    return correlate(run.spark, replace(data, features=data.features.scaled_columns()), "train")[0]
