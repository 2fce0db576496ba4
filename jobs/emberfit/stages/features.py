"""Fit the features on training rows."""

from upath import UPath

from emberfit.dataset.plan import Plan
from emberfit.features.dataset import Dataset
from emberfit.features.fitting import Fitter
from emberfit.features.transform import Features
from emberfit.models.cross_validation import CrossValidation
from emberfit.results.regression import FeaturesResult, SplitResult
from emberfit.runs.run import Run
from emberfit.spec.regression import RegressionSpec

MAX_LISTED = 8


def run(run: Run, out: UPath) -> FeaturesResult:
    split = run.read(SplitResult)
    fitter = _fitter(run, split.plan)
    features = fitter.fit().features
    features.save(out / "features.json")
    left_out = split.left_out | fitter.left_out
    outliers = run.ingest.outlier_notes(features.encoder.numeric)
    return FeaturesResult(
        count=len(features.names),
        left_out=left_out,
        notes=[*outliers, *fitter.notes],
        headline=[*_unasked_omissions(run, left_out), *outliers[:MAX_LISTED]],
    )


def dataset(run: Run) -> Dataset:
    """What this stage published."""
    features = Features.load(run.folder / "features" / "features.json")
    split = run.read(SplitResult)
    return Dataset(run.partitions("split", "rows"), split.plan, split.target, features)


def single_fold(run: Run, segments: list[int], scratch: UPath) -> CrossValidation:
    """With the features fitted again on these segments, which may hold categories of their own."""
    fitter = _fitter(run, run.read(SplitResult).plan.training_on(segments))
    return CrossValidation.whole(run.executor, fitter.spec, fitter.fit(), scratch)


def _fitter(run: Run, plan: Plan) -> Fitter:
    split, rows = run.read(SplitResult), run.partitions("split", "rows")
    inputs = {name: run.ingest.profiles[name] for name in split.inputs}
    spec, from_logs = run.spec_as(RegressionSpec), run.ingest.log_columns
    return Fitter(run.executor, spec, rows, plan, inputs, split.target, from_logs)


def _unasked_omissions(run: Run, left_out: dict[str, str]) -> list[str]:
    offers = run.spec_as(RegressionSpec).features.offers
    named = [f"{n} ({left_out[n]})" for n in run.ingest.profiles if n in left_out and offers(n)]
    more = f" and {len(named) - MAX_LISTED} more" if len(named) > MAX_LISTED else ""
    return [f"Left out: {', '.join(named[:MAX_LISTED])}{more}"] if named else []
