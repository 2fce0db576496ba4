"""Judge the chosen model. This is the first stage to use a test label."""

from operator import add
from typing import Any

import pandas as pd
from upath import UPath

from emberfit.dataset.plan import SUBSETS, Segment
from emberfit.features.dataset import Dataset
from emberfit.features.ranking import pearson
from emberfit.features.target import Target
from emberfit.models.assessment import Assessor, ErrorSummary
from emberfit.models.classification import describe, ranking_metrics
from emberfit.models.metrics import (
    baseline_metrics,
    gain_by_unit,
    last_cycle_metrics,
    model_metrics,
    noise_of_gain,
    unit_metrics,
)
from emberfit.models.objectives import OBJECTIVES
from emberfit.models.pipeline import OUTPUTS, Pipeline
from emberfit.report.subsets import life_unit
from emberfit.report.verdict import verdict
from emberfit.results.regression import EvaluateResult, RankResult, SelectResult, SplitResult
from emberfit.runs.run import Run
from emberfit.spec.regression import RegressionSpec
from emberfit.stages.features import dataset
from emberfit.stages.select import held_out_pipelines
from emberfit.storage.files import write_json

GROUPS_SHOWN = 200


def run(run: Run, out: UPath) -> EvaluateResult:
    spec, split, data = run.spec_as(RegressionSpec), run.read(SplitResult), dataset(run)
    assessor, target = _assessor(run, data, out / "predictions"), data.target
    errors = run.executor.reduce(assessor.assess, add, range(len(data.partitions)))
    sums = {name: errors.by_subset.loc[name] for name in SUBSETS if name in errors.by_subset.index}
    metrics: dict[str, Any] = {name: model_metrics(own, target) for name, own in sums.items()}
    classifier = describe(errors.histogram) if len(errors.histogram) else None
    if classifier:
        metrics["test"] |= ranking_metrics(errors.histogram)
    metrics["baseline"] = baseline_metrics(sums["test"], target)
    metrics["cross_validation"] = _held_out(run, errors, target)
    if split.is_cross_validated:
        metrics["all_units"] = unit_metrics(errors.by_unit, target, spec.seed)
    metrics |= {name: errors.risks[name].metrics() for name in _risks(spec)}
    if len(errors.units):
        metrics["last_cycle"] = last_cycle_metrics(errors.units.sort_index(), spec.seed)
    at_last_rows = bool(len(errors.units) and errors.units.at_last_row.all())
    groups = _groups(errors, target, out / "groups.parquet")
    if groups:
        metrics["median_group"] = groups["median"]
    write_json(out / "metrics.json", metrics)
    unit = life_unit(spec, run.ingest)
    correlations = pearson(run.executor, data, data.plan.segments("test")).correlation()
    return EvaluateResult(
        groups=groups,
        classifier=classifier,
        noise=noise_of_gain(sums["test"]),
        at_last_rows=at_last_rows,
        test_correlations=dict(zip(data.features.names, correlations, strict=True)),
        points=errors.points[["actual", *OUTPUTS]].to_dict("list"),
        curves=_curves(errors),
        risks={name: errors.risks[name].report(h) for name, h in _risks(spec).items()},
        metrics=metrics,
        headline=list(verdict(metrics, spec, OBJECTIVES[target.loss], at_last_rows, unit)),
    )


def _assessor(run: Run, data: Dataset, folder: UPath) -> Assessor:
    spec, pipeline = run.spec_as(RegressionSpec), Pipeline.load(run.folder / "select" / "model")
    split, held_out, life = run.read(SplitResult), held_out_pipelines(run), spec.data.life
    in_turn = [code for code in data.plan.counts if Segment.of(code).block in held_out]
    failures_recorded = life and (life.failure or life.events) and not spec.data.truth
    return Assessor(
        spec=spec,
        data=data,
        pipeline=pipeline,
        held_out=held_out,
        judged=data.plan.segments("test") + in_turn * split.is_cross_validated,
        baseline=run.read(RankResult).baseline,
        stopped_in_service=split.test_file and not failures_recorded,
        folder=folder,
    )


def _held_out(run: Run, errors: ErrorSummary, target: Target) -> dict[str, Any]:
    """The search judged survival by period, where a model gains from the periods' lengths alone."""
    found = run.read(SelectResult).held_out
    if not target.survival:
        return found
    return {key: found[key] for key in ("rows", "log_loss")} | gain_by_unit(errors.by_unit, target)


def _groups(errors: ErrorSummary, target: Target, path: UPath) -> dict[str, Any] | None:
    """Test metrics for each group: all of them in a file, and the worst in the summary."""
    sums = errors.by_group
    if not len(sums):
        return None
    metric, baseline = OBJECTIVES[target.loss].metric, baseline_metrics(sums, target)
    beside = {f"baseline_{name}": baseline[name] for name in ("rmse", metric)}
    table = pd.DataFrame(model_metrics(sums, target) | beside)
    median = table.median().to_dict()
    table = table.assign(rows=sums["rows"].astype(int)).rename_axis("group").reset_index()
    path.write_bytes(table.to_parquet())
    worst = table.nlargest(GROUPS_SHOWN, metric).to_dict("records")
    return {"count": len(table), "median": median, "worst": worst}


def _curves(errors: ErrorSummary) -> list[dict[str, Any]]:
    lives = errors.curves.groupby("series") if len(errors.curves) else []
    columns = ["time", "actual", *OUTPUTS]
    return [{"unit": rows.unit.iloc[0], **rows[columns].to_dict("list")} for _, rows in lives]


def _risks(spec: RegressionSpec) -> dict[str, float]:
    return spec.data.life.risks if spec.data.life else {}
