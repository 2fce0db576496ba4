"""Rank the features against the target, stop at a leak, and select features for each fold."""

from dataclasses import replace
from functools import partial

import numpy as np
from upath import UPath

from emberfit.features.dataset import Batch, Dataset
from emberfit.features.hazards import for_learning
from emberfit.features.leaks import refuse_formula, refuse_leaks
from emberfit.features.moments import load_moments, pooled, save_moments
from emberfit.features.pca import Pca
from emberfit.features.ranking import correlate
from emberfit.features.selector import FeatureSelector, fit_selector
from emberfit.features.stored import Stored
from emberfit.models.cross_validation import CrossValidation
from emberfit.models.holdout import MAX_ROWS
from emberfit.models.objectives import OBJECTIVES
from emberfit.results.regression import RankResult
from emberfit.runs.run import Run
from emberfit.spec.regression import RegressionSpec
from emberfit.stages.features import dataset


class FeatureSelectors(Stored):
    folds: list[FeatureSelector]
    final: FeatureSelector


def run(run: Run, out: UPath) -> RankResult:
    spec, data = run.spec_as(RegressionSpec), dataset(run)
    ranking, spearman_rows = correlate(run.executor, data)
    of_columns = ranking
    if data.features.step(Pca):  # components would hide a leaking column
        before_pca = replace(data, features=data.features.scaled_columns())
        of_columns = correlate(run.executor, before_pca)[0]
    refuse_leaks(spec, data.features, of_columns)
    refuse_formula(run.executor, spec, data)
    learned = for_learning(data)
    moments, plan = learned.moments(run.executor), learned.plan
    *folds, final = (
        fit_selector(learned.features, pooled(moments, fold.train), spec)
        for fold in [*plan.folds(), plan.final()]
    )
    save_moments(out / "moments.npz", moments)
    FeatureSelectors(folds=folds, final=final).save(out / "views.json")
    return RankResult(
        selected=final.names,
        baseline=_baseline(run, data, pooled(moments, plan.final().train).mean[-1]),
        spearman_rows=spearman_rows,
        ranking=ranking,
    )


def _baseline(run: Run, data: Dataset, mean: float) -> float:
    def labels(batch: Batch) -> np.ndarray:
        return np.column_stack([batch.label, batch.truth.label_weight])

    sample = partial(data.sample, run.executor, data.plan.final().train, MAX_ROWS, labels)
    return data.target.scale * OBJECTIVES[data.target.loss].baseline(mean, sample)


def cross_validation(run: Run, scratch: UPath) -> CrossValidation:
    """What this stage published."""
    data = for_learning(dataset(run))
    selectors = FeatureSelectors.load(run.folder / "rank" / "views.json")
    return CrossValidation(
        executor=run.executor,
        spec=run.spec_as(RegressionSpec),
        data=data,
        moments=load_moments(run.folder / "rank" / "moments.npz"),
        folds=data.plan.folds(),
        selectors=selectors.folds,
        final_selector=selectors.final,
        scratch=scratch,
    )
