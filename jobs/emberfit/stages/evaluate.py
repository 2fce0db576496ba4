"""Judge the chosen model. This is the first stage to use a test label."""

from math import isnan
from operator import add
from typing import Any

import pandas as pd
from upath import UPath

from emberfit.dataset.plan import SUBSETS
from emberfit.features.dataset import Dataset
from emberfit.features.ranking import pearson
from emberfit.features.target import Target
from emberfit.models.assessment import Assessor, ErrorSummary
from emberfit.models.classification import describe, ranking_metrics
from emberfit.models.metrics import (
    baseline_metrics,
    last_cycle_metrics,
    model_metrics,
    noise_of_gain,
)
from emberfit.models.objectives import OBJECTIVES, Objective
from emberfit.models.pipeline import OUTPUTS, Pipeline
from emberfit.report.formats import number
from emberfit.results.regression import EvaluateResult, RankResult, SelectResult, SplitResult
from emberfit.runs.run import Run
from emberfit.spec.regression import RegressionSpec
from emberfit.stages.features import dataset
from emberfit.storage.files import write_json

GROUPS_SHOWN = 200


def run(run: Run, out: UPath) -> EvaluateResult:
    spec, data = run.spec_as(RegressionSpec), dataset(run)
    assessor, target = _assessor(run, data, out / "predictions"), data.target
    errors = run.executor.reduce(assessor.assess, add, range(len(data.partitions)))
    sums = {name: errors.by_subset.loc[name] for name in SUBSETS if name in errors.by_subset.index}
    metrics: dict[str, Any] = {name: model_metrics(own, target) for name, own in sums.items()}
    baselines = {name: baseline_metrics(own, target) for name, own in sums.items()}
    classifier = describe(errors.histogram) if len(errors.histogram) else None
    if classifier:
        metrics["test"] |= ranking_metrics(errors.histogram)
    metrics["baseline"] = baselines["test"]
    metrics["cross_validation"] = run.read(SelectResult).held_out
    if len(errors.units):
        metrics["last_cycle"] = last_cycle_metrics(errors.units.sort_index(), spec.seed)
    at_last_rows = bool(len(errors.units) and errors.units.at_last_row.all())
    groups = _groups(errors, target, out / "groups.parquet")
    if groups:
        metrics["median_group"] = groups["median"]
    write_json(out / "metrics.json", metrics)
    correlations = pearson(run.executor, data, data.plan.segments("test")).correlation()
    return EvaluateResult(
        baselines=baselines,
        groups=groups,
        classifier=classifier,
        noise=noise_of_gain(sums["test"]),
        at_last_rows=at_last_rows,
        test_correlations=dict(zip(data.features.names, correlations, strict=True)),
        points=errors.points[["actual", *OUTPUTS]].to_dict("list"),
        curves=_curves(errors),
        soonest=_soonest(errors),
        metrics=metrics,
        headline=_headline(metrics, spec, OBJECTIVES[target.loss], at_last_rows),
    )


def _assessor(run: Run, data: Dataset, folder: UPath) -> Assessor:
    spec, pipeline = run.spec_as(RegressionSpec), Pipeline.load(run.folder / "select" / "model")
    searched, life = run.folder / "select" / "before_validation", spec.data.life
    failures_recorded = life and (life.failure or life.events) and not spec.data.truth
    return Assessor(
        spec=spec,
        data=data,
        pipeline=pipeline,
        before_validation=Pipeline.load(searched) if searched.exists() else pipeline,
        baseline=run.read(RankResult).baseline,
        stopped_in_service=run.read(SplitResult).test_file and not failures_recorded,
        folder=folder,
    )


def _groups(errors: ErrorSummary, target: Target, path: UPath) -> dict[str, Any] | None:
    """Test metrics for each group: all of them in a file, and the worst in the summary."""
    sums = errors.by_group
    if not len(sums):
        return None
    baseline = baseline_metrics(sums, target)["rmse"]
    table = pd.DataFrame(model_metrics(sums, target)).assign(baseline_rmse=baseline)
    median = table.median().to_dict()
    table = table.assign(rows=sums["rows"].astype(int)).rename_axis("group").reset_index()
    path.write_bytes(table.to_parquet())
    worst = table.nlargest(GROUPS_SHOWN, "rmse").to_dict("records")
    return {"count": len(table), "median": median, "worst": worst}


def _curves(errors: ErrorSummary) -> list[dict[str, Any]]:
    lives = errors.curves.groupby("series") if len(errors.curves) else []
    columns = ["time", "actual", *OUTPUTS]
    return [{"unit": rows.unit.iloc[0], **rows[columns].to_dict("list")} for _, rows in lives]


def _soonest(errors: ErrorSummary) -> list[dict[str, Any]]:
    columns = ["unit", "split", "when", *OUTPUTS, "uncapped"]
    return errors.soonest[columns].to_dict("records") if len(errors.soonest) else []


def _headline(
    metrics: dict[str, Any], spec: RegressionSpec, objective: Objective, at_last_rows: bool
) -> list[str]:
    test, baseline, last = metrics["test"], metrics["baseline"], metrics.get("last_cycle")
    key, alone = objective.metric, objective.baseline_title
    overall = (
        f"Test: {objective.title} {number(test[key])} ({alone} alone: {number(baseline[key])})"
    )
    if objective.is_probability:
        auc, precision = (number(test[name], 3) for name in ("auc", "average_precision"))
        if isnan(test["auc"]):
            return [overall, "The test rows are all of one class, so that says little."]
        return [f"{overall}, AUC {auc}, average precision {precision}"]
    others = "".join(
        f", {own.upper()} {number(test[own])}" for own in ("rmse", "mae") if own != key
    )
    overall += (
        f"{others}, R² {number(test['r2'], 3)}; "
        f"{spec.evaluate.level:.0%} intervals cover {test['coverage']:.0%}"
    )
    if not last:
        unjudged = "No test row lies within evaluate.in_service, so that says little of failures."
        return [overall, unjudged] if spec.data.life else [overall]
    where = "last cycle" if at_last_rows else "in-service cuts"
    spread = " ({} to {})".format(*map(number, last["rmse_interval"])) if last["units"] > 1 else ""
    return [
        overall,
        f"At the {where} of {last['units']:,} units: RMSE {number(last['rmse'])}{spread}, "
        f"NASA score {number(last['nasa_score'])}; "
        f"intervals cover {last['coverage']:.0%} and are {number(last['width'])} wide",
    ]
