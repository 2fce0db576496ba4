"""Fit the features on training rows."""

from collections.abc import Iterable

from upath import UPath

from emberfit.dataset.plan import Plan
from emberfit.features.dataset import Dataset
from emberfit.features.fitting import Fitter
from emberfit.features.transform import Features
from emberfit.ingest.result import IngestResult
from emberfit.results.regression import FeaturesResult, SplitResult
from emberfit.runs.run import Run
from emberfit.spec.regression import RegressionSpec

MAX_LISTED = 8


def run(run: Run, out: UPath) -> FeaturesResult:
    spec, split = run.spec_as(RegressionSpec), run.read(SplitResult)
    fitter = _fitter(run, run.read(SplitResult).plan)
    features = fitter.fit().features
    features.save(out / "features.json")
    left_out = split.left_out | fitter.left_out
    outliers = run.read(IngestResult).outlier_notes(features.encoder.numeric)
    return FeaturesResult(
        count=len(features.names),
        left_out=left_out,
        notes=[*outliers, *fitter.notes],
        headline=[
            *_unasked_omissions(spec, left_out, run.read(IngestResult).profiles),
            *outliers[:MAX_LISTED],
        ],
    )


def dataset(run: Run) -> Dataset:
    """What this stage published."""
    features = Features.load(run.folder / "features" / "features.json")
    rows, plan = run.partitions("split", "rows"), run.read(SplitResult).plan
    return Dataset(rows, plan, run.spec_as(RegressionSpec).target, features, _label_scale(run))


def fitted(run: Run, segments: list[int]) -> Dataset:
    """The features again, fitted on these segments, which may hold categories of their own."""
    return _fitter(run, run.read(SplitResult).plan.training_on(segments)).fit()


def _fitter(run: Run, plan: Plan) -> Fitter:
    spec, columns = run.spec_as(RegressionSpec), run.read(IngestResult).profiles
    inputs = {name: columns[name] for name in run.read(SplitResult).inputs}
    rows = run.partitions("split", "rows")
    return Fitter(run.executor, spec, rows, plan, inputs, _label_scale(run))


def _label_scale(run: Run) -> float:
    spec = run.spec_as(RegressionSpec)
    return 1 if spec.data.life else run.read(IngestResult).profiles[spec.target].scale


def _unasked_omissions(
    spec: RegressionSpec, left_out: dict[str, str], columns: Iterable[str]
) -> list[str]:
    named = [f"{n} ({left_out[n]})" for n in columns if n in left_out and spec.features.offers(n)]
    more = f" and {len(named) - MAX_LISTED} more" if len(named) > MAX_LISTED else ""
    return [f"Left out: {', '.join(named[:MAX_LISTED])}{more}"] if named else []
